// Statements that add to the model's interface: constants, flags, sizes, inputs, outputs and weights.
#include "frontend/evaluator/defines.h"
#include "frontend/evaluator/imports.h"
#include "frontend/evaluator/reader.h"
#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/tensor.h"
#include "frontend/evaluator/weights.h"

#include <math.h>

void eval_require_top_level(Evaluator *ev, const Scope *scope, const char *what) {
    if (scope->kind != SCOPE_TOP)
        eval_fail(ev, "`%s` belongs at the top level", what);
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

static Value first_value(Evaluator *ev, Scope *scope, const Syntax *statement, const char *full_name) {
    if (statement->kind == SYNTAX_FLAG)
        return declare_flag(ev, scope, statement);
    if (statement->kind == SYNTAX_SIZE)
        return sizes_declare(ev, scope, statement);
    return defines_value(ev, scope, full_name, imports_declared_value(ev, scope, statement));
}

// A `const`, a `flag` or a `size` has the value of the first declaration with its name.
static Value declare_once(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const char *name = imports_full_name(ev, scope, statement->text);
    if (ev->metric)
        eval_fail(ev, "a metric cannot declare constants or flags");
    const Value *first = map_get_text(&ev->constants, name);
    if (first)
        return *first;
    Value value = first_value(ev, scope, statement, name);
    *map_slot_text(ev->arena, &ev->constants, name) = arena_copy(ev->arena, &value, sizeof value);
    return value;
}

static Declaration read_declaration(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const Syntax *type = statement->children.items[0];
    Declaration declaration = {.name = statement->text, .at = ev->graph->origin.at};
    Location previous = eval_move(ev, type->at);
    if (!tensor_type_named(type->text, &declaration.type))
        eval_fail(ev, "`%s` is not a type; there are %s", type->text, tensor_type_names(ev));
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
    void **declared = map_slot_text(ev->arena, &ev->inputs, full_name);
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
    if (!binding || !binding->is_buffer)
        eval_fail(ev, "`:=` sets a buffer, and `%s` is not one", statement->text);
    int number = binding->buffer;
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
    case SYNTAX_PARAM:
    case SYNTAX_BUFFER: declare_weight(ev, scope, statement); break;
    default: INTERNAL_ERROR("a statement of kind %d declares nothing", statement->kind);
    }
}
