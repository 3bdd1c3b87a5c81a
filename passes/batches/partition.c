// Makes the entry `shard`: the training step as each of several ranks runs it, with one device's result.
//
//   loss = sum(f(x)) / batch  =>  loss = all_sum(sum(f(x's own rows))) / whole_rows
//   sort(f(x))                =>  sort(all_gather(f(x's own rows)))
//
// What keeps rows apart runs on the rank's own rows, and is marked `sharded`. The rest runs alike on every rank, and
// there `batch` counts all rows. The gradients are already in the graph, so they need no rules of their own here.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/batches/combine.h"
#include "passes/batches/passes.h"
#include "passes/decompose/decompose.h"
#include "passes/rows/parts.h"

typedef enum {
    FORM_WHOLE,  // every rank computes all of it
    FORM_SHARD,  // each rank computes its rows, or its share of a sum
    FORM_EITHER, // it has rows but reads no data, so it is computed in whichever form is needed
} Form;

typedef struct {
    Form form;
    bool counts_rows; // to compute it takes the whole batch's `batch`, which a sharded kernel does not have
    Node *whole, *shard;
} Facts;

typedef struct {
    const Model *model;
    const PassOptions *options;
    Graph *graph;
    Rows *rows; // of a value whose form is whole: how a rank would take its rows of it
    Facts *facts;
    const bool *deferred;
} Partition;

// ---- Each node's form ----

// A large table's gradient is made on every rank from all ranks' rows, which are less to exchange than the table.
static bool is_summed_over_ranks(const Partition *partition, const Node *node) {
    bool is_sparse = node->op == OP_ROW_SUMS && row_sums_are_sparse(node, partition->model, partition->options);
    return rows_combiner(node) == OP_ADD && !is_sparse;
}

static Form choose_form(const Partition *partition, const Node *node, Rows rows) {
    bool reads_shard = node->op == OP_INPUT, reads_whole = false;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        reads_shard |= node_has_rows(operand) && partition->facts[operand->id].form == FORM_SHARD;
        reads_whole |= node_has_rows(operand) && partition->facts[operand->id].form == FORM_WHOLE;
    }
    if (node->origin.part == PART_UPDATE && node->op != OP_INPUT && (reads_shard || rows.kind != ROWS_APART))
        return FORM_WHOLE;
    if (rows.kind == ROWS_APART && reads_shard)
        return FORM_SHARD;
    if (rows.kind == ROWS_APART)
        return reads_whole ? FORM_WHOLE : FORM_EITHER;
    return rows.kind == ROWS_REDUCED && reads_shard && is_summed_over_ranks(partition, node) ? FORM_SHARD : FORM_WHOLE;
}

static void choose_forms(Partition *partition, const Graph *train) {
    FOR_EACH (item, train->nodes) {
        const Node *node = *item;
        Rows rows = rows_of(train->arena, node, partition->rows);
        Form form = partition->facts[node->id].form = choose_form(partition, node, rows);
        partition->rows[node->id] = form == FORM_WHOLE ? rows_of_whole(train->arena, node) : rows;
    }
    partition->deferred = parts_defer_sums(train, partition->rows);
    FOR_EACH (node, train->nodes)
        if (partition->rows[(*node)->id].kind == ROWS_REDUCED)
            partition->facts[(*node)->id].form = FORM_SHARD;
}

// ---- Between the two forms ----

static void work_for(Graph *graph, const Node *old, bool sharded) {
    graph->origin = old->origin;
    graph->origin.sharded = sharded;
}

static Node *exchange(Graph *graph, Op op, Node *x) {
    Origin origin = graph->origin;
    graph->origin.place = PLACE_GPU; // where there is one, ranks talk through it
    graph->origin.sharded = false;
    Node *all = graph_unary(graph, op, x);
    graph->origin.place = origin.place;
    return all;
}

static Node *whole_of(Partition *partition, const Node *old) {
    Facts *facts = &partition->facts[old->id];
    Graph *graph = partition->graph;
    if (facts->whole)
        return facts->whole;
    work_for(graph, old, true);
    Node *all = exchange(graph, OP_ALL_GATHER, part_rows_first(graph, facts->shard, partition->rows[old->id]));
    return facts->whole = part_rows_back(graph, all, old, partition->rows[old->id]);
}

