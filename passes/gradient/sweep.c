#include "passes/gradient/sweep.h"

#include "ir/scan.h"
#include "passes/gradient/reverse_scan.h"
#include "passes/gradient/rules.h"

// A broadcast with more uses than this (a bias at every time step) has their gradients added before they are summed
// down, which takes one reduction instead of one for each. With fewer, that would only keep a large value alive.
enum { FEW_USES = 2 };

Origin sweep_origin(const Node *node) {
    return (Origin){.at = node->origin.at, .place = node->origin.place, .part = PART_BACKWARD};
}

void sweep_spread_activity(const Graph *graph, bool *active) {
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            active[(*node)->id] |= active[(*node)->operands[i]->id] && node_passes_gradient(*node, i);
}

Sweep sweep_begin(Graph *graph, int64_t batch_size, const bool *active, Masks masks) {
    int count = graph->nodes.count;
    return (Sweep){graph,
                   count,
                   batch_size,
                   active,
                   masks,
                   graph_count_uses(graph),
                   NEW_ARRAY(graph->arena, GradientSum, count),
                   NEW_ARRAY(graph->arena, Node *, count)};
}

void sweep_add(Sweep *sweep, const Node *to, Node *gradient) {
    if (to->op == OP_BROADCAST && sweep->uses[to->id] <= FEW_USES) {
        gradient = gradient_of_operand(sweep->graph, (Node *)to, 0, gradient);
        to = to->operands[0];
    }
    gradient_sum_add(sweep->graph, &sweep->sums[to->id], gradient, sweep->batch_size);
}

static void hand_on(Sweep *sweep, Node *node, Node *gradient) {
    for (int i = node->operand_count - 1; i >= 0; i--) {
        if (!sweep->active[node->operands[i]->id] || !node_passes_gradient(node, i))
            continue;
        Node *from = masks_protect(sweep->graph, &sweep->masks, node, i);
        sweep_add(sweep, node->operands[i], gradient_of_operand(sweep->graph, from, i, gradient));
    }
}

void sweep_run(Sweep *sweep) {
    Graph *graph = sweep->graph;
    Node **leaders = scan_find_leaders(graph->arena, graph);
    for (int id = sweep->count - 1; id >= 0; id--) {
        Node *node = graph->nodes.items[id];
        Node *gradient = sweep->gradients[id] = gradient_sum_finish(graph, &sweep->sums[id]);
        graph->origin = sweep_origin(node);
        if (leaders[id] == node) // so the loop's other results have their gradients too
            reverse_scan(sweep, leaders, node);
        else if (gradient && !leaders[id])
            hand_on(sweep, node, gradient);
    }
}
