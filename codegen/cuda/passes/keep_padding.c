// Lets the work between two padded products run at the padded width, where it has whole lanes and one kernel can do it.
//
//   z = product[:, :50257]; m = max(z); pad(f(z, m), 50264)
//     =>  real = arange(50264) < 50257; m = max(where(real, product, -inf)); where(real, f(product, m), 0)
//
// What lies in the padding of a widened value is arbitrary, so whatever could see it masks it.
#include "codegen/cuda/passes/passes.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

enum {
    ALIGNED = 8,       // elements
    MOST_PADDING = 64, // a slice that drops more is no product's
    NARROWEST = 256,   // a narrower row gains nothing

};

typedef struct {
    int64_t length, padded;
} Width;

typedef struct {
    const Target *target;
    VEC(Width) widths; // those of the padded products
    Map widened;       // by Request
    Graph *graph;
} Widener;

typedef struct {
    Node *node;
    int64_t axis;
    int64_t may_pad; // it is repeated by a broadcast, so padding it costs next to nothing
} Request;

static const Width *width_of(const Widener *widener, Dim length) {
    FOR_EACH (width, widener->widths)
        if (dim_is(length, width->length))
            return width;
    return NULL;
}

static bool drops_padding(const Node *node) {
    if (node->op != OP_SLICE || !dim_is(node->attr.start, 0) || node->attr.step != 1)
        return false;
    Dim length = node->shape.dims[node->attr.axis], padded = node->operands[0]->shape.dims[node->attr.axis];
    return dim_is_static(length) && dim_is_static(padded) && dim_constant(length) % ALIGNED &&
           dim_constant(padded) % ALIGNED == 0 && dim_constant(padded) - dim_constant(length) < MOST_PADDING;
}

// The operands' axis that becomes this one of the node, or NO_AXIS if the node cannot simply be made wider.
static int axis_in_operands(const Node *node, int axis) {
    switch (node->op) {
    case OP_RESHAPE: return shape_axis_after_reshape(&node->shape, axis, &node->operands[0]->shape);
    case OP_PERMUTE: return (int)node->attr.order[axis];
    case OP_BROADCAST:
    case OP_CONSTANT:
    case OP_IOTA: return axis;
    case OP_CHECK:
    case OP_COPY: return NO_AXIS;
    default: return op_class(node->op) == CLASS_ELEMENTWISE ? axis : NO_AXIS;
    }
}

static Node *widen(Widener *widener, Request request);

static Node *make_wider(Widener *widener, Request request) {
    Node *node = request.node;
    int axis = (int)request.axis, inner_axis = axis_in_operands(node, axis);
    Dim padded = dim_of(width_of(widener, node->shape.dims[axis])->padded);
    if (drops_padding(node) && node->attr.axis == axis && dim_equal(node->operands[0]->shape.dims[axis], padded))
        return node->operands[0];
    if (inner_axis == NO_AXIS)
        return request.may_pad ? graph_pad(widener->graph, node, axis, dim_of(0), 1, padded, 0) : NULL;
    Node wider = *node;
    wider.shape = shape_with(node->shape, axis, padded);
    wider.operands = NEW_ARRAY(widener->graph->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        Request inner = {node->operands[i], inner_axis, request.may_pad || node->op == OP_BROADCAST};
        bool is_repeated = dim_is(inner.node->shape.dims[inner_axis], 1);
        if (!(wider.operands[i] = is_repeated ? inner.node : widen(widener, inner)))
            return NULL;
    }
    return graph_add(widener->graph, &wider);
}

// NULL if that would take a padded copy of something large.
static Node *widen(Widener *widener, Request request) {
    Graph *graph = widener->graph;
    Node **known = map_get(&widener->widened, &request, sizeof request);
    if (known)
        return *known;
    Origin outer = graph->origin;
    graph->origin = request.node->origin;
    Node *wider = make_wider(widener, request);
    graph->origin = outer;
    *map_slot(graph->arena, &widener->widened, &request, sizeof request) =
        arena_copy(graph->arena, (const void *)&wider, sizeof wider);
    return wider;
}

static Node *fill_padding(Graph *graph, Node *x, int axis, Dim length, double fill) {
    Shape along = shape_only_along(x->shape, BIT(axis));
    Node *places = graph_reshape(graph, graph_iota(graph, TYPE_I32, x->shape.dims[axis]), along);
    Node *is_real = graph_binary_number(graph, OP_LT, places, (double)dim_constant(length));
    return graph_select(graph, is_real, x, graph_constant_like(graph, x, fill));
}

static Node *widen_reduction(Widener *widener, const Node *old, Node *x) {
    Graph *graph = widener->graph;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        Dim length = x->shape.dims[axis];
        Node *wider = width_of(widener, length) ? widen(widener, (Request){x, axis, false}) : NULL;
        if (wider && HAS_BIT(old->attr.axes, axis)) {
            Node *masked = fill_padding(graph, wider, axis, length, reduction_identity(old->op, x->type));
            return graph_reduce(graph, old->op, masked, old->attr.axes);
        }
        if (wider)
            return graph_slice(graph, graph_reduce(graph, old->op, wider, old->attr.axes), axis, dim_of(0), 1, length);
    }
    return NULL;
}

static Node *widen_pad(Widener *widener, const Node *old, Node *x) {
    int axis = old->attr.axis;
    const Width *width = width_of(widener, x->shape.dims[axis]);
    if (!width || !dim_is(old->shape.dims[axis], width->padded) || !dim_is(old->attr.start, 0) || old->attr.step != 1)
        return NULL;
    Node *wider = widen(widener, (Request){x, axis, false});
    return wider ? fill_padding(widener->graph, wider, axis, x->shape.dims[axis], old->attr.number) : NULL;
}

static Node *keep_padding(Graph *into, const Node *old, Node *const *operands, void *context) {
    Widener *widener = context;
    widener->graph = into;
    if (target_of(widener->target, old) != widener->target)
        return NULL;
    switch (old->op) {
    case OP_SUM:
    case OP_MAX:
    case OP_MIN: return widen_reduction(widener, old, operands[0]);
    case OP_PAD: return widen_pad(widener, old, operands[0]);
    default: return NULL;
    }
}

Graph *pass_keep_padding(const Compilation *compilation, const Target *target, const Graph *graph) {
    Widener widener = {.target = target};
    int64_t narrowest = compilation->options.force_fast_paths ? 2 : NARROWEST;
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        if (!drops_padding(node))
            continue;
        Dim length = node->shape.dims[node->attr.axis], padded = node->operands[0]->shape.dims[node->attr.axis];
        if (dim_constant(length) >= narrowest && !width_of(&widener, length))
            vec_push(graph->arena, &widener.widths, (Width){dim_constant(length), dim_constant(padded)});
    }
    return widener.widths.count ? graph_rewrite(graph, keep_padding, &widener) : (Graph *)graph;
}
