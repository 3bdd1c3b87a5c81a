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
        text.text = stop + (stop < end) + (end - stop > 1 && stop[0] == '\r' && stop[1] == '\n');
    }
    return true;
}

bool read_lines(Extent file, const DataOptions *options, LineTaker *take, void *context, Error *error) {
    if (file.size > DATA_MAX_RECORD_BYTES)
        return FAIL(error, "it is longer than the limit of %s", describe_bytes(DATA_MAX_RECORD_BYTES).text);
    if (!text_to_utf8(&file, &options->files, error))
        return false;
    char *text = allocate(file.size, 1, error);
    bool ok = text && extent_read(file, 0, text, file.size, error) &&
              split_lines((Span){text, file.size}, take, context, error);
    free(text);
    store_release(file.store);
    return ok;
}
