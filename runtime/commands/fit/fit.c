// The training loop. After a step come, as each is due: its log line, a validation, and a checkpoint that accounts for
// both. Only checkpoints are ever due by the clock, so the results do not depend on it.
#include "runtime/commands/fit/fit.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/macros.h"
#include "runtime/checkpoint/save.h"
#include "runtime/commands/commands.h"
#include "runtime/job/faulty_row.h"
#include "runtime/job/padding_claim.h"
#include "runtime/job/token_counts.h"
#include "runtime/run/replacing.h"
#include "runtime/session/pieces.h"
#include "runtime/terminal/signals.h"

enum {
    DEFAULT_LOG_EVERY = 50,
    WORK_PER_SAVING = 20, // unasked, an epoch's end is saved once this many times as long as saving takes has passed
    MOST_UNSAVED_SECONDS = 600,
};

// What only some ranks can know: a signal reaches them at different moments, and the leader has the clock and the
// score.
enum { INTERRUPTED = 1, OUT_OF_PATIENCE = 2, SAVING_IS_DUE = 4, CANNOT_READ = 8 };

static bool is_due(const Fit *fit, int64_t every) {
    return every == NOT_GIVEN ? fit->state.position.row == 0 : fit->session->step % every == 0;
}

static Description describe_progress(const Fit *fit) {
    const Session *session = fit->session;
    double loss = isnan(fit->logged_loss) ? session->loss_sum / (double)session->loss_rows : fit->logged_loss;
    Description status;
    int length = isnan(loss) ? 0 : snprintf(status.text, sizeof status.text, "loss %.4g  ", loss);
    snprintf(status.text + length, sizeof status.text - length, "epoch %lld", (long long)fit_epoch(fit));
    return status;
}

typedef struct {
    double now, waited;
} Moment;

static Moment moment_of(const Fit *fit) {
    return (Moment){clock_seconds(), fit->job->group ? fit->job->group->waited_seconds : 0};
}

static void count_time_since(Fit *fit, Moment start) {
    Moment end = moment_of(fit);
    fit->unlogged.wait_seconds += end.waited - start.waited;
    fit->unlogged.compute_seconds += end.now - start.now - (end.waited - start.waited);
}

// A GPU carries on after a fault, so nothing is written until every rank is known to have had none.
static bool settle_steps(Fit *fit, Error *error) {
    Moment start = moment_of(fit);
    bool ok = session_settle(fit->session, error) && group_barrier(fit->job->group, error);
    count_time_since(fit, start);
    return ok;
}

static BatchPlace batch_at(const Fit *fit, FeedPosition position) {
    int64_t rows = MIN(fit->state.order.batch_size, fit->state.data_rows - position.row);
    return (BatchPlace){&fit->job->data, fit->state.order, position, rows};
}

static bool take_step(Fit *fit, Error *error) {
    Batch batch = fit->batch;
    fit->positions[fit->session->step % RECENT_STEPS] = batch.position;
    Moment start = moment_of(fit);
    RowChoice choice = {&batch.inputs, NULL, MAX(batch.rows, 1), fit->sizes, batch.first};
    if (!runner_train(fit->job->data.runner, &choice, batch.whole_rows, error))
        return false;
    count_time_since(fit, start);
    fit->unlogged.data_seconds += batch.wait_seconds;
    fit->unlogged.rows += batch.rows;
    fit->state.position = batch.next;
    BatchPlace place = batch_at(fit, batch.position);
    if (meter_advance(&fit->meter, batch.whole_rows, count_tokens(fit->job->program, &place)))
        meter_show(&fit->meter, fit->session->step, describe_progress(fit).text);
    return true;
}

static bool log_steps(Fit *fit, Error *error) {
    return settle_steps(fit, error) && fit_log_steps(fit, error);
}

// A validation of this very step need not have finished, since a resumed run can repeat it.
static bool save_checkpoint(Fit *fit, Error *error) {
    if (!settle_steps(fit, error) || !validator_collect(fit, fit->validator.latest.step < fit->session->step, error))
        return false;
    if (!job_leads(fit->job)) {
        fit->saved_step = fit->session->step;
        return serve_pieces(fit->session, error);
    }
    double start = clock_seconds();
    char *run = run_state_encode(&fit->state, fit->session, error);
    bool ok =
        run && log_sync(&fit->log, error) &&
        save_state(fit->session, checkpoint_path(&fit->folder), SAVE_EVERYTHING, &fit->session->base, run, error) &&
        replacing_switch(&fit->folder, error) && end_serving_pieces(fit->session, error);
    free(run);
    if (ok)
        fit->saved_step = fit->session->step;
    fit->saved_at = clock_seconds();
    fit->saving_seconds = fit->saved_at - start;
    return ok;
}

