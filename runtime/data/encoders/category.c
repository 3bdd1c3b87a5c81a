// category(...): numbers each column's most frequent values from 1, and gives any other 0.
//
// Values are told apart by 64 bits of the hash of their column and key. For learning, the keys go to a scratch store,
// from which only those that may win a number are read back.
#include "common/bytes/bounds.h"
#include "common/bytes/json_span.h"
#include "common/macros.h"
#include "runtime/data/encoders/counter.h"
#include "runtime/data/encoders/encoder.h"
#include "runtime/data/encoders/frequent.h"

#include <jansson.h>
#include <stdlib.h>
#include <xxhash.h>

enum { RECENT_KEYS = 1 << 10, LENGTH_BITS = 16, NO_VALUE = 0 };

// What a value with a key of so many bytes takes: in the index, as JSON, and in the header of a file being saved.
enum { PLANNED_KEY_BYTES = 40, PLANNED_VALUE_BYTES = 448 };

typedef struct {
    uint64_t hash; // NO_VALUE for a missing one
    int64_t place; // of its key in the store: the offset, and then LENGTH_BITS for the length
} RawValue;

typedef struct {
    uint64_t hash;
    int32_t number;
} Slot;

typedef struct {
    Store *keys;
    RawValue recent[RECENT_KEYS]; // which need not be stored again
    Slot *slots;
    uint64_t slot_mask;
    struct {
        int64_t numbered, distinct; // the second is 0 unless they have just been counted
    } columns[];
} Categories;

static bool open_categories(Encoding *encoding, Error *error) {
    Categories *categories = encoding->state =
        allocate(1, sizeof *categories + encoding->settings->columns * sizeof *categories->columns, error);
    return categories && (!encoding->files || (categories->keys = store_new(encoding->files, error)));
}

static void close_categories(Encoding *encoding) {
    Categories *categories = encoding->state;
    store_release(categories->keys);
    free(categories->slots);
}

static uint64_t hash_key(int64_t column, Span key) {
    uint64_t hash = XXH64(key.text, key.length, (uint64_t)column);
    return hash == NO_VALUE ? 1 : hash;
}

static bool take_category(Encoding *encoding, int64_t column, const Cell *cell, void *raw, Error *error) {
    Categories *categories = encoding->state;
    if (!encoding_take_key(encoding, column, cell, error))
        return false;
    Span key = encoding->key.text;
    RawValue *value = raw;
    *value = (RawValue){.hash = key.length ? hash_key(column, key) : NO_VALUE};
    if (key.length == 0 || !categories->keys)
        return true;
    if (key.length > DATA_MAX_TEXT_BYTES)
        return FAIL(error, "%s is longer than a category may be (%d bytes); hashed(...) takes any length",
                    describe_span(key).text, DATA_MAX_TEXT_BYTES);
    RawValue *recent = &categories->recent[value->hash % RECENT_KEYS];
    if (recent->hash != value->hash) {
        *recent = (RawValue){value->hash, store_size(categories->keys) << LENGTH_BITS | key.length};
        if (!store_append(categories->keys, key.text, key.length, error))
            return false;
    }
    value->place = recent->place;
    return true;
}

// The value's own, or else a free one.
static Slot *find_slot(const Categories *categories, uint64_t hash) {
    uint64_t place = hash & categories->slot_mask;
    while (categories->slots[place].hash != hash && categories->slots[place].hash != NO_VALUE)
        place = (place + 1) & categories->slot_mask;
    return &categories->slots[place];
}

static bool encode_category(Encoding *encoding, int64_t column, const void *raw, void *values, UNUSED Error *error) {
    uint64_t hash = raw ? ((const RawValue *)raw)->hash : NO_VALUE;
    int32_t number = hash == NO_VALUE ? 0 : find_slot(encoding->state, hash)->number;
    encoding->counts[column].unknown += hash != NO_VALUE && number == 0;
    *(int32_t *)values = number;
    return true;
}

// ---- Learning. ----

typedef struct {
    Categories *categories;
    int64_t columns;
    Counter *counter;
    Frequent *frequent; // by column
} Census;

static bool count_rows(void *context, const char *rows, int64_t count, int64_t row_bytes, Error *error) {
    const Census *census = context;
    for (int64_t row = 0; row < count; row++) {
        const RawValue *values = (const RawValue *)(rows + row * row_bytes);
        for (int64_t i = 0; i < census->columns; i++)
            if (values[i].hash != NO_VALUE &&
                !counter_add(census->counter, (ValueCount){values[i].hash, 1, i, values[i].place}, error))
                return false;
    }
    return true;
}

static bool offer_value(void *context, const ValueCount *value, Error *error) {
    const Census *census = context;
    Frequent *frequent = &census->frequent[value->column];
    census->categories->columns[value->column].distinct++;
    if (value->count < frequent->least_count)
        return true;
    char text[DATA_MAX_TEXT_BYTES];
    Span key = {text, value->place & ((1 << LENGTH_BITS) - 1)};
    return store_read(census->categories->keys, value->place >> LENGTH_BITS, text, key.length, error) &&
           frequent_offer(frequent, value->count, key, error);
}

