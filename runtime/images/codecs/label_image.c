#include "runtime/images/codecs/label_image.h"

#include "common/abi/abi.h"
#include "common/macros.h"
#include "runtime/images/codecs/codec.h"
#include "runtime/images/codecs/geometry.h"

#include <stdlib.h>

typedef struct {
    PixelSink sink;
    double center_crop;
    Labels labels;
    Placement placement;
    ResizeAxis axes[2];
    int64_t *picks[2]; // across and down: the stored pixel that each resized one takes, ascending
    Pixel *row;
    int64_t stored_y, resized_y; // the next of each
    uint32_t highest;
} Decoding;

// The pixel under each centre, found by the same additions as Pillow's, so that a centre on an edge falls alike.
static int64_t *pick_pixels(ResizeAxis axis, bool is_flipped, Error *error) {
    int64_t *picks = allocate(axis.to, sizeof *picks, error);
    double stride = (double)(axis.end - axis.start) / (double)axis.to, centre = axis.start + stride / 2;
    for (int64_t i = 0; picks && i < axis.to; i++) {
        int64_t upright = MIN((int64_t)centre, axis.from - 1);
        picks[is_flipped ? axis.to - 1 - i : i] = is_flipped ? axis.from - 1 - upright : upright;
        centre += stride;
    }
    return picks;
}

static bool begin_decoding(PixelSink *sink, const ImageHeader *header, Error *error) {
    Decoding *decoding = (Decoding *)sink;
    ImageSize size = {decoding->labels.width, decoding->labels.height};
    decoding->placement = place_upright(header, size);
    choose_axes(header, decoding->center_crop, size, decoding->axes);
    return check_image_size(header, error) && (decoding->row = allocate(header->width, sizeof(Pixel), error)) &&
           (decoding->picks[0] = pick_pixels(decoding->axes[0], decoding->placement.step_across < 0, error)) &&
           (decoding->picks[1] = pick_pixels(decoding->axes[1], decoding->placement.step_down < 0, error));
}

static Pixel *next_row(PixelSink *sink) {
    return ((Decoding *)sink)->row;
}

static void put_row(const Decoding *decoding, int64_t y) {
    Placement placement = decoding->placement;
    for (int64_t x = 0; x < decoding->axes[0].to; x++) {
        int64_t place = placement.origin + y * placement.step_down + x * placement.step_across;
        uint32_t label = decoding->row[decoding->picks[0][x]].whole;
        if (decoding->labels.type == DLC_I32)
            ((int32_t *)decoding->labels.values)[place] = (int32_t)label;
        else
            ((uint8_t *)decoding->labels.values)[place] = (uint8_t)label;
    }
}

static void end_row(PixelSink *sink) {
    Decoding *decoding = (Decoding *)sink;
    for (int64_t x = 0; decoding->labels.type == DLC_U8 && x < decoding->axes[0].from; x++)
        decoding->highest = MAX(decoding->highest, decoding->row[x].whole);
    while (decoding->resized_y < decoding->axes[1].to && decoding->picks[1][decoding->resized_y] == decoding->stored_y)
        put_row(decoding, decoding->resized_y++);
    decoding->stored_y++;
}

bool label_image_decode(Extent file, double center_crop, Labels labels, Error *error) {
    Decoding decoding = {{begin_decoding, next_row, end_row, .takes_labels = true}, center_crop, .labels = labels};
    ImageHeader header = {0};
    bool ok = png_read(file, &header, &decoding.sink, error) &&
              (decoding.highest <= UINT8_MAX ||
               FAIL(error, "it has the value %u, which a u8 cannot hold; declare the input as i32", decoding.highest));
    free(decoding.row);
    free(decoding.picks[0]);
    free(decoding.picks[1]);
    return ok;
}

bool label_image_check(Extent file, int64_t type, ImageHeader *header, Error *error) {
    if (!image_read_header(file, header, error))
        return false;
    if (header->is_lossy)
        return FAIL(error, "it is a JPEG, whose compression invents values between classes; a label image is a PNG");
    bool may_overflow = type == DLC_U8 && HAS_BIT(header->doubts, DOUBT_16_BITS);
    int32_t label;
    return (!header->has_channels && !may_overflow && extent_ends_with(file, PNG_END)) ||
           label_image_decode(file, 0, (Labels){&label, type, 1, 1}, error);
}

int64_t label_image_decoding_bytes(const ImageHeader *header, Labels labels) {
    return (int64_t)(sizeof(ByteStream) + header->width * sizeof(Pixel) +
                     (labels.width + labels.height) * sizeof(int64_t)) +
           header->codec_bytes;
}
