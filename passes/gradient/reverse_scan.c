#include "passes/gradient/reverse_scan.h"

#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scan.h"
#include "passes/analysis/cut.h"
#include "passes/gradient/step_sums.h"

#include <math.h>

enum { BYTE_PRICE = 16 }; // keeping one byte of each step is as bad as this much work, in the units of op_cost

typedef struct {
    Sweep *outer;
    const Node *leader;
    const ScanBody *body;
    Node **last_gradients, **stack_gradients; // of the loop's results, by the id of their node in the body

    Graph *draft; // of the second body. It begins with the first, under the same ids.
    Sweep sweep;
    ScanBuilder builder;
} Reversal;

static Node *drafted(const Reversal *reversal, const Node *node) {
    return reversal->draft->nodes.items[node->id];
}

static Node *operand_for(const Reversal *reversal, const ScanParameter *parameter) {
    return reversal->leader->operands[parameter->argument->attr.index];
}

// ---- Where gradients flow ----

// False if no result has one.
static bool gather_gradients(Reversal *reversal, Node *const *leaders) {
    const Sweep *outer = reversal->outer;
    bool found = false;
    for (int id = reversal->leader->id; id < outer->count; id++) {
        const Node *result = outer->graph->nodes.items[id];
        if (leaders[id] != reversal->leader || !outer->gradients[id])
            continue;
        Node **gradients = result->op == OP_SCAN_LAST ? reversal->last_gradients : reversal->stack_gradients;
        gradients[scan_inner(result)->id] = outer->gradients[id];
        found = true;
    }
    return found;
}

static bool *find_active(const Reversal *reversal) {
    const ScanBody *body = reversal->body;
    bool *active = NEW_ARRAY(reversal->draft->arena, bool, body->graph->nodes.count);
    FOR_EACH (parameter, body->parameters)
        active[parameter->argument->id] = reversal->outer->active[operand_for(reversal, parameter)->id];
    for (bool grew = true; grew;) {
        sweep_spread_activity(body->graph, active);
        grew = false;
        FOR_EACH (parameter, body->parameters)
            if (parameter->next && active[parameter->next->id] && !active[parameter->argument->id])
                grew = active[parameter->argument->id] = true;
    }
    return active;
}

// What the results that have gradients depend on.
static bool *find_needed(const Reversal *reversal) {
    int count = reversal->body->graph->nodes.count;
    bool *needed = NEW_ARRAY(reversal->draft->arena, bool, count);
    for (int id = 0; id < count; id++)
        needed[id] = reversal->last_gradients[id] || reversal->stack_gradients[id];
    scan_mark_needed(reversal->body, needed);
    return needed;
}

// ---- One step back ----

static void tie(Reversal *reversal, ScanRole role, const Node *inner, Node *outer) {
    vec_push(reversal->draft->arena, &reversal->builder.ties, (ScanTie){role, inner, NULL, outer});
}

// Gives `node` a gradient that comes from outside the second body, and gives the placeholder for it.
static Node *seed(Reversal *reversal, const Node *node, ScanRole role, Node *outer) {
    Graph *draft = reversal->draft;
    draft->origin = reversal->outer->graph->origin;
    Node *placeholder = graph_leaf(draft, OP_ARGUMENT, node->type, node->shape, draft->nodes.count);
    tie(reversal, role, placeholder, outer);
    if (reversal->sweep.active[node->id])
        sweep_add(&reversal->sweep, drafted(reversal, node), placeholder);
    return placeholder;
}

// Gives, by parameter, the carry that has a carry's gradient, or NULL.
static Node **step_back(Reversal *reversal) {
    const ScanBody *body = reversal->body;
    const bool *needed = find_needed(reversal);
    Node **carries = NEW_ARRAY(reversal->draft->arena, Node *, body->parameters.count);
    FOR_EACH (parameter, body->parameters) {
        const Node *carry = parameter->argument;
        if (!parameter->next || !needed[carry->id] || !reversal->sweep.active[carry->id])
            continue;
        Node *last = reversal->last_gradients[carry->id];
        carries[carry->attr.index] = seed(reversal, parameter->next, SCAN_CARRIED,
                                          last ? last : graph_constant_like(reversal->outer->graph, carry, 0));
    }
    FOR_EACH (node, body->graph->nodes)
        if (reversal->stack_gradients[(*node)->id])
            seed(reversal, *node, SCAN_STEPPED, reversal->stack_gradients[(*node)->id]);
    sweep_run(&reversal->sweep);

    ScanTie *carried = reversal->builder.ties.items; // which came first, in this order
    FOR_EACH (parameter, body->parameters)
        if (carries[parameter->argument->attr.index]) {
            Node *gradient = reversal->sweep.gradients[parameter->argument->id];
            carried++->next = gradient ? gradient : graph_constant_like(reversal->draft, parameter->argument, 0);
        }
    return carries;
}

// ---- What the first loop keeps ----

static bool can_be_redone(const Node *node) {
    OpClass class = op_class(node->op);
    return class == CLASS_ELEMENTWISE || class == CLASS_INDEXED || node->op == OP_CONCAT || node->op == OP_DETACH ||
           node->op == OP_STANDARDIZE;
}

