// Primitives for optimisers, losses and metrics.
#include "frontend/assemble/update.h"
#include "frontend/primitives/primitive.h"

#include <string.h>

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

// _split_tag(name): the letter and the type of a tag such as B-PER, as seqeval has them.
PRIMITIVE(split_tag) {
    const char *name = expect_string(ev, args[0]);
    if (!*name || !strchr("BIOES", *name) || (name[1] && name[1] != '-' && name[1] != '_'))
        eval_fail(ev, "a tag must be O, or start with B-, I-, E- or S-, but one is \"%s\"", name);
    const char *dash = strchr(name, '-'), *type = dash ? dash + 1 : name + 1;
    Value parts[] = {value_string(arena_format(ev->arena, "%c", *name)), value_string(*type ? type : "_")};
    return value_list(ev, arena_copy(ev->arena, parts, sizeof parts), 2);
}

// _pad_with(target, ignore_index): asks that the lists which the target is cut from be padded with that label. Gives
// it.
PRIMITIVE(pad_with) {
    if (args[0].value.kind == VALUE_TENSOR) {
        LossTarget target = {args[0].value.tensor, expect_int(ev, args[1]), ev->graph->origin.at};
        vec_push(ev->arena, &ev->loss_targets, target);
    }
    return args[1].value;
}

// _count_classes(buffer, target): asks `fit` to fill the buffer with the weights that balance an input's classes.
PRIMITIVE(count_classes) {
    const Node *buffer = expect_tensor(ev, args[0]), *target = expect_tensor(ev, args[1]);
    if (target->op != OP_INPUT || dlc_reader_is_hidden(ev->model->readers.items[target->attr.index].kind))
        expect_failed(ev, args[1], "an input, as it was declared");
    DlcReader *reader = &ev->model->readers.items[target->attr.index];
    if (reader->has_class_weights && reader->class_weights != buffer->attr.index)
        eval_fail(ev, "the input `%s` already has ClassWeights", ev->model->inputs.items[target->attr.index].name);
    reader->has_class_weights = true;
    reader->class_weights = buffer->attr.index;
    return value_none();
}

const Primitive training_primitives[] = {
    {"_slot", 3, slot},
    {"_store", 2, store},
    {"_total_steps", 0, total_steps},
    {"_lookups", 1, lookups},
    {"_few_lookups", 1, few_lookups},
    {"_explain", 4, explain},
    {"_by_class", 3, by_class},
    {"_split_tag", 1, split_tag},
    {"_pad_with", 2, pad_with},
    {"_count_classes", 2, count_classes},
    {0},
};
