// Gives contractions and reductions the shapes that their kernels run best.
//
//   contract(a [m, k], b [1, k])          =>   sum(a * b)               a matrix tile would be mostly empty
//   sum(x [batch, h, w, c], {0, 1, 2})    =>   sum(sum(x, {1, 2}), {0})   32 sums cannot occupy many cores
//   sum(x [50257])                        =>   sum(sum(x[:49152] as [24, 2048], {1})) + sum(x[49152:])
//
// The split depends on shapes alone, never on the number of threads, so results repeat bit for bit.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/shaping/passes.h"

enum {
    SHORTEST_PART = 64,
    LONGEST_PART = 512, // of a single axis that is cut into parts
    PART_SLACK = 4,     // a part may be this many times shorter than is wanted, if it then divides its axis
    PART_RANGE = 8,     // or this many times longer
    FEWEST_TERMS = 4 * SHORTEST_PART, // of a sum that is split
    SHORTEST_ROW = 16,
    SHORTEST_DEPTH = 256,
    MANY_TERMS = 2048, // for each of a scatter's targets
    FEW_TARGETS = 32,
};

static AxisSet lowest_axis(AxisSet axes) {
    return axes & (0u - axes);
}

// The most leading members of `axes` that can be left for a second sum, if the first must add `shortest` terms.
static AxisSet axes_to_defer(const Compilation *compilation, const Shape *shape, AxisSet axes, int64_t shortest) {
    AxisSet rest = axes;
    while (rest != lowest_axis(rest) && likely_extent(compilation, shape, rest & ~lowest_axis(rest)) >= shortest)
        rest &= ~lowest_axis(rest);
    return axes & ~rest;
}

// A reduction that is being split. Each of the smaller ones may be split again.
typedef struct {
    const Compilation *compilation;
    Graph *graph;
    Op op;
    bool is_part; // of a larger one
} Reducer;

static Node *split_reduction(const Reducer *reducer, Node *x, AxisSet axes);

// Cuts the first reduced axis into parts of a length that divides it, reduces each, and then the parts' results.
static Node *reduce_equal_parts(const Reducer *reducer, Node *x, AxisSet axes, int64_t part) {
    int axis = axes_first(axes);
    Shape cut =
        shape_insert(shape_with(x->shape, axis, dim_of(part)), axis, dim_div(x->shape.dims[axis], dim_of(part)));
    Node *parts = split_reduction(reducer, graph_reshape(reducer->graph, x, cut), axes << 1);
    return graph_reshape(reducer->graph, split_reduction(reducer, parts, BIT(axis)), shape_reduced(x->shape, axes));
}

// Likewise for a constant size that `part` does not divide. What is left over is reduced on its own.
static Node *reduce_with_remainder(const Reducer *reducer, Node *x, AxisSet axes, int64_t part) {
    Graph *graph = reducer->graph;
    int axis = axes_first(axes);
    int64_t length = dim_constant(x->shape.dims[axis]), whole = length - length % part;
    Node *most = reduce_equal_parts(reducer, graph_slice(graph, x, axis, dim_of(0), 1, dim_of(whole)), axes, part);
    Node *remainder = graph_slice(graph, x, axis, dim_of(whole), 1, dim_of(length - whole));
    if (remainder->op == OP_SLICE) {
        Node marked = *remainder;
        marked.attr.is_remainder = true;
        remainder = graph_add(graph, &marked);
    }
    return graph_binary(graph, op_combiner(reducer->op), most, graph_reduce(graph, reducer->op, remainder, axes));
}

// The most places of the axis that one part should take, where each place has `each` terms.
static int64_t longest_part(Dim dim, int64_t each, int64_t shortest) {
    int64_t length = dim_multiple(dim), longest = PART_RANGE * shortest / each;
    if (!dim_is_static(dim))
        return MIN(length, longest);
    longest = MIN(length / 2, longest);
    bool gives_too_few = longest * each > shortest && length < ENOUGH_ROWS * longest;
    return gives_too_few ? MAX(length / ENOUGH_ROWS, CEIL_DIV(shortest, each)) : longest;
}

// Cuts the first reduced axis into parts of about `shortest` terms or more. NULL if it cannot be cut.
static Node *reduce_by_parts(const Reducer *reducer, Node *x, AxisSet axes, int64_t shortest) {
    int axis = axes_first(axes);
    Dim dim = x->shape.dims[axis];
    int64_t length = dim_multiple(dim), each = likely_extent(reducer->compilation, &x->shape, axes & ~BIT(axis));
    int64_t longest = longest_part(dim, each, shortest);
    if (longest < 2 || x->shape.rank == MAX_RANK)
        return NULL;

    int64_t divisor = longest;
    while (length % divisor)
        divisor--;
    if (divisor >= 2 && PART_SLACK * divisor * each >= shortest)
        return reduce_equal_parts(reducer, x, axes, divisor);
    if (!dim_is_static(dim)) // a part for each row
        return PART_SLACK * length * each >= shortest ? reduce_equal_parts(reducer, x, axes, length) : NULL;

    int64_t power = 1; // of two, which fills vectors
    while (2 * power <= longest)
        power *= 2;
    return length % power ? reduce_with_remainder(reducer, x, axes, power) : NULL;
}