static bool list_values(Frequent *frequent, json_t *lists, Error *error) {
    frequent_settle(frequent);
    json_t *list = json_array();
    bool ok = json_array_append_new(lists, list) == 0;
    for (const FrequentValue *value = frequent->values; ok && value < frequent->values + frequent->count; value++)
        ok = json_array_append_new(list, json_stringn(value->text.text, value->text.length)) == 0;
    return ok || FAIL_OUT_OF_MEMORY(error);
}

static bool learn_categories(Encoding *encoding, RawRows rows, json_t *learned, Error *error) {
    int64_t columns = encoding->settings->columns;
    Census census = {encoding->state, columns, counter_open(rows.rows->rows * columns, encoding->files, error),
                     allocate(columns, sizeof(Frequent), error)};
    for (int64_t i = 0; census.frequent && i < columns; i++)
        census.frequent[i].most = encoding->settings->size - 1;
    json_object_set_new(learned, "values", json_array());
    bool ok = census.counter && census.frequent && raw_rows_visit(rows, count_rows, &census, error) &&
              counter_finish(census.counter, offer_value, &census, error);
    counter_close(census.counter);
    for (int64_t i = 0; census.frequent && i < columns; i++) {
        ok = ok && list_values(&census.frequent[i], json_object_get(learned, "values"), error);
        frequent_free(&census.frequent[i]);
    }
    free(census.frequent);
    return ok;
}

static bool index_column(Encoding *encoding, int64_t column, const json_t *values, int64_t *key_bytes, Error *error) {
    Categories *categories = encoding->state;
    int64_t count = categories->columns[column].numbered = (int64_t)json_array_size(values);
    if (!json_is_array(values))
        return FAIL(error, "column %jd has no list of values", column + 1);
    if (count >= encoding->settings->size)
        return FAIL(error, "it has %jd values of %s, too many for size = %jd", count,
                    encoding_column_name(encoding, column).text, encoding->settings->size);
    for (int32_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(values, i);
        if (!json_is_string(value))
            return FAIL(error, "a value is not a string");
        Span key = span_of_json(value);
        uint64_t hash = hash_key(column, key);
        *find_slot(categories, hash) = (Slot){hash, i + 1};
        *key_bytes += key.length;
    }
    return true;
}

static bool recall_categories(Encoding *encoding, const json_t *learned, FILE *notes, Error *error) {
    const DlcEncoding *settings = encoding->settings;
    Categories *categories = encoding->state;
    const json_t *lists = json_object_get(learned, "values");
    uint64_t count = 0, slots = 1;
    for (int64_t i = 0; i < settings->columns; i++)
        count += json_array_size(json_array_get(lists, i));
    while (slots <= count + count / 2)
        slots *= 2;
    free(categories->slots);
    categories->slot_mask = slots - 1;
    if (!(categories->slots = allocate(slots, sizeof(Slot), error)))
        return false;
    int64_t key_bytes = 0, planned = settings->columns * settings->size * PLANNED_KEY_BYTES;
    for (int64_t i = 0; i < settings->columns; i++)
        if (!index_column(encoding, i, json_array_get(lists, i), &key_bytes, error))
            return false;
    if (key_bytes > planned + STORE_BUFFER_BYTES)
        note(notes, "note: the values of %s take %s, and the memory plan allows them %s", encoding->input->name,
             describe_bytes(key_bytes).text, describe_bytes(planned).text);
    return true;
}

static int64_t learning_bytes(UNUSED const DlcEncoding *settings) {
    return COUNTER_PLANNED_BYTES;
}

// No more values than this fit a header.
static int64_t kept_bytes(const DlcEncoding *settings) {
    return MIN(settings->columns * settings->size, DATA_MAX_LEARNED_BYTES / 8) * PLANNED_VALUE_BYTES;
}

static void tell_of_column(const Encoding *encoding, int64_t column, int64_t rows, FILE *notes) {
    const Categories *categories = encoding->state;
    const ColumnCounts *counts = &encoding->counts[column];
    int64_t numbered = categories->columns[column].numbered, distinct = categories->columns[column].distinct;
    if (!categories->keys && !counts->missing && !counts->unknown)
        return;
    Error line = {0};
    error_format(&line, "note: %s: %s has %jd numbered value%s", encoding->input->name,
                 encoding_column_name(encoding, column).text, numbered, numbered == 1 ? "" : "s");
    if (distinct > numbered)
        error_append(&line, ", of %jd", distinct);
    if (counts->missing || counts->unknown)
        error_append(&line, "; of %jd rows, %jd without a value and %jd with another get 0", rows, counts->missing,
                     counts->unknown);
    note(notes, "%s", line.message);
    if (numbered > 0 && counts->unknown > 0 && counts->missing + counts->unknown == rows)
        note(notes, "warning: %s: no row has any of the values of %s that the weights were trained with",
             encoding->input->name, encoding_column_name(encoding, column).text);
}

const Encoder dlc_category_encoder = {.raw_bytes = sizeof(RawValue),
                                      .take = take_category,
                                      .encode = encode_category,
                                      .open = open_categories,
                                      .close = close_categories,
                                      .learn = learn_categories,
                                      .recall = recall_categories,
                                      .learning_bytes = learning_bytes,
                                      .kept_bytes = kept_bytes,
                                      .tell = tell_of_column};
