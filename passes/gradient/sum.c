#include "passes/gradient/sum.h"

#include "common/macros.h"
#include "ir/build.h"

#include <stdlib.h>

enum {
    MIN_MERGED_PRODUCTS = 3,
    MAX_MERGED_DEPTH = 2048, // a product with a longer sum already runs at full speed, and copying it gains nothing
};

static void add_now(Graph *graph, GradientSum *sum, Node *term) {
    sum->total = sum->total ? graph_binary(graph, OP_ADD, sum->total, term) : term;
}

// Whether the term is a weight's gradient from a few rows, as at one time step.
static bool is_shallow_product(const Node *term, int64_t batch_size) {
    return term->op == OP_CONTRACT && !node_has_rows(term) &&
           dim_at(shape_extent(&term->operands[0]->shape, term->attr.axes), batch_size) <= MAX_MERGED_DEPTH;
}

void gradient_sum_add(Graph *graph, GradientSum *sum, Node *term, int64_t batch_size) {
    if (term->op == OP_PAD && term->attr.number == 0)
        vec_push(graph->arena, &sum->pads, term);
    else if (term->op == OP_ROW_SUMS)
        vec_push(graph->arena, &sum->row_sums, term);
    else if (is_shallow_product(term, batch_size))
        vec_push(graph->arena, &sum->products, term);
    else
        add_now(graph, sum, term);
}

// ---- Slices ----

static Dim part_length(const Node *pad) {
    return pad->operands[0]->shape.dims[pad->attr.axis];
}

static Node *zeros_along(Graph *graph, const Node *pad, Dim length) {
    return graph_constant(graph, pad->type, shape_with(pad->shape, pad->attr.axis, length), 0);
}

// Whether the pad's part is one block whose ends, like the axis, are multiples of one product of symbols.
static bool is_block(const Node *pad) {
    Dim length = pad->shape.dims[pad->attr.axis];
    return pad->attr.step == 1 && dim_alike(part_length(pad), length) &&
           (dim_is(pad->attr.start, 0) || dim_alike(pad->attr.start, length));
}

// Whether the pad's part takes one place in every group of `step` elements.
static bool is_comb(const Node *pad) {
    const Attributes *attr = &pad->attr;
    return attr->step > 1 && dim_is_static(attr->start) && dim_multiple(attr->start) < attr->step &&
           dim_equal(dim_times(part_length(pad), attr->step), pad->shape.dims[attr->axis]);
}

static bool follows_pad(const Node *last, const Node *pad) {
    if (last->attr.axis != pad->attr.axis || last->attr.step != pad->attr.step)
        return false;
    if (is_block(last) && is_block(pad))
        return dim_multiple(last->attr.start) + dim_multiple(part_length(last)) <= dim_multiple(pad->attr.start);
    return is_comb(last) && is_comb(pad) && dim_multiple(last->attr.start) < dim_multiple(pad->attr.start);
}

// The gradients of a recurrence's inputs are those that merge_products has joined for its weight, in another order.
// Gives a view of that, or NULL if there is no such node.
static Node *reuse_joined_steps(Graph *graph, const Terms *parts, int axis) {
    const Node *first = parts->items[0];
    if (first->op != OP_RESHAPE || !first->operands[0]->shape.rank || !dim_is(first->shape.dims[axis], 1))
        return NULL;
    Node **steps = NEW_ARRAY(graph->arena, Node *, parts->count);
    for (int i = 0; i < parts->count; i++) {
        const Node *part = parts->items[i];
        if (part->op != OP_RESHAPE || !shape_equal(&part->operands[0]->shape, &first->operands[0]->shape))
            return NULL;
        steps[i] = part->operands[0];
    }
    int known = graph->nodes.count;
    Node *joined = graph_concat(graph, steps, parts->count, 0);
    if (joined->id >= known)
        return NULL;
    Shape by_step = shape_insert(shape_remove(first->shape, BIT(axis)), 0, dim_of(parts->count));
    return graph_move_axis(graph, graph_reshape(graph, joined, by_step), 0, axis);
}

static Node *merge_blocks(Graph *graph, const Terms *pads) {
    const Node *first = pads->items[0];
    Dim length = first->shape.dims[first->attr.axis];
    Terms parts = {0};
    int64_t end = 0;
    for (int i = 0; i <= pads->count; i++) {
        int64_t start = i < pads->count ? dim_multiple(pads->items[i]->attr.start) : dim_multiple(length);
        if (start > end)
            vec_push(graph->arena, &parts, zeros_along(graph, first, dim_with_multiple(length, start - end)));
        if (i < pads->count) {
            vec_push(graph->arena, &parts, pads->items[i]->operands[0]);
            end = start + dim_multiple(part_length(pads->items[i]));
        }
    }
    Node *reused = reuse_joined_steps(graph, &parts, first->attr.axis);
    return reused ? reused : graph_concat(graph, parts.items, parts.count, first->attr.axis);
}

// Stacks the parts along a new axis after theirs, where they are blocks.
static Node *merge_combs(Graph *graph, const Terms *pads) {
    const Node *first = pads->items[0];
    int axis = first->attr.axis + 1;
    Shape single = shape_insert(first->operands[0]->shape, axis, dim_of(1));
    Terms blocks = {0};
    FOR_EACH (pad, *pads) {
        Node *part = graph_reshape(graph, (*pad)->operands[0], single);
        vec_push(graph->arena, &blocks,
                 graph_pad(graph, part, axis, (*pad)->attr.start, 1, dim_of(first->attr.step), 0));
    }
    return graph_reshape(graph, merge_blocks(graph, &blocks), first->shape);
}

