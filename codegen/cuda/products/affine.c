#include "codegen/cuda/products/affine.h"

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

// A value that depends only on the source's counters, in the kernel that has those of `order`.
static Instr *carry_over(Arena *arena, Kernel *kernel, const LoopOrder *order, const Instr *value) {
    for (int loop = 0; loop < order->count && value->kind == INSTR_LOOP; loop++)
        if (order->loops[loop] == value->loop)
            return kernel->instrs.items[loop];
    ENSURE(value->kind == INSTR_CONSTANT || value->kind == INSTR_INDEX || value->kind == INSTR_SCALAR);
    Instr instr = *value;
    instr.index.terms = NEW_ARRAY(arena, Term, value->index.term_count);
    for (int i = 0; i < value->index.term_count; i++) {
        Term term = value->index.terms[i];
        instr.index.terms[i] = (Term){term.coefficient, carry_over(arena, kernel, order, term.atom)};
    }
    for (int i = 0; i < COUNT_OF(instr.operands) && instr.operands[i]; i++)
        instr.operands[i] = carry_over(arena, kernel, order, value->operands[i]);
    instr.loops = 0;
    for (int i = 0; i < instr_input_count(&instr); i++)
        instr.loops |= instr_input(&instr, i)->loops;
    return add(arena, kernel, instr);
}

// The kernel's first instructions are its loops' counters.
static Instr *add_access(Arena *arena, Kernel *kernel, const LoopOrder *order, const Affine *access, Instr instr) {
    instr.type = access->type;
    instr.index = (Index){access->offset, 0, NEW_ARRAY(arena, Term, order->count)};
    for (int loop = 0; loop < order->count; loop++) {
        Dim stride = access->strides[order->loops[loop]];
        if (dim_is(stride, 0))
            continue;
        instr.index.terms[instr.index.term_count++] = (Term){stride, kernel->instrs.items[loop]};
        instr.loops |= BIT(loop);
    }
    if (access->guard) {
        instr.guard = carry_over(arena, kernel, order, access->guard);
        instr.loops |= instr.guard->loops;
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
        vec_push(arena, &kernel->arguments,
                 (Argument){accesses[i].type, .read = i != written, .written = i == written});
    Instr *load =
        add_access(arena, kernel, order, &accesses[1 - written], (Instr){.kind = INSTR_LOAD, .argument = 1 - written});
    Type type = accesses[written].type;
    Instr cast = {.kind = INSTR_SCALAR, .type = type, .op = OP_CAST, .operands = {load}, .loops = load->loops};
    Instr *value = type == load->type ? load : add(arena, kernel, cast);
    Instr *store = add_access(arena, kernel, order, &accesses[written],
                              (Instr){.kind = INSTR_STORE, .op = OP_COPY, .operands = {value}, .argument = written});
    Stage stage = {0};
    vec_push(arena, &stage.effects, store);
    vec_push(arena, &kernel->stages, stage);
    return kernel;
}
