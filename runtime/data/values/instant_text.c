#include "runtime/data/values/instant_text.h"

#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <time.h>

enum { MAX_TIME_BYTES = 128 };

static bool take_one_of(Span *rest, const char *characters) {
    if (rest->length == 0 || !*rest->text || !strchr(characters, *rest->text))
        return false;
    *rest = span_from(*rest, 1);
    return true;
}

static bool take_digits(Span *rest, int fewest, int most, int *number) {
    int count = 0;
    for (*number = 0; count < most && count < rest->length && ascii_is_digit(rest->text[count]); count++)
        *number = *number * 10 + (rest->text[count] - '0');
    *rest = span_from(*rest, count);
    return count >= fewest;
}

static int32_t take_nanoseconds(Span *rest) {
    int32_t nanoseconds = 0;
    for (int digit, place = NANOSECONDS_PER_SECOND / 10; take_digits(rest, 1, 1, &digit); place /= 10)
        nanoseconds += digit * place;
    return nanoseconds;
}

static bool add_date(int year, int month, int day, Instant *instant) {
    if (month < 1 || month > 12 || day < 1)
        return false;
    int64_t days = days_from_civil(year, month, day);
    instant->seconds += days * SECONDS_PER_DAY;
    return days < days_from_civil(year + month / 12, month % 12 + 1, 1);
}

static bool take_date(Span *rest, Instant *instant) {
    int year, month, day;
    return take_digits(rest, 4, 4, &year) && take_one_of(rest, "-/") && take_digits(rest, 1, 2, &month) &&
           take_one_of(rest, "-/") && take_digits(rest, 1, 2, &day) && add_date(year, month, day, instant);
}

static bool take_zone(Span *rest, Instant *instant) {
    static const char *const universal[] = {"", "z", "utc", "gmt", NULL};
    *rest = span_trim(*rest);
    if (span_is_one_of(*rest, universal))
        return true;
    int sign = *rest->text == '-' ? -1 : 1, hours, minutes = 0;
    if (!take_one_of(rest, "+-") || !take_digits(rest, 2, 2, &hours))
        return false;
    if ((take_one_of(rest, ":") || rest->length > 0) && !take_digits(rest, 2, 2, &minutes))
        return false;
    instant->seconds -= sign * (hours * 60 + minutes) * 60;
    return rest->length == 0 && hours < 24 && minutes < 60;
}

static bool read_clock(Span rest, Instant *instant) {
    int hour, minute, second = 0;
    if (!take_digits(&rest, 1, 2, &hour) || !take_one_of(&rest, ":") || !take_digits(&rest, 2, 2, &minute))
        return false;
    if (take_one_of(&rest, ":")) {
        if (!take_digits(&rest, 2, 2, &second))
            return false;
        instant->nanoseconds = take_one_of(&rest, ".,") ? take_nanoseconds(&rest) : 0;
    }
    instant->seconds += (hour * 60 + minute) * 60 + second;
    return hour < 24 && minute < 60 && second < 60 && take_zone(&rest, instant);
}

bool instant_from_iso(Span text, Instant *instant) {
    *instant = (Instant){0};
    return take_date(&text, instant) && (text.length == 0 || (take_one_of(&text, "Tt ") && read_clock(text, instant)));
}

// strptime lacks %f, so it gets the parts of the format on either side of that.
static bool read_formatted(Span text, const char *format, Instant *instant, bool *has_date) {
    char whole[MAX_TIME_BYTES], before[MAX_TIME_BYTES];
    const char *fraction = strstr(format, "%f");
    if (text.length >= MAX_TIME_BYTES || memchr(text.text, '\0', text.length))
        return false;
    snprintf(whole, sizeof whole, "%.*s", (int)text.length, text.text);
    snprintf(before, sizeof before, "%.*s", (int)(fraction ? fraction - format : MAX_TIME_BYTES - 1), format);
    struct tm time = {.tm_year = INT32_MIN, .tm_mday = 1};
    *instant = (Instant){0};
    const char *end = strptime(whole, before, &time);
    if (end && fraction) {
        Span rest = span_of(end);
        instant->nanoseconds = take_nanoseconds(&rest);
        end = strptime(rest.text, fraction + strlen("%f"), &time);
    }
    if (!end || *end)
        return false;
    instant->seconds = (time.tm_hour * 60 + time.tm_min) * 60 + time.tm_sec - time.tm_gmtoff;
    *has_date = time.tm_year != INT32_MIN;
    return !*has_date || add_date(time.tm_year + 1900, time.tm_mon + 1, time.tm_mday, instant);
}

// Whole numbers are read as such, since a double cannot hold a count of nanoseconds.
static bool read_count(Span text, int64_t per_second, Instant *instant) {
    double value;
    if (text.length >= MAX_TIME_BYTES || number_scan(text.text, span_end(text), '.', &value) != span_end(text) ||
        fabs(value) >= 0x1p63)
        return false;
    char digits[MAX_TIME_BYTES], *end = NULL;
    snprintf(digits, sizeof digits, "%.*s", (int)text.length, text.text);
    int64_t whole = strtoll(digits, &end, 10);
    value = number_exact(text, value);
    *instant = instant_of_units(*end ? (int64_t)floor(value) : whole, per_second);
    double unit = (double)NANOSECONDS_PER_SECOND / (double)per_second;
    if (*end)
        instant->nanoseconds += (int32_t)fmin((value - floor(value)) * unit, unit - 1);
    return true;
}

bool cell_instant(const Cell *cell, TimeStyle style, Instant *instant, bool *has_date, Error *error) {
    *has_date = true;
    if (cell->kind == CELL_TIME) {
        *instant = cell->time;
        return true;
    }
    Description room;
    Span text;
    if (!cell_spell(cell, &room, &text, error))
        return false;
    text = span_trim(text);
    if (style.format && read_formatted(text, style.format, instant, has_date))
        return true;
    *has_date = true;
    if (instant_from_iso(text, instant) ||
        (style.units_per_second && read_count(text, style.units_per_second, instant)))
        return true;
    *instant = (Instant){0};
    *has_date = false;
    if (read_clock(text, instant))
        return true;
    if (text.length == 0)
        return FAIL(error, "the value is missing");
    if (style.format)
        return FAIL(error, "%s is not a date or a time of the format \"%s\"", describe_span(text).text, style.format);
    return FAIL(error, "%s is not a date or a time like 2024-01-31 09:30:00", describe_span(text).text);
}
