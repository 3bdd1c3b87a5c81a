#include "codegen/llvm/maths.h"

#include "common/macros.h"
#include "ir/op_cases.h"
#include "ir/random.h"

static Value is_less(Emitter *e, Type type, Value a, Value b) {
    if (type_is_float(type))
        return compare_floats(e, LLVMRealOLT, a, b);
    return compare_integers(e, type_bytes(type) == 1 ? LLVMIntULT : LLVMIntSLT, a, b);
}

static Value comparison(Emitter *e, Op op, Type type, Value a, Value b) {
    if (op == OP_LT)
        return is_less(e, type, a, b);
    bool is_float = type_is_float(type);
    if (op == OP_EQ)
        return is_float ? compare_floats(e, LLVMRealOEQ, a, b) : compare_integers(e, LLVMIntEQ, a, b);
    if (op == OP_NE)
        return is_float ? compare_floats(e, LLVMRealUNE, a, b) : compare_integers(e, LLVMIntNE, a, b);
    LLVMIntPredicate at_most = type_bytes(type) == 1 ? LLVMIntULE : LLVMIntSLE;
    return is_float ? compare_floats(e, LLVMRealOLE, a, b) : compare_integers(e, at_most, a, b);
}

static Value extremum(Emitter *e, Op op, Type type, Value a, Value b) {
    Value prefers_a = op == OP_MAXIMUM ? is_less(e, type, b, a) : is_less(e, type, a, b);
    Value chosen = choose(e, prefers_a, a, b); // b, if it is NaN
    return type_is_float(type) ? choose(e, compare_floats(e, LLVMRealUNO, a, a), a, chosen) : chosen;
}

// Whether a remainder with the dividend's sign must be moved to have the divisor's.
static Value needs_adjusting(Emitter *e, Type type, Value remainder, Value divisor) {
    Value zero = constant_like(remainder, 0);
    Value signs_differ = binary(e, LLVMXor, is_less(e, type, remainder, zero), is_less(e, type, divisor, zero));
    return both(e, signs_differ, comparison(e, OP_NE, type, remainder, zero));
}

static Value divide_integers(Emitter *e, Op op, Type type, Value a, Value b) {
    Value by_zero = compare_integers(e, LLVMIntEQ, b, constant_like(b, 0));
    Value by_minus_one = compare_integers(e, LLVMIntEQ, b, constant_like(b, -1)); // which traps on the lowest number
    Value divisor = choose(e, binary(e, LLVMOr, by_zero, by_minus_one), constant_like(b, 1), b);
    Value quotient = binary(e, LLVMSDiv, a, divisor), remainder = sub(e, a, mul(e, quotient, divisor));
    Value adjust = needs_adjusting(e, type, remainder, divisor);
    if (op == OP_MOD)
        return choose(e, adjust, add(e, remainder, divisor), remainder);
    quotient = choose(e, adjust, sub(e, quotient, constant_like(a, 1)), quotient);
    return choose(e, by_zero, constant_like(a, 0), choose(e, by_minus_one, LLVMBuildNeg(e->builder, a, ""), quotient));
}

// The quotient comes from the exact remainder, so 1 // 0.1 is 9, as in Python.
static Value divide_floats(Emitter *e, Op op, Type type, Value a, Value b) {
    Value remainder = binary(e, LLVMFRem, a, b), adjust = needs_adjusting(e, type, remainder, b);
    if (op == OP_MOD)
        return choose(e, adjust, add(e, remainder, b), remainder);
    Value quotient = unary_intrinsic(e, "llvm.rint", binary(e, LLVMFDiv, sub(e, a, remainder), b));
    quotient = choose(e, adjust, sub(e, quotient, constant_like(a, 1)), quotient);
    return choose(e, comparison(e, OP_EQ, type, b, constant_like(b, 0)), binary(e, LLVMFDiv, a, b), quotient);
}

static Value fold_high_bits(Emitter *e, Value x, int shift) {
    return binary(e, LLVMXor, x, binary(e, LLVMLShr, x, constant_like(x, shift)));
}

static Value mix(Emitter *e, Value x) {
    x = mul(e, fold_high_bits(e, x, 16), constant_like(x, MIX_FIRST));
    x = mul(e, fold_high_bits(e, x, 15), constant_like(x, MIX_SECOND));
    return fold_high_bits(e, x, 15);
}

