// Pictures of predictions. Each is a PNG of the size of the upright image in `file`. A failed write shows in the
// stream's error flag.
#pragma once

#include "runtime/data/images/image_support.h"

// The image, with shapes or masks over it.
bool canvas_draw(Extent file, const Overlay *overlay, FILE *png, Error *error);

// The mask alone, as a label image.
bool canvas_write_mask(Extent file, const Mask *mask, FILE *png, Error *error);
