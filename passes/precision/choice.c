#include "passes/precision/choice.h"

#include "common/macros.h"
#include "ir/scan.h"
#include "passes/analysis/casts.h"
#include "passes/analysis/readers.h"

enum { MOST_ROUNDINGS = 4 }; // of one residual stream

// How a value is read. Views pass their readers on.
typedef struct {
    int readers, forward_readers;
    const Node *only_reader; // if there is one, which may be a view
    bool waits;              // some reader comes after a further product, or a further pass over it
    bool feeds_product;      // in the forward pass, by any path
    bool is_carried;         // a loop's next step takes it, in f32
    bool is_reported;        // each element is an output's or a metric's
} Reading;

// What it takes to compute a value again from those in memory.
typedef struct {
    const Node *source; // the large one that it reads, or NULL for none
    bool has_several;
    int cost;
} Recipe;

typedef struct {
    const Roles *roles;
    Reading *readings;  // by id, as are the next three
    int *times_rounded; // as a part of a stream
    Recipe *recipes;
    Rounding *roundings;
} Chooser;

static bool is_view(const Node *node) {
    return op_class(node->op) == CLASS_VIEW || node->op == OP_DETACH;
}

bool node_only_moves(const Node *node) {
    return is_view(node) || node->op == OP_CONCAT;
}

static bool is_forward(const Chooser *chooser, const Node *node) {
    return roles_part(chooser->roles, node) == PART_FORWARD;
}

static bool is_activation(const Chooser *chooser, const Node *node) {
    bool is_multiplied_gradient =
        roles_part(chooser->roles, node) == PART_BACKWARD && chooser->roundings[node->id].wanted_narrow;
    return chooser->roles->of[node->id].content == CONTENT_ACTIVATION || is_multiplied_gradient;
}

// ---- Readers ----

// By id: the most products and loops on a path to the node, itself included.
static const int *find_depths(const Graph *graph) {
    int *depths = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        for (int i = 0; i < node->operand_count; i++)
            depths[node->id] = MAX(depths[node->id], depths[node->operands[i]->id]);
        depths[node->id] += node_is_product(node) || node_is_scan(node);
    }
    return depths;
}

static void add_reader(Chooser *chooser, const Node *reader, const Node *operand, const int *depths) {
    Reading own = chooser->readings[reader->id], *read = &chooser->readings[operand->id];
    bool multiplies = chooser->roles->of[reader->id].is_narrowed || node_is_scan(reader);
    bool forward = is_forward(chooser, reader);
    read->only_reader = read->readers ? NULL : reader;
    read->readers += is_view(reader) ? own.readers : 1;
    read->forward_readers += is_view(reader) ? own.forward_readers : forward;
    read->is_carried |= is_view(reader) && own.is_carried;
    if (is_view(reader))
        read->waits |= own.waits;
    else
        read->waits |= depths[reader->id] > depths[operand->id] || forward != is_forward(chooser, operand);
    read->waits |= reader->op == OP_STANDARDIZE; // for its own statistics
    read->feeds_product |= forward && (multiplies || own.feeds_product);
    read->is_reported |= own.is_reported && !multiplies && op_class(reader->op) != CLASS_REDUCTION;
}

static void survey_readers(Chooser *chooser) {
    const Graph *graph = chooser->roles->graph;
    const int *depths = find_depths(graph);
    FOR_EACH (result, graph->results) {
        Reading *read = &chooser->readings[result->node->id];
        read->readers++;
        read->is_reported |= result->role == RESULT_OUTPUT || result->role == RESULT_PARTIAL;
    }
    if (chooser->roles->loop)
        FOR_EACH (parameter, chooser->roles->loop->attr.body->parameters)
            if (parameter->next)
                chooser->readings[parameter->next->id].is_carried = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *reader = graph->nodes.items[id];
        for (int i = 0; i < reader->operand_count; i++)
            add_reader(chooser, reader, reader->operands[i], depths);
    }
}

// Whether it comes after the last layer, on the way to the loss or an output.
static bool is_final(const Chooser *chooser, const Node *node) {
    const Reading *read = &chooser->readings[node->id];
    bool leaves_forward = read->forward_readers || read->is_reported;
    return !chooser->roles->loop && is_forward(chooser, node) && !read->feeds_product && leaves_forward;
}

