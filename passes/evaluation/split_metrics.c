// Splits each metric into what runs with every batch and what runs once, on what the batches gathered.
//
//   sum(f32(join(guess) == join(label))) / batch
//     =>  EVAL:     partial 0 <- sum(f64(guess == label)), gathered by adding
//         METRICS:  partial 0 / batch
//
// A metric is all that its result reaches without passing a JOIN, and there `batch` counts all rows. One node may serve
// both the model and a metric, and then stands for two values. By now the loss is a metric too.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/cut.h"
#include "passes/evaluation/passes.h"
#include "passes/evaluation/widen.h"
#include "passes/rows/parts.h"

#include <math.h>

typedef enum {
    ROLE_NONE,     // no metric has it
    ROLE_LOCAL,    // one batch has the value, or its own rows of it. It keeps its type, wherever it is computed.
    ROLE_STREAMED, // a reduction over the rows of local values
    ROLE_MEAN,     // a scalar of the model that mixes rows, as a metric by itself
    ROLE_GLOBAL,   // it needs all rows, or their number. It is computed once, in 64 bits.
} Role;

// What is known of a node.
typedef struct {
    bool varies; // in the model: it differs from batch to batch
    Role role;
    bool from_model;  // local, and METRICS cannot compute it from nothing
    bool needed;      // METRICS has it
    Node *in_metrics; // in the METRICS graph
} Facts;

typedef struct {
    Model *model;
    const Graph *old;
    Graph *eval, *metrics;
    Node **carried; // by id: each node's value for one batch, in the new EVAL graph
    Facts *facts;
    Rows *rows, *model_rows; // by id: of each node as a part of a metric, and of the model
    CutChoice *columns;      // by id: CUT_KEPT for the row-wise values of which METRICS gets every row
} Split;

// The operands that belong to the same metric.
static int inner_operand_count(const Node *node) {
    return node->op == OP_JOIN ? 0 : node->operand_count;
}

// ---- Roles ----

static void find_metric_nodes(Split *split) {
    FOR_EACH (result, split->old->results)
        split->facts[result->node->id].role = ROLE_GLOBAL;
    for (int id = split->old->nodes.count - 1; id >= 0; id--) {
        const Node *node = split->old->nodes.items[id];
        for (int i = 0; split->facts[id].role && i < inner_operand_count(node); i++)
            split->facts[node->operands[i]->id].role = ROLE_GLOBAL;
    }
}

// Where the model mixes rows, or counts them, nothing says in what order to join them. Such a value counts as uniform.
static void examine_model(Split *split) {
    Arena *arena = split->model->arena;
    FOR_EACH (item, split->old->nodes) {
        const Node *node = *item;
        Facts *facts = &split->facts[node->id];
        facts->varies = node_counts_rows(node) || node_has_rows(node);
        for (int i = 0; i < node->operand_count; i++)
            facts->varies |= split->facts[node->operands[i]->id].varies;
        Rows rows = rows_of(arena, node, split->model_rows);
        split->model_rows[node->id] = rows.kind != ROWS_APART || node->op == OP_IOTA ? rows_uniform(arena, node) : rows;
    }
}

// Gives the uniform stretches of a value the blocks of others that are as long, so that elements which stand side by
// side in one batch do so over all rows.
static void align_with(const Split *split, const Node *x, const Rows *others) {
    Rows *rows = &split->model_rows[x->id];
    FOR_EACH (node, split->old->nodes) {
        Rows other = others[(*node)->id];
        if (!blocks_are_open(rows->blocks))
            return;
        if (other.kind != ROWS_APART || !dim_equal((*node)->shape.dims[other.axis], x->shape.dims[rows->axis]))
            continue;
        Blocks both = blocks_unify(split->model->arena, rows->blocks, other.blocks);
        if (both.count)
            rows->blocks = both;
    }
}

static void classify_join(Split *split, const Node *join) {
    const Node *x = join->operands[0];
    Facts *facts = &split->facts[join->id];
    facts->role = split->facts[x->id].varies && !node_has_rows(x) ? ROLE_MEAN : ROLE_LOCAL;
    facts->from_model = x->op != OP_CONSTANT;
    split->rows[join->id] = split->model_rows[x->id];
}

static bool refuse_mean(const Node *user, const Node *mean, Arena *arena) {
    const char *name = mean->name ? arena_format(arena, "`%s`", mean->name) : "a scalar";
    report(SEVERITY_ERROR, user->origin.at,
           "this metric computes with %s, which mixes the rows of each batch, and so has no value over all rows", name);
    report(SEVERITY_NOTE, mean->origin.at,
           "it is made here; a metric that only names it gets its mean over the batches");
    return false;
}

