// Where a batch's rows lie along an axis of size c * batch: as blocks of [batch, inner], end to end.
//
//   x.flatten(), for x [batch, 4]       one block, with inner 4
//   x.T.flatten()                       four blocks, with inner 1
//   cat([y, x.flatten()])               one with inner 1, and one with inner 4
//   cat([ones([batch]), zeros([4 * batch])])   one with inner 1, and then a uniform stretch, which fits any blocks
//
// Lengths here count multiples of `batch`. A function gives no runs where no blocks can describe its result.
#pragma once

#include "ir/size.h"
#include "support/vec.h"

// `count` blocks with one `inner`. If that is 0, they are a uniform stretch of count * batch elements.
typedef struct {
    Dim count, inner;
} Run;

typedef VEC(Run) Blocks;

// How many elements of a tensor each one on the axis comes after and before: the products of the other axes' sizes.
typedef struct {
    Dim before, after;
} Surroundings;

Blocks blocks_uniform(Arena *arena, Dim length);
Blocks blocks_concat(Arena *arena, Blocks first, Blocks second);
Blocks blocks_slice(Arena *arena, Blocks blocks, Dim start, Dim length);
// The blocks that fit both, as the operands of an elementwise op must.
Blocks blocks_unify(Arena *arena, Blocks a, Blocks b);
// Whether there is a uniform stretch.
bool blocks_are_open(Blocks blocks);
// With each uniform stretch as one block.
Blocks blocks_settle(Arena *arena, Blocks blocks);
Blocks blocks_reshape(Arena *arena, Blocks blocks, Surroundings from, Surroundings to);
