#include "ir/bundle.h"

// The bundle's argument that is the same as this one of the launch, or -1.
static int find_argument(const BundleBuilder *builder, const Launch *launch, int argument) {
    Binding binding = launch->bindings[argument];
    for (int i = 0; i < builder->bindings.count; i++)
        if (builder->bindings.items[i].buffer == binding.buffer &&
            builder->arguments.items[i].type == launch->kernel->arguments.items[argument].type &&
            poly_is_zero(poly_sub(builder->bindings.items[i].offset, binding.offset)))
            return i;
    return -1;
}

static int new_instructions(const BundleBuilder *builder, const Kernel *kernel) {
    FOR_EACH (part, builder->parts)
        if (part->kernel == kernel)
            return 0;
    return kernel->instrs.count;
}

static void add_piece_sizes(PieceSizes *sizes, Dim dim) {
    for (int i = 0; i < dim_factor_count(dim) && sizes->count <= MOST_PIECE_SIZES; i++) {
        Dim factor = dim_factor(dim, i);
        bool is_new = !dim_declared_sizes(factor);
        for (int known = 0; known < sizes->count; known++)
            is_new &= !dim_equal(sizes->items[known], factor);
        if (is_new && sizes->count < MOST_PIECE_SIZES)
            sizes->items[sizes->count] = factor;
        sizes->count += is_new;
    }
}

static PieceSizes with_piece_sizes(PieceSizes sizes, const Kernel *kernel) {
    for (int loop = 0; loop < kernel->loop_count; loop++)
        add_piece_sizes(&sizes, kernel->extents[loop]);
    FOR_EACH (instr, kernel->instrs) {
        const Index *index = &(*instr)->index;
        for (int i = 0; i < poly_term_count(&index->constant); i++)
            add_piece_sizes(&sizes, poly_term(&index->constant, i));
        for (int i = 0; i < index->term_count; i++)
            add_piece_sizes(&sizes, index->terms[i].coefficient);
    }
    return sizes;
}

bool bundle_has_room(const BundleBuilder *builder, const Launch *launch, int most_arguments, int most_instructions) {
    return !builder->members.count ||
           (builder->arguments.count + launch->kernel->arguments.count <= most_arguments &&
            builder->instructions + new_instructions(builder, launch->kernel) <= most_instructions &&
            with_piece_sizes(builder->pieces, launch->kernel).count <= MOST_PIECE_SIZES);
}

void bundle_add(BundleBuilder *builder, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    int *arguments = NEW_ARRAY(builder->arena, int, kernel->arguments.count);
    for (int i = 0; i < kernel->arguments.count; i++) {
        Argument argument = kernel->arguments.items[i];
        arguments[i] = find_argument(builder, launch, i);
        if (arguments[i] < 0) {
            arguments[i] = builder->arguments.count;
            vec_push(builder->arena, &builder->arguments, argument);
            vec_push(builder->arena, &builder->bindings, launch->bindings[i]);
        }
        builder->arguments.items[arguments[i]].read |= argument.read;
        builder->arguments.items[arguments[i]].written |= argument.written;
    }
    builder->instructions += new_instructions(builder, kernel);
    builder->pieces = with_piece_sizes(builder->pieces, kernel);
    vec_push(builder->arena, &builder->parts, (BundledKernel){launch->kernel, arguments});
    vec_push(builder->arena, &builder->members, launch);
}

static Launch join_members(const BundleBuilder *builder, int id) {
    Arena *arena = builder->arena;
    const Launch *first = builder->members.items[0];
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){.id = id, .kind = KERNEL_BUNDLE};
    FOR_EACH (argument, builder->arguments)
        vec_push(arena, &kernel->arguments, *argument);
    FOR_EACH (part, builder->parts)
        vec_push(arena, &kernel->parts, *part);
    Launch bundle = {.kernel = kernel,
                     .bindings = builder->bindings.items,
                     .place = first->place,
                     .whole = first->whole,
                     .repeat = first->repeat};
    FOR_EACH (member, builder->members)
        FOR_EACH (node, (*member)->nodes)
            vec_push(arena, &bundle.nodes, *node);
    return bundle;
}

Launch bundle_finish(BundleBuilder *builder, int id) {
    Launch launch = builder->members.count == 1 ? *builder->members.items[0] : join_members(builder, id);
    *builder = (BundleBuilder){.arena = builder->arena};
    return launch;
}

Launch bundle_member(Arena *arena, const Launch *bundle, int number) {
    BundledKernel part = bundle->kernel->parts.items[number];
    Binding *bindings = NEW_ARRAY(arena, Binding, part.kernel->arguments.count);
    for (int i = 0; i < part.kernel->arguments.count; i++)
        bindings[i] = bundle->bindings[part.arguments[i]];
    return (Launch){.kernel = part.kernel,
                    .bindings = bindings,
                    .place = bundle->place,
                    .whole = bundle->whole,
                    .repeat = bundle->repeat};
}
