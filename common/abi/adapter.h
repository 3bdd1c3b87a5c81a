// Low-rank adapters, which train beside a frozen weight.
#pragma once

#include <stdint.h>

// The layer acts as if its weight were `weight + scale * up @ down`. Those three are the numbers of states.
typedef struct {
    int64_t weight; // [out, in], or if transposed [in, out]
    int64_t down;   // [rank, in]
    int64_t up;     // [out, rank], which starts at zero
    double scale;
    int64_t is_transposed;
} DlcAdapter;
