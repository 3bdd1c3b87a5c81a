// Takes the composite ops apart, once differentiation no longer needs them whole, unless the target claims them.
//
//   softmax(x)  =>  e = exp(x - max(x)); e * (1 / sum(e))
#include "passes/decompose/decompose.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/op_cases.h"
#include "ir/random.h"
#include "ir/rewrite.h"
#include "passes/decompose/attention.h"
#include "passes/decompose/passes.h"
#include "passes/rows/row_numbers.h"

#include <math.h>

typedef struct {
    DlcTask task;
    bool may_be_grouped; // see row_numbers.h
    const Model *model;
    const PassOptions *options;
    const Target *target;
    const bool *is_sparse; // by old id: a large table's gradient, or elementwise work on one
} Setting;

// ---- Random numbers: see random.h ----

static Node *random_key(Graph *graph, DlcTask task, int32_t call) {
    double fixed_step = task == DLC_TASK_INIT ? RANDOM_INIT_STEP : 0;
    Node *step = task == DLC_TASK_TRAIN ? graph_control(graph, DLC_CONTROL_STEP)
                                        : graph_constant(graph, TYPE_I32, SHAPE_SCALAR, fixed_step);
    // As data rather than a constant, the number does not make the kernels of different calls differ.
    Node *number = graph_literal(graph, TYPE_I32, SHAPE_SCALAR, arena_copy(graph->arena, &call, sizeof call));
    Node *seed_low = graph_control(graph, DLC_CONTROL_SEED_LOW),
         *seed_high = graph_control(graph, DLC_CONTROL_SEED_HIGH);
    Node *seed = graph_binary(graph, OP_HASH, seed_low, seed_high);
    return graph_binary(graph, OP_HASH, graph_binary(graph, OP_HASH, seed, step), number);
}

// Each element's row-major position, if every size but `batch` were at its most. As a view, it costs no arithmetic.
static Node *positions_in(Graph *graph, Type type, Shape shape) {
    Shape largest = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        largest.dims[axis] = dim_of(dim_at(shape.dims[axis], 1));
        for (int power = 0; power < dim_batch_power(shape.dims[axis]); power++)
            largest.dims[axis] = dim_mul(largest.dims[axis], dim_batch());
    }
    Node *position = graph_reshape(graph, graph_iota(graph, type, shape_elements(&largest)), largest);
    for (int axis = 0; axis < shape.rank; axis++)
        position = graph_slice(graph, position, axis, dim_of(0), 1, shape.dims[axis]);
    return position;
}

// The bits at each position of `shape`, with which `key` broadcasts.
static Node *hash_positions(Graph *graph, Node *key, Shape shape) {
    if (dim_at(shape_elements(&shape), 1) <= RANDOM_BLOCK)
        return graph_binary(graph, OP_HASH, key, positions_in(graph, TYPE_I32, shape));
    Node *position = positions_in(graph, TYPE_I64, shape);
    Node *block = graph_cast(graph, graph_binary_number(graph, OP_FLOORDIV, position, (double)RANDOM_BLOCK), TYPE_I32);
    return graph_binary(graph, OP_HASH, graph_binary(graph, OP_HASH, key, block),
                        graph_cast(graph, position, TYPE_I32));
}

static Node *random_bits(Graph *graph, Node *key, const Shape *shape, const Setting *setting) {
    bool is_ragged = shape_is_ragged(shape); // otherwise the axes can be counted together
    if (!shape_batch_power(shape))
        return hash_positions(graph, key, is_ragged ? *shape : SHAPE(shape_elements(shape)));
    int axis = 0;
    while (!dim_has_rows(shape->dims[axis]))
        axis++;
    Shape of_row = shape_insert(shape_with(*shape, axis, dim_div(shape->dims[axis], dim_batch())), axis, dim_of(1));
    if (!is_ragged) {
        of_row = SHAPE(shape_extent(&of_row, axes_before(axis)), dim_of(1),
                       shape_extent(&of_row, shape_axes_after(&of_row, axis)));
        axis = 1;
    }
    Node *row = row_numbers(graph, setting->model, setting->may_be_grouped);
    if (graph->origin.sharded && !setting->may_be_grouped) // which counts from FIRST_ROW already
        row = graph_binary(graph, OP_ADD, row, graph_control(graph, DLC_CONTROL_SHARD_START));
    Shape rows = shape_with(shape_reduced(of_row, shape_all_axes(&of_row)), axis, dim_batch());
    return hash_positions(graph, graph_reshape(graph, graph_binary(graph, OP_HASH, key, row), rows), of_row);
}

