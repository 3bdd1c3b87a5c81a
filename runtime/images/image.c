// An image is resized as it is stored, and turned upright as the finished rows are put into the planes.
#include "runtime/images/image.h"

#include "common/macros.h"
#include "runtime/data/images/image_support.h"
#include "runtime/images/resize.h"

enum { MAGIC_BYTES = 12, SHOWN_BYTES = 8 };

// For each of EXIF's orientations: whether stored rows are shown as columns, and which shown axes then run backwards.
static const struct Turn {
    bool transposes, flips_across, flips_down;
} turns[] = {
    [1] = {false, false, false}, [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false},  [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true},
};

typedef struct {
    PixelSink sink;
    double center_crop;
    Planes planes;
    Resizer *resizer;
    int64_t stored_width, resized_width;
    int64_t origin, step_across, step_down; // in a plane: of the first resized pixel, and to its neighbours
} Decoding;

ImageSize image_shown_size(const ImageHeader *header) {
    return turns[header->orientation].transposes ? (ImageSize){header->height, header->width}
                                                 : (ImageSize){header->width, header->height};
}

static ResizeAxis centered_axis(int64_t from, int64_t to, double kept) {
    return (ResizeAxis){from, to, (float)MAX(((double)from - kept) / 2, 0),
                        (float)MIN(((double)from + kept) / 2, from)};
}

static void choose_axes(const ImageHeader *header, double center_crop, Planes planes, ResizeAxis axes[2]) {
    bool transposes = turns[header->orientation].transposes;
    int64_t from[] = {header->width, header->height};
    int64_t to[] = {transposes ? planes.height : planes.width, transposes ? planes.width : planes.height};
    double scale = center_crop * MIN((double)from[0] / (double)to[0], (double)from[1] / (double)to[1]);
    for (int i = 0; i < 2; i++)
        axes[i] = centered_axis(from[i], to[i], center_crop > 0 ? scale * (double)to[i] : (double)from[i]);
}

int64_t image_decoding_bytes(const ImageHeader *header, double center_crop, Planes planes) {
    ResizeAxis axes[2];
    choose_axes(header, center_crop, planes, axes);
    return (int64_t)sizeof(ByteStream) + header->codec_bytes + resizer_bytes(axes[0], axes[1]);
}

static bool check_size(const ImageHeader *header, Error *error) {
    return (MAX(header->width, header->height) <= DATA_MAX_IMAGE_SIDE &&
            header->width * header->height <= DATA_MAX_IMAGE_PIXELS) ||
           FAIL(error, "the image has %jd x %jd pixels, over the limit of %d a side or %d in all", header->width,
                header->height, DATA_MAX_IMAGE_SIDE, DATA_MAX_IMAGE_PIXELS);
}

static void put_row(void *context, int64_t y, const Pixel *restrict row) {
    const Decoding *decoding = context;
    int64_t plane_bytes = decoding->planes.height * decoding->planes.width;
    int64_t width = decoding->resized_width, step = decoding->step_across;
    uint8_t *first = decoding->planes.values + decoding->origin + y * decoding->step_down;
    if (decoding->planes.channels == 1) {
        for (int64_t x = 0; x < width; x++)
            first[x * step] = row[x].channels[0];
        return;
    }
    for (int64_t x = 0; x < width; x++) {
        first[x * step] = row[x].channels[0];
        first[x * step + plane_bytes] = row[x].channels[1];
        first[x * step + 2 * plane_bytes] = row[x].channels[2];
    }
}

static bool begin_decoding(PixelSink *sink, const ImageHeader *header, Error *error) {
    Decoding *decoding = (Decoding *)sink;
    if (!check_size(header, error))
        return false;
    Planes planes = decoding->planes;
    struct Turn turn = turns[header->orientation];
    int64_t right = turn.flips_across ? -1 : 1, below = turn.flips_down ? -planes.width : planes.width;
    decoding->origin = turn.flips_across * (planes.width - 1) + turn.flips_down * (planes.height - 1) * planes.width;
    decoding->step_across = turn.transposes ? below : right;
    decoding->step_down = turn.transposes ? right : below;
    ResizeAxis axes[2];
    choose_axes(header, decoding->center_crop, planes, axes);
    decoding->stored_width = axes[0].from;
    decoding->resized_width = axes[0].to;
    return (decoding->resizer = resizer_new(axes[0], axes[1], put_row, decoding, error)) != NULL;
}

static Pixel *next_row(PixelSink *sink) {
    return resizer_next_row(((Decoding *)sink)->resizer);
}

// Grey is the luma of ITU-R BT.601, in the first channel.
static void end_row(PixelSink *sink) {
    Decoding *decoding = (Decoding *)sink;
    Pixel *row = next_row(sink);
    for (Pixel *pixel = row; decoding->planes.channels == 1 && pixel < row + decoding->stored_width; pixel++)
        pixel->channels[0] =
            (19595 * pixel->channels[0] + 38470 * pixel->channels[1] + 7471 * pixel->channels[2] + (1 << 15)) >> 16;
    resizer_end_row(decoding->resizer);
}

// Files from the web often have one of these formats, whatever their names say.
static bool refuse_format(Span start, Error *error) {
    static const struct {
        int offset;
        const char *magic, *format;
    } formats[] = {{0, "GIF8", "GIF"}, {0, "BM", "BMP"},    {8, "WEBP", "WebP"},
                   {0, "II*", "TIFF"}, {8, "avif", "AVIF"}, {8, "heic", "HEIC"}};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        Span magic = span_of(formats[i].magic);
        if (start.length >= formats[i].offset + magic.length &&
            span_equal((Span){start.text + formats[i].offset, magic.length}, magic))
            return FAIL(error, "its format is %s; convert it to JPEG or PNG", formats[i].format);
    }
    if (start.length == 0)
        return FAIL(error, "it is empty, not an image");
    start.length = MIN(start.length, SHOWN_BYTES);
    return FAIL(error, "it is not a JPEG or PNG image; it starts with %s", describe_span(start).text);
}

static bool read_by_content(Extent file, ImageHeader *header, PixelSink *sink, Error *error) {
    uint8_t bytes[MAGIC_BYTES];
    FileHead head = {bytes, MIN(file.size, MAGIC_BYTES), file.size};
    if (!extent_read(file, 0, bytes, head.count, error))
        return false;
    if (!is_jpeg(head) && !is_png(head))
        return refuse_format((Span){(const char *)bytes, head.count}, error);
    return (is_jpeg(head) ? jpeg_read : png_read)(file, header, sink, error);
}

bool image_read_header(Extent file, ImageHeader *header, Error *error) {
    return read_by_content(file, header, NULL, error) && check_size(header, error);
}

bool image_check(Extent file, ImageHeader *header, Error *error) {
    uint8_t pixel;
    return image_read_header(file, header, error) &&
           (extent_ends_with(file, JPEG_END) || extent_ends_with(file, PNG_END) ||
            image_decode(file, 0, (Planes){&pixel, 1, 1, 1}, &(ImageDoubts){0}, error));
}

bool image_decode(Extent file, double center_crop, Planes planes, ImageDoubts *doubts, Error *error) {
    Decoding decoding = {{begin_decoding, next_row, end_row}, center_crop, .planes = planes};
    ImageHeader header = {0};
    bool ok = read_by_content(file, &header, &decoding.sink, error);
    resizer_free(decoding.resizer);
    *doubts = header.doubts;
    if (header.has_palette && planes.channels == 1)
        *doubts |= BIT(DOUBT_PALETTE_AS_GREY);
    return ok;
}
