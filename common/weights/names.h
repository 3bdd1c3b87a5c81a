// The other names by which a file may call a weight.
#pragma once

#include "common/base/error.h"
#include "common/base/tensor.h"

// These two give a new string for free(), or NULL.

// With every tie followed: "head.weight" becomes "embedding.weight" in a program with `head = embedding`.
char *untied_name(const DlcProgram *program, const char *name, Error *error);

// With a last part of "gamma" or "beta", as TensorFlow's norms have, changed to "weight" or "bias".
char *respelled_name(const char *name, Error *error);

// With * for each position in a list, so that a stack of like layers takes one name.
Description pattern_of(const char *name);

// The number of the weight or buffer that a file of its own can fill, or -1.
int64_t table_named(const DlcProgram *program, const char *name);
