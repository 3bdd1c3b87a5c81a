#include "common/bytes/encoding.h"

#include "common/bytes/bytes.h"
#include "common/bytes/unicode.h"
#include "common/bytes/window.h"
#include "common/macros.h"

#include <errno.h>
#include <iconv.h>
#include <utf8proc.h>

enum { SAMPLE_BYTES = 1024 };

static const char UTF8_MARK[] = "\xEF\xBB\xBF";

static bool read_sample(Extent file, char *buffer, Span *sample, Error *error) {
    *sample = (Span){buffer, MIN(file.size, SAMPLE_BYTES)};
    return extent_read(file, 0, buffer, sample->length, error);
}

// A byte-order mark outranks --encoding. Gives NULL for UTF-8.
static const char *find_encoding(Span sample, const FileOptions *options) {
    static const struct {
        const char *mark;
        int length;
        const char *encoding;
    } marks[] = {{UTF8_MARK, 3, NULL},
                 {"\xFF\xFE\0\0", 4, "UTF-32LE"},
                 {"\0\0\xFE\xFF", 4, "UTF-32BE"},
                 {"\xFF\xFE", 2, "UTF-16LE"},
                 {"\xFE\xFF", 2, "UTF-16BE"}};
    for (int i = 0; i < COUNT_OF(marks); i++)
        if (span_starts_with(sample, (Span){marks[i].mark, marks[i].length}))
            return marks[i].encoding;
    if (options->encoding)
        return options->encoding;
    // Without a mark, UTF-16 shows as a NUL beside each ASCII character.
    int64_t zeros[2] = {0, 0};
    for (int64_t i = 0; i < sample.length; i++)
        zeros[i % 2] += sample.text[i] == '\0';
    if (4 * MAX(zeros[0], zeros[1]) > sample.length && 16 * MIN(zeros[0], zeros[1]) < sample.length)
        return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
    return NULL;
}

// Unicode's own forms do without iconv, whose modules an empty container lacks.
typedef struct {
    int unit_bytes; // 2 or 4 for those, and otherwise 0
    bool is_big_endian;
    iconv_t other;
} Converter;

static uint32_t load_unit(const Converter *converter, const char *at) {
    return (uint32_t)(converter->is_big_endian ? load_big : load_little)((const uint8_t *)at, converter->unit_bytes);
}

// As iconv, but gives its `errno`, or 0.
static int convert_unicode(const Converter *converter, char **at, const char *end, char **put, const char *put_end) {
    while (*at < end) {
        int bytes = converter->unit_bytes;
        if (put_end - *put < MAX_CHARACTER_BYTES)
            return E2BIG;
        if (end - *at < bytes)
            return EINVAL;
        uint32_t code = load_unit(converter, *at);
        if (bytes == 2 && is_high_surrogate(code)) {
            bytes = 4;
            if (end - *at < bytes)
                return EINVAL;
            uint32_t low = load_unit(converter, *at + 2);
            if (!is_low_surrogate(low))
                return EILSEQ;
            code = join_surrogates(code, low);
        }
        if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
            return EILSEQ;
        *put += utf8proc_encode_char((int32_t)code, (uint8_t *)*put);
        *at += bytes;
    }
    return 0;
}

static int convert_some(const Converter *converter, Window *window, char **put, size_t room) {
    if (converter->unit_bytes)
        return convert_unicode(converter, &window->at, window->end, put, *put + room);
    size_t left = window->end - window->at;
    return iconv(converter->other, &window->at, &left, put, &room) == (size_t)-1 ? errno : 0;
}

static bool convert_all(const Converter *converter, Window *window, Store *utf8, const char *encoding, Error *error) {
    while (window->at < window->end || !window_has_all(window)) {
        char output[STORE_BUFFER_BYTES], *put = output;
        int problem = convert_some(converter, window, &put, sizeof output);
        if (problem == EILSEQ || (problem == EINVAL && window_has_all(window)))
            return FAIL(error, "it is not valid %s at byte %jd", encoding, window_offset(window));
        if (!store_append(utf8, output, put - output, error) ||
            (problem != E2BIG && !window_has_all(window) && !window_extend(window, error)))
            return false;
    }
    return true;
}

static bool converter_open(Converter *converter, const char *encoding, Error *error) {
    static const char *const UNICODE[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    for (int i = 0; i < COUNT_OF(UNICODE); i++)
        if (strcasecmp(encoding, UNICODE[i]) == 0) {
            *converter = (Converter){.unit_bytes = i < 2 ? 2 : 4, .is_big_endian = i % 2};
            return true;
        }
    *converter = (Converter){.other = iconv_open("UTF-8", encoding)};
    if (converter->other != (iconv_t)-1)
        return true;
    if (errno == ENOSYS)
        return FAIL(error,
                    "a --static executable takes no --encoding %s; convert the file to UTF-8, and leave that out",
                    encoding);
    return FAIL(error, "the encoding %s is unknown on this system; `iconv -l` lists the known ones", encoding);
}

static bool convert_to_utf8(Extent file, const char *encoding, Store *utf8, Error *error) {
    Converter converter;
    if (!converter_open(&converter, encoding, error))
        return false;
    Window window;
    bool ok = window_open(&window, file, error) && convert_all(&converter, &window, utf8, encoding, error);
    window_close(&window);
    if (!converter.unit_bytes)
        iconv_close(converter.other);
    return ok;
}

bool text_to_utf8(Extent *text, const FileOptions *options, Error *error) {
    char buffer[SAMPLE_BYTES];
    Span sample;
    if (!read_sample(*text, buffer, &sample, error))
        return false;
    const char *encoding = find_encoding(sample, options);
    Store *utf8 = encoding ? store_new(options, error) : store_retain(text->store);
    if (encoding && !(utf8 && convert_to_utf8(*text, encoding, utf8, error) &&
                      read_sample(store_extent(utf8), buffer, &sample, error))) {
        store_release(utf8);
        return false;
    }
    Extent whole = encoding ? store_extent(utf8) : *text;
    int64_t mark = span_starts_with(sample, span_of(UTF8_MARK)) ? (int64_t)strlen(UTF8_MARK) : 0;
    *text = (Extent){utf8, whole.offset + mark, whole.size - mark};
    return true;
}

bool lines_end_with_cr(Span text) {
    int64_t lead = 0; // of those ends over LF
    for (int64_t i = 0; i < text.length; i++) {
        bool is_doubled_or_crlf = i + 1 < text.length && (text.text[i + 1] == '\r' || text.text[i + 1] == '\n');
        lead += (text.text[i] == '\r' && !is_doubled_or_crlf) - (text.text[i] == '\n');
    }
    return lead > 0;
}
