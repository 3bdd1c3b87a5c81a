// numbers(...): scikit-learn's SimpleImputer, and then its StandardScaler. A raw value is a double, or NaN for a gap.
#include "common/macros.h"
#include "runtime/data/encoders/statistics.h"

#include <jansson.h>
#include <stdlib.h>

static const double LARGEST_NUMBER = 1e100; // so that no sum of squares overflows

typedef struct {
    double fill, mean, scale;
} Transform;

typedef struct {
    double *na_numbers;
    int64_t na_count;
    Transform transforms[]; // by column
} Numbers;

static bool open_numbers(Encoding *encoding, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    Numbers *numbers = encoding->state = allocate(1, sizeof *numbers + settings->columns * sizeof(Transform), error);
    if (!numbers || !(numbers->na_numbers = allocate(encoding->na_count, sizeof(double), error)))
        return false;
    for (int64_t i = 0; i < settings->columns; i++)
        numbers->transforms[i] = (Transform){settings->fill, 0, 1};
    for (const Span *key = encoding->na_keys; key && key < encoding->na_keys + encoding->na_count; key++) {
        double value;
        if (number_scan(key->text, span_end(*key), '.', &value) == span_end(*key))
            numbers->na_numbers[numbers->na_count++] = number_exact(*key, value);
        else if (number_from_word(*key, &value))
            numbers->na_numbers[numbers->na_count++] = value;
    }
    return true;
}

static void close_numbers(Encoding *encoding) {
    free(((Numbers *)encoding->state)->na_numbers);
}

// Sets NaN for a gap. These spellings could be nothing else here, though they might be categories.
static bool read_other_cell(Encoding *encoding, int64_t column, const Cell *cell, double *value, Error *error) {
    static const char *const gaps[] = {"na", "n/a", "null", "none", NULL};
    *value = NAN;
    if (cell_has_text(cell)) {
        Span text = span_trim(cell->span);
        NumberOutcome outcome = number_read(encoding->style, text, value, error);
        if (outcome != NUMBER_ABSENT) {
            *value = number_exact(text, *value);
            return outcome == NUMBER_READ;
        }
        *value = NAN;
        if (encoding->settings->keep_default_na && span_is_one_of(text, gaps))
            return true;
    }
    int64_t missing_before = encoding->counts[column].missing;
    bool ok = encoding_take_key(encoding, column, cell, error);
    encoding->counts[column].missing = missing_before;
    if (!ok || encoding->key.text.length == 0)
        return ok;
    Description shown = describe_span(encoding->key.text);
    return FAIL(error, "%s is not a number; if it marks a missing value, give numbers(...) na_values = [%s]",
                shown.text, shown.text);
}

static bool take_number(Encoding *encoding, int64_t column, const Cell *cell, void *raw, Error *error) {
    const Numbers *numbers = encoding->state;
    double value;
    if (cell->kind == CELL_BARE && number_scan_cell(cell->span, encoding->style->mark, &value))
        value = number_exact(cell->span, value);
    else if (cell->kind == CELL_NUMBERS && cell->span.length == cell->element_bytes)
        elements_decode(cell_element(cell), cell->span.text, 1, &value);
    else if (!read_other_cell(encoding, column, cell, &value, error))
        return false;
    for (int64_t i = 0; i < numbers->na_count; i++)
        value = value == numbers->na_numbers[i] ? NAN : value;
    encoding->counts[column].missing += isnan(value) != 0;
    *(double *)raw = value == 0 ? 0 : value; // not every format keeps the sign of a zero
    if (isinf(value))
        return FAIL(error, "it is infinite; to take that for a missing value, give numbers(...) na_values = [\"inf\", "
                           "\"-inf\"]");
    return !(fabs(value) > LARGEST_NUMBER) || FAIL(error, "%g is beyond the limit of %g", value, LARGEST_NUMBER);
}

static bool encode_number(Encoding *encoding, int64_t column, const void *raw, void *values, Error *error) {
    const Transform *transform = &((const Numbers *)encoding->state)->transforms[column];
    double given = raw && !isnan(*(const double *)raw) ? *(const double *)raw : transform->fill;
    double value = (given - transform->mean) / transform->scale;
    if (!(fabs(value) <= FLT_MAX))
        return element_refuse(value, DLC_F32, error);
    *(float *)values = (float)value;
    return true;
}

static double choose_fill(const DlcEncoding *settings, const Statistics *column) {
    if (settings->fill_rule == DLC_FILL_MEDIAN)
        return column->median;
    return settings->fill_rule == DLC_FILL_MEAN ? column->mean : settings->fill;
}

