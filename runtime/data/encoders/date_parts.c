// date_parts(...): the month, the weekday, the hour and so on, numbered as pandas numbers them.
#include "common/macros.h"
#include "runtime/data/encoders/encoder.h"
#include "runtime/data/values/instant_text.h"

enum { MISSING_TIME = -1 }; // in place of the nanoseconds

// Those of a date come first.
typedef enum { YEAR, QUARTER, MONTH, WEEK, DAY, WEEKDAY, DAY_OF_YEAR, DAYS, HOUR, MINUTE, SECOND } Part;

static const char *const part_names[] = {"year",        "quarter", "month", "week",   "day",   "weekday",
                                         "day_of_year", "days",    "hour",  "minute", "second"};

typedef struct {
    bool needs_date;
    Part parts[];
} DateParts;

static bool open_parts(Encoding *encoding, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    DateParts *wanted = encoding->state = allocate(1, sizeof *wanted + settings->column_values * sizeof(Part), error);
    if (!wanted)
        return false;
    encoding->needs_values = settings->fill_rule == DLC_FILL_NONE;
    Part *part = wanted->parts;
    for (Span rest = span_of(settings->parts), name; span_next_item(&rest, '\n', &name); part++) {
        while (*part < SECOND && !span_equal(name, span_of(part_names[*part])))
            ++*part;
        wanted->needs_date |= *part < HOUR;
    }
    return true;
}

static bool advise(const DlcEncoding *settings, Span key, Error *error) {
    if (!settings->time_format && is_number(key))
        error_append(error, "; if it counts from 1970, give date_parts(...) a unit, such as unit = \"ms\"");
    else if (!settings->time_format)
        error_append(error, "; give date_parts(...) its format, such as format = \"%%d/%%m/%%Y %%H:%%M\"");
    return false;
}

static bool take_time(Encoding *encoding, int64_t column, const Cell *cell, void *raw, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    Instant *instant = raw;
    *instant = (Instant){.nanoseconds = MISSING_TIME};
    bool has_date = true;
    bool is_read =
        cell_instant(cell, (TimeStyle){settings->time_format, settings->units_per_second}, instant, &has_date, error);
    if (!is_read || encoding->na_count > 0) {
        if (!encoding_take_key(encoding, column, cell, error))
            return false;
        if (encoding->key.text.length == 0) {
            *instant = (Instant){.nanoseconds = MISSING_TIME};
            return !encoding->needs_values ||
                   FAIL(error, "the value is missing; give date_parts(...) a number for its parts, as in missing = 0");
        }
        if (!is_read)
            return advise(settings, encoding->key.text, error);
    }
    if (!has_date && ((const DateParts *)encoding->state)->needs_date)
        return FAIL(error, "it is a time of day, without a date");
    return (instant->seconds >= days_from_civil(1, 1, 1) * SECONDS_PER_DAY &&
            instant->seconds < days_from_civil(10000, 1, 1) * SECONDS_PER_DAY) ||
           FAIL(error, "it lies outside the years 1 to 9999%s", settings->units_per_second ? "; check the unit" : "");
}

// A week belongs to the year that has its Thursday.
static int iso_week(Instant instant, const CivilTime *time) {
    const int thursday = 3;
    instant.seconds += (int64_t)(thursday - time->weekday) * SECONDS_PER_DAY;
    return (instant_to_civil(instant).day_of_year - 1) / 7 + 1;
}

static int64_t find_part(Instant instant, const CivilTime *time, Part part) {
    switch (part) {
    case YEAR: return time->year;
    case QUARTER: return (time->month + 2) / 3;
    case MONTH: return time->month;
    case WEEK: return iso_week(instant, time);
    case DAY: return time->day;
    case WEEKDAY: return time->weekday;
    case DAY_OF_YEAR: return time->day_of_year;
    case DAYS: return days_from_civil(time->year, time->month, time->day);
    case HOUR: return time->hour;
    case MINUTE: return time->minute;
    case SECOND: break;
    }
    return time->second;
}

static bool encode_parts(Encoding *encoding, UNUSED int64_t column, const void *raw, void *values,
                         UNUSED Error *error) {
    const DateParts *wanted = encoding->state;
    const Instant *instant = raw;
    bool is_missing = !instant || instant->nanoseconds == MISSING_TIME;
    CivilTime time = is_missing ? (CivilTime){0} : instant_to_civil(*instant);
    for (int64_t i = 0; i < encoding->settings->column_values; i++)
        dlc_store(encoding->input->type, values, i,
                  is_missing ? encoding->settings->fill : (double)find_part(*instant, &time, wanted->parts[i]));
    return true;
}

static void tell_of_gaps(const Encoding *encoding, int64_t column, int64_t rows, FILE *notes) {
    if (encoding->counts[column].missing)
        note(notes, "note: %s: %s is missing in %jd of %jd rows, whose parts get %g", encoding->input->name,
             encoding_column_name(encoding, column).text, encoding->counts[column].missing, rows,
             encoding->settings->fill);
}

const Encoder dlc_date_parts_encoder = {sizeof(Instant), take_time, encode_parts, open_parts, .tell = tell_of_gaps};
