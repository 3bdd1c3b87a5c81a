#include "frontend/assemble/update.h"

#include "frontend/evaluator/settings.h"
#include "frontend/evaluator/tensor.h"
#include "frontend/evaluator/weights.h"

#include <math.h>

enum { ROWS_PER_LOOKUP = 4 }; // about as many as a sweep updates in the time that one looked-up row takes

typedef struct {
    Weight *weight;
    Value method; // its optimiser's
    Value gradient;
} Update;

typedef VEC(Update) Updates;

// For each node up to the loss, whether the loss has a gradient for it.
static bool *find_reached(Evaluator *ev) {
    bool *reached = NEW_ARRAY(ev->arena, bool, ev->graph->nodes.count);
    reached[ev->loss->id] = true;
    for (int id = ev->loss->id; id >= 0; id--) {
        const Node *node = ev->graph->nodes.items[id];
        for (int i = 0; reached[id] && i < node->operand_count; i++)
            reached[node->operands[i]->id] |= node_passes_gradient(node, i);
    }
    return reached;
}

// Tells each weight how the loss reads it.
static void find_lookups(Evaluator *ev, const bool *reached) {
    for (int id = 0; id <= ev->loss->id; id++) {
        const Node *node = ev->graph->nodes.items[id];
        for (int i = 0; reached[id] && i < node->operand_count; i++) {
            if (node->operands[i]->op != OP_STATE || !node_passes_gradient(node, i))
                continue;
            Weight *weight = &ev->weights.items[node->operands[i]->attr.index];
            if (node->op == OP_LOOKUP)
                vec_push(ev->arena, &weight->lookups, node->operands[1]);
            else
                weight->is_read_whole = true;
        }
    }
}

Value update_lookups(Evaluator *ev, const Node *weight) {
    const Weight *table = &ev->weights.items[weight->attr.index];
    if (table->is_read_whole || !table->lookups.count)
        return value_none();
    Value *ids = value_items(ev, table->lookups.count);
    for (int i = 0; i < table->lookups.count; i++)
        ids[i] = tensor_value(ev, table->lookups.items[i]);
    return value_list(ev, ids, table->lookups.count);
}

Value update_few_lookups(Evaluator *ev, const Node *weight) {
    double count = 0;
    FOR_EACH (ids, ev->weights.items[weight->attr.index].lookups)
        count += (double)dim_at(shape_elements(&(*ids)->shape), ev->model->batch_size);
    bool are_few = count > 0 && ROWS_PER_LOOKUP * count < (double)dim_constant(weight->shape.dims[0]);
    bool is_averaged = ev->model->ema_decay > 0; // which goes through every row anyway
    return are_few && !is_averaged ? update_lookups(ev, weight) : value_none();
}

Node *update_add_slot(Evaluator *ev, const Node *weight, DlcStateRole role, const char *prefix, Value first) {
    const Weight *owner = &ev->weights.items[weight->attr.index];
    const char *name = eval_intern(ev, arena_format(ev->arena, "%s.%s", prefix, owner->name));
    Shape shape = first.kind == VALUE_TENSOR ? first.tensor->shape : weight->shape;
    Slot slot = {.state = {.tensor = {name, TYPE_F32, shape, owner->at},
                           .role = role,
                           .owner = weight->attr.index,
                           .place = weight->origin.place},
                 .initial = tensor_assign(ev, first, name, TYPE_F32, &shape)};
    Node *node = graph_leaf(ev->graph, OP_STATE, TYPE_F32, shape, ev->weights.count + ev->slots.count);
    node->name = name;
    vec_push(ev->arena, &ev->slots, slot);
    return node;
}

// For each weight, the update method of the first optimiser that takes it, or none.
static Value *assign_optimizers(Evaluator *ev) {
    const List *optimizers = settings_optimizers(ev);
    Value *methods = value_items(ev, ev->weights.count);
    for (int position = optimizers->count - 1; position >= 0; position--) {
        const Instance *optimizer = optimizers->items[position].instance;
        Value method = instance_member(ev, optimizer, "_update"), params = instance_member(ev, optimizer, "params");
        eval_spend(ev, ev->weights.count);
        if (params.kind == VALUE_NONE) {
            for (int i = 0; i < ev->weights.count; i++)
                methods[i] = method;
        } else {
            const List *chosen = weights_in(ev, (Argument){params, "params"}).list;
            for (int i = 0; i < chosen->count; i++)
                methods[chosen->items[i].tensor->attr.index] = method;
        }
    }
    return methods;
}