static void mark_wanted(Chooser *chooser) {
    const Graph *graph = chooser->roles->graph;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        Rounding *own = &chooser->roundings[id];
        own->wanted_narrow |= node->op == OP_CONCAT && is_activation(chooser, node) && !is_final(chooser, node);
        for (int i = 0; i < node->operand_count; i++)
            chooser->roundings[node->operands[i]->id].wanted_narrow |=
                (chooser->roles->of[id].is_narrowed && product_multiplies(node, i)) ||
                (own->wanted_narrow && node_only_moves(node));
    }
}

// ---- The results of products ----

// The last layer keeps its digits, unless it gives as much as it takes, as a vocabulary's logits do. A weight's
// gradient keeps them too, but for a convolution's, which libraries give in their operands' type.
static bool has_narrow_result(const Chooser *chooser, const Node *product) {
    if (product_gives_statistics(product) || (product->op == OP_CONTRACT && chooser->readings[product->id].is_carried))
        return false;
    if (product->op == OP_ATTENTION && chooser->roundings[product->id].wanted_narrow) // by its own gradient
        return true;
    if (!node_has_rows(product))
        return product->op == OP_CONV_WEIGHT;
    if (!is_final(chooser, product))
        return true;
    const Node *taken = product->operands[node_has_rows(product->operands[0]) ? 0 : 1];
    bool shrinks = dim_at(shape_elements(&product->shape), 1) < dim_at(shape_elements(&taken->shape), 1);
    return !shrinks && !chooser->readings[product->id].is_reported;
}

static bool is_bias(const Chooser *chooser, const Node *term) {
    return term->op == OP_BROADCAST && role_is_weight(chooser->roles->of[term->id]) &&
           axes_count(shape_long_axes(&term->operands[0]->shape)) == 1;
}

static bool may_be_rounded_again(const Chooser *chooser, const Node *term) {
    while (is_view(term) && term->op != OP_BROADCAST)
        term = term->operands[0];
    return chooser->roundings[term->id].is_rounded && chooser->times_rounded[term->id] < MOST_ROUNDINGS;
}

// A matrix product is rounded once, after a bias and one narrow tensor have been added to its sums: that is what a
// GPU's libraries can do without another pass.
static void round_contraction(Chooser *chooser, const Node *product) {
    const Node *last = product, *sums = product;
    bool has_bias = false, has_term = false;
    for (const Node *reader; (reader = chooser->readings[sums->id].only_reader); sums = reader) {
        if (reader->op == OP_RESHAPE && reshape_keeps_long_axes(reader))
            continue;
        if (reader->op != OP_ADD || reader->origin.place != product->origin.place)
            break;
        const Node *other = other_operand(reader, sums);
        if (!has_bias && is_bias(chooser, other)) {
            has_bias = true;
            chooser->roundings[reader->id].bias = other;
        } else if (!has_term && may_be_rounded_again(chooser, other)) {
            has_term = true;
        } else {
            break;
        }
        last = reader;
    }
    chooser->roundings[last->id].is_rounded = true;
}

// ---- Values that wait ----

bool node_can_be_redone(const Node *node) {
    OpClass class = op_class(node->op);
    return class == CLASS_ELEMENTWISE || class == CLASS_INDEXED || is_view(node) || node->op == OP_STANDARDIZE ||
           node->op == OP_FOLD || node->op == OP_RANDOM;
}

// What is repeated along an axis is small, and costs nothing to read.
static Recipe recipe_of(const Chooser *chooser, const Node *node) {
    if (node->op == OP_BROADCAST || node->op == OP_CONSTANT || !node_has_rows(node))
        return (Recipe){0};
    if (!node_can_be_redone(node))
        return (Recipe){.source = node};
    Recipe recipe = {.cost = op_cost(node->op)};
    for (int i = 0; i < (node->op == OP_STANDARDIZE ? 1 : node->operand_count); i++) {
        Recipe part = chooser->recipes[node->operands[i]->id];
        recipe.has_several |= part.has_several || (recipe.source && part.source && recipe.source != part.source);
        recipe.source = recipe.source ? recipe.source : part.source;
        recipe.cost = MIN(recipe.cost + part.cost, MOST_COST_FROM_NARROW + 1);
    }
    return recipe;
}

