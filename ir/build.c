#include "ir/build.h"

#include "common/macros.h"
#include "ir/inspect.h"
#include "ir/scalar.h"

#include <math.h>

static Node *make(Graph *graph, Op op, Type type, Shape shape, Attributes attr, Node *const *operands, int count) {
    Node proposed = {
        .op = op, .type = type, .operand_count = count, .operands = (Node **)operands, .shape = shape, .attr = attr};
    const char *flaw = node_flaw(&proposed);
    if (flaw)
        INTERNAL_ERROR("cannot make %s: %s%s at line %d: %s", op_name(op), type_name(type),
                       shape_text(graph->arena, &shape), graph->origin.at.line, flaw);
    return graph_add(graph, &proposed);
}

#define OPERANDS(...) (Node *[]){__VA_ARGS__}, COUNT_OF(((Node *[]){__VA_ARGS__}))
#define NO_ATTRIBUTES ((Attributes){0})

// ---- Leaves ----

// The value of `type` that stands for the number, so that equal constants have equal bytes.
static double representable(Type type, double number) {
    if (isnan(number))
        return type_is_float(type) ? NAN : type == TYPE_BOOL;
    if (type == TYPE_BOOL || type_is_float(type))
        return scalar_cast(type, TYPE_F64, number);
    return trunc(number) + 0.0; // the sum turns -0 into 0
}

Node *graph_constant(Graph *graph, Type type, Shape shape, double number) {
    return make(graph, OP_CONSTANT, type, shape, (Attributes){.number = representable(type, number)}, NULL, 0);
}

Node *graph_constant_like(Graph *graph, const Node *like, double number) {
    return graph_constant(graph, like->type, like->shape, number);
}

Node *graph_literal(Graph *graph, Type type, Shape shape, const void *data) {
    return make(graph, OP_LITERAL, type, shape, (Attributes){.data = data}, NULL, 0);
}

Node *graph_leaf(Graph *graph, Op op, Type type, Shape shape, int index) {
    return make(graph, op, type, shape, (Attributes){.index = index}, NULL, 0);
}

Node *graph_control(Graph *graph, DlcControl which) {
    return graph_leaf(graph, OP_CONTROL, TYPE_I32, SHAPE_SCALAR, which);
}

Node *graph_random(Graph *graph, Type type, Shape shape, int call) {
    return make(graph, OP_RANDOM, type, shape, (Attributes){.call = call}, NULL, 0);
}

Node *graph_size(Graph *graph, Type type, Dim size) {
    if (dim_is_static(size))
        return graph_constant(graph, type, SHAPE_SCALAR, (double)dim_constant(size));
    return make(graph, OP_SIZE, type, SHAPE_SCALAR, (Attributes){.size = size}, NULL, 0);
}

Node *graph_iota(Graph *graph, Type type, Dim length) {
    return make(graph, OP_IOTA, type, SHAPE(length), NO_ATTRIBUTES, NULL, 0);
}

// ---- Elementwise ----

static Node *make_broadcasting(Graph *graph, Op op, Type type, Attributes attr, Node **operands, int count) {
    Shape shape = operands[0]->shape;
    for (int i = 1; i < count; i++)
        if (!shape_broadcast(&shape, &operands[i]->shape, &shape))
            INTERNAL_ERROR("%s of %s and %s at line %d", op_name(op), shape_text(graph->arena, &shape),
                           shape_text(graph->arena, &operands[i]->shape), graph->origin.at.line);
    for (int i = 0; i < count; i++)
        operands[i] = graph_broadcast(graph, operands[i], shape);
    return make(graph, op, type, shape, attr, operands, count);
}

Node *graph_cast(Graph *graph, Node *x, Type type) {
    return x->type == type ? x : make(graph, OP_CAST, type, x->shape, NO_ATTRIBUTES, OPERANDS(x));
}

Node *graph_unary(Graph *graph, Op op, Node *x) {
    return make(graph, op, x->type, x->shape, NO_ATTRIBUTES, OPERANDS(x));
}

Node *graph_binary(Graph *graph, Op op, Node *a, Node *b) {
    Type type = op_types(op) == TYPES_TEST ? TYPE_BOOL : a->type;
    return make_broadcasting(graph, op, type, NO_ATTRIBUTES, OPERANDS(a, b));
}

Node *graph_binary_number(Graph *graph, Op op, Node *a, double number) {
    return graph_binary(graph, op, a, graph_constant_like(graph, a, number));
}

Node *graph_select(Graph *graph, Node *condition, Node *if_true, Node *if_false) {
    return make_broadcasting(graph, OP_SELECT, if_true->type, NO_ATTRIBUTES, OPERANDS(condition, if_true, if_false));
}

