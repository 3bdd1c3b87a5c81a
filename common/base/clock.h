// Time for logs and profiles.
#pragma once

#include <time.h>

// Counts from some moment in the past, and never goes back.
static inline double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The moment that is so many seconds away, on the same clock.
static inline struct timespec clock_after(double seconds) {
    double moment = clock_seconds() + seconds;
    return (struct timespec){(time_t)moment, (long)((moment - (double)(time_t)moment) * 1e9)};
}
