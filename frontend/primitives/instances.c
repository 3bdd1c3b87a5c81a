// Primitives for layers, their weights and their names.
#include "common/base/file.h"
#include "common/weights/format.h"
#include "frontend/evaluator/metric.h"
#include "frontend/evaluator/weights.h"
#include "frontend/primitives/primitive.h"

#include <string.h>

static Instance *expect_instance(Evaluator *ev, Argument argument) {
    if (argument.value.kind != VALUE_INSTANCE)
        expect_failed(ev, argument, "an instance of a layer");
    return argument.value.instance;
}

// _member(name, value): binds a name that is worked out, in the calling layer.
PRIMITIVE(member) {
    eval_bind(ev, scope, eval_intern(ev, expect_string(ev, args[0])), args[1].value);
    return value_none();
}

// _unnamed(instance) gives the instance, which takes the next name that it is bound to.
PRIMITIVE(unnamed) {
    Instance *instance = expect_instance(ev, args[0]);
    instance->key = NULL;
    instance->owner = NULL;
    return args[0].value;
}

// _copy(instance)
PRIMITIVE(copy) {
    return eval_copy_instance(ev, expect_instance(ev, args[0]));
}

static const char *expect_stored_name(Evaluator *ev, Argument argument, bool may_be_empty) {
    const char *name = expect_string(ev, argument);
    if (!*name && !may_be_empty)
        eval_fail(ev, "a weight's name cannot be empty");
    if (has_prefix(name, RESUME_PREFIX))
        eval_fail(ev, "a name cannot start with " RESUME_PREFIX ", which is for the state of training");
    return eval_intern(ev, name);
}

static void rename_instances(Evaluator *ev, Argument holder, const char *name) {
    Value value = holder.value;
    eval_spend(ev, 1);
    if (value.kind == VALUE_INSTANCE && value.instance->key) {
        value.instance->key = name;
        value.instance->lent = false;
        return;
    }
    if (value.kind != VALUE_LIST)
        expect_failed(ev, holder, "a weight, an instance that is bound to a name, or a list of instances");
    for (int i = 0; i < value.list->count; i++)
        if (value.list->items[i].kind == VALUE_INSTANCE || value.list->items[i].kind == VALUE_LIST)
            rename_instances(ev, (Argument){value.list->items[i], holder.label},
                             arena_format(ev->arena, "%s%s%d", name, *name ? "." : "", i));
}

// _save_as(holder, name)
PRIMITIVE(save_as) {
    Weight *weight = weight_of(ev, args[0].value);
    const char *name = expect_stored_name(ev, args[1], !weight);
    if (weight)
        weight->key = name;
    else
        rename_instances(ev, args[0], name);
    return value_none();
}

// _also_save_as(weight, name). The name starts from the top level of the file that declared the weight.
PRIMITIVE(also_save_as) {
    Weight *weight = weight_of(ev, args[0].value);
    if (!weight)
        expect_failed(ev, args[0], "a weight");
    const Instance *file = weight->owner;
    while (file && file->members->kind != SCOPE_TOP)
        file = file->owner;
    vec_push(
        ev->arena, &weight->copies,
        arena_format(ev->arena, "%s%s", file ? file->members->prefix : "", expect_stored_name(ev, args[1], false)));
    return value_none();
}

// _param(name, shape, first value): a `param` of the calling layer, whose name is worked out.
PRIMITIVE(param) {
    Declaration tensor = {eval_intern(ev, expect_string(ev, args[0])), TYPE_F32, expect_shape(ev, args[1]),
                          ev->graph->origin.at};
    return weight_declare(ev, scope, &tensor, args[2].value, false);
}

// _parameters(holder)
PRIMITIVE(parameters) {
    return metric_view(ev, ev->top, weights_in(ev, args[0]));
}

// _named(name, layer): the layer, under the name that messages and the summary give it.
PRIMITIVE(named) {
    Function *layer = arena_copy(ev->arena, args[1].value.function, sizeof *layer);
    Syntax *definition = arena_copy(ev->arena, sources_definition(ev->sources, layer->definition), sizeof *definition);
    definition->text = expect_string(ev, args[0]);
    layer->definition = definition;
    return (Value){.kind = VALUE_FUNCTION, .function = layer};
}

const Primitive instance_primitives[] = {
    {"_member", 2, member},
    {"_unnamed", 1, unnamed},
    {"_copy", 1, copy},
    {"_save_as", 2, save_as},
    {"_also_save_as", 2, also_save_as},
    {"_param", 3, param},
    {"_parameters", 1, parameters},
    {"_named", 2, named},
    {0},
};