// A checkpoint comes before the first best weights, so that a run which is killed after writing them can be resumed.
static bool validate(Fit *fit, bool is_closing, Error *error) {
    if (!fit->arguments->validation.count)
        return true;
    bool needs_checkpoint = fit->saved_step < 0 && fit->session->step > 0;
    return (needs_checkpoint ? save_checkpoint(fit, error) : settle_steps(fit, error)) &&
           validator_start(fit, is_closing, error);
}

static bool validate_if_due(Fit *fit, Error *error) {
    return is_due(fit, fit->arguments->eval_every) ? validate(fit, false, error) : validator_collect(fit, false, error);
}

static bool is_saving_due(const Fit *fit) {
    if (fit->arguments->save_every != NOT_GIVEN)
        return is_due(fit, fit->arguments->save_every);
    double unsaved = clock_seconds() - fit->saved_at;
    bool is_pause = fit->state.position.row == 0 || fit->validator.latest.step == fit->session->step;
    return fit->state.best_step > MAX(fit->saved_step, 0) ||
           ((is_pause || unsaved >= MOST_UNSAVED_SECONDS) && unsaved >= WORK_PER_SAVING * fit->saving_seconds);
}

// A second device's scores come when they will, so they count only at a validation's step, when all earlier ones are
// in.
static bool is_out_of_patience(const Fit *fit) {
    const Arguments *arguments = fit->arguments;
    return arguments->patience != NOT_GIVEN && fit->state.stale_validations >= arguments->patience &&
           (!arguments->validation_device || is_due(fit, arguments->eval_every));
}

static bool read_next_batch(Fit *fit, Error *error) {
    BatchPlace next = batch_at(fit, fit->state.position);
    return feed_read(next.set->feed, next.position, &fit->batch, error) &&
           measure_batch(fit->job, &next, &fit->sizes, error);
}

// The next batch is read first, so that all ranks hear of a failure in time to save a checkpoint together.
static bool decide(Fit *fit, Error *error) {
    fit->cannot_read =
        fit->session->step < fit->last_step && !stop_requested() && !read_next_batch(fit, &fit->read_error);
    Moment start = moment_of(fit);
    fit->decisions = (stop_requested() ? INTERRUPTED : 0) | (fit->cannot_read ? CANNOT_READ : 0);
    if (job_leads(fit->job))
        fit->decisions |= (is_out_of_patience(fit) ? OUT_OF_PATIENCE : 0) | (is_saving_due(fit) ? SAVING_IS_DUE : 0);
    bool ok = group_union(fit->job->group, &fit->decisions, error);
    fit->unlogged.wait_seconds += moment_of(fit).waited - start.waited;
    return ok;
}

static bool goes_on(const Fit *fit) {
    return fit->session->step < fit->last_step && !(fit->decisions & (INTERRUPTED | OUT_OF_PATIENCE | CANNOT_READ));
}

// Rows that validation refuses, or a disk without room for the best weights, say nothing against the steps so far.
// Other ranks, though, cannot be called to a checkpoint by one that has failed.
static bool save_despite_failure(Fit *fit) {
    Error ignored;
    if (!fit->job->group && !fit->session->is_spoiled && !fit->session->saw_non_finite)
        save_checkpoint(fit, &ignored);
    return false;
}

// A rank that could read its part waits to be ended by the one that could not.
static bool stop_for_reading(Fit *fit, Error *error) {
    bool has_progress = fit->session->step > MAX(fit->saved_step, 0);
    if ((has_progress && !save_checkpoint(fit, error)) || !group_barrier(fit->job->group, error))
        return false;
    if (!fit->cannot_read)
        return group_barrier(fit->job->group, error) && FAIL(error, "another rank cannot read its rows");
    *error = fit->read_error;
    return false;
}

// A step has its dropout and its batch statistics, so the validation rows are worth a test of their own.
static bool test_claims(const Fit *fit, Error *error) {
    const Validator *validator = &fit->validator;
    return test_padding_claim(fit->job, &fit->job->data, error) &&
           (validator->job != fit->job || test_padding_claim(fit->job, validator->rows, error));
}

