// What is asked of any target, and what the user is told of it once it is read.
#include "runtime/data/loading/reader.h"

int64_t target_rows(const Target *target) {
    return target->tensor ? target->column.rows : target->ids.rows;
}

bool target_is_scalar(const Target *target) {
    return !target->tensor || (target->column.row_elements == 1 && !target->column.ragged);
}

Description describe_row(const Source *source, int64_t row) {
    Description place;
    if (source->row_name)
        snprintf(place.text, sizeof place.text, "%s", source->row_name);
    else
        snprintf(place.text, sizeof place.text, "row %jd of %s", row, source->path);
    return place;
}

// Leaving objects out would change a score.
static bool refuse_crowds(const Target *target, Error *error) {
    const ObjectCounts *counts = &target->objects;
    return FAIL(error,
                "%s has %jd objects, but %s: %s has room for %jd; %jd of %jd images have too many, and the most is %jd",
                counts->first_crowded_at.text, counts->first_crowd, target->name, describe_rows(target->tensor).text,
                target->tensor->dims[0], counts->crowded_rows, counts->rows, counts->most);
}

static void note_changed_rows(const Dataset *dataset, const Target *target) {
    FILE *notes = dataset->request.notes;
    const Occurrences *cut = &target->cut_lists, *padded = &target->padded_lists;
    if (cut->count && target->column.ragged && !padded->count)
        note(notes, "note: %s: %jd of %jd rows were cut to fit %s, first %s", target->name, cut->count, dataset->rows,
             describe_bounds(target->tensor).text, cut->first.text);
    else if (cut->count || padded->count)
        note(notes, "note: %s: of %jd lists, %jd were cut and %jd padded with %jd to fit %s; the first %s is %s",
             target->name, dataset->rows, cut->count, padded->count, target->padding,
             describe_rows(target->tensor).text, cut->count ? "cut" : "padded",
             cut->count ? cut->first.text : padded->first.text);
    if ((padded->count || target->column.ragged) && target->padding_warning)
        note(notes, "warning: %s: %s", target->name, target->padding_warning);
    if (target->trimmed_ids.count)
        note(notes, "note: %s: the spaces around %jd ids are dropped, first in %s; quotation marks would keep them",
             target->name, target->trimmed_ids.count, target->trimmed_ids.first.text);
    if (target->dotted_labels.count)
        note(notes, "note: %s: %jd labels are read without their final full stop, first in %s", target->name,
             target->dotted_labels.count, target->dotted_labels.first.text);
    if (target->non_finite.count)
        note(notes,
             "warning: %s is NaN or infinite in %jd of %jd rows, first in %s; an input declared with `= numbers(...)` "
             "fills in NaN",
             target->name, target->non_finite.count, dataset->rows, target->non_finite.first.text);
}

bool target_finish(Dataset *dataset, Target *target, Error *error) {
    FILE *notes = dataset->request.notes;
    if (target->objects.crowded_rows)
        return refuse_crowds(target, error);
    if (target->objects.rows && !target->objects.most)
        note(notes, "warning: %s: none of the %jd images has an object", target->name, target->objects.rows);
    const Reader *reader = target->reader && target->used ? target->reader->code : NULL;
    if (reader && reader->finish && !reader->finish(dataset, target, error))
        return false;
    if (!target_settle_labels(dataset, target, error))
        return false;
    note_changed_rows(dataset, target);
    return true;
}