static Node *split_reduction(const Reducer *reducer, Node *x, AxisSet axes) {
    const Compilation *compilation = reducer->compilation;
    const Shape *shape = &x->shape;
    AxisSet long_axes = shape_long_axes(shape);
    axes &= long_axes;
    int64_t rows = likely_extent(compilation, shape, long_axes & ~axes),
            terms = likely_extent(compilation, shape, axes);
    bool forced = compilation->options.force_fast_paths && !reducer->is_part;
    bool is_large = terms >= FEWEST_TERMS && likely_extent(compilation, shape, long_axes) >= SMALLEST_SPLIT;
    bool sums_down_columns = (lowest_axis(long_axes) & axes) != 0 && !reducer->is_part;
    if (!axes || !(is_large || forced) || !(sums_down_columns || rows < ENOUGH_ROWS))
        return graph_reduce(reducer->graph, reducer->op, x, axes);

    Reducer of_parts = *reducer;
    of_parts.is_part = true;
    int64_t shortest = rows < ENOUGH_ROWS ? LONGEST_PART : SHORTEST_PART;
    if (forced)
        shortest = 2;
    AxisSet deferred = axes_to_defer(compilation, shape, axes, shortest);
    Node *by_parts = deferred ? NULL : reduce_by_parts(&of_parts, x, axes, shortest);
    if (by_parts)
        return by_parts;
    if (!deferred && rows < ENOUGH_ROWS) // `batch` cannot be cut, and short parts are better than none
        deferred = axes_to_defer(compilation, shape, axes, SHORTEST_ROW);
    if (!deferred)
        return graph_reduce(reducer->graph, reducer->op, x, axes);
    return split_reduction(&of_parts, split_reduction(&of_parts, x, axes & ~deferred), deferred);
}

static Node *reduce_for_target(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes) {
    const Target *target = target_at(compilation->target, graph->origin.place);
    if (target->reduce)
        return target->reduce(compilation, graph, op, x, axes);
    return split_reduction(&(Reducer){compilation, graph, .op = op}, x, axes);
}

static Node *shape_contraction(const Compilation *compilation, Graph *graph, const Node *old, Node *a, Node *b) {
    AxisSet in_a = shape_long_axes(&a->shape), in_b = shape_long_axes(&b->shape), depth = old->attr.axes;
    AxisSet rows = in_a & ~in_b & ~depth, columns = in_b & ~in_a & ~depth;
    bool is_matrix_product = rows && columns && (depth & in_a & in_b) == depth;
    if (!is_matrix_product) {
        Node *terms = graph_binary(graph, OP_MUL, graph_cast(graph, a, old->type), graph_cast(graph, b, old->type));
        return reduce_for_target(compilation, graph, OP_SUM, terms, depth);
    }

    // A small result of a long sum, such as a first layer's weight gradient, is summed in parts.
    int64_t results = likely_extent(compilation, &old->shape, shape_all_axes(&old->shape));
    int64_t shortest = compilation->options.force_fast_paths ? 2 : MAX(SHORTEST_DEPTH, results / 4);
    AxisSet deferred = axes_to_defer(compilation, &a->shape, depth, shortest);
    if (!deferred || old->attr.method)
        return NULL;
    Node parts = *graph_contract(graph, a, b, depth & ~deferred);
    parts.attr.keeps_order = old->attr.keeps_order;
    return graph_reduce(graph, OP_SUM, graph_add(graph, &parts), deferred);
}

// A scatter adds each term straight to its target's total, so one that takes many drifts. Where f64 is cheap, the
// totals are f64 if each is expected to take thousands, or if they are so few that a larger batch would soon give them
// that many.
static Node *widen_scatter(const Compilation *compilation, Graph *graph, const Node *old, Node *const *operands) {
    if (old->type != TYPE_F32 || old->attr.takes_maximum || !target_of(compilation->target, old)->widens_scatters ||
        old->origin.part == PART_UPDATE)
        return NULL;
    int axis = old->attr.axis;
    const Shape *terms = &operands[2]->shape;
    int64_t targets = likely_extent(compilation, &old->shape, BIT(axis));
    bool take_many = likely_extent(compilation, terms, BIT(axis)) / targets >= MANY_TERMS;
    bool are_few = dim_has_rows(terms->dims[axis]) && !dim_has_rows(old->shape.dims[axis]) && targets <= FEW_TARGETS;
    if (!take_many && !are_few)
        return NULL;
    Node *base = graph_cast(graph, operands[0], TYPE_F64), *x = graph_cast(graph, operands[2], TYPE_F64);
    return graph_cast(graph, graph_scatter(graph, base, operands[1], x, axis, false), TYPE_F32);
}

static Node *shape_sum(Graph *into, const Node *old, Node *const *operands, void *context) {
    switch (old->op) {
    case OP_CONTRACT: return shape_contraction(context, into, old, operands[0], operands[1]);
    case OP_SCATTER: return widen_scatter(context, into, old, operands);
    case OP_SUM:
    case OP_MAX:
    case OP_MIN: return reduce_for_target(context, into, old->op, operands[0], old->attr.axes);
    default: return NULL;
    }
}

Graph *pass_shape_sums(const Compilation *compilation, const Graph *graph) {
    return graph_rewrite(graph, shape_sum, (void *)compilation);
}
