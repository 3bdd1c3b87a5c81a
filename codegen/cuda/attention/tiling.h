// Chooses the tiles of a kernel of attention: see passes.cuh.
#pragma once

#include "codegen/cuda/kernels/call.h"

enum { LARGEST_HEAD = 128 }; // a thread could not hold its share of more

typedef enum { ENGINE_PLAIN, ENGINE_MMA } AttentionEngine;

typedef struct {
    int warps;
    int thread_rows;     // of which each thread holds a part
    int owned, streamed; // the rows that a block owns, and those of each tile that it streams
    int shared_bytes;
} AttentionTiling;

AttentionTiling choose_attention_tiling(const Call *call, AttentionEngine engine);

// A head's depth or its width, as tiles have it.
int padded_columns(Dim columns);
