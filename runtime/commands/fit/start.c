#include <math.h>
#include <stdlib.h>

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/commands/fit/class_weights.h"
#include "runtime/commands/fit/fit.h"
#include "runtime/data/fingerprint.h"
#include "runtime/job/ranks.h"
#include "runtime/planning/planning.h"
#include "runtime/planning/sizing.h"
#include "runtime/run/replacing.h"
#include "runtime/scores/report.h"

static FolderMode folder_mode(const Arguments *arguments) {
    if (arguments->resume)
        return FOLDER_RESUME;
    return arguments->overwrite ? FOLDER_OVERWRITE : FOLDER_NEW;
}

// A resumed run keeps its settings, apart from those that the command line gives again.
static bool choose_settings(Fit *fit, bool resumes, Error *error) {
    const Arguments *arguments = fit->arguments;
    FeedOrder *order = &fit->state.order;
    *order = (FeedOrder){.batch_size = fit->job->program->batch_size, .shuffle = true};
    if (resumes &&
        !(run_state_load(&fit->state, fit->session, fit->folder.last, error) && job_set_flags(fit->job, error)))
        return false;
    FeedOrder before = *order;
    order->batch_size = arguments->batch_size != NOT_GIVEN ? arguments->batch_size : order->batch_size;
    order->seed = arguments->seed != NOT_GIVEN ? (uint64_t)arguments->seed : order->seed;
    order->shuffle &= !arguments->no_shuffle;
    fit->session->seed = order->seed;
    if (resumes && (order->seed != before.seed || order->shuffle != before.shuffle))
        return FAIL(error, "cannot resume with another order of rows: the run in %s has --seed %llu%s",
                    fit->folder.path, (unsigned long long)before.seed,
                    before.shuffle ? " and shuffles" : " --no-shuffle");
    if (resumes && order->batch_size != before.batch_size)
        note(fit->job->messages, "warning: the batch size changes from %lld to %lld", (long long)before.batch_size,
             (long long)order->batch_size);
    return true;
}

static void print_memory(const Session *session) {
    Footprint footprint = footprint_of(&session->plan, &session->workload);
    Side side = session->device->main_side;
    fprintf(stderr, "memory: %s%s for training and validation at batch size %lld",
            describe_bytes(footprint.bytes[side]).text, session->ranks > 1 ? " on each rank" : "",
            (long long)session->workload.batch_size);
    if (session->plan.request.way->traits & DLC_ENTRY_ON_PARTS)
        fprintf(stderr, ", in micro-batches of %lld", (long long)session->rows);
    else if (session->is_split)
        fprintf(stderr, ", validating %lld rows at a time", (long long)session->rows);
    for (MemoryUse use = 0; use < USE_COUNT; use++)
        fprintf(stderr, "%s%s %s", use ? ", " : " (", memory_use_name(use),
                describe_bytes(footprint.bytes_by_use[side][use]).text);
    fputs(")\n", stderr);
}

// Both tasks are planned, with or without --val, so that weights which can be trained can also be scored.
static bool take_memory(Fit *fit, Error *error) {
    Session *session = fit->session;
    if (!job_foresee_weights(fit->job, error) ||
        !session_plan(session, job_workload(fit->job, TASK_FIT, fit->state.order.batch_size), error))
        return false;
    if (job_leads(fit->job))
        print_memory(session);
    // No rank takes memory while another is still asking how much is free.
    return group_barrier(fit->job->group, error) && session_start(session, error) && validator_open_device(fit, error);
}

static bool load_state(Fit *fit, bool resumes, Error *error) {
    if (!resumes)
        return session_initialize(fit->session, error) && job_load_weights(fit->job, error);
    WeightsRequest request = {&(WeightSource){.path = fit->folder.last}, 1, .for_training = true, .resuming = true};
    if (!job_load_base(fit->job, error) || !weights_load(fit->session, &request, error))
        return FAIL_WITHIN(error, "cannot resume from %s: ", fit->folder.last);
    fit->saved_step = fit->session->step;
    note(fit->job->messages, "resuming from step %lld%s", (long long)fit->saved_step,
         fit->arguments->weight_count && !fit->job->program->adapter_count
             ? "; the checkpoint takes the place of --weights"
             : "");
    return true;
}

// Inputs that the program has gained, lost or reshaped cannot be compared.
static bool check_same_values(const Fit *fit, json_t *fingerprints, Error *error) {
    const char *input;
    const json_t *fingerprint;
    json_object_foreach(fingerprints, input, fingerprint) {
        const json_t *earlier = json_object_get(fit->state.fingerprints, input);
        if (earlier && !json_equal(earlier, fingerprint))
            return FAIL(error,
                        "cannot resume with other data: --data has other values than the run had for %s\n  If it is "
                        "the same set, corrected, add --data-changed. To start a new run from the weights, use "
                        "--weights %s.",
                        input, fit->folder.last);
    }
    return true;
}

