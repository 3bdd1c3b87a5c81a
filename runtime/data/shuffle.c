// A Feistel network permutes the numbers below a power of two. Applying it again to a result that is not a row, until
// one is, permutes the rows.
#include "runtime/data/shuffle.h"

// With fewer bits, a network reaches some orders much more often than others.
enum { LEAST_BITS = 6 };

enum { TOGETHER = 32 };

// SplitMix64's output function.
static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

Shuffle shuffle_new(int64_t rows, uint64_t seed, int64_t epoch) {
    const uint64_t stride = 0x9E3779B97F4A7C15U;
    int bits = LEAST_BITS;
    while ((rows - 1) >> bits > 0)
        bits++;
    Shuffle shuffle = {.rows = rows, .low_bits = bits / 2, .high_bits = bits - bits / 2};
    uint64_t state = scramble(scramble(seed + stride) + (uint64_t)epoch);
    for (int round = 0; round < SHUFFLE_ROUNDS; round++)
        shuffle.keys[round] = scramble(state += stride);
    return shuffle;
}

// Each round waits for the one before, so several numbers take theirs together.
static void permute(const Shuffle *shuffle, uint64_t *numbers, int count) {
    uint64_t low_mask = (UINT64_C(1) << shuffle->low_bits) - 1, high_mask = (UINT64_C(1) << shuffle->high_bits) - 1;
    uint64_t low[TOGETHER], high[TOGETHER];
    for (int i = 0; i < count; i++) {
        low[i] = numbers[i] & low_mask;
        high[i] = numbers[i] >> shuffle->low_bits;
    }
    for (int round = 0; round < SHUFFLE_ROUNDS; round += 2)
        for (int i = 0; i < count; i++) {
            low[i] = (low[i] + scramble(high[i] ^ shuffle->keys[round])) & low_mask;
            high[i] = (high[i] + scramble(low[i] ^ shuffle->keys[round + 1])) & high_mask;
        }
    for (int i = 0; i < count; i++)
        numbers[i] = high[i] << shuffle->low_bits | low[i];
}

void shuffle_rows(const Shuffle *shuffle, int64_t first, int64_t count, int64_t *rows) {
    uint64_t numbers[TOGETHER];
    int64_t places[TOGETHER], begun = 0;
    for (int walking = 0; walking > 0 || begun < count;) {
        for (; walking < TOGETHER && begun < count; walking++, begun++) {
            numbers[walking] = (uint64_t)(first + begun);
            places[walking] = begun;
        }
        permute(shuffle, numbers, walking);
        int left = 0;
        for (int i = 0; i < walking; i++) {
            rows[places[i]] = (int64_t)numbers[i];
            numbers[left] = numbers[i];
            places[left] = places[i];
            left += numbers[i] >= (uint64_t)shuffle->rows;
        }
        walking = left;
    }
}

int64_t shuffle_row(const Shuffle *shuffle, int64_t place) {
    int64_t row = 0;
    shuffle_rows(shuffle, place, 1, &row);
    return row;
}
