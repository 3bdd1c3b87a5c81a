#include "runtime/images/codecs/geometry.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"

// For each of EXIF's orientations: whether stored rows are shown as columns, and which shown axes then run backwards.
static const struct Turn {
    bool transposes, flips_across, flips_down;
} turns[] = {
    [1] = {false, false, false}, [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false},  [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true},
};

ImageSize image_shown_size(const ImageHeader *header) {
    return turns[header->orientation].transposes ? (ImageSize){header->height, header->width}
                                                 : (ImageSize){header->width, header->height};
}

static ResizeAxis centered_axis(int64_t from, int64_t to, double kept) {
    return (ResizeAxis){from, to, (float)MAX(((double)from - kept) / 2, 0),
                        (float)MIN(((double)from + kept) / 2, from)};
}

void choose_axes(const ImageHeader *header, double center_crop, ImageSize size, ResizeAxis axes[2]) {
    bool transposes = turns[header->orientation].transposes;
    int64_t from[] = {header->width, header->height};
    int64_t to[] = {transposes ? size.height : size.width, transposes ? size.width : size.height};
    double scale = center_crop * MIN((double)from[0] / (double)to[0], (double)from[1] / (double)to[1]);
    for (int i = 0; i < 2; i++)
        axes[i] = centered_axis(from[i], to[i], center_crop > 0 ? scale * (double)to[i] : (double)from[i]);
}

Placement place_upright(const ImageHeader *header, ImageSize size) {
    struct Turn turn = turns[header->orientation];
    int64_t right = turn.flips_across ? -1 : 1, below = turn.flips_down ? -size.width : size.width;
    return (Placement){turn.flips_across * (size.width - 1) + turn.flips_down * (size.height - 1) * size.width,
                       turn.transposes ? below : right, turn.transposes ? right : below};
}

bool check_image_size(const ImageHeader *header, Error *error) {
    return (MAX(header->width, header->height) <= DATA_MAX_IMAGE_SIDE &&
            header->width * header->height <= DATA_MAX_IMAGE_PIXELS) ||
           FAIL(error, "the image has %jd x %jd pixels, over the limit of %d a side or %d in all", header->width,
                header->height, DATA_MAX_IMAGE_SIDE, DATA_MAX_IMAGE_PIXELS);
}
