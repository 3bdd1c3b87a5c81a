// A kernel of attention, for a target that claims those ops. The back end has the algorithm, and the kernel says where
// each operand and each result lies.
//
// It has no stages. Its first loops count heads, and its last ones are the TiledAxes. A matrix is a LOAD or a STORE
// whose index has a stride along its rows and along its columns. The mask and what dropout keeps are values like any
// other, so a hash or a comparison of positions is computed for each score, and never stored.
#pragma once

#include "ir/attention.h"
#include "ir/kernel.h"

typedef enum { TILED_QUERIES, TILED_KEYS, TILED_DEPTH, TILED_WIDTH, TILED_TERMS, TILED_AXIS_COUNT } TiledAxis;

// After the AttentionOperands, which it reads.
typedef enum {
    TILED_RESULT = ATTENTION_OPERAND_COUNT, // read, to find the deltas
    TILED_NEW_LSE,                          // this and the rest are written
    TILED_NEW_RESULT,
    TILED_NEW_DELTA,
    TILED_GRADIENTS, // plus the operand, up to ATTENTION_MASK
    TILED_PART_COUNT = TILED_GRADIENTS + ATTENTION_MASK + 1,
} TiledPart;

typedef struct {
    const char *name;
    TiledAxis rows, columns; // along which a part of size 1 does not move
} TiledPartFacts;

extern const TiledPartFacts tiled_parts[TILED_PART_COUNT];

typedef enum {
    TILED_FORWARD,
    TILED_DELTA,      // alone
    TILED_BY_QUERIES, // the gradients of the queries and the scores, and maybe the deltas
    TILED_BY_KEYS,    // those of the keys and the values. The heads whose loops are not parallel share them.
    TILED_BACKWARD,   // both of those, for a target that `joins_attention_gradients`
} TiledPass;

struct TiledAttention {
    TiledPass pass;
    const Node *node;               // for its attributes
    Instr *parts[TILED_PART_COUNT]; // NULL where it has none. What a STORE stores means nothing.
};

// The part that a node of attention is, and the pass that computes it.
TiledPart tiled_part_of(const Node *node);
TiledPass tiled_pass_of(const Node *node);

// Whether the op's operand must lie in memory, as a matrix.
bool tiled_reads_matrix(const Node *node, int operand);

int tiled_loop(const Kernel *kernel, TiledAxis axis);
Dim tiled_extent(const Kernel *kernel, TiledAxis axis);
Dim tiled_stride(const Kernel *kernel, const Instr *access, TiledAxis axis); // of a matrix's load or store
LoopSet tiled_head_loops(const Kernel *kernel);

// How many of the pass's products run along the depth, or along the width.
int tiled_product_count(const Kernel *kernel, TiledAxis axis);
// As if nothing were hidden.
Poly tiled_flops(const Kernel *kernel);
