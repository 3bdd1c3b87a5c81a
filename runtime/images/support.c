#include "runtime/data/image_support.h"

#include "runtime/images/canvas.h"
#include "runtime/images/exif.h"
#include "runtime/images/image.h"
#include "runtime/images/sources.h"

// The input is [height, width] or [channels, height, width].
static Planes planes_of(const Target *target, uint8_t *row) {
    const DlcTensor *tensor = target->tensor;
    return (Planes){row, tensor->rank == 3 ? tensor->dims[0] : 1, tensor->dims[tensor->rank - 2],
                    tensor->dims[tensor->rank - 1]};
}

static bool check_for_input(Extent file, const Target *target, ImageFacts *facts, Error *error) {
    ImageHeader header;
    if (!image_check(file, &header, error))
        return false;
    facts->is_turned = header.orientation != EXIF_UPRIGHT;
    facts->decoding_bytes = image_decoding_bytes(&header, target->reader->center_crop, planes_of(target, NULL));
    return true;
}

static bool decode_for_input(Extent file, const Target *target, uint8_t *row, ImageDoubts *doubts, Error *error) {
    return image_decode(file, target->reader->center_crop, planes_of(target, row), doubts, error);
}

const ImageSupport dlc_image_support = {image_folder_load, image_file_load,  voc_list_load,
                                        check_for_input,   decode_for_input, canvas_draw};
