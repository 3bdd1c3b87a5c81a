// libpng reports a failure by calling back, and must not be returned to; hence the long jumps.
#include "runtime/images/codecs/png_writer.h"

#include "runtime/data/images/image_support.h"

#include <png.h>
#include <stdlib.h>

enum { MOST_PIXEL_BYTES = 3 };

static void fail(png_structp png, const char *cause) {
    error_format(png_get_error_ptr(png), "the PNG image cannot be written (%s)", cause);
    png_longjmp(png, 1);
}

// The stream remembers a failure.
static void write_bytes(png_structp png, uint8_t *bytes, size_t count) {
    fwrite(bytes, 1, count, png_get_io_ptr(png));
}

// One filter and the least compression, since the time matters more than the size.
static bool write_guarded(png_structp png, png_infop info, const PngPicture *picture, uint8_t *row, FILE *stream) {
    static const int COLOUR_TYPES[] = {[PNG_OF_COLOURS] = PNG_COLOR_TYPE_RGB,
                                       [PNG_OF_INDICES] = PNG_COLOR_TYPE_PALETTE,
                                       [PNG_OF_16_BITS] = PNG_COLOR_TYPE_GRAY};
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_write_fn(png, stream, write_bytes, NULL);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
    png_set_compression_level(png, 1);
    png_set_IHDR(png, info, picture->size.width, picture->size.height, picture->kind == PNG_OF_16_BITS ? 16 : 8,
                 COLOUR_TYPES[picture->kind], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    if (picture->kind == PNG_OF_INDICES)
        png_set_PLTE(png, info, picture->palette, PNG_MAX_PALETTE_LENGTH);
    png_set_text(png, info, &(png_text){PNG_TEXT_COMPRESSION_NONE, .key = PNG_MAKER_KEY, .text = PNG_MAKER}, 1);
    png_write_info(png, info);
    for (int64_t y = 0; y < picture->size.height; y++) {
        picture->fill_row(picture, y, row);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    return true;
}

bool png_write(const PngPicture *picture, FILE *stream, Error *error) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, error, fail, NULL);
    png_infop info = png_create_info_struct(png);
    uint8_t *row = allocate(picture->size.width, MOST_PIXEL_BYTES, error);
    bool ok = info && row ? write_guarded(png, info, picture, row, stream) : FAIL_OUT_OF_MEMORY(error);
    png_destroy_write_struct(&png, &info);
    free(row);
    return ok;
}

typedef struct {
    PngPicture picture;
    Planes planes;
} PlanesPicture;

static void interleave_row(const PngPicture *picture, int64_t y, uint8_t *row) {
    Planes planes = ((const PlanesPicture *)picture)->planes;
    for (int64_t channel = 0; channel < planes.channels; channel++)
        for (int64_t x = 0; x < planes.width; x++)
            row[x * planes.channels + channel] = planes.values[(channel * planes.height + y) * planes.width + x];
}

bool png_write_planes(Planes planes, FILE *stream, Error *error) {
    PlanesPicture result = {{PNG_OF_COLOURS, {planes.width, planes.height}, interleave_row, NULL}, planes};
    return png_write(&result.picture, stream, error);
}
