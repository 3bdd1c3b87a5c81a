// The compact forms in which a matrix of weights may lie in memory. Graphs know only its floats: a launch that reads
// such a matrix has a second kernel, which widens each element as it is loaded.
#pragma once

#include <stdint.h>

typedef enum {
    DLC_STORAGE_PLAIN, // as the tensor's type says
    DLC_STORAGE_BF16,  // only for values that bf16 holds exactly
    DLC_STORAGE_INT8,  // in DlcBlocks, to which the values are rounded
} DlcStorage;

enum { DLC_BLOCK_ELEMENTS = 32 };

// Consecutive elements of a row, each of which is its code times the scale.
typedef struct {
    uint16_t scale; // in bf16
    int8_t codes[DLC_BLOCK_ELEMENTS];
} DlcBlock;

// The bytes that hold so many floats, which must fill whole blocks.
static inline int64_t dlc_storage_bytes(int64_t storage, int64_t elements) {
    if (storage == DLC_STORAGE_INT8)
        return elements / DLC_BLOCK_ELEMENTS * (int64_t)sizeof(DlcBlock);
    return elements * (storage == DLC_STORAGE_BF16 ? 2 : 4);
}

// Kernels name element n by the address `origin + n * step`, where `origin` is the first one's. In blocks, that is not
// where it lies, so they are also given the origin.
static inline int64_t dlc_storage_step(int64_t storage) {
    return storage == DLC_STORAGE_INT8 ? 1 : dlc_storage_bytes(storage, 1);
}

// How a device holds a state. A plain one lies where the plan put it.
typedef struct {
    int64_t storage; // DlcStorage
    const char *origin;
} DlcHolding;

// What a launch runs if the state that one of its bindings reads is held in its compact form. The kernel gets the
// state's origin as one more argument.
typedef struct {
    const void *kernel; // NULL if there is none
    int64_t binding, state;
} DlcCompactLaunch;
