// Launches a kernel of attention, on tensor cores or plainly, and counts its work.
#include "runtime/cuda/launch/attention.h"

#include "common/macros.h"

#include <inttypes.h>
#include <stdio.h>

static const DlcAttention *attention_of(const DlcLaunch *launch) {
    return ((const DlcCudaLaunch *)launch->kernel)->detail;
}

bool launch_attention(const Launcher *launcher, const DlcLaunch *launch, const DlcAttention *attention) {
    const DlcAttentionKernel *kernel = launcher->path == PATH_MMA_ATTENTION ? &attention->mma : &attention->plain;
    const Gpu *gpu = launcher->gpu;
    // A function must ask for more than 48 KiB. That is no work on a stream, so a capture allows it.
    return DRIVER(&gpu->cuda, launcher->error, cuFuncSetAttribute, gpu->functions[kernel->grid.function],
                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)kernel->grid.shared_bytes) &&
           launch_loops(launcher, launch, &kernel->grid);
}

static bool offers(const Launcher *launcher, const DlcLaunch *launch, FastPath path) {
    int64_t function = attention_of(launch)->mma.grid.function;
    return path == PATH_MMA_ATTENTION && function >= 0 && gpu_has_function(launcher->gpu, function);
}

// The function has all the rest as constants.
static void describe(const Launcher *launcher, const DlcLaunch *launch, char text[SHAPE_TEXT_BYTES]) {
    const DlcAttention *attention = attention_of(launch);
    const int64_t *sizes = launcher->frame->sizes;
    snprintf(text, SHAPE_TEXT_BYTES, "%s with %" PRId64 " heads of %" PRId64 " queries and %" PRId64 " keys",
             launcher->gpu->program->functions[attention->mma.grid.function].name, dlc_size(attention->heads, sizes),
             dlc_size(attention->queries, sizes), dlc_size(attention->keys, sizes));
}

const Twin attention_twin = {.offers = offers, .describe = describe};

// The scores that one head's blocks compute: whole tiles, but for those that causality hides.
static int64_t computed_scores(const DlcAttention *attention, const DlcAttentionKernel *kernel, const int64_t *sizes) {
    int64_t queries = dlc_size(attention->queries, sizes), keys = dlc_size(attention->keys, sizes);
    int64_t owned = kernel->grid.shares[1], streamed = kernel->streamed, tiles = 0;
    for (int64_t first = 0; first < (attention->owns_keys ? keys : queries); first += owned)
        if (attention->owns_keys)
            tiles += MAX(CEIL_DIV(queries, streamed) - (attention->is_causal ? first / streamed : 0), 0);
        else
            tiles += CEIL_DIV(attention->is_causal ? MIN(MIN(first + owned, queries), keys) : keys, streamed);
    return tiles * owned * streamed;
}

GpuCounts count_attention(const CountedLaunch *counted, const DlcAttention *attention) {
    bool has_mma = attention->mma.grid.function >= 0;
    int64_t scores = computed_scores(attention, has_mma ? &attention->mma : &attention->plain, counted->sizes);
    int64_t flops = 2 * dlc_size(attention->heads, counted->sizes) * scores * attention->terms;
    return (GpuCounts){.launches = 1,
                       .bytes_moved = dlc_poly(&counted->launch->bytes, counted->sizes),
                       .flops = flops,
                       .tensor_core_flops = has_mma ? flops : 0};
}
