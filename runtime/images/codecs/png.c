// libpng reports a failure by calling back, and must not be returned to; hence the long jumps.
#include "common/macros.h"
#include "runtime/images/codecs/codec.h"
#include "runtime/images/codecs/exif.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { INFLATER_BYTES = 64 << 10, BYTES_PER_COLUMN = 16 };

typedef struct {
    png_structp png;
    png_infop info;
    uint8_t *held; // rows as libpng gives them. None of an interlaced image is complete before the last pass.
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
                         .has_channels = png_get_channels(png, info) > 1,
                         .doubts = png_get_bit_depth(png, info) == 16 ? BIT(DOUBT_16_BITS) : 0};
}

static bool is_opaque(const Pixel *row, int64_t width) {
    Pixel common = {.whole = UINT32_MAX};
    for (int64_t x = 0; x < width; x++)
        common.whole &= row[x].whole;
    return common.channels[3] == UINT8_MAX;
}

// Call once the conversions are set. Reads an interlaced image whole; of any other, it makes room for one row.
static bool start_rows(PngReader *reader, int64_t height) {
    int passes = png_set_interlace_handling(reader->png);
    png_read_update_info(reader->png, reader->info);
    size_t row_bytes = png_get_rowbytes(reader->png, reader->info);
    if (!(reader->held = allocate(passes > 1 ? height : 1, row_bytes, reader->error)))
        return false;
    for (int64_t i = 0; passes > 1 && i < passes * height; i++)
        png_read_row(reader->png, reader->held + i % height * row_bytes, NULL);
    return true;
}

// The last row brings the last checksum of the pixels, so the chunks after it are not needed.
static void read_row(PngReader *reader, int64_t y, uint8_t *row) {
    size_t row_bytes = png_get_rowbytes(reader->png, reader->info);
    if (png_get_interlace_type(reader->png, reader->info) == PNG_INTERLACE_NONE)
        png_read_row(reader->png, row, NULL);
    else
        memmove(row, reader->held + y * row_bytes, row_bytes);
}

static bool read_colours(PngReader *reader, ImageHeader *header, PixelSink *sink) {
    png_structp png = reader->png;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, UINT8_MAX, PNG_FILLER_AFTER);
    if (!start_rows(reader, header->height))
        return false;
    for (int64_t y = 0; y < header->height; y++) {
        Pixel *row = sink->next_row(sink);
        read_row(reader, y, row->channels);
        if (!is_opaque(row, header->width))
            header->doubts |= BIT(DOUBT_TRANSPARENCY);
        sink->end_row(sink);
    }
    return true;
}

// What a label image's pixels have shown so far.
typedef struct {
    int channels, sample_bytes;
    uint32_t first_grey, first_alpha;
    bool grey_varies, alpha_varies;
} LabelSurvey;

static uint32_t sample_at(const LabelSurvey *survey, const uint8_t *row, int64_t x, int channel) {
    const uint8_t *sample = row + (x * survey->channels + channel) * survey->sample_bytes;
    return survey->sample_bytes == 1 ? sample[0] : (uint32_t)(sample[0] << 8 | sample[1]);
}

// Grey may have been saved as three equal colours.
static bool survey_channels(LabelSurvey *survey, const uint8_t *row, int64_t width, int64_t y, Error *error) {
    for (int64_t x = 0; x < width; x++) {
        uint32_t grey = sample_at(survey, row, x, 0);
        uint32_t alpha = survey->channels % 2 == 0 ? sample_at(survey, row, x, survey->channels - 1) : 0;
        if (survey->channels >= 3 && (sample_at(survey, row, x, 1) != grey || sample_at(survey, row, x, 2) != grey))
            return FAIL(error,
                        "it has the colour (%u, %u, %u) at x %jd, y %jd, and no palette to number its colours; save a "
                        "label image with a palette, or with its classes as grey values",
                        grey, sample_at(survey, row, x, 1), sample_at(survey, row, x, 2), x, y);
        if (x == 0 && y == 0) {
            survey->first_grey = grey;
            survey->first_alpha = alpha;
        }
        survey->grey_varies |= grey != survey->first_grey;
        survey->alpha_varies |= alpha != survey->first_alpha;
    }
    return true;
}

static bool read_labels(PngReader *reader, ImageHeader *header, PixelSink *sink) {
    LabelSurvey survey = {.channels = png_get_channels(reader->png, reader->info),
                          .sample_bytes = CEIL_DIV(png_get_bit_depth(reader->png, reader->info), 8)};
    png_set_packing(reader->png); // a byte for each pixel of fewer bits, unscaled
    if (!start_rows(reader, header->height))
        return false;
    for (int64_t y = 0; y < header->height; y++) {
        read_row(reader, y, reader->held);
        if (survey.channels > 1 && !survey_channels(&survey, reader->held, header->width, y, reader->error))
            return false;
        Pixel *row = sink->next_row(sink);
        for (int64_t x = 0; x < header->width; x++)
            row[x].whole = sample_at(&survey, reader->held, x, 0);
        sink->end_row(sink);
    }
    return survey.grey_varies || !survey.alpha_varies ||
           FAIL(reader->error, "only its transparency varies; save a label image with its classes as grey values");
}

static bool read_guarded(PngReader *reader, ImageHeader *header, PixelSink *sink) {
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_set_read_fn(reader->png, reader, read_bytes);
    *header = read_header(reader->png, reader->info);
    return !sink || (sink->begin(sink, header, reader->error) &&
                     (sink->takes_labels ? read_labels : read_colours)(reader, header, sink));
}

bool png_read(Extent file, ImageHeader *header, PixelSink *sink, Error *error) {
    PngReader reader = {.error = error, .stream.file = file};
    reader.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    reader.info = png_create_info_struct(reader.png);
    bool ok = reader.info ? read_guarded(&reader, header, sink) : FAIL_OUT_OF_MEMORY(error);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    free(reader.held);
    return ok;
}
