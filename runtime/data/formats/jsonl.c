// JSON objects, one for each row: on lines of their own, spread over lines, or in one array.
//
// An object is checked and split into its members here. Numbers and lists stay as text, which readers convert
// straight into the input's type, so no tree is built. NaN and Infinity are allowed, since Python writes them.
#include "common/bytes/bytes.h"
#include "common/bytes/unicode.h"
#include "common/bytes/window.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/loading/records.h"

#include <utf8proc.h>

typedef struct {
    Window window;
    Records records;
    NamedCells row;
    int64_t line;
    Error *error;

    // An attempt at an object, which starts again if it fails at the window's end.
    char *at;
    int64_t line_breaks;
    bool has_escapes;
} JsonReader;

// The longest token that the window's end could cut into something wrong: "-Infinity", or an escape.
enum { LONGEST_TOKEN = 9 };

static void skip_spaces(JsonReader *reader) {
    for (; reader->at < reader->window.end && ascii_is_space(*reader->at); reader->at++)
        reader->line_breaks += *reader->at == '\n' || (*reader->at == '\r' && reader->at[1] != '\n');
}

static bool refuse(const JsonReader *reader, const char *expected) {
    const char *end = reader->window.end, *line_end = memchr(reader->at, '\n', end + 1 - reader->at);
    if (reader->at == end)
        return FAIL(reader->error, "the file ends where %s is expected", expected);
    return FAIL(reader->error, "it is not valid JSON: %s is expected at %s", expected,
                line_end == reader->at ? "the line's end" : describe_span(span_between(reader->at, line_end)).text);
}

static bool take(JsonReader *reader, char wanted) {
    skip_spaces(reader);
    bool found = *reader->at == wanted;
    reader->at += found;
    return found;
}

// Gives -1 unless four hexadecimal digits follow.
static int32_t read_hex(const char *at) {
    int32_t code = 0;
    for (int i = 0; i < 4; i++) {
        char lower = (char)(at[i] | 0x20);
        if (!ascii_is_digit(at[i]) && (lower < 'a' || lower > 'f'))
            return -1;
        code = code * 16 + (ascii_is_digit(at[i]) ? at[i] - '0' : lower - 'a' + 10);
    }
    return code;
}

// Gives 0 for a letter that may not follow a backslash.
static char escaped_character(char letter) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *found = memchr(letters, letter, sizeof letters - 1);
    return found ? meanings[found - letters] : '\0';
}

// The opening mark has been taken.
static bool scan_string(JsonReader *reader, Span *string) {
    const char *start = reader->at;
    for (; *reader->at != '"'; reader->at++) {
        if (*reader->at == '\n' || *reader->at == '\r')
            return refuse(reader, "the end of a string");
        if (*reader->at != '\\')
            continue;
        if (reader->at[1] == 'u' ? read_hex(reader->at + 2) < 0 : !escaped_character(reader->at[1]))
            return refuse(reader, "an escape such as \\n or \\u00e9");
        reader->has_escapes = true;
        reader->at++;
    }
    *string = span_between(start, reader->at++);
    return true;
}

// Decodes in place, which never lengthens the text. Half a surrogate pair becomes the replacement character.
static void decode_escapes(Span *string) {
    char *put = (char *)string->text;
    for (const char *at = put, *end = span_end(*string); at < end;) {
        if (*at != '\\' || at[1] != 'u') {
            bool is_escape = *at == '\\';
            *put++ = is_escape ? escaped_character(at[1]) : *at;
            at += 1 + is_escape;
            continue;
        }
        int32_t code = read_hex(at + 2);
        at += 6;
        int32_t low = end - at >= 6 && at[0] == '\\' && at[1] == 'u' ? read_hex(at + 2) : 0;
        if (is_high_surrogate(code) && is_low_surrogate(low)) {
            code = join_surrogates(code, low);
            at += 6;
        }
        put += utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : REPLACEMENT_CHARACTER, (uint8_t *)put);
    }
    string->length = put - string->text;
}

static bool is_token_character(char c) {
    return ascii_is_digit(c) || ascii_is_letter(c) || c == '.' || c == '-' || c == '+';
}

// A token that starts as a number does is checked when an input reads it.
static bool scan_token(JsonReader *reader, Cell *cell) {
    char *start = reader->at;
    while (is_token_character(*reader->at))
        reader->at++;
    cell_set(cell, CELL_JSON, span_between(start, reader->at));
    double ignored;
    if (ascii_is_digit(start[*start == '-']) || number_from_word(cell->span, &ignored))
        return true;
    cell->kind = CELL_NULL;
    if (span_is(cell->span, "null"))
        return true;
    reader->at = start;
    return refuse(reader, "a value");
}

static bool scan_value(JsonReader *reader, int depth, Cell *cell);

// The opening brace has been taken. The members of the outermost object are the row.
static bool scan_object(JsonReader *reader, int depth) {
    if (take(reader, '}'))
        return true;
    do {
        Span name;
        Cell cell;
        if (!take(reader, '"'))
            return refuse(reader, "a name in double quotes");
        if (!scan_string(reader, &name) || !(take(reader, ':') || refuse(reader, "':'")) ||
            !scan_value(reader, depth, &cell) ||
            (depth == 1 && !named_cells_add(&reader->row, name, cell, reader->error)))
            return false;
    } while (take(reader, ','));
    return take(reader, '}') || refuse(reader, "',' or '}'");
}

static bool scan_array(JsonReader *reader, int depth) {
    Cell ignored;
    if (take(reader, ']'))
        return true;
    do
        if (!scan_value(reader, depth, &ignored))
            return false;
    while (take(reader, ','));
    return take(reader, ']') || refuse(reader, "',' or ']'");
}

