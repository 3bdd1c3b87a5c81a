#include "common/bytes/file_set.h"

#include <stdlib.h>

#include "common/base/file.h"
#include "common/bytes/bytes.h"

static Description identity_of(const struct stat *file) {
    Description identity;
    snprintf(identity.text, sizeof identity.text, "%ju:%ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
    return identity;
}

bool file_set_add(FileSet *set, const char *path, Error *error) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    if (!RESERVE(set->paths, set->capacity, set->count + 1, error))
        return false;
    int64_t number = set->count++;
    set->paths[number] = allocate_text(error, "%s", path);
    return set->paths[number] && text_index_put(&set->by_identity, span_of(identity_of(&file).text), number, error);
}

static bool add_unless_link(void *set, const char *path, Error *error) {
    struct stat file;
    return lstat(path, &file) != 0 || S_ISLNK(file.st_mode) || file.st_nlink > 1 || file_set_add(set, path, error);
}

bool file_set_add_matching(FileSet *set, const char *folder, const char *pattern, Error *error) {
    return visit_matching(folder, pattern, add_unless_link, set, error);
}

const char *file_set_find(const FileSet *set, const struct stat *file) {
    int64_t found = text_index_get(&set->by_identity, span_of(identity_of(file).text));
    return found < 0 ? NULL : set->paths[found];
}

const char *file_set_find_path(const FileSet *set, const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? file_set_find(set, &file) : NULL;
}

void file_set_free(FileSet *set) {
    for (int64_t i = 0; i < set->count; i++)
        free(set->paths[i]);
    free(set->paths);
    text_index_free(&set->by_identity);
    *set = (FileSet){0};
}
