// Statements that add to the model's interface: constants, flags, sizes, inputs, outputs and weights.
#include "frontend/imports.h"
#include "frontend/reader.h"
#include "frontend/sizes.h"
#include "frontend/slips/slips.h"
#include "frontend/tensor.h"
#include "frontend/weights.h"

#include <math.h>
#include <string.h>

void eval_require_top_level(Evaluator *ev, const Scope *scope, const char *what) {
    if (scope->kind != SCOPE_TOP)
        eval_fail(ev, "`%s` belongs at the top level", what);
}

// A function of the library is no operand, so with `are_operands` the `view` of `view.txt` counts as unknown.
static bool names_resolve(const Scope *scope, const Syntax *expression, bool are_operands) {
    if (!expression)
        return true;
    if (expression->kind == SYNTAX_NAME) {
        const Scope *bound_in = scope_resolve(scope, expression->text);
        bool is_library_function =
            bound_in && bound_in->in_library && scope_find(bound_in, expression->text)->value.kind == VALUE_FUNCTION;
        return bound_in && !(are_operands && is_library_function);
    }
    FOR_EACH (child, expression->children)
        if (!names_resolve(scope, *child, true))
            return false;
    return true;
}

static bool has_string(const Syntax *tree, const char *text) {
    if (!tree)
        return false;
    FOR_EACH (child, tree->children)
        if (has_string(*child, text))
            return true;
    return tree->kind == SYNTAX_STRING && tree->text == text;
}

// Whether one name after -D is meant as a string. A program that has the word in quotes still gets it when the library
// gains that name.
static bool is_meant_as_word(const Evaluator *ev, const Scope *scope, const char *name, Value standard) {
    if (standard.kind != VALUE_NONE || scope_resolve(scope, name) != ev->library)
        return standard.kind == VALUE_STRING;
    FOR_EACH (source, ev->sources->files)
        if (has_string((*source)->tree, name))
            return true;
    return false;
}

// `-D act=relu` gives the function or the word, whichever the constant's own value is. `-D file=a/b.txt` gives a word.
static Value defined_value(Evaluator *ev, Scope *scope, const Define *define, Value standard) {
    const Syntax *expression = define->expression;
    bool bare = !strpbrk(define->text, " \t\n\"()[],");
    bool word_expected =
        expression && expression->kind == SYNTAX_NAME && is_meant_as_word(ev, scope, expression->text, standard);
    if (bare && (!expression || word_expected || !names_resolve(scope, expression, false)))
        return value_string(define->text);
    if (!expression)
        eval_fail(ev, "-D %s=%s: the value is neither an expression nor one word", define->name, define->text);
    return eval_expression(ev, scope, expression);
}

static Value declare_const(Evaluator *ev, Scope *scope, const Syntax *statement) {
    Value value = imports_declared_value(ev, scope, statement);
    const char *name = imports_full_name(ev, scope, statement->text);
    FOR_EACH (define, ev->sources->defines)
        if (define->name == name) {
            define->used = true;
            value = defined_value(ev, scope, define, value);
        }
    return value;
}

// The number of the model's flag, which the other run may have declared already.
static int number_flag(Evaluator *ev, Flag flag) {
    eval_spend(ev, ev->model->flags.count);
    FOR_EACH (known, ev->model->flags)
        if (known->name == flag.name) {
            if (known->value != flag.value)
                eval_fail(ev, "the flag `%s` must have one value in training and in evaluation", flag.name);
            return (int)(known - ev->model->flags.items);
        }
    vec_push(ev->model->arena, &ev->model->flags, flag);
    return ev->model->flags.count - 1;
}

static Value declare_flag(Evaluator *ev, Scope *scope, const Syntax *statement) {
    Argument given = {imports_declared_value(ev, scope, statement), "a flag's value"};
    Flag flag = {imports_full_name(ev, scope, statement->text), expect_number(ev, given)};
    if (isnan(flag.value))
        expect_failed(ev, given, "a number");
    Node *node = graph_leaf(ev->graph, OP_FLAG, TYPE_F32, SHAPE_SCALAR, number_flag(ev, flag));
    return tensor_value(ev, node);
}

// A `const`, a `flag` or a `size` has the value of the first declaration with its name.
static Value declare_once(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const char *name = imports_full_name(ev, scope, statement->text);
    if (ev->metric)
        eval_fail(ev, "a metric cannot declare constants or flags");
    const Value *first = map_get(&ev->constants, name, strlen(name));
    if (first)
        return *first;
    Value value = statement->kind == SYNTAX_CONST  ? declare_const(ev, scope, statement)
                  : statement->kind == SYNTAX_FLAG ? declare_flag(ev, scope, statement)
                                                   : sizes_declare(ev, scope, statement);
    *map_slot(ev->arena, &ev->constants, name, strlen(name)) = arena_copy(ev->arena, &value, sizeof value);
    return value;
}

static Declaration read_declaration(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const Syntax *type = statement->children.items[0];
    Declaration declaration = {.name = statement->text, .at = ev->graph->origin.at};
    Location previous = eval_move(ev, type->at);
    if (!tensor_type_named(type->text, &declaration.type))
        eval_fail(ev, "`%s` is not a type; there are f32, i32, u8 and bool", type->text);
    Value *sizes = value_items(ev, type->children.count);
    for (int i = 0; i < type->children.count; i++)
        sizes[i] = eval_expression(ev, scope, type->children.items[i]);
    declaration.shape = expect_shape(ev, (Argument){value_list(ev, sizes, type->children.count), "a shape"});
    ev->graph->origin.at = previous;
    return declaration;
}

