#include "runtime/data/images/image_support.h"

#include "common/macros.h"
#include "runtime/images/codecs/image.h"
#include "runtime/images/codecs/label_image.h"
#include "runtime/images/drawing/canvas.h"
#include "runtime/images/sets/sources.h"

#include <stdlib.h>

// The input is [height, width] or [channels, height, width].
static Planes planes_of(const DlcTensor *tensor, const RowShape *shape, uint8_t *row) {
    return (Planes){row, tensor->rank == 3 ? shape->dims[0] : 1, shape->dims[tensor->rank - 2],
                    shape->dims[tensor->rank - 1]};
}

static bool is_label_image(const Target *target) {
    return target->reader->kind == DLC_READER_LABEL_IMAGE;
}

static Labels labels_of(const DlcTensor *tensor, const RowShape *shape, void *row) {
    return (Labels){row, tensor->type, shape->dims[0], shape->dims[1]};
}

static bool decode_whole(Extent file, const Target *target, const RowShape *shape, uint8_t *row, ImageDoubts *doubts,
                         Error *error) {
    double crop = target->reader->center_crop;
    return is_label_image(target) ? label_image_decode(file, crop, labels_of(target->tensor, shape, row), error)
                                  : image_decode(file, crop, planes_of(target->tensor, shape, row), doubts, error);
}

// Before it is cut to the bounds. A side that is a run-time size is the image's own, or keeps the image's proportions
// if the other side is fixed.
static RowShape whole_shape(const Target *target, const ImageHeader *header) {
    const DlcTensor *tensor = target->tensor;
    RowShape shape = row_bounds(tensor);
    int64_t down = tensor->rank - 2, across = tensor->rank - 1;
    ImageSize size = image_shown_size(header);
    double scale = 1;
    if (!axis_is_ragged(tensor, down))
        scale = (double)shape.dims[down] / (double)size.height;
    else if (!axis_is_ragged(tensor, across))
        scale = (double)shape.dims[across] / (double)size.width;
    else if (target->reader->center_crop > 0)
        scale = target->reader->center_crop;
    if (axis_is_ragged(tensor, down))
        shape.dims[down] = MAX(llround(scale * (double)size.height), 1);
    if (axis_is_ragged(tensor, across))
        shape.dims[across] = MAX(llround(scale * (double)size.width), 1);
    return shape;
}

static bool measure(const Target *target, const ImageHeader *header, RowShape *whole, ImageFacts *facts, Error *error) {
    const DlcTensor *tensor = target->tensor;
    RowShape bounds = row_bounds(tensor);
    facts->shape = *whole = whole_shape(target, header);
    facts->is_cut = row_shape_cut(tensor, &facts->shape, &bounds);
    facts->orientation = header->orientation;
    facts->width = image_shown_size(header).width;
    facts->height = image_shown_size(header).height;
    Planes planes = planes_of(tensor, whole, NULL);
    if (facts->is_cut && (MAX(planes.width, planes.height) > DATA_MAX_IMAGE_SIDE ||
                          planes.width * planes.height > DATA_MAX_IMAGE_PIXELS))
        return FAIL(error, "the image would have %jd x %jd pixels, to keep its proportions in %s", planes.width,
                    planes.height, describe_rows(tensor).text);
    facts->decoding_bytes = is_label_image(target) ? label_image_decoding_bytes(header, labels_of(tensor, whole, NULL))
                                                   : image_decoding_bytes(header, target->reader->center_crop, planes);
    facts->decoding_bytes += facts->is_cut ? row_bytes(tensor, whole) : 0;
    return true;
}

static bool check_for_input(Extent file, const Target *target, ImageFacts *facts, Error *error) {
    ImageHeader header;
    RowShape whole;
    return (is_label_image(target) ? label_image_check(file, target->tensor->type, &header, error)
                                   : image_check(file, &header, error)) &&
           measure(target, &header, &whole, facts, error);
}

static bool decode_for_input(Extent file, const Target *target, uint8_t *row, ImageDoubts *doubts, Error *error) {
    const DlcTensor *tensor = target->tensor;
    RowShape whole = row_bounds(tensor);
    ImageHeader header;
    ImageFacts facts = {0};
    if (tensor_is_ragged(tensor) &&
        !(image_read_header(file, &header, error) && measure(target, &header, &whole, &facts, error)))
        return false;
    if (!facts.is_cut)
        return decode_whole(file, target, &whole, row, doubts, error);
    uint8_t *pixels = allocate(1, row_bytes(tensor, &whole), error);
    bool ok = pixels && decode_whole(file, target, &whole, pixels, doubts, error);
    if (ok)
        row_copy(tensor, &(RowView){pixels, whole, whole}, &facts.shape, 0, row);
    free(pixels);
    return ok;
}

extern const char dlc_image_notices[]; // see cmake/Licenses.cmake

const ImageSupport dlc_image_support = {.load_folder = image_folder_load,
                                        .load_image = image_file_load,
                                        .load_text = image_text_load,
                                        .check = check_for_input,
                                        .decode = decode_for_input,
                                        .draw = canvas_draw,
                                        .write_mask = canvas_write_mask,
                                        .read_objects = objects_read,
                                        .complete_example = image_example_complete,
                                        .notices = dlc_image_notices};
