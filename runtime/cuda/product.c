// Matrix products through cuBLAS, with the copies to and from the workspace that some operands need.
#include "common/macros.h"
#include "runtime/cuda/launch.h"
#include "runtime/memory/plan.h"

enum { A = DLC_MATRIX_A, B = DLC_MATRIX_B, C = DLC_MATRIX_C, FLOAT_BYTES = sizeof(float) };

typedef struct {
    const Launcher *launcher;
    const DlcProduct *product;
    Operand tensors[DLC_MATRIX_COUNT];
    Operand copies[DLC_MATRIX_COUNT]; // of those that are staged
    int64_t first, count;             // the current chunk
} Multiplier;

// ---- The workspace ----

// Saturates, since a plan may be asked about any number of rows.
static int64_t bytes_of(int64_t count, int64_t each) {
    int64_t bytes;
    return __builtin_mul_overflow(count, each, &bytes) ? PACKING_TOO_LARGE : MIN(bytes, PACKING_TOO_LARGE);
}

int64_t product_staging_bytes(const DlcProgram *program, const DlcProduct *product, int64_t rows) {
    const DlcSizes *sizes = &program->sizes;
    if (product->list_function >= 0) {
        int64_t count =
            bytes_of(dlc_size_most(product->batches[0], sizes, rows), dlc_size_most(product->batches[1], sizes, rows));
        return bytes_of(count, DLC_MATRIX_COUNT * sizeof(CUdeviceptr));
    }
    int64_t whole = 0, each = 0; // the second is for one index of the chunked dimension
    for (const DlcMatrix *matrix = product->matrices; matrix < product->matrices + DLC_MATRIX_COUNT; matrix++) {
        int64_t *total = matrix->staging == DLC_STAGING_CHUNKED ? &each : &whole;
        *total = MIN(*total + bytes_of(dlc_size_most(matrix->elements, sizes, rows), FLOAT_BYTES), PACKING_TOO_LARGE);
    }
    int64_t all = bytes_of(dlc_size_most(product->sizes[product->chunked], sizes, rows), each);
    int64_t bytes = whole + MIN(all, MAX(each, program->cuda->patch_bytes));
    return bytes ? MIN(bytes, PACKING_TOO_LARGE) + DLC_MATRIX_COUNT * PLAN_GPU_ALIGNMENT : 0;
}

static int64_t size_of(const Multiplier *self, DlcSize size) {
    return dlc_size(size, self->launcher->frame->sizes);
}

static CUdeviceptr staging_start(const Gpu *gpu) {
    return gpu->workspace + gpu_cublas_workspace_bytes(gpu);
}

// The indices in a chunk. Chunks are made about equal, so that the last does not leave most of the GPU idle.
static int64_t chunk_length(const DlcCudaProgram *program, const DlcProduct *product, const int64_t *sizes) {
    enum { ALIGNED = PLAN_GPU_ALIGNMENT / FLOAT_BYTES };
    int64_t each = 0, extent = dlc_size(product->sizes[product->chunked], sizes);
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        if (product->matrices[i].staging == DLC_STAGING_CHUNKED)
            each += dlc_size(product->matrices[i].elements, sizes) * FLOAT_BYTES;
    int64_t most = each ? MAX(program->patch_bytes / each, 1) : extent;
    if (most >= extent || most < ALIGNED)
        return MIN(most, extent);
    most -= most % ALIGNED;
    return ROUND_UP(CEIL_DIV(extent, CEIL_DIV(extent, most)), ALIGNED);
}

static void lay_out_copies(Multiplier *self, int64_t length) {
    CUdeviceptr next = staging_start(self->launcher->gpu);
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        const DlcMatrix *matrix = &self->product->matrices[i];
        int64_t bytes =
            size_of(self, matrix->elements) * FLOAT_BYTES * (matrix->staging == DLC_STAGING_CHUNKED ? length : 1);
        self->copies[i] = (Operand){next, next, bytes, "a staged operand", .written = true, .temporary = true};
        next += ROUND_UP(bytes, PLAN_GPU_ALIGNMENT);
    }
}

