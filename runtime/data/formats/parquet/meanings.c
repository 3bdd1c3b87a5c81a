#include "runtime/data/formats/parquet/meanings.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"

enum { JULIAN_DAY_OF_1970 = 2440588, MAX_DECIMAL_BYTES = 32, EXACT_DIGITS = 15 };

static Span bytes_of(const LeafType *type, const char *value) {
    return type->physical == PHYSICAL_BYTE_ARRAY ? *(const Span *)value : (Span){value, type->width};
}

static int64_t integer_at(const char *value, int64_t width) {
    int32_t narrow;
    int64_t wide;
    if (width == sizeof narrow)
        return *(int32_t *)memcpy(&narrow, value, sizeof narrow);
    return *(int64_t *)memcpy(&wide, value, sizeof wide);
}

// An INT96 has the nanoseconds of the day, and then the Julian day.
static Instant instant_at(const LeafType *type, const char *value) {
    if (type->meaning == MEANING_DATE)
        return (Instant){integer_at(value, 4) * SECONDS_PER_DAY, 0};
    if (type->physical != PHYSICAL_INT96)
        return instant_of_units(integer_at(value, type->width), type->per_second);
    Instant instant = instant_of_units(integer_at(value, 8), NANOSECONDS_PER_SECOND);
    instant.seconds += (integer_at(value + 8, 4) - JULIAN_DAY_OF_1970) * SECONDS_PER_DAY;
    return instant;
}

static Span spell_time_of_day(Instant time, Description *room) {
    if (time.seconds == 0 && time.nanoseconds == 0)
        return span_of("00:00:00");
    Span whole = instant_spell(time, room);
    const char *space = memchr(whole.text, ' ', whole.length);
    return space ? span_between(space + 1, span_end(whole)) : whole;
}

