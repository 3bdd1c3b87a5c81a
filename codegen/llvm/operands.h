// How the elements of a contraction's operands become the floats that its tiles multiply. Everything that packs an
// operand reads it through here, so a new way to store one needs only a case in load_operand.
#pragma once

#include "codegen/llvm/access.h"

typedef struct {
    Type stored;
    Type multiplied; // to which each is rounded, if that is narrower
    bool in_blocks;  // DlcBlocks, whose addresses count bytes from the origin: see common/abi/storage.h
    Value origin;    // which the function that reads them must set
} OperandFormat;

#define PLAIN_OPERAND ((OperandFormat){.stored = TYPE_F32, .multiplied = TYPE_F32})

// Of a contraction's `a` or `b`, or of any LOAD of compact weights.
OperandFormat operand_format(const Kernel *kernel, const Instr *load);

// Whether a tile can read it as it lies.
bool operand_is_plain(OperandFormat format);

// Ends the name of a function that reads such an operand.
const char *operand_suffix(Arena *arena, OperandFormat format);

Value operand_address(Emitter *e, OperandFormat format, Value base, Value index);

// Gives f32. The access's own type is ignored. In blocks, consecutive lanes must lie in one block.
Value load_operand(Emitter *e, OperandFormat format, Access access);
Value load_consecutive(Emitter *e, OperandFormat format, Value address, int lanes);

// Of the DlcBlock at this address, as vectors of floats. The scale fills one of the target's.
Value block_scale(Emitter *e, Value block);
Value block_codes(Emitter *e, Value block, Value first, int lanes);

// Rounds floats as the format's product does.
Value as_multiplied(Emitter *e, OperandFormat format, Value x);

// The CpuWiden of common/abi/cpu_abi.h.
Value widen_function(CpuModule *module, OperandFormat format);
