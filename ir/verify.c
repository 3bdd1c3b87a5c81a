// The rules of ops.def, as checks.
#include "ir/inspect.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/scan.h"

#define REQUIRE(condition, flaw)                                                                                       \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return flaw;                                                                                               \
    } while (0)

static bool is_arithmetic(Type type) {
    return type != TYPE_BOOL && type != TYPE_U8 && !type_is_narrow(type);
}

static bool is_arithmetic_float(Type type) {
    return type_is_float(type) && is_arithmetic(type);
}

// Of a product's operands, or of its result. The sums are in f32 either way.
static bool suits_products(Type type) {
    return type == TYPE_F32 || type_is_narrow(type);
}

static bool is_index(Type type) {
    return type == TYPE_I32 || type == TYPE_I64;
}

static bool has_shape(const Node *node, Shape shape) {
    return shape_equal(&node->shape, &shape);
}

static bool equal_off_axis(const Node *a, const Node *b, int axis) {
    return has_shape(a, shape_with(b->shape, axis, a->shape.dims[axis]));
}

static bool is_permutation(const int8_t *order, int64_t rank) {
    AxisSet seen = 0;
    for (int axis = 0; axis < rank; axis++)
        if (order[axis] >= 0 && order[axis] < rank)
            seen |= BIT(order[axis]);
    return seen == BIT(rank) - 1;
}

// ---- Types ----

static bool takes_type(Op op, Type type) {
    if (op >= OP_EXP && op <= OP_ROUND)
        return is_arithmetic_float(type);
    switch (op) {
    case OP_DIV:
    case OP_CHAIN:
    case OP_CHAIN_DIV:
    case OP_POW:
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX:
    case OP_STANDARDIZE: return is_arithmetic_float(type);
    case OP_NEG:
    case OP_ABS:
    case OP_SIGN:
    case OP_RELU:
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_SUM:
    case OP_CUMSUM:
    case OP_SCATTER:
    case OP_FOLD:
    case OP_ROW_SUMS:
    case OP_SIZE:
    case OP_IOTA: return is_arithmetic(type);
    case OP_MAXIMUM:
    case OP_MINIMUM:
    case OP_MAX:
    case OP_MIN:
    case OP_MAX_AT:
    case OP_ALL_SUM: return !type_is_narrow(type);
    case OP_NOT:
    case OP_AND:
    case OP_SUPPRESS:
    case OP_OR: return type == TYPE_BOOL;
    case OP_HASH:
    case OP_COMPONENTS:
    case OP_CONTROL: return type == TYPE_I32;
    case OP_FLAG:
    case OP_SCATTER_SUM:
    case OP_RECTANGLES:
    case OP_GRADIENT: return type == TYPE_F32;
    case OP_CONTRACT:
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT: return suits_products(type);
    case OP_RANDOM: return type == TYPE_F32 || type == TYPE_I32;
    default: return true;
    }
}

static bool operand_type_fits(const Node *node, int position) {
    Type type = node->operands[position]->type;
    switch (node->op) {
    case OP_CAST:
    case OP_SCAN_LAST:
    case OP_SCAN_STACK:
    case OP_REPEAT: return true;
    case OP_REWIND: return position == 1 || type == node->type;
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return node->type == TYPE_BOOL && type == node->operands[0]->type && !type_is_narrow(type);
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_ARGSORT: return node->type == TYPE_I32 && !type_is_narrow(type);
    case OP_CONTRACT:
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT:
        if (position >= 2)
            return type == node->type && shape_equal(&node->operands[position]->shape, &node->shape);
        return type == node->operands[0]->type && (type == node->type || type_is_narrow(type));
    case OP_COMPONENTS: return type == TYPE_BOOL;
    case OP_RECTANGLES: return type == TYPE_I32;
    case OP_SELECT: return type == (position == 0 ? TYPE_BOOL : node->type);
    case OP_CHECK: return type == (position == 1 ? TYPE_BOOL : node->type);
    case OP_ROW_SUMS: return position == 0 ? is_index(type) : type == node->type;
    case OP_LOOKUP:
    case OP_GATHER:
    case OP_SCATTER:
    case OP_MAX_AT: return position == 1 ? is_index(type) : type == node->type;
    default: return type == node->type;
    }
}

