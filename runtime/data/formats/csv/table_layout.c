// The program knows the names of its inputs, so there is little to guess: the header is the line, and the separator
// the character, that give the most of those names. A table without a header needs --columns or NAME=FILE.
#include "runtime/data/formats/csv/table_layout.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/values/list.h"

#include <stdlib.h>

enum { SEARCHED_BYTES = 1 << 20, SAMPLED_ROWS = 20 };

// The likelier first.
static const char SEPARATORS[] = {'\t', ';', ',', '|', NO_SEPARATOR, ' ', '\0'};

typedef struct {
    Splitter *splitter;
    Records *records;
    const Source *source;
    TableLayout *layout;
    char separators[sizeof SEPARATORS]; // to try
    TablePlace top;
    Span *names;
    int64_t name_count, name_capacity;
    char *name_text; // for those that --columns gives as a range
} Search;

typedef struct {
    int64_t inputs; // that it names
    int64_t merit;
    char separator;
    TablePlace place;
    bool is_first;
} Header;

// NumPy writes its header as a comment.
static bool names_from_row(Search *search, Error *error) {
    const Splitter *splitter = search->splitter;
    if (!RESERVE(search->names, search->name_capacity, splitter->count, error))
        return false;
    search->name_count = 0;
    for (int64_t i = 0; i < splitter->count; i++) {
        Span name = span_trim(splitter->cells[i].span);
        bool is_comment = i == 0 && name.length > 0 && *name.text == '#';
        if (is_comment && name.length > 1)
            name = span_trim(span_between(name.text + 1, span_end(name)));
        else if (is_comment && splitter->separator == ' ')
            continue;
        search->names[search->name_count++] = name;
    }
    return true;
}

// A choice that is in doubt counts too, so that binding goes on to explain it.
static int64_t count_named_inputs(const Search *search) {
    const Source *source = search->source;
    int64_t count = 0;
    Error ignored;
    for (const Target *target = source->dataset->targets;
         target < source->dataset->targets + source->dataset->target_count; target++) {
        Selection selection = {0};
        if (source_offers(source, target))
            count +=
                !select_columns(target, search->names, search->name_count, &selection, &ignored) || selection.count > 0;
        free(selection.columns);
    }
    return count;
}

static bool reads_free_text(const Source *source) {
    const Dataset *dataset = source->dataset;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->reader && source_offers(source, target) && target->reader->code->takes_any_text)
            return true;
    return false;
}

// In lines of text, a sentence may well have the word "text" in it. That is likelier than a header split at spaces
// where the flags say that the file needs none.
static bool may_be_sentence(const Source *source, bool is_first, bool is_even) {
    if (source->options->separator)
        return false;
    if (source->options->columns && reads_free_text(source))
        return true;
    return source->named && source->named->reader && !(is_first && is_even);
}

// Among lines that name as many inputs, a header is as wide as the next line, and a sentence is not split at spaces.
static bool search_header(Search *search, char separator, Header *best, Error *error) {
    Splitter *splitter = search->splitter;
    splitter_start(splitter, search->top, separator);
    splitter->is_guessing = true;
    SplitOutcome outcome = splitter_next(splitter, error);
    for (int row = 0; outcome == SPLIT_ROW && row <= DATA_MAX_TITLE_LINES; row++) {
        if (!names_from_row(search, error))
            return false;
        int64_t width = search->name_count;
        Header header = {width > 1 || separator == NO_SEPARATOR ? count_named_inputs(search) : 0,
                         .separator = separator, .place = splitter->place, .is_first = row == 0};
        outcome = splitter_next(splitter, error);
        bool is_even = outcome != SPLIT_ROW || splitter->count == width;
        header.merit = 4 * header.inputs + 2 * is_even + (separator != ' ');
        bool is_sentence = separator == ' ' && may_be_sentence(search->source, header.is_first, is_even);
        if (header.inputs > 0 && header.merit > best->merit && !is_sentence)
            *best = header;
        if (splitter->place.offset - search->top.offset > SEARCHED_BYTES && row > 2)
            break;
    }
    return !splitter->too_long;
}

static int64_t count_numbers(const Splitter *splitter) {
    int64_t count = 0;
    for (int64_t i = 0; i < splitter->count; i++)
        count += is_number(span_trim(splitter->cells[i].span));
    return count;
}

