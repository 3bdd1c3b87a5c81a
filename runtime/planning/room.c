#include "runtime/planning/room.h"

#include "common/macros.h"
#include "runtime/ranks/group.h"

Room room_for(const Session *session) {
    const Group *group = session->options.device.group;
    Room room = {.sides = {host_memory_available(""), {session->device->gpu_free_bytes, "free"}}};
    if (group && group->local_size > 1)
        room.sides[SIDE_HOST] =
            (Available){room.sides[SIDE_HOST].bytes / group->local_size, "free for each rank on this machine"};
    int64_t limit = session->options.memory_limit;
    room.is_limit = limit && limit <= room.sides[session->device->main_side].bytes;
    if (room.is_limit)
        room.sides[session->device->main_side] = (Available){limit, "allowed by --memory-limit"};
    return room;
}

Footprint footprint_of(const MemoryPlan *plan, const Workload *workload) {
    Footprint footprint;
    for (Side side = 0; side < SIDE_COUNT; side++) {
        footprint.bytes[side] = plan->sides[side].bytes;
        for (MemoryUse use = 0; use < USE_COUNT; use++)
            footprint.bytes_by_use[side][use] = plan->sides[side].bytes_by_use[use];
    }
    if (workload->needs) {
        int64_t bytes = workload->needs->bytes(workload->needs, workload->batch_size, plan->request.rows);
        bytes = MIN(bytes, PACKING_TOO_LARGE);
        footprint.bytes[SIDE_HOST] += bytes;
        footprint.bytes_by_use[SIDE_HOST][USE_DATA] += bytes;
    }
    return footprint;
}

Side short_side(const MemoryPlan *plan, const Workload *workload, const Room *room) {
    Footprint footprint = footprint_of(plan, workload);
    for (int side = plan->request.main_side; side >= SIDE_HOST; side--)
        if (footprint.bytes[side] > room->sides[side].bytes)
            return side;
    return SIDE_COUNT;
}