static bool is_kept(const Chooser *chooser, const Node *node) {
    const Reading *read = &chooser->readings[node->id];
    const Recipe *recipe = &chooser->recipes[node->id];
    if (chooser->roles->loop || !read->waits || is_final(chooser, node))
        return false;
    return !node_can_be_redone(node) ||
           (read->readers > 1 && (recipe->has_several || recipe->cost > MOST_COST_FROM_NARROW));
}

// ---- Residual streams ----

// Whether the operand goes on as a part of the node, at most shifted or scaled as a norm does that.
static bool passes_on(const Node *node, int operand) {
    if (node->op == OP_MUL || node->op == OP_CHAIN)
        return node->operands[1 - operand]->op == OP_BROADCAST || node->operands[1 - operand]->op == OP_CONSTANT;
    return node->op == OP_ADD || node->op == OP_SUB || node->op == OP_STANDARDIZE || is_view(node);
}

static int count_earlier_roundings(const Chooser *chooser, const Node *node) {
    int count = 0;
    for (int i = 0; i < node->operand_count; i++)
        if (passes_on(node, i) && is_forward(chooser, node->operands[i]) == is_forward(chooser, node))
            count = MAX(count, chooser->times_rounded[node->operands[i]->id]);
    return count;
}

// ---- Loops ----

static bool stacks_carry(const Node *stack) {
    FOR_EACH (parameter, stack->attr.body->parameters)
        if (parameter->next == scan_inner(stack))
            return true;
    return false;
}

static bool is_given_rounded(const Chooser *chooser, const Node *argument, const Rounding *outer) {
    const Node *loop = chooser->roles->loop;
    int index = argument->attr.index;
    return !loop->attr.body->parameters.items[index].next && outer[view_base(loop->operands[index])->id].is_rounded;
}

// ---- The choice ----

static void choose(Chooser *chooser, const Node *node, const Rounding *outer) {
    Rounding *own = &chooser->roundings[node->id];
    bool is_narrowed = chooser->roles->of[node->id].is_narrowed;
    if (node->op == OP_ARGUMENT)
        own->is_rounded = is_given_rounded(chooser, node, outer);
    else if (is_narrowed && node->op == OP_CONTRACT && has_narrow_result(chooser, node))
        round_contraction(chooser, node);
    else if (is_narrowed)
        own->is_rounded = has_narrow_result(chooser, node);
    else if (!is_activation(chooser, node) || is_view(node) || node->op == OP_SCAN_LAST)
        return;
    else if (node->op == OP_SCAN_STACK)
        own->is_rounded = own->wanted_narrow || !(stacks_carry(node) || is_final(chooser, node));
    else if (chooser->times_rounded[node->id] < MOST_ROUNDINGS)
        own->is_rounded |= own->wanted_narrow || is_kept(chooser, node);
    else
        own->is_saved = is_forward(chooser, node) && (own->wanted_narrow || is_kept(chooser, node));
}

const Rounding *choose_roundings(const Roles *roles, const Rounding *outer) {
    const Graph *graph = roles->graph;
    int count = graph->nodes.count;
    Chooser chooser = {roles, NEW_ARRAY(graph->arena, Reading, count), NEW_ARRAY(graph->arena, int, count),
                       NEW_ARRAY(graph->arena, Recipe, count), NEW_ARRAY(graph->arena, Rounding, count)};
    survey_readers(&chooser);
    mark_wanted(&chooser);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        chooser.recipes[node->id] = recipe_of(&chooser, node);
        chooser.times_rounded[node->id] = count_earlier_roundings(&chooser, node);
        choose(&chooser, node, outer);
        Rounding rounding = chooser.roundings[node->id];
        chooser.times_rounded[node->id] += rounding.is_rounded;
        if (rounding.is_rounded || rounding.is_saved)
            chooser.recipes[node->id] = (Recipe){.source = node};
    }
    return chooser.roundings;
}