static Updates choose_updates(Evaluator *ev, const bool *reached) {
    const Value *methods = assign_optimizers(ev);
    Updates updates = {0};
    for (int i = 0; i < ev->weights.count; i++) {
        Weight *weight = &ev->weights.items[i];
        if (!weight->is_buffer && !weight->frozen && reached[weight->state->id] && methods[i].kind != VALUE_NONE)
            vec_push(ev->arena, &updates, (Update){.weight = weight, .method = methods[i]});
    }
    if (!updates.count)
        eval_fail(ev, "the loss reaches no trained weight, so training would change nothing; "
                      "detach(), argmax(), comparisons, i32(), sign(), rounding and // pass no gradient");
    for (int i = 0; i < ev->weights.count; i++) {
        const Weight *weight = &ev->weights.items[i];
        if (weight->is_buffer || weight->frozen)
            continue;
        if (!reached[weight->state->id])
            report(SEVERITY_WARNING, weight->at, "the loss does not reach `%s`, so it is not trained", weight->name);
        else if (methods[i].kind == VALUE_NONE)
            report(SEVERITY_WARNING, weight->at, "no optimiser takes `%s`, so it is not trained", weight->name);
    }
    return updates;
}

// A weight's update happens where the weight is, and is reported at the setting that asked for it.
static void work_on(Evaluator *ev, const Weight *weight, SettingKey setting) {
    ev->graph->origin =
        (Origin){.at = ev->loss_at, .place = weight ? weight->state->origin.place : PLACE_ANY, .part = PART_UPDATE};
    eval_move(ev, ev->settings[setting].at);
}

static void record_gradients(Evaluator *ev, Updates updates) {
    Graph *graph = ev->graph;
    int site = model_add_site(ev->model, (Site){ev->loss_at, DLC_FAULT_NOT_FINITE, "a gradient is", "and not finite"});
    FOR_EACH (update, updates) {
        work_on(ev, update->weight, SETTING_OPTIMIZER);
        Node *gradient = graph_gradient(graph, ev->loss, update->weight->state);
        Node *finite = graph_binary_number(graph, OP_LT, graph_unary(graph, OP_ABS, gradient), INFINITY);
        update->gradient = tensor_value(ev, graph_check(graph, gradient, finite, site));
    }
}

// Replaces each gradient by `function(gradient, number)`.
static void map_gradients(Evaluator *ev, Updates updates, SettingKey setting, const char *function, Value number) {
    FOR_EACH (update, updates) {
        work_on(ev, update->weight, setting);
        update->gradient = eval_apply_library(ev, function, (Value[]){update->gradient, number}, 2);
    }
}

static void clip_norm(Evaluator *ev, Updates updates, Value limit) {
    Value *squares = value_items(ev, updates.count);
    for (int i = 0; i < updates.count; i++) {
        work_on(ev, updates.items[i].weight, SETTING_CLIP_NORM);
        Value arguments[] = {tensor_value(ev, updates.items[i].weight->state), updates.items[i].gradient};
        squares[i] = eval_apply_library(ev, "_squared_norm", arguments, 2);
    }
    work_on(ev, NULL, SETTING_CLIP_NORM);
    Value factor = eval_apply_library(ev, "_clip_factor", (Value[]){value_list(ev, squares, updates.count), limit}, 2);
    map_gradients(ev, updates, SETTING_CLIP_NORM, "_scaled", factor);
}

static void record_average(Evaluator *ev, const Weight *weight) {
    work_on(ev, weight, SETTING_EMA);
    Node *average = update_add_slot(ev, weight->state, DLC_STATE_AVERAGE, "ema", value_int(0));
    Value arguments[] = {tensor_value(ev, average), tensor_value(ev, weight->latest),
                         value_float(1 - ev->model->ema_decay)};
    ev->slots.items[ev->slots.count - 1].latest = eval_apply_library(ev, "_lerp", arguments, 3).tensor;
}

void update_record(Evaluator *ev) {
    ev->graph->origin = (Origin){.at = ev->loss_at, .place = PLACE_ANY, .part = PART_UPDATE};
    const bool *reached = find_reached(ev);
    find_lookups(ev, reached);
    Updates updates = choose_updates(ev, reached);
    record_gradients(ev, updates);
    Value element_limit = ev->settings[SETTING_CLIP_VALUE].value, norm_limit = ev->settings[SETTING_CLIP_NORM].value;
    if (element_limit.kind != VALUE_NONE)
        map_gradients(ev, updates, SETTING_CLIP_VALUE, "_clip_value", element_limit);
    if (norm_limit.kind != VALUE_NONE)
        clip_norm(ev, updates, norm_limit);
    FOR_EACH (update, updates) {
        Weight *weight = update->weight;
        work_on(ev, weight, SETTING_OPTIMIZER);
        Value arguments[] = {tensor_value(ev, weight->state), update->gradient};
        weight->latest = eval_apply(ev, update->method, arguments, 2).tensor;
        if (ev->model->ema_decay > 0)
            record_average(ev, weight);
    }
}
