// Elementwise ops, on scalars or vectors. NaN and infinity keep their meaning throughout.
#pragma once

#include "codegen/llvm/emit.h"

// Any elementwise op but CAST, CHECK and COPY. `type` is that of the last operand.
Value emit_op(Emitter *e, Op op, Type type, const Value *operands);
Value emit_cast(Emitter *e, Value x, Type from, Type to);

// EXP, EXPM1, LOG, LOG1P, SIN, COS, TANH, ERF, SIGMOID or POW. In f32 these are inline polynomials that are good to a
// few units in the last place. `y` is POW's exponent.
Value emit_transcendental(Emitter *e, Op op, Type type, Value x, Value y);

// A cheaper f32 EXP, for x that is not positive. It gives 0 in place of the smallest numbers.
Value emit_exp_of_negative(Emitter *e, Value x);
