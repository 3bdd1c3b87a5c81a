// Element types and operations.
#pragma once

#include "common/base/types.h"

#include <stdbool.h>

typedef enum {
#define TYPE(NAME, ...) TYPE_##NAME = DLC_##NAME,
#include "common/abi/types.def"
} Type;

const char *type_name(Type type);
int type_bytes(Type type);
bool type_is_float(Type type);
bool type_is_signed(Type type); // of an integer
// A float of fewer bytes than f32. It is stored, moved and multiplied in products, and takes no other arithmetic.
bool type_is_narrow(Type type);

typedef enum {
#define OP(name, ...) OP_##name,
#include "ir/ops.def"
    OP_COUNT
} Op;

typedef enum {
    CLASS_LEAF,
    CLASS_ELEMENTWISE,
    CLASS_VIEW,
    CLASS_INDEXED,
    CLASS_REDUCTION,
    CLASS_OPAQUE,
    CLASS_COMPOSITE,
    CLASS_MARKER,
} OpClass;

// Which of an op's float operands get a gradient.
typedef enum { GRADIENT_NONE, GRADIENT_FIRST, GRADIENT_ALL } OpGradient;

// The axes of an op's operands along which it moves or combines elements. Along the others it works on each position
// alone, so it could take any part of them at a time.
typedef enum {
    REACH_POINT,  // none
    REACH_AXIS,   // `axis`
    REACH_AXES,   // `axes`
    REACH_PICKED, // `axis` of the first operand, from which the second picks
    REACH_IDS,    // those that the first operand has
    REACH_ITEM,   // all, but for the first operand's first axis, which counts separate items
    REACH_KEYS,   // attention's: the last, and for the keys and the values also the one before
    REACH_ALL,
} OpReach;

const char *op_name(Op op);
OpClass op_class(Op op);
int op_operand_count(Op op);
int op_cost(Op op);
OpGradient op_gradient(Op op);
OpReach op_reach(Op op);
// TRANSFER and the collectives, which take a dense array and give one.
bool op_moves_data(Op op);
bool op_is_decoder(Op op);
// CONCAT and the ops of tapes, which take no launch: their parts are computed straight into their places.
bool op_only_places(Op op);
// ARGSORT, the decoders and the composites: no loops compute them, so one that reaches a back end is a call.
bool op_is_call(Op op);
// Calls and what moves data: code that is not generated does the work, so the operands and the result are dense.
bool op_needs_dense_arrays(Op op);
// Whether it has loops of its own, which no other node can share.
bool op_is_opaque(Op op);
bool op_is_host_only(Op op);
