#include "codegen/cuda/launches.h"

#include "codegen/cuda/attention/attention.h"
#include "codegen/cuda/kernels/bundle.h"
#include "codegen/cuda/products/convolution.h"
#include "codegen/cuda/products/product.h"
#include "ir/bundle.h"

// The larger gives cuBLAS enough rows to fill a GPU. The smaller makes tiny convolutions take several chunks.
enum { PATCH_BYTES = 64 << 20, FORCED_PATCH_BYTES = 8 << 10 };

int64_t patch_bytes_for(const PassOptions *options) {
    return options->force_fast_paths ? FORCED_PATCH_BYTES : PATCH_BYTES;
}

static Call describe_call(Arena *arena, const Compilation *compilation, const Schedule *schedule,
                          const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    const Argument *arguments = kernel->arguments.items;
    Pointer *pointers = NEW_ARRAY(arena, Pointer, kernel->arguments.count);
    Call call = {arena,
                 kernel,
                 pointers,
                 .gated = launch_writes_state(schedule, launch),
                 .batch = compilation->model->batch_size,
                 .force_fast_paths = compilation->options.force_fast_paths,
                 .quick_maths = compilation->options.precision == PRECISION_BF16};
    ENSURE(kernel->arguments.count <= DLC_GRID_MAX_POINTERS);
    for (int i = 0; i < kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        pointers[i].aligned = poly_is_multiple(launch->bindings[i].offset, LANE_COUNT);
        pointers[i].widely_aligned = poly_is_multiple(launch->bindings[i].offset, WIDE_LANE_COUNT);
        for (int j = 0; j < kernel->arguments.count; j++)
            pointers[i].aliased |=
                i != j && launch->bindings[j].buffer == buffer && (arguments[i].written || arguments[j].written);
    }
    return call;
}

#define LOWERED(arena, kind, detail)                                                                                   \
    ((LoweredLaunch){kind, arena_copy(arena, &(detail), sizeof(detail)), sizeof(detail)})

// One of the nodes that target.c claims.
static LoweredLaunch lower_claimed(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes) {
    const Node *node = call->kernel->call;
    if (op_is_convolution(node->op)) {
        DlcConvolution convolution = lower_convolution(functions, purpose, call, patch_bytes);
        return LOWERED(functions->arena, DLC_CUDA_CONVOLUTION, convolution);
    }
    if (node->op == OP_ARGSORT) {
        DlcSort sort = add_sort(functions, purpose, node);
        return LOWERED(functions->arena, DLC_CUDA_SORT, sort);
    }
    ENSURE(node->op == OP_SUPPRESS);
    DlcGrid grid = add_suppression(functions, purpose, node);
    return LOWERED(functions->arena, DLC_CUDA_GRID, grid);
}

static LoweredLaunch lower_call(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes) {
    Arena *arena = functions->arena;
    switch (call->kernel->kind) {
    case KERNEL_LOOPS: {
        DlcGrid grid = add_loops(functions, purpose, call);
        return LOWERED(arena, DLC_CUDA_GRID, grid);
    }
    case KERNEL_CONTRACTION: {
        DlcProduct product = lower_product(functions, purpose, call, patch_bytes);
        return LOWERED(arena, DLC_CUDA_PRODUCT, product);
    }
    case KERNEL_CALL: return lower_claimed(functions, purpose, call, patch_bytes);
    case KERNEL_ATTENTION: {
        DlcAttention attention = add_attention(functions, purpose, call);
        return LOWERED(arena, DLC_CUDA_ATTENTION, attention);
    }
    case KERNEL_BUNDLE: break;
    case KERNEL_TRANSFER: {
        DlcSize bytes = dim_describe(call->kernel->transfer_bytes);
        return LOWERED(arena, DLC_CUDA_TRANSFER, bytes);
    }
    }
    INTERNAL_ERROR("kernel %d is of no known kind", call->kernel->id);
}

static LoweredLaunch lower_bundle(CudaFunctions *functions, Purpose purpose, const Call *call,
                                  const Compilation *compilation, const Schedule *schedule, const Launch *launch) {
    Call *members = NEW_ARRAY(call->arena, Call, launch->kernel->parts.count);
    for (int i = 0; i < launch->kernel->parts.count; i++) {
        Launch member = bundle_member(call->arena, launch, i);
        members[i] = describe_call(call->arena, compilation, schedule, &member);
    }
    DlcBundle *bundle = add_bundle(functions, purpose, call, members);
    return (LoweredLaunch){DLC_CUDA_BUNDLE, bundle, dlc_bundle_bytes(bundle->part_count)};
}

LoweredLaunch lower_launch(CudaFunctions *functions, const Compilation *compilation, const Schedule *schedule,
                           const Launch *launch) {
    Arena *scratch = arena_create();
    Call call = describe_call(scratch, compilation, schedule, launch);
    Purpose purpose = {launch_name(scratch, launch), launch_lines(scratch, launch)};
    LoweredLaunch lowered = launch->kernel->kind == KERNEL_BUNDLE
                                ? lower_bundle(functions, purpose, &call, compilation, schedule, launch)
                                : lower_call(functions, purpose, &call, patch_bytes_for(&compilation->options));
    arena_destroy(scratch);
    return lowered;
}
