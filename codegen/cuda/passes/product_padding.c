// A vocabulary of 50,257 words would keep its three products off the tensor cores' fast kernels.
//
//   contract(x [rows, 768], w [50257, 768])   =>   slice(contract(x, pad(w): [50304, 768])): [rows, 50257]
//
// The padding goes below the views and the rounding of each operand, so that it is written by the kernel that computes
// the operand, and the tensor's other readers take a slice of that. States keep their shapes.
#include "codegen/cuda/passes/passes.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/casts.h"
#include "passes/analysis/whole_axes.h"

enum {
    WIDEST_ACCESS = 16, // in bytes
    SHORTEST = 16,      // a shorter axis makes too little arithmetic to matter
    LONG = 1024,        // from here on, rows may as well fill whole lines of the cache
    LONG_MULTIPLE = 64,
    MANY_USES = 256, // of each element. In f32 that pays for the copy of a weight, which in bf16 is made anyway.
};

typedef struct {
    const Compilation *compilation;
    const Target *target;
    AxisSet *padded_axes; // by old id: one, for a value that is to be computed straight into padded memory
    Map wholes;           // from each slice that this pass has made, to the node of which the rest is zeros
} Padder;

static Dim padded_length(Dim length) {
    int64_t count = dim_constant(length);
    return dim_of(ROUND_UP(count, count >= LONG ? LONG_MULTIPLE : WIDEST_ACCESS / 2));
}

static bool has_windows(const Node *node) {
    for (; op_class(node->op) == CLASS_VIEW; node = node->operands[0])
        if (node->op == OP_WINDOW)
            return true;
    return false;
}

// Each of a matrix product's three sizes is padded if it is one constant axis.
static AxisSet axes_to_pad(const Padder *padder, const Node *node) {
    if (node->op != OP_CONTRACT || target_of(padder->compilation->target, node) != padder->target ||
        has_windows(node->operands[0]) || has_windows(node->operands[1]))
        return 0;
    const Shape *a = &node->operands[0]->shape, *b = &node->operands[1]->shape;
    AxisSet groups[] = {shape_long_axes(a) & ~shape_long_axes(b), shape_long_axes(b) & ~shape_long_axes(a),
                        node->attr.axes};
    Dim sizes[] = {shape_extent(a, groups[0]), shape_extent(b, groups[1]), shape_extent(a, groups[2])};
    Type type = node->operands[0]->type;
    int64_t batch = padder->compilation->model->batch_size;
    AxisSet padded = 0;
    for (int i = 0; i < COUNT_OF(groups); i++) {
        if (axes_count(groups[i]) != 1 || !dim_is_static(sizes[i]) ||
            dim_constant(sizes[i]) * type_bytes(type) % WIDEST_ACCESS == 0)
            continue;
        int64_t uses = MIN(dim_at(sizes[(i + 1) % 3], batch), dim_at(sizes[(i + 2) % 3], batch));
        bool pays = dim_constant(sizes[i]) >= SHORTEST && (type_is_narrow(type) || uses >= MANY_USES);
        padded |= pays || padder->compilation->options.force_fast_paths ? groups[i] : 0;
    }
    return padded;
}

// ---- Operands ----

static Node *pad(Padder *padder, Graph *graph, const Node *node, int axis);

static Node *pad_base(Padder *padder, Graph *graph, const Node *base, int axis) {
    Node *whole = map_get(&padder->wholes, (const void *)&base, sizeof base);
    if (whole && base->attr.axis == axis)
        return whole;
    if (whole) { // it is padded along two axes
        Node *both = pad(padder, graph, whole, axis);
        return graph_slice(graph, both, base->attr.axis, dim_of(0), 1, base->shape.dims[base->attr.axis]);
    }
    Origin origin = graph->origin;
    graph->origin = base->origin;
    Node *padded;
    if (node_rounds(base)) {
        Node cast = *base, *wide = pad(padder, graph, base->operands[0], axis);
        cast.shape = wide->shape;
        padded = graph_clone(graph, &cast, &wide);
    } else {
        padded = graph_pad(graph, (Node *)base, axis, dim_of(0), 1, padded_length(base->shape.dims[axis]), 0);
    }
    graph->origin = origin;
    return node_inherit_name(padded, base);
}

