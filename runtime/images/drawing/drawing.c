#include "runtime/images/drawing/drawing.h"

#include "common/bytes/unicode.h"
#include "common/macros.h"
#include "runtime/data/images/image_objects.h"
#include "runtime/data/images/unreadable_images.h"
#include "runtime/images/drawing/row_images.h"
#include "runtime/images/drawing/truth.h"
#include "runtime/images/sets/listing.h"

#include <stdlib.h>

enum { MOST_STEM_BYTES = 200 };
static const double DEFAULT_MIN_SCORE = 0.5;

struct Drawing {
    int64_t drawn, scores, labels; // among the outputs; the last two may be NO_OUTPUT
    const DlcTensor *outputs;
    const LabelMap *names; // of the classes, or NULL
    const Dataset *dataset;
    const Target *images;
    Truth truth;
    int64_t rows; // drawn so far
};

static bool check_companion(const DlcProgram *program, int64_t output, int64_t type, const DlcTensor *shapes,
                            Error *error) {
    const DlcTensor *tensor = output == NO_OUTPUT ? NULL : &program->outputs[output];
    return !tensor ||
           (tensor->type == type && tensor->rank == 1 && tensor->dims[0] == shapes->dims[0] &&
            tensor->extents[0].variable == shapes->extents[0].variable) ||
           FAIL_USAGE(error, "--draw: the output %s is %s, not %s[batch, %jd] with a value for each shape",
                      tensor->name, describe_rows(tensor).text, dlc_type_name(type), shapes->dims[0]);
}

static bool are_shapes(const DlcTensor *tensor) {
    return tensor->type == DLC_F32 && tensor->rank == 2 && !axis_is_ragged(tensor, 1) &&
           (tensor->dims[1] == 4 || tensor->dims[1] == 8);
}

static bool choose_outputs(Drawing *drawing, const DlcProgram *program, const DataOptions *options, Error *error) {
    if (!require_output(program, "--draw", options->draw, &drawing->drawn, error))
        return false;
    const DlcTensor *drawn = &program->outputs[drawing->drawn];
    drawing->outputs = program->outputs;
    drawing->scores = are_shapes(drawn) ? find_output(program, options->draw, "_scores") : NO_OUTPUT;
    drawing->labels = are_shapes(drawn) ? find_output(program, options->draw, "_labels") : NO_OUTPUT;
    if (!are_shapes(drawn) && !is_mask(drawn))
        return FAIL_USAGE(error,
                          "--draw: the output %s is %s, not boxes f32[batch, n, 4], corners f32[batch, n, 8] or a "
                          "mask i32[batch, height, width]",
                          drawn->name, describe_rows(drawn).text);
    if (options->has_min_score && drawing->scores == NO_OUTPUT)
        return FAIL_USAGE(error, "--min-score needs an output called %s_scores", drawn->name);
    return check_companion(program, drawing->scores, DLC_F32, drawn, error) &&
           check_companion(program, drawing->labels, DLC_I32, drawn, error);
}

bool drawing_check(const DlcProgram *program, const DataOptions *options, Error *error) {
    if (options->draw)
        return choose_outputs(&(Drawing){0}, program, options, error);
    return (!options->has_min_score && !options->no_truth) ||
           FAIL_USAGE(error, "%s is about --draw", options->no_truth ? "--no-truth" : "--min-score");
}

// ---- The inputs that have the truth, and the classes' names. ----

// The input that --decode gives for an output, or NULL.
static const char *find_decoding(const Drawing *drawing, int64_t output) {
    const DataRepeats *decodes = &drawing->dataset->request.options->decodes;
    for (int i = 0; output != NO_OUTPUT && i < decodes->count; i++) {
        const char *setting = decodes->items[i], *input = strchr(setting, '=') + 1;
        if (span_equal(span_between(setting, input - 1), span_of(drawing->outputs[output].name)))
            return input;
    }
    return NULL;
}

// Boxes are compared with boxes and polygons with polygons, where the program has both.
static Truth choose_truth(const Drawing *drawing, const char *decoding) {
    const Dataset *dataset = drawing->dataset;
    const DlcTensor *drawn = &drawing->outputs[drawing->drawn];
    Truth truth = {.shapes = NO_INPUT, .labels = NO_INPUT, .mask = NO_INPUT};
    for (int64_t i = 0; i < dataset->request.input_count; i++) {
        const Target *target = &dataset->targets[i];
        ObjectPart part = is_mask(drawn) ? OBJECT_PART_COUNT : target_object_part(target);
        if ((part == OBJECT_BOXES || part == OBJECT_POLYGONS) && are_shapes(target->tensor) &&
            (truth.shapes == NO_INPUT || target->tensor->dims[1] == drawn->dims[1]))
            truth.shapes = i;
        if (part == OBJECT_LABELS && target->tensor->type == DLC_I32 && target->tensor->rank == 1)
            truth.labels = i;
        if (is_mask(drawn) && input_is_label_image(&dataset->request, i) &&
            (truth.mask == NO_INPUT || (decoding && strcmp(decoding, target->name) == 0)))
            truth.mask = i;
    }
    return truth;
}

