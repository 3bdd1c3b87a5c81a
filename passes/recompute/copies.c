#include "passes/recompute/copies.h"

#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/recompute/choice.h"

typedef struct {
    const CutChoice *choices;
    Graph *graph;
    Node **first, **second; // by id: each value as the forward pass has it, and as the backward pass does
    VEC(const Node *) stack;
} Copier;

static bool is_redone(const Copier *copier, const Node *node) {
    return copier->choices[node->id] == CUT_REDONE;
}

// `old` once more, on its operands' second values. A view needs no version, since its operand tells it apart.
static Node *clone_again(Copier *copier, const Node *old) {
    Node again = *old;
    again.attr.version = op_class(old->op) != CLASS_VIEW;
    again.origin.part = PART_BACKWARD;
    return graph_carry(copier->graph, &again, copier->second, NULL, NULL);
}

static void redo(Copier *copier, const Node *wanted) {
    vec_push(copier->graph->arena, &copier->stack, wanted);
    while (copier->stack.count) {
        int depth = copier->stack.count;
        const Node *node = copier->stack.items[depth - 1];
        for (int i = node->operand_count - 1; i >= 0 && !copier->second[node->id]; i--)
            if (!copier->second[node->operands[i]->id])
                vec_push(copier->graph->arena, &copier->stack, node->operands[i]);
        if (copier->stack.count > depth)
            continue;
        if (!copier->second[node->id])
            copier->second[node->id] = clone_again(copier, node);
        copier->stack.count--;
    }
}

// A maximum's gradient looks for the elements that equal it. A sum that is done again may differ in its last bit, so
// if the elements are recomputed, the maximum is taken afresh from them.
static Node *compare_afresh(Graph *graph, const Node *old, Node *const *operands, void *context) {
    Copier *copier = context;
    if (old->op != OP_EQ || old->operands[1]->op != OP_BROADCAST)
        return NULL;
    const Node *extreme = old->operands[1]->operands[0];
    if ((extreme->op != OP_MAX && extreme->op != OP_MIN) || !is_redone(copier, view_base(extreme->operands[0])))
        return NULL;
    redo(copier, extreme->operands[0]);
    return graph_binary(graph, OP_EQ, operands[0], clone_again(copier, extreme));
}

Graph *with_copies(Arena *arena, const Graph *old, const CutChoice *choices) {
    Copier copier = {choices,
                     graph_create(arena),
                     NEW_ARRAY(arena, Node *, old->nodes.count),
                     NEW_ARRAY(arena, Node *, old->nodes.count),
                     {0}};
    copier.graph->simplifier = old->simplifier;
    int forward_count = graph_forward_count(old);
    for (int id = 0; id < old->nodes.count; id++) {
        const Node *node = old->nodes.items[id];
        if (id < forward_count) {
            copier.first[id] = graph_carry(copier.graph, node, copier.first, NULL, NULL);
        } else {
            for (int i = 0; i < node->operand_count; i++)
                redo(&copier, node->operands[i]);
            copier.first[id] = graph_carry(copier.graph, node, copier.second, compare_afresh, &copier);
        }
        copier.second[id] = is_redone(&copier, node) ? NULL : copier.first[id];
    }
    return graph_carry_results(copier.graph, old, copier.first);
}
