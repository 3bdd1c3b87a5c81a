#include "passes/rows/scans.h"

#include "ir/scan.h"

static const Rows mixed = {.kind = ROWS_MIXED}, reduced = {.kind = ROWS_REDUCED};

// Whether the node's value for all rows is the sum of its values for the shards, as some operand's is.
static bool keeps_a_sum(const Node *node, const Rows *known) {
    bool is_linear = op_class(node->op) == CLASS_VIEW || node->op == OP_ADD || node->op == OP_SUB ||
                     node->op == OP_NEG || node->op == OP_SUM || node->op == OP_CONCAT ||
                     (node->op == OP_PAD && node->attr.number == 0);
    for (int i = 0; i < node->operand_count; i++)
        is_linear &= known[node->operands[i]->id].kind == ROWS_REDUCED || node_is_number(node->operands[i], 0);
    return is_linear && !node_has_rows(node);
}

// Nothing can complete a sum over rows within a step.
static Rows rows_in_step(Arena *arena, const Node *node, const Rows *known) {
    bool reads_sum = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (known[node->operands[i]->id].kind == ROWS_MIXED)
            return mixed;
        reads_sum |= known[node->operands[i]->id].kind == ROWS_REDUCED;
    }
    if (reads_sum)
        return keeps_a_sum(node, known) ? reduced : mixed;
    if (node_counts_rows(node) || (node->op == OP_IOTA && node_has_rows(node)))
        return mixed;
    Rows rows = rows_of(arena, node, known);
    return rows.kind == ROWS_REDUCED && (rows_combiner(node) != OP_ADD || node->op == OP_SCATTER) ? mixed : rows;
}

static Rows rows_of_argument(const ScanParameter *parameter, const Node *operand, const Rows *known) {
    if (!node_has_rows(operand))
        return (Rows){.kind = ROWS_NONE};
    Rows rows = known[operand->id];
    rows.axis -= parameter->role == SCAN_STEPPED;
    return rows.kind == ROWS_APART ? rows : mixed;
}

static bool same_blocks(Blocks a, Blocks b) {
    for (int i = 0; i < a.count && a.count == b.count; i++)
        if (!dim_equal(a.items[i].count, b.items[i].count) || !dim_equal(a.items[i].inner, b.items[i].inner))
            return false;
    return a.count == b.count;
}

// What holds for a carry at every step, if `now` holds for its first values and `next` for the following one.
static Rows rows_of_carry(Arena *arena, Rows now, Rows next) {
    if (now.kind == ROWS_APART && next.kind == ROWS_APART) {
        now.blocks = blocks_unify(arena, now.blocks, next.blocks);
        return now.blocks.count ? now : mixed;
    }
    return now.kind == next.kind ? now : mixed;
}

// False if nothing changed.
static bool update_carries(Arena *arena, const ScanBody *body, Rows *inner) {
    bool changed = false;
    FOR_EACH (parameter, body->parameters) {
        if (!parameter->next)
            continue;
        Rows *now = &inner[parameter->argument->id];
        Rows rows = rows_of_carry(arena, *now, inner[parameter->next->id]);
        changed |= rows.kind != now->kind || !same_blocks(rows.blocks, now->blocks);
        *now = rows;
    }
    return changed;
}

// Whether the carry starts at zero, and each step adds a sum over rows to it.
static bool adds_up_sums(const Node *result, const ScanParameter *carry, const Rows *inner) {
    const Node *next = carry->next;
    return next && next->op == OP_ADD && next->operands[0] == carry->argument &&
           inner[next->operands[1]->id].kind == ROWS_REDUCED &&
           node_is_number(result->operands[carry->argument->attr.index], 0);
}

static void examine_step(Arena *arena, const ScanBody *body, Rows *inner) {
    FOR_EACH (node, body->graph->nodes)
        if ((*node)->op != OP_ARGUMENT)
            inner[(*node)->id] = rows_in_step(arena, *node, inner);
}

Rows rows_of_scan(Arena *arena, const Node *result, const Rows *known) {
    const ScanBody *body = result->attr.body;
    if (dim_has_rows(body->steps))
        return mixed;
    Rows *inner = NEW_ARRAY(arena, Rows, body->graph->nodes.count);
    FOR_EACH (parameter, body->parameters)
        inner[parameter->argument->id] =
            rows_of_argument(parameter, result->operands[parameter->argument->attr.index], known);
    examine_step(arena, body, inner);
    FOR_EACH (parameter, body->parameters)
        if (adds_up_sums(result, parameter, inner))
            inner[parameter->argument->id] = reduced;
    do
        examine_step(arena, body, inner);
    while (update_carries(arena, body, inner));

    Rows rows = inner[scan_inner(result)->id];
    rows.axis += rows.kind == ROWS_APART && result->op == OP_SCAN_STACK;
    return rows;
}
