// mma and ldmatrix, in which a warp's lanes each hold a few elements of a matrix.
//
// Which lane holds which element is not derived here. The layouts are copied from the tables of NVIDIA's CuTe (CUTLASS
// 4.2: mma_traits_sm80.hpp and copy_traits_sm75.hpp), so that they share no reasoning with dlc's kernels.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <string.h>

enum { M = 16, N = 8, K = 16, MOST_MODES = 5, MOST_VALUES = 8, ELEMENT_BITS = 16 };

// Maps (lane, value) to a position. Each is split into digits by the shape, lowest first, and each digit has a stride.
typedef struct {
    int shape[MOST_MODES], stride[MOST_MODES];
} Layout;

// SM80_16x8x16_F32BF16BF16F32_TN. Positions are column-major in A [M, K], B [N, K] and C [M, N].
static const Layout A_LAYOUT = {{4, 8, 2, 2, 2}, {32, 1, 16, 8, 128}};
static const Layout B_LAYOUT = {{4, 8, 2, 2}, {16, 1, 8, 64}};
static const Layout C_LAYOUT = {{4, 8, 2, 2}, {32, 1, 16, 8}};
// SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T. Values and positions count bits, and lane i names the bits from 128 * i on.
static const Layout LOADED_LAYOUTS[] = {{{32, 32, 4}, {32, 1, 1024}}, {{4, 8, 16, 2, 4}, {256, 16, 1, 128, 1024}}};

typedef uint16_t Positions[MOST_VALUES][WARP];

static struct {
    Positions a, b, c, loaded[2];
} positions;

static void tabulate(const Layout *layout, int values, int unit, Positions table) {
    for (int i = 0; i < values * WARP; i++) {
        int position = 0;
        for (int mode = 0, rest = i % WARP + i / WARP * unit * WARP; rest; rest /= layout->shape[mode++])
            position += rest % layout->shape[mode] * layout->stride[mode];
        table[i / WARP][i % WARP] = (uint16_t)(position / unit);
    }
}

__attribute__((constructor)) static void tabulate_layouts(void) {
    tabulate(&A_LAYOUT, M * K / WARP, 1, positions.a);
    tabulate(&B_LAYOUT, N * K / WARP, 1, positions.b);
    tabulate(&C_LAYOUT, M * N / WARP, 1, positions.c);
    for (int transposed = 0; transposed < 2; transposed++)
        tabulate(&LOADED_LAYOUTS[transposed], MOST_VALUES, ELEMENT_BITS, positions.loaded[transposed]);
}

static void require_whole_warp(const Machine *machine, uint32_t active) {
    if (active != UINT32_MAX)
        MACHINE_FAIL(machine, (uint32_t)__builtin_ctz(~active), "divergent warp",
                     "the thread takes no part in an instruction on matrices");
}

// Each register holds two bf16s, the first in its low half.
static void gather_halves(const Warp *warp, const Register *registers, int values, Positions table, float *matrix) {
    for (int value = 0; value < values; value++)
        for (int lane = 0; lane < WARP; lane++) {
            uint32_t bits = narrow_lanes(warp, registers[value / 2])[lane] >> (value % 2 * 16) << 16;
            memcpy(&matrix[table[value][lane]], &bits, sizeof bits);
        }
}

void multiply_matrices(Machine *machine, uint32_t active) {
    require_whole_warp(machine, active);
    const Warp *warp = machine->warp;
    const MatrixOperands *operands = machine->instruction->matrices;
    float a[K][M], b[K][N], c[N][M];
    gather_halves(warp, operands->a, M * K / WARP, positions.a, (float *)a);
    gather_halves(warp, operands->b, N * K / WARP, positions.b, (float *)b);
    for (int value = 0; value < COUNT_OF(operands->c); value++)
        for (int lane = 0; lane < WARP; lane++)
            ((float *)c)[positions.c[value][lane]] = ((const float *)narrow_lanes(warp, operands->c[value]))[lane];
    for (int n = 0; n < N; n++)
        for (int k = 0; k < K; k++)
#pragma omp simd
            for (int m = 0; m < M; m++)
                c[n][m] += a[k][m] * b[k][n];
    for (int value = 0; value < COUNT_OF(operands->c); value++)
        for (int lane = 0; lane < WARP; lane++)
            ((float *)narrow_lanes(warp, machine->instruction->values[value]))[lane] =
                ((float *)c)[positions.c[value][lane]];
    machine->counts->product_flops += (int64_t)2 * M * N * K;
    machine->counts->tensor_core_flops += (int64_t)2 * M * N * K;
}

// Each lane loads the 16 bytes that it names, and then they are dealt out.
void load_matrices(Machine *machine, uint32_t active) {
    require_whole_warp(machine, active);
    const Instruction *instruction = machine->instruction;
    Instruction rows = *instruction;
    rows.action = DO_LOAD;
    int64_t conflicts = machine->counts->bank_conflicts;
    access_as(machine, &rows, active);
    machine->counts->matrix_bank_conflicts += machine->counts->bank_conflicts - conflicts;

    uint16_t elements[WARP * MOST_VALUES];
    for (int word = 0; word < rows.count; word++)
        for (int lane = 0; lane < WARP; lane++)
            memcpy(&elements[lane * MOST_VALUES + 2 * word], &narrow_lanes(machine->warp, rows.values[word])[lane], 4);
    for (int word = 0; word < rows.count; word++) {
        const uint16_t *low = positions.loaded[rows.variant][(size_t)2 * word];
        const uint16_t *high = positions.loaded[rows.variant][2 * word + 1];
        uint32_t *pairs = narrow_lanes(machine->warp, rows.values[word]);
        for (int lane = 0; lane < WARP; lane++)
            pairs[lane] = elements[low[lane]] | (uint32_t)elements[high[lane]] << ELEMENT_BITS;
    }
}
