// `predict`: writes the outputs for each row, as they come.
#include <stdlib.h>

#include "runtime/commands/commands.h"
#include "runtime/data/writers/predictions.h"
#include "runtime/images/drawing/drawing.h"
#include "runtime/images/drawing/mask_files.h"
#include "runtime/images/drawing/row_images.h"
#include "runtime/job/sweep.h"
#include "runtime/terminal/signals.h"

// Each is NULL unless it is asked for and this is the leading rank.
typedef struct {
    Predictions *predictions;
    Drawing *drawing;
    MaskFiles *masks;
} Writers;

static bool write_batch(void *context, const BatchResult *batch, Error *error) {
    const Writers *writers = context;
    return (!writers->predictions || predictions_write(writers->predictions, &batch->results, batch->rows, error)) &&
           (!writers->drawing || drawing_write(writers->drawing, &batch->results, batch->rows, error)) &&
           (!writers->masks || mask_files_write(writers->masks, &batch->results, batch->rows, error));
}

static bool open_writers(const Job *job, Writers *writers, Error *error) {
    const DlcProgram *program = job->program;
    const char *path = job->arguments->out;
    const Dataset *dataset = job->data.dataset;
    return (!path ||
            (writers->predictions = predictions_open(path, program->outputs, program->output_count, dataset, error))) &&
           (!job->arguments->data_options.draw || (writers->drawing = drawing_open(program, dataset, error))) &&
           (!job->arguments->data_options.masks || (writers->masks = mask_files_open(program, dataset, error)));
}

static bool write_predictions(const Job *job, Writers *writers, Error *error) {
    bool is_piped = predictions_are_piped(job->arguments->out);
    const char *path = is_piped ? "standard output" : job->arguments->out, *plural = job->data.count == 1 ? "" : "s";
    bool is_complete;
    if (!sweep_rows(job, &job->data, write_batch, writers, &is_complete, error))
        return false;
    if (!is_complete)
        return path && !is_piped ? FAIL(error, "interrupted, so %s was not written", path) : FAIL(error, "interrupted");
    if (writers->predictions && !predictions_commit(writers->predictions, error))
        return false;
    if (writers->predictions)
        note(job->messages, "wrote %lld row%s to %s", (long long)job->data.count, plural, path);
    if (writers->drawing)
        note(job->messages, "drew %lld image%s in %s", (long long)job->data.count, plural,
             setting_folder(job->arguments->data_options.draw));
    if (writers->masks)
        note(job->messages, "wrote %lld mask%s in %s", (long long)job->data.count, plural,
             setting_folder(job->arguments->data_options.masks));
    return true;
}

bool command_predict(Job *job, Error *error) {
    const DlcProgram *program = job->program;
    const DataOptions *options = &job->arguments->data_options;
    const char *path = job->arguments->out;
    if (!program_can(program, TASK_PREDICT))
        return FAIL(error, "%s has no outputs, so there is nothing to predict", program->source_name);
    if ((path && !predictions_check(path, program->outputs, program->output_count, options, error)) ||
        !drawing_check(program, options, error) || !mask_files_check(program, options, error) ||
        !job_start_inference(job, TASK_PREDICT, error) || !job_load_weights(job, error) ||
        !job_open_in_order(job, &job->data, error))
        return false;
    catch_stop_signals();
    Writers writers = {0};
    bool ok = (!job_leads(job) || open_writers(job, &writers, error)) && write_predictions(job, &writers, error);
    predictions_close(writers.predictions);
    drawing_close(writers.drawing);
    free(writers.masks);
    return ok;
}
