// Splits a reduction that has too few results to fill a GPU into two: one over each of many parts, and one over those.
//
//   sum(x [batch, 1024, 64], {0, 1})  =>  sum(sum(x as [batch, 32, 32, 64], {2}), {0, 1})
//
// The split depends on shapes alone, so results repeat bit for bit on any GPU.
#include "codegen/cuda/passes/passes.h"

#include "common/macros.h"
#include "ir/build.h"
#include "passes/base/compilation.h"

// What it takes to keep a GPU busy.
typedef struct {
    int64_t results; // that fill a large GPU
    int64_t terms;   // the fewest that keep the threads of one result busy
} Demand;

// Along a row, a block shares each result. Down columns, a thread takes up to eight, and 32 threads share those.
static const Demand ALONG_ROWS = {1024, 4096}, DOWN_COLUMNS = {32768, 128};

enum {
    SMALLEST_WORTH_SPLITTING = 1 << 16, // elements; less takes no longer than the second launch would
    FEWEST_COLUMNS = 8,                 // that neighbouring threads can take
    SHORTEST_ROW_OF_BATCH = 16,         // `batch` cannot be cut, and short parts are better than none
    FORCED_PARTS = 3,
};

static int64_t wanted_parts(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    AxisSet kept = shape_long_axes(shape) & ~axes;
    int64_t results = likely_extent(compilation, shape, kept), terms = likely_extent(compilation, shape, axes);
    bool has_columns = kept & shape_axes_after(shape, axes_first(axes));
    if (compilation->options.force_fast_paths && (results < ENOUGH_ROWS || has_columns))
        return MIN(terms / 2, FORCED_PARTS);
    bool along_rows = !has_columns || results < FEWEST_COLUMNS;
    // A row's kernel can go on from its result, as a softmax does, so it stays whole unless there are very few.
    if (likely_extent(compilation, shape, axes | kept) < SMALLEST_WORTH_SPLITTING ||
        (along_rows && results >= ENOUGH_ROWS))
        return 1;
    Demand demand = along_rows ? ALONG_ROWS : DOWN_COLUMNS;
    return MIN(demand.results / results, terms / demand.terms);
}

// A length near `wanted` for the parts of an axis. It divides the axis if that has rows, and otherwise if it can.
static int64_t part_length(Dim extent, int64_t wanted) {
    int64_t length = wanted;
    while (dim_multiple(extent) % length)
        length--;
    return dim_has_rows(extent) || 2 * length > wanted ? length : wanted;
}

// How a reduction is split. The axes are those of the operand once it has been cut.
typedef struct {
    int cut_axis; // that becomes two: the parts, and the `length` places in each. NO_AXIS if none does.
    int64_t length;
    AxisSet first, second; // without the second, it stays whole
} Split;

static Split choose_split(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    int64_t parts = axes ? wanted_parts(compilation, shape, axes) : 1;
    AxisSet later = 0; // the outer axes, which count the parts
    FOR_BITS (axis, axes) {
        AxisSet inner = axes & ~later & ~BIT(axis);
        int64_t extent = likely_extent(compilation, shape, BIT(axis));
        if (parts < 2)
            break;
        int64_t length = part_length(shape->dims[axis], CEIL_DIV(extent, parts));
        if (length > 1 && shape->rank < MAX_RANK)
            return (Split){axis, length, (inner | BIT(axis)) << 1, later | BIT(axis)};
        if (extent > parts && likely_extent(compilation, shape, inner) < SHORTEST_ROW_OF_BATCH)
            break;
        later |= BIT(axis);
        parts /= extent;
    }
    return (Split){.cut_axis = NO_AXIS, .first = axes & ~later, .second = later};
}

// The last part is filled up with what changes no result.
static Node *cut(Graph *graph, Op op, Node *x, Split split) {
    int axis = split.cut_axis;
    if (axis == NO_AXIS)
        return x;
    Dim parts = dim_ceil_div(x->shape.dims[axis], split.length), padded = dim_times(parts, split.length);
    if (!dim_equal(padded, x->shape.dims[axis]))
        x = graph_pad(graph, x, axis, dim_of(0), 1, padded, reduction_identity(op, x->type));
    return graph_reshape(graph, x, shape_insert(shape_with(x->shape, axis, dim_of(split.length)), axis, parts));
}

// ---- A variance in the same pass as its mean ----

static bool is_same_along(const Node *node, AxisSet axes) {
    return node->op == OP_BROADCAST && !(shape_long_axes(&node->operands[0]->shape) & axes);
}

// The difference, if the terms are (x - centre) ** 2 for one centre along the axes. Otherwise NULL.
static const Node *squared_deviation(const Node *terms, AxisSet axes) {
    const Node *deviation = terms->op == OP_MUL && terms->operands[0] == terms->operands[1] ? terms->operands[0] : NULL;
    return deviation && deviation->op == OP_SUB && is_same_along(deviation->operands[1], axes) ? deviation : NULL;
}

static Node *positions_along(Graph *graph, const Node *x, int axis) {
    Shape shape = shape_only_along(x->shape, BIT(axis));
    return graph_reshape(graph, graph_iota(graph, TYPE_I32, x->shape.dims[axis]), shape);
}

