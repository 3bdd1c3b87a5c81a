// A caller of the library, who takes the place of the terminal and of the signals while a command runs on its thread.
#pragma once

#include "common/bytes/span.h"

typedef struct Watcher {
    void (*show_progress)(struct Watcher *watcher, int64_t done, int64_t total, const char *text);
    // `text` is what the token adds to its row's text. It may be empty.
    void (*take_token)(struct Watcher *watcher, int64_t row, int32_t token, Span text);
    bool wants_stop;
} Watcher;

// NULL in an executable.
extern _Thread_local Watcher *thread_watcher;
