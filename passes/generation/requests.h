// Which positions of each value a step of generation needs, and how it gets them. requests.c works that out from the
// logits backwards, and step.c then builds the step forwards.
//
// A step is given the `new` last of the `seen` tokens so far.
#pragma once

#include "passes/generation/positions.h"

typedef enum {
    SPAN_WHOLE, // of an axis that counts no positions
    SPAN_LAST,
    SPAN_NEW,
    SPAN_SEEN,
} SpanKind;

// Those positions, with the first moved on by `skipped` and the end by `ahead`, as slices and windows ask.
typedef struct {
    int64_t kind, skipped, ahead;
    PositionAxis positions;
} Span;

typedef struct {
    Span along[MAX_RANK];
} Spans;

typedef enum {
    GET_COMPUTED, // by the node's op, from its operands' requests
    GET_CUT,      // out of `source`, which has more positions
    GET_CACHED,   // from a cache, to which each step adds `source`
    GET_KEPT,     // from a state, since it is the same at every step
} Means;

typedef struct Request {
    const Node *node;
    Spans spans;
    const Node *reaches_ahead; // the op that has asked for more than the positions so far, or NULL
    Means means;
    struct Request *source;    // of the same node
    struct Request **operands; // NULL for one that is not needed
    Node *value;               // in the step's graph
} Request;

typedef VEC(Request *) Requests;

// By id. NULL, after a message, if some position of the logits depends on a later token.
Requests *find_requests(Arena *arena, const Model *model, const Graph *graph, const PositionFacts *facts);

static inline AxisSet spanned_axes(const Spans *spans) {
    AxisSet axes = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        axes |= spans->along[axis].kind == SPAN_WHOLE ? 0 : 1u << axis;
    return axes;
}
