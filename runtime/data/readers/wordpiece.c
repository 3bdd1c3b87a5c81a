// One or two texts as BERT's tokens.
#include "runtime/data/tokenizers/wordpiece.h"

#include "runtime/data/loading/records.h"

static bool open_wordpiece(Binding *binding, Error *error) {
    const Target *target = binding->target;
    return binding_allocate_row(binding, error) &&
           (binding->state = wordpiece_new(target->reader, target->column.row_elements, error));
}

static bool split_text(Binding *binding, const Cell *cell, Error *error) {
    if (!cell_check_present(cell, error))
        return false;
    if (!cell_has_text(cell) || (cell->kind == CELL_JSON && !is_number(cell->span)))
        return FAIL(error, "it is not one text");
    return wordpiece_split(binding->state, (int)binding->item, cell->span, error);
}

static bool read_texts(Binding *binding, const Cell *cells, Error *error) {
    for (; binding->item < binding->selection.count; binding->item++)
        if (!split_text(binding, binding_cell(binding, cells, binding->item), error))
            return false;
    binding->item = 0;
    bool is_cut;
    int64_t length = wordpiece_join(binding->state, binding->selection.count, binding->values, &is_cut);
    binding->fit.shape.dims[0] = length;
    if (!binding->target->column.ragged)
        wordpiece_pad(binding->state, binding->values, length);
    if (is_cut)
        binding_count_row(binding, &binding->target->cut_texts);
    return binding_add_values(binding, error);
}

static void close_wordpiece(Binding *binding) {
    wordpiece_free(binding->state);
}

static bool note_cut_texts(Dataset *dataset, Target *target, UNUSED Error *error) {
    if (target->cut_texts.rows && target->reader->part == DLC_TOKEN_IDS)
        note(dataset->request.notes, "note: %s: the text of %jd of %jd rows was cut to fit %jd tokens, first in %s",
             target->name, target->cut_texts.rows, dataset->rows, target->column.row_elements,
             target->cut_texts.first.text);
    return true;
}

const Reader dlc_wordpiece_reader = {"text",
                                     .takes_any_text = true,
                                     .open = open_wordpiece,
                                     .read = read_texts,
                                     .close = close_wordpiece,
                                     .finish = note_cut_texts};
