// The operations that are under way. MPI moves them along only inside its calls, so while the rank computes, a helper
// thread makes one now and then.
//
// MPI does not say who is missing from a collective. So a rank that has waited too long calls the roll. Every rank
// that is waiting answers, and those that do not are the ones that have stalled.
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "runtime/mpi/world.h"
#include "runtime/thread.h"

enum { TAG_CALL = 1, TAG_PRESENT };
enum { NAP_MICROSECONDS = 200, MAX_NAMED_RANKS = 16 };
static const double EAGER_SECONDS = 0.02; // for which a waiting rank does not sleep

// Drops the requests that have finished, and gives whether all have. Needs the lock.
static bool advance(World *world) {
    bool has_scattered = world_advance_scatters(world);
    while (world->first && world->failure == MPI_SUCCESS) {
        Request *request = world->first;
        int is_done = 0;
        world->failure = world->mpi.MPI_Test(&request->handle, &is_done, MPI_STATUS_IGNORE);
        if (!is_done || world->failure != MPI_SUCCESS)
            return false;
        world->first = request->next;
        free(request);
    }
    return has_scattered && !world->first;
}

Request *world_begin_request(World *world, int number_count, Error *error) {
    Request *request = allocate(1, sizeof *request + number_count * sizeof(int), error);
    if (request)
        pthread_mutex_lock(&world->lock);
    return request;
}

bool world_end_request(World *world, Request *request, int result, Error *error) {
    bool ok = mpi_check(&world->mpi, result, error);
    if (ok) {
        if (world->first)
            world->last->next = request;
        else
            world->first = request;
        world->last = request;
        pthread_cond_signal(&world->changed);
    } else {
        free(request);
    }
    pthread_mutex_unlock(&world->lock);
    return ok;
}

// ---- The helper ----

// MPI's start waits for every rank, and nothing but the end of the process interrupts it.
static void watch_joining(World *world) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    double seconds = fmin(fmax(ceil(world->base.timeout_seconds), 60), 1e9);
    deadline.tv_sec += (time_t)seconds;
    while (!world->has_joined && !world->is_closing)
        if (pthread_cond_timedwait(&world->changed, &world->lock, &deadline) != 0 && !world->has_joined) {
            fprintf(stderr,
                    "error: not every rank has started MPI after %g s. Check that each machine runs this "
                    "executable and can reach the others, or raise --timeout\n",
                    seconds);
            _exit(1);
        }
}

static void *help(void *argument) {
    World *world = argument;
    pthread_mutex_lock(&world->lock);
    watch_joining(world);
    while (!world->is_closing) {
        if (world->is_waiting || advance(world) || world->failure != MPI_SUCCESS) {
            pthread_cond_wait(&world->changed, &world->lock);
            continue;
        }
        pthread_mutex_unlock(&world->lock);
        usleep(NAP_MICROSECONDS);
        pthread_mutex_lock(&world->lock);
    }
    pthread_mutex_unlock(&world->lock);
    return NULL;
}

bool world_start_helper(World *world, Error *error) {
    int result = start_background_thread(&world->helper, NULL, help, world);
    return result == 0 || FAIL(error, "cannot start a thread for MPI: %s", strerror(result));
}

void world_stop_helper(World *world) {
    pthread_mutex_lock(&world->lock);
    world->is_closing = true;
    pthread_cond_signal(&world->changed);
    pthread_mutex_unlock(&world->lock);
    pthread_join(world->helper, NULL);
}

// ---- The roll call. A message that cannot be sent is just not answered. ----

static void send_tag(const World *world, int rank, int tag) {
    const MpiLibrary *mpi = &world->mpi;
    MPI_Request request;
    if (mpi->MPI_Isend(NULL, 0, MPI_BYTE, rank, tag, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        mpi->MPI_Request_free(&request);
}

static void call_roll(World *world) {
    for (int rank = 0; rank < world->base.size; rank++) {
        world->present[rank] = rank == world->base.rank;
        if (!world->present[rank])
            send_tag(world, rank, TAG_CALL);
    }
}

static void read_messages(World *world) {
    const MpiLibrary *mpi = &world->mpi;
    MPI_Status message;
    int has_come = 0;
    while (mpi->MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_come, &message) == MPI_SUCCESS &&
           has_come) {
        mpi->MPI_Recv(NULL, 0, MPI_BYTE, message.MPI_SOURCE, message.MPI_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        world->present[message.MPI_SOURCE] = true;
        if (message.MPI_TAG == TAG_CALL)
            send_tag(world, message.MPI_SOURCE, TAG_PRESENT);
    }
}

// The lowest of the waiting ranks is given time to report first, so that the message appears once.
static double answering_seconds(const World *world) {
    double seconds = fmin(fmax(world->base.timeout_seconds / 10, 0.5), 10);
    return memchr(world->present, true, world->base.rank) ? 2 * seconds + 1 : seconds;
}

static bool report_missing(const World *world, Error *error) {
    if (world->failure == MPI_SUCCESS)
        error_format(error, "gave up after %g s (--timeout)", world->base.timeout_seconds);
    else
        mpi_check(&world->mpi, world->failure, error);
    int missing = 0;
    for (int rank = 0; rank < world->base.size; rank++) {
        if (world->present[rank] || ++missing > MAX_NAMED_RANKS)
            continue;
        error_append(error, "%s rank %d", missing == 1 ? ", waiting for" : ",", rank);
        if (world->hosts)
            error_append(error, " on %s", world->hosts[rank]);
    }
    if (missing > MAX_NAMED_RANKS)
        error_append(error, " and %d more", missing - MAX_NAMED_RANKS);
    if (missing == 0)
        error_append(error, ", although every rank answers. Check the network, and that all have the same arguments");
    return false;
}

// ---- Waiting ----

// Needs the lock, and lets go of it between tries, so that another thread can abort.
static bool wait_locked(World *world, Error *error) {
    double start = clock_seconds(), called_at = 0;
    while (!advance(world)) {
        double now = clock_seconds();
        bool is_eager = now - start < EAGER_SECONDS;
        if (!called_at && (now - start > world->base.timeout_seconds || world->failure != MPI_SUCCESS)) {
            called_at = now;
            call_roll(world);
        }
        if (!is_eager)
            read_messages(world);
        if (called_at && now - called_at > answering_seconds(world))
            return report_missing(world, error);
        pthread_mutex_unlock(&world->lock);
        if (is_eager)
            sched_yield();
        else
            usleep(NAP_MICROSECONDS);
        pthread_mutex_lock(&world->lock);
    }
    return true;
}

bool world_wait(Group *group, Error *error) {
    World *world = (World *)group;
    pthread_mutex_lock(&world->lock);
    world->is_waiting = true;
    bool ok = wait_locked(world, error);
    world->is_waiting = false;
    pthread_mutex_unlock(&world->lock);
    return ok;
}
