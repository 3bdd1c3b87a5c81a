// Primitives for pretrained models: LoRA, and what `export` calls the model.
#include "frontend/evaluator/weights.h"
#include "frontend/primitives/primitive.h"

#include <jansson.h>
#include <string.h>

// An instance that has `in_features`, `out_features`, a `weight` of its own with those sizes, and a `forward`.
typedef struct {
    Instance *instance;
    Value weight, in_features, out_features;
    bool is_transposed;
} LinearLayer;

typedef VEC(LinearLayer) LinearLayers;

static bool is_adapter_part(const Instance *instance) {
    return instance && instance->key && (strcmp(instance->key, "lora_A") == 0 || strcmp(instance->key, "lora_B") == 0);
}

static bool as_linear_layer(Evaluator *ev, const Weight *weight, LinearLayer *layer) {
    Instance *owner = weight->owner;
    if (!owner || weight->state->shape.rank != 2)
        return false;
    Value transposed = instance_member(ev, owner, "fan_in_fan_out");
    *layer =
        (LinearLayer){owner, instance_member(ev, owner, "weight"), instance_member(ev, owner, "in_features"),
                      instance_member(ev, owner, "out_features"), transposed.kind == VALUE_BOOL && transposed.integer};
    const Dim *dims = weight->state->shape.dims;
    return layer->weight.kind == VALUE_TENSOR && layer->weight.tensor == weight->state &&
           layer->in_features.kind == VALUE_INT && dim_is(dims[!layer->is_transposed], layer->in_features.integer) &&
           layer->out_features.kind == VALUE_INT && dim_is(dims[layer->is_transposed], layer->out_features.integer) &&
           instance_member(ev, owner, "forward").kind == VALUE_FUNCTION;
}

// Whether the target is the layer's whole name, or its last parts.
static bool is_named(Evaluator *ev, const LinearLayer *layer, const char *target) {
    const char *name = instance_name(ev, layer->instance);
    size_t length = name ? strlen(name) : 0, wanted = strlen(target);
    return name && length >= wanted && strcmp(name + length - wanted, target) == 0 &&
           (length == wanted || name[length - wanted - 1] == '.');
}

static LinearLayers choose_targets(Evaluator *ev, LinearLayers all, const List *targets) {
    bool *is_chosen = NEW_ARRAY(ev->arena, bool, all.count);
    for (int i = 0; i < targets->count; i++) {
        const char *target = expect_string(ev, (Argument){targets->items[i], "each of `targets`"});
        bool is_found = false;
        eval_spend(ev, all.count);
        for (int j = 0; j < all.count; j++)
            if (is_named(ev, &all.items[j], target))
                is_found = is_chosen[j] = true;
        if (!is_found)
            eval_fail(ev, "none of these linear layers is called `%s`, or it has adapters already", target);
    }
    LinearLayers chosen = {0};
    for (int j = 0; j < all.count; j++)
        if (is_chosen[j])
            vec_push(ev->arena, &chosen, all.items[j]);
    return chosen;
}

static void mark_bound_weights(const Evaluator *ev, const Scope *scope, bool *is_used) {
    FOR_EACH (binding, scope->bindings) {
        const Node *node = (*binding)->value.kind == VALUE_TENSOR ? (*binding)->value.tensor : NULL;
        if (node && node->op == OP_STATE && ev->weights.items[node->attr.index].owner != scope->instance)
            is_used[node->attr.index] = true;
    }
}

