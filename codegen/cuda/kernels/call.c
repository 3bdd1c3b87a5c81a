#include "codegen/cuda/kernels/call.h"

#include "common/macros.h"

int innermost(LoopSet loops) {
    return loops ? MAX_LOOPS - 1 - __builtin_clz(loops) : NO_LOOP;
}

int64_t likely_points(const Call *call, LoopSet loops) {
    return dim_at(kernel_points(call->kernel, loops), call->batch);
}

bool *stage_instrs(const Call *call, int stage) {
    const Kernel *kernel = call->kernel;
    bool *needed = NEW_ARRAY(call->arena, bool, kernel->instrs.count);
    FOR_EACH (effect, kernel->stages.items[stage].effects)
        needed[(*effect)->id] = true;
    for (int id = kernel->instrs.count - 1; id >= 0; id--) {
        const Instr *instr = kernel->instrs.items[id];
        bool is_held = (instr->kind == INSTR_REDUCE || instr->kind == INSTR_KEEP) && instr->stage != stage;
        for (int i = 0; needed[id] && !is_held && i < instr_input_count(instr); i++)
            needed[instr_input(instr, i)->id] = true;
    }
    return needed;
}

bool is_access(const Instr *instr) {
    return instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE;
}

bool is_combining_store(const Instr *instr) {
    return instr->kind == INSTR_STORE && (instr->op == OP_ADD || instr->op == OP_MAXIMUM);
}

bool moves_by(const Index *index, int loop, int64_t elements) {
    Dim stride;
    return loop != NO_LOOP && index_stride(index, loop, &stride) &&
           (dim_is(stride, elements) || dim_is(stride, -elements));
}

bool poly_is_multiple(Poly poly, int64_t count) {
    for (int i = 0; i < poly_term_count(&poly); i++)
        if (dim_multiple(poly_term(&poly, i)) % count)
            return false;
    return true;
}
