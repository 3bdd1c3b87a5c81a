#include "runtime/images/drawing/canvas.h"

#include "common/macros.h"
#include "runtime/data/images/image_objects.h"
#include "runtime/images/codecs/png_writer.h"
#include "runtime/images/drawing/captions.h"

#include <stdlib.h>

enum { MOST_LEGEND_CLASSES = 32 };
static const Colour TRUTH_PAPER = {{40, 40, 40}};

// ---- Boxes and polygons. ----

// Gives false for a slot that is not drawn. A box is cut to the image, so that all its sides show.
static bool find_corners(const Shapes *shapes, int64_t slot, Object *shape) {
    const float *places = shapes->places + slot * shapes->width;
    bool is_box = shapes->width == COUNT_OF(shape->box), is_empty = true, is_finite = true;
    for (int i = 0; i < shapes->width; i++) {
        is_empty &= places[i] == 0;
        is_finite &= isfinite(places[i]) != 0;
        (is_box ? shape->box : shape->corners)[i] = is_box ? fmin(fmax(places[i], 0), 1) : places[i];
    }
    if (is_box)
        object_corners_from_box(shape);
    return !is_empty && is_finite && (!shapes->scores || shapes->scores[slot] >= shapes->min_score);
}

static int64_t label_at(const Shapes *shapes, int64_t slot) {
    return shapes->labels ? shapes->labels[slot] : 1;
}

// The first slots usually have the best scores, so they are drawn last.
static void draw_outlines(Planes planes, const Shapes *shapes, bool are_true) {
    for (int64_t slot = shapes->count - 1; slot >= 0; slot--) {
        Object shape = {0};
        if (find_corners(shapes, slot, &shape))
            for (int i = 0; i < COUNT_OF(shape.corners); i += 2)
                draw_line(planes, shape.corners + i, shape.corners + (i + 2) % COUNT_OF(shape.corners),
                          class_colour(label_at(shapes, slot)), are_true);
    }
}

static Caption caption_of_shape(const Shapes *shapes, int64_t slot) {
    Caption caption = shapes->labels ? caption_of_class(shapes->names, shapes->labels[slot]) : (Caption){0};
    size_t length = strlen(caption.text);
    if (shapes->scores)
        snprintf(caption.text + length, sizeof caption.text - length, "%s%.2f", length ? " " : "",
                 shapes->scores[slot]);
    return caption;
}

static int64_t pixel_at(double fraction, int64_t side) {
    return llround(fmin(fmax(fraction, 0), 1) * (double)side);
}

// A prediction's caption stands on its shape, and a true one's lies within its foot, so that a match shows both.
static void draw_captions(Planes planes, const Shapes *shapes, bool are_true) {
    for (int64_t slot = shapes->count - 1; slot >= 0; slot--) {
        Object shape = {0};
        if (!find_corners(shapes, slot, &shape))
            continue;
        object_box_from_corners(&shape);
        Caption caption = caption_of_shape(shapes, slot);
        int64_t bottom = pixel_at(shape.box[are_true ? 3 : 1], planes.height);
        caption_draw(planes, &caption, pixel_at(shape.box[0], planes.width),
                     bottom - caption_size(planes, &caption).height,
                     are_true ? TRUTH_PAPER : class_colour(label_at(shapes, slot)));
    }
}

// ---- Masks. ----

// The class under a pixel of the picture, over which the mask is stretched.
static int32_t class_at(const Mask *mask, ImageSize picture, int64_t x, int64_t y) {
    int64_t row = (2 * y + 1) * mask->height / (2 * picture.height);
    int64_t place = row * mask->row_stride + (2 * x + 1) * mask->width / (2 * picture.width);
    return mask->type == DLC_I32 ? ((const int32_t *)mask->values)[place] : ((const uint8_t *)mask->values)[place];
}

// The classes that a picture shows, ascending. Those beyond its room go unnamed.
typedef struct {
    int32_t classes[MOST_LEGEND_CLASSES];
    int count;
} Legend;

static void add_to_legend(Legend *legend, int32_t label) {
    int place = 0;
    while (place < legend->count && legend->classes[place] < label)
        place++;
    if (legend->count == MOST_LEGEND_CLASSES || (place < legend->count && legend->classes[place] == label))
        return;
    memmove(legend->classes + place + 1, legend->classes + place, (legend->count++ - place) * sizeof label);
    legend->classes[place] = label;
}

static void draw_legend(Planes planes, const Legend *legend, const LabelMap *names) {
    for (int i = 0; i < legend->count; i++) {
        Caption caption = caption_of_class(names, legend->classes[i]);
        int64_t height = caption_size(planes, &caption).height;
        if ((i + 1) * height <= planes.height)
            caption_draw(planes, &caption, 0, i * height, class_colour(legend->classes[i]));
    }
}

