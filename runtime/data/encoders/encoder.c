#include "runtime/data/encoders/encoder.h"

#include "common/macros.h"

#include <jansson.h>
#include <stdlib.h>

// Those of pandas that are in use, but for "None", which is often a category. Then those of Adult and of SQL's dumps.
static bool is_default_na(Span key) {
    static const char *const spellings[] = {"NA",   "N/A",  "n/a",  "#N/A", "<NA>", "NaN", "nan",
                                            "-nan", "null", "NULL", "NaT",  "?",    "\\N"};
    if (key.length > 4 || ascii_is_digit(*key.text))
        return false;
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (*key.text == *spellings[i] && span_is(key, spellings[i]))
            return true;
    return false;
}

static bool is_na(const Encoding *encoding, Span key) {
    for (int64_t i = 0; i < encoding->na_count; i++)
        if (span_equal(key, encoding->na_keys[i]))
            return true;
    return key.length == 0 || (encoding->settings->keep_default_na && is_default_na(key));
}

// Only what is known before the first row counts, so that a value's key does not depend on where it stands.
static bool has_decimal_commas(const NumberStyle *style) {
    return style && (style->told_mark ? style->told_mark : style->usual_mark) == ',';
}

bool encoding_take_key(Encoding *encoding, int64_t column, const Cell *cell, Error *error) {
    Key *key = &encoding->key;
    if (!cell_key(cell, has_decimal_commas(encoding->style), key, error))
        return false;
    if (is_na(encoding, key->text)) {
        key->text.length = 0;
        encoding->counts[column].missing++;
    } else {
        encoding->counts[column].rounded += key->is_rounded;
    }
    return true;
}

static bool read_na_values(Encoding *encoding, Error *error) {
    const char *lines = encoding->settings->na_values;
    if (!lines)
        return true;
    if (!(encoding->na_keys = allocate(strlen(lines) + 1, sizeof *encoding->na_keys, error)))
        return false;
    for (Span rest = span_of(lines), line; span_next_item(&rest, '\n', &line);) {
        Cell cell = cell_of(CELL_STRING, line);
        if (!cell_key(&cell, false, &encoding->key, error))
            return false;
        const char *key = allocate_text(error, "%.*s", (int)encoding->key.text.length, encoding->key.text.text);
        if (!key)
            return false;
        encoding->na_keys[encoding->na_count++] = span_of(key);
    }
    return true;
}

Encoding *encoding_open(const DlcTensor *input, const DlcReader *reader, const FileOptions *files, Error *error) {
    Encoding *encoding = allocate(1, sizeof *encoding, error);
    if (!encoding)
        return NULL;
    const Encoder *encoder = reader->encoding.code;
    *encoding = (Encoding){input, reader, &reader->encoding, encoder, .files = files};
    if ((encoding->counts = allocate(reader->encoding.columns, sizeof *encoding->counts, error)) &&
        read_na_values(encoding, error) && (!encoder->open || encoder->open(encoding, error)))
        return encoding;
    encoding_close(encoding);
    return NULL;
}

void encoding_close(Encoding *encoding) {
    if (!encoding)
        return;
    if (encoding->state && encoding->encoder->close)
        encoding->encoder->close(encoding);
    for (int64_t i = 0; i < encoding->na_count; i++)
        free((char *)encoding->na_keys[i].text);
    key_free(&encoding->key);
    free(encoding->na_keys);
    free(encoding->counts);
    free(encoding->state);
    free(encoding);
}

static json_t *list_columns(const Encoding *encoding) {
    json_t *columns = json_array();
    for (int64_t i = 0; i < encoding->settings->columns; i++)
        json_array_append_new(columns, json_string(encoding->reader->columns[i]));
    return columns;
}

bool encoding_learn(Encoding *encoding, RawRows rows, json_t *all, Error *error) {
    json_t *learned = json_pack("{ss so}", "reader", encoding->settings->name, "columns", list_columns(encoding));
    if (json_object_set_new(all, encoding->input->name, learned) != 0)
        return FAIL_OUT_OF_MEMORY(error);
    return encoding->encoder->learn(encoding, rows, learned, error);
}

static void compare_columns(const Encoding *encoding, const json_t *columns, FILE *notes) {
    for (int64_t i = 0; i < encoding->settings->columns; i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        if (name && strcmp(name, encoding->reader->columns[i]) != 0) {
            note(notes, "warning: %s: the program has the column %s where the weights were trained with %s",
                 encoding->input->name, encoding_column_name(encoding, i).text, describe_span(span_of(name)).text);
            return;
        }
    }
}

bool encoding_recall(Encoding *encoding, const json_t *all, FILE *notes, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    const char *input = encoding->input->name;
    if (!settings->learns)
        return true;
    const json_t *learned = json_object_get(all, input), *columns = json_object_get(learned, "columns");
    const char *reader = json_string_value(json_object_get(learned, "reader"));
    if (!learned)
        return FAIL(error, "the input %s needs what %s(...) learns in `fit`, and the weights have nothing for it",
                    input, settings->name);
    if (!reader || strcmp(reader, settings->name) != 0 || (int64_t)json_array_size(columns) != settings->columns)
        return FAIL(error, "the input %s is %s(...) of %jd columns, but the weights were trained with %s of %zu", input,
                    settings->name, settings->columns, describe_span(span_of(reader ? reader : "")).text,
                    json_array_size(columns));
    if (!encoding->encoder->recall(encoding, learned, notes, error))
        return FAIL_WITHIN(error, "what the weights have for the input %s does not fit: ", input);
    compare_columns(encoding, columns, notes);
    return true;
}

int64_t encoding_row_bytes(const Encoding *encoding) {
    const DlcEncoding *settings = encoding->settings;
    return settings->columns * settings->column_values * dlc_type_bytes(encoding->input->type);
}

bool encoding_encode_row(Encoding *encoding, const void *raw, void *values, Error *error) {
    const Encoder *encoder = encoding->encoder;
    int64_t columns = encoding->settings->columns, column_bytes = encoding_row_bytes(encoding) / columns;
    for (int64_t column = 0; column < columns; column++) {
        const char *own = raw ? (const char *)raw + column * encoder->raw_bytes : NULL;
        if (!encoder->encode(encoding, column, own, (char *)values + column * column_bytes, error))
            return FAIL_WITHIN(error, "column %s: ", encoding_column_name(encoding, column).text);
    }
    return true;
}

// Gives how many are left.
static int64_t drop_held_out(char *rows, int64_t count, int64_t row_bytes, const bool *is_held_out) {
    int64_t kept = 0;
    for (int64_t row = 0; row < count; row++)
        if (!is_held_out[row])
            memmove(rows + kept++ * row_bytes, rows + row * row_bytes, row_bytes);
    return kept;
}

bool raw_rows_visit(RawRows rows, RowVisitor *visit, void *context, Error *error) {
    int64_t row_bytes = rows.rows->row_bytes, step = MAX(RAW_BLOCK_BYTES / (row_bytes + 1), 1);
    char *block = allocate(step, row_bytes + 1, error);
    bool ok = block != NULL, holds_out = rows.held_out->rows > 0;
    for (int64_t first = 0; ok && first < rows.rows->rows; first += step) {
        int64_t count = MIN(step, rows.rows->rows - first);
        bool *is_held_out = (bool *)block + step * row_bytes;
        ok = column_read(rows.rows, first, count, block, error) &&
             (!holds_out || column_read(rows.held_out, first, count, is_held_out, error)) &&
             visit(context, block, holds_out ? drop_held_out(block, count, row_bytes, is_held_out) : count, row_bytes,
                   error);
    }
    free(block);
    return ok;
}
