#include "passes/projections/merges.h"

#include "common/macros.h"
#include "passes/analysis/readers.h"
#include "passes/analysis/whole_axes.h"

enum {
    ALIGNED_WIDTH = 8, // so that each part starts at a multiple of 16 bytes
    MANY_ROWS = 512,   // which pay for copying weights in f32
};

typedef struct {
    const Model *model;
    const PassOptions *options;
    const Graph *graph;
    const Node **sole_readers;
    VEC(const Node *) gradients, sums; // the backward pass's contractions, and its sums
    Fate *fates;
} Finder;

static bool same_place(const Node *a, const Node *b) {
    return origins_run_together(a->origin, b->origin);
}

// ---- Layers ----

// The axis of its outputs, if the node is a forward product with a matrix of weights; or -1.
static int projection_axis(const Node *node) {
    if (node->op != OP_CONTRACT || node->origin.part != PART_FORWARD || axes_count(node->attr.axes) != 1)
        return -1;
    AxisSet outputs = shape_long_axes(&node->operands[1]->shape) & ~node->attr.axes;
    AxisSet rows = shape_long_axes(&node->operands[0]->shape) & ~node->attr.axes;
    if (axes_count(outputs) != 1 || !rows || rows >= outputs)
        return -1;
    const Node *weight = axis_below_views(node->operands[1], axes_first(outputs)).node;
    bool is_matrix = weight->op == OP_STATE && weight->shape.rank == 2 &&
                     dim_equal(shape_elements(&weight->shape), shape_elements(&node->operands[1]->shape));
    return is_matrix ? axes_first(outputs) : -1;
}

static bool is_worth_merging(const Finder *finder, const Node *layer, int axis) {
    const Node *weight = view_base(layer->operands[1]);
    if (layer->origin.place == PLACE_HOST || weight->origin.place == PLACE_HOST)
        return false;
    int64_t rows =
        dim_at(shape_extent(&layer->shape, ~BIT(axis) & shape_all_axes(&layer->shape)), finder->model->batch_size);
    bool pays = finder->options->precision != PRECISION_F32 || (rows >= MANY_ROWS && finder->gradients.count);
    return finder->options->force_fast_paths || (pays && dim_multiple(layer->shape.dims[axis]) % ALIGNED_WIDTH == 0);
}

static bool is_trained(const Finder *finder, const Node *layer) {
    return finder->model->states.items[view_base(layer->operands[1])->attr.index].trained;
}

static bool can_join(const Finder *finder, const Merge *merge, const Node *layer, int axis) {
    const Node *first = merge->members[0];
    return merge->count < MOST_MEMBERS && merge->axis == axis && first->operands[0] == layer->operands[0] &&
           first->attr.axes == layer->attr.axes && same_place(first, layer) &&
           axis_below_views(first->operands[1], axis).axis == axis_below_views(layer->operands[1], axis).axis &&
           is_trained(finder, first) == is_trained(finder, layer);
}

// The addition of the layer's bias, if nothing else reads the product; or NULL.
static const Node *biased_result(const Finder *finder, const Node *layer, int axis, const Node **bias) {
    const Node *sums = layer, *reader = finder->sole_readers[layer->id];
    if (reader && reader->op == OP_RESHAPE) {
        sums = reader;
        reader = finder->sole_readers[sums->id];
    }
    if (!reader || reader->op != OP_ADD || !same_place(reader, layer))
        return NULL;
    const Node *term = other_operand(reader, sums);
    int last = (int)term->shape.rank - 1;
    if (term->op != OP_BROADCAST || !dim_equal(term->shape.dims[last], layer->shape.dims[axis]))
        return NULL;
    const Node *state = axis_below_views(term, last).node;
    if (state->op != OP_STATE || state->shape.rank != 1 || state->origin.place == PLACE_HOST)
        return NULL;
    *bias = state;
    return reader;
}

// ---- Gradients ----

