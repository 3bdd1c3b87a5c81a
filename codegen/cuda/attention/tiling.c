#include "codegen/cuda/attention/tiling.h"

#include "common/macros.h"
#include "ir/tiled_attention.h"

enum {
    MOST_WARPS = 4,
    SMALLEST_TILE = 16,
    LARGEST_STREAMED = 64,
    // Of a thread's 255 registers. Operands, addresses and any mask that differs for each score take the rest.
    MOST_HELD_FLOATS = 128,
    MOST_HELD_BESIDE_MASKS = 96,
};

// What plain.cuh and mma.cuh do.
static const struct {
    int team, stages, element_bytes;
    int most_shared_bytes; // what every GPU that it runs on can give a block
} engines[] = {
    [ENGINE_PLAIN] = {.team = 8, .stages = 1, .element_bytes = 4, .most_shared_bytes = 64 << 10},
    [ENGINE_MMA] = {.team = 4, .stages = 2, .element_bytes = 2, .most_shared_bytes = 99 << 10},
};

int padded_columns(Dim columns) {
    return (int)ROUND_UP(dim_constant(columns), SMALLEST_TILE);
}

static int tile_row_bytes(AttentionEngine engine, int columns) {
    bool is_permuted = engine == ENGINE_MMA && columns % 64 == 0;
    return columns * engines[engine].element_bytes + (is_permuted ? 0 : 16);
}

typedef struct {
    AttentionEngine engine;
    TiledPass pass;
    int depth, width;
    int64_t owned_length, streamed_length; // at most
    int most_held_floats;
} Task;

static int shared_bytes(const Task *task, int owned, int streamed) {
    int depth_bytes = tile_row_bytes(task->engine, task->depth),
        width_bytes = tile_row_bytes(task->engine, task->width);
    int statistics_bytes = task->pass == TILED_BY_KEYS ? (LSE_TERMS + 1) * (int)sizeof(float) : 0;
    return owned * (depth_bytes + (task->pass == TILED_FORWARD ? 0 : width_bytes)) +
           engines[task->engine].stages * streamed * (depth_bytes + width_bytes + statistics_bytes);
}

// A thread's sums and scores.
static int held_floats(const Task *task, int thread_rows, int streamed) {
    int sums = (task->pass == TILED_FORWARD ? 0 : task->depth) + (task->pass == TILED_BY_QUERIES ? 0 : task->width);
    int scores = task->pass == TILED_FORWARD ? streamed : 2 * streamed;
    return thread_rows * (sums + scores) / engines[task->engine].team;
}

static AttentionTiling tiling_with(const Task *task, int thread_rows, int streamed) {
    int warp_rows = thread_rows * WARP / engines[task->engine].team;
    int warps = (int)MIN(CEIL_DIV(task->owned_length, warp_rows), MOST_WARPS), owned = warps * warp_rows;
    while (streamed > SMALLEST_TILE && streamed / 2 >= task->streamed_length)
        streamed /= 2;
    return (AttentionTiling){warps, thread_rows, owned, streamed,
                             task->pass == TILED_DELTA ? 0 : shared_bytes(task, owned, streamed)};
}

static bool fits(const Task *task, const AttentionTiling *tiling) {
    return tiling->shared_bytes <= engines[task->engine].most_shared_bytes &&
           held_floats(task, tiling->thread_rows, tiling->streamed) <= task->most_held_floats;
}

static bool has_mask_for_each_score(const Kernel *kernel) {
    LoopSet scores = BIT(tiled_loop(kernel, TILED_QUERIES)) | BIT(tiled_loop(kernel, TILED_KEYS));
    for (int operand = ATTENTION_MASK; operand <= ATTENTION_KEPT; operand++) {
        const Instr *mask = kernel->attention->parts[operand];
        if (mask && (mask->loops & scores) == scores)
            return true;
    }
    return false;
}

// The larger a thread's share of a tile, the more it does with each element that it reads from shared memory.
AttentionTiling choose_attention_tiling(const Call *call, AttentionEngine engine) {
    const Kernel *kernel = call->kernel;
    int64_t queries = dim_at(tiled_extent(kernel, TILED_QUERIES), call->batch);
    int64_t keys = dim_at(tiled_extent(kernel, TILED_KEYS), call->batch);
    bool owns_keys = kernel->attention->pass == TILED_BY_KEYS;
    Task task = {engine,
                 kernel->attention->pass,
                 padded_columns(tiled_extent(kernel, TILED_DEPTH)),
                 padded_columns(tiled_extent(kernel, TILED_WIDTH)),
                 owns_keys ? keys : queries,
                 owns_keys ? queries : keys,
                 has_mask_for_each_score(kernel) ? MOST_HELD_BESIDE_MASKS : MOST_HELD_FLOATS};
    // On tensor cores, four rows a thread make a block of 128, which only a long forward pass has the registers for.
    bool may_take_four =
        engine == ENGINE_PLAIN || (task.pass == TILED_FORWARD && queries > 128 && !has_mask_for_each_score(kernel));
    for (int thread_rows = may_take_four ? 4 : 2; thread_rows >= 2; thread_rows /= 2)
        for (int streamed = LARGEST_STREAMED; streamed >= LARGEST_STREAMED / 2; streamed /= 2) {
            AttentionTiling tiling = tiling_with(&task, thread_rows, streamed);
            if (fits(&task, &tiling))
                return tiling;
        }
    return tiling_with(&task, 2, SMALLEST_TILE);
}
