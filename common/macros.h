// Small macros that every part uses.
#pragma once

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// For a >= 0 and b > 0.
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define ROUND_UP(a, b) (CEIL_DIV(a, b) * (b))

// Sets of axes or of loops are 32-bit masks.
#define BIT(position) (1u << (position))
#define HAS_BIT(mask, position) ((((mask) >> (position)) & 1u) != 0)

// Binds `position` to each member of a mask, from the lowest.
#define FOR_BITS(position, mask)                                                                                       \
    for (int position = 0; position < 32 && ((mask) >> position); position++)                                          \
        if (HAS_BIT(mask, position))
