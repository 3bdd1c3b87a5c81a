// A group of processes that exchange through MPI's non-blocking collectives.
#pragma once

#include <pthread.h>

#include "runtime/mpi/library.h"
#include "runtime/ranks/group.h"

enum { HOST_NAME_BYTES = 256, CHUNK_FLOATS = 32 << 10, MOST_SWAPS = 4 };

typedef struct Scatter Scatter;

// One step of a scatter: a chunk of terms is received from one rank, and another is sent to another.
typedef struct {
    MPI_Request requests[2];
    float *sums; // to which the received terms are added
    int count;
} Swap;

typedef struct Request {
    struct Request *next;
    MPI_Request handle;
    int numbers[]; // that MPI reads while the operation lasts
} Request;

typedef struct {
    Group base;
    MpiLibrary mpi;
    MPI_Comm for_scatters;
    char (*hosts)[HOST_NAME_BYTES]; // each rank's; NULL until they are known
    bool *present;                  // the ranks that have answered the roll call

    // The lock guards the library, and all that follows.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t helper;
    Request *first, *last;           // under way, from the oldest
    int failure;                     // of the first of them that failed, or MPI_SUCCESS
    Scatter *scatters;               // those with swaps yet to start, from the oldest
    Swap swaps[MOST_SWAPS];          // a ring of those that are under way
    float (*arrivals)[CHUNK_FLOATS]; // where each of those receives
    int64_t swaps_started, swaps_finished;
    bool has_joined, is_waiting, is_closing;
} World;

// ---- requests.c ----

// Starts the thread that moves operations along while the rank computes. Until `has_joined`, it keeps the time.
bool world_start_helper(World *world, Error *error);
void world_stop_helper(World *world);

// Takes the lock, and gives a request with room for that many numbers. On failure the lock is not held.
Request *world_begin_request(World *world, int number_count, Error *error);

// Takes the result of the call that was to start the request, and gives up the lock.
bool world_end_request(World *world, Request *request, int result, Error *error);

bool world_wait(Group *group, Error *error);

// ---- collectives.c ----

bool world_start_sum(Group *group, void *values, int64_t count, DlcType type, Error *error);
bool world_start_gather(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);
bool world_start_collect(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);

// ---- scatters.c ----

bool world_start_scatter(Group *group, const float *all, float *mine, const int64_t *bytes, Error *error);

// Starts the swaps for which there is room, and gives whether all have finished. Needs the lock.
bool world_advance_scatters(World *world);
