// The image formats: jpeg.c and png.c.
#pragma once

#include "common/bytes/span.h"
#include "runtime/images/codecs/image.h"

typedef union {
    uint8_t channels[4]; // red, green, blue, and one that means nothing
    uint32_t whole;
} Pixel;

// Takes an image as it is decoded. `begin` may refuse it; then each row is put where `next_row` says, top down.
typedef struct PixelSink {
    bool (*begin)(struct PixelSink *sink, const ImageHeader *header, Error *error);
    Pixel *(*next_row)(struct PixelSink *sink);
    void (*end_row)(struct PixelSink *sink);
    bool takes_labels; // of a PNG: each pixel's `whole` is its index or its grey value, as stored
} PixelSink;

// Without a sink, they read only the header.
bool jpeg_read(Extent file, ImageHeader *header, PixelSink *sink, Error *error);
bool png_read(Extent file, ImageHeader *header, PixelSink *sink, Error *error);

// The last bytes of a whole file, unless something was added to it.
#define JPEG_END span_of("\xFF\xD9")
#define PNG_END span_of("IEND\xAE\x42\x60\x82")

// Gives false too if the file cannot be read. The ending has at most 8 bytes.
bool extent_ends_with(Extent file, Span ending);

// Hands out a file's bytes from a buffer. Set `file` in a zeroed one.
typedef struct {
    Extent file;
    int64_t offset; // of the next byte to fetch
    uint8_t buffer[32 << 10];
} ByteStream;

void refuse_cut_image(Extent file, Error *error);

// Refills the buffer, and gives the number of bytes in it; or 0 with an error, since no decoder should meet the end.
int64_t byte_stream_fetch(ByteStream *stream, Error *error);
