#include "ir/scalar.h"

#include "ir/random.h"
#include "support/diagnostic.h"

#include <math.h>

static double wrapped(Type type, int64_t value) {
    switch (type) {
    case TYPE_U8: return (uint8_t)value;
    case TYPE_I32: return (int32_t)value;
    default: return (double)value;
    }
}

// INT64_MAX becomes 2^63 as a double, which no longer fits.
static int64_t integer(double x) {
    return x >= 0x1p63 ? INT64_MAX : (int64_t)x;
}

static double saturated(Type type, double x) {
    double lowest = type == TYPE_U8 ? 0 : type == TYPE_I32 ? INT32_MIN : -0x1p63;
    double highest = type == TYPE_U8 ? UINT8_MAX : type == TYPE_I32 ? INT32_MAX : 0x1p63;
    return isnan(x) ? 0 : trunc(fmin(fmax(x, lowest), highest)) + 0.0;
}

double scalar_cast(Type to, Type from, double x) {
    switch (to) {
    case TYPE_BOOL: return x != 0;
    case TYPE_F32: return (float)x;
    case TYPE_F64: return x;
    default: return type_is_float(from) ? saturated(to, x) : wrapped(to, integer(x));
    }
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

static int64_t apply_to_integers(Op op, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (op) {
    case OP_NEG: return (int64_t)-x;
    case OP_ABS: return (int64_t)(a < 0 ? -x : x);
    case OP_ADD: return (int64_t)(x + y);
    case OP_SUB: return (int64_t)(x - y);
    case OP_MUL: return (int64_t)(x * y);
    case OP_FLOORDIV: return b == 0 ? 0 : b == -1 ? (int64_t)-x : a / b - (a % b != 0 && (a < 0) != (b < 0));
    case OP_MOD: return integer_modulo(a, b);
    case OP_HASH: return mix(mix((uint32_t)y + HASH_OFFSET) ^ (uint32_t)x);
    default: INTERNAL_ERROR("%s does not take integers", op_name(op));
    }
}

static double float_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double apply_to_floats(Op op, double a, double b) {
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
    case OP_FLOORDIV: return b == 0 ? a / b : nearbyint((a - float_modulo(a, b)) / b);
    case OP_MOD: return float_modulo(a, b);
    case OP_POW: return pow(a, b);
    default: INTERNAL_ERROR("%s does not take floats", op_name(op));
    }
}

double scalar_apply(Op op, Type type, const double *operands) {
    double a = operands[0], b = op_operand_count(op) > 1 ? operands[1] : 0;
    switch (op) {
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
    default:
        return type_is_float(type) ? apply_to_floats(op, a, b)
                                   : wrapped(type, apply_to_integers(op, integer(a), integer(b)));
    }
}

double scalar_load(Type type, const void *array, int64_t position) {
    switch (type) {
    case TYPE_I32: return ((const int32_t *)array)[position];
    case TYPE_I64: return (double)((const int64_t *)array)[position];
    case TYPE_F32: return ((const float *)array)[position];
    case TYPE_F64: return ((const double *)array)[position];
    default: return ((const uint8_t *)array)[position];
    }
}

void scalar_store(Type type, void *array, int64_t position, double value) {
    switch (type) {
    case TYPE_I32: ((int32_t *)array)[position] = (int32_t)value; break;
    case TYPE_I64: ((int64_t *)array)[position] = integer(value); break;
    case TYPE_F32: ((float *)array)[position] = (float)value; break;
    case TYPE_F64: ((double *)array)[position] = value; break;
    default: ((uint8_t *)array)[position] = (uint8_t)value;
    }
}
