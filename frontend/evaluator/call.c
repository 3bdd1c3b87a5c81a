// Calls of functions, layers, instances and primitives.
#include "frontend/evaluator/defines.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/suggestion.h"
#include "frontend/evaluator/summary.h"
#include "frontend/evaluator/weights.h"

typedef struct {
    const char *keyword; // NULL for one given by position
    Location at;
    Value value;
} Given;

struct Construction {
    const Function *layer;
    const Given *given;
    int count;
};

static const Syntax *parameters_of(const Syntax *definition) {
    return definition->children.items[0];
}

// For messages: `conv2d(input, weight, bias)`.
static const char *signature_text(Evaluator *ev, const Syntax *definition) {
    Text names = {.arena = ev->arena};
    FOR_EACH (parameter, parameters_of(definition)->children)
        text_printf(&names, "%s%s%s", names.length ? ", " : "", (*parameter)->kind == SYNTAX_REST ? "*" : "",
                    (*parameter)->text);
    return arena_format(ev->arena, "%s(%s)", definition->text, text_string(&names));
}

static const char *name_of_keyword(Evaluator *ev, const Syntax *definition, const Given *given) {
    Suggestion suggestion = {.written = given->keyword};
    FOR_EACH (parameter, parameters_of(definition)->children)
        if ((*parameter)->text == given->keyword)
            return given->keyword;
    FOR_EACH (parameter, parameters_of(definition)->children)
        suggestion_consider(&suggestion, (*parameter)->text);
    eval_move(ev, given->at);
    eval_fail(ev, "%s has no argument `%s`%s", signature_text(ev, definition), given->keyword,
              suggestion_text(ev->arena, &suggestion));
}

// Binds a `*name` to the arguments without a keyword that `given` starts with. Gives their number.
static int bind_rest(Evaluator *ev, Scope *scope, const Syntax *rest, const Given *given, int count) {
    int taken = 0;
    while (taken < count && !given[taken].keyword)
        taken++;
    Value *items = value_items(ev, taken);
    for (int i = 0; i < taken; i++)
        items[i] = given[i].value;
    scope_bind(ev, scope, rest->text, value_list(ev, items, taken));
    return taken;
}

static void bind_given(Evaluator *ev, Scope *scope, const Syntax *definition, const Given *given, int count) {
    const Syntax *parameters = parameters_of(definition);
    eval_spend(ev, (int64_t)count * parameters->children.count / 64);
    for (int i = 0; i < count; i++) {
        if (!given[i].keyword && i >= parameters->children.count) {
            eval_move(ev, given[i].at);
            eval_fail(ev, "too many arguments for %s", signature_text(ev, definition));
        }
        if (!given[i].keyword && parameters->children.items[i]->kind == SYNTAX_REST) {
            i += bind_rest(ev, scope, parameters->children.items[i], given + i, count - i) - 1;
            continue;
        }
        const char *name =
            given[i].keyword ? name_of_keyword(ev, definition, &given[i]) : parameters->children.items[i]->text;
        if (scope_find(scope, name))
            eval_fail(ev, "%s is given `%s` twice", signature_text(ev, definition), name);
        scope_bind(ev, scope, name, given[i].value);
    }
    FOR_EACH (parameter, parameters->children)
        if (!(*parameter)->children.items[0] && !scope_find(scope, (*parameter)->text))
            eval_fail(ev, "%s needs a value for `%s`", signature_text(ev, definition), (*parameter)->text);
}

// A default is worked out at each call, and sees the other arguments.
static Value run_body(Evaluator *ev, Scope *scope, const Syntax *definition) {
    FOR_EACH (parameter, parameters_of(definition)->children)
        if (!scope_find(scope, (*parameter)->text))
            scope_bind(ev, scope, (*parameter)->text, eval_expression(ev, scope, (*parameter)->children.items[0]));
    Value result = value_none();
    eval_block(ev, scope, definition->children.items[1], definition->kind == SYNTAX_LAYER ? NULL : &result);
    return result;
}

static Value construct(Evaluator *ev, Scope *scope, Construction call) {
    const Syntax *layer = sources_definition(ev->sources, call.layer->definition);
    Instance *instance = instance_create(ev, layer, scope);
    instance->construction = arena_copy(ev->arena, &call, sizeof call);
    instance->first_weight = ev->weights.count;
    ev->training &= !instance_is_frozen(ev, instance);
    run_body(ev, scope, layer);
    instance->weight_count = ev->weights.count - instance->first_weight;
    FOR_EACH (parameter, parameters_of(layer)->children)
        instance_offer_name(ev, scope, (*parameter)->text, scope_find(scope, (*parameter)->text)->value,
                            BOUND_BY_PARAMETER);
    return (Value){.kind = VALUE_INSTANCE, .instance = instance};
}

static Value run_function(Evaluator *ev, Scope *scope, const Syntax *definition) {
    Instance *instance = scope->instance, *caller = ev->instance;
    if (!instance || instance == caller)
        return run_body(ev, scope, definition);
    ev->training &= !instance_is_frozen(ev, instance);
    ev->instance = instance;
    double flops = summary_flops(ev);
    Value result = run_body(ev, scope, definition);
    instance->flops += summary_flops(ev) - flops;
    if (!instance->calls++)
        instance->result = result;
    ev->instance = caller;
    return result;
}

// What messages call a function of the library: a method goes by its layer's name.
static const char *name_in_messages(const Function *function) {
    const char *name =
        function->defined_in->instance ? function->defined_in->instance->layer->text : function->definition->text;
    return *name == '_' ? NULL : name;
}

