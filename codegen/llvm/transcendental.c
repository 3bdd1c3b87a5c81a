// Each f32 function brings its argument into a short range and sums a polynomial there. A scalar takes the same steps
// as a vector, so a value has the same bits in whichever kernel computes it. f64, which only metrics use, calls libm.
#include "codegen/llvm/maths.h"

#include "common/macros.h"

#include <math.h>

// ln 2 in two parts. The first has few enough bits for its product with an exponent to be exact.
static const double LN2_HIGH = 0.693359375, LN2_LOW = M_LN2 - 0.693359375;

// coefficients[0] + coefficients[1] * x + ...
static Value polynomial(Emitter *e, Value x, const double *coefficients, int count) {
    Value sum = constant_like(x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(e, sum, x, constant_like(x, coefficients[i]));
    return sum;
}

static Value is(Emitter *e, Value x, LLVMRealPredicate predicate, double number) {
    return compare_floats(e, predicate, x, constant_like(x, number));
}

static Value unless(Emitter *e, Value condition, double number, Value otherwise) {
    return choose(e, condition, constant_like(otherwise, number), otherwise);
}

// NaN stays.
static Value at_most(Emitter *e, Value x, double limit) {
    return unless(e, is(e, x, LLVMRealOGT, limit), limit, x);
}

static Value retype(Emitter *e, Value x, Type type) {
    return LLVMBuildBitCast(e->builder, x, value_type(e, type, lanes_of(x)), "");
}

static Value with_sign_of(Emitter *e, Value magnitude, Value x) {
    return intrinsic(e, "llvm.copysign", &(LLVMTypeRef){LLVMTypeOf(x)}, 1, (Value[]){magnitude, x}, 2);
}

static Value with_number(Emitter *e, LLVMOpcode opcode, Value x, double number) {
    return binary(e, opcode, x, constant_like(x, number));
}

// libm's function, a lane at a time.
static Value call_libm(Emitter *e, const char *name, Value x, Value y) {
    int lanes = MAX(lanes_of(x), y ? lanes_of(y) : 1), count = y ? 2 : 1;
    Value arguments[] = {splat(e, x, lanes), y ? splat(e, y, lanes) : NULL};
    if (lanes == 1)
        return call_external(e, name, LLVMTypeOf(x), arguments, count);
    LLVMTypeRef type = LLVMTypeOf(arguments[0]), element = LLVMGetElementType(type);
    Value spilled[2];
    for (int i = 0; i < count; i++)
        variable_set(e, spilled[i] = variable(e, type, 1), arguments[i]);
    EMIT_FOR (e, lane, integer(e, 0), integer(e, lanes), 1) {
        for (int i = 0; i < count; i++)
            arguments[i] = load_element(e, element, spilled[i], lane.counter);
        store(e, element_address(e, element, spilled[0], lane.counter),
              call_external(e, name, element, arguments, count));
    }
    return variable_get(e, spilled[0]);
}

// ---- Exponentials: e^x = 2^n * (1 + small), where n is x / ln 2, rounded. ----

typedef struct {
    Value n; // i32
    Value small;
} Exponential;

// e^r - 1 by Taylor's series, for |r| <= ln 2 / 2.
static Value expm1_near_zero(Emitter *e, Value r) {
    static const double series[] = {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040};
    return multiply_add(e, mul(e, r, r), polynomial(e, r, series, COUNT_OF(series)), r);
}

// For |x| < 2^21.
static Exponential exponential(Emitter *e, Value x) {
    Value rounder = constant_like(x, 0x1.8p23); // adding this leaves the nearest integer in the low bits
    Value shifted = multiply_add(e, x, constant_like(x, M_LOG2E), rounder), n = sub(e, shifted, rounder);
    Value r = multiply_add(e, n, constant_like(x, -LN2_LOW), multiply_add(e, n, constant_like(x, -LN2_HIGH), x));
    return (Exponential){sub(e, retype(e, shifted, TYPE_I32), retype(e, rounder, TYPE_I32)), expm1_near_zero(e, r)};
}

// For -126 <= n <= 127.
static Value power_of_two(Emitter *e, Value n) {
    return retype(e, with_number(e, LLVMShl, with_number(e, LLVMAdd, n, 127), 23), TYPE_F32);
}

// In two steps, so that it overflows and underflows where it should.
static Value scale_up(Emitter *e, Exponential parts) {
    Value half = with_number(e, LLVMAShr, parts.n, 1), first = power_of_two(e, half);
    return mul(e, multiply_add(e, parts.small, first, first), power_of_two(e, sub(e, parts.n, half)));
}

static Value within_exp_range(Emitter *e, Value x) {
    return at_most(e, unless(e, is(e, x, LLVMRealOLT, -105), -105, x), 89);
}

static Value exp_f32(Emitter *e, Value x) {
    return scale_up(e, exponential(e, within_exp_range(e, x)));
}

// At the lower limit n is -127, for which power_of_two gives 0.
Value emit_exp_of_negative(Emitter *e, Value x) {
    Exponential parts = exponential(e, unless(e, is(e, x, LLVMRealOLT, -88), -88, x));
    Value scale = power_of_two(e, parts.n);
    return multiply_add(e, parts.small, scale, scale);
}

// For |x| < 80.
static Value expm1_moderate(Emitter *e, Value x) {
    Exponential parts = exponential(e, x);
    Value scale = power_of_two(e, parts.n);
    return multiply_add(e, scale, parts.small, with_number(e, LLVMFSub, scale, 1));
}

static Value expm1_f32(Emitter *e, Value x) {
    Exponential parts = exponential(e, within_exp_range(e, x));
    Value is_small = compare_integers(e, LLVMIntEQ, parts.n, constant_like(parts.n, 0));
    return choose(e, is_small, parts.small, with_number(e, LLVMFSub, scale_up(e, parts), 1));
}

static Value tanh_f32(Emitter *e, Value x) {
    Value size = at_most(e, unary_intrinsic(e, "llvm.fabs", x), 10), grown = expm1_moderate(e, add(e, size, size));
    return with_sign_of(e, binary(e, LLVMFDiv, grown, with_number(e, LLVMFAdd, grown, 2)), x);
}

// erf(a) = 1 - e^(-a * P(a)). P is a minimax fit on [0, 4] that leaves a relative error of 4e-8; past that, erf is 1.
static Value erf_f32(Emitter *e, Value x) {
    static const double minus_p[] = {-1.12837921,     -0.636616497,   -0.102814412,   0.0193217196,
                                     -0.000205720814, -0.00125174332, 0.000380999513, -4.07077771e-05};
    Value size = at_most(e, unary_intrinsic(e, "llvm.fabs", x), 4);
    return with_sign_of(e, expm1_moderate(e, mul(e, size, polynomial(e, size, minus_p, COUNT_OF(minus_p)))), x);
}

// ---- Logarithms: x = 2^n * m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)). ----

typedef struct {
    Value n, m; // both f32
} Factors;

static Factors factorise(Emitter *e, Value x) {
    Value bits = retype(e, x, TYPE_I32);
    Value n = with_number(e, LLVMAShr, sub(e, bits, retype(e, constant_like(x, M_SQRT1_2), TYPE_I32)), 23);
    return (Factors){emit_cast(e, n, TYPE_I32, TYPE_F32),
                     retype(e, sub(e, bits, with_number(e, LLVMShl, n, 23)), TYPE_F32)};
}

static Value log_near_one(Emitter *e, Value m, int terms) {
    static const double series[] = {2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13};
    Value f = with_number(e, LLVMFSub, m, 1), s = binary(e, LLVMFDiv, f, with_number(e, LLVMFAdd, m, 1)),
          square = mul(e, s, s);
    // 2s = f - s * f, which keeps the rounding of s out of the largest term.
    return multiply_add(e, s, sub(e, mul(e, square, polynomial(e, square, series, terms)), f), f);
}

static Value log_special_cases(Emitter *e, Value x, Value result) {
    result = unless(e, is(e, x, LLVMRealOEQ, INFINITY), INFINITY, result);
    return unless(e, is(e, x, LLVMRealULT, 0), NAN, unless(e, is(e, x, LLVMRealOEQ, 0), -INFINITY, result));
}

static Value log_f32(Emitter *e, Value x) {
    Factors parts = factorise(e, x);
    Value low = multiply_add(e, parts.n, constant_like(x, LN2_LOW), log_near_one(e, parts.m, 4));
    return log_special_cases(e, x, multiply_add(e, parts.n, constant_like(x, LN2_HIGH), low));
}

static Value log1p_f32(Emitter *e, Value x) {
    Value sum = with_number(e, LLVMFAdd, x, 1);
    Value lost = binary(e, LLVMFDiv, sub(e, x, with_number(e, LLVMFSub, sum, 1)), sum); // to the sum's rounding
    return add(e, log_f32(e, sum), unless(e, is(e, lost, LLVMRealUNO, 0), 0, lost));
}

// |x|^y. The exponent y * ln|x| is in double precision, because its error becomes the result's relative error.
static Value power_of_size(Emitter *e, Value size, Value y) {
    Factors parts = factorise(e, size);
    Value m = emit_cast(e, parts.m, TYPE_F32, TYPE_F64);
    Value log =
        multiply_add(e, emit_cast(e, parts.n, TYPE_F32, TYPE_F64), constant_like(m, M_LN2), log_near_one(e, m, 6));
    Value exponent = within_exp_range(e, mul(e, log_special_cases(e, size, log), emit_cast(e, y, TYPE_F32, TYPE_F64)));
    Value rounder = constant_like(exponent, 0x1.8p52),
          shifted = multiply_add(e, exponent, constant_like(exponent, M_LOG2E), rounder);
    Value r = multiply_add(e, sub(e, shifted, rounder), constant_like(exponent, -M_LN2), exponent);
    return scale_up(e, (Exponential){emit_cast(e, retype(e, shifted, TYPE_I64), TYPE_I64, TYPE_I32),
                                     expm1_near_zero(e, emit_cast(e, r, TYPE_F64, TYPE_F32))});
}

static Value is_whole(Emitter *e, Value x) {
    return compare_floats(e, LLVMRealOEQ, unary_intrinsic(e, "llvm.rint", x), x);
}

static Value pow_f32(Emitter *e, Value x, Value y) {
    Value size = unary_intrinsic(e, "llvm.fabs", x), whole = is_whole(e, y);
    Value result = unless(e, is(e, size, LLVMRealOEQ, 1), 1, power_of_size(e, size, y));
    Value odd = both(e, whole, LLVMBuildNot(e->builder, is_whole(e, with_number(e, LLVMFMul, y, 0.5)), ""));
    result = choose(e, odd, with_sign_of(e, result, splat(e, x, lanes_of(result))), result);
    Value has_no_root = both(e, both(e, is(e, x, LLVMRealOLT, 0), is(e, x, LLVMRealOGT, -INFINITY)),
                             LLVMBuildNot(e->builder, whole, ""));
    return unless(e, is(e, y, LLVMRealOEQ, 0), 1, unless(e, has_no_root, NAN, result));
}

// ---- sin x = (-1)^k sin(x - k pi), and cos x = sin(x + pi / 2). ----

static Value sine_f32(Emitter *e, Op op, Value x) {
    static const double series[] = {-1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800, 1. / 6227020800};
    const double pi_high = (float)M_PI, pi_low = -8.742278000372485e-08, phase = op == OP_COS ? 0.5 : 0;
    Value wide = emit_cast(e, x, TYPE_F32, TYPE_F64), rounder = constant_like(wide, 0x1.8p52);
    Value shifted = add(e, multiply_add(e, wide, constant_like(wide, M_1_PI), constant_like(wide, phase)), rounder);
    Value turns = with_number(e, LLVMFSub, sub(e, shifted, rounder), phase);
    wide = multiply_add(e, turns, constant_like(wide, -pi_low),
                        multiply_add(e, turns, constant_like(wide, -pi_high), wide));
    Value r = emit_cast(e, wide, TYPE_F64, TYPE_F32), square = mul(e, r, r);
    Value sine = multiply_add(e, mul(e, r, square), polynomial(e, square, series, COUNT_OF(series)), r);
    Value sign = with_number(e, LLVMShl, emit_cast(e, retype(e, shifted, TYPE_I64), TYPE_I64, TYPE_I32), 31);

    Value result = variable(e, LLVMTypeOf(x), 1), is_huge = is(e, unary_intrinsic(e, "llvm.fabs", x), LLVMRealOGT, 1e7);
    variable_set(e, result, retype(e, binary(e, LLVMXor, retype(e, sine, TYPE_I32), sign), TYPE_F32));
    EMIT_IF (e, huge, any_lane(e, is_huge), true)
        variable_set(
            e, result,
            choose(e, is_huge, call_libm(e, op == OP_COS ? "cosf" : "sinf", x, NULL), variable_get(e, result)));
    return variable_get(e, result);
}

// For a function that takes -0 to -0.
static Value keeping_zero(Emitter *e, Value x, Value result) {
    return choose(e, is(e, x, LLVMRealOEQ, 0), x, result);
}

Value emit_transcendental(Emitter *e, Op op, Type type, Value x, Value y) {
    if (op == OP_SIGMOID) {
        Value falling = emit_transcendental(e, OP_EXP, type, LLVMBuildFNeg(e->builder, x, ""), NULL);
        return binary(e, LLVMFDiv, constant_like(x, 1), with_number(e, LLVMFAdd, falling, 1));
    }
    if (type == TYPE_F64)
        return call_libm(e, op_name(op), x, y);
    switch (op) {
    case OP_EXP: return exp_f32(e, x);
    case OP_EXPM1: return keeping_zero(e, x, expm1_f32(e, x));
    case OP_LOG: return log_f32(e, x);
    case OP_LOG1P: return keeping_zero(e, x, log1p_f32(e, x));
    case OP_TANH: return tanh_f32(e, x);
    case OP_ERF: return erf_f32(e, x);
    case OP_POW: return pow_f32(e, x, y);
    case OP_SIN: return keeping_zero(e, x, sine_f32(e, op, x));
    case OP_COS: return sine_f32(e, op, x);
    default: INTERNAL_ERROR("%s is not elementwise", op_name(op));
    }
}
