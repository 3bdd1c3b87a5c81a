// Packs once a step the weights that many contractions share, such as those of a recurrent layer.
//
// A CPU contraction first copies its second operand into panels of a few vectors' width. If the operand already lies
// like that, it is used in place. So this pass only asks for a copy in that order, which all the time steps then share:
//
//   w [k, n]   =>   reshape(copy(w [k, n / width, width], as [n / width, k, width]), [k, n])
#include "codegen/cpu/target.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/repeat.h"
#include "ir/rewrite.h"

enum {
    FEWEST_READERS = 4,
    MOST_ROWS = 256, // outside a loop. With more, a product's own packing is lost in its arithmetic.
};

typedef struct {
    const Compilation *compilation;
    const CpuTarget *cpu;
    int fewest_readers;
    int *readers; // by id: the contractions that have this node as an operand. One in a loop counts as many.
} Packer;

// The axes in `matrices`, such as a recurrent layer's directions, stay outermost.
static Node *packed(Graph *graph, Node *weight, AxisSet matrices, int column_axis, int64_t width) {
    Shape shape = weight->shape;
    Dim columns = shape.dims[column_axis];
    Dim panel = dim_divides(dim_of(width), columns) ? dim_of(width) : columns; // one wide panel still saves a transpose
    Shape cut = shape_insert(shape_with(shape, column_axis, panel), column_axis, dim_div(columns, panel));
    int8_t order[MAX_RANK];
    int count = 0;
    FOR_BITS (axis, matrices)
        order[count++] = (int8_t)axis;
    order[count++] = (int8_t)column_axis;
    FOR_BITS (axis, shape_all_axes(&shape) & ~matrices & ~BIT(column_axis))
        order[count++] = (int8_t)(axis > column_axis ? axis + 1 : axis);
    order[count] = (int8_t)(column_axis + 1);
    return graph_reshape(graph, graph_copy(graph, graph_reshape(graph, weight, cut), order), shape);
}

static bool has_many_rows(const Packer *packer, const Node *contraction, AxisSet columns) {
    Dim rows = shape_extent(&contraction->shape, shape_all_axes(&contraction->shape) & ~columns);
    return dim_at(rows, packer->compilation->model->batch_size) > MOST_ROWS;
}

static Node *pack_shared_operand(Graph *into, const Node *old, Node *const *given, void *context) {
    const Packer *packer = context;
    if (old->op != OP_CONTRACT || target_of(packer->compilation->target, old) != &packer->cpu->target ||
        (old->repeat && old->repeat->takes_blocks) || old->attr.method || old->shape.rank == MAX_RANK)
        return NULL;
    AxisSet matrices = shape_long_axes(&given[0]->shape) & shape_long_axes(&given[1]->shape) & ~old->attr.axes;
    for (int i = 0; i < 2; i++) {
        AxisSet columns = shape_long_axes(&given[i]->shape) & ~old->attr.axes & ~matrices;
        bool is_innermost_alone = __builtin_popcount(columns) == 1 && 2 * columns > shape_long_axes(&old->shape);
        bool is_shared = packer->readers[old->operands[i]->id] >= packer->fewest_readers;
        if (!is_shared || !is_innermost_alone || (!old->repeat && (matrices || has_many_rows(packer, old, columns))))
            continue;
        Node *operands[] = {given[0], given[1]};
        operands[i] = packed(into, given[i], matrices, __builtin_ctz(columns), packer->cpu->panel_width);
        return graph_clone(into, old, operands);
    }
    return NULL;
}

Graph *pass_prepack(const Compilation *compilation, const Target *target, const Graph *graph) {
    Packer packer = {compilation, (const CpuTarget *)target, compilation->options.force_fast_paths ? 2 : FEWEST_READERS,
                     NEW_ARRAY(graph->arena, int, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < 2 && (*node)->op == OP_CONTRACT; i++)
            packer.readers[(*node)->operands[i]->id] +=
                (*node)->operands[i]->repeat != (*node)->repeat ? FEWEST_READERS : 1;
    return graph_rewrite(graph, pack_shared_operand, &packer);
}
