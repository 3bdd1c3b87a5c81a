#include "frontend/evaluator/settings.h"

#include "frontend/evaluator/suggestion.h"
#include "frontend/evaluator/weights.h"

#include <string.h>

enum { DEFAULT_BATCH_SIZE = 32, DEFAULT_EPOCHS = 1 };

static const char *const keys[SETTING_COUNT] = {
    [SETTING_OPTIMIZER] = "optimizer",
    [SETTING_CLIP_VALUE] = "clip_value",
    [SETTING_CLIP_NORM] = "clip_norm",
    [SETTING_FREEZE] = "freeze",
    [SETTING_EMA] = "ema",
    [SETTING_KEEP_BEST] = "keep_best",
    [SETTING_KEEP_LOWEST] = "keep_lowest",
    [SETTING_BATCH_SIZE] = "batch_size",
    [SETTING_EPOCHS] = "epochs",
};

void settings_run_block(Evaluator *ev, Scope *scope, const Syntax *block) {
    eval_require_top_level(ev, scope, "train");
    const Evaluator *evaluation = ev->evaluation ? ev->evaluation : ev;
    Scope *metrics = scope_create(ev, SCOPE_LOCAL, scope);
    for (int i = 0; i < evaluation->metrics.count; i++) {
        const RecordedMetric *metric = &evaluation->metrics.items[i];
        if (metric->settings_blocks <= ev->settings_blocks)
            scope_bind(ev, metrics, metric->value.name, (Value){.kind = VALUE_METRIC, .integer = i});
    }
    ev->settings_blocks++;
    eval_block(ev, scope_create(ev, SCOPE_SETTINGS, metrics), block, NULL);
}

SettingKey settings_key_named(const char *name) {
    int key = 0;
    while (key < SETTING_COUNT && strcmp(name, keys[key]) != 0)
        key++;
    return (SettingKey)key;
}

static _Noreturn void refuse_key(Evaluator *ev, const char *key) {
    Suggestion suggestion = {.written = key};
    Text all = {.arena = ev->arena};
    for (int i = 0; i < SETTING_COUNT; i++) {
        suggestion_consider(&suggestion, keys[i]);
        text_printf(&all, "%s%s", i ? ", " : "; there are ", keys[i]);
    }
    eval_fail(ev, "`train` has no setting `%s`%s", key,
              suggestion.nearest ? suggestion_text(ev->arena, &suggestion) : text_string(&all));
}

bool settings_is_optimizer(Evaluator *ev, Value value) {
    return value.kind == VALUE_INSTANCE && value.instance->members->in_library &&
           instance_member(ev, value.instance, "_update").kind == VALUE_FUNCTION;
}

const List *settings_optimizers(Evaluator *ev) {
    Value setting = ev->settings[SETTING_OPTIMIZER].value;
    return value_as_list(ev, setting.kind == VALUE_NONE ? eval_apply_library(ev, "adam", NULL, 0) : setting);
}

static void check_optimizers(Evaluator *ev, Argument given) {
    const List *optimizers = value_as_list(ev, given.value);
    bool valid = optimizers->count > 0;
    for (int i = 0; i < optimizers->count && valid; i++)
        valid = settings_is_optimizer(ev, optimizers->items[i]);
    if (!valid)
        expect_failed(ev, given, "an optimiser, such as adam(1e-3), or a list of them");
}

static void check_limit(Evaluator *ev, Argument given) {
    Value limit = given.value;
    bool is_scalar = limit.kind == VALUE_TENSOR && !limit.tensor->shape.rank;
    if (!is_scalar && !(value_is_number(limit) && value_to_double(limit) > 0))
        expect_failed(ev, given, "a positive number or a scalar");
}

