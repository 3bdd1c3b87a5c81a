// An input that an encoder makes from what the caller gives: doubles, or else strings, one for each column.
#pragma once

#include "runtime/session/session.h"

typedef struct RawInput RawInput;

// For batches of up to `rows`. Gives NULL on failure.
RawInput *raw_input_open(const Session *session, int64_t input, int64_t rows, Error *error);
void raw_input_close(RawInput *raw); // accepts NULL

// Call when the session has other weights, whose statistics and maps are then taken up for the next rows.
void raw_input_forget(RawInput *raw);

// Gives the input's values for some of the caller's rows, which last until the next call. NULL on failure.
void *raw_input_encode(RawInput *raw, const void *given, int64_t first, int64_t rows, Error *error);
