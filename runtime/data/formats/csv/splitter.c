#include "runtime/data/formats/csv/splitter.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"

#include <stdlib.h>

enum { RUNAWAY_BYTES = 64 << 10 };

typedef enum { SCAN_DONE, SCAN_NEEDS_MORE, SCAN_FAILED, SCAN_NOT_QUOTED } ScanOutcome;

// What an attempt at a row has found. Nothing is changed until the whole row is in the window.
typedef struct {
    char *at;
    int64_t line_breaks;
    bool has_quotes, has_doubled_quotes, is_within_quotes;
} RowScan;

bool splitter_open(Splitter *splitter, Extent file, const DataOptions *options, Error *error) {
    *splitter = (Splitter){.options = options};
    return window_open(&splitter->window, file, error);
}

void splitter_close(Splitter *splitter) {
    window_close(&splitter->window);
    free(splitter->cells);
}

void splitter_start(Splitter *splitter, TablePlace place, char separator) {
    window_seek(&splitter->window, place.offset);
    splitter->next_line = place.line;
    splitter->separator = separator;
    splitter->is_guessing = splitter->too_wide = false;
    memset(splitter->stops, 0, sizeof splitter->stops);
    splitter->stops[(uint8_t)separator] = splitter->stops['\n'] = splitter->stops['\r'] = true;
}

static int64_t count_line_breaks(Span text) {
    int64_t count = 0;
    for (const char *at = text.text; at < span_end(text); at++)
        count += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return count;
}

// Most tab-separated files quote nothing, and their text may start or end with a quotation mark all the same.
static bool quotes_are_doubtful(const Splitter *splitter) {
    return splitter->separator == '\t' && !splitter->options->sure_quotes;
}

static ScanOutcome refuse_quote(const char *problem, Span from, Error *error) {
    error_format(error, "the quotation mark at %s %s; if such marks are plain text here, add --quotes none",
                 describe_span(from).text, problem);
    return SCAN_FAILED;
}

// A stray mark must not pull the rest of a large file into the window. Sets `has_break`.
static bool is_runaway(const Splitter *splitter, Span inside, bool *has_break) {
    *has_break = memchr(inside.text, '\n', inside.length) || memchr(inside.text, '\r', inside.length);
    return *has_break && inside.length > RUNAWAY_BYTES &&
           (splitter->is_guessing || (quotes_are_doubtful(splitter) && memchr(inside.text, '\t', inside.length)));
}

// `scan->at` is at the opening mark.
static ScanOutcome scan_quoted(const Splitter *splitter, RowScan *scan, Cell *cell, Error *error) {
    const Window *window = &splitter->window;
    Span rest = span_between(scan->at, window->end);
    char *close = scan->at + 1;
    bool doubled = false, has_break = false;
    for (; (close = memchr(close, '"', window->end - close)) && close[1] == '"'; close += 2)
        doubled = true;
    char *after = close ? close + 1 : window->end;
    while (*after == ' ' && splitter->separator != ' ')
        after++;
    Span inside = span_between(scan->at + 1, close ? close : window->end);
    if (is_runaway(splitter, inside, &has_break))
        return SCAN_NOT_QUOTED;
    if (after == window->end && !window_has_all(window)) {
        scan->is_within_quotes = has_break;
        return SCAN_NEEDS_MORE;
    }
    if (!close || !splitter->stops[(uint8_t)*after]) {
        if (quotes_are_doubtful(splitter) || (close && !has_break && !splitter->options->sure_quotes))
            return SCAN_NOT_QUOTED;
        return refuse_quote(close ? "is closed in the middle of a cell" : "is never closed", rest, error);
    }
    if (has_break && quotes_are_doubtful(splitter) && memchr(inside.text, '\t', inside.length))
        return refuse_quote("would join several rows into one cell; if that is meant, add --quotes double", rest,
                            error);
    scan->line_breaks += has_break ? count_line_breaks(inside) : 0;
    scan->has_quotes = true;
    scan->has_doubled_quotes |= doubled;
    scan->at = after;
    cell_set(cell, CELL_QUOTED, inside);
    return SCAN_DONE;
}

static bool grow_cells(Splitter *splitter, Error *error) {
    splitter->too_wide = splitter->count >= DATA_MAX_COLUMNS;
    if (splitter->too_wide)
        return FAIL(error, "the row has more than the limit of %d columns", DATA_MAX_COLUMNS);
    return RESERVE(splitter->cells, splitter->capacity, splitter->count + 2 * WINDOW_SLACK_BYTES, error);
}

typedef char Bytes16 __attribute__((vector_size(16)));

// One bit for each byte of a comparison's result.
static uint64_t pack_matches(Bytes16 matches) {
    const uint64_t lowest_bits = 0x0101010101010101, gather = 0x0102040810204080;
    uint64_t halves[2];
    memcpy(halves, &matches, sizeof halves);
    return (halves[0] & lowest_bits) * gather >> 56 | (halves[1] & lowest_bits) * gather >> 56 << 8;
}

// A short cut for the cells that end before the next quotation mark or line break; gives the start of the first other.
// Searching byte by byte mispredicts a branch for each cell, which is most of the time that a table of numbers takes.
static char *take_plain_cells(Splitter *splitter, char *start) {
    Cell *cell = splitter->cells + splitter->count, *last = splitter->cells + splitter->capacity - WINDOW_SLACK_BYTES;
    uint64_t others = 0;
    for (char *block = start; !others && cell < last; block += WINDOW_SLACK_BYTES) {
        uint64_t separators = 0;
        for (int at = 0; at < WINDOW_SLACK_BYTES && !others; at += sizeof(Bytes16)) {
            Bytes16 bytes;
            memcpy(&bytes, block + at, sizeof bytes);
            separators |= pack_matches((Bytes16)(bytes == splitter->separator)) << at;
            others = pack_matches((Bytes16)((bytes == '"') | (bytes == '\n') | (bytes == '\r'))) << at;
        }
        for (separators &= (others - 1) & ~others; separators; separators &= separators - 1) {
            char *stop = block + __builtin_ctzll(separators);
            cell_set(cell++, CELL_BARE, span_between(start, stop));
            start = stop + 1;
        }
    }
    splitter->count = cell - splitter->cells;
    return start;
}

