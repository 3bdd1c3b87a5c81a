#include "passes/generation/masks.h"

#include "common/base/types.h"
#include "common/macros.h"
#include "ir/op_cases.h"
#include "ir/scalar.h"

#include <math.h>

enum {
    LOWEST_SCORE = -10000,
    ROWS = 2,               // in the batch that is tried
    QUERIES_IN_TURN = 1024, // each is tried with the next key
    SAMPLES = 256,
    MOST_VISITS = 2000, // for one element
};

typedef struct {
    int64_t along[MAX_RANK];
} Point;

typedef struct {
    bool is_known;
    double number;
} Element;

typedef struct {
    const Model *model;
    int visits;
} Prober;

static const Element UNKNOWN = {0};

static Element known(double number) {
    return (Element){true, number};
}

static bool is_zero(Element x) {
    return x.is_known && x.number == 0;
}

static bool is_lowest(Element x) {
    return x.is_known && x.number <= LOWEST_SCORE;
}

static int64_t extent(const Node *node, int axis) {
    return dim_at(node->shape.dims[axis], ROWS);
}

static int64_t flat_place(const Node *node, Point point) {
    int64_t place = 0;
    for (int axis = 0; axis < node->shape.rank; axis++)
        place = place * extent(node, axis) + point.along[axis];
    return place;
}

static Point point_at(const Node *node, int64_t place) {
    Point point = {0};
    for (int axis = (int)node->shape.rank - 1; axis >= 0; axis--) {
        point.along[axis] = place % extent(node, axis);
        place /= extent(node, axis);
    }
    return point;
}

static Element element_of(Prober *prober, const Node *node, Point point);

