#include "frontend/evaluator/metric.h"

#include "frontend/evaluator/tensor.h"

static Value joined(Evaluator *ev, Value value) {
    if (value.kind == VALUE_TENSOR)
        return tensor_value(ev, graph_unary(ev->graph, OP_JOIN, value.tensor));
    if (value.kind == VALUE_FUNCTION && value.function->receiver) {
        Function *method = arena_copy(ev->arena, value.function, sizeof *method);
        Value receiver = *method->receiver;
        if (receiver.kind != VALUE_FUNCTION)
            receiver = joined(ev, receiver);
        method->receiver = arena_copy(ev->arena, &receiver, sizeof receiver);
        return (Value){.kind = VALUE_FUNCTION, .function = method};
    }
    if (value.kind != VALUE_LIST || !value.list->has_tensors)
        return value;
    Value *items = value_items(ev, value.list->count);
    eval_spend(ev, value.list->count);
    for (int i = 0; i < value.list->count; i++)
        items[i] = joined(ev, value.list->items[i]);
    return value_list(ev, items, value.list->count);
}

Value metric_view(Evaluator *ev, const Scope *bound_in, Value value) {
    return ev->metric && bound_in->metric != ev->metric ? joined(ev, value) : value;
}

static void add_details(Evaluator *ev, RecordedMetric *metric, const List *details) {
    for (int i = 0; i < details->count; i++) {
        const Value *pair = details->items[i].list->items;
        vec_push(ev->arena, &metric->details, (NamedTensor){pair[0].string, metric->value.at, pair[1].tensor});
    }
}

// Counts describe only a call that is the whole metric. The rest holds for arithmetic on calls too.
static void explain(Evaluator *ev, RecordedMetric *metric) {
    const List *counts = NULL, *predictions = NULL;
    FOR_EACH (explanation, ev->explanations) {
        if (!metric->why_undefined)
            metric->why_undefined = explanation->why_undefined;
        if (explanation->value == metric->value.node) {
            counts = explanation->counts;
            metric->labels = explanation->labels;
            metric->is_confusion = explanation->is_confusion;
        }
        if (!predictions && explanation->predictions->count)
            predictions = explanation->predictions;
    }
    if (counts)
        add_details(ev, metric, counts);
    if (predictions)
        add_details(ev, metric, predictions);
}

static void check_shape(Evaluator *ev, Argument value, const Shape *shape) {
    Dim elements = shape_elements(shape);
    if (shape->rank > DLC_MAX_METRIC_RANK || !dim_is_static(elements))
        expect_failed(ev, value, "a scalar, or a vector or matrix of a fixed size");
    if (dim_constant(elements) > DLC_MAX_METRIC_ELEMENTS)
        eval_fail(ev, "a metric may have at most %d elements, and this one has %jd", DLC_MAX_METRIC_ELEMENTS,
                  dim_constant(elements));
}

void metric_declare(Evaluator *ev, Scope *scope, const Syntax *statement) {
    eval_require_top_level(ev, scope, "metric");
    if (ev->evaluation)
        return;
    if (statement->text == ev->loss_name)
        eval_fail(ev, "the loss is always reported, so a metric needs another name");
    ev->metric = ++ev->metrics_begun;
    ev->explanations.count = 0;
    Argument value = {eval_expression(ev, scope, statement->children.items[0]), "a metric"};
    ev->metric = 0;
    RecordedMetric metric = {.value = {statement->text, statement->at, expect_numeric(ev, value)},
                             .settings_blocks = ev->settings_blocks};
    check_shape(ev, value, &metric.value.node->shape);
    explain(ev, &metric);
    eval_spend(ev, ev->metrics.count);
    FOR_EACH (earlier, ev->metrics)
        if (earlier->value.name == statement->text) {
            metric.settings_blocks = earlier->settings_blocks;
            *earlier = metric;
            return;
        }
    vec_push(ev->arena, &ev->metrics, metric);
}
