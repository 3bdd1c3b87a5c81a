#include "runtime/cuda/launch/product.h"

#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cuda/launch/gemm.h"

#include <inttypes.h>

enum { A = DLC_MATRIX_A, B = DLC_MATRIX_B, C = DLC_MATRIX_C, ADDEND = DLC_MATRIX_ADDEND, BIAS = DLC_MATRIX_BIAS };

typedef struct {
    const DlcProduct *product;
    const int64_t *sizes;
    CUdeviceptr staging;
    Operand tensors[DLC_MATRIX_COUNT];
    Operand copies[DLC_MATRIX_COUNT]; // of those that are staged
    int64_t extent, length;           // of the chunked dimension, and of a full chunk
    int64_t first;                    // of the current chunk
} Multiplier;

// ---- The workspace ----

// Saturates, since a plan may be asked about any number of rows.
static int64_t bytes_of(int64_t count, int64_t each) {
    return MIN(dlc_times(count, each), PACKING_TOO_LARGE);
}

int64_t product_staging_bytes(const DlcProgram *program, const DlcProduct *product, int64_t rows) {
    const DlcSizes *sizes = &program->sizes;
    if (product->list_function >= 0) {
        int64_t count =
            bytes_of(dlc_size_most(product->batches[0], sizes, rows), dlc_size_most(product->batches[1], sizes, rows));
        return bytes_of(count, (C + 1) * sizeof(CUdeviceptr));
    }
    int64_t whole = 0, each = 0; // the second is for one index of the chunked dimension
    for (const DlcMatrix *matrix = product->matrices; matrix < product->matrices + DLC_MATRIX_COUNT; matrix++) {
        int64_t *total = matrix->staging == DLC_STAGING_CHUNKED ? &each : &whole;
        int64_t bytes = bytes_of(dlc_size_most(matrix->elements, sizes, rows), dlc_type_bytes(matrix->type));
        *total = MIN(*total + bytes, PACKING_TOO_LARGE);
    }
    int64_t all = bytes_of(dlc_size_most(product->sizes[product->chunked], sizes, rows), each);
    int64_t bytes = whole + MIN(all, MAX(each, program->cuda->patch_bytes));
    return bytes ? MIN(bytes, PACKING_TOO_LARGE) + DLC_MATRIX_COUNT * PLAN_GPU_ALIGNMENT : 0;
}

static int64_t size_of(const Multiplier *self, DlcSize size) {
    return dlc_size(size, self->sizes);
}

// If it is chunked, for each index of the chunked dimension.
static int64_t copy_bytes(const Multiplier *self, const DlcMatrix *matrix) {
    return size_of(self, matrix->elements) * dlc_type_bytes(matrix->type);
}

// The indices in a chunk. Chunks are made about equal, so that the last does not leave most of the GPU idle.
static int64_t chunk_length(const Multiplier *self, int64_t patch_bytes) {
    enum { ALIGNED = PLAN_GPU_ALIGNMENT / sizeof(float) };
    int64_t each = 0;
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        if (self->product->matrices[i].staging == DLC_STAGING_CHUNKED)
            each += copy_bytes(self, &self->product->matrices[i]);
    int64_t most = each ? MAX(patch_bytes / each, 1) : self->extent;
    if (most >= self->extent || most < ALIGNED)
        return MIN(most, self->extent);
    most -= most % ALIGNED;
    return ROUND_UP(CEIL_DIV(self->extent, CEIL_DIV(self->extent, most)), ALIGNED);
}

// Without its tensors.
static Multiplier plan_chunks(const DlcCudaProgram *program, const DlcProduct *product, const int64_t *sizes,
                              CUdeviceptr staging) {
    Multiplier self = {product, sizes, staging, .extent = dlc_size(product->sizes[product->chunked], sizes)};
    self.length = chunk_length(&self, program->patch_bytes);
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        const DlcMatrix *matrix = &product->matrices[i];
        int64_t bytes = copy_bytes(&self, matrix) * (matrix->staging == DLC_STAGING_CHUNKED ? self.length : 1);
        self.copies[i] = (Operand){staging, staging, bytes, "a staged operand", .written = true, .temporary = true};
        staging += ROUND_UP(bytes, PLAN_GPU_ALIGNMENT);
    }
    return self;
}

static Multiplier multiplier_for(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product) {
    const Gpu *gpu = launcher->gpu;
    Multiplier self =
        plan_chunks(gpu->program, product, launcher->frame->sizes, gpu->workspace + gpu_cublas_workspace_bytes(gpu));
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        if (product->matrices[i].binding >= 0)
            self.tensors[i] = bound_operand(launcher, &launch->bindings[product->matrices[i].binding]);
    return self;
}

// ---- The current chunk ----

static int64_t chunk_count(const Multiplier *self) {
    return MIN(self->length, self->extent - self->first);
}

