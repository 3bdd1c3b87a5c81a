#include "runtime/api/context.h"

#include "common/macros.h"
#include "runtime/commands/commands.h"
#include "runtime/job/sweep.h"
#include "runtime/scores/report.h"

#include <stdlib.h>

// The options that a job is opened and planned for.
typedef struct {
    int64_t batch_size, threads, memory_limit, tf32, find_non_finite;
    int64_t switched_off, self_check;
    int64_t max_batches;
} Settings;

typedef struct {
    Job job; // without a session until it is needed
    Settings settings;
    atomic_bool *copy_claim; // the model's, if this job is the one that may copy its weights
    bool has_other_labels;   // than the model, since a call has added to them
} KeptJob;

struct dlc_context {
    pthread_mutex_t lock;
    dlc_model *model;
    KeptJob jobs[COMMAND_COUNT];
};

dlc_context *context_open(dlc_model *model, Error *error) {
    dlc_context *context = allocate(1, sizeof *context, error);
    if (context) {
        pthread_mutex_init(&context->lock, NULL);
        context->model = model_retain(model);
    }
    return context;
}

// Its session has entered the thread.
static void drop_job(KeptJob *kept) {
    job_close(&kept->job);
    if (kept->copy_claim)
        atomic_store(kept->copy_claim, false);
    *kept = (KeptJob){0};
}

void context_close(dlc_context *context) {
    if (!context)
        return;
    for (KeptJob *kept = context->jobs; kept < context->jobs + COMMAND_COUNT; kept++) {
        session_enter_thread(kept->job.session);
        drop_job(kept);
    }
    model_release(context->model);
    pthread_mutex_destroy(&context->lock);
    free(context);
}

static Settings settings_of(const Arguments *arguments) {
    return (Settings){arguments->batch_size,
                      arguments->threads,
                      arguments->memory_limit,
                      arguments->tf32,
                      arguments->find_non_finite,
                      arguments->fast_paths.switched_off,
                      arguments->fast_paths.self_check,
                      arguments->max_batches};
}

static bool open_job(KeptJob *kept, dlc_model *model, const Arguments *arguments, Error *error) {
    kept->settings = settings_of(arguments);
    kept->has_other_labels = true;
    if (!job_open(&kept->job, &model->program, arguments, NULL, stderr, error))
        return false;
    if (arguments->command == COMMAND_PREDICT && !atomic_exchange(&model->is_copied, true))
        kept->copy_claim = &model->is_copied;
    kept->job.session->device->copies_no_weights = !kept->copy_claim;
    const Device *holder = model->session->device;
    kept->job.session->lender = (Lender){&holder->plan, holder->bases, holder->holdings};
    kept->job.session->step = model->session->step;
    kept->job.session->total_steps = model->session->total_steps;
    return kept->job.session->device->main_side == holder->main_side ||
           FAIL(error, "the weights are on %s, which can no longer be opened", holder->name);
}

// Nothing that an earlier call set may reach this one.
static bool renew_job(KeptJob *kept, const dlc_model *model, const Arguments *arguments, Error *error) {
    Session *session = kept->job.session;
    kept->job.arguments = arguments;
    session->seed = MAX(arguments->seed, 0);
    for (int64_t i = 0; i < model->program.flag_count; i++)
        session->flags[i] = (float)model->program.flags[i].value;
    session->flags_changed = true;
    if (kept->has_other_labels) {
        label_maps_free(session->labels);
        if (!(session->labels = label_maps_new()))
            return FAIL_OUT_OF_MEMORY(error);
        if (!label_maps_copy(session->labels, model->session->labels, error))
            return false;
    }
    return job_set_flags(&kept->job, error);
}

static bool evaluate(Job *job, Result **result, Error *error) {
    Tally *tally = NULL;
    Scores scores;
    bool ok = job_start_evaluation(job, error) && job_open_in_order(job, &job->data, error) &&
              (tally = tally_open(job->session, job->data.count, &job->data.longest, error)) &&
              score_rows(job, tally, &job->data, &scores, error) && (scores.rows || FAIL(error, "interrupted")) &&
              (*result = result_of_scores(job->program, &scores, error));
    if (ok)
        warn_of_one_class(job->program, &scores);
    tally_close(tally);
    return ok;
}

static bool run_command(Job *job, Request *request) {
    Command command = job->arguments->command;
    if (command == COMMAND_EVAL)
        return evaluate(job, &request->result, &request->error);
    return command == COMMAND_PREDICT ? command_predict(job, &request->error) : command_generate(job, &request->error);
}

// A failure may come halfway through anything, so the next call then starts afresh.
static bool run_kept(KeptJob *kept, dlc_model *model, Request *request) {
    const Arguments *arguments = &request->arguments;
    Settings settings = settings_of(arguments);
    session_enter_thread(kept->job.session);
    if (kept->job.session && memcmp(&settings, &kept->settings, sizeof settings) != 0)
        drop_job(kept);
    if (!(kept->job.session || open_job(kept, model, arguments, &request->error)) ||
        !renew_job(kept, model, arguments, &request->error) || !run_command(&kept->job, request)) {
        drop_job(kept);
        return false;
    }
    rows_close(&kept->job.data);
    kept->has_other_labels = arguments->data_options.labels.count ||
                             label_maps_count(kept->job.session->labels) != label_maps_count(model->session->labels);
    session_leave_thread(kept->job.session);
    return true;
}

bool context_run(dlc_context *context, Command command, Request *request) {
    dlc_model *model = context->model;
    Arguments *arguments = &request->arguments;
    if (!request_parse(request, command, model->options, false))
        return false;
    if (model->refusal)
        return FAIL(&request->error, "%s", model->refusal);
    bool averages = arguments->ema && !model->is_averaged;
    if (arguments->weight_count != model->weight_count || averages || strcmp(arguments->device, model->device) != 0)
        return FAIL_USAGE(&request->error, "--weights, --ema and --device are chosen when the model is opened");
    arguments->partial = false;
    pthread_mutex_lock(&context->lock);
    bool ok = run_kept(&context->jobs[command], model, request);
    pthread_mutex_unlock(&context->lock);
    return ok;
}
