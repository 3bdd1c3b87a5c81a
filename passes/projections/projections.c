// The weights stay states of their own, and are joined as they are read. This comes after differentiation, so each of
// these is merged by a rule of its own:
//
//   q = x Wq + bq,  k = x Wk + bk   =>   y = x [Wq Wk] + [bq bk];  q and k are slices of y
//   dx = dq Wq' + dk Wk'            =>   dx = [dq dk] [Wq Wk]'
//   dWq = x' dq,  dWk = x' dk       =>   dW = x' [dq dk];  dWq and dWk are slices of dW
//   dbq = sum(dq), dbk = sum(dk)    =>   db = sum([dq dk]), so that nothing else reads dq and dk
#include "passes/projections/passes.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/whole_axes.h"
#include "passes/projections/merges.h"

typedef struct {
    const PassOptions *options;
    const Fate *fates; // by old id, as is the next
    Node **map;
    Graph *into;
} Merger;

// A merged product needs nodes that come later in the old order, so each is made on demand.
static Node *carried(Merger *merger, const Node *old);

static Node *joined_weights(Merger *merger, const Merge *merge) {
    Graph *into = merger->into;
    const Node *view = merge->members[0]->operands[1];
    NodeAxis base = axis_below_views(view, merge->axis);
    Node *parts[MOST_MEMBERS] = {0};
    for (int i = 0; i < merge->count; i++)
        parts[i] = carried(merger, view_base(merge->members[i]->operands[1]));
    into->origin = merge->members[0]->origin;
    into->origin.sharded = base.node->origin.sharded;
    Node joined = *graph_concat(into, parts, merge->count, base.axis);
    // A copy in f32 is made again for the backward pass, rather than kept.
    joined.attr.version = merge->kind != MERGE_FORWARD && merger->options->precision == PRECISION_F32;
    return views_on_resized(into, view, merge->axis, graph_add(into, &joined));
}

// The axis is the last long one of each.
static Node *joined_gradients(Merger *merger, const Merge *merge, int operand) {
    Graph *into = merger->into;
    Node *parts[MOST_MEMBERS] = {0};
    for (int i = 0; i < merge->count; i++)
        parts[i] = carried(merger, merge->members[i]->operands[operand]);
    into->origin = merge->members[0]->origin;
    Shape shape = parts[0]->shape;
    for (int i = 0; i < merge->count; i++)
        parts[i] = graph_reshape(into, parts[i], shape_squeezed(parts[i]->shape));
    int last = (int)parts[0]->shape.rank - 1;
    Node *joined = graph_concat(into, parts, merge->count, last);
    return graph_reshape(into, joined, shape_with(shape, merge->axis, joined->shape.dims[last]));
}

// A layer without a bias takes zeros.
static Node *add_biases(Merger *merger, const Merge *merge, Node *sums) {
    Graph *into = merger->into;
    Node *parts[MOST_MEMBERS] = {0}, *any = NULL;
    for (int i = 0; i < merge->count; i++)
        if (merge->biases[i])
            any = parts[i] = carried(merger, merge->biases[i]);
    if (!any)
        return sums;
    into->origin = sums->origin;
    into->origin.sharded = any->origin.sharded;
    for (int i = 0; i < merge->count; i++)
        if (!parts[i])
            parts[i] = graph_constant(into, any->type, SHAPE(merge->members[i]->shape.dims[merge->axis]), 0);
    Node *biases = graph_concat(into, parts, merge->count, 0);
    into->origin = sums->origin;
    return graph_binary(into, OP_ADD, sums, biases);
}

static Node *sum_joined_gradients(Merger *merger, const Merge *merge) {
    Node *joined = joined_gradients(merger, merge, 1);
    joined = graph_reshape(merger->into, joined, shape_squeezed(joined->shape));
    return graph_reduce(merger->into, OP_SUM, joined, axes_before(joined->shape.rank - 1));
}

