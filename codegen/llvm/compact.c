// Gives a launch that reads a matrix of weights its second kernel: see common/abi/storage.h.
#include "codegen/llvm/internal.h"
#include "common/macros.h"

static bool is_whole_blocks(Poly elements) {
    for (int i = 0; i < poly_term_count(&elements); i++)
        if (dim_multiple(poly_term(&elements, i)) % DLC_BLOCK_ELEMENTS)
            return false;
    return true;
}

// Whether the loop is the last of the contraction's rows, columns or depth.
static bool is_innermost(const Contraction *contraction, int loop) {
    return contraction->rows >> loop == 1 || contraction->column >> loop == 1 || contraction->depth >> loop == 1;
}

// A contraction loads whole vectors, and none of them may straddle two blocks.
static bool keeps_to_blocks(const Kernel *kernel, const Instr *load, Poly offset) {
    bool keeps = is_whole_blocks(poly_add(offset, load->index.constant));
    FOR_BITS (loop, load->loops) {
        Dim stride;
        ENSURE(index_stride(&load->index, loop, &stride));
        bool is_along = dim_is(stride, 1) && is_innermost(&kernel->contraction, loop);
        keeps &= is_whole_blocks(poly_of(is_along ? kernel->extents[loop] : stride));
    }
    return keeps;
}

// Only one operand may read the argument, since the epilogue serves both kernels.
static bool suits_contraction(const Launch *launch, int argument, DlcStorage storage) {
    const Kernel *kernel = launch->kernel;
    const Contraction *contraction = &kernel->contraction;
    const Instr *operand = contraction->a->argument == argument ? contraction->a : contraction->b;
    if (contraction->node->attr.method || operand->argument != argument ||
        contraction->a->argument == contraction->b->argument)
        return false;
    FOR_EACH (instr, kernel->instrs) {
        if ((*instr)->kind == INSTR_LOAD && (*instr)->argument == argument && *instr != operand)
            return false;
        for (int i = 0; i < instr_input_count(*instr); i++)
            if (instr_input(*instr, i) == operand)
                return false;
    }
    return storage != DLC_STORAGE_INT8 || keeps_to_blocks(kernel, operand, launch->bindings[argument].offset);
}

static const Buffer *buffer_of(const Schedule *schedule, const Launch *launch, int argument) {
    return &schedule->buffers.items[launch->bindings[argument].buffer];
}

// The largest that can be compact, or -1.
static int choose_argument(const Schedule *schedule, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->kind != KERNEL_LOOPS && kernel->kind != KERNEL_CONTRACTION)
        return -1;
    int chosen = -1;
    for (int i = 0; i < kernel->arguments.count; i++) {
        const Buffer *buffer = buffer_of(schedule, launch, i);
        if (!buffer->compact || kernel->arguments.items[i].written ||
            (kernel->kind == KERNEL_CONTRACTION && !suits_contraction(launch, i, buffer->compact)))
            continue;
        if (chosen < 0 || dim_constant(buffer->bytes) > dim_constant(buffer_of(schedule, launch, chosen)->bytes))
            chosen = i;
    }
    return chosen;
}

static const void *emit_variant(CpuModule *module, const Kernel *kernel, int argument, DlcStorage storage,
                                const char *name) {
    Kernel variant = *kernel;
    variant.arguments.items =
        arena_copy(module->arena, kernel->arguments.items, (size_t)kernel->arguments.count * sizeof(Argument));
    variant.arguments.items[argument].storage = storage;
    name = arena_format(module->arena, "%s.%s", name, storage == DLC_STORAGE_INT8 ? "int8" : "bf16");
    return (kernel->kind == KERNEL_LOOPS ? emit_loops_kernel : emit_contraction_kernel)(module, &variant, name);
}

DlcCompactLaunch describe_compact_launch(CpuModule *module, const Schedule *schedule, const Launch *launch,
                                         const char *name) {
    int argument = choose_argument(schedule, launch);
    if (argument < 0)
        return (DlcCompactLaunch){0};
    const Buffer *buffer = buffer_of(schedule, launch, argument);
    int64_t key[] = {launch->kernel->id, argument, buffer->compact};
    void **known = map_slot(module->arena, &module->compact_kernels, key, sizeof key);
    if (!*known)
        *known = (void *)emit_variant(module, launch->kernel, argument, buffer->compact, name);
    return (DlcCompactLaunch){*known, argument, buffer->index};
}
