// Simplified index arithmetic gives what plain arithmetic does, at every point of the loops and at several batch sizes.
#include "ir/kernel_build.h"
#include "tests/unit/check.h"

enum { LOOPS = 3 };

static int64_t divide_down(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static int64_t evaluate(const Instr *instr, const int64_t *counters, int64_t batch) {
    if (!instr)
        return true;
    if (instr->kind == INSTR_LOOP)
        return counters[instr->loop];
    if (instr->kind == INSTR_CONSTANT)
        return (int64_t)instr->number;
    if (instr->kind == INSTR_SCALAR) {
        int64_t a = evaluate(instr->operands[0], counters, batch), b = evaluate(instr->operands[1], counters, batch);
        return instr->op == OP_AND ? a && b : instr->op == OP_LT ? a < b : a <= b;
    }
    int64_t sum = poly_at(instr->index.constant, batch);
    for (int i = 0; i < instr->index.term_count; i++)
        sum += dim_at(instr->index.terms[i].coefficient, batch) * evaluate(instr->index.terms[i].atom, counters, batch);
    return instr->kind == INSTR_DIVIDE ? divide_down(sum, dim_at(instr->divisor, batch)) : sum;
}

static int64_t draw(unsigned *seed, int low, int high) {
    return low + rand_r(seed) % (high - low + 1);
}

static Dim draw_dim(unsigned *seed, int low, int high) {
    return dim_times(draw(seed, 0, 3) ? dim_of(1) : dim_batch(), draw(seed, low, high));
}

static void check_random_division(Arena *arena, unsigned seed) {
    KernelBuilder builder = kernel_begin(arena, KERNEL_LOOPS);
    Dim *extents = builder.kernel->extents, divisor = draw_dim(&seed, 1, 8), limit = draw_dim(&seed, 1, 20);
    Instr *index = index_constant(&builder, poly_add(poly_of(draw_dim(&seed, -9, 9)), poly_of(draw_dim(&seed, -2, 2))));
    for (int loop = 0; loop < LOOPS; loop++) {
        extents[loop] = draw_dim(&seed, 1, 4);
        index = index_add_scaled(&builder, index, index_of_loop(&builder, loop), draw_dim(&seed, -3, 8));
    }
    Instr *quotient = index_divide(&builder, index, divisor), *inside = index_in_range(&builder, index, limit);
    for (int64_t batch = 1; batch <= 3; batch++)
        for (int64_t point = 0; point < dim_at(kernel_points(builder.kernel, (1u << LOOPS) - 1), batch); point++) {
            int64_t counters[LOOPS];
            for (int64_t loop = 0, rest = point; loop < LOOPS; rest /= dim_at(extents[loop++], batch))
                counters[loop] = rest % dim_at(extents[loop], batch);
            int64_t value = evaluate(index, counters, batch);
            CHECK_INT(evaluate(quotient, counters, batch), divide_down(value, dim_at(divisor, batch)));
            CHECK_INT(evaluate(inside, counters, batch), value >= 0 && value < dim_at(limit, batch));
        }
}

static void check_that_a_reshape_asks_for_a_split(Arena *arena) {
    KernelBuilder builder = kernel_begin(arena, KERNEL_LOOPS);
    builder.kernel->extents[0] = dim_times(dim_batch(), 12);
    CHECK(!index_is_affine(&index_divide(&builder, index_of_loop(&builder, 0), dim_of(4))->index));
    CHECK(builder.loop_to_split == 0 && dim_is(builder.split_extent, 4));

    builder.kernel->extents[0] = dim_times(dim_batch(), 3);
    builder.kernel->extents[1] = dim_of(4);
    Instr *flat = index_add_scaled(&builder, index_of_loop(&builder, 1), index_of_loop(&builder, 0), dim_of(4));
    CHECK(index_divide(&builder, flat, dim_of(4)) == index_of_loop(&builder, 0));
}

int main(void) {
    Arena *arena = arena_create();
    for (unsigned seed = 0; seed < 3000; seed++)
        check_random_division(arena, seed);
    check_that_a_reshape_asks_for_a_split(arena);
    arena_destroy(arena);
    return 0;
}
