// Finds whether a mask hides later positions, however the program has made it.
#pragma once

#include "ir/model.h"

typedef enum {
    HIDDEN_AS_ZERO,  // or false
    HIDDEN_AS_LOWEST // -inf, or so low that a softmax makes 0 of it
} Hiding;

// Whether x has that value wherever its place along `key_axis` is after that along `query_axis`, whatever the inputs
// and the weights are. This is tried at each of the first queries with the next key, and at a seeded sample of others.
// A buffer that training never assigns counts as its first value.
bool hides_later_positions(const Model *model, const Node *x, int query_axis, int key_axis, Hiding hiding);