static void check_selector(Evaluator *ev, SettingKey key, Argument given) {
    const Binding *loss = scope_find(ev->top, ev->loss_name);
    if (given.value.kind != VALUE_METRIC && !(loss && value_equal(ev, loss->value, given.value)))
        expect_failed(ev, given, "the name of a metric, or `loss`");
    Setting *rival = &ev->settings[key == SETTING_KEEP_BEST ? SETTING_KEEP_LOWEST : SETTING_KEEP_BEST];
    if (rival->value.kind != VALUE_NONE && rival->block == ev->settings_blocks)
        eval_fail(ev, "a block may set `keep_best` or `keep_lowest`, not both");
    rival->value = value_none();
}

static void check_setting(Evaluator *ev, SettingKey key, Argument given) {
    switch (key) {
    case SETTING_OPTIMIZER: check_optimizers(ev, given); break;
    case SETTING_CLIP_VALUE:
    case SETTING_CLIP_NORM: check_limit(ev, given); break;
    case SETTING_FREEZE: weights_in(ev, given); break;
    case SETTING_EMA:
        if (!(expect_number(ev, given) >= 0 && value_to_double(given.value) < 1))
            expect_failed(ev, given, "at least 0 and less than 1");
        break;
    case SETTING_KEEP_BEST:
    case SETTING_KEEP_LOWEST: check_selector(ev, key, given); break;
    case SETTING_BATCH_SIZE:
    case SETTING_EPOCHS: expect_int_in(ev, given, 1, INT32_MAX); break;
    case SETTING_COUNT: refuse_key(ev, given.label);
    }
}

void settings_set(Evaluator *ev, const char *key, Value value) {
    SettingKey found = settings_key_named(key);
    if (found == SETTING_COUNT || value.kind != VALUE_NONE)
        check_setting(ev, found, (Argument){value, key});
    ev->settings[found] = (Setting){value, ev->graph->origin.at, ev->settings_blocks};
}

static void freeze_instances(Evaluator *ev, Value value) {
    eval_spend(ev, 1);
    for (int i = 0; value.kind == VALUE_LIST && i < value.list->count; i++)
        freeze_instances(ev, value.list->items[i]);
    if (value.kind != VALUE_INSTANCE)
        return;
    FOR_EACH (instance, ev->instances)
        if (instance_within(ev, *instance, value.instance))
            *map_slot(ev->arena, &ev->frozen, &(*instance)->identity, sizeof(uint64_t)) = *instance;
}

void settings_freeze(Evaluator *ev) {
    const Setting *freeze = &ev->settings[SETTING_FREEZE];
    if (freeze->value.kind == VALUE_NONE)
        return;
    eval_move(ev, freeze->at);
    const List *weights = weights_in(ev, (Argument){freeze->value, "freeze"}).list;
    for (int i = 0; i < weights->count; i++)
        weight_of(ev, weights->items[i])->frozen = true;
    freeze_instances(ev, freeze->value);
}

void settings_export(Evaluator *ev) {
    Model *model = ev->model;
    Value batch_size = ev->settings[SETTING_BATCH_SIZE].value, epochs = ev->settings[SETTING_EPOCHS].value;
    Value ema = ev->settings[SETTING_EMA].value, highest = ev->settings[SETTING_KEEP_BEST].value;
    model->batch_size = batch_size.kind == VALUE_NONE ? DEFAULT_BATCH_SIZE : batch_size.integer;
    model->epochs = epochs.kind == VALUE_NONE ? DEFAULT_EPOCHS : epochs.integer;
    model->ema_decay = ema.kind == VALUE_NONE || !ev->loss ? 0 : value_to_double(ema);
    model->best_is_lowest = highest.kind == VALUE_NONE;
    Value best = model->best_is_lowest ? ev->settings[SETTING_KEEP_LOWEST].value : highest;
    model->best_metric = best.kind == VALUE_METRIC ? (int)best.integer : -1;
    if (ev->loss && !ev->evaluation->loss && ev->evaluation->metrics.count && model->best_metric < 0)
        report(SEVERITY_WARNING, ev->loss_at,
               "the loss exists only in training, so validation cannot choose the best weights by it; "
               "name a metric with `keep_best` or `keep_lowest`");
}