static void require_rows(Evaluator *ev, const char *what, const Shape *shape) {
    if (!shape->rank || !dim_equal(shape->dims[0], dim_batch()) || shape_batch_power(shape) != 1)
        eval_fail(ev, "%s's shape must be `batch` and then sizes without it, not %s", what,
                  shape_text(ev->arena, shape));
}

int eval_number_input(Evaluator *ev, const Declaration *input, const DlcReader *reader) {
    eval_spend(ev, ev->model->inputs.count);
    FOR_EACH (known, ev->model->inputs)
        if (known->name == input->name) {
            int number = (int)(known - ev->model->inputs.items);
            if (known->type != input->type || !shape_equal(&known->shape, &input->shape) ||
                !reader_equal(&ev->model->readers.items[number], reader))
                eval_fail(ev, "the input `%s` must be declared alike in training and in evaluation, and in each file",
                          input->name);
            return number;
        }
    vec_push(ev->model->arena, &ev->model->inputs, *input);
    vec_push(ev->model->arena, &ev->model->readers, *reader);
    return ev->model->inputs.count - 1;
}

static Value declare_input(Evaluator *ev, Scope *scope, const Syntax *statement) {
    eval_require_top_level(ev, scope, "input");
    Declaration input = read_declaration(ev, scope, statement);
    require_rows(ev, "an input", &input.shape);
    for (int axis = 1; axis < input.shape.rank; axis++)
        if (dim_is_ragged(input.shape.dims[axis]) && !sizes_is_declared(ev->model, input.shape.dims[axis]))
            eval_fail(ev, "an input's axis must be a constant or a declared size itself, not %s",
                      dim_text(ev->arena, input.shape.dims[axis]));
    const Syntax *given = statement->children.items[1];
    DlcReader reader = reader_describe(ev, given ? eval_expression(ev, scope, given) : value_none(), &input);
    const char *full_name = imports_full_name(ev, scope, input.name);
    void **declared = map_slot(ev->arena, &ev->inputs, full_name, strlen(full_name));
    if (*declared)
        eval_fail(ev, "there is already an input named `%s`", input.name);
    *declared = scope;
    return tensor_value(
        ev, graph_leaf(ev->graph, OP_INPUT, input.type, input.shape, eval_number_input(ev, &input, &reader)));
}

// False if there is none of that name.
static bool withdraw_output(Evaluator *ev, const char *name) {
    int before = ev->outputs.count, kept = 0;
    eval_spend(ev, before);
    FOR_EACH (output, ev->outputs)
        if (output->name != name)
            ev->outputs.items[kept++] = *output;
    ev->outputs.count = kept;
    return kept < before;
}

static Value declare_output(Evaluator *ev, Scope *scope, const Syntax *statement) {
    eval_require_top_level(ev, scope, "output");
    Value value = eval_expression(ev, scope, statement->children.items[0]);
    if (ev->evaluation || scope != ev->top) // an import's output is only a member
        return value;
    if (value.kind == VALUE_NONE && withdraw_output(ev, statement->text))
        return value;
    NamedTensor output = {statement->text, statement->at, expect_tensor(ev, (Argument){value, "an output"})};
    require_rows(ev, "an output", &output.node->shape);
    eval_spend(ev, ev->outputs.count);
    FOR_EACH (earlier, ev->outputs)
        if (earlier->name == output.name) {
            *earlier = output;
            return value;
        }
    vec_push(ev->arena, &ev->outputs, output);
    return value;
}

static void declare_weight(Evaluator *ev, Scope *scope, const Syntax *statement) {
    Declaration tensor = read_declaration(ev, scope, statement);
    Value initial = eval_expression(ev, scope, statement->children.items[1]);
    weight_declare(ev, scope, &tensor, initial, statement->kind == SYNTAX_BUFFER);
}

static void update_buffer(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const Scope *bound_in = scope_resolve(scope, statement->text);
    Binding *binding = bound_in ? scope_find(bound_in, statement->text) : NULL;
    if (!binding || !binding->buffer)
        eval_fail(ev, "`:=` sets a buffer, and `%s` is not one", statement->text);
    int number = binding->buffer - 1;
    slips_see_update(ev, &ev->weights.items[number]);
    if (!ev->training)
        return;
    Value value = eval_expression(ev, scope, statement->children.items[0]);
    Weight *buffer = &ev->weights.items[number];
    Node *latest = tensor_assign(ev, value, buffer->key, buffer->state->type, &buffer->state->shape);
    buffer->latest = latest->type == TYPE_F32 ? graph_unary(ev->graph, OP_DETACH, latest) : latest;
    binding->value = tensor_value(ev, buffer->latest);
}

void eval_declaration(Evaluator *ev, Scope *scope, const Syntax *statement) {
    switch (statement->kind) {
    case SYNTAX_CONST:
    case SYNTAX_SIZE:
    case SYNTAX_FLAG: eval_bind(ev, scope, statement->text, declare_once(ev, scope, statement)); break;
    case SYNTAX_INPUT: eval_bind(ev, scope, statement->text, declare_input(ev, scope, statement)); break;
    case SYNTAX_OUTPUT: eval_bind(ev, scope, statement->text, declare_output(ev, scope, statement)); break;
    case SYNTAX_UPDATE: update_buffer(ev, scope, statement); break;
    default: declare_weight(ev, scope, statement);
    }
}
