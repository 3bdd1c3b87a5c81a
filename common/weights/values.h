// Reads the values of a tensor that was matched with a state of floats.
#pragma once

#include "common/weights/matching.h"

enum { VALUES_AT_ONCE = 32 * 1024 };

typedef struct {
    double stored[VALUES_AT_ONCE];
    float floats[VALUES_AT_ONCE];
} ValuePiece;

// Whether the tensor is in the state's compact form as it lies.
bool is_stored_compact(const DlcState *state, const StoredTensor *tensor);

// Fills the piece's floats with at most that many of the state's elements.
bool read_values(const DlcState *state, const Match *match, int64_t first, int64_t count, ValuePiece *piece,
                 Error *error);
