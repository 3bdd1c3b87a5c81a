// libpng reports a failure by calling back, and must not be returned to; hence the long jumps.
#include "common/macros.h"
#include "runtime/images/codec.h"
#include "runtime/images/exif.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { INFLATER_BYTES = 64 << 10, BYTES_PER_COLUMN = 16 };

typedef struct {
    png_structp png;
    png_infop info;
    Pixel *whole; // an interlaced image, none of whose rows is complete before the last pass
    Error *error;
    const uint8_t *unread;
    int64_t unread_count;
    ByteStream stream;
} PngReader;

static void fail(png_structp png, const char *cause) {
    error_format(png_get_error_ptr(png), "the PNG image cannot be decoded (%s)", cause);
    png_longjmp(png, 1);
}

// libpng's warnings are of chunks that do not change the pixels.
static void ignore_warning(UNUSED png_structp png, UNUSED const char *cause) {
}

static void read_bytes(png_structp png, uint8_t *target, size_t count) {
    PngReader *reader = png_get_io_ptr(png);
    for (int64_t done = 0, part; done < (int64_t)count; done += part) {
        if (reader->unread_count == 0) {
            reader->unread = reader->stream.buffer;
            if (!(reader->unread_count = byte_stream_fetch(&reader->stream, reader->error)))
                png_longjmp(png, 1);
        }
        part = MIN((int64_t)count - done, reader->unread_count);
        memcpy(target + done, reader->unread, part);
        reader->unread += part;
        reader->unread_count -= part;
    }
}

static bool has_palette(png_structp png, png_infop info) {
    png_colorp colours = NULL;
    int count = 0;
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE)
        png_get_PLTE(png, info, &colours, &count);
    for (int i = 0; i < count; i++)
        if (colours[i].red != i || colours[i].green != i || colours[i].blue != i)
            return true;
    return false;
}

static ImageHeader read_header(png_structp png, png_infop info) {
    // Colour profiles, texts and the like are skipped, not expanded.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (const uint8_t *)"eXIf", 1);
    png_read_info(png, info);
    uint8_t *exif = NULL;
    uint32_t exif_bytes = 0;
    png_get_eXIf_1(png, info, &exif_bytes, &exif);
    int64_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    int64_t held_rows = png_get_interlace_type(png, info) == PNG_INTERLACE_NONE ? 0 : height;
    return (ImageHeader){width,
                         height,
                         exif_orientation(exif, exif_bytes),
                         INFLATER_BYTES + width * (BYTES_PER_COLUMN + held_rows * (int64_t)sizeof(Pixel)),
                         has_palette(png, info),
                         png_get_bit_depth(png, info) == 16 ? BIT(DOUBT_16_BITS) : 0};
}

static bool is_opaque(const Pixel *row, int64_t width) {
    Pixel common = {.whole = UINT32_MAX};
    for (int64_t x = 0; x < width; x++)
        common.whole &= row[x].whole;
    return common.channels[3] == UINT8_MAX;
}

// The last row brings the last checksum of the pixels, so the chunks after it are not needed.
static bool read_rows(PngReader *reader, ImageHeader *header, PixelSink *sink) {
    png_structp png = reader->png;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, UINT8_MAX, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, reader->info);
    if (passes > 1 && !(reader->whole = allocate(header->width * header->height, sizeof(Pixel), reader->error)))
        return false;
    for (int64_t i = 0; reader->whole && i < passes * header->height; i++)
        png_read_row(png, reader->whole[i % header->height * header->width].channels, NULL);
    for (int64_t y = 0; y < header->height; y++) {
        Pixel *row = sink->next_row(sink);
        if (reader->whole)
            memcpy(row, reader->whole + y * header->width, header->width * sizeof(Pixel));
        else
            png_read_row(png, row->channels, NULL);
        if (!is_opaque(row, header->width))
            header->doubts |= BIT(DOUBT_TRANSPARENCY);
        sink->end_row(sink);
    }
    return true;
}

static bool read_guarded(PngReader *reader, ImageHeader *header, PixelSink *sink) {
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_set_read_fn(reader->png, reader, read_bytes);
    *header = read_header(reader->png, reader->info);
    return !sink || (sink->begin(sink, header, reader->error) && read_rows(reader, header, sink));
}

bool png_read(Extent file, ImageHeader *header, PixelSink *sink, Error *error) {
    PngReader reader = {.error = error, .stream.file = file};
    reader.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    reader.info = png_create_info_struct(reader.png);
    bool ok = reader.info ? read_guarded(&reader, header, sink) : FAIL(error, "out of memory");
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    free(reader.whole);
    return ok;
}

// The stream remembers a failure.
static void write_bytes(png_structp png, uint8_t *bytes, size_t count) {
    fwrite(bytes, 1, count, png_get_io_ptr(png));
}

// One filter and the least compression, since the time matters more than the size.
static bool write_guarded(png_structp png, png_infop info, Planes planes, uint8_t *row, FILE *stream) {
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_write_fn(png, stream, write_bytes, NULL);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
    png_set_compression_level(png, 1);
    png_set_IHDR(png, info, planes.width, planes.height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    png_write_info(png, info);
    for (int64_t y = 0; y < planes.height; y++) {
        for (int64_t channel = 0; channel < planes.channels; channel++)
            for (int64_t x = 0; x < planes.width; x++)
                row[x * planes.channels + channel] = planes.values[(channel * planes.height + y) * planes.width + x];
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    return true;
}

bool png_write(Planes planes, FILE *stream, Error *error) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    png_infop info = png_create_info_struct(png);
    uint8_t *row = allocate(planes.width, planes.channels, error);
    bool ok = info && row ? write_guarded(png, info, planes, row, stream) : FAIL(error, "out of memory");
    png_destroy_write_struct(&png, &info);
    free(row);
    return ok;
}
