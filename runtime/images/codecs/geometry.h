// From an image as it is stored to an upright one of another size.
#pragma once

#include "runtime/images/codecs/resize.h"

// Where the resized pixels go in an upright plane: the first one, and the steps to its neighbours as they are stored.
typedef struct {
    int64_t origin, step_across, step_down;
} Placement;

Placement place_upright(const ImageHeader *header, ImageSize size);

// Across and down the stored image, to fill an upright one of this size.
void choose_axes(const ImageHeader *header, double center_crop, ImageSize size, ResizeAxis axes[2]);

// Fails beyond the limits.
bool check_image_size(const ImageHeader *header, Error *error);
