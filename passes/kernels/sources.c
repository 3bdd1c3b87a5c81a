#include "passes/kernels/sources.h"

#include "common/macros.h"
#include "passes/analysis/readers.h"

#include <string.h>

// Follows a path from a reader one step further, from the node where it stands to an operand.
static Source step_to(Source path, const Node *operand) {
    const Node *node = path.node;
    Source next = {operand, path.direct, {{0}}};
    AxisSet long_axes = shape_long_axes(&operand->shape);
    OpClass class = op_class(node->op);
    if (node->op == OP_PERMUTE) {
        FOR_BITS (axis, shape_long_axes(&node->shape))
            next.axis_in_reader.axes[node->attr.order[axis]] = path.axis_in_reader.axes[axis];
    } else if (node->op == OP_RESHAPE && reshape_keeps_long_axes(node)) {
        FOR_BITS (axis, shape_long_axes(&node->shape)) {
            next.axis_in_reader.axes[axes_first(long_axes)] = path.axis_in_reader.axes[axis];
            long_axes &= long_axes - 1;
        }
    } else if (class == CLASS_ELEMENTWISE || class == CLASS_REDUCTION || node->op == OP_BROADCAST) {
        FOR_BITS (axis, long_axes)
            next.axis_in_reader.axes[axis] = path.axis_in_reader.axes[axis];
    } else {
        next.direct = false;
    }
    return next.direct ? next : (Source){.node = operand};
}

static void add_source(const Plan *plan, const Node *reader, Source source) {
    NodePlan *into = plan_of(plan, reader);
    if (reader->op != OP_CONCAT) // whose parts are distinct, and may be thousands
        FOR_EACH (known, into->sources)
            if (known->node == source.node && known->direct == source.direct &&
                memcmp(&known->axis_in_reader, &source.axis_in_reader, sizeof(AxisOrder)) == 0)
                return;
    vec_push(plan->graph->arena, &into->sources, source);
    plan_of(plan, source.node)->readers++;
}

static void collect_sources(const Plan *plan, const Node *reader, Source path) {
    for (int i = 0; i < path.node->operand_count; i++) {
        Source next = step_to(path, path.node->operands[i]);
        while (op_class(next.node->op) == CLASS_VIEW)
            next = step_to(next, next.node->operands[0]);
        if (plan_of(plan, next.node)->stored || leaf_in_memory(next.node))
            add_source(plan, reader, next);
        else
            collect_sources(plan, reader, next);
    }
}

typedef struct {
    const Plan *plan;
    NodeList order, ready;
    NodeList *followers; // by id
    int *waiting_for;    // by id
} Sorter;

static bool is_urgent(const Plan *plan, const Node *node) {
    return node->origin.part == PART_UPDATE || plan_of(plan, node)->result;
}

static void add_edge(Sorter *sorter, const Node *before, const Node *after) {
    vec_push(sorter->plan->graph->arena, &sorter->followers[before->id], after);
    sorter->waiting_for[after->id]++;
}

// Appends the node, and after it every urgent node that becomes ready. It goes depth first: a gradients' norm frees the
// updates of all weights at once, and each must stay together to become one kernel.
static void place(Sorter *sorter, const Node *node) {
    Arena *arena = sorter->plan->graph->arena;
    vec_push(arena, &sorter->ready, node);
    while (sorter->ready.count) {
        const Node *placed = sorter->ready.items[--sorter->ready.count];
        const NodeList *followers = &sorter->followers[placed->id];
        vec_push(arena, &sorter->order, placed);
        sorter->waiting_for[placed->id] = -1;
        for (int i = followers->count - 1; i >= 0; i--)
            if (--sorter->waiting_for[followers->items[i]->id] == 0 && is_urgent(sorter->plan, followers->items[i]))
                vec_push(arena, &sorter->ready, followers->items[i]);
    }
}

static NodeList sort_nodes(const Plan *plan, const NodeList *stored, const NodeList *state_readers) {
    const Graph *graph = plan->graph;
    Sorter sorter = {.plan = plan,
                     .followers = NEW_ARRAY(graph->arena, NodeList, graph->nodes.count),
                     .waiting_for = NEW_ARRAY(graph->arena, int, graph->nodes.count)};
    FOR_EACH (node, *stored) {
        FOR_EACH (source, plan_of(plan, *node)->sources)
            if (plan_of(plan, source->node)->stored)
                add_edge(&sorter, source->node, *node);
        if (assigns_state(plan, *node))
            FOR_EACH (reader, state_readers[plan_of(plan, *node)->result->index])
                add_edge(&sorter, *reader, *node);
    }
    // The optimiser's shared scalars go first, or every update would wait for them.
    FOR_EACH (node, *stored)
        if (!sorter.waiting_for[(*node)->id] && is_urgent(plan, *node) && !shape_long_axes(&(*node)->shape))
            place(&sorter, *node);
    FOR_EACH (node, *stored)
        if (!sorter.waiting_for[(*node)->id])
            place(&sorter, *node);
    ENSURE(sorter.order.count == stored->count);
    return sorter.order;
}

// The node after which a state that `reader` reads may be assigned: itself, or the end of all loops that it is in.
static const Node *end_of_reading(const Graph *graph, const Node *reader) {
    for (int id = reader->id; reader->repeat; id++)
        if (graph->nodes.items[id]->op == OP_REPEAT && graph->nodes.items[id]->attr.repeat == reader->repeat)
            reader = graph->nodes.items[id];
    return reader;
}

Dependences find_dependences(Plan *plan) {
    Arena *arena = plan->graph->arena;
    NodeList stored = {0}, *state_readers = NEW_ARRAY(arena, NodeList, plan->compilation->model->states.count);
    Source start = {.direct = true};
    for (int axis = 0; axis < MAX_RANK; axis++)
        start.axis_in_reader.axes[axis] = (int8_t)axis;
    FOR_EACH (node, plan->graph->nodes) {
        if (!plan_of(plan, *node)->stored)
            continue;
        vec_push(arena, &stored, *node);
        start.node = *node;
        collect_sources(plan, *node, start);
        FOR_EACH (source, plan_of(plan, *node)->sources)
            if (source->node->op == OP_STATE && !assigns_state(plan, *node))
                vec_push(arena, &state_readers[source->node->attr.index], end_of_reading(plan->graph, *node));
    }
    return (Dependences){sort_nodes(plan, &stored, state_readers), state_readers};
}
