#include "common/weights/blocks.h"

#include "common/macros.h"
#include "common/weights/storage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLED_ROWS = 128,
    NARROW_VARIANCE = 16,    // times less than that of a typical column
    MOST_IMPORTANCE = 10000, // for a column that does not vary at all
    SCALES_TRIED = 8,        // the last is about 4% coarser than the first
};

bool holds_blocks_of(const StoredTensor *tensor, const DlcState *state) {
    const int64_t *declared = state->tensor.dims;
    return state->compact == DLC_STORAGE_INT8 && strcmp(tensor->dtype, "U8") == 0 && tensor->rank == 3 &&
           tensor->dims[0] == declared[0] && tensor->dims[1] == declared[1] / DLC_BLOCK_ELEMENTS &&
           tensor->dims[2] == sizeof(DlcBlock);
}

// ---- The columns that matter most ----

typedef struct {
    double sum, squares;
} Moments;

static bool sample_columns(const BlockReader *reader, int64_t rows, Moments *moments, Error *error) {
    const int64_t *dims = reader->state->tensor.dims;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t first = 0; first < dims[1]; first += VALUES_AT_ONCE) {
            int64_t count = MIN(VALUES_AT_ONCE, dims[1] - first), row = dims[0] * i / rows;
            if (!read_values(reader->state, reader->match, row * dims[1] + first, count, reader->piece, error))
                return false;
            for (int64_t column = 0; column < count; column++) {
                double value = reader->piece->floats[column];
                moments[first + column].sum += value;
                moments[first + column].squares += value * value;
            }
        }
    return true;
}

static double variance_of(Moments moments, int64_t rows) {
    double mean = moments.sum / (double)rows;
    return moments.squares / (double)rows - mean * mean;
}

static bool weigh_columns(const BlockReader *reader, Error *error) {
    int64_t rows = MIN(SAMPLED_ROWS, reader->state->tensor.dims[0]), columns = reader->state->tensor.dims[1];
    Moments *moments = allocate(columns, sizeof *moments, error);
    bool ok = moments && sample_columns(reader, rows, moments, error);
    double logarithms = 0, varying = 0;
    for (int64_t column = 0; ok && column < columns; column++)
        if (variance_of(moments[column], rows) > 0) {
            logarithms += log(variance_of(moments[column], rows));
            varying++;
        }
    double typical = exp(logarithms / MAX(varying, 1)); // a geometric mean, which a few large columns hardly move
    for (int64_t column = 0; ok && column < columns; column++) {
        double ratio = typical / MAX(variance_of(moments[column], rows), typical / MOST_IMPORTANCE);
        reader->importance[column] = ratio >= NARROW_VARIANCE ? (float)ratio : 1;
    }
    free(moments);
    return ok;
}

bool block_reader_open(BlockReader *reader, const DlcState *state, const Match *match, Error *error) {
    *reader = (BlockReader){.state = state, .match = match};
    if (holds_blocks_of(match->tensor, state))
        return true;
    return (reader->piece = allocate(1, sizeof(ValuePiece), error)) &&
           (reader->importance = allocate(state->tensor.dims[1], sizeof(float), error)) && weigh_columns(reader, error);
}

void block_reader_close(BlockReader *reader) {
    free(reader->piece);
    free(reader->importance);
}

// ---- Rounding ----

static float weighted_error(const DlcBlock *block, const float *floats, const float *importance) {
    float rounded[DLC_BLOCK_ELEMENTS], sum = 0;
    storage_widen(DLC_STORAGE_INT8, block, DLC_BLOCK_ELEMENTS, rounded);
    for (int i = 0; i < DLC_BLOCK_ELEMENTS; i++)
        sum += importance[i] * (rounded[i] - floats[i]) * (rounded[i] - floats[i]);
    return sum;
}

static bool is_ordinary(const float *importance) {
    int ordinary = 0;
    for (int i = 0; i < DLC_BLOCK_ELEMENTS; i++)
        ordinary += importance[i] == 1;
    return ordinary == DLC_BLOCK_ELEMENTS;
}

// The values of a block, as a checkpoint has them, must give that block again, whose scale may then lie a step further.
static DlcBlock best_block(const float *floats, const float *importance) {
    uint16_t finest = finest_scale(floats);
    DlcBlock best = block_with_scale(floats, finest);
    float least = is_ordinary(importance) ? 0 : weighted_error(&best, floats, importance);
    for (int step = 1; step <= SCALES_TRIED && least > 0; step++) {
        DlcBlock other = block_with_scale(floats, (uint16_t)(finest + step));
        float found = weighted_error(&other, floats, importance);
        if (step < SCALES_TRIED ? found < least : found == 0) {
            best = other;
            least = found;
        }
    }
    return best;
}

bool read_blocks(const BlockReader *reader, int64_t first, int64_t count, DlcBlock *blocks, Error *error) {
    const Match *match = reader->match;
    if (!reader->importance)
        return safetensors_read(&match->file->contents, match->tensor, dlc_storage_bytes(DLC_STORAGE_INT8, first),
                                blocks, dlc_storage_bytes(DLC_STORAGE_INT8, count), error);
    if (!read_values(reader->state, match, first, count, reader->piece, error))
        return false;
    for (int64_t i = 0; i < count; i += DLC_BLOCK_ELEMENTS)
        *blocks++ =
            best_block(reader->piece->floats + i, reader->importance + (first + i) % reader->state->tensor.dims[1]);
    return true;
}