static bool open_data(Fit *fit, bool resumes, Error *error) {
    Job *job = fit->job;
    RunState *state = &fit->state;
    FeedOrder order = state->order;
    order.shard = group_rank(job->group);
    order.shard_count = group_size(job->group);
    if (!job_open_rows(job, &job->data, order, error))
        return false;
    if (resumes && job->data.count != state->data_rows)
        return FAIL(error,
                    "cannot resume with other data: the run had %lld rows, and --data has %lld\n  To start a new run "
                    "from its weights, use --weights %s.",
                    (long long)state->data_rows, (long long)job->data.count, fit->folder.last);
    state->data_rows = job->data.count;
    json_t *fingerprints = dataset_fingerprints(job->data.dataset, error);
    bool ok = fingerprints && (fit->arguments->data_changed || check_same_values(fit, fingerprints, error));
    json_decref(state->fingerprints);
    state->fingerprints = fingerprints;
    return ok && (resumes || class_weights_fill(job, error)) && validator_open_rows(fit, error) &&
           fit_review_best(fit, error);
}

static int64_t find_last_step(const Fit *fit) {
    const RunState *state = &fit->state;
    int64_t epochs = fit->arguments->epochs != NOT_GIVEN ? fit->arguments->epochs : fit->job->program->epochs;
    if (fit->arguments->steps != NOT_GIVEN)
        return fit->arguments->steps;
    if (epochs <= state->position.epoch)
        return fit->session->step;
    int64_t later_epochs = MIN(epochs - state->position.epoch - 1, INT32_MAX);
    int64_t epoch_steps = MIN(CEIL_DIV(state->data_rows, state->order.batch_size), INT32_MAX);
    return fit->session->step + CEIL_DIV(state->data_rows - state->position.row, state->order.batch_size) +
           later_epochs * epoch_steps;
}

// A run that has nothing left to do keeps the length that its steps were taken with.
static void set_total_steps(Fit *fit) {
    Session *session = fit->session;
    int64_t before = session->total_steps;
    if (before && fit->last_step <= session->step)
        return;
    session->total_steps = MIN(MAX(fit->last_step, 1), INT32_MAX);
    if (before && before != session->total_steps)
        note(fit->job->messages, "warning: `total_steps` changes from %lld to %lld, so the schedule does too",
             (long long)before, (long long)session->total_steps);
}

// Without a checkpoint, --resume starts again, so that one command line serves a job that may be killed at any time.
static bool prepare_folder(Fit *fit, bool resumes, Error *error) {
    RunFolder *folder = &fit->folder;
    bool goes_on = fit->session->step < fit->last_step;
    if (fit->arguments->resume && !resumes)
        note(fit->job->messages, "%s has no checkpoint, so the run starts from the beginning", folder->path);
    if (!replacing_undo(folder, error) || (fit->arguments->overwrite && !replacing_begin(folder, error)))
        return false;
    if (fit->arguments->resume && fit->arguments->validation.count && goes_on &&
        !folder_restore_best(folder, stderr, error))
        return false;
    return log_open(&fit->log, folder, fit->job->program->source_name, fit->state.logged_step,
                    fit->state.validated_step, error);
}

bool fit_start(Fit *fit, Job *job, Error *error) {
    const Arguments *arguments = job->arguments;
    *fit = (Fit){.job = job, .session = job->session, .arguments = arguments, .logged_loss = NAN, .saved_step = -1};
    if (!program_can(job->program, TASK_TRAIN))
        return FAIL(error, "%s has no loss, so it can evaluate and predict, but not train", job->program->source_name);
    if (arguments->validation.count && !program_can(job->program, TASK_VALIDATE))
        return FAIL(error, "--val: outside training, %s has no loss and no metrics to validate",
                    job->program->source_name);
    const SplitOptions *split = &arguments->data_options.split;
    if (split->parts && split->rule == SPLIT_BY_CLASS && scores_need_row_groups(job->program))
        return FAIL_USAGE(error,
                          "--val %s would tear apart the groups of rows that a metric ranks; name a column that tells "
                          "them apart with --val-group",
                          arguments->validation.items[0]);
    if (!(fit->rank_times = allocate(group_size(job->group), sizeof(StepTimes), error)) ||
        !folder_name(&fit->folder, arguments->out, error) ||
        (job_leads(job) && !folder_open(&fit->folder, folder_mode(arguments), error)))
        return false;
    bool resumes = arguments->resume && file_exists(fit->folder.last);
    if (!check_ranks_agree(job, "run folder", resumes, error) || !choose_settings(fit, resumes, error) ||
        !take_memory(fit, error) || !load_state(fit, resumes, error) ||
        !check_ranks_agree(job, "checkpoint", fit->session->step, error) || !open_data(fit, resumes, error))
        return false;
    fit->last_step = find_last_step(fit);
    set_total_steps(fit);
    return !job_leads(job) || prepare_folder(fit, resumes, error);
}

void fit_close(Fit *fit) {
    validator_close(&fit->validator);
    tally_close(fit->sample.tally);
    rates_close(&fit->rates);
    json_decref(fit->state.fingerprints);
    free(fit->rank_times);
    log_close(&fit->log);
    folder_close(&fit->folder);
}
