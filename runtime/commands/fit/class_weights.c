#include "runtime/commands/fit/class_weights.h"

#include "runtime/session/pieces.h"

#include <stdlib.h>

enum { MOST_CLASSES_SHOWN = 8 };

// Each class that occurs weighs as much in all as any other, and a row 1 on average. The others keep the weight 1.
static void balance(const int64_t *counts, int64_t classes, float *weights) {
    double total = 0, occurring = 0;
    for (int64_t i = 0; i < classes; i++) {
        total += (double)counts[i];
        occurring += counts[i] > 0;
    }
    for (int64_t i = 0; i < classes; i++)
        weights[i] = counts[i] ? (float)(total / (occurring * (double)counts[i])) : 1;
}

static void tell(const Job *job, int64_t input, const DlcTensor *buffer, const int64_t *counts, const float *weights) {
    if (!job->messages)
        return;
    int64_t classes = buffer->dims[0], absent = 0;
    fprintf(job->messages, "note: %s is ", buffer->name);
    for (int64_t i = 0; i < classes; i++) {
        absent += counts[i] == 0;
        if (i < MOST_CLASSES_SHOWN)
            fprintf(job->messages, "%s%.4g for %jd of class %jd", i ? ", " : "", weights[i], counts[i], i);
    }
    fputs(classes > MOST_CLASSES_SHOWN ? ", ...\n" : "\n", job->messages);
    if (absent)
        note(job->messages, "warning: %jd of the %jd classes of %s are in no training row, and keep the weight 1",
             absent, classes, job->program->inputs[input].name);
}

static bool fill_buffer(const Job *job, int64_t input, int64_t state, Error *error) {
    const DlcTensor *buffer = &job->program->states[state].tensor;
    int64_t classes = buffer->dims[0], *counts = allocate(classes, sizeof *counts, error);
    float *weights = allocate(classes, sizeof *weights, error);
    bool ok = counts && weights && dataset_count_classes(job->data.dataset, input, classes, counts, error);
    if (ok) {
        balance(counts, classes, weights);
        tell(job, input, buffer, counts, weights);
        ok = write_held_bytes(job->session, state, 0, weights, classes * (int64_t)sizeof *weights, error);
    }
    free(counts);
    free(weights);
    return ok;
}

bool class_weights_fill(const Job *job, Error *error) {
    const DlcProgram *program = job->program;
    for (int64_t i = 0; program->readers && i < program->input_count; i++)
        if (program->readers[i].has_class_weights && !fill_buffer(job, i, program->readers[i].class_weights, error))
            return false;
    return true;
}
