#include "codegen/cpu/steady.h"

#include "codegen/cpu/target.h"
#include "common/abi/cpu_few_rows.h"
#include "common/abi/cpu_paired.h"
#include "common/macros.h"

enum {
    MOST_GROWTH = 2, // of what is kept, over the weights that it is made of. Anything larger is better made again.
    MOST_COPIED_BYTES = 384 << 20, // of weights that are also kept as panels. That gains only a few percent.
    MANY_ROWS = 32,
    CHANGING = -1,
};

static bool may_be_steady(const Node *node) {
    if (node->repeat || !dim_is_static(shape_elements(&node->shape)) || !dim_is_static(node->attr.start))
        return false;
    if (op_class(node->op) == CLASS_LEAF)
        return node->op == OP_STATE || node->op == OP_CONSTANT || node->op == OP_LITERAL || node->op == OP_IOTA;
    return node->op != OP_CHECK && (!op_is_opaque(node->op) || node->op == OP_CONTRACT || node->op == OP_CONCAT);
}

static double elements_of(const Node *node) {
    return (double)dim_constant(shape_elements(&node->shape));
}

// By id: the elements of the weights that a node is made of, or CHANGING if it is made of anything else that varies.
static double *weigh_nodes(const Graph *graph) {
    double *weights = NEW_ARRAY(graph->arena, double, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        bool is_steady = may_be_steady(node);
        double weight = is_steady && node->op == OP_STATE ? elements_of(node) : 0;
        for (int i = 0; i < node->operand_count; i++) {
            is_steady &= weights[node->operands[i]->id] != CHANGING;
            weight += weights[node->operands[i]->id];
        }
        weights[node->id] = is_steady ? weight : CHANGING;
    }
    return weights;
}

// Keeping what is made of a matrix in blocks would undo what they save.
static bool is_worth_skipping(const Schedule *schedule, const Launch *launch, const double *weights) {
    bool is_worth = launch->kernel->kind == KERNEL_LOOPS || launch->kernel->kind == KERNEL_CONTRACTION;
    FOR_EACH (node, launch->nodes)
        is_worth &= weights[(*node)->id] != CHANGING;
    for (int i = 0; is_worth && i < launch->kernel->arguments.count; i++) {
        const Buffer *buffer = &schedule->buffers.items[launch->bindings[i].buffer];
        const Node *node = buffer->node;
        is_worth = buffer->compact != DLC_STORAGE_INT8;
        if (launch->kernel->arguments.items[i].written)
            is_worth &= buffer->kind == DLC_BUFFER_TEMPORARY && node && weights[node->id] != CHANGING &&
                        elements_of(node) <= MOST_GROWTH * weights[node->id];
    }
    return is_worth;
}

// By buffer: whether steady launches alone write it. One that shares a buffer with any other is no longer steady.
static bool *find_steady_buffers(const Schedule *schedule, uint8_t *is_steady) {
    bool *changes = NEW_ARRAY(schedule->arena, bool, schedule->buffers.count);
    FOR_EACH (result, schedule->results)
        changes[result->buffer] = true;
    for (bool again = true; again;) {
        again = false;
        for (int number = 0; number < schedule->launches.count; number++) {
            const Launch *launch = &schedule->launches.items[number];
            for (int i = 0; i < launch->kernel->arguments.count; i++)
                if (launch->kernel->arguments.items[i].written &&
                    is_steady[number] == changes[launch->bindings[i].buffer]) {
                    is_steady[number] = false;
                    changes[launch->bindings[i].buffer] = again = true;
                }
        }
    }
    bool *steady = NEW_ARRAY(schedule->arena, bool, schedule->buffers.count);
    for (int i = 0; i < schedule->buffers.count; i++)
        steady[i] = !changes[i] && schedule->buffers.items[i].kind == DLC_BUFFER_TEMPORARY;
    return steady;
}

static int count_loads(const Kernel *kernel, int argument) {
    int count = 0;
    FOR_EACH (instr, kernel->instrs)
        count += (*instr)->kind == INSTR_LOAD && (*instr)->argument == argument;
    return count;
}

// Otherwise the next run may read another part of the buffer.
static bool is_static(Poly offset) {
    for (int i = 0; i < poly_term_count(&offset); i++)
        if (!dim_is_static(poly_term(&offset, i)))
            return false;
    return true;
}

// The room for all of `b` in the form that the tiles read, or 0 if that cannot be kept.
static int64_t packed_bytes(const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    const Method *method = contraction->node->attr.method;
    if (count_loads(kernel, contraction->b->argument) > 1)
        return 0;
    if (method)
        return method == &winograd_forward && runs_by_winograd(kernel) ? winograd_kept_bytes(contraction->node) : 0;
    if (kernel_matrix_loops(kernel) || !contraction->column ||
        !dim_is_static(kernel_points(kernel, contraction->column | contraction->depth)))
        return 0;
    int64_t columns = ROUND_UP(dim_constant(kernel_points(kernel, contraction->column)), LINE_FLOATS);
    int64_t depth = dim_constant(kernel_points(kernel, contraction->depth));
    int64_t notes = CEIL_DIV(depth, PAIRED_MOST_DEPTH) * column_note_floats(columns); // should they be balanced
    return (columns * depth + notes) * (int64_t)sizeof(float);
}

