#include "runtime/cuda/launch/ranks.h"

#include "common/base/clock.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/cuda/launch/lap.h"
#include "runtime/cuda/libraries/nccl.h"
#include "runtime/cuda/libraries/types.h"
#include "runtime/device/collectives.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SPINNING_MICROSECONDS = 2000, // a wait that lasts longer sleeps between looks
    SLEEP_MICROSECONDS = 50,
    ROLL_CALL_SECONDS = 5,
    MOST_CALLS_IN_GROUP = 1024, // a collective in unequal parts takes one for each rank
};

typedef struct Ranks {
    Nccl nccl;
    Group *group;
    CommunicatorId id;
    Communicator communicator;
    CUstream stream;
    CUevent forked, joined;
    bool has_started;           // collectives that the main stream has not waited for
    bool has_untimed_exchanges; // the latest were those of inference, so no lap shows whether they hold the GPU up
    Lap laps[BATCH_SLOTS], *lap;
    int first_captured_mark; // of the lap
    DeviceTimes *times;
} Ranks;

// Ends a wait that has lasted the whole timeout. Each rank that waits for the others gets here, so the group can name
// those that do not.
static bool call_the_roll(Group *group, const char *what_failed, Error *error) {
    double timeout = group->timeout_seconds;
    group->timeout_seconds = MIN(timeout, ROLL_CALL_SECONDS);
    if (group_barrier(group, error))
        error_format(error, "every rank answers, so check the network with NCCL_DEBUG=INFO, or raise --timeout");
    group->timeout_seconds = timeout;
    return FAIL_WITHIN(error, "%s within %g s: ", what_failed, timeout);
}

// ---- Opening ----

static void *make_communicator(void *argument) {
    const Gpu *gpu = argument;
    Ranks *ranks = gpu->ranks;
    gpu->cuda.cuCtxSetCurrent(gpu->context); // which is how NCCL learns of the GPU
    return (void *)(intptr_t)ranks->nccl.ncclCommInitRank(&ranks->communicator, ranks->group->size, ranks->id,
                                                          ranks->group->rank);
}

// NCCL would wait for ever for a rank that it cannot reach, so the call gets a thread, which can be left behind.
static bool connect_ranks(Gpu *gpu, Error *error) {
    Ranks *ranks = gpu->ranks;
    pthread_t thread;
    int problem = pthread_create(&thread, NULL, make_communicator, gpu);
    if (problem)
        return FAIL(error, "cannot start a thread for NCCL: %s", strerror(problem));
    struct timespec deadline = clock_after(ranks->group->timeout_seconds);
    void *result = NULL;
    if (pthread_clockjoin_np(thread, &result, CLOCK_MONOTONIC, &deadline) != 0)
        return call_the_roll(ranks->group, "NCCL did not connect the GPUs", error);
    if (check_nccl(&ranks->nccl, (int)(intptr_t)result, "ncclCommInitRank", error))
        return true;
    ranks->communicator = NULL;
    const char *cause = ranks->nccl.ncclGetLastError(NULL); // its code says only that the usage was invalid
    if (cause && strstr(cause, "Duplicate GPU"))
        error_append(error, ". Each rank needs a GPU of its own");
    return false;
}

static bool agree_on_id(Ranks *ranks, Error *error) {
    Group *group = ranks->group;
    CommunicatorId *all = allocate(group->size, sizeof *all, error);
    bool ok = all && (group->rank > 0 || NCCL(&ranks->nccl, error, ncclGetUniqueId, &ranks->id)) &&
              group_exchange(group, &ranks->id, all, sizeof *all, error);
    if (ok)
        ranks->id = all[0];
    free(all);
    return ok;
}

bool ranks_open(Gpu *gpu, Group *group, DeviceTimes *times, Error *error) {
    Ranks *ranks = gpu->ranks = allocate(1, sizeof *ranks, error);
    if (!ranks)
        return false;
    *ranks = (Ranks){.group = group, .times = times};
    return load_nccl(&ranks->nccl, error) &&
           DRIVER(&gpu->cuda, error, cuStreamCreate, &ranks->stream, CU_STREAM_NON_BLOCKING) &&
           DRIVER(&gpu->cuda, error, cuEventCreate, &ranks->forked, CU_EVENT_DISABLE_TIMING) &&
           DRIVER(&gpu->cuda, error, cuEventCreate, &ranks->joined, CU_EVENT_DISABLE_TIMING) &&
           agree_on_id(ranks, error) && connect_ranks(gpu, error);
}

