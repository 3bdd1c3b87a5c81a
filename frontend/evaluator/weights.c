#include "frontend/evaluator/weights.h"

#include "frontend/evaluator/tensor.h"

#include <string.h>

enum { MAX_NAME_BYTES = 1000 };

Instance *instance_create(Evaluator *ev, const Syntax *layer, Scope *members) {
    void **slot = map_slot(ev->arena, &ev->instances_made, &ev->frame->path, sizeof ev->frame->path);
    if (!*slot)
        *slot = NEW(ev->arena, uint64_t);
    uint64_t *made_here = *slot, identity[] = {ev->frame->path, ++*made_here};
    Instance *instance = NEW(ev->arena, Instance);
    *instance = (Instance){.layer = layer,
                           .members = members,
                           .at = ev->graph->origin.at,
                           .identity = hash_bytes(identity, sizeof identity)};
    members->instance = instance;
    vec_push(ev->arena, &ev->instances, instance);
    return instance;
}

void instance_offer_name(Evaluator *ev, const Scope *scope, const char *name, Value value, BoundBy how) {
    if (scope->kind != SCOPE_TOP && scope->kind != SCOPE_LAYER)
        return;
    if (value.kind == VALUE_INSTANCE) {
        Instance *instance = value.instance;
        if (!instance->key || (instance->lent && how == BOUND_BY_ASSIGNMENT)) {
            instance->owner = scope->instance;
            instance->key = name;
            instance->lent = how == BOUND_BY_PARAMETER;
        }
    } else if (value.kind == VALUE_LIST && value.list->has_instances) {
        eval_spend(ev, value.list->count);
        for (int i = 0; i < value.list->count; i++)
            instance_offer_name(ev, scope, arena_format(ev->arena, "%s.%d", name, i), value.list->items[i], how);
    }
}

Value instance_member(Evaluator *ev, const Instance *instance, const char *name) {
    const Binding *binding = scope_find(instance->members, eval_intern(ev, name));
    return binding ? binding->value : value_none();
}

// Either part may be empty.
static const char *joined_by_dot(Arena *arena, const char *outer, const char *inner) {
    return arena_format(arena, "%s%s%s", outer, *outer && *inner ? "." : "", inner);
}

const char *instance_name(Evaluator *ev, const Instance *instance) {
    const char *name = NULL;
    for (; instance; instance = instance->owner) {
        if (!instance->key)
            return NULL;
        name = joined_by_dot(ev->arena, instance->key, name ? name : "");
        if (strlen(name) > MAX_NAME_BYTES)
            eval_fail(ev, "this instance's name is longer than %d bytes", MAX_NAME_BYTES);
    }
    return name;
}

bool instance_within(Evaluator *ev, const Instance *instance, const Instance *outer) {
    for (; instance && instance != outer; instance = instance->owner)
        eval_spend(ev, 1);
    return instance != NULL;
}

bool instance_is_frozen(const Evaluator *ev, const Instance *instance) {
    return ev->evaluation && map_get(&ev->evaluation->frozen, &instance->identity, sizeof instance->identity);
}

static bool depends_on_rows(Evaluator *ev, const Node *node) {
    while (ev->reads_rows.count <= node->id) {
        const Node *next = ev->graph->nodes.items[ev->reads_rows.count];
        bool reads = next->op == OP_SIZE || node_has_rows(next) || shape_is_ragged(&next->shape); // as every input has
        reads |= next->op == OP_CONTROL && next->attr.index == DLC_CONTROL_TOTAL_STEPS;           // which the rows give
        for (int i = 0; i < next->operand_count; i++)
            reads |= ev->reads_rows.items[next->operands[i]->id];
        vec_push(ev->arena, &ev->reads_rows, reads);
    }
    return ev->reads_rows.items[node->id];
}

