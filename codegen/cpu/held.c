// Finds the contractions that can hold their packed second operand through a loop. runtime/cpu/held.c runs them.
#include "codegen/cpu/target.h"
#include "common/abi/cpu_held.h"

enum { MOST_CACHED_BYTES = 10 << 20 }; // a third of the last cache, which other data and other processes use too

static bool has_consecutive_rows(const Contraction *contraction) {
    Dim stride;
    return __builtin_popcount(contraction->depth) == 1 &&
           index_stride(&contraction->a->index, __builtin_ctz(contraction->depth), &stride) && dim_is(stride, 1);
}

Dim held_panel_bytes(const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    Dim depth = kernel_points(kernel, contraction->depth), columns = kernel_points(kernel, contraction->column);
    if (!contraction->column || !dim_is_static(depth) || !dim_is_static(columns) || !has_consecutive_rows(contraction))
        return dim_of(0);
    bool is_plain = contraction->a->type == TYPE_F32 && contraction->multiplied == TYPE_F32;
    if (dim_constant(depth) > (is_plain ? HELD_MOST_DEPTH : HELD_MOST_COPIED_DEPTH))
        return dim_of(0);
    Dim matrices = kernel_points(kernel, kernel_matrix_loops(kernel));
    return dim_times(matrices, held_matrix_floats(dim_constant(depth), dim_constant(columns)) * (int64_t)sizeof(float));
}

bool streams_panels(const Kernel *kernel) {
    return kernel->contraction.held && dim_at(held_panel_bytes(kernel), 1) > MOST_CACHED_BYTES;
}
