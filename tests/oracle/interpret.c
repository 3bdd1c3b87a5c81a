#include "tests/oracle/interpret.h"

#include "common/macros.h"
#include "ir/op_cases.h"
#include "ir/random.h"
#include "ir/scalar.h"
#include "ir/scan.h"
#include "tests/oracle/interpret_attention.h"

#include <math.h>
#include <string.h>

// A place in an array.
typedef struct {
    int64_t at[MAX_RANK];
} Point;

// One node on its way to a value.
typedef struct {
    Arena *arena;
    Environment *environment;
    int64_t rows;
    const Node *node;
    const Attributes *attr;
    const Array *in; // the operands' values
    Array out;       // starts as zeros
} Step;

static int64_t size_in(const Step *step, Dim dim) {
    return dim_value(dim, step->rows, step->environment->declared);
}

static Array make_array(const Step *step, const Shape *shape) {
    Array array = {.rank = shape->rank, .count = size_in(step, shape_elements(shape))};
    for (int axis = 0; axis < shape->rank; axis++)
        array.dims[axis] = size_in(step, shape->dims[axis]);
    array.data = NEW_ARRAY(step->arena, double, array.count);
    return array;
}

static Point point_of(const Array *array, int64_t position) {
    Point point = {0};
    for (int64_t axis = array->rank - 1; axis >= 0; axis--) {
        point.at[axis] = position % array->dims[axis];
        position /= array->dims[axis];
    }
    return point;
}

static Point moved(Point point, int axis, int64_t to) {
    point.at[axis] = to;
    return point;
}

static double *element(const Array *array, Point point) {
    int64_t position = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        ENSURE(point.at[axis] >= 0 && point.at[axis] < array->dims[axis]);
        position = position * array->dims[axis] + point.at[axis];
    }
    return &array->data[position];
}

// An axis of size 1 serves every place along it.
static double *broadcast_element(const Array *array, Point point) {
    for (int axis = 0; axis < array->rank; axis++)
        if (array->dims[axis] == 1)
            point.at[axis] = 0;
    return element(array, point);
}

// ---- Ops that say what each element is ----

static double hash(double key, double counter) {
    return scalar_apply(OP_HASH, TYPE_I32, (double[]){key, counter});
}

static double random_element(const Step *step, int64_t position) {
    const Environment *environment = step->environment;
    const int32_t *control = environment->control;
    double time = environment->task == DLC_TASK_INIT    ? RANDOM_INIT_STEP
                  : environment->task == DLC_TASK_TRAIN ? control[DLC_CONTROL_STEP]
                                                        : 0;
    double key =
        hash(hash(hash(control[DLC_CONTROL_SEED_LOW], control[DLC_CONTROL_SEED_HIGH]), time), step->attr->call);
    const Shape *shape = &step->node->shape;
    Point point = point_of(&step->out, position);
    bool has_row = false;
    position = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim extent = shape->dims[axis];
        int64_t at = point.at[axis];
        if (dim_has_rows(extent) && !has_row) {
            has_row = true;
            extent = dim_div(extent, dim_batch());
            int64_t start = step->node->origin.sharded ? control[DLC_CONTROL_SHARD_START] : 0;
            int64_t row = control[DLC_CONTROL_FIRST_ROW] + start + at / size_in(step, extent);
            key = hash(key, (double)row);
            at %= size_in(step, extent);
        }
        position = position * dim_at(extent, step->rows) + at;
    }
    double bits = hash(key, (double)position), range = BIT(RANDOM_FRACTION_BITS);
    return step->node->type == TYPE_I32 ? bits : (bits - floor(bits / range) * range) / range;
}

