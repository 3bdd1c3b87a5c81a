// Makes the loss, and each scalar of the model that a metric names, a metric over all rows.
//
//   join(sum(losses) / sum(valid))   =>   sum(join(losses)) / sum(join(valid))
//   join(sum(losses / sum(valid)))   =>   sum(join(losses)) * (1 / sum(join(valid)))
//
// That gives what one batch of all rows would. A scalar that mixes rows in any other way keeps its JOIN, and is then
// the row-weighted mean of the batches' values.
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/evaluation/passes.h"
#include "passes/rows/rows.h"

enum { MOST_TERMS = 16 };

typedef enum {
    FORM_FIXED,    // the data has no part in it
    FORM_SIZED,    // only the declared sizes have, which differ from batch to batch
    FORM_ROW_WISE, // each row's part comes from that row alone
    FORM_SUMMARY,  // a function of reductions over rows, and of their number
    FORM_SCALED,   // a sum of row-wise values, each times a scalar summary
    FORM_MIXING,
} Form;

typedef struct {
    Node *factor;  // over all rows
    Node *rows;    // in one batch
    bool is_gated; // a `where` may leave out every row, and then the factor must not matter
} Addend;

typedef VEC(Addend) Addends;

typedef struct {
    Form form;
    Node *whole;       // of a summary: its value over all rows
    Addends terms;     // of a scaled value
    const Node *mixer; // of a mixing one: the first node on the way that mixes rows
} Facts;

typedef struct {
    Graph *graph;
    Node **carried; // by id, as are the next two: the node in the new graph
    Rows *rows;
    Facts *facts;
} Rewriting;

static Node *joined(Graph *graph, Node *x) {
    return graph_unary(graph, OP_JOIN, x);
}

// ---- Scaled values. Each function gives no terms for a value that is none. ----

static Addends terms_of(const Rewriting *work, const Node *node) {
    Addends terms = work->facts[node->id].terms;
    if (work->facts[node->id].form == FORM_ROW_WISE)
        vec_push(work->graph->arena, &terms,
                 (Addend){graph_constant(work->graph, TYPE_F32, SHAPE_SCALAR, 1), work->carried[node->id], false});
    return terms;
}

// Only one side may have several terms: multiplying sums out would trade accuracy for nothing.
static Addends product_terms(Graph *graph, Op op, Addends a, Addends b) {
    Addends terms = {0};
    if (b.count != 1 && (op == OP_DIV || a.count != 1))
        return terms;
    FOR_EACH (left, a)
        FOR_EACH (right, b)
            vec_push(graph->arena, &terms,
                     (Addend){graph_binary(graph, op, left->factor, right->factor),
                              graph_binary(graph, op, left->rows, right->rows), left->is_gated || right->is_gated});
    return terms;
}

// For an op that is linear in its operands from `first` on: applies it to each term, with zeros for the others.
static Addends linear_terms(const Rewriting *work, const Node *node, int first) {
    Graph *graph = work->graph;
    Addends terms = {0};
    for (int i = first; i < node->operand_count; i++) {
        Addends of_operand = terms_of(work, node->operands[i]);
        if (!of_operand.count)
            return of_operand;
        FOR_EACH (term, of_operand) {
            Node **operands = NEW_ARRAY(graph->arena, Node *, node->operand_count);
            for (int j = 0; j < node->operand_count; j++)
                operands[j] =
                    j < first ? work->carried[node->operands[j]->id] : graph_constant_like(graph, node->operands[j], 0);
            operands[i] = term->rows;
            vec_push(
                graph->arena, &terms,
                (Addend){term->factor, graph_clone(graph, node, operands), term->is_gated || node->op == OP_SELECT});
        }
    }
    return terms;
}

static Addends find_terms(const Rewriting *work, const Node *node) {
    Graph *graph = work->graph;
    Node *const *in = node->operands;
    const Facts *first = &work->facts[in[0]->id];
    Addends terms = {0};
    if (node->type != TYPE_F32)
        return terms;
    if (node->op == OP_BROADCAST && first->form == FORM_SUMMARY && !shape_long_axes(&in[0]->shape)) {
        Node *factor = graph_reshape(graph, first->whole, SHAPE_SCALAR);
        vec_push(graph->arena, &terms, (Addend){factor, graph_constant_like(graph, node, 1), false});
        return terms;
    }
    switch (node->op) {
    case OP_MUL:
    case OP_DIV: return product_terms(graph, node->op, terms_of(work, in[0]), terms_of(work, in[1]));
    case OP_SELECT: return first->form == FORM_ROW_WISE ? linear_terms(work, node, 1) : terms;
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_SUM:
    case OP_CONCAT:
    case OP_DETACH: return linear_terms(work, node, 0);
    default: return op_class(node->op) == CLASS_VIEW ? linear_terms(work, node, 0) : terms;
    }
}

// Each term's `rows` is one batch's sum here.
static Node *add_up(Graph *graph, Addends terms) {
    Node *total = NULL;
    FOR_EACH (term, terms) {
        Node *sum = graph_clone(graph, term->rows, (Node *[]){joined(graph, term->rows->operands[0])});
        Node *scaled = graph_binary(graph, term->is_gated ? OP_CHAIN : OP_MUL, sum, term->factor);
        total = total ? graph_binary(graph, OP_ADD, total, scaled) : scaled;
    }
    return total;
}

// ---- Forms ----

