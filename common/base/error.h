// How the runtime fails: a function gives false or NULL, and leaves a message in the caller's Error.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum { ERROR_CAPACITY = 8192 };

// A message has no "error:" in front and no line break at its end. One that is too long is cut.
typedef struct Error {
    char message[ERROR_CAPACITY];
    bool is_usage; // the command line is wrong, rather than a file or the run
} Error;

// The exit status that it calls for.
static inline int error_status(const Error *error) {
    return error->is_usage ? 2 : 1;
}

void error_format(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_errno(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_usage(Error *error, const char *format, ...) PRINTF_LIKE(2);
void error_format_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Add to the message's end.
void error_append(Error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_failed(void) {
    return false;
}

// These give false, as in `return FAIL(error, "%s is empty", path);`.
#define FAIL(...) (error_format(__VA_ARGS__), error_failed())
#define FAIL_ERRNO(...) (error_format_errno(__VA_ARGS__), error_failed()) // adds ": " and what errno means
#define FAIL_USAGE(...) (error_format_usage(__VA_ARGS__), error_failed())
#define FAIL_WITHIN(...) (error_format_prefix(__VA_ARGS__), error_failed()) // puts text before the message

// Zeroed memory for free(), which is not NULL for a count of 0. Gives NULL if there is too little.
void *allocate(size_t count, size_t size, Error *error);

// A new string for free(), or NULL.
char *allocate_text(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Writes a line for the user, such as a warning. `messages` is NULL where nobody listens.
void note(FILE *messages, const char *format, ...) PRINTF_LIKE(2);
