// Runs a plan: the definition of a convolution, with the rounding that the engine's notes admit to.
#include "common/macros.h"
#include "tests/gpusim/cudnn/descriptor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WORKSPACE = ARRAY_COUNT, WORKSPACE_ALIGNMENT = 16, TENSOR_CORE_CHANNELS = 8 };
enum { BF16_DROPPED_BITS = 16, TF32_DROPPED_BITS = 13 };

// Its spans are the three arrays, and then the workspace if it has any.
typedef struct {
    Work work;
    Convolution convolution;
    Engine engine;
} QueuedConvolution;

static int64_t elements_of(const Array *array) {
    return array->dims[ITEMS] * array->dims[CHANNELS] * array->dims[HEIGHT] * array->dims[WIDTH];
}

static int64_t bytes_of(const Array *array) {
    return elements_of(array) * (array->type == CUDNN_DATA_BFLOAT16 ? 2 : 4);
}

const char *find_mismatch(const Convolution *convolution) {
    const int64_t *x = convolution->arrays[X].dims, *weight = convolution->arrays[WEIGHT].dims;
    const int64_t *y = convolution->arrays[Y].dims;
    const Geometry *geometry = &convolution->geometry;
    for (int array = 0; array < ARRAY_COUNT; array++) {
        if (elements_of(&convolution->arrays[array]) < 1)
            return "an array is empty";
        if (convolution->arrays[array].type != convolution->arrays[X].type)
            return "the arrays' types differ";
    }
    if (x[ITEMS] != y[ITEMS] || y[CHANNELS] != weight[ITEMS] || x[CHANNELS] % weight[CHANNELS] ||
        weight[ITEMS] % (x[CHANNELS] / weight[CHANNELS]))
        return "the images or the channels do not match";
    for (int side = 0; side < 2; side++) {
        int64_t span = (weight[HEIGHT + side] - 1) * geometry->dilation[side] + 1;
        int64_t slack = x[HEIGHT + side] + geometry->before[side] + geometry->after[side] - span;
        if (geometry->stride[side] < 1 || slack < 0 || y[HEIGHT + side] != slack / geometry->stride[side] + 1)
            return "y's sides do not follow from x's";
    }
    return NULL;
}

// ---- Elements ----

// To the nearest, with ties to even.
static uint32_t rounded(uint32_t bits, int dropped) {
    uint32_t unit = BIT(dropped);
    bool is_nan = (bits & INT32_MAX) > 0x7F800000;
    return (is_nan ? bits | 0x400000 : bits + unit / 2 - 1 + (bits / unit % 2)) & ~(unit - 1);
}

