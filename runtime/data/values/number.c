#include "runtime/data/values/number.h"

#include "common/macros.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { EXACT_POWERS = 22, MAX_GROUPED_BYTES = 64, HUGE_EXPONENT = 1 << 28 };

static const double powers_of_ten[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static double scale_by_ten(double value, int64_t exponent) {
    return exponent < 0 ? value / powers_of_ten[-exponent] : value * powers_of_ten[exponent];
}

// Whether an error of a few units in a double's last place could change the float that it rounds to.
static bool is_near_float_tie(double value) {
    const uint64_t tie = 1 << (DBL_MANT_DIG - FLT_MANT_DIG - 1), margin = 8;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value < FLT_MIN || (bits & (2 * tie - 1)) - (tie - margin) <= 2 * margin;
}

// digits * 10^exponent. One operation on exact operands rounds correctly; two or three are good enough unless the
// result is near a tie; and strtod, which is slow, does the rest.
static double compose(uint64_t digits, int64_t exponent) {
    const uint64_t exact = UINT64_C(1) << DBL_MANT_DIG;
    for (; digits > exact && digits % 10 == 0; digits /= 10)
        exponent++;
    if (digits == 0 || (digits <= exact && llabs(exponent) <= EXACT_POWERS))
        return digits ? scale_by_ten((double)digits, exponent) : 0;
    if (llabs(exponent) <= 2 * EXACT_POWERS) {
        double value = scale_by_ten(scale_by_ten((double)digits, exponent / 2), exponent - exponent / 2);
        if (!is_near_float_tie(value))
            return value;
    }
    char spelled[64];
    snprintf(spelled, sizeof spelled, "%jue%jd", digits, exponent);
    return fmin(strtod(spelled, NULL), DBL_MAX);
}

// Gives `text` itself if no exponent starts there.
static const char *scan_exponent(const char *text, const char *end, int64_t *exponent) {
    const char *at = text + 1;
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end || !ascii_is_digit(*at))
        return text;
    int64_t written = 0;
    for (; at < end && ascii_is_digit(*at); at++)
        written = written < HUGE_EXPONENT ? written * 10 + (*at - '0') : written;
    *exponent += negative ? -written : written;
    return at;
}

const char *number_scan(const char *text, const char *end, char mark, double *value) {
    const uint64_t room = (UINT64_MAX - 9) / 10;
    bool negative = text < end && *text == '-';
    const char *first = text + (text < end && (*text == '-' || *text == '+')), *at = first;
    uint64_t digits = 0;
    int64_t exponent = 0;
    for (; at < end && ascii_is_digit(*at); at++) {
        if (digits <= room)
            digits = digits * 10 + (*at - '0');
        else
            exponent++;
    }
    bool has_mark = mark && at < end && *at == mark;
    for (at += has_mark; has_mark && at < end && ascii_is_digit(*at); at++)
        if (digits <= room) {
            digits = digits * 10 + (*at - '0');
            exponent--;
        }
    if (at == first + has_mark)
        return NULL;
    if (at < end && (*at | 0x20) == 'e')
        at = scan_exponent(at, end, &exponent);
    double size = exponent == 0 && digits <= INT64_MAX ? (double)(int64_t)digits : compose(digits, exponent);
    *value = negative ? -size : size;
    return at;
}

static const uint64_t EACH_BYTE = 0x0101010101010101;

// The top bit of each byte that is not from 0 to 9, at least up to the first such.
static uint64_t flag_non_digits(uint64_t bytes) {
    return (bytes | (bytes + (0x80 - 10) * EACH_BYTE)) & 0x80 * EACH_BYTE;
}

// The lowest byte is the most significant digit.
static uint32_t join_digits(uint64_t digits) {
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
    return (uint32_t)(digits * 10000 + (digits >> 32));
}

