#include "runtime/cuda/launch/convolution.h"

#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cuda/launch/product.h"
#include "runtime/cuda/libraries/cudnn_plan.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { X = DLC_CONVOLUTION_X, WEIGHT = DLC_CONVOLUTION_WEIGHT, Y = DLC_CONVOLUTION_Y, ARRAYS = DLC_CONVOLUTION_ARRAYS };
enum { ITEMS, CHANNELS, HEIGHT, WIDTH, RANK };

enum {
    CHANNEL_MULTIPLE = 8, // tensor cores take channels 16 bytes at a time
    LEAST_WORKSPACE = 1 << 20,
    MOST_FOR_SPLIT_SUMS = 64 << 20,
    GROUPED_WEIGHT_COPIES = 5, // the gradient of a depthwise weight takes this many times its arrays
    PLAN_BUCKETS = 1024,
    MAX_PLANS = 8192,
};

// By the array that is computed, the binding of each.
static const int BINDINGS[ARRAYS][ARRAYS] = {[X] = {2, 1, 0}, [WEIGHT] = {0, 2, 1}, [Y] = {0, 1, 2}};

typedef struct KnownPlan {
    SizedConvolution convolution;
    CudnnPlan plan; // with no descriptor if cuDNN has none
    struct KnownPlan *next;
} KnownPlan;

typedef struct Convolutions {
    Cudnn cudnn;
    Error why_no_cudnn;
    KnownPlan *plans[PLAN_BUCKETS];
    int plan_count;
    bool has_warned; // of a convolution without a plan
} Convolutions;

// ---- Sizes ----

static SizedConvolution without_shapes(const DlcConvolution *convolution) {
    SizedConvolution sized = {.result = convolution->result, .type = convolution->type};
    memcpy(sized.stride, convolution->stride, sizeof sized.stride);
    memcpy(sized.padding, convolution->padding, sizeof sized.padding);
    memcpy(sized.dilation, convolution->dilation, sizeof sized.dilation);
    return sized;
}

static SizedConvolution at_sizes(const DlcConvolution *convolution, const int64_t *sizes) {
    SizedConvolution sized = without_shapes(convolution);
    for (int array = 0; array < ARRAYS; array++)
        for (int axis = 0; axis < RANK; axis++)
            sized.shapes[array][axis] = dlc_size(convolution->shapes[array][axis], sizes);
    return sized;
}

static SizedConvolution at_most(const DlcConvolution *convolution, const DlcSizes *sizes, int64_t rows) {
    SizedConvolution sized = without_shapes(convolution);
    for (int array = 0; array < ARRAYS; array++)
        for (int axis = 0; axis < RANK; axis++)
            sized.shapes[array][axis] = dlc_size_most(convolution->shapes[array][axis], sizes, rows);
    return sized;
}

// Saturates, since a plan may be asked about any number of rows.
static int64_t bytes_with_channels(const SizedConvolution *sized, int array, int64_t channels) {
    const int64_t *shape = sized->shapes[array];
    int64_t places = dlc_times(shape[ITEMS], dlc_times(shape[HEIGHT], shape[WIDTH]));
    return MIN(dlc_times(places, dlc_times(channels, dlc_type_bytes(sized->type))), PACKING_TOO_LARGE / 32);
}

static bool fills_tensor_cores(const SizedConvolution *sized) {
    const int64_t *weight = sized->shapes[WEIGHT];
    int64_t groups = sized->shapes[X][CHANNELS] / weight[CHANNELS];
    return weight[CHANNELS] % CHANNEL_MULTIPLE == 0 && weight[ITEMS] / groups % CHANNEL_MULTIPLE == 0;
}

// What cuDNN may use. The amount depends on the shapes alone, so memory is planned without asking, and other work never
// changes the choice of engine. It has room for the first choices of cuDNN 9.19 on common layers: they pad a copy of
// each array whose channels are not aligned, may split their sums, and in f32 copy all three arrays into another order.
static int64_t cudnn_allowance(const DlcConvolution *convolution, const SizedConvolution *sized) {
    int64_t padded = 0, all = 0;
    for (int array = 0; array < ARRAYS; array++) {
        int64_t channels = sized->shapes[array][CHANNELS];
        if (convolution->shapes[array][CHANNELS].scale % CHANNEL_MULTIPLE)
            padded += bytes_with_channels(sized, array, ROUND_UP(MIN(channels, INT32_MAX), CHANNEL_MULTIPLE));
        all += bytes_with_channels(sized, array, channels);
    }
    bool has_groups = sized->shapes[X][CHANNELS] != sized->shapes[WEIGHT][CHANNELS];
    int64_t copies = sized->type == DLC_F32 ? 1 : 0;
    if (has_groups && sized->result == WEIGHT)
        copies = GROUPED_WEIGHT_COPIES;
    return LEAST_WORKSPACE + padded + MAX(copies * all, MIN(2 * all, MOST_FOR_SPLIT_SUMS));
}

