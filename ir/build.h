// Makes nodes, and works out their types and shapes. Callers have checked the user's part: a misuse here is an
// internal error. A view or a cast that would change nothing gives its operand.
#pragma once

#include "ir/graph.h"

Node *graph_constant(Graph *graph, Type type, Shape shape, double number);
Node *graph_constant_like(Graph *graph, const Node *like, double number);
// `data` must live as long as the graph's arena.
Node *graph_literal(Graph *graph, Type type, Shape shape, const void *data);
// INPUT, STATE, FLAG, CONTROL, PARTIAL or RANDOM.
Node *graph_leaf(Graph *graph, Op op, Type type, Shape shape, int index);
Node *graph_control(Graph *graph, DlcControl which);
Node *graph_size(Graph *graph, Type type, Dim size);
Node *graph_iota(Graph *graph, Type type, Dim length);
Node *graph_random(Graph *graph, Type type, Shape shape, int call);

// Elementwise builders broadcast their operands as NumPy does, but convert no types.
Node *graph_cast(Graph *graph, Node *x, Type type);
// Also DETACH, JOIN and the collectives.
Node *graph_unary(Graph *graph, Op op, Node *x);
Node *graph_binary(Graph *graph, Op op, Node *a, Node *b);
// The second operand is a constant of the first one's type.
Node *graph_binary_number(Graph *graph, Op op, Node *a, double number);
Node *graph_select(Graph *graph, Node *condition, Node *if_true, Node *if_false);
// `x` where the condition holds, and zeros elsewhere.
Node *graph_only_where(Graph *graph, Node *condition, Node *x);
Node *graph_check(Graph *graph, Node *x, Node *ok, int site);
// `index` where 0 <= index < size, with a fault at `site` elsewhere.
Node *graph_check_index(Graph *graph, Node *index, Dim size, int site);
// A NULL `order` is row-major.
Node *graph_copy(Graph *graph, Node *x, const int8_t *order);

Node *graph_reshape(Graph *graph, Node *x, Shape shape);
Node *graph_permute(Graph *graph, Node *x, const int8_t *order);
// Moves one axis, and keeps the order of the others.
Node *graph_move_axis(Graph *graph, Node *x, int from, int to);
// Adds leading axes if it must.
Node *graph_broadcast(Graph *graph, Node *x, Shape shape);
Node *graph_slice(Graph *graph, Node *x, int axis, Dim start, int64_t step, Dim length);
Node *graph_flip(Graph *graph, Node *x, AxisSet axes);
// As many windows as fit whole.
Node *graph_window(Graph *graph, Node *x, int axis, int64_t size, int64_t step, int64_t dilation);
Node *graph_fold(Graph *graph, Node *windows, int axis, int64_t step, int64_t dilation, Dim length);
// `length` is the result's size along the axis, and all of x must fall inside it.
Node *graph_pad(Graph *graph, Node *x, int axis, Dim start, int64_t step, Dim length, double fill);
Node *graph_concat(Graph *graph, Node *const *parts, int count, int axis);
Node *graph_splice(Graph *graph, Node *state, Node *x, Dim start);

Node *graph_lookup(Graph *graph, Node *table, Node *ids);
Node *graph_row_sums(Graph *graph, Node *ids, Node *rows, Dim table_rows);
Node *graph_gather(Graph *graph, Node *x, Node *index, int axis);
Node *graph_scatter(Graph *graph, Node *base, Node *index, Node *x, int axis, bool maximum);

Node *graph_reduce(Graph *graph, Op op, Node *x, AxisSet axes);
// The term that changes no result of that reduction.
double reduction_identity(Op op, Type type);
Node *graph_cumsum(Graph *graph, Node *x, int axis);
Node *graph_argsort(Graph *graph, Node *x, int axis, bool descending);
// One of the decoders. `shape` is the result's.
Node *graph_decode(Graph *graph, Op op, Node *x, Shape shape);
// SOFTMAX or LOG_SOFTMAX.
Node *graph_softmax(Graph *graph, Op op, Node *x, AxisSet axes, bool zero_if_all_masked);
// `mean` and `scale` have x's shape with `axes` reduced.
Node *graph_standardize(Graph *graph, Node *x, Node *mean, Node *scale, AxisSet axes);
// The maximum, whose gradient goes to the first of equal elements.
Node *graph_max_first(Graph *graph, Node *x, AxisSet axes);

// An axis along which only one operand varies is summed first, so both have all of the axes that remain.
// Narrow operands give f32.
Node *graph_contract(Graph *graph, Node *a, Node *b, AxisSet axes);
// [..., m, k] by [..., k, n], whose leading axes broadcast: a contraction between two reshapes.
Node *graph_matmul(Graph *graph, Node *a, Node *b);
Node *graph_conv(Graph *graph, Node *x, Node *weight, ConvGeometry geometry);
Node *graph_conv_input(Graph *graph, Node *dy, Node *weight, ConvGeometry geometry, Shape x_shape);
Node *graph_conv_weight(Graph *graph, Node *x, Node *dy, ConvGeometry geometry, Shape weight_shape);

// The ops of a loop that is laid out among the other nodes: see repeat.h. Tapes with different `serial`s stay apart.
Node *graph_step(Graph *graph, Node *x, Dim start, Dim length, const Repeat *repeat);
Node *graph_tape(Graph *graph, Node *first, Dim start, Shape shape, int serial, const Repeat *outer);
Node *graph_record(Graph *graph, Node *tape, Node *x, Dim start, const Repeat *repeat);
Node *graph_end_repeat(Graph *graph, Node *const *records, int count, const Repeat *repeat);
Node *graph_rewind(Graph *graph, Node *tape, Node *end);

// ALL_GATHER or SCATTER_SUM, over pieces of that many slabs. `shape` is the result's.
Node *graph_exchange_pieces(Graph *graph, Op op, Node *x, int64_t slabs, Shape shape);

Node *graph_gradient(Graph *graph, Node *loss, Node *state);
