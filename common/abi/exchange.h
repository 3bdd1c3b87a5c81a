// How the ranks that share a training step exchange values. Like abi.h, this is known to the compiler too.
//
// Every rank has all the states, and runs a shared entry on its own consecutive rows of the batch. A rank without any
// runs it on the batch's first row, which then counts for nothing. All get the same loss and the same new states.
//
// With micro-batches, each rank instead runs the entries for parts on its own rows, and keeps those rows from the start
// of their state on. A shared entry then combines the accumulators, which a rank without rows clears beforehand.
#pragma once

#include "common/abi/sizes.h"

// Rank r has the rows from dlc_shard_start(r) up to dlc_shard_start(r + 1).
static inline int64_t dlc_shard_start(int64_t whole_rows, int64_t rank, int64_t ranks) {
    int64_t extra = whole_rows % ranks;
    return whole_rows / ranks * rank + (rank < extra ? rank : extra);
}

typedef enum {
    DLC_COLLECTIVE_SUM,    // of f32 or i32, over all ranks, in place. Every rank must get the same bits.
    DLC_COLLECTIVE_GATHER, // the target gets each rank's rows of the source, in the ranks' order
} DlcCollectiveKind;

typedef struct {
    int64_t kind;           // DlcCollectiveKind
    int64_t type;           // DlcType
    DlcSize elements;       // for a gather, those of one row
    int64_t source, target; // buffers of the entry. In a program for a GPU they are always on the GPU.
} DlcCollective;

// What a launch asks of DlcFrame.exchange. With collectives, it starts them, after the launches before it; they may go
// on beside the launches after it. With none, it waits for all that were started, whose buffers lie untouched until
// then.
typedef struct {
    int64_t count;
    const DlcCollective *collectives;
} DlcExchange;
