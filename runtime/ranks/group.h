// The ranks that share a command's batches: processes under an MPI launcher, or a thread for each GPU.
//
// Every rank runs the whole command, and starts the same operations in the same order. Rank 0 leads: it alone writes
// files, results and messages. A lone process has no group, so the group_ functions accept NULL.
#pragma once

#include "common/abi/abi.h"
#include "common/base/error.h"

typedef struct Group Group;

// All memory is the host's. That of a started operation is left alone until `wait`; several may be under way.
typedef struct {
    // In place, and every rank gets the same bits. NULL in a group of threads, whose kernels exchange through NCCL.
    bool (*start_sum)(Group *group, void *values, int64_t count, DlcType type, Error *error);
    // Puts the ranks' parts one after another in everyone's `all`. `bytes` has each rank's size, which may be 0, and
    // is free again on return. `mine` lies outside `all`.
    bool (*start_gather)(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);
    // The same, but only the leader receives. The others have NULL for `all`. Together the parts are below 2 GiB.
    bool (*start_collect)(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);
    // A gather's reverse: `mine` gets this rank's part of the sum of everyone's `all`. NULL in a group of threads.
    bool (*start_scatter)(Group *group, const float *all, float *mine, const int64_t *bytes, Error *error);
    // For all that was started. After `timeout_seconds` it fails, and names the ranks that have not arrived.
    bool (*wait)(Group *group, Error *error);
    // Prints the line on standard error and ends every rank, with this exit status. It does not return.
    void (*abort)(Group *group, const char *line, int status);
    // After a command that succeeded. Frees the group.
    void (*close)(Group *group);
} GroupMethods;

// Each kind of group starts with this.
struct Group {
    const GroupMethods *methods;
    int rank, size;
    int local_rank, local_size; // among the ranks on this machine
    bool is_threads;
    double timeout_seconds;
    double waited_seconds; // kept by group_wait
};

static inline int group_rank(const Group *group) {
    return group ? group->rank : 0;
}

static inline int group_size(const Group *group) {
    return group ? group->size : 1;
}

bool group_wait(Group *group, Error *error);

// Gathers `bytes` bytes from each rank, and waits.
bool group_exchange(Group *group, const void *mine, void *all, int64_t bytes, Error *error);

// Gives every rank the leader's `value`.
bool group_announce(Group *group, void *value, int64_t bytes, Error *error);

// Sets the number to the largest that any rank has.
bool group_most(Group *group, int64_t *number, Error *error);

// Sets each bit that is set on any rank.
bool group_union(Group *group, unsigned *bits, Error *error);

// The same for one bit.
bool group_any(Group *group, bool *holds, Error *error);

// Returns once every rank has come here.
bool group_barrier(Group *group, Error *error);

// Ends the job with the error, after this rank's number.
void group_fail(Group *group, const Error *error);

// One rank's consecutive rows of a batch.
typedef struct {
    int64_t first, rows;
} Share;

Share group_share(int64_t whole_rows, int rank, int size);

// Joins the job of the launcher that started this process, and that says it has started so many.
bool mpi_join(Group **group, long launched, double timeout_seconds, Error *error);
