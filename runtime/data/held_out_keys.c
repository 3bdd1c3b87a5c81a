#include "runtime/data/held_out_keys.h"

#include "common/bytes/text_index.h"
#include "common/macros.h"
#include "runtime/data/dataset.h"
#include "runtime/data/values/instant_text.h"
#include "runtime/data/values/key.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>
#include <xxhash.h>

enum { ROWS_AT_ONCE = 1024 };

typedef struct {
    IdReader reader;
    Key key;
    TextIndex classes;
    bool has_numbers, has_dates;
} KeyMaker;

static bool key_of_time(KeyMaker *maker, Span text, uint64_t *key, Error *error) {
    double value = 0;
    Instant instant;
    if (instant_from_iso(text, &instant)) {
        maker->has_dates = true;
        value = (double)instant.seconds + instant.nanoseconds * 1e-9;
    } else if (number_scan(text.text, span_end(text), '.', &value) == span_end(text) && isfinite(value)) {
        maker->has_numbers = true;
    } else {
        return FAIL(error, "%s is neither a number nor a time such as 2024-01-31 09:30", describe_span(text).text);
    }
    *key = number_rank(value == 0 ? 0 : value); // -0 is 0
    return !maker->has_dates || !maker->has_numbers || FAIL(error, "the column has both dates and numbers");
}

static bool key_of_class(KeyMaker *maker, Span name, uint64_t *key, Error *error) {
    int64_t known = text_index_get(&maker->classes, name), count = text_index_count(&maker->classes);
    *key = known < 0 ? count : known;
    if (known < 0 && count == DATA_MAX_LABELS)
        return FAIL(error, "the column has more than the limit of %d different values", DATA_MAX_LABELS);
    return known >= 0 || text_index_put(&maker->classes, name, count, error);
}

static bool key_of_id(KeyMaker *maker, SplitRule rule, uint64_t *key, Error *error) {
    Span text;
    if (!id_reader_next(&maker->reader, &text, error))
        return false;
    if (span_trim(text).length == 0)
        return FAIL(error, "the value is missing");
    if (rule == SPLIT_BY_TIME)
        return key_of_time(maker, span_trim(text), key, error);
    Cell cell = cell_of(CELL_STRING, text);
    if (!cell_key(&cell, false, &maker->key, error))
        return false;
    *key = XXH64(maker->key.text.text, maker->key.text.length, 0);
    return rule == SPLIT_BY_GROUP || key_of_class(maker, maker->key.text, key, error);
}

static bool name_place(const Dataset *dataset, const Target *target, int64_t row, Error *error) {
    Error place = {0};
    dataset_append_origin(dataset, row, &place);
    return FAIL_WITHIN(error, "%s, column %s: ", place.message, describe_span(span_of(target->name)).text);
}

static bool keys_of_ids(const Dataset *dataset, const Target *target, Store *keys, int64_t *classes, Error *error) {
    KeyMaker maker = {.reader.ids = &target->ids};
    bool ok = true;
    for (int64_t row = 0; ok && row < dataset->rows; row++) {
        uint64_t key;
        ok = key_of_id(&maker, dataset->request.options->split.rule, &key, error)
                 ? store_append(keys, &key, sizeof key, error)
                 : name_place(dataset, target, row, error);
    }
    *classes = text_index_count(&maker.classes);
    text_index_free(&maker.classes);
    key_free(&maker.key);
    return ok;
}

bool held_out_keys(const Dataset *dataset, const Target *target, Store *keys, int64_t *classes, Error *error) {
    if (target && !target->tensor)
        return keys_of_ids(dataset, target, keys, classes, error);
    *classes = target ? label_map_count(target->labels) : 1;
    int64_t stored[ROWS_AT_ONCE];
    double labels[ROWS_AT_ONCE] = {0};
    uint64_t block[ROWS_AT_ONCE];
    for (int64_t first = 0; first < dataset->rows; first += ROWS_AT_ONCE) {
        int64_t count = MIN(ROWS_AT_ONCE, dataset->rows - first);
        if (target && !column_read(&target->column, first, count, stored, error))
            return false;
        if (target)
            elements_decode(element_type_of(target->column.type), stored, count, labels);
        for (int64_t i = 0; i < count; i++) // an array may have numbers that no label stands for
            block[i] = labels[i] >= 0 && labels[i] < (double)*classes ? (uint64_t)labels[i] : 0;
        if (!store_append(keys, block, count * (int64_t)sizeof *block, error))
            return false;
    }
    return true;
}
