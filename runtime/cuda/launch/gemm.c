#include "runtime/cuda/launch/gemm.h"

#include "common/base/types.h"
#include "common/macros.h"

int gemm_alignment(const GemmMatrix *matrix) {
    int64_t strides = matrix->batch_strides[0] | matrix->batch_strides[1] | (matrix->columns > 1 ? matrix->leading : 0);
    return 1 << __builtin_ctzll(matrix->tensor.pointer | strides * dlc_type_bytes(matrix->type) | WIDEST_ACCESS);
}

void gemm_describe_operands(const Launcher *launcher, const Gemm *gemm) {
    Operand operands[DLC_MATRIX_COUNT];
    int count = 0;
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        if (gemm_has(gemm, i))
            operands[count++] = gemm->matrices[i].tensor;
    describe_operands(launcher, operands, count);
}

// codegen/cuda/products/product.cuh has the kernel. It is given C in place of an absent matrix, and does not read that.
bool gemm_run_plain(const Launcher *launcher, const Gemm *gemm) {
    enum { SIZES = 6, STRIDES = 4 };
    Operand operands[DLC_MATRIX_COUNT];
    int64_t numbers[SIZES + STRIDES * DLC_MATRIX_BIAS] = {gemm->m,
                                                          gemm->n,
                                                          gemm->k,
                                                          gemm->batches[1],
                                                          gemm_has(gemm, DLC_MATRIX_ADDEND),
                                                          gemm_has(gemm, DLC_MATRIX_BIAS)};
    for (int i = 0; i < DLC_MATRIX_COUNT; i++)
        operands[i] = gemm->matrices[gemm_has(gemm, i) ? i : DLC_MATRIX_C].tensor;
    int64_t *next = numbers + SIZES;
    for (const GemmMatrix *matrix = gemm->matrices; matrix < gemm->matrices + DLC_MATRIX_BIAS; matrix++) {
        *next++ = matrix->transposed ? matrix->leading : 1;
        *next++ = matrix->transposed ? 1 : matrix->leading;
        *next++ = matrix->batch_strides[0];
        *next++ = matrix->batch_strides[1];
    }
    int64_t tiles = CEIL_DIV(gemm->m, DLC_PLAIN_TILE) * CEIL_DIV(gemm->n, DLC_PLAIN_TILE);
    return launch_kernel(launcher, &(KernelCall){.function = gemm->plain_function,
                                                 .blocks = tiles * gemm->batches[0] * gemm->batches[1],
                                                 .threads = DLC_PLAIN_THREADS,
                                                 .operand_count = DLC_MATRIX_COUNT,
                                                 .number_count = COUNT_OF(numbers),
                                                 .operands = operands,
                                                 .numbers = numbers});
}