static CutCosts costs_of(const Reversal *reversal, const Node *node) {
    double elements = (double)dim_at(shape_elements(&node->shape), reversal->outer->batch_size);
    double keep = BYTE_PRICE * elements * type_bytes(node->type);
    if (node->op == OP_ARGUMENT && reversal->body->parameters.items[node->attr.index].role == SCAN_STEPPED)
        return (CutCosts){.keep = view_base(reversal->leader->operands[node->attr.index])->operand_count ? keep : 0,
                          .redo = INFINITY};
    if (!node->operand_count)
        return (CutCosts){0};
    if (op_class(node->op) == CLASS_VIEW || node->shape.rank == MAX_RANK)
        return (CutCosts){.keep = INFINITY};
    return (CutCosts){.keep = keep, .redo = can_be_redone(node) ? elements * MAX(op_cost(node->op), 1) : INFINITY};
}

// By id, for the first body. A carry's values cost nothing, since some step is all but sure to need them.
static CutChoice *choose_kept(const Reversal *reversal) {
    const Graph *draft = reversal->draft;
    int count = reversal->body->graph->nodes.count;
    CutCosts *costs = NEW_ARRAY(draft->arena, CutCosts, draft->nodes.count);
    for (int id = 0; id < count; id++)
        costs[id] = costs_of(reversal, draft->nodes.items[id]);
    FOR_EACH (parameter, reversal->body->parameters)
        if (parameter->next && parameter->next->operand_count)
            costs[parameter->next->id] = (CutCosts){0};

    FOR_EACH (node, reversal->builder.wanted)
        costs[(*node)->id].wanted = true;
    FOR_EACH (carried, reversal->builder.ties)
        if (carried->next)
            costs[carried->next->id].wanted = true;
    for (int id = draft->nodes.count - 1; id >= count; id--)
        for (int i = 0; costs[id].wanted && i < draft->nodes.items[id]->operand_count; i++)
            costs[draft->nodes.items[id]->operands[i]->id].wanted = true;
    CutChoice *choices = NEW_ARRAY(draft->arena, CutChoice, count);
    cheapest_cut(draft, 0, count, costs, choices);
    return choices;
}

static void tie_first_body(Reversal *reversal) {
    Graph *graph = reversal->outer->graph;
    CutChoice *choices = choose_kept(reversal);
    FOR_EACH (parameter, reversal->body->parameters) {
        if (parameter->role == SCAN_FIXED)
            tie(reversal, SCAN_FIXED, drafted(reversal, parameter->argument), operand_for(reversal, parameter));
        else
            choices[parameter->argument->id] = CUT_KEPT;
        if (parameter->next && parameter->next->operand_count)
            choices[parameter->next->id] = CUT_KEPT;
    }
    Origin origin = graph->origin;
    graph->origin = reversal->leader->origin;
    FOR_EACH (node, reversal->body->graph->nodes)
        if (choices[(*node)->id] == CUT_KEPT)
            tie(reversal, SCAN_STEPPED, drafted(reversal, *node), scan_stack_beside(graph, reversal->leader, *node));
    graph->origin = origin;
}

// ---- The second loop ----

static void begin_draft(Reversal *reversal, Node *const *leaders) {
    const Sweep *outer = reversal->outer;
    Graph *draft = reversal->draft = graph_create(outer->graph->arena);
    FOR_EACH (node, reversal->body->graph->nodes) {
        Node *const *same_ids = draft->nodes.items;
        ENSURE(graph_carry(draft, *node, same_ids, NULL, NULL)->id == (*node)->id);
    }
    draft->simplifier = outer->graph->simplifier;
    const bool *active = find_active(reversal);
    Masks masks = masks_find_in_loop(outer->graph, &outer->masks, leaders, reversal->leader, outer->count, active);
    reversal->sweep = sweep_begin(draft, outer->batch_size, active, masks);
    reversal->builder =
        (ScanBuilder){draft->arena, outer->graph, reversal->body->steps, .reverse = !reversal->body->reverse};
}

void reverse_scan(Sweep *sweep, Node *const *leaders, const Node *leader) {
    const ScanBody *body = leader->attr.body;
    Arena *arena = sweep->graph->arena;
    Reversal reversal = {sweep, leader, body, .last_gradients = NEW_ARRAY(arena, Node *, body->graph->nodes.count),
                         .stack_gradients = NEW_ARRAY(arena, Node *, body->graph->nodes.count)};
    if (!gather_gradients(&reversal, leaders))
        return;
    begin_draft(&reversal, leaders);
    Node **carries = step_back(&reversal), **gradients = reversal.sweep.gradients;

    StepSums sums = step_sums_begin(&reversal.builder, reversal.draft);
    FOR_EACH (parameter, body->parameters) {
        Node *gradient = gradients[parameter->argument->id];
        if (gradient && parameter->role == SCAN_STEPPED)
            vec_push(arena, &reversal.builder.wanted, gradient);
        else if (gradient && parameter->role == SCAN_FIXED)
            step_sums_ask(&sums, gradient);
    }
    step_sums_plan(&sums);
    tie_first_body(&reversal);
    scan_finish_body(&reversal.builder);

    FOR_EACH (parameter, body->parameters) {
        Node *operand = operand_for(&reversal, parameter), *gradient = gradients[parameter->argument->id];
        Node *carry = carries[parameter->argument->attr.index];
        if (!sweep->active[operand->id] || !(carry || gradient))
            continue;
        if (carry)
            sweep_add(sweep, operand, scan_last(&reversal.builder, carry));
        else if (parameter->role == SCAN_STEPPED)
            sweep_add(sweep, operand, scan_stack(&reversal.builder, gradient));
        else
            sweep_add(sweep, operand, step_sums_total(&sums, gradient));
    }
}
