// Library functions that are given the wrong thing, mostly from habits of PyTorch, Keras and Python.
#include "frontend/evaluator/tensor.h"
#include "frontend/slips/findings.h"

#include <string.h>

static bool is(const char *name, const char *wanted) {
    return strcmp(name, wanted) == 0;
}

static Value argument(Evaluator *ev, const Scope *arguments, const char *name) {
    const Binding *binding = scope_find(arguments, eval_intern(ev, name));
    return binding ? binding->value : value_none();
}

static bool is_constant(const Node *node) {
    return view_base(node)->op == OP_CONSTANT;
}

// The op that computed x's elements, before they were moved about, converted, shifted, masked or clamped. Scaling is
// another matter: `30 * sigmoid(x)` makes sound logits.
static const Node *producer(Evaluator *ev, const Node *x) {
    for (;;) {
        eval_spend(ev, 1);
        if (op_class(x->op) == CLASS_VIEW || x->op == OP_JOIN || x->op == OP_DETACH || x->op == OP_CAST ||
            x->op == OP_CONCAT)
            x = x->operands[0];
        else if ((x->op == OP_ADD || x->op == OP_SUB) && is_constant(x->operands[0]) != is_constant(x->operands[1]))
            x = x->operands[is_constant(x->operands[0]) ? 1 : 0];
        else if (x->op == OP_SELECT && is_constant(x->operands[1]) != is_constant(x->operands[2]))
            x = x->operands[is_constant(x->operands[1]) ? 2 : 1];
        else
            return x;
    }
}

// cross_entropy(log_softmax(x)) passes: it equals cross_entropy(x), and stands for PyTorch's nll_loss.
static void check_logits(Evaluator *ev, const char *loss, const Node *input) {
    Op op = producer(ev, input)->op;
    if (op == OP_SOFTMAX || op == OP_SIGMOID || (op == OP_LOG_SOFTMAX && !is(loss, "cross_entropy")))
        slips_warn(ev, ev->graph->origin.at,
                   "%s takes logits and applies its own %s, but this input has been through %s() already; "
                   "pass the values from before that",
                   loss, is(loss, "cross_entropy") ? "softmax" : "sigmoid", op_name(op));
}

static void check_order(Evaluator *ev, const char *loss, const Node *input, Value target) {
    if (producer(ev, input)->op == OP_INPUT && target.kind == VALUE_TENSOR &&
        slips_ancestry(ev, target.tensor) == (FROM_INPUTS | FROM_WEIGHTS))
        slips_warn(ev, ev->graph->origin.at,
                   "%s takes the logits first and the target second, but here the first is data and the second "
                   "comes from the model; swap them",
                   loss);
}

// Whether `dim` is the second axis of an x of [batch, 1].
static bool is_lone_column(const Node *x, Value dim) {
    return x->shape.rank == 2 && node_has_rows(x) && dim_is(x->shape.dims[1], 1) && dim.kind == VALUE_INT &&
           (dim.integer == 1 || dim.integer == -1);
}

static void check_several_classes(Evaluator *ev, const char *function, const Node *x, Value dim, const char *cure) {
    if (is_lone_column(x, dim) && !slips_in_loop(ev))
        slips_warn(ev, ev->graph->origin.at, "%s over the one column of %s is the same whatever it holds; %s", function,
                   tensor_text(ev, x), cure);
}

// Whether `op` gave x, and along `dim` if it works along an axis.
static bool repeats(const Node *x, Op op, Value dim) {
    x = slips_unjoined(x);
    if (x->op != op)
        return false;
    if (op == OP_SIGMOID)
        return true;
    int64_t rank = x->shape.rank;
    bool is_axis = dim.kind == VALUE_INT && dim.integer >= -rank && dim.integer < rank;
    return is_axis && x->attr.axes == BIT((dim.integer + rank) % rank);
}

