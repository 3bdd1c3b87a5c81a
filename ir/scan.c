#include "ir/scan.h"

#include "common/macros.h"
#include "ir/build.h"

#include <stdlib.h>
#include <string.h>

bool node_is_scan(const Node *node) {
    return node->op == OP_SCAN_LAST || node->op == OP_SCAN_STACK;
}

bool graph_has_scans(const Graph *graph) {
    FOR_EACH (node, graph->nodes)
        if (node_is_scan(*node))
            return true;
    return false;
}

Node *scan_inner(const Node *result) {
    return result->attr.body->graph->nodes.items[result->attr.inner];
}

static bool share_a_run(const Node *a, const Node *b) {
    return a->attr.body == b->attr.body && a->attr.version == b->attr.version &&
           origins_run_together(a->origin, b->origin) &&
           memcmp((const void *)a->operands, (const void *)b->operands, sizeof(Node *) * (size_t)a->operand_count) == 0;
}

Node **scan_find_leaders(Arena *arena, const Graph *graph) {
    Node **leaders = NEW_ARRAY(arena, Node *, graph->nodes.count);
    VEC(Node *) known = {0};
    FOR_EACH (item, graph->nodes) {
        if (!node_is_scan(*item))
            continue;
        int at = known.count - 1;
        while (at >= 0 && !share_a_run(known.items[at], *item))
            at--;
        if (at < 0)
            vec_push(arena, &known, *item);
        leaders[(*item)->id] = at < 0 ? *item : known.items[at];
    }
    return leaders;
}

void scan_mark_needed(const ScanBody *body, bool *marks) {
    for (bool grew = true; grew;) {
        for (int id = body->graph->nodes.count - 1; id >= 0; id--) {
            const Node *node = body->graph->nodes.items[id];
            for (int i = 0; marks[id] && i < node->operand_count; i++)
                marks[node->operands[i]->id] = true;
        }
        grew = false;
        FOR_EACH (parameter, body->parameters)
            if (parameter->next && marks[parameter->argument->id] && !marks[parameter->next->id])
                grew = marks[parameter->next->id] = true;
    }
}

// ---- Results ----

static Node *add_result(Graph *graph, Op op, const Node *other, const Node *inner, Shape shape) {
    const ScanBody *body = other->attr.body;
    return graph_add(graph, &(Node){.op = op,
                                    .type = inner->type,
                                    .operand_count = other->operand_count,
                                    .operands = other->operands,
                                    .shape = shape,
                                    .attr = {.body = body, .inner = inner->id, .size = body->steps}});
}

const Node *scan_stack_base(const Node *inner) {
    while (inner->op == OP_RESHAPE || inner->op == OP_PERMUTE || inner->op == OP_BROADCAST)
        inner = inner->operands[0];
    return inner;
}

Node *scan_stack_beside(Graph *graph, const Node *result, const Node *inner) {
    const ScanBody *body = result->attr.body;
    Shape shape = shape_insert(inner->shape, 0, body->steps);
    if (inner->op == OP_CONSTANT)
        return graph_constant(graph, inner->type, shape, inner->attr.number);
    if (inner->op == OP_ARGUMENT && body->parameters.items[inner->attr.index].role != SCAN_CARRIED)
        return graph_broadcast(graph, result->operands[inner->attr.index], shape);
    if (scan_stack_base(inner) == inner)
        return add_result(graph, OP_SCAN_STACK, result, inner, shape);

    Node *source = scan_stack_beside(graph, result, inner->operands[0]);
    if (inner->op != OP_PERMUTE)
        return (inner->op == OP_RESHAPE ? graph_reshape : graph_broadcast)(graph, source, shape);
    int8_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < inner->shape.rank; axis++)
        order[axis + 1] = (int8_t)(inner->attr.order[axis] + 1);
    return graph_permute(graph, source, order);
}

// ---- Making a loop ----

typedef VEC(const Node *) Drafted;

static Node *copy_of(const ScanBuilder *builder, const Node *node) {
    return map_get(&builder->copies, &node->id, sizeof node->id);
}