static GemmMatrix chunk_of(const Multiplier *self, int which, int64_t rows, int64_t columns) {
    const DlcMatrix *matrix = &self->product->matrices[which];
    if (matrix->binding < 0)
        return (GemmMatrix){0};
    GemmMatrix chunk = {
        .tensor = matrix->staging == DLC_STAGING_NONE ? self->tensors[which] : self->copies[which],
        .type = matrix->type,
        .rows = matrix->transposed ? columns : rows,
        .columns = matrix->transposed ? rows : columns,
        .leading = size_of(self, matrix->leading),
        .batch_strides = {size_of(self, matrix->batch_strides[0]), size_of(self, matrix->batch_strides[1])},
        .transposed = matrix->transposed,
    };
    if (matrix->staging != DLC_STAGING_CHUNKED) {
        int64_t offset = dlc_poly(&matrix->offset, self->sizes) + self->first * size_of(self, matrix->chunk_stride);
        chunk.tensor.pointer += offset * dlc_type_bytes(matrix->type);
    }
    return chunk;
}

static Gemm current_gemm(const Multiplier *self) {
    const DlcProduct *product = self->product;
    int64_t sizes[DLC_SIZE_COUNT];
    for (int i = 0; i < DLC_SIZE_COUNT; i++)
        sizes[i] = i == product->chunked ? chunk_count(self) : size_of(self, product->sizes[i]);
    int64_t m = sizes[DLC_SIZE_M], n = sizes[DLC_SIZE_N], k = sizes[DLC_SIZE_K];
    Gemm gemm = {
        m,
        n,
        k,
        .batches = {size_of(self, product->batches[0]), size_of(self, product->batches[1])},
        .matrices = {chunk_of(self, A, m, k), chunk_of(self, B, k, n), chunk_of(self, C, m, n),
                     chunk_of(self, ADDEND, m, n), chunk_of(self, BIAS, m, 1)},
        .plain_function = product->plain_function,
        .list_function = product->list_function,
        .list = self->staging,
    };
    if (product->chunked == DLC_SIZE_K && self->first > 0) { // it adds to the chunks before
        gemm.matrices[ADDEND] = gemm.matrices[C];
        gemm.matrices[BIAS] = (GemmMatrix){0};
    }
    return gemm;
}

// ---- Launching ----

// Its kernel indexes a chunked copy as if all of it were there, so the pointer is moved back by the chunks before.
static bool copy_matrix(const Launcher *launcher, const Multiplier *self, int which) {
    const DlcMatrix *matrix = &self->product->matrices[which];
    Operand operands[3] = {self->tensors[which], self->copies[which]};
    if (matrix->staging == DLC_STAGING_WHOLE)
        return launch_grid(launcher, &matrix->copy, operands, 2, 0, 1);
    operands[1].pointer -= self->first * copy_bytes(self, matrix);
    return launch_grid(launcher, &matrix->copy, operands, 2, self->first, chunk_count(self));
}

static bool gather(const Launcher *launcher, const Multiplier *self, DlcStaging staging) {
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        if (self->product->matrices[i].staging != staging)
            continue;
        begin_tensor(launcher, &self->copies[i]);
        if (i != C && !copy_matrix(launcher, self, i))
            return false;
    }
    return true;
}

static bool scatter(const Launcher *launcher, const Multiplier *self, DlcStaging staging) {
    return self->product->matrices[C].staging != staging || copy_matrix(launcher, self, C);
}

// cuBLASLt has an algorithm for the first chunk, but may lack one for another.
static bool multiply(const Launcher *launcher, const Multiplier *self) {
    Gemm gemm = current_gemm(self);
    if (launcher->path == PATH_CUBLAS)
        return gemm_run_cublas(launcher, &gemm);
    bool has_run = false;
    if (launcher->path == PATH_CUBLASLT && !gemm_run_cublas_lt(launcher, &gemm, &has_run))
        return false;
    return has_run || gemm_run_plain(launcher, &gemm);
}

bool launch_product(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product) {
    Multiplier self = multiplier_for(launcher, launch, product);
    if (!gather(launcher, &self, DLC_STAGING_WHOLE))
        return false;
    for (; self.first < self.extent; self.first += self.length)
        if (!gather(launcher, &self, DLC_STAGING_CHUNKED) || !multiply(launcher, &self) ||
            !scatter(launcher, &self, DLC_STAGING_CHUNKED))
            return false;
    return scatter(launcher, &self, DLC_STAGING_WHOLE);
}

// ---- The self-check ----

bool product_offers(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product, FastPath path) {
    if (path != PATH_CUBLASLT)
        return path == PATH_CUBLAS;
    Multiplier self = multiplier_for(launcher, launch, product);
    Gemm gemm = current_gemm(&self);
    return gemm_has_cublas_lt_algorithm(launcher->gpu, &gemm);
}

