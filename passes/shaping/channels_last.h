// The form in memory of a convolution that a target claims: its operands and its result are dense and channels-last.
#pragma once

#include "ir/graph.h"

// The `serial` of a value that has memory of its own, but that any number of convolutions may read there.
enum { SERIAL_OF_SHARED_OPERAND = -1 };

// For a graph in which only the claimed convolutions are left.
Graph *arrange_claimed_convolutions(const Graph *graph);
