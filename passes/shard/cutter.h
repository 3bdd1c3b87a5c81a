// The rewriting of one entry for states that are in pieces. Each old node gets a whole form, and some a piece too.
// Most of the whole forms of an update are never read, and are pruned.
#pragma once

#include "passes/base/compilation.h"

// A tensor's row-major elements as [slabs, width], of which each rank owns consecutive slabs. Zero for no cut.
typedef struct {
    int64_t slabs, width;
} Cut;

typedef struct {
    Cut cut;        // by which `piece` is made, if it is
    bool is_spread; // only an exchange would make it whole
    Node *whole, *piece;
    Node *share; // of a sum over pieces: this rank's term
} Forms;

typedef struct {
    const Model *model;
    const PassOptions *options;
    const Entry *entry;
    Graph *graph;
    Forms *forms; // by old id
} Cutter;

// ---- shard.c ----

// None for a single element, or a shape that is not static.
Cut cut_for(const Shape *shape, const PassOptions *options);

// ---- pieces.c ----

Shape piece_shape(const Model *model, Cut cut);
Graph *graph_in_pieces(const Model *model, const PassOptions *options, const Entry *entry);

// Gives new nodes the old one's origin, as work on pieces, which is the same for any rows.
void work_on_pieces(Cutter *cutter, const Node *old);
Node *piece_of(Cutter *cutter, const Node *old, Cut cut);
// A scalar that is false on a rank whose piece counts for nothing.
Node *owns_any_slab(Graph *graph, Cut cut);

// ---- derived.c ----

// Of a graph in pieces that has a backward pass.
Graph *redo_derived_weights(Graph *graph);

// ---- tables.c: a table whose slabs are its rows is read and changed where those lie ----

bool is_cut_by_rows(const Node *table, Cut cut);
// These take a ROW_SUMS or a SCATTER along the rows of such a table.
Node *piece_of_row_sums(Cutter *cutter, const Node *old, Cut cut);
Node *piece_of_scatter(Cutter *cutter, const Node *old, Cut cut);
// A LOOKUP in a table that is spread, of ids that all ranks have, or of each rank's own.
Node *look_up_common_ids(Cutter *cutter, const Node *old);
Node *look_up_own_ids(Cutter *cutter, const Node *old, const Node *table);
