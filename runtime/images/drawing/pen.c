#include "runtime/images/drawing/pen.h"

#include "common/macros.h"

#include <math.h>
#include <string.h>

enum { PIXELS_PER_THICKNESS = 300, DASH_IN_THICKNESSES = 4 };

// By label, starting again after the last. Neighbours are far apart in hue.
static const Colour COLOURS[] = {
    {{255, 255, 255}}, {{0, 230, 0}},   {{255, 0, 0}},   {{0, 80, 255}},  {{255, 220, 0}},
    {{255, 0, 255}},   {{0, 230, 230}}, {{255, 130, 0}}, {{130, 0, 255}}, {{0, 120, 60}},
    {{255, 150, 170}}, {{120, 70, 0}},  {{0, 0, 0}},
};

Colour class_colour(int64_t label) {
    return COLOURS[(uint32_t)label % COUNT_OF(COLOURS)];
}

Colour contrasting_colour(Colour colour) {
    bool is_light = 0.299 * colour.channels[0] + 0.587 * colour.channels[1] + 0.114 * colour.channels[2] > 128;
    return is_light ? (Colour){{0, 0, 0}} : (Colour){{255, 255, 255}};
}

void fill_rectangle(Planes planes, int64_t left, int64_t top, ImageSize size, Colour colour) {
    int64_t width = MIN(size.width, planes.width - left), bottom = MIN(top + size.height, planes.height);
    for (int channel = 0; width > 0 && channel < COLOUR_CHANNELS; channel++)
        for (int64_t y = top; y < bottom; y++)
            memset(planes.values + (channel * planes.height + y) * planes.width + left, colour.channels[channel],
                   width);
}

int64_t line_thickness(Planes planes) {
    return 1 + MIN(planes.width, planes.height) / PIXELS_PER_THICKNESS;
}

// A place on the image's edge still gets the pen's whole width.
static void dab(Planes planes, const double place[2], Colour colour) {
    int64_t thickness = line_thickness(planes), sizes[] = {planes.width, planes.height}, first[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t start = (int64_t)floor(place[axis] * (double)sizes[axis] - (double)thickness / 2 + 0.5);
        first[axis] = MAX(MIN(start, sizes[axis] - thickness), 0);
    }
    fill_rectangle(planes, first[0], first[1], (ImageSize){thickness, thickness}, colour);
}

// Only the part within the image is walked, from the nearer end, since a very far one would round it away.
void draw_line(Planes planes, const double from[2], const double to[2], Colour colour, bool is_dashed) {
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
                                                 (double)MAX(planes.width, planes.height))
                                 : -1;
    for (int64_t step = 0; step <= steps; step++) {
        double along = start + (end - start) * (double)step / (double)steps;
        double place[] = {fmin(fmax(from[0] + along * run[0], 0), 1), fmin(fmax(from[1] + along * run[1], 0), 1)};
        if (!is_dashed || step / (DASH_IN_THICKNESSES * line_thickness(planes)) % 2 == 0)
            dab(planes, place, colour);
    }
}