static Value invoke(Evaluator *ev, const Function *function, const Given *given, int count) {
    const Syntax *definition = sources_definition(ev->sources, function->definition);
    bool is_layer = definition->kind == SYNTAX_LAYER, training = ev->training;
    Scope *scope = scope_create(ev, is_layer ? SCOPE_LAYER : SCOPE_LOCAL, function->defined_in);
    bind_given(ev, scope, definition, given, count);
    if (scope->in_library && !ev->library_call && !scope->instance)
        slips_see_call(ev, definition->text, scope);
    const char *library_call = ev->library_call;
    if (!scope->in_library)
        ev->library_call = NULL;
    else if (!library_call)
        ev->library_call = name_in_messages(function);
    Frame frame;
    eval_push(ev, &frame, definition);
    Value result =
        is_layer ? construct(ev, scope, (Construction){function, given, count}) : run_function(ev, scope, definition);
    eval_pop(ev);
    ev->library_call = library_call;
    ev->training = training;
    return result;
}

// `given` has room before it for a receiver.
static Value dispatch(Evaluator *ev, Argument callee, Given *given, int count) {
    while (callee.value.kind == VALUE_INSTANCE) { // an instance holds only older ones, so this ends
        const Instance *instance = callee.value.instance;
        const Binding *forward = scope_find(instance->members, eval_intern(ev, "forward"));
        if (!forward)
            eval_fail(ev, "`%s` has no `forward`, so its instances cannot be called", instance->layer->text);
        callee = (Argument){forward->value, "forward"};
        eval_spend(ev, 1);
    }
    callee.value = defines_as_function(ev, callee.value);
    if (callee.value.kind != VALUE_FUNCTION)
        expect_failed(ev, callee, "a function, a layer or an instance to be called");
    const Function *function = callee.value.function;
    if (!function->receiver)
        return invoke(ev, function, given, count);
    given[-1] = (Given){.value = *function->receiver};
    return invoke(ev, function, given - 1, count + 1);
}

static Value call_primitive(Evaluator *ev, Scope *scope, const Primitive *primitive, const Syntax *call) {
    Argument arguments[MAX_PRIMITIVE_ARGUMENTS];
    ENSURE(call->children.count - 1 == primitive->argument_count);
    for (int i = 0; i < primitive->argument_count; i++)
        arguments[i] = eval_argument(ev, scope, call->children.items[i + 1], "an argument");
    return primitive->run(ev, scope, arguments);
}

Value eval_call(Evaluator *ev, Scope *scope, const Syntax *call) {
    Argument callee = eval_subject(ev, scope, call->children.items[0]);
    if (callee.value.kind == VALUE_PRIMITIVE)
        return call_primitive(ev, scope, callee.value.primitive, call);
    Given *given = NEW_ARRAY(ev->arena, Given, call->children.count);
    for (int i = 1; i < call->children.count; i++) {
        const Syntax *argument = call->children.items[i];
        bool has_keyword = argument->kind == SYNTAX_KEYWORD;
        Value value = eval_expression(ev, scope, has_keyword ? argument->children.items[0] : argument);
        given[i] = (Given){has_keyword ? argument->text : NULL, argument->at, value};
    }
    return dispatch(ev, callee, given + 1, call->children.count - 1);
}

Value eval_apply(Evaluator *ev, Value callee, const Value *arguments, int count) {
    Given *given = NEW_ARRAY(ev->arena, Given, count + 1);
    for (int i = 0; i < count; i++)
        given[i + 1].value = arguments[i];
    return dispatch(ev, (Argument){callee, "this value"}, given + 1, count);
}

Value eval_apply_library(Evaluator *ev, const char *name, const Value *arguments, int count) {
    return eval_apply(ev, scope_find(ev->library, eval_intern(ev, name))->value, arguments, count);
}

// An argument for the copy of an instance: the instances in it that are parts of the original are copied too.
static Value copy_parts(Evaluator *ev, Value value, const Instance *original) {
    if (value.kind == VALUE_INSTANCE && value.instance->owner == original)
        return eval_copy_instance(ev, value.instance);
    if (value.kind != VALUE_LIST || !value.list->has_instances)
        return value;
    Value *items = value_items(ev, value.list->count);
    for (int i = 0; i < value.list->count; i++)
        items[i] = copy_parts(ev, value.list->items[i], original);
    return value_list(ev, items, value.list->count);
}

Value eval_copy_instance(Evaluator *ev, const Instance *original) {
    const Construction *call = original->construction;
    if (!call)
        eval_fail(ev, "an imported file cannot be copied; import it again under another name");
    Location previous = eval_enter(ev, original->layer); // which bounds the depth of parts within parts
    eval_move(ev, previous);
    Given *given = NEW_ARRAY(ev->arena, Given, call->count);
    for (int i = 0; i < call->count; i++) {
        given[i] = call->given[i];
        given[i].value = copy_parts(ev, given[i].value, original);
    }
    Value copy = invoke(ev, call->layer, given, call->count);
    eval_leave(ev, previous);
    if (copy.instance->weight_count != original->weight_count)
        eval_fail(ev, "`%s` cannot be copied, since a name that it reads has changed", original->layer->text);
    for (int i = 0; i < original->weight_count; i++) {
        const Weight *model = &ev->weights.items[original->first_weight + i];
        Weight *weight = &ev->weights.items[copy.instance->first_weight + i];
        if (weight->state->type == model->state->type && shape_equal(&weight->state->shape, &model->state->shape))
            weight->initial = model->initial;
    }
    return copy;
}
