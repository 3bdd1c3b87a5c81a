#include "frontend/evaluator/sizes.h"

#include "frontend/evaluator/tensor.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SIZE_VARIABLES = 50 * 1000, MAX_FORMULA_BYTES = 2000, MAX_COMPARISON_DEPTH = 6 };

static Dim number_size(Evaluator *ev, const char *name, int64_t bound, bool is_masked) {
    Model *model = ev->model;
    FOR_EACH (known, model->declared_sizes) {
        if (known->name != name)
            continue;
        if (dim_at(known->size, 1) != bound || known->is_masked != is_masked)
            eval_fail(ev, "the size `%s` must be declared alike in training and in evaluation, and in each file", name);
        return known->size;
    }
    if (model->declared_sizes.count == DLC_MAX_DECLARED_SIZES)
        eval_fail(ev, "a program may declare %d sizes", DLC_MAX_DECLARED_SIZES);
    DeclaredSize declared = {name, size_declare(model->sizes, name, bound, is_masked), is_masked, ev->graph->origin.at};
    vec_push(model->arena, &model->declared_sizes, declared);
    return declared.size;
}

Value sizes_declare(Evaluator *ev, Scope *scope, const Syntax *statement) {
    eval_require_top_level(ev, scope, "size");
    if (strcmp(statement->text, "batch") == 0)
        eval_fail(ev, "`batch` is a size already, whose bound is the batch size");
    Argument bound = {eval_expression(ev, scope, statement->children.items[0]), "a size's bound"};
    bool is_masked = statement->children.items[1] != NULL;
    return value_dim(number_size(ev, statement->text, expect_int_in(ev, bound, 1, INT32_MAX), is_masked));
}

bool sizes_is_declared(const Model *model, Dim size) {
    FOR_EACH (declared, model->declared_sizes)
        if (dim_equal(declared->size, size))
            return true;
    return false;
}

bool sizes_may_fit(Dim a, Dim b) {
    if (dim_at_most(a, b))
        return true;
    return dim_can_add(a, b) && (dim_is_ragged(a) || dim_is_ragged(b)) && !dim_has_rows(a) && !dim_has_rows(b) &&
           !dim_at_most(dim_plus(b, 1), a);
}

void sizes_check_formula(Evaluator *ev, Dim size) {
    if (dim_formula_bytes(size) > MAX_FORMULA_BYTES)
        eval_fail(ev, "this size's formula has grown past %d characters; for arithmetic, convert it with i32()",
                  MAX_FORMULA_BYTES);
    if (size_table_describe(ev->model->sizes).variable_count > MAX_SIZE_VARIABLES)
        eval_fail(ev, "a program may work out %d different run-time sizes", MAX_SIZE_VARIABLES);
}

// Adds the declared sizes in x to the mask. False if x has anything but sizes and numbers.
static bool find_sizes(const Node *x, int depth, uint32_t *declared) {
    if (x->op == OP_SIZE)
        *declared |= dim_declared_sizes(x->attr.size);
    if (!x->operand_count)
        return x->op == OP_SIZE || x->op == OP_CONSTANT;
    for (int i = 0; i < x->operand_count; i++)
        if (depth == MAX_COMPARISON_DEPTH || x->shape.rank || !find_sizes(x->operands[i], depth + 1, declared))
            return false;
    return true;
}

const char *sizes_ranges_text(Evaluator *ev, const Node *x) {
    uint32_t declared = 0;
    if (!find_sizes(x, 0, &declared) || !declared)
        return NULL;
    Text text = {.arena = ev->arena};
    FOR_BITS (number, declared) {
        const DeclaredSize *size = &ev->model->declared_sizes.items[number];
        text_printf(&text, "%s`%s` may be anything from 1 to %" PRId64, text.length ? ", and " : "", size->name,
                    dim_at(size->size, 1));
    }
    return text_string(&text);
}

static bool some_input_has(const Model *model, Dim size) {
    FOR_EACH (input, model->inputs)
        for (int axis = 0; axis < input->shape.rank; axis++)
            if (dim_equal(input->shape.dims[axis], size))
                return true;
    return false;
}

void sizes_require_inputs(Evaluator *ev) {
    FOR_EACH (declared, ev->model->declared_sizes) {
        eval_move(ev, declared->at);
        if (!some_input_has(ev->model, declared->size))
            eval_fail(ev, "no input has an axis of size `%s`, so nothing gives it a value", declared->name);
    }
}

static int first_ragged_axis(const Node *input) {
    for (int axis = 1; axis < input->shape.rank; axis++)
        if (dim_is_ragged(input->shape.dims[axis]))
            return axis;
    return 0;
}

Value sizes_lengths(Evaluator *ev, Argument input, Argument axis) {
    const Node *given = expect_tensor(ev, input), *x = given->op == OP_JOIN ? given->operands[0] : given;
    if (x->op != OP_INPUT || !shape_is_ragged(&x->shape))
        expect_failed(ev, input, "an input that has a run-time size, as it was declared");
    int along = axis.value.kind == VALUE_NONE ? first_ragged_axis(x) : expect_axis(ev, axis, x, x->shape.rank);
    if (!dim_is_ragged(x->shape.dims[along]))
        eval_fail(ev, "axis %d of %s is no size that a `size` statement declares", along, tensor_text(ev, x));
    const Declaration *source = &ev->model->inputs.items[x->attr.index];
    const char *name = along == first_ragged_axis(x) ? arena_format(ev->arena, "lengths(%s)", source->name)
                                                     : arena_format(ev->arena, "lengths(%s, %d)", source->name, along);
    Declaration lengths = {eval_intern(ev, name), TYPE_I32, SHAPE(dim_batch()), source->at};
    DlcReader reader = {.kind = DLC_READER_LENGTHS, .measured_input = x->attr.index, .measured_axis = along - 1};
    Node *node = graph_leaf(ev->graph, OP_INPUT, TYPE_I32, lengths.shape, eval_number_input(ev, &lengths, &reader));
    return tensor_value(ev, given == x ? node : graph_unary(ev->graph, OP_JOIN, node));
}
