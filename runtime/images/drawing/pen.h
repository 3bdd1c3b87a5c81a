// Colours, patches and lines on the red, green and blue planes of a picture.
#pragma once

#include "runtime/images/codecs/image.h"

enum { COLOUR_CHANNELS = 3 };

typedef struct {
    uint8_t channels[COLOUR_CHANNELS];
} Colour;

Colour class_colour(int64_t label);

// Black or white.
Colour contrasting_colour(Colour colour);

// What lies beyond the right or the bottom is left out.
void fill_rectangle(Planes planes, int64_t left, int64_t top, ImageSize size, Colour colour);

// In pixels. It grows with the picture.
int64_t line_thickness(Planes planes);

// The places are x and y, as fractions of the picture, and may lie far outside it.
void draw_line(Planes planes, const double from[2], const double to[2], Colour colour, bool is_dashed);
