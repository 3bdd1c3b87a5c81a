// Numbers as people and programs write them.
#pragma once

#include "common/base/error.h"
#include "common/bytes/span.h"

// Reads the number that starts at `text`: a sign, digits, perhaps `mark` and more digits, and an exponent. Gives its
// end, or NULL if there is none. Whole numbers are exact, and the rest round to the same float as the exact value.
// A value too large for a double gives the largest one. With a `mark` of 0, fractions are not read.
const char *number_scan(const char *text, const char *end, char mark, double *value);

// The same for a whole cell, and faster. The eight bytes from its second on must be readable, however short it is.
bool number_scan_cell(Span text, char mark, double *value);

// Those give a double that may be a few units off in its last place. From that and its text, this gives the nearest.
double number_exact(Span text, double scanned);

// A whole number that sorts as the double does, and the way back.
static inline uint64_t number_rank(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static inline double number_of_rank(uint64_t rank) {
    uint64_t bits = rank >> 63 ? rank & ~(UINT64_C(1) << 63) : ~rank;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Reads true, false, nan and the infinities, in any case.
bool number_from_word(Span text, double *value);

// Whether the text is a number with either decimal mark, or one of those words.
bool is_number(Span text);

// What one file has shown of its decimal mark. "1,234" alone shows nothing: it is read as a fraction, and the file is
// refused if that proves wrong or stays in doubt.
typedef struct {
    char mark;        // '.' or ',' once it is known
    char told_mark;   // by --decimal, or 0
    char usual_mark;  // what the format suggests, or 0
    bool no_grouping; // the format has no thousands separators
    char assumed_mark;
    Description assumed_for;
    int64_t assumed_at, line; // the reader keeps `line` up to date
} NumberStyle;

typedef enum { NUMBER_READ, NUMBER_ABSENT, NUMBER_FAILED } NumberOutcome;

// Reads a whole, trimmed cell. Only NUMBER_FAILED sets the error.
NumberOutcome number_read(NumberStyle *style, Span text, double *value, Error *error);

// At the file's end: fails if a number is still in doubt.
bool number_style_settle(const NumberStyle *style, Error *error);

// The fewest digits that read back as the same double, or with `is_float` the same float. The text lies in `room`.
Span number_spell(double value, bool is_float, Description *room);
Span number_spell_whole(uint64_t size, bool is_negative, Description *room);