// An earlier use of a weight would miss its adapters, and so change when they are merged into it.
static void require_unused(Evaluator *ev, LinearLayers layers) {
    bool *is_used = NEW_ARRAY(ev->arena, bool, ev->weights.count);
    eval_spend(ev, ev->graph->nodes.count + ev->instances.count);
    FOR_EACH (node, ev->graph->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            if ((*node)->operands[i]->op == OP_STATE)
                is_used[(*node)->operands[i]->attr.index] = true;
    mark_bound_weights(ev, ev->top, is_used);
    FOR_EACH (instance, ev->instances)
        mark_bound_weights(ev, (*instance)->members, is_used);
    FOR_EACH (layer, layers)
        if (is_used[layer->weight.tensor->attr.index]) {
            const char *name = instance_name(ev, layer->instance);
            eval_fail(ev,
                      "the weight of `%s` is used before this line; add the adapters first, or leave it out of "
                      "`targets`",
                      name ? name : layer->instance->layer->text);
        }
}

// The instance's `forward`, in a copy of its members that later bindings do not reach.
static Value forward_as_it_is(Evaluator *ev, const Instance *instance) {
    Scope *copy = scope_create(ev, SCOPE_LAYER, instance->members->parent);
    copy->instance = instance->members->instance;
    FOR_EACH (binding, instance->members->bindings) {
        Value value = (*binding)->value;
        if (value.kind == VALUE_FUNCTION && value.function->defined_in == instance->members) {
            Function *method = arena_copy(ev->arena, value.function, sizeof *method);
            method->defined_in = copy;
            value.function = method;
        }
        Binding *copied = scope_bind(ev, copy, (*binding)->name, value);
        copied->is_buffer = (*binding)->is_buffer;
        copied->buffer = (*binding)->buffer;
    }
    return scope_find(copy, eval_intern(ev, "forward"))->value;
}

// Gives the number of the part's weight.
static int adopt_part(Evaluator *ev, Instance *layer, const Instance *adapter, const char *name) {
    Value part = instance_member(ev, adapter, name);
    part.instance->owner = layer;
    scope_bind(ev, layer->members, eval_intern(ev, name), part);
    return instance_member(ev, part.instance, "weight").tensor->attr.index;
}

static void add_adapter(Evaluator *ev, const LinearLayer *layer, Value rank, Value scale, Value dropout) {
    Instance *instance = layer->instance;
    Value arguments[] = {forward_as_it_is(ev, instance),
                         layer->weight,
                         layer->in_features,
                         layer->out_features,
                         value_bool(layer->is_transposed),
                         rank,
                         scale,
                         dropout};
    Place outer = ev->graph->origin.place;
    ev->graph->origin.place = layer->weight.tensor->origin.place;
    Instance *adapter = eval_apply_library(ev, "_Adapter", arguments, COUNT_OF(arguments)).instance;
    ev->graph->origin.place = outer;
    adapter->owner = instance; // so that freezing the layer turns the dropout off. It gets no name.
    int down = adopt_part(ev, instance, adapter, "lora_A"), up = adopt_part(ev, instance, adapter, "lora_B");
    scope_bind(ev, instance->members, eval_intern(ev, "weight"), instance_member(ev, adapter, "weight"));
    scope_bind(ev, instance->members, eval_intern(ev, "forward"), instance_member(ev, adapter, "forward"));
    if (ev->evaluation) // the model numbers the weights as the training run does
        vec_push(
            ev->model->arena, &ev->model->adapters,
            (DlcAdapter){layer->weight.tensor->attr.index, down, up, value_to_double(scale), layer->is_transposed});
}

// _adapt(layers, targets or none, rank, scale, dropout) freezes their weights, and gives the linear ones adapters.
PRIMITIVE(adapt) {
    if (ev->metric || ev->scan_depth)
        eval_fail(ev, "adapters cannot be added inside a metric or a `scan`");
    const List *weights = weights_in(ev, args[0]).list;
    LinearLayers layers = {0};
    for (int i = 0; i < weights->count; i++) {
        Weight *weight = weight_of(ev, weights->items[i]);
        LinearLayer layer;
        if (is_adapter_part(weight->owner))
            continue;
        weight->frozen = true;
        if (as_linear_layer(ev, weight, &layer))
            vec_push(ev->arena, &layers, layer);
    }
    if (args[1].value.kind != VALUE_NONE)
        layers = choose_targets(ev, layers, expect_list(ev, args[1]));
    if (!layers.count)
        eval_fail(ev, "there is no linear layer here to give adapters to");
    require_unused(ev, layers);
    FOR_EACH (layer, layers)
        add_adapter(ev, layer, args[2].value, args[3].value, args[4].value);
    return value_none();
}

// _exports_as(the name of a class of transformers, a list of labels or none)
PRIMITIVE(exports_as) {
    const char *class_name = expect_string(ev, args[0]);
    const List *labels = args[1].value.kind == VALUE_NONE ? NULL : expect_list(ev, args[1]);
    for (int i = 0; labels && i < labels->count; i++)
        expect_string(ev, (Argument){labels->items[i], "each of `labels`"});
    json_t *names = labels ? json_array() : NULL;
    for (int i = 0; labels && i < labels->count; i++)
        json_array_append_new(names, json_string(labels->items[i].string));
    json_t *config = json_pack("{s[s] so*}", "architectures", class_name, "labels", names);
    char *text = json_dumps(config, JSON_COMPACT);
    json_decref(config);
    if (!text)
        eval_fail(ev, "the name of a class must be UTF-8");
    ev->model->export_config = arena_format(ev->model->arena, "%s", text);
    free(text);
    return value_none();
}

const Primitive adapter_primitives[] = {
    {"_adapt", 5, adapt},
    {"_exports_as", 2, exports_as},
    {0},
};
