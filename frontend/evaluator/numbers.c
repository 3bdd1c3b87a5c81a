// Arithmetic at compile time, on numbers and on run-time sizes.
#include "frontend/evaluator/operators.h"
#include "frontend/evaluator/sizes.h"
#include "ir/scalar.h"

#include <math.h>

// `order` is negative, zero or positive as the left operand is less than, equal to or greater than the right.
static bool holds(Operator comparison, int order) {
    switch (comparison) {
    case OPERATOR_EQUAL: return order == 0;
    case OPERATOR_NOT_EQUAL: return order != 0;
    case OPERATOR_LESS: return order < 0;
    case OPERATOR_LESS_EQUAL: return order <= 0;
    case OPERATOR_GREATER: return order > 0;
    case OPERATOR_GREATER_EQUAL: return order >= 0;
    default: INTERNAL_ERROR("`%s` is no comparison", operator_spelling(comparison));
    }
}

static Value float_binary(Operator op, double a, double b) {
    switch (op) {
    case OPERATOR_ADD: return value_float(a + b);
    case OPERATOR_SUBTRACT: return value_float(a - b);
    case OPERATOR_MULTIPLY: return value_float(a * b);
    case OPERATOR_DIVIDE: return value_float(a / b);
    case OPERATOR_FLOOR_DIVIDE: return value_float(scalar_apply(OP_FLOORDIV, TYPE_F64, (double[]){a, b}));
    case OPERATOR_MODULO: return value_float(scalar_apply(OP_MOD, TYPE_F64, (double[]){a, b}));
    case OPERATOR_POWER: return value_float(pow(a, b));
    default: return value_bool(isunordered(a, b) ? op == OPERATOR_NOT_EQUAL : holds(op, (a > b) - (a < b)));
    }
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *power) {
    for (*power = 1; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(*power, base, power)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return true;
    return false;
}

// Python's `//` or `%`, which round down. The divisor is not 0.
static bool division_overflows(Operator op, int64_t a, int64_t b, int64_t *result) {
    if (b == -1) // C's own operators may trap on this one
        return __builtin_mul_overflow(a, op == OPERATOR_MODULO ? 0 : -1, result);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    if (op == OPERATOR_MODULO)
        *result = a % b + (rounded_up ? b : 0);
    else
        *result = a / b - rounded_up;
    return false;
}

static bool integer_overflows(Operator op, int64_t a, int64_t b, int64_t *result) {
    switch (op) {
    case OPERATOR_ADD: return __builtin_add_overflow(a, b, result);
    case OPERATOR_SUBTRACT: return __builtin_sub_overflow(a, b, result);
    case OPERATOR_MULTIPLY: return __builtin_mul_overflow(a, b, result);
    case OPERATOR_POWER: return power_overflows(a, b, result);
    case OPERATOR_FLOOR_DIVIDE:
    case OPERATOR_MODULO: return division_overflows(op, a, b, result);
    default: INTERNAL_ERROR("`%s` gives no integer", operator_spelling(op));
    }
}

static int64_t integer_binary(Evaluator *ev, Operator op, int64_t a, int64_t b) {
    int64_t result = 0;
    if (integer_overflows(op, a, b, &result))
        eval_fail(ev, "%s %s %s does not fit in 64 bits", value_describe(ev, value_int(a)), operator_spelling(op),
                  value_describe(ev, value_int(b)));
    return result;
}

Value number_binary(Evaluator *ev, Operator op, Value a, Value b) {
    double left = value_to_double(a), right = value_to_double(b);
    bool divides = op == OPERATOR_DIVIDE || op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO;
    bool inverts = op == OPERATOR_POWER && right < 0;
    if ((divides && right == 0) || (inverts && left == 0))
        eval_fail(ev, "division by zero");
    if (a.kind == VALUE_FLOAT || b.kind == VALUE_FLOAT || op == OPERATOR_DIVIDE || inverts)
        return float_binary(op, left, right);
    if (operator_compares(op))
        return value_bool(holds(op, (a.integer > b.integer) - (a.integer < b.integer)));
    return value_int(integer_binary(ev, op, a.integer, b.integer));
}

// The least sign, -1, 0 or 1, that the value can be shown to have.
static int least_sign(Poly value) {
    if (poly_never_negative(poly_sub(value, poly_of(dim_of(1)))))
        return 1;
    return poly_never_negative(value) ? 0 : -1;
}

// A comparison is settled if it comes out alike in every order that the two sizes may be in.
static bool compare_sizes(Operator op, Dim a, Dim b, Value *result) {
    Poly difference = poly_sub(poly_of(a), poly_of(b));
    int lowest = least_sign(difference), highest = -least_sign(poly_mul(difference, dim_of(-1)));
    *result = value_bool(holds(op, lowest));
    for (int order = lowest; order <= highest; order++)
        if (holds(op, order) != holds(op, lowest))
            return false;
    return true;
}

static Dim multiply_sizes(Evaluator *ev, Dim a, Dim b) {
    int64_t multiple = integer_binary(ev, OPERATOR_MULTIPLY, dim_multiple(a), dim_multiple(b));
    if (dim_batch_power(a) + dim_batch_power(b) > MAX_BATCH_POWER)
        eval_fail(ev, "a size may hold `batch` at most twice; for arithmetic, write f32(batch)");
    if (dim_factor_count(a) + dim_factor_count(b) > MAX_SIZE_FACTORS)
        eval_fail(ev, "a size may be a product of %d run-time sizes; for arithmetic, convert one with f32()",
                  MAX_SIZE_FACTORS);
    return dim_with_multiple(dim_mul(a, b), multiple);
}

// Beyond this no size is of any use, and the arithmetic on symbols could overflow.
static bool is_moderate(Dim size) {
    int64_t most = dim_at(size, 1), limit = INT64_C(1) << MAX_ELEMENTS_LOG2;
    return most >= -limit && most <= limit;
}

static bool add_sizes(Evaluator *ev, Operator op, Dim a, Dim b, Dim *result) {
    if (dim_alike(a, b) || dim_is(a, 0) || dim_is(b, 0))
        *result = dim_with_multiple(dim_is(a, 0) ? b : a, integer_binary(ev, op, dim_multiple(a), dim_multiple(b)));
    else if (dim_can_add(a, b) && is_moderate(a) && is_moderate(b))
        *result = op == OPERATOR_ADD ? dim_add(a, b) : dim_sub(a, b);
    else
        return false;
    return true;
}

static bool divide_sizes(Operator op, Dim a, Dim b, Dim *result) {
    if (dim_multiple(b) <= 0)
        return false;
    if (dim_divides(b, a)) {
        *result = op == OPERATOR_MODULO ? dim_of(0) : dim_div(a, b);
        return true;
    }
    if (!dim_is_static(b) || dim_has_rows(a) || !is_moderate(a) || !is_moderate(b))
        return false;
    Dim quotient = dim_floor_div(a, dim_constant(b));
    *result = op == OPERATOR_MODULO ? dim_sub(a, dim_mul(quotient, b)) : quotient;
    return true;
}

static bool size_arithmetic(Evaluator *ev, Operator op, Dim a, Dim b, Dim *result) {
    switch (op) {
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT: return add_sizes(ev, op, a, b, result);
    case OPERATOR_MULTIPLY: *result = multiply_sizes(ev, a, b); return true;
    case OPERATOR_FLOOR_DIVIDE:
    case OPERATOR_MODULO: return divide_sizes(op, a, b, result);
    case OPERATOR_POWER:
        if (!dim_is_static(b) || dim_constant(b) < 0 || dim_constant(b) > MAX_BATCH_POWER)
            return false;
        *result = dim_of(1);
        for (int64_t i = 0; i < dim_constant(b); i++)
            *result = multiply_sizes(ev, *result, a);
        return true;
    default: return false;
    }
}

bool size_binary(Evaluator *ev, Operator op, Value a, Value b, Value *result) {
    if (!value_is_dim(a) || !value_is_dim(b))
        return false;
    Dim x = value_to_dim(a), y = value_to_dim(b), size;
    eval_spend(ev, dim_formula_bytes(x) + dim_formula_bytes(y));
    if (operator_compares(op))
        return compare_sizes(op, x, y, result);
    if (!size_arithmetic(ev, op, x, y, &size))
        return false;
    sizes_check_formula(ev, size);
    *result = value_dim(size);
    return true;
}