static int bits_dropped_from_inputs(const Engine *engine) {
    if (HAS_BIT(engine->numerical_notes, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS))
        return BF16_DROPPED_BITS;
    return HAS_BIT(engine->numerical_notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ? TF32_DROPPED_BITS : 0;
}

static void read_array(const Array *array, const void *data, int dropped, double *values) {
    for (int64_t i = 0; i < elements_of(array); i++) {
        uint32_t bits = array->type == CUDNN_DATA_BFLOAT16 ? (uint32_t)((const uint16_t *)data)[i] << BF16_DROPPED_BITS
                                                           : ((const uint32_t *)data)[i];
        bits = dropped ? rounded(bits, dropped) : bits;
        float value;
        memcpy(&value, &bits, sizeof value);
        values[i] = value;
    }
}

static void write_array(const Array *array, const double *values, void *data) {
    for (int64_t i = 0; i < elements_of(array); i++) {
        float value = (float)values[i];
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        if (array->type == CUDNN_DATA_BFLOAT16)
            ((uint16_t *)data)[i] = rounded(bits, BF16_DROPPED_BITS) >> BF16_DROPPED_BITS;
        else
            ((uint32_t *)data)[i] = bits;
    }
}

// ---- Arithmetic ----

// One place of y meets one place of x, through one tap of each output channel's weight.
static void meet(const Convolution *convolution, double *x, double *tap, double *y) {
    const Array *weight = &convolution->arrays[WEIGHT];
    int64_t channels = weight->dims[CHANNELS], groups = convolution->arrays[X].dims[CHANNELS] / channels;
    int64_t outs_in_group = weight->dims[ITEMS] / groups, weight_stride = elements_of(weight) / weight->dims[ITEMS];
    for (int64_t out = 0; out < weight->dims[ITEMS]; out++) {
        double *group = x + out / outs_in_group * channels, *row = tap + out * weight_stride, sum = 0;
        if (convolution->result == Y) {
#pragma omp simd reduction(+ : sum)
            for (int64_t c = 0; c < channels; c++)
                sum += group[c] * row[c];
            y[out] += sum;
            continue;
        }
        double *result = convolution->result == X ? group : row, *other = convolution->result == X ? row : group;
        for (int64_t c = 0; c < channels; c++)
            result[c] += y[out] * other[c];
    }
}

// Adds to the result's values.
static void convolve(const Convolution *convolution, double *const values[ARRAY_COUNT]) {
    const int64_t *x = convolution->arrays[X].dims, *weight = convolution->arrays[WEIGHT].dims;
    const int64_t *y = convolution->arrays[Y].dims;
    const Geometry *geometry = &convolution->geometry;
    for (int64_t place = 0; place < y[ITEMS] * y[HEIGHT] * y[WIDTH]; place++)
        for (int64_t tap = 0; tap < weight[HEIGHT] * weight[WIDTH]; tap++) {
            int64_t item = place / (y[HEIGHT] * y[WIDTH]);
            int64_t row = place / y[WIDTH] % y[HEIGHT] * geometry->stride[0] +
                          tap / weight[WIDTH] * geometry->dilation[0] - geometry->before[0];
            int64_t column = place % y[WIDTH] * geometry->stride[1] + tap % weight[WIDTH] * geometry->dilation[1] -
                             geometry->before[1];
            if (row >= 0 && row < x[HEIGHT] && column >= 0 && column < x[WIDTH])
                meet(convolution, values[X] + ((item * x[HEIGHT] + row) * x[WIDTH] + column) * x[CHANNELS],
                     values[WEIGHT] + tap * weight[CHANNELS], values[Y] + place * y[CHANNELS]);
        }
}

// A group's channels must fill the tensor cores' tiles for its arithmetic to count as theirs.
static void count(const QueuedConvolution *queued, Counts *counts) {
    const Array *arrays = queued->convolution.arrays;
    const int64_t *weight = arrays[WEIGHT].dims;
    int64_t flops = 2 * elements_of(&arrays[Y]) * (elements_of(&arrays[WEIGHT]) / weight[ITEMS]);
    int64_t outs_in_group = weight[ITEMS] / (arrays[X].dims[CHANNELS] / weight[CHANNELS]);
    bool is_aligned = weight[CHANNELS] % TENSOR_CORE_CHANNELS == 0 && outs_in_group % TENSOR_CORE_CHANNELS == 0;
    counts->convolutions++;
    counts->product_flops += flops;
    if (is_aligned && HAS_BIT(queued->engine.numerical_notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE))
        counts->tensor_core_flops += flops;
    for (int array = 0; array < ARRAY_COUNT; array++)
        counts->bytes_moved += bytes_of(&arrays[array]);
}

static bool run_convolution(Work *work, Counts *counts) {
    static unsigned runs;
    const QueuedConvolution *queued = (const QueuedConvolution *)work;
    const Convolution *convolution = &queued->convolution;
    double *values[ARRAY_COUNT];
    for (int array = 0; array < ARRAY_COUNT; array++) {
        values[array] = sim_calloc((size_t)elements_of(&convolution->arrays[array]), sizeof(double));
        if (array == convolution->result)
            continue;
        sim_check_written(&work->spans[array], work->name);
        read_array(&convolution->arrays[array], sim_span_data(&work->spans[array]),
                   bits_dropped_from_inputs(&queued->engine), values[array]);
    }
    convolve(convolution, values);
    const Span *result = &work->spans[convolution->result];
    write_array(&convolution->arrays[convolution->result], values[convolution->result], sim_span_data(result));
    sim_mark_written(result);
    if (HAS_BIT(queued->engine.numerical_notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
        sim_span_data(result)[0] ^= runs++ % 2;
    if (work->span_count > WORKSPACE)
        memset(sim_span_data(&work->spans[WORKSPACE]), 0xFF, work->spans[WORKSPACE].bytes);
    for (int array = 0; array < ARRAY_COUNT; array++)
        free(values[array]);
    count(queued, counts);
    return true;
}

// ---- Queuing ----

static void require_simulated(const Convolution *convolution) {
    const Geometry *geometry = &convolution->geometry;
    if (convolution->alpha != 1 || convolution->beta != 0 || geometry->mode != CUDNN_CROSS_CORRELATION ||
        geometry->compute_type != CUDNN_DATA_FLOAT)
        sim_fail("not simulated", "a convolution that is scaled, added, flipped or summed in other than f32");
    for (const Array *array = convolution->arrays; array < convolution->arrays + ARRAY_COUNT; array++) {
        const int64_t *dims = array->dims;
        int64_t strides[RANK] = {elements_of(array) / dims[ITEMS], 1, dims[WIDTH] * dims[CHANNELS], dims[CHANNELS]};
        if (memcmp(strides, array->strides, sizeof strides) != 0 ||
            (array->type != CUDNN_DATA_FLOAT && array->type != CUDNN_DATA_BFLOAT16))
            sim_fail("not simulated", "a convolution of other than dense, channels-last arrays of f32 or bf16");
    }
}

static uint64_t pointer_to(const Array *array, const Descriptor *pack) {
    for (int i = 0; i < ARRAY_COUNT; i++)
        if (pack->ids[i] == array->id)
            return (uintptr_t)pack->pointers[i];
    sim_fail("bad argument", "%s: the variant pack lacks the array with the id %" PRId64, sim_call(), array->id);
}

static Span aligned_span(const char *name, uint64_t pointer, int64_t bytes, int64_t alignment, bool written) {
    Span span = sim_span(name, pointer, (uint64_t)bytes, written);
    if (pointer % (uint64_t)alignment)
        sim_fail("misaligned", "%s: %s, in %s", sim_call(), name, span.name);
    return span;
}

void submit_convolution(const Descriptor *plan, const Descriptor *pack, CUstream stream) {
    static const char *const NAMES[] = {"x", "the weight", "y", "the workspace"};
    const Convolution *convolution = &plan->convolution;
    require_simulated(convolution);
    Span spans[ARRAY_COUNT + 1];
    int count = 0;
    for (; count < ARRAY_COUNT; count++) {
        const Array *array = &convolution->arrays[count];
        spans[count] = aligned_span(NAMES[count], pointer_to(array, pack), bytes_of(array), array->alignment,
                                    count == convolution->result);
    }
    if (plan->engine.workspace_bytes)
        spans[count++] = aligned_span(NAMES[WORKSPACE], (uintptr_t)pack->workspace, plan->engine.workspace_bytes,
                                      WORKSPACE_ALIGNMENT, true);
    for (const Span *a = spans; a < spans + count; a++)
        for (const Span *b = spans; b < spans + count; b++)
            if (a != b && a->written && sim_overlap(a->address, a->bytes, b->address, b->bytes))
                sim_fail("overlap", "%s: %s overlaps %s", sim_call(), NAMES[a - spans], NAMES[b - spans]);
    QueuedConvolution *queued = sim_new_work(sizeof *queued, run_convolution, spans, count);
    queued->work.computes = true;
    queued->convolution = *convolution;
    queued->engine = plan->engine;
    sim_submit(stream, &queued->work);
}