int64_t convolution_workspace_bytes(const Gpu *gpu, const DlcProgram *program, const DlcConvolution *convolution,
                                    int64_t rows) {
    SizedConvolution largest = at_most(convolution, &program->sizes, rows);
    int64_t for_cudnn = HAS_BIT(gpu->fast_paths, PATH_CUDNN) ? cudnn_allowance(convolution, &largest) : 0;
    int64_t for_patches = convolution->sums_directly ? 0 : product_staging_bytes(program, &convolution->product, rows);
    return MAX(for_cudnn, for_patches);
}

GpuCounts count_convolution(const CountedLaunch *counted, const DlcConvolution *convolution) {
    bool has_cudnn = HAS_BIT(counted->fast_paths, PATH_CUDNN);
    if (!has_cudnn && !convolution->sums_directly)
        return count_product(counted, &convolution->product);
    SizedConvolution sized = at_sizes(convolution, counted->sizes);
    const int64_t *y = sized.shapes[Y], *weight = sized.shapes[WEIGHT];
    GpuCounts counts = {
        .launches = 1,
        .bytes_moved = dlc_poly(&counted->launch->bytes, counted->sizes),
    };
    if (has_cudnn) // as for any other kernel of loops, the arithmetic of direct sums is not counted
        counts.flops =
            2 * y[ITEMS] * y[CHANNELS] * y[HEIGHT] * y[WIDTH] * weight[CHANNELS] * weight[HEIGHT] * weight[WIDTH];
    if ((sized.type == DLC_BF16 || counted->tf32) && fills_tensor_cores(&sized))
        counts.tensor_core_flops = counts.flops;
    return counts;
}

// ---- Plans ----

static void describe_sized(const SizedConvolution *sized, char text[SHAPE_TEXT_BYTES]) {
    static const char *const NAMES[ARRAYS] = {
        [X] = "input's gradient", [WEIGHT] = "weight's gradient", [Y] = "forward"};
    const int64_t *x = sized->shapes[X], *weight = sized->shapes[WEIGHT];
    snprintf(
        text, SHAPE_TEXT_BYTES,
        "%s, %s[%jd, %jd, %jd, %jd] by [%jd, %jd, %jd, %jd], stride %jd x %jd, padding %jd x %jd, dilation %jd x %jd",
        NAMES[sized->result], dlc_type_name(sized->type), x[0], x[1], x[2], x[3], weight[0], weight[1], weight[2],
        weight[3], sized->stride[0], sized->stride[1], sized->padding[0], sized->padding[1], sized->dilation[0],
        sized->dilation[1]);
}

// A graph has what it needs of a plan: cuDNN's own kernels, and their arguments.
static void forget_plans(Convolutions *convolutions) {
    for (KnownPlan **bucket = convolutions->plans; bucket < convolutions->plans + PLAN_BUCKETS; bucket++)
        while (*bucket) {
            KnownPlan *known = *bucket;
            *bucket = known->next;
            cudnn_destroy(&convolutions->cudnn, known->plan.descriptor);
            free(known);
        }
    convolutions->plan_count = 0;
}

static void warn_of_no_plan(const Gpu *gpu, const DlcLaunch *launch, const SizedConvolution *sized, const Error *why) {
    char shape[SHAPE_TEXT_BYTES];
    describe_sized(sized, shape);
    if (!gpu->convolutions->has_warned)
        note(stderr,
             "warning: %s: cuDNN cannot run this convolution (%s) on %s: %s. It, and any other such, copies patches "
             "instead, which is slower",
             launch_lines(launch), shape, gpu->name, why->message);
    gpu->convolutions->has_warned = true;
}

// NULL if cuDNN has none at the frame's sizes.
static const CudnnPlan *plan_for(const Launcher *launcher, const DlcLaunch *launch, const DlcConvolution *convolution) {
    const Gpu *gpu = launcher->gpu;
    Convolutions *convolutions = gpu->convolutions;
    SizedConvolution sized = at_sizes(convolution, launcher->frame->sizes);
    KnownPlan **bucket = &convolutions->plans[XXH64(&sized, sizeof sized, 0) % PLAN_BUCKETS];
    for (const KnownPlan *known = *bucket; known; known = known->next)
        if (memcmp(&known->convolution, &sized, sizeof sized) == 0)
            return known->plan.descriptor ? &known->plan : NULL;
    if (convolutions->plan_count == MAX_PLANS)
        forget_plans(convolutions);
    Error why = {0};
    KnownPlan *made = allocate(1, sizeof *made, &why);
    if (!made || !cudnn_plan(&convolutions->cudnn, &sized, gpu->uses_tf32, cudnn_allowance(convolution, &sized),
                             &made->plan, &why))
        warn_of_no_plan(gpu, launch, &sized, &why);
    if (!made)
        return NULL;
    made->convolution = sized;
    made->next = *bucket;
    *bucket = made;
    convolutions->plan_count++;
    return made->plan.descriptor ? &made->plan : NULL;
}

