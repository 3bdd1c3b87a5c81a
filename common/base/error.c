#include "common/base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void error_vformat(Error *error, const char *format, va_list arguments) {
    vsnprintf(error->message, sizeof error->message, format, arguments);
    error->cause = ERROR_OTHER;
}

void error_format(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(error, format, arguments);
    va_end(arguments);
}

void error_format_errno(Error *error, const char *format, ...) {
    int number = errno;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(error, format, arguments);
    va_end(arguments);
    error_append(error, ": %s", strerror(number));
    if (number == ENOMEM)
        error->cause = ERROR_OUT_OF_MEMORY;
}

void error_format_as(Error *error, ErrorCause cause, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_vformat(error, format, arguments);
    va_end(arguments);
    error->cause = cause;
}

void error_out_of_memory(Error *error) {
    error_format_as(error, ERROR_OUT_OF_MEMORY, "out of memory");
}

void error_format_prefix(Error *error, const char *format, ...) {
    Error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    error_vformat(error, format, arguments);
    va_end(arguments);
    error_append(error, "%s", inner.message);
    error->cause = inner.cause;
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
        error_format_as(error, ERROR_OUT_OF_MEMORY, "out of memory: %zu items of %zu bytes are needed", count, size);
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
    error_out_of_memory(error);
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
