// Expressions, but for calls and subscripts.
#include "frontend/evaluator/metric.h"
#include "frontend/evaluator/operators.h"
#include "frontend/evaluator/pytorch_names.h"
#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/suggestion.h"

#include <string.h>

// `is_used` says that the name is called or has a member taken. A bare `t` or `size` is rather a variable than
// PyTorch's.
static const char *hint_for_unknown(Evaluator *ev, const Scope *scope, const char *name, bool is_used) {
    FOR_EACH (metric, ev->metrics)
        if (metric->value.name == name)
            return "; a metric's name is known only inside `train`";
    const char *hint = is_used ? pytorch_hint(ev, name) : NULL;
    if (hint)
        return hint;
    Suggestion suggestion = {.written = name};
    for (; scope; scope = scope->parent)
        suggestion_consider_scope(&suggestion, scope);
    static const char *const literals[] = {"true", "false", "none"};
    for (int i = 0; i < COUNT_OF(literals); i++)
        suggestion_consider(&suggestion, literals[i]);
    return suggestion_text(ev->arena, &suggestion);
}

static Value read_name(Evaluator *ev, const Scope *scope, const char *name) {
    const Scope *bound_in = scope_resolve(scope, name);
    if (!bound_in)
        eval_fail(ev, "unknown name `%s`%s", name, hint_for_unknown(ev, scope, name, false));
    if (bound_in == ev->library && name == ev->training_name)
        return value_bool(ev->training);
    const Binding *binding = scope_find(bound_in, name);
    slips_see_read(binding);
    return metric_view(ev, bound_in, binding->value);
}

Argument eval_subject(Evaluator *ev, Scope *scope, const Syntax *expression) {
    if (expression->kind == SYNTAX_NAME && expression->at.file && !scope_resolve(scope, expression->text)) {
        eval_move(ev, expression->at);
        eval_fail(ev, "unknown name `%s`%s", expression->text, hint_for_unknown(ev, scope, expression->text, true));
    }
    return eval_argument(ev, scope, expression, "this value");
}

static Value read_instance_member(Evaluator *ev, const Instance *instance, const char *name) {
    const Binding *member = scope_find(instance->members, name);
    if (member && !(instance->members->in_library && *name == '_')) {
        slips_see_read(member);
        return metric_view(ev, instance->members, member->value);
    }
    Suggestion suggestion = {.written = name};
    suggestion_consider_scope(&suggestion, instance->members);
    const char *hint = suggestion.nearest ? NULL : pytorch_hint(ev, name);
    eval_fail(ev, "`%s` has no member `%s`%s", instance->layer->text, name,
              hint ? hint : suggestion_text(ev->arena, &suggestion));
}

static const char *hint_for_member(Evaluator *ev, const char *name) {
    const char *hint = pytorch_hint(ev, name);
    if (hint)
        return hint;
    Suggestion suggestion = {.written = name};
    suggestion_consider(&suggestion, "shape");
    suggestion_consider_scope(&suggestion, ev->library);
    return suggestion_text(ev->arena, &suggestion);
}

// `x.f`, for a function of the library.
static Value bind_method(Evaluator *ev, Value object, const char *name) {
    const Binding *method = *name == '_' ? NULL : scope_find(ev->library, name);
    if (!method || method->value.kind != VALUE_FUNCTION)
        eval_fail(ev, "%s has no member `%s`%s", value_describe(ev, object), name, hint_for_member(ev, name));
    Function *bound = arena_copy(ev->arena, method->value.function, sizeof *bound);
    bound->receiver = arena_copy(ev->arena, &object, sizeof object);
    return (Value){.kind = VALUE_FUNCTION, .function = bound};
}

static Value read_member(Evaluator *ev, Argument object, const char *name) {
    bool asks_for_weights = object.value.kind == VALUE_INSTANCE && strcmp(name, "parameters") == 0 &&
                            !scope_find(object.value.instance->members, name);
    if (object.value.kind == VALUE_INSTANCE && !asks_for_weights)
        return read_instance_member(ev, object.value.instance, name);
    if (strcmp(name, "shape") == 0)
        return value_shape(ev, &expect_tensor(ev, object)->shape);
    if (strcmp(name, "ndim") == 0)
        return value_int(expect_tensor(ev, object)->shape.rank);
    if (strcmp(name, "T") != 0)
        return bind_method(ev, object.value, name);
    Node *x = expect_tensor(ev, object);
    if (x->shape.rank < 2)
        eval_fail(ev, "`.T` swaps the last two axes, and %s has fewer", tensor_text(ev, x));
    return tensor_value(ev, graph_move_axis(ev->graph, x, (int)x->shape.rank - 1, (int)x->shape.rank - 2));
}

static Value make_list(Evaluator *ev, Scope *scope, const Syntax *list) {
    Value *items = value_items(ev, list->children.count);
    for (int i = 0; i < list->children.count; i++)
        items[i] = eval_expression(ev, scope, list->children.items[i]);
    return value_list(ev, items, list->children.count);
}

typedef VEC(Value) Values;

