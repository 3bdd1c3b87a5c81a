// The definition of random numbers. Every back end must give these bits.
//
//   mix(x):             x ^= x >> 16; x *= MIX_FIRST; x ^= x >> 15; x *= MIX_SECOND; x ^= x >> 15   (unsigned)
//   HASH(key, counter): mix(mix(counter + HASH_OFFSET) ^ key)
//
// An element of RANDOM has the bits HASH(key, position), where
//   key = HASH(HASH(HASH(seed_low, seed_high), step), call), and step is 0 in evaluation and -1 for first values;
//   position is its row-major position.
// If an axis is c * batch, the tensor is seen as [outer, batch, inner] around the first such: the key of row r is
// HASH(key, first_row + r), and the position counts within the row's [outer, inner]. So a row draws the same numbers
// however the rows are batched. Positions count as if every other run-time size were at its most, so padding changes
// no number either.
// A counter has 32 bits. So where there are more positions than RANDOM_BLOCK, the bits are
//   HASH(HASH(key, position / RANDOM_BLOCK), position mod RANDOM_BLOCK).
// As an f32, the element is (bits mod 2^24) / 2^24.
#pragma once

// The multipliers are from Chris Wellons's public-domain search for low-bias 32-bit mixers.
#define MIX_FIRST 0x21F0AAADu
#define MIX_SECOND 0x735A2D97u
#define HASH_OFFSET 0x9E3779B9u
#define RANDOM_FRACTION_BITS 24
#define RANDOM_BLOCK 0x100000000ll
#define RANDOM_INIT_STEP (-1)
