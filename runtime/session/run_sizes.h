// The values of a program's declared sizes: which inputs give them, and whether a run may have them.
#pragma once

#include "runtime/data/values/row_shape.h"
#include "runtime/session/session.h"

// Whether tasks need an input from the user. Lengths are never given, but what they measure is. So is the first input
// that names a size which they use, if they use none that does.
bool tasks_read_input(const DlcProgram *program, unsigned tasks, int64_t input);

// The number of the declared size that an input's ragged axis names.
int size_of_axis(const DlcProgram *program, const DlcTensor *input, int64_t axis);

// The sizes that are declared `masked`, by their numbers; and whether a variable depends on any of them.
unsigned masked_sizes(const DlcProgram *program);
bool variable_is_masked(const DlcSizes *sizes, int64_t variable);

// Raises the sizes that an input names to the shape of one of its rows.
void sizes_include_shape(const DlcProgram *program, int64_t input, const RowShape *shape, SizeValues *sizes);

// A row's own: of each size, the longest axis that names it among the row's inputs, which may be 0.
SizeValues sizes_of_row(const DlcProgram *program, const RaggedRows *inputs, int64_t row);

// Those for a run on `count` rows: the longest of each, and at least 1. `rows` lists them, or is NULL for the first.
SizeValues sizes_of_rows(const DlcProgram *program, const RaggedRows *inputs, const int64_t *rows, int64_t count);
SizeValues sizes_at_least_one(const DlcProgram *program, SizeValues sizes);

// The shape of one row of an input, an output or a partial.
RowShape session_row_shape(const Session *session, const DlcTensor *tensor, const SizeValues *sizes);

// At the sizes that the session's next run has.
int64_t session_row_bytes(const Session *session, const DlcTensor *tensor);

// The first of the task's requirements that the sizes do not meet, or NULL.
const DlcRequirement *unmet_requirement(const Session *session, Task task, const SizeValues *sizes);

// Fails with "FILE:LINE: length - 4 must be at least 1, but length is 3" if there is one.
bool check_sizes(const Session *session, Task task, const SizeValues *sizes, Error *error);
