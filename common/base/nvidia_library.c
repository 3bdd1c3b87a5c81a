#include "common/base/nvidia_library.h"

#include "common/macros.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Below a toolkit's root, a conda environment, or a prefix into which pip installs.
static const char *const library_folders[] = {
    "lib64",
    "lib",
    "targets/*/lib",
    "lib/python3*/site-packages/nvidia/*/lib",
    "lib/python3*/dist-packages/nvidia/*/lib",
};

static const char *const prefix_variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"};
static const char *const system_prefixes[] = {"/usr/local/cuda", "/opt/cuda", "/opt/conda", "/usr/local", "/usr"};

typedef struct {
    const char *const *names;
    void *library;
    bool has_seen_file; // which did not load, so that `error` has the reason
    Error *error;
} Search;

static bool try_file(Search *search, const char *path) {
    search->library = dlopen(path, RTLD_LAZY);
    if (!search->library && !search->has_seen_file)
        error_format(search->error, "%s", dlerror());
    search->has_seen_file = true;
    return search->library;
}

// The prefix is plain text, and the rest a pattern.
static bool try_matches(Search *search, const char *prefix, const char *folder, const char *name) {
    char pattern[2 * PATH_MAX];
    size_t length = 0;
    for (const char *c = prefix; *c && length < PATH_MAX; c++) {
        if (strchr("*?[\\", *c))
            pattern[length++] = '\\';
        pattern[length++] = *c;
    }
    snprintf(pattern + length, sizeof pattern - length, "/%s/%s", folder, name);
    glob_t matches = {0};
    glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !search->library; i++)
        try_file(search, matches.gl_pathv[i]);
    globfree(&matches);
    return search->library;
}

static bool try_folder(Search *search, const char *prefix, const char *folder) {
    for (const char *const *name = search->names; *name; name++)
        if (try_matches(search, prefix, folder, *name))
            return true;
    return false;
}

// A relative prefix would load code from wherever the program happens to be run.
static bool try_prefix(Search *search, const char *prefix) {
    for (int i = 0; prefix && prefix[0] == '/' && i < COUNT_OF(library_folders); i++)
        if (try_folder(search, prefix, library_folders[i]))
            return true;
    return false;
}

// The prefixes of each Python and each toolkit on PATH, which serves environments that were never activated.
static bool try_path(Search *search) {
    for (const char *rest = getenv("PATH"); rest && *rest; rest += *rest == ':') {
        int length = (int)strcspn(rest, ":");
        char python[PATH_MAX], compiler[PATH_MAX], prefix[PATH_MAX];
        snprintf(python, sizeof python, "%.*s/python3", length, rest);
        snprintf(compiler, sizeof compiler, "%.*s/nvcc", length, rest);
        snprintf(prefix, sizeof prefix, "%.*s/..", length, rest);
        if ((access(python, X_OK) == 0 || access(compiler, X_OK) == 0) && try_prefix(search, prefix))
            return true;
        rest += length;
    }
    return false;
}

static bool try_known_places(Search *search) {
    for (int i = 0; i < COUNT_OF(prefix_variables); i++)
        if (try_prefix(search, getenv(prefix_variables[i])))
            return true;
    char user_prefix[PATH_MAX];
    const char *home = getenv("HOME");
    snprintf(user_prefix, sizeof user_prefix, "%s/.local", home ? home : "");
    if (try_path(search) || try_prefix(search, user_prefix))
        return true;
    for (int i = 0; i < COUNT_OF(system_prefixes); i++)
        if (try_prefix(search, system_prefixes[i]))
            return true;
    return try_folder(search, "/usr/local", "cuda-*/lib64");
}

void *open_nvidia_library(const char *const *names, const char *extra_folder, Error *error) {
    for (const char *const *name = names; *name; name++) {
        void *library = dlopen(*name, RTLD_LAZY);
        if (library)
            return library;
        // The message starts with the bare name only if the loader has found no such file.
        const char *message = dlerror();
        bool is_absent = strncmp(message, *name, strlen(*name)) == 0;
        if (!is_absent || name == names)
            error_format(error, "%s", message);
        if (!is_absent)
            return NULL;
    }
    Search search = {names, .error = error};
    if (!try_known_places(&search) && extra_folder)
        try_folder(&search, extra_folder, ".");
    return search.library;
}

void *open_library_beside(void *library, const char *name, Error *error) {
    char folder[PATH_MAX] = "", path[2 * PATH_MAX];
    dlinfo(library, RTLD_DI_ORIGIN, folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    void *neighbour = dlopen(path, RTLD_LAZY);
    if (!neighbour)
        error_format(error, "%s", dlerror());
    return neighbour;
}
