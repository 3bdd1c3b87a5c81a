// Applies a rule to each operation in turn. One that fails is noted, and the rest go on, so that all are listed at
// once.
#include "common/base/file.h"
#include "import/graph/constants.h"
#include "import/graph/translation.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>

enum { MAX_VIEW_DEPTH = 200 };

// Notes that the program is incomplete. The operation may be NULL.
PRINTF_LIKE(3) static void refuse(Translation *translation, const Operation *operation, const char *format, ...) {
    Program *program = translation->program;
    va_list arguments;
    va_start(arguments, format);
    const char *what = arena_vformat(program->arena, format, arguments);
    va_end(arguments);
    int number = 0;
    while (number < program->refusals.count && strcmp(program->refusals.items[number].what, what) != 0)
        number++;
    if (number == program->refusals.count)
        vec_push(program->arena, &program->refusals, (Refusal){.what = what});
    if (!operation)
        return;
    const ForeignFrame *frame = operation->frames.count ? &operation->frames.items[operation->frames.count - 1] : NULL;
    const char *place = frame ? frame->path : "the model itself";
    if (frame && frame->class_name)
        place = arena_format(program->arena, "%s (%s)", frame->path, frame->class_name);
    Refusal *refusal = &program->refusals.items[number];
    if (!refusal->places.count || strcmp(refusal->places.items[refusal->places.count - 1], place) != 0)
        vec_push(program->arena, &refusal->places, place);
}

// ---- Values ----

static ValueState *state_of(const Translation *translation, const ForeignValue *value) {
    return translation->aliases[value->number];
}

static Value apply_rule(Translation *translation, const Operation *operation, const Function *rule,
                        const Value *written);
static const Function *rule_for(Translation *translation, const Operation *operation, const char *suffix);

// None for a result that the rule does not give, such as a pool's indices.
static Value result_at(Value result, int position) {
    bool is_several =
        result.kind == VALUE_LIST && result.list->has_tensors && result.list->items[0].kind == VALUE_TENSOR;
    if (position >= (is_several ? result.list->count : 1))
        return value_none();
    return is_several ? result.list->items[position] : result;
}

static Value current_value(Translation *translation, ValueState *state) {
    if (state->view && state->writes != state->root->writes) {
        Value made = apply_rule(translation, state->view, rule_for(translation, state->view, ""), NULL);
        state->value = result_at(made, state->position);
        state->writes = state->root->writes;
    }
    return state->value;
}

// ONNX keeps shapes and axes in tensors. Those that are small constants count as numbers and lists.
static bool is_plain_constant(const Translation *translation, const Stored *stored) {
    return translation->graph->dialect == DIALECT_ONNX && stored->role == STORED_CONSTANT && stored->rank <= 1 &&
           constant_is_small(stored);
}

static Value read_value(Translation *translation, const ForeignValue *value) {
    ValueState *state = state_of(translation, value);
    if (state->is_known)
        return current_value(translation, state);
    if (is_plain_constant(translation, value->stored))
        return constant_value(&translation->tracer.ev, value->stored);
    return ports_stored_value(translation, value->stored, &state->member);
}

static Value argument_value(Translation *translation, const ForeignArgument *argument) {
    Evaluator *ev = &translation->tracer.ev;
    switch (argument->kind) {
    case GIVEN_NONE: return value_none();
    case GIVEN_BOOL: return value_bool(argument->integer);
    case GIVEN_INT: return value_int(argument->integer);
    case GIVEN_FLOAT: return value_float(argument->real);
    case GIVEN_STRING: return value_string(foreign_shown(translation->graph, argument->string));
    case GIVEN_VALUE: return read_value(translation, argument->value);
    case GIVEN_LIST: break;
    }
    Value *items = value_items(ev, argument->items.count);
    for (int i = 0; i < argument->items.count; i++)
        items[i] = argument_value(translation, &argument->items.items[i]);
    return value_list(ev, items, argument->items.count);
}

// The operation whose failure leaves one of these arguments unknown, or NULL.
static const Operation *failure_among(const Translation *translation, const ForeignArgument *arguments, int count) {
    const Operation *failure = NULL;
    for (int i = 0; i < count && !failure; i++) {
        const ValueState *state = arguments[i].kind == GIVEN_VALUE ? state_of(translation, arguments[i].value) : NULL;
        if (state)
            failure = state->failure ? state->failure : state->root->failure;
        else
            failure = failure_among(translation, arguments[i].items.items, arguments[i].items.count);
    }
    return failure;
}

// ---- Rules ----

static const Function *rule_for(Translation *translation, const Operation *operation, const char *suffix) {
    const Function *rule = NULL;
    for (int i = 0; i < COUNT_OF(operation->rules) && !rule; i++)
        if (operation->rules[i])
            rule = tracer_rule(&translation->tracer,
                               arena_format(translation->program->arena, "%s%s", operation->rules[i], suffix));
    return rule;
}

