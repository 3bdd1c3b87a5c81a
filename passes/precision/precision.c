// Puts the casts of `--precision` into the graphs. Every target then rounds at the same places, however it fuses.
//
//   h = relu(x @ w + b)   =>   h = bf16(relu(f32(bf16(bf16(x) @ bf16(w) + f32(bf16(b))))))
//
// precision/roles.c tells activations from other floats, and precision/choice.c chooses those that are rounded.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scan.h"
#include "passes/precision/choice.h"
#include "passes/precision/compact_weights.h"
#include "passes/precision/passes.h"

typedef struct Narrower {
    Type type;
    const Roles *roles;
    const Rounding *roundings;
    Graph *into;
    Node **computed, **wide, **narrow; // by old id: the value before any rounding, as readers see it, and as stored
    Node **saved;                      // likewise: a forward value as the backward pass sees it
    struct Narrower **bodies;          // by the old id of each loop's first result
    Node loop;                         // for a body: the new one, and its operands
} Narrower;

static Node *narrow_of(Narrower *narrower, const Node *old);

static Node *moved_narrow(Narrower *narrower, const Node *old) {
    Node proposed = *old;
    proposed.type = narrower->type;
    proposed.operands = NEW_ARRAY(narrower->into->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        proposed.operands[i] = narrow_of(narrower, old->operands[i]);
    narrower->into->origin = old->origin;
    return graph_add(narrower->into, &proposed);
}

// The cast goes below all views, so that the readers of one tensor share it. It runs where that tensor is made.
static Node *narrow_of(Narrower *narrower, const Node *old) {
    Node **narrow = &narrower->narrow[old->id];
    if (*narrow)
        return *narrow;
    Graph *into = narrower->into;
    Origin origin = into->origin;
    into->origin = old->origin;
    if (old->op == OP_CONSTANT)
        *narrow = graph_constant(into, narrower->type, old->shape, old->attr.number);
    else if (node_only_moves(old))
        *narrow = moved_narrow(narrower, old);
    else
        *narrow = graph_cast(into, narrower->computed[old->id], narrower->type);
    into->origin = origin;
    return node_inherit_name(*narrow, old);
}

// What follows from a saved value is computed again from that, so the f32 one need not wait.
static Node *saved_of(Narrower *narrower, const Node *old) {
    Node **saved = &narrower->saved[old->id];
    Rounding rounding = narrower->roundings[old->id];
    if (*saved || rounding.is_rounded || old->origin.part != PART_FORWARD || !node_can_be_redone(old))
        return *saved ? *saved : narrower->wide[old->id];
    Graph *into = narrower->into;
    Node **operands = NEW_ARRAY(into->arena, Node *, old->operand_count);
    bool differs = false;
    for (int i = 0; i < old->operand_count; i++) {
        operands[i] = saved_of(narrower, old->operands[i]);
        differs |= operands[i] != narrower->wide[old->operands[i]->id];
    }
    Origin origin = into->origin;
    into->origin = old->origin;
    into->origin.part = PART_BACKWARD;
    *saved = differs ? graph_clone(into, old, operands) : narrower->wide[old->id];
    into->origin = origin;
    return *saved;
}

static Node *narrow_operands(Graph *into, const Node *old, Node *const *given, void *context) {
    Narrower *narrower = context;
    const Rounding *rounding = &narrower->roundings[old->id];
    bool is_narrowed = narrower->roles->of[old->id].is_narrowed;
    Node proposed = *old;
    proposed.operands = arena_copy(into->arena, (const void *)given, (size_t)old->operand_count * sizeof(Node *));
    for (int i = 0; i < old->operand_count; i++)
        if (is_narrowed && product_multiplies(old, i))
            proposed.operands[i] = narrow_of(narrower, old->operands[i]);
        else if (old->operands[i] == rounding->bias)
            proposed.operands[i] = graph_cast(into, narrow_of(narrower, rounding->bias), old->type);
        else if (old->origin.part == PART_BACKWARD)
            proposed.operands[i] = saved_of(narrower, old->operands[i]);
    if (is_narrowed && rounding->is_rounded && op_is_call(old->op)) // a call has no epilogue to round in
        proposed.type = narrower->type;
    return graph_add(into, &proposed);
}

// ---- Loops ----

static Narrower *narrower_create(Type type, const Roles *roles, const Rounding *outer) {
    const Graph *graph = roles->graph;
    Narrower *narrower = NEW(graph->arena, Narrower);
    *narrower = (Narrower){.type = type,
                           .roles = roles,
                           .roundings = choose_roundings(roles, outer),
                           .into = graph_successor(graph),
                           .computed = NEW_ARRAY(graph->arena, Node *, graph->nodes.count),
                           .wide = NEW_ARRAY(graph->arena, Node *, graph->nodes.count),
                           .narrow = NEW_ARRAY(graph->arena, Node *, graph->nodes.count),
                           .saved = NEW_ARRAY(graph->arena, Node *, graph->nodes.count),
                           .bodies = NEW_ARRAY(graph->arena, Narrower *, graph->nodes.count)};
    return narrower;
}

static void narrow_nodes(Narrower *narrower);

static bool is_stacked_narrow(const Narrower *narrower, const Node *result) {
    const Rounding *rounding = &narrower->roundings[result->id];
    return result->op == OP_SCAN_STACK && (rounding->is_rounded || rounding->wanted_narrow);
}

static Narrower *narrow_body(Narrower *outer, const Node *leader) {
    const Graph *graph = outer->roles->graph;
    const ScanBody *old = leader->attr.body;
    Narrower *inner = narrower_create(outer->type, outer->roles->bodies[leader->id], outer->roundings);
    narrow_nodes(inner);
    FOR_EACH (result, graph->nodes)
        if (outer->roles->leaders[(*result)->id] == leader && is_stacked_narrow(outer, *result))
            narrow_of(inner, scan_inner(*result));

    ScanBody *body = NEW(graph->arena, ScanBody);
    *body = (ScanBody){inner->into, old->steps, old->reverse, .levels = old->levels};
    inner->loop = (Node){.operands = NEW_ARRAY(graph->arena, Node *, leader->operand_count), .attr.body = body};
    FOR_EACH (parameter, old->parameters) {
        Node *argument = inner->computed[parameter->argument->id];
        const Node *given = leader->operands[argument->attr.index];
        inner->loop.operands[argument->attr.index] =
            argument->type == given->type ? outer->wide[given->id] : narrow_of(outer, given);
        Node *next = parameter->next ? inner->computed[parameter->next->id] : NULL;
        if (next && next->type != argument->type)
            next = inner->wide[parameter->next->id];
        vec_push(graph->arena, &body->parameters, (ScanParameter){parameter->role, argument, next});
    }
    return inner;
}

static Node *loop_result(Graph *into, const Narrower *inner, const Node *old, const Node *value) {
    Node proposed = *old;
    proposed.type = value->type;
    proposed.operands = inner->loop.operands;
    proposed.attr.body = inner->loop.attr.body;
    proposed.attr.inner = value->id;
    into->origin = old->origin;
    Node *result = graph_add(into, &proposed);
    result->name = old->name;
    return result;
}

// A stack that is wanted narrow is rounded step by step, so that there is no other.
static void narrow_loop_result(Narrower *narrower, const Node *old) {
    const Node *leader = narrower->roles->leaders[old->id];
    if (leader == old)
        narrower->bodies[old->id] = narrow_body(narrower, old);
    const Narrower *inner = narrower->bodies[leader->id];
    if (is_stacked_narrow(narrower, old))
        narrower->narrow[old->id] = loop_result(narrower->into, inner, old, inner->narrow[old->attr.inner]);
    const Node *value = inner->computed[old->attr.inner];
    narrower->computed[old->id] =
        loop_result(narrower->into, inner, old, value->type == old->type ? value : inner->wide[old->attr.inner]);
}

// ---- The pass ----

static Node *narrow_argument(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)operands;
    const Narrower *narrower = context;
    Type type = narrower->roundings[old->id].is_rounded ? narrower->type : old->type;
    return graph_leaf(into, OP_ARGUMENT, type, old->shape, old->attr.index);
}

