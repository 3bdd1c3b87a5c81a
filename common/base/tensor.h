// Sizes and spellings of the tensors that a program declares.
#pragma once

#include <stdbool.h>

#include "common/base/types.h"

// Small enough to return by value, as in printf("%s", describe_bytes(n).text).
typedef struct {
    char text[200];
} Description;

// For an input, an output or a column, these count one row.
int64_t dlc_tensor_elements(const DlcTensor *tensor);
int64_t dlc_tensor_bytes(const DlcTensor *tensor);

// A weight or a buffer, rather than something that only training needs.
static inline bool is_model_state(const DlcState *state) {
    return state->role == DLC_STATE_WEIGHT || state->role == DLC_STATE_BUFFER;
}

Description describe_dims(int64_t rank, const int64_t *dims); // "[512, 784]"
Description describe_rows(const DlcTensor *tensor);           // "u8[batch, 28, 28]"
Description describe_bytes(int64_t bytes);                    // "1.5 MiB"
