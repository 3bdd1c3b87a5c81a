#include "runtime/data/formats/shards.h"

#include "common/base/file.h"
#include "common/bytes/bounds.h"
#include "common/macros.h"
#include "runtime/data/formats/formats.h"

#include <glob.h>
#include <stdlib.h>
#include <strings.h>

#define WILDCARDS "*?["

typedef struct {
    Shards *shards;
    bool prefers_images, has_images;
    int depth;
} Search;

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool has_ending_of(const char *path, const Format *format) {
    for (const char *const *ending = format->endings; *ending; ending++)
        if (name_ends_with(path, *ending))
            return true;
    return false;
}

// Such a table keeps the files of rows that it has deleted or replaced.
static bool refuse_versioned_table(const char *folder, Error *error) {
    char *log = allocate_text(error, "%s/_delta_log", folder);
    bool ok = log && (!file_exists(log) || FAIL(error,
                                                "%s is a Delta Lake table, whose files may have deleted rows; "
                                                "save it as plain Parquet",
                                                folder));
    free(log);
    return ok;
}

static bool search_folder(Search *search, const char *folder, Error *error);

static bool visit_entry(void *context, const char *path, Error *error) {
    Search *search = context;
    if (is_folder(path))
        return search_folder(search, path, error);
    if (has_ending_of(path, &image_format)) {
        search->has_images = search->prefers_images;
        return !search->has_images; // one image ends the search, with no error
    }
    bool is_shard = has_ending_of(path, &parquet_format) || strncmp(basename(path), "part-", strlen("part-")) == 0;
    return !is_shard || names_add(&search->shards->paths, path, error);
}

static bool search_folder(Search *search, const char *folder, Error *error) {
    if (search->depth == DATA_MAX_FOLDER_DEPTH)
        return FAIL(error, "%s: folders are nested deeper than the limit of %d", folder, DATA_MAX_FOLDER_DEPTH);
    search->depth++;
    bool ok = refuse_versioned_table(folder, error) && visit_matching(folder, "[!._]*", visit_entry, search, error);
    search->depth--;
    return ok;
}

// The split that a word of the path names, as in "data/train-00000-of-00002.parquet" or "test/0000.parquet"; or NULL.
static const char *split_of(const char *path) {
    static const char *const splits[] = {"train", "test", "validation", "valid", "val", "dev"};
    for (const char *word = path; *word;) {
        size_t length = strcspn(word, "/-_.");
        for (int i = 0; i < COUNT_OF(splits); i++)
            if (length == strlen(splits[i]) && strncasecmp(word, splits[i], length) == 0)
                return splits[i];
        word += length + (word[length] != '\0');
    }
    return NULL;
}

// Hugging Face keeps all the splits of a set in one folder. Training on that would take in the test rows.
static bool refuse_mixed_splits(const Shards *shards, Error *error) {
    const char *first = NULL, *first_split = NULL;
    for (int64_t i = 0; i < shards->paths.count; i++) {
        const char *path = shards->paths.items[i], *split = split_of(path + shards->root_length);
        if (split && first && split != first_split)
            return FAIL(error,
                        "%s and %s seem to be different splits of a set; name one with a pattern in quotes, "
                        "such as '%.*s%s*'",
                        first, path, (int)(basename(path) - path), path, split_of(basename(path)) ? split : "");
        if (split && !first) {
            first = path;
            first_split = split;
        }
    }
    return true;
}

static bool find_in_folder(Shards *shards, const char *path, bool prefers_images, Error *error) {
    Search search = {shards, .prefers_images = prefers_images};
    shards->root_length = (int64_t)strlen(path);
    while (shards->root_length > 1 && path[shards->root_length - 1] == '/')
        shards->root_length--;
    char *folder = allocate_text(error, "%.*s", (int)shards->root_length, path);
    bool ok = folder && search_folder(&search, folder, error);
    free(folder);
    if (search.has_images) {
        names_free(&shards->paths);
        return true;
    }
    shards->may_be_images = prefers_images && shards->paths.count == 0;
    names_sort(&shards->paths);
    return ok && refuse_mixed_splits(shards, error);
}

static bool find_by_pattern(Shards *shards, const char *pattern, Error *error) {
    const char *slash = memrchr(pattern, '/', strcspn(pattern, WILDCARDS));
    shards->root_length = slash ? slash - pattern : 0;
    glob_t found;
    int status = glob(pattern, GLOB_NOSORT, NULL, &found);
    bool ok = status == 0 || status == GLOB_NOMATCH || FAIL(error, "cannot list the files that match %s", pattern);
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i], *matched = path + MIN((size_t)shards->root_length, strlen(path));
        if (*matched != '_' && !strstr(matched, "/_"))
            ok = is_folder(path) ? search_folder(&(Search){.shards = shards}, path, error)
                                 : names_add(&shards->paths, path, error);
    }
    globfree(&found);
    names_sort(&shards->paths);
    return ok && (shards->paths.count > 0 || FAIL(error, "no data file matches %s", pattern));
}

bool shards_find(Shards *shards, const char *path, bool prefers_images, Error *error) {
    if (is_folder(path))
        return find_in_folder(shards, path, prefers_images, error);
    return file_exists(path) || !strpbrk(path, WILDCARDS) || find_by_pattern(shards, path, error);
}