static void check_not_twice(Evaluator *ev, const char *function, const Node *x, Value dim) {
    bool twice = is(function, "sigmoid")
                     ? repeats(x, OP_SIGMOID, dim)
                     : repeats(x, OP_SOFTMAX, dim) || (is(function, "log_softmax") && repeats(x, OP_LOG_SOFTMAX, dim));
    if (twice && !slips_in_loop(ev))
        slips_warn(ev, ev->graph->origin.at,
                   "the input of this %s() has been through %s() already; pass the values from before that", function,
                   op_name(slips_unjoined(x)->op));
}

// The MAX or MIN that gave x, or NULL.
static const Node *extremum_of(const Node *x) {
    x = slips_unjoined(x);
    x = x->op == OP_RESHAPE ? x->operands[0] : x;
    return x->op == OP_MAX || x->op == OP_MIN ? x : NULL;
}

// In `mean(max(1 - margin, 0))`, the 0 is an axis, and leaves nothing to take the mean of.
static void check_something_to_reduce(Evaluator *ev, const char *function, const Node *x) {
    const Node *extremum = extremum_of(x);
    if (extremum && node_has_rows(extremum->operands[0]) && dim_is(shape_elements(&x->shape), 1))
        slips_warn(ev, ev->graph->origin.at,
                   "this is the %s of one number, since %s() has reduced the whole batch: a number as its second "
                   "argument is an axis; %s() compares element by element",
                   function, op_name(extremum->op), extremum->op == OP_MAX ? "maximum" : "minimum");
}

void slips_see_call(Evaluator *ev, const char *function, const Scope *arguments) {
    Value input = argument(ev, arguments, "input"), dim = argument(ev, arguments, "dim");
    if (input.kind != VALUE_TENSOR)
        return;
    const Node *x = input.tensor;
    if (is(function, "cross_entropy") || is(function, "binary_cross_entropy_with_logits")) {
        check_logits(ev, function, x);
        check_order(ev, function, x, argument(ev, arguments, "target"));
    }
    if (is(function, "cross_entropy"))
        check_several_classes(ev, function, x, value_int(1), "for one logit, use binary_cross_entropy_with_logits()");
    if (is(function, "softmax") || is(function, "log_softmax"))
        check_several_classes(ev, function, x, dim, "for one logit, use sigmoid()");
    if (is(function, "argmax"))
        check_several_classes(ev, function, x, dim, "for one logit, compare it with 0");
    if (is(function, "softmax") || is(function, "log_softmax") || is(function, "sigmoid"))
        check_not_twice(ev, function, x, dim);
    if (is(function, "mean") || is(function, "sum"))
        check_something_to_reduce(ev, function, x);
}

// `x.max(1)[0]`: PyTorch's max gives values and indices, and this one gives the values.
void slips_see_subscript(Evaluator *ev, const Syntax *index, const Node *x) {
    const Syntax *object = index->children.items[0], *subscript = index->children.items[1];
    if (!index->at.file || index->children.count != 2 || subscript->kind != SYNTAX_INT || subscript->integer > 1)
        return;
    const Node *extremum = extremum_of(x);
    if (!extremum || !x->shape.rank)
        return;
    bool takes_row = dim_has_rows(x->shape.dims[0]);
    const char *name = op_name(extremum->op);
    const Syntax *callee = object->kind == SYNTAX_CALL ? object->children.items[0] : NULL;
    bool follows_call = callee && callee->text && is(callee->text, name);
    if (takes_row || follows_call)
        slips_warn(ev, ev->graph->origin.at,
                   "%s() gives the values alone, not PyTorch's pair, so this subscript takes %s of %s; "
                   "drop it for the values, or use arg%s() for the indices",
                   name, takes_row ? "one row from the batch" : "one item", tensor_text(ev, x), name);
}

const char *slips_hint_for_unpacking(Value value) {
    const Node *extremum = value.kind == VALUE_TENSOR ? extremum_of(value.tensor) : NULL;
    if (!extremum)
        return "";
    return extremum->op == OP_MAX ? "; max() gives the values alone, and argmax() the indices"
                                  : "; min() gives the values alone, and argmin() the indices";
}
