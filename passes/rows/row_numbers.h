// A program with a masked size has its rows run in groups of like length, out of their order. A hidden input then tells
// each row its number, for what depends on that: its random numbers, and `arange(batch)`.
#pragma once

#include "ir/model.h"

// By their numbers.
uint32_t model_masked_sizes(const Model *model);

// Does nothing unless a size is masked.
void add_row_numbers_input(Model *model);

// i32[batch]: the place of each row of a run in its batch or, in inference, in its data set. The run has no other
// ranks' rows, and `may_be_grouped` says that its own need not be consecutive.
Node *row_numbers(Graph *graph, const Model *model, bool may_be_grouped);

// What stands for an IOTA over `batch` in a run whose rows may be grouped.
Node *grouped_iota(Graph *graph, const Model *model, const Node *iota);
