// `predict --masks`: writes an output as a label image for each row, with the size and the name of the row's image.
#pragma once

#include "runtime/data/dataset.h"

typedef struct MaskFiles MaskFiles;

// What can be checked before any data is read. Does nothing without the flag.
bool mask_files_check(const DlcProgram *program, const DataOptions *options, Error *error);

// Fails if two rows would share a file, or if one would replace a file that dlc did not write. The result is for
// free(), or NULL.
MaskFiles *mask_files_open(const DlcProgram *program, const Dataset *dataset, Error *error);

// Takes the set's next rows.
bool mask_files_write(MaskFiles *files, const RaggedRows *outputs, int64_t rows, Error *error);
