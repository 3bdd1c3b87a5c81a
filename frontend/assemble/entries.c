#include "frontend/assemble/entries.h"

#include "frontend/evaluator/tensor.h"
#include "frontend/evaluator/weights.h"
#include "ir/rewrite.h"

static Map weights_by_name(const Evaluator *ev) {
    Map weights = {0};
    FOR_EACH (weight, ev->weights)
        *map_slot_text(ev->arena, &weights, weight->name) = weight;
    return weights;
}

static void require_twins(Evaluator *ev, const Evaluator *run, const Evaluator *other_run) {
    Map others = weights_by_name(other_run);
    FOR_EACH (weight, run->weights) {
        const Weight *twin = map_get_text(&others, weight->name);
        eval_move(ev, weight->at);
        if (!twin)
            eval_fail(ev, "`%s` exists only when `training` is %s, and both runs must declare the same weights",
                      weight->name, run->evaluation ? "true" : "false");
        if (twin->is_buffer != weight->is_buffer || twin->state->type != weight->state->type ||
            !shape_equal(&twin->state->shape, &weight->state->shape))
            eval_fail(ev, "the declaration of `%s` depends on `training` (%s and %s)", weight->name,
                      tensor_text(ev, weight->state), tensor_text(ev, twin->state));
        eval_move(ev, run->settings[SETTING_FREEZE].at);
        if (weight->frozen && !twin->frozen)
            eval_fail(ev, "`freeze` cannot depend on `training`, as it does for `%s`", weight->name);
    }
}

// The training run had to know which instances are frozen before it met `freeze`, and took the other run's word.
static void require_frozen_known(Evaluator *training) {
    FOR_EACH (each, training->instances) {
        const Instance *instance = *each;
        if (!map_get(&training->frozen, &instance->identity, sizeof instance->identity) ||
            instance_is_frozen(training, instance))
            continue;
        eval_move(training, instance->at);
        eval_fail(training, "this `%s` is frozen, so the same call must make it whether or not `training` is true",
                  instance->layer->text);
    }
}

void entries_compare_weights(Evaluator *training) {
    require_twins(training, training, training->evaluation);
    require_twins(training, training->evaluation, training);
    require_frozen_known(training);
}

Graph recording_of(const Evaluator *ev) {
    return (Graph){.arena = ev->model->arena, .nodes = ev->graph->nodes};
}

static void list_states(const Evaluator *training) {
    Model *model = training->model;
    FOR_EACH (weight, training->weights) {
        State state = {.tensor = {weight->name, weight->state->type, weight->state->shape, weight->at},
                       .role = weight->is_buffer ? DLC_STATE_BUFFER : DLC_STATE_WEIGHT,
                       .trained = !weight->is_buffer && !weight->frozen,
                       .owner = -1,
                       .place = weight->state->origin.place};
        vec_push(model->arena, &model->states, state);
    }
    FOR_EACH (slot, training->slots)
        vec_push(model->arena, &model->states, slot->state);
}

typedef struct {
    const Evaluator *training;
    Node **copies; // by the old node's id
} Initialisation;

// A first value that reads another weight gets that weight's first value, which was recorded before the weight.
static Node *read_first_values(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Initialisation *init = context;
    if (old->op == OP_STATE)
        init->copies[old->id] = init->copies[init->training->weights.items[old->attr.index].initial->id];
    else
        init->copies[old->id] = graph_clone(into, old, operands);
    return init->copies[old->id];
}

static Graph *build_init(const Evaluator *training) {
    Graph graph = recording_of(training);
    FOR_EACH (weight, training->weights)
        graph_add_result(&graph, RESULT_STATE, graph.results.count, weight->initial);
    FOR_EACH (slot, training->slots)
        graph_add_result(&graph, RESULT_STATE, graph.results.count, slot->initial);
    Initialisation init = {training, NEW_ARRAY(training->arena, Node *, graph.nodes.count)};
    return graph_rewrite(&graph, read_first_values, &init);
}