// ---- Shapes ----

// What depends on a declared size, the runtime checks, so only what can never hold is a flaw.
static bool may_be_at_least_zero(Poly slack) {
    int terms = poly_term_count(&slack);
    if (terms && dim_is_ragged(poly_term(&slack, terms - 1)))
        return !poly_never_negative(poly_sub(poly_of(dim_of(-1)), slack));
    return poly_never_negative(slack);
}

// For SLICE and PAD: `part` takes every step-th element of `whole` from the start.
static const char *strided_flaw(const Node *whole, const Node *part, const Attributes *attr) {
    REQUIRE(equal_off_axis(whole, part, attr->axis), "the other axes differ");
    REQUIRE(attr->step > 0 && may_be_at_least_zero(poly_of(attr->start)), "the start or the step is out of range");
    Dim count = part->shape.dims[attr->axis];
    Poly end = poly_add(poly_of(attr->start), poly_of(dim_times(count, attr->step)));
    end = poly_sub(end, poly_of(dim_of(attr->step - 1)));
    REQUIRE(dim_is(count, 0) || may_be_at_least_zero(poly_sub(poly_of(whole->shape.dims[attr->axis]), end)),
            "it runs past the end");
    return NULL;
}

// For WINDOW and FOLD.
static const char *window_flaw(const Node *whole, const Node *windows, const Attributes *attr) {
    int64_t rank = whole->shape.rank;
    REQUIRE(windows->shape.rank == rank + 1 && attr->axis < rank, "the windows need one more axis");
    Dim length = whole->shape.dims[attr->axis], count = windows->shape.dims[attr->axis];
    Dim size = windows->shape.dims[rank];
    REQUIRE(has_shape(whole, shape_with(shape_remove(windows->shape, BIT(rank)), attr->axis, length)),
            "the other axes differ");
    REQUIRE(!dim_has_rows(length) && !dim_has_rows(count) && dim_is_static(size), "windows cannot run along rows");
    REQUIRE(attr->step > 0 && attr->dilation > 0 && dim_multiple(count) > 0 && dim_multiple(size) > 0,
            "there are no windows");
    Dim last = dim_plus(dim_times(dim_plus(count, -1), attr->step), (dim_constant(size) - 1) * attr->dilation);
    REQUIRE(may_be_at_least_zero(poly_of(dim_sub(length, dim_plus(last, 1)))), "it runs past the end");
    return NULL;
}

// For LOOKUP and ROW_SUMS.
static const char *rows_flaw(const Node *table, const Node *ids, const Node *rows) {
    REQUIRE(table->shape.rank >= 1 && rows->shape.rank == ids->shape.rank + table->shape.rank - 1, "the ranks differ");
    for (int64_t axis = 0; axis < rows->shape.rank; axis++) {
        Dim expected = axis < ids->shape.rank ? ids->shape.dims[axis] : table->shape.dims[axis - ids->shape.rank + 1];
        REQUIRE(dim_equal(rows->shape.dims[axis], expected), "the rows are not [ids..., rest...]");
    }
    return NULL;
}

static const char *conv_flaw(const Node *x, const Node *weight, const Node *y, ConvGeometry geometry) {
    REQUIRE(x->shape.rank == 4 && weight->shape.rank == 4, "a convolution takes four axes");
    for (int side = 0; side < 2; side++)
        REQUIRE(geometry.stride[side] > 0 && geometry.dilation[side] > 0 && geometry.padding[side] >= 0,
                "the geometry is out of range");
    REQUIRE(geometry.groups > 0 && dim_multiple(weight->shape.dims[0]) % geometry.groups == 0 &&
                dim_equal(dim_times(weight->shape.dims[1], geometry.groups), x->shape.dims[1]),
            "the channels do not match");
    REQUIRE(has_shape(y, conv_result_shape(&x->shape, &weight->shape, geometry)), "the sizes do not match");
    return NULL;
}

