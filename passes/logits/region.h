// Finds the work on a projection's logits that can be done for some tokens without the rest.
//
// Each value in it is a matrix in disguise. Its tokens are all its axes but one, and keep their order throughout.
#pragma once

#include "passes/base/compilation.h"

// A contraction of [tokens..., depth] with [depth, many classes].
typedef struct {
    int weight; // which operand
    int class_axis, depth_axis;
    Dim tokens;
    int64_t classes;
} Projection;

bool is_projection_to_classes(const Node *node, const PassOptions *options, Projection *projection);

typedef enum {
    ROLE_BEFORE,    // it does not depend on the logits
    ROLE_LOGITS,    // in the loop, with an element for each token and class
    ROLE_PER_TOKEN, // in the loop, with one for each token
    ROLE_ROWS,      // a product over the classes, which gives each token a row. Only later work reads it.
    ROLE_TOTAL,     // a sum or a product over the tokens, likewise
    ROLE_AFTER,
} LoopRole;

typedef struct {
    LoopRole role;
    int axis; // that does not count tokens: of the classes, or of a row. NO_AXIS if there is none.
} Member;

// By id. NULL if the work cannot be done in blocks, or has no softmax.
const Member *find_region(const Graph *graph, const Node *root, const Projection *projection);

// The one long axis that a contraction's result has from this operand alone, or NO_AXIS.
int own_axis(const Node *contraction, int operand);