Node *graph_only_where(Graph *graph, Node *condition, Node *x) {
    return graph_select(graph, condition, x, graph_constant_like(graph, x, 0));
}

Node *graph_check(Graph *graph, Node *x, Node *ok, int site) {
    return make_broadcasting(graph, OP_CHECK, x->type, (Attributes){.site = site}, OPERANDS(x, ok));
}

Node *graph_check_index(Graph *graph, Node *index, Dim size, int site) {
    Node *from_zero = graph_binary(graph, OP_LE, graph_constant_like(graph, index, 0), index);
    Node *below_size = graph_binary(graph, OP_LT, index, graph_size(graph, index->type, size));
    return graph_check(graph, index, graph_binary(graph, OP_AND, from_zero, below_size), site);
}

Node *graph_copy(Graph *graph, Node *x, const int8_t *order) {
    Attributes attr = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        attr.order[axis] = (int8_t)(order ? order[axis] : axis);
    return make(graph, OP_COPY, x->type, x->shape, attr, OPERANDS(x));
}

// ---- Views ----

Node *graph_reshape(Graph *graph, Node *x, Shape shape) {
    return shape_equal(&x->shape, &shape) ? x : make(graph, OP_RESHAPE, x->type, shape, NO_ATTRIBUTES, OPERANDS(x));
}

Node *graph_permute(Graph *graph, Node *x, const int8_t *order) {
    Attributes attr = {0};
    Shape shape = x->shape;
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        attr.order[axis] = order[axis];
        shape.dims[axis] = x->shape.dims[order[axis]];
        moves |= order[axis] != axis;
    }
    return moves ? make(graph, OP_PERMUTE, x->type, shape, attr, OPERANDS(x)) : x;
}

Node *graph_move_axis(Graph *graph, Node *x, int from, int to) {
    int8_t order[MAX_RANK] = {0};
    int next = 0;
    FOR_BITS (other, shape_all_axes(&x->shape) & ~BIT(from)) {
        if (next == to)
            next++;
        order[next++] = (int8_t)other;
    }
    order[to] = (int8_t)from;
    return graph_permute(graph, x, order);
}

static Node *with_rank(Graph *graph, Node *x, int64_t rank) {
    Shape shape = x->shape;
    while (shape.rank < rank)
        shape = shape_insert(shape, 0, dim_of(1));
    return graph_reshape(graph, x, shape);
}

Node *graph_broadcast(Graph *graph, Node *x, Shape shape) {
    x = with_rank(graph, x, shape.rank);
    return shape_equal(&x->shape, &shape) ? x : make(graph, OP_BROADCAST, x->type, shape, NO_ATTRIBUTES, OPERANDS(x));
}

Node *graph_slice(Graph *graph, Node *x, int axis, Dim start, int64_t step, Dim length) {
    if (dim_is(length, 1))
        step = 1;
    if (dim_is(start, 0) && step == 1 && dim_equal(length, x->shape.dims[axis]))
        return x;
    Attributes attr = {.axis = axis, .start = start, .step = step};
    return make(graph, OP_SLICE, x->type, shape_with(x->shape, axis, length), attr, OPERANDS(x));
}

Node *graph_flip(Graph *graph, Node *x, AxisSet axes) {
    axes &= shape_long_axes(&x->shape);
    return axes ? make(graph, OP_FLIP, x->type, x->shape, (Attributes){.axes = axes}, OPERANDS(x)) : x;
}

Node *graph_window(Graph *graph, Node *x, int axis, int64_t size, int64_t step, int64_t dilation) {
    Dim count = dim_plus(dim_floor_div(dim_plus(x->shape.dims[axis], -(size - 1) * dilation - 1), step), 1);
    Shape shape = shape_insert(shape_with(x->shape, axis, count), (int)x->shape.rank, dim_of(size));
    Attributes attr = {.axis = axis, .step = step, .dilation = dilation};
    return make(graph, OP_WINDOW, x->type, shape, attr, OPERANDS(x));
}

Node *graph_fold(Graph *graph, Node *windows, int axis, int64_t step, int64_t dilation, Dim length) {
    Shape shape = shape_with(shape_remove(windows->shape, BIT(windows->shape.rank - 1)), axis, length);
    Attributes attr = {.axis = axis, .step = step, .dilation = dilation};
    return make(graph, OP_FOLD, windows->type, shape, attr, OPERANDS(windows));
}

Node *graph_pad(Graph *graph, Node *x, int axis, Dim start, int64_t step, Dim length, double fill) {
    if (dim_is(x->shape.dims[axis], 1))
        step = 1;
    if (dim_is(start, 0) && step == 1 && dim_equal(length, x->shape.dims[axis]))
        return x;
    Attributes attr = {.axis = axis, .start = start, .step = step, .number = representable(x->type, fill)};
    return make(graph, OP_PAD, x->type, shape_with(x->shape, axis, length), attr, OPERANDS(x));
}