void product_describe(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product,
                      char text[SHAPE_TEXT_BYTES]) {
    static const char names[DLC_MATRIX_COUNT][8] = {"A", "B", "C", "addend", "bias"};
    Multiplier self = multiplier_for(launcher, launch, product);
    Gemm gemm = current_gemm(&self);
    int64_t batch = gemm.batches[0] * gemm.batches[1];
    char *end = text + SHAPE_TEXT_BYTES; // the longest line has room
    text += snprintf(text, end - text, "m %" PRId64 ", n %" PRId64 ", k %" PRId64, gemm.m, gemm.n, gemm.k);
    if (batch > 1)
        text += snprintf(text, end - text, ", batch %" PRId64 "x%" PRId64, gemm.batches[0], gemm.batches[1]);
    if (self.length < self.extent)
        text += snprintf(text, end - text, ", %c %" PRId64 " in all", "mnk"[product->chunked], self.extent);
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        const GemmMatrix *matrix = &gemm.matrices[i];
        if (!gemm_has(&gemm, i))
            continue;
        text += snprintf(text, end - text, "; %s%s %s ld %" PRId64 " align %d", names[i], matrix->transposed ? "'" : "",
                         dlc_type_name(matrix->type), matrix->leading, gemm_alignment(matrix));
        if (batch > 1)
            text += snprintf(text, end - text, " by %" PRId64 ",%" PRId64, matrix->batch_strides[0],
                             matrix->batch_strides[1]);
        if (i == ADDEND && gemm_adds_in_place(&gemm))
            text += snprintf(text, end - text, " in place");
    }
}

static const DlcProduct *product_of(const DlcLaunch *launch) {
    return ((const DlcCudaLaunch *)launch->kernel)->detail;
}

static bool offers(const Launcher *launcher, const DlcLaunch *launch, FastPath path) {
    return product_offers(launcher, launch, product_of(launch), path);
}

static void describe(const Launcher *launcher, const DlcLaunch *launch, char text[SHAPE_TEXT_BYTES]) {
    product_describe(launcher, launch, product_of(launch), text);
}

const Twin product_twin = {.offers = offers, .describe = describe};

// ---- Counts ----

// NVIDIA's conditions for the fast kernels: each column of each matrix starts and ends at a multiple of 16 bytes.
static bool suits_tensor_cores(const Gemm *gemm, bool tf32) {
    if (gemm->matrices[A].type == DLC_F32)
        return tf32;
    for (const GemmMatrix *matrix = gemm->matrices; matrix <= &gemm->matrices[C]; matrix++)
        if (gemm_alignment(matrix) < WIDEST_ACCESS || matrix->rows * dlc_type_bytes(matrix->type) % WIDEST_ACCESS)
            return false;
    return true;
}

static void count_gemm(const CountedLaunch *counted, const Gemm *gemm, GpuCounts *counts) {
    bool takes_lt = HAS_BIT(counted->fast_paths, PATH_CUBLASLT) && gemm_suits_cublas_lt(gemm);
    bool takes_cublas = !takes_lt && HAS_BIT(counted->fast_paths, PATH_CUBLAS);
    int64_t batch = gemm->batches[0] * gemm->batches[1], flops = 2 * batch * gemm->m * gemm->n * gemm->k;
    counts->launches += 1 + (takes_cublas ? (gemm->list_function >= 0) + gemm_needs_terms_placed(gemm) : 0);
    counts->flops += flops;
    if ((takes_lt || takes_cublas) && suits_tensor_cores(gemm, counted->tf32))
        counts->tensor_core_flops += flops;
}

GpuCounts count_product(const CountedLaunch *counted, const DlcProduct *product) {
    Multiplier self = plan_chunks(counted->program, product, counted->sizes, 0);
    GpuCounts counts = {.bytes_moved = dlc_poly(&counted->launch->bytes, counted->sizes)};
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        const DlcMatrix *matrix = &product->matrices[i];
        if (matrix->binding >= 0) { // any address will do, if each buffer has its own and is aligned
            const DlcBinding *binding = &counted->launch->bindings[matrix->binding];
            self.tensors[i].pointer = ((uint64_t)(binding->buffer + 1) << 40) + dlc_binding_offset(binding, self.sizes);
        }
        if (matrix->staging == DLC_STAGING_NONE)
            continue;
        // A staged copy is written once and read once.
        bool is_chunked = matrix->staging == DLC_STAGING_CHUNKED;
        counts.launches += is_chunked ? CEIL_DIV(self.extent, self.length) : 1;
        counts.bytes_moved += 2 * copy_bytes(&self, matrix) * (is_chunked ? self.extent : 1);
    }
    for (; self.first < self.extent; self.first += self.length) {
        Gemm gemm = current_gemm(&self);
        count_gemm(counted, &gemm, &counts);
    }
    return counts;
}