static double leaf_element(const Step *step, int64_t position) {
    const Environment *environment = step->environment;
    int index = step->attr->index;
    switch (step->node->op) {
    case OP_CONSTANT: return step->attr->number;
    case OP_LITERAL: return dlc_load(step->node->type, step->attr->data, position);
    case OP_INPUT: return environment->inputs[index][position];
    case OP_STATE: return environment->states[index][position];
    case OP_PARTIAL: return environment->partials[index][position];
    case OP_FLAG: return environment->flags[index];
    case OP_CONTROL: return environment->control[index];
    case OP_SIZE: return (double)size_in(step, step->attr->size);
    case OP_IOTA: return (double)position;
    case OP_ARGUMENT: // a loop fills it
#define OP(...) CASE_UNLESS_CLASS(LEAF, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    ENSURE(step->node->op == OP_RANDOM);
    return random_element(step, position);
}

static double elementwise_element(const Step *step, int64_t position) {
    const Node *node = step->node;
    double operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = step->in[i].data[position];
    DlcFault *fault = &step->environment->fault;
    if (node->op == OP_CHECK && operands[1] == 0 && !fault->site_plus_one)
        *fault = (DlcFault){step->attr->site + 1, operands[0]};
    if (node->op != OP_CAST)
        return scalar_apply(node->op, node->type, operands);
    return type_is_float(node->type) ? operands[0] : scalar_cast(node->type, node->operands[0]->type, operands[0]);
}

// Where a point of the windows lies in the whole.
static Point under_window(const Attributes *attr, const Array *windows, Point point) {
    return moved(point, attr->axis, point.at[attr->axis] * attr->step + point.at[windows->rank - 1] * attr->dilation);
}

static double view_element(const Step *step, Point point) {
    const Attributes *attr = step->attr;
    const Array *x = &step->in[0];
    Point source = point;
    switch (step->node->op) {
    case OP_BROADCAST: return *broadcast_element(x, point);
    case OP_SLICE: source.at[attr->axis] = size_in(step, attr->start) + point.at[attr->axis] * attr->step; break;
    case OP_WINDOW: source = under_window(attr, &step->out, point); break;
    case OP_FLIP:
        FOR_BITS (axis, attr->axes)
            source.at[axis] = x->dims[axis] - 1 - point.at[axis];
        break;
    case OP_PERMUTE:
        for (int axis = 0; axis < x->rank; axis++)
            source.at[attr->order[axis]] = point.at[axis];
        break;
    case OP_RESHAPE:
    case OP_STEP:
#define OP(...) CASE_UNLESS_CLASS(VIEW, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: INTERNAL_ERROR("%s moves no point", op_name(step->node->op));
    }
    return *element(x, source);
}

static double pad_element(const Step *step, Point point) {
    const Attributes *attr = step->attr;
    int64_t offset = point.at[attr->axis] - size_in(step, attr->start);
    if (offset < 0 || offset % attr->step || offset / attr->step >= step->in[0].dims[attr->axis])
        return attr->number;
    return *element(&step->in[0], moved(point, attr->axis, offset / attr->step));
}

static double concat_element(const Step *step, Point point) {
    int axis = step->attr->axis;
    const Array *part = step->in;
    while (point.at[axis] >= part->dims[axis])
        point.at[axis] -= part++->dims[axis];
    return *element(part, point);
}

// The element of the table behind one of the looked-up rows' elements.
static double *table_element(const Array *table, const Array *ids, int64_t position) {
    int64_t width = table->count / table->dims[0], id = (int64_t)ids->data[position / width];
    ENSURE(id >= 0 && id < table->dims[0]);
    return &table->data[id * width + position % width];
}

static bool is_before(double a, double b, bool descending) {
    if (isnan(a) || isnan(b))
        return descending ? !isnan(b) : !isnan(a);
    return descending ? a > b : a < b;
}

// False if the op is not defined element by element.
static bool define_element(const Step *step, int64_t position, double *value) {
    Op op = step->node->op;
    const Array *in = step->in;
    int axis = step->attr->axis;
    if (!step->node->operand_count)
        *value = leaf_element(step, position);
    else if (op_class(op) == CLASS_ELEMENTWISE)
        *value = elementwise_element(step, position);
    else if (op == OP_RESHAPE || op == OP_TRANSFER || op == OP_DETACH || op == OP_JOIN)
        *value = in[0].data[position];
    else if (op == OP_LOOKUP)
        *value = *table_element(&in[0], &in[1], position);
    else {
        Point point = point_of(&step->out, position);
        if (op_class(op) == CLASS_VIEW)
            *value = view_element(step, point);
        else if (op == OP_PAD)
            *value = pad_element(step, point);
        else if (op == OP_CONCAT)
            *value = concat_element(step, point);
        else if (op == OP_GATHER)
            *value = *element(&in[0], moved(point, axis, (int64_t)in[1].data[position]));
        else if (op == OP_STANDARDIZE)
            *value = (in[0].data[position] - *broadcast_element(&in[1], point)) * *broadcast_element(&in[2], point);
        else
            return false;
    }
    return true;
}

// ---- Ops that say where each element goes ----

static void combine(const Step *step, Op op, double *into, double value) {
    *into = scalar_apply(op, step->node->type, (double[]){*into, value});
}

// `into` has x's shape with some axes reduced.
static void reduce(const Step *step, Op combiner, const Array *x, const Array *into) {
    for (int64_t i = 0; i < into->count; i++)
        into->data[i] = combiner == OP_ADD ? 0 : combiner == OP_MAXIMUM ? -INFINITY : INFINITY;
    for (int64_t i = 0; i < x->count; i++)
        combine(step, combiner, broadcast_element(into, point_of(x, i)), x->data[i]);
}

static void find_extreme(const Step *step, bool largest) {
    const Array *x = &step->in[0];
    Array best = make_array(step, &step->node->shape);
    for (int64_t i = 0; i < x->count; i++) {
        Point point = point_of(x, i);
        int64_t position = 0;
        FOR_BITS (axis, step->attr->axes)
            position = position * x->dims[axis] + point.at[axis];
        double *so_far = broadcast_element(&best, point), value = x->data[i];
        if (position == 0 || (!isnan(*so_far) && (isnan(value) || (largest ? value > *so_far : value < *so_far)))) {
            *so_far = value;
            *broadcast_element(&step->out, point) = (double)position;
        }
    }
}

static void softmax(const Step *step) {
    const Array *x = &step->in[0], *out = &step->out;
    Shape reduced = shape_reduced(step->node->shape, step->attr->axes);
    Array tops = make_array(step, &reduced);
    Array totals = make_array(step, &reduced);
    reduce(step, OP_MAXIMUM, x, &tops);
    for (int64_t i = 0; i < x->count; i++)
        out->data[i] = exp(x->data[i] - *broadcast_element(&tops, point_of(x, i)));
    reduce(step, OP_ADD, out, &totals);
    for (int64_t i = 0; i < x->count; i++) {
        double top = *broadcast_element(&tops, point_of(x, i)), total = *broadcast_element(&totals, point_of(x, i));
        if (step->node->op == OP_LOG_SOFTMAX)
            out->data[i] = x->data[i] - top - log(total);
        else
            out->data[i] = step->attr->masked && top == -INFINITY ? 0 : out->data[i] / total;
    }
}

static void contract(const Step *step) {
    const Array *a = &step->in[0], *b = &step->in[1];
    Array both = {.rank = a->rank, .count = 1};
    for (int axis = 0; axis < both.rank; axis++) {
        both.dims[axis] = a->dims[axis] == 1 ? b->dims[axis] : a->dims[axis];
        both.count *= both.dims[axis];
    }
    for (int64_t i = 0; i < both.count; i++) {
        Point point = point_of(&both, i);
        *broadcast_element(&step->out, point) += *broadcast_element(a, point) * *broadcast_element(b, point);
    }
}

static void cumulative_sum(const Step *step) {
    int axis = step->attr->axis;
    for (int64_t i = 0; i < step->out.count; i++) {
        Point point = point_of(&step->out, i);
        step->out.data[i] = step->in[0].data[i];
        if (point.at[axis])
            combine(step, OP_ADD, &step->out.data[i], *element(&step->out, moved(point, axis, point.at[axis] - 1)));
    }
}

// Each element goes after as many as come before it.
static void sort_positions(const Step *step) {
    const Array *x = &step->in[0];
    int axis = step->attr->axis;
    for (int64_t i = 0; i < x->count; i++) {
        Point point = point_of(x, i);
        int64_t rank = 0;
        for (int64_t j = 0; j < x->dims[axis]; j++) {
            double other = *element(x, moved(point, axis, j));
            rank += j < point.at[axis] ? !is_before(x->data[i], other, step->attr->descending)
                                       : is_before(other, x->data[i], step->attr->descending);
        }
        *element(&step->out, moved(point, axis, rank)) = (double)point.at[axis];
    }
}

static void scatter(const Step *step) {
    const Array *index = &step->in[1];
    memcpy(step->out.data, step->in[0].data, sizeof(double) * (size_t)step->out.count);
    for (int64_t i = 0; i < index->count; i++)
        combine(step, step->attr->takes_maximum ? OP_MAXIMUM : OP_ADD,
                element(&step->out, moved(point_of(index, i), step->attr->axis, (int64_t)index->data[i])),
                step->in[2].data[i]);
}

// The three convolutions run over the same triples of elements. Each adds the product of two to the third.
static void convolve(const Step *step, const Array *x, const Array *weight, const Array *y) {
    ConvGeometry conv = step->attr->conv;
    int64_t taps = weight->count / weight->dims[0];
    for (int64_t i = 0; i < y->count * taps; i++) {
        Point output = point_of(y, i / taps), tap = point_of(weight, output.at[1] * taps + i % taps), input = output;
        input.at[1] = output.at[1] / (weight->dims[0] / conv.groups) * weight->dims[1] + tap.at[1];
        bool inside = true;
        for (int side = 0; side < 2; side++) {
            int axis = 2 + side;
            input.at[axis] =
                output.at[axis] * conv.stride[side] + tap.at[axis] * conv.dilation[side] - conv.padding[side];
            inside &= input.at[axis] >= 0 && input.at[axis] < x->dims[axis];
        }
        if (!inside)
            continue;
        if (y == &step->out)
            *element(y, output) += *element(x, input) * *element(weight, tap);
        else if (x == &step->out)
            *element(x, input) += *element(y, output) * *element(weight, tap);
        else
            *element(weight, tap) += *element(x, input) * *element(y, output);
    }
}

// By the runtime's own code, which its tests hold to a separate definition.
static void decode(const Step *step) {
    const Array *x = &step->in[0], *out = &step->out;
    Decoder decoder = node_decoder(step->node);
    Type from = step->node->operands[0]->type, to = step->node->type;
    int64_t rows = x->dims[0];
    char *operand = NEW_ARRAY(step->arena, char, x->count *type_bytes(from));
    char *result = NEW_ARRAY(step->arena, char, out->count *type_bytes(to));
    char *scratch = NEW_ARRAY(step->arena, char, decoder_scratch_bytes(&decoder));
    for (int64_t i = 0; i < x->count; i++)
        dlc_store(from, operand, i, x->data[i]);
    for (int64_t row = 0; row < rows; row++)
        decode_row(&decoder, operand + x->count / rows * row * type_bytes(from),
                   result + out->count / rows * row * type_bytes(to), scratch);
    for (int64_t i = 0; i < out->count; i++)
        out->data[i] = dlc_load(to, result, i);
}

// ---- Loops ----

static void compute(const Step *step);

static void round_to_type(const Step *step) {
    Type type = step->node->type;
    bool rounds = type_is_narrow(type) || (type == TYPE_F32 && !step->environment->in_double);
    for (int64_t i = 0; rounds && i < step->out.count; i++)
        step->out.data[i] = scalar_cast(type, TYPE_F64, step->out.data[i]);
}

static Step begin_step(Arena *arena, Environment *environment, int64_t rows, const Node *node, const Array *values) {
    Array *in = NEW_ARRAY(arena, Array, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        in[i] = values[node->operands[i]->id];
    Step step = {arena, environment, rows, node, &node->attr, in, {0}};
    step.out = make_array(&step, &node->shape);
    return step;
}

// `given` has the loop's operands, with each carry as it is now.
static void run_body(const Step *loop, const bool *needed, const Array *given, int64_t place, Array *values) {
    FOR_EACH (item, loop->attr->body->graph->nodes) {
        const Node *node = *item;
        if (!needed[node->id])
            continue;
        Step step = begin_step(loop->arena, loop->environment, loop->rows, node, values);
        if (node->op == OP_ARGUMENT) {
            bool is_stepped = loop->attr->body->parameters.items[node->attr.index].role == SCAN_STEPPED;
            step.out.data = given[node->attr.index].data + (is_stepped ? place * step.out.count : 0);
        } else {
            compute(&step);
            round_to_type(&step);
        }
        values[node->id] = step.out;
    }
}

static void scan(const Step *step) {
    const ScanBody *body = step->attr->body;
    const Node *inner = scan_inner(step->node);
    bool *needed = NEW_ARRAY(step->arena, bool, body->graph->nodes.count);
    needed[inner->id] = true;
    scan_mark_needed(body, needed);
    Array *values = NEW_ARRAY(step->arena, Array, body->graph->nodes.count);
    Array *given = arena_copy(step->arena, step->in, sizeof(Array) * (size_t)body->parameters.count);
    int64_t steps = size_in(step, body->steps);
    for (int64_t turn = 0; turn < steps; turn++) {
        int64_t place = body->reverse ? steps - 1 - turn : turn, count = step->out.count / steps;
        run_body(step, needed, given, place, values);
        if (step->node->op == OP_SCAN_STACK)
            memcpy(step->out.data + place * count, values[inner->id].data, sizeof(double) * (size_t)count);
        FOR_EACH (parameter, body->parameters)
            if (parameter->next)
                given[parameter->argument->attr.index] = values[parameter->next->id];
    }
    if (step->node->op == OP_SCAN_LAST)
        memcpy(step->out.data, given[inner->attr.index].data, sizeof(double) * (size_t)step->out.count);
}

// ---- Running a graph ----

static void compute_whole(const Step *step) {
    const Array *in = step->in, *out = &step->out;
    switch (step->node->op) {
    case OP_SUM: reduce(step, OP_ADD, &in[0], out); break;
    case OP_MAX:
    case OP_MAX_AT: reduce(step, OP_MAXIMUM, &in[0], out); break;
    case OP_MIN: reduce(step, OP_MINIMUM, &in[0], out); break;
    case OP_ARGMAX:
    case OP_ARGMIN: find_extreme(step, step->node->op == OP_ARGMAX); break;
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX: softmax(step); break;
    case OP_CONTRACT: contract(step); break;
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_ATTENTION_DELTA:
    case OP_ATTENTION_GRADIENT: interpret_attention(step->arena, step->node, in, out); break;
    case OP_CUMSUM: cumulative_sum(step); break;
    case OP_ARGSORT: sort_positions(step); break;
    case OP_SCATTER: scatter(step); break;
    case OP_SCAN_LAST:
    case OP_SCAN_STACK: scan(step); break;
    case OP_SUPPRESS:
    case OP_COMPONENTS:
    case OP_RECTANGLES: decode(step); break;
    case OP_CONV: convolve(step, &in[0], &in[1], out); break;
    case OP_CONV_INPUT: convolve(step, out, &in[1], &in[0]); break;
    case OP_CONV_WEIGHT: convolve(step, &in[0], out, &in[1]); break;
    case OP_FOLD:
        for (int64_t i = 0; i < in[0].count; i++)
            combine(step, OP_ADD, element(out, under_window(step->attr, &in[0], point_of(&in[0], i))), in[0].data[i]);
        break;
    case OP_ROW_SUMS:
        for (int64_t i = 0; i < in[1].count; i++)
            combine(step, OP_ADD, table_element(out, &in[0], i), in[1].data[i]);
        break;
        // These are defined element by element.
#define OP(...) CASE_IF_CLASS(LEAF, __VA_ARGS__)
#include "ir/ops.def"
#define OP(...) CASE_IF_CLASS(ELEMENTWISE, __VA_ARGS__)
#include "ir/ops.def"
#define OP(...) CASE_IF_CLASS(VIEW, __VA_ARGS__)
#include "ir/ops.def"
    case OP_RANDOM:
    case OP_TRANSFER:
    case OP_DETACH:
    case OP_JOIN:
    case OP_LOOKUP:
    case OP_PAD:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_STANDARDIZE:
    // These need all ranks, or belong to an earlier or a later stage.
    case OP_ALL_SUM:
    case OP_ALL_GATHER:
    case OP_SCATTER_SUM:
    case OP_SPLICE:
    case OP_TAPE:
    case OP_RECORD:
    case OP_REPEAT:
    case OP_REWIND:
    case OP_GRADIENT:
    case OP_COUNT: INTERNAL_ERROR("%s cannot be interpreted", op_name(step->node->op));
    }
}

static void exchange(const Step *step, Array *const *values, const Environment *environments, int ranks) {
    for (int rank = 0; rank < ranks; rank++) {
        const Array *x = &values[rank][step->node->operands[0]->id];
        const int32_t *control = environments[rank].control;
        for (int64_t i = 0; i < x->count; i++)
            if (step->node->op == OP_ALL_SUM)
                combine(step, OP_ADD, &step->out.data[i], x->data[i]);
            else if (control[DLC_CONTROL_SHARD_ROWS])
                step->out.data[x->count / x->dims[0] * control[DLC_CONTROL_SHARD_START] + i] = x->data[i];
    }
}

static void compute(const Step *step) {
    for (int64_t i = 0; i < step->out.count; i++)
        if (!define_element(step, i, &step->out.data[i])) {
            compute_whole(step);
            return;
        }
}

static int64_t rows_for(const Environment *environment, const Node *node) {
    bool is_whole = environment->is_shared && !node->origin.sharded;
    return is_whole ? environment->control[DLC_CONTROL_WHOLE_ROWS] : environment->rows;
}

Array **graph_interpret_ranks(Arena *arena, const Graph *graph, Environment *environments, int ranks) {
    Array **values = NEW_ARRAY(arena, Array *, ranks);
    for (int rank = 0; rank < ranks; rank++)
        values[rank] = NEW_ARRAY(arena, Array, graph->nodes.count);
    const bool *live = graph_find_live(graph);
    for (int id = 0; id < graph->nodes.count; id++)
        for (int rank = 0; live[id] && rank < ranks; rank++) {
            const Node *node = graph->nodes.items[id];
            Step step = begin_step(arena, &environments[rank], rows_for(&environments[rank], node), node, values[rank]);
            if (node->op == OP_ALL_SUM || node->op == OP_ALL_GATHER)
                exchange(&step, values, environments, ranks);
            else
                compute(&step);
            round_to_type(&step);
            values[rank][id] = step.out;
        }
    return values;
}

Array *graph_interpret(Arena *arena, const Graph *graph, Environment *environment) {
    return graph_interpret_ranks(arena, graph, environment, 1)[0];
}