static void adopt(Finder *finder, const Merge *found) {
    Merge *merge = arena_copy(finder->graph->arena, found, sizeof *found);
    int latest = 0;
    for (int i = 0; i < merge->count; i++) {
        const Node *result = merge->kind == MERGE_FORWARD
                                 ? biased_result(finder, merge->members[i], merge->axis, &merge->biases[i])
                                 : NULL;
        finder->fates[(result ? result : merge->members[i])->id] = (Fate){.merge = merge, .part = i};
        latest = MAX(latest, merge->members[i]->id);
    }
    for (int i = 0; i < merge->count && merge->kind == MERGE_INPUT_GRADIENT; i++)
        finder->fates[merge->members[i]->id].vanishes = merge->members[i]->id != latest;
}

// The whole sum of which the node is a term, where nothing else reads that term or any sum on the way.
static const Node *enclosing_sum(const Finder *finder, const Node *term) {
    for (const Node *reader; (reader = finder->sole_readers[term->id]); term = reader)
        if ((reader->op != OP_ADD && reader->op != OP_RESHAPE) || !same_place(reader, term))
            break;
    return term;
}

// A gradient's contraction that is not yet merged, and has these. A NULL operand stands for any.
static const Node *find_gradient(const Finder *finder, const Node *a, const Node *b, AxisSet axes, const Node *sum) {
    FOR_EACH (item, finder->gradients) {
        const Node *node = *item;
        if ((!a || node->operands[0] == a) && node->operands[1] == b && node->attr.axes == axes &&
            !finder->fates[node->id].merge && (!sum || enclosing_sum(finder, node) == sum))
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
static bool depend_on_each_other(const Finder *finder, const Merge *merge) {
    int first = merge->members[0]->id, last = first;
    for (int i = 0; i < merge->count; i++) {
        first = MIN(first, merge->members[i]->id);
        last = MAX(last, merge->members[i]->id);
    }
    bool *follows = NEW_ARRAY(finder->graph->arena, bool, last + 1 - first); // from a member, or is one
    for (int id = first; id <= last; id++) {
        const Node *node = finder->graph->nodes.items[id];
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

// Whether the sum adds up the rows of one layer's gradient, and none of the others needs it.
static bool is_bias_gradient(const Finder *finder, const Node *sum, const Merge *weights, int part) {
    const Node *terms = sum->operands[0], *gradient = weights->members[part]->operands[1];
    int last = (int)terms->shape.rank - 1;
    if (without_reshapes(terms) != without_reshapes(gradient) || !same_place(sum, weights->members[part]) ||
        (shape_long_axes(&terms->shape) & ~sum->attr.axes) != BIT(last) ||
        !dim_equal(terms->shape.dims[last], gradient->shape.dims[weights->axis]))
        return false;
    for (int i = 0; i < weights->count; i++)
        if (depend_on_each_other(finder, &(Merge){.count = 2, .members = {sum, weights->members[i]}}))
            return false;
    return true;
}

static void adopt_weight_gradients(Finder *finder, const Merge *weights) {
    if (!are_alike(weights, 1) || depend_on_each_other(finder, weights))
        return;
    adopt(finder, weights);
    Merge *biases = arena_copy(finder->graph->arena, weights, sizeof *weights);
    biases->kind = MERGE_BIAS_GRADIENT;
    FOR_EACH (sum, finder->sums)
        for (int i = 0; i < weights->count; i++)
            if (is_bias_gradient(finder, *sum, weights, i))
                finder->fates[(*sum)->id] = (Fate){.merge = biases, .part = i};
}

static AxisSet row_axes(const Merge *layers) {
    return shape_long_axes(&layers->members[0]->shape) & ~BIT(layers->axis);
}

// The terms of the input's gradient tell which gradient belongs to which layer.
static bool merge_both_gradients(Finder *finder, const Merge *layers, const Node *first_term) {
    Merge terms = {MERGE_INPUT_GRADIENT, layers->axis, .count = layers->count}, weights = terms;
    const Node *sum = enclosing_sum(finder, first_term), *input = layers->members[0]->operands[0];
    for (int i = 0; i < layers->count; i++)
        terms.members[i] = find_gradient(finder, NULL, layers->members[i]->operands[1], BIT(layers->axis), sum);
    if (!terms.members[0] || !are_alike(&terms, 0))
        return false;
    adopt(finder, &terms);
    weights.kind = MERGE_WEIGHT_GRADIENT;
    for (int i = 0; i < layers->count; i++)
        weights.members[i] = find_gradient(finder, input, terms.members[i]->operands[0], row_axes(layers), NULL);
    if (weights.members[0])
        adopt_weight_gradients(finder, &weights);
    return true;
}

// An input that is data has no gradient, and its products in the backward pass are those for the weights.
static void merge_weight_gradients_alone(Finder *finder, const Merge *layers) {
    Merge weights = {MERGE_WEIGHT_GRADIENT, .axis = layers->axis};
    int count = 0;
    FOR_EACH (item, finder->gradients) {
        const Node *node = *item;
        if (node->operands[0] == layers->members[0]->operands[0] && node->attr.axes == row_axes(layers) &&
            shape_long_axes(&node->operands[1]->shape) == (row_axes(layers) | BIT(layers->axis)) &&
            dim_is_static(node->shape.dims[layers->axis]) && !finder->fates[node->id].merge && count++ < MOST_MEMBERS)
            weights.members[weights.count++] = node;
    }
    if (count == layers->count)
        adopt_weight_gradients(finder, &weights);
}

static void merge_layers(Finder *finder, const Merge *layers) {
    if (layers->count < 2)
        return;
    adopt(finder, layers);
    bool has_input_gradient = false;
    FOR_EACH (node, finder->gradients)
        if ((*node)->operands[1] == layers->members[0]->operands[1] && (*node)->attr.axes == BIT(layers->axis))
            has_input_gradient |= merge_both_gradients(finder, layers, *node);
    if (!has_input_gradient)
        merge_weight_gradients_alone(finder, layers);
}

// ---- Finding the layers ----

// Layers of one input are gathered until a deeper layer comes. Merging those that lie further apart, as the decoder's
// projections of an encoder's output do, would hold their results and gradients in memory for long.
static bool merge_all_layers(Finder *finder) {
    const Graph *graph = finder->graph;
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
        if (!is_worth_merging(finder, node, axis))
            continue;
        int found = first_open;
        while (found < merges.count && !can_join(finder, &merges.items[found], node, axis))
            found++;
        if (found == merges.count)
            vec_push(graph->arena, &merges, (Merge){MERGE_FORWARD, axis, .depth = depth});
        merges.items[found].members[merges.items[found].count++] = node;
    }
    bool has_any = false;
    FOR_EACH (merge, merges) {
        merge_layers(finder, merge);
        has_any |= merge->count > 1;
    }
    return has_any;
}

const Fate *find_merges(const Model *model, const PassOptions *options, const Graph *graph) {
    Arena *arena = graph->arena;
    Fate *fates = NEW_ARRAY(arena, Fate, graph->nodes.count);
    Finder finder = {model, options, graph, find_sole_readers(graph), .fates = fates};
    FOR_EACH (node, graph->nodes) {
        if ((*node)->op == OP_CONTRACT && (*node)->origin.part == PART_BACKWARD)
            vec_push(arena, &finder.gradients, *node);
        if ((*node)->op == OP_SUM && (*node)->origin.part == PART_BACKWARD)
            vec_push(arena, &finder.sums, *node);
    }
    if (!merge_all_layers(&finder))
        return NULL;
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        if (node->op == OP_RESHAPE || node->op == OP_ADD)
            fates[node->id].vanishes =
                fates[node->operands[0]->id].vanishes && fates[node->operands[node->operand_count - 1]->id].vanishes;
    }
    return fates;
}