static Node *pad(Padder *padder, Graph *graph, const Node *node, int axis) {
    NodeAxis base = axis_below_views(node, axis);
    return views_on_resized(graph, node, axis, pad_base(padder, graph, base.node, base.axis));
}

static Node *cut_back(Padder *padder, Graph *graph, Node *whole, int axis, Dim length) {
    Node *slice = graph_slice(graph, whole, axis, dim_of(0), 1, length);
    if (slice->op == OP_SLICE && slice->operands[0] == whole)
        *map_slot(graph->arena, &padder->wholes, (const void *)&slice, sizeof slice) = whole;
    return slice;
}

// ---- The pass ----

static void mark_computed_operands(Padder *padder, const Node *product) {
    FOR_BITS (axis, axes_to_pad(padder, product)) {
        for (int i = 0; i < product->operand_count; i++) {
            if (dim_is(product->operands[i]->shape.dims[axis], 1))
                continue;
            NodeAxis base = axis_below_views(product->operands[i], axis);
            if (op_class(base.node->op) == CLASS_ELEMENTWISE && base.node->op != OP_COPY && node_has_rows(base.node))
                padder->padded_axes[base.node->id] = BIT(base.axis);
        }
    }
}

// A bias is repeated along its other axes, and is simply repeated further. NULL for any other term.
static Node *repeat_further(Graph *graph, const Node *term, int axis) {
    NodeAxis base = axis_below_views(term, axis);
    if (base.node->op != OP_BROADCAST)
        return NULL;
    Shape shape = shape_with(base.node->shape, base.axis, padded_length(term->shape.dims[axis]));
    return views_on_resized(graph, term, axis, graph_broadcast(graph, base.node->operands[0], shape));
}

static Node *pad_product(Graph *into, const Node *old, Node *const *given, void *context) {
    Padder *padder = context;
    if (padder->padded_axes[old->id]) {
        int own_axis = axes_first(padder->padded_axes[old->id]);
        Node *node = graph_clone(into, old, given);
        node->name = old->name;
        return cut_back(padder, into, pad(padder, into, node, own_axis), own_axis, old->shape.dims[own_axis]);
    }
    AxisSet axes = axes_to_pad(padder, old);
    if (!axes)
        return NULL;
    Node product = *old;
    product.operands = arena_copy(into->arena, (const void *)given, (size_t)old->operand_count * sizeof(Node *));
    bool rest_is_zeros = true;
    FOR_BITS (axis, axes) {
        for (int i = 0; i < old->operand_count; i++) {
            if (dim_is(given[i]->shape.dims[axis], 1))
                continue;
            Node *repeated = i >= 2 ? repeat_further(into, product.operands[i], axis) : NULL;
            product.operands[i] = repeated ? repeated : pad(padder, into, product.operands[i], axis);
            rest_is_zeros &= !repeated;
        }
        if (!HAS_BIT(old->attr.axes, axis))
            product.shape.dims[axis] = padded_length(old->shape.dims[axis]);
    }
    Node *result = graph_add(into, &product);
    result->name = old->name;
    FOR_BITS (axis, axes & ~old->attr.axes)
        result = rest_is_zeros ? cut_back(padder, into, result, axis, old->shape.dims[axis])
                               : graph_slice(into, result, axis, dim_of(0), 1, old->shape.dims[axis]);
    return result;
}

Graph *pass_pad_products(const Compilation *compilation, const Target *target, const Graph *graph) {
    Padder padder = {compilation, target, .padded_axes = NEW_ARRAY(graph->arena, AxisSet, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        mark_computed_operands(&padder, *node);
    return graph_rewrite(graph, pad_product, &padder);
}
