// Makes the three entries that take a training step some rows at a time, with the result of taking them all at once.
//
// The step is cut at its reductions over rows, whose values add up in accumulators. Those that flow back into the rows,
// as a count of labels does into every gradient, are gathered first, by TOTAL. The rest are gathered by ACCUMULATE, and
// UPDATE computes all that follows from them.
//
//   loss = sum(losses) / sum(valid)
//     =>  TOTAL:       count += sum(valid)
//         ACCUMULATE:  total += sum(losses); gradient += that of sum(losses) / count
//         UPDATE:      loss = total / count; the optimiser's step
//
// A step that would need a third round over the rows, as batch norm does, is refused.
//
// Some work on rows is late: UPDATE does it on the whole batch, from operands that ACCUMULATE has kept. A lazy
// optimiser's search for distinct ids is late. So is a large table's gradient in the two SPARSE entries, which keep its
// ids and rows instead of a table-sized sum. Which is smaller depends on the batch size, so the runtime chooses.
//
// Where it can be done, no state has a masked size. Then each part may run at its own, as a group of like length.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/batches/passes.h"
#include "passes/batches/ragged_sums.h"
#include "passes/decompose/decompose.h"
#include "passes/rows/parts.h"
#include "passes/rows/row_numbers.h"

enum { ROUNDS = 2 }; // TOTAL and ACCUMULATE

typedef struct {
    int rounds;        // how many rounds over the rows must end before the value is known
    const Node *waits; // the first reduction in the longest such chain, or NULL
    bool is_late;
} Facts;

typedef struct {
    Model *model;
    const PassOptions *options;
    Graph *train;
    bool *feeds_rows; // by id: a round's work on rows depends on it
    int *states;      // by id: the state that gathers a reduction or takes a kept value's part, or -1
    // For the dense or for the sparse entries:
    Rows *rows; // ROWS_NONE for late work
    Facts *facts;
    const bool *deferred;
} Split;

static bool refuse(Model *model, const Node *node, const char *why) {
    Location at = node->origin.at;
    model->why_no_micro_batches = at.file ? arena_format(model->arena, "%s:%d: %s", at.file->path, at.line, why) : why;
    return false;
}

static bool works_on_rows(const Node *node) {
    bool found = node_has_rows(node);
    for (int i = 0; i < node->operand_count; i++)
        found |= node_has_rows(node->operands[i]);
    return found;
}

static bool is_update(const Node *node) {
    return node->origin.part == PART_UPDATE && node->op != OP_INPUT;
}

static void find_feeders(Split *split) {
    for (int id = split->train->nodes.count - 1; id >= 0; id--) {
        const Node *node = split->train->nodes.items[id];
        bool feeds = split->feeds_rows[id] || (works_on_rows(node) && !is_update(node));
        for (int i = 0; i < node->operand_count; i++)
            split->feeds_rows[node->operands[i]->id] |= feeds;
    }
}

static bool can_be_late(const Split *split, const Node *node) {
    return works_on_rows(node) && !split->feeds_rows[node->id];
}

static bool is_sparse_gradient(const Split *split, const Node *node) {
    return node->op == OP_ROW_SUMS && can_be_late(split, node) &&
           row_sums_are_sparse(node, split->model, split->options);
}

static void defer_sums(Split *split) {
    const Graph *train = split->train;
    bool *waits = NEW_ARRAY(train->arena, bool, train->nodes.count);
    bool *deferred = NEW_ARRAY(train->arena, bool, train->nodes.count);
    for (int id = 0; id < train->nodes.count; id++)
        waits[id] = split->facts[id].rounds > 0;
    defer_ragged_sums(train, model_masked_sizes(split->model), waits, split->rows, deferred);
    const bool *also_deferred = parts_defer_sums(train, split->rows);
    for (int id = 0; id < train->nodes.count; id++)
        deferred[id] |= also_deferred[id];
    split->deferred = deferred;
}

