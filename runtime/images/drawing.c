#include "runtime/images/drawing.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/data/images/image_column.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/images/unreadable_images.h"
#include "runtime/images/listing.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ABSENT = -1, MOST_STEM_BYTES = 200 };
static const double DEFAULT_MIN_SCORE = 0.5;

struct Drawing {
    int64_t shapes, scores, labels; // among the outputs; the last two may be ABSENT
    const DlcTensor *outputs;
    const Dataset *dataset;
    const Target *images;
    int64_t rows; // drawn so far
};

const char *drawing_folder(const DataOptions *options) {
    return strchr(options->draw, '=') + 1;
}

static int64_t find_output(const DlcProgram *program, Span name, const char *suffix) {
    for (int64_t i = 0; i < program->output_count; i++)
        if (strncmp(program->outputs[i].name, name.text, name.length) == 0 &&
            strcmp(program->outputs[i].name + name.length, suffix) == 0)
            return i;
    return ABSENT;
}

static bool check_companion(const DlcProgram *program, int64_t output, int64_t type, const DlcTensor *shapes,
                            Error *error) {
    const DlcTensor *tensor = output == ABSENT ? NULL : &program->outputs[output];
    return !tensor ||
           (tensor->type == type && tensor->rank == 1 && tensor->dims[0] == shapes->dims[0] &&
            tensor->extents[0].variable == shapes->extents[0].variable) ||
           FAIL_USAGE(error, "--draw: the output %s is %s, not %s[batch, %jd] with a value for each shape",
                      tensor->name, describe_rows(tensor).text, dlc_type_name(type), shapes->dims[0]);
}

static bool choose_outputs(Drawing *drawing, const DlcProgram *program, const DataOptions *options, Error *error) {
    Span name = span_between(options->draw, drawing_folder(options) - 1);
    drawing->shapes = find_output(program, name, "");
    drawing->scores = find_output(program, name, "_scores");
    drawing->labels = find_output(program, name, "_labels");
    if (drawing->shapes == ABSENT) {
        error_format_usage(error, "--draw: there is no output %s; the outputs are", describe_span(name).text);
        for (int64_t i = 0; i < program->output_count; i++)
            error_append(error, "%s %s", i ? "," : "", program->outputs[i].name);
        return false;
    }
    const DlcTensor *shapes = &program->outputs[drawing->shapes];
    drawing->outputs = program->outputs;
    if (shapes->type != DLC_F32 || shapes->rank != 2 || axis_is_ragged(shapes, 1) ||
        (shapes->dims[1] != 4 && shapes->dims[1] != 8))
        return FAIL_USAGE(error, "--draw: the output %s is %s, not boxes f32[batch, n, 4] or corners f32[batch, n, 8]",
                          shapes->name, describe_rows(shapes).text);
    if (options->has_min_score && drawing->scores == ABSENT)
        return FAIL_USAGE(error, "--min-score needs an output called %s_scores", shapes->name);
    return check_companion(program, drawing->scores, DLC_F32, shapes, error) &&
           check_companion(program, drawing->labels, DLC_I32, shapes, error);
}

bool drawing_check(const DlcProgram *program, const DataOptions *options, Error *error) {
    if (!options->draw)
        return !options->has_min_score || FAIL_USAGE(error, "--min-score is about --draw");
    return choose_outputs(&(Drawing){0}, program, options, error) &&
           (program->images || FAIL_USAGE(error, "--draw needs an input with the image reader"));
}

static bool choose_images(Drawing *drawing, Error *error) {
    const Dataset *dataset = drawing->dataset;
    for (int64_t i = 0; !drawing->images && i < dataset->request.input_count; i++)
        if (dataset->request.used[i] && input_is_image(&dataset->request, i))
            drawing->images = &dataset->targets[i];
    if (!drawing->images)
        return FAIL(error, "--draw: no output depends on an image, so none is read");
    return drawing->images->reader->center_crop == 0 ||
           FAIL(error, "--draw: shapes are fractions of the whole image, so %s cannot have center_crop",
                drawing->images->name);
}

// Changes the path.
static bool lies_in(char *path, const struct stat *folder) {
    char *slash = strrchr(path, '/');
    if (slash)
        slash[1] = '\0';
    struct stat status;
    return stat(slash ? path : ".", &status) == 0 && status.st_dev == folder->st_dev && status.st_ino == folder->st_ino;
}

