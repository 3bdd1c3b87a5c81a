#include "ir/scalar.h"

#include "ir/op_cases.h"
#include "ir/random.h"
#include "support/diagnostic.h"

#include <math.h>

// Keeps as many of the low bits as the type has.
static double wrapped(Type type, int64_t value) {
    int spare = 64 - 8 * type_bytes(type);
    uint64_t high = (uint64_t)value << spare;
    return type_is_signed(type) ? (double)((int64_t)high >> spare) : (double)(high >> spare);
}

static double saturated(Type type, double x) {
    const TypeFacts *facts = dlc_type_facts(type);
    return isnan(x) ? 0 : trunc(fmin(fmax(x, facts->lowest), facts->highest)) + 0.0;
}

static double rounded(Type type, double x) {
    switch (type) {
#define TYPE(NAME, kind, Bits, widen, narrow, ...)                                                                     \
    case TYPE_##NAME: return widen(narrow(x));
#include "common/abi/types.def"
    }
    return x;
}

double scalar_cast(Type to, Type from, double x) {
    if (to == TYPE_BOOL)
        return x != 0;
    if (type_is_float(to))
        return rounded(to, x);
    return type_is_float(from) ? saturated(to, x) : wrapped(to, int64_from_double(x));
}

static uint32_t mix(uint32_t x) {
    x ^= x >> 16;
    x *= MIX_FIRST;
    x ^= x >> 15;
    x *= MIX_SECOND;
    return x ^ (x >> 15);
}

static int64_t integer_modulo(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return 0;
    int64_t rest = a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return b == 0 ? 0 : (int64_t)-(uint64_t)a;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static double float_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// The quotient comes from the exact remainder, so 1 // 0.1 is 9 and -1 // inf is -1, as in Python.
static double float_floor_divide(double a, double b) {
    double rest = fmod(a, b);
    return b == 0 ? a / b : nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

static double apply_to_reals(Op op, const double *operands) {
    double a = operands[0], b = op_operand_count(op) > 1 ? operands[1] : 0;
    switch (op) {
    case OP_NEG: return -a;
    case OP_ABS: return fabs(a);
    case OP_EXP: return exp(a);
    case OP_EXPM1: return expm1(a);
    case OP_LOG: return log(a);
    case OP_LOG1P: return log1p(a);
    case OP_SQRT: return sqrt(a);
    case OP_SIN: return sin(a);
    case OP_COS: return cos(a);
    case OP_TANH: return tanh(a);
    case OP_ERF: return erf(a);
    case OP_SIGMOID: return 1 / (1 + exp(-a));
    case OP_FLOOR: return floor(a);
    case OP_CEIL: return ceil(a);
    case OP_ROUND: return nearbyint(a);
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_CHAIN: return a == 0 ? 0 : a * b;
    case OP_CHAIN_DIV: return a == 0 ? 0 : a / b;
    case OP_FLOORDIV: return float_floor_divide(a, b);
    case OP_MOD: return float_modulo(a, b);
    case OP_POW: return pow(a, b);
    case OP_SIGN: return (a > 0) - (a < 0);
    case OP_RELU: return a < 0 ? 0 : a;
    case OP_NOT: return a == 0;
    case OP_MAXIMUM: return isnan(a) || a > b ? a : b;
    case OP_MINIMUM: return isnan(a) || a < b ? a : b;
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    case OP_AND: return a != 0 && b != 0;
    case OP_OR: return a != 0 || b != 0;
    case OP_SELECT: return a != 0 ? b : operands[2];
    case OP_CHECK: return b != 0 ? a : 0;
    case OP_COPY: return a;
    case OP_CAST: // see scalar_cast
    case OP_HASH:
#define OP(...) CASE_UNLESS_CLASS(ELEMENTWISE, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s does not take floats", op_name(op));
}

// Integers wrap, and may have more digits than a double. For the ops not listed here, neither matters.
static double apply_to_integers(Op op, Type type, const double *operands) {
    int64_t a = int64_from_double(operands[0]), b = op_operand_count(op) > 1 ? int64_from_double(operands[1]) : 0;
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (op) {
    case OP_NEG: return wrapped(type, (int64_t)-x);
    case OP_ABS: return wrapped(type, (int64_t)(a < 0 ? -x : x));
    case OP_ADD: return wrapped(type, (int64_t)(x + y));
    case OP_SUB: return wrapped(type, (int64_t)(x - y));
    case OP_MUL: return wrapped(type, (int64_t)(x * y));
    case OP_FLOORDIV: return wrapped(type, integer_floor_divide(a, b));
    case OP_MOD: return wrapped(type, integer_modulo(a, b));
    case OP_HASH: return wrapped(type, mix(mix((uint32_t)y + HASH_OFFSET) ^ (uint32_t)x));
    default: return apply_to_reals(op, operands);
    }
}

double scalar_apply(Op op, Type type, const double *operands) {
    return type_is_float(type) ? apply_to_reals(op, operands) : apply_to_integers(op, type, operands);
}
