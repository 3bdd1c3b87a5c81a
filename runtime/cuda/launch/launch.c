#include "runtime/cuda/launch/launch.h"

#include "common/macros.h"
#include "runtime/cuda/launch/attention.h"
#include "runtime/cuda/launch/convolution.h"
#include "runtime/cuda/launch/product.h"
#include "runtime/cuda/launch/ranks.h"
#include "runtime/cuda/launch/twin.h"

#include <inttypes.h>

Operand bound_operand(const Launcher *launcher, const DlcBinding *binding) {
    const DlcFrame *frame = launcher->frame;
    const DlcBuffer *buffer = &frame->entry->buffers[binding->buffer];
    uint64_t base = (uint64_t)frame->addresses[binding->buffer];
    return (Operand){
        .pointer = base + (uint64_t)dlc_binding_offset(binding, frame->sizes),
        .base = base,
        .bytes = dlc_size(buffer->bytes, buffer->whole ? launcher->whole_sizes : launcher->own_sizes),
        .name = buffer->name ? buffer->name : "scratch",
        .written = binding->written,
        .temporary = buffer->kind == DLC_BUFFER_TEMPORARY && !frame->after_launch && !launcher->is_trial,
    };
}

void describe_operands(const Launcher *launcher, const Operand *operands, int count) {
    if (launcher->gpu->cuda.describe_operands)
        launcher->gpu->cuda.describe_operands(operands, count);
}

void begin_tensor(const Launcher *launcher, const Operand *tensor) {
    if (launcher->gpu->cuda.begin_tensor)
        launcher->gpu->cuda.begin_tensor(launcher->gpu->stream, tensor->base, tensor->bytes, tensor->name);
}

bool launch_kernel(const Launcher *launcher, const KernelCall *call) {
    const Gpu *gpu = launcher->gpu;
    if (call->blocks > INT32_MAX)
        return FAIL(launcher->error, "it needs %" PRId64 " blocks of threads, which is too many; lower --batch-size",
                    call->blocks);
    // The driver reads only as many of these as the function has parameters.
    void *parameters[DLC_GRID_MAX_POINTERS + 1 + MAX_KERNEL_NUMBERS];
    for (int i = 0; i < call->operand_count; i++)
        parameters[i] = (void *)&call->operands[i].pointer;
    for (int i = 0; i < call->number_count; i++)
        parameters[call->operand_count + i] = (void *)&call->numbers[i];
    describe_operands(launcher, call->operands, call->operand_count);
    return DRIVER(&gpu->cuda, launcher->error, cuLaunchKernel, gpu->functions[call->function], call->blocks, 1, 1,
                  call->threads, 1, 1, call->shared_bytes, gpu->stream, parameters, NULL);
}

static int64_t count_blocks(const DlcSize *extents, const int64_t *shares, const int64_t *sizes, int64_t count) {
    int64_t blocks = 1;
    for (int i = 0; i < DLC_GRID_FACTORS; i++)
        blocks *= CEIL_DIV(dlc_size(extents[i], sizes) * (i == 0 ? count : 1), shares[i]);
    return blocks;
}

static bool launch_blocks(const Launcher *launcher, const DlcGrid *grid, int64_t blocks, Operand *operands,
                          int operand_count, int64_t first, int64_t count) {
    const int64_t *sizes = launcher->frame->sizes;
    uint64_t fault = (uint64_t)launcher->fault;
    if (grid->gated)
        operands[operand_count++] = (Operand){fault, fault, sizeof(DlcFault), .name = "the fault record"};
    int64_t numbers[MAX_KERNEL_NUMBERS] = {sizes[DLC_BATCH]};
    int number_count = 1;
    for (int64_t i = 0; i < grid->size_count; i++)
        numbers[number_count++] = sizes[grid->size_variables[i]];
    numbers[number_count++] = first;
    numbers[number_count++] = count;
    return launch_kernel(launcher, &(KernelCall){grid->function, blocks, grid->threads, operand_count, number_count,
                                                 operands, numbers, grid->shared_bytes});
}

