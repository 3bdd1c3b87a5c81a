// `predict --draw`: writes each row's image with an output's shapes or mask over it, and the truth if the data has it.
#pragma once

#include "runtime/data/dataset.h"

typedef struct Drawing Drawing;

// What can be checked before any data is read.
bool drawing_check(const DlcProgram *program, const DataOptions *options, Error *error);

// Makes the folder. NULL on failure.
Drawing *drawing_open(const DlcProgram *program, const Dataset *dataset, Error *error);
void drawing_close(Drawing *drawing); // accepts NULL

// Takes the set's next rows.
bool drawing_write(Drawing *drawing, const RaggedRows *outputs, int64_t rows, Error *error);
