// Primitives for layers that hold other layers.
#include "common/weights/format.h"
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

// NULL unless the value is one.
static Weight *weight_of(Evaluator *ev, Value value) {
    bool is_state = value.kind == VALUE_TENSOR && value.tensor->op == OP_STATE;
    return is_state && value.tensor->attr.index < ev->weights.count ? &ev->weights.items[value.tensor->attr.index]
                                                                    : NULL;
}

static const char *expect_stored_name(Evaluator *ev, Argument argument, bool may_be_empty) {
    const char *name = expect_string(ev, argument);
    if (!*name && !may_be_empty)
        eval_fail(ev, "a weight's name cannot be empty");
    if (strncmp(name, RESUME_PREFIX, strlen(RESUME_PREFIX)) == 0)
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

const Primitive instance_primitives[] = {{"_save_as", 2, save_as}, {"_also_save_as", 2, also_save_as},
                                         {"_member", 2, member},   {"_unnamed", 1, unnamed},
                                         {"_copy", 1, copy},       {0}};