static bool analyse(Split *split, bool is_sparse) {
    split->rows = NEW_ARRAY(split->model->arena, Rows, split->train->nodes.count);
    split->facts = NEW_ARRAY(split->model->arena, Facts, split->train->nodes.count);
    FOR_EACH (item, split->train->nodes) {
        const Node *node = *item;
        Facts *facts = &split->facts[node->id];
        if ((is_update(node) && can_be_late(split, node)) || (is_sparse && is_sparse_gradient(split, node))) {
            *facts = (Facts){.rounds = ROUNDS, .waits = node, .is_late = true};
            continue;
        }
        Rows rows = split->rows[node->id] = rows_of(split->model->arena, node, split->rows);
        if (rows.kind == ROWS_MIXED)
            return refuse(split->model, node, "this mixes the rows of a batch");
        for (int i = 0; i < node->operand_count; i++) {
            const Facts *operand = &split->facts[node->operands[i]->id];
            if (operand->rounds > facts->rounds)
                *facts = (Facts){.rounds = operand->rounds, .waits = operand->waits};
        }
        if (rows.kind != ROWS_NONE && facts->rounds >= ROUNDS)
            return refuse(split->model, facts->waits, "a result over the whole batch flows back into its rows");
        if (rows.kind == ROWS_REDUCED && facts->rounds++ == 0)
            facts->waits = node;
    }
    defer_sums(split);
    return true;
}

// ---- The states, which are added when an entry first needs them ----

static int add_state(const Split *split, const char *prefix, const Node *node, Shape shape, int owner) {
    Model *model = split->model;
    Declaration tensor = {arena_format(model->arena, "%s.%d", prefix, node->id), node->type, shape, node->origin.at};
    vec_push(model->arena, &model->states,
             (State){tensor, DLC_STATE_ACCUMULATOR, .owner = owner, .place = node->origin.place});
    return model->states.count - 1;
}

// Whether it is a gradient, or like one, of which each rank needs only a piece.
static bool is_scattered(const Split *split, const Node *node) {
    Dim elements = shape_elements(&node->shape);
    return split->options->sharding && !split->feeds_rows[node->id] && node->type == TYPE_F32 &&
           rows_combiner(node) == OP_ADD && dim_is_static(elements) && dim_constant(elements) > 1;
}

static int accumulator_of(const Split *split, const Node *node) {
    int *state = &split->states[node->id];
    Shape shape = node->shape.rank <= DLC_MAX_RANK ? node->shape : SHAPE(shape_elements(&node->shape));
    if (*state < 0) {
        *state = add_state(split, "accumulator", node, shape, -1);
        split->model->states.items[*state].combiner = rows_combiner(node);
        split->model->states.items[*state].is_scattered = is_scattered(split, node);
    }
    return *state;
}

// The state for a micro-batch's rows of the node. The next one has the whole batch's.
static int part_of(const Split *split, const Node *node) {
    int *state = &split->states[node->id];
    if (*state < 0) {
        Shape shape = part_rows_shape(node);
        if (dim_declared_sizes(shape.dims[1]) & model_masked_sizes(split->model))
            shape.dims[1] = dim_of(dim_at(shape.dims[1], 1));
        *state = add_state(split, "part", node, shape, -1);
        add_state(split, "kept", node, shape, *state);
    }
    return *state;
}

// ---- The entries ----

typedef enum { TURN_TOTAL, TURN_ACCUMULATE, TURN_UPDATE, TURN_COUNT } Turn;

typedef struct {
    const Split *split;
    Turn turn;
} Rewriting;

// Each rank has accumulators of its own, which its first part starts afresh.
static Node *begins_sums(Graph *graph) {
    Node *first_row = graph_control(graph, DLC_CONTROL_FIRST_ROW);
    return graph_binary(graph, OP_EQ, first_row, graph_control(graph, DLC_CONTROL_SHARD_START));
}

static Node *add_share(Graph *graph, const Node *old, Node *begins, Node *total, Node *share) {
    return graph_select(graph, begins, share, graph_binary(graph, rows_combiner(old), total, share));
}

