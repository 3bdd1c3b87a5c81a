// The weights stay states of their own, and are joined as they are read. This comes after differentiation, so each of
// the three products is merged by a rule of its own:
//
//   q = x Wq + bq,  k = x Wk + bk   =>   y = x [Wq Wk] + [bq bk];  q and k are slices of y
//   dx = dq Wq' + dk Wk'            =>   dx = [dq dk] [Wq Wk]'
//   dWq = x' dq,  dWk = x' dk       =>   dW = x' [dq dk];  dWq and dWk are slices of dW
#include "passes/projections.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/readers.h"
#include "passes/whole_axes.h"

enum {
    ALIGNED_WIDTH = 8, // so that each part starts at a multiple of 16 bytes
    MANY_ROWS = 512,   // which pay for copying weights in f32
    MOST_MEMBERS = 8,
};

typedef enum { MERGE_FORWARD, MERGE_INPUT_GRADIENT, MERGE_WEIGHT_GRADIENT } MergeKind;

// Contractions that differ only along `axis`, which counts the layers' outputs.
typedef struct {
    MergeKind kind;
    int axis, count;
    const Node *members[MOST_MEMBERS];
    int depth;    // forward: how many layers come before
    Node *merged; // once it has been made
} Merge;

// What becomes of an old node.
typedef struct {
    Merge *merge; // of which it is part number `part`; or NULL
    int part;
    bool vanishes; // a term of a sum, which another term now includes
} Fate;

typedef struct {
    const Model *model;
    const PassOptions *options;
    const Graph *graph;
    const Node **sole_readers;
    VEC(const Node *) gradients; // the backward pass's contractions
    Fate *fates;                 // by id, as is the next
    Node **map;
    Graph *into;
} Merger;

static bool same_place(const Node *a, const Node *b) {
    return a->origin.place == b->origin.place && a->origin.sharded == b->origin.sharded;
}

// ---- Layers ----

// The axis of its outputs, if the node is a forward product with a matrix of weights; or -1.
static int projection_axis(const Node *node) {
    if (node->op != OP_CONTRACT || node->origin.part != PART_FORWARD || __builtin_popcount(node->attr.axes) != 1)
        return -1;
    AxisSet outputs = shape_long_axes(&node->operands[1]->shape) & ~node->attr.axes;
    AxisSet rows = shape_long_axes(&node->operands[0]->shape) & ~node->attr.axes;
    if (__builtin_popcount(outputs) != 1 || !rows || rows >= outputs)
        return -1;
    const Node *weight = axis_below_views(node->operands[1], __builtin_ctz(outputs)).node;
    bool is_matrix = weight->op == OP_STATE && weight->shape.rank == 2 &&
                     dim_equal(shape_elements(&weight->shape), shape_elements(&node->operands[1]->shape));
    return is_matrix ? __builtin_ctz(outputs) : -1;
}

static bool is_worth_merging(const Merger *merger, const Node *layer, int axis) {
    const Node *weight = view_base(layer->operands[1]);
    if (layer->origin.place == PLACE_HOST || weight->origin.place == PLACE_HOST)
        return false;
    int64_t rows =
        dim_at(shape_extent(&layer->shape, ~BIT(axis) & shape_all_axes(&layer->shape)), merger->model->batch_size);
    bool pays = merger->options->precision != PRECISION_F32 || (rows >= MANY_ROWS && merger->gradients.count);
    return merger->options->force_fast_paths || (pays && dim_multiple(layer->shape.dims[axis]) % ALIGNED_WIDTH == 0);
}

static bool is_trained(const Merger *merger, const Node *layer) {
    return merger->model->states.items[view_base(layer->operands[1])->attr.index].trained;
}

static bool can_join(const Merger *merger, const Merge *merge, const Node *layer, int axis) {
    const Node *first = merge->members[0];
    return merge->count < MOST_MEMBERS && merge->axis == axis && first->operands[0] == layer->operands[0] &&
           first->attr.axes == layer->attr.axes && same_place(first, layer) &&
           axis_below_views(first->operands[1], axis).axis == axis_below_views(layer->operands[1], axis).axis &&
           is_trained(merger, first) == is_trained(merger, layer);
}