// `depth` counts the objects and arrays around the value.
static bool scan_value(JsonReader *reader, int depth, Cell *cell) {
    if (take(reader, '"')) {
        cell->kind = CELL_STRING;
        return scan_string(reader, &cell->span);
    }
    const char *start = reader->at;
    if (*start != '[' && *start != '{')
        return scan_token(reader, cell);
    if (depth == DATA_MAX_NESTING)
        return FAIL(reader->error, "values are nested deeper than the limit of %d", DATA_MAX_NESTING);
    reader->at++;
    bool ok = *start == '[' ? scan_array(reader, depth + 1) : scan_object(reader, depth + 1);
    cell_set(cell, CELL_JSON, span_between(start, reader->at));
    return ok;
}

static void restart(JsonReader *reader) {
    reader->at = reader->window.at;
    reader->line_breaks = reader->row.count = 0;
    reader->has_escapes = false;
}

static void consume(JsonReader *reader) {
    reader->window.at = reader->at;
    reader->line += reader->line_breaks;
    restart(reader);
}

static bool read_more(JsonReader *reader) {
    bool ok = window_extend(&reader->window, reader->error);
    restart(reader);
    return ok;
}

// Goes on to the next character that is not a space, or to the file's end.
static bool find_next(JsonReader *reader) {
    for (;;) {
        skip_spaces(reader);
        consume(reader);
        if (reader->at < reader->window.end || window_has_all(&reader->window))
            return true;
        if (!read_more(reader))
            return false;
    }
}

static bool name_line(const JsonReader *reader) {
    return FAIL_WITHIN(reader->error, "line %jd, row %jd: ", reader->line + reader->line_breaks,
                       reader->records.rows + 1);
}

static bool refuse_on_line(const JsonReader *reader, const char *expected) {
    refuse(reader, expected);
    return name_line(reader);
}

static void suggest_records(const JsonReader *reader) {
    error_append(reader->error, "; each row must be an object of its own, so a table that is saved by columns or "
                                "inside an object must be saved again, in pandas with to_json(orient=\"records\")");
}

// Whether the object just scanned is all that the file has, and seems to hold a table: all of its members are lists or
// objects, or one is a list of objects.
static bool holds_whole_table(JsonReader *reader) {
    const Target *first = records_target(&reader->records, 0);
    if (first && first->reader && (first->has_conversations || first->reader->tokens.has_words))
        return false; // such lists are what a row should have
    bool all_nested = true, has_objects = false;
    for (const Cell *cell = reader->row.cells; cell < reader->row.cells + reader->row.count; cell++) {
        bool is_nested = cell->kind == CELL_JSON && (*cell->span.text == '[' || *cell->span.text == '{');
        all_nested &= is_nested;
        has_objects |= is_nested && memchr(cell->span.text, '{', cell->span.length);
    }
    skip_spaces(reader);
    return reader->records.rows == 0 && reader->at == reader->window.end && (all_nested || has_objects);
}

static bool scan_row(JsonReader *reader) {
    if (take(reader, '{'))
        return scan_object(reader, 1);
    if (*reader->at != '[')
        return refuse(reader, "an object in { }");
    error_format(reader->error, "it is a list, whose values have no names");
    suggest_records(reader);
    return false;
}

// Fetches more of the file for as long as a fault may only be the window's end.
static bool scan_whole_row(JsonReader *reader) {
    while (!scan_row(reader)) {
        if (reader->window.end - reader->at > LONGEST_TOKEN || window_has_all(&reader->window))
            return name_line(reader);
        if (!read_more(reader)) {
            if (reader->records.rows == 0)
                suggest_records(reader);
            return name_line(reader);
        }
    }
    return true;
}

static bool read_object(JsonReader *reader) {
    if (!scan_whole_row(reader))
        return false;
    NamedCells *row = &reader->row;
    for (int64_t i = 0; reader->has_escapes && i < row->count; i++) {
        decode_escapes(&row->names[i]);
        if (row->cells[i].kind == CELL_STRING)
            decode_escapes(&row->cells[i].span);
    }
    if (!records_add_named(&reader->records, row, reader->line, reader->error)) {
        if (holds_whole_table(reader))
            suggest_records(reader);
        return false;
    }
    consume(reader);
    return find_next(reader);
}

static bool read_array(JsonReader *reader) {
    if (!find_next(reader))
        return false;
    for (bool more = *reader->at != ']'; more;) {
        if (!read_object(reader))
            return false;
        if ((more = take(reader, ',')) && !find_next(reader))
            return false;
    }
    if (!take(reader, ']'))
        return refuse_on_line(reader, "',' or ']'");
    return find_next(reader) && (reader->at == reader->window.end || refuse_on_line(reader, "the end"));
}

static bool read_objects(JsonReader *reader) {
    window_seek(&reader->window, 0);
    reader->line = 1;
    restart(reader);
    if (!find_next(reader))
        return false;
    if (take(reader, '['))
        return read_array(reader);
    while (reader->at < reader->window.end && !records_have_seen_enough(&reader->records))
        if (!read_object(reader))
            return false;
    return true;
}

bool jsonl_load(Source *source, Error *error) {
    JsonReader reader = {.records = {source, .style = {'.', .no_grouping = true}}, .error = error};
    bool ok = window_open(&reader.window, source->bytes, error) && read_objects(&reader) &&
              (!records_start_again(&reader.records) || read_objects(&reader)) &&
              records_finish(&reader.records, error) &&
              (reader.records.rows > 0 || FAIL(error, "the file has no rows"));
    window_close(&reader.window);
    records_close(&reader.records);
    named_cells_free(&reader.row);
    return ok;
}
