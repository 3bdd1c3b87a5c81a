// Free memory as it is read from made-up copies of /proc and /sys.
#include "common/base/file.h"
#include "runtime/memory/available.h"
#include "tests/unit/check.h"

static void put(const char *folder, const char *name, const char *text) {
    Error error;
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    CHECK(make_folders(folder, &error));
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void test_version_2(void) {
    put("two/proc", "meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    8000 kB\n");
    CHECK_INT(host_memory_available("two").bytes, 8000 * 1024);
    CHECK_STRING(host_memory_available("two").source, "free");

    put("two/proc/self", "cgroup", "0::/jobs/mine\n");
    put("two/sys/fs/cgroup/jobs/mine", "memory.max", "max\n");
    CHECK_INT(host_memory_available("two").bytes, 8000 * 1024);

    put("two/sys/fs/cgroup/jobs", "memory.max", "5000\n");
    put("two/sys/fs/cgroup/jobs", "memory.current", "3000\n");
    put("two/sys/fs/cgroup/jobs", "memory.stat", "anon 2300\ninactive_file 500\nactive_file 200\n");
    CHECK_INT(host_memory_available("two").bytes, 2700);
    CHECK_STRING(host_memory_available("two").source, "left under the cgroup's limit");
}

// In a container the process's own group is what is mounted, whatever its name outside.
static void test_version_1_in_a_container(void) {
    put("one/proc", "meminfo", "MemAvailable: 8000 kB\n");
    put("one/proc/self", "cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n");
    put("one/sys/fs/cgroup/memory", "memory.limit_in_bytes", "9223372036854771712\n");
    CHECK_INT(host_memory_available("one").bytes, 8000 * 1024);
    put("one/sys/fs/cgroup/memory", "memory.limit_in_bytes", "4096\n");
    put("one/sys/fs/cgroup/memory", "memory.usage_in_bytes", "1096\n");
    CHECK_INT(host_memory_available("one").bytes, 3000);
}

int main(void) {
    test_version_2();
    test_version_1_in_a_container();
    return 0;
}