static const char *permute_flaw(const Node *node, const Node *x) {
    REQUIRE(node->shape.rank == x->shape.rank && is_permutation(node->attr.order, x->shape.rank), "bad order");
    for (int axis = 0; axis < x->shape.rank; axis++)
        REQUIRE(dim_equal(node->shape.dims[axis], x->shape.dims[node->attr.order[axis]]), "wrong shape");
    return NULL;
}

static const char *concat_flaw(const Node *node) {
    Poly length = {0};
    for (int i = 0; i < node->operand_count; i++) {
        REQUIRE(equal_off_axis(node, node->operands[i], node->attr.axis), "the other axes differ");
        length = poly_add(length, poly_of(node->operands[i]->shape.dims[node->attr.axis]));
    }
    REQUIRE(poly_is_zero(poly_sub(length, poly_of(node->shape.dims[node->attr.axis]))), "the lengths do not add up");
    return NULL;
}

static const char *flaw_unless(bool shapes_fit) {
    return shapes_fit ? NULL : "the shapes do not fit";
}

static const char *decoder_flaw(const Node *node, const Node *x) {
    const Dim *in = x->shape.dims, *out = node->shape.dims;
    REQUIRE(dim_is_static(shape_extent(&x->shape, shape_axes_after(&x->shape, 0))), "only the number of rows may vary");
    if (node->op == OP_SUPPRESS)
        return flaw_unless(has_shape(node, SHAPE(in[0], in[1])) && has_shape(x, SHAPE(in[0], in[1], in[1])));
    if (node->op == OP_COMPONENTS)
        return flaw_unless(node->shape.rank == 3 && has_shape(x, SHAPE(out[0], dim_of(9), out[1], out[2])));
    return flaw_unless(x->shape.rank == 3 && has_shape(node, SHAPE(in[0], dim_of(dim_multiple(out[1])), dim_of(8))));
}

static const char *scan_flaw(const Node *node) {
    const ScanBody *body = node->attr.body;
    REQUIRE(node->operand_count == body->parameters.count, "it needs an operand for each parameter");
    for (int i = 0; i < node->operand_count; i++) {
        const Node *argument = body->parameters.items[i].argument;
        bool is_stepped = body->parameters.items[i].role == SCAN_STEPPED;
        REQUIRE(node->operands[i]->type == argument->type &&
                    has_shape(node->operands[i],
                              is_stepped ? shape_insert(argument->shape, 0, body->steps) : argument->shape),
                "an operand does not fit its parameter");
    }
    Shape inner = scan_inner(node)->shape;
    return flaw_unless(has_shape(node, node->op == OP_SCAN_STACK ? shape_insert(inner, 0, body->steps) : inner));
}

// For ALL_GATHER and SCATTER_SUM. A piece is [its slabs, a slab's elements].
static const char *piece_flaw(const Node *whole, const Node *piece, Dim slabs) {
    if (dim_is(slabs, 0))
        return flaw_unless(has_shape(piece, whole->shape));
    return flaw_unless(piece->shape.rank == 2 &&
                       dim_equal(dim_mul(slabs, piece->shape.dims[1]), shape_elements(&whole->shape)));
}

static bool broadcasts_to(const Node *a, const Node *b, AxisSet reduced, const Node *result) {
    Shape both;
    return a->shape.rank == b->shape.rank && shape_broadcast(&a->shape, &b->shape, &both) &&
           has_shape(result, shape_reduced(both, reduced));
}

static bool operands_have_own_shape(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!has_shape(node->operands[i], node->shape))
            return false;
    return true;
}

static const char *leaf_flaw(const Node *node) {
    switch (node->op) {
    case OP_LITERAL: return flaw_unless(node->attr.data && dim_is_static(shape_elements(&node->shape)));
    case OP_FLAG:
    case OP_CONTROL:
    case OP_SIZE: return flaw_unless(node->shape.rank == 0);
    case OP_IOTA: return flaw_unless(node->shape.rank == 1);
    default: return NULL;
    }
}

