// Packs once a step the weights that many contractions share, as the unrolled steps of a cell do. A loop's
// contraction holds its own panels instead: see held.c.
//
// A CPU contraction first copies its second operand into panels of a few vectors' width. If the operand already lies
// like that, it is used in place. So this pass only asks for a copy in that order, which they all then share:
//
//   w [k, n]   =>   reshape(copy(w [k, n / width, width], as [n / width, k, width]), [k, n])
//
// If no width divides n, the weight gets columns of zeros, and the result is cut back.
#include "codegen/cpu/target.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

enum {
    FEWEST_READERS = 4,
    NEGLIGIBLE_PADDING = 20, // is one column in so many
    MOST_ROWS = 256,         // with more, a product's own packing is lost in its arithmetic
};

typedef struct {
    const Compilation *compilation;
    const CpuTarget *cpu;
    int fewest_readers;
    int *readers; // by id: the contractions outside loops that have this node as an operand
} Packer;

static Node *packed(Graph *graph, Node *weight, int column_axis, Dim panel) {
    Shape shape = weight->shape;
    Dim columns = shape.dims[column_axis];
    Shape cut = shape_insert(shape_with(shape, column_axis, panel), column_axis, dim_div(columns, panel));
    int8_t order[MAX_RANK];
    int count = 0;
    order[count++] = (int8_t)column_axis;
    FOR_BITS (axis, shape_all_axes(&shape) & ~BIT(column_axis))
        order[count++] = (int8_t)(axis > column_axis ? axis + 1 : axis);
    order[count] = (int8_t)(column_axis + 1);
    return graph_reshape(graph, graph_copy(graph, graph_reshape(graph, weight, cut), order), shape);
}

// The widest panel that needs about the least padding. One of a single vector would be slow to multiply.
static int64_t panel_width_for(const CpuTarget *cpu, int64_t columns) {
    int64_t best = cpu->panel_width;
    for (int64_t width = best - cpu->lanes; width > cpu->lanes; width -= cpu->lanes)
        if (ROUND_UP(columns, width) + columns / NEGLIGIBLE_PADDING < ROUND_UP(columns, best))
            best = width;
    return best;
}

// `old`, with its operand number `which` in panels along `axis`.
static Node *with_packed_operand(const Packer *packer, Graph *graph, const Node *old, Node *const *given, int which,
                                 int axis) {
    Node *operands[] = {given[0], given[1]}, wider = *old;
    Dim columns = old->shape.dims[axis], panel = columns; // one wide panel still saves a transpose
    if (dim_is_static(columns) && dim_constant(columns) > packer->cpu->panel_width) {
        panel = dim_of(panel_width_for(packer->cpu, dim_constant(columns)));
        wider.shape.dims[axis] = dim_of(ROUND_UP(dim_constant(columns), dim_constant(panel)));
    }
    Node *padded = graph_pad(graph, given[which], axis, dim_of(0), 1, wider.shape.dims[axis], 0);
    operands[which] = packed(graph, padded, axis, panel);
    return graph_slice(graph, graph_clone(graph, &wider, operands), axis, dim_of(0), 1, columns);
}

static bool has_many_rows(const Packer *packer, const Node *contraction, AxisSet columns) {
    Dim rows = shape_extent(&contraction->shape, shape_all_axes(&contraction->shape) & ~columns);
    return dim_at(rows, packer->compilation->model->batch_size) > MOST_ROWS;
}

static Node *pack_shared_operand(Graph *into, const Node *old, Node *const *given, void *context) {
    const Packer *packer = context;
    if (old->op != OP_CONTRACT || target_of(packer->compilation->target, old) != &packer->cpu->target || old->repeat ||
        old->attr.method || old->shape.rank == MAX_RANK)
        return NULL;
    AxisSet matrices = shape_long_axes(&given[0]->shape) & shape_long_axes(&given[1]->shape) & ~old->attr.axes;
    for (int i = 0; i < 2 && !matrices; i++) {
        AxisSet columns = shape_long_axes(&given[i]->shape) & ~old->attr.axes;
        bool is_innermost_alone = __builtin_popcount(columns) == 1 && 2 * columns > shape_long_axes(&old->shape);
        bool is_shared = packer->readers[old->operands[i]->id] >= packer->fewest_readers;
        if (!is_shared || !is_innermost_alone || has_many_rows(packer, old, columns))
            continue;
        return with_packed_operand(packer, into, old, given, i, __builtin_ctz(columns));
    }
    return NULL;
}

Graph *pass_prepack(const Compilation *compilation, const Target *target, const Graph *graph) {
    Packer packer = {compilation, (const CpuTarget *)target, compilation->options.force_fast_paths ? 2 : FEWEST_READERS,
                     NEW_ARRAY(graph->arena, int, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < 2 && (*node)->op == OP_CONTRACT && !(*node)->repeat; i++)
            packer.readers[(*node)->operands[i]->id]++;
    return graph_rewrite(graph, pack_shared_operand, &packer);
}
