// Zeroes the rows of a product's operand whose results nothing needs, for a target whose products skip zero rows.
//
//   y = sum(gelu(x @ w) * visible[..., none], 1)   =>   x = where(visible[..., none], x, 0), and the rest as before
//
// From the results backwards, each value gets a Need: the rows of it that matter. A mask from the data narrows that, in
// a `where`, a product or attention, and so does taking one position. The backward pass needs no more than the forward
// one, since the other rows' gradients are zero.
#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/shaping/passes.h"

enum { FEWEST_SAVED = 64 * 1024 }; // multiplications for a row, to repay its mask

// The elements where the mask is not zero, and those at one place along an axis. With neither, all elements.
typedef struct {
    bool is_known;      // some reader has been seen
    const Node *mask;   // or NULL. Its elements are in the order of those along `mask_axes`.
    AxisSet mask_axes;  // all long
    AxisSet place_axis; // one, or none
    Dim place;
} Need;

static const Need EVERYTHING = {.is_known = true};

typedef struct {
    const Compilation *compilation;
    const bool *is_data; // by old id, as are the rest: it follows from the inputs, without any state or loop
    Need *needs;
    bool *is_zeroed;
    Node **map;
    Graph *into;
} Finder;

static AxisSet axes_of(Need need) {
    return need.mask_axes | need.place_axis;
}

static Need either(Need a, Need b) {
    if (!a.is_known)
        return b;
    bool masks_differ = a.mask && b.mask && (a.mask != b.mask || a.mask_axes != b.mask_axes);
    bool places_differ = a.place_axis && b.place_axis && (a.place_axis != b.place_axis || !dim_equal(a.place, b.place));
    if (!axes_of(a) || !axes_of(b) || masks_differ || places_differ)
        return EVERYTHING;
    const Need *masked = a.mask ? &a : &b, *placed = a.place_axis ? &a : &b;
    return (Need){true, masked->mask, masked->mask_axes, placed->place_axis, placed->place};
}

// ---- Axes through views. Each gives the operand's, or none if the elements along them would change their order. ----

static AxisSet before_permute(const Node *node, AxisSet axes) {
    AxisSet before = 0;
    FOR_BITS (axis, axes) {
        if (before > BIT(node->attr.order[axis]))
            return 0;
        before |= BIT(node->attr.order[axis]);
    }
    return before;
}

// The long axes of `to` that span the same elements as those from `first` to `last` of `from`.
static AxisSet same_span(const Shape *from, int first, int last, const Shape *to) {
    Dim inner = shape_extent(from, shape_axes_after(from, last));
    Dim outer = shape_extent(from, shape_axes_after(from, first) | BIT(first));
    AxisSet span = 0;
    FOR_BITS (axis, shape_long_axes(to)) {
        if (span || dim_equal(shape_extent(to, shape_axes_after(to, axis) | BIT(axis)), outer))
            span |= BIT(axis);
        if (span && dim_equal(shape_extent(to, shape_axes_after(to, axis)), inner))
            return span;
    }
    return 0;
}

// Each run of neighbouring axes must stay a run.
static AxisSet across_reshape(const Shape *from, AxisSet axes, const Shape *to) {
    AxisSet found = 0, others = shape_long_axes(from) & ~axes;
    while (axes) {
        int first = axes_first(axes);
        AxisSet later_others = others & shape_axes_after(from, first);
        AxisSet run = later_others ? axes & axes_before(axes_first(later_others)) : axes;
        AxisSet span = same_span(from, first, axes_last(run), to);
        if (!span)
            return 0;
        found |= span;
        axes &= ~run;
    }
    return found;
}

static AxisSet before_node(const Node *node, int operand, AxisSet axes) {
    const Node *x = node->operands[operand];
    if (node->op == OP_PERMUTE)
        return before_permute(node, axes);
    if (node->op == OP_RESHAPE)
        return across_reshape(&node->shape, axes, &x->shape);
    bool stay = x->shape.rank == node->shape.rank && !(axes & node_reach(node, operand));
    return stay && !(axes & ~shape_long_axes(&x->shape)) ? axes : 0;
}

// ---- Masks ----

