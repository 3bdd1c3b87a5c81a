// libjpeg reports a failure by calling back, and must not be returned to; hence the long jumps.
#include "common/bytes/bounds.h"
#include "common/macros.h"
#include "runtime/images/codecs/codec.h"
#include "runtime/images/codecs/exif.h"

#include <jerror.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum { EXIF_MARKER = JPEG_APP0 + 1, TABLE_BYTES = 64 << 10, BYTES_PER_COLUMN = 96 };

static const char EXIF_START[] = "Exif\0";

typedef struct {
    struct jpeg_decompress_struct jpeg; // first, so that the callbacks can find the rest
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    jmp_buf failure;
    Error *error;
    bool has_run_out; // of bytes, so that libjpeg was given the end mark which the file lacks
    bool has_stray_bytes, has_all_rows;
    ByteStream stream;
} JpegReader;

static void fail_as_cut(JpegReader *reader) {
    refuse_cut_image(reader->stream.file, reader->error);
    longjmp(reader->failure, 1);
}

static void fail(j_common_ptr jpeg) {
    JpegReader *reader = (JpegReader *)jpeg;
    if (reader->has_run_out)
        fail_as_cut(reader);
    char cause[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, cause);
    error_format(reader->error, "the JPEG image cannot be decoded (%s)", cause);
    longjmp(reader->failure, 1);
}

// libjpeg only warns of missing or damaged data, and goes on with grey or shifted blocks. The warnings that pass here
// leave every block decoded.
static void judge_message(j_common_ptr jpeg, int level) {
    JpegReader *reader = (JpegReader *)jpeg;
    int code = jpeg->err->msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM)
        return;
    if (code != JWRN_EXTRANEOUS_DATA || reader->has_run_out)
        fail(jpeg);
    reader->has_stray_bytes |= reader->jpeg.input_scan_number > 0;
}

// Each scan may take a pass over the whole image, however few bytes it has.
static void limit_scans(j_common_ptr jpeg) {
    JpegReader *reader = (JpegReader *)jpeg;
    if (reader->jpeg.input_scan_number <= DATA_MAX_JPEG_SCANS)
        return;
    error_format(reader->error, "the JPEG image has more than the limit of %d scans", DATA_MAX_JPEG_SCANS);
    longjmp(reader->failure, 1);
}

// Whether all that the file lacks could be its end mark. Zeros are what fills a download that never finished.
static bool may_lack_only_mark(const JpegReader *reader) {
    const ByteStream *stream = &reader->stream;
    return stream->offset == stream->file.size && !reader->has_run_out && reader->jpeg.input_scan_number > 0 &&
           !reader->jpeg.arith_code && !extent_ends_with(stream->file, (Span){"\0\0\0", 3});
}

static boolean fetch_bytes(j_decompress_ptr jpeg) {
    JpegReader *reader = (JpegReader *)jpeg;
    if (may_lack_only_mark(reader)) {
        reader->has_run_out = true;
        reader->source.next_input_byte = (const JOCTET *)JPEG_END.text;
        reader->source.bytes_in_buffer = JPEG_END.length;
        return TRUE;
    }
    reader->source.next_input_byte = reader->stream.buffer;
    if (!(reader->source.bytes_in_buffer = byte_stream_fetch(&reader->stream, reader->error)))
        longjmp(reader->failure, 1);
    return TRUE;
}

static void skip_bytes(j_decompress_ptr jpeg, long count) {
    JpegReader *reader = (JpegReader *)jpeg;
    long buffered = MIN(MAX(count, 0), (long)reader->source.bytes_in_buffer);
    reader->source.next_input_byte += buffered;
    reader->source.bytes_in_buffer -= buffered;
    reader->stream.offset += MAX(count, 0) - buffered;
}

static void do_nothing(UNUSED j_decompress_ptr jpeg) {
}

static int find_orientation(j_decompress_ptr jpeg) {
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof EXIF_START && memcmp(marker->data, EXIF_START, sizeof EXIF_START) == 0)
            return exif_orientation(marker->data + sizeof EXIF_START, marker->data_length - (int)sizeof EXIF_START);
    return EXIF_UPRIGHT;
}

// An image of several scans, such as a progressive one, is held whole as coefficients.
static int64_t codec_bytes(j_decompress_ptr jpeg) {
    int64_t bytes = TABLE_BYTES + BYTES_PER_COLUMN * (int64_t)jpeg->image_width;
    for (int i = 0; jpeg_has_multiple_scans(jpeg) && i < jpeg->num_components; i++)
        bytes += (int64_t)sizeof(JBLOCK) * jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    return bytes;
}

// The inks are stored inverted, as Adobe's programs write them and all others have come to.
static void convert_inks(Pixel *row, int64_t width) {
    for (Pixel *pixel = row; pixel < row + width; pixel++)
        for (int i = 0; i < 3; i++)
            pixel->channels[i] = (pixel->channels[i] * pixel->channels[3] + UINT8_MAX / 2) / UINT8_MAX;
}

// libjpeg does not mind if an image ends between two of its scans.
static bool has_all_scans(j_decompress_ptr jpeg) {
    for (int i = 0; i < jpeg->num_components; i++) {
        if (!jpeg->comp_info[i].quant_table)
            return false;
        for (int coefficient = 0; jpeg->progressive_mode && coefficient < DCTSIZE2; coefficient++)
            if (jpeg->coef_bits[i][coefficient] != 0)
                return false;
    }
    return true;
}

static void read_rows(JpegReader *reader, PixelSink *sink) {
    j_decompress_ptr jpeg = &reader->jpeg;
    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);
    if (reader->has_run_out && !has_all_scans(jpeg))
        fail_as_cut(reader);
    while (jpeg->output_scanline < jpeg->output_height) {
        Pixel *row = sink->next_row(sink);
        jpeg_read_scanlines(jpeg, &(JSAMPROW){row->channels}, 1);
        if (has_inks)
            convert_inks(row, jpeg->output_width);
        sink->end_row(sink);
    }
    reader->has_all_rows = true;
    jpeg_finish_decompress(jpeg);
}

static bool read_guarded(JpegReader *reader, ImageHeader *header, PixelSink *sink) {
    if (setjmp(reader->failure))
        return false;
    j_decompress_ptr jpeg = &reader->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->src = &reader->source;
    jpeg->progress = &reader->progress;
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    *header =
        (ImageHeader){jpeg->image_width, jpeg->image_height, find_orientation(jpeg), .codec_bytes = codec_bytes(jpeg)};
    if (!sink)
        return true;
    if (!sink->begin(sink, header, reader->error))
        return false;
    read_rows(reader, sink);
    return true;
}

bool jpeg_read(Extent file, ImageHeader *header, PixelSink *sink, Error *error) {
    JpegReader reader = {
        .source = {NULL, 0, do_nothing, fetch_bytes, skip_bytes, jpeg_resync_to_restart, do_nothing},
        .progress.progress_monitor = limit_scans,
        .error = error,
        .stream.file = file,
    };
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = fail;
    reader.errors.emit_message = judge_message;
    bool ok = read_guarded(&reader, header, sink);
    jpeg_destroy_decompress(&reader.jpeg);
    // Stray bytes between the last row and the end mark may look like any marker.
    if (!ok && reader.has_all_rows && extent_ends_with(file, JPEG_END))
        ok = reader.has_stray_bytes = true;
    if (reader.has_stray_bytes)
        header->doubts |= BIT(DOUBT_STRAY_BYTES);
    return ok;
}
