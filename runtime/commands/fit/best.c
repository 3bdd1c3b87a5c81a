// A resumed run's best score must be comparable with those to come. After an edit to the program, its flags, its
// precision or the validation rows it may not be, so the best weights are scored again.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/file.h"
#include "runtime/commands/fit/fit.h"
#include "runtime/data/fingerprint.h"
#include "runtime/job/sweep.h"

static const double ROUNDING = 1e-5; // relative: scores that differ by less are the same

// A hash of all that a score depends on, apart from the weights.
static bool find_score_basis(const Fit *fit, int64_t *basis, Error *error) {
    const DlcProgram *program = fit->job->program;
    const Rows *rows = fit->validator.rows;
    json_t *fingerprints = dataset_fingerprints(rows->dataset, error);
    if (!fingerprints)
        return false;
    char *text = json_dumps(fingerprints, JSON_SORT_KEYS);
    json_decref(fingerprints);
    if (!text)
        return FAIL_OUT_OF_MEMORY(error);
    uint64_t hash = XXH64(text, strlen(text), rows->count);
    hash = XXH64(program->source_hash, strlen(program->source_hash), hash);
    hash = XXH64(fit->session->flags, program->flag_count * sizeof(float), hash);
    if (program->precision != DLC_F32)
        hash = XXH64(&program->precision, sizeof program->precision, hash);
    *basis = (int64_t)(hash >> 1);
    free(text);
    return true;
}

// The run's own weights make way meanwhile, and come back from the checkpoint.
static bool score_file(Fit *fit, const char *path, Scores *scores, Error *error) {
    Validator *validator = &fit->validator;
    Session *scorer = validator->job->session;
    WeightsRequest best = {&(WeightSource){.path = path}, 1, .for_validation = true, .keeps_meanings = true};
    WeightsRequest last = {&(WeightSource){.path = fit->folder.last}, 1, .resuming = true, .keeps_meanings = true};
    if (!weights_load(fit->session, &best, error))
        return FAIL_WITHIN(error, "cannot score the best weights so far, which may be moved away: ");
    return (scorer == fit->session || session_copy_model(scorer, fit->session, error)) &&
           score_rows(validator->job, validator->tally, validator->rows, scores, error) &&
           weights_load(fit->session, &last, error);
}

static bool score_again(Fit *fit, const char *path, Error *error) {
    RunState *state = &fit->state;
    Scores scores;
    if (!score_file(fit, path, &scores, error))
        return false;
    const DlcProgram *program = fit->job->program;
    double score = selecting_score(program, &scores);
    if (fabs(score - state->best_score) <= ROUNDING * fabs(state->best_score))
        return true;
    note(fit->job->messages,
         "warning: keep_best, the model or the validation data has changed: the best weights so far, of step %lld, "
         "scored %.6g, and the score to beat is now their %s of %.6g",
         (long long)state->best_step, state->best_score, selecting_score_name(program), score);
    state->best_score = isfinite(score) ? score : 0;
    state->best_step = isfinite(score) ? state->best_step : 0;
    state->stale_validations = 0;
    return true;
}

bool fit_review_best(Fit *fit, Error *error) {
    RunState *state = &fit->state;
    int64_t earlier_basis = state->score_basis;
    if (!fit->validator.job)
        return true;
    if (!find_score_basis(fit, &state->score_basis, error))
        return false;
    if (!state->best_step || state->score_basis == earlier_basis)
        return true;
    const char *path = folder_regular_best(&fit->folder);
    if (file_exists(path))
        return score_again(fit, path, error);
    state->best_step = state->stale_validations = 0;
    return true;
}