Drawing *drawing_open(const DlcProgram *program, const Dataset *dataset, Error *error) {
    const DataOptions *options = dataset->request.options;
    Drawing *drawing = allocate(1, sizeof *drawing, error);
    if (!drawing || !choose_outputs(drawing, program, options, error) ||
        !(drawing->images = prepare_pictures(dataset, "--draw", setting_folder(options->draw), error))) {
        free(drawing);
        return NULL;
    }
    drawing->dataset = dataset;
    bool draws_mask = is_mask(&program->outputs[drawing->drawn]);
    const char *named = find_decoding(drawing, draws_mask ? drawing->drawn : drawing->labels);
    drawing->truth = choose_truth(drawing, named);
    int64_t classes = draws_mask ? drawing->truth.mask : drawing->truth.labels;
    if (!named && classes != NO_INPUT)
        named = program->inputs[classes].name;
    drawing->names = named ? label_maps_for_output(dataset->request.labels, named) : NULL;
    if (!options->no_truth)
        truth_open(&drawing->truth, dataset, drawing->images);
    return drawing;
}

void drawing_close(Drawing *drawing) {
    if (drawing)
        truth_close(&drawing->truth);
    free(drawing);
}

// ---- The pictures. ----

// The row's number comes first, so that no two names are alike, and they sort as the rows do.
static char *name_picture(const Drawing *drawing, const EncodedImage *image, Error *error) {
    Span stem = path_stem(image->path);
    const Dataset *dataset = drawing->dataset;
    int length = (int)MIN(stem.length, MOST_STEM_BYTES);
    int digits = snprintf(NULL, 0, "%jd", dataset->rows + dataset->unreadable.count);
    while (length > 0 && length < stem.length && continues_character(stem.text[length]))
        length--;
    return allocate_text(error, "%s/%0*jd-%.*s.png", setting_folder(dataset->request.options->draw), digits,
                         dataset_row_in_sources(dataset, drawing->rows) + 1, length, stem.text);
}

static RowView find_row(const Drawing *drawing, const RaggedRows *outputs, int64_t output, int64_t row) {
    return output == NO_OUTPUT ? (RowView){0} : ragged_row(outputs, &drawing->outputs[output], output, row);
}

static Overlay overlay_of(const Drawing *drawing, const RaggedRows *outputs, int64_t row) {
    const DataOptions *options = drawing->dataset->request.options;
    const DlcTensor *drawn = &drawing->outputs[drawing->drawn];
    RowView values = find_row(drawing, outputs, drawing->drawn, row);
    Overlay overlay = {0};
    if (is_mask(drawn)) {
        overlay.mask = mask_of(drawn, values);
        overlay.mask.names = drawing->names;
        return overlay;
    }
    overlay.shapes = (Shapes){
        .count = values.shape.dims[0],
        .width = drawn->dims[1],
        .places = values.values,
        .scores = find_row(drawing, outputs, drawing->scores, row).values,
        .labels = find_row(drawing, outputs, drawing->labels, row).values,
        .names = drawing->names,
        .min_score = (float)(options->has_min_score ? options->min_score : DEFAULT_MIN_SCORE),
    };
    return overlay;
}

static bool draw(const ImageSupport *support, Extent image, const void *overlay, FILE *png, Error *error) {
    return support->draw(image, overlay, png, error);
}

bool drawing_write(Drawing *drawing, const RaggedRows *outputs, int64_t rows, Error *error) {
    bool ok = true;
    for (int64_t row = 0; ok && row < rows; row++, drawing->rows++) {
        Overlay overlay = overlay_of(drawing, outputs, row);
        EncodedImage image;
        char *path = encoded_image_open(drawing->images, drawing->rows, &image, error)
                         ? name_picture(drawing, &image, error)
                         : NULL;
        ok = path && truth_add(&drawing->truth, drawing->rows, &overlay, error) &&
             write_picture(drawing->dataset, &image, path, draw, &overlay, error);
        encoded_image_close(&image);
        free(path);
    }
    return ok;
}
