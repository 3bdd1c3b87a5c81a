#include "common/bytes/encoding.h"

#include "common/bytes/window.h"
#include "common/macros.h"

#include <errno.h>
#include <iconv.h>

enum { SAMPLE_BYTES = 1024 };

static const char UTF8_MARK[] = "\xEF\xBB\xBF";

static bool read_sample(Extent file, char *buffer, Span *sample, Error *error) {
    *sample = (Span){buffer, MIN(file.size, SAMPLE_BYTES)};
    return extent_read(file, 0, buffer, sample->length, error);
}

static bool starts_with(Span sample, const char *prefix, int64_t length) {
    return sample.length >= length && memcmp(sample.text, prefix, length) == 0;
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
        if (starts_with(sample, marks[i].mark, marks[i].length))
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

static bool convert_all(iconv_t converter, Window *window, Store *utf8, const char *encoding, Error *error) {
    while (window->at < window->end || !window_has_all(window)) {
        char output[STORE_BUFFER_BYTES], *put = output;
        size_t left = window->end - window->at, room = sizeof output;
        int problem = iconv(converter, &window->at, &left, &put, &room) == (size_t)-1 ? errno : 0;
        if (problem == EILSEQ || (problem == EINVAL && window_has_all(window)))
            return FAIL(error, "it is not valid %s at byte %jd", encoding, window_offset(window));
        if (!store_append(utf8, output, put - output, error) ||
            (problem != E2BIG && !window_has_all(window) && !window_extend(window, error)))
            return false;
    }
    return true;
}

static bool convert_to_utf8(Extent file, const char *encoding, Store *utf8, Error *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return FAIL(error, "the encoding %s is unknown on this system; `iconv -l` lists the known ones", encoding);
    Window window;
    bool ok = window_open(&window, file, error) && convert_all(converter, &window, utf8, encoding, error);
    window_close(&window);
    iconv_close(converter);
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
    int64_t mark = starts_with(sample, UTF8_MARK, 3) ? 3 : 0;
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
