// Has a feature map stored in row-major order before it is flattened into a linear layer.
//
// A convolution leaves its channels innermost, while the layer's weight counts its features channels first. Read as
// they lie, one of the two would be gathered an element at a time, forward and for the weight's gradient. Where the map
// is row-major anyway, the copy fuses with what computes it and costs nothing.
#include "codegen/cpu/target.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"

typedef struct {
    const Compilation *compilation;
    const Target *target;
    bool *is_multiplied; // by id: whether a contraction reads the node, perhaps through views
} Flattener;

// From [rows, a, b, ...] to [rows, features], of a value that a kernel computes.
static bool flattens(const Node *node) {
    if (node->op != OP_RESHAPE || node->repeat)
        return false;
    const Node *map = node->operands[0];
    bool is_computed = op_class(map->op) == CLASS_ELEMENTWISE || op_class(map->op) == CLASS_REDUCTION;
    AxisSet flat_axes = shape_long_axes(&node->shape);
    return is_computed && map->op != OP_COPY && axes_count(shape_long_axes(&map->shape)) > 3 &&
           axes_count(flat_axes) == 2 && dim_equal(map->shape.dims[0], node->shape.dims[__builtin_ctz(flat_axes)]);
}

static Node *store_row_major(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Flattener *flattener = context;
    if (!flattener->is_multiplied[old->id] || !flattens(old) ||
        target_of(flattener->compilation->target, old) != flattener->target)
        return NULL;
    return graph_reshape(into, graph_copy(into, operands[0], NULL), old->shape);
}

Graph *pass_flatten_in_order(const Compilation *compilation, const Target *target, const Graph *graph) {
    Flattener flattener = {compilation, target, NEW_ARRAY(graph->arena, bool, graph->nodes.count)};
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        bool passes_on = node->op == OP_CONTRACT || (op_class(node->op) == CLASS_VIEW && flattener.is_multiplied[id]);
        for (int i = 0; i < node->operand_count && passes_on; i++)
            flattener.is_multiplied[node->operands[i]->id] = true;
    }
    return graph_rewrite(graph, store_row_major, &flattener);
}
