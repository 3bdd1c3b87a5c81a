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

enum {
    MAX_ELEMENTWISE_OPERANDS = 3,
    MAX_CONTRACTION_TERMS = 2, // the operands that may follow its two factors
};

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

// The types of an op's result and operands. But for the last two, they are all one type.
typedef enum {
    TYPES_ANY,
    TYPES_WIDE,   // any that is not narrow
    TYPES_NUMBER, // of those, any but bool and u8
    TYPES_FLOAT,  // of those, a float
    TYPES_BOOL,
    TYPES_I32,
    TYPES_F32,
    TYPES_TEST,  // bool, from operands of one wide type
    TYPES_MIXED, // verify.c has its rule
} OpTypes;

// The operand for which a finite number of ordinary size can give NaN or infinity, as a divisor of 0 does.
typedef enum { RESTRICTED_NONE, RESTRICTED_FIRST, RESTRICTED_SECOND } OpRestricted;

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
OpTypes op_types(Op op);
int op_cost(Op op);
OpGradient op_gradient(Op op);
OpReach op_reach(Op op);
OpRestricted op_restricted(Op op);
// The elementwise op by which a reduction's parts combine into its value, or into the value whose position it gives.
Op op_combiner(Op reduction);
bool op_finds_position(Op op); // ARGMAX or ARGMIN
// TRANSFER and the collectives, which take a dense array and give one.
bool op_moves_data(Op op);
bool op_is_decoder(Op op);
bool op_is_convolution(Op op); // CONV, or one of its gradients
// CONCAT and the ops of tapes, which take no launch: their parts are computed straight into their places.
bool op_only_places(Op op);
// ARGSORT, the decoders and the composites: no loops compute them, so one that reaches a back end is a call.
bool op_is_call(Op op);
// Calls and what moves data: code that is not generated does the work, so the operands and the result are dense.
bool op_needs_dense_arrays(Op op);
// Whether it has loops of its own, which no other node can share.
bool op_is_opaque(Op op);
bool op_is_host_only(Op op);
