// The validations of `fit`, and the best weights that they choose.
//
// With --val-device, the leading rank copies the weights to a second device, where a thread scores them while training
// goes on. The result is taken in once it is ready, and at the latest before the next validation or a later checkpoint.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/c_locale.h"
#include "runtime/checkpoint/save.h"
#include "runtime/commands/fit/fit.h"
#include "runtime/job/sweep.h"
#include "runtime/scores/report.h"
#include "runtime/session/pieces.h"

static bool is_aside(const Fit *fit) {
    return fit->arguments->validation_device != NULL;
}

// The second device gets a job of its own, for which the validation rows are the data.
static bool open_second_device(Fit *fit, Error *error) {
    Validator *validator = &fit->validator;
    Arguments *arguments = &validator->arguments;
    *arguments = *fit->arguments;
    arguments->device = arguments->validation_device;
    arguments->data = arguments->validation;
    // Run-time sizes are those of whole batches, which the second device then splits by itself.
    bool takes_parts = fit->session->is_split && !fit->job->program->sizes.declared_count;
    arguments->batch_size = takes_parts ? fit->session->rows : fit->session->workload.batch_size;
    int threads = fit->session->options.threads;
    bool trains_on_host = fit->session->device->main_side == SIDE_HOST;
    arguments->threads = trains_on_host ? MAX(threads / 2, 1) : threads;
    arguments->partial = arguments->profile = arguments->find_non_finite = false;
    validator->job = &validator->second_job;
    validator->rows = &validator->job->data;
    if (!job_open(validator->job, fit->job->program, arguments, NULL, NULL, error) ||
        !job_start_inference(validator->job, TASK_VALIDATE | TASK_HOLD_WEIGHTS, error))
        return FAIL_WITHIN(error, "--val-device: ");
    // Ranks that are threads capture only where they meet (cuda/launch/ranks.h), and this thread is not one of them.
    const Group *group = fit->session->options.device.group;
    validator->job->session->device->never_captures = group && group->is_threads;
    validator->rows->request.notes = fit->job->messages;
    note(fit->job->messages, "validating on %s", validator->job->devices);
    return true;
}

bool validator_open_device(Fit *fit, Error *error) {
    if (is_aside(fit) && fit->job->group && fit->job->program->sharding)
        return FAIL_USAGE(error, "--val-device would hold the whole model, so it does not go with dlc --shard on "
                                 "several ranks. They validate together without it");
    if (is_aside(fit))
        return !job_leads(fit->job) || open_second_device(fit, error);
    if (fit->arguments->validation.count) {
        fit->validator.job = fit->job;
        fit->validator.rows = &fit->job->validation;
    }
    return true;
}

bool validator_open_rows(Fit *fit, Error *error) {
    Validator *validator = &fit->validator;
    RunState *state = &fit->state;
    if (!validator->job)
        return true;
    if (fit->arguments->data_options.split.parts)
        validator->rows->held_out_of = fit->job->data.dataset;
    if ((is_aside(fit) && !session_copy_labels(validator->job->session, fit->session, error)) ||
        !job_open_in_order(validator->job, validator->rows, error) ||
        !(validator->tally =
              tally_open(validator->job->session, validator->rows->count, &validator->rows->longest, error)))
        return false;
    state->validation_rows = validator->rows->count;
    return true;
}

void validator_close(Validator *validator) {
    if (validator->is_running)
        pthread_join(validator->thread, NULL);
    tally_close(validator->tally);
    job_close(&validator->second_job);
}

static bool is_best(const Fit *fit, double score) {
    const RunState *state = &fit->state;
    bool beats_best = selects_lowest(fit->job->program) ? score < state->best_score : score > state->best_score;
    return isfinite(score) && (!state->best_step || beats_best);
}

// A closing validation leaves the best score as it was: see CLOSING_MARK.
static bool keep_if_best(Fit *fit, const Validation *validation, Error *error) {
    RunState *state = &fit->state;
    Session *scored = fit->validator.job->session;
    double score = selecting_score(fit->job->program, &validation->scores);
    if (!isfinite(score))
        note(stderr, "warning: without a finite score, these weights cannot become %s", fit->folder.best);
    if (!is_best(fit, score)) {
        state->stale_validations += !validation->is_closing;
        return true;
    }
    if (validation->is_closing)
        return folder_set_best_aside(&fit->folder, error) &&
               save_state(scored, fit->folder.best, SAVE_AVERAGED, &fit->session->base, CLOSING_MARK, error);
    if (!save_state(scored, fit->folder.best, SAVE_AVERAGED, &fit->session->base, NULL, error))
        return false;
    state->best_score = score;
    state->best_step = validation->step;
    state->stale_validations = 0;
    return true;
}

static bool report(Fit *fit, const Validation *validation, Error *error) {
    meter_hide(&fit->meter);
    fprintf(stderr, "validation at step %lld: ", (long long)validation->step);
    print_scores(stderr, fit->job->program, &validation->scores, true);
    warn_of_one_class(fit->job->program, &validation->scores);
    return keep_if_best(fit, validation, error) && fit_log_validation(fit, validation, error);
}

// One that was interrupted is left for the resumed run.
static bool take_result(Fit *fit, Error *error) {
    const Validator *validator = &fit->validator;
    if (validator->has_failed)
        return FAIL_AS(error, validator->error.cause, "in validation: %s", validator->error.message);
    if (!validator->latest.scores.rows)
        return true;
    Session *scored = validator->job->session;
    bool ok = job_leads(fit->job) ? report(fit, &validator->latest, error) && end_serving_pieces(scored, error)
                                  : serve_pieces(scored, error);
    if (!ok)
        return false;
    fit->state.validated_step = validator->latest.step;
    return true;
}

static void score_latest(Validator *validator) {
    validator->has_failed =
        !score_rows(validator->job, validator->tally, validator->rows, &validator->latest.scores, &validator->error);
}

static void *score_on_thread(void *validator) {
    use_c_locale();
    score_latest(validator);
    return NULL;
}

bool validator_collect(Fit *fit, bool waits, Error *error) {
    Validator *validator = &fit->validator;
    if (!validator->is_running)
        return true;
    int status = waits ? pthread_join(validator->thread, NULL) : pthread_tryjoin_np(validator->thread, NULL);
    if (status != 0) // it has not finished
        return true;
    validator->is_running = false;
    return take_result(fit, error);
}

bool validator_start(Fit *fit, bool is_closing, Error *error) {
    Validator *validator = &fit->validator;
    if (!validator_collect(fit, true, error))
        return false;
    if (!validator->job || fit->state.validated_step == fit->session->step)
        return true;
    validator->latest = (Validation){.step = fit->session->step, .epoch = fit_epoch(fit), .is_closing = is_closing};
    if (!is_aside(fit)) {
        meter_hide(&fit->meter);
        score_latest(validator);
        return take_result(fit, error);
    }
    if (!session_copy_model(validator->job->session, fit->session, error))
        return false;
    int problem = pthread_create(&validator->thread, NULL, score_on_thread, validator);
    validator->is_running = problem == 0;
    return validator->is_running || FAIL(error, "cannot start a thread for validation: %s", strerror(problem));
}
