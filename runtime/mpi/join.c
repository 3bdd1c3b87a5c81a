// Joining a launcher's job, and leaving it.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/macros.h"
#include "runtime/mpi/world.h"

static void world_abort(Group *group, const char *line, int status) {
    World *world = (World *)group;
    const MpiLibrary *mpi = &world->mpi;
    fprintf(stderr, "%s\n", line);
    fflush(stdout);
    pthread_mutex_lock(&world->lock);
    mpi->MPI_Abort(MPI_COMM_WORLD, status);
    _exit(status);
}

static void abort_with(World *world, const Error *error) {
    char line[ERROR_CAPACITY + 32];
    snprintf(line, sizeof line, "error: rank %d: %s", world->base.rank, error->message);
    world_abort(&world->base, line, 1);
}

static void free_world(World *world) {
    free(world->hosts);
    free(world->present);
    free(world->arrivals);
    free(world);
}

// MPI_Finalize would wait for ever for a rank that has stalled, so the ranks meet first, within the timeout.
static void world_close(Group *group) {
    World *world = (World *)group;
    const MpiLibrary *mpi = &world->mpi;
    Error error = {0};
    Request *request = world_begin_request(world, 0, &error);
    if (!request || !world_end_request(world, request, mpi->MPI_Ibarrier(MPI_COMM_WORLD, &request->handle), &error) ||
        !world_wait(group, &error))
        abort_with(world, &error);
    world_stop_helper(world);
    mpi->MPI_Finalize();
    free_world(world);
}

static const GroupMethods WORLD_METHODS = {
    .start_sum = world_start_sum,
    .start_gather = world_start_gather,
    .start_collect = world_start_collect,
    .start_scatter = world_start_scatter,
    .wait = world_wait,
    .abort = world_abort,
    .close = world_close,
};

static bool start_mpi(World *world, long launched, Error *error) {
    const MpiLibrary *mpi = &world->mpi;
    Group *group = &world->base;
    int threading = MPI_THREAD_SINGLE;
    if (mpi->MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS)
        return FAIL(error, "MPI does not start");
    if (!mpi_check(mpi, mpi->MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), error) ||
        !mpi_check(mpi, mpi->MPI_Comm_rank(MPI_COMM_WORLD, &group->rank), error) ||
        !mpi_check(mpi, mpi->MPI_Comm_size(MPI_COMM_WORLD, &group->size), error))
        return false;
    if (threading < MPI_THREAD_SERIALIZED)
        return FAIL(error, "this Open MPI was built without threads");
    // Otherwise each process would train alone, and all would write the same files.
    if (group->size != launched)
        return FAIL(error,
                    "the launcher started %ld ranks, but MPI joins %d. Use Open MPI's own mpirun, or srun --mpi=pmix",
                    launched, group->size);
    return mpi_check(mpi, mpi->MPI_Comm_dup(MPI_COMM_WORLD, &world->for_scatters), error) &&
           (world->present = allocate(group->size, sizeof(bool), error)) &&
           (world->arrivals = allocate(MOST_SWAPS, sizeof *world->arrivals, error));
}

static bool find_neighbours(World *world, Error *error) {
    Group *group = &world->base;
    char own[HOST_NAME_BYTES] = "";
    gethostname(own, sizeof own - 1);
    char(*hosts)[HOST_NAME_BYTES] = allocate(group->size, sizeof own, error);
    if (!hosts || !group_exchange(group, own, hosts, sizeof own, error))
        return false;
    world->hosts = hosts;
    for (int rank = 0; rank < group->size; rank++) {
        bool is_local = strcmp(hosts[rank], own) == 0;
        group->local_size += is_local;
        group->local_rank += is_local && rank < group->rank;
    }
    return true;
}

bool mpi_join(Group **group, long launched, double timeout_seconds, Error *error) {
    *group = NULL;
    World *world = allocate(1, sizeof *world, error);
    if (!world)
        return false;
    *world = (World){.base = {&WORLD_METHODS, .timeout_seconds = timeout_seconds},
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    bool has_helper = mpi_load(&world->mpi, error) && world_start_helper(world, error);
    if (!has_helper || !start_mpi(world, launched, error)) {
        if (has_helper)
            world_stop_helper(world);
        free_world(world);
        return false;
    }
    pthread_mutex_lock(&world->lock);
    world->has_joined = true;
    pthread_mutex_unlock(&world->lock);
    if (!find_neighbours(world, error))
        abort_with(world, error);
    *group = &world->base;
    return true;
}
