#include "runtime/api/listener.h"

#include <unistd.h>

static void tell(Listener *listener, dlc_event event) {
    const dlc_call *call = listener->call;
    if (!call->listen)
        return;
    uselocale(listener->callers_locale);
    if (call->listen(&event, call->user))
        listener->watcher.wants_stop = true;
    use_c_locale();
}

static void show_progress(Watcher *watcher, int64_t done, int64_t total, const char *text) {
    tell((Listener *)watcher, (dlc_event){DLC_EVENT_PROGRESS, .text = text, .done = done, .total = total});
}

static void take_token(Watcher *watcher, int64_t row, int32_t token, Span text) {
    char piece[ERROR_CAPACITY];
    snprintf(piece, sizeof piece, "%.*s", (int)text.length, text.length ? text.text : "");
    tell((Listener *)watcher, (dlc_event){DLC_EVENT_TOKEN, token, piece, .row = row});
}

static void end_line(Listener *listener) {
    listener->line[listener->length] = '\0';
    listener->length = 0;
    tell(listener, (dlc_event){DLC_EVENT_MESSAGE, .text = listener->line});
}

static ssize_t write_messages(UNUSED void *cookie, const char *bytes, size_t count) {
    Listener *listener = (Listener *)thread_watcher;
    if (!listener)
        return write(STDERR_FILENO, bytes, count);
    for (const char *byte = bytes; byte < bytes + count; byte++) {
        if (*byte == '\n')
            end_line(listener);
        else if (listener->length < sizeof listener->line - 1)
            listener->line[listener->length++] = *byte;
    }
    return (ssize_t)count;
}

// A library is linked with this in place of `stderr`, for its own code and for that of libpng and the like.
FILE *__wrap_stderr;

__attribute__((constructor(101))) static void open_messages(void) {
    __wrap_stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_messages});
    if (__wrap_stderr)
        setvbuf(__wrap_stderr, NULL, _IONBF, 0);
}

void listener_begin(Listener *listener, const dlc_call *call) {
    listener->watcher = (Watcher){show_progress, take_token, .wants_stop = false};
    listener->call = call;
    listener->callers_locale = use_c_locale();
    listener->length = 0;
    thread_watcher = &listener->watcher;
}

void listener_end(Listener *listener) {
    if (listener->length)
        end_line(listener);
    thread_watcher = NULL;
    uselocale(listener->callers_locale);
}
