// Label images: PNGs whose palette indices or grey values are classes, and so must never be blended.
#pragma once

#include "runtime/images/codecs/image.h"

// A class for each pixel, row by row.
typedef struct {
    void *values;
    int64_t type; // DLC_I32 or DLC_U8
    int64_t height, width;
} Labels;

// Reads the header, and fails for what is no label image of that type. Only a file that may not be one is decoded.
bool label_image_check(Extent file, int64_t type, ImageHeader *header, Error *error);

// Upright, and resized by the nearest pixel. `center_crop` is as for image_decode.
bool label_image_decode(Extent file, double center_crop, Labels labels, Error *error);
int64_t label_image_decoding_bytes(const ImageHeader *header, Labels labels);
