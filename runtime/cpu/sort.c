// A stable argsort of each row. Keys become unsigned integers in the same order, and are sorted 32 bits at a time,
// from the lowest, with each position in the low half of its item.
#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cpu/pool.h"

#include <math.h>
#include <stdbool.h>

enum { LONGEST_INSERTION = 48, SMALLEST_TASK = 2048, TASKS_PER_THREAD = 4 };

typedef struct {
    const CpuSortKernel *kernel;
    const void *keys;
    int32_t *positions;
    uint64_t *scratch;
    int64_t rows, length, tasks;
} SortJob;

// `bits` has the number's sign in its highest bit.
static uint64_t ordered_float(double number, uint64_t bits) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (isnan(number))
        return UINT64_MAX;
    if (number == 0)
        return sign; // of either sign
    return number < 0 ? ~bits : bits | sign;
}

// A key of 32 bits or fewer is in the high half.
static uint64_t ordered_key(const SortJob *job, int64_t at) {
    switch (job->kernel->key_type) {
    case DLC_F32:
        return ordered_float(((const float *)job->keys)[at], (uint64_t)((const uint32_t *)job->keys)[at] << 32);
    case DLC_F64: return ordered_float(((const double *)job->keys)[at], ((const uint64_t *)job->keys)[at]);
    case DLC_I32: return (uint64_t)(((const uint32_t *)job->keys)[at] ^ 0x80000000u) << 32;
    case DLC_I64: return ((const uint64_t *)job->keys)[at] ^ UINT64_C(1) << 63;
    }
    float narrow = (float)dlc_load(job->kernel->key_type, job->keys, at); // which is exact
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    return ordered_float(narrow, (uint64_t)bits << 32);
}

static void insertion_sort(uint64_t *items, int64_t length) {
    for (int64_t i = 1; i < length; i++) {
        uint64_t item = items[i];
        int64_t at = i;
        for (; at > 0 && items[at - 1] >> 32 > item >> 32; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

// Four passes, so the result ends where it began.
static void radix_sort(uint64_t *items, uint64_t *spare, int64_t length) {
    uint32_t starts[4][256] = {{0}};
    for (int64_t i = 0; i < length; i++)
        for (int digit = 0; digit < 4; digit++)
            starts[digit][(uint8_t)(items[i] >> (32 + 8 * digit))]++;
    for (int digit = 0; digit < 4; digit++) {
        for (uint32_t value = 0, start = 0; value < 256; value++) {
            uint32_t count = starts[digit][value];
            starts[digit][value] = start;
            start += count;
        }
        const uint64_t *from = digit % 2 ? spare : items;
        uint64_t *to = digit % 2 ? items : spare;
        for (int64_t i = 0; i < length; i++)
            to[starts[digit][(uint8_t)(from[i] >> (32 + 8 * digit))]++] = from[i];
    }
}

static void sort_row(const SortJob *job, int64_t row) {
    int64_t length = job->length, first = row * length;
    uint64_t *items = job->scratch + 2 * first, flip = job->kernel->descending ? UINT64_MAX : 0;
    for (int64_t i = 0; i < length; i++)
        items[i] = (uint64_t)i;
    bool is_wide = dlc_type_bytes(job->kernel->key_type) > 4;
    for (int shift = is_wide ? 0 : 32; shift <= 32; shift += 32) {
        for (int64_t i = 0; i < length; i++) {
            uint32_t position = (uint32_t)items[i];
            items[i] = (ordered_key(job, first + position) ^ flip) >> shift << 32 | position;
        }
        if (length <= LONGEST_INSERTION)
            insertion_sort(items, length);
        else
            radix_sort(items, items + length, length);
    }
    for (int64_t i = 0; i < length; i++)
        job->positions[first + i] = (int32_t)(uint32_t)items[i];
}

static void sort_rows(const void *opaque, int64_t task, void *scratch) {
    (void)scratch;
    const SortJob *job = opaque;
    for (int64_t row = job->rows * task / job->tasks; row < job->rows * (task + 1) / job->tasks; row++)
        sort_row(job, row);
}

void dlc_cpu_sort(DlcFrame *frame, int64_t launch) {
    void *arguments[3];
    const CpuSortKernel *kernel = cpu_begin_launch(frame, launch, arguments);
    SortJob job = {kernel,
                   arguments[0],
                   arguments[1],
                   arguments[2],
                   dlc_size(kernel->rows, frame->sizes),
                   dlc_size(kernel->length, frame->sizes),
                   0};
    job.tasks = MIN(MIN(job.rows, 1 + job.rows * job.length / SMALLEST_TASK),
                    (int64_t)TASKS_PER_THREAD * cpu_thread_count(frame->cpu));
    cpu_run_tasks(frame->cpu, sort_rows, &job, job.tasks);
    cpu_end_launch(frame, launch);
}
