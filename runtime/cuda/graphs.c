#include "runtime/cuda/graphs.h"

#include "runtime/cuda/ranks.h"

#include <stdlib.h>
#include <string.h>

// The driver lets a graph that is still running finish first.
static void clear_set(GraphSet *set, const Gpu *gpu) {
    for (int64_t i = 0; set->phase && i < set->phase->launch_count; i++)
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

static GraphSet *find_set(GraphCache *cache, const Launcher *launcher, int slot) {
    const DlcFrame *frame = launcher->frame;
    size_t size_bytes = launcher->variable_count * sizeof(int64_t);
    GraphSet *oldest = cache->sets;
    for (GraphSet *set = cache->sets; set < cache->sets + MAX_GRAPH_SETS; set++) {
        if (set->phase == frame->phase && set->slot == slot &&
            memcmp(set->sizes, launcher->whole_sizes, size_bytes) == 0)
            return set;
        if (set->last_use < oldest->last_use)
            oldest = set;
    }
    clear_set(oldest, launcher->gpu);
    CUgraphExec *graphs = allocate(frame->phase->launch_count, sizeof(CUgraphExec), launcher->error);
    int64_t *sizes = allocate(launcher->variable_count, sizeof *sizes, launcher->error);
    if (!graphs || !sizes) {
        free((void *)graphs);
        free(sizes);
        return NULL;
    }
    memcpy(sizes, launcher->whole_sizes, size_bytes);
    *oldest = (GraphSet){frame->phase, sizes, slot, .graphs = graphs};
    return oldest;
}

static bool capture(const Launcher *launcher, int64_t first, int64_t end, CUgraphExec *result) {
    const CudaLibraries *cuda = &launcher->gpu->cuda;
    CUstream stream = launcher->gpu->stream;
    // Relaxed, since cuBLAS loads a kernel when it first needs it, which may be now.
    if (!DRIVER(cuda, launcher->error, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return false;
    bool ok = true;
    for (int64_t launch = first; ok && launch < end; launch++)
        ok = launch_on_gpu(launcher, launch);
    ok = ok && ranks_join(launcher->gpu, launcher->error); // a capture cannot end with work on another stream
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
    GraphSet *set = find_set(cache, launcher, slot);
    if (!set)
        return false;
    const Gpu *gpu = launcher->gpu;
    bool is_shared = set->phase == &gpu->program->phases[DLC_PHASE_SHARD];
    if (!set->graphs[first] &&
        !((!is_shared || ranks_meet(gpu, launcher->error)) && capture(launcher, first, end, &set->graphs[first]) &&
          (!is_shared || ranks_meet(gpu, launcher->error))))
        return false;
    set->last_use = ++cache->uses;
    return DRIVER(&launcher->gpu->cuda, launcher->error, cuGraphLaunch, set->graphs[first], launcher->gpu->stream);
}
