// The code for a contraction in which one operand turns out to be mostly zeros: see runtime/cpu/sparse.c.
//
// That operand's `lines` are a's rows or b's columns, and the other operand's are `lanes`.
#pragma once

#include "common/abi/cpu_abi.h"

enum {
    SPARSE_STEPS = 64,       // of depth at a time: the bits of a mask
    SPARSE_MOST_LANES = 128, // at a time, so that their panels stay in the first-level cache
    SPARSE_MOST_PANELS = 8,
    SPARSE_PANEL_VECTORS = 2,
    SPARSE_FEWEST_LINES = 32, // and lanes. With fewer, packing and finding the zeros cost more than they save.
};

// For each line l, each lane j of the tile's panels, and each bit k of masks[l]:
//   sums[l * SPARSE_MOST_LANES + j] += sparse[line_offsets[l] + depth_offsets[k]] * (step k of lane j)
// Each panel has room for SPARSE_STEPS steps.
typedef void CpuSparseTile(const float *sparse, const int64_t *line_offsets, const uint64_t *masks, int64_t lines,
                           const int64_t *depth_offsets, const float *panels, float *sums);

typedef struct CpuSparse {
    int64_t panel_width, most_panels;
    CpuSparseTile *tiles[SPARSE_MOST_PANELS + 1]; // by their panels
    CpuPack *packs[2]; // for a and for b, as the dense operand. NULL if its lanes lie so that it cannot be.
} CpuSparse;