// Where x is not zero, if it is a view of data.
static Need where_nonzero(const Finder *finder, const Node *x) {
    if (!finder->is_data[x->id] || !shape_long_axes(&x->shape))
        return EVERYTHING;
    Need need = {true, x, .mask_axes = shape_long_axes(&x->shape)};
    bool keeps_zeros = x->op == OP_CAST && x->operands[0]->type == TYPE_BOOL;
    if (!keeps_zeros && x->op != OP_BROADCAST && x->op != OP_RESHAPE)
        return need;
    Need inner = where_nonzero(finder, x->operands[0]);
    if (x->op == OP_RESHAPE && inner.mask)
        inner.mask_axes = across_reshape(&x->operands[0]->shape, inner.mask_axes, &x->shape);
    return inner.mask_axes || !inner.mask ? inner : need;
}

// Of attention's keys or values.
static Need unhidden_keys(const Finder *finder, const Node *attention, const Node *x) {
    const Node *mask = attention->operands[ATTENTION_MASK];
    Need need = mask->type == TYPE_BOOL ? where_nonzero(finder, mask) : EVERYTHING;
    AxisSet keys = BIT(x->shape.rank - 1), queries = keys >> 1;
    if (!(need.mask_axes & keys) || (need.mask_axes & queries))
        return EVERYTHING;
    need.mask_axes ^= keys | queries;
    return need.mask_axes & ~shape_long_axes(&x->shape) ? EVERYTHING : need;
}

// What a reader that is itself needed whole takes of its operand.
static Need narrowed_by(const Finder *finder, const Node *node, int operand) {
    if (node->op == OP_SELECT && operand == 1)
        return where_nonzero(finder, node->operands[0]);
    if (node->op == OP_MUL)
        return where_nonzero(finder, node->operands[1 - operand]);
    if (node->op != OP_SLICE || !dim_is(node->shape.dims[node->attr.axis], 1))
        return EVERYTHING;
    return (Need){true, .place_axis = BIT(node->attr.axis), .place = node->attr.start};
}

// ---- Needs ----

static bool is_positive_constant(const Node *x) {
    return view_base(x)->op == OP_CONSTANT && view_base(x)->attr.number > 0;
}

// As a norm's divisor, or a softmax's, is.
static bool stays_off_zero(const Node *x) {
    x = view_base(x);
    if (x->op == OP_ADD || x->op == OP_MAXIMUM)
        return is_positive_constant(x->operands[0]) || is_positive_constant(x->operands[1]);
    if (x->op == OP_SQRT || x->op == OP_SUM || x->op == OP_CAST)
        return stays_off_zero(x->operands[0]);
    return x->op == OP_EXP || x->op == OP_CONSTANT;
}

// Whether other values in a row could make NaN of it, which a product with a mask would not hide.
static bool may_go_wrong(const Node *node) {
    const Node *restricted = node_restricted_operand(node);
    return node->op == OP_CHECK || (restricted && !stays_off_zero(restricted));
}

static bool works_row_by_row(const Node *node) {
    OpClass class = op_class(node->op);
    return class == CLASS_ELEMENTWISE || class == CLASS_VIEW || class == CLASS_REDUCTION || node->op == OP_CONTRACT ||
           node->op == OP_CONCAT || node->op == OP_PAD || node->op == OP_ATTENTION || node->op == OP_ATTENTION_LSE;
}

static Need need_of_operand(const Finder *finder, const Node *node, int operand) {
    Need need = finder->needs[node->id];
    if (!works_row_by_row(node) || may_go_wrong(node) || !type_is_float(node->operands[operand]->type))
        return EVERYTHING;
    if (op_is_attention(node->op) && (operand == ATTENTION_KEY || operand == ATTENTION_VALUE))
        return unhidden_keys(finder, node, node->operands[operand]);
    if (!axes_of(need))
        return narrowed_by(finder, node, operand);
    Need before = need;
    before.mask_axes = before_node(node, operand, need.mask_axes);
    before.place_axis = before_node(node, operand, need.place_axis);
    bool is_followed =
        !before.mask_axes == !need.mask_axes && axes_count(before.place_axis) == axes_count(need.place_axis);
    return is_followed ? before : EVERYTHING;
}

static void find_needs(const Finder *finder, const Graph *graph) {
    FOR_EACH (result, graph->results)
        finder->needs[result->node->id] = EVERYTHING;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count && node->origin.part != PART_BACKWARD; i++) {
            Need *need = &finder->needs[node->operands[i]->id];
            *need = either(*need, need_of_operand(finder, node, i));
        }
    }
}

