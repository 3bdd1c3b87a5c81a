// Outlines drawn on an image.
#pragma once

#include "runtime/data/images/image_support.h"

// Writes the image as a PNG, upright and at its own size. A failed write shows in the stream's error flag.
bool canvas_draw(Extent file, const Shapes *shapes, FILE *png, Error *error);