// ---- Steps ----

// Its kernel indexes a chunked copy as if all of it were there, so the pointer is moved back by the chunks before.
static bool copy_matrix(const Multiplier *self, int which) {
    const DlcMatrix *matrix = &self->product->matrices[which];
    Operand operands[3] = {self->tensors[which], self->copies[which]};
    if (matrix->staging == DLC_STAGING_WHOLE)
        return launch_grid(self->launcher, &matrix->copy, operands, 2, 0, 1);
    operands[1].pointer -= self->first * size_of(self, matrix->elements) * FLOAT_BYTES;
    return launch_grid(self->launcher, &matrix->copy, operands, 2, self->first, self->count);
}

static bool gather(const Multiplier *self, DlcStaging staging) {
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        if (self->product->matrices[i].staging != staging)
            continue;
        begin_tensor(self->launcher, &self->copies[i]);
        if (i != C && !copy_matrix(self, i))
            return false;
    }
    return true;
}

static bool scatter(const Multiplier *self, DlcStaging staging) {
    return self->product->matrices[C].staging != staging || copy_matrix(self, C);
}

// Where cuBLAS finds the current chunk of a matrix.
static Operand chunk_of(const Multiplier *self, int which) {
    const DlcMatrix *matrix = &self->product->matrices[which];
    Operand operand = matrix->staging == DLC_STAGING_NONE ? self->tensors[which] : self->copies[which];
    if (matrix->staging != DLC_STAGING_CHUNKED)
        operand.pointer += (dlc_poly(&matrix->offset, self->launcher->frame->sizes) +
                            self->first * size_of(self, matrix->chunk_stride)) *
                           FLOAT_BYTES;
    return operand;
}

// `operands` is the list, which this fills in, and then the three matrices.
static bool list_matrices(const Multiplier *self, Operand *operands, int64_t count) {
    CUdeviceptr list = staging_start(self->launcher->gpu);
    operands[0] = (Operand){list, list, DLC_MATRIX_COUNT * count * sizeof list, "a list of matrices", true, true};
    int64_t numbers[2 + 2 * DLC_MATRIX_COUNT] = {count, size_of(self, self->product->batches[1])};
    for (int i = 0; i < 2 * DLC_MATRIX_COUNT; i++)
        numbers[2 + i] = size_of(self, self->product->matrices[i / 2].batch_strides[i % 2]);
    begin_tensor(self->launcher, &operands[0]);
    return launch_kernel(self->launcher,
                         &(KernelCall){self->product->list_function, CEIL_DIV(count, DLC_LIST_THREADS),
                                       DLC_LIST_THREADS, 1 + DLC_MATRIX_COUNT, COUNT_OF(numbers), operands, numbers});
}