bool launch_grid(const Launcher *launcher, const DlcGrid *grid, Operand *operands, int operand_count, int64_t first,
                 int64_t count) {
    int64_t blocks = count_blocks(grid->extents, grid->shares, launcher->frame->sizes, count);
    return launch_blocks(launcher, grid, blocks, operands, operand_count, first, count);
}

static bool launch_bundle(const Launcher *launcher, const DlcLaunch *launch, const DlcBundle *bundle) {
    Operand operands[DLC_BUNDLE_MAX_POINTERS + 1];
    for (int64_t i = 0; i < launch->binding_count; i++)
        operands[i] = bound_operand(launcher, &launch->bindings[i]);
    int64_t blocks = 0;
    for (const DlcBundlePart *part = bundle->parts; part < bundle->parts + bundle->part_count; part++)
        blocks += part->members * count_blocks(part->extents, part->shares, launcher->frame->sizes, 1);
    return launch_blocks(launcher, &bundle->grid, blocks, operands, (int)launch->binding_count, 0, 1);
}

bool launch_loops(const Launcher *launcher, const DlcLaunch *launch, const DlcGrid *grid) {
    Operand operands[DLC_GRID_MAX_POINTERS + 1];
    for (int64_t i = 0; i < launch->binding_count; i++)
        operands[i] = bound_operand(launcher, &launch->bindings[i]);
    return launch_grid(launcher, grid, operands, (int)launch->binding_count, 0, 1);
}

// The scratch holds two arrays of 8-byte items, and each pass merges from one into the other.
static bool launch_sort(const Launcher *launcher, const DlcLaunch *launch, const DlcSort *sort) {
    int64_t rows = dlc_size(sort->rows, launcher->frame->sizes);
    int64_t length = dlc_size(sort->length, launcher->frame->sizes);
    enum { KEYS, POSITIONS, FROM, TO, OPERAND_COUNT };
    Operand operands[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++)
        operands[i] = bound_operand(launcher, &launch->bindings[MIN(i, FROM)]);
    operands[TO].pointer += rows * length * sizeof(uint64_t);
    int64_t blocks = CEIL_DIV(rows * CEIL_DIV(length, sort->tile), sort->threads / sort->tile);
    if (!launch_kernel(launcher, &(KernelCall){sort->tile_function, blocks, sort->threads, TO, 2, operands,
                                               (int64_t[]){rows, length}, 0}))
        return false;
    for (int64_t run = sort->tile; run < length; run *= 2) {
        if (!launch_kernel(launcher, &(KernelCall){sort->merge_function, CEIL_DIV(rows * length, DLC_MERGE_THREADS),
                                                   DLC_MERGE_THREADS, OPERAND_COUNT, 3, operands,
                                                   (int64_t[]){rows, length, run}, 0}))
            return false;
        Operand merged = operands[TO];
        operands[TO] = operands[FROM];
        operands[FROM] = merged;
    }
    return true;
}

static bool launch_transfer(const Launcher *launcher, const DlcLaunch *launch, const DlcSize *size) {
    Operand source = bound_operand(launcher, &launch->bindings[0]),
            target = bound_operand(launcher, &launch->bindings[1]);
    bool goes_up = launcher->frame->entry->buffers[launch->bindings[1].buffer].on_gpu;
    describe_operands(launcher, goes_up ? &target : &source, 1);
    int64_t bytes = dlc_size(*size, launcher->frame->sizes);
    return goes_up
               ? gpu_upload(launcher->gpu, (void *)target.pointer, (void *)source.pointer, bytes, launcher->error)
               : gpu_download(launcher->gpu, (void *)target.pointer, (void *)source.pointer, bytes, launcher->error);
}

static bool launch_exchange(const Launcher *launcher, const DlcExchange *exchange) {
    return exchange->count ? ranks_start(launcher->gpu, launcher->frame, exchange, launcher->error)
                           : ranks_join(launcher->gpu, launcher->error);
}

