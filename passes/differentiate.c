// Reverse-mode differentiation: visits the nodes before the loss from last to first, and hands each one's gradient on
// to its operands.
//
//   y = tanh(w * x); loss = sum(y); gradient(loss, w)  =>  ...; dy = broadcast(1); (dy * (1 - y * y)) * x
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/gradient/masked.h"
#include "passes/gradient/rules.h"
#include "passes/gradient/sum.h"
#include "passes/graph_passes.h"

// A broadcast with more uses than this (a bias at every time step) has their gradients added before they are summed
// down, which takes one reduction instead of one for each. With fewer, that would only keep a large value alive.
enum { FEW_USES = 2 };

typedef struct {
    const Model *model;
    bool *wanted;     // by state
    const Node *loss; // the one that `gradients` are of
    Node **gradients; // by state; NULL where the loss does not depend on it
} Differentiation;

// One walk back from a loss.
typedef struct {
    Graph *graph;
    int64_t batch_size;
    bool *active; // by id: a gradient passes from the node to a wanted state
    int *uses;
    GradientSum *sums;
    Masks masks;
} Sweep;

static bool *find_active(const Graph *graph, const bool *wanted) {
    bool *active = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        active[id] = node->op == OP_STATE && wanted[node->attr.index];
        for (int i = 0; i < node->operand_count; i++)
            active[id] |= active[node->operands[i]->id] && node_passes_gradient(node, i);
    }
    return active;
}

static void hand_on(Sweep *sweep, Node *to, Node *gradient) {
    if (to->op == OP_BROADCAST && sweep->uses[to->id] <= FEW_USES) {
        gradient = gradient_of_operand(sweep->graph, to, 0, gradient);
        to = to->operands[0];
    }
    gradient_sum_add(sweep->graph, &sweep->sums[to->id], gradient, sweep->batch_size);
}

static void visit(Sweep *sweep, Node *node, Node **gradients) {
    Graph *graph = sweep->graph;
    Node *gradient = gradient_sum_finish(graph, &sweep->sums[node->id]);
    if (!gradient)
        return;
    graph->origin = (Origin){.at = node->origin.at, .place = node->origin.place, .part = PART_BACKWARD};
    if (node->op == OP_STATE) { // a state has a node for each place that reads it
        Node **total = &gradients[node->attr.index];
        *total = *total ? graph_binary(graph, OP_ADD, *total, gradient) : gradient;
    }
    for (int i = node->operand_count - 1; i >= 0; i--) {
        if (!sweep->active[node->operands[i]->id] || !node_passes_gradient(node, i))
            continue;
        Node *from = masks_protect(graph, &sweep->masks, node, i);
        hand_on(sweep, node->operands[i], gradient_of_operand(graph, from, i, gradient));
    }
}

static void differentiate_loss(Differentiation *work, Graph *graph, Node *loss) {
    work->loss = loss;
    work->gradients = NEW_ARRAY(graph->arena, Node *, work->model->states.count);
    bool *active = find_active(graph, work->wanted);
    Sweep sweep = {graph,
                   work->model->batch_size,
                   active,
                   graph_count_uses(graph),
                   NEW_ARRAY(graph->arena, GradientSum, loss->id + 1),
                   masks_find(graph, loss, active)};
    if (!sweep.active[loss->id])
        return;
    Origin origin = graph->origin;
    graph->origin = (Origin){.at = loss->origin.at, .place = loss->origin.place, .part = PART_BACKWARD};
    sweep.sums[loss->id].total = graph_constant_like(graph, loss, 1);
    for (int id = loss->id; id >= 0; id--)
        visit(&sweep, graph->nodes.items[id], work->gradients);
    graph->origin = origin;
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
    entries_set_graph(&model->entries, DLC_TASK_TRAIN, graph_rewrite(graph, replace_gradient, &work));
    return true;
}
