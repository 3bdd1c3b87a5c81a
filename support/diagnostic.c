#include "support/diagnostic.h"

#include "support/path.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *source_file_name(const SourceFile *file) {
    return path_name(file->path);
}

static void show_line(Location at) {
    const char *start = at.file->text;
    for (int line = 1; line < at.line && strchr(start, '\n'); line++)
        start = strchr(start, '\n') + 1;
    int length = (int)strcspn(start, "\r\n");
    fprintf(stderr, "%5d | %.*s\n      | ", at.line, length, start);
    for (int i = 0; i < at.column - 1 && i < length; i++)
        if ((start[i] & 0xC0) != 0x80) // a UTF-8 continuation byte takes no column
            fputc(start[i] == '\t' ? '\t' : ' ', stderr);
    fputs("^\n", stderr);
}

void vreport(Severity severity, Location at, const char *format, va_list arguments) {
    static const char *const words[] = {"error", "warning", "note"};
    if (at.file)
        fprintf(stderr, "%s:%d:%d: %s: ", at.file->path, at.line, at.column, words[severity]);
    else
        fprintf(stderr, "dlc: %s: ", words[severity]);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    if (at.file)
        show_line(at);
}

void report(Severity severity, Location at, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vreport(severity, at, format, arguments);
    va_end(arguments);
}

void internal_error(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "dlc: internal error at %s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\nThis is a fault in dlc, not in your model. Please report it with the model file.\n", stderr);
    abort();
}