// With sharded weights, ranks run their micro-batches in lockstep, and each adds up only its piece of a gradient.
static Node *next_total(Graph *graph, const Split *split, const Node *old, Node *total, Node *share) {
    if (split->options->sharding != DLC_SHARD_WEIGHTS)
        return add_share(graph, old, begins_sums(graph), total, share);
    Node *is_idle = graph_cast(graph, graph_control(graph, DLC_CONTROL_IDLE), TYPE_BOOL);
    Node *begins = graph_binary(graph, OP_AND, begins_sums(graph), graph_unary(graph, OP_NOT, is_idle));
    if (!is_scattered(split, old))
        return graph_select(graph, is_idle, total, add_share(graph, old, begins, total, share));
    share = graph_select(graph, is_idle, graph_constant_like(graph, share, 0), share);
    graph->origin.part = PART_UPDATE;
    return add_share(graph, old, begins, total, graph_unary(graph, OP_ALL_SUM, share));
}

static Node *rewrite_for_turn(Graph *graph, const Node *old, Node *const *operands, void *context) {
    const Rewriting *rewriting = context;
    const Split *split = rewriting->split;
    if (old->op == OP_SIZE)
        return part_size(graph, old);
    if (old->op == OP_IOTA && split->rows[old->id].kind == ROWS_APART)
        return model_masked_sizes(split->model) ? grouped_iota(graph, split->model, old)
                                                : part_iota(graph, old, DLC_CONTROL_FIRST_ROW);
    if (split->rows[old->id].kind != ROWS_REDUCED)
        return NULL;
    Node *share = part_share(graph, old, operands, DLC_CONTROL_FIRST_ROW);
    if (split->deferred[old->id])
        return share;
    int state = accumulator_of(split, old);
    Node *stored = model_read_state(split->model, graph, state), *total = graph_reshape(graph, stored, old->shape);
    if (rewriting->turn == (split->feeds_rows[old->id] ? TURN_TOTAL : TURN_ACCUMULATE)) {
        Node *next = next_total(graph, split, old, total, share);
        graph_add_result(graph, RESULT_STATE, state, graph_reshape(graph, next, stored->shape));
    }
    bool is_ranks_own = split->options->sharding == DLC_SHARD_OPTIMIZER && is_scattered(split, old);
    return is_ranks_own ? graph_unary(graph, OP_ALL_SUM, total) : total;
}

// The values with rows that the rounds make and late work reads. A constant is made again instead.
static bool *find_kept(const Split *split) {
    bool *is_kept = NEW_ARRAY(split->model->arena, bool, split->train->nodes.count);
    FOR_EACH (node, split->train->nodes)
        for (int i = 0; split->facts[(*node)->id].is_late && i < (*node)->operand_count; i++) {
            const Node *operand = (*node)->operands[i];
            is_kept[operand->id] = split->rows[operand->id].kind == ROWS_APART && operand->op != OP_CONSTANT;
        }
    return is_kept;
}

// Late work adds up rows by their ids, so what pads a kept row is zeros, and repeats of its first id.
static void keep_part(Graph *graph, const Split *split, const Node *old, Node *node) {
    int state = part_of(split, old);
    Node *rows = part_rows_first(graph, node, split->rows[old->id]);
    Dim used = rows->shape.dims[1], room = split->model->states.items[state].tensor.shape.dims[1];
    Node *padded = dim_equal(used, room) ? rows : graph_pad(graph, rows, 1, dim_of(0), 1, room, 0);
    if (padded != rows && !type_is_float(rows->type)) {
        Node *is_used =
            graph_binary(graph, OP_LT, graph_iota(graph, TYPE_I64, room), graph_size(graph, TYPE_I64, used));
        padded = graph_select(graph, is_used, padded, graph_slice(graph, rows, 1, dim_of(0), 1, dim_of(1)));
    }
    graph_add_result(graph, RESULT_STATE, state, padded);
}

