// An epoch's order of rows, as a function: it needs no memory, and can start anywhere.
// Resumed runs rely on these exact orders, so they must never change.
#pragma once

#include <stdint.h>

enum { SHUFFLE_ROUNDS = 12 };

typedef struct {
    int64_t rows;
    int low_bits, high_bits;
    uint64_t keys[SHUFFLE_ROUNDS];
} Shuffle;

Shuffle shuffle_new(int64_t rows, uint64_t seed, int64_t epoch);

// The row at a place in the order. Places 0 to rows - 1 give each row once.
int64_t shuffle_row(const Shuffle *shuffle, int64_t place);
// Those at `count` places from `first` on, which is faster than one by one.
void shuffle_rows(const Shuffle *shuffle, int64_t first, int64_t count, int64_t *rows);
