#include "runtime/scores/tally.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/scores/gathering.h"

struct Tally {
    Gathering gathering;
    double *metrics;
    const double **elements; // in the gathering's memory
};

int64_t metric_element_count(const DlcMetric *metric) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < metric->rank; axis++)
        count *= metric->dims[axis];
    return count;
}

double selecting_score(const DlcProgram *program, const Scores *scores) {
    return program->best_metric < 0 ? scores->loss : scores->metrics[program->best_metric];
}

const char *selecting_score_name(const DlcProgram *program) {
    return program->best_metric < 0 ? "loss" : program->metrics[program->best_metric].name;
}

bool selects_lowest(const DlcProgram *program) {
    return program->best_metric < 0 || program->best_is_lowest;
}

static double mean_of_defined(const double *values, int64_t count) {
    double sum = 0, defined = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += isnan(values[i]) ? 0 : values[i];
        defined += !isnan(values[i]);
    }
    return defined ? sum / defined : NAN;
}

Tally *tally_open(Session *session, int64_t rows, const SizeValues *sizes, Error *error) {
    Tally *tally = allocate(1, sizeof *tally, error);
    if (tally && (tally->metrics = allocate(session->program->metric_count, sizeof(double), error)) &&
        (tally->elements = allocate(session->program->metric_count, sizeof(double *), error)) &&
        gathering_open(&tally->gathering, session, DLC_TASK_METRICS, rows, sizes, error))
        return tally;
    tally_close(tally);
    return NULL;
}

void tally_close(Tally *tally) {
    if (!tally)
        return;
    gathering_close(&tally->gathering);
    free(tally->metrics);
    free(tally->elements);
    free(tally);
}

void tally_restart(Tally *tally) {
    tally->gathering.rows_added = 0;
}

void tally_add(Tally *tally, const void *const *partials, int64_t rows) {
    gathering_add(&tally->gathering, partials, rows);
}

bool tally_finish(Tally *tally, Scores *scores, Error *error) {
    Gathering *gathering = &tally->gathering;
    *scores = (Scores){.rows = gathering->rows, .loss = NAN, .metrics = tally->metrics, .elements = tally->elements};
    if (!gathering_run(gathering, error))
        return false;
    for (int64_t i = 0; i < gathering->entry->result_count; i++) {
        const DlcResult *result = &gathering->entry->results[i];
        const void *value = gathering->addresses[result->buffer];
        if (result->role == DLC_RESULT_LOSS) {
            scores->has_loss = true;
            scores->loss = *(const float *)value;
        } else {
            const DlcMetric *metric = &gathering->session->program->metrics[result->index];
            tally->elements[result->index] = value;
            tally->metrics[result->index] = mean_of_defined(value, metric_element_count(metric));
        }
    }
    return true;
}
