#include "runtime/cuda/launch/graphs.h"

#include "runtime/cuda/launch/ranks.h"
#include "runtime/device/repeats.h"

#include <stdlib.h>
#include <string.h>

// The driver lets a graph that is still running finish first.
static void clear_set(GraphSet *set, const Gpu *gpu) {
    for (int64_t i = 0; set->entry && i < set->entry->launch_count; i++)
        if (set->graphs[i])
            gpu->cuda.cuGraphExecDestroy(set->graphs[i]);
    free((void *)set->graphs);
    free(set->sizes);
    *set = (GraphSet){0};
}

void graph_cache_clear(GraphCache *cache, const Gpu *gpu) {
    for (int i = 0; i < MAX_GRAPH_SETS; i++)
        clear_set(&cache->sets[i], gpu);
}

// The set for the launcher's sizes; or else one that may be given to them; or else NULL.
static GraphSet *find_set(GraphCache *cache, const Launcher *launcher, int slot, bool *is_theirs) {
    size_t size_bytes = launcher->variable_count * sizeof(int64_t);
    GraphSet *oldest = cache->sets;
    for (GraphSet *set = cache->sets; set < cache->sets + MAX_GRAPH_SETS; set++) {
        *is_theirs = set->entry == launcher->frame->entry && set->slot == slot &&
                     memcmp(set->sizes, launcher->whole_sizes, size_bytes) == 0;
        if (*is_theirs)
            return set;
        if (set->last_use < oldest->last_use)
            oldest = set;
    }
    return !oldest->entry || cache->uses - oldest->last_use >= STALE_AFTER_USES ? oldest : NULL;
}

bool graph_cache_would_add(GraphCache *cache, const Launcher *launcher, int slot) {
    bool is_theirs;
    return find_set(cache, launcher, slot, &is_theirs) && !is_theirs;
}

static bool reassign_set(GraphSet *set, const Launcher *launcher, int slot) {
    const DlcEntry *entry = launcher->frame->entry;
    clear_set(set, launcher->gpu);
    CUgraphExec *graphs = allocate(entry->launch_count, sizeof(CUgraphExec), launcher->error);
    int64_t *sizes = allocate(launcher->variable_count, sizeof *sizes, launcher->error);
    if (!graphs || !sizes) {
        free((void *)graphs);
        free(sizes);
        return false;
    }
    memcpy(sizes, launcher->whole_sizes, launcher->variable_count * sizeof *sizes);
    *set = (GraphSet){entry, sizes, slot, .graphs = graphs};
    return true;
}

bool launch_directly(const Launcher *launcher, int64_t first, int64_t end) {
    const DlcFrame *frame = launcher->frame;
    bool ok = true; // after a failure the walk goes on, which brings the loops' counters back to rest
    for (int64_t launch = first; launch < end; launch = repeats_move_on(frame->tables, frame->entry, launch))
        ok = ok && launch_on_gpu(launcher, launch);
    return ok && ranks_join(launcher->gpu, launcher->error);
}

// Succeeds without a result if the capture was spoilt.
static bool capture(const Launcher *launcher, int64_t first, int64_t end, CUgraphExec *result) {
    const CudaLibraries *cuda = &launcher->gpu->cuda;
    CUstream stream = launcher->gpu->stream;
    // Relaxed, since cuBLAS loads a kernel when it first needs it, which may be now.
    if (!DRIVER(cuda, launcher->error, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return false;
    bool ok = launch_directly(launcher, first, end);
    CUgraph graph = NULL;
    CUresult ended = cuda->cuStreamEndCapture(stream, &graph);
    if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return true;
    CUgraphExec executable = NULL;
    ok = ok && check_driver(cuda, ended, "cuStreamEndCapture", launcher->error) &&
         DRIVER(cuda, launcher->error, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        cuda->cuGraphDestroy(graph);
    *result = ok ? executable : NULL;
    return ok;
}

// NCCL needs every rank to replay, or none. What a spoilt capture leaves of its state is not documented, so there is no
// second try.
static bool capture_with_ranks(GraphCache *cache, const Launcher *launcher, int64_t first, int64_t end,
                               CUgraphExec *result) {
    const Gpu *gpu = launcher->gpu;
    if (!ranks_begin_capture(gpu, launcher->error) || !capture(launcher, first, end, result))
        return false;
    bool is_spoilt = !*result;
    if (!ranks_end_capture(gpu, &is_spoilt, launcher->error))
        return false;
    if (is_spoilt && *result)
        gpu->cuda.cuGraphExecDestroy(*result);
    if (is_spoilt) {
        *result = NULL;
        cache->next_capture = UINT64_MAX;
    }
    return true;
}

static bool capture_alone(GraphCache *cache, const Launcher *launcher, int64_t first, int64_t end,
                          CUgraphExec *result) {
    if (!capture(launcher, first, end, result))
        return false;
    if (!*result)
        cache->next_capture = cache->uses + STALE_AFTER_USES;
    return true;
}

bool launch_region(GraphCache *cache, const Launcher *launcher, int slot, int64_t first, int64_t end) {
    bool is_theirs;
    GraphSet *set = find_set(cache, launcher, slot, &is_theirs);
    cache->uses++;
    if (!set)
        return launch_directly(launcher, first, end);
    if (!is_theirs && !reassign_set(set, launcher, slot))
        return false;
    set->last_use = cache->uses;
    CUgraphExec *graph = &set->graphs[first];
    bool is_shared = launcher->gpu->ranks && (set->entry->traits & DLC_ENTRY_SHARED);
    if (!*graph && cache->uses >= cache->next_capture &&
        !(is_shared ? capture_with_ranks : capture_alone)(cache, launcher, first, end, graph))
        return false;
    return *graph ? DRIVER(&launcher->gpu->cuda, launcher->error, cuGraphLaunch, *graph, launcher->gpu->stream)
                  : launch_directly(launcher, first, end);
}