// Those of a launch's `b`, if it may keep them.
static int64_t panel_bytes(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->kind != KERNEL_CONTRACTION || launch->repeat)
        return 0;
    int b = kernel->contraction.b->argument;
    return is_static(launch->bindings[b].offset) && !kernel->arguments.items[b].written ? packed_bytes(kernel) : 0;
}

// Then the launch never reads `b` as it lies, so its panels can take the place of a steady buffer.
static bool always_packs(const Kernel *kernel) {
    return kernel->contraction.node->attr.method ||
           dim_multiple(kernel_points(kernel, kernel->contraction.rows)) > CPU_FEW_ROWS;
}

// The panels of a weight are a second copy of it, which only work that outweighs reading it repays. Where the rows
// vary, runs that would not pack the weight stay as they are: without room for its panels they would be slower.
static int64_t rows_that_repay(const Kernel *kernel) {
    return dim_multiple(kernel_points(kernel, kernel->contraction.rows)) >= MANY_ROWS ? MANY_ROWS
                                                                                      : CPU_MOST_TURNED_ROWS + 1;
}

static int64_t copied_bytes(const Schedule *schedule, const Launch *launch) {
    if (!panel_bytes(launch))
        return 0;
    const Contraction *contraction = &launch->kernel->contraction;
    bool is_weight =
        schedule->buffers.items[launch->bindings[contraction->b->argument].buffer].kind == DLC_BUFFER_STATE;
    bool may_have_many_rows = dim_at(kernel_points(launch->kernel, contraction->rows), 1) >= MANY_ROWS;
    return is_weight && may_have_many_rows ? panel_bytes(launch) : 0;
}

// A vector load may reach past the end.
static void keep(DlcSteady *steady, int64_t *offset, int64_t bytes) {
    if (*offset != DLC_NOT_KEPT)
        return;
    *offset = steady->bytes;
    steady->bytes += ROUND_UP(bytes, DLC_ALIGNMENT) + DLC_ALIGNMENT;
}

static int64_t *none_kept(Arena *arena, int count) {
    int64_t *offsets = NEW_ARRAY(arena, int64_t, count);
    for (int i = 0; i < count; i++)
        offsets[i] = DLC_NOT_KEPT;
    return offsets;
}

static void copy_weights(const Schedule *schedule, const uint8_t *skipped, DlcSteady *steady, int64_t *panels) {
    int64_t *fewest_rows = NEW_ARRAY(schedule->arena, int64_t, schedule->launches.count);
    int64_t total = 0, before = steady->bytes;
    for (int number = 0; number < schedule->launches.count; number++)
        total += skipped[number] ? 0 : copied_bytes(schedule, &schedule->launches.items[number]);
    for (int number = 0; number < schedule->launches.count && total <= MOST_COPIED_BYTES; number++) {
        const Launch *launch = &schedule->launches.items[number];
        if (skipped[number] || !copied_bytes(schedule, launch))
            continue;
        keep(steady, &panels[number], copied_bytes(schedule, launch));
        fewest_rows[number] = rows_that_repay(launch->kernel);
    }
    steady->copied_bytes = steady->bytes - before;
    steady->fewest_rows = fewest_rows;
}

DlcSteady find_steady_work(const Schedule *schedule) {
    Arena *arena = schedule->arena;
    uint8_t *skipped = NEW_ARRAY(arena, uint8_t, schedule->launches.count);
    int64_t *buffers = none_kept(arena, schedule->buffers.count), *panels = none_kept(arena, schedule->launches.count);
    int64_t marks = ROUND_UP(schedule->launches.count, DLC_ALIGNMENT);
    DlcSteady steady = {.bytes = marks, .skipped = skipped, .buffers = buffers, .panels = panels};
    const double *weights = weigh_nodes(schedule->entry->graph);
    for (int number = 0; number < schedule->launches.count; number++)
        skipped[number] = is_worth_skipping(schedule, &schedule->launches.items[number], weights);
    const bool *is_steady = find_steady_buffers(schedule, skipped);
    for (int number = 0; number < schedule->launches.count; number++) {
        const Launch *launch = &schedule->launches.items[number];
        const Kernel *kernel = launch->kernel;
        for (int i = 0; i < kernel->arguments.count && !skipped[number]; i++) {
            int buffer = launch->bindings[i].buffer;
            if (!is_steady[buffer])
                continue;
            if (panel_bytes(launch) && kernel->contraction.b->argument == i && always_packs(kernel))
                keep(&steady, &panels[number], panel_bytes(launch));
            else
                keep(&steady, &buffers[buffer], dim_constant(schedule->buffers.items[buffer].bytes));
        }
    }
    copy_weights(schedule, skipped, &steady, panels);
    return steady.bytes > marks ? steady : (DlcSteady){0};
}
