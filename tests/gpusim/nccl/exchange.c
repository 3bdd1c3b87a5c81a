// Runs a collective, a chunk at a time, without ever blocking. Every rank reduces in the order of the ranks, so all
// get the same bits.
#include "common/macros.h"
#include "tests/gpusim/nccl/communicator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define TYPES(X)                                                                                                       \
    X(ncclInt8, int8_t)                                                                                                \
    X(ncclUint8, uint8_t)                                                                                              \
    X(ncclInt32, int32_t)                                                                                              \
    X(ncclUint32, uint32_t)                                                                                            \
    X(ncclInt64, int64_t)                                                                                              \
    X(ncclUint64, uint64_t)                                                                                            \
    X(ncclFloat32, float)                                                                                              \
    X(ncclFloat64, double)

// A maximum or a minimum drops NaN, as a GPU's instructions do.
#define X(name, Type)                                                                                                  \
    static void reduce_##name(ncclComm_t communicator, ncclRedOp_t reduction, void *result, size_t bytes) {            \
        for (size_t i = 0; i < bytes / sizeof(Type); i++) {                                                            \
            Type a = ((const Type *)communicator->seats[0].chunk)[i];                                                  \
            for (int rank = 1; rank < communicator->size; rank++) {                                                    \
                Type b = ((const Type *)communicator->seats[rank].chunk)[i];                                           \
                if (reduction == ncclMax || reduction == ncclMin)                                                      \
                    a = (reduction == ncclMax ? b > a : b < a) || isnan((double)a) ? b : a;                            \
                else                                                                                                   \
                    a = (Type)(reduction == ncclProd ? a * b : a + b);                                                 \
            }                                                                                                          \
            ((Type *)result)[i] = (Type)(reduction == ncclAvg ? a / (Type)communicator->size : a);                     \
        }                                                                                                              \
    }
TYPES(X)
#undef X

static const struct {
    const char *name;
    size_t bytes;
    void (*reduce)(ncclComm_t communicator, ncclRedOp_t reduction, void *result, size_t bytes);
} ELEMENTS[ncclNumTypes] = {
#define X(name, Type) [name] = {#name, sizeof(Type), reduce_##name},
    TYPES(X)
#undef X
};

size_t element_bytes(ncclDataType_t type) {
    if ((unsigned)type >= ncclNumTypes || !ELEMENTS[type].bytes)
        sim_fail("not simulated", "NCCL's data type %d", type);
    return ELEMENTS[type].bytes;
}

static const char *difference(const Signature *a, const Signature *b) {
    return a->kind != b->kind               ? "operation"
           : a->count != b->count           ? "size"
           : a->type != b->type             ? "type"
           : a->reduction != b->reduction   ? "reduction"
           : a->root != b->root             ? "root"
           : a->group_size != b->group_size ? "grouping"
           : a->capture != b->capture       ? "capture"
                                            : NULL;
}

static void check_agreement(ncclComm_t communicator) {
    static const char *const NAMES[] = {"all-reduce", "all-gather", "broadcast", "reduce", "reduce-scatter"};
    const Signature *a = &communicator->seats[0].signature;
    for (int rank = 1; rank < communicator->size; rank++) {
        const Signature *b = &communicator->seats[rank].signature;
        if (difference(a, b))
            sim_fail("collective mismatch",
                     "the %s of collective %" PRIu64 " differs: rank 0 has %s of %zu %s in a group of %d, "
                     "and rank %d has %s of %zu %s in a group of %d",
                     difference(a, b), communicator->finished + 1, NAMES[a->kind], a->count, ELEMENTS[a->type].name,
                     a->group_size, rank, NAMES[b->kind], b->count, ELEMENTS[b->type].name, b->group_size);
    }
}

static bool post(const Collective *collective, uint64_t bytes) {
    ncclComm_t communicator = collective->communicator;
    Seat *own = &communicator->seats[communicator->rank];
    for (int rank = 0; rank < communicator->size; rank++)
        if (communicator->seats[rank].taken < own->taken)
            return false;
    if (collective->send && !communicator->done_bytes)
        sim_check_written(collective->send, collective->work.name);
    if (collective->send)
        memcpy(own->chunk, sim_span_data(collective->send) + communicator->done_bytes, bytes);
    own->signature = collective->signature;
    own->posted++;
    return true;
}

static void receive(const Collective *collective, uint64_t bytes, uint64_t total) {
    ncclComm_t communicator = collective->communicator;
    const Signature *signature = &collective->signature;
    uint64_t offset = communicator->done_bytes;
    if (signature->kind == REDUCE_SCATTER) {
        if (offset / collective->receive->bytes != (uint64_t)communicator->rank)
            return;
        offset %= collective->receive->bytes;
    }
    uint8_t *target = sim_span_data(collective->receive) + offset;
    if (signature->kind == ALL_REDUCE || signature->kind == REDUCE || signature->kind == REDUCE_SCATTER)
        ELEMENTS[signature->type].reduce(communicator, signature->reduction, target, bytes);
    else if (signature->kind == BROADCAST)
        memcpy(target, communicator->seats[signature->root].chunk, bytes);
    else
        for (int rank = 0; rank < communicator->size; rank++)
            memcpy(target + (uint64_t)rank * total, communicator->seats[rank].chunk, bytes);
}

// Gives false if another rank has yet to do its part.
static bool exchange_chunk(const Collective *collective, uint64_t total) {
    ncclComm_t communicator = collective->communicator;
    Seat *own = &communicator->seats[communicator->rank];
    uint64_t bytes = MIN(total - communicator->done_bytes, CHUNK_BYTES);
    if (bytes && collective->signature.kind == REDUCE_SCATTER) // a chunk has one owner
        bytes = MIN(bytes, collective->receive->bytes - communicator->done_bytes % collective->receive->bytes);
    if (own->posted == own->taken && !post(collective, bytes))
        return false;
    for (int rank = 0; rank < communicator->size; rank++)
        if (communicator->seats[rank].posted < own->posted)
            return false;
    check_agreement(communicator);
    if (collective->receive)
        receive(collective, bytes, total);
    communicator->done_bytes += bytes;
    communicator->waiting_since = 0;
    own->taken++;
    return true;
}

// The loss of a rank is only reported: the stream is held until the program aborts the communicator.
static bool exchange(const Collective *collective, uint64_t total) {
    ncclComm_t communicator = collective->communicator;
    do {
        if (exchange_chunk(collective, total))
            continue;
        if (lost_rank(communicator, communicator->seats[communicator->rank].taken + 1) >= 0)
            communicator->state = ncclRemoteError;
        check_patience(communicator, collective->work.name);
        return false;
    } while (communicator->done_bytes < total);
    communicator->done_bytes = 0;
    communicator->finished++;
    return true;
}

bool run_collective(Work *work, Counts *counts) {
    const Collective *collective = (const Collective *)work;
    ncclComm_t communicator = collective->communicator;
    uint64_t total = collective->signature.count * element_bytes(collective->signature.type);
    if (collective->signature.kind == REDUCE_SCATTER)
        total *= (uint64_t)communicator->size;
    if (communicator->left && communicator->state == ncclSuccess)
        sim_fail("bad handle", "%s runs after its communicator has been destroyed", work->name);
    if (!communicator->left && !exchange(collective, total))
        return false;
    if (collective->receive) {
        if (communicator->left) // an aborted collective leaves rubbish
            memset(sim_span_data(collective->receive), 0xff, collective->receive->bytes);
        sim_mark_written(collective->receive);
    }
    counts->collectives++;
    counts->collective_bytes += (int64_t)total;
    return true;
}
