// Encoded images, as upright pixels of any size.
#pragma once

#include "common/bytes/store.h"
#include "runtime/data/images/image_doubts.h"

typedef struct {
    int64_t width, height; // as stored
    int orientation;       // EXIF's, from 1 to 8
    int64_t codec_bytes;   // about what the library needs to decode it
    bool has_palette;      // whose colours are not just their own numbers, in grey
    bool is_lossy;         // a JPEG
    bool has_channels;     // a PNG with more than an index or a grey value for each pixel
    ImageDoubts doubts;    // complete only once it is decoded
} ImageHeader;

typedef struct {
    int64_t width, height;
} ImageSize;

// Whole channels, one after another: red, green and blue, or grey alone.
typedef struct {
    uint8_t *values;
    int64_t channels, height, width;
} Planes;

bool image_read_header(Extent file, ImageHeader *header, Error *error);

// Reads the header, and decodes the image only if the file lacks its last mark, as one that was cut short does.
bool image_check(Extent file, ImageHeader *header, Error *error);

// Once it is upright.
ImageSize image_shown_size(const ImageHeader *header);

// A `center_crop` of 0 stretches the whole image over the planes: see DlcReader.
bool image_decode(Extent file, double center_crop, Planes planes, ImageDoubts *doubts, Error *error);
int64_t image_decoding_bytes(const ImageHeader *header, double center_crop, Planes planes);
