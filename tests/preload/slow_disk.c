// For LD_PRELOAD: each read from a place in a file seems to take a second, by the clock of the thread that reads.
// Nothing really waits, so what a program makes of slow data does not depend on the machine.
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static _Thread_local time_t seconds_of_reading __attribute__((tls_model("initial-exec")));

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
EXPORTED ssize_t pread(int descriptor, void *target, size_t bytes, off_t offset) {
    seconds_of_reading++;
    return syscall(SYS_pread64, descriptor, target, bytes, offset);
}

EXPORTED int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_MONOTONIC)
        now->tv_sec += seconds_of_reading;
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
