#include "runtime/data/fingerprint.h"

#include "common/macros.h"
#include "runtime/data/images/image_column.h"
#include "runtime/data/storage/ragged_column.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <xxhash.h>

// Checkpoints store these hashes, so the sample must never change.
enum { SAMPLES = 64, SAMPLE_BYTES = 64 << 10 };

// An image file counts by its size, which spares decoding it.
static bool hash_image(const Target *target, int64_t row, uint64_t *hash, Error *error) {
    EncodedImage image;
    bool ok = encoded_image_open(target, row, &image, error);
    if (ok && image.bytes.store)
        *hash = XXH64(&image.bytes.size, sizeof image.bytes.size, *hash);
    encoded_image_close(&image);
    return ok;
}

static bool hash_ragged_rows(const Column *column, int64_t first, int64_t end, void *values, uint64_t *hash,
                             Error *error) {
    for (int64_t row = first, bytes = 0; row < end && bytes < SAMPLE_BYTES; row++) {
        RowShape shape;
        if (!ragged_column_read(column, row, values, &shape, error))
            return false;
        *hash = XXH64(shape.dims, column->ragged->rank * sizeof *shape.dims, *hash);
        *hash = XXH64(values, row_bytes(column->ragged, &shape), *hash);
        bytes += column->places->row_bytes + row_bytes(column->ragged, &shape);
    }
    return true;
}

// Takes the first rows of each of SAMPLES equal stretches, which for a small input is all of them.
static bool hash_input(const Target *target, uint64_t *hash, Error *error) {
    const Column *column = &target->column;
    int64_t stretch = CEIL_DIV(column->rows, SAMPLES);
    int64_t most_rows = MIN(stretch, MAX(SAMPLE_BYTES / MAX(column->row_bytes, 1), 1));
    void *values = allocate(most_rows, column->row_bytes, error);
    bool ok = values != NULL;
    for (int64_t first = 0; ok && first < column->rows; first += stretch) {
        int64_t rows = MIN(most_rows, column->rows - first);
        if (target->images.places)
            ok = hash_image(target, first, hash, error);
        else if (column->ragged)
            ok = hash_ragged_rows(column, first, MIN(first + stretch, column->rows), values, hash, error);
        else if ((ok = column_read(column, first, rows, values, error)))
            *hash = XXH64(values, rows * column->row_bytes, *hash);
    }
    free(values);
    return ok;
}

static bool add_fingerprint(json_t *fingerprints, const Target *target, uint64_t hash, Error *error) {
    if (!hash_input(target, &hash, error))
        return false;
    char *key = allocate_text(error, "%s: %s", target->name, describe_rows(target->tensor).text);
    bool ok = json_object_set_new(fingerprints, key, json_sprintf("%016" PRIx64, hash)) == 0;
    free(key);
    return ok || FAIL_OUT_OF_MEMORY(error);
}

json_t *dataset_fingerprints(const Dataset *dataset, Error *error) {
    json_t *fingerprints = json_object();
    for (int64_t i = 0; i < dataset->request.input_count; i++) {
        if (dataset->request.used[i] &&
            !add_fingerprint(fingerprints, &dataset->targets[i], dataset->split_hash, error)) {
            json_decref(fingerprints);
            return NULL;
        }
    }
    return fingerprints;
}
