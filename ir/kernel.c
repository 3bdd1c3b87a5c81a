#include "ir/kernel.h"

#include "common/macros.h"
#include "support/diagnostic.h"

bool instr_is_effect(const Instr *instr) {
    return instr->kind == INSTR_STORE || instr->kind == INSTR_REDUCE || instr->kind == INSTR_KEEP;
}

bool instr_sums_in_runs(const Instr *instr) {
    return instr->kind == INSTR_REDUCE && instr->op == OP_SUM && instr->type == TYPE_F32;
}

Type scan_total_type(const Instr *scan) {
    return scan->type == TYPE_F32 ? TYPE_F64 : scan->type;
}

static int operand_count(const Instr *instr) {
    int count = 0;
    while (count < COUNT_OF(instr->operands) && instr->operands[count])
        count++;
    return count;
}

int instr_input_count(const Instr *instr) {
    return operand_count(instr) + instr->index.term_count + (instr->guard != NULL);
}

Instr *instr_input(const Instr *instr, int position) {
    int operands = operand_count(instr);
    if (position < operands)
        return instr->operands[position];
    return position - operands < instr->index.term_count ? instr->index.terms[position - operands].atom : instr->guard;
}

LoopSet kernel_inner_loops(const Kernel *kernel) {
    return (BIT(kernel->loop_count) - 1) & ~kernel->parallel;
}

LoopSet kernel_matrix_loops(const Kernel *kernel) {
    return kernel->parallel & ~kernel->contraction.rows & ~kernel->contraction.column;
}

Dim kernel_points(const Kernel *kernel, LoopSet loops) {
    Dim points = dim_of(1);
    FOR_BITS (loop, loops)
        points = dim_mul(points, kernel->extents[loop]);
    return points;
}

bool kernel_may_reach(const Kernel *kernel, LoopSet loops, int64_t points) {
    Dim own = kernel_points(kernel, loops);
    return !dim_is_static(own) || dim_constant(own) >= points;
}

bool index_stride(const Index *index, int loop, Dim *stride) {
    *stride = dim_of(0);
    for (int i = 0; i < index->term_count; i++) {
        Term term = index->terms[i];
        if (!HAS_BIT(term.atom->loops, loop))
            continue;
        if (term.atom->kind != INSTR_LOOP || !dim_is(*stride, 0))
            return false;
        *stride = term.coefficient;
    }
    return true;
}

bool index_is_affine(const Index *index) {
    for (int i = 0; i < index->term_count; i++)
        if (index->terms[i].atom->kind != INSTR_LOOP)
            return false;
    return true;
}

bool index_equal(const Index *a, const Index *b) {
    if (a->term_count != b->term_count || !poly_is_zero(poly_sub(a->constant, b->constant)))
        return false;
    for (int i = 0; i < a->term_count; i++)
        if (a->terms[i].atom != b->terms[i].atom || !dim_equal(a->terms[i].coefficient, b->terms[i].coefficient))
            return false;
    return true;
}

// ---- The verifier. ----

// The first stage in which the value can be computed.
static int earliest_stage(const Instr *instr, const int *earliest) {
    int stage = 0;
    for (int i = 0; i < instr_input_count(instr); i++) {
        const Instr *input = instr_input(instr, i);
        ENSURE(input->id < instr->id && input->kind != INSTR_STORE);
        stage = MAX(stage, instr_is_effect(input) ? input->stage + 1 : earliest[input->id]);
    }
    return stage;
}

static void verify_instr(const Kernel *kernel, const Instr *instr) {
    ENSURE(!instr->guard || instr->guard->type == TYPE_BOOL);
    ENSURE(instr->loops < BIT(kernel->loop_count));
    if (instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE) {
        ENSURE(instr->argument >= 0 && instr->argument < kernel->arguments.count);
        Argument argument = kernel->arguments.items[instr->argument];
        ENSURE(argument.type == instr->type && (instr->kind == INSTR_LOAD ? argument.read : argument.written));
    }
    if (instr->kind == INSTR_STORE)
        ENSURE(instr->operands[0]->type == instr->type && !instr->guard);
    if (instr->kind == INSTR_SCALAR) {
        int count = operand_count(instr);
        ENSURE(op_class(instr->op) == CLASS_ELEMENTWISE && count == op_operand_count(instr->op));
        ENSURE(count < 2 || instr->operands[count - 1]->type == instr->operands[count - 2]->type);
    }
    if (instr->kind == INSTR_PRODUCT)
        ENSURE(kernel->kind == KERNEL_CONTRACTION);
}

static void verify_stage(const Kernel *kernel, const Stage *stage, const int *earliest) {
    ENSURE(!(stage->loops & kernel->parallel));
    FOR_EACH (item, stage->effects) {
        const Instr *effect = *item;
        ENSURE(instr_is_effect(effect) && &kernel->stages.items[effect->stage] == stage);
        ENSURE(earliest[effect->id] <= effect->stage);
        for (int i = 0; i < instr_input_count(effect); i++)
            ENSURE(!(instr_input(effect, i)->loops & ~(kernel->parallel | stage->loops)));
        if (effect->kind != INSTR_STORE)
            continue;
        LoopSet spread = 0; // parallel points must not write one element
        for (int i = 0; i < effect->index.term_count; i++)
            spread |= effect->index.terms[i].atom->loops;
        ENSURE((spread & kernel->parallel) == kernel->parallel);
    }
}

static void verify_contraction(const Kernel *kernel) {
    const Instr *operands[] = {kernel->contraction.a, kernel->contraction.b};
    for (int i = 0; i < COUNT_OF(operands); i++) {
        ENSURE(operands[i]->kind == INSTR_LOAD && !operands[i]->guard);
        ENSURE(operands[i]->type == kernel->contraction.multiplied || operands[i]->type == TYPE_F32);
        Dim stride;
        for (int loop = 0; loop < kernel->loop_count; loop++)
            ENSURE(index_stride(&operands[i]->index, loop, &stride));
    }
    ENSURE(kernel->stages.count == 1 && !kernel->stages.items[0].loops);
}

void kernel_verify(const Kernel *kernel) {
    Arena *arena = arena_create();
    int *earliest = NEW_ARRAY(arena, int, kernel->instrs.count);
    for (int id = 0; id < kernel->instrs.count; id++) {
        const Instr *instr = kernel->instrs.items[id];
        ENSURE(instr->id == id);
        earliest[id] = earliest_stage(instr, earliest);
        verify_instr(kernel, instr);
    }
    FOR_EACH (stage, kernel->stages)
        verify_stage(kernel, stage, earliest);
    if (kernel->kind == KERNEL_CONTRACTION)
        verify_contraction(kernel);
    arena_destroy(arena);
}
