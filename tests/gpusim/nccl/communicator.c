// Making and ending communicators. A unique id is the name of a shared-memory object, so no socket is ever opened.
#include "tests/gpusim/nccl/communicator.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define ID_PREFIX "/gpusim-nccl-"

static ncclComm_t communicators;
static const char *_Atomic last_error = "";

ncclComm_t first_communicator(void) {
    return communicators;
}

ncclResult_t ncclGetVersion(int *version) {
    *version = (int)sim_setting("GPUSIM_NCCL_VERSION", NCCL_VERSION_CODE);
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "a call to CUDA failed";
    case ncclSystemError: return "a call to the system failed";
    case ncclInvalidArgument: return "an argument is invalid";
    case ncclInvalidUsage: return "the library was used wrongly";
    case ncclRemoteError: return "another rank has gone";
    case ncclInProgress: return "the operation is in progress";
    default: return "the library failed";
    }
}

const char *ncclGetLastError(ncclComm_t communicator) {
    (void)communicator;
    return last_error;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        return ncclSystemError;
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, ID_PREFIX "%016" PRIx64, number);
    return ncclSuccess;
}

static struct flock byte_lock(int rank, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

int lost_rank(ncclComm_t communicator, uint64_t round) {
    for (int rank = 0; rank < communicator->size; rank++) {
        struct flock lock = byte_lock(rank, F_WRLCK);
        if (rank != communicator->rank && fcntl(communicator->file, F_OFD_GETLK, &lock) == 0 &&
            lock.l_type == F_UNLCK && communicator->seats[rank].posted < round)
            return rank;
    }
    return -1;
}

void check_patience(ncclComm_t communicator, const char *what) {
    if (communicator->waiting_since == 0)
        communicator->waiting_since = sim_seconds();
    int64_t limit = sim_setting("GPUSIM_NCCL_TIMEOUT", 120);
    if (sim_seconds() - communicator->waiting_since <= (double)limit)
        return;
    shm_unlink(communicator->id.internal);
    sim_fail("collective stall", "rank %d has waited %" PRId64 " s for the others in %s", communicator->rank, limit,
             what);
}

static void open_seats(ncclComm_t communicator) {
    const char *name = communicator->id.internal;
    size_t prefix = strlen(ID_PREFIX), bytes = MAX_RANKS * sizeof(Seat);
    if (strncmp(name, ID_PREFIX, prefix) != 0 || strspn(name + prefix, "0123456789abcdef") != 16 || name[prefix + 16])
        sim_fail("bad argument", "%s was given an id that ncclGetUniqueId did not make", sim_call());
    int file = communicator->file = shm_open(name, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0 ||
        (communicator->seats = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        sim_fail("host memory", "the simulator cannot share %s: %m", name);
    struct flock lock = byte_lock(communicator->rank, F_WRLCK);
    if (fcntl(file, F_OFD_SETLK, &lock) != 0) {
        shm_unlink(name);
        sim_fail("collective mismatch", "rank %d joins one communicator twice", communicator->rank);
    }
}

static ncclComm_t join(CUcontext context, int size, ncclUniqueId id, int rank) {
    sim_forbid_during_capture();
    if (size < 1 || size > MAX_RANKS || rank < 0 || rank >= size)
        sim_fail("bad argument", "%s was given rank %d of %d; at most %d are simulated", sim_call(), rank, size,
                 MAX_RANKS);
    ncclComm_t communicator = sim_new_handle(COMMUNICATOR, sizeof *communicator, context);
    communicator->id = id;
    communicator->rank = rank;
    communicator->size = size;
    communicator->state = ncclInProgress;
    communicator->blocking = true;
    communicator->sequence = sim_new_sequence();
    communicator->next = communicators;
    open_seats(communicator);
    Seat *seat = &communicator->seats[rank];
    seat->size = size;
    seat->device = sim_device_of(context);
    if (getenv("NCCL_HOSTID"))
        snprintf(seat->host, sizeof seat->host, "%s", getenv("NCCL_HOSTID"));
    else
        gethostname(seat->host, sizeof seat->host - 1);
    seat->joined = true;
    return communicators = communicator;
}

// As in NCCL, two ranks may not share a device.
static void poll_joining(ncclComm_t communicator) {
    ncclResult_t state = ncclSuccess;
    for (const Seat *seat = communicator->seats; seat < communicator->seats + communicator->size; seat++) {
        if (!seat->joined) {
            check_patience(communicator, "joining");
            return;
        }
        if (seat->size != communicator->size) {
            shm_unlink(communicator->id.internal);
            sim_fail("collective mismatch", "ranks disagree on their number: %d and %d", communicator->size,
                     seat->size);
        }
        for (const Seat *other = communicator->seats; other < seat; other++)
            if (other->device == seat->device && strcmp(other->host, seat->host) == 0) {
                state = ncclInvalidUsage;
                last_error = "Duplicate GPU detected";
            }
    }
    shm_unlink(communicator->id.internal);
    communicator->waiting_since = 0;
    communicator->state = state;
}

ncclResult_t finish_joining(ncclComm_t communicator) {
    poll_joining(communicator);
    while (communicator->blocking && communicator->state == ncclInProgress) {
        sim_pause();
        poll_joining(communicator);
    }
    return communicator->state;
}

ncclResult_t connect_channels(ncclComm_t communicator) {
    if (!communicator->is_connected)
        communicator->is_connected =
            sim_take_memory(communicator->handle.context, sim_setting("GPUSIM_NCCL_MEMORY", 0));
    return communicator->is_connected ? ncclSuccess : ncclUnhandledCudaError;
}

// Work is deferred until its own process waits, but a GPU would not keep another process waiting for that.
static bool serve_others(ncclComm_t communicator) {
    SIM_ENTER;
    bool wanted = false;
    for (int rank = 0; !communicator->left && rank < communicator->size; rank++)
        wanted |= communicator->seats[rank].posted > communicator->seats[communicator->rank].taken;
    if (wanted)
        sim_advance_collectives();
    return !communicator->left;
}

static void *serve(void *communicator) {
    while (serve_others(communicator))
        usleep(1000);
    return NULL;
}

static void start_serving(ncclComm_t communicator) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, communicator) != 0)
        sim_fail("host memory", "the simulator cannot start a thread");
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    SIM_ENTER;
    if (config && config->magic != ((ncclConfig_t)NCCL_CONFIG_INITIALIZER).magic)
        sim_fail("bad argument", "a configuration must start as NCCL_CONFIG_INITIALIZER");
    ncclResult_t result = (ncclResult_t)sim_setting("GPUSIM_NCCL_ERROR", ncclSuccess);
    if (result != ncclSuccess) {
        last_error = "the simulator was told to fail";
        return result;
    }
    while (sim_setting("GPUSIM_NCCL_UNREACHABLE", 0))
        sim_pause();
    *communicator = join(sim_context(), size, id, rank);
    (*communicator)->blocking = !config || config->blocking != 0;
    start_serving(*communicator);
    if (!sim_setting("NCCL_RUNTIME_CONNECT", 1) && (result = connect_channels(*communicator)) != ncclSuccess) {
        shm_unlink(id.internal);
        return result;
    }
    return group_add_joining(*communicator);
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int size, ncclUniqueId id, int rank) {
    return ncclCommInitRankConfig(communicator, size, id, rank, NULL);
}

