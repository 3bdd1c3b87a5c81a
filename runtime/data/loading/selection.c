#include "runtime/data/loading/selection.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/loading/reader.h"

#include <stdlib.h>

enum { MAX_NUMBER_DIGITS = 9 };

static char fold_character(char c) {
    if (c == ' ' || c == '-')
        return '_';
    return ascii_is_letter(c) ? (char)(c | 0x20) : c;
}

bool names_match(Span a, Span b) {
    if (a.length != b.length)
        return false;
    for (int64_t i = 0; i < a.length; i++)
        if (fold_character(a.text[i]) != fold_character(b.text[i]))
            return false;
    return true;
}

static bool split_numbered(Span name, NumberedName *numbered) {
    int64_t end = name.length - (name.length > 0 && name.text[name.length - 1] == ']'), start = end;
    while (start > 0 && ascii_is_digit(name.text[start - 1]))
        start--;
    if (start == end || end - start > MAX_NUMBER_DIGITS)
        return false;
    *numbered = (NumberedName){{name.text, start}, 0, (int)(end - start)};
    for (int64_t i = start; i < end; i++)
        numbered->number = numbered->number * 10 + (name.text[i] - '0');
    return true;
}

static bool split_range(Span text, Span *first, Span *last) {
    const char *dots = memmem(text.text, text.length, "..", 2);
    *first = dots ? span_trim(span_between(text.text, dots)) : text;
    *last = dots ? span_trim(span_between(dots + 2, span_end(text))) : text;
    return dots != NULL;
}

bool split_numbered_range(Span text, NumberedName *first, NumberedName *last) {
    Span from, to;
    return split_range(text, &from, &to) && split_numbered(from, first) && split_numbered(to, last) &&
           names_match(first->stem, last->stem) && first->number <= last->number;
}

// An exact match wins over loose ones. Gives -1 in `index` if there is neither.
static bool find_name(Span name, const Span *names, int64_t count, int64_t *index, Error *error) {
    *index = -1;
    for (int loose = 0; loose < 2 && *index < 0; loose++)
        for (int64_t i = 0; i < count; i++) {
            if (!(loose ? names_match(name, names[i]) : span_equal(name, names[i])))
                continue;
            if (*index >= 0)
                return FAIL(error, "columns %jd and %jd are both called %s", *index + 1, i + 1,
                            describe_span(name).text);
            *index = i;
        }
    return true;
}

static bool add_column(Selection *selection, int64_t column, Error *error) {
    if (!RESERVE(selection->columns, selection->capacity, selection->count + 1, error))
        return false;
    selection->columns[selection->count++] = column;
    return true;
}

// Adds the columns in the order of their numbers, wherever they stand.
static bool add_run(NumberedName first, int64_t length, const Span *names, int64_t count, Selection *selection,
                    Error *error) {
    int64_t start = selection->count;
    if (length > count)
        return FAIL(error, "%jd columns are asked for, but there are %jd", length, count);
    for (int64_t i = 0; i < length; i++)
        if (!add_column(selection, -1, error))
            return false;
    NumberedName name;
    for (int64_t i = 0; i < count; i++) {
        if (!split_numbered(names[i], &name) || !names_match(name.stem, first.stem) || name.number < first.number ||
            name.number - first.number >= length)
            continue;
        int64_t *place = &selection->columns[start + name.number - first.number];
        if (*place >= 0)
            return FAIL(error, "columns %jd and %jd are both called %s", *place + 1, i + 1,
                        describe_span(names[i]).text);
        *place = i;
    }
    for (int64_t i = 0; i < length; i++)
        if (selection->columns[start + i] < 0)
            return FAIL(error, "the run of columns %s lacks number %jd", describe_span(first.stem).text,
                        first.number + i);
    return true;
}

// Adds a name, a numbered range, or the columns from one name to another. Sets `missing` to a name that is not there.
static bool add_item(Span item, const Span *names, int64_t count, Selection *selection, Span *missing, Error *error) {
    Span from = item, to = item;
    int64_t first = -1, last = -1;
    if (!find_name(item, names, count, &first, error))
        return false;
    if (first < 0)
        split_range(item, &from, &to);
    if (!find_name(from, names, count, &first, error) || !find_name(to, names, count, &last, error))
        return false;
    if (first < 0 || last < 0) {
        *missing = first < 0 ? from : to;
        return (first < 0 && last < 0) || FAIL(error, "there is no column %s", describe_span(*missing).text);
    }
    NumberedName low, high;
    if (first != last && split_numbered_range(item, &low, &high))
        return add_run(low, high.number - low.number + 1, names, count, selection, error);
    if (first > last)
        return FAIL(error, "column %s stands after %s", describe_span(from).text, describe_span(to).text);
    for (int64_t column = first; column <= last; column++)
        if (!add_column(selection, column, error))
            return false;
    return true;
}

static bool select_listed(const Target *target, const Span *names, int64_t count, Selection *selection, Error *error) {
    Span list = span_of(target->wanted_columns), missing = {0};
    for (Span item; span_next_item(&list, ',', &item);)
        if (!add_item(span_trim(item), names, count, selection, &missing, error))
            return false;
    return !missing.text || selection->count == 0 || FAIL(error, "there is no column %s", describe_span(missing).text);
}

// Whether pixel_ or pixel begins the names of the columns of `pixel` or `pixels`.
static bool stem_names_input(Span stem, Span input) {
    stem.length -= stem.length > 0 && strchr("_.- [", stem.text[stem.length - 1]);
    bool plural = input.length > 1 && input.text[input.length - 1] == 's';
    return names_match(stem, input) || (plural && names_match(stem, (Span){input.text, input.length - 1}));
}

