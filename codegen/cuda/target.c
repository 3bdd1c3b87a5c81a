#include "codegen/cuda/target.h"

#include "codegen/cuda/attention/attention.h"
#include "codegen/cuda/cuda.h"
#include "codegen/cuda/passes/passes.h"
#include "common/abi/cuda_abi.h"
#include "ir/attention.h"

enum { SORT_SCRATCH_BYTES = 16 }; // for each key: merging goes to and fro between two arrays of 64-bit items

// launches.c lowers each.
static bool claims(const Node *node) {
    if (op_is_attention(node->op))
        return can_tile_attention(node);
    return node->op == OP_ARGSORT || node->op == OP_SUPPRESS || op_is_convolution(node->op);
}

static Dim call_scratch_bytes(const Node *node) {
    return node->op == OP_ARGSORT ? dim_times(shape_elements(&node->shape), SORT_SCRATCH_BYTES) : dim_of(0);
}

// A product has one destination, which a COPY may name if it is the only reader.
static const char *refuse_epilogue(const Epilogue *epilogue) {
    bool names_destination =
        epilogue->node->op == OP_COPY && epilogue->position == 0 && !epilogue->computes && epilogue->reads_alone;
    return names_destination ? NULL : "cuBLAS takes no epilogue";
}

const TargetPass gpu_passes[] = {
    {"terms", pass_fold_terms},
    {"padding", pass_pad_products},
    {"padded-work", pass_keep_padding},
    {0},
};

Target gpu_target(const Target *host) {
    return (Target){
        .name = "GPU",
        .host = host,
        .claims = claims,
        .call_scratch_bytes = call_scratch_bytes,
        .refuse_epilogue = refuse_epilogue,
        .reduce = reduce_on_gpu,
        .recomputes_windows = true,
        .bundle_arguments = DLC_BUNDLE_MAX_POINTERS,
        .passes = gpu_passes,
        .merges_projections = true,
    };
}
