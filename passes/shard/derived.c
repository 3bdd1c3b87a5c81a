// What the forward pass makes of weights alone, such as a frozen weight plus its adapters' product, is as large as they
// are. Kept for the backward pass, it would leave the whole model on every rank, so it is computed again there.
#include "common/macros.h"
#include "ir/scan.h"
#include "passes/recompute/choice.h"
#include "passes/recompute/copies.h"
#include "passes/shard/cutter.h"

enum { READS_DATA = -1 };

static int64_t elements_of(const Node *node) {
    return dim_at(shape_elements(&node->shape), 1);
}

// The elements of the largest gathered weight from which the node is made: 0 if from none, or else READS_DATA.
static int64_t largest_source(const Node *node, const int64_t *sources) {
    if (node_gathers_pieces(node))
        return elements_of(node);
    if (node_has_rows(node) || op_moves_data(node->op) || node_is_scan(node))
        return READS_DATA;
    int64_t largest = 0;
    for (int i = 0; i < node->operand_count; i++) {
        if (sources[node->operands[i]->id] == READS_DATA)
            return READS_DATA;
        largest = MAX(largest, sources[node->operands[i]->id]);
    }
    return largest;
}

Graph *redo_derived_weights(Graph *graph) {
    int64_t *sources = NEW_ARRAY(graph->arena, int64_t, graph->nodes.count);
    CutChoice *choices = NEW_ARRAY(graph->arena, CutChoice, graph->nodes.count);
    bool redoes_any = false;
    for (int id = 0, count = graph_forward_count(graph); id < count; id++) {
        const Node *node = graph->nodes.items[id];
        sources[id] = largest_source(node, sources);
        bool is_large = sources[id] > 0 && !node_gathers_pieces(node) && 2 * elements_of(node) > sources[id];
        bool is_redone = op_class(node->op) == CLASS_VIEW ? choices[node->operands[0]->id] == CUT_REDONE : is_large;
        choices[id] = is_redone ? CUT_REDONE : choices[id];
        redoes_any |= is_redone;
    }
    return redoes_any ? with_copies(graph->arena, graph, choices) : graph;
}
