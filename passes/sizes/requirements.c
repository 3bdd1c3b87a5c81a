// Lists what the run-time sizes must satisfy for each of the front end's graphs to make sense. Later passes and the
// kernels take all of it for granted, so the runtime checks it before a run.
//
//   x[:, 1:], for x [batch, length]    =>   length - 1 must be at least 1
//   x[:, :4]                           =>   length must be at least 4
#include "ir/scan.h"
#include "passes/sizes/passes.h"

typedef struct {
    Model *model;
    DlcTask task;
    Map listed;
} Lister;

static void list(Lister *lister, const Node *node, Dim size, Dim least) {
    Arena *arena = lister->model->arena;
    Dim slack = dim_sub(size, least);
    void **slot = map_slot(arena, &lister->listed, &slack, sizeof slack);
    if (*slot)
        return;
    const char *text = *slot =
        arena_format(arena, "%s must be at least %s", dim_text(arena, size), dim_text(arena, least));
    vec_push(arena, &lister->model->requirements, (Requirement){lister->task, slack, node->origin.at, text});
}

// Rows take no part: what cuts along them cuts every batch alike.
static Dim for_one_row(Dim size) {
    while (dim_has_rows(size))
        size = dim_div(size, dim_batch());
    return size;
}

static void require(Lister *lister, const Node *node, Dim size, Dim least) {
    size = for_one_row(size), least = for_one_row(least);
    if ((dim_is_ragged(size) || dim_is_ragged(least)) && !dim_at_most(least, size))
        list(lister, node, size, least);
}

// For SLICE and PAD: `part` takes every step-th place of `whole` from the start.
static void require_inside(Lister *lister, const Node *node, const Node *part, const Node *whole) {
    const Attributes *attr = &node->attr;
    Dim count = part->shape.dims[attr->axis];
    require(lister, node, attr->start, dim_of(0));
    if ((dim_has_rows(count) && attr->step > 1) || !dim_can_add(attr->start, count))
        return; // the front end allows only those that always fit
    Dim span = attr->step == 1 ? count : dim_plus(dim_times(count, attr->step), 1 - attr->step);
    require(lister, node, whole->shape.dims[attr->axis], dim_add(attr->start, span));
}

static uint32_t examine(Lister *lister, const Node *node) {
    uint32_t declared = dim_declared_sizes(node->attr.size) | dim_declared_sizes(node->attr.start);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        Dim size = node->shape.dims[axis];
        declared |= dim_declared_sizes(size);
        for (int i = 0; i < dim_factor_count(size); i++)
            require(lister, node, dim_factor(size, i), dim_of(1));
    }
    if (node->op == OP_SLICE)
        require_inside(lister, node, node, node->operands[0]);
    if (node->op == OP_PAD)
        require_inside(lister, node, node->operands[0], node);
    if (node_is_scan(node))
        FOR_EACH (inner, node->attr.body->graph->nodes)
            declared |= examine(lister, *inner);
    return declared;
}

bool pass_list_requirements(Model *model, const PassOptions *options) {
    (void)options;
    FOR_EACH (entry, model->entries.list) {
        if (!model->declared_sizes.count || entry->task == DLC_TASK_INIT || entry->task == DLC_TASK_RATES)
            continue;
        Lister lister = {model, entry->task, {0}};
        uint32_t used = 0;
        FOR_EACH (node, entry->graph->nodes)
            used |= examine(&lister, *node);
        FOR_EACH (declared, model->declared_sizes)
            if (used & dim_declared_sizes(declared->size))
                list(&lister, &(Node){.origin.at = declared->at}, declared->size, dim_of(1));
    }
    return true;
}
