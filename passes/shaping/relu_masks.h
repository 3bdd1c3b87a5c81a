// A ReLU's gradient tests the ReLU's result. After a norm, the backward kernels read the norm's input anyway, so they
// can work the test out from that, and leave a stored result unread.
//
//   y = relu(norm(x)); select(y <= 0, 0, dy)   =>   select(norm(x) <= 0, 0, dy)
#pragma once

#include "ir/graph.h"

Graph *recompute_relu_masks(const Graph *graph);