static bool train(Fit *fit, Error *error) {
    int64_t log_every = fit->arguments->log_every;
    if (!test_claims(fit, error))
        return false;
    if (!validate_if_due(fit, error) || !decide(fit, error)) // the run may have stopped in the middle of a validation
        return false;
    while (goes_on(fit)) {
        if (!take_step(fit, error))
            return false;
        bool logs = is_due(fit, log_every) || (log_every == NOT_GIVEN && is_due(fit, DEFAULT_LOG_EVERY));
        if ((logs && !log_steps(fit, error)) || !validate_if_due(fit, error))
            return save_despite_failure(fit);
        if (!decide(fit, error) || (goes_on(fit) && (fit->decisions & SAVING_IS_DUE) && !save_checkpoint(fit, error)))
            return false;
    }
    if ((fit->decisions & CANNOT_READ) && !(fit->decisions & (INTERRUPTED | OUT_OF_PATIENCE)))
        return stop_for_reading(fit, error);
    // An interrupted run leaves nothing in the log that an uninterrupted one would not.
    bool closes = !(fit->decisions & INTERRUPTED);
    if ((closes && !(log_steps(fit, error) && validate(fit, true, error))) || !validator_collect(fit, true, error))
        return save_despite_failure(fit);
    return save_checkpoint(fit, error);
}

static void report_ending(Fit *fit) {
    long long step = fit->session->step;
    if (fit->meter.rows)
        meter_finish(&fit->meter, step, describe_progress(fit).text);
    else if (!stop_requested())
        note(stderr, "there was no step left to take");
    if (stop_requested() || (fit->decisions & INTERRUPTED))
        note(stderr, "interrupted after step %lld; --resume goes on from here", step);
    else if (fit->decisions & OUT_OF_PATIENCE)
        note(stderr, "stopped early at step %lld: no better score in %lld validations", step,
             (long long)fit->arguments->patience);
    note(stderr, "saved %s", fit->folder.last);
}

static void explain_failure(const Fit *fit, Error *error) {
    if (fit->saved_step >= 0)
        error_append(error, "\n  %s holds the checkpoint of step %lld.", fit->folder.last, (long long)fit->saved_step);
    if (fit->folder.holds_old_run || fit->folder.replaced)
        error_append(error, "\n  The run that was to be replaced is still in %s.",
                     fit->folder.holds_old_run ? fit->folder.path : fit->folder.replaced);
    if (fit->session->saw_non_finite && !fit->arguments->find_non_finite)
        error_append(error, "\n  Run again with %s--find-non-finite to see which line makes it.",
                     fit->saved_step >= 0 ? "--resume " : "--overwrite ");
}

// What --overwrite replaces goes only once the new run is complete, and never if that run started from it.
static bool remove_replaced_run(Fit *fit, Error *error) {
    bool is_complete = !stop_requested() && !(fit->decisions & INTERRUPTED);
    if (is_complete && !fit->job->read_replaced_weights)
        return replacing_finish(&fit->folder, error);
    if (fit->folder.replaced)
        note(stderr, "the run that this one replaces is kept in %s", fit->folder.replaced);
    return true;
}

// The old run gets its log back, and the views of that.
static bool restore_old_run(Fit *fit, Error *error) {
    log_close(&fit->log);
    return replacing_undo(&fit->folder, error) &&
           log_open(&fit->log, &fit->folder, fit->job->program->source_name, INT64_MAX, INT64_MAX, error) &&
           log_finish(&fit->log, error);
}

static bool run(Fit *fit, Error *error) {
    catch_stop_signals();
    fit->meter = meter_start(fit->job->messages, "step", fit->session->step, fit->last_step);
    fit->saved_at = fit->meter.start;
    fit->start = fit->meter.start - fit->log.seconds;
    bool ok = train(fit, error);
    if (!ok && fit->session->is_spoiled)
        blame_row(fit->job, batch_at(fit, fit->positions[fit->session->step % RECENT_STEPS]), error);
    if (!job_leads(fit->job))
        return ok;
    if (ok) {
        report_ending(fit);
        return log_finish(&fit->log, error) && remove_replaced_run(fit, error);
    }
    Error ignored; // the first failure is the one to report
    meter_hide(&fit->meter);
    log_finish(&fit->log, &ignored);
    explain_failure(fit, error);
    if (fit->folder.holds_old_run)
        restore_old_run(fit, &ignored);
    return false;
}

bool command_fit(Job *job, Error *error) {
    Fit fit;
    bool ok = fit_start(&fit, job, error) && run(&fit, error);
    fit_close(&fit);
    return ok;
}
