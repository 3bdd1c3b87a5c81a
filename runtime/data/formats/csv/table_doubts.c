#include "runtime/data/formats/csv/table_doubts.h"

static bool has_any(Span text, const char *characters) {
    for (; *characters; characters++)
        if (memchr(text.text, *characters, text.length))
            return true;
    return false;
}

// Whether the text goes on counting from `*next`, in plain digits with separators between them.
static bool counts_on(Span text, int64_t *next) {
    for (int64_t at = 0; at < text.length; at++) {
        if (strchr(",;|\t ", text.text[at]))
            continue;
        char digits[24];
        int length = snprintf(digits, sizeof digits, "%jd", (*next)++);
        if (text.length - at < length || memcmp(text.text + at, digits, length) != 0)
            return false;
        at += length;
        if (at < text.length && !strchr(",;|\t ", text.text[at]))
            return false;
    }
    return true;
}

static bool is_numbered(const Splitter *splitter) {
    int64_t next = 0;
    for (int64_t i = 0; i < splitter->count; i++)
        if (!counts_on(splitter->cells[i].span, &next))
            return false;
    return next > 0;
}

// Only the other files and the other rows can show whether the first row of a table without a header is one after all.
static void mark_first_row(TableDoubts *doubts) {
    const Source *source = doubts->records->source;
    doubts->starts_numbered = is_numbered(doubts->splitter);
    Target *target = NULL;
    for (int64_t i = 0; (target = records_target(doubts->records, i)); i++) {
        target->starts_without_header |= source->first_row == 0;
        if (doubts->starts_numbered && !*target->numbered_row.text)
            snprintf(target->numbered_row.text, sizeof target->numbered_row.text, "line %jd of %s",
                     doubts->splitter->place.line, source->path);
    }
}

// A program that quotes does so for every cell, or for those that need it.
static bool explains_its_quotes(const TableDoubts *doubts, Span text) {
    if (doubts->layout->quotes_header || has_any(text, "\""))
        return true;
    if (doubts->splitter->separator == '\t')
        return has_any(text, "\t\r\n");
    return doubts->splitter->separator != NO_SEPARATOR || text.length == 0 ||
           (doubts->layout->has_header && has_any(text, ",;\t\r\n"));
}

static void check_quotes(TableDoubts *doubts) {
    const Splitter *splitter = doubts->splitter;
    const Source *source = doubts->records->source;
    for (int64_t i = 0; i < splitter->count && !doubts->warned_of_quotes; i++) {
        const Cell *cell = &splitter->cells[i];
        if (cell->kind != CELL_QUOTED || explains_its_quotes(doubts, cell->span) ||
            !records_take_text(doubts->records, i))
            continue;
        doubts->warned_of_quotes = true;
        note(source->dataset->request.notes,
             "warning: %s: line %jd: the quotation marks around %s %s; if such marks are plain text here, add "
             "--quotes none, and otherwise --quotes double",
             source->path, splitter->place.line, describe_span(cell->span).text,
             has_any(cell->span, "\r\n") ? "join several lines into one row" : "are dropped");
    }
}

// An input of numbers or labels refuses such a row, but text takes anything.
static void check_repeated_header(TableDoubts *doubts) {
    const Splitter *splitter = doubts->splitter;
    const Records *records = doubts->records;
    if (splitter->count != records->name_count)
        return;
    for (int64_t i = 0; i < splitter->count; i++)
        if (!span_equal(splitter->cells[i].span, records->names[i]))
            return;
    doubts->warned_of_header = true;
    note(records->source->dataset->request.notes,
         "warning: %s: line %jd repeats the header, and counts as a row; give each table its own --data",
         records->source->path, splitter->place.line);
}

void doubts_check_row(TableDoubts *doubts) {
    if (!doubts->layout->has_header && doubts->records->rows == 0)
        mark_first_row(doubts);
    if (doubts->layout->has_header && !doubts->warned_of_header)
        check_repeated_header(doubts);
    if (doubts->splitter->has_quotes && !doubts->splitter->options->sure_quotes)
        check_quotes(doubts);
}

void doubts_explain(const TableDoubts *doubts, Error *error) {
    if (doubts->starts_numbered && doubts->records->rows <= 1)
        error_append(error, "; the first row " NUMBERED_ROW_ADVICE);
}