static Node *decompose_random(Graph *graph, const Node *node, const Setting *setting) {
    Node *key = random_key(graph, setting->task, node->attr.call);
    Node *bits = graph_reshape(graph, random_bits(graph, key, &node->shape, setting), node->shape);
    if (node->type == TYPE_I32)
        return bits;
    double range = BIT(RANDOM_FRACTION_BITS);
    Node *fraction = graph_cast(graph, graph_binary_number(graph, OP_MOD, bits, range), TYPE_F32);
    return graph_binary_number(graph, OP_MUL, fraction, 1 / range);
}

// ---- Softmax ----

// `x`, but `replacement` where it equals `special`.
static Node *replace_number(Graph *graph, Node *x, double special, double replacement) {
    Node *is_special = graph_binary_number(graph, OP_EQ, x, special);
    return graph_select(graph, is_special, graph_constant_like(graph, x, replacement), x);
}

Node *decompose_softmax(Graph *graph, Op op, Node *x, AxisSet axes, bool zero_if_all_masked) {
    Node *top = graph_reduce(graph, OP_MAX, x, axes);
    if (zero_if_all_masked)
        top = replace_number(graph, top, -INFINITY, 0);
    Node *shifted = graph_binary(graph, OP_SUB, x, top);
    Node *weights = graph_unary(graph, OP_EXP, shifted);
    Node *total = graph_reduce(graph, OP_SUM, weights, axes);
    if (op == OP_LOG_SOFTMAX)
        return graph_binary(graph, OP_SUB, shifted, graph_unary(graph, OP_LOG, total));
    if (zero_if_all_masked)
        total = replace_number(graph, total, 0, 1);
    return graph_binary(graph, OP_MUL, weights,
                        graph_binary(graph, OP_DIV, graph_constant_like(graph, total, 1), total));
}

// ---- Windows ----

// Windows that do not overlap lie end to end once each is padded to the step.
static Node *fold_apart(Graph *graph, const Node *node, Node *windows) {
    int axis = node->attr.axis;
    Dim length = node->shape.dims[axis], covered = dim_times(windows->shape.dims[axis], node->attr.step);
    Node *x = graph_move_axis(graph, windows, (int)node->shape.rank, axis + 1);
    x = graph_pad(graph, x, axis + 1, dim_of(0), node->attr.dilation, dim_of(node->attr.step), 0);
    x = graph_reshape(graph, x, shape_with(node->shape, axis, covered));
    return dim_constant(covered) > dim_constant(length) ? graph_slice(graph, x, axis, dim_of(0), 1, length)
                                                        : graph_pad(graph, x, axis, dim_of(0), 1, length, 0);
}

// The sum over the windows' last axis, where element k of window i goes to i * step + k * dilation.
static Node *fold_overlapping(Graph *graph, const Node *node, Node *windows, int64_t step, int64_t dilation) {
    int axis = node->attr.axis, last = (int)node->shape.rank;
    Node *total = NULL;
    for (int64_t k = 0; k < dim_constant(windows->shape.dims[last]); k++) {
        Node *part = graph_slice(graph, windows, last, dim_of(k), 1, dim_of(1));
        part = graph_reshape(graph, part, shape_remove(part->shape, BIT(last)));
        part = graph_pad(graph, part, axis, dim_of(k * dilation), step, node->shape.dims[axis], 0);
        total = total ? graph_binary(graph, OP_ADD, total, part) : part;
    }
    return total;
}