static Node *merge_pads(Graph *graph, const Terms *pads) {
    return is_block(pads->items[0]) ? merge_blocks(graph, pads) : merge_combs(graph, pads);
}

static int compare_starts(const void *left, const void *right) {
    const Node *a = *(const Node *const *)left, *b = *(const Node *const *)right;
    if (dim_multiple(a->attr.start) != dim_multiple(b->attr.start))
        return dim_multiple(a->attr.start) < dim_multiple(b->attr.start) ? -1 : 1;
    return a->id - b->id;
}

// ---- Products ----

static bool follows_product(const Node *last, const Node *product) {
    return last->attr.axes == product->attr.axes &&
           shape_equal(&last->operands[0]->shape, &product->operands[0]->shape) &&
           shape_equal(&last->operands[1]->shape, &product->operands[1]->shape);
}

// A contraction's operands are reshapes. Joining what lies under them lets each part be computed straight into its
// place.
static Node *concat_under_reshapes(Graph *graph, Node **parts, int count, int axis) {
    const Node *last = parts[count - 1];
    bool is_outermost = !(shape_long_axes(&last->shape) & axes_before(axis));
    if (!is_outermost || last->op != OP_RESHAPE)
        return graph_concat(graph, parts, count, axis);
    for (int i = 0; i < count; i++)
        parts[i] = graph_reshape(graph, parts[i], last->operands[0]->shape);
    Shape shape = shape_with(last->shape, axis, dim_times(last->shape.dims[axis], count));
    return graph_reshape(graph, graph_concat(graph, parts, count, 0), shape);
}

static Node *merge_products(Graph *graph, const Terms *products) {
    AxisSet axes = products->items[0]->attr.axes;
    Node *joined[2];
    for (int side = 0; side < 2; side++) {
        Node **parts = NEW_ARRAY(graph->arena, Node *, products->count);
        for (int i = 0; i < products->count; i++) // they came last step first
            parts[products->count - 1 - i] = products->items[i]->operands[side];
        joined[side] = concat_under_reshapes(graph, parts, products->count, axes_first(axes));
    }
    return graph_contract(graph, joined[0], joined[1], axes);
}

// ---- Lookups ----

static Dim id_count(const Node *row_sums) {
    return shape_elements(&row_sums->operands[0]->shape);
}

static bool follows_row_sums(const Node *last, const Node *row_sums) {
    return dim_can_add(id_count(last), id_count(row_sums)) && last->operands[0]->type == row_sums->operands[0]->type;
}

// Where all the ids lead with `batch`, each row's ids are joined, so that the rows stay apart.
static Node *merge_row_sums(Graph *graph, const Terms *terms) {
    Dim lead = dim_batch();
    FOR_EACH (term, *terms)
        if (!dim_has_rows((*term)->operands[0]->shape.dims[0]))
            lead = dim_of(1);
    const Shape *table = &terms->items[0]->shape;
    Node **ids = NEW_ARRAY(graph->arena, Node *, terms->count), **rows = NEW_ARRAY(graph->arena, Node *, terms->count);
    for (int i = 0; i < terms->count; i++) {
        const Node *term = terms->items[i];
        Dim each = dim_div(id_count(term), lead);
        ids[i] = graph_reshape(graph, term->operands[0], SHAPE(lead, each));
        rows[i] = graph_reshape(graph, term->operands[1], shape_insert(shape_with(*table, 0, each), 0, lead));
    }
    return graph_row_sums(graph, graph_concat(graph, ids, terms->count, 1), graph_concat(graph, rows, terms->count, 1),
                          table->dims[0]);
}

// ---- Merging ----

typedef struct {
    bool (*follows)(const Node *last, const Node *term);
    Node *(*merge)(Graph *graph, const Terms *terms);
    int fewest;
} Merger;

// Puts each term in the first group whose last term it can follow, and adds each group.
static void add_merged(Graph *graph, GradientSum *sum, const Terms *terms, Merger merger) {
    VEC(Terms) groups = {0};
    FOR_EACH (term, *terms) {
        int at = 0;
        while (at < groups.count && !merger.follows(groups.items[at].items[groups.items[at].count - 1], *term))
            at++;
        if (at == groups.count)
            vec_push(graph->arena, &groups, (Terms){0});
        vec_push(graph->arena, &groups.items[at], *term);
    }
    FOR_EACH (group, groups) {
        graph->origin = group->items[0]->origin;
        if (group->count >= merger.fewest)
            add_now(graph, sum, merger.merge(graph, group));
        else
            FOR_EACH (term, *group)
                add_now(graph, sum, *term);
    }
}

Node *gradient_sum_finish(Graph *graph, GradientSum *sum) {
    if (sum->pads.count)
        qsort((void *)sum->pads.items, (size_t)sum->pads.count, sizeof(Node *), compare_starts);
    add_merged(graph, sum, &sum->pads, (Merger){follows_pad, merge_pads, 2});
    add_merged(graph, sum, &sum->products, (Merger){follows_product, merge_products, MIN_MERGED_PRODUCTS});
    add_merged(graph, sum, &sum->row_sums, (Merger){follows_row_sums, merge_row_sums, 2});
    return sum->total;
}
