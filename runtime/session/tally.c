#include "runtime/session/tally.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/session/gathering.h"

struct Tally {
    Gathering gathering;
    double *metrics;
};

Tally *tally_open(Session *session, int64_t rows, const SizeValues *sizes, Error *error) {
    Tally *tally = allocate(1, sizeof *tally, error);
    if (tally && (tally->metrics = allocate(session->program->metric_count, sizeof(double), error)) &&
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
    *scores = (Scores){.rows = gathering->rows, .loss = NAN, .metrics = tally->metrics};
    if (!gathering_run(gathering, error))
        return false;
    for (int64_t i = 0; i < gathering->entry->result_count; i++) {
        const DlcResult *result = &gathering->entry->results[i];
        const void *value = gathering->addresses[result->buffer];
        if (result->role == DLC_RESULT_LOSS) {
            scores->has_loss = true;
            scores->loss = *(const float *)value;
        } else {
            tally->metrics[result->index] = *(const double *)value;
        }
    }
    return true;
}