static void comprehend(Evaluator *ev, Scope *scope, const Syntax *comprehension, int position, Values *results) {
    if (position == comprehension->children.count) {
        Value item = eval_expression(ev, scope, comprehension->children.items[0]);
        if (results->count == MAX_LIST_ITEMS)
            eval_fail(ev, "a list may have %d items", MAX_LIST_ITEMS);
        vec_push(ev->arena, results, item);
        return;
    }
    const Syntax *clause = comprehension->children.items[position], *condition = clause->children.items[2];
    Location previous = eval_enter(ev, clause);
    const List *items = eval_loop_items(ev, scope, clause->children.items[1]);
    Scope *inner = scope_create(ev, SCOPE_LOCAL, scope);
    for (int i = 0; i < items->count; i++) {
        eval_bind_loop_target(ev, inner, clause->children.items[0], items->items[i]);
        if (!condition || eval_condition(ev, inner, condition))
            comprehend(ev, inner, comprehension, position + 1, results);
    }
    eval_leave(ev, previous);
}

static Value make_comprehension(Evaluator *ev, Scope *scope, const Syntax *comprehension) {
    Frame loop;
    Values results = {0};
    eval_push(ev, &loop, NULL);
    comprehend(ev, scope, comprehension, 1, &results);
    eval_pop(ev);
    return value_list(ev, results.items, results.count);
}

static Value operate(Evaluator *ev, Scope *scope, Operator op, const Syntax *left, const Syntax *right) {
    if (op == OPERATOR_AND)
        return value_bool(eval_condition(ev, scope, left) && eval_condition(ev, scope, right));
    if (op == OPERATOR_OR)
        return value_bool(eval_condition(ev, scope, left) || eval_condition(ev, scope, right));
    Value a = eval_expression(ev, scope, left), b = eval_expression(ev, scope, right);
    return operator_binary(ev, op, a, b);
}

Value eval_untraced(Evaluator *ev, Scope *scope, const Syntax *expression) {
    Syntax *const *parts = expression->children.items;
    switch (expression->kind) {
    case SYNTAX_NONE: return value_none();
    case SYNTAX_BOOL: return value_bool(expression->integer);
    case SYNTAX_INT: return value_int(expression->integer);
    case SYNTAX_FLOAT: return value_float(expression->real);
    case SYNTAX_STRING: return value_string(expression->text);
    case SYNTAX_NAME: return read_name(ev, scope, expression->text);
    case SYNTAX_LIST: return make_list(ev, scope, expression);
    case SYNTAX_COMPREHENSION: return make_comprehension(ev, scope, expression);
    case SYNTAX_CHOICE: return eval_expression(ev, scope, eval_condition(ev, scope, parts[1]) ? parts[0] : parts[2]);
    case SYNTAX_UNARY:
        if (expression->op == OPERATOR_NOT)
            return value_bool(!eval_condition(ev, scope, parts[0]));
        return operator_unary(ev, expression->op, eval_expression(ev, scope, parts[0]));
    case SYNTAX_BINARY: return operate(ev, scope, expression->op, parts[0], parts[1]);
    case SYNTAX_MEMBER: return read_member(ev, eval_subject(ev, scope, parts[0]), expression->text);
    case SYNTAX_INDEX: return eval_subscript(ev, scope, expression);
    case SYNTAX_CALL: return eval_call(ev, scope, expression);
    default: eval_fail(ev, "`:` and `...` belong in a tensor's subscript");
    }
}

Value eval_expression(Evaluator *ev, Scope *scope, const Syntax *expression) {
    Location previous = eval_enter(ev, expression);
    bool is_traced = ev->trace && !scope->in_library;
    Value value = is_traced ? ev->trace(ev, scope, expression) : eval_untraced(ev, scope, expression);
    eval_leave(ev, previous);
    return value;
}

Argument eval_argument(Evaluator *ev, Scope *scope, const Syntax *expression, const char *label) {
    return (Argument){eval_expression(ev, scope, expression),
                      expression->kind == SYNTAX_NAME ? expression->text : label};
}

bool eval_condition(Evaluator *ev, Scope *scope, const Syntax *expression) {
    return eval_truth(ev, expression, eval_argument(ev, scope, expression, "a condition"));
}

bool eval_truth(Evaluator *ev, const Syntax *expression, Argument condition) {
    Location previous = eval_move(ev, expression->at);
    const char *ranges = condition.value.kind == VALUE_TENSOR ? sizes_ranges_text(ev, condition.value.tensor) : NULL;
    if (ranges)
        eval_fail(ev, "a condition must be known at compile time, and the bounds do not settle this one: %s%s", ranges,
                  expression->at.file ? "; change the bound, or choose at run time with where()" : "");
    if (condition.value.kind == VALUE_TENSOR && expression->at.file)
        eval_fail(ev,
                  "a condition must be known at compile time, and this is a tensor, %s; "
                  "where(), `&`, `|` and `~` work at run time",
                  value_describe(ev, condition.value));
    bool truth = expect_bool(ev, condition);
    ev->graph->origin.at = previous;
    return truth;
}

const List *eval_loop_items(Evaluator *ev, Scope *scope, const Syntax *expression) {
    return expect_list(ev, eval_argument(ev, scope, expression, "what a loop runs over"));
}
