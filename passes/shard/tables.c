// A rank works on the rows of a table that it owns. Any other id stands for its first row, and brings or adds zeros.
//
//   lookup(table, own ids)  =>  scatter_sum(owned rows of lookup(piece, all_gather(own ids) - start))
//
// So a table that is only looked up is never whole on any rank.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/readers.h"
#include "passes/shard/cutter.h"

typedef struct {
    Node *ids;      // within the piece
    Node *is_owned; // in the ids' shape
} LocalIds;

bool is_cut_by_rows(const Node *table, Cut cut) {
    return cut.slabs && table->shape.rank && dim_is(table->shape.dims[0], cut.slabs);
}

static LocalIds localise(const Cutter *cutter, Node *ids, Cut cut) {
    Graph *graph = cutter->graph;
    SizeTable *sizes = cutter->model->sizes;
    Node *zeros = graph_constant_like(graph, ids, 0);
    Node *offsets = graph_binary(graph, OP_SUB, ids, graph_size(graph, ids->type, size_piece_start(sizes, cut.slabs)));
    Node *count = graph_size(graph, ids->type, size_piece_slabs(sizes, cut.slabs));
    Node *is_inside = graph_binary(graph, OP_AND, graph_binary(graph, OP_LE, zeros, offsets),
                                   graph_binary(graph, OP_LT, offsets, count));
    return (LocalIds){graph_select(graph, is_inside, offsets, zeros),
                      graph_binary(graph, OP_AND, is_inside, owns_any_slab(graph, cut))};
}

// `rows` as [ids..., width], with zeros for the ids of other ranks.
static Node *only_owned(Graph *graph, LocalIds local, Node *rows, Cut cut) {
    Shape ids = local.ids->shape;
    rows = graph_reshape(graph, rows, shape_insert(ids, (int)ids.rank, dim_of(cut.width)));
    Node *is_owned = graph_reshape(graph, local.is_owned, shape_insert(ids, (int)ids.rank, dim_of(1)));
    return graph_only_where(graph, is_owned, rows);
}

static Node *flat(Graph *graph, Node *x) {
    return graph_reshape(graph, x, SHAPE(shape_elements(&x->shape)));
}

static Node *whole_of(const Cutter *cutter, const Node *old) {
    return cutter->forms[old->id].whole;
}

Node *piece_of_row_sums(Cutter *cutter, const Node *old, Cut cut) {
    Graph *graph = cutter->graph;
    LocalIds local = localise(cutter, flat(graph, whole_of(cutter, old->operands[0])), cut);
    Node *rows = only_owned(graph, local, whole_of(cutter, old->operands[1]), cut);
    return graph_row_sums(graph, local.ids, rows, size_piece_slabs(cutter->model->sizes, cut.slabs));
}

// ---- A lazy optimiser's rows ----

// The list of ids whose whole rows a scatter's index names, or NULL.
static const Node *scattered_ids(const Node *index) {
    const Node *ids = index;
    while (ids->op == OP_BROADCAST || ids->op == OP_RESHAPE)
        ids = ids->operands[0];
    const Node *column = index->op == OP_BROADCAST ? index->operands[0] : index;
    Dim count = index->shape.dims[0];
    bool is_column = dim_equal(column->shape.dims[0], count) && dim_equal(shape_elements(&column->shape), count);
    return is_column && dim_equal(shape_elements(&ids->shape), count) ? ids : NULL;
}

typedef struct {
    const Node *ids;
    Cut cut;
    Node **made; // by old id
} OwnedRows;

// The value, but right only in the rows whose ids this rank owns. Its lookups of those ids then need no exchange.
static Node *right_where_owned(Cutter *cutter, const OwnedRows *rows, const Node *old) {
    Graph *graph = cutter->graph;
    Node **made = &rows->made[old->id];
    if (*made)
        return *made;
    const Forms *table = old->op == OP_LOOKUP ? &cutter->forms[old->operands[0]->id] : NULL;
    if (table && table->piece && table->cut.slabs == rows->cut.slabs && is_cut_by_rows(old->operands[0], rows->cut) &&
        without_reshapes(old->operands[1]) == rows->ids) {
        LocalIds local = localise(cutter, flat(graph, whole_of(cutter, rows->ids)), rows->cut);
        return *made = graph_reshape(graph, graph_lookup(graph, table->piece, local.ids), old->shape);
    }
    if (op_class(old->op) != CLASS_ELEMENTWISE || old->origin.part != PART_UPDATE)
        return whole_of(cutter, old);
    Node **operands = NEW_ARRAY(graph->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = right_where_owned(cutter, rows, old->operands[i]);
    return *made = graph_clone(graph, old, operands);
}

Node *piece_of_scatter(Cutter *cutter, const Node *old, Cut cut) {
    Graph *graph = cutter->graph;
    const Node *index = old->operands[1], *terms = old->operands[2];
    OwnedRows rows = {scattered_ids(index), cut, NEW_ARRAY(graph->arena, Node *, terms->id + 1)};
    Shape shape = SHAPE(index->shape.dims[0], dim_of(cut.width));
    Node *x = graph_reshape(graph, rows.ids ? right_where_owned(cutter, &rows, terms) : whole_of(cutter, terms), shape);
    Node *ids = rows.ids ? graph_reshape(graph, whole_of(cutter, rows.ids), SHAPE(shape.dims[0], dim_of(1)))
                         : graph_reshape(graph, whole_of(cutter, index), shape);
    LocalIds local = localise(cutter, ids, cut);
    x = graph_only_where(graph, local.is_owned, x);
    return graph_scatter(graph, piece_of(cutter, old->operands[0], cut), graph_broadcast(graph, local.ids, shape), x, 0,
                         false);
}

// ---- Lookups ----

static Node *owned_rows(const Cutter *cutter, const Node *table, Node *ids) {
    const Forms *forms = &cutter->forms[table->id];
    LocalIds local = localise(cutter, ids, forms->cut);
    return only_owned(cutter->graph, local, graph_lookup(cutter->graph, forms->piece, local.ids), forms->cut);
}

Node *look_up_common_ids(Cutter *cutter, const Node *old) {
    Graph *graph = cutter->graph;
    work_on_pieces(cutter, old);
    Node *rows = owned_rows(cutter, old->operands[0], flat(graph, whole_of(cutter, old->operands[1])));
    return graph_reshape(graph, graph_unary(graph, OP_ALL_SUM, rows), old->shape);
}

// Unless the entry is shared, the ranks' run-time sizes may differ, so the ids travel at the bounds.
Node *look_up_own_ids(Cutter *cutter, const Node *old, const Node *table) {
    Graph *graph = cutter->graph;
    Node *ids = whole_of(cutter, old->operands[1]);
    Dim each = dim_div(shape_elements(&ids->shape), dim_batch());
    Dim room = cutter->entry->traits & DLC_ENTRY_SHARED ? each : dim_of(dim_at(each, 1));
    graph->origin = old->origin;
    graph->origin.sharded = true;
    ids = graph_pad(graph, graph_reshape(graph, ids, SHAPE(dim_batch(), each)), 1, dim_of(0), 1, room, 0);
    graph->origin.sharded = false;
    Node *rows = owned_rows(cutter, table, graph_unary(graph, OP_ALL_GATHER, ids));
    graph->origin.sharded = true;
    rows = graph_slice(graph, graph_unary(graph, OP_SCATTER_SUM, rows), 1, dim_of(0), 1, each);
    return graph_cast(graph, graph_reshape(graph, rows, old->shape), old->type);
}
