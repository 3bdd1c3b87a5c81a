// `scan`: runs a function once, on placeholders, and makes what it has recorded the body of a loop.
#include "ir/scan.h"

#include "common/macros.h"
#include "frontend/evaluator/tensor.h"
#include "frontend/primitives/primitive.h"
#include "ir/build.h"

enum {
    MAX_SCAN_TENSORS = 256, // in the carry, in xs and in y together
    MAX_SCAN_LEVELS = 4,    // each repeats the work on those inside it a few times
};

typedef struct {
    Evaluator *ev;
    Argument dim;
    ScanBuilder builder;
    int tensors;
    const Node *first_xs;
    int first_id; // of the nodes that the function has recorded
    bool *varies; // for each of those: whether it may differ from step to step
} Scan;

// ---- Tensors within lists ----

typedef Node *Mapper(Scan *scan, Node *tensor);

// A value of the same lists, with each tensor replaced. A number counts as a scalar, and `none` stays.
static Value map_tensors(Scan *scan, Argument argument, Mapper *mapper) {
    Evaluator *ev = scan->ev;
    Value value = argument.value;
    eval_spend(ev, 1);
    if (value.kind == VALUE_NONE)
        return value;
    if (value_is_numeric(value))
        return tensor_value(ev, mapper(scan, expect_numeric(ev, argument)));
    if (value.kind != VALUE_LIST)
        expect_failed(ev, argument, "a tensor, a list of tensors or none");
    Value *items = value_items(ev, value.list->count);
    for (int i = 0; i < value.list->count; i++)
        items[i] = map_tensors(scan, (Argument){value.list->items[i], argument.label}, mapper);
    return value_list(ev, items, value.list->count);
}

static void count_tensor(Scan *scan) {
    if (++scan->tensors > MAX_SCAN_TENSORS)
        eval_fail(scan->ev, "the carry, xs and y may hold %d tensors together", MAX_SCAN_TENSORS);
}

// ---- What the function is given ----

static void tie(Scan *scan, ScanRole role, const Node *inner, Node *outer) {
    vec_push(scan->ev->arena, &scan->builder.ties, (ScanTie){role, inner, NULL, outer});
}

static Node *add_placeholder(Scan *scan, ScanRole role, Node *outer, Shape shape) {
    count_tensor(scan);
    Graph *graph = scan->ev->graph;
    Node *placeholder = graph_leaf(graph, OP_ARGUMENT, outer->type, shape, graph->nodes.count);
    tie(scan, role, placeholder, outer);
    *map_slot(scan->ev->arena, &scan->ev->looped, &placeholder->id, sizeof placeholder->id) = outer;
    return placeholder;
}

static Node *take_carry(Scan *scan, Node *init) {
    return add_placeholder(scan, SCAN_CARRIED, init, init->shape);
}

static Node *take_step(Scan *scan, Node *xs) {
    Evaluator *ev = scan->ev;
    int axis = expect_axis(ev, scan->dim, xs, xs->shape.rank);
    if (!scan->first_xs) {
        scan->first_xs = xs;
        scan->builder.steps = xs->shape.dims[axis];
    }
    if (!dim_equal(xs->shape.dims[axis], scan->builder.steps))
        eval_fail(ev, "%s and %s differ in their size along dim %s", tensor_text(ev, scan->first_xs),
                  tensor_text(ev, xs), value_describe(ev, scan->dim.value));
    return add_placeholder(scan, SCAN_STEPPED, graph_move_axis(ev->graph, xs, axis, 0),
                           shape_remove(xs->shape, BIT(axis)));
}

// ---- What it gives ----

// False if the two differ in their lists, or in a tensor's type or shape.
static bool set_next(Scan *scan, Value carry, Value next) {
    if (carry.kind == VALUE_LIST) {
        bool fits = next.kind == VALUE_LIST && next.list->count == carry.list->count;
        for (int i = 0; fits && i < carry.list->count; i++)
            fits = set_next(scan, carry.list->items[i], next.list->items[i]);
        return fits;
    }
    if (carry.kind == VALUE_NONE || !value_is_numeric(next))
        return carry.kind == next.kind;
    const Node *node = expect_numeric(scan->ev, (Argument){next, "the carry"});
    FOR_EACH (known, scan->builder.ties)
        if (known->inner == carry.tensor)
            known->next = node;
    return node->type == carry.tensor->type && shape_equal(&node->shape, &carry.tensor->shape);
}

static Node *want(Scan *scan, Node *y) {
    count_tensor(scan);
    vec_push(scan->ev->arena, &scan->builder.wanted, y);
    return y;
}

static Node *give_last(Scan *scan, Node *carry) {
    return scan_last(&scan->builder, carry);
}

static Node *give_stack(Scan *scan, Node *y) {
    int axis = expect_axis(scan->ev, scan->dim, y, y->shape.rank + 1);
    return graph_move_axis(scan->ev->graph, scan_stack(&scan->builder, y), 0, axis);
}