static bool classify(Split *split, const Node *node) {
    Facts *facts = &split->facts[node->id];
    bool local = !node_counts_rows(node) && !(node->op == OP_IOTA && node_has_rows(node));
    facts->from_model = node->op == OP_INPUT || node->op == OP_STATE || node->op == OP_FLAG || node->op == OP_CONTROL;
    for (int i = 0; i < node->operand_count; i++) {
        const Facts *operand = &split->facts[node->operands[i]->id];
        if (operand->role == ROLE_MEAN)
            return refuse_mean(node, node->operands[i]->operands[0], split->model->arena);
        local &= operand->role == ROLE_LOCAL;
        facts->from_model |= operand->from_model;
    }
    Rows rows = local ? rows_of(split->model->arena, node, split->rows) : (Rows){.kind = ROWS_MIXED};
    if (node_counts_rows(node) && node_is_ragged(node) && dim_batch_power(node->attr.size) == 1)
        rows.kind = ROWS_REDUCED; // batch * length adds up over batches of different lengths
    split->rows[node->id] = rows;
    static const Role roles[] = {[ROWS_NONE] = ROLE_LOCAL,
                                 [ROWS_APART] = ROLE_LOCAL,
                                 [ROWS_REDUCED] = ROLE_STREAMED,
                                 [ROWS_MIXED] = ROLE_GLOBAL};
    facts->role = roles[rows.kind];
    return true;
}

static bool classify_all(Split *split) {
    FOR_EACH (item, split->old->nodes) {
        const Node *node = *item;
        if (node->op == OP_JOIN)
            classify_join(split, node);
        else if (split->facts[node->id].role && !classify(split, node))
            return false;
    }
    return true;
}

// The first round shows how the metrics lay their own rows out, which the joins then follow where they are free to.
static bool assign_roles(Split *split) {
    find_metric_nodes(split);
    examine_model(split);
    if (!classify_all(split))
        return false;
    FOR_EACH (node, split->old->nodes)
        if ((*node)->op == OP_JOIN) {
            align_with(split, (*node)->operands[0], split->rows);
            align_with(split, (*node)->operands[0], split->model_rows);
        }
    return classify_all(split);
}

// ---- What passes from the batches to METRICS ----

// Of the row-wise values, chooses those to keep that take the fewest bytes a row.
static void choose_columns(Split *split) {
    int count = split->old->nodes.count;
    CutCosts *costs = NEW_ARRAY(split->model->arena, CutCosts, count);
    FOR_EACH (item, split->old->nodes) {
        const Node *node = *item;
        const Facts *facts = &split->facts[node->id];
        Rows rows = split->rows[node->id];
        if (facts->role == ROLE_LOCAL && facts->from_model && rows.kind == ROWS_APART) {
            costs[node->id].keep = (double)dim_at(node_bytes(node), 1);
            costs[node->id].redo = node->op == OP_JOIN || node->op == OP_INPUT ? INFINITY : 0;
        }
        for (int i = 0; facts->role == ROLE_GLOBAL && i < node->operand_count; i++)
            costs[node->operands[i]->id].wanted = true;
    }
    split->columns = NEW_ARRAY(split->model->arena, CutChoice, count);
    cheapest_cut(split->old, 0, count, costs, split->columns);
}

static bool is_gathered(const Split *split, const Node *node) {
    const Facts *facts = &split->facts[node->id];
    if (facts->role != ROLE_LOCAL)
        return facts->role != ROLE_GLOBAL;
    return node_has_rows(node) ? split->columns[node->id] == CUT_KEPT : facts->from_model;
}

static void find_needed(Split *split) {
    FOR_EACH (result, split->old->results)
        split->facts[result->node->id].needed = true;
    for (int id = split->old->nodes.count - 1; id >= 0; id--) {
        const Node *node = split->old->nodes.items[id];
        if (!split->facts[id].needed)
            continue;
        int count = is_gathered(split, node) ? 0 : inner_operand_count(node);
        if (split->facts[id].role == ROLE_STREAMED && node->op == OP_SCATTER)
            count = 1; // its base
        for (int i = 0; i < count; i++)
            split->facts[node->operands[i]->id].needed = true;
    }
}

// Makes `value` a result of EVAL, and gives the leaf through which METRICS reads what was gathered.
static Node *gather(Split *split, const Node *old, Node *value, DlcGathering gathering) {
    Model *model = split->model;
    int index = model->partials.count;
    const char *name = old->op == OP_JOIN ? old->operands[0]->name : old->name;
    name = name ? name : arena_format(model->arena, "%s.%d", op_name(old->op), index);
    vec_push(model->arena, &model->partials, (Partial){{name, value->type, value->shape, old->origin.at}, gathering});
    graph_add_result(split->eval, RESULT_PARTIAL, index, value);
    return graph_leaf(split->metrics, OP_PARTIAL, value->type, value->shape, index);
}