static Point point_in_operand(const Node *view, Point point) {
    const Node *x = view->operands[0];
    const Attributes *attr = &view->attr;
    Point inner = point;
    switch (view->op) {
    case OP_RESHAPE: return point_at(x, flat_place(view, point));
    case OP_PERMUTE:
        for (int axis = 0; axis < x->shape.rank; axis++)
            inner.along[attr->order[axis]] = point.along[axis];
        return inner;
    case OP_BROADCAST:
        FOR_BITS (axis, shape_all_axes(&x->shape) & ~shape_long_axes(&x->shape))
            inner.along[axis] = 0;
        return inner;
    case OP_FLIP:
        FOR_BITS (axis, attr->axes)
            inner.along[axis] = extent(x, axis) - 1 - point.along[axis];
        return inner;
    case OP_SLICE:
        inner.along[attr->axis] = dim_at(attr->start, ROWS) + point.along[attr->axis] * attr->step;
        return inner;
    case OP_WINDOW:
        inner.along[attr->axis] = point.along[attr->axis] * attr->step + point.along[x->shape.rank] * attr->dilation;
        return inner;
    case OP_STEP: // a later pass makes those
#define OP(...) CASE_UNLESS_CLASS(VIEW, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s is no view of the front end's", op_name(view->op));
}

// Where one operand settles the result, the other may be unknown.
static Element combine(const Node *node, const Element *in) {
    Op op = node->op;
    bool is_float = type_is_float(node->type);
    if (((op == OP_MUL || op == OP_AND) && (is_zero(in[0]) || is_zero(in[1]))) || (op == OP_DIV && is_zero(in[0])))
        return known(0);
    if (op == OP_OR && ((in[0].is_known && in[0].number) || (in[1].is_known && in[1].number)))
        return known(1);
    if (is_float && (op == OP_ADD || op == OP_SUB || op == OP_MINIMUM) && is_lowest(in[0]) && !in[1].is_known)
        return in[0];
    if (is_float && (op == OP_ADD || op == OP_MINIMUM) && is_lowest(in[1]) && !in[0].is_known)
        return in[1];
    double numbers[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        if (!in[i].is_known)
            return UNKNOWN;
        numbers[i] = in[i].number;
    }
    return known(op == OP_CAST ? scalar_cast(node->type, node->operands[0]->type, numbers[0])
                               : scalar_apply(op, node->type, numbers));
}

static Element selected(Prober *prober, const Node *select, Point point) {
    Element condition = element_of(prober, select->operands[0], point);
    if (condition.is_known)
        return element_of(prober, select->operands[condition.number ? 1 : 2], point);
    Element a = element_of(prober, select->operands[1], point), b = element_of(prober, select->operands[2], point);
    return (is_lowest(a) && is_lowest(b)) || (a.is_known && b.is_known && a.number == b.number) ? a : UNKNOWN;
}

static Element padded(Prober *prober, const Node *pad, Point point) {
    int64_t *place = &point.along[pad->attr.axis], offset = *place - dim_at(pad->attr.start, ROWS);
    *place = offset / pad->attr.step;
    bool is_inside = offset >= 0 && offset % pad->attr.step == 0 && *place < extent(pad->operands[0], pad->attr.axis);
    return is_inside ? element_of(prober, pad->operands[0], point) : known(pad->attr.number);
}

static Element joined(Prober *prober, const Node *concat, Point point) {
    Node *const *part = concat->operands;
    for (int axis = concat->attr.axis; point.along[axis] >= extent(*part, axis); part++)
        point.along[axis] -= extent(*part, axis);
    return element_of(prober, *part, point);
}

static const Node *state_result(const Graph *graph, int state) {
    for (int i = 0; graph && i < graph->results.count; i++)
        if (graph->results.items[i].role == RESULT_STATE && graph->results.items[i].index == state)
            return graph->results.items[i].node;
    return NULL;
}

static Element stored(Prober *prober, int state, Point point) {
    const Model *model = prober->model;
    if (model->states.items[state].role != DLC_STATE_BUFFER ||
        state_result(entries_graph(&model->entries, DLC_TASK_TRAIN), state))
        return UNKNOWN;
    return element_of(prober, state_result(entries_graph(&model->entries, DLC_TASK_INIT), state), point);
}

static Element element_of(Prober *prober, const Node *node, Point point) {
    if (++prober->visits > MOST_VISITS)
        return UNKNOWN;
    switch (node->op) {
    case OP_CONSTANT: return known(node->attr.number);
    case OP_IOTA: return known((double)point.along[0]);
    case OP_LITERAL: return known(dlc_load(node->type, node->attr.data, flat_place(node, point)));
    case OP_STATE: return stored(prober, node->attr.index, point);
    case OP_PAD: return padded(prober, node, point);
    case OP_CONCAT: return joined(prober, node, point);
    case OP_SELECT: return selected(prober, node, point);
    case OP_SOFTMAX: return is_lowest(element_of(prober, node->operands[0], point)) ? known(0) : UNKNOWN;
    case OP_LOG_SOFTMAX: return is_lowest(element_of(prober, node->operands[0], point)) ? known(-INFINITY) : UNKNOWN;
    case OP_CHECK:
    case OP_COPY:
    case OP_DETACH: return element_of(prober, node->operands[0], point);
    default: break;
    }
    if (op_class(node->op) == CLASS_VIEW)
        return element_of(prober, node->operands[0], point_in_operand(node, point));
    if (op_class(node->op) != CLASS_ELEMENTWISE)
        return UNKNOWN;
    Element operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = element_of(prober, node->operands[i], point);
    return combine(node, operands);
}

static int64_t draw(int trial, int purpose, int64_t below) {
    double bits = scalar_apply(OP_HASH, TYPE_I32, (double[]){purpose, trial});
    return (uint32_t)(int32_t)bits % below;
}

bool hides_later_positions(const Model *model, const Node *x, int query_axis, int key_axis, Hiding hiding) {
    int64_t keys = extent(x, key_axis), queries = MIN(extent(x, query_axis), keys - 1);
    if (keys == 1 || extent(x, query_axis) == 1)
        return false;
    int in_turn = (int)MIN(queries, QUERIES_IN_TURN);
    for (int trial = 0; trial < in_turn + SAMPLES; trial++) {
        Point point = {0};
        for (int axis = 0; axis < x->shape.rank; axis++)
            point.along[axis] = draw(trial, axis, extent(x, axis));
        int64_t query = point.along[query_axis] = trial < in_turn ? trial : draw(trial, query_axis, queries);
        bool takes_next = trial < in_turn || trial % 2;
        point.along[key_axis] = query + 1 + (takes_next ? 0 : draw(trial, key_axis, keys - query - 1));
        Element element = element_of(&(Prober){.model = model}, x, point);
        if (!(hiding == HIDDEN_AS_ZERO ? is_zero(element) : is_lowest(element)))
            return false;
    }
    return true;
}
