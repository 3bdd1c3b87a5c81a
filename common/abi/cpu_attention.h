// The part of the ABI that describes attention on the CPU. runtime/cpu/attention.c walks the blocks and runs a
// contraction's tiles over them. What lies between the products is generated, since it computes the masks.
#pragma once

#include "common/abi/cpu_abi.h"

enum {
    ATTENTION_BLOCK = 192, // the most queries, and the most keys, that are taken at once: every tile divides it
    ATTENTION_SCORE_STRIDE = ATTENTION_BLOCK + LINE_FLOATS, // an odd count of cache lines, to spread over the sets
    ATTENTION_SPARE_ROWS = 2,                               // tiles take rows in pairs
    ATTENTION_LARGEST_HEAD = 1024,
};

// What a query carries from one block of keys to the next.
typedef struct {
    float top;   // its largest score
    float total; // of exp(score - top); in the backward pass, the logarithm of that
    float delta; // in the backward pass
} CpuQueryState;

// Some rows of one head: queries, unless the function stores keys or values. The pointers are to the first row's data.
typedef struct {
    int64_t head; // those that share their keys have neighbouring numbers
    int64_t first_row, end_row;
    int64_t first_key, end_key; // multiples of the panels' width, or the end of the keys
    float *scores;              // from the first key, with rows ATTENTION_SCORE_STRIDE apart
    float *score_gradients;     // likewise
    float *sums;                // with rows `sum_stride` apart
    CpuQueryState *states;
} CpuStrip;

typedef void CpuStripFunction(void *const *arguments, const int64_t *sizes, CpuStrip *strip);

enum { CPU_QUERY, CPU_KEY, CPU_VALUE, CPU_DY, CPU_HEAD_MATRICES };

typedef struct {
    int64_t columns, element_bytes;
    DlcSize row_stride, column_stride;
    int64_t is_made_finite;          // NaN and infinity read as zeros
    CpuPack *pack, *pack_transposed; // the first takes its rows as the depth, and the second its columns
} CpuHeadMatrix;

typedef struct {
    DlcSize groups, members; // a group's heads add to the same gradients of keys and values
    DlcSize queries, keys;
    int64_t is_causal, mask_is_bias, mask_varies_with_query;
    CpuHeadMatrix matrices[CPU_HEAD_MATRICES];
    void (*locate)(void *const *arguments, const int64_t *sizes, int64_t head, const void **matrices);

    int64_t tile_rows, panel_width, sum_stride;
    CpuTile *tiles[CPU_MOST_TILE_ROWS + 1]; // by the rows needed
    CpuTile *transposed_tile;               // of the most rows, for depth offsets ATTENTION_SCORE_STRIDE apart

    // Narrows the strip's keys to those from the first that its one query sees to the last. NULL if there is no mask.
    CpuStripFunction *find_visible;
    // Stores what the kernel gives for each query, from the states and the sums.
    CpuStripFunction *store_queries;

    // The forward pass. `weigh` turns products into exp(score - top), and rescales the sums if the top has risen.
    CpuStripFunction *weigh;
    int64_t has_result;
    CpuDots *dots;                // with the next, for very few queries; NULL if keys and values cannot stay in place
    CpuStripFunction *add_values; // to the sums, weighted by the scores

    // The backward pass. `differentiate` turns the two products into the weights, and the gradients of the scores.
    CpuStripFunction *load_states, *differentiate, *store_keys, *store_values;
    int64_t has_query_gradient, has_score_gradient;
    int64_t held_keys; // the most whose gradients a thread's scratch holds

    int64_t small_blocks; // for tests: take every blocking path at small sizes
} CpuAttentionKernel;

// For each thread: six blocks of rows, two of scores, and the gradients of the keys and the values.
static inline int64_t attention_scratch_bytes(int64_t sum_stride, int64_t held_keys) {
    int64_t block = ATTENTION_BLOCK + ATTENTION_SPARE_ROWS, held = held_keys + ATTENTION_SPARE_ROWS;
    return ((6 * block + 2 * held) * sum_stride + 2 * block * ATTENTION_SCORE_STRIDE) * (int64_t)sizeof(float);
}

void dlc_cpu_attention(DlcFrame *frame, int64_t launch);
