// The inside of the stand-in for libnccl.so.2. Ranks meet in shared memory, whether they are threads or processes.
#pragma once

#include "tests/gpusim/sim.h"

#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_RANKS = 16, CHUNK_BYTES = 1 << 18 };

typedef enum { ALL_REDUCE, ALL_GATHER, BROADCAST, REDUCE, REDUCE_SCATTER } CollectiveKind;

// What all ranks must agree on.
typedef struct {
    CollectiveKind kind;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int root;
    size_t count;
    int group_size;   // the communicator's calls in the same group, with this one
    uint64_t capture; // 0, or the number of the call that was captured: ranks must launch graphs of the same capture
} Signature;

// A rank's part of the shared memory. A collective takes a round for each chunk: every rank posts its own, and then
// takes what it needs from all of them.
typedef struct {
    atomic_bool joined;
    int size, device;
    char host[64];
    _Atomic uint64_t posted, taken; // rounds
    Signature signature;
    _Alignas(8) uint8_t chunk[CHUNK_BYTES];
} Seat;

struct ncclComm {
    Handle handle;
    ncclUniqueId id;
    int rank, size;
    int file; // on which each rank locks the byte of its number for as long as it lives
    Seat *seats;
    ncclResult_t state;
    bool blocking, left, is_connected;
    struct Clock *sequence;
    struct ncclComm *next; // in this process

    // The collective that is running:
    uint64_t done_bytes, finished;
    double waiting_since; // 0 if it is not waiting

    // The calls that have been made:
    uint64_t issued, last_group;
    pthread_t last_thread;
};

#define COMMUNICATOR "communicator"

typedef struct {
    Work work;
    ncclComm_t communicator;
    CUstream stream;
    Signature signature;
    const Span *send, *receive; // NULL where nothing is read or written
} Collective;

// ---- communicator.c ----

// The communicators of this process, linked by `next`.
ncclComm_t first_communicator(void);

// Waits for the other ranks to join, unless the communicator is non-blocking, and gives its state.
ncclResult_t finish_joining(ncclComm_t communicator);

// Takes GPUSIM_NCCL_MEMORY, once. As in NCCL, the first collective does this, unless NCCL_RUNTIME_CONNECT is 0.
ncclResult_t connect_channels(ncclComm_t communicator);

// The number of a rank that has ended or aborted before it posted the round, or -1.
int lost_rank(ncclComm_t communicator, uint64_t round);

// Fails once the communicator has waited longer than GPUSIM_NCCL_TIMEOUT.
void check_patience(ncclComm_t communicator, const char *what);

// ---- groups.c ----

// Finishes joining at once, or at the end of the thread's group.
ncclResult_t group_add_joining(ncclComm_t communicator);

// ---- exchange.c ----

size_t element_bytes(ncclDataType_t type);
bool run_collective(Work *work, Counts *counts);
