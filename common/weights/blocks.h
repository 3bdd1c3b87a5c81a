// dlc embeds a weight that it has rounded to DlcBlocks as a tensor of bytes, U8[rows, blocks in a row, bytes in one].
#pragma once

#include "common/weights/safetensors.h"

#include <string.h>

static inline bool holds_blocks_of(const StoredTensor *tensor, const DlcState *state) {
    const int64_t *declared = state->tensor.dims;
    return state->compact == DLC_STORAGE_INT8 && strcmp(tensor->dtype, "U8") == 0 && tensor->rank == 3 &&
           tensor->dims[0] == declared[0] && tensor->dims[1] == declared[1] / DLC_BLOCK_ELEMENTS &&
           tensor->dims[2] == sizeof(DlcBlock);
}
