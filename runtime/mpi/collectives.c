// Starting sums and gathers.
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/mpi/world.h"

// MPI counts in `int`, and takes scratch as large as a message, so anything larger goes in parts.
enum { MAX_MESSAGE_BYTES = 64 << 20 };

static MPI_Datatype datatype_of(const MpiLibrary *mpi, DlcType type) {
    switch (type) {
    case DLC_I32: return MPI_INT32_T;
    case DLC_I64: return MPI_INT64_T;
    case DLC_F32: return MPI_FLOAT;
    case DLC_F64: return MPI_DOUBLE;
    case DLC_BOOL:
    case DLC_U8:
    case DLC_BF16: // nothing is summed in a narrow type
    case DLC_TYPE_COUNT: break;
    }
    return MPI_UINT8_T;
}

bool world_start_sum(Group *group, void *values, int64_t count, DlcType type, Error *error) {
    World *world = (World *)group;
    const MpiLibrary *mpi = &world->mpi;
    int64_t size = dlc_type_bytes(type), most = MAX_MESSAGE_BYTES / size;
    for (int64_t done = 0; done < count; done += most) {
        Request *request = world_begin_request(world, 0, error);
        if (!request)
            return false;
        int result = mpi->MPI_Iallreduce(MPI_IN_PLACE, (char *)values + done * size, (int)MIN(most, count - done),
                                         datatype_of(mpi, type), MPI_SUM, MPI_COMM_WORLD, &request->handle);
        if (!world_end_request(world, request, result, error))
            return false;
    }
    return true;
}

static bool start_broadcast(World *world, char *data, int64_t bytes, int root, Error *error) {
    const MpiLibrary *mpi = &world->mpi;
    for (int64_t done = 0; done < bytes; done += MAX_MESSAGE_BYTES) {
        Request *request = world_begin_request(world, 0, error);
        if (!request)
            return false;
        int result = mpi->MPI_Ibcast(data + done, (int)MIN(MAX_MESSAGE_BYTES, bytes - done), MPI_BYTE, root,
                                     MPI_COMM_WORLD, &request->handle);
        if (!world_end_request(world, request, result, error))
            return false;
    }
    return true;
}

static bool start_large_gather(World *world, char *all, const int64_t *bytes, Error *error) {
    for (int rank = 0; rank < world->base.size; all += bytes[rank++])
        if (!start_broadcast(world, all, bytes[rank], rank, error))
            return false;
    return true;
}

// A request whose numbers are the ranks' sizes, and then where their parts start.
static Request *begin_gather(World *world, const int64_t *bytes, Error *error) {
    int size = world->base.size;
    Request *request = world_begin_request(world, 2 * size, error);
    for (int rank = 0, start = 0; request && rank < size; start += (int)bytes[rank++]) {
        request->numbers[rank] = (int)bytes[rank];
        request->numbers[size + rank] = start;
    }
    return request;
}

bool world_start_collect(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error) {
    World *world = (World *)group;
    const MpiLibrary *mpi = &world->mpi;
    Request *request = begin_gather(world, bytes, error);
    if (!request)
        return false;
    const int *counts = request->numbers, *starts = counts + group->size;
    int result = mpi->MPI_Igatherv(mine, counts[group->rank], MPI_BYTE, all, counts, starts, MPI_BYTE, 0,
                                   MPI_COMM_WORLD, &request->handle);
    return world_end_request(world, request, result, error);
}

bool world_start_gather(Group *group, const void *mine, void *all, const int64_t *bytes, Error *error) {
    World *world = (World *)group;
    const MpiLibrary *mpi = &world->mpi;
    int64_t total = 0;
    for (int rank = 0; rank < group->size; total += bytes[rank++])
        if (rank == group->rank && bytes[rank])
            memcpy((char *)all + total, mine, bytes[rank]);
    if (total == 0 || total > MAX_MESSAGE_BYTES)
        return total == 0 || start_large_gather(world, all, bytes, error);
    Request *request = begin_gather(world, bytes, error);
    if (!request)
        return false;
    const int *counts = request->numbers, *starts = counts + group->size;
    int result = mpi->MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, counts, starts, MPI_BYTE, MPI_COMM_WORLD,
                                      &request->handle);
    return world_end_request(world, request, result, error);
}
