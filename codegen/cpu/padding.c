// Tells the products whose padding the runtime will skip, so that it can price rows of unlike length in one run.
#include "codegen/cpu/target.h"
#include "common/abi/cpu_abi.h"

// As passes/shaping/dead_rows.c leaves an operand: `where(mask, x, 0)`, with a mask that repeats along each row.
static bool has_masked_rows(const Node *operand) {
    const Node *node = view_base(operand);
    while (node->op == OP_COPY || node->op == OP_CAST)
        node = view_base(node->operands[0]);
    return node->op == OP_SELECT && node->operands[0]->op == OP_BROADCAST && node_is_number(node->operands[2], 0);
}

bool skips_padding(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->kind != KERNEL_CONTRACTION)
        return false;
    const Contraction *contraction = &kernel->contraction;
    Dim for_each_row = kernel_points(kernel, contraction->column | contraction->depth);
    if (!dim_is_static(for_each_row) || dim_constant(for_each_row) < CPU_FEWEST_SAVED)
        return false;
    FOR_EACH (node, launch->nodes)
        if ((*node)->op == OP_CONTRACT)
            return has_masked_rows((*node)->operands[contraction->swapped]);
    return false;
}
