// A .txt or .md file, for a program that reads nothing but one text with a tokenizer. Each line that is not blank is a
// row. Where texts are packed, the whole file is one, with its line breaks.
#include "common/macros.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/loading/records.h"

// One of the readers, if all take the same single column of text. Otherwise NULL.
static const DlcReader *find_text_reader(const Dataset *dataset) {
    const DlcReader *found = NULL;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        const DlcReader *reader = target->reader;
        if (!target->used || !target_is_declared(target))
            continue;
        if (!reader_is_tokenizer(reader) || reader->column_count > 1 || target->wanted_columns ||
            (found && strcmp(found->columns[0], reader->columns[0]) != 0))
            return NULL;
        found = reader;
    }
    return found;
}

// A header would have the column's name as a cell.
static bool has_header(Span sample, const char *column) {
    Span line = {0};
    span_next_item(&sample, '\n', &line);
    for (const char *separator = ",\t;"; *separator; separator++)
        for (Span rest = line, cell; span_next_item(&rest, *separator, &cell);)
            if (names_match(span_trim(cell), span_of(column)))
                return true;
    return false;
}

bool is_prose(const Source *source, Span sample) {
    const DataOptions *options = source->options;
    const DlcReader *reader = find_text_reader(source->dataset);
    return reader && (name_ends_with(source->path, ".txt") || name_ends_with(source->path, ".md")) &&
           !options->columns && !options->separator && !options->skip_lines && !has_header(sample, reader->columns[0]);
}

// In place, as Python reads a text file.
static Span with_line_feeds(char *start, const char *end) {
    char *put = start;
    for (const char *at = start; at < end; at++)
        if (*at != '\r' || at + 1 == end || at[1] != '\n')
            *put++ = *at == '\r' ? '\n' : *at;
    return span_between(start, put);
}

static bool add_whole(Records *records, Window *window, Error *error) {
    while (!window_has_all(window))
        if (!window_extend(window, error))
            return FAIL_WITHIN(error, "the whole file is one text, so part it into several: ");
    Cell cell = cell_of(CELL_STRING, with_line_feeds(window->at, window->end));
    return records_add(records, &cell, 0, error);
}

static bool add_lines(Records *records, Window *window, Error *error) {
    for (int64_t line = 1; window->at < window->end || !window_has_all(window);) {
        char *end = window->at;
        while (*end != '\n' && *end != '\r')
            end++;
        if (end + 1 >= window->end && !window_has_all(window)) {
            if (!window_extend(window, error))
                return FAIL_WITHIN(error, "line %jd: ", line);
            continue;
        }
        Cell cell = cell_of(CELL_STRING, span_between(window->at, end));
        if (span_trim(cell.span).length > 0 && !records_add(records, &cell, line, error))
            return false;
        window->at = MIN(end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1), window->end);
        line++;
    }
    return true;
}

bool prose_load(Source *source, Error *error) {
    const DlcReader *reader = find_text_reader(source->dataset);
    bool is_one_text = reader->tokens.packs && !source->dataset->request.answers_each_row;
    Records records = {.source = source};
    Window window = {0};
    Span column = span_of(reader->columns[0]);
    bool ok = window_open(&window, source->bytes, error) && window_extend(&window, error) &&
              records_bind(&records, &column, 1, error) &&
              (is_one_text ? add_whole : add_lines)(&records, &window, error) && records_finish(&records, error);
    window_close(&window);
    records_close(&records);
    return ok;
}
