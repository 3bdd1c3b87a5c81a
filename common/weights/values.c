#include "common/weights/values.h"

#include "common/weights/blocks.h"
#include "common/weights/convert.h"
#include "common/weights/storage.h"

bool is_stored_compact(const DlcState *state, const StoredTensor *tensor) {
    return holds_blocks_of(tensor, state) || (state->compact == DLC_STORAGE_BF16 && strcmp(tensor->dtype, "BF16") == 0);
}

bool read_values(const DlcState *state, const Match *match, int64_t first, int64_t count, ValuePiece *piece,
                 Error *error) {
    const StoredTensor *tensor = match->tensor;
    bool in_blocks = holds_blocks_of(tensor, state);
    int64_t size = tensor->bytes / tensor->elements;
    int64_t from = in_blocks ? dlc_storage_bytes(DLC_STORAGE_INT8, first) : first * size;
    int64_t bytes = in_blocks ? dlc_storage_bytes(DLC_STORAGE_INT8, count) : count * size;
    if (!safetensors_read(&match->file->contents, tensor, from, piece->stored, bytes, error))
        return false;
    if (in_blocks)
        storage_widen(DLC_STORAGE_INT8, piece->stored, count, piece->floats);
    else
        convert_to_floats(tensor->dtype, piece->stored, count, piece->floats);
    return true;
}
