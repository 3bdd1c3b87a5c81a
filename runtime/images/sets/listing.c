#include "runtime/images/sets/listing.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

const char *const IMAGE_ENDINGS[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", NULL};
static const char *const FOREIGN_ENDINGS[] = {".avif", ".bmp", ".gif", ".heic", ".jp2",  ".jxl", ".pbm",
                                              ".pgm",  ".ppm", ".tif", ".tiff", ".webp", NULL};

char *join_path(const char *folder, const char *name, Error *error) {
    size_t length = strlen(folder);
    return allocate_text(error, "%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

Span path_stem(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && dot > name ? span_between(name, dot) : span_of(name);
}

Span path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? span_between(path, slash + (slash == path)) : span_of(".");
}

char *parent_folder(const char *folder, Error *error) {
    int end = (int)strlen(folder);
    while (end > 0 && folder[end - 1] == '/')
        end--;
    int start = end;
    while (start > 0 && folder[start - 1] != '/')
        start--;
    if (span_is_one_of(span_between(folder + start, folder + end), (const char *const[]){"", ".", "..", NULL}))
        return join_path(folder, "../", error);
    return allocate_text(error, "%.*s", start, folder);
}

static bool is_folder_entry(DIR *folder, const struct dirent *entry) {
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    struct stat status;
    return fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

static Names *choose_names(Listing *listing, DIR *folder, const struct dirent *entry) {
    if (is_folder_entry(folder, entry))
        return &listing->folders;
    Span ending = span_of(span_end(path_stem(entry->d_name)));
    if (span_is_one_of(ending, IMAGE_ENDINGS))
        return &listing->images;
    return span_is_one_of(ending, FOREIGN_ENDINGS) ? &listing->foreign : &listing->others;
}

static bool read_entries(DIR *folder, const char *path, Listing *listing, Error *error) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno == 0 || FAIL_ERRNO(error, "cannot list %s", path);
        if (*entry->d_name == '.')
            continue;
        if (!names_add(choose_names(listing, folder, entry), entry->d_name, error))
            return false;
    }
}

bool listing_read(const char *folder, Listing *listing, Error *error) {
    *listing = (Listing){0};
    DIR *stream = opendir(folder);
    if (!stream)
        return FAIL_ERRNO(error, "cannot list %s", folder);
    bool ok = read_entries(stream, folder, listing, error);
    closedir(stream);
    Names *all[] = {&listing->folders, &listing->images, &listing->foreign, &listing->others};
    for (int i = 0; ok && i < COUNT_OF(all); i++)
        names_sort(all[i]);
    return ok;
}

void listing_free(Listing *listing) {
    Names *all[] = {&listing->folders, &listing->images, &listing->foreign, &listing->others};
    for (int i = 0; i < COUNT_OF(all); i++)
        names_free(all[i]);
}

// Compares the start of a name with the stem and a full stop.
static int compare_with_stem(const char *name, Span stem) {
    int order = strncmp(name, stem.text, stem.length);
    return order ? order : (unsigned char)name[stem.length] - '.';
}

int64_t names_count_stem(const Names *names, Span stem) {
    int64_t first = 0, count = 0;
    for (int64_t end = names->count; first < end;) {
        int64_t middle = (first + end) / 2;
        if (compare_with_stem(names->items[middle], stem) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    for (int64_t i = first; i < names->count && compare_with_stem(names->items[i], stem) == 0; i++)
        count += span_equal(path_stem(names->items[i]), stem);
    return count;
}

// Beyond the greatest depth it says yes, which ends the search where links lead in circles.
static bool holds_images(const char *parent, const char *name, int depth) {
    Error ignored;
    Listing listing = {0};
    char *path = join_path(parent, name, &ignored);
    bool is_listed = path && listing_read(path, &listing, &ignored);
    bool holds = is_listed && (listing.images.count > 0 || depth == DATA_MAX_FOLDER_DEPTH);
    for (int64_t i = 0; is_listed && !holds && i < listing.folders.count; i++)
        holds = holds_images(path, listing.folders.items[i], depth + 1);
    listing_free(&listing);
    free(path);
    return holds;
}

bool folder_holds_images(const char *parent, const char *name) {
    return holds_images(parent, name, 0);
}

bool check_folder_depth(const char *folder, int depth, Error *error) {
    return depth < DATA_MAX_FOLDER_DEPTH ||
           FAIL(error, "%s is nested too deeply; does a link lead in a circle?", folder);
}

static bool list_from_depth(const char *folder, int depth, Names *paths, Error *error) {
    Listing listing;
    bool ok = listing_read(folder, &listing, error) && check_folder_depth(folder, depth, error);
    for (int64_t i = 0; ok && i < listing.images.count; i++)
        ok = names_adopt(paths, join_path(folder, listing.images.items[i], error), error);
    for (int64_t i = 0; ok && i < listing.folders.count; i++) {
        char *path = join_path(folder, listing.folders.items[i], error);
        ok = path && list_from_depth(path, depth + 1, paths, error);
        free(path);
    }
    listing_free(&listing);
    return ok;
}

bool list_images_deeply(const char *folder, Names *paths, Error *error) {
    return list_from_depth(folder, 0, paths, error);
}
