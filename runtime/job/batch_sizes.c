#include "runtime/job/batch_sizes.h"

#include "common/macros.h"

int64_t batch_row(const BatchPlace *batch, int64_t place) {
    FeedPosition position = {batch->position.epoch, batch->position.row + place};
    return feed_row_at(batch->set->dataset, &batch->order, position);
}

bool sizes_include_place(const DlcProgram *program, const BatchPlace *batch, int64_t place, SizeValues *sizes,
                         Error *error) {
    int64_t row = batch_row(batch, place);
    for (int64_t i = 0; i < program->input_count; i++) {
        RowShape shape;
        if (!batch->set->used[i] || !tensor_is_ragged(&program->inputs[i]))
            continue;
        if (!dataset_row_shape(batch->set->dataset, i, row, &shape, error))
            return false;
        sizes_include_shape(program, i, &shape, sizes);
    }
    return true;
}

// The first row that gives the batch one of the sizes at fault, and that would fail alone too if there is such a row.
static int64_t find_place(const Job *job, const BatchPlace *batch, const SizeValues *sizes) {
    const DlcRequirement *unmet = unmet_requirement(job->session, batch->set->task, sizes);
    int64_t found = -1;
    for (int64_t place = 0; place < batch->rows; place++) {
        SizeValues own = {0};
        Error ignored;
        sizes_include_place(job->program, batch, place, &own, &ignored);
        own = sizes_at_least_one(job->program, own);
        bool is_longest = false;
        FOR_BITS (size, unmet->declared_sizes)
            is_longest |= own.of[size] == sizes->of[size];
        if (is_longest && unmet_requirement(job->session, batch->set->task, &own))
            return place;
        found = is_longest && found < 0 ? place : found;
    }
    return MAX(found, 0);
}

bool measure_batch(const Job *job, const BatchPlace *batch, SizeValues *sizes, Error *error) {
    *sizes = (SizeValues){0};
    if (!job->program->sizes.declared_count)
        return true;
    for (int64_t place = 0; place < batch->rows; place++)
        if (!sizes_include_place(job->program, batch, place, sizes, error))
            return false;
    *sizes = sizes_at_least_one(job->program, *sizes);
    if (check_sizes(job->session, batch->set->task, sizes, error))
        return true;
    error_append(error, ", in ");
    dataset_append_origin(batch->set->dataset, batch_row(batch, find_place(job, batch, sizes)), error);
    if (batch->rows > 1)
        error_append(error, ", which is the longest of its batch");
    return false;
}