static Node *decompose_fold(Graph *graph, const Node *node, Node *windows) {
    int axis = node->attr.axis, last = (int)node->shape.rank;
    int64_t size = dim_constant(windows->shape.dims[last]);
    Dim count = windows->shape.dims[axis];
    bool is_static = dim_is_static(count) && dim_is_static(node->shape.dims[axis]);
    if (is_static && (size - 1) * node->attr.dilation < node->attr.step)
        return fold_apart(graph, node, windows);
    if (!is_static || size <= dim_constant(count))
        return fold_overlapping(graph, node, windows, node->attr.step, node->attr.dilation);
    // The two axes play the same part, so loop over the shorter.
    Node *swapped = graph_move_axis(graph, graph_move_axis(graph, windows, last, axis), axis + 1, last);
    return fold_overlapping(graph, node, swapped, node->attr.dilation, node->attr.step);
}

// ---- A lookup's gradient ----

// Row i of `rows` is added to row `targets`[i] of zeros.
static Node *scatter_rows(Graph *graph, Node *targets, Node *rows, Dim row_count) {
    Node *index = graph_reshape(graph, targets, shape_with(rows->shape, 1, dim_of(1)));
    Node *zeros = graph_constant(graph, rows->type, shape_with(rows->shape, 0, row_count), 0);
    return graph_scatter(graph, zeros, graph_broadcast(graph, index, rows->shape), rows, 0, false);
}

// Sums the rows of each id at the position where the id last occurs. The table-sized result only reads those sums, so
// it fuses into its users and is never stored.
static Node *sum_rows_sparsely(Graph *graph, Node *ids, Node *rows, Dim table_rows) {
    Dim count = ids->shape.dims[0];
    Node *unseen = graph_constant(graph, TYPE_I32, SHAPE(table_rows), -1);
    Node *slots = graph_scatter(graph, unseen, ids, graph_iota(graph, TYPE_I32, count), 0, true);
    Node *sums = scatter_rows(graph, graph_lookup(graph, slots, ids), rows, count);
    Node *found = graph_lookup(graph, sums, graph_binary_number(graph, OP_MAXIMUM, slots, 0));
    Node *seen = graph_reshape(graph, graph_binary(graph, OP_LT, unseen, slots), SHAPE(table_rows, dim_of(1)));
    return graph_only_where(graph, seen, found);
}

bool row_sums_are_sparse(const Node *node, const Model *model, const PassOptions *options) {
    return options->force_fast_paths || dim_at(node->shape.dims[0], model->batch_size) >
                                            dim_at(shape_elements(&node->operands[0]->shape), model->batch_size);
}

static Node *decompose_row_sums(Graph *graph, const Node *node, Node *ids, Node *rows, bool sparse) {
    Dim count = shape_elements(&ids->shape), table_rows = node->shape.dims[0];
    ids = graph_reshape(graph, ids, SHAPE(count));
    rows = graph_reshape(graph, rows, SHAPE(count, shape_extent(&node->shape, shape_axes_after(&node->shape, 0))));

    return graph_reshape(graph, (sparse ? sum_rows_sparsely : scatter_rows)(graph, ids, rows, table_rows), node->shape);
}

static const bool *find_sparse_gradients(const Graph *graph, const Model *model, const PassOptions *options) {
    bool *is_sparse = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        is_sparse[node->id] = node->op == OP_ROW_SUMS && row_sums_are_sparse(node, model, options);
        for (int i = 0; i < node->operand_count && op_class(node->op) == CLASS_ELEMENTWISE; i++)
            is_sparse[node->id] |= is_sparse[node->operands[i]->id];
    }
    return is_sparse;
}

