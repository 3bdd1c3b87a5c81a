// hashed(...): XXH64 of a value's key, modulo the number of buckets. A missing value gives 0.
#include "runtime/data/encoders/encoder.h"

#include <xxhash.h>

static bool take_hash(Encoding *encoding, int64_t column, const Cell *cell, void *raw, Error *error) {
    if (!encoding_take_key(encoding, column, cell, error))
        return false;
    Span key = encoding->key.text;
    *(uint64_t *)raw = key.length ? XXH64(key.text, key.length, 0) : 0;
    return true;
}

static bool encode_bucket(Encoding *encoding, UNUSED int64_t column, const void *raw, void *values,
                          UNUSED Error *error) {
    *(int32_t *)values = raw ? (int32_t)(*(const uint64_t *)raw % (uint64_t)encoding->settings->size) : 0;
    return true;
}

static void tell_of_gaps(const Encoding *encoding, int64_t column, int64_t rows, FILE *notes) {
    if (encoding->counts[column].missing)
        note(notes, "note: %s: %s is missing in %jd of %jd rows, which get 0", encoding->input->name,
             encoding_column_name(encoding, column).text, encoding->counts[column].missing, rows);
}

const Encoder dlc_hashed_encoder = {sizeof(uint64_t), take_hash, encode_bucket, .tell = tell_of_gaps};
