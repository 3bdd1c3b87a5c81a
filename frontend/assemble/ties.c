#include "frontend/assemble/ties.h"

#include "frontend/evaluator/weights.h"

#include <string.h>

enum { MAX_TIES = 1 << 16 };

// NULL unless the value is a weight or a named instance.
static const char *own_name(Evaluator *ev, Value value) {
    if (value.kind == VALUE_INSTANCE)
        return instance_name(ev, value.instance);
    const Weight *weight = weight_of(ev, value);
    return weight ? weight->name : NULL;
}

static void tie_value(Evaluator *ev, const char *alias, Value value) {
    Model *model = ev->model;
    if (value.kind == VALUE_LIST && value.list->has_instances) {
        for (int i = 0; i < value.list->count && model->ties.count < MAX_TIES; i++)
            tie_value(ev, arena_format(ev->arena, "%s.%d", alias, i), value.list->items[i]);
        return;
    }
    const char *name = own_name(ev, value);
    if (name && strcmp(name, alias) != 0) {
        DlcTie tie = {arena_format(model->arena, "%s", alias), arena_format(model->arena, "%s", name), false};
        vec_push(model->arena, &model->ties, tie);
    }
}

static void tie_members(Evaluator *ev, const Scope *scope, const char *owner) {
    FOR_EACH (each, scope->bindings) {
        const Binding *binding = *each;
        if (!binding->is_loop_target)
            tie_value(ev, owner ? arena_format(ev->arena, "%s.%s", owner, binding->name) : binding->name,
                      binding->value);
    }
}

static void tie_copies(Evaluator *ev) {
    Model *model = ev->model;
    Map taken = {0};
    FOR_EACH (weight, ev->weights)
        *map_slot_text(ev->arena, &taken, weight->name) = weight;
    FOR_EACH (weight, ev->weights)
        FOR_EACH (copy, weight->copies) {
            void **holder = map_slot_text(ev->arena, &taken, *copy);
            eval_move(ev, weight->owner ? weight->owner->at : weight->at);
            if (*holder)
                eval_fail(ev, "`%s` cannot also be saved as `%s`, since that name is taken", weight->name, *copy);
            *holder = weight;
            DlcTie tie = {arena_format(model->arena, "%s", *copy), arena_format(model->arena, "%s", weight->name),
                          true};
            vec_push(model->arena, &model->ties, tie);
        }
}

void ties_find(Evaluator *training) {
    tie_copies(training);
    tie_members(training, training->top, NULL);
    FOR_EACH (instance, training->instances) {
        const char *name = instance_name(training, *instance);
        if (name)
            tie_members(training, (*instance)->members, name);
    }
}
