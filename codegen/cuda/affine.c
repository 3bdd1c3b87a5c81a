#include "codegen/cuda/affine.h"

#include "common/macros.h"

void order_append(LoopOrder *order, const LoopOrder *more) {
    for (int i = 0; i < more->count; i++)
        order->loops[order->count++] = more->loops[i];
}

static Instr *add(Arena *arena, Kernel *kernel, Instr instr) {
    instr.id = kernel->instrs.count;
    Instr *added = arena_copy(arena, &instr, sizeof instr);
    vec_push(arena, &kernel->instrs, added);
    return added;
}

// The kernel's first instructions are its loops' counters.
static Instr *add_access(Arena *arena, Kernel *kernel, const LoopOrder *order, const Affine *access, Instr instr) {
    instr.type = TYPE_F32;
    instr.index = (Index){access->offset, 0, NEW_ARRAY(arena, Term, order->count)};
    for (int loop = 0; loop < order->count; loop++) {
        Dim stride = access->strides[order->loops[loop]];
        if (dim_is(stride, 0))
            continue;
        instr.index.terms[instr.index.term_count++] = (Term){stride, kernel->instrs.items[loop]};
        instr.loops |= BIT(loop);
    }
    return add(arena, kernel, instr);
}

Kernel *affine_copy(Arena *arena, const Kernel *source, const LoopOrder *order, const Affine accesses[2], int written) {
    Kernel *kernel = NEW(arena, Kernel);
    kernel->loop_count = order->count;
    for (int loop = 0; loop < order->count; loop++) {
        kernel->extents[loop] = source->extents[order->loops[loop]];
        kernel->parallel |= BIT(loop);
        add(arena, kernel, (Instr){.kind = INSTR_LOOP, .type = TYPE_I64, .loop = loop, .loops = BIT(loop)});
    }
    for (int i = 0; i < 2; i++)
        vec_push(arena, &kernel->arguments, (Argument){TYPE_F32, i != written, i == written});
    Instr *load =
        add_access(arena, kernel, order, &accesses[1 - written], (Instr){.kind = INSTR_LOAD, .argument = 1 - written});
    Instr *store = add_access(arena, kernel, order, &accesses[written],
                              (Instr){.kind = INSTR_STORE, .op = OP_COPY, .operands = {load}, .argument = written});
    Stage stage = {0};
    vec_push(arena, &stage.effects, store);
    vec_push(arena, &kernel->stages, stage);
    return kernel;
}
