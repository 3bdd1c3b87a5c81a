#include "runtime/memory/available.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/base/file.h"
#include "common/macros.h"
#include "common/memory/packing.h"

// The names that each version of control groups gives to its files and figures.
typedef struct {
    const char *mount, *limit, *usage, *inactive_cache, *active_cache;
} CgroupNames;

static const CgroupNames CGROUP_V1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                      "total_inactive_file ", "total_active_file "};
static const CgroupNames CGROUP_V2 = {"/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file ",
                                      "active_file "};

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

// The number after `key` on the first line that starts with it, or `otherwise`.
static int64_t read_figure(const char *folder, const char *name, const char *key, int64_t otherwise) {
    FILE *file = open_in(folder, name);
    if (!file)
        return otherwise;
    char line[256], *end = NULL;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = has_prefix(line, key);
    fclose(file);
    int64_t figure = found ? strtoll(line + strlen(key), &end, 10) : 0;
    return found && end != line + strlen(key) ? MIN(figure, PACKING_TOO_LARGE) : otherwise;
}

static void lower_to(Available *available, int64_t bytes, const char *source) {
    if (bytes < available->bytes)
        *available = (Available){MAX(bytes, 0), source};
}

// A limit on any group above the process's own binds it too. Cached files count as used, but are given up on demand.
static void apply_cgroup(Available *available, const char *root, const CgroupNames *names, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s/", root, names->mount, group);
    size_t top = strlen(root) + strlen(names->mount);
    for (char *slash = strrchr(folder, '/'); slash && slash >= folder + top; slash = strrchr(folder, '/')) {
        *slash = '\0';
        int64_t limit = read_figure(folder, names->limit, "", PACKING_TOO_LARGE);
        if (limit == PACKING_TOO_LARGE)
            continue;
        int64_t used = read_figure(folder, names->usage, "", 0) -
                       read_figure(folder, "memory.stat", names->inactive_cache, 0) -
                       read_figure(folder, "memory.stat", names->active_cache, 0);
        lower_to(available, limit - MAX(used, 0), "left under the cgroup's limit");
    }
}

// Each line reads NUMBER:CONTROLLERS:GROUP, with no controllers for version 2.
static void apply_cgroups(Available *available, const char *root) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || strstr(controllers, "memory")))
            apply_cgroup(available, root, *controllers ? &CGROUP_V1 : &CGROUP_V2, rest);
    }
    fclose(file);
}

static void apply_resource_limit(Available *available, const char *root, int resource, const char *usage_key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && limit.rlim_cur < PACKING_TOO_LARGE)
        lower_to(available, (int64_t)limit.rlim_cur - 1024 * read_figure(root, "proc/self/status", usage_key, 0),
                 "left under ulimit");
}

Available host_memory_available(const char *root) {
    Available available = {1024 * read_figure(root, "proc/meminfo", "MemAvailable:", PACKING_TOO_LARGE / 2048), "free"};
    apply_cgroups(&available, root);
    apply_resource_limit(&available, root, RLIMIT_AS, "VmSize:");
    apply_resource_limit(&available, root, RLIMIT_DATA, "VmData:");
    return available;
}