// The addition of the layer's bias, if nothing else reads the product; or NULL.
static const Node *biased_result(const Merger *merger, const Node *layer, int axis, const Node **bias) {
    const Node *sums = layer, *reader = merger->sole_readers[layer->id];
    if (reader && reader->op == OP_RESHAPE) {
        sums = reader;
        reader = merger->sole_readers[sums->id];
    }
    if (!reader || reader->op != OP_ADD || !same_place(reader, layer))
        return NULL;
    const Node *term = other_operand(reader, sums);
    int last = (int)term->shape.rank - 1;
    if (term->op != OP_BROADCAST || !dim_equal(term->shape.dims[last], layer->shape.dims[axis]))
        return NULL;
    *bias = axis_below_views(term, last).node;
    return (*bias)->op == OP_STATE && (*bias)->shape.rank == 1 && (*bias)->origin.place != PLACE_HOST ? reader : NULL;
}

// ---- Gradients ----

static void adopt(Merger *merger, const Merge *found) {
    Merge *merge = arena_copy(merger->graph->arena, found, sizeof *found);
    int latest = 0;
    for (int i = 0; i < merge->count; i++) {
        const Node *bias, *result = merge->kind == MERGE_FORWARD
                                        ? biased_result(merger, merge->members[i], merge->axis, &bias)
                                        : NULL;
        merger->fates[(result ? result : merge->members[i])->id] = (Fate){.merge = merge, .part = i};
        latest = MAX(latest, merge->members[i]->id);
    }
    for (int i = 0; i < merge->count && merge->kind == MERGE_INPUT_GRADIENT; i++)
        merger->fates[merge->members[i]->id].vanishes = merge->members[i]->id != latest;
}

// The whole sum of which the node is a term, where nothing else reads that term or any sum on the way.
static const Node *enclosing_sum(const Merger *merger, const Node *term) {
    for (const Node *reader; (reader = merger->sole_readers[term->id]); term = reader)
        if ((reader->op != OP_ADD && reader->op != OP_RESHAPE) || !same_place(reader, term))
            break;
    return term;
}

// A gradient's contraction that is not yet merged, and has these. A NULL operand stands for any.
static const Node *find_gradient(const Merger *merger, const Node *a, const Node *b, AxisSet axes, const Node *sum) {
    FOR_EACH (item, merger->gradients) {
        const Node *node = *item;
        if ((!a || node->operands[0] == a) && node->operands[1] == b && node->attr.axes == axes &&
            !merger->fates[node->id].merge && (!sum || enclosing_sum(merger, node) == sum))
            return node;
    }
    return NULL;
}

// Whether all members are distinct and alike, but for their size along the axis.
static bool are_alike(const Merge *merge, int operand) {
    const Node *first = merge->members[0];
    for (int i = 0; i < merge->count; i++) {
        const Node *member = merge->members[i];
        if (!member)
            return false;
        Shape own = shape_reduced(member->operands[operand]->shape, BIT(merge->axis));
        Shape wanted = shape_reduced(first->operands[operand]->shape, BIT(merge->axis));
        if (!shape_equal(&own, &wanted) || !same_place(member, first))
            return false;
        for (int j = 0; j < i; j++)
            if (merge->members[j] == member)
                return false;
    }
    return true;
}

// Whether some member needs another, so that they cannot be computed together.
static bool depend_on_each_other(const Merger *merger, const Merge *merge) {
    int first = merge->members[0]->id, last = first;
    for (int i = 0; i < merge->count; i++) {
        first = MIN(first, merge->members[i]->id);
        last = MAX(last, merge->members[i]->id);
    }
    bool *follows = NEW_ARRAY(merger->graph->arena, bool, last + 1 - first); // from a member, or is one
    for (int id = first; id <= last; id++) {
        const Node *node = merger->graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++)
            follows[id - first] |= node->operands[i]->id >= first && follows[node->operands[i]->id - first];
        for (int i = 0; i < merge->count; i++) {
            if (merge->members[i] == node && follows[id - first])
                return true;
            follows[id - first] |= merge->members[i] == node;
        }
    }
    return false;
}

static void adopt_weight_gradients(Merger *merger, const Merge *merge) {
    if (are_alike(merge, 1) && !depend_on_each_other(merger, merge))
        adopt(merger, merge);
}