void ranks_close(Gpu *gpu) {
    Ranks *ranks = gpu->ranks;
    if (!ranks)
        return;
    if (ranks->communicator)
        ranks->nccl.ncclCommDestroy(ranks->communicator);
    gpu_destroy_event(gpu, ranks->forked);
    gpu_destroy_event(gpu, ranks->joined);
    for (int slot = 0; slot < BATCH_SLOTS; slot++)
        lap_free(&ranks->laps[slot], gpu);
    if (ranks->stream)
        gpu->cuda.cuStreamDestroy(ranks->stream);
    free(ranks);
    gpu->ranks = NULL;
}

// ---- Exchanges ----

// NCCL's own gather needs equal parts. Otherwise each rank that has a part broadcasts it.
static bool gather(const Ranks *ranks, const Division *division, Error *error) {
    if (division->count % division->ranks == 0)
        return NCCL(&ranks->nccl, error, ncclAllGather, division->part, division->whole,
                    division->own.rows * division->item_bytes, NCCL_U8, ranks->communicator, ranks->stream);
    for (int root = 0; root < MIN(division->ranks, division->count); root++) {
        Share share = group_share(division->count, root, division->ranks);
        char *place = division->whole + share.first * division->item_bytes;
        if (!NCCL(&ranks->nccl, error, ncclBroadcast, root == division->rank ? division->part : place, place,
                  share.rows * division->item_bytes, NCCL_U8, root, ranks->communicator, ranks->stream))
            return false;
    }
    return true;
}

// So does its reduce-scatter. Otherwise each part is reduced to its owner.
static bool scatter(const Ranks *ranks, const Division *division, Error *error) {
    int64_t item_floats = division->item_bytes / (int64_t)sizeof(float);
    if (division->count % division->ranks == 0)
        return NCCL(&ranks->nccl, error, ncclReduceScatter, division->whole, division->part,
                    division->own.rows * item_floats, NCCL_F32, NCCL_SUM, ranks->communicator, ranks->stream);
    for (int root = 0; root < MIN(division->ranks, division->count); root++) {
        Share share = group_share(division->count, root, division->ranks);
        if (!NCCL(&ranks->nccl, error, ncclReduce, division->whole + share.first * division->item_bytes, division->part,
                  share.rows * item_floats, NCCL_F32, NCCL_SUM, root, ranks->communicator, ranks->stream))
            return false;
    }
    return true;
}

static bool start_collective(const Ranks *ranks, const DlcFrame *frame, const DlcCollective *collective, Error *error) {
    if (collective->kind == DLC_COLLECTIVE_SUM)
        return NCCL(&ranks->nccl, error, ncclAllReduce, frame->addresses[collective->source],
                    frame->addresses[collective->target], dlc_size(collective->elements, frame->whole_sizes),
                    library_types(collective->type).nccl, NCCL_SUM, ranks->communicator, ranks->stream);
    Division division = collective_division(frame, collective);
    return (collective->kind == DLC_COLLECTIVE_GATHER ? gather : scatter)(ranks, &division, error);
}

static bool start_together(const Ranks *ranks, const DlcFrame *frame, const DlcCollective *collectives, int64_t count,
                           Error *error) {
    if (!check_nccl(&ranks->nccl, ranks->nccl.ncclGroupStart(), "ncclGroupStart", error))
        return false;
    bool ok = true;
    for (int64_t i = 0; ok && i < count; i++)
        ok = start_collective(ranks, frame, &collectives[i], error);
    int ended = ranks->nccl.ncclGroupEnd();
    return ok && check_nccl(&ranks->nccl, ended, "ncclGroupEnd", error);
}

static bool exchange_alone(const Gpu *gpu, const Division *division, bool gathers, Error *error) {
    char *own = division->whole + division->own.first * division->item_bytes;
    if (gathers && division->ranks > 1 &&
        !gpu_clear(gpu, division->whole, division->count * division->item_bytes, error))
        return false;
    return !division->own.rows ||
           DRIVER(&gpu->cuda, error, cuMemcpyDtoDAsync, (CUdeviceptr)(gathers ? own : division->part),
                  (CUdeviceptr)(gathers ? division->part : own), division->own.rows * division->item_bytes,
                  gpu->stream);
}

// What needs no other rank, which without a group is everything.
static bool do_own_part(const Gpu *gpu, const DlcFrame *frame, const DlcCollective *collective, Error *error) {
    if (collective->kind == DLC_COLLECTIVE_SUM)
        return true;
    Division division = collective_division(frame, collective);
    return (!division.unset_bytes || gpu_clear(gpu, division.unset, division.unset_bytes, error)) &&
           (frame->group || exchange_alone(gpu, &division, collective->kind == DLC_COLLECTIVE_GATHER, error));
}

