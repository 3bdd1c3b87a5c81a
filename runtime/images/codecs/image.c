// An image is resized as it is stored, and turned upright as the finished rows are put into the planes.
#include "runtime/images/codecs/image.h"

#include "common/macros.h"
#include "runtime/data/images/image_support.h"
#include "runtime/images/codecs/geometry.h"

enum { MAGIC_BYTES = 12, SHOWN_BYTES = 8 };

typedef struct {
    PixelSink sink;
    double center_crop;
    Planes planes;
    Resizer *resizer;
    int64_t stored_width, resized_width;
    Placement placement;
} Decoding;

int64_t image_decoding_bytes(const ImageHeader *header, double center_crop, Planes planes) {
    ResizeAxis axes[2];
    choose_axes(header, center_crop, (ImageSize){planes.width, planes.height}, axes);
    return (int64_t)sizeof(ByteStream) + header->codec_bytes + resizer_bytes(axes[0], axes[1]);
}

static void put_row(void *context, int64_t y, const Pixel *restrict row) {
    const Decoding *decoding = context;
    int64_t plane_bytes = decoding->planes.height * decoding->planes.width;
    int64_t width = decoding->resized_width, step = decoding->placement.step_across;
    uint8_t *first = decoding->planes.values + decoding->placement.origin + y * decoding->placement.step_down;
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
    if (!check_image_size(header, error))
        return false;
    Planes planes = decoding->planes;
    decoding->placement = place_upright(header, (ImageSize){planes.width, planes.height});
    ResizeAxis axes[2];
    choose_axes(header, decoding->center_crop, (ImageSize){planes.width, planes.height}, axes);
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
    FileHead head = {bytes, MIN(file.size, MAGIC_BYTES)};
    if (!extent_read(file, 0, bytes, head.count, error))
        return false;
    if (!is_jpeg(head) && !is_png(head))
        return refuse_format((Span){(const char *)bytes, head.count}, error);
    bool ok = (is_jpeg(head) ? jpeg_read : png_read)(file, header, sink, error);
    header->is_lossy = is_jpeg(head);
    return ok;
}

bool image_read_header(Extent file, ImageHeader *header, Error *error) {
    return read_by_content(file, header, NULL, error) && check_image_size(header, error);
}

bool image_check(Extent file, ImageHeader *header, Error *error) {
    uint8_t pixel;
    return image_read_header(file, header, error) &&
           (extent_ends_with(file, JPEG_END) || extent_ends_with(file, PNG_END) ||
            image_decode(file, 0, (Planes){&pixel, 1, 1, 1}, &(ImageDoubts){0}, error));
}

bool image_decode(Extent file, double center_crop, Planes planes, ImageDoubts *doubts, Error *error) {
    Decoding decoding = {{begin_decoding, next_row, end_row, .takes_labels = false}, center_crop, .planes = planes};
    ImageHeader header = {0};
    bool ok = read_by_content(file, &header, &decoding.sink, error);
    resizer_free(decoding.resizer);
    *doubts = header.doubts;
    if (header.has_palette && planes.channels == 1)
        *doubts |= BIT(DOUBT_PALETTE_AS_GREY);
    return ok;
}