static bool select_run(const Target *target, const Span *names, int64_t count, Selection *selection, Error *error) {
    NumberedName lowest = {.number = INT64_MAX}, name;
    int64_t length = 0;
    for (int64_t i = 0; i < count; i++)
        if (split_numbered(names[i], &name) && stem_names_input(name.stem, span_of(target->name))) {
            lowest = name.number < lowest.number ? name : lowest;
            length++;
        }
    return add_run(lowest, length, names, count, selection, error);
}

static bool select_for_reader(const Target *target, const Span *names, int64_t count, Selection *selection,
                              Error *error) {
    const char *const *wanted = target->reader->columns;
    int64_t texts = target->reader->column_count;
    const Reader *reader = target->reader->code;
    Span missing = {0};
    if (target->wanted_columns && !select_listed(target, names, count, selection, error))
        return false;
    if (!target->wanted_columns && target->reader->tokens.messages &&
        !add_item(span_of(target->reader->tokens.messages), names, count, selection, &missing, error))
        return false;
    if (!target->wanted_columns && reader->alias[0] && strcmp(wanted[0], reader->alias[0]) == 0 &&
        !add_item(span_of(reader->alias[1]), names, count, selection, &missing, error))
        return false;
    for (int64_t i = selection->count; !target->wanted_columns && i < texts; i++)
        if (!add_item(span_of(wanted[i]), names, count, selection, &missing, error))
            return false;
    selection->for_reader = selection->count > 0;
    if (selection->count == 0 || selection->count == texts)
        return true;
    return missing.text
               ? FAIL(error, "there is no column %s", describe_span(missing).text)
               : FAIL(error, "it is made from %jd columns of %s, not %jd", texts, reader->material, selection->count);
}

// A run of any length would fit a ragged input, and columns id1 and id2 are not the tokens of a text that is missing.
static bool may_find_run(const Target *target) {
    return !target_is_scalar(target) && !(target->reader && target->column.ragged);
}

bool select_columns(const Target *target, const Span *names, int64_t count, Selection *selection, Error *error) {
    if (target->reader && !select_for_reader(target, names, count, selection, error))
        return FAIL_WITHIN(error, "input %s: ", target->name);
    if (selection->for_reader || !target->plain_reader)
        return true;
    int64_t index = -1;
    bool ok = target->wanted_columns ? select_listed(target, names, count, selection, error)
                                     : find_name(span_of(target->name), names, count, &index, error);
    if (ok && index >= 0)
        ok = add_column(selection, index, error);
    else if (ok && !target->wanted_columns && may_find_run(target))
        ok = select_run(target, names, count, selection, error);
    if (ok && selection->count > 1 && !target->tensor)
        ok = FAIL(error, "an id is one column");
    if (ok && selection->count > 1 && !target->column.ragged && selection->count != target->column.row_elements)
        ok = FAIL(error, "%s takes %jd values a row, but there are %jd columns, from %s to %s",
                  describe_rows(target->tensor).text, target->column.row_elements, selection->count,
                  describe_span(names[selection->columns[0]]).text,
                  describe_span(names[selection->columns[selection->count - 1]]).text);
    return ok || FAIL_WITHIN(error, "input %s: ", target->name);
}

bool select_array(const Source *source, const Target *target, const Span *names, int64_t count, int64_t *index,
                  Error *error) {
    *index = -1;
    if (target->wanted_columns && !find_name(span_of(target->wanted_columns), names, count, index, error))
        return false;
    // One --input can serve a table to train on, beside arrays to validate on, unless it names a single array.
    bool by_own_name =
        !target->wanted_columns || strstr(target->wanted_columns, "..") || strchr(target->wanted_columns, ',');
    if (*index < 0 && by_own_name && !find_name(span_of(target->name), names, count, index, error))
        return false;
    if (*index < 0 && source->named == target && count == 1)
        *index = 0;
    return true;
}

Description describe_names(const Span *names, int64_t count) {
    Description shown = {""};
    int64_t i = 0, used = 0;
    for (; i < count && used < (int64_t)sizeof shown.text / 2; i++)
        used += snprintf(shown.text + used, sizeof shown.text - used, "%s%.70s", i ? ", " : "",
                         describe_span(names[i]).text);
    if (i < count)
        snprintf(shown.text + used, sizeof shown.text - used, " and %jd more", count - i);
    return shown;
}

// The start of a run of exactly `length` neighbours that count up, or -1.
static int64_t find_run_of(int64_t length, const Span *names, int64_t count) {
    NumberedName name, next;
    for (int64_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && split_numbered(names[end - 1], &name) && split_numbered(names[end], &next) &&
               names_match(name.stem, next.stem) && next.number == name.number + 1)
            end++;
        if (end - start == length)
            return start;
    }
    return -1;
}

void hint_columns(const Source *source, Target *target, const Span *names, int64_t count) {
    int64_t length = target->column.row_elements;
    int64_t run = target_is_scalar(target) || target->column.ragged || !target->plain_reader
                      ? -1
                      : find_run_of(length, names, count);
    char *hint = target->hint.text;
    if (run >= 0) {
        target->hint_is_flag = true;
        Description first = describe_span(names[run]), last = describe_span(names[run + length - 1]);
        snprintf(hint, sizeof target->hint.text, "a run of columns has the right length: add --input %.40s=%.*s..%.*s",
                 target->name, (int)strlen(first.text) - 2, first.text + 1, (int)strlen(last.text) - 2, last.text + 1);
    } else if (!*hint) {
        snprintf(hint, sizeof target->hint.text, "%.40s has %.150s", basename(source->path),
                 describe_names(names, count).text);
    }
}
