// `eval`: scores one set of weights, or each new checkpoint of a run.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/commands/commands.h"
#include "runtime/job/sweep.h"
#include "runtime/run/log.h"
#include "runtime/scores/metric_tables.h"
#include "runtime/scores/report.h"
#include "runtime/terminal/signals.h"

enum { WATCH_INTERVAL_MICROSECONDS = 100000 };

typedef struct {
    Job *job;
    Tally *tally;
    char *labels; // the label maps with which the rows were read
    json_t *learned;
    json_t *latest; // the step and the scores that --watch printed last
} Evaluation;

static bool print_json(const Job *job, const Scores *scores, Error *error) {
    json_t *object = job->arguments->watch ? json_pack("{sI}", "step", (json_int_t)job->session->step) : json_object();
    bool ok = scores_to_json(job->program, scores, "", object) && json_dumpf(object, stdout, JSON_STYLE) == 0;
    json_decref(object);
    putchar('\n');
    if (scores_have_explanations(job->program, scores)) {
        print_scores(stderr, job->program, scores, false);
        print_metric_tables(stderr, job->program, scores, job->session->labels);
    }
    return ok || FAIL_ERRNO(error, "cannot write the result");
}

// Reads the rows when they are first needed, and again if the weights number the labels differently, or their readers
// have learned something else.
static bool prepare_rows(Evaluation *evaluation, Error *error) {
    Job *job = evaluation->job;
    char *labels = label_maps_to_json(job->session->labels);
    json_t *learned = json_copy(label_maps_learned(job->session->labels));
    bool is_ready = evaluation->tally && json_equal(learned, evaluation->learned) &&
                    strcmp(labels ? labels : "", evaluation->labels ? evaluation->labels : "") == 0;
    json_decref(evaluation->learned);
    evaluation->learned = learned;
    free(evaluation->labels);
    evaluation->labels = labels;
    if (is_ready)
        return true;
    tally_close(evaluation->tally);
    evaluation->tally = NULL;
    rows_close(&job->data);
    return job_open_in_order(job, &job->data, error) &&
           (evaluation->tally = tally_open(job->session, job->data.count, &job->data.longest, error));
}

// A run may save one step twice: before its validation, and after. Another run may reach that step with other weights.
static bool repeats_latest(Evaluation *evaluation, const Scores *scores) {
    const Job *job = evaluation->job;
    json_t *result = json_pack("{sI}", "step", (json_int_t)job->session->step);
    bool repeats = scores_to_json(job->program, scores, "", result) && json_equal(result, evaluation->latest);
    json_decref(evaluation->latest);
    evaluation->latest = result;
    return repeats;
}

static bool score_weights(Evaluation *evaluation, Error *error) {
    const Job *job = evaluation->job;
    Scores scores;
    if (!prepare_rows(evaluation, error) || !score_rows(job, evaluation->tally, &job->data, &scores, error))
        return false;
    if (!scores.rows || !job_leads(job))
        return true;
    if (job->arguments->watch && repeats_latest(evaluation, &scores)) {
        note(stderr, "step %jd was saved again, and scores the same", job->session->step);
        return true;
    }
    warn_of_one_class(job->program, &scores);
    if (job->arguments->json)
        return print_json(job, &scores, error);
    if (job->arguments->watch)
        printf("step %lld  ", (long long)job->session->step);
    print_scores(stdout, job->program, &scores, job->arguments->watch != NULL);
    if (!job->arguments->watch)
        print_metric_tables(stdout, job->program, &scores, job->session->labels);
    return true;
}

// Whether the file is there and is not the one seen before, which it then becomes.
static bool has_changed(const char *path, struct stat *seen) {
    struct stat now;
    if (stat(path, &now) != 0 || (now.st_ino == seen->st_ino && now.st_mtim.tv_sec == seen->st_mtim.tv_sec &&
                                  now.st_mtim.tv_nsec == seen->st_mtim.tv_nsec))
        return false;
    *seen = now;
    return true;
}

static bool watch_checkpoint(Evaluation *evaluation, const char *path, Error *error) {
    const Arguments *arguments = evaluation->job->arguments;
    Session *session = evaluation->job->session;
    WeightsRequest request = {&(WeightSource){.path = path}, 1, .partial = arguments->partial,
                              .averaged = arguments->ema};
    struct stat seen = {0};
    note(stderr, "watching %s", path);
    catch_stop_signals();
    while (!stop_requested()) {
        if (!has_changed(path, &seen)) {
            usleep(WATCH_INTERVAL_MICROSECONDS);
            continue;
        }
        if (!weights_load(session, &request, error) || !score_weights(evaluation, error))
            return false;
        if (fflush(stdout) != 0)
            return FAIL_ERRNO(error, "cannot write the result");
    }
    return true;
}

static bool watch_run(Evaluation *evaluation, Error *error) {
    char *path = allocate_text(error, "%s/" LAST_CHECKPOINT_NAME, evaluation->job->arguments->watch);
    bool ok = path && watch_checkpoint(evaluation, path, error);
    free(path);
    return ok;
}

bool command_eval(Job *job, Error *error) {
    if (job->group && job->arguments->watch)
        return FAIL_USAGE(error, "--watch runs on one device");
    Evaluation evaluation = {.job = job};
    bool ok = job_start_evaluation(job, error);
    if (job->arguments->watch)
        ok = ok && job_load_base(job, error) && watch_run(&evaluation, error);
    else
        ok = ok && job_load_weights(job, error) && score_weights(&evaluation, error);
    tally_close(evaluation.tally);
    free(evaluation.labels);
    json_decref(evaluation.learned);
    json_decref(evaluation.latest);
    return ok;
}