// Whether it is both possible and worth while to zero the dead rows of the product's operand.
static bool should_zero(const Finder *finder, const Node *product, int operand) {
    const Node *factor = product->operands[operand], *weight = product->operands[1 - operand], *x = view_base(factor);
    Need need = finder->needs[x->id];
    if (!axes_of(need_of_operand(finder, product, operand)) || !axes_of(need))
        return false;
    bool has_batch_axes = shape_long_axes(&weight->shape) & shape_long_axes(&factor->shape) & ~product->attr.axes;
    if (has_batch_axes || !x->operand_count || finder->is_data[x->id])
        return false;
    if (need.mask && need.mask->origin.sharded != x->origin.sharded)
        return false;
    const Compilation *compilation = finder->compilation;
    int64_t saved = dim_at(shape_elements(&weight->shape), compilation->model->batch_size);
    return saved >= FEWEST_SAVED || compilation->options.force_fast_paths;
}

// Gives whether there is any.
static bool choose_zeroed(const Finder *finder, const Graph *graph) {
    bool any = false;
    FOR_EACH (item, graph->nodes) {
        const Node *product = *item;
        if (product->op != OP_CONTRACT || product->origin.part != PART_FORWARD)
            continue;
        for (int i = 0; i < 2; i++)
            if (should_zero(finder, product, i))
                any = finder->is_zeroed[view_base(product->operands[i])->id] = true;
    }
    return any;
}

// ---- The pass ----

// A mask may come later in the old order than the value that it zeroes.
static Node *carried(const Finder *finder, const Node *old) {
    if (finder->map[old->id])
        return finder->map[old->id];
    for (int i = 0; i < old->operand_count; i++)
        carried(finder, old->operands[i]);
    return finder->map[old->id] = graph_carry(finder->into, old, finder->map, NULL, NULL);
}

static Node *along(Graph *graph, Node *flags, const Node *x, AxisSet axes) {
    return graph_reshape(graph, flags, shape_only_along(x->shape, axes));
}

static Node *zeroed(const Finder *finder, const Node *old) {
    Graph *into = finder->into;
    Need need = finder->needs[old->id];
    Node *x = finder->map[old->id], *needed = need.mask ? carried(finder, need.mask) : NULL;
    into->origin = old->origin;
    if (needed)
        needed = along(into, graph_cast(into, needed, TYPE_BOOL), x, need.mask_axes);
    if (need.place_axis) {
        Node *places = graph_iota(into, TYPE_I32, x->shape.dims[axes_first(need.place_axis)]);
        Node *is_taken = graph_binary(into, OP_EQ, places, graph_size(into, TYPE_I32, need.place));
        is_taken = along(into, is_taken, x, need.place_axis);
        needed = needed ? graph_binary(into, OP_OR, needed, is_taken) : is_taken;
    }
    Node *result = graph_only_where(into, needed, x);
    result->name = x->name;
    return result;
}

static const bool *find_data(const Graph *graph) {
    bool *is_data = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        is_data[node->id] = node->op != OP_STATE && node->op != OP_CONTROL && !op_is_opaque(node->op);
        for (int i = 0; i < node->operand_count; i++)
            is_data[node->id] &= is_data[node->operands[i]->id];
    }
    return is_data;
}

Graph *pass_zero_dead_rows(const Compilation *compilation, const Graph *graph) {
    if (!compilation->target->skips_zero_rows)
        return (Graph *)graph;
    int count = graph->nodes.count;
    Finder finder = {compilation, find_data(graph), NEW_ARRAY(graph->arena, Need, count),
                     .is_zeroed = NEW_ARRAY(graph->arena, bool, count)};
    find_needs(&finder, graph);
    if (!choose_zeroed(&finder, graph))
        return (Graph *)graph;
    finder.map = NEW_ARRAY(graph->arena, Node *, count);
    finder.into = graph_successor(graph);
    FOR_EACH (node, graph->nodes) {
        carried(&finder, *node);
        if (finder.is_zeroed[(*node)->id])
            finder.map[(*node)->id] = zeroed(&finder, *node);
    }
    return graph_carry_results(finder.into, graph, finder.map);
}