static Facts summary_of(const Rewriting *work, const Node *node) {
    Node **operands = NEW_ARRAY(work->graph->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        int id = node->operands[i]->id;
        operands[i] =
            work->facts[id].form == FORM_SUMMARY ? work->facts[id].whole : joined(work->graph, work->carried[id]);
    }
    return (Facts){FORM_SUMMARY, .whole = graph_clone(work->graph, node, operands)};
}

static Facts examine(const Rewriting *work, const Node *node) {
    RowKind kind = work->rows[node->id].kind;
    bool reads_summary = false, reads_sized = false;
    for (int i = 0; i < node->operand_count; i++) {
        const Facts *operand = &work->facts[node->operands[i]->id];
        if (operand->form == FORM_MIXING)
            return *operand;
        reads_summary |= operand->form == FORM_SUMMARY || operand->form == FORM_SCALED;
        reads_sized |= operand->form == FORM_SIZED;
    }
    Facts mixing = {FORM_MIXING, .mixer = node};
    if (kind == ROWS_MIXED || (node->op == OP_IOTA && kind == ROWS_APART))
        return mixing;
    if (node_counts_rows(node))
        return dim_batch_power(node->attr.size) > 1 && node_is_ragged(node) ? mixing : summary_of(work, node);
    bool is_sized = reads_sized || node_is_ragged(node);
    if (kind == ROWS_NONE && !reads_summary)
        return (Facts){.form = is_sized ? FORM_SIZED : FORM_FIXED};
    if (kind != ROWS_APART && is_sized)
        return mixing;
    if (kind == ROWS_NONE)
        return summary_of(work, node);
    if (!reads_summary)
        return kind == ROWS_APART ? (Facts){.form = FORM_ROW_WISE} : summary_of(work, node);
    Addends terms = find_terms(work, node);
    if (!terms.count || terms.count > MOST_TERMS)
        return mixing;
    return kind == ROWS_APART ? (Facts){FORM_SCALED, .terms = terms}
                              : (Facts){FORM_SUMMARY, .whole = add_up(work->graph, terms)};
}

// ---- The joins ----

static bool can_be_joined(const Rewriting *work, const Node *x) {
    Form form = work->facts[x->id].form;
    if (x->shape.rank == 0)
        return form != FORM_MIXING || x->type == TYPE_F32;
    return form == FORM_FIXED || form == FORM_SIZED ||
           (dim_batch_power(x->shape.dims[0]) == 1 && shape_batch_power(&x->shape) == 1);
}

static bool refuse_join(Arena *arena, const Node *join) {
    const Node *x = join->operands[0];
    const char *name = x->name ? arena_format(arena, "`%s`", x->name) : "a tensor";
    report(SEVERITY_ERROR, join->origin.at, "this metric uses %s of shape %s, which is computed for each batch and %s",
           name, shape_text(arena, &x->shape),
           dim_has_rows(x->shape.dims[0]) ? "has `batch` in more than its leading size" : "does not lead with `batch`");
    report(SEVERITY_NOTE, x->origin.at, "it is made here; compute it inside the metric to have it see all rows");
    return false;
}

static Node *over_all_rows(const Rewriting *work, const Node *x) {
    const Facts *facts = &work->facts[x->id];
    return facts->form == FORM_SUMMARY ? facts->whole : joined(work->graph, work->carried[x->id]);
}

// "FILE:LINE", or NULL for a scalar that is exact.
static const char *where_rows_mix(const Rewriting *work, const Node *scalar) {
    const Node *mixer = work->facts[scalar->id].mixer;
    return mixer ? arena_format(work->graph->arena, "%s:%d", mixer->origin.at.file->path, mixer->origin.at.line) : NULL;
}

static void carry_results(const Rewriting *work, Model *model, const Graph *old) {
    FOR_EACH (result, old->results) {
        const Node *node = result->node;
        work->graph->origin = node->origin;
        if (result->role == RESULT_LOSS)
            model->loss_mixes_rows_at = where_rows_mix(work, node);
        else if (node->op == OP_JOIN)
            model->metrics.items[result->index].mixes_rows_at = where_rows_mix(work, node->operands[0]);
        graph_add_result(work->graph, result->role, result->index,
                         result->role == RESULT_LOSS ? over_all_rows(work, node) : work->carried[node->id]);
    }
}

bool pass_exact_scalars(Model *model, const PassOptions *options) {
    (void)options;
    const Graph *old = entries_graph(&model->entries, DLC_TASK_EVAL);
    if (!old)
        return true;
    Arena *arena = model->arena;
    Rewriting work = {graph_successor(old), NEW_ARRAY(arena, Node *, old->nodes.count),
                      NEW_ARRAY(arena, Rows, old->nodes.count), NEW_ARRAY(arena, Facts, old->nodes.count)};
    FOR_EACH (item, old->nodes) {
        const Node *node = *item;
        work.carried[node->id] = graph_carry(work.graph, node, work.carried, NULL, NULL);
        if (node->op == OP_JOIN) {
            if (!can_be_joined(&work, node->operands[0]))
                return refuse_join(arena, node);
            work.carried[node->id] = over_all_rows(&work, node->operands[0]);
            work.facts[node->id].form = FORM_MIXING; // what follows is a metric's, and needs no more
        } else {
            work.rows[node->id] = rows_of(arena, node, work.rows);
            work.facts[node->id] = examine(&work, node);
        }
    }
    carry_results(&work, model, old);
    graph_prune(work.graph);
    entries_set_graph(&model->entries, DLC_TASK_EVAL, work.graph);
    return true;
}
