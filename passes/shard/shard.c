// Cuts states into pieces, of which each rank holds one, and rewrites the entries to match.
//
//   w -= f(all_sum(g), m)    =>   piece of w -= f(scatter_sum(g), piece of m)
//   y = x * w                =>   y = x * all_gather(piece of w)                 under --shard weights
//
// Under --shard optimizer a weight stays whole, so its new pieces are gathered at the end instead. Only the ways that
// ranks share are kept, and one rank takes those too.
#include "passes/shard/passes.h"

#include "common/macros.h"
#include "passes/shard/cutter.h"

enum { FEWEST_SLABS = 256, WIDEST_SLAB = 4096 };

// It depends on the shape alone, so a weight, its gradient and its optimiser's state are cut alike. A long first axis
// gives the slabs, which keeps each row of a table on one rank.
Cut cut_for(const Shape *shape, const PassOptions *options) {
    Dim elements = shape_elements(shape);
    if (!dim_is_static(elements) || dim_constant(elements) < 2)
        return (Cut){0};
    int64_t count = dim_constant(elements), rows = dim_constant(shape->dims[axes_first(shape_long_axes(shape))]);
    if (rows >= FEWEST_SLABS || options->force_fast_paths)
        return (Cut){rows, count / rows};
    int64_t width = MAX(MIN(count / FEWEST_SLABS, WIDEST_SLAB), 1);
    while (count % width)
        width--;
    return (Cut){count / width, width};
}

static bool is_cut(const State *state, DlcSharding sharding) {
    switch (state->role) {
    case DLC_STATE_OPTIMIZER:
    case DLC_STATE_AVERAGE: return true;
    case DLC_STATE_WEIGHT: return sharding == DLC_SHARD_WEIGHTS;
    case DLC_STATE_ACCUMULATOR: return sharding == DLC_SHARD_WEIGHTS && state->is_scattered;
    default: return false;
    }
}

static void cut_states(Model *model, const PassOptions *options) {
    FOR_EACH (state, model->states) {
        Cut cut = cut_for(&state->tensor.shape, options);
        if (!cut.slabs || !is_cut(state, options->sharding))
            continue;
        state->slabs = cut.slabs;
        state->piece = piece_shape(model, cut);
    }
}

// The shared step takes the place of the main one.
static void keep_shared_ways(Model *model) {
    Entries *entries = &model->entries;
    Entry *train = entries_main(entries, DLC_TASK_TRAIN);
    if (!train)
        return;
    const char *name = train->name;
    *train = *entries_find(entries, "shard");
    train->name = name;
    int kept = 1;
    for (int i = 1; i < entries->ways.count; i++) {
        unsigned traits = way_traits(entries, &entries->ways.items[i]);
        if ((traits & DLC_ENTRY_SHARED) && (traits & DLC_ENTRY_ON_PARTS))
            entries->ways.items[kept++] = entries->ways.items[i];
    }
    entries->ways.count = kept;
    *entries = entries_without(model->arena, entries, 0);
}

static bool has_collectives(const Graph *graph) {
    FOR_EACH (node, graph->nodes)
        if (op_moves_data((*node)->op))
            return true;
    return false;
}

bool pass_shard(Model *model, const PassOptions *options) {
    if (!options->sharding)
        return true;
    keep_shared_ways(model);
    cut_states(model, options);
    FOR_EACH (entry, model->entries.list) {
        entry->graph = graph_in_pieces(model, options, entry);
        if (entry->traits & DLC_ENTRY_DIFFERENTIATES)
            entry->graph = redo_derived_weights(entry->graph);
        if (!(entry->traits & DLC_ENTRY_SHARED) && has_collectives(entry->graph))
            entry->traits |= DLC_ENTRY_IN_LOCKSTEP;
    }
    return true;
}
