// Labels for the ops that a switch is not about. With them it needs no `default`, so the C compiler refuses it when an
// op that it is about has no case:
//
//   switch (op) {
//   case OP_NEG: ...
//   #define OP(...) CASE_UNLESS_CLASS(ELEMENTWISE, __VA_ARGS__)
//   #include "ir/ops.def"
//       break;
//   }
#pragma once

#include "ir/op.h"

// Each takes a row of ops.def last.
#define CASE_IF_CLASS(wanted, NAME, spelling, class, ...) IF_SAME_WORD(wanted, class, case OP_##NAME:, )
#define CASE_UNLESS_CLASS(wanted, NAME, spelling, class, ...) IF_SAME_WORD(wanted, class, , case OP_##NAME:)

#define CASE_UNLESS_MIXED_TYPES(NAME, spelling, class, operands, types, ...)                                           \
    IF_SAME_WORD(MIXED, types, , case OP_##NAME:)

// For a switch over the elementwise ops that pass a gradient, and for one over the others that do.
#define CASE_UNLESS_ELEMENTWISE_GRADIENT(NAME, spelling, class, operands, types, cost, gradient, ...)                  \
    IF_SAME_WORD(NONE, gradient, case OP_##NAME:, CASE_UNLESS_CLASS(ELEMENTWISE, NAME, spelling, class, __VA_ARGS__))
#define CASE_UNLESS_OTHER_GRADIENT(NAME, spelling, class, operands, types, cost, gradient, ...)                        \
    IF_SAME_WORD(NONE, gradient, case OP_##NAME:, CASE_IF_CLASS(ELEMENTWISE, NAME, spelling, class, __VA_ARGS__))

// Two equal words paste to one of the names below, whose comma moves `same` into the third place.
#define IF_SAME_WORD(a, b, same, different) THIRD_ARGUMENT(SAME_##a##_##b, same, different, )
#define THIRD_ARGUMENT(...) THIRD_OF_EXPANDED(__VA_ARGS__)
#define THIRD_OF_EXPANDED(first, second, third, ...) third
#define SAME_LEAF_LEAF ,
#define SAME_ELEMENTWISE_ELEMENTWISE ,
#define SAME_VIEW_VIEW ,
#define SAME_INDEXED_INDEXED ,
#define SAME_REDUCTION_REDUCTION ,
#define SAME_OPAQUE_OPAQUE ,
#define SAME_COMPOSITE_COMPOSITE ,
#define SAME_MIXED_MIXED ,
#define SAME_NONE_NONE ,