// The first element of each part, or with `step` a later one along that axis.
static Node *element_of_parts(Graph *graph, Node *x, AxisSet within, int stepped_axis, int64_t step) {
    FOR_BITS (axis, within)
        x = graph_slice(graph, x, axis, dim_of(axis == stepped_axis ? step : 0), 1, dim_of(1));
    return x;
}

// A typical element of each part. The median of three is not an outlier, where the first alone may be one.
static Node *choose_pivots(Graph *graph, Node *x, AxisSet within, AxisSet unpadded) {
    FOR_BITS (axis, within & unpadded) {
        if (dim_least(x->shape.dims[axis]) < 3)
            continue;
        Node *a = element_of_parts(graph, x, within, axis, 0), *b = element_of_parts(graph, x, within, axis, 1);
        Node *c = element_of_parts(graph, x, within, axis, 2);
        Node *lower = graph_binary(graph, OP_MINIMUM, a, b), *higher = graph_binary(graph, OP_MAXIMUM, a, b);
        return graph_binary(graph, OP_MAXIMUM, lower, graph_binary(graph, OP_MINIMUM, higher, c));
    }
    return element_of_parts(graph, x, within, NO_AXIS, 0);
}

// Each part adds up its deviations from one of its own elements, the pivot, and so need not wait for the centre:
//
//   u = x - pivot; shift = pivot - centre
//   sum((x - centre) ** 2) = sum(u ** 2) + shift * (2 * sum(u) + count * shift)
//
// No term is more than `count` times the result, so unlike sum(x ** 2) this loses nothing to a large mean.
static Node *sum_squares_by_parts(Graph *graph, const Node *deviation, Split split) {
    Node *x = cut(graph, OP_SUM, deviation->operands[0], split);
    bool is_filled_up = !dim_equal(shape_elements(&x->shape), shape_elements(&deviation->shape));
    Node *pivot = choose_pivots(graph, x, split.first, is_filled_up ? ~BIT(split.cut_axis + 1) : split.first);
    Node *centre = deviation->operands[1]->operands[0], *from_pivot = graph_binary(graph, OP_SUB, x, pivot);
    Node *count = graph_size(graph, x->type, shape_extent(&x->shape, split.first));
    if (split.cut_axis != NO_AXIS)
        centre = graph_reshape(graph, centre, shape_insert(centre->shape, split.cut_axis, dim_of(1)));
    if (is_filled_up) {
        int axis = split.cut_axis;
        Node *left =
            graph_binary(graph, OP_SUB, graph_size(graph, TYPE_I32, deviation->shape.dims[axis]),
                         graph_binary_number(graph, OP_MUL, positions_along(graph, x, axis), (double)split.length));
        Node *is_real = graph_binary(graph, OP_LT, positions_along(graph, x, axis + 1), left);
        from_pivot = graph_only_where(graph, is_real, from_pivot);
        Node *length = graph_cast(graph, graph_binary_number(graph, OP_MINIMUM, left, (double)split.length), x->type);
        count = graph_binary(graph, OP_MUL, length,
                             graph_size(graph, x->type, shape_extent(&x->shape, split.first & ~BIT(axis + 1))));
    }
    Node *sum = graph_reduce(graph, OP_SUM, from_pivot, split.first);
    Node *squares = graph_reduce(graph, OP_SUM, graph_binary(graph, OP_MUL, from_pivot, from_pivot), split.first);
    Node *shift = graph_binary(graph, OP_SUB, pivot, centre);
    Node *slope = graph_binary(graph, OP_ADD, graph_binary_number(graph, OP_MUL, sum, 2),
                               graph_binary(graph, OP_MUL, count, shift));
    return graph_binary(graph, OP_ADD, squares, graph_binary(graph, OP_MUL, shift, slope));
}

// ---- A norm's backward sums, which its weight and bias need too ----

static bool scales_along(const Node *node, AxisSet axes) {
    return node->op == OP_CHAIN && is_same_along(node->operands[1], axes);
}

// sum(gradient * weight), and sum(gradient * weight * y), with the weight taken out. NULL for any other terms.
static Node *sum_without_weight(const Compilation *compilation, Graph *graph, const Node *terms, AxisSet axes) {
    const Node *scaled = terms->op == OP_MUL ? terms->operands[0] : terms;
    if (!scales_along(scaled, axes))
        return NULL;
    Node *gradient = scaled->operands[0];
    Node *rest = scaled == terms ? gradient : graph_binary(graph, OP_CHAIN, gradient, terms->operands[1]);
    Node *sum = reduce_on_gpu(compilation, graph, OP_SUM, rest, axes);
    return graph_binary(graph, OP_CHAIN, sum, scaled->operands[1]->operands[0]);
}

Node *reduce_on_gpu(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes) {
    axes &= shape_long_axes(&x->shape);
    Split split = choose_split(compilation, &x->shape, axes);
    if (!split.second)
        return graph_reduce(graph, op, x, axes);
    bool adds_floats = op == OP_SUM && x->type == TYPE_F32;
    Node *factored = adds_floats ? sum_without_weight(compilation, graph, x, axes) : NULL;
    if (factored)
        return factored;
    const Node *deviation = adds_floats && split.first ? squared_deviation(x, axes) : NULL;
    Node *parts = deviation ? sum_squares_by_parts(graph, deviation, split)
                            : graph_reduce(graph, op, cut(graph, op, x, split), split.first);
    return graph_reshape(graph, graph_reduce(graph, op, parts, split.second), shape_reduced(x->shape, axes));
}
