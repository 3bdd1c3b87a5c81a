#include "runtime/data/readers/plain_advice.h"

#include "runtime/data/values/instant_text.h"

// Such as 31/01/2024 and 1-31-24, which only a format can tell apart.
static bool resembles_date(Span text) {
    int groups = 0;
    for (int64_t i = 0; i < text.length && text.text[i] != ' '; i++) {
        bool follows_digit = i > 0 && ascii_is_digit(text.text[i - 1]);
        if (!ascii_is_digit(text.text[i]) && !(follows_digit && strchr("/-:", text.text[i])))
            return false;
        groups += ascii_is_digit(text.text[i]) && !follows_digit;
    }
    return groups == 3;
}

void advise_reader(const Binding *binding, const Cell *cell, Error *error) {
    const Target *target = binding->target;
    Description column = describe_span(span_trim(binding->records->names[binding->selection.columns[binding->item]]));
    Description room;
    Span text = {"", 0};
    Error ignored;
    if (binding->records->source->row_name || (!cell_is_missing(cell) && !cell_spell(cell, &room, &text, &ignored)))
        return;
    text = span_trim(text);
    bool is_missing = text.length == 0 || marks_missing_value(text);
    double number = 0;
    bool is_numeric = number_scan(text.text, span_end(text), '.', &number) == span_end(text);
    if (instant_from_iso(text, &(Instant){0}) || resembles_date(text))
        error_append(error,
                     "; an input declared with `= date_parts(%s, [\"weekday\", \"hour\"])` reads dates and times",
                     column.text);
    else if (is_missing && target->column.type == DLC_F32 && !target->labels)
        error_append(error, "; an input declared with `= numbers(%s)` fills in what is missing", column.text);
    else if (is_missing && !target->labels)
        error_append(error, "; an input declared with `= numbers(%s)` or `= category(%s, size = N)` may lack values",
                     column.text, column.text);
    else if (target->labels || (is_numeric ? number == floor(number) : !is_number(text)))
        error_append(error,
                     "; an input declared with `= category(%s, size = N)` or `= hashed(%s, buckets = N)` takes any "
                     "value, or none",
                     column.text, column.text);
}