static AxisSet row_axes(const Merge *layers) {
    return shape_long_axes(&layers->members[0]->shape) & ~BIT(layers->axis);
}

// The terms of the input's gradient tell which gradient belongs to which layer.
static bool merge_both_gradients(Merger *merger, const Merge *layers, const Node *first_term) {
    Merge terms = {MERGE_INPUT_GRADIENT, layers->axis, .count = layers->count}, weights = terms;
    const Node *sum = enclosing_sum(merger, first_term), *input = layers->members[0]->operands[0];
    for (int i = 0; i < layers->count; i++)
        terms.members[i] = find_gradient(merger, NULL, layers->members[i]->operands[1], BIT(layers->axis), sum);
    if (!terms.members[0] || !are_alike(&terms, 0))
        return false;
    adopt(merger, &terms);
    weights.kind = MERGE_WEIGHT_GRADIENT;
    for (int i = 0; i < layers->count; i++)
        weights.members[i] = find_gradient(merger, input, terms.members[i]->operands[0], row_axes(layers), NULL);
    if (weights.members[0])
        adopt_weight_gradients(merger, &weights);
    return true;
}

// An input that is data has no gradient, and its products in the backward pass are those for the weights.
static void merge_weight_gradients_alone(Merger *merger, const Merge *layers) {
    Merge weights = {MERGE_WEIGHT_GRADIENT, .axis = layers->axis};
    int count = 0;
    FOR_EACH (item, merger->gradients) {
        const Node *node = *item;
        if (node->operands[0] == layers->members[0]->operands[0] && node->attr.axes == row_axes(layers) &&
            shape_long_axes(&node->operands[1]->shape) == (row_axes(layers) | BIT(layers->axis)) &&
            dim_is_static(node->shape.dims[layers->axis]) && !merger->fates[node->id].merge && count++ < MOST_MEMBERS)
            weights.members[weights.count++] = node;
    }
    if (count == layers->count)
        adopt_weight_gradients(merger, &weights);
}

static void merge_layers(Merger *merger, const Merge *layers) {
    if (layers->count < 2)
        return;
    adopt(merger, layers);
    bool has_input_gradient = false;
    FOR_EACH (node, merger->gradients)
        if ((*node)->operands[1] == layers->members[0]->operands[1] && (*node)->attr.axes == BIT(layers->axis))
            has_input_gradient |= merge_both_gradients(merger, layers, *node);
    if (!has_input_gradient)
        merge_weight_gradients_alone(merger, layers);
}

// ---- Finding the layers ----

// Layers of one input are gathered until a deeper layer comes. Merging those that lie further apart, as the decoder's
// projections of an encoder's output do, would hold their results and gradients in memory for long.
static bool find_merges(Merger *merger) {
    const Graph *graph = merger->graph;
    int *depths = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    VEC(Merge) merges = {0};
    int first_open = 0;
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        for (int i = 0; i < node->operand_count; i++)
            depths[node->id] = MAX(depths[node->id], depths[node->operands[i]->id]);
        int axis = projection_axis(node);
        if (axis < 0)
            continue;
        int depth = depths[node->id]++;
        while (first_open < merges.count && merges.items[first_open].depth < depth)
            first_open++;
        if (!is_worth_merging(merger, node, axis))
            continue;
        int found = first_open;
        while (found < merges.count && !can_join(merger, &merges.items[found], node, axis))
            found++;
        if (found == merges.count)
            vec_push(graph->arena, &merges, (Merge){MERGE_FORWARD, axis, .depth = depth});
        merges.items[found].members[merges.items[found].count++] = node;
    }
    bool has_any = false;
    FOR_EACH (merge, merges) {
        merge_layers(merger, merge);
        has_any |= merge->count > 1;
    }
    return has_any;
}

// ---- Rewriting. A merged product needs nodes that come later in the old order, so each is made on demand. ----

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

static Shape without_unit_axes(const Shape *shape) {
    return shape_remove(*shape, ~shape_long_axes(shape) & shape_all_axes(shape));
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
        parts[i] = graph_reshape(into, parts[i], without_unit_axes(&parts[i]->shape));
    int last = (int)parts[0]->shape.rank - 1;
    Node *joined = graph_concat(into, parts, merge->count, last);
    return graph_reshape(into, joined, shape_with(shape, merge->axis, joined->shape.dims[last]));
}

