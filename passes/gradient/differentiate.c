// Reverse-mode differentiation: visits the nodes before the loss from last to first, and hands each one's gradient on
// to its operands.
//
//   y = tanh(w * x); loss = sum(y); gradient(loss, w)  =>  ...; dy = broadcast(1); (dy * (1 - y * y)) * x
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scan.h"
#include "passes/gradient/passes.h"
#include "passes/gradient/sweep.h"

typedef struct {
    const Model *model;
    bool *wanted;     // by state
    const Node *loss; // the one that `gradients` are of
    Node **gradients; // by state; NULL where the loss does not depend on it
} Differentiation;

static bool *find_active(const Graph *graph, const bool *wanted) {
    bool *active = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (node, graph->nodes)
        active[(*node)->id] = (*node)->op == OP_STATE && wanted[(*node)->attr.index];
    sweep_spread_activity(graph, active);
    return active;
}

static void differentiate_loss(Differentiation *work, Graph *graph, Node *loss) {
    work->loss = loss;
    work->gradients = NEW_ARRAY(graph->arena, Node *, work->model->states.count);
    bool *active = find_active(graph, work->wanted);
    if (!active[loss->id])
        return;
    Sweep sweep = sweep_begin(graph, work->model->batch_size, active, masks_find(graph, loss, active));
    Origin origin = graph->origin;
    graph->origin = sweep_origin(loss);
    sweep.sums[loss->id].total = graph_constant_like(graph, loss, 1);
    sweep_run(&sweep);
    for (int id = loss->id; id >= 0; id--) { // a state has a node for each place that reads it
        const Node *node = graph->nodes.items[id];
        if (node->op != OP_STATE || !sweep.gradients[id])
            continue;
        Node **total = &work->gradients[node->attr.index];
        graph->origin = sweep_origin(node);
        *total = *total ? graph_binary(graph, OP_ADD, *total, sweep.gradients[id]) : sweep.gradients[id];
    }
    graph->origin = origin;
}

// The backward pass has asked loops for more results. They belong in the forward pass, with their loops' first.
static Graph *gather_loops(const Graph *graph) {
    Graph *into = graph_successor(graph);
    Node **leaders = scan_find_leaders(graph->arena, graph),
         **map = NEW_ARRAY(graph->arena, Node *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (!leaders[id])
            map[id] = graph_carry(into, node, map, NULL, NULL);
        for (int other = id; leaders[id] == node && other < graph->nodes.count; other++)
            if (leaders[other] == node)
                map[other] = graph_carry(into, graph->nodes.items[other], map, NULL, NULL);
    }
    return graph_carry_results(into, graph, map);
}

static Node *replace_gradient(Graph *into, const Node *old, Node *const *operands, void *context) {
    if (old->op != OP_GRADIENT)
        return NULL;
    Differentiation *work = context;
    if (work->loss != operands[0])
        differentiate_loss(work, into, operands[0]);
    Node *gradient = work->gradients[operands[1]->attr.index];
    return gradient ? gradient : graph_constant_like(into, old, 0);
}

bool pass_differentiate(Model *model, const PassOptions *options) {
    (void)options;
    Graph *graph = entries_graph(&model->entries, DLC_TASK_TRAIN);
    if (!graph)
        return true;
    Differentiation work = {.model = model, .wanted = NEW_ARRAY(model->arena, bool, model->states.count)};
    FOR_EACH (node, graph->nodes)
        if ((*node)->op == OP_GRADIENT) {
            ENSURE((*node)->operands[1]->op == OP_STATE);
            work.wanted[(*node)->operands[1]->attr.index] = true;
        }
    graph = graph_rewrite(graph, replace_gradient, &work);
    entries_set_graph(&model->entries, DLC_TASK_TRAIN, graph_has_scans(graph) ? gather_loops(graph) : graph);
    return true;
}
