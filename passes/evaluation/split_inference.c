// Finds whether evaluation and prediction give the same results on parts of a batch, so that ranks need hold no more.
// They do unless the model mixes rows.
#include "passes/evaluation/passes.h"
#include "passes/rows/row_numbers.h"
#include "passes/rows/rows.h"

static bool keeps_rows_apart(const Graph *graph) {
    Rows *known = NEW_ARRAY(graph->arena, Rows, graph->nodes.count);
    bool *is_summary = NEW_ARRAY(graph->arena, bool, graph->nodes.count); // of the batch's rows, or their number
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        Rows rows = known[node->id] = rows_of(graph->arena, node, known);
        bool reads_summary = false;
        for (int i = 0; i < node->operand_count; i++)
            reads_summary |= is_summary[node->operands[i]->id];
        if (rows.kind == ROWS_MIXED || (rows.kind != ROWS_NONE && (reads_summary || node->op == OP_IOTA)))
            return false;
        is_summary[node->id] = reads_summary || rows.kind == ROWS_REDUCED || node_counts_rows(node);
    }
    return true;
}

static bool averages_over_batches(const Model *model) {
    FOR_EACH (partial, model->partials)
        if (partial->gathering == DLC_GATHER_MEAN)
            return true;
    return false;
}

bool pass_split_inference(Model *model, const PassOptions *options) {
    (void)options;
    const Graph *eval = entries_graph(&model->entries, DLC_TASK_EVAL),
                *predict = entries_graph(&model->entries, DLC_TASK_PREDICT);
    model->evaluates_in_parts = eval && keeps_rows_apart(eval) && !averages_over_batches(model);
    model->predicts_in_parts = predict && keeps_rows_apart(predict);
    add_row_numbers_input(model);
    return true;
}
