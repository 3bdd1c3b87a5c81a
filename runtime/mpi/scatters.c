// Reduce-scatters, as reductions of a chunk at a time to the rank that owns it.
//
// Open MPI's own MPI_Ireduce_scatter sums everything on rank 0, in scratch of twice the whole tensor's size. Here every
// rank sums as much, and only a few chunks have scratch at once. Each rank starts the chunks in the same order, but
// when it has room, so they have a communicator of their own.
#include <stdlib.h>

#include "common/macros.h"
#include "runtime/mpi/world.h"

enum { CHUNK_FLOATS = 32 << 10 };

struct Scatter {
    struct Scatter *next;
    const float *all;
    float *mine;
    // The next chunk: that which begins `done` floats into the part of `owner`.
    int64_t done;
    int owner;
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

static void start_next_chunk(World *world) {
    const MpiLibrary *mpi = &world->mpi;
    Scatter *scatter = world->scatters;
    int64_t start = scatter->starts[scatter->owner] + scatter->done;
    int64_t count = MIN(scatter->starts[scatter->owner + 1] - start, CHUNK_FLOATS);
    float *target = scatter->owner == world->base.rank ? scatter->mine + scatter->done : NULL;
    if (count > 0)
        world->failure = mpi->MPI_Ireduce(scatter->all + start, target, (int)count, MPI_FLOAT, MPI_SUM, scatter->owner,
                                          world->for_scatters, &world->chunks[world->chunks_started++ % MOST_CHUNKS]);
    scatter->owner = (scatter->owner + 1) % world->base.size;
    scatter->done += scatter->owner == 0 ? CHUNK_FLOATS : 0;
    if (scatter->done >= scatter->largest_part) {
        world->scatters = scatter->next;
        free(scatter);
    }
}

bool world_advance_scatters(World *world) {
    while (world->failure == MPI_SUCCESS) {
        int64_t under_way = world->chunks_started - world->chunks_finished;
        if (world->scatters && under_way < MOST_CHUNKS) {
            start_next_chunk(world);
            continue;
        }
        if (!under_way)
            return true;
        int is_done = 0;
        MPI_Request *oldest = &world->chunks[world->chunks_finished % MOST_CHUNKS];
        world->failure = world->mpi.MPI_Test(oldest, &is_done, MPI_STATUS_IGNORE);
        if (!is_done)
            break;
        world->chunks_finished++;
    }
    return false;
}