static Span spell_uuid(const char *bytes, Description *room) {
    char *put = room->text;
    for (int i = 0; i < 16; i++)
        put += sprintf(put, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", (uint8_t)bytes[i]);
    return span_between(room->text, put);
}

// Integers are little-endian, and byte arrays big-endian. Both are in two's complement.
static bool is_stored_as_integer(const LeafType *type) {
    return type->physical == PHYSICAL_INT32 || type->physical == PHYSICAL_INT64;
}

// A decimal's magnitude, with its highest word first.
typedef struct {
    uint32_t words[MAX_DECIMAL_BYTES / 4];
    int first; // those before it are 0
    bool is_negative;
} Magnitude;

static Magnitude magnitude_of(Span bytes, bool is_little_endian) {
    Magnitude magnitude = {.is_negative = bytes.text[is_little_endian ? bytes.length - 1 : 0] & 0x80};
    unsigned carry = magnitude.is_negative; // negating flips the bits and adds 1
    for (int64_t i = 0; i < bytes.length; i++, carry >>= 8) {
        uint8_t byte = bytes.text[is_little_endian ? i : bytes.length - 1 - i];
        carry += magnitude.is_negative ? (uint8_t)~byte : byte;
        magnitude.words[COUNT_OF(magnitude.words) - 1 - i / 4] |= (carry & 0xFF) << i % 4 * 8;
    }
    return magnitude;
}

enum { GROUP_DIGITS = 9, GROUP_SIZE = 1000000000 };

// Gives the remainder.
static uint32_t divide_by_group(Magnitude *magnitude) {
    uint64_t remainder = 0;
    for (int i = magnitude->first; i < COUNT_OF(magnitude->words); i++) {
        uint64_t dividend = remainder << 32 | magnitude->words[i];
        magnitude->words[i] = (uint32_t)(dividend / GROUP_SIZE);
        remainder = dividend % GROUP_SIZE;
        magnitude->first += i == magnitude->first && magnitude->words[i] == 0;
    }
    return (uint32_t)remainder;
}

// Writes from the end of `room` backwards.
static Span spell_decimal(const LeafType *type, Span bytes, Description *room) {
    Magnitude magnitude = magnitude_of(bytes, is_stored_as_integer(type));
    char *end = room->text + sizeof room->text, *put = end;
    uint32_t group = 0;
    for (int64_t digits = 0; digits <= type->scale || group || magnitude.first < COUNT_OF(magnitude.words); digits++) {
        group = digits % GROUP_DIGITS ? group : divide_by_group(&magnitude);
        if (digits == type->scale && digits > 0)
            *--put = '.';
        *--put = (char)('0' + group % 10);
        group /= 10;
    }
    if (magnitude.is_negative)
        *--put = '-';
    return span_between(put, end);
}

// Makes a cell of a text that lies in passing memory.
static bool keep_spelling(CellKind kind, Span text, CellPool *pool, Cell *cell, Error *error) {
    char *kept = cell_pool_take(pool, text.length + 1, error);
    if (!kept)
        return false;
    *(char *)mempcpy(kept, text.text, text.length) = '\0';
    *cell = cell_of(kind, (Span){kept, text.length});
    return true;
}

static bool value_to_cell(const LeafType *type, const char *value, CellPool *pool, Cell *cell, Error *error) {
    Description room;
    Span bytes = bytes_of(type, value);
    switch (type->meaning) {
    case MEANING_NUMBER: *cell = cell_of_numbers(type->element, value, 1); break;
    case MEANING_TEXT: *cell = cell_of(CELL_STRING, bytes); break;
    case MEANING_BYTES: *cell = cell_of(CELL_BYTES, bytes); break;
    case MEANING_DATE:
    case MEANING_TIMESTAMP: *cell = (Cell){.time = instant_at(type, value), .kind = CELL_TIME}; break;
    case MEANING_TIME_OF_DAY:
        return keep_spelling(CELL_STRING, spell_time_of_day(instant_at(type, value), &room), pool, cell, error);
    case MEANING_UUID: return keep_spelling(CELL_STRING, spell_uuid(value, &room), pool, cell, error);
    case MEANING_DECIMAL:
        if (bytes.length < 1 || bytes.length > MAX_DECIMAL_BYTES)
            return FAIL(error, "a decimal has %jd bytes, and 1 to %d can be read", bytes.length, MAX_DECIMAL_BYTES);
        return keep_spelling(CELL_JSON, spell_decimal(type, bytes, &room), pool, cell, error);
    }
    return true;
}

bool values_to_cells(const LeafType *type, const char *values, int64_t count, CellPool *pool, Cell *cells,
                     Error *error) {
    if (type->meaning == MEANING_TEXT && type->physical == PHYSICAL_BYTE_ARRAY) { // by far the most usual
        for (int64_t i = 0; i < count; i++) {
            cells[i].span = ((const Span *)values)[i];
            cells[i].kind = CELL_STRING;
        }
        return true;
    }
    for (int64_t i = 0; i < count; i++)
        if (!value_to_cell(type, values + i * type->width, pool, &cells[i], error))
            return false;
    return true;
}

bool decimals_suit_doubles(const LeafType *type) {
    return type->meaning == MEANING_DECIMAL && type->precision <= EXACT_DIGITS && type->scale <= EXACT_DIGITS &&
           type->physical != PHYSICAL_BYTE_ARRAY && type->width <= (int64_t)sizeof(int64_t);
}

void decimals_to_doubles(const LeafType *type, const char *values, int64_t count, double *doubles) {
    double divisor = 1;
    for (int64_t i = 0; i < type->scale; i++)
        divisor *= 10;
    for (int64_t i = 0; i < count; i++) {
        const char *value = values + i * type->width; // a Buffer has room for reading a whole word
        int64_t whole = is_stored_as_integer(type)
                            ? integer_at(value, type->width)
                            : (int64_t)__builtin_bswap64(integer_at(value, 8)) >> (64 - 8 * type->width);
        doubles[i] = (double)whole / divisor;
    }
}
