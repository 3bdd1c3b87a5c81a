// Lays random numbers out as the value that they meet is, so that each row gets its own wherever it stands in the
// batch. Otherwise dropout on two inputs that were joined along the batch would tie the rows together.
//
//   cat([a, b]) * random[2 * batch]   =>   cat([a, b]) * reshape(random[2, batch])
//
// This changes which element gets which number, so it is only for programs that declare sizes, whose rows are
// regrouped.
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scan.h"
#include "passes/rows/rows.h"
#include "passes/sizes/passes.h"

static bool is_open(Rows rows) {
    return rows.kind == ROWS_APART && blocks_are_open(rows.blocks);
}

// Where each value's rows lie, by id. Random numbers fit any blocks, until they take those of their first settled user.
static Rows *find_rows(const Graph *graph) {
    Rows *rows = NEW_ARRAY(graph->arena, Rows, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        rows[node->id] = node->op == OP_RANDOM ? rows_uniform(graph->arena, node) : rows_of(graph->arena, node, rows);
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        bool shares_blocks = op_class(node->op) == CLASS_ELEMENTWISE || node->op == OP_ATTENTION || node_is_scan(node);
        if (!shares_blocks || rows[id].kind != ROWS_APART)
            continue;
        for (int i = 0; i < node->operand_count; i++) {
            const Node *operand = node->operands[i];
            Rows *own = &rows[operand->id];
            if (is_open(*own) && dim_equal(operand->shape.dims[own->axis], node->shape.dims[rows[id].axis]))
                own->blocks = rows[id].blocks;
        }
    }
    return rows;
}

static Node *draw_in_blocks(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)operands;
    Rows rows = ((const Rows *)context)[old->id];
    if (old->op != OP_RANDOM || rows.kind != ROWS_APART || is_open(rows) || rows.blocks.count != 1)
        return NULL;
    Run run = rows.blocks.items[0];
    if (dim_is(run.count, 1))
        return NULL;
    Shape shape =
        shape_insert(shape_with(old->shape, rows.axis, dim_mul(dim_batch(), run.inner)), rows.axis, run.count);
    return graph_reshape(into, graph_random(into, old->type, shape, old->attr.call), old->shape);
}

bool pass_align_draws(Model *model, const PassOptions *options) {
    (void)options;
    if (!model->declared_sizes.count)
        return true;
    FOR_EACH (entry, model->entries.list)
        entry->graph = graph_rewrite(entry->graph, draw_in_blocks, find_rows(entry->graph));
    return true;
}
