#include "runtime/checkpoint/word_lines.h"

#include "common/bytes/encoding.h"
#include "runtime/data/compression/expand.h"

enum { MAX_LINE_MEGABYTES = 4 };

bool word_lines_open(WordLines *lines, const char *path, Error *error) {
    const DataOptions defaults = {0};
    *lines = (WordLines){.path = path};
    Store *file = open_expanded(path, &defaults, error);
    if (!file)
        return false;
    Extent text = store_extent(file);
    Window *window = &lines->window;
    bool ok = text_to_utf8(&text, &defaults.files, error) && window_open(window, text, error) &&
              (window_has_all(window) || window_extend(window, error));
    store_release(file);
    lines->ends_with_cr = ok && lines_end_with_cr(span_between(window->at, window->end));
    return ok || FAIL_WITHIN(error, "%s: ", path);
}

void word_lines_close(WordLines *lines) {
    store_release(lines->window.file.store);
    window_close(&lines->window);
}

void word_lines_rewind(WordLines *lines) {
    window_seek(&lines->window, 0);
    lines->number = 0;
}

bool word_lines_fail(const WordLines *lines, Error *error) {
    return FAIL_WITHIN(error, "%s:%jd: ", lines->path, lines->number);
}

// Brings the whole of the next line into the window, and gives its end. NULL on failure.
static char *fetch_line(WordLines *lines, Error *error) {
    Window *window = &lines->window;
    for (;;) {
        char *stop = window->at;
        while (*stop != '\n' && *stop != '\0' && !(*stop == '\r' && lines->ends_with_cr))
            stop++;
        if (stop < window->end && *stop == '\0')
            error_format(error, "this is not text; a binary word2vec file must be saved as text first");
        else if (stop - window->at > MAX_LINE_MEGABYTES << 20)
            error_format(error, "the line is longer than the limit of %d MiB", MAX_LINE_MEGABYTES);
        else if (stop < window->end || window_has_all(window))
            return stop;
        else if (window_extend(window, error))
            continue;
        return NULL;
    }
}

bool word_lines_next(WordLines *lines, Error *error) {
    Window *window = &lines->window;
    lines->number++;
    char *stop = fetch_line(lines, error);
    if (!stop)
        return word_lines_fail(lines, error);
    lines->text = window->at;
    lines->at_end = window->at == window->end;
    window->at = stop + (stop < window->end);
    while (stop > lines->text && strchr(" \t\r", stop[-1]))
        stop--;
    *stop = '\0';
    return true;
}
