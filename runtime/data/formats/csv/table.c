#include "runtime/data/formats/csv/table.h"

#include "runtime/data/formats/csv/table_doubts.h"

enum { TOTALS_COLUMNS = 4 };

typedef struct {
    Splitter splitter;
    Records records;
    TableLayout layout;
    TableDoubts doubts;
    int64_t comments, first_comment;
    int64_t width;                    // of every row: that of the first
    int64_t blank_lines, first_blank; // between rows
    int64_t totals_rows, totals_line; // that start with a word such as "Total"
} Table;

// Some programs end every row with a separator, or only the header.
static bool fits_header(const Table *table) {
    const Splitter *splitter = &table->splitter;
    for (int64_t i = table->records.name_count; i < splitter->count; i++)
        if (!cell_is_blank(&splitter->cells[i]))
            return false;
    for (int64_t i = splitter->count; i < table->records.name_count; i++)
        if (table->records.names[i].length > 0)
            return false;
    return true;
}

static bool check_width(Table *table, Error *error) {
    const Splitter *splitter = &table->splitter;
    if (table->records.rows == 0)
        table->width = splitter->count;
    if (splitter->count == table->width && fits_header(table))
        return true;
    int64_t wanted = splitter->count == table->width ? table->records.name_count : table->width;
    error_format(error, "line %jd, row %jd: it has %jd cell%s, but the table has %jd columns; it starts with %s",
                 splitter->place.line, table->records.rows + 1, splitter->count, splitter->count == 1 ? "" : "s",
                 wanted, describe_span(splitter->cells[0].span).text);
    if (splitter->count < table->records.name_count)
        error_append(error, ", and ends before column %s", describe_span(table->records.names[splitter->count]).text);
    else if (splitter->count > wanted)
        error_append(error, "; a cell with the separator in it needs quotation marks");
    if (splitter->count < wanted && splitter->has_quotes)
        error_append(error, "; if its quotation marks are plain text, and enclose nothing, add --quotes none");
    return false;
}

// Looks at the first cell that holds a word, among the first few.
static bool starts_as_totals(const Splitter *splitter) {
    static const char *const words[] = {"total", "totals", "total:", "grand total", "sum", NULL};
    for (int64_t i = 0; splitter->count > 1 && i < splitter->count && i < TOTALS_COLUMNS; i++) {
        Span text = splitter->cells[i].span;
        if (text.length >= 3 && ascii_is_letter(text.text[1 + (*text.text == ' ')]))
            return span_is_one_of(span_trim(text), words);
    }
    return false;
}

// A digit further into a cell may be part of a name, unless the cell is a whole line.
static bool has_digits_in_front(const Splitter *splitter) {
    for (const Cell *cell = splitter->cells; cell < splitter->cells + splitter->count; cell++) {
        Span text = span_trim(cell->span);
        for (int64_t i = 0; i < text.length && (i < 3 || splitter->separator == NO_SEPARATOR); i++)
            if (ascii_is_digit(text.text[i]))
                return true;
    }
    return false;
}

// Whether the row that failed has no numbers, unlike the next, to which this goes on. Free text needs none.
static bool stands_above_numbers(Table *table) {
    Error ignored;
    return !records_take_text(&table->records, table->records.failed_column) &&
           !has_digits_in_front(&table->splitter) && splitter_next(&table->splitter, &ignored) == SPLIT_ROW &&
           has_digits_in_front(&table->splitter);
}

// Rows that spreadsheets add to a table usually fail on some cell, whose fault is only a symptom.
static bool explain_odd_row(Table *table, Error *error) {
    if (table->totals_line == table->splitter.place.line)
        error_append(error, "; the row looks like a row of totals, which should be removed");
    else if (table->records.rows == 0 && stands_above_numbers(table))
        error_append(error, "; the row has no numbers, so it may be %s",
                     table->layout.has_header ? "a second line of the header, such as units"
                                              : "a title or a header, which --skip-lines passes over");
    doubts_explain(&table->doubts, error);
    return false;
}

static bool finish_table(Table *table, int64_t last_line, Error *error) {
    const Source *source = table->records.source;
    if (table->totals_rows == 1 && table->totals_line == last_line && table->records.rows > 1)
        return FAIL(error,
                    "line %jd, row %jd: the last row looks like a row of totals, not of data; remove it, or "
                    "move it up if it is data",
                    last_line, table->records.rows);
    FILE *notes = source->dataset->request.notes;
    if (table->totals_rows > 1 && table->totals_line == last_line && 2 * table->totals_rows <= table->records.rows)
        note(notes, "warning: %s: line %jd and %jd more look like rows of totals, but are read as data", source->path,
             last_line, table->totals_rows - 1);
    if (table->splitter.kept_blank_rows > 0)
        note(notes, "warning: %s: %jd rows with only separators count as rows of missing values, from line %jd on",
             source->path, table->splitter.kept_blank_rows, table->splitter.first_kept_line);
    if (table->comments > 0)
        note(notes, "note: %s: %jd comment line%s ignored, from line %jd on", source->path, table->comments,
             table->comments == 1 ? "" : "s", table->first_comment);
    if (table->blank_lines > 0)
        note(notes, "note: %s: %jd blank line%s between rows ignored, from line %jd on", source->path,
             table->blank_lines, table->blank_lines == 1 ? "" : "s", table->first_blank);
    return records_finish(&table->records, error);
}

static bool read_rows(Table *table, Error *error) {
    Splitter *splitter = &table->splitter;
    int64_t line = 0;
    SplitOutcome outcome;
    table->records.style.mark = table->records.style.told_mark = splitter->options->decimal;
    table->records.style.usual_mark = splitter->separator == ';' ? ',' : '.';
    if (table->records.name_count > 1 && records_take_missing(&table->records))
        splitter->kept_width = table->records.name_count;
    while ((outcome = splitter_next(splitter, error)) == SPLIT_ROW) {
        line = splitter->place.line;
        if (table->blank_lines == 0)
            table->first_blank = line - splitter->blank_lines;
        table->blank_lines += splitter->blank_lines;
        if (table->layout.has_comments && is_comment_line(splitter->cells[0].span)) {
            if (table->comments++ == 0)
                table->first_comment = line;
            continue;
        }
        if (starts_as_totals(splitter)) {
            table->totals_rows++;
            table->totals_line = line;
        }
        if (!check_width(table, error))
            return false;
        doubts_check_row(&table->doubts);
        if (!records_add(&table->records, splitter->cells, line, error))
            return explain_odd_row(table, error);
    }
    return outcome == SPLIT_END && finish_table(table, line, error);
}

bool table_load(Source *source, Error *error) {
    Table table = {.records.source = source};
    table.doubts = (TableDoubts){&table.splitter, &table.records, .layout = &table.layout};
    bool ok = splitter_open(&table.splitter, source->bytes, source->options, error) &&
              table_find_layout(&table.splitter, &table.records, &table.layout, error) && read_rows(&table, error);
    splitter_close(&table.splitter);
    records_close(&table.records);
    return ok;
}
