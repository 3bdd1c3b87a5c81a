// The calendar repeats every era of 400 years. Years are counted from March here, so that a leap day comes last.
#include "runtime/data/values/instant.h"

#include <stdio.h>

enum { ERA_YEARS = 400, ERA_DAYS = 146097, DAYS_FROM_YEAR_ZERO = 719468, FIRST_WEEKDAY = 3 };

static int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static int64_t floor_remainder(int64_t a, int64_t b) {
    return a % b + (a % b < 0 ? b : 0);
}

Instant instant_of_units(int64_t count, int64_t per_second) {
    int64_t nanoseconds = floor_remainder(count, per_second) * (NANOSECONDS_PER_SECOND / per_second);
    return (Instant){floor_divide(count, per_second), (int32_t)nanoseconds};
}

static int64_t days_before_year(int64_t year_of_era) {
    return year_of_era * 365 + year_of_era / 4 - year_of_era / 100;
}

// From March on, each five months have 153 days.
static int days_before_month(int months_from_march) {
    return (153 * months_from_march + 2) / 5;
}

int64_t days_from_civil(int64_t year, int month, int day) {
    year -= month <= 2;
    int64_t day_of_era = days_before_year(floor_remainder(year, ERA_YEARS)) + days_before_month((month + 9) % 12);
    return floor_divide(year, ERA_YEARS) * ERA_DAYS + day_of_era + day - 1 - DAYS_FROM_YEAR_ZERO;
}

CivilTime instant_to_civil(Instant instant) {
    int64_t days = floor_divide(instant.seconds, SECONDS_PER_DAY);
    int64_t day_of_era = floor_remainder(days + DAYS_FROM_YEAR_ZERO, ERA_DAYS);
    int64_t leap_days = day_of_era / (4 * 365) - day_of_era / (ERA_DAYS / 4) + day_of_era / (ERA_DAYS - 1);
    int64_t year_of_era = (day_of_era - leap_days) / 365;
    int days_from_march = (int)(day_of_era - days_before_year(year_of_era));
    int months_from_march = (5 * days_from_march + 2) / 153;
    int seconds = (int)floor_remainder(instant.seconds, SECONDS_PER_DAY);
    CivilTime time = {.month = (months_from_march + 2) % 12 + 1,
                      .day = days_from_march - days_before_month(months_from_march) + 1,
                      .hour = seconds / 3600,
                      .minute = seconds / 60 % 60,
                      .second = seconds % 60,
                      .weekday = (int)floor_remainder(days + FIRST_WEEKDAY, 7)};
    time.year = floor_divide(days + DAYS_FROM_YEAR_ZERO, ERA_DAYS) * ERA_YEARS + year_of_era + (time.month <= 2);
    time.day_of_year = (int)(days - days_from_civil(time.year, 1, 1)) + 1;
    return time;
}

Span instant_spell(Instant instant, Description *room) {
    CivilTime time = instant_to_civil(instant);
    int length = snprintf(room->text, sizeof room->text, "%04jd-%02d-%02d %02d:%02d:%02d.%09d", time.year, time.month,
                          time.day, time.hour, time.minute, time.second, instant.nanoseconds);
    if (instant.nanoseconds == 0)
        length -= (int)strlen(instant.seconds % SECONDS_PER_DAY ? ".000000000" : " 00:00:00.000000000");
    while (instant.nanoseconds && room->text[length - 1] == '0')
        length--;
    return (Span){room->text, length};
}