static void narrow_nodes(Narrower *narrower) {
    Graph *into = narrower->into;
    FOR_EACH (item, narrower->roles->graph->nodes) {
        const Node *old = *item;
        if (node_is_scan(old))
            narrow_loop_result(narrower, old);
        else
            narrower->computed[old->id] = graph_carry(
                into, old, narrower->wide, old->op == OP_ARGUMENT ? narrow_argument : narrow_operands, narrower);
        narrower->wide[old->id] = narrower->roundings[old->id].is_rounded
                                      ? graph_cast(into, narrow_of(narrower, old), old->type)
                                      : narrower->computed[old->id];
        if (narrower->roundings[old->id].is_saved)
            narrower->saved[old->id] = graph_cast(into, narrow_of(narrower, old), old->type);
    }
}

static Graph *narrow_entry(const Model *model, const Graph *given, Type type) {
    const Graph *graph = graph_rewrite(given, NULL, NULL); // without the readers that no result needs
    Narrower *narrower = narrower_create(type, find_roles(model, graph), NULL);
    narrow_nodes(narrower);
    return graph_carry_results(narrower->into, graph, narrower->wide);
}

bool pass_set_precision(Model *model, const PassOptions *options) {
    choose_compact_weights(model, options);
    Type type = precision_type(options->precision);
    FOR_EACH (entry, model->entries.list)
        if (type_is_narrow(type) && entry->task != DLC_TASK_INIT && entry->task != DLC_TASK_METRICS)
            entry->graph = narrow_entry(model, entry->graph, type);
    return true;
}