static void reach(Arena *arena, Drafted *reached, Map *seen, const Node *node) {
    void **slot = map_slot(arena, seen, &node->id, sizeof node->id);
    if (!*slot)
        vec_push(arena, reached, node);
    *slot = (void *)node;
}

static int compare_ids(const void *left, const void *right) {
    return (*(const Node *const *)left)->id - (*(const Node *const *)right)->id;
}

// In the draft's order. `ties` has each tied node's tie, by id.
static Drafted find_drafted(const ScanBuilder *builder, Arena *arena, const Map *ties) {
    Drafted reached = {0};
    Map seen = {0};
    FOR_EACH (node, builder->wanted)
        reach(arena, &reached, &seen, *node);
    FOR_EACH (tie, builder->ties)
        if (tie->role == SCAN_CARRIED) {
            reach(arena, &reached, &seen, tie->inner);
            reach(arena, &reached, &seen, tie->next);
        }
    for (int at = 0; at < reached.count; at++) {
        const Node *node = reached.items[at];
        for (int i = 0; i < node->operand_count && !map_get(ties, &node->id, sizeof node->id); i++)
            reach(arena, &reached, &seen, node->operands[i]);
    }
    if (reached.count)
        qsort((void *)reached.items, (size_t)reached.count, sizeof(Node *), compare_ids);
    return reached;
}

static Node *add_parameter(ScanBuilder *builder, ScanBody *body, const ScanTie *tie) {
    Node *argument = graph_leaf(body->graph, OP_ARGUMENT, tie->inner->type, tie->inner->shape, body->parameters.count);
    vec_push(builder->arena, &body->parameters, (ScanParameter){tie->role, argument, NULL});
    builder->template.operands[builder->template.operand_count++] = tie->outer;
    return argument;
}

static Node *copy_drafted(const ScanBuilder *builder, Graph *into, const Node *node) {
    Node copy = *node;
    copy.operands = NEW_ARRAY(builder->graph->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        copy.operands[i] = copy_of(builder, node->operands[i]);
    return graph_add(into, &copy);
}

void scan_finish_body(ScanBuilder *builder) {
    Arena *arena = builder->graph->arena;
    Map ties = {0};
    for (int i = builder->ties.count - 1; i >= 0; i--)
        *map_slot(arena, &ties, &builder->ties.items[i].inner->id, sizeof(int)) = &builder->ties.items[i];
    ScanBody *body = NEW(builder->arena, ScanBody);
    *body = (ScanBody){graph_create(builder->arena), builder->steps, builder->reverse, .levels = 1};
    builder->template = (Node){.operands = NEW_ARRAY(arena, Node *, builder->ties.count), .attr.body = body};

    Drafted drafted = find_drafted(builder, arena, &ties);
    FOR_EACH (item, drafted) {
        const Node *node = *item;
        const ScanTie *tie = map_get(&ties, &node->id, sizeof node->id);
        body->graph->origin = (Origin){.at = node->origin.at}; // the rest is the loop's
        Node *copy = tie ? add_parameter(builder, body, tie) : copy_drafted(builder, body->graph, node);
        copy->name = node->name;
        if (node_is_scan(copy))
            body->levels = MAX(body->levels, copy->attr.body->levels + 1);
        *map_slot(arena, &builder->copies, &node->id, sizeof node->id) = copy;
    }
    FOR_EACH (tie, builder->ties)
        if (tie->role == SCAN_CARRIED)
            body->parameters.items[copy_of(builder, tie->inner)->attr.index].next = copy_of(builder, tie->next);
}

Node *scan_last(const ScanBuilder *builder, const Node *carry) {
    return add_result(builder->graph, OP_SCAN_LAST, &builder->template, copy_of(builder, carry), carry->shape);
}

Node *scan_stack(const ScanBuilder *builder, const Node *wanted) {
    return scan_stack_beside(builder->graph, &builder->template, copy_of(builder, wanted));
}
