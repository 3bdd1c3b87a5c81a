// Chooses the convolutions that take Winograd's method, which runtime/cpu/winograd.h describes.
#include "codegen/cpu/target.h"
#include "common/abi/cpu_winograd.h"
#include "common/macros.h"
#include "passes/base/target.h"

#include <inttypes.h>

enum {
    FEWEST_TILES = 48,     // over which it spreads the cost of transforming the weights
    FEWEST_KEPT_TILES = 4, // in prediction, which does that once. With fewer, reading the weights takes all the time.
    FEWEST_CHANNELS = 16,  // with fewer, its transforms cost more than it saves
};

Windows winograd_windows(const Node *contraction) {
    const Dim *a = contraction->operands[0]->shape.dims;
    return (Windows){dim_constant(a[CONV_AXIS_H]), dim_constant(a[CONV_AXIS_W]), dim_constant(a[CONV_AXIS_C]),
                     dim_constant(contraction->shape.dims[CONV_AXIS_O])};
}

static int64_t workspace_bytes(const Node *contraction) {
    Windows windows = winograd_windows(contraction);
    bool for_weight = contraction->attr.method == &winograd_for_weight;
    return winograd_workspace_bytes(windows.channels, windows.outputs, for_weight);
}

static const char *describe(Arena *arena, const Contraction *contraction) {
    Windows windows = winograd_windows(contraction->node);
    return arena_format(arena,
                        "by Winograd's method: %" PRId64 " x %" PRId64 " windows, %" PRId64 " channels to %" PRId64,
                        windows.height, windows.width, windows.channels, windows.outputs);
}

bool may_have_few_tiles(const Node *contraction) {
    Windows windows = winograd_windows(contraction);
    return contraction->attr.method == &winograd_forward &&
           winograd_image_tiles(windows.height, windows.width) <= WINOGRAD_FEW_TILES;
}

int64_t winograd_kept_bytes(const Node *contraction) {
    Windows windows = winograd_windows(contraction);
    int64_t taps = may_have_few_tiles(contraction) ? winograd_kept_taps_bytes(windows.channels, windows.outputs) : 0;
    return workspace_bytes(contraction) + taps;
}

const Method winograd_forward = {"winograd", describe, workspace_bytes};
const Method winograd_for_weight = {"winograd", describe, workspace_bytes};

bool runs_by_winograd(const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    const Method *method = contraction->node->attr.method;
    if ((method != &winograd_forward && method != &winograd_for_weight) || !contraction->column)
        return false;
    Dim columns = kernel_points(kernel, contraction->column), stride;
    if (!dim_is(columns, winograd_windows(contraction->node).outputs) || contraction->a->argument != 0)
        return false;
    return index_stride(&contraction->b->index, __builtin_ctz(contraction->column), &stride) && dim_is(stride, 1);
}

static bool suits_winograd(const Compilation *compilation, const Convolution *convolution) {
    ConvGeometry geometry = convolution->geometry;
    const Shape *weight = convolution->weight;
    const Dim *out = convolution->out;
    Dim images = convolution->images;
    if (!compilation->options.optimize || geometry.groups != 1 || !dim_is_static(shape_elements(weight)) ||
        !dim_is_static(dim_mul(out[0], out[1])))
        return false;
    int64_t tiles = 1, o = dim_constant(weight->dims[0]), c = dim_constant(weight->dims[1]);
    for (int i = 0; i < 2; i++) {
        if (geometry.stride[i] != 1 || geometry.dilation[i] != 1 || !dim_is(weight->dims[2 + i], WINOGRAD_TAPS))
            return false;
        tiles *= CEIL_DIV(dim_constant(out[i]), WINOGRAD_TILE);
    }
    bool fills_tiles = 2 * dim_constant(out[0]) * dim_constant(out[1]) >= tiles * WINOGRAD_TILE * WINOGRAD_TILE;
    int64_t fewest_tiles = convolution->predicts ? FEWEST_KEPT_TILES : FEWEST_TILES;
    bool pays = fills_tiles && tiles * dim_at(images, compilation->model->batch_size) >= fewest_tiles &&
                MIN(o, c) >= FEWEST_CHANNELS;
    return c <= WINOGRAD_MOST_CHANNELS && (pays || compilation->options.force_fast_paths);
}

const Method *choose_winograd(const Compilation *compilation, const Convolution *convolution) {
    if (!suits_winograd(compilation, convolution))
        return NULL;
    return convolution->for_weight ? &winograd_for_weight : &winograd_forward;
}
