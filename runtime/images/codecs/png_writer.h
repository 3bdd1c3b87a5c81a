// Writes PNG images, row by row. A failed write shows in the stream's error flag.
#pragma once

#include "runtime/images/codecs/image.h"

typedef enum { PNG_OF_COLOURS, PNG_OF_INDICES, PNG_OF_16_BITS } PngKind;

typedef struct PngPicture {
    PngKind kind;
    ImageSize size;
    // Each pixel is red, green and blue; or an index; or a grey value with its upper byte first.
    void (*fill_row)(const struct PngPicture *picture, int64_t y, uint8_t *row);
    const void *palette; // for indices: the red, green and blue bytes of each of 256
} PngPicture;

// The file names dlc as its maker: see PNG_MAKER_KEY.
bool png_write(const PngPicture *picture, FILE *stream, Error *error);

// For red, green and blue planes.
bool png_write_planes(Planes planes, FILE *stream, Error *error);