static const char *shape_flaw(const Node *node) {
    Node *const *in = node->operands;
    const Attributes *attr = &node->attr;
    Shape reduced = shape_reduced(in[0]->shape, attr->axes);
    if (op_class(node->op) == CLASS_REDUCTION)
        return flaw_unless(has_shape(node, reduced));
    if (op_is_decoder(node->op))
        return decoder_flaw(node, in[0]);
    switch (node->op) {
    case OP_COPY: return flaw_unless(has_shape(node, in[0]->shape) && is_permutation(attr->order, node->shape.rank));
    case OP_RESHAPE: return flaw_unless(dim_equal(shape_elements(&node->shape), shape_elements(&in[0]->shape)));
    case OP_PERMUTE: return permute_flaw(node, in[0]);
    case OP_BROADCAST: return flaw_unless(broadcasts_to(in[0], node, 0, node));
    case OP_SLICE: return strided_flaw(in[0], node, attr);
    case OP_PAD: return strided_flaw(node, in[0], attr);
    case OP_WINDOW: return window_flaw(in[0], node, attr);
    case OP_FOLD: return window_flaw(node, in[0], attr);
    case OP_LOOKUP: return rows_flaw(in[0], in[1], node);
    case OP_ROW_SUMS: return rows_flaw(node, in[0], in[1]);
    case OP_GATHER: return flaw_unless(has_shape(node, in[1]->shape) && equal_off_axis(node, in[0], attr->axis));
    case OP_SCATTER:
        return flaw_unless(has_shape(node, in[0]->shape) && has_shape(in[1], in[2]->shape) &&
                           equal_off_axis(node, in[2], attr->axis));
    case OP_CONTRACT: return flaw_unless(broadcasts_to(in[0], in[1], attr->axes, node));
    case OP_CONCAT: return concat_flaw(node);
    case OP_ALL_GATHER: return piece_flaw(node, in[0], attr->size);
    case OP_SCATTER_SUM: return piece_flaw(in[0], node, attr->size);
    case OP_SCAN_LAST:
    case OP_SCAN_STACK: return scan_flaw(node);
    case OP_STEP:
    case OP_TAPE:
    case OP_REWIND: return flaw_unless(equal_off_axis(node, in[0], 0));
    case OP_SPLICE: return flaw_unless(in[0]->op == OP_STATE && equal_off_axis(in[0], in[1], 0));
    case OP_RECORD: return flaw_unless(in[0]->op == OP_TAPE && equal_off_axis(in[0], in[1], 0));
    case OP_STANDARDIZE:
        return flaw_unless(has_shape(node, in[0]->shape) && has_shape(in[1], reduced) && has_shape(in[2], reduced));
    case OP_MAX_AT: return flaw_unless(has_shape(node, reduced) && has_shape(in[1], reduced));
    case OP_CONV: return conv_flaw(in[0], in[1], node, attr->conv);
    case OP_CONV_INPUT: return conv_flaw(node, in[1], in[0], attr->conv);
    case OP_CONV_WEIGHT: return conv_flaw(in[0], node, in[1], attr->conv);
    case OP_GRADIENT: return flaw_unless(in[0]->shape.rank == 0 && has_shape(node, in[1]->shape));
    default: return flaw_unless(operands_have_own_shape(node));
    }
}

const char *node_flaw(const Node *node) {
    int expected = op_operand_count(node->op);
    int terms = node->operand_count - expected, most_terms = node->op == OP_CONTRACT ? 2 : 0;
    REQUIRE(expected < 0 ? node->operand_count > 0 : terms >= 0 && terms <= most_terms, "wrong number of operands");
    if (op_is_attention(node->op))
        return attention_flaw(node);
    REQUIRE(takes_type(node->op, node->type), "the op does not take this type");
    for (int i = 0; i < node->operand_count; i++)
        REQUIRE(operand_type_fits(node, i), "an operand has the wrong type");
    for (int axis = 0; axis < node->shape.rank; axis++)
        REQUIRE(dim_multiple(node->shape.dims[axis]) >= 0, "a size is negative");
    REQUIRE(node->attr.axis >= 0 && node->attr.axis < MAX(node->shape.rank, 1), "the axis is out of range");
    REQUIRE(!(node->attr.axes & ~shape_all_axes(&node->shape)), "an axis is out of range");
    return node->operand_count ? shape_flaw(node) : leaf_flaw(node);
}

