// The lines that `fit` adds to its log.
#include <math.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/commands/fit/fit.h"
#include "runtime/scores/report.h"

static const double LEAST_WAIT_TO_WARN_OF = 1; // in seconds

static double to_microsecond(double seconds) {
    return round(seconds * 1e6) / 1e6;
}

int64_t fit_epoch(const Fit *fit) {
    return fit->state.position.epoch + (fit->state.position.row > 0);
}

static void warn_of_waiting(Fit *fit) {
    StepTimes *total = &fit->total;
    total->data_seconds += fit->unlogged.data_seconds;
    total->compute_seconds += fit->unlogged.compute_seconds;
    if (fit->warned_of_waiting || total->data_seconds < LEAST_WAIT_TO_WARN_OF ||
        total->data_seconds < total->compute_seconds)
        return;
    fit->warned_of_waiting = true;
    meter_hide(&fit->meter);
    note(fit->job->messages,
         "warning: %.0f%% of the steps' time is spent waiting for data; a faster disk, a larger --data-memory or "
         "--no-shuffle may help",
         100 * total->data_seconds / (total->data_seconds + total->compute_seconds));
}

// NULL for a lone device.
static json_t *describe_ranks(const Fit *fit) {
    json_t *ranks = fit->job->group ? json_array() : NULL;
    for (const StepTimes *times = fit->rank_times; ranks && times < fit->rank_times + fit->job->group->size; times++)
        json_array_append_new(ranks, json_pack("{sI sf sf sf}", "rows", (json_int_t)times->rows, "data_seconds",
                                               to_microsecond(times->data_seconds), "compute_seconds",
                                               to_microsecond(times->compute_seconds), "wait_seconds",
                                               to_microsecond(times->wait_seconds)));
    return ranks;
}

static json_t *training_line(const Fit *fit) {
    const StepTimes *times = &fit->unlogged;
    double seconds = times->data_seconds + times->compute_seconds + times->wait_seconds, rows = 0;
    for (int rank = 0; rank < group_size(fit->job->group); rank++)
        rows += (double)fit->rank_times[rank].rows;
    return json_pack("{sI sf sf sI sf sf sf ss ss so*}", "step", (json_int_t)fit->session->step, "loss",
                     fit->logged_loss, "seconds", to_microsecond(clock_seconds() - fit->start), "epoch",
                     (json_int_t)fit_epoch(fit), "data_seconds", to_microsecond(times->data_seconds), "compute_seconds",
                     to_microsecond(fit->rank_times[0].compute_seconds), "rows_per_second",
                     round(10 * rows / MAX(seconds, 1e-9)) / 10, "device", fit->job->devices, "precision",
                     dlc_type_name(fit->job->program->precision), "ranks", describe_ranks(fit));
}

static bool add_rates_and_metrics(const Fit *fit, json_t *line) {
    const DlcProgram *program = fit->job->program;
    const Scores *scores = &fit->sample.scores;
    bool ok = true;
    for (int64_t i = 0; i < program->rate_count; i++)
        ok &= json_object_set_new(line, program->rates[i].name, json_measure(fit->rates.values[i])) == 0;
    if (!scores->rows)
        return ok;
    ok &= scores_to_json(program, scores, "train_", line);
    json_object_del(line, "train_loss"); // `loss` covers every step
    return ok && json_object_set_new(line, "sampled_rows", json_integer(scores->rows)) == 0;
}

static bool write_training_line(Fit *fit, Error *error) {
    if (!rates_update(&fit->rates, fit->session, error))
        return false;
    json_t *line = training_line(fit);
    if (add_rates_and_metrics(fit, line))
        return log_write(&fit->log, line, error);
    json_decref(line);
    return FAIL_OUT_OF_MEMORY(error);
}

// The host runs ahead of a GPU, so only the GPU can tell its computing from its waiting for other ranks.
static StepTimes take_device_times(const Fit *fit) {
    Device *device = fit->session->device;
    StepTimes times = fit->unlogged;
    if (fit->job->group && device->main_side == SIDE_GPU) {
        times.compute_seconds = device->shared_times.compute_seconds;
        times.wait_seconds = device->shared_times.wait_seconds;
        device->shared_times = (DeviceTimes){0};
    }
    return times;
}

bool fit_log_steps(Fit *fit, Error *error) {
    Session *session = fit->session;
    if (!session->loss_rows)
        return true;
    fit->logged_loss = session->loss_sum / (double)session->loss_rows;
    StepTimes own = take_device_times(fit);
    if (!fit_score_sample(fit, error) ||
        !group_exchange(fit->job->group, &own, fit->rank_times, sizeof(StepTimes), error) ||
        (job_leads(fit->job) && !write_training_line(fit, error)))
        return false;
    warn_of_waiting(fit);
    fit->unlogged = (StepTimes){0};
    session->loss_sum = 0;
    session->loss_rows = 0;
    fit->state.logged_step = session->step;
    return true;
}

bool fit_log_validation(Fit *fit, const Validation *validation, Error *error) {
    const DlcProgram *program = fit->job->program;
    json_t *line = json_pack("{sI}", "step", (json_int_t)validation->step);
    json_t *rest = json_pack("{sf sI so*}", "seconds", to_microsecond(clock_seconds() - fit->start), "epoch",
                             (json_int_t)validation->epoch, "details", score_details(program, &validation->scores));
    bool ok = scores_to_json(program, &validation->scores, "val_", line) && json_object_update(line, rest) == 0;
    json_decref(rest);
    if (ok)
        return log_write(&fit->log, line, error);
    json_decref(line);
    return FAIL_OUT_OF_MEMORY(error);
}
