#include "codegen/llvm/neighbours.h"

#include "common/macros.h"
#include "ir/kernel_build.h"

enum {
    MOST_NEIGHBOURS = 7, // each takes a register for its sum, and one for the element that it passes on
    FEWEST_LOADS = 8,
    MOST_INSTRS = 2000, // of the new kernel
};

// From the best. One must divide the loop.
static const int NEIGHBOUR_COUNTS[] = {4, 7, 5, 6, 3, 2};

static const double MOST_LOADS_LEFT = 0.7; // as a share of the old kernel's

typedef struct {
    KernelBuilder builder;
    int loop, count;
    Instr *(*twins)[MOST_NEIGHBOURS]; // by the old id: each neighbour's instruction
} Join;

static bool is_counter(const Instr *instr, int loop) {
    return instr && instr->kind == INSTR_LOOP && instr->loop == loop;
}

static Instr *twin_of(const Join *join, const Instr *old, int neighbour) {
    return old ? join->twins[old->id][neighbour] : NULL;
}

// The old counter is the new one times the count, plus the neighbour's number.
static Index neighbours_index(const Join *join, Index index, int neighbour) {
    index.terms = arena_copy(join->builder.arena, index.terms, (size_t)index.term_count * sizeof(Term));
    for (Term *term = index.terms; term < index.terms + index.term_count; term++) {
        if (is_counter(term->atom, join->loop)) {
            index.constant = poly_add(index.constant, poly_of(dim_times(term->coefficient, neighbour)));
            term->coefficient = dim_times(term->coefficient, join->count);
        }
        term->atom = twin_of(join, term->atom, neighbour);
    }
    return index;
}

static Instr *add_twin(Join *join, const Instr *old, int neighbour) {
    Instr proposed = *old;
    for (int i = 0; i < MAX_ELEMENTWISE_OPERANDS; i++)
        proposed.operands[i] = twin_of(join, old->operands[i], neighbour);
    proposed.guard = twin_of(join, old->guard, neighbour);
    proposed.index = neighbours_index(join, old->index, neighbour);
    Instr *twin = kernel_add(&join->builder, proposed);
    if (instr_is_effect(twin))
        vec_push(join->builder.arena, &join->builder.kernel->stages.items[twin->stage].effects, twin);
    return twin;
}

// The builder makes equal loads one.
static const Kernel *joined_kernel(Arena *arena, const Kernel *old, int loop, int count) {
    Join join = {kernel_begin(arena, old->kind), loop, count,
                 (void *)NEW_ARRAY(arena, Instr *, (int64_t)old->instrs.count * MOST_NEIGHBOURS)};
    Kernel *kernel = join.builder.kernel;
    *kernel = (Kernel){old->id, old->kind, old->loop_count, .parallel = old->parallel, .arguments = old->arguments};
    for (int i = 0; i < old->loop_count; i++)
        kernel->extents[i] = i == loop ? dim_div(old->extents[i], dim_of(count)) : old->extents[i];
    FOR_EACH (stage, old->stages)
        vec_push(arena, &kernel->stages, (Stage){.loops = stage->loops});
    FOR_EACH (instr, old->instrs) {
        Instr **twins = join.twins[(*instr)->id];
        for (int neighbour = 0; neighbour < count; neighbour++)
            twins[neighbour] =
                neighbour && !HAS_BIT((*instr)->loops, loop) ? twins[0] : add_twin(&join, *instr, neighbour);
    }
    return kernel;
}

// The counter may only be a term of indices, where it can be shifted.
static bool can_join(const Kernel *kernel, int loop) {
    FOR_EACH (stage, kernel->stages)
        if (stage->ordered)
            return false;
    FOR_EACH (instr, kernel->instrs)
        for (int i = 0; i < MAX_ELEMENTWISE_OPERANDS; i++)
            if (is_counter((*instr)->operands[i], loop))
                return false;
    return true;
}

// Those that vary with all these loops.
static int count_loads(const Kernel *kernel, LoopSet loops) {
    int count = 0;
    FOR_EACH (instr, kernel->instrs)
        count += (*instr)->kind == INSTR_LOAD && ((*instr)->loops & loops) == loops;
    return count;
}

static int count_neighbours(const Kernel *kernel, int loop) {
    for (int i = 0; i < COUNT_OF(NEIGHBOUR_COUNTS); i++) {
        int count = NEIGHBOUR_COUNTS[i];
        if (dim_divides(dim_of(count), kernel->extents[loop]) && count * kernel->instrs.count <= MOST_INSTRS)
            return count;
    }
    return 1;
}

const Kernel *join_neighbours(Arena *arena, const Kernel *kernel, int vector_loop) {
    LoopSet others = vector_loop < 0 ? 0 : kernel->parallel & ~BIT(vector_loop);
    if (!others)
        return NULL;
    int loop = 31 - __builtin_clz(others), count = count_neighbours(kernel, loop);
    if (count == 1 || count_loads(kernel, BIT(loop) | BIT(vector_loop)) < FEWEST_LOADS || !can_join(kernel, loop))
        return NULL;
    const Kernel *joined = joined_kernel(arena, kernel, loop, count);
    double before = count * count_loads(kernel, BIT(vector_loop));
    return count_loads(joined, BIT(vector_loop)) <= MOST_LOADS_LEFT * before ? joined : NULL;
}
