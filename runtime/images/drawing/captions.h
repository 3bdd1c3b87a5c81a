// Short texts on a picture.
#pragma once

#include "runtime/data/labels/label_map.h"
#include "runtime/images/drawing/pen.h"

typedef struct {
    char text[48]; // of the characters that the font has
} Caption;

// A class's name without its accents, and cut if it is long. It is the number instead if `names` is NULL, or if the
// font cannot show the name.
Caption caption_of_class(const LabelMap *names, int64_t label);

// The pixels that a caption covers, or zeros if the picture is too small to have captions.
ImageSize caption_size(Planes planes, const Caption *caption);

// Writes it on a patch of `paper`, whose top left corner is moved as far as it must be to lie within the picture.
void caption_draw(Planes planes, const Caption *caption, int64_t left, int64_t top, Colour paper);
