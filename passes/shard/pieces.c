// Works back from each state's new value, through whatever treats elements one by one, and computes only this rank's
// piece of that. Where it meets a sum over ranks, it asks for a piece of the sum. Where it meets anything else, it
// takes a piece of the whole value, so an update of any kind stays right.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/shard/cutter.h"

Shape piece_shape(const Model *model, Cut cut) {
    return SHAPE(size_piece_slabs(model->sizes, cut.slabs), dim_of(cut.width));
}

static Cut cut_of_state(const Cutter *cutter, int index) {
    const State *state = &cutter->model->states.items[index];
    return state->slabs ? (Cut){state->slabs, dim_constant(state->piece.dims[1])} : (Cut){0};
}

static bool is_cut_state(const Cutter *cutter, const Node *node) {
    return node->op == OP_STATE && cut_of_state(cutter, node->attr.index).slabs;
}

// A whole weight that changes in only some rows is changed on every rank, which is less to exchange.
static Cut cut_of_result(const Cutter *cutter, const Result *result) {
    if (result->role != RESULT_STATE)
        return (Cut){0};
    bool updates_weight = (cutter->entry->traits & DLC_ENTRY_UPDATES) &&
                          cutter->model->states.items[result->index].role == DLC_STATE_WEIGHT;
    return updates_weight && result->node->op != OP_SCATTER ? cut_for(&result->node->shape, cutter->options)
                                                            : cut_of_state(cutter, result->index);
}

// ---- Which values are computed in pieces ----

static bool is_uniform(const Node *node) {
    return node->op == OP_CONSTANT || (node->op == OP_BROADCAST && !shape_long_axes(&node->operands[0]->shape));
}

static bool keeps_elements(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_COPY || node->op == OP_DETACH;
}

static bool scatters_rows(const Node *node, Cut cut) {
    return node->op == OP_SCATTER && node->attr.axis == 0 && !node->attr.takes_maximum && is_cut_by_rows(node, cut);
}

// How many of the node's first operands have a piece that gives the node's.
static int piecewise_operands(const Node *node, Cut cut) {
    if (op_class(node->op) == CLASS_ELEMENTWISE || keeps_elements(node))
        return node->operand_count;
    return scatters_rows(node, cut) ? 1 : 0;
}

static void ask_for_piece(const Cutter *cutter, const Node *node, Cut cut) {
    Forms *forms = &cutter->forms[node->id];
    if (!forms->cut.slabs && !is_uniform(node))
        forms->cut = cut;
}

static void choose_cuts(const Cutter *cutter, const Graph *old) {
    FOR_EACH (node, old->nodes)
        if ((*node)->op == OP_STATE)
            ask_for_piece(cutter, *node, cut_of_state(cutter, (*node)->attr.index));
    FOR_EACH (result, old->results)
        ask_for_piece(cutter, result->node, cut_of_result(cutter, result));
    for (int id = old->nodes.count - 1; id >= 0; id--) {
        const Node *node = old->nodes.items[id];
        Cut cut = cutter->forms[id].cut;
        for (int i = 0; cut.slabs && i < piecewise_operands(node, cut); i++)
            ask_for_piece(cutter, node->operands[i], cut);
    }
    // What the update derives from those, such as the squares of a gradient's norm.
    FOR_EACH (item, old->nodes) {
        const Node *node = *item;
        Forms *forms = &cutter->forms[node->id];
        forms->is_spread = is_cut_state(cutter, node) || (node->op == OP_ALL_SUM && forms->cut.slabs);
        for (int i = 0; i < piecewise_operands(node, forms->cut); i++) {
            const Forms *operand = &cutter->forms[node->operands[i]->id];
            forms->is_spread |= operand->is_spread;
            if (node->origin.part == PART_UPDATE)
                ask_for_piece(cutter, node, operand->cut);
        }
    }
}

// ---- Pieces ----

void work_on_pieces(Cutter *cutter, const Node *old) {
    cutter->graph->origin = old->origin;
    cutter->graph->origin.sharded = false;
}

Node *owns_any_slab(Graph *graph, Cut cut) {
    return graph_binary_number(graph, OP_LT, graph_control(graph, DLC_CONTROL_RANK), (double)cut.slabs);
}

// A piece of a gradient is stored, so that the whole need not wait for the update.
static Node *slice_of_whole(Cutter *cutter, const Node *old, Cut cut) {
    Graph *graph = cutter->graph;
    Node *slabs = graph_reshape(graph, cutter->forms[old->id].whole, SHAPE(dim_of(cut.slabs), dim_of(cut.width)));
    Node *piece = graph_slice(graph, slabs, 0, size_piece_start(cutter->model->sizes, cut.slabs), 1,
                              size_piece_slabs(cutter->model->sizes, cut.slabs));
    return old->origin.part == PART_BACKWARD ? graph_copy(graph, piece, NULL) : piece;
}

