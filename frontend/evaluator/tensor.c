#include "frontend/evaluator/tensor.h"

#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/slips.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

void tensor_check_rank(Evaluator *ev, int64_t rank) {
    if (rank > MAX_USER_RANK)
        eval_fail(ev, "a tensor may have %d axes, and this needs %" PRId64, MAX_USER_RANK, rank);
}

void tensor_check_shape(Evaluator *ev, const Shape *shape) {
    tensor_check_rank(ev, shape->rank);
    int factors = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim size = shape->dims[axis];
        factors += dim_factor_count(size);
        sizes_check_formula(ev, size);
        if (dim_multiple(size) < 1 || (dim_is_ragged(size) && dim_at_most(size, dim_of(0))))
            eval_fail(ev, "every size of a tensor must be at least 1, and this would be %s",
                      shape_text(ev->arena, shape));
        if (dim_at(size, 1) > INT32_MAX)
            eval_fail(ev, "%s is too large: an axis may have %d elements", shape_text(ev->arena, shape), INT32_MAX);
    }
    if (shape_batch_power(shape) > MAX_BATCH_POWER)
        eval_fail(ev, "%s is too large: `batch` may appear at most twice in a shape", shape_text(ev->arena, shape));
    if (factors > MAX_SIZE_FACTORS)
        eval_fail(ev, "%s has more than %d run-time sizes besides `batch`", shape_text(ev->arena, shape),
                  MAX_SIZE_FACTORS);
    if (dim_at(shape_elements(shape), 1) > INT64_C(1) << MAX_ELEMENTS_LOG2)
        eval_fail(ev, "%s is too large: a tensor may have 2^%d elements", shape_text(ev->arena, shape),
                  MAX_ELEMENTS_LOG2);
}

Value tensor_value(Evaluator *ev, Node *node) {
    tensor_check_shape(ev, &node->shape);
    return (Value){.kind = VALUE_TENSOR, .tensor = node};
}

const char *tensor_text(Evaluator *ev, const Node *node) {
    return value_describe(ev, (Value){.kind = VALUE_TENSOR, .tensor = (Node *)node});
}

bool tensor_type_named(const char *name, Type *type) {
    for (*type = 0; (int)*type < DLC_TYPE_COUNT; ++*type)
        if (dlc_type_facts(*type)->is_declared && strcmp(name, type_name(*type)) == 0)
            return true;
    return false;
}

const char *tensor_type_names(Evaluator *ev) {
    const char *others = NULL, *last = NULL;
    for (Type type = 0; (int)type < DLC_TYPE_COUNT; type++) {
        if (!dlc_type_facts(type)->is_declared)
            continue;
        others = others ? arena_format(ev->arena, "%s, %s", others, last) : last;
        last = type_name(type);
    }
    return arena_format(ev->arena, "%s and %s", others, last);
}

Type tensor_type_of(Value value) {
    switch (value.kind) {
    case VALUE_TENSOR: return value.tensor->type;
    case VALUE_BOOL: return TYPE_BOOL;
    case VALUE_FLOAT: return TYPE_F32;
    default: return TYPE_I32;
    }
}

Type tensor_common_type(Type a, Type b) {
    return a == b ? a : tensor_arithmetic_type(a, b);
}

Type tensor_arithmetic_type(Type a, Type b) {
    return type_is_float(a) || type_is_float(b) ? TYPE_F32 : TYPE_I32;
}

static Node *number_as(Evaluator *ev, Value value, Type type) {
    double number = value_to_double(value);
    if (type_is_float(type))
        slips_see_number(ev, value, type);
    if (type == TYPE_BOOL)
        number = number != 0;
    else if (!type_is_float(type)) {
        number = trunc(number);
        if (!(number >= dlc_type_facts(type)->lowest && number <= dlc_type_facts(type)->highest))
            eval_fail(ev, "%s does not fit in %s", value_describe(ev, value), type_name(type));
    }
    return graph_constant(ev->graph, type, SHAPE_SCALAR, number);
}

Node *tensor_convert(Evaluator *ev, Value value, Type type) {
    if (value.kind == VALUE_TENSOR)
        return graph_cast(ev->graph, value.tensor, type);
    if (value.kind != VALUE_SIZE)
        return number_as(ev, value, type);
    Type exact = tensor_arithmetic_type(type, type);
    if (dim_multiple(value.size) < 1 || dim_multiple(value.size) > INT32_MAX) {
        Node *power = graph_size(ev->graph, exact, dim_with_multiple(value.size, 1));
        Node *product =
            graph_binary(ev->graph, OP_MUL, power, number_as(ev, value_int(dim_multiple(value.size)), exact));
        return graph_cast(ev->graph, product, type);
    }
    return graph_cast(ev->graph, graph_size(ev->graph, exact, value.size), type);
}

Shape tensor_broadcast(Evaluator *ev, Node *const *tensors, int count) {
    Shape shape = SHAPE_SCALAR;
    for (int i = 0; i < count; i++) {
        for (int earlier = 0; earlier < i; earlier++) {
            Shape pair;
            if (!shape_broadcast(&tensors[earlier]->shape, &tensors[i]->shape, &pair))
                eval_fail(ev, "%s and %s do not broadcast", tensor_text(ev, tensors[earlier]),
                          tensor_text(ev, tensors[i]));
        }
        shape_broadcast(&shape, &tensors[i]->shape, &shape);
    }
    tensor_check_shape(ev, &shape);
    slips_see_broadcast(ev, tensors, count, &shape);
    return shape;
}

Node *tensor_assign(Evaluator *ev, Value value, const char *name, Type type, const Shape *shape) {
    Node *node = expect_convertible(ev, (Argument){value, arena_format(ev->arena, "the value of `%s`", name)}, type);
    Shape merged;
    if (!shape_broadcast(&node->shape, shape, &merged) || !shape_equal(&merged, shape))
        eval_fail(ev, "`%s` is %s%s, and %s does not broadcast to that", name, type_name(type),
                  shape_text(ev->arena, shape), tensor_text(ev, node));
    return graph_broadcast(ev->graph, node, *shape);
}

Node *tensor_check_indices(Evaluator *ev, Node *indices, Dim size, const char *what, const char *range) {
    Site site = {ev->graph->origin.at, DLC_FAULT_VALUE, eval_intern(ev, what),
                 eval_intern(ev, arena_format(ev->arena, "is out of range for %s", range))};
    return graph_check_index(ev->graph, indices, size, model_add_site(ev->model, site));
}

Node *tensor_take(Evaluator *ev, Node *x, int axis, Node *indices) {
    int added = (int)indices->shape.rank;
    tensor_check_rank(ev, x->shape.rank - 1 + added);
    Node *rows = graph_lookup(ev->graph, graph_move_axis(ev->graph, x, axis, 0), indices);
    // The indices' axes come first, and go where `axis` was.
    int8_t order[MAX_RANK] = {0};
    for (int i = 0; i < rows->shape.rank; i++) {
        if (i < axis)
            order[i] = (int8_t)(added + i);
        else
            order[i] = (int8_t)(i < axis + added ? i - axis : i);
    }
    return tensor_value(ev, graph_permute(ev->graph, rows, order)).tensor;
}
