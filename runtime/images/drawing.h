// `predict --draw`: writes each row's image with the shapes that an output has for it.
#pragma once

#include "runtime/data/dataset.h"

typedef struct Drawing Drawing;

// Checks the options against the program, so that wrong usage is refused before any work.
bool drawing_check(const DlcProgram *program, const DataOptions *options, Error *error);

// Makes the folder. The data set must outlive the drawing, which is for free(). NULL on failure.
Drawing *drawing_open(const DlcProgram *program, const Dataset *dataset, Error *error);

// Draws the data set's next rows. `values` has a host address for each of the program's outputs.
bool drawing_write(Drawing *drawing, const RaggedRows *outputs, int64_t rows, Error *error);

const char *drawing_folder(const DataOptions *options);