Node *piece_of(Cutter *cutter, const Node *old, Cut cut) {
    const Forms *forms = &cutter->forms[old->id];
    Shape shape = piece_shape(cutter->model, cut);
    if (forms->piece && forms->cut.slabs == cut.slabs)
        return forms->piece;
    if (old->op == OP_CONSTANT)
        return graph_constant(cutter->graph, old->type, shape, old->attr.number);
    if (!is_uniform(old))
        return slice_of_whole(cutter, old, cut);
    Node *scalar = graph_reshape(cutter->graph, cutter->forms[old->operands[0]->id].whole, SHAPE_SCALAR);
    return graph_broadcast(cutter->graph, scalar, shape);
}

// As part of the update, it starts as soon as its operand is there.
static Node *piece_of_sum(Cutter *cutter, const Node *old, Cut cut) {
    cutter->graph->origin.part = PART_UPDATE;
    return graph_exchange_pieces(cutter->graph, OP_SCATTER_SUM, cutter->forms[old->operands[0]->id].whole, cut.slabs,
                                 piece_shape(cutter->model, cut));
}

static Node *make_piece(Cutter *cutter, const Node *old, Cut cut) {
    work_on_pieces(cutter, old);
    if (keeps_elements(old))
        return piece_of(cutter, old->operands[0], cut);
    if (old->op == OP_ALL_SUM && old->type == TYPE_F32)
        return piece_of_sum(cutter, old, cut);
    if (old->op == OP_ROW_SUMS && is_cut_by_rows(old, cut))
        return piece_of_row_sums(cutter, old, cut);
    if (scatters_rows(old, cut))
        return piece_of_scatter(cutter, old, cut);
    if (op_class(old->op) != CLASS_ELEMENTWISE)
        return slice_of_whole(cutter, old, cut);
    Node smaller = *old, **operands = NEW_ARRAY(cutter->graph->arena, Node *, old->operand_count);
    smaller.shape = piece_shape(cutter->model, cut);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = piece_of(cutter, old->operands[i], cut);
    return graph_clone(cutter->graph, &smaller, operands);
}

// ---- Sums over pieces ----

static bool sums_pieces(const Cutter *cutter, const Node *node) {
    return node->op == OP_SUM && !shape_long_axes(&node->shape) && node->type == TYPE_F32 &&
           cutter->forms[node->operands[0]->id].piece;
}

