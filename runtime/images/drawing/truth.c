#include "runtime/images/drawing/truth.h"

#include "common/macros.h"
#include "runtime/images/drawing/row_images.h"
#include "runtime/images/sets/listing.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool is_pipe(const char *path) {
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

static bool check_rereadable(const DatasetRequest *request, Error *error) {
    for (int64_t i = 0; i < request->source_count; i++) {
        const char *source = request->sources[i], *equals = strchr(source, '=');
        if (is_pipe(source) || (equals && is_pipe(equals + 1)))
            return FAIL(error, "%s cannot be read twice", source);
    }
    return true;
}

// A set's annotations may list other images than its folder has.
static bool check_same_rows(const Dataset *dataset, const Target *images, const Dataset *truth, Error *error) {
    bool ok = truth->rows == dataset->rows || FAIL(error, "it has %jd rows, not %jd", truth->rows, dataset->rows);
    for (int64_t row = 0; ok && row < dataset->rows; row++) {
        EncodedImage drawn, annotated = {0};
        ok = encoded_image_open(images, row, &drawn, error) &&
             encoded_image_open(&truth->targets[images - dataset->targets], row, &annotated, error) &&
             (span_equal(path_stem(drawn.path), path_stem(annotated.path)) ||
              FAIL(error, "its row %jd is for %s, not %s", row + 1, annotated.path, drawn.path));
        encoded_image_close(&drawn);
        encoded_image_close(&annotated);
    }
    return ok;
}

static bool read_truth(Truth *truth, const Dataset *dataset, const Target *images, Error *error) {
    DatasetRequest request = dataset->request;
    if (!check_rereadable(&request, error) || !(truth->used = allocate(request.input_count, sizeof(bool), error)))
        return false;
    int64_t inputs[] = {images - dataset->targets, truth->shapes, truth->labels, truth->mask};
    for (int i = 0; i < COUNT_OF(inputs); i++)
        if (inputs[i] != NO_INPUT)
            truth->used[inputs[i]] = true;
    truth->options = *request.options;
    truth->options.ids.count = 0;
    request.options = &truth->options;
    request.used = truth->used;
    request.notes = NULL;
    return (truth->dataset = dataset_open(&request, error)) &&
           check_same_rows(dataset, images, truth->dataset, error) &&
           (truth->feed = feed_open(truth->dataset, &(FeedOrder){.batch_size = 1, .is_one_pass = true}, error));
}

void truth_open(Truth *truth, const Dataset *dataset, const Target *images) {
    Error why;
    if ((truth->shapes != NO_INPUT || truth->mask != NO_INPUT) && !read_truth(truth, dataset, images, &why))
        note(dataset->request.notes, "note: the truth is not drawn: %s", why.message);
}

void truth_close(Truth *truth) {
    feed_close(truth->feed);
    dataset_close(truth->dataset);
    free(truth->used);
}

bool truth_add(Truth *truth, int64_t row, Overlay *overlay, Error *error) {
    Batch batch;
    if (!truth->feed)
        return true;
    if (!feed_read(truth->feed, (FeedPosition){.row = row}, &batch, error))
        return FAIL_WITHIN(error, "the truth cannot be drawn, and --no-truth would leave it out: ");
    const DlcTensor *inputs = truth->dataset->request.inputs;
    if (truth->mask != NO_INPUT) {
        overlay->true_mask =
            mask_of(&inputs[truth->mask], ragged_row(&batch.inputs, &inputs[truth->mask], truth->mask, 0));
        return true;
    }
    RowView places = ragged_row(&batch.inputs, &inputs[truth->shapes], truth->shapes, 0);
    overlay->true_shapes = (Shapes){places.shape.dims[0], places.shape.dims[1], .places = places.values};
    if (truth->labels != NO_INPUT) {
        RowView labels = ragged_row(&batch.inputs, &inputs[truth->labels], truth->labels, 0);
        overlay->true_shapes.labels = labels.values;
        overlay->true_shapes.count = MIN(places.shape.dims[0], labels.shape.dims[0]); // their bounds may differ
        overlay->true_shapes.names = label_maps_find(truth->dataset->request.labels, inputs[truth->labels].name);
    }
    return true;
}
