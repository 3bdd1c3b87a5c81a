#include "codegen/cpu/steady.h"

#include "codegen/cpu/target.h"
#include "common/abi/cpu_few_rows.h"
#include "common/abi/cpu_paired.h"
#include "common/macros.h"

enum {
    MOST_GROWTH = 2, // of what is kept, over the weights that it is made of. Anything larger is better made again.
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

// The room for all of `b` in the form that the tiles read, or 0 if the contraction may read it as it lies.
static int64_t packed_bytes(const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    const Method *method = contraction->node->attr.method;
    if (count_loads(kernel, contraction->b->argument) > 1)
        return 0;
    if (method)
        return method == &winograd_forward && runs_by_winograd(kernel) ? method->workspace_bytes(contraction->node) : 0;
    bool is_one_matrix = kernel->parallel == (contraction->rows | contraction->column);
    if (!is_one_matrix || !contraction->column ||
        dim_multiple(kernel_points(kernel, contraction->rows)) <= CPU_FEW_ROWS ||
        !dim_is_static(kernel_points(kernel, contraction->column | contraction->depth)))
        return 0;
    int64_t columns = ROUND_UP(dim_constant(kernel_points(kernel, contraction->column)), LINE_FLOATS);
    int64_t depth = dim_constant(kernel_points(kernel, contraction->depth));
    int64_t steps_for_notes = CEIL_DIV(depth, PAIRED_MOST_DEPTH); // should they be balanced
    return columns * (depth + steps_for_notes) * (int64_t)sizeof(float);
}

// Panels of a weight that is read as it lies are a second copy of it, which only work that outweighs reading it repays.
static bool has_many_rows(const Kernel *kernel) {
    return dim_multiple(kernel_points(kernel, kernel->contraction.rows)) >= MANY_ROWS;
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

DlcSteady find_steady_work(const Schedule *schedule) {
    Arena *arena = schedule->arena;
    uint8_t *skipped = NEW_ARRAY(arena, uint8_t, schedule->launches.count);
    int64_t *buffers = none_kept(arena, schedule->buffers.count), *panels = none_kept(arena, schedule->launches.count);
    DlcSteady steady = {0, skipped, buffers, panels};
    const double *weights = weigh_nodes(schedule->entry->graph);
    for (int number = 0; number < schedule->launches.count; number++)
        skipped[number] = is_worth_skipping(schedule, &schedule->launches.items[number], weights);
    const bool *is_steady = find_steady_buffers(schedule, skipped);
    for (int number = 0; number < schedule->launches.count; number++) {
        const Launch *launch = &schedule->launches.items[number];
        const Kernel *kernel = launch->kernel;
        for (int i = 0; i < kernel->arguments.count && !skipped[number]; i++) {
            int buffer = launch->bindings[i].buffer;
            const Buffer *declared = &schedule->buffers.items[buffer];
            bool is_weight = declared->kind == DLC_BUFFER_STATE && !kernel->arguments.items[i].written;
            bool is_b = kernel->kind == KERNEL_CONTRACTION && kernel->contraction.b->argument == i && !launch->repeat;
            bool can_pack = is_b && is_static(launch->bindings[i].offset) && packed_bytes(kernel);
            if (can_pack && (is_steady[buffer] || (is_weight && has_many_rows(kernel))))
                keep(&steady, &panels[number], packed_bytes(kernel));
            else if (is_steady[buffer])
                keep(&steady, &buffers[buffer], dim_constant(declared->bytes));
        }
    }
    return steady;
}