Value weight_declare(Evaluator *ev, Scope *scope, const Declaration *tensor, Value initial, bool is_buffer) {
    if (scope->kind != SCOPE_TOP && scope->kind != SCOPE_LAYER)
        eval_fail(ev, "a weight belongs at the top level or in a layer's body, where it can get a name");
    if (ev->metric)
        eval_fail(ev, "a metric cannot make weights");
    if (tensor->type != TYPE_F32 && !(is_buffer && tensor->type == TYPE_I32))
        eval_fail(ev, "%s", is_buffer ? "a buffer is f32 or i32" : "a param is f32");
    if (!dim_is_static(shape_elements(&tensor->shape)))
        eval_fail(ev, "a weight's shape cannot depend on %s, as %s does",
                  shape_batch_power(&tensor->shape) ? "`batch`" : "a run-time size",
                  shape_text(ev->arena, &tensor->shape));
    Weight weight = {.key = tensor->name, .owner = scope->instance, .is_buffer = is_buffer, .at = tensor->at};
    weight.initial = tensor_assign(ev, initial, tensor->name, tensor->type, &tensor->shape);
    if (depends_on_rows(ev, weight.initial))
        eval_fail(
            ev,
            "the first value of `%s` cannot depend on an input, on `batch` or on a run-time size, nor on `total_steps`",
            tensor->name);
    weight.state = graph_leaf(ev->graph, OP_STATE, tensor->type, tensor->shape, ev->weights.count);
    Binding *binding = scope_bind(ev, scope, tensor->name, tensor_value(ev, weight.state));
    binding->is_buffer = is_buffer;
    binding->buffer = ev->weights.count;
    vec_push(ev->arena, &ev->weights, weight);
    return binding->value;
}

Weight *weight_of(const Evaluator *ev, Value value) {
    if (value.kind != VALUE_TENSOR || value.tensor->op != OP_STATE)
        return NULL;
    int number = value.tensor->attr.index; // an optimiser's slots are numbered after the weights
    return number < ev->weights.count ? &ev->weights.items[number] : NULL;
}

static void mark_weights(Evaluator *ev, Argument holder, bool *marked) {
    Value value = holder.value;
    eval_spend(ev, 1);
    if (value.kind == VALUE_LIST) {
        for (int i = 0; i < value.list->count; i++)
            mark_weights(ev, (Argument){value.list->items[i], holder.label}, marked);
    } else if (value.kind == VALUE_INSTANCE) {
        eval_spend(ev, ev->weights.count / 8);
        for (int i = 0; i < ev->weights.count; i++)
            marked[i] |= instance_within(ev, ev->weights.items[i].owner, value.instance);
    } else {
        const Node *node = value.kind == VALUE_TENSOR ? value.tensor : NULL;
        if (node && node->op == OP_JOIN)
            node = node->operands[0];
        if (!node || node->op != OP_STATE)
            expect_failed(ev, holder, "an instance, a weight or a list of them");
        marked[node->attr.index] = true;
    }
}

Value weights_in(Evaluator *ev, Argument holder) {
    bool *marked = NEW_ARRAY(ev->arena, bool, ev->weights.count);
    mark_weights(ev, holder, marked);
    Value *items = value_items(ev, ev->weights.count);
    int count = 0;
    for (int i = 0; i < ev->weights.count; i++)
        if (marked[i] && !ev->weights.items[i].is_buffer)
            items[count++] = tensor_value(ev, ev->weights.items[i].state);
    return value_list(ev, items, count);
}

static _Noreturn void refuse_unnamed(Evaluator *ev, const Instance *instance) {
    while (instance->key)
        instance = instance->owner;
    eval_move(ev, instance->at);
    eval_fail(ev, "this `%s` has weights but never gets a name; bind it to one at the top level or in a layer's body",
              instance->layer->text);
}

void weights_name(Evaluator *ev) {
    Map named = {0};
    FOR_EACH (weight, ev->weights) {
        eval_move(ev, weight->owner ? weight->owner->at : weight->at);
        const char *prefix = weight->owner ? instance_name(ev, weight->owner) : "";
        if (!prefix)
            refuse_unnamed(ev, weight->owner);
        weight->name = eval_intern(ev, joined_by_dot(ev->arena, prefix, weight->key));
        weight->state->name = weight->name;
        void **taken = map_slot_text(ev->arena, &named, weight->name);
        if (*taken)
            eval_fail(ev, "two weights are named `%s`; in a list, each instance has its position in its name",
                      weight->name);
        *taken = weight;
        eval_spend(ev, 1);
    }
}
