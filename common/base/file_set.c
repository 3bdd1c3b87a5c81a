#include "common/base/file_set.h"

#include <jansson.h>
#include <stdint.h>

#include "common/base/file.h"
#include "common/base/tensor.h"

static Description identity_of(const struct stat *file) {
    Description identity;
    snprintf(identity.text, sizeof identity.text, "%ju:%ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
    return identity;
}

bool file_set_add(FileSet *set, const char *path, Error *error) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    if (!set->paths)
        set->paths = json_object();
    return json_object_set_new(set->paths, identity_of(&file).text, json_string_nocheck(path)) == 0 ||
           FAIL(error, "out of memory");
}

static bool add_unless_link(void *set, const char *path, Error *error) {
    struct stat file;
    return lstat(path, &file) != 0 || S_ISLNK(file.st_mode) || file.st_nlink > 1 || file_set_add(set, path, error);
}

bool file_set_add_matching(FileSet *set, const char *folder, const char *pattern, Error *error) {
    return visit_matching(folder, pattern, add_unless_link, set, error);
}

const char *file_set_find(const FileSet *set, const struct stat *file) {
    return set->paths ? json_string_value(json_object_get(set->paths, identity_of(file).text)) : NULL;
}

const char *file_set_find_path(const FileSet *set, const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? file_set_find(set, &file) : NULL;
}

void file_set_free(FileSet *set) {
    json_decref(set->paths);
    set->paths = NULL;
}
