// Places in source files, and the messages that point at them.
#pragma once

#include <stdarg.h>
#include <stdio.h>

typedef struct {
    const char *path; // as the user wrote it
    const char *text; // the whole file, ending in a NUL
} SourceFile;

// The path without its folders.
const char *source_file_name(const SourceFile *file);

typedef struct {
    const SourceFile *file; // NULL where there is no such place
    int line, column;       // from 1; the column counts bytes
} Location;

typedef enum { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE } Severity;

// Writes "FILE:LINE:COLUMN: error: ...", the line and a caret to standard error.
void report(Severity severity, Location at, const char *format, ...) __attribute__((format(printf, 3, 4)));
void vreport(Severity severity, Location at, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

// A fault of dlc's own, never the user's: says so and aborts.
_Noreturn void internal_error(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define INTERNAL_ERROR(...) internal_error(__FILE__, __LINE__, __VA_ARGS__)

// An invariant. Unlike assert, it is checked in every build.
#define ENSURE(condition) ((condition) ? (void)0 : INTERNAL_ERROR("%s does not hold", #condition))