// Gives the function's result. Nothing else that it computes may outlive the call.
static const Value *run_step(Evaluator *ev, Value function, Value carry, Value x) {
    int weights = ev->weights.count, explanations = ev->explanations.count;
    const Node **latest = NEW_ARRAY(ev->arena, const Node *, weights);
    for (int i = 0; i < weights; i++)
        latest[i] = ev->weights.items[i].latest;
    ev->scan_depth++;
    Value result = eval_apply(ev, function, (Value[]){carry, x}, 2);
    ev->scan_depth--;
    ev->explanations.count = explanations;
    if (ev->weights.count > weights)
        eval_fail(ev, "`f` makes weights; make its layers outside it");
    for (int i = 0; i < weights; i++)
        if (ev->weights.items[i].latest != latest[i])
            eval_fail(ev, "`f` sets the buffer `%s` with `:=`; what changes from step to step belongs in the carry",
                      ev->weights.items[i].key);
    if (result.kind != VALUE_LIST || result.list->count != 2)
        eval_fail(ev, "`f` must give two values, the carry and y, not %s", value_describe(ev, result));
    return result.list->items;
}

// ---- The body ----

static bool varies(const Scan *scan, const Node *node) {
    return node->id >= scan->first_id && scan->varies[node->id - scan->first_id];
}

static void tie_if_fixed(Scan *scan, const Node *node) {
    if (!varies(scan, node) && node->op != OP_CONSTANT)
        tie(scan, SCAN_FIXED, node, (Node *)node);
}

// Random numbers are drawn for all steps at once, so a step's depend only on its place.
static void tie_random(Scan *scan, const Node *node) {
    Node all = *node;
    all.shape = shape_insert(node->shape, 0, scan->builder.steps);
    tie(scan, SCAN_STEPPED, node, tensor_value(scan->ev, graph_add(scan->ev->graph, &all)).tensor);
}

// What does not vary stays outside the loop. Gives whether the rest must run on the host.
static bool find_body(Scan *scan) {
    const Graph *graph = scan->ev->graph;
    int end = graph->nodes.count, given = scan->builder.ties.count;
    bool needs_host = false;
    scan->varies = NEW_ARRAY(scan->ev->arena, bool, end - scan->first_id);
    eval_spend(scan->ev, end - scan->first_id);
    for (int i = 0; i < given; i++)
        scan->varies[scan->builder.ties.items[i].inner->id - scan->first_id] = true;
    for (int id = scan->first_id; id < end; id++) {
        const Node *node = graph->nodes.items[id];
        bool *own = &scan->varies[id - scan->first_id];
        *own |= node->op == OP_RANDOM;
        for (int i = 0; i < node->operand_count; i++)
            *own |= varies(scan, node->operands[i]);
        for (int i = 0; *own && i < node->operand_count; i++)
            tie_if_fixed(scan, node->operands[i]);
        if (node->op == OP_RANDOM)
            tie_random(scan, node);
        needs_host |= *own && (node->origin.place == PLACE_HOST || op_is_host_only(node->op));
    }
    for (int i = 0; i < given; i++)
        if (scan->builder.ties.items[i].next)
            tie_if_fixed(scan, scan->builder.ties.items[i].next);
    FOR_EACH (y, scan->builder.wanted)
        tie_if_fixed(scan, *y);
    return needs_host;
}

// Of one step, for one row.
static double step_flops(const ScanBody *body) {
    double flops = 0;
    Node **leaders = scan_find_leaders(body->graph->arena, body->graph);
    FOR_EACH (item, body->graph->nodes) {
        const Node *node = *item;
        flops += 2 * node_multiplications(node, 1);
        if (leaders[node->id] == node)
            flops += step_flops(node->attr.body) * (double)dim_at(node->attr.body->steps, 1);
    }
    return flops;
}

// _scan(f, init, xs, dim, reverse)
PRIMITIVE(run_scan) {
    Scan scan = {.ev = ev,
                 .dim = args[3],
                 .builder = {.arena = ev->model->arena, .graph = ev->graph, .reverse = expect_bool(ev, args[4])},
                 .first_id = ev->graph->nodes.count};
    Value carry = map_tensors(&scan, args[1], take_carry), x = map_tensors(&scan, args[2], take_step);
    if (!scan.first_xs)
        expect_failed(ev, args[2], "a tensor or a list of tensors");
    if (!value_is_callable(ev, args[0].value))
        expect_failed(ev, args[0], "a function or an instance");
    const Value *results = run_step(ev, args[0].value, carry, x);
    if (!set_next(&scan, carry, results[0]))
        eval_fail(ev, "the carry must keep its types and shapes, but `f` takes %s and gives %s",
                  value_describe(ev, carry), value_describe(ev, results[0]));
    Value y = map_tensors(&scan, (Argument){results[1], "y"}, want);

    Place place = ev->graph->origin.place;
    if (find_body(&scan))
        ev->graph->origin.place = PLACE_HOST;
    scan_finish_body(&scan.builder);
    const ScanBody *body = scan.builder.template.attr.body;
    if (body->levels > MAX_SCAN_LEVELS)
        eval_fail(ev, "loops are nested more than %d deep", MAX_SCAN_LEVELS);
    ev->flops += step_flops(body) * (double)(dim_at(body->steps, 1) - 1);
    Value *given = value_items(ev, 2);
    given[0] = map_tensors(&scan, (Argument){carry, "the carry"}, give_last);
    given[1] = map_tensors(&scan, (Argument){y, "y"}, give_stack);
    ev->graph->origin.place = place;
    return value_list(ev, given, 2);
}

const Primitive scan_primitives[] = {{"_scan", 5, run_scan}, {0}};