Value translation_call(Translation *translation, const char *name, const Value *values, int count) {
    return tracer_apply(&translation->tracer, tracer_rule(&translation->tracer, name), NULL, values, count);
}

static bool has_tensors(Value value) {
    return value.kind == VALUE_TENSOR || (value.kind == VALUE_LIST && value.list->has_tensors);
}

// A rule for ONNX takes tensors in the parameters that have a capital, and numbers or lists in the others.
static Value suit_parameter(Translation *translation, const Syntax *parameters, int position, Value value) {
    for (int i = 0; i < parameters->children.count && value.kind != VALUE_NONE; i++) {
        const Syntax *parameter = parameters->children.items[i];
        if (i == position || parameter->kind == SYNTAX_REST)
            return translation_call(translation, isupper((unsigned char)*parameter->text) ? "as_tensor" : "as_constant",
                                    (Value[]){value, value_string(parameter->text)}, 2);
    }
    return value;
}

static bool has_parameter(const Syntax *parameters, const char *name) {
    FOR_EACH (parameter, parameters->children)
        if (strcmp((*parameter)->text, name) == 0)
            return true;
    return false;
}

// The keyword by which the rule takes the argument, or NULL if it goes by position.
static const char *keyword_for(Translation *translation, const Syntax *parameters, int position, const char *keyword) {
    if (!keyword || has_parameter(parameters, keyword))
        return keyword;
    // ATen's `self` is the library's `input`, for the functions that are their own rules.
    if (position == 0 && strcmp(keyword, "self") == 0)
        return NULL;
    eval_fail(&translation->tracer.ev, "there is no rule for its argument `%s`",
              foreign_shown(translation->graph, keyword));
}

// `written`, unless it is NULL, goes to the rule as `src`.
static Value apply_rule(Translation *translation, const Operation *operation, const Function *rule,
                        const Value *written) {
    Evaluator *ev = &translation->tracer.ev;
    int count = operation->arguments.count;
    Value *values = value_items(ev, count + 1);
    const char **keywords = NEW_ARRAY(ev->arena, const char *, count + 1);
    bool is_all_plain = true;
    if (++ev->call_depth > MAX_VIEW_DEPTH)
        eval_fail(ev, "it writes through more than %d views", MAX_VIEW_DEPTH);
    for (int i = 0; i < count; i++) {
        values[i] = argument_value(translation, &operation->arguments.items[i]);
        is_all_plain &= !has_tensors(values[i]) || operation->arguments.items[i].keyword;
    }
    ev->call_depth--;
    const Function *plain_rule = is_all_plain ? rule_for(translation, operation, "_of_constants") : NULL;
    rule = plain_rule ? plain_rule : rule;
    const Syntax *parameters = rule->definition->children.items[0];
    for (int i = 0; i < count; i++) {
        const char *keyword = operation->arguments.items[i].keyword;
        if (!keyword && !plain_rule)
            values[i] = suit_parameter(translation, parameters, i, values[i]);
        keywords[i] = keyword_for(translation, parameters, i, keyword);
    }
    const ForeignValue *result = operation->results.count ? operation->results.items[0] : NULL;
    tracer_define(&translation->tracer, "result_type",
                  result && result->type ? value_string(type_name(type_standing_for(result->type))) : value_none());
    tracer_define(&translation->tracer, "result_count", value_int(operation->results.count));
    if (written) {
        keywords[count] = "src";
        values[count++] = *written;
    }
    return tracer_apply(&translation->tracer, rule, keywords, values, count);
}

// ---- Results ----

// Gives a result the type that the file says, and checks its shape, so that a rule's mistake is an error.
static Value conform(Translation *translation, const ForeignValue *expected, Value result) {
    Evaluator *ev = &translation->tracer.ev;
    if (!expected->type || (result.kind != VALUE_TENSOR && translation->graph->dialect == DIALECT_ONNX))
        return result;
    Type type = type_standing_for(expected->type);
    result = translation_call(translation, "conformed",
                              (Value[]){result, value_string(type_name(type)), value_string(expected->type->dtype)}, 3);
    const Shape *shape = &result.tensor->shape;
    bool fits = expected->rank < 0 || expected->rank == shape->rank;
    for (int axis = 0; fits && axis < expected->rank; axis++) {
        Dim size = shape->dims[axis];
        if (!expected->axes[axis].symbol && !dim_is_ragged(size) &&
            !(dim_has_rows(size) && translation->guess.rows == ROWS_DYNAMIC))
            fits = dim_at(size, MAX(translation->program->example_rows, 1)) == expected->axes[axis].size;
    }
    if (!fits)
        eval_fail(ev, "its rule gives %s, which is not the shape that the file says", value_describe(ev, result));
    return result;
}

