#include "codegen/cuda/kernels/ranges.h"

#include <math.h>

static Range dim_range(Dim dim) {
    double nearest = (double)dim_least(dim);
    double furthest = dim_has_rows(dim) ? copysign(INFINITY, (double)dim_multiple(dim)) : (double)dim_at(dim, 1);
    return (Range){fmin(nearest, furthest), fmax(nearest, furthest)};
}

static double times(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static Range add_product(Range sum, Range a, Range b) {
    double corners[] = {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)};
    sum.low += fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3]));
    sum.high += fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]));
    return sum;
}

Range index_range(const Range *ranges, const Index *index) {
    Range sum = {0, 0};
    for (int i = 0; i < poly_term_count(&index->constant); i++)
        sum = add_product(sum, dim_range(poly_term(&index->constant, i)), (Range){1, 1});
    for (int i = 0; i < index->term_count; i++)
        sum = add_product(sum, dim_range(index->terms[i].coefficient), ranges[index->terms[i].atom->id]);
    return sum;
}

static Range instr_range(const Kernel *kernel, const Range *ranges, const Instr *instr) {
    if (instr->kind == INSTR_LOOP)
        return (Range){0, dim_range(kernel->extents[instr->loop]).high - 1};
    if (instr->kind != INSTR_INDEX && instr->kind != INSTR_DIVIDE)
        return (Range){-INFINITY, INFINITY};
    Range range = index_range(ranges, &instr->index);
    if (instr->kind == INSTR_INDEX)
        return range;
    double divisor = (double)dim_multiple(instr->divisor);
    return (Range){fmin(floor(range.low / divisor), 0), fmax(floor(range.high / divisor), 0)};
}

Range *find_ranges(Arena *arena, const Kernel *kernel) {
    Range *ranges = NEW_ARRAY(arena, Range, kernel->instrs.count);
    FOR_EACH (instr, kernel->instrs)
        ranges[(*instr)->id] = instr_range(kernel, ranges, *instr);
    return ranges;
}
