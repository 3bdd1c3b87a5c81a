// The generated functions of common/abi/cpu_attention.h. Their vectors run along the keys, or along a row of sums.
#pragma once

#include "codegen/llvm/emit.h"
#include "ir/tiled_attention.h"

typedef struct {
    CpuModule *module;
    const Kernel *kernel;
    const char *name;
    int64_t sum_stride;
} AttentionCode;

// The operand that CPU_QUERY and the like stand for.
AttentionOperand head_matrix_operand(int matrix);

Value locate_function(const AttentionCode *code);

typedef struct Strip Strip;
typedef void StripEmitter(Strip *strip);

// A CpuStripFunction, whose body is one of those below.
Value strip_function(const AttentionCode *code, const char *name, StripEmitter *emit);

StripEmitter emit_find_visible;
StripEmitter emit_weigh, emit_add_values, emit_store_results;
StripEmitter emit_load_states, emit_differentiate;
StripEmitter emit_store_query_gradients, emit_store_key_gradients, emit_store_value_gradients;
