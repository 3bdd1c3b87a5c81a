// The part of a file that a reader is at. A reader that runs into its end asks for more, and starts its record again.
// The window doubles when one record fills it, so the time stays linear.
#pragma once

#include "common/bytes/store.h"

// After the window's end there are this many bytes that may be read, though they mean nothing.
enum { WINDOW_SLACK_BYTES = 64 };

typedef struct {
    Extent file;
    char *buffer;
    int64_t capacity;
    char *at, *end;     // the unread bytes, which a reader may change. A line feed follows them, to stop scans.
    int64_t end_offset; // in the file
} Window;

// Starts empty.
bool window_open(Window *window, Extent file, Error *error);
void window_close(Window *window);

static inline bool window_has_all(const Window *window) {
    return window->end_offset == window->file.size;
}

static inline int64_t window_offset(const Window *window) {
    return window->end_offset - (window->end - window->at);
}

// Where bytes of the window lie in the file's store.
static inline Extent window_extent_of(const Window *window, const char *bytes, int64_t count) {
    return (Extent){window->file.store, window->file.offset + window->end_offset - (window->end - bytes), count};
}

// Empties the window, so that it next reads from the offset.
void window_seek(Window *window, int64_t offset);

// Adds bytes after the unread ones, which move. Fails if those are already more than a record may be.
bool window_extend(Window *window, Error *error);
