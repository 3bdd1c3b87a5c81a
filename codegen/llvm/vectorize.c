#include "codegen/llvm/vectorize.h"

#include "codegen/llvm/access.h"
#include "common/abi/cpu_abi.h"
#include "common/macros.h"

enum {
    TYPICAL_BATCH = 64,
    FEWEST_LANES = 4,
    SHORT_BODY = 24, // in the units of op_cost
    LONG_BODY = 400,
};

typedef struct {
    double cost;
    bool lane_by_lane; // something in it does not vectorise
    bool reduces, keeps;
    const Instr *strided; // an access that goes lane by lane, at a fixed stride
} Estimate;

static double access_cost(const Instr *access, int loop, int lanes, Estimate *estimate) {
    Dim stride;
    bool is_store = access->kind == INSTR_STORE;
    if (index_stride(&access->index, loop, &stride) && dim_is_static(stride) && dim_constant(stride) >= -1 &&
        dim_constant(stride) <= WIDEST_SHUFFLED_STRIDE)
        return (is_store ? 2 : 1) *
               (dim_constant(stride) == 1 ? 1 : 2 + 2 * (double)dim_constant(stride) * (dim_constant(stride) > 0));
    estimate->lane_by_lane = true;
    if (index_stride(&access->index, loop, &stride) && (!estimate->strided || access->loops > estimate->strided->loops))
        estimate->strided = access;
    return (is_store ? 3 : 2) * lanes;
}

static double instr_cost(const Instr *instr, int loop, int lanes, Estimate *estimate) {
    bool is_vector = loop >= 0 && HAS_BIT(instr->loops, loop);
    switch (instr->kind) {
    case INSTR_LOAD:
    case INSTR_STORE: return is_vector ? access_cost(instr, loop, lanes, estimate) : 1;
    case INSTR_DIVIDE: estimate->lane_by_lane |= is_vector; return is_vector ? 4 * lanes : 4;
    case INSTR_SCALAR: return op_cost(instr->op);
    case INSTR_REDUCE: estimate->reduces = true; return op_cost(instr->op);
    case INSTR_KEEP: estimate->keeps = true; return 2;
    case INSTR_CONSTANT:
    case INSTR_LOOP: return 0;
    default: return 2;
    }
}

// The cost of one pass through the innermost bodies. What is computed outside them counts for less.
static Estimate estimate_body(const Kernel *kernel, int loop, int lanes) {
    Estimate estimate = {.cost = 2};
    LoopSet inner = kernel->stages.items[0].loops;
    double inner_points = (double)dim_at(kernel_points(kernel, inner), TYPICAL_BATCH);
    bool along_row = loop >= 0 && HAS_BIT(inner, loop);
    FOR_EACH (item, kernel->instrs) {
        const Instr *instr = *item;
        if (instr == kernel->contraction.a || instr == kernel->contraction.b) // the tiles load those
            continue;
        double cost = instr_cost(instr, loop, lanes, &estimate), once_a_row = (along_row ? lanes : 1) / inner_points;
        if (instr->kind == INSTR_REDUCE)
            estimate.cost += cost * (1 + (along_row ? 8 * once_a_row : 0)); // the lanes are combined at the end
        else if (instr->loops & inner)
            estimate.cost += cost;
        else if (instr->loops)
            estimate.cost += cost * once_a_row * (inner || loop < 0 || HAS_BIT(instr->loops, loop) ? 1 : 0.25);
    }
    return estimate;
}

// A second vector fills the waits in a chain of instructions, such as an exponential or a sum, and uses up the cache
// lines that the first has fetched.
static int unrolling_for(const Estimate *estimate) {
    if (estimate->reduces && estimate->cost <= SHORT_BODY)
        return 4;
    return estimate->cost <= LONG_BODY ? 2 : 1;
}

static Vectorization along(const Kernel *kernel, int loop, int target_lanes) {
    int64_t extent = dim_at(kernel->extents[loop], TYPICAL_BATCH);
    int lanes = target_lanes;
    while (lanes > FEWEST_LANES && lanes / 2 >= extent)
        lanes /= 2;
    Estimate estimate = estimate_body(kernel, loop, lanes);
    int64_t vectors = CEIL_DIV(extent, lanes);
    double cycles = estimate.cost / 2 * (double)vectors / (double)extent;

    int unrolling = unrolling_for(&estimate);
    if (estimate.reduces && HAS_BIT(kernel->parallel, loop)) // or each cache line would be fetched for several walks
        unrolling = MAX(unrolling, MIN(LINE_FLOATS / lanes, 2));
    if (estimate.lane_by_lane || (estimate.keeps && HAS_BIT(kernel->parallel, loop)))
        unrolling = 1;
    // A remainder doubles the code, so unroll only where it leaves none, or where the loop is long.
    int64_t known = dim_multiple(kernel->extents[loop]);
    while (unrolling > 1 && known % ((int64_t)lanes * unrolling) && (known % lanes == 0 || vectors < 8L * unrolling))
        unrolling /= 2;
    // A scatter walks all its rows for each vector, so that should take much of a row.
    if (kernel->stages.items[0].ordered && !estimate.lane_by_lane && estimate.cost <= SHORT_BODY)
        while (lanes * unrolling < MIN(extent, MOST_LANES))
            unrolling *= 2;
    bool transposes = estimate.strided && !kernel->stages.items[0].loops && estimate.strided->loops == kernel->parallel;
    return (Vectorization){loop, lanes * unrolling, cycles, transposes ? estimate.strided : NULL};
}

Vectorization choose_vectors(const Kernel *kernel, LoopSet candidates, int target_lanes) {
    Vectorization best = {-1, 1, estimate_body(kernel, -1, 1).cost / 2, NULL};
    FOR_BITS (loop, candidates) {
        Vectorization option = along(kernel, loop, target_lanes);
        if (option.cycles <=
            best.cycles * (best.loop < 0 ? 1 : 1.1)) // inner loops follow memory, so they win near ties
            best = option;
    }
    return best;
}
