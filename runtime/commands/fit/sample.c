// The training metrics of `fit`: now and then, a sample of the training rows is scored as validation rows are.
//
// The sample is the start of one fixed shuffle. Every rank scores all of it, so none waits for another, and all fail
// alike. When and how much depends only on the steps, so a resumed run logs the same.
#include <string.h>

#include "common/macros.h"
#include "runtime/commands/fit/fit.h"
#include "runtime/job/batch_sizes.h"
#include "runtime/scores/report.h"

enum { STEPS_PER_SAMPLED_BATCH = 8, MOST_SAMPLED_ROWS = 2048 };

// The steps from one scoring to the next: 10 for a while, and then an eighth of those taken.
static int64_t gap_after(int64_t step) {
    return MAX(10, step / 8);
}

// Whether a scoring or a validation falls among the steps of the line that is about to be logged.
static bool is_due(const Fit *fit) {
    int64_t logged = fit->state.logged_step, step = fit->session->step, every = fit->arguments->eval_every;
    int64_t next = 0;
    while (next <= logged)
        next += gap_after(next);
    bool validates = every == NOT_GIVEN ? fit->state.position.row == 0 : step / every > logged / every;
    return next <= step || (fit->arguments->validation.count && validates);
}

static int64_t count_rows(const Fit *fit) {
    int64_t step = fit->session->step, batch_size = fit->state.order.batch_size;
    int64_t batches = MAX(step - fit->state.logged_step, gap_after(step)) / STEPS_PER_SAMPLED_BATCH;
    return MIN(MAX(MIN(batches * batch_size, MOST_SAMPLED_ROWS), batch_size), fit->job->data.count);
}

static bool score_sample(const Job *job, const Rows *sample, FeedOrder order, TrainingSample *result, Error *error) {
    SizeValues sizes = {0};
    bool has_one_size = set_has_one_size(job, sample);
    if ((has_one_size && !measure_batch(job, &(BatchPlace){sample, order, .rows = sample->count}, &sizes, error)) ||
        !(result->tally = tally_open(job->session, sample->count, &sizes, error)))
        return false;
    for (int64_t first = 0; first < sample->count; first += order.batch_size) {
        BatchPlace place = {sample, order, {.row = first}, MIN(order.batch_size, sample->count - first)};
        int64_t next = first + place.rows < sample->count ? first + place.rows : INT64_MAX;
        Batch batch;
        RaggedRows partials;
        if (!feed_read_before(sample->feed, place.position, next, &batch, error) ||
            (!has_one_size && !measure_batch(job, &place, &sizes, error)) ||
            !runner_infer(sample->runner, &(RowChoice){&batch.inputs, NULL, place.rows, sizes, first}, &partials,
                          error))
            return false;
        tally_add(result->tally, (const void *const *)partials.values, place.rows);
    }
    return tally_finish(result->tally, &result->scores, error);
}

// Names an input that the metrics need, and that the training rows lack; or gives NULL.
static const char *find_unread_input(const Job *job) {
    for (int64_t i = 0; i < job->program->input_count; i++)
        if (job->validation.used[i] && !job->data.used[i] && !input_is_hidden(job->program->readers, i))
            return job->program->inputs[i].name;
    return NULL;
}

static bool measure(Fit *fit, Error *error) {
    Job *job = fit->job;
    if (find_unread_input(job))
        return FAIL(error, "they need the input %s, which training does not read", find_unread_input(job));
    if (scores_need_row_groups(job->program))
        return FAIL(error, "they need rows in groups");
    Rows sample = {TASK_VALIDATE, job->validation.used, .dataset = job->data.dataset, .count = count_rows(fit)};
    FeedOrder order = {job->session->rows, .shuffle = true, .is_one_pass = true};
    LaunchObserver *observer = fit->session->observer;
    fit->session->observer = NULL;
    bool ok = job_open_feed(job, &sample, order, error) && score_sample(job, &sample, order, &fit->sample, error);
    fit->session->observer = observer;
    rows_close_feed(&sample);
    return ok;
}

// The sample's feed has no memory of its own in the plan, and so takes that of the validation rows for a while.
bool fit_score_sample(Fit *fit, Error *error) {
    Job *job = fit->job;
    TrainingSample *sample = &fit->sample;
    tally_close(sample->tally);
    *sample = (TrainingSample){.has_failed = sample->has_failed};
    if (!job->program->metric_count || fit->arguments->no_train_metrics || sample->has_failed || !is_due(fit))
        return true;
    rows_close_feed(&job->validation);
    Error why;
    if (!measure(fit, &why)) { // training rows need not suit the metrics, as soft labels do not suit `auc`
        sample->has_failed = true;
        sample->scores.rows = 0;
        fit->session->saw_non_finite = false;
        meter_hide(&fit->meter);
        note(job->messages, "note: the metrics are not measured on the training rows: %s", why.message);
    }
    return !job->validation.dataset || job_open_feed_in_order(job, &job->validation, error);
}
