// A run of numbers that several threads take from. Its owner takes from the front, and the others from the back.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { NONE_LEFT = -1 };

typedef _Atomic uint64_t SharedRun; // the next number in the low half, and the end in the high half

// What this thread has written so far is visible to whoever takes one.
static inline void share_run(SharedRun *run, int64_t first, int64_t end) {
    atomic_store(run, (uint64_t)first | (uint64_t)end << 32);
}

static inline int64_t take_from_run(SharedRun *run, bool from_front) {
    uint64_t left = atomic_load(run);
    while ((uint32_t)left < left >> 32)
        if (atomic_compare_exchange_weak(run, &left, from_front ? left + 1 : left - (UINT64_C(1) << 32)))
            return from_front ? (uint32_t)left : (int64_t)(left >> 32) - 1;
    return NONE_LEFT;
}