// No name can then be a source's, or be where a source's link leads.
static bool check_sources_elsewhere(const Drawing *drawing, const char *folder, Error *error) {
    struct stat status;
    if (stat(folder, &status) != 0)
        return FAIL_ERRNO(error, "cannot write in %s", folder);
    for (int64_t row = 0; row < drawing->dataset->rows; row++) {
        EncodedImage image;
        bool ok = encoded_image_open(drawing->images, row, &image, error) &&
                  (image.bytes.store || FAIL(error, "--draw: row %jd is an array, not an image file", row + 1));
        encoded_image_close(&image);
        char target[PATH_MAX];
        if (!ok)
            return false;
        if (image.source_row == 0 &&
            ((realpath(image.path, target) && lies_in(target, &status)) || lies_in(image.path, &status)))
            return FAIL(error, "--draw: %s holds images that are being read; name another folder", folder);
    }
    return true;
}

Drawing *drawing_open(const DlcProgram *program, const Dataset *dataset, Error *error) {
    const DataOptions *options = dataset->request.options;
    Drawing *drawing = allocate(1, sizeof *drawing, error);
    if (!drawing)
        return NULL;
    drawing->dataset = dataset;
    if (choose_outputs(drawing, program, options, error) && choose_images(drawing, error) &&
        make_folders(drawing_folder(options), error) &&
        check_sources_elsewhere(drawing, drawing_folder(options), error))
        return drawing;
    free(drawing);
    return NULL;
}

// The row's number comes first, so that no two names are alike, and they sort as the rows do.
static char *name_picture(const Drawing *drawing, const EncodedImage *image, Error *error) {
    Span stem = path_stem(image->path);
    const Dataset *dataset = drawing->dataset;
    int length = (int)MIN(stem.length, MOST_STEM_BYTES);
    int digits = snprintf(NULL, 0, "%jd", dataset->rows + dataset->unreadable.count);
    while (length > 0 && length < stem.length && (stem.text[length] & 0xC0) == 0x80) // within a character
        length--;
    return allocate_text(error, "%s/%0*jd-%.*s.png", drawing_folder(dataset->request.options), digits,
                         dataset_row_in_sources(dataset, drawing->rows) + 1, length, stem.text);
}

// What has the name is removed first, so that a link is replaced and not followed.
static bool write_picture(const Drawing *drawing, const Shapes *shapes, Error *error) {
    EncodedImage image;
    AtomicFile file = {0};
    char *path = NULL;
    bool ok = encoded_image_open(drawing->images, drawing->rows, &image, error) &&
              (path = name_picture(drawing, &image, error)) &&
              (unlink(path) == 0 || errno == ENOENT || FAIL_ERRNO(error, "cannot write %s", path)) &&
              atomic_file_open(&file, path, error) &&
              (drawing->dataset->request.images->draw(image.bytes, shapes, file.stream, error) ||
               encoded_image_blame(&image, error)) &&
              atomic_file_commit(&file, error);
    atomic_file_discard(&file);
    encoded_image_close(&image);
    free(path);
    return ok;
}

static RowView find_row(const Drawing *drawing, const RaggedRows *outputs, int64_t output, int64_t row) {
    return output == ABSENT ? (RowView){0} : ragged_row(outputs, &drawing->outputs[output], output, row);
}

bool drawing_write(Drawing *drawing, const RaggedRows *outputs, int64_t rows, Error *error) {
    const DataOptions *options = drawing->dataset->request.options;
    for (int64_t row = 0; row < rows; row++, drawing->rows++) {
        RowView places = find_row(drawing, outputs, drawing->shapes, row);
        Shapes shapes = {
            .count = places.shape.dims[0],
            .width = drawing->outputs[drawing->shapes].dims[1],
            .places = places.values,
            .scores = find_row(drawing, outputs, drawing->scores, row).values,
            .labels = find_row(drawing, outputs, drawing->labels, row).values,
            .min_score = (float)(options->has_min_score ? options->min_score : DEFAULT_MIN_SCORE),
        };
        if (!write_picture(drawing, &shapes, error))
            return false;
    }
    return true;
}
