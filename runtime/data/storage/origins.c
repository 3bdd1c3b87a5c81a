#include "runtime/data/storage/origins.h"

#include "common/bytes/bytes.h"

#include <stdlib.h>

bool origins_add_line(Origins *origins, int64_t row, int64_t line, const DataOptions *options, Error *error) {
    const LineMark *latest = &origins->latest;
    if (line <= 0 ||
        (origins->marks && latest->file == origins->file_count && line - latest->line == row - latest->row))
        return true;
    origins->latest = (LineMark){origins->file_count, row, line};
    return (origins->marks || (origins->marks = store_new(&options->files, error))) &&
           store_append(origins->marks, latest, sizeof *latest, error);
}

bool origins_add_file(Origins *origins, OriginFile file, Error *error) {
    if (!RESERVE(origins->files, origins->file_capacity, origins->file_count + 1, error))
        return false;
    file.path = allocate_text(error, "%s", file.path);
    origins->files[origins->file_count++] = file;
    return file.path != NULL;
}

void origins_free(Origins *origins) {
    for (int64_t i = 0; i < origins->file_count; i++)
        free((char *)origins->files[i].path);
    free(origins->files);
    store_release(origins->marks);
}

// 0 if it is not known. The marks are in order of file and row, so this bisects for the last one up to the row.
static int64_t find_line(const Origins *origins, int64_t file, int64_t row) {
    int64_t low = 0, high = origins->marks ? store_size(origins->marks) / (int64_t)sizeof(LineMark) : 0, line = 0;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        LineMark mark;
        Error ignored;
        if (!store_read(origins->marks, middle * (int64_t)sizeof mark, &mark, sizeof mark, &ignored))
            return 0;
        if (mark.file > file || (mark.file == file && mark.row > row)) {
            high = middle;
        } else {
            line = mark.file == file ? mark.line + row - mark.row : 0;
            low = middle + 1;
        }
    }
    return line;
}

void origins_append(const Origins *origins, int64_t place, Error *message) {
    const char *separator = "";
    for (int64_t i = 0; i < origins->file_count; i++) {
        const OriginFile *file = &origins->files[i];
        if (place < file->first_row || place >= file->end_row)
            continue;
        int64_t line = find_line(origins, i, place - file->first_row);
        error_append(message, "%srow %jd", separator, place - file->first_row + 1);
        if (line)
            error_append(message, " (line %jd)", line);
        error_append(message, " of %s", file->path);
        separator = " and ";
    }
}
