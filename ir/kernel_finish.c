// Tidies a kernel that has just been built, so that back ends see the fewest and longest loops.
//
//   for i0 < batch, i1 < 12, i2 < 64: y[768*i0 + 64*i1 + i2] = ...    =>    for i0 < 768*batch: y[i0] = ...
#include "ir/kernel_build.h"

#include "common/macros.h"

static void drop_unused(Arena *arena, Kernel *kernel) {
    bool *used = NEW_ARRAY(arena, bool, kernel->instrs.count);
    if (kernel->kind == KERNEL_CONTRACTION)
        used[kernel->contraction.a->id] = used[kernel->contraction.b->id] = true;
    for (int id = kernel->instrs.count - 1; id >= 0; id--) {
        const Instr *instr = kernel->instrs.items[id];
        used[id] |= instr_is_effect(instr);
        for (int i = 0; used[id] && i < instr_input_count(instr); i++)
            used[instr_input(instr, i)->id] = true;
    }
    int kept = 0;
    for (int id = 0; id < kernel->instrs.count; id++)
        if (used[id]) {
            kernel->instrs.items[kept] = kernel->instrs.items[id];
            kernel->instrs.items[kept]->id = kept;
            kept++;
        }
    kernel->instrs.count = kept;
}

static Poly coefficient_of(const Index *index, int loop) {
    Poly sum = {0};
    for (int i = 0; i < index->term_count; i++)
        if (index->terms[i].atom->kind == INSTR_LOOP && index->terms[i].atom->loop == loop)
            sum = poly_add(sum, poly_of(index->terms[i].coefficient));
    return sum;
}

// Whether a step of `outer` is everywhere the same as a whole run of `inner`.
static bool can_merge(const Kernel *kernel, int outer, int inner) {
    FOR_EACH (instr, kernel->instrs) {
        Poly run = poly_mul(coefficient_of(&(*instr)->index, inner), kernel->extents[inner]);
        if (!poly_is_zero(poly_sub(coefficient_of(&(*instr)->index, outer), run)))
            return false;
    }
    return true;
}

static LoopSet without_loop(LoopSet loops, int loop) {
    return (loops & (BIT(loop) - 1)) | ((loops >> 1) & ~(BIT(loop) - 1));
}

static void remove_loop(Kernel *kernel, int loop) {
    FOR_EACH (instr, kernel->instrs) {
        Index *index = &(*instr)->index;
        int kept = 0;
        for (int i = 0; i < index->term_count; i++)
            if (index->terms[i].atom->kind != INSTR_LOOP || index->terms[i].atom->loop != loop)
                index->terms[kept++] = index->terms[i];
        index->term_count = kept;
    }
    FOR_EACH (instr, kernel->instrs)
        if ((*instr)->kind == INSTR_LOOP && (*instr)->loop > loop)
            (*instr)->loop--;
    kernel->loop_count--;
    for (int i = loop; i < kernel->loop_count; i++)
        kernel->extents[i] = kernel->extents[i + 1];
    kernel->parallel = without_loop(kernel->parallel, loop);
    FOR_EACH (stage, kernel->stages)
        stage->loops = without_loop(stage->loops, loop);
}

// Loops of one nest have the same signature.
static uint64_t nest_of(const Kernel *kernel, int loop) {
    uint64_t signature = HAS_BIT(kernel->parallel, loop);
    FOR_EACH (stage, kernel->stages)
        signature = 2 * signature + HAS_BIT(stage->loops, loop);
    return signature;
}

static void merge_loops(Kernel *kernel) {
    for (int outer = kernel->loop_count - 2; outer >= 0; outer--) {
        int inner = outer + 1;
        while (inner < kernel->loop_count && nest_of(kernel, inner) != nest_of(kernel, outer))
            inner++;
        if (inner < kernel->loop_count && can_merge(kernel, outer, inner)) {
            kernel->extents[inner] = dim_mul(kernel->extents[inner], kernel->extents[outer]);
            remove_loop(kernel, outer);
        }
    }
}

static LoopSet loops_of_inputs(const Instr *instr) {
    LoopSet loops = 0;
    for (int i = 0; i < instr_input_count(instr); i++)
        loops |= instr_input(instr, i)->loops;
    return loops;
}

static LoopSet varying_loops(const Kernel *kernel, const Instr *instr) {
    if (kernel->kind == KERNEL_ATTENTION && instr->kind == INSTR_STORE) // it is in no stage
        return loops_of_inputs(instr);
    switch (instr->kind) {
    case INSTR_LOOP: return BIT(instr->loop);
    case INSTR_PRODUCT:
    case INSTR_REDUCE: return kernel->parallel;
    case INSTR_SCAN:
    case INSTR_KEEP:
    case INSTR_STORE: return kernel->parallel | kernel->stages.items[instr->stage].loops;
    case INSTR_CONSTANT:
    case INSTR_INDEX:
    case INSTR_DIVIDE:
    case INSTR_LOAD:
    case INSTR_SCALAR:
    case INSTR_CHECK: break;
    }
    return loops_of_inputs(instr);
}

// b is the operand that varies along the result's innermost axis, which is where a back end wants its vectors.
static void classify_contraction(Kernel *kernel) {
    Contraction *contraction = &kernel->contraction;
    Instr *first = contraction->a, *second = contraction->b;
    LoopSet only_first = first->loops & ~second->loops & kernel->parallel;
    LoopSet only_second = second->loops & ~first->loops & kernel->parallel;
    contraction->swapped = only_first > only_second; // of two such sets, the larger has the innermost loop
    contraction->a = contraction->swapped ? second : first;
    contraction->b = contraction->swapped ? first : second;
    contraction->rows = contraction->swapped ? only_second : only_first;
    LoopSet only_b = contraction->swapped ? only_first : only_second;
    FOR_BITS (loop, only_b)
        contraction->column = BIT(loop); // the innermost stays
    contraction->depth = kernel_inner_loops(kernel);
}

static Instr *without_cast(Instr *operand) {
    return operand->kind == INSTR_SCALAR && operand->op == OP_CAST ? operand->operands[0] : operand;
}

static void find_loads(Contraction *contraction) {
    contraction->multiplied = contraction->a->type;
    contraction->a = without_cast(contraction->a);
    contraction->b = without_cast(contraction->b);
}

void kernel_finish(KernelBuilder *builder) {
    Kernel *kernel = builder->kernel;
    if (kernel->kind == KERNEL_CONTRACTION)
        find_loads(&kernel->contraction);
    if (kernel->kind != KERNEL_ATTENTION) { // each of whose loops has a meaning
        drop_unused(builder->arena, kernel);
        merge_loops(kernel);
        drop_unused(builder->arena, kernel);
    }
    FOR_EACH (instr, kernel->instrs)
        (*instr)->loops = varying_loops(kernel, *instr);
    if (kernel->kind == KERNEL_CONTRACTION)
        classify_contraction(kernel);
}