// Class 0 is the background, and stays as it is.
static void tint_regions(Planes planes, const Mask *mask, Legend *legend) {
    for (int64_t y = 0; y < planes.height; y++) {
        for (int64_t x = 0; x < planes.width; x++) {
            int32_t label = class_at(mask, (ImageSize){planes.width, planes.height}, x, y);
            if (label == 0)
                continue;
            add_to_legend(legend, label);
            Colour colour = class_colour(label);
            for (int channel = 0; channel < COLOUR_CHANNELS; channel++) {
                uint8_t *value = &planes.values[(channel * planes.height + y) * planes.width + x];
                *value = (uint8_t)((3 * *value + 2 * colour.channels[channel]) / 5);
            }
        }
    }
}

// Colours each region's pixels that lie within a line's thickness of another region.
static void outline_regions(Planes planes, const Mask *mask, Legend *legend) {
    ImageSize size = {planes.width, planes.height};
    int64_t reach = line_thickness(planes);
    for (int64_t y = 0; y < size.height; y++) {
        for (int64_t x = 0; x < size.width; x++) {
            int32_t label = class_at(mask, size, x, y);
            if (label == 0 || (class_at(mask, size, MAX(x - reach, 0), y) == label &&
                               class_at(mask, size, MIN(x + reach, size.width - 1), y) == label &&
                               class_at(mask, size, x, MAX(y - reach, 0)) == label &&
                               class_at(mask, size, x, MIN(y + reach, size.height - 1)) == label))
                continue;
            add_to_legend(legend, label);
            fill_rectangle(planes, x, y, (ImageSize){1, 1}, class_colour(label));
        }
    }
}

// ---- The pictures. ----

static void draw_overlay(Planes planes, const Overlay *overlay) {
    Legend legend = {0};
    if (overlay->mask.values)
        tint_regions(planes, &overlay->mask, &legend);
    if (overlay->true_mask.values)
        outline_regions(planes, &overlay->true_mask, &legend);
    draw_outlines(planes, &overlay->true_shapes, true);
    draw_outlines(planes, &overlay->shapes, false);
    draw_captions(planes, &overlay->true_shapes, true);
    draw_captions(planes, &overlay->shapes, false);
    draw_legend(planes, &legend, overlay->mask.names);
}

bool canvas_draw(Extent file, const Overlay *overlay, FILE *png, Error *error) {
    ImageHeader header;
    if (!image_read_header(file, &header, error))
        return false;
    ImageSize size = image_shown_size(&header);
    Planes planes = {allocate(size.width * size.height, COLOUR_CHANNELS, error), COLOUR_CHANNELS, size.height,
                     size.width};
    bool ok = planes.values && image_decode(file, 0, planes, &(ImageDoubts){0}, error);
    if (ok)
        draw_overlay(planes, overlay);
    ok = ok && png_write_planes(planes, png, error);
    free(planes.values);
    return ok;
}

typedef struct {
    PngPicture picture;
    const Mask *mask;
} MaskPicture;

static void fill_mask_row(const PngPicture *picture, int64_t y, uint8_t *row) {
    const Mask *mask = ((const MaskPicture *)picture)->mask;
    for (int64_t x = 0; x < picture->size.width; x++) {
        int32_t label = class_at(mask, picture->size, x, y);
        if (picture->kind == PNG_OF_16_BITS)
            *row++ = (uint8_t)(label >> 8);
        *row++ = (uint8_t)label;
    }
}

bool canvas_write_mask(Extent file, const Mask *mask, FILE *png, Error *error) {
    ImageHeader header;
    if (!image_read_header(file, &header, error))
        return false;
    Colour palette[UINT8_MAX + 1] = {0};
    for (int label = 1; label < COUNT_OF(palette); label++)
        palette[label] = class_colour(label);
    MaskPicture result = {{PNG_OF_INDICES, image_shown_size(&header), fill_mask_row, palette}, mask};
    ImageSize own = {mask->width, mask->height};
    for (int64_t y = 0; y < own.height; y++) {
        for (int64_t x = 0; x < own.width; x++) {
            int32_t label = class_at(mask, own, x, y);
            if (label < 0 || label > UINT16_MAX)
                return FAIL(error, "its mask has the class %d, and a PNG holds 0 to %d", label, UINT16_MAX);
            if (label > UINT8_MAX)
                result.picture.kind = PNG_OF_16_BITS;
        }
    }
    return png_write(&result.picture, png, error);
}
