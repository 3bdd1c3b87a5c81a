#include "passes/batches/combine.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

// The state that collects the rows which each micro-batch leaves in `part`, or -1 if that is a sum.
static int kept_rows_of(const Model *model, int part) {
    FOR_EACH (state, model->states)
        if (state->role == DLC_STATE_ACCUMULATOR && state->owner == part)
            return (int)(state - model->states.items);
    return -1;
}

static Node *begin_with_state(Graph *graph, const Model *model, int index, bool sharded) {
    graph->origin = (Origin){.at = model->states.items[index].tensor.at, .part = PART_UPDATE, .sharded = sharded};
    return model_read_state(model, graph, index);
}

static Node *gather(Graph *graph, Node *own_rows) {
    graph->origin.sharded = false;
    return graph_unary(graph, OP_ALL_GATHER, own_rows);
}

// There is no collective for an extreme, so each of a rank's rows carries a copy of the rank's.
static Node *combine_extremes(Graph *graph, const Model *model, int index) {
    Node *own = begin_with_state(graph, model, index, true);
    Dim count = shape_elements(&own->shape);
    Node *all =
        gather(graph, graph_broadcast(graph, graph_reshape(graph, own, SHAPE(count)), SHAPE(dim_batch(), count)));
    Op extreme = model->states.items[index].combiner == OP_MAXIMUM ? OP_MAX : OP_MIN;
    return graph_reshape(graph, graph_reduce(graph, extreme, all, BIT(0)), own->shape);
}

static Graph *combining_graph(const Model *model, const Graph *on_parts) {
    Graph *graph = graph_successor(on_parts);
    FOR_EACH (result, on_parts->results) {
        int index = result->index, kept = kept_rows_of(model, index);
        if (model->states.items[index].is_scattered) // its sum is part of another entry
            continue;
        if (kept >= 0)
            graph_add_result(graph, RESULT_STATE, kept, gather(graph, begin_with_state(graph, model, kept, true)));
        else if (model->states.items[index].combiner == OP_ADD)
            graph_add_result(graph, RESULT_STATE, index,
                             graph_unary(graph, OP_ALL_SUM, begin_with_state(graph, model, index, false)));
        else
            graph_add_result(graph, RESULT_STATE, index, combine_extremes(graph, model, index));
    }
    graph_prune(graph);
    return graph;
}

// Gives the entry's name. Two ways may have it in common.
static const char *add_combining_entry(Model *model, const Entry *on_parts) {
    const char *name = arena_format(model->arena, "combine %s", on_parts->name);
    const char *description = on_parts->traits & DLC_ENTRY_DIFFERENTIATES ? "the exchange of the ranks' gradients"
                                                                          : "the exchange of the ranks' totals";
    if (!entries_find(&model->entries, name))
        entries_add(&model->entries, (Entry){name, description, DLC_TASK_TRAIN, DLC_ENTRY_SHARED,
                                             .graph = combining_graph(model, on_parts->graph)});
    return name;
}

void share_micro_batches(Model *model) {
    Entries *entries = &model->entries;
    for (int i = 0, count = entries->ways.count; i < count; i++) {
        const Way *alone = &entries->ways.items[i];
        if (!(way_traits(entries, alone) & DLC_ENTRY_ON_PARTS))
            continue;
        Way shared = {0};
        FOR_EACH (name, *alone) {
            Entry entry = *entries_find(entries, *name);
            vec_push(model->arena, &shared, entry.name);
            if (entry.traits & DLC_ENTRY_ON_PARTS)
                vec_push(model->arena, &shared, add_combining_entry(model, &entry));
        }
        entries_add_way(model->arena, entries, shared.items, shared.count);
    }
}