const Twin *launch_twin(const DlcEntry *entry, int64_t number) {
    const DlcCudaLaunch *code = entry->launches[number].kernel;
    if (entry->launches[number].exchange || is_host_launch(entry, number))
        return NULL;
    switch ((DlcCudaLaunchKind)code->kind) {
    case DLC_CUDA_PRODUCT: return &product_twin;
    case DLC_CUDA_CONVOLUTION: return &convolution_twin;
    case DLC_CUDA_ATTENTION: return &attention_twin;
    case DLC_CUDA_GRID:
    case DLC_CUDA_BUNDLE:
    case DLC_CUDA_SORT:
    case DLC_CUDA_TRANSFER: break;
    }
    return NULL;
}

FastPath choose_path(const Launcher *launcher, int64_t number) {
    const DlcEntry *entry = launcher->frame->entry;
    const Twin *twin = launch_twin(entry, number);
    FOR_BITS (path, twin ? launcher->gpu->fast_paths & ~launcher->barred[number] : 0)
        if (twin->offers(launcher, &entry->launches[number], path))
            return path;
    return PATH_PLAIN;
}

bool launch_on_path(const Launcher *launcher, const DlcLaunch *launch) {
    if (launch->exchange)
        return launch_exchange(launcher, launch->kernel);
    const DlcCudaLaunch *code = launch->kernel;
    switch ((DlcCudaLaunchKind)code->kind) {
    case DLC_CUDA_GRID: return launch_loops(launcher, launch, code->detail);
    case DLC_CUDA_BUNDLE: return launch_bundle(launcher, launch, code->detail);
    case DLC_CUDA_PRODUCT: return launch_product(launcher, launch, code->detail);
    case DLC_CUDA_ATTENTION: return launch_attention(launcher, launch, code->detail);
    case DLC_CUDA_CONVOLUTION: return launch_convolution(launcher, launch, code->detail);
    case DLC_CUDA_SORT: return launch_sort(launcher, launch, code->detail);
    case DLC_CUDA_TRANSFER: break;
    }
    return launch_transfer(launcher, launch, code->detail);
}

bool launch_on_gpu(const Launcher *launcher, int64_t number) {
    const DlcEntry *entry = launcher->frame->entry;
    const DlcLaunch *launch = &entry->launches[number];
    // An observer may clear a new tensor and read all of it, however little of it is written.
    bool is_observed = launcher->frame->after_launch;
    for (int64_t i = 0; i < launch->binding_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[launch->bindings[i].buffer];
        if (!is_observed && buffer->kind == DLC_BUFFER_TEMPORARY && buffer->on_gpu && buffer->first == number) {
            Operand tensor = bound_operand(launcher, &launch->bindings[i]);
            begin_tensor(launcher, &tensor);
        }
    }
    // One call of the host code queues a whole region, so the frame's sizes may be those of another launch.
    DlcFrame frame = *launcher->frame;
    frame.sizes = launch->whole ? launcher->whole_sizes : launcher->own_sizes;
    Launcher own = *launcher;
    own.frame = &frame;
    own.path = choose_path(&own, number);
    return launch_on_path(&own, launch) ||
           FAIL_WITHIN(launcher->error, "%s (%s): ", launch->name, launch->lines ? launch->lines : "");
}

const void *launch_detail(const DlcEntry *entry, int64_t number, DlcCudaLaunchKind kind) {
    const DlcCudaLaunch *code = entry->launches[number].kernel;
    return !entry->launches[number].exchange && !is_host_launch(entry, number) && code->kind == kind ? code->detail
                                                                                                     : NULL;
}

bool is_host_launch(const DlcEntry *entry, int64_t number) {
    const DlcLaunch *launch = &entry->launches[number];
    for (int64_t i = 0; i < launch->binding_count; i++)
        if (entry->buffers[launch->bindings[i].buffer].on_gpu)
            return false;
    return !launch->exchange;
}
