#include "runtime/api/model.h"

#include "runtime/checkpoint/save.h"
#include "runtime/planning/planning.h"
#include "runtime/processor/processor.h"

#include <stdlib.h>

// The plan has every task that a context may run, so that each weight lies on the sides where those read it. One row
// and one thread do for that, and the host's memory for activations is never touched.
static bool hold_weights(Job *job, Error *error) {
    const Arguments *arguments = job->arguments;
    Session *session = job->session;
    bool draws =
        arguments->partial || arguments->command == COMMAND_FIT || (!arguments->weight_count && !job->program->weights);
    unsigned tasks = TASK_EVALUATE | TASK_PREDICT | TASK_GENERATE | TASK_HOLD_WEIGHTS | (draws ? TASK_INITIALIZE : 0);
    session->options.threads = 1;
    return job_foresee_weights(job, error) && session_plan(session, (Workload){tasks, .batch_size = 1}, error) &&
           session_start(session, error) && (!draws || session_initialize(session, error)) &&
           job_load_weights(job, error);
}

static bool open_session(dlc_model *model, const Arguments *arguments, Error *error) {
    Job job;
    bool ok = job_open(&job, &model->program, arguments, NULL, stderr, error) && hold_weights(&job, error);
    if (ok) {
        model->session = job.session;
        job.session = NULL;
        session_leave_thread(model->session);
    }
    job_close(&job);
    return ok;
}

// Training takes weights that inference refuses, as a folder without the program's head. `error` has that refusal.
static bool open_for_training(dlc_model *model, Arguments arguments, Error *error) {
    if (error->cause != ERROR_OTHER) // the weights are not to blame
        return false;
    Error ignored;
    arguments.command = COMMAND_FIT;
    return program_can(&model->program, TASK_TRAIN) && !arguments.ema && open_session(model, &arguments, &ignored) &&
           (model->refusal = pool_keep(&model->pool, allocate_text(error, "%s", error->message), error));
}

static bool start(dlc_model *model, Request *request) {
    const Arguments *arguments = &request->arguments;
    Error *error = &request->error;
    model->weight_count = arguments->weight_count;
    model->is_averaged = arguments->ema;
    if (!(model->options = (const char *const *)copy_words(request->call->options, &model->pool, error)) ||
        !(model->device = pool_keep(&model->pool, allocate_text(error, "%s", arguments->device), error)) ||
        !processor_select(&model->program, error))
        return false;
    return (open_session(model, arguments, error) || open_for_training(model, *arguments, error)) &&
           (model->labels = result_of_labels(&model->program, model->session->labels, error));
}

dlc_model *model_open(Request *request) {
    dlc_model *model = allocate(1, sizeof *model, &request->error);
    if (!model)
        return NULL;
    model->holders = 1;
    pthread_mutex_init(&model->saving, NULL);
    if (start(model, request))
        return model;
    model_release(model);
    return NULL;
}

bool model_save(dlc_model *model, const char *path, Error *error) {
    pthread_mutex_lock(&model->saving);
    session_enter_thread(model->session);
    bool ok = save_state(model->session, path, SAVE_WEIGHTS, NULL, NULL, error);
    session_leave_thread(model->session);
    pthread_mutex_unlock(&model->saving);
    return ok;
}

dlc_model *model_retain(dlc_model *model) {
    model->holders++;
    return model;
}

void model_release(dlc_model *model) {
    if (!model || --model->holders > 0)
        return;
    session_enter_thread(model->session);
    session_close(model->session);
    result_free(model->labels);
    pool_free(&model->pool);
    pthread_mutex_destroy(&model->saving);
    free(model);
}
