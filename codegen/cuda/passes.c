#include "codegen/cuda/cuda.h"
#include "codegen/cuda/keep_padding.h"
#include "codegen/cuda/product_passes.h"

const TargetPass gpu_passes[] = {
    {"terms", pass_fold_terms},
    {"padding", pass_pad_products},
    {"padded-work", pass_keep_padding},
    {0},
};
