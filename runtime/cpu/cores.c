// Counts the cores that this process may really use.
#include "common/macros.h"
#include "runtime/cpu/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The first one or two numbers in a file. Each that is absent, or is "max", stays as it was.
static void read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[2 * PATH_MAX], line[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file) && line[0] != 'm') {
        char *rest;
        *first = strtol(line, &rest, 10);
        if (second)
            *second = strtol(rest, NULL, 10);
    }
    fclose(file);
}

// A quota on any ancestor binds too.
static int limit_by_quota(int cores, const char *mount, const char *group) {
    char folder[PATH_MAX + 64];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    while (strlen(folder) >= strlen(mount)) {
        long quota = -1, period = 0;
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
        if (quota > 0 && period > 0)
            cores = (int)MIN(cores, CEIL_DIV(quota, period));
        *strrchr(folder, '/') = '\0';
    }
    return cores;
}

int cpu_default_threads(void) {
    cpu_set_t allowed;
    int cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    while (groups && fgets(line, sizeof line, groups)) { // "0::/path" in version 2, "3:cpu,cpuacct:/path" in version 1
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path && strstr(line, "::/"))
            cores = limit_by_quota(cores, "/sys/fs/cgroup", path);
        else if (path && (strstr(line, ":cpu,") || strstr(line, ":cpu:") || strstr(line, ",cpu:")))
            cores = limit_by_quota(cores, "/sys/fs/cgroup/cpu", path);
    }
    if (groups)
        fclose(groups);
    return MAX(cores, 1);
}
