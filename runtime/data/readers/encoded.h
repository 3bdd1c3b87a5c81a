// The reader of every input that an encoder makes: see encoders/encoder.h. Until the rows are converted, the target's
// column has their raw values.
#pragma once

#include "runtime/data/encoders/encoder.h"
#include "runtime/data/loading/records.h"

extern const Reader dlc_encoded_reader;

// Its parts, for a reader that keeps `extra_bytes` of its own after each row's raw values, which encoded_take_cells
// puts in binding_next_row. The input need not have an encoder.
bool encoded_start(Dataset *dataset, Target *target, int64_t extra_bytes, Error *error);
bool encoded_open(Binding *binding, Error *error);
bool encoded_take_cells(Binding *binding, const Cell *cells, Error *error);
void encoded_release(Target *target);
ReaderMemory encoded_memory(const DlcReader *reader);

// Learns, or recalls what was learned, and then gives each row's values and extra bytes to `visit`.
typedef bool EncodedVisitor(void *context, int64_t row, const void *values, const void *extra, Error *error);
bool encoded_visit_rows(Dataset *dataset, Target *target, EncodedVisitor *visit, void *context, Error *error);
