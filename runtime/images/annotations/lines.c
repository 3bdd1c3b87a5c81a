#include "runtime/images/annotations/lines.h"

#include "runtime/data/loading/loading.h"

#include <stdlib.h>

// Lines end with LF, CRLF or CR.
static bool split_lines(Span text, LineTaker *take, void *context, Error *error) {
    const char *end = span_end(text);
    for (int64_t number = 1; text.text < end; number++) {
        const char *stop = text.text;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        Span line = span_trim(span_between(text.text, stop));
        if (line.length > 0 && !take(context, line, number, error))
            return FAIL_WITHIN(error, "line %jd: ", number);
        bool is_crlf = span_starts_with(span_between(stop, end), span_of("\r\n"));
        text.text = stop + (is_crlf ? 2 : stop < end);
    }
    return true;
}

bool read_text(Extent file, int64_t most_bytes, const DataOptions *options, Span *text, Error *error) {
    *text = (Span){0};
    if (file.size > most_bytes)
        return FAIL(error, "it is longer than the limit of %s", describe_bytes(most_bytes).text);
    if (!text_to_utf8(&file, &options->files, error))
        return false;
    char *bytes = allocate(file.size, 1, error);
    *text = (Span){bytes, file.size};
    bool ok = bytes && extent_read(file, 0, bytes, file.size, error);
    store_release(file.store);
    return ok;
}

bool read_lines(Extent file, const DataOptions *options, LineTaker *take, void *context, Error *error) {
    Span text;
    bool ok = read_text(file, DATA_MAX_RECORD_BYTES, options, &text, error) && split_lines(text, take, context, error);
    free((char *)text.text);
    return ok;
}
