// Marks the contractions in which one operand is mostly zeros, so that the CPU skips those (runtime/cpu/sparse.c).
//
// The gradient of a maximum over n elements reaches about one of them. After a convolution or a linear layer, that
// leaves both of the layer's gradients an n-th of their arithmetic. The shares here are guesses, since equal maxima all
// get a part, and a wrong guess costs only time.
#include "codegen/cpu/target.h"
#include "common/macros.h"
#include "ir/rewrite.h"

enum { FEWEST_ACROSS = 32, FEWEST_DEEP = 64 }; // of the other operand, to repay looking for the zeros
static const double MOST_SHARE = 1.0 / 8;

const Instr *sparse_operand(const Contraction *contraction) {
    const Method *method = contraction->node->attr.method;
    if (method != &sparse_first && method != &sparse_second)
        return NULL;
    return (method == &sparse_second) == contraction->swapped ? contraction->a : contraction->b;
}

static const char *describe(Arena *arena, const Contraction *contraction) {
    return arena_format(arena, "skipping the zeros of %s", access_text(arena, sparse_operand(contraction)));
}

const Method sparse_first = {"sparse=first", describe, NULL};
const Method sparse_second = {"sparse=second", describe, NULL};

typedef struct {
    const Compilation *compilation;
    const Target *target;
    double *shares; // by id: of the elements that are expected not to be zero or false
} Marker;

static double extent_at(const Marker *marker, const Node *node, AxisSet axes) {
    return (double)dim_at(shape_extent(&node->shape, axes), marker->compilation->model->batch_size);
}

static double elements(const Marker *marker, const Node *node) {
    return extent_at(marker, node, shape_all_axes(&node->shape));
}

// Of a comparison with a maximum or a minimum, or with its position.
static double share_of_winners(const Marker *marker, const Node *comparison) {
    for (int i = 0; i < 2; i++) {
        const Node *base = view_base(comparison->operands[i]);
        if (op_class(base->op) == CLASS_REDUCTION && base->op != OP_SUM)
            return elements(marker, base) / elements(marker, comparison);
    }
    return 1;
}

static double guess_share(const Marker *marker, const Node *node) {
    double of[3] = {1, 1, 1}, most = 0;
    for (int i = 0; i < node->operand_count; i++) {
        of[MIN(i, 2)] = marker->shares[node->operands[i]->id];
        most = MAX(most, of[MIN(i, 2)]);
    }
    switch (node->op) {
    case OP_CONSTANT: return node->attr.number != 0;
    case OP_EQ: return share_of_winners(marker, node);
    case OP_CAST:
    case OP_COPY:
    case OP_NEG:
    case OP_CHAIN_DIV:
    case OP_DIV: return of[0];
    case OP_PAD: return node->attr.number == 0 ? of[0] : 1;
    case OP_CONCAT: return most;
    case OP_AND:
    case OP_CHAIN:
    case OP_MUL: return MIN(of[0], of[1]);
    case OP_ADD:
    case OP_SUB: return of[0] + of[1];
    case OP_SELECT: return MIN(of[0], of[1]) + of[2];
    default: return op_class(node->op) == CLASS_VIEW ? of[0] : 1;
    }
}

static bool is_worth_skipping(const Marker *marker, const Node *contraction, const Node *operand, const Node *other) {
    double share = marker->shares[operand->id];
    if (marker->compilation->options.force_fast_paths)
        return share <= 0.5;
    return share <= MOST_SHARE && extent_at(marker, other, contraction->attr.axes) >= FEWEST_DEEP &&
           extent_at(marker, other, ~shape_long_axes(&operand->shape) & shape_long_axes(&other->shape)) >=
               FEWEST_ACROSS;
}

static Node *mark_contraction(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Marker *marker = context;
    if (old->op != OP_CONTRACT || target_of(marker->compilation->target, old) != marker->target || old->attr.method)
        return NULL;
    for (int i = 0; i < 2; i++)
        if (is_worth_skipping(marker, old, old->operands[i], old->operands[1 - i])) {
            Node marked = *old;
            marked.attr.method = i == 0 ? &sparse_first : &sparse_second;
            return graph_clone(into, &marked, operands);
        }
    return NULL;
}

Graph *pass_mark_sparse(const Compilation *compilation, const Target *target, const Graph *graph) {
    Marker marker = {compilation, target, NEW_ARRAY(graph->arena, double, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        marker.shares[(*node)->id] = MIN(guess_share(&marker, *node), 1);
    return graph_rewrite(graph, mark_contraction, &marker);
}
