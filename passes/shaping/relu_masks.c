#include "passes/shaping/relu_masks.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

enum { MOST_COST = 8 }; // of what is computed again

// How a value follows from others of its size by cheap elementwise work.
typedef struct {
    const Node *source; // NULL if it reads only what is broadcast
    int cost;           // more than MOST_COST if it has several sources
} Recipe;

typedef struct {
    Recipe *recipes;     // by old id
    bool *read_backward; // by old id: a source that the backward pass reads, apart from any mask
} Masker;

// A ReLU's result, and a value that has been rounded, may well be stored.
static Recipe recipe_of(const Node *node, const Recipe *recipes) {
    if (node->op == OP_BROADCAST || node->op == OP_CONSTANT)
        return (Recipe){0};
    if (op_class(node->op) != CLASS_ELEMENTWISE || node->op == OP_RELU || type_is_narrow(node->type))
        return (Recipe){.source = node};
    Recipe recipe = {.cost = op_cost(node->op)};
    for (int i = 0; i < node->operand_count; i++) {
        Recipe part = recipes[node->operands[i]->id];
        bool has_several = recipe.source && part.source && recipe.source != part.source;
        recipe.cost = has_several ? MOST_COST + 1 : MIN(recipe.cost + part.cost, MOST_COST + 1);
        recipe.source = recipe.source ? recipe.source : part.source;
    }
    return recipe;
}

// The operand of the ReLU whose result the node tests, or NULL. Rounding turns no positive number into zero.
static Node *tested_operand(const Node *node, Node *const *operands) {
    if (node->op != OP_LE || node->origin.part != PART_BACKWARD || operands[1]->op != OP_CONSTANT ||
        operands[1]->attr.number != 0)
        return NULL;
    const Node *tested = operands[0];
    while (tested->op == OP_CAST && type_is_float(tested->type))
        tested = tested->operands[0];
    return tested->op == OP_RELU && tested->type == TYPE_F32 ? tested->operands[0] : NULL;
}

static Node *recompute_mask(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Masker *masker = context;
    const Node *before = tested_operand(old, old->operands);
    Recipe recipe = before ? masker->recipes[before->id] : (Recipe){0};
    if (!recipe.source || recipe.cost > MOST_COST || !masker->read_backward[recipe.source->id])
        return NULL;
    Node *x = tested_operand(old, operands);
    return x ? graph_binary_number(into, OP_LE, x, 0) : NULL;
}

Graph *recompute_relu_masks(const Graph *graph) {
    Masker masker = {NEW_ARRAY(graph->arena, Recipe, graph->nodes.count),
                     NEW_ARRAY(graph->arena, bool, graph->nodes.count)};
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        masker.recipes[node->id] = recipe_of(node, masker.recipes);
        for (int i = 0; i < node->operand_count && node->origin.part == PART_BACKWARD; i++) {
            Recipe read = masker.recipes[node->operands[i]->id];
            if (read.source && read.cost <= MOST_COST && op_class(node->op) == CLASS_ELEMENTWISE)
                masker.read_backward[read.source->id] = true;
        }
    }
    return graph_rewrite(graph, recompute_mask, &masker);
}
