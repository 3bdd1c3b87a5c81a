// The calls that queue collectives, and the groups that hold them back.
#include "tests/gpusim/nccl/communicator.h"

#include <string.h>

enum { MAX_GROUP = 2048 };

static _Thread_local struct {
    int depth, collective_count, joining_count;
    uint64_t number;
    Collective *collectives[MAX_GROUP];
    ncclComm_t joining[MAX_GROUP];
} group;

// Any call may wait for the other ranks to make theirs, so a thread that serves several must group its calls.
// So may a graph's launch, which cannot be grouped.
static void check_thread(ncclComm_t own, bool captured) {
    for (ncclComm_t other = first_communicator(); other; other = other->next) {
        if (other->issued <= own->issued || !pthread_equal(other->last_thread, pthread_self()) ||
            strcmp(other->id.internal, own->id.internal) != 0)
            continue;
        if (captured || other->last_group != group.number)
            sim_fail("collective grouping", "one thread calls for ranks %d and %d, %s", other->rank, own->rank,
                     captured ? "in graphs whose launches may wait for each other" : "but not in one group");
    }
    own->issued++;
    own->last_thread = pthread_self();
    own->last_group = group.number;
}

static void submit(Collective *collective) {
    ncclComm_t communicator = collective->communicator;
    for (int i = 0; i < group.collective_count; i++)
        collective->signature.group_size += group.collectives[i]->communicator == communicator;
    CUcontext current = sim_swap_context(communicator->handle.context);
    bool captured = sim_is_capturing(collective->stream);
    check_thread(communicator, captured);
    collective->signature.capture = captured ? communicator->issued : 0;
    sim_submit(collective->stream, &collective->work);
    sim_swap_context(current);
}

static ncclResult_t flush(void) {
    if (group.depth)
        return ncclSuccess;
    if (group.collective_count && group.joining_count)
        sim_fail("collective grouping", "a group may hold collectives or ncclCommInitRank, but not both");
    group.number++;
    for (int i = 0; i < group.collective_count; i++)
        submit(group.collectives[i]);
    ncclResult_t result = ncclSuccess;
    for (int i = 0; i < group.joining_count; i++) {
        ncclResult_t state = finish_joining(group.joining[i]);
        result = result == ncclSuccess ? state : result;
    }
    group.collective_count = group.joining_count = 0;
    return result;
}

static void check_room(void) {
    if (group.collective_count + group.joining_count == MAX_GROUP)
        sim_fail("collective grouping", "a group has %d calls and has not ended", MAX_GROUP);
}

ncclResult_t group_add_joining(ncclComm_t communicator) {
    check_room();
    group.joining[group.joining_count++] = communicator;
    return flush();
}

ncclResult_t ncclGroupStart(void) {
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    SIM_ENTER;
    if (!group.depth)
        sim_fail("collective grouping", "ncclGroupEnd has no ncclGroupStart");
    group.depth--;
    return flush();
}

// The buffers must be apart, or in place: the smaller is then this rank's part of the larger. Either span may be empty.
static void claim_buffers(ncclComm_t communicator, const Signature *signature, uint64_t send, uint64_t receive,
                          Span *sent, Span *received) {
    uint64_t size = element_bytes(signature->type), bytes = signature->count * size;
    uint64_t all_bytes = bytes * (uint64_t)communicator->size, own_start = bytes * (uint64_t)communicator->rank;
    bool gathers = signature->kind == ALL_GATHER, scatters = signature->kind == REDUCE_SCATTER;
    bool is_root = signature->root == communicator->rank;
    bool sends = bytes && (signature->kind != BROADCAST || is_root);
    bool receives = bytes && (signature->kind != REDUCE || is_root);
    if (sends)
        *sent = sim_span("the buffer sent", send, scatters ? all_bytes : bytes, false);
    if (receives)
        *received = sim_span("the buffer received", receive, gathers ? all_bytes : bytes, true);
    if ((receives && receive % size) || (sends && send % size))
        sim_fail("misaligned", "%s: a buffer is not at a multiple of its element's size", sim_call());
    if (sends && receives && sim_overlap(send, sent->bytes, receive, received->bytes) &&
        send + (scatters ? own_start : 0) != receive + (gathers ? own_start : 0))
        sim_fail("overlap", "%s: the buffers overlap, but are not in place", sim_call());
}

static ncclResult_t call(Signature signature, const void *send, void *receive, ncclComm_t communicator,
                         CUstream stream) {
    sim_check_handle(communicator, COMMUNICATOR);
    if (communicator->state == ncclInProgress)
        sim_fail("bad handle", "%s was given a communicator whose ranks have not all joined", sim_call());
    if (communicator->state != ncclSuccess)
        return communicator->state;
    if (signature.root < 0 || signature.root >= communicator->size || (unsigned)signature.reduction >= ncclNumOps)
        sim_fail("bad argument", "%s was given an unknown root or reduction", sim_call());
    if (connect_channels(communicator) != ncclSuccess)
        return ncclUnhandledCudaError;
    check_room();
    CUcontext current = sim_swap_context(communicator->handle.context);
    Span sent = {0}, received = {0}, spans[2];
    claim_buffers(communicator, &signature, (uintptr_t)send, (uintptr_t)receive, &sent, &received);
    int count = 0;
    if (received.bytes)
        spans[count++] = received;
    if (sent.bytes)
        spans[count++] = sent;
    Collective *collective = sim_new_work(sizeof *collective, run_collective, spans, count);
    sim_swap_context(current);
    collective->work.sequence = communicator->sequence;
    collective->communicator = communicator;
    collective->stream = stream;
    collective->signature = signature;
    collective->receive = received.bytes ? &collective->work.spans[0] : NULL;
    collective->send = sent.bytes ? &collective->work.spans[count - 1] : NULL;
    group.collectives[group.collective_count++] = collective;
    return flush();
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t communicator, cudaStream_t stream) {
    SIM_ENTER;
    Signature signature = {.kind = ALL_REDUCE, .type = type, .reduction = reduction, .count = count};
    return call(signature, send, receive, communicator, stream);
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
    SIM_ENTER;
    return call((Signature){.kind = ALL_GATHER, .type = type, .count = count}, send, receive, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
    SIM_ENTER;
    Signature signature = {.kind = REDUCE_SCATTER, .type = type, .reduction = reduction, .count = count};
    return call(signature, send, receive, communicator, stream);
}

ncclResult_t ncclReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                        int root, ncclComm_t communicator, cudaStream_t stream) {
    SIM_ENTER;
    Signature signature = {.kind = REDUCE, .type = type, .reduction = reduction, .root = root, .count = count};
    return call(signature, send, receive, communicator, stream);
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
    SIM_ENTER;
    Signature signature = {.kind = BROADCAST, .type = type, .root = root, .count = count};
    return call(signature, send, receive, communicator, stream);
}
