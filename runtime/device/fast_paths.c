#include "runtime/device/fast_paths.h"

#include "common/macros.h"

#include <string.h>

static const struct {
    char name[16], title[28];
} paths[] = {
    [PATH_CUDNN] = {"cudnn", "cuDNN"},
    [PATH_MMA_ATTENTION] = {"mma-attention", "attention on tensor cores"},
    [PATH_CUBLASLT] = {"cublaslt", "cuBLASLt"},
    [PATH_CUBLAS] = {"cublas", "cuBLAS"},
    [PATH_PLAIN] = {"plain", "the plain kernel"},
};

const char *fast_path_name(FastPath path) {
    return paths[path].name;
}

const char *fast_path_title(FastPath path) {
    return paths[path].title;
}

static bool parse_mode(const char *text, SelfCheckMode *mode, Error *error) {
    static const char names[SELF_CHECK_MODE_COUNT][8] = {"on", "strict", "again", "off"};
    for (*mode = 0; *mode < SELF_CHECK_MODE_COUNT; ++*mode)
        if (strcmp(text, names[*mode]) == 0)
            return true;
    return FAIL_USAGE(error, "--self-check takes on, strict, again or off, not '%s'", text);
}

static bool spells(const char *word, size_t length, const char *name) {
    return strlen(name) == length && strncmp(word, name, length) == 0;
}

static bool parse_paths(const char *list, unsigned *set, Error *error) {
    for (const char *word = list;; word++) {
        size_t length = strcspn(word, ",");
        unsigned named = spells(word, length, "all") ? BIT(FAST_PATH_COUNT) - 1 : 0;
        for (FastPath path = 0; path < FAST_PATH_COUNT; path++)
            named |= spells(word, length, paths[path].name) ? BIT(path) : 0;
        if (!named) {
            error_format_as(error, ERROR_USAGE, "--no-fast-path takes a list of ");
            for (FastPath path = 0; path < FAST_PATH_COUNT; path++)
                error_append(error, "%s, ", paths[path].name);
            error_append(error, "or all, not '%.*s'", (int)length, word);
            return false;
        }
        *set |= named;
        word += length;
        if (!*word)
            return true;
    }
}

bool parse_fast_path_options(const char *self_check, const char *switched_off, FastPathOptions *options, Error *error) {
    *options = (FastPathOptions){0};
    return (!self_check || parse_mode(self_check, &options->self_check, error)) &&
           (!switched_off || parse_paths(switched_off, &options->switched_off, error));
}