Value emit_op(Emitter *e, Op op, Type type, const Value *operands) {
    Value a = operands[0], b = op_operand_count(op) > 1 ? operands[1] : NULL, zero = constant_like(a, 0);
    bool is_float = type_is_float(type);
    switch (op) {
    case OP_NEG: return is_float ? LLVMBuildFNeg(e->builder, a, "") : LLVMBuildNeg(e->builder, a, "");
    case OP_ABS:
        return is_float ? unary_intrinsic(e, "llvm.fabs", a) : choose(e, is_less(e, type, a, zero), sub(e, zero, a), a);
    case OP_SIGN:
        return choose(e, is_less(e, type, zero, a), constant_like(a, 1),
                      choose(e, is_less(e, type, a, zero), constant_like(a, -1), zero));
    case OP_RELU: return choose(e, is_less(e, type, a, zero), zero, a);
    case OP_SQRT: return unary_intrinsic(e, "llvm.sqrt", a);
    case OP_FLOOR: return unary_intrinsic(e, "llvm.floor", a);
    case OP_CEIL: return unary_intrinsic(e, "llvm.ceil", a);
    case OP_ROUND: return unary_intrinsic(e, "llvm.rint", a);
    case OP_NOT: return LLVMBuildNot(e->builder, a, "");
    case OP_ADD: return add(e, a, b);
    case OP_SUB: return sub(e, a, b);
    case OP_MUL: return mul(e, a, b);
    case OP_DIV: return binary(e, LLVMFDiv, a, b);
    case OP_CHAIN: return choose(e, comparison(e, OP_NE, type, a, zero), mul(e, a, b), zero);
    case OP_CHAIN_DIV: return choose(e, comparison(e, OP_NE, type, a, zero), binary(e, LLVMFDiv, a, b), zero);
    case OP_FLOORDIV:
    case OP_MOD: return is_float ? divide_floats(e, op, type, a, b) : divide_integers(e, op, type, a, b);
    case OP_MAXIMUM:
    case OP_MINIMUM: return extremum(e, op, type, a, b);
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return comparison(e, op, type, a, b);
    case OP_AND: return binary(e, LLVMAnd, a, b);
    case OP_OR: return binary(e, LLVMOr, a, b);
    case OP_HASH: return mix(e, binary(e, LLVMXor, mix(e, add(e, b, constant_like(b, HASH_OFFSET))), a));
    case OP_SELECT: return choose(e, a, b, operands[2]);
    case OP_EXP:
    case OP_EXPM1:
    case OP_LOG:
    case OP_LOG1P:
    case OP_SIN:
    case OP_COS:
    case OP_TANH:
    case OP_ERF:
    case OP_SIGMOID:
    case OP_POW: return emit_transcendental(e, op, type, a, b);
    case OP_CAST: // these three have code of their own
    case OP_CHECK:
    case OP_COPY:
#define OP(...) CASE_UNLESS_CLASS(ELEMENTWISE, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    INTERNAL_ERROR("%s is no arithmetic", op_name(op));
}

// In integers, since few processors have an instruction for it. See bfloat_from_double.
static Value round_to_bfloat(Emitter *e, Value x) {
    Value bits = LLVMBuildBitCast(e->builder, x, value_type(e, TYPE_I32, lanes_of(x)), "");
    Value sixteen = constant_like(bits, 16);
    Value is_odd = binary(e, LLVMAnd, binary(e, LLVMLShr, bits, sixteen), constant_like(bits, 1));
    Value upper = binary(e, LLVMLShr, add(e, add(e, bits, constant_like(bits, 0x7FFF)), is_odd), sixteen);
    upper = choose(e, compare_floats(e, LLVMRealUNO, x, x), constant_like(bits, BFLOAT_NAN), upper);
    return LLVMBuildTrunc(e->builder, upper, value_type(e, TYPE_BF16, lanes_of(x)), "");
}

static Value widen_bfloat(Emitter *e, Value x) {
    Value bits = LLVMBuildZExt(e->builder, x, value_type(e, TYPE_I32, lanes_of(x)), "");
    return LLVMBuildBitCast(e->builder, binary(e, LLVMShl, bits, constant_like(bits, 16)),
                            value_type(e, TYPE_F32, lanes_of(x)), "");
}

typedef struct {
    Value (*from_f32)(Emitter *e, Value x), (*to_f32)(Emitter *e, Value x);
} Conversions;

// Those of a type that LLVM sees as its bits. The others have none.
static Conversions own_conversions(Type type) {
    switch (type) {
    case TYPE_BF16: return (Conversions){round_to_bfloat, widen_bfloat};
    case TYPE_BOOL:
    case TYPE_U8:
    case TYPE_I32:
    case TYPE_F32:
    case TYPE_I64:
    case TYPE_F64: break;
    }
    return (Conversions){0};
}

Value emit_cast(Emitter *e, Value x, Type from, Type to) {
    if (from == to)
        return x;
    if (type_is_narrow(to))
        return own_conversions(to).from_f32(e, emit_cast(e, x, from, TYPE_F32));
    if (type_is_narrow(from))
        return emit_cast(e, own_conversions(from).to_f32(e, x), TYPE_F32, to);
    LLVMTypeRef type = value_type(e, to, lanes_of(x));
    bool is_signed = type_is_signed(from);
    if (to == TYPE_BOOL)
        return comparison(e, OP_NE, from, x, constant_like(x, 0));
    if (type_is_float(from) && type_is_float(to))
        return LLVMBuildFPCast(e->builder, x, type, "");
    if (type_is_float(from))
        return intrinsic(e, type_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                         (LLVMTypeRef[]){type, LLVMTypeOf(x)}, 2, &x, 1);
    if (type_is_float(to))
        return is_signed ? LLVMBuildSIToFP(e->builder, x, type, "") : LLVMBuildUIToFP(e->builder, x, type, "");
    return LLVMBuildIntCast2(e->builder, x, type, is_signed, "");
}