static bool multiply(const Multiplier *self) {
    const DlcProduct *product = self->product;
    const Gpu *gpu = self->launcher->gpu;
    Error *error = self->launcher->error;
    int64_t sizes[DLC_SIZE_COUNT], leading[DLC_MATRIX_COUNT], strides[DLC_MATRIX_COUNT];
    for (int i = 0; i < DLC_SIZE_COUNT; i++)
        sizes[i] = i == product->chunked ? self->count : size_of(self, product->sizes[i]);
    Operand operands[1 + DLC_MATRIX_COUNT], *matrices = operands + 1;
    cublasOperation_t turns[DLC_MATRIX_COUNT];
    for (int i = 0; i < DLC_MATRIX_COUNT; i++) {
        matrices[i] = chunk_of(self, i);
        leading[i] = size_of(self, product->matrices[i].leading);
        strides[i] = size_of(self, product->matrices[i].batch_strides[1]);
        turns[i] = product->matrices[i].transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    }
    int64_t m = sizes[DLC_SIZE_M], n = sizes[DLC_SIZE_N], k = sizes[DLC_SIZE_K];
    int64_t count = size_of(self, product->batches[0]) * size_of(self, product->batches[1]);
    const float one = 1, kept = product->chunked == DLC_SIZE_K && self->first > 0 ? 1 : 0;
    if (product->list_function < 0) {
        const float *a = (const float *)matrices[A].pointer, *b = (const float *)matrices[B].pointer;
        float *c = (float *)matrices[C].pointer;
        describe_operands(self->launcher, matrices, DLC_MATRIX_COUNT);
        return count == 1 ? CUBLAS(&gpu->cuda, error, cublasSgemm_64, gpu->cublas, turns[A], turns[B], m, n, k, &one, a,
                                   leading[A], b, leading[B], &kept, c, leading[C])
                          : CUBLAS(&gpu->cuda, error, cublasSgemmStridedBatched_64, gpu->cublas, turns[A], turns[B], m,
                                   n, k, &one, a, leading[A], strides[A], b, leading[B], strides[B], &kept, c,
                                   leading[C], strides[C], count);
    }
    if (!list_matrices(self, operands, count))
        return false;
    float *const *list = (float *const *)operands[0].pointer;
    describe_operands(self->launcher, operands, COUNT_OF(operands));
    return CUBLAS(&gpu->cuda, error, cublasSgemmBatched_64, gpu->cublas, turns[A], turns[B], m, n, k, &one,
                  (const float *const *)list, leading[A], (const float *const *)list + count, leading[B], &kept,
                  list + 2 * count, leading[C], count);
}

bool launch_product(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product) {
    Multiplier self = {.launcher = launcher, .product = product};
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        self.tensors[i] = bound_operand(launcher, &launch->bindings[product->matrices[i].binding]);
    int64_t extent = size_of(&self, product->sizes[product->chunked]);
    int64_t length = chunk_length(launcher->gpu->program, product, launcher->frame->sizes);
    lay_out_copies(&self, length);
    if (!gather(&self, DLC_STAGING_WHOLE))
        return false;
    for (self.first = 0; self.first < extent; self.first += length) {
        self.count = MIN(length, extent - self.first);
        if (!gather(&self, DLC_STAGING_CHUNKED) || !multiply(&self) || !scatter(&self, DLC_STAGING_CHUNKED))
            return false;
    }
    return scatter(&self, DLC_STAGING_WHOLE);
}

GpuCounts count_product(const CountedLaunch *counted, const DlcProduct *product) {
    const int64_t *sizes = counted->sizes;
    int64_t extent = dlc_size(product->sizes[product->chunked], sizes);
    int64_t chunks = CEIL_DIV(extent, chunk_length(counted->program, product, sizes));
    GpuCounts counts = {.launches = chunks * (product->list_function < 0 ? 1 : 2),
                        .bytes_moved = dlc_poly(&counted->launch->bytes, sizes),
                        .flops = 2 * dlc_size(product->batches[0], sizes) * dlc_size(product->batches[1], sizes)};
    for (int i = 0; i < DLC_SIZE_COUNT; i++)
        counts.flops *= dlc_size(product->sizes[i], sizes);
    counts.tensor_core_flops = counted->tf32 ? counts.flops : 0;
    // A staged copy is written once and read once.
    for (const DlcMatrix *matrix = product->matrices; matrix < product->matrices + DLC_MATRIX_COUNT; matrix++) {
        if (matrix->staging == DLC_STAGING_NONE)
            continue;
        bool is_chunked = matrix->staging == DLC_STAGING_CHUNKED;
        counts.launches += is_chunked ? chunks : 1;
        counts.bytes_moved += 2 * dlc_size(matrix->elements, sizes) * FLOAT_BYTES * (is_chunked ? extent : 1);
    }
    return counts;
}