// Leaves `scan->at` at the row's line break. The one after the window's end stops every loop.
static ScanOutcome scan_cells(Splitter *splitter, RowScan *scan, Error *error) {
    const char separator = splitter->separator;
    char *at = scan->at;
    for (splitter->count = 0;; at++) {
        if (splitter->count == splitter->capacity && !grow_cells(splitter, error))
            return SCAN_FAILED;
        if (separator != ' ' && *at != '"')
            at = take_plain_cells(splitter, at);
        const char *before_spaces = at;
        while (*at == ' ')
            at++;
        if (separator == ' ' && splitter->count > 0 && splitter->stops[(uint8_t)*at])
            break;
        Cell *cell = &splitter->cells[splitter->count++];
        ScanOutcome outcome = SCAN_NOT_QUOTED;
        if (*at == '"' && !splitter->options->no_quotes) {
            scan->at = at;
            outcome = scan_quoted(splitter, scan, cell, error);
            at = scan->at;
        }
        if (outcome == SCAN_NOT_QUOTED) {
            const char *start = separator == ' ' ? at : before_spaces;
            while (!splitter->stops[(uint8_t)*at])
                at++;
            cell_set(cell, CELL_BARE, span_between(start, at));
        } else if (outcome != SCAN_DONE) {
            return outcome;
        }
        if (*at == '\n' || *at == '\r')
            break;
    }
    scan->at = at;
    return SCAN_DONE;
}

static void undouble_quotes(Cell *cell) {
    char *put = (char *)cell->span.text;
    for (const char *at = put; at < span_end(cell->span); at += *at == '"' ? 2 : 1)
        *put++ = *at;
    cell->span.length = put - cell->span.text;
}

// Takes the line break at `at`, unless the window may end in the middle of it.
static bool take_line_break(Splitter *splitter, char *at) {
    Window *window = &splitter->window;
    if (window->end - at < 2 && !window_has_all(window))
        return false;
    bool is_crlf = window->end - at >= 2 && at[0] == '\r' && at[1] == '\n';
    window->at = MIN(at + (is_crlf ? 2 : 1), window->end);
    splitter->next_line++;
    return true;
}

static bool read_more(Splitter *splitter, Error *error) {
    splitter->too_long = !window_extend(&splitter->window, error);
    return !splitter->too_long;
}

static bool read_row(Splitter *splitter, Error *error) {
    splitter->place = (TablePlace){window_offset(&splitter->window), splitter->next_line};
    RowScan scan;
    for (;;) {
        scan = (RowScan){.at = splitter->window.at};
        ScanOutcome outcome = scan_cells(splitter, &scan, error);
        if (outcome == SCAN_DONE && take_line_break(splitter, scan.at))
            break;
        if (outcome != SCAN_FAILED && read_more(splitter, error))
            continue;
        if (scan.is_within_quotes)
            error_append(error, "; a quotation mark in it is never closed");
        return FAIL_WITHIN(error, "line %jd: ", splitter->place.line + scan.line_breaks);
    }
    splitter->next_line += scan.line_breaks;
    splitter->has_quotes = scan.has_quotes;
    for (int64_t i = 0; scan.has_doubled_quotes && i < splitter->count; i++)
        if (splitter->cells[i].kind == CELL_QUOTED)
            undouble_quotes(&splitter->cells[i]);
    return true;
}

// A table of one column has only "" to tell an empty cell from an empty line.
static bool row_is_blank(const Splitter *splitter) {
    const Cell *first = splitter->cells;
    if (splitter->fillers && first->kind == CELL_BARE &&
        (int64_t)strspn(first->span.text, splitter->fillers) == first->span.length)
        return true;
    for (int64_t i = 0; i < splitter->count; i++)
        if (!cell_is_blank(&splitter->cells[i]))
            return false;
    return splitter->separator != NO_SEPARATOR || splitter->cells[0].kind == CELL_BARE;
}

SplitOutcome splitter_next(Splitter *splitter, Error *error) {
    const Window *window = &splitter->window;
    for (splitter->blank_lines = 0; window->at < window->end || !window_has_all(window); splitter->blank_lines++) {
        if (!read_row(splitter, error))
            return SPLIT_FAILED;
        if (!row_is_blank(splitter))
            return SPLIT_ROW;
        if (splitter->count == splitter->kept_width) {
            if (splitter->kept_blank_rows++ == 0)
                splitter->first_kept_line = splitter->place.line;
            return SPLIT_ROW;
        }
    }
    return SPLIT_END;
}

bool splitter_skip_lines(Splitter *splitter, int64_t count, TablePlace *after, Error *error) {
    Window *window = &splitter->window;
    splitter_start(splitter, (TablePlace){0, 1}, NO_SEPARATOR);
    while (splitter->next_line <= count && (window->at < window->end || !window_has_all(window))) {
        char *at = window->at;
        while (!splitter->stops[(uint8_t)*at])
            at++;
        if (!take_line_break(splitter, at) && !read_more(splitter, error))
            return FAIL_WITHIN(error, "line %jd: ", splitter->next_line);
    }
    *after = (TablePlace){window_offset(window), splitter->next_line};
    return true;
}