// NULL unless the node is a sum over pieces, or linear in such sums. So all the terms of a norm take one exchange.
static Node *make_share(Cutter *cutter, const Node *old) {
    Graph *graph = cutter->graph;
    work_on_pieces(cutter, old);
    if (sums_pieces(cutter, old)) {
        const Forms *terms = &cutter->forms[old->operands[0]->id];
        Node *sum = graph_reshape(graph, graph_reduce(graph, OP_SUM, terms->piece, BIT(0) | BIT(1)), old->shape);
        return graph_select(graph, owns_any_slab(graph, terms->cut), sum, graph_constant_like(graph, sum, 0));
    }
    if (old->op != OP_ADD && old->op != OP_RESHAPE && old->op != OP_CONCAT && old->op != OP_SUM)
        return NULL;
    Node **operands = NEW_ARRAY(graph->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        if (!(operands[i] = cutter->forms[old->operands[i]->id].share))
            return NULL;
    return graph_clone(graph, old, operands);
}

// ---- Whole values ----

// The state that the node is, or that it narrows; or NULL.
static const Node *cut_state_behind(const Cutter *cutter, const Node *node) {
    const Node *source = node->op == OP_CAST && type_is_narrow(node->type) ? node->operands[0] : node;
    return is_cut_state(cutter, source) ? source : NULL;
}

static void gather_state(Cutter *cutter, const Node *old, const Node *state) {
    Graph *graph = cutter->graph;
    Forms *forms = &cutter->forms[old->id];
    Cut cut = cut_of_state(cutter, state->attr.index);
    work_on_pieces(cutter, state);
    Node *held = graph_leaf(graph, OP_STATE, state->type, piece_shape(cutter->model, cut), state->attr.index);
    held->name = state->name;
    forms->cut = cut;
    forms->piece = graph_cast(graph, held, old->type);
    forms->whole = graph_exchange_pieces(graph, OP_ALL_GATHER, forms->piece, cut.slabs, old->shape);
    forms->whole->name = state->name;
}

// Whether each rank runs the entry on rows of its own, of which the others know nothing.
static bool has_own_rows(const Entry *entry) {
    return entry->task != DLC_TASK_INIT && !(entry->traits & (DLC_ENTRY_SHARED | DLC_ENTRY_UPDATES));
}

static bool is_on_own_rows(const Cutter *cutter, const Node *old) {
    return has_own_rows(cutter->entry) ? old->origin.part != PART_UPDATE : old->origin.sharded;
}

// Whether the rows that a whole batch looks up are fewer than the table's.
static bool looks_up_few_rows(const Cutter *cutter, const Node *node, const Node *table) {
    if (node->op != OP_LOOKUP || !is_on_own_rows(cutter, node) || table->type != TYPE_F32 ||
        !is_cut_by_rows(table, cut_of_state(cutter, table->attr.index)))
        return false;
    Dim ids = shape_elements(&node->operands[1]->shape);
    return dim_batch_power(ids) == 1 && (cutter->options->force_fast_paths ||
                                         dim_at(ids, cutter->model->batch_size) < dim_constant(table->shape.dims[0]));
}

// By state: whether the model needs more of it than a few rows.
static const bool *find_states_read_whole(const Cutter *cutter, const Graph *old) {
    bool *is_read_whole = NEW_ARRAY(old->arena, bool, cutter->model->states.count);
    FOR_EACH (item, old->nodes)
        for (int i = 0; i < (*item)->operand_count; i++) {
            const Node *reader = *item, *state = cut_state_behind(cutter, reader->operands[i]);
            if (state && reader->origin.part != PART_UPDATE && !cut_state_behind(cutter, reader))
                is_read_whole[state->attr.index] |= i > 0 || !looks_up_few_rows(cutter, reader, state);
        }
    return is_read_whole;
}

static Node *make_whole(Cutter *cutter, const Node *old, const bool *is_read_whole) {
    Graph *graph = cutter->graph;
    Forms *forms = &cutter->forms[old->id];
    bool is_update = old->origin.part == PART_UPDATE && (cutter->entry->traits & DLC_ENTRY_UPDATES);
    if (is_update && (forms->share = make_share(cutter, old)))
        return graph_unary(graph, OP_ALL_SUM, forms->share);
    if (old->op == OP_LOOKUP) {
        const Node *table = old->operands[0], *state = cut_state_behind(cutter, table);
        const Forms *rows = &cutter->forms[table->id];
        if (state && !is_read_whole[state->attr.index] && looks_up_few_rows(cutter, old, state))
            return look_up_own_ids(cutter, old, state);
        if (is_update && !old->origin.sharded && old->type == TYPE_F32 && rows->is_spread &&
            is_cut_by_rows(table, rows->cut))
            return look_up_common_ids(cutter, old);
    }
    Node **operands = NEW_ARRAY(graph->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = cutter->forms[old->operands[i]->id].whole;
    graph->origin = old->origin;
    graph->origin.sharded = is_on_own_rows(cutter, old);
    return graph_clone(graph, old, operands);
}

// ---- The graph ----

static Node *make_result(Cutter *cutter, const Result *result) {
    Cut cut = cut_of_result(cutter, result);
    if (!cut.slabs)
        return cutter->forms[result->node->id].whole;
    work_on_pieces(cutter, result->node);
    Node *piece = piece_of(cutter, result->node, cut);
    if (cutter->model->states.items[result->index].slabs)
        return piece;
    return graph_exchange_pieces(cutter->graph, OP_ALL_GATHER, piece, cut.slabs, result->node->shape);
}

Graph *graph_in_pieces(const Model *model, const PassOptions *options, const Entry *entry) {
    Graph *old = entry->graph;
    Cutter cutter = {model, options, entry, graph_successor(old), NEW_ARRAY(old->arena, Forms, old->nodes.count)};
    choose_cuts(&cutter, old);
    bool has_pieces = false;
    FOR_EACH (node, old->nodes) { // all gathers come first, so that the schedule may start each whenever it likes
        const Node *state = cut_state_behind(&cutter, *node);
        if (state)
            gather_state(&cutter, *node, state);
        has_pieces |= cutter.forms[(*node)->id].cut.slabs != 0;
    }
    FOR_EACH (result, old->results)
        has_pieces |= cut_of_result(&cutter, result).slabs != 0;
    if (!has_pieces)
        return old;

    const bool *is_read_whole = find_states_read_whole(&cutter, old);
    FOR_EACH (node, old->nodes) {
        Forms *forms = &cutter.forms[(*node)->id];
        if (forms->whole)
            continue;
        forms->whole = node_inherit_name(make_whole(&cutter, *node, is_read_whole), *node);
        if (forms->cut.slabs)
            forms->piece = node_inherit_name(make_piece(&cutter, *node, forms->cut), *node);
    }
    FOR_EACH (result, old->results)
        graph_add_result(cutter.graph, result->role, result->index, make_result(&cutter, result));
    graph_prune(cutter.graph);
    return cutter.graph;
}
