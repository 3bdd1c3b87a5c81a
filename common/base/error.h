// How the runtime fails: a function gives false or NULL, and leaves a message in the caller's Error.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { ERROR_CAPACITY = 8192 };

// Callers decide by this, and never by the words of a message. A cause is added when a caller needs to tell it apart.
typedef enum {
    ERROR_OTHER,          // a file is wrong, or the run failed
    ERROR_USAGE,          // the command line is wrong
    ERROR_MISSING_COLUMN, // the data lacks a column or an array that the command reads
    ERROR_OUT_OF_MEMORY,  // which says nothing about the input, so it is no reason to skip any
} ErrorCause;

// A message has no "error:" in front and no line break at its end. One that is too long is cut.
typedef struct Error {
    char message[ERROR_CAPACITY];
    ErrorCause cause;
} Error;

// The exit status that it calls for.
static inline int error_status(const Error *error) {
    return error->cause == ERROR_USAGE ? 2 : 1;
}

// These replace the message and the cause, which is ERROR_OTHER where none is given.
void error_format(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_vformat(Error *error, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));
void error_format_errno(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_as(Error *error, ErrorCause cause, const char *format, ...) PRINTF_LIKE(3);
void error_out_of_memory(Error *error);

// Puts text before the message, and keeps the cause.
void error_format_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Adds to the message's end.
void error_append(Error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_failed(void) {
    return false;
}

// These give false, as in `return FAIL(error, "%s is empty", path);`.
#define FAIL(...) (error_format(__VA_ARGS__), error_failed())
#define FAIL_ERRNO(...) (error_format_errno(__VA_ARGS__), error_failed()) // adds ": " and what errno means
#define FAIL_AS(...) (error_format_as(__VA_ARGS__), error_failed())
#define FAIL_USAGE(error, ...) FAIL_AS(error, ERROR_USAGE, __VA_ARGS__)
#define FAIL_OUT_OF_MEMORY(error) (error_out_of_memory(error), error_failed())
#define FAIL_WITHIN(...) (error_format_prefix(__VA_ARGS__), error_failed()) // puts text before the message

// Zeroed memory for free(), which is not NULL for a count of 0. Gives NULL if there is too little.
void *allocate(size_t count, size_t size, Error *error);

// A new string for free(), or NULL.
char *allocate_text(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Writes a line for the user, such as a warning. `messages` is NULL where nobody listens.
void note(FILE *messages, const char *format, ...) PRINTF_LIKE(2);