// Puts a new value in a tensor's place, and so in that of each tensor of which it is a view.
static void write_through(Translation *translation, ValueState *state, Value value) {
    for (; state->view; state = state->base) {
        const Function *rule = rule_for(translation, state->view, "_written");
        if (!rule || state->view->results.count > 1) {
            // Nothing is lost unless the base is read again.
            state->root->failure = translation->tracer.operation;
            return;
        }
        value = apply_rule(translation, state->view, rule, &value);
    }
    state->value = value;
    state->is_known = true;
    state->writes++;
}

static void bind_results(Translation *translation, const Operation *operation, Value result) {
    const ForeignValue *first = operation->arguments.count ? operation->arguments.items[0].value : NULL;
    ValueState *base = first && operation->aliasing != RESULT_IS_NEW ? state_of(translation, first) : NULL;
    for (int i = 0; i < operation->results.count; i++) {
        const ForeignValue *expected = operation->results.items[i];
        if (!expected)
            continue;
        ValueState *state = state_of(translation, expected);
        if (result_at(result, i).kind == VALUE_NONE) {
            refuse(translation, operation, "%s: its result number %d has no rule", operation->name, i + 1);
            state->failure = operation;
            continue;
        }
        state->value = conform(translation, expected, result_at(result, i));
        state->is_known = true;
        if (base && operation->aliasing == RESULT_IS_VIEW)
            *state = (ValueState){.value = state->value,
                                  .is_known = true,
                                  .view = operation,
                                  .position = i,
                                  .base = base,
                                  .root = base->root,
                                  .writes = base->root->writes};
        if (base && operation->aliasing == RESULT_IS_WRITTEN) {
            write_through(translation, base, state->value);
            if (!base->root->failure) // it is the same tensor as its argument from now on
                translation->aliases[expected->number] = base;
        }
    }
}

static void leave_unknown(Translation *translation, const Operation *operation, const Operation *failure) {
    FOR_EACH (result, operation->results)
        if (*result)
            state_of(translation, *result)->failure = failure;
    const ForeignValue *first = operation->arguments.count ? operation->arguments.items[0].value : NULL;
    if (first && (operation->aliasing == RESULT_IS_WRITTEN || !operation->results.count))
        state_of(translation, first)->root->failure = failure;
}

// Runs a part of the translation. Gives NULL, or why that failed.
static const char *attempt(Translation *translation, void (*run)(Translation *translation)) {
    Evaluator *ev = &translation->tracer.ev;
    jmp_buf on_error;
    ev->on_error = &on_error;
    eval_start_afresh(ev);
    translation->tracer.evaluated.count = 0;
    if (setjmp(on_error))
        return ev->failure;
    run(translation);
    return NULL;
}

static void run_operation(Translation *translation) {
    const Operation *operation = translation->tracer.operation;
    bind_results(translation, operation,
                 apply_rule(translation, operation, rule_for(translation, operation, ""), NULL));
}

// Both branches have been translated, and it is no matter if the other one failed.
static void choose_branch(Translation *translation) {
    const Operation *operation = translation->tracer.operation;
    Value condition = argument_value(translation, operation->arguments.items);
    Value truth = tracer_apply(&translation->tracer, rule_for(translation, operation, ""), NULL, &condition, 1);
    const ForeignArgument *branch = &operation->arguments.items[truth.integer ? 1 : 2];
    for (int i = 0; i < operation->results.count; i++)
        if (operation->results.items[i])
            translation->aliases[operation->results.items[i]->number] =
                state_of(translation, branch->items.items[i].value);
}

static void translate_operation(Translation *translation, const Operation *operation) {
    bool chooses = operation->aliasing == RESULT_IS_CHOSEN;
    const Operation *failure =
        failure_among(translation, operation->arguments.items, chooses ? 1 : operation->arguments.count);
    translation->tracer.operation = operation;
    bool has_rule = rule_for(translation, operation, "");
    const char *why = has_rule && !failure ? attempt(translation, chooses ? choose_branch : run_operation) : NULL;
    if (!has_rule) {
        translation->program->lacks_rules = true;
        refuse(translation, operation, "%s", operation->name);
    } else if (why) {
        refuse(translation, operation, "%s: %s", operation->name, why);
    }
    if (!has_rule || why)
        failure = operation;
    if (failure)
        leave_unknown(translation, operation, failure);
    translation->tracer.operation = NULL;
}

// ---- Graphs ----

static void begin_graph(Translation *translation) {
    ports_bind_inputs(translation);
    ports_bind_stored(translation);
}