// ---- Launching ----

static bool launch_with_cudnn(const Launcher *launcher, const DlcLaunch *launch, const DlcConvolution *convolution) {
    const Gpu *gpu = launcher->gpu;
    const CudnnPlan *plan = plan_for(launcher, launch, convolution);
    if (!plan)
        return FAIL(launcher->error, "cuDNN has no plan for it");
    Operand operands[ARRAYS + 1];
    CUdeviceptr arrays[ARRAYS], workspace = gpu->workspace + gpu_cublas_workspace_bytes(gpu);
    for (int array = 0; array < ARRAYS; array++) {
        operands[array] = bound_operand(launcher, &launch->bindings[BINDINGS[convolution->result][array]]);
        arrays[array] = operands[array].pointer;
    }
    operands[ARRAYS] = (Operand){workspace, workspace, plan->workspace_bytes, "cuDNN's workspace", true, true};
    begin_tensor(launcher, &operands[ARRAYS]);
    describe_operands(launcher, operands, COUNT_OF(operands));
    return cudnn_run(&gpu->convolutions->cudnn, plan, arrays, workspace, launcher->error);
}

bool launch_convolution(const Launcher *launcher, const DlcLaunch *launch, const DlcConvolution *convolution) {
    if (launcher->path == PATH_CUDNN)
        return launch_with_cudnn(launcher, launch, convolution);
    if (!convolution->sums_directly)
        return launch_product(launcher, launch, &convolution->product);
    Operand operands[ARRAYS + 1];
    for (int i = 0; i < ARRAYS; i++)
        operands[i] = bound_operand(launcher, &launch->bindings[i]);
    return launch_grid(launcher, &convolution->sums, operands, ARRAYS, 0, 1);
}

static const DlcConvolution *convolution_of(const DlcLaunch *launch) {
    return ((const DlcCudaLaunch *)launch->kernel)->detail;
}

static bool offers(const Launcher *launcher, const DlcLaunch *launch, FastPath path) {
    const DlcConvolution *convolution = convolution_of(launch);
    if (path == PATH_CUDNN)
        return plan_for(launcher, launch, convolution);
    return !convolution->sums_directly && product_offers(launcher, launch, &convolution->product, path);
}

static void describe(const Launcher *launcher, const DlcLaunch *launch, char text[SHAPE_TEXT_BYTES]) {
    const DlcConvolution *convolution = convolution_of(launch);
    const CudnnPlan *plan = launcher->path == PATH_CUDNN ? plan_for(launcher, launch, convolution) : NULL;
    if (!plan) {
        product_describe(launcher, launch, &convolution->product, text);
        return;
    }
    SizedConvolution sized = at_sizes(convolution, launcher->frame->sizes);
    describe_sized(&sized, text);
    size_t length = strlen(text);
    snprintf(text + length, SHAPE_TEXT_BYTES - length, ", engine %jd, workspace %jd", plan->engine,
             plan->workspace_bytes);
}

const Twin convolution_twin = {.offers = offers, .describe = describe};

// ---- Opening ----

static bool has_convolutions(const DlcCode *code) {
    for (const DlcEntry *entry = code->entries; entry < code->entries + code->entry_count; entry++)
        for (int64_t i = 0; i < entry->launch_count; i++)
            if (launch_detail(entry, i, DLC_CUDA_CONVOLUTION))
                return true;
    return false;
}

bool convolutions_open(Gpu *gpu, Error *error) {
    if (HAS_BIT(gpu->switched_off, PATH_CUDNN) || !has_convolutions(&gpu->program->code))
        return true;
    if (!(gpu->convolutions = allocate(1, sizeof *gpu->convolutions, error)))
        return false;
    Cudnn *cudnn = &gpu->convolutions->cudnn;
    if (cudnn_open(cudnn, gpu->stream, &gpu->convolutions->why_no_cudnn))
        gpu_add_path(gpu, PATH_CUDNN, (int64_t)cudnn->cudnnGetVersion());
    return true;
}

bool gpu_lacks_cudnn(const Gpu *gpu) {
    return gpu->convolutions && !HAS_BIT(gpu->fast_paths, PATH_CUDNN);
}

void warn_without_cudnn(const Gpu *gpu) {
    if (gpu_lacks_cudnn(gpu))
        note(stderr,
             "warning: cuDNN 9 cannot be used (%s), so convolutions copy their patches into matrices, which takes "
             "several times the launches and the memory traffic. Install it, as with `pip install nvidia-cudnn-cu%d`",
             gpu->convolutions->why_no_cudnn.message, gpu->driver_version / 1000);
}

void convolutions_close(Gpu *gpu) {
    if (!gpu->convolutions)
        return;
    forget_plans(gpu->convolutions);
    cudnn_close(&gpu->convolutions->cudnn);
    free(gpu->convolutions);
    gpu->convolutions = NULL;
}