static Node *read_kept(Graph *graph, const Split *split, const Node *old) {
    Node *kept = model_read_state(split->model, graph, part_of(split, old) + 1);
    kept = graph_slice(graph, kept, 1, dim_of(0), 1, part_rows_shape(old).dims[1]);
    return part_rows_back(graph, kept, old, split->rows[old->id]);
}

// NULL if the entry has nothing to do.
static Graph *build_graph(const Split *split, Turn turn) {
    Graph *graph = graph_successor(split->train);
    Node **map = NEW_ARRAY(graph->arena, Node *, split->train->nodes.count);
    const bool *is_kept = find_kept(split);
    FOR_EACH (item, split->train->nodes) {
        const Node *old = *item;
        Node *node = graph_carry(graph, old, map, rewrite_for_turn, &(Rewriting){split, turn});
        if (is_kept[old->id] && turn == TURN_ACCUMULATE)
            keep_part(graph, split, old, node);
        if (is_kept[old->id] && turn == TURN_UPDATE)
            node = read_kept(graph, split, old);
        map[old->id] = node;
    }
    if (turn == TURN_UPDATE)
        FOR_EACH (result, split->train->results)
            graph_add_result(graph, result->role, result->index, map[result->node->id]);
    graph_prune(graph);
    return graph->results.count ? graph : NULL;
}

static bool has_sparse_gradient(const Split *split) {
    FOR_EACH (node, split->train->nodes)
        if (is_sparse_gradient(split, *node))
            return true;
    return false;
}

// Adds a graph for each turn, and the way that runs them. One that is NULL is left out, or was added before.
static void add_way(Model *model, const char *const names[TURN_COUNT], Graph *const graphs[TURN_COUNT]) {
    static const Entry turns[TURN_COUNT] = {
        [TURN_TOTAL] = {.description = "a micro-batch's totals", .traits = DLC_ENTRY_ON_PARTS},
        [TURN_ACCUMULATE] = {.description = "a micro-batch's gradients",
                             .traits = DLC_ENTRY_ON_PARTS | DLC_ENTRY_DIFFERENTIATES},
        [TURN_UPDATE] = {.description = "the update after the micro-batches", .traits = DLC_ENTRY_UPDATES},
    };
    for (Turn turn = 0; turn < TURN_COUNT; turn++)
        if (graphs[turn])
            entries_add(&model->entries, (Entry){names[turn], turns[turn].description, DLC_TASK_TRAIN,
                                                 turns[turn].traits, .graph = graphs[turn]});
    entries_add_way(model->arena, &model->entries, names, TURN_COUNT);
}

bool pass_split_batches(Model *model, const PassOptions *options) {
    Graph *train = entries_graph(&model->entries, DLC_TASK_TRAIN), *graphs[TURN_COUNT];
    if (!train)
        return true;
    Split split = {model, options, train, .feeds_rows = NEW_ARRAY(model->arena, bool, train->nodes.count),
                   .states = NEW_ARRAY(model->arena, int, train->nodes.count)};
    for (int id = 0; id < train->nodes.count; id++)
        split.states[id] = -1;
    find_feeders(&split);
    if (!analyse(&split, false))
        return true;
    if (!(graphs[TURN_ACCUMULATE] = build_graph(&split, TURN_ACCUMULATE))) {
        refuse(model, train->results.items[0].node, "the step has no sum over rows to split");
        return true;
    }
    graphs[TURN_TOTAL] = build_graph(&split, TURN_TOTAL);
    graphs[TURN_UPDATE] = build_graph(&split, TURN_UPDATE);
    add_way(model, (const char *[]){"total", "accumulate", "update"}, graphs);
    if (has_sparse_gradient(&split) && analyse(&split, true)) {
        graphs[TURN_TOTAL] = NULL;
        graphs[TURN_ACCUMULATE] = build_graph(&split, TURN_ACCUMULATE);
        graphs[TURN_UPDATE] = build_graph(&split, TURN_UPDATE);
        add_way(model, (const char *[]){"total", "sparse accumulate", "sparse update"}, graphs);
    }
    return true;
}