// The gaps count too, once they are filled. A column whose variance may be rounding alone is not scaled.
static Transform choose_transform(const DlcEncoding *settings, const Statistics *column) {
    double fill = choose_fill(settings, column);
    if (!settings->standardize)
        return (Transform){fill, 0, 1};
    double rows = (double)(column->count + column->gaps), gap_share = (double)column->gaps / rows;
    double distance = fill - column->mean, mean = column->mean + gap_share * distance;
    double variance = column->squares / rows + gap_share * (1 - gap_share) * distance * distance;
    double rounding = rows * DBL_EPSILON * variance + pow(rows * mean * DBL_EPSILON, 2);
    return (Transform){fill, mean, variance <= rounding ? 1 : sqrt(variance)};
}

// The program's `missing`, as it is stored.
static json_t *describe_rule(const DlcEncoding *settings) {
    if (settings->fill_rule == DLC_FILL_NUMBER)
        return json_real(settings->fill);
    return json_string(settings->fill_rule == DLC_FILL_MEDIAN ? "median" : "mean");
}

static bool learn_numbers(Encoding *encoding, RawRows rows, json_t *learned, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    Statistics *statistics = statistics_of(rows, settings->columns, error);
    if (!statistics)
        return false;
    bool ok =
        settings->fill_rule != DLC_FILL_MEDIAN || statistics_add_medians(rows, settings->columns, statistics, error);
    json_t *members = json_pack("{so sb s[] s[] s[]}", "missing", describe_rule(settings), "standardize",
                                (int)settings->standardize, "fill", "mean", "scale");
    for (int64_t i = 0; ok && i < settings->columns; i++) {
        Transform transform = choose_transform(settings, &statistics[i]);
        json_array_append_new(json_object_get(members, "fill"), json_real(transform.fill));
        json_array_append_new(json_object_get(members, "mean"), json_real(transform.mean));
        json_array_append_new(json_object_get(members, "scale"), json_real(transform.scale));
        encoding->counts[i].has_nothing_to_learn = statistics[i].count == 0;
    }
    free(statistics);
    return (json_object_update_new(learned, members) == 0 || FAIL_OUT_OF_MEMORY(error)) && ok;
}

static bool recall_number(const json_t *learned, const char *key, int64_t column, double *value) {
    const json_t *number = json_array_get(json_object_get(learned, key), column);
    *value = json_number_value(number);
    return json_is_number(number);
}

static bool recall_numbers(Encoding *encoding, const json_t *learned, FILE *notes, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    for (int64_t i = 0; i < settings->columns; i++) {
        Transform *transform = &((Numbers *)encoding->state)->transforms[i];
        if (!recall_number(learned, "fill", i, &transform->fill) ||
            !recall_number(learned, "mean", i, &transform->mean) ||
            !recall_number(learned, "scale", i, &transform->scale) || !(transform->scale > 0))
            return FAIL(error, "column %jd lacks a fill, a mean or a positive scale", i + 1);
    }
    json_t *rule = describe_rule(settings);
    if (!json_equal(rule, json_object_get(learned, "missing")) ||
        json_is_true(json_object_get(learned, "standardize")) != settings->standardize)
        note(notes,
             "warning: %s is filled and scaled as the weights were trained, with another `missing` or `standardize` "
             "than the program now has",
             encoding->input->name);
    json_decref(rule);
    return true;
}

static int64_t learning_bytes(const DlcEncoding *settings) {
    return statistics_planned_bytes(settings->columns);
}

static int64_t kept_bytes(const DlcEncoding *settings) {
    const int64_t column_bytes = 1024; // in memory, and in the header of a file that is being saved
    return settings->columns * column_bytes;
}

static void tell_of_gaps(const Encoding *encoding, int64_t column, int64_t rows, FILE *notes) {
    const ColumnCounts *counts = &encoding->counts[column];
    if (counts->has_nothing_to_learn)
        note(notes, "warning: %s: %s has no value in any training row", encoding->input->name,
             encoding_column_name(encoding, column).text);
    if (counts->missing)
        note(notes, "note: %s: %s is missing in %jd of %jd rows, which get %.10g", encoding->input->name,
             encoding_column_name(encoding, column).text, counts->missing, rows,
             ((const Numbers *)encoding->state)->transforms[column].fill);
}

const Encoder dlc_numbers_encoder = {.raw_bytes = sizeof(double),
                                     .take = take_number,
                                     .encode = encode_number,
                                     .open = open_numbers,
                                     .close = close_numbers,
                                     .learn = learn_numbers,
                                     .recall = recall_numbers,
                                     .learning_bytes = learning_bytes,
                                     .kept_bytes = kept_bytes,
                                     .tell = tell_of_gaps};
