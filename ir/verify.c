// The rules of ops.def, as checks.
#include "ir/inspect.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/op_cases.h"
#include "ir/scan.h"

#define REQUIRE(condition, flaw)                                                                                       \
    do {                                                                                                               \
        if (!(condition))                                                                                              \
            return flaw;                                                                                               \
    } while (0)

static bool is_arithmetic(Type type) {
    return type != TYPE_BOOL && type != TYPE_U8 && !type_is_narrow(type);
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

static const char *type_flaw_unless(bool result_fits, bool operands_fit) {
    REQUIRE(result_fits, "the op does not take this type");
    REQUIRE(operands_fit, "an operand has the wrong type");
    return NULL;
}

// Whether each operand but `exception`, which may be -1, has the type.
static bool operands_are(const Node *node, Type type, int exception) {
    for (int i = 0; i < node->operand_count; i++)
        if (i != exception && node->operands[i]->type != type)
            return false;
    return true;
}

// For an op whose operands have the result's type.
static const char *uniform_type_flaw(const Node *node, bool result_fits) {
    return type_flaw_unless(result_fits, operands_are(node, node->type, -1));
}

// Likewise, but for one operand that is a condition, or that holds indices.
static const char *conditional_type_flaw(const Node *node, int condition) {
    return type_flaw_unless(true,
                            node->operands[condition]->type == TYPE_BOOL && operands_are(node, node->type, condition));
}

static const char *indexed_type_flaw(const Node *node, int indices, bool result_fits) {
    return type_flaw_unless(result_fits,
                            is_index(node->operands[indices]->type) && operands_are(node, node->type, indices));
}

// Any operand past the two factors is a term, which is added to the sums.
static const char *product_type_flaw(const Node *node) {
    Type factors = node->operands[0]->type;
    bool operands_fit = node->operands[1]->type == factors && (factors == node->type || type_is_narrow(factors));
    for (int i = 2; i < node->operand_count; i++)
        operands_fit &= node->operands[i]->type == node->type && has_shape(node->operands[i], node->shape);
    return type_flaw_unless(suits_products(node->type), operands_fit);
}

static const char *mixed_type_flaw(const Node *node) {
    Node *const *in = node->operands;
    Type type = node->type;
    switch (node->op) {
    case OP_SELECT: return conditional_type_flaw(node, 0);
    case OP_CHECK: return conditional_type_flaw(node, 1);
    case OP_LOOKUP:
    case OP_GATHER: return indexed_type_flaw(node, 1, true);
    case OP_SCATTER: return indexed_type_flaw(node, 1, is_arithmetic(type));
    case OP_ROW_SUMS: return indexed_type_flaw(node, 0, is_arithmetic(type));
    case OP_MAX_AT: return indexed_type_flaw(node, 1, !type_is_narrow(type));
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_ARGSORT: return type_flaw_unless(type == TYPE_I32, !type_is_narrow(in[0]->type));
    case OP_CONTRACT:
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT: return product_type_flaw(node);
    case OP_COMPONENTS: return type_flaw_unless(type == TYPE_I32, in[0]->type == TYPE_BOOL);
    case OP_RECTANGLES: return type_flaw_unless(type == TYPE_F32, in[0]->type == TYPE_I32);
    case OP_RANDOM: return type_flaw_unless(type == TYPE_F32 || type == TYPE_I32, true);
    case OP_REWIND: return type_flaw_unless(true, in[0]->type == type);
    case OP_CAST: // these two take any types
    case OP_REPEAT:
    case OP_SCAN_LAST: // and the rest have theirs checked with their shapes
    case OP_SCAN_STACK:
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_ATTENTION_DELTA:
    case OP_ATTENTION_GRADIENT: return NULL;
#define OP CASE_UNLESS_MIXED_TYPES
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("the types of %s are not mixed", op_name(node->op));
}

static const char *type_flaw(const Node *node) {
    Type type = node->type;
    switch (op_types(node->op)) {
    case TYPES_ANY: return uniform_type_flaw(node, true);
    case TYPES_WIDE: return uniform_type_flaw(node, !type_is_narrow(type));
    case TYPES_NUMBER: return uniform_type_flaw(node, is_arithmetic(type));
    case TYPES_FLOAT: return uniform_type_flaw(node, is_arithmetic(type) && type_is_float(type));
    case TYPES_BOOL: return uniform_type_flaw(node, type == TYPE_BOOL);
    case TYPES_I32: return uniform_type_flaw(node, type == TYPE_I32);
    case TYPES_F32: return uniform_type_flaw(node, type == TYPE_F32);
    case TYPES_TEST: {
        Type tested = node->operands[0]->type;
        return type_flaw_unless(type == TYPE_BOOL, !type_is_narrow(tested) && operands_are(node, tested, -1));
    }
    case TYPES_MIXED: break;
    }
    return mixed_type_flaw(node);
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
    REQUIRE(node->type == scan_inner(node)->type, "its type is not that of the value in the body");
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

static bool reduces(const Node *result, const Node *x, AxisSet axes) {
    return has_shape(result, shape_reduced(x->shape, axes));
}

static bool operands_have_own_shape(const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!has_shape(node->operands[i], node->shape))
            return false;
    return true;
}

static const char *shape_flaw(const Node *node) {
    Node *const *in = node->operands;
    const Attributes *attr = &node->attr;
    switch (node->op) {
    case OP_CONSTANT:
    case OP_INPUT:
    case OP_STATE:
    case OP_PARTIAL:
    case OP_ARGUMENT:
    case OP_RANDOM: return NULL;
    case OP_LITERAL: return flaw_unless(attr->data && dim_is_static(shape_elements(&node->shape)));
    case OP_FLAG:
    case OP_CONTROL:
    case OP_SIZE: return flaw_unless(node->shape.rank == 0);
    case OP_IOTA: return flaw_unless(node->shape.rank == 1);
#define OP(...) CASE_IF_CLASS(REDUCTION, __VA_ARGS__)
#include "ir/ops.def"
        return flaw_unless(reduces(node, in[0], attr->axes));
#define OP(...) CASE_IF_CLASS(ELEMENTWISE, __VA_ARGS__)
#include "ir/ops.def"
    case OP_TRANSFER:
    case OP_ALL_SUM:
    case OP_FLIP:
    case OP_CUMSUM:
    case OP_ARGSORT:
    case OP_REPEAT:
    case OP_DETACH:
    case OP_SOFTMAX:
    case OP_LOG_SOFTMAX:
    case OP_JOIN: return flaw_unless(operands_have_own_shape(node));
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
        return flaw_unless(has_shape(node, in[0]->shape) && reduces(in[1], node, attr->axes) &&
                           reduces(in[2], node, attr->axes));
    case OP_MAX_AT: return flaw_unless(reduces(node, in[0], attr->axes) && has_shape(in[1], node->shape));
    case OP_CONV: return conv_flaw(in[0], in[1], node, attr->conv);
    case OP_CONV_INPUT: return conv_flaw(node, in[1], in[0], attr->conv);
    case OP_CONV_WEIGHT: return conv_flaw(in[0], node, in[1], attr->conv);
    case OP_GRADIENT: return flaw_unless(in[0]->shape.rank == 0 && has_shape(node, in[1]->shape));
    case OP_SUPPRESS:
    case OP_COMPONENTS:
    case OP_RECTANGLES: return decoder_flaw(node, in[0]);
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_ATTENTION_DELTA:
    case OP_ATTENTION_GRADIENT: return attention_flaw(node);
    case OP_COUNT: break;
    }
    return "there is no such op";
}

static bool has_right_operand_count(const Node *node) {
    int expected = op_operand_count(node->op), most_terms = node->op == OP_CONTRACT ? MAX_CONTRACTION_TERMS : 0;
    if (expected < 0)
        return node->operand_count > 0;
    return node->operand_count >= expected && node->operand_count <= expected + most_terms;
}

const char *node_flaw(const Node *node) {
    REQUIRE(has_right_operand_count(node), "wrong number of operands");
    const char *flaw = type_flaw(node);
    if (flaw)
        return flaw;
    for (int axis = 0; axis < node->shape.rank; axis++)
        REQUIRE(dim_multiple(node->shape.dims[axis]) >= 0, "a size is negative");
    REQUIRE(node->attr.axis >= 0 && node->attr.axis < MAX(node->shape.rank, 1), "the axis is out of range");
    REQUIRE(!(node->attr.axes & ~shape_all_axes(&node->shape)), "an axis is out of range");
    REQUIRE(node->op != OP_COPY || is_permutation(node->attr.order, node->shape.rank), "bad order");
    return shape_flaw(node);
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

    case OP_CONTROL: return index >= 0 && index < DLC_CONTROL_COUNT;
    case OP_CONSTANT:
    case OP_LITERAL:
    case OP_SIZE:
    case OP_ARGUMENT:
    case OP_IOTA:
#define OP(...) CASE_UNLESS_CLASS(LEAF, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    return node->op != OP_CHECK || HAS_ITEM(model->sites, node->attr.site);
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
