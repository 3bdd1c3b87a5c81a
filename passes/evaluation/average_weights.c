// Makes the VALIDATE graph: EVAL, with each averaged weight w read as s / (1 - decay^step) from its average s.
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/evaluation/passes.h"

#include <math.h>

typedef struct {
    double decay;
    const State *states;
    const State **average_of; // by state, or NULL
} Averages;

static Node *read_average(Graph *graph, const Node *old, Node *const *operands, void *context) {
    (void)operands;
    const Averages *averages = context;
    if (old->op != OP_STATE || !averages->average_of[old->attr.index])
        return NULL;
    Node *step = graph_cast(graph, graph_control(graph, DLC_CONTROL_STEP), TYPE_F32);
    // 1 - decay^step, without the cancellation that a decay near 1 would bring.
    Node *exponent = graph_binary_number(graph, OP_MUL, step, log(averages->decay));
    Node *mass = graph_unary(graph, OP_NEG, graph_unary(graph, OP_EXPM1, exponent));
    int index = (int)(averages->average_of[old->attr.index] - averages->states);
    Node *sum = graph_leaf(graph, OP_STATE, old->type, old->shape, index);
    return graph_binary(graph, OP_DIV, sum, mass);
}

bool pass_average_weights(Model *model, const PassOptions *options) {
    (void)options;
    if (model->ema_decay == 0 || !entries_graph(&model->entries, DLC_TASK_EVAL))
        return true;
    Averages averages = {model->ema_decay, model->states.items,
                         NEW_ARRAY(model->arena, const State *, model->states.count)};
    FOR_EACH (state, model->states)
        if (state->role == DLC_STATE_AVERAGE)
            averages.average_of[state->owner] = state;
    entries_set_graph(&model->entries, DLC_TASK_VALIDATE,
                      graph_rewrite(entries_graph(&model->entries, DLC_TASK_EVAL), read_average, &averages));
    return true;
}
