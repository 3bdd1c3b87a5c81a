// Dates and times, in the Gregorian calendar.
#pragma once

#include "common/bytes/span.h"

enum { SECONDS_PER_DAY = 24 * 60 * 60, NANOSECONDS_PER_SECOND = 1000000000 };

// Counted from 1970-01-01 00:00:00, in UTC if the time has a zone, and otherwise on its own clock.
typedef struct {
    int64_t seconds;
    int32_t nanoseconds; // never negative
} Instant;

// From a count of units, of which a second has `per_second`: 1, 1000, a million or a billion.
Instant instant_of_units(int64_t count, int64_t per_second);

typedef struct {
    int64_t year;
    int month, day; // from 1
    int hour, minute, second;
    int weekday;     // Monday is 0
    int day_of_year; // from 1
} CivilTime;

CivilTime instant_to_civil(Instant instant);

// The days from 1970-01-01. A month or a day that does not exist runs on into the next.
int64_t days_from_civil(int64_t year, int month, int day);

// "2024-01-31" at midnight, and otherwise "2024-01-31 09:30:00", with any fraction of a second. It lies in `room`.
Span instant_spell(Instant instant, Description *room);
