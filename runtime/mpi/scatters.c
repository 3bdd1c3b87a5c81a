// Reduce-scatters, as swaps of a chunk at a time between pairs of ranks.
//
// Open MPI's MPI_Ireduce_scatter sums everything on rank 0, in scratch of twice the whole tensor's size, and even its
// MPI_Ireduce takes scratch whose peak depends on timing. Here every rank sums as much, in a fixed order, and MPI takes
// no scratch. Each rank starts the swaps in the same order, but when it has room, so they have a communicator of their
// own.
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/mpi/world.h"

struct Scatter {
    struct Scatter *next;
    const float *all;
    float *mine;
    // The next swap: of the chunks that begin `done` floats into each part, with the ranks that are `distance` away.
    int64_t done;
    int distance;
    int64_t largest_part;
    int64_t starts[]; // of each rank's part, and then the end
};

bool world_start_scatter(Group *group, const float *all, float *mine, const int64_t *bytes, Error *error) {
    World *world = (World *)group;
    Scatter *scatter = allocate(1, sizeof *scatter + (group->size + 1) * sizeof(int64_t), error);
    if (!scatter)
        return false;
    *scatter = (Scatter){.all = all, .mine = mine};
    for (int rank = 0; rank < group->size; rank++) {
        int64_t floats = bytes[rank] / (int64_t)sizeof(float);
        scatter->starts[rank + 1] = scatter->starts[rank] + floats;
        scatter->largest_part = MAX(scatter->largest_part, floats);
    }
    pthread_mutex_lock(&world->lock);
    Scatter **end = &world->scatters;
    while (*end)
        end = &(*end)->next;
    *end = scatter;
    world_advance_scatters(world);
    pthread_cond_signal(&world->changed);
    pthread_mutex_unlock(&world->lock);
    return true;
}

typedef struct {
    const float *terms; // this rank's
    int count;          // which is 0 past the end of a short part
} Chunk;

static Chunk next_chunk_of(const Scatter *scatter, int owner) {
    int64_t end = scatter->starts[owner + 1], start = MIN(scatter->starts[owner] + scatter->done, end);
    return (Chunk){scatter->all + start, (int)MIN(end - start, CHUNK_FLOATS)};
}

// Sends this rank's terms to the rank that is `distance` ahead, and receives those of the rank that is as far behind.
static void start_swap(World *world, const Scatter *scatter) {
    const MpiLibrary *mpi = &world->mpi;
    int rank = world->base.rank, ranks = world->base.size;
    int ahead = (rank + scatter->distance) % ranks, behind = (rank + ranks - scatter->distance) % ranks;
    Chunk theirs = next_chunk_of(scatter, ahead), own = next_chunk_of(scatter, rank);
    int slot = (int)(world->swaps_started++ % MOST_SWAPS);
    Swap *swap = &world->swaps[slot];
    *swap = (Swap){.sums = own.count ? scatter->mine + scatter->done : NULL, .count = own.count};
    world->failure =
        mpi->MPI_Irecv(world->arrivals[slot], own.count, MPI_FLOAT, behind, 0, world->for_scatters, &swap->requests[0]);
    if (world->failure == MPI_SUCCESS)
        world->failure =
            mpi->MPI_Isend(theirs.terms, theirs.count, MPI_FLOAT, ahead, 0, world->for_scatters, &swap->requests[1]);
}

// A chunk's sums begin as this rank's own terms, which are at distance 0.
static void take_next_step(World *world) {
    Scatter *scatter = world->scatters;
    Chunk own = next_chunk_of(scatter, world->base.rank);
    if (scatter->distance > 0)
        start_swap(world, scatter);
    else if (own.count)
        memcpy(scatter->mine + scatter->done, own.terms, own.count * sizeof(float));
    if (++scatter->distance < world->base.size)
        return;
    scatter->distance = 0;
    scatter->done += CHUNK_FLOATS;
    if (scatter->done >= scatter->largest_part) {
        world->scatters = scatter->next;
        free(scatter);
    }
}

// The compiler makes vectors only of a loop whose length it knows.
static void add_terms(float *restrict sums, const float *restrict terms, int count) {
    enum { LANES = 8 };
    int done = 0;
    for (; done + LANES <= count; done += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[done + lane] += terms[done + lane];
    for (; done < count; done++)
        sums[done] += terms[done];
}

static bool finish_oldest_swap(World *world) {
    int slot = (int)(world->swaps_finished % MOST_SWAPS), is_done = 0;
    Swap *swap = &world->swaps[slot];
    world->failure = world->mpi.MPI_Testall(COUNT_OF(swap->requests), swap->requests, &is_done, MPI_STATUSES_IGNORE);
    if (!is_done || world->failure != MPI_SUCCESS)
        return false;
    add_terms(swap->sums, world->arrivals[slot], swap->count);
    world->swaps_finished++;
    return true;
}

bool world_advance_scatters(World *world) {
    while (world->failure == MPI_SUCCESS) {
        int64_t under_way = world->swaps_started - world->swaps_finished;
        if (world->scatters && under_way < MOST_SWAPS)
            take_next_step(world);
        else if (!under_way)
            return true;
        else if (!finish_oldest_swap(world))
            break;
    }
    return false;
}
