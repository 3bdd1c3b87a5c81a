// The warning for a program that pins much of its work to the host.
#include "common/macros.h"
#include "passes/placement/passes.h"

enum { MAX_HOST_PERCENT = 3 };

// Roughly the arithmetic that a node takes at the default batch.
static double node_work(const Node *node, int64_t batch) {
    OpClass class = op_class(node->op);
    if (class == CLASS_LEAF || class == CLASS_VIEW)
        return 0;
    double multiplications = node_multiplications(node, batch);
    if (multiplications > 0)
        return 2 * multiplications;
    const Node *visited = class == CLASS_REDUCTION ? node->operands[0] : node;
    return (double)dim_at(shape_elements(&visited->shape), batch) * MAX(op_cost(node->op), 1);
}

// Points at the line that has the most work on the host. False if there is too little to mention.
static bool warn_in_task(const Graph *graph, const char *what, int64_t batch) {
    Map work_by_line = {0};
    double total = 0, on_host = 0, most = 0;
    Location worst = {0};
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        double work = node_work(node, batch);
        total += work;
        if (node->origin.place != PLACE_HOST || op_is_host_only(node->op))
            continue;
        on_host += work;
        const intptr_t key[] = {(intptr_t)node->origin.at.file, node->origin.at.line};
        void **slot = map_slot(graph->arena, &work_by_line, key, sizeof key);
        double *sum = *slot ? *slot : (*slot = NEW(graph->arena, double));
        // An update belongs to the `train` block, which is not where anything was pinned.
        *sum += node->origin.part == PART_UPDATE ? 0 : work;
        if (node->origin.at.file && (*sum > most || !worst.file)) {
            most = *sum;
            worst = node->origin.at;
        }
    }
    if (100 * on_host <= MAX_HOST_PERCENT * total)
        return false;

    report(SEVERITY_WARNING, worst,
           "`on cpu` keeps %.0f%% of the work of %s on the host, where a GPU must wait for it; see --dump placement",
           100 * on_host / total, what);
    return true;
}

void warn_of_host_work(const Compilation *compilation) {
    static const struct {
        DlcTask task;
        const char *what;
    } repeated[] = {
        {DLC_TASK_TRAIN, "a training step"}, {DLC_TASK_EVAL, "evaluation"}, {DLC_TASK_PREDICT, "prediction"}};
    for (int i = 0; i < COUNT_OF(repeated); i++) {
        const Graph *graph = entries_graph(&compilation->entries, repeated[i].task);
        if (graph && warn_in_task(graph, repeated[i].what, compilation->model->batch_size))
            return;
    }
}
