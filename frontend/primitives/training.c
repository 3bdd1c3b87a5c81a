// Primitives for weights, optimisers and metrics.
#include "frontend/metric.h"
#include "frontend/primitives/primitive.h"
#include "frontend/update.h"
#include "frontend/weights.h"

// _param(name, shape, first value): a `param` of the calling layer, whose name is worked out.
PRIMITIVE(param) {
    Declaration tensor = {eval_intern(ev, expect_string(ev, args[0])), TYPE_F32, expect_shape(ev, args[1]),
                          ev->graph->origin.at};
    return weight_declare(ev, scope, &tensor, args[2].value, false);
}

// _named(name, layer): the layer, under the name that messages and the summary give it.
PRIMITIVE(named) {
    Function *layer = arena_copy(ev->arena, args[1].value.function, sizeof *layer);
    Syntax *definition = arena_copy(ev->arena, sources_definition(ev->sources, layer->definition), sizeof *definition);
    definition->text = expect_string(ev, args[0]);
    layer->definition = definition;
    return (Value){.kind = VALUE_FUNCTION, .function = layer};
}

// _parameters(holder)
PRIMITIVE(parameters) {
    return metric_view(ev, ev->top, weights_in(ev, args[0]));
}

// _slot(weight, name, first value): what an optimiser keeps for the weight from step to step.
PRIMITIVE(slot) {
    const char *prefix = arena_format(ev->arena, "optimizer.%s", expect_string(ev, args[1]));
    return tensor_value(ev, update_add_slot(ev, args[0].value.tensor, DLC_STATE_OPTIMIZER, prefix, args[2].value));
}

// _store(slot, value) gives the value, which the slot has in the next step.
PRIMITIVE(store) {
    ev->slots.items[args[0].value.tensor->attr.index - ev->weights.count].latest = expect_tensor(ev, args[1]);
    return args[1].value;
}

// _total_steps(): see DLC_CONTROL_TOTAL_STEPS.
PRIMITIVE(total_steps) {
    (void)args;
    Node *node = graph_control(ev->graph, DLC_CONTROL_TOTAL_STEPS);
    node->name = eval_intern(ev, "total_steps");
    return tensor_value(ev, node);
}

// _lookups(weight)
PRIMITIVE(lookups) {
    return update_lookups(ev, args[0].value.tensor);
}

// _few_lookups(weight)
PRIMITIVE(few_lookups) {
    return update_few_lookups(ev, args[0].value.tensor);
}

// _explain(value, why it may be undefined or none, counts, predictions) gives the value.
PRIMITIVE(explain) {
    Explanation explanation = {.value = expect_tensor(ev, args[0]),
                               .counts = expect_list(ev, args[2]),
                               .predictions = expect_list(ev, args[3])};
    if (args[1].value.kind != VALUE_NONE)
        explanation.why_undefined = eval_intern(ev, expect_string(ev, args[1]));
    vec_push(ev->arena, &ev->explanations, explanation);
    return args[0].value;
}

// _by_class(value, labels, whether it is a confusion matrix) gives the value, whose elements stand for their classes.
PRIMITIVE(by_class) {
    const List *no_details = value_list(ev, NULL, 0).list;
    Explanation explanation = {.value = expect_tensor(ev, args[0]),
                               .counts = no_details,
                               .predictions = no_details,
                               .labels = expect_tensor(ev, args[1]),
                               .is_confusion = expect_bool(ev, args[2])};
    vec_push(ev->arena, &ev->explanations, explanation);
    return args[0].value;
}

const Primitive training_primitives[] = {
    {"_param", 3, param},
    {"_parameters", 1, parameters},
    {"_slot", 3, slot},
    {"_store", 2, store},
    {"_lookups", 1, lookups},
    {"_few_lookups", 1, few_lookups},
    {"_explain", 4, explain},
    {"_by_class", 3, by_class},
    {"_named", 2, named},
    {"_total_steps", 0, total_steps},
    {0},
};
