// Checks every gradient rule against central differences, in double precision, with and without the simplifier.
#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/inspect.h"
#include "passes/decompose/passes.h"
#include "passes/gradient/passes.h"
#include "passes/simplify/passes.h"
#include "tests/oracle/interpret.h"
#include "tests/unit/check.h"

#include <math.h>

enum { ROWS = 3, MAX_STATES = 5 };

// One small model: some weights, and a value made from them.
typedef struct {
    Model *model;
    Graph *graph;
    double *states[MAX_STATES];
    uint32_t seed;
    int variant; // which of its forms a case builds
} Trial;

static double draw(Trial *trial) {
    trial->seed = trial->seed * 1664525u + 1013904223u;
    return (trial->seed >> 8) / 16777216.0;
}

static Shape shape3(int64_t a, int64_t b, int64_t c) {
    return SHAPE(dim_of(a), dim_of(b), dim_of(c));
}

static Shape shape4(int64_t a, int64_t b, int64_t c, int64_t d) {
    return shape_insert(shape3(a, b, c), 3, dim_of(d));
}

static Node *weight_between(Trial *trial, Shape shape, double low, double high) {
    Model *model = trial->model;
    int index = model->states.count;
    int64_t count = dim_at(shape_elements(&shape), ROWS);
    trial->states[index] = NEW_ARRAY(model->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        trial->states[index][i] = low + (high - low) * draw(trial);
    vec_push(model->arena, &model->states, (State){.tensor = {.name = "w", .type = TYPE_F32, .shape = shape}});
    return graph_leaf(trial->graph, OP_STATE, TYPE_F32, shape, index);
}

static Node *weight(Trial *trial, Shape shape) {
    return weight_between(trial, shape, -2, 2);
}

// [batch, 4, 6]
static Node *block(Trial *trial) {
    return weight(trial, shape_with(shape3(1, 4, 6), 0, dim_batch()));
}

static Node *noise(Trial *trial, Shape shape) {
    return graph_random(trial->graph, TYPE_F32, shape, trial->graph->nodes.count);
}

static Node *indices(Trial *trial, Shape shape, int limit) {
    Node *scaled = graph_binary_number(trial->graph, OP_MUL, noise(trial, shape), limit);
    return graph_cast(trial->graph, scaled, TYPE_I32);
}

// ---- One case for each op ----

static Node *elementwise_case(Trial *trial, Op op) {
    Graph *graph = trial->graph;
    bool positive = op == OP_LOG || op == OP_LOG1P || op == OP_SQRT || op == OP_POW;
    Node *a = weight_between(trial, shape3(2, 3, 2), positive ? 0.2 : -2, 2);
    switch (op) {
    case OP_CAST: return graph_cast(graph, graph_cast(graph, a, TYPE_F64), TYPE_F32);
    case OP_COPY: return graph_copy(graph, a, NULL);
    case OP_CHECK: return graph_check(graph, a, graph_binary(graph, OP_EQ, a, a), 0);
    case OP_SELECT: return graph_select(graph, graph_binary_number(graph, OP_LT, a, 0), a, weight(trial, a->shape));
    default: break;
    }
    if (op_operand_count(op) == 1)
        return graph_unary(graph, op, a);
    if (op == OP_POW && trial->variant)
        return graph_binary_number(graph, op, a, (double[]){0, 1, 2, 3, 0.5, -0.5, -1, -2}[trial->variant]);
    return graph_binary(graph, op, a, weight_between(trial, shape3(2, 1, 2), 0.3, 1.5));
}

static Node *convolution_case(Trial *trial, Op op) {
    int v = trial->variant;
    ConvGeometry conv = {{1 + v % 2, 1 + v % 3}, {v % 3, 1}, {1, 1 + v / 4}, 1 + v / 2 % 2};
    Shape x = shape4(2, 2, 4, 5), kernel = shape4(4, 2 / conv.groups, 2, 3), y = conv_result_shape(&x, &kernel, conv);
    Node *first = weight(trial, op == OP_CONV_INPUT ? y : x),
         *second = weight(trial, op == OP_CONV_WEIGHT ? y : kernel);
    if (op == OP_CONV)
        return graph_conv(trial->graph, first, second, conv);
    return op == OP_CONV_INPUT ? graph_conv_input(trial->graph, first, second, conv, x)
                               : graph_conv_weight(trial->graph, first, second, conv, kernel);
}

static Node *standardize_case(Trial *trial, Node *x, AxisSet axes) {
    Graph *graph = trial->graph;
    Node *count = graph_size(graph, TYPE_F32, shape_extent(&x->shape, axes));
    Node *mean = graph_binary(graph, OP_DIV, graph_reduce(graph, OP_SUM, x, axes), count);
    Node *squares = graph_binary_number(graph, OP_POW, graph_binary(graph, OP_SUB, x, mean), 2);
    Node *variance = graph_binary(graph, OP_DIV, graph_reduce(graph, OP_SUM, squares, axes), count);
    Node *scale = graph_binary_number(graph, OP_POW, graph_binary_number(graph, OP_ADD, variance, 0.25), -0.5);
    return graph_standardize(graph, x, mean, scale, axes);
}

// Two heads of three queries and four keys. The variants have masks, learned biases, dropout, and shared operands.
static Node *attention_case(Trial *trial) {
    Graph *graph = trial->graph;
    int v = trial->variant;
    Shape single = shape3(1, 1, 1), scores = shape3(2, 3, 4);
    Node *nothing = graph_constant(graph, TYPE_BOOL, single, 1);
    Node *in[] = {weight(trial, shape3(v == 1 ? 1 : 2, 3, 2)),
                  weight(trial, shape3(v == 2 || v == 3 ? 1 : 2, 4, 2)),
                  weight(trial, shape3(v == 3 || v == 4 ? 1 : 2, 4, 3)),
                  nothing,
                  nothing,
                  graph_constant(graph, TYPE_F32, single, 1)};
    if (v % 3 == 1)
        in[ATTENTION_MASK] = graph_binary_number(graph, OP_LT, noise(trial, scores), 0.5);
    if (v % 3 == 2)
        in[ATTENTION_MASK] = weight(trial, shape3(v == 2 ? 2 : 1, v == 2 ? 1 : 3, 4));
    if (v >= 5) {
        in[ATTENTION_KEPT] = graph_binary_number(graph, OP_LT, noise(trial, scores), 0.7);
        in[ATTENTION_KEPT_SCALE] = weight_between(trial, single, 1, 2);
    }
    return graph_attention(graph, in, (Attributes){.number = 0.7, .masked = true, .attention.is_causal = v % 2});
}

// NULL for an op without a case.
static Node *op_case(Trial *trial, Op op) {
    if (op_class(op) == CLASS_ELEMENTWISE)
        return elementwise_case(trial, op);
    if (op == OP_CONV || op == OP_CONV_INPUT || op == OP_CONV_WEIGHT)
        return convolution_case(trial, op);
    if (op == OP_ATTENTION)
        return attention_case(trial);
    Graph *graph = trial->graph;
    Node *x = block(trial);
    int v = trial->variant, axis = v % 3;
    AxisSet axes = 1 + (AxisSet)v % 7;
    Shape fewer = shape_with(x->shape, 2, dim_of(5));
    switch (op) {
    case OP_RESHAPE: return graph_reshape(graph, x, SHAPE(dim_times(dim_batch(), 8), dim_of(3)));
    case OP_PERMUTE: return graph_move_axis(graph, x, axis, (axis + 1 + v / 3 % 2) % 3);
    case OP_BROADCAST: return graph_broadcast(graph, x, shape_insert(x->shape, 0, dim_of(2)));
    case OP_SLICE: return graph_slice(graph, x, 2, dim_of(v % 3), 1 + v / 3, dim_of(2));
    case OP_PAD: return graph_pad(graph, x, 1, dim_of(v % 3), 1 + v / 3, dim_of(12), 1.5);
    case OP_FLIP: return graph_flip(graph, x, axes);
    case OP_WINDOW: return graph_window(graph, x, 2, 2 + v % 2, 1 + v % 3, 1 + v / 4);
    case OP_FOLD: return graph_fold(graph, x, 1, (int64_t[]){1, 2, 6, 12}[v % 4], 1 + v / 4, dim_of(50));
    case OP_LOOKUP: return graph_lookup(graph, x, indices(trial, SHAPE(dim_of(1 + v), dim_of(2)), ROWS));
    case OP_ROW_SUMS:
        return graph_row_sums(graph, indices(trial, shape_remove(x->shape, BIT(2)), 5), x, dim_of(5 + 2 * v));
    case OP_GATHER: return graph_gather(graph, x, indices(trial, fewer, 6), 2);
    case OP_SCATTER: return graph_scatter(graph, x, indices(trial, fewer, 6), weight(trial, fewer), 2, v % 2);
    case OP_SUM:
    case OP_MAX:
    case OP_MIN: return graph_reduce(graph, op, x, axes);
    case OP_MAX_AT: return graph_max_first(graph, x, axes);
    case OP_CONTRACT: return graph_contract(graph, x, weight(trial, shape_reduced(x->shape, BIT(axis))), axes);
    case OP_CONCAT: return graph_concat(graph, (Node *[]){x, block(trial), x}, 3, axis);
    case OP_CUMSUM: return graph_cumsum(graph, x, axis);
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX: return graph_softmax(graph, op, x, axes, op == OP_SOFTMAX && v % 2);
    case OP_STANDARDIZE: return standardize_case(trial, x, axes);
    default: return NULL;
    }
}

// ---- Gradients that are merged ----

// Adds a value's elements to the total, each with a factor of its own.
static Node *probe(Trial *trial, Node *total, Node *x) {
    Graph *graph = trial->graph;
    Node *factors = graph_binary_number(graph, OP_ADD, noise(trial, x->shape), 0.5);
    Node *sum = graph_reduce(graph, OP_SUM, graph_binary(graph, OP_MUL, x, factors), shape_all_axes(&x->shape));
    sum = graph_reshape(graph, sum, SHAPE_SCALAR);
    return total ? graph_binary(graph, OP_ADD, total, sum) : sum;
}

// Slices that touch, leave gaps, overlap and interleave, on two axes.
static Node *slices_case(Trial *trial) {
    Node *x = block(trial), *total = NULL;
    for (int i = 0; i < 7; i++) {
        int axis = draw(trial) < 0.2 ? 1 : 2;
        int64_t size = dim_constant(x->shape.dims[axis]), step = draw(trial) < 0.5 ? 1 : 2 + (draw(trial) < 0.4);
        int64_t start = (int64_t)(draw(trial) * (double)(step == 1 ? size : step + 1));
        int64_t most = CEIL_DIV(size - start, step), length = step == 1 ? MIN(most, 1 + i % 3) : most;
        total = probe(trial, total, graph_slice(trial->graph, x, axis, dim_of(start), step, dim_of(length)));
    }
    return total;
}

static Node *batch_slices_case(Trial *trial) {
    Node *x = weight(trial, SHAPE(dim_times(dim_batch(), 4), dim_of(2))), *total = NULL;
    for (int i = 0; i < 3; i++) {
        int at = (trial->variant + i * i) % 4;
        Node *part = trial->variant % 2 ? graph_slice(trial->graph, x, 0, dim_of(at), 4, dim_batch())
                                        : graph_slice(trial->graph, x, 0, dim_times(dim_batch(), at), 1, dim_batch());
        total = probe(trial, total, part);
    }
    return probe(trial, total, graph_slice(trial->graph, x, 0, dim_of(1), 1, dim_of(1)));
}

static Node *recurrence_case(Trial *trial) {
    Node *state = weight(trial, SHAPE(dim_batch(), dim_of(2))), *matrix = weight(trial, SHAPE(dim_of(2), dim_of(2)));
    Node *bias = weight(trial, SHAPE(dim_of(2)));
    for (int step = 0; step <= trial->variant; step++)
        state = graph_unary(trial->graph, OP_TANH,
                            graph_binary(trial->graph, OP_ADD, graph_matmul(trial->graph, state, matrix), bias));
    return state;
}

static Node *lookups_case(Trial *trial) {
    Shape shapes[] = {SHAPE(dim_batch(), dim_of(2)), SHAPE(dim_of(3), dim_batch()), SHAPE(dim_batch()), SHAPE_SCALAR};
    Node *table = weight(trial, SHAPE(dim_of(trial->variant % 2 ? 30 : 4), dim_of(2))), *total = NULL;
    for (int i = 0; i < 3; i++)
        total =
            probe(trial, total, graph_lookup(trial->graph, table, indices(trial, shapes[(int)(draw(trial) * 4)], 4)));
    return total;
}

// ---- The comparison ----

static Trial start_trial(int variant) {
    Arena *arena = arena_create();
    Trial trial = {.model = NEW(arena, Model),
                   .graph = graph_create(arena),
                   .seed = 7 + 977u * (uint32_t)variant,
                   .variant = variant};
    *trial.model = (Model){.arena = arena, .batch_size = ROWS};
    model_add_site(trial.model, (Site){0});
    return trial;
}

static Array *run(Arena *arena, Trial *trial, const Graph *graph) {
    Environment environment = {.task = DLC_TASK_TRAIN, .rows = ROWS, .in_double = true, .states = trial->states};
    return graph_interpret(arena, graph, &environment);
}

static double loss_at(Trial *trial, double *parameter, double value) {
    Arena *arena = arena_create();
    double saved = *parameter;
    *parameter = value;
    double loss = run(arena, trial, trial->graph)[trial->graph->results.items[0].node->id].data[0];
    *parameter = saved;
    arena_destroy(arena);
    return loss;
}

// The gradients as the passes make them: of state i, in result 1 + i.
static Graph *differentiated(Trial *trial, bool simplify) {
    Model *model = trial->model;
    Graph *graph = trial->graph;
    entries_set_graph(&model->entries, DLC_TASK_TRAIN, graph);
    Node *loss = graph->results.items[0].node;
    for (int i = 0; i < model->states.count; i++) {
        Node *state = graph_leaf(graph, OP_STATE, TYPE_F32, model->states.items[i].tensor.shape, i);
        graph_add_result(graph, RESULT_STATE, i, graph_gradient(graph, loss, state));
    }
    PassOptions options = {0};
    CHECK((!simplify || pass_simplify(model, &options)) && pass_differentiate(model, &options));
    CHECK(!simplify || pass_decompose(&(Compilation){.model = model, .options = options, .entries = model->entries}));
    graph_verify(model, entries_graph(&model->entries, DLC_TASK_TRAIN));
    graph->simplifier = NULL;
    graph->results.count = 1;
    return entries_graph(&model->entries, DLC_TASK_TRAIN);
}

static void compare(Trial *trial, const char *name, Node *value) {
    const double step = 1e-6;
    graph_add_result(trial->graph, RESULT_LOSS, 0, probe(trial, NULL, value));
    Graph *graphs[] = {differentiated(trial, false), differentiated(trial, true)};
    Array *values[] = {run(trial->model->arena, trial, graphs[0]), run(trial->model->arena, trial, graphs[1])};
    for (int state = 0; state < trial->model->states.count; state++)
        for (int64_t i = 0; i < dim_at(shape_elements(&trial->model->states.items[state].tensor.shape), ROWS); i++) {
            double *w = &trial->states[state][i];
            double slope = (loss_at(trial, w, *w + step) - loss_at(trial, w, *w - step)) / (2 * step);
            for (int form = 0; form < COUNT_OF(graphs); form++) {
                double found = values[form][graphs[form]->results.items[1 + state].node->id].data[i];
                CHECK_THAT(fabs(found - slope) <= 1e-6 * (1 + fabs(slope)),
                           "%s, variant %d, form %d, weight %d[%d]: %.9g, but the slope is %.9g", name, trial->variant,
                           form, state, (int)i, found, slope);
            }
        }
}

// The ops that differentiation never meets with a float operand and a float result, and DETACH, whose gradient is not
// its slope. Any other must have a case.
static bool is_exempt(Op op) {
    switch (op) {
    case OP_NOT:
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE:
    case OP_AND:
    case OP_OR:
    case OP_HASH:
    case OP_CHAIN:
    case OP_CHAIN_DIV:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_ARGSORT:
    case OP_ATTENTION_LSE:
    case OP_ATTENTION_DELTA:
    case OP_ATTENTION_GRADIENT:
    case OP_SCAN_LAST: // tests/codegen/test_scan.py has these two
    case OP_SCAN_STACK:
    case OP_STEP:
    case OP_TAPE:
    case OP_RECORD:
    case OP_REPEAT:
    case OP_REWIND:
    case OP_SPLICE: // only generation has it
    case OP_DETACH: return true;
    default: return op_operand_count(op) == 0 || op_moves_data(op) || op_is_decoder(op) || op_class(op) == CLASS_MARKER;
    }
}

int main(void) {
    static const struct {
        const char *name;
        Node *(*build)(Trial *trial);
    } merged[] = {{"slices", slices_case},
                  {"batch slices", batch_slices_case},
                  {"recurrence", recurrence_case},
                  {"lookups", lookups_case}};
    for (int variant = 0; variant < 8; variant++)
        for (int number = 0; number < OP_COUNT + COUNT_OF(merged); number++) {
            if (number < OP_COUNT && is_exempt(number))
                continue;
            Trial trial = start_trial(variant);
            const char *name = number < OP_COUNT ? op_name(number) : merged[number - OP_COUNT].name;
            Node *value = number < OP_COUNT ? op_case(&trial, number) : merged[number - OP_COUNT].build(&trial);
            CHECK_THAT(value, "%s has no case", name);
            compare(&trial, name, value);
            arena_destroy(trial.model->arena);
        }
    return 0;
}