// Up to eight digits, or seven and a mark, are read as one word, with no branch on how many there are.
bool number_scan_cell(Span text, char mark, double *value) {
    bool negative = *text.text == '-';
    int64_t length = text.length - negative;
    uint64_t bytes;
    if (length >= 1 && length <= (int64_t)sizeof bytes) {
        memcpy(&bytes, text.text + negative, sizeof bytes);
        bytes = (bytes ^ '0' * EACH_BYTE) << 8 * (sizeof bytes - length);
        uint64_t others = flag_non_digits(bytes);
        if (!others) {
            *value = copysign(join_digits(bytes), -negative);
            return true;
        }
        int before = __builtin_ctzll(others) - 7;
        uint64_t whole = (UINT64_C(1) << before) - 1, digits = (bytes & whole) << 8 | (bytes & ~whole << 8);
        if (mark && length > 1 && (char)(bytes >> before ^ '0') == mark && !flag_non_digits(digits)) {
            *value = copysign(join_digits(digits) / powers_of_ten[7 - before / 8], -negative);
            return true;
        }
    }
    return number_scan(text.text, span_end(text), mark, value) == span_end(text);
}

// Gives NaN if one rounding, to a long double, leaves the double in doubt.
static double compose_in_long_double(uint64_t digits, int exponent) {
    const int exact_powers = 27;
    if (LDBL_MANT_DIG < 64 || abs(exponent) > exact_powers)
        return NAN;
    long double power = (long double)powers_of_ten[abs(exponent) / 2] * powers_of_ten[(abs(exponent) + 1) / 2];
    long double value = exponent < 0 ? digits / power : digits * power, margin = value * LDBL_EPSILON;
    return (double)(value - margin) == (double)(value + margin) ? (double)value : NAN;
}

// The digits are taken whatever marks stand among them, and the scanned value shows their power of ten.
double number_exact(Span text, double scanned) {
    const int integer_digits = 19;
    double size = fabs(scanned);
    if ((text.length <= DBL_DIG && size >= 1e-7 && size <= 1e22) || !(size > 1e-200 && size < 1e200))
        return scanned;
    char spelled[MAX_GROUPED_BYTES + 16];
    int count = 0;
    uint64_t leading = 0;
    for (const char *at = text.text; at < span_end(text) && (*at | 0x20) != 'e' && count < MAX_GROUPED_BYTES; at++) {
        if (!ascii_is_digit(*at) || (count == 0 && *at == '0'))
            continue;
        leading = count < integer_digits ? leading * 10 + (*at - '0') : leading;
        spelled[count++] = *at;
    }
    int exponent = (int)lround(log10(size / (double)leading));
    size = count <= integer_digits ? compose_in_long_double(leading, exponent) : NAN;
    if (isnan(size)) {
        snprintf(spelled + count, sizeof spelled - count, "e%d", exponent - MAX(count - integer_digits, 0));
        size = strtod(spelled, NULL);
    }
    return copysign(size, scanned);
}

bool number_from_word(Span text, double *value) {
    static const struct {
        const char *const words[5];
        double value;
    } meanings[] = {{{"true"}, 1},
                    {{"false"}, 0},
                    {{"nan", "-nan"}, NAN},
                    {{"inf", "+inf", "infinity", "+infinity"}, INFINITY},
                    {{"-inf", "-infinity"}, -INFINITY}};
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (span_is_one_of(text, meanings[i].words)) {
            *value = meanings[i].value;
            return true;
        }
    return false;
}

static bool scans_whole(Span text, char mark, double *value) {
    return text.length > 0 && number_scan(text.text, span_end(text), mark, value) == span_end(text);
}

bool is_number(Span text) {
    double value;
    return scans_whole(text, '.', &value) || scans_whole(text, ',', &value) || number_from_word(text, &value);
}

static int64_t prefix_length(const char *at, const char *end, const char *prefix) {
    int64_t length = (int64_t)strlen(prefix);
    return end - at >= length && memcmp(at, prefix, length) == 0 ? length : 0;
}

// An ordinary space is not among these, since it separates the items of lists.
static int64_t group_separator_length(const char *at, const char *end, char mark) {
    return prefix_length(at, end, mark == '.' ? "," : ".") + prefix_length(at, end, "\u00A0") +
           prefix_length(at, end, "\u202F") + prefix_length(at, end, "'");
}