// ---- The graph in its model ----

#define HAS_ITEM(vec, index) ((index) >= 0 && (index) < (vec).count)

static bool matches(const Node *node, const Declaration *declaration) {
    return node->type == declaration->type && has_shape(node, declaration->shape);
}

static bool matches_state(const Node *node, const State *state) {
    return node->type == state->tensor.type && has_shape(node, state->slabs ? state->piece : state->tensor.shape);
}

static bool reference_fits(const Model *model, const Node *node) {
    int index = node->attr.index;
    switch (node->op) {
    case OP_INPUT:
        if (model->generation.most_tokens && index == model->generation.tokens) // a step takes only the new ones
            return node->type == TYPE_I32 && node->shape.rank == 2;
        return HAS_ITEM(model->inputs, index) && matches(node, &model->inputs.items[index]);
    case OP_STATE: return HAS_ITEM(model->states, index) && matches_state(node, &model->states.items[index]);
    case OP_PARTIAL: return HAS_ITEM(model->partials, index) && matches(node, &model->partials.items[index].tensor);
    case OP_FLAG: return HAS_ITEM(model->flags, index);
    case OP_CHECK: return HAS_ITEM(model->sites, node->attr.site);
    case OP_CONTROL: return index >= 0 && index < DLC_CONTROL_COUNT;
    default: return true;
    }
}

static bool result_fits(const Model *model, const Result *result) {
    const Node *node = result->node;
    int index = result->index;
    switch (result->role) {
    case RESULT_LOSS: return node->type == TYPE_F32 && node->shape.rank == 0;
    case RESULT_OUTPUT: return HAS_ITEM(model->outputs, index) && matches(node, &model->outputs.items[index]);
    case RESULT_PARTIAL: return HAS_ITEM(model->partials, index) && matches(node, &model->partials.items[index].tensor);
    case RESULT_LOGITS: return node->type == TYPE_F32;
    case RESULT_METRIC:
        return HAS_ITEM(model->metrics, index) && shape_equal(&node->shape, &model->metrics.items[index].shape);
    case RESULT_RATE: return HAS_ITEM(model->rates, index) && node->type == TYPE_F32 && node->shape.rank == 0;
    case RESULT_STATE: return HAS_ITEM(model->states, index) && matches_state(node, &model->states.items[index]);
    }
    return false;
}

static bool stands_before(const Graph *graph, const Node *node, int limit) {
    return node->id >= 0 && node->id < limit && graph->nodes.items[node->id] == node;
}

static const char *placed_node_flaw(const Model *model, const Graph *graph, int id) {
    const Node *node = graph->nodes.items[id];
    REQUIRE(node->id == id, "its id is not its position");
    for (int i = 0; i < node->operand_count; i++)
        REQUIRE(stands_before(graph, node->operands[i], id), "an operand does not come before it in this graph");
    REQUIRE(reference_fits(model, node), "it does not match the model's declaration");
    return node_flaw(node);
}

const char *graph_flaw(const Model *model, const Graph *graph) {
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        const char *flaw = placed_node_flaw(model, graph, id);
        if (flaw)
            return arena_format(graph->arena, "%s = %s: %s%s, from line %d: %s", node_label(graph->arena, node),
                                op_name(node->op), type_name(node->type), shape_text(graph->arena, &node->shape),
                                node->origin.at.line, flaw);
    }
    bool *written = NEW_ARRAY(graph->arena, bool, model->states.count);
    FOR_EACH (result, graph->results) {
        REQUIRE(stands_before(graph, result->node, graph->nodes.count), "a result is not in this graph");
        if (!result_fits(model, result))
            return arena_format(graph->arena, "the result %s does not match its declaration",
                                node_label(graph->arena, result->node));
        if (result->role == RESULT_STATE) {
            REQUIRE(!written[result->index], "a state has two results");
            written[result->index] = true;
        }
    }
    return NULL;
}

void graph_verify(const Model *model, const Graph *graph) {
    const char *flaw = graph_flaw(model, graph);
    if (flaw)
        INTERNAL_ERROR("malformed graph: %s", flaw);
}
