#include "support/diagnostic.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *source_file_name(const SourceFile *file) {
    const char *slash = strrchr(file->path, '/');
    return slash ? slash + 1 : file->path;
}

static FILE *diverted;

void divert_reports(FILE *stream) {
    diverted = stream;
}

static FILE *report_stream(void) {
    return diverted ? diverted : stderr;
}

static void show_line(Location at) {
    const char *start = at.file->text;
    for (int line = 1; line < at.line && strchr(start, '\n'); line++)
        start = strchr(start, '\n') + 1;
    int length = (int)strcspn(start, "\r\n");
    fprintf(report_stream(), "%5d | %.*s\n      | ", at.line, length, start);
    for (int i = 0; i < at.column - 1 && i < length; i++)
        if ((start[i] & 0xC0) != 0x80) // a UTF-8 continuation byte takes no column
            fputc(start[i] == '\t' ? '\t' : ' ', report_stream());
    fputs("^\n", report_stream());
}

void vreport(Severity severity, Location at, const char *format, va_list arguments) {
    static const char *const words[] = {"error", "warning", "note"};
    if (at.file)
        fprintf(report_stream(), "%s:%d:%d: %s: ", at.file->path, at.line, at.column, words[severity]);
    else
        fprintf(report_stream(), "dlc: %s: ", words[severity]);
    vfprintf(report_stream(), format, arguments);
    fputc('\n', report_stream());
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
