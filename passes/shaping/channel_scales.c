// Moves a scale for each channel, such as a batch norm's in inference, into the convolution's weight.
//
//   (conv(x, w) - mean) * scale + bias   =>   conv(x, w * scale) + (bias - mean * scale)
//
// The weight is copied into the kernels' order anyway, and prediction does that once. Each result then takes one
// addition.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/shaping/passes.h"

enum { CHANNEL_AXIS = 1 };

// A value that is convolution * scale + shift. The last two have an element for each channel, or are NULL for none.
typedef struct {
    Node *convolution, *scale, *shift;
} Affine;

typedef struct {
    const Target *target;
    const Node **sole_readers;
    bool *is_of_weights; // by old id: it is made of them and of constants alone
    Affine *affines;     // by old id
} Folder;

static bool varies_by_channel_alone(const Folder *folder, const Node *node) {
    if (node->op == OP_CONSTANT)
        return true;
    return node->op == OP_BROADCAST && folder->is_of_weights[node->operands[0]->id] &&
           !(shape_long_axes(&node->operands[0]->shape) & ~BIT(CHANNEL_AXIS));
}

// Of such a node, as [1, channels, 1, 1].
static Node *channel_values(Graph *graph, Node *node) {
    Shape channels = shape_only_along(node->shape, BIT(CHANNEL_AXIS));
    if (node->op == OP_CONSTANT)
        return graph_constant(graph, node->type, channels, node->attr.number);
    return graph_broadcast(graph, node->operands[0], channels);
}

static Affine then_apply(Graph *graph, Affine affine, Op op, Node *values) {
    if (op == OP_MUL) {
        affine.scale = affine.scale ? graph_binary(graph, OP_MUL, affine.scale, values) : values;
        affine.shift = affine.shift ? graph_binary(graph, OP_MUL, affine.shift, values) : NULL;
    } else if (affine.shift) {
        affine.shift = graph_binary(graph, op, affine.shift, values);
    } else {
        affine.shift = op == OP_SUB ? graph_unary(graph, OP_NEG, values) : values;
    }
    return affine;
}

static Node *folded(Graph *graph, Affine affine) {
    Node *x = affine.convolution->operands[0], *weight = affine.convolution->operands[1];
    Node *scale = graph_reshape(graph, affine.scale, shape_only_along(weight->shape, BIT(0)));
    weight = graph_binary(graph, OP_MUL, weight, scale);
    Node *scaled = graph_clone(graph, affine.convolution, (Node *[]){x, weight});
    if (!affine.shift)
        return scaled;
    Node *stored = graph_copy(graph, affine.shift, NULL); // or each result would compute it again
    return graph_binary(graph, OP_ADD, scaled, stored);
}

// Each step of a chain is folded, and all but the last are then left unread.
static Node *fold_step(Graph *into, const Node *old, Node *const *operands, void *context) {
    Folder *folder = context;
    if (old->op == OP_CONV && old->type == TYPE_F32 && old->operands[1]->type == TYPE_F32 && !old->repeat &&
        folder->is_of_weights[old->operands[1]->id] && target_of(folder->target, old)->folds_channel_scales)
        return folder->affines[old->id].convolution = graph_clone(into, old, operands);
    if (old->op != OP_ADD && old->op != OP_SUB && old->op != OP_MUL)
        return NULL;
    for (int side = 0; side < (old->op == OP_SUB ? 1 : 2); side++) {
        int id = old->operands[side]->id;
        if (!folder->affines[id].convolution || folder->sole_readers[id] != old ||
            !varies_by_channel_alone(folder, old->operands[1 - side]))
            continue;
        Affine affine = then_apply(into, folder->affines[id], old->op, channel_values(into, operands[1 - side]));
        folder->affines[old->id] = affine;
        return affine.scale ? folded(into, affine) : NULL;
    }
    return NULL;
}

// A gradient would still read the weight as it was, so training gains nothing.
Graph *pass_fold_channel_scales(const Compilation *compilation, const Graph *graph) {
    Folder folder = {compilation->target, find_sole_readers(graph), NEW_ARRAY(graph->arena, bool, graph->nodes.count),
                     NEW_ARRAY(graph->arena, Affine, graph->nodes.count)};
    bool convolves = false, trains = false;
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        bool is_of_weights = node->op == OP_STATE || node->op == OP_CONSTANT || node->op == OP_LITERAL ||
                             op_class(node->op) == CLASS_VIEW || op_class(node->op) == CLASS_ELEMENTWISE;
        for (int i = 0; i < node->operand_count; i++)
            is_of_weights &= folder.is_of_weights[node->operands[i]->id];
        folder.is_of_weights[node->id] = is_of_weights;
        convolves |= node->op == OP_CONV;
        trains |= node->origin.part == PART_BACKWARD;
    }
    return convolves && !trains ? graph_rewrite(graph, fold_step, &folder) : (Graph *)graph;
}