static Graph *build_train(const Evaluator *training) {
    Graph graph = recording_of(training);
    graph_add_result(&graph, RESULT_LOSS, 0, training->loss);
    int weights = training->weights.count;
    for (int i = 0; i < weights + training->slots.count; i++) {
        Node *latest = i < weights ? training->weights.items[i].latest : training->slots.items[i - weights].latest;
        if (latest)
            graph_add_result(&graph, RESULT_STATE, i, latest);
    }
    return graph_rewrite(&graph, NULL, NULL);
}

// The model numbers the weights as the training run did. `context` has that number for each of the evaluation run's.
static Node *renumber_state(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)operands;
    const int *numbers = context;
    return old->op == OP_STATE ? graph_leaf(into, OP_STATE, old->type, old->shape, numbers[old->attr.index]) : NULL;
}

static Graph *finish_evaluation_graph(const Evaluator *training, const Graph *graph) {
    if (!graph->results.count)
        return NULL;
    const Evaluator *evaluation = training->evaluation;
    Map weights = weights_by_name(training);
    int *numbers = NEW_ARRAY(training->arena, int, evaluation->weights.count);
    for (int i = 0; i < evaluation->weights.count; i++) {
        const char *name = evaluation->weights.items[i].name;
        numbers[i] = (int)((Weight *)map_get_text(&weights, name) - training->weights.items);
    }
    return graph_rewrite(graph, renumber_state, numbers);
}

// The number of the input whose values these are, or -1.
static int input_behind(const Node *labels) {
    while (labels && (labels->op == OP_JOIN || labels->op == OP_CAST || op_class(labels->op) == CLASS_VIEW))
        labels = labels->operands[0];
    return labels && labels->op == OP_INPUT ? labels->attr.index : -1;
}

static void add_metric(Model *model, Graph *graph, const RecordedMetric *recorded, int explains) {
    const NamedTensor *value = &recorded->value;
    Metric metric = {.name = value->name,
                     .at = value->at,
                     .explains = explains,
                     .why_undefined = recorded->why_undefined,
                     .shape = value->node->shape,
                     .label_input = input_behind(recorded->labels),
                     .is_confusion = recorded->is_confusion};
    graph_add_result(graph, RESULT_METRIC, model->metrics.count, value->node);
    vec_push(model->arena, &model->metrics, metric);
}

static Graph *build_eval(const Evaluator *training) {
    const Evaluator *evaluation = training->evaluation;
    Graph graph = recording_of(evaluation);
    if (evaluation->loss)
        graph_add_result(&graph, RESULT_LOSS, 0, evaluation->loss);
    FOR_EACH (metric, evaluation->metrics)
        add_metric(training->model, &graph, metric, -1);
    FOR_EACH (metric, evaluation->metrics)
        FOR_EACH (detail, metric->details)
            add_metric(training->model, &graph, &(RecordedMetric){.value = *detail},
                       (int)(metric - evaluation->metrics.items));
    return finish_evaluation_graph(training, &graph);
}

static Graph *build_predict(const Evaluator *training) {
    Model *model = training->model;
    Graph graph = recording_of(training->evaluation);
    FOR_EACH (output, training->evaluation->outputs) {
        graph_add_result(&graph, RESULT_OUTPUT, model->outputs.count, output->node);
        vec_push(model->arena, &model->outputs,
                 (Declaration){output->name, output->node->type, output->node->shape, output->at});
    }
    return finish_evaluation_graph(training, &graph);
}

// The model as it trains, for passes/generation/generation.c to replace.
static Graph *build_generate(const Evaluator *training) {
    Graph graph = recording_of(training->evaluation);
    if (training->evaluation->logits)
        graph_add_result(&graph, RESULT_LOGITS, 0, training->evaluation->logits);
    return finish_evaluation_graph(training, &graph);
}

void entries_build(const Evaluator *training) {
    Entries *entries = &training->model->entries;
    list_states(training);
    entries_set_graph(entries, DLC_TASK_INIT, build_init(training));
    entries_set_graph(entries, DLC_TASK_TRAIN, training->loss ? build_train(training) : NULL);
    entries_set_graph(entries, DLC_TASK_EVAL, build_eval(training));
    entries_set_graph(entries, DLC_TASK_PREDICT, build_predict(training));
    entries_set_graph(entries, DLC_TASK_GENERATE, build_generate(training));
}