// Lines above the header are a title, unless they look like rows: those are never dropped unasked.
static bool bind_header(Search *search, Header header, Error *error) {
    Splitter *splitter = search->splitter;
    splitter_start(splitter, header.place, header.separator);
    if (splitter_next(splitter, error) != SPLIT_ROW)
        return false;
    int64_t width = splitter->count;
    *search->layout = (TableLayout){.has_header = true, .quotes_header = splitter->has_quotes};
    splitter_start(splitter, search->top, header.separator);
    SplitOutcome outcome;
    while ((outcome = splitter_next(splitter, error)) == SPLIT_ROW && splitter->place.offset < header.place.offset)
        if (splitter->count == width && 2 * count_numbers(splitter) >= width)
            return FAIL(error,
                        "line %jd looks like data, but the header seems to be line %jd; if so, add "
                        "--skip-lines %jd, and if there is no header, name the columns with --columns",
                        splitter->place.line, header.place.line, header.place.line - 1);
    if (!header.is_first)
        note(search->source->dataset->request.notes, "note: %s: the header is line %jd; the lines above it are ignored",
             search->source->path, header.place.line);
    return outcome == SPLIT_ROW && names_from_row(search, error) &&
           records_bind(search->records, search->names, search->name_count, error);
}

static bool add_name(Search *search, Span name, Error *error) {
    if (!RESERVE(search->names, search->name_capacity, search->name_count + 1, error))
        return false;
    search->names[search->name_count++] = name;
    return true;
}

// Spells out ranges, so that "label,p1..p784" names 785 columns.
static bool names_from_flag(Search *search, Error *error) {
    size_t bytes = 0;
    FILE *spelled = open_memstream(&search->name_text, &bytes);
    if (!spelled)
        return FAIL_OUT_OF_MEMORY(error);
    Span list = span_of(search->source->options->columns);
    NumberedName first, last;
    for (Span item; span_next_item(&list, ',', &item);) {
        item = span_trim(item);
        if (!split_numbered_range(item, &first, &last) || last.number - first.number >= DATA_MAX_COLUMNS)
            fprintf(spelled, "%.*s,", (int)item.length, item.text);
        else
            for (int64_t number = first.number; number <= last.number; number++)
                fprintf(spelled, "%.*s%0*jd%s,", (int)first.stem.length, first.stem.text, first.digits, number,
                        span_end(item)[-1] == ']' ? "]" : "");
    }
    bool ok = fclose(spelled) == 0 || FAIL_OUT_OF_MEMORY(error);
    list = (Span){search->name_text, (int64_t)bytes - 1};
    search->name_count = 0;
    for (Span name; ok && span_next_item(&list, ',', &name);)
        ok = add_name(search, name, error);
    return ok;
}

// How many of the first rows, from the top on, have `width` cells.
static int count_even_rows(Search *search, char separator, int64_t width) {
    Splitter *splitter = search->splitter;
    Error ignored;
    int rows = 0;
    splitter_start(splitter, search->top, separator);
    splitter->is_guessing = search->source->options->separator != separator;
    while (rows < SAMPLED_ROWS && splitter_next(splitter, &ignored) == SPLIT_ROW &&
           (splitter->count == width || (splitter->count == width + 1 && cell_is_blank(&splitter->cells[width]))))
        rows++;
    return rows;
}

// The separator that gives as many cells as there are names, or 0. Sets `rival` if another does as well: "1;2,0".
static char separator_for_width(Search *search, char *rival) {
    char best = '\0';
    int most = 0;

    for (const char *separator = search->separators; *separator; separator++) {
        int rows = count_even_rows(search, *separator, search->name_count);
        if (rows > most) {
            best = *separator;
            most = rows;
            *rival = '\0';
        } else if (rows > 0 && rows == most && best != '\t' && *separator != ' ') {
            *rival = *separator;
        }
    }
    return best;
}

// Reads it with the first separator that splits it.
static SplitOutcome read_first_row(Search *search, Error *error) {
    SplitOutcome outcome = SPLIT_END;
    for (const char *separator = search->separators; *separator; separator++) {
        splitter_start(search->splitter, search->top, *separator);
        outcome = splitter_next(search->splitter, error);
        if (search->splitter->too_wide ||
            (outcome == SPLIT_ROW && (search->splitter->count > 1 || *separator == NO_SEPARATOR)))
            break;
    }
    if (outcome == SPLIT_END)
        error_format(error, "the file has no rows");
    return outcome;
}

