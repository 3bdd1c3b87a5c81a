// Runs a region, a stretch of launches with none on the host among them, as one CUDA graph.
//
// A graph freezes its addresses and sizes, so there is one for each region, set of sizes and batch slot. What
// changes from step to step (the inputs, the step number, the seed, the flags) is in the GPU's memory.
#pragma once

#include "runtime/cuda/launch/launch.h"

enum { MAX_GRAPH_SETS = 16, STALE_AFTER_USES = 1024 };

typedef struct {
    const DlcEntry *entry; // NULL while the set is unused
    int64_t *sizes;        // the whole batch's, which decide a rank's
    int slot;
    uint64_t last_use;
    CUgraphExec *graphs; // by a region's first launch
} GraphSet;

// A zeroed one is empty. When it is full, only a stale set makes room. A capture costs far more than launching
// directly, so sizes that keep changing must not push each other out.
typedef struct {
    GraphSet sets[MAX_GRAPH_SETS];
    uint64_t uses;
    uint64_t next_capture; // after a spoilt capture, the use before which no other is tried
} GraphCache;

// Captures launches `first` up to but not including `end`, unless that was done before, and launches the graph.
// Without room for it, launches directly. So it does if the capture is spoilt, as it is when another thread of the
// process waits for the whole device.
bool launch_region(GraphCache *cache, const Launcher *launcher, int slot, int64_t first, int64_t end);

// Whether the launcher's sizes have no graphs yet, and would be given room for them.
bool graph_cache_would_add(GraphCache *cache, const Launcher *launcher, int slot);

// Queues them one by one. Work on other streams is joined at the end, as a capture needs.
bool launch_directly(const Launcher *launcher, int64_t first, int64_t end);

void graph_cache_clear(GraphCache *cache, const Gpu *gpu);