bool ranks_start(const Gpu *gpu, const DlcFrame *frame, const DlcExchange *exchange, Error *error) {
    Ranks *ranks = gpu->ranks;
    for (int64_t i = 0; i < exchange->count; i++)
        if (!do_own_part(gpu, frame, &exchange->collectives[i], error))
            return false;
    if (!frame->group)
        return true;
    if (!DRIVER(&gpu->cuda, error, cuEventRecord, ranks->forked, gpu->stream) ||
        !DRIVER(&gpu->cuda, error, cuStreamWaitEvent, ranks->stream, ranks->forked, 0))
        return false;
    ranks->has_started = true;
    int64_t most = MAX(MOST_CALLS_IN_GROUP / ranks->group->size, 1);
    for (int64_t first = 0; first < exchange->count; first += most)
        if (!start_together(ranks, frame, exchange->collectives + first, MIN(most, exchange->count - first), error))
            return false;
    return true;
}

// Only training steps are timed.
static bool mark_time(const Gpu *gpu, Error *error) {
    gpu->ranks->has_untimed_exchanges = !gpu->ranks->lap;
    return !gpu->ranks->lap || lap_mark(gpu->ranks->lap, gpu, error);
}

bool ranks_join(const Gpu *gpu, Error *error) {
    Ranks *ranks = gpu->ranks;
    if (!ranks || !ranks->has_started)
        return true;
    ranks->has_started = false;
    return DRIVER(&gpu->cuda, error, cuEventRecord, ranks->joined, ranks->stream) && mark_time(gpu, error) &&
           DRIVER(&gpu->cuda, error, cuStreamWaitEvent, gpu->stream, ranks->joined, 0) && mark_time(gpu, error);
}

// ---- Timing ----

bool ranks_begin_step(const Gpu *gpu, int slot, Error *error) {
    Lap *lap = gpu->ranks->lap = &gpu->ranks->laps[slot];
    return (!lap->is_running || ranks_wait(gpu, lap->end, error)) && lap_read(lap, gpu, gpu->ranks->times, error) &&
           lap_start(lap, gpu, error);
}

bool ranks_end_step(const Gpu *gpu, Error *error) {
    Lap *lap = gpu->ranks->lap;
    gpu->ranks->lap = NULL;
    return lap_end(lap, gpu, error);
}

bool ranks_read_times(const Gpu *gpu, Error *error) {
    for (int slot = 0; gpu->ranks && slot < BATCH_SLOTS; slot++)
        if (!lap_read(&gpu->ranks->laps[slot], gpu, gpu->ranks->times, error))
            return false;
    return true;
}

// ---- Waiting ----

bool ranks_meet(const Gpu *gpu, Error *error) {
    Group *group = gpu->ranks->group;
    return !group->is_threads || group_barrier(group, error);
}

bool ranks_begin_capture(const Gpu *gpu, Error *error) {
    gpu->ranks->first_captured_mark = gpu->ranks->lap->next_mark;
    return ranks_meet(gpu, error);
}

bool ranks_end_capture(const Gpu *gpu, bool *is_spoilt, Error *error) {
    Ranks *ranks = gpu->ranks;
    if (!group_any(ranks->group, is_spoilt, error))
        return false;
    if (*is_spoilt) {
        ranks->has_started = false;
        ranks->lap->next_mark = ranks->first_captured_mark;
    }
    return true;
}

// A GPU that is not waiting for an exchange is itself the one that has stalled.
static bool give_up(const Gpu *gpu, Error *error) {
    const Ranks *ranks = gpu->ranks;
    bool is_held_up = ranks->has_untimed_exchanges;
    for (int slot = 0; slot < BATCH_SLOTS; slot++)
        is_held_up |= lap_is_held_up(&ranks->laps[slot], gpu);
    if (is_held_up)
        return call_the_roll(ranks->group, "the GPUs did not finish an exchange", error);
    return FAIL(error, "its GPU, %s, has stalled: it did not finish its own work within %g s (--timeout)", gpu->name,
                ranks->group->timeout_seconds);
}

bool ranks_wait(const Gpu *gpu, CUevent event, Error *error) {
    const Ranks *ranks = gpu->ranks;
    for (double start = clock_seconds();;) {
        CUresult result = event ? gpu->cuda.cuEventQuery(event) : gpu->cuda.cuStreamQuery(gpu->stream);
        if (result != CUDA_ERROR_NOT_READY)
            return check_driver(&gpu->cuda, result, "waiting for the GPU", error);
        int state = NCCL_SUCCESS;
        if (!NCCL(&ranks->nccl, error, ncclCommGetAsyncError, ranks->communicator, &state) ||
            (state != NCCL_IN_PROGRESS && !check_nccl(&ranks->nccl, state, "an exchange between GPUs", error)))
            return false;
        double waited = clock_seconds() - start;
        if (waited > ranks->group->timeout_seconds)
            return give_up(gpu, error);
        if (1e6 * waited > SPINNING_MICROSECONDS)
            usleep(SLEEP_MICROSECONDS);
        else
            sched_yield();
    }
}
