#include "runtime/cuda/graphs.h"

#include "runtime/cuda/ranks.h"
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
    for (int64_t launch = first; launch < end; launch = repeats_move_on(frame->tables, frame->entry, launch))
        if (!launch_on_gpu(launcher, launch))
            return false;
    return ranks_join(launcher->gpu, launcher->error);
}

static bool capture(const Launcher *launcher, int64_t first, int64_t end, CUgraphExec *result) {
    const CudaLibraries *cuda = &launcher->gpu->cuda;
    CUstream stream = launcher->gpu->stream;
    // Relaxed, since cuBLAS loads a kernel when it first needs it, which may be now.
    if (!DRIVER(cuda, launcher->error, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return false;
    bool ok = launch_directly(launcher, first, end);
    CUgraph graph = NULL;
    CUresult ended = cuda->cuStreamEndCapture(stream, &graph);
    CUgraphExec executable = NULL;
    ok = ok && check_driver(cuda, ended, "cuStreamEndCapture", launcher->error) &&
         DRIVER(cuda, launcher->error, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        cuda->cuGraphDestroy(graph);
    *result = ok ? executable : NULL;
    return ok;
}

bool launch_region(GraphCache *cache, const Launcher *launcher, int slot, int64_t first, int64_t end) {
    bool is_theirs;
    GraphSet *set = find_set(cache, launcher, slot, &is_theirs);
    cache->uses++;
    if (!set)
        return launch_directly(launcher, first, end);
    if (!is_theirs && !reassign_set(set, launcher, slot))
        return false;
    const Gpu *gpu = launcher->gpu;
    bool is_shared = set->entry->traits & DLC_ENTRY_SHARED;
    if (!set->graphs[first] &&
        !((!is_shared || ranks_meet(gpu, launcher->error)) && capture(launcher, first, end, &set->graphs[first]) &&
          (!is_shared || ranks_meet(gpu, launcher->error))))
        return false;
    set->last_use = cache->uses;
    return DRIVER(&launcher->gpu->cuda, launcher->error, cuGraphLaunch, set->graphs[first], launcher->gpu->stream);
}