ncclResult_t ncclCommInitAll(ncclComm_t *all, int size, const int *devices) {
    SIM_ENTER;
    ncclUniqueId id;
    ncclResult_t result = (ncclResult_t)sim_setting("GPUSIM_NCCL_ERROR", ncclGetUniqueId(&id));
    if (result != ncclSuccess)
        return result;
    for (int rank = 0; rank < size; rank++) {
        CUcontext context = sim_primary_context(devices ? devices[rank] : rank);
        if (!context) {
            shm_unlink(id.internal);
            return ncclInvalidArgument;
        }
        all[rank] = join(context, size, id, rank);
    }
    for (int rank = 0; rank < size; rank++)
        result = finish_joining(all[rank]);
    return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *state) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    if (communicator->state == ncclInProgress)
        poll_joining(communicator);
    *state = communicator->state;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int *size) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    *size = communicator->size;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int *rank) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    *rank = communicator->rank;
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    sim_finish_sequence(communicator->sequence);
    return ncclSuccess;
}

// The seats stay mapped for any thread that is waiting on them.
static void leave(ncclComm_t communicator) {
    struct flock lock = byte_lock(communicator->rank, F_UNLCK);
    fcntl(communicator->file, F_OFD_SETLK, &lock);
    close(communicator->file);
    shm_unlink(communicator->id.internal);
    communicator->left = communicator->handle.destroyed = true;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    sim_finish_sequence(communicator->sequence);
    leave(communicator);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
    SIM_ENTER;
    sim_check_handle(communicator, COMMUNICATOR);
    communicator->state = ncclInvalidUsage;
    leave(communicator);
    return ncclSuccess;
}