// Reads a number with the given mark, which may also have a typographic minus, and groups of three digits.
static bool scan_typeset(Span text, char mark, double *value) {
    const char *end = span_end(text);
    int64_t minus = prefix_length(text.text, end, "-") + prefix_length(text.text, end, "\u2212");
    const char *at = text.text + minus, *first = at;
    char plain[MAX_GROUPED_BYTES + 1] = {minus ? '-' : '+'};
    if (text.length > MAX_GROUPED_BYTES)
        return false;
    int64_t used = 1, group = 0, groups = 0;
    for (int64_t skip = 0; at < end; at += skip ? skip : 1) {
        if ((skip = group_separator_length(at, end, mark)) > 0) {
            bool may_be_first = group >= 1 && group <= 3 && *first != '0';
            if (!(groups == 0 ? may_be_first : group == 3))
                return false;
            groups++;
            group = 0;
        } else if (ascii_is_digit(*at)) {
            plain[used++] = *at;
            group++;
        } else {
            break;
        }
    }
    memcpy(plain + used, at, end - at);
    return (groups == 0 || group == 3) && scans_whole((Span){plain, used + (end - at)}, mark, value);
}

static bool refuse_assumption(const NumberStyle *style, Error *error) {
    return FAIL(error,
                "%s on line %jd could be a fraction or a number of thousands; name the decimal mark with "
                "--decimal . or --decimal ,",
                style->assumed_for.text, style->assumed_at);
}

// For a file whose mark is not yet known.
static NumberOutcome read_and_learn(NumberStyle *style, Span text, double *value, Error *error) {
    double with_point, with_comma;
    bool point = scan_typeset(text, '.', &with_point), comma = scan_typeset(text, ',', &with_comma);
    if (!point && !comma)
        return NUMBER_ABSENT;
    bool in_doubt = point && comma;
    bool takes_point = in_doubt ? !memchr(text.text, ',', text.length) : point;
    char mark = takes_point ? '.' : ',';
    *value = mark == '.' ? with_point : with_comma;
    if (in_doubt && with_point == with_comma)
        return NUMBER_READ;
    if (style->assumed_mark && style->assumed_mark != mark) {
        refuse_assumption(style, error);
        return NUMBER_FAILED;
    }
    if (!in_doubt) {
        style->mark = mark;
    } else if (!style->assumed_mark) {
        style->assumed_mark = mark;
        style->assumed_for = describe_span(text);
        style->assumed_at = style->line;
    }
    return NUMBER_READ;
}

NumberOutcome number_read(NumberStyle *style, Span text, double *value, Error *error) {
    if (scans_whole(text, style->mark, value) || number_from_word(text, value))
        return NUMBER_READ;
    if (text.length == 0 || style->no_grouping)
        return NUMBER_ABSENT;
    if (!style->mark) {
        NumberOutcome outcome = read_and_learn(style, text, value, error);
        if (outcome != NUMBER_ABSENT || !is_number(text))
            return outcome;
        // Too long to have groups, so its mark is beyond doubt.
        if (style->assumed_mark)
            style->mark = style->assumed_mark;
        else
            style->mark = scans_whole(text, '.', value) ? '.' : ',';
    }
    if (scans_whole(text, style->mark, value) || scan_typeset(text, style->mark, value))
        return NUMBER_READ;
    if (!is_number(text))
        return NUMBER_ABSENT;
    error_format(error, "%s has another decimal mark than this file's, which is '%c'", describe_span(text).text,
                 style->mark);
    return NUMBER_FAILED;
}

bool number_style_settle(const NumberStyle *style, Error *error) {
    return style->mark || !style->assumed_mark || style->assumed_mark == style->usual_mark ||
           refuse_assumption(style, error);
}

Span number_spell_whole(uint64_t size, bool is_negative, Description *room) {
    char *end = room->text + sizeof room->text, *start = end;
    do
        *--start = (char)('0' + size % 10);
    while ((size /= 10) > 0);
    if (is_negative)
        *--start = '-';
    return span_between(start, end);
}

Span number_spell(double value, bool is_float, Description *room) {
    if (value == trunc(value) && fabs(value) < 0x1p64)
        return number_spell_whole((uint64_t)fabs(value), value < 0, room);
    int length = 0, most = is_float ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= most; digits++) {
        length = snprintf(room->text, sizeof room->text, "%.*g", digits, isnan(value) ? NAN : value);
        if ((is_float ? strtof(room->text, NULL) : strtod(room->text, NULL)) == value)
            break;
    }
    return (Span){room->text, length};
}