// For the weights' gradient it has the members' rank. For the layers and the biases, the outputs are its last axis.
static Node *make_merged(Merger *merger, const Merge *merge) {
    Graph *into = merger->into;
    const Node *first = merge->members[0];
    if (merge->kind == MERGE_BIAS_GRADIENT)
        return sum_joined_gradients(merger, merge);
    Node *a =
        merge->kind == MERGE_INPUT_GRADIENT ? joined_gradients(merger, merge, 0) : carried(merger, first->operands[0]);
    Node *b = merge->kind == MERGE_WEIGHT_GRADIENT ? joined_gradients(merger, merge, 1) : joined_weights(merger, merge);
    into->origin = first->origin;
    Node *product = graph_contract(into, a, b, first->attr.axes);
    if (merge->kind != MERGE_FORWARD)
        return product;
    return add_biases(merger, merge, graph_reshape(into, product, shape_squeezed(product->shape)));
}

static Node *part_of_merged(Merger *merger, const Node *old, Fate fate) {
    Merge *merge = fate.merge;
    if (!merge->merged)
        merge->merged = make_merged(merger, merge);
    if (merge->kind == MERGE_INPUT_GRADIENT)
        return merge->merged;
    Dim start = dim_of(0);
    for (int i = 0; i < fate.part; i++)
        start = dim_add(start, merge->members[i]->shape.dims[merge->axis]);
    int axis = merge->kind == MERGE_WEIGHT_GRADIENT ? merge->axis : (int)merge->merged->shape.rank - 1;
    merger->into->origin = old->origin;
    Node *part =
        graph_slice(merger->into, merge->merged, axis, start, 1, merge->members[fate.part]->shape.dims[merge->axis]);
    return graph_reshape(merger->into, part, old->shape);
}

static Node *carried(Merger *merger, const Node *old) {
    Node **node = &merger->map[old->id];
    if (*node)
        return *node;
    if (merger->fates[old->id].merge)
        return *node = node_inherit_name(part_of_merged(merger, old, merger->fates[old->id]), old);
    for (int i = 0; i < old->operand_count; i++)
        if (merger->fates[old->operands[i]->id].vanishes)
            return *node = carried(merger, other_operand(old, old->operands[i]));
    for (int i = 0; i < old->operand_count; i++)
        carried(merger, old->operands[i]);
    return *node = graph_carry(merger->into, old, merger->map, NULL, NULL);
}

static Graph *merge_projections(const Model *model, const PassOptions *options, Graph *graph) {
    const Fate *fates = find_merges(model, options, graph);
    if (!fates)
        return graph;
    Merger merger = {options, fates, NEW_ARRAY(graph->arena, Node *, graph->nodes.count), graph_successor(graph)};
    FOR_EACH (node, graph->nodes)
        if (!merger.fates[(*node)->id].vanishes)
            carried(&merger, *node);
    return graph_carry_results(merger.into, graph, merger.map);
}

// Joined weights are kept for the backward pass, which would leave sharded ones whole on every rank. For one token,
// joining them would take longer than the products.
static bool may_join_weights(const PassOptions *options, const Entry *entry) {
    return options->sharding != DLC_SHARD_WEIGHTS && entry->task != DLC_TASK_GENERATE;
}

bool pass_merge_narrow_projections(Model *model, const PassOptions *options) {
    FOR_EACH (entry, model->entries.list)
        if (options->precision != PRECISION_F32 && may_join_weights(options, entry))
            entry->graph = merge_projections(model, options, entry->graph);
    return true;
}

bool pass_merge_projections(Compilation *compilation) {
    FOR_EACH (entry, compilation->entries.list)
        if (compilation->options.precision == PRECISION_F32 && compilation->target->merges_projections &&
            may_join_weights(&compilation->options, entry))
            entry->graph = merge_projections(compilation->model, &compilation->options, entry->graph);
    return true;
}
