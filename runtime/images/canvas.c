#include "runtime/images/canvas.h"

#include "common/macros.h"
#include "runtime/data/images/image_objects.h"
#include "runtime/images/codec.h"

#include <stdlib.h>

enum { CHANNELS = 3, PIXELS_PER_THICKNESS = 300 };

// By label, starting again after the last. Neighbours are far apart in hue.
static const uint8_t COLOURS[][CHANNELS] = {
    {255, 255, 255}, {0, 230, 0},   {255, 0, 0},  {0, 80, 255},    {255, 220, 0}, {255, 0, 255}, {0, 230, 230},
    {255, 130, 0},   {130, 0, 255}, {0, 120, 60}, {255, 150, 170}, {120, 70, 0},  {0, 0, 0},
};

typedef struct {
    Planes planes;
    int64_t thickness;
    const uint8_t *colour;
} Pen;

// A place on the image's edge still gets the pen's whole width.
static void dab(const Pen *pen, const double place[2]) {
    Planes planes = pen->planes;
    int64_t sizes[] = {planes.width, planes.height}, first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t start = (int64_t)floor(place[axis] * (double)sizes[axis] - (double)pen->thickness / 2 + 0.5);
        first[axis] = MAX(MIN(start, sizes[axis] - pen->thickness), 0);
        end[axis] = MIN(first[axis] + pen->thickness, sizes[axis]);
    }
    for (int channel = 0; channel < CHANNELS; channel++)
        for (int64_t y = first[1]; y < end[1]; y++)
            memset(planes.values + (channel * planes.height + y) * planes.width + first[0], pen->colour[channel],
                   end[0] - first[0]);
}

// Only the part within the image is walked, from the nearer end, since a very far one would round it away.
static void draw_line(const Pen *pen, const double from[2], const double to[2]) {
    if (hypot(from[0], from[1]) > hypot(to[0], to[1])) {
        const double *far = from;
        from = to;
        to = far;
    }
    double start = 0, end = 1, run[] = {to[0] - from[0], to[1] - from[1]};
    for (int axis = 0; axis < 2; axis++) {
        if (run[axis] == 0 && (from[axis] < 0 || from[axis] > 1))
            return;
        if (run[axis] != 0) {
            start = fmax(start, fmin(-from[axis] / run[axis], (1 - from[axis]) / run[axis]));
            end = fmin(end, fmax(-from[axis] / run[axis], (1 - from[axis]) / run[axis]));
        }
    }
    int64_t steps = start <= end ? 1 + (int64_t)(fmin((end - start) * fmax(fabs(run[0]), fabs(run[1])), 1) *
                                                 (double)MAX(pen->planes.width, pen->planes.height))
                                 : -1;
    for (int64_t step = 0; step <= steps; step++) {
        double along = start + (end - start) * (double)step / (double)steps;
        dab(pen, (double[]){fmin(fmax(from[0] + along * run[0], 0), 1), fmin(fmax(from[1] + along * run[1], 0), 1)});
    }
}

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

// The first slots usually have the best scores, so they are drawn last.
static void draw_shapes(Planes planes, const Shapes *shapes) {
    Pen pen = {planes, .thickness = 1 + MIN(planes.width, planes.height) / PIXELS_PER_THICKNESS};
    for (int64_t slot = shapes->count - 1; slot >= 0; slot--) {
        Object shape = {0};
        pen.colour = COLOURS[(shapes->labels ? (uint32_t)shapes->labels[slot] : 1) % COUNT_OF(COLOURS)];
        if (find_corners(shapes, slot, &shape))
            for (int i = 0; i < COUNT_OF(shape.corners); i += 2)
                draw_line(&pen, shape.corners + i, shape.corners + (i + 2) % COUNT_OF(shape.corners));
    }
}

bool canvas_draw(Extent file, const Shapes *shapes, FILE *png, Error *error) {
    ImageHeader header;
    if (!image_read_header(file, &header, error))
        return false;
    ImageSize size = image_shown_size(&header);
    Planes planes = {allocate(size.width * size.height, CHANNELS, error), CHANNELS, size.height, size.width};
    bool ok = planes.values && image_decode(file, 0, planes, &(ImageDoubts){0}, error);
    if (ok)
        draw_shapes(planes, shapes);
    ok = ok && png_write(planes, png, error);
    free(planes.values);
    return ok;
}
