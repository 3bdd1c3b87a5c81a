// How the elements of a contraction's operands become the floats that its tiles multiply. Everything that packs an
// operand reads it through here, so a new way to store one needs only a case in load_operand.
#pragma once

#include "codegen/llvm/access.h"

typedef struct {
    Type stored;
    Type multiplied; // to which each is rounded, if that is narrower
} OperandFormat;

#define PLAIN_OPERAND ((OperandFormat){TYPE_F32, TYPE_F32})

// Of the contraction's `a` or `b`.
OperandFormat operand_format(const Contraction *contraction, const Instr *load);

// Whether a tile can read it as it lies.
bool operand_is_plain(OperandFormat format);

// Ends the name of a function that reads such an operand.
const char *operand_suffix(Arena *arena, OperandFormat format);

Value operand_address(Emitter *e, OperandFormat format, Value base, Value index);

// Gives f32. The access's own type is ignored.
Value load_operand(Emitter *e, OperandFormat format, Access access);
Value load_consecutive(Emitter *e, OperandFormat format, Value address, int lanes);

// The CpuWiden of common/abi/cpu_abi.h.
Value widen_function(CpuModule *module, OperandFormat format);