Node *graph_concat(Graph *graph, Node *const *parts, int count, int axis) {
    if (count == 1)
        return parts[0];
    Dim length = dim_of(0);
    for (int i = 0; i < count; i++)
        length = dim_add(length, parts[i]->shape.dims[axis]);
    Shape shape = shape_with(parts[0]->shape, axis, length);
    return make(graph, OP_CONCAT, parts[0]->type, shape, (Attributes){.axis = axis}, parts, count);
}

// ---- Computed places ----

// `head`, and then the axes of `tail` from `first` on.
static Shape joined(Shape head, const Shape *tail, int64_t first) {
    for (int64_t axis = first; axis < tail->rank; axis++)
        head = shape_insert(head, (int)head.rank, tail->dims[axis]);
    return head;
}

Node *graph_splice(Graph *graph, Node *state, Node *x, Dim start) {
    return make(graph, OP_SPLICE, state->type, state->shape, (Attributes){.start = start}, OPERANDS(state, x));
}

Node *graph_lookup(Graph *graph, Node *table, Node *ids) {
    return make(graph, OP_LOOKUP, table->type, joined(ids->shape, &table->shape, 1), NO_ATTRIBUTES,
                OPERANDS(table, ids));
}

Node *graph_row_sums(Graph *graph, Node *ids, Node *rows, Dim table_rows) {
    return make(graph, OP_ROW_SUMS, rows->type, joined(SHAPE(table_rows), &rows->shape, ids->shape.rank), NO_ATTRIBUTES,
                OPERANDS(ids, rows));
}

Node *graph_gather(Graph *graph, Node *x, Node *index, int axis) {
    return make(graph, OP_GATHER, x->type, index->shape, (Attributes){.axis = axis}, OPERANDS(x, index));
}

Node *graph_scatter(Graph *graph, Node *base, Node *index, Node *x, int axis, bool maximum) {
    Attributes attr = {.axis = axis, .takes_maximum = maximum};
    return make(graph, OP_SCATTER, base->type, base->shape, attr, OPERANDS(base, index, x));
}

// ---- Along axes ----

Node *graph_reduce(Graph *graph, Op op, Node *x, AxisSet axes) {
    bool finds_position = op_finds_position(op);
    axes &= shape_long_axes(&x->shape);
    if (!axes)
        return finds_position ? graph_constant(graph, TYPE_I32, x->shape, 0) : x;
    return make(graph, op, finds_position ? TYPE_I32 : x->type, shape_reduced(x->shape, axes),
                (Attributes){.axes = axes}, OPERANDS(x));
}

double reduction_identity(Op op, Type type) {
    Op combiner = op_combiner(op);
    if (combiner == OP_MAXIMUM)
        return type_is_float(type) ? -INFINITY : dlc_type_facts(type)->lowest;
    if (combiner == OP_MINIMUM)
        return type_is_float(type) ? INFINITY : dlc_type_facts(type)->highest;
    ENSURE(combiner == OP_ADD);
    return 0;
}

Node *graph_cumsum(Graph *graph, Node *x, int axis) {
    if (dim_is(x->shape.dims[axis], 1))
        return x;
    return make(graph, OP_CUMSUM, x->type, x->shape, (Attributes){.axis = axis}, OPERANDS(x));
}

Node *graph_argsort(Graph *graph, Node *x, int axis, bool descending) {
    return make(graph, OP_ARGSORT, TYPE_I32, x->shape, (Attributes){.axis = axis, .descending = descending},
                OPERANDS(x));
}

static Type decoded_type(Op op) {
    if (op == OP_SUPPRESS)
        return TYPE_BOOL;
    return op == OP_COMPONENTS ? TYPE_I32 : TYPE_F32;
}

Node *graph_decode(Graph *graph, Op op, Node *x, Shape shape) {
    return make(graph, op, decoded_type(op), shape, NO_ATTRIBUTES, OPERANDS(x));
}

Node *graph_softmax(Graph *graph, Op op, Node *x, AxisSet axes, bool zero_if_all_masked) {
    return make(graph, op, x->type, x->shape, (Attributes){.axes = axes, .masked = zero_if_all_masked}, OPERANDS(x));
}

Node *graph_standardize(Graph *graph, Node *x, Node *mean, Node *scale, AxisSet axes) {
    return make(graph, OP_STANDARDIZE, x->type, x->shape, (Attributes){.axes = axes}, OPERANDS(x, mean, scale));
}