// Whether the first line that is no comment starts as a number or a list does. If so, it becomes the top.
static bool skip_to_numbers(Search *search) {
    Splitter *splitter = search->splitter;
    Error ignored;
    splitter_start(splitter, search->top, NO_SEPARATOR);
    splitter->is_guessing = true;
    do
        if (splitter_next(splitter, &ignored) != SPLIT_ROW)
            return false;
    while (is_comment_line(splitter->cells[0].span));
    Span line = span_trim(splitter->cells[0].span);
    double value;
    if (!list_scan_number(line.text, span_end(line), '.', &value) && !(line.length > 0 && strchr("[({", *line.text)))
        return false;
    search->top = splitter->place;
    return true;
}

// For a file with one input and no header that names it: each line is one row. A first line without a number, above
// one with nothing else, is a header all the same.
static bool bind_whole_lines(Search *search, Span name, Error *error) {
    Splitter *splitter = search->splitter;
    TablePlace start = search->top;
    bool has_numbers = skip_to_numbers(search);
    if (read_first_row(search, error) != SPLIT_ROW)
        return false;
    int64_t cells = splitter->separator == splitter->options->decimal ? 1 : splitter->count;
    Span first = span_trim(splitter->cells[0].span);
    bool is_worded = count_numbers(splitter) == 0 && first.length > 0 && ascii_is_letter(*first.text);
    if (is_worded && splitter_next(splitter, error) == SPLIT_ROW && count_numbers(splitter) == splitter->count) {
        note(search->source->dataset->request.notes, "note: %s: its first line is taken for a header",
             search->source->path);
        start = splitter->place;
        has_numbers = search->layout->has_header = true;
    }
    splitter_start(splitter, start, NO_SEPARATOR);
    if (!records_bind(search->records, &name, 1, error))
        return false;
    const Target *target = records_target(search->records, 0);
    search->layout->has_comments = has_numbers && target && !target->reader && !target->labels;
    splitter->fillers = search->layout->has_comments ? ",;|\t " : NULL;
    return cells == 1 || !records_take_scalar(search->records) ||
           FAIL(error,
                "%s takes one value a row, but the first line has %jd cells; name them with --columns, or add "
                "--decimal , if a comma is the decimal mark",
                describe_span(name).text, cells);
}

static bool refuse_layout(Search *search, Error *error) {
    int64_t named = search->name_count;
    if (read_first_row(search, error) != SPLIT_ROW || !names_from_row(search, error))
        return false;
    if (search->source->options->columns)
        return FAIL(
            error, "--columns gives %jd names, but line %jd has %jd cells: %s; --skip-lines passes over a title", named,
            search->splitter->place.line, search->name_count, describe_names(search->names, search->name_count).text);
    if (records_bind(search->records, search->names, search->name_count, error))
        return true;
    error_append(error, "; for a table without a header, name the columns with --columns A,B,...");
    return false;
}

static bool find_layout(Search *search, Error *error) {
    const Source *source = search->source;
    if (!splitter_skip_lines(search->splitter, source->options->skip_lines, &search->top, error))
        return false;
    Header header = {0};
    for (const char *separator = search->separators; *separator; separator++)
        if (!search_header(search, *separator, &header, error))
            return false;
    if (source->options->columns) {
        if (!names_from_flag(search, error))
            return false;
        // One command may read tables with a header and without.
        int64_t inputs = count_named_inputs(search);
        if (header.inputs > 0 && header.inputs >= inputs && (header.is_first || header.inputs > 1))
            return bind_header(search, header, error);
        if (search->name_count == 1 && inputs > 0)
            return bind_whole_lines(search, search->names[0], error);
        char rival = '\0', separator = inputs > 0 || !source->named ? separator_for_width(search, &rival) : '\0';
        if (rival)
            return FAIL(error, "both '%c' and '%c' split it into %jd columns; choose one with --separator", separator,
                        rival, search->name_count);
        if (separator) {
            splitter_start(search->splitter, search->top, separator);
            return records_bind(search->records, search->names, search->name_count, error);
        }
    }
    if (header.inputs > 0)
        return bind_header(search, header, error);
    const Target *named = source->named;
    if (!named)
        return refuse_layout(search, error);
    const char *own_name = named->reader && named->reader->column_count == 1 ? named->reader->columns[0] : named->name;
    return bind_whole_lines(search, span_of(named->wanted_columns ? named->wanted_columns : own_name), error);
}

bool table_find_layout(Splitter *splitter, Records *records, TableLayout *layout, Error *error) {
    Search search = {splitter, records, records->source, layout,
                     .separators = {splitter->options->separator, NO_SEPARATOR}};
    if (!splitter->options->separator)
        memcpy(search.separators, SEPARATORS, sizeof SEPARATORS);
    bool ok = find_layout(&search, error);
    free(search.names);
    free(search.name_text);
    return ok;
}
