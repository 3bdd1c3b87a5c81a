// Columns that are kept as text: those that `predict` passes through, and those that choose validation rows.
#include "runtime/data/loading/records.h"

static bool read_id(Binding *binding, const Cell *cells, Error *error) {
    const Cell *cell = binding_cell(binding, cells, 0);
    Description room;
    Span id;
    if (!cell_spell(cell, &room, &id, error))
        return false;
    if (cell->kind == CELL_BARE && (id = span_trim(id)).length < cell->span.length)
        binding_count_row(binding, &binding->target->trimmed_ids);
    bool is_text = cell_has_text(cell) && !cell_is_in_table(cell) && cell->kind != CELL_JSON;
    return source_add_id(binding->records->source, binding->target, id, is_text, error);
}

const Reader id_reader = {.takes_any_text = true, .read = read_id};