// lookup(x, ids) for a list of ids, taken as early as can be in the work that gives x, so that none of that has the
// size of the table.
static Node *take_rows(Graph *graph, Node *x, Node *ids) {
    Node rows = *x;
    rows.shape.dims[0] = ids->shape.dims[0];
    Node *source = x->operand_count ? x->operands[0] : NULL;
    bool keeps_rows = source && source->shape.rank && dim_equal(source->shape.dims[0], x->shape.dims[0]);
    if (x->op == OP_BROADCAST)
        return graph_broadcast(graph, keeps_rows ? take_rows(graph, source, ids) : source, rows.shape);
    if (x->op == OP_RESHAPE && keeps_rows)
        return graph_reshape(graph, take_rows(graph, source, ids), rows.shape);
    if (x->op == OP_LOOKUP && x->operands[1]->shape.rank == 1)
        return graph_lookup(graph, source, take_rows(graph, x->operands[1], ids));
    if (x->op != OP_CONSTANT && (op_class(x->op) != CLASS_ELEMENTWISE || x->op == OP_COPY))
        return graph_lookup(graph, x, ids);
    Node **operands = NEW_ARRAY(graph->arena, Node *, x->operand_count);
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = take_rows(graph, x->operands[i], ids);
    return graph_clone(graph, &rows, operands);
}

// ---- The pass ----

Node *decompose_composite(Graph *graph, const Node *node, Node *const *in, const Model *model,
                          const PassOptions *options) {
    switch (node->op) {
    case OP_DETACH: return in[0];
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX: return decompose_softmax(graph, node->op, in[0], node->attr.axes, node->attr.masked);
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_ATTENTION_DELTA:
    case OP_ATTENTION_GRADIENT: return take_attention_apart(graph, node, in);
    case OP_STANDARDIZE: return graph_binary(graph, OP_MUL, graph_binary(graph, OP_SUB, in[0], in[1]), in[2]);
    case OP_MAX_AT: return graph_reduce(graph, OP_MAX, in[0], node->attr.axes);
    case OP_FOLD: return decompose_fold(graph, node, in[0]);
    case OP_ROW_SUMS: return decompose_row_sums(graph, node, in[0], in[1], row_sums_are_sparse(node, model, options));
    case OP_RANDOM: // it needs the setting, and the convolutions have a pass of their own
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT:
#define OP(...) CASE_UNLESS_CLASS(COMPOSITE, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    return NULL;
}

// A node that is not pinned stays with the device that claims it: see placement/. Metrics are always on the host.
static bool is_claimed(const Setting *setting, const Node *node) {
    if (!setting->target || op_class(node->op) != CLASS_COMPOSITE)
        return false;
    return target_at(setting->target, dlc_task_is_on_host(setting->task) ? PLACE_HOST : node->origin.place)
        ->claims(node);
}

static Node *decompose(Graph *graph, const Node *node, Node *const *in, void *context) {
    const Setting *setting = context;
    if (is_claimed(setting, node))
        return NULL;
    if (node->op == OP_RANDOM)
        return decompose_random(graph, node, setting);
    if (node->op == OP_LOOKUP && setting->is_sparse[node->operands[0]->id] && in[1]->shape.rank == 1)
        return take_rows(graph, in[0], in[1]);
    return decompose_composite(graph, node, in, setting->model, setting->options);
}

static Graph *decompose_graph(Setting setting, const Graph *graph) {
    setting.is_sparse = find_sparse_gradients(graph, setting.model, setting.options);
    return graph_rewrite(graph, decompose, &setting);
}

// The targets that claim nothing of a graph share one result.
static Graph *decompose_entry(const Compilation *compilation, const Entry *entry) {
    Model *model = compilation->model;
    bool infers = entry->task == DLC_TASK_EVAL || entry->task == DLC_TASK_VALIDATE || entry->task == DLC_TASK_PREDICT;
    bool may_be_grouped = infers || (entry->traits & DLC_ENTRY_ON_PARTS);
    Setting setting = {entry->task, may_be_grouped, model, &compilation->options, compilation->target, NULL};
    FOR_EACH (node, entry->graph->nodes)
        if (is_claimed(&setting, *node))
            return decompose_graph(setting, entry->graph);
    uintptr_t key[] = {(uintptr_t)entry->graph, entry->task};
    void **known = map_slot(model->arena, &model->decomposed, key, sizeof key);
    if (!*known)
        *known = decompose_graph(setting, entry->graph);
    return *known;
}

bool pass_decompose(Compilation *compilation) {
    FOR_EACH (entry, compilation->entries.list)
        entry->graph = decompose_entry(compilation, entry);
    return true;
}
