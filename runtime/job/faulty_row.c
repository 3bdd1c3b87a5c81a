#include "runtime/job/faulty_row.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/scores/tally.h"
#include "runtime/session/pieces.h"

// Every trial has the same number of rows, with those on trial repeated, since a program may not work on a single row.
typedef struct {
    Session *session;
    BatchPlace batch;
    SizeValues sizes; // the batch's, since its padding may be what fails
    Task task;
    int64_t trial_rows;
    int64_t site_plus_one; // of the fault to repeat; or 0 for a loss that is not finite
    Feed *feed;            // gives single rows
    void **inputs;
    const void **results;
    bool has_passed; // some trial has
    Error failure;   // of the latest trial that failed in that way
} Search;

// An input that the set does not supply stays zero.
static bool fill_inputs(const Search *search, int64_t first, int64_t count, Error *error) {
    const DlcProgram *program = search->session->program;
    for (int64_t place = 0; place < count; place++) {
        Batch row;
        if (!feed_read(search->feed, (FeedPosition){.row = batch_row(&search->batch, first + place)}, &row, error))
            return false;
        void *const *packed =
            packer_pack(search->batch.set->packer, &(RowChoice){&row.inputs, NULL, 1, search->sizes, 0});
        for (int64_t i = 0; i < program->input_count; i++) {
            int64_t bytes = session_row_bytes(search->session, &program->inputs[i]);
            for (int64_t slot = place; packed[i] && slot < search->trial_rows; slot += count)
                memcpy((char *)search->inputs[i] + slot * bytes, packed[i], bytes);
        }
    }
    return true;
}

static bool run_trial(const Search *search, Error *error) {
    Session *session = search->session;
    if (!check_sizes(session, search->task, &search->sizes, error))
        return false;
    if (search->task != TASK_TRAIN)
        return session_infer(session, search->task, search->inputs, search->trial_rows, 0, search->results, error);
    int64_t step = session->step;
    session->is_spoiled = false;
    bool ok = session_train(session, search->inputs, search->trial_rows, error) && session_settle(session, error);
    session->step = step;
    return ok;
}

// That of the trial which has just run.
static bool has_non_finite_loss(const Search *search) {
    Error ignored;
    Scores scores = {0};
    Tally *tally = tally_open(search->session, search->trial_rows, &search->sizes, &ignored);
    if (tally)
        tally_add(tally, search->results, search->trial_rows);
    bool is_scored = tally && tally_finish(tally, &scores, &ignored) && scores.has_loss;
    tally_close(tally);
    return is_scored && !isfinite(scores.loss);
}

// Whether these places of the batch fail as the whole did.
static bool fails(Search *search, int64_t first, int64_t count) {
    Session *session = search->session;
    Error error;
    session->fault = (DlcFault){0};
    bool ran = fill_inputs(search, first, count, &error) && run_trial(search, &error);
    bool is_same = search->site_plus_one ? session->fault.site_plus_one == search->site_plus_one
                                         : ran && has_non_finite_loss(search);
    search->has_passed |= ran && !is_same;
    if (is_same && search->site_plus_one)
        fail_with_fault(session->program, session->fault, &search->failure);
    return is_same;
}

// The place of the first row that fails by itself, or -1.
static int64_t find_place(Search *search) {
    int64_t first = 0, count = 0;
    for (;; first += count) {
        count = MIN(search->trial_rows, search->batch.rows - first);
        if (count == 0)
            return -1;
        if (fails(search, first, count))
            break;
    }
    while (count > 1) {
        int64_t half = count / 2;
        bool is_in_first = fails(search, first, half);
        first += is_in_first ? 0 : half;
        count = is_in_first ? half : count - half;
    }
    if (!search->has_passed)
        fails(search, first ? 0 : search->batch.rows - 1, 1);
    return fails(search, first, 1) ? first : -1;
}

static bool prepare(Search *search) {
    const DlcProgram *program = search->session->program;
    Error ignored;
    search->feed = feed_open(search->batch.set->dataset, &(FeedOrder){.batch_size = 1, .is_one_pass = true}, &ignored);
    search->inputs = allocate(program->input_count, sizeof(void *), &ignored);
    search->results = allocate(MAX(program->partial_count, program->output_count), sizeof(void *), &ignored);
    for (int64_t i = 0; search->inputs && i < program->input_count; i++) {
        const DlcTensor *input = &program->inputs[i];
        if (!(search->inputs[i] = allocate_batch(input, search->batch.rows, &ignored)))
            return false;
        memset(search->inputs[i], 0, search->batch.rows * session_row_bytes(search->session, input));
    }
    return search->feed && search->inputs && search->results;
}

static void release(Search *search) {
    feed_close(search->feed);
    for (int64_t i = 0; search->inputs && i < search->session->program->input_count; i++)
        free(search->inputs[i]);
    free(search->inputs);
    free(search->results);
}

// Inference comes first, since it changes nothing and needs no other rank. Some checks are made only in training.
static int64_t search_batch(Search *search, const Job *job, bool was_training) {
    search->task = job->inference;
    search->trial_rows = MIN(search->batch.rows, job->session->rows);
    int64_t place = find_place(search);
    if (place >= 0 || !was_training || job->group || !search->site_plus_one)
        return place;
    search->task = TASK_TRAIN;
    search->trial_rows = search->batch.rows;
    search->has_passed = false;
    return find_place(search);
}

bool blame_row(const Job *job, BatchPlace batch, Error *error) {
    Session *session = job->session;
    const Session before = *session;
    if (!before.saw_non_finite && !before.fault.site_plus_one)
        return false;
    Search search = {session, batch, session->sizes,
                     .site_plus_one = before.saw_non_finite ? 0 : before.fault.site_plus_one};
    Error ignored;
    if (before.is_spoiled && !measure_batch(job, &batch, &search.sizes, &ignored)) // later steps may have been begun
        return false;
    // This rank alone lacks the others' pieces. It can find a bad index without them, but no loss.
    bool lacks_pieces = runs_in_lockstep(session, job->inference);
    if ((lacks_pieces && before.saw_non_finite) || (job->program->sharding && !group_wait(job->group, &ignored)))
        return false;
    session->device->is_alone = lacks_pieces;
    session->sizes = search.sizes;
    session->observer = NULL;
    int64_t place = prepare(&search) ? search_batch(&search, job, before.is_spoiled) : -1;
    // A loss that no row makes finite is the weights' doing.
    bool is_found = place >= 0 && (search.site_plus_one || search.has_passed);
    if (is_found && search.site_plus_one) { // with several bad rows, the first message may have had another's value
        *error = search.failure;
        if (before.is_spoiled)
            error_append(error, ", at step %lld", (long long)before.step + 1);
    }
    if (is_found) {
        error_append(error, ", in ");
        dataset_append_origin(batch.set->dataset, batch_row(&batch, place), error);
        error_append(error, "%s", search.has_passed || batch.rows == 1 ? "" : ", among others");
    }
    release(&search);
    session->device->is_alone = false;
    session->observer = before.observer;
    session->is_spoiled = before.is_spoiled;
    session->saw_non_finite = before.saw_non_finite;
    return is_found;
}