// What passes into sharded kernels is stored first, at strides that do not depend on `batch`.
static Node *shard_of(Partition *partition, const Node *old) {
    Facts *facts = &partition->facts[old->id];
    Graph *graph = partition->graph;
    if (facts->shard)
        return facts->shard;
    work_for(graph, old, false);
    if (!node_has_rows(old))
        return facts->shard = facts->counts_rows ? graph_copy(graph, facts->whole, NULL) : facts->whole;
    Node *all = graph_copy(graph, part_rows_first(graph, facts->whole, partition->rows[old->id]), NULL);
    work_for(graph, old, true);
    Node *own = graph_binary(graph, OP_ADD, graph_iota(graph, TYPE_I32, dim_batch()),
                             graph_control(graph, DLC_CONTROL_SHARD_START));
    return facts->shard = part_rows_back(graph, graph_lookup(graph, all, own), old, partition->rows[old->id]);
}

// ---- The new graph ----

static Node **operands_in(Partition *partition, const Node *old, bool sharded) {
    Node **operands = NEW_ARRAY(partition->graph->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = (sharded ? shard_of : whole_of)(partition, old->operands[i]);
    work_for(partition->graph, old, sharded);
    return operands;
}

static void build_whole(Partition *partition, const Node *old) {
    Facts *facts = &partition->facts[old->id];
    Node **operands = operands_in(partition, old, false);
    Graph *graph = partition->graph;
    facts->whole =
        node_inherit_name(old->op == OP_SIZE ? part_size(graph, old) : graph_clone(graph, old, operands), old);
    facts->counts_rows = node_has_rows(old);
    for (int i = 0; i < old->operand_count; i++)
        facts->counts_rows |= node_has_rows(old->operands[i]) || partition->facts[old->operands[i]->id].counts_rows;
}

static void build_shard(Partition *partition, const Node *old) {
    Facts *facts = &partition->facts[old->id];
    Node **operands = operands_in(partition, old, true);
    Graph *graph = partition->graph;
    if (old->op == OP_IOTA) {
        facts->shard = part_iota(graph, old, DLC_CONTROL_SHARD_START);
    } else if (node_has_rows(old)) {
        facts->shard = node_inherit_name(graph_clone(graph, old, operands), old);
    } else if (partition->deferred[old->id]) {
        facts->shard = part_share(graph, old, operands, DLC_CONTROL_SHARD_START);
    } else {
        Node *share = part_share(graph, old, operands, DLC_CONTROL_SHARD_START);
        Node *is_empty = graph_binary_number(graph, OP_EQ, graph_control(graph, DLC_CONTROL_SHARD_ROWS), 0);
        share = graph_select(graph, is_empty, graph_constant_like(graph, old, 0), share);
        facts->whole = node_inherit_name(exchange(graph, OP_ALL_SUM, share), old);
    }
}

bool pass_partition(Model *model, const PassOptions *options) {
    const Graph *train = entries_graph(&model->entries, DLC_TASK_TRAIN);
    if (!train)
        return true;
    Partition partition = {.model = model,
                           .options = options,
                           .graph = graph_successor(train),
                           .rows = NEW_ARRAY(model->arena, Rows, train->nodes.count),
                           .facts = NEW_ARRAY(model->arena, Facts, train->nodes.count)};
    choose_forms(&partition, train);
    FOR_EACH (old, train->nodes) {
        Form form = partition.facts[(*old)->id].form;
        if (form != FORM_SHARD)
            build_whole(&partition, *old);
        if (form != FORM_WHOLE)
            build_shard(&partition, *old);
    }
    FOR_EACH (result, train->results)
        graph_add_result(partition.graph, result->role, result->index, whole_of(&partition, result->node));
    graph_prune(partition.graph);
    Entry shard = {"shard", "the leading rank's part of a training step", DLC_TASK_TRAIN,
                   DLC_ENTRY_SHARED | DLC_ENTRY_DIFFERENTIATES | DLC_ENTRY_UPDATES, .graph = partition.graph};
    entries_add(&model->entries, shard);
    entries_add_way(model->arena, &model->entries, &shard.name, 1);
    share_micro_batches(model);
    return true;
}