// For the gatherings that work element by element, in 64 bits. The result has the wide type.
static Node *gather_wide(Split *split, const Node *old, Node *value, DlcGathering gathering) {
    value = graph_cast(split->eval, value, type_is_float(value->type) ? TYPE_F64 : TYPE_I64);
    if (value->shape.rank > 1)
        value = graph_reshape(split->eval, value, SHAPE(shape_elements(&value->shape)));
    Node *gathered = graph_reshape(split->metrics, gather(split, old, value, gathering), old->shape);
    return graph_cast(split->metrics, gathered, wide_type(old->type));
}

static Node *gather_local(Split *split, const Node *old) {
    Node *value = split->carried[old->id];
    if (!node_has_rows(old)) // every batch gives the same
        return graph_cast(split->metrics, gather_wide(split, old, value, DLC_GATHER_MAX), old->type);
    Rows rows = split->rows[old->id];
    Node *column = gather(split, old, part_rows_first(split->eval, value, rows), DLC_GATHER_COLUMN);
    return part_rows_back(split->metrics, column, old, rows);
}

static DlcGathering gathering_by(Op combiner) {
    if (combiner == OP_ADD)
        return DLC_GATHER_SUM;
    return combiner == OP_MAXIMUM ? DLC_GATHER_MAX : DLC_GATHER_MIN;
}

static Node *gather_reduction(Split *split, const Node *old) {
    Op combiner = rows_combiner(old);
    Node **operands = NEW_ARRAY(split->model->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++) {
        Node *operand = split->carried[old->operands[i]->id];
        operands[i] = graph_cast(split->eval, operand, wide_type(operand->type));
    }
    bool has_base = old->op == OP_SCATTER && combiner == OP_ADD;
    if (has_base)
        operands[0] = graph_constant_like(split->eval, operands[0], 0);
    Node *total = gather_wide(split, old, graph_widen(split->eval, old, operands), gathering_by(combiner));
    if (!has_base)
        return total;
    Node *base = graph_cast(split->metrics, split->facts[old->operands[0]->id].in_metrics, total->type);
    return graph_binary(split->metrics, OP_ADD, total, base);
}

// ---- The two graphs ----

static Node *build_in_metrics(Split *split, const Node *old) {
    const Facts *facts = &split->facts[old->id];
    if (facts->role == ROLE_STREAMED)
        return gather_reduction(split, old);
    if (facts->role == ROLE_MEAN)
        return gather_wide(split, old, split->carried[old->id], DLC_GATHER_MEAN);
    if (is_gathered(split, old))
        return gather_local(split, old);
    if (old->op == OP_JOIN) // of a constant
        return graph_clone(split->metrics, old->operands[0], NULL);
    Node **operands = NEW_ARRAY(split->model->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++) {
        operands[i] = split->facts[old->operands[i]->id].in_metrics;
        if (facts->role == ROLE_GLOBAL)
            operands[i] = graph_cast(split->metrics, operands[i], wide_type(operands[i]->type));
    }
    return (facts->role == ROLE_GLOBAL ? graph_widen : graph_clone)(split->metrics, old, operands);
}

static Node *drop_join(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)into, (void)context;
    return old->op == OP_JOIN ? operands[0] : NULL;
}

static void build_graphs(Split *split) {
    FOR_EACH (item, split->old->nodes) {
        const Node *old = *item;
        Facts *facts = &split->facts[old->id];
        split->carried[old->id] = graph_carry(split->eval, old, split->carried, drop_join, NULL);
        split->metrics->origin = (Origin){.at = old->origin.at};
        if (facts->needed)
            facts->in_metrics = build_in_metrics(split, old);
    }
    FOR_EACH (result, split->old->results) {
        split->metrics->origin = (Origin){.at = result->node->origin.at};
        Node *value = split->facts[result->node->id].in_metrics;
        graph_add_result(split->metrics, result->role, result->index,
                         graph_cast(split->metrics, value, result->role == RESULT_LOSS ? TYPE_F32 : TYPE_F64));
    }
    graph_prune(split->eval);
    graph_prune(split->metrics);
}

bool pass_split_metrics(Model *model, const PassOptions *options) {
    (void)options;
    const Graph *old = entries_graph(&model->entries, DLC_TASK_EVAL);
    if (!old)
        return true;
    Split split = {.model = model,
                   .old = old,
                   .eval = graph_successor(old),
                   .metrics = graph_successor(old),
                   .carried = NEW_ARRAY(model->arena, Node *, old->nodes.count),
                   .facts = NEW_ARRAY(model->arena, Facts, old->nodes.count),
                   .rows = NEW_ARRAY(model->arena, Rows, old->nodes.count),
                   .model_rows = NEW_ARRAY(model->arena, Rows, old->nodes.count)};
    if (!assign_roles(&split))
        return false;
    choose_columns(&split);
    find_needed(&split);
    build_graphs(&split);
    FOR_EACH (node, split.metrics->nodes)
        model->scores_at_one_size |= node_is_ragged(*node);
    entries_set_graph(&model->entries, DLC_TASK_EVAL, split.eval);
    entries_set_graph(&model->entries, DLC_TASK_METRICS, split.metrics);
    return true;
}
