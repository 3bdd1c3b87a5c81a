#include "frontend/assemble/rates.h"

#include "frontend/assemble/entries.h"
#include "frontend/evaluator/settings.h"
#include "frontend/evaluator/tensor.h"
#include "frontend/evaluator/weights.h"
#include "ir/rewrite.h"

#include <math.h>

static bool needs_only_step_and_flags(const Evaluator *training, Node *rate) {
    Graph recording = recording_of(training);
    graph_add_result(&recording, RESULT_RATE, 0, rate);
    const Graph *needed = graph_rewrite(&recording, NULL, NULL);
    FOR_EACH (each, needed->nodes) {
        const Node *node = *each;
        if (node->op == OP_INPUT || node->op == OP_STATE || node->op == OP_RANDOM ||
            (node->op == OP_SIZE && dim_is_ragged(node->attr.size)))
            return false;
    }
    return true;
}

void rates_build(Evaluator *training) {
    Model *model = training->model;
    const List *optimizers = settings_optimizers(training);
    Graph graph = recording_of(training);
    for (int i = 0; i < optimizers->count; i++) {
        Value rate = instance_member(training, optimizers->items[i].instance, "lr");
        Flag described = {i == 0 ? "lr" : arena_format(model->arena, "lr_%d", i + 1), NAN};
        if (rate.kind == VALUE_INT || rate.kind == VALUE_FLOAT) {
            described.value = expect_number(training, (Argument){rate, "lr"});
        } else {
            Node *node = tensor_convert(training, rate, TYPE_F32);
            if (!needs_only_step_and_flags(training, node))
                continue;
            graph_add_result(&graph, RESULT_RATE, model->rates.count, node);
        }
        vec_push(model->arena, &model->rates, described);
    }
    graph.nodes = training->graph->nodes; // which the conversions have added to
    if (graph.results.count)
        entries_set_graph(&model->entries, DLC_TASK_RATES, graph_rewrite(&graph, NULL, NULL));
}
