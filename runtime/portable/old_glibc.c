// What the runtime and its libraries call, and glibc 2.28 lacks. `dlc --sysroot` links these in place of glibc's.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// Before 2.33 these four were inline functions. On 64-bit targets, the kernel's struct is glibc's.
int __wrap_fstatat(int folder, const char *path, struct stat *status, int flags) {
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

int __wrap_stat(const char *path, struct stat *status) {
    return __wrap_fstatat(AT_FDCWD, path, status, 0);
}

int __wrap_lstat(const char *path, struct stat *status) {
    return __wrap_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int __wrap_fstat(int descriptor, struct stat *status) {
    return (int)syscall(SYS_fstat, descriptor, status);
}

// Expat salts its hash tables with this. A kernel without getrandom leaves them unsalted.
void __wrap_arc4random_buf(void *bytes, size_t count) {
    while (getrandom(bytes, count, 0) < 0 && errno == EINTR)
        continue;
}

static struct timespec on_wall_clock(clockid_t clock, const struct timespec *deadline) {
    enum { BILLION = 1000000000 };
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    long nanoseconds = wall.tv_nsec + deadline->tv_nsec - now.tv_nsec + BILLION;
    return (struct timespec){wall.tv_sec + deadline->tv_sec - now.tv_sec - 1 + nanoseconds / BILLION,
                             nanoseconds % BILLION};
}

int __wrap_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                                  const struct timespec *deadline) {
    struct timespec wall = on_wall_clock(clock, deadline);
    return pthread_cond_timedwait(condition, lock, &wall);
}

int __wrap_pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock, const struct timespec *deadline) {
    struct timespec wall = on_wall_clock(clock, deadline);
    return pthread_timedjoin_np(thread, result, &wall);
}
