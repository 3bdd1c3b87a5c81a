// Splits a reduction that has too few results to fill a GPU into two: one over each of many parts, and one over those.
//
//   sum(x [batch, 1024, 64], {0, 1})  =>  sum(sum(x as [batch, 32, 32, 64], {2}), {0, 1})
//
// The split depends on shapes alone, so results repeat bit for bit on any GPU.
#include "codegen/cuda/sums.h"

#include "common/macros.h"
#include "ir/build.h"
#include "passes/target_passes.h"

typedef struct {
    int64_t results; // that fill a large GPU
    int64_t terms;   // the fewest that keep the threads of one result busy
} Appetite;

// Along a row, a block shares each result. Down columns, a thread takes up to eight, and 32 threads share those.
static const Appetite ALONG_ROWS = {1024, 4096}, DOWN_COLUMNS = {32768, 128};

enum {
    SMALLEST_WORTH_SPLITTING = 1 << 16, // elements; less takes no longer than the second launch would
    FEWEST_COLUMNS = 8,                 // that neighbouring threads can take
    SHORTEST_ROW_OF_BATCH = 16,         // `batch` cannot be cut, and short parts are better than none
    FORCED_PARTS = 3,
};

static int64_t likely_extent(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    return dim_at(shape_extent(shape, axes), compilation->model->batch_size);
}

static int64_t wanted_parts(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    AxisSet kept = shape_long_axes(shape) & ~axes;
    int64_t results = likely_extent(compilation, shape, kept), terms = likely_extent(compilation, shape, axes);
    if (compilation->options.force_fast_paths && (results < ENOUGH_ROWS || kept >> __builtin_ctz(axes)))
        return MIN(terms / 2, FORCED_PARTS);
    bool along_rows = kept >> __builtin_ctz(axes) == 0 || results < FEWEST_COLUMNS;
    // A row's kernel can go on from its result, as a softmax does, so it stays whole unless there are very few.
    if (likely_extent(compilation, shape, axes | kept) < SMALLEST_WORTH_SPLITTING ||
        (along_rows && results >= ENOUGH_ROWS))
        return 1;
    Appetite appetite = along_rows ? ALONG_ROWS : DOWN_COLUMNS;
    return MIN(appetite.results / results, terms / appetite.terms);
}

// A length near `wanted` for the parts of an axis. It divides the axis if that has rows, and otherwise if it can.
static int64_t part_length(Dim extent, int64_t wanted) {
    int64_t length = wanted;
    while (dim_multiple(extent) % length)
        length--;
    return dim_has_rows(extent) || 2 * length > wanted ? length : wanted;
}

// Makes the axis two: the parts, and the places in each. The last part is filled up with what changes no result.
static Node *cut_axis(Graph *graph, Op op, Node *x, int axis, int64_t length) {
    Dim parts = dim_ceil_div(x->shape.dims[axis], length), padded = dim_times(parts, length);
    if (!dim_equal(padded, x->shape.dims[axis]))
        x = graph_pad(graph, x, axis, dim_of(0), 1, padded, reduction_identity(op, x->type));
    return graph_reshape(graph, x, shape_insert(shape_with(x->shape, axis, dim_of(length)), axis, parts));
}

static Node *reduce_twice(Graph *graph, Op op, Node *x, AxisSet first, AxisSet second) {
    return graph_reduce(graph, op, graph_reduce(graph, op, x, first), second);
}

Node *reduce_on_gpu(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes) {
    axes &= shape_long_axes(&x->shape);
    int64_t parts = axes ? wanted_parts(compilation, &x->shape, axes) : 1;
    AxisSet later = 0; // the outer axes, which count the parts
    FOR_BITS (axis, axes) {
        AxisSet inner = axes & ~later & ~BIT(axis);
        int64_t extent = likely_extent(compilation, &x->shape, BIT(axis));
        if (parts < 2)
            break;
        int64_t length = part_length(x->shape.dims[axis], CEIL_DIV(extent, parts));
        if (length > 1 && x->shape.rank < MAX_RANK) {
            Node *cut = cut_axis(graph, op, x, axis, length);
            Node *total = reduce_twice(graph, op, cut, (inner | BIT(axis)) << 1, later | BIT(axis));
            return graph_reshape(graph, total, shape_reduced(x->shape, axes));
        }
        if (extent > parts && likely_extent(compilation, &x->shape, inner) < SHORTEST_ROW_OF_BATCH)
            break;
        later |= BIT(axis);
        parts /= extent;
    }
    return later ? reduce_twice(graph, op, x, axes & ~later, later) : graph_reduce(graph, op, x, axes);
}
