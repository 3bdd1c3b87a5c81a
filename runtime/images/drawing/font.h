// A small font for captions, built in so that an executable needs none of the system's. It has printable ASCII.
#pragma once

#include <stdbool.h>

enum { GLYPH_WIDTH = 5, GLYPH_HEIGHT = 9 };

static inline bool font_has(int character) {
    return character >= ' ' && character <= '~';
}

// Whether a pixel of a glyph is inked.
bool font_inks(char character, int x, int y);
