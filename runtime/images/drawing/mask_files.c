#include "runtime/images/drawing/mask_files.h"

#include "common/bytes/text_index.h"
#include "runtime/images/drawing/row_images.h"
#include "runtime/images/sets/listing.h"

#include <stdlib.h>

enum { MAKER_WITHIN_BYTES = 1024 }; // the header and a palette come first

struct MaskFiles {
    const DlcTensor *tensor;
    int64_t output;
    const Dataset *dataset;
    const Target *images;
    int64_t rows; // written so far
};

bool mask_files_check(const DlcProgram *program, const DataOptions *options, Error *error) {
    int64_t output;
    return !options->masks ||
           (require_output(program, "--masks", options->masks, &output, error) &&
            (is_mask(&program->outputs[output]) ||
             FAIL_USAGE(error,
                        "--masks: the output %s is %s, not classes i32[batch, height, width] such as argmax gives",
                        program->outputs[output].name, describe_rows(&program->outputs[output]).text)));
}

// An image that lies within a file of many is named by its row there.
static char *name_file(const MaskFiles *files, const EncodedImage *image, Error *error) {
    const char *folder = setting_folder(files->dataset->request.options->masks);
    Span stem = path_stem(image->path);
    return image->source_row
               ? allocate_text(error, "%s/%.*s-%jd.png", folder, (int)stem.length, stem.text, image->source_row)
               : allocate_text(error, "%s/%.*s.png", folder, (int)stem.length, stem.text);
}

// The true masks have these very names, so a slip could cost a user their labelling.
static bool check_replaceable(const char *path, Error *error) {
    static const char MARK[] = PNG_MAKER_KEY "\0" PNG_MAKER;
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    char start[MAKER_WITHIN_BYTES];
    size_t count = fread(start, 1, sizeof start, file);
    fclose(file);
    return memmem(start, count, MARK, sizeof MARK - 1) ||
           FAIL(error, "will not replace %s, which dlc did not write; name another folder", path);
}

static bool check_names(const MaskFiles *files, Error *error) {
    TextIndex names = {0};
    bool ok = true;
    for (int64_t row = 0; ok && row < files->dataset->rows; row++) {
        EncodedImage image;
        char *path = encoded_image_open(files->images, row, &image, error) ? name_file(files, &image, error) : NULL;
        int64_t earlier = path ? text_index_get(&names, path_stem(path)) : -1;
        ok = path &&
             (earlier < 0 || FAIL(error, "rows %jd and %jd have images of one name, so both would be written to %s",
                                  earlier + 1, row + 1, path)) &&
             check_replaceable(path, error) && text_index_put(&names, path_stem(path), row, error);
        encoded_image_close(&image);
        free(path);
    }
    text_index_free(&names);
    return ok || FAIL_WITHIN(error, "--masks: ");
}

MaskFiles *mask_files_open(const DlcProgram *program, const Dataset *dataset, Error *error) {
    const char *setting = dataset->request.options->masks;
    int64_t output = find_output(program, setting, "");
    MaskFiles *files = allocate(1, sizeof *files, error);
    if (!files)
        return NULL;
    *files = (MaskFiles){&program->outputs[output], output, dataset,
                         .images = prepare_pictures(dataset, "--masks", setting_folder(setting), error)};
    if (files->images && check_names(files, error))
        return files;
    free(files);
    return NULL;
}

static bool write_mask(const ImageSupport *support, Extent image, const void *mask, FILE *png, Error *error) {
    return support->write_mask(image, mask, png, error);
}

bool mask_files_write(MaskFiles *files, const RaggedRows *outputs, int64_t rows, Error *error) {
    bool ok = true;
    for (int64_t row = 0; ok && row < rows; row++, files->rows++) {
        Mask mask = mask_of(files->tensor, ragged_row(outputs, files->tensor, files->output, row));
        EncodedImage image;
        char *path =
            encoded_image_open(files->images, files->rows, &image, error) ? name_file(files, &image, error) : NULL;
        ok = path && write_picture(files->dataset, &image, path, write_mask, &mask, error);
        encoded_image_close(&image);
        free(path);
    }
    return ok;
}