// A layer without a bias takes zeros.
static Node *add_biases(Merger *merger, const Merge *merge, Node *sums) {
    Graph *into = merger->into;
    Node *parts[MOST_MEMBERS] = {0}, *any = NULL;
    for (int i = 0; i < merge->count; i++) {
        const Node *bias;
        if (biased_result(merger, merge->members[i], merge->axis, &bias))
            any = parts[i] = carried(merger, bias);
    }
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

// For the weights' gradient it has the members' rank, and for the layers no axes of size 1.
static Node *make_merged(Merger *merger, const Merge *merge) {
    Graph *into = merger->into;
    const Node *first = merge->members[0];
    Node *a =
        merge->kind == MERGE_INPUT_GRADIENT ? joined_gradients(merger, merge, 0) : carried(merger, first->operands[0]);
    Node *b = merge->kind == MERGE_WEIGHT_GRADIENT ? joined_gradients(merger, merge, 1) : joined_weights(merger, merge);
    into->origin = first->origin;
    Node *product = graph_contract(into, a, b, first->attr.axes);
    if (merge->kind != MERGE_FORWARD)
        return product;
    return add_biases(merger, merge, graph_reshape(into, product, without_unit_axes(&product->shape)));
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
    int axis = merge->kind == MERGE_FORWARD ? (int)merge->merged->shape.rank - 1 : merge->axis;
    merger->into->origin = old->origin;
    Node *part =
        graph_slice(merger->into, merge->merged, axis, start, 1, merge->members[fate.part]->shape.dims[merge->axis]);
    return graph_reshape(merger->into, part, old->shape);
}

static Node *carried(Merger *merger, const Node *old) {
    Node **node = &merger->map[old->id];
    if (*node)
        return *node;
    if (merger->fates[old->id].merge) {
        *node = part_of_merged(merger, old, merger->fates[old->id]);
        (*node)->name = (*node)->name ? (*node)->name : old->name;
        return *node;
    }
    for (int i = 0; i < old->operand_count; i++)
        if (merger->fates[old->operands[i]->id].vanishes)
            return *node = carried(merger, other_operand(old, old->operands[i]));
    for (int i = 0; i < old->operand_count; i++)
        carried(merger, old->operands[i]);
    return *node = graph_carry(merger->into, old, merger->map, NULL, NULL);
}

static Graph *merge_projections(const Model *model, const PassOptions *options, Graph *graph) {
    Arena *arena = graph->arena;
    Merger merger = {model, options, graph, find_sole_readers(graph),
                     .fates = NEW_ARRAY(arena, Fate, graph->nodes.count)};
    FOR_EACH (node, graph->nodes)
        if ((*node)->op == OP_CONTRACT && (*node)->origin.part == PART_BACKWARD)
            vec_push(arena, &merger.gradients, *node);
    if (!find_merges(&merger))
        return graph;
    merger.map = NEW_ARRAY(arena, Node *, graph->nodes.count);
    merger.into = graph_successor(graph);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        Fate *fate = &merger.fates[node->id];
        if (node->op == OP_RESHAPE || node->op == OP_ADD)
            fate->vanishes = merger.fates[node->operands[0]->id].vanishes &&
                             merger.fates[node->operands[node->operand_count - 1]->id].vanishes;
    }
    FOR_EACH (node, graph->nodes)
        if (!merger.fates[(*node)->id].vanishes)
            carried(&merger, *node);
    FOR_EACH (result, graph->results)
        graph_add_result(merger.into, result->role, result->index, merger.map[result->node->id]);
    graph_prune(merger.into);
    return merger.into;
}

bool pass_merge_narrow_projections(Model *model, const PassOptions *options) {
    FOR_EACH (entry, model->entries.list)
        if (options->precision != PRECISION_F32)
            entry->graph = merge_projections(model, options, entry->graph);
    return true;
}

bool pass_merge_projections(Compilation *compilation) {
    FOR_EACH (entry, compilation->entries.list)
        if (compilation->options.precision == PRECISION_F32 && compilation->target->merges_projections)
            entry->graph = merge_projections(compilation->model, &compilation->options, entry->graph);
    return true;
}
