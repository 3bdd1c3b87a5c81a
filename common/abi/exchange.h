// How the ranks that share a training step exchange values. Like abi.h, this is known to the compiler too.
//
// Every rank runs a shared entry on its own consecutive rows of the batch. A rank without any runs it on the batch's
// first row, which then counts for nothing. All get the same loss and the same new states, or their pieces of those.
//
// With micro-batches, each rank instead runs the entries for parts on its own rows, and keeps those rows from the start
// of their state on. A shared entry then combines the accumulators, which a rank without rows clears beforehand.
//
// In an entry that only runs in lockstep, ranks do not know each other's rows. There the whole batch has room for the
// most that each may have, and a gather fills that with zeros.
#pragma once

#include "common/abi/sizes.h"

typedef enum {
    DLC_COLLECTIVE_SUM,     // of f32 or i32, over all ranks, in place. Every rank must get the same bits.
    DLC_COLLECTIVE_GATHER,  // the target gets each rank's rows of the source, in the ranks' order
    DLC_COLLECTIVE_SCATTER, // of f32: the target gets this rank's rows of the sum of the ranks' sources
} DlcCollectiveKind;

typedef struct {
    int64_t kind;           // DlcCollectiveKind
    int64_t type;           // DlcType
    DlcSize elements;       // for a gather or a scatter, those of one row or slab
    int64_t slabs;          // that the ranks divide; or 0 if they divide the batch's rows
    int64_t source, target; // buffers of the entry. In a program for a GPU they are always on the GPU.
} DlcCollective;

// What a launch asks of DlcFrame.exchange. With collectives, it starts them, after the launches before it; they may go
// on beside the launches after it. With none, it waits for all that were started, whose buffers lie untouched until
// then.
typedef struct {
    int64_t count;
    const DlcCollective *collectives;
} DlcExchange;
