// Chooses between keeping values and computing them again, as a minimum cut.
#pragma once

#include "ir/graph.h"

// Either cost may be infinite, as long as some choice is not.
typedef struct {
    double keep; // 0 if the value is at hand anyway
    double redo; // from its operands, each of which must then be kept or redone in turn
    bool wanted;
} CutCosts;

typedef enum { CUT_UNUSED, CUT_KEPT, CUT_REDONE } CutChoice;

// The cheapest way to have every wanted node whose id is in [first, end); of equal ways, the one that redoes least.
// Earlier nodes are at hand. Both arrays are by id.
void cheapest_cut(const Graph *graph, int first, int end, const CutCosts *costs, CutChoice *choices);
