#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void start_message(Error *error, const char *format, va_list arguments) {
    vsnprintf(error->message, sizeof error->message, format, arguments);
    error->is_usage = false;
}

void error_format(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start_message(error, format, arguments);
    va_end(arguments);
}

void error_format_errno(Error *error, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    start_message(error, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", cause);
}

void error_format_usage(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    start_message(error, format, arguments);
    va_end(arguments);
    error->is_usage = true;
}

void error_format_prefix(Error *error, const char *format, ...) {
    Error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    start_message(error, format, arguments);
    va_end(arguments);
    error_append(error, "%s", inner.message);
    error->is_usage = inner.is_usage;
}

void error_append(Error *error, const char *format, ...) {
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}

void *allocate(size_t count, size_t size, Error *error) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        error_format(error, "out of memory: %zu items of %zu bytes are needed", count, size);
    return memory;
}

char *allocate_text(Error *error, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return text;
    error_format(error, "out of memory");
    return NULL;
}

void note(FILE *messages, const char *format, ...) {
    if (!messages)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(messages, format, arguments);
    va_end(arguments);
    fputc('\n', messages);
}