Node *graph_max_first(Graph *graph, Node *x, AxisSet axes) {
    axes &= shape_long_axes(&x->shape);
    if (!axes)
        return x;
    Node *position = graph_reduce(graph, OP_ARGMAX, x, axes);
    return make(graph, OP_MAX_AT, x->type, position->shape, (Attributes){.axes = axes}, OPERANDS(x, position));
}

// ---- Products ----

Node *graph_contract(Graph *graph, Node *a, Node *b, AxisSet axes) {
    AxisSet in_a = axes & shape_long_axes(&a->shape), in_b = axes & shape_long_axes(&b->shape), in_both = in_a & in_b;
    Type type = type_is_narrow(a->type) ? TYPE_F32 : a->type;
    if (!in_both || in_a != in_b) {
        a = graph_reduce(graph, OP_SUM, graph_cast(graph, a, type), in_a & ~in_both);
        b = graph_reduce(graph, OP_SUM, graph_cast(graph, b, type), in_b & ~in_both);
    }
    if (!in_both)
        return graph_binary(graph, OP_MUL, a, b);
    Shape terms;
    ENSURE(shape_broadcast(&a->shape, &b->shape, &terms));
    return make(graph, OP_CONTRACT, type, shape_reduced(terms, axes), (Attributes){.axes = in_both}, OPERANDS(a, b));
}

Node *graph_matmul(Graph *graph, Node *a, Node *b) {
    int rank = (int)MAX(a->shape.rank, b->shape.rank), depth_axis = rank - 1;
    a = with_rank(graph, a, rank);
    b = with_rank(graph, b, rank);
    a = graph_reshape(graph, a, shape_insert(a->shape, rank, dim_of(1)));     // [..., m, k, 1]
    b = graph_reshape(graph, b, shape_insert(b->shape, rank - 2, dim_of(1))); // [..., 1, k, n]
    Node *product = graph_contract(graph, a, b, BIT(depth_axis));
    return graph_reshape(graph, product, shape_remove(product->shape, BIT(depth_axis)));
}

Node *graph_conv(Graph *graph, Node *x, Node *weight, ConvGeometry geometry) {
    Shape shape = conv_result_shape(&x->shape, &weight->shape, geometry);
    return make(graph, OP_CONV, x->type, shape, (Attributes){.conv = geometry}, OPERANDS(x, weight));
}

Node *graph_conv_input(Graph *graph, Node *dy, Node *weight, ConvGeometry geometry, Shape x_shape) {
    return make(graph, OP_CONV_INPUT, dy->type, x_shape, (Attributes){.conv = geometry}, OPERANDS(dy, weight));
}

Node *graph_conv_weight(Graph *graph, Node *x, Node *dy, ConvGeometry geometry, Shape weight_shape) {
    return make(graph, OP_CONV_WEIGHT, x->type, weight_shape, (Attributes){.conv = geometry}, OPERANDS(x, dy));
}

// ---- Loops ----

Node *graph_step(Graph *graph, Node *x, Dim start, Dim length, const Repeat *repeat) {
    Attributes attr = {.start = start, .step = 1, .repeat = repeat};
    return make(graph, OP_STEP, x->type, shape_with(x->shape, 0, length), attr, OPERANDS(x));
}

Node *graph_tape(Graph *graph, Node *first, Dim start, Shape shape, int serial, const Repeat *outer) {
    Attributes attr = {.start = start, .serial = serial, .repeat = outer};
    return make(graph, OP_TAPE, first->type, shape, attr, OPERANDS(first));
}

Node *graph_record(Graph *graph, Node *tape, Node *x, Dim start, const Repeat *repeat) {
    Attributes attr = {.start = start, .repeat = repeat};
    return make(graph, OP_RECORD, tape->type, SHAPE_SCALAR, attr, OPERANDS(tape, x));
}

Node *graph_end_repeat(Graph *graph, Node *const *records, int count, const Repeat *repeat) {
    return make(graph, OP_REPEAT, records[0]->type, SHAPE_SCALAR, (Attributes){.repeat = repeat}, records, count);
}

Node *graph_rewind(Graph *graph, Node *tape, Node *end) {
    return make(graph, OP_REWIND, tape->type, tape->shape, NO_ATTRIBUTES, OPERANDS(tape, end));
}

// ---- For the passes ----

Node *graph_exchange_pieces(Graph *graph, Op op, Node *x, int64_t slabs, Shape shape) {
    return make(graph, op, x->type, shape, (Attributes){.size = dim_of(slabs)}, OPERANDS(x));
}

Node *graph_gradient(Graph *graph, Node *loss, Node *state) {
    return make(graph, OP_GRADIENT, state->type, state->shape, NO_ATTRIBUTES, OPERANDS(loss, state));
}
