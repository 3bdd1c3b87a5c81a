// A group of processes that exchange through MPI's non-blocking collectives.
#pragma once

#include <pthread.h>

#include "runtime/mpi/library.h"
#include "runtime/ranks/group.h"

enum { HOST_NAME_BYTES = 256, MOST_CHUNKS = 8 };

typedef struct Scatter Scatter;

typedef struct Request {
    struct Request *next;
    MPI_Request handle;
    int numbers[]; // that MPI reads while the operation lasts
} Request;

typedef struct {
    Group base;
    MpiLibrary mpi;
    MPI_Op float_max, float_min, double_max, double_min;
    MPI_Comm for_scatters;
    char (*hosts)[HOST_NAME_BYTES]; // each rank's; NULL until they are known
    bool *present;                  // the ranks that have answered the roll call

    // The lock guards the library, and all that follows.
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t helper;
    Request *first, *last;           // under way, from the oldest
    int failure;                     // of the first of them that failed, or MPI_SUCCESS
    Scatter *scatters;               // those with chunks yet to start, from the oldest
    MPI_Request chunks[MOST_CHUNKS]; // a ring of those that are under way
    int64_t chunks_started, chunks_finished;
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

bool world_create_reductions(World *world, Error *error);
bool world_start_reduce(Group *group, void *values, int64_t count, DlcType type, GroupReduction how, Error *error);
bool world_start_gather(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);
bool world_start_collect(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error);

// ---- scatters.c ----

bool world_start_scatter(Group *group, const float *all, float *mine, const int64_t *bytes, Error *error);

// Starts the chunks for which there is room, and gives whether all have finished. Needs the lock.
bool world_advance_scatters(World *world);
