#include "runtime/images/drawing/row_images.h"

#include "common/base/file.h"

#include <stdlib.h>
#include <sys/stat.h>

const char *setting_folder(const char *setting) {
    return strchr(setting, '=') + 1;
}

int64_t find_output(const DlcProgram *program, const char *setting, const char *suffix) {
    size_t length = strcspn(setting, "=");
    for (int64_t i = 0; i < program->output_count; i++)
        if (strncmp(program->outputs[i].name, setting, length) == 0 &&
            strcmp(program->outputs[i].name + length, suffix) == 0)
            return i;
    return NO_OUTPUT;
}

bool require_output(const DlcProgram *program, const char *flag, const char *setting, int64_t *output, Error *error) {
    if ((*output = find_output(program, setting, "")) != NO_OUTPUT)
        return program->images || FAIL_USAGE(error, "%s needs an input with the image reader", flag);
    error_format_as(error, ERROR_USAGE, "%s: there is no output %s; the outputs are", flag,
                    describe_span(span_between(setting, setting_folder(setting) - 1)).text);
    for (int64_t i = 0; i < program->output_count; i++)
        error_append(error, "%s %s", i ? "," : "", program->outputs[i].name);
    return false;
}

bool is_mask(const DlcTensor *tensor) {
    bool has_classes = tensor->type == DLC_I32 || tensor->type == DLC_U8 || tensor->type == DLC_BOOL;
    return has_classes && (tensor->rank == 2 || (tensor->rank == 3 && tensor->dims[0] == 1));
}

Mask mask_of(const DlcTensor *tensor, RowView row) {
    int64_t across = tensor->rank - 1;
    return (Mask){.values = row.values,
                  .type = tensor->type,
                  .height = row.shape.dims[across - 1],
                  .width = row.shape.dims[across],
                  .row_stride = row.layout.dims[across]};
}

// A photograph comes before a label image.
static const Target *choose_images(const Dataset *dataset) {
    const Target *chosen = NULL;
    for (int64_t i = 0; i < dataset->request.input_count; i++)
        if (dataset->request.used[i] && input_is_image(&dataset->request, i) &&
            (!chosen || (chosen->reader->kind != DLC_READER_IMAGE && !input_is_label_image(&dataset->request, i))))
            chosen = &dataset->targets[i];
    return chosen;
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
static bool check_sources_elsewhere(const Dataset *dataset, const Target *images, const char *folder, Error *error) {
    struct stat status;
    if (stat(folder, &status) != 0)
        return FAIL_ERRNO(error, "cannot write in %s", folder);
    for (int64_t row = 0; row < dataset->rows; row++) {
        EncodedImage image;
        bool ok = encoded_image_open(images, row, &image, error) &&
                  (image.bytes.store || FAIL(error, "row %jd is an array, not an image file", row + 1));
        encoded_image_close(&image);
        char target[PATH_MAX];
        if (!ok)
            return false;
        if (image.source_row == 0 &&
            ((realpath(image.path, target) && lies_in(target, &status)) || lies_in(image.path, &status)))
            return FAIL(error, "%s holds images that are being read; name another folder", folder);
    }
    return true;
}

const Target *prepare_pictures(const Dataset *dataset, const char *flag, const char *folder, Error *error) {
    const Target *images = choose_images(dataset);
    if (!images)
        error_format(error, "no output depends on an image, so none is read");
    else if (images->reader->center_crop > 0)
        error_format(error, "the output is laid over the whole image, so %s cannot have center_crop", images->name);
    else if (make_folders(folder, error) && check_sources_elsewhere(dataset, images, folder, error))
        return images;
    error_format_prefix(error, "%s: ", flag);
    return NULL;
}

bool write_picture(const Dataset *dataset, const EncodedImage *image, const char *path, PictureWriter *write,
                   const void *content, Error *error) {
    AtomicFile file = {0};
    bool ok = remove_file(path, error) && atomic_file_open(&file, path, error) &&
              (write(dataset->request.images, image->bytes, content, file.stream, error) ||
               encoded_image_blame(image, error)) &&
              atomic_file_commit(&file, error);
    atomic_file_discard(&file);
    return ok;
}