// A buffer that training changes is set at the end of the call that changed it last.
static void add_updates(Translation *translation) {
    Program *program = translation->program;
    FOR_EACH (value, translation->graph->values) {
        const ValueState *state = state_of(translation, *value);
        if (state != &translation->states[(*value)->number] || !state->member || !state->writes ||
            has_suffix(state->member->stored->name, "num_batches_tracked"))
            continue;
        Member *member = state->member;
        Term *latest = tracer_term(&translation->tracer, state->value);
        bool can_update = member->stored->role == STORED_BUFFER && translation->graph->is_training && !state->failure &&
                          latest->call && latest->call->module == member->owner && !member->owner->constructor &&
                          program->rows != ROWS_ONE_BY_ONE;
        if (!can_update) {
            program_warn(program, "the model changes %s as it runs; the program keeps its stored value",
                         member->stored->name);
            continue;
        }
        Term *update = term_create(program, TERM_UPDATE, NULL, value_none());
        update->member = member;
        update->call = latest->call;
        vec_push(program->arena, &update->operands, (Operand){.term = latest});
        translation->changes_buffers = true;
    }
}

static void end_graph(Translation *translation) {
    Program *program = translation->program;
    Terms *results = translation->graph == program->graph ? &program->results : &program->training_results;
    FOR_EACH (output, translation->graph->outputs) {
        ForeignArgument argument = {.kind = GIVEN_VALUE, .value = output->value};
        const Operation *failure = failure_among(translation, &argument, 1);
        translation->is_complete &= !failure;
        if (failure && !program->refusals.count)
            refuse(translation, failure, "%s: it writes through a kind of view that has no rule", failure->name);
        if (failure)
            continue;
        Value value = translation_call(translation, "as_tensor", (Value[]){read_value(translation, output->value)}, 1);
        vec_push(program->arena, results, tracer_term(&translation->tracer, value));
        if (translation->graph == program->graph)
            ports_add_output(translation, output->name, results->items[results->count - 1]);
    }
    add_updates(translation);
}

// Gives the call of the model itself.
static Call *translate_graph(Translation *translation, const ForeignGraph *graph, bool is_training) {
    Program *program = translation->program;
    Call *forward = translation->tracer.call = NEW(program->arena, Call);
    forward->module = program->model;
    translation->graph = graph;
    translation->states = NEW_ARRAY(program->arena, ValueState, graph->values.count);
    translation->aliases = NEW_ARRAY(program->arena, ValueState *, graph->values.count);
    for (int i = 0; i < graph->values.count; i++)
        translation->states[i].root = translation->aliases[i] = &translation->states[i];
    tracer_define(&translation->tracer, "is_training_graph", value_bool(is_training));
    const char *why = attempt(translation, begin_graph);
    for (int i = 0; !why && i < graph->operations.count; i++)
        translate_operation(translation, graph->operations.items[i]);
    why = why ? why : attempt(translation, end_graph);
    if (why)
        refuse(translation, NULL, "%s", why);
    translation->is_complete &= !why;
    return forward;
}

// One graph serves for both where they differ only in what follows `training` by itself, as dropout does.
static void merge_modes(Translation *translation) {
    Program *program = translation->program;
    if (program->training_results.count != program->results.count) {
        refuse(translation, NULL, "the graphs for training and for evaluation have different outputs");
        translation->is_complete = false;
        return;
    }
    for (int i = 0; i < program->results.count; i++)
        if (program->results.items[i]->digest != program->training_results.items[i]->digest)
            return;
    program->forward = program->training_forward;
    program->results = program->training_results;
    program->training_forward = NULL;
    program->training_results.count = 0;
}

Program *translate(Arena *arena, const Library *library, const ForeignGraph *graph, const ForeignGraph *training,
                   Guess guess) {
    Program *program = NEW(arena, Program);
    *program =
        (Program){.arena = arena, .graph = graph, .rows = guess.rows, .example_rows = foreign_example_rows(graph)};
    program->model = NEW(arena, Module);
    program->model->name = program->model->path = "";
    Translation *translation = NEW(arena, Translation);
    *translation = (Translation){.program = program, .guess = guess, .is_complete = true};
    Tracer *tracer = &translation->tracer;
    tracer_begin(tracer, program, library);
    tracer_define(tracer, "example_rows",
                  guess.rows == ROWS_RESTORED ? value_int(program->example_rows) : value_none());
    tracer_define(tracer, "runs_in_loop", value_bool(guess.rows == ROWS_ONE_BY_ONE));
    tracer_define(tracer, "opset", value_int(graph->version));
    program->forward = translate_graph(translation, graph, graph->is_training && !training);
    if (training && translation->is_complete)
        program->training_forward = translate_graph(translation, training, true);
    if (training && translation->is_complete)
        merge_modes(translation);
    if (translation->changes_buffers && !training)
        program_warn(program, "the model changes buffers in training, and the program's evaluation computes as that "
                              "does; give both graphs, with --training-graph");
    if (translation->is_complete) { // what failed is of no use to any output
        program->refusals.count = 0;
        program->lacks_rules = false;
    }
    return program;
}
