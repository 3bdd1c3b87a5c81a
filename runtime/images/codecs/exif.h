// The one thing that is read from EXIF data: which way up the image is.
#pragma once

#include <stdint.h>

#include "runtime/data/images/image_doubts.h"

// From 1 to 8. The bytes start with TIFF's header. As in viewers, data that does not say, or is damaged, means upright.
int exif_orientation(const uint8_t *bytes, int64_t count);
