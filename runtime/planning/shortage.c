#include "runtime/planning/shortage.h"

#include "common/base/tensor.h"
#include "runtime/planning/more_devices.h"
#include "runtime/planning/sizing.h"

static void suggest_cures(const Session *session, const Workload *workload, const Room *room, Side side, Error *error) {
    bool trains = workload->tasks & TASK_TRAIN;
    int64_t largest = 0;
    Error ignored;
    if (room->is_limit && session_can_split(session))
        error_append(error, "\n  It does not fit even one row at a time.");
    else if (room->is_limit && session->program->why_no_micro_batches)
        error_append(error, "\n  A batch cannot be split into micro-batches: %s",
                     session->program->why_no_micro_batches);
    if (find_largest_batch(session, workload, &largest, &ignored) && largest)
        error_append(error, "\n  The largest batch that fits is %lld: use --batch-size %lld.", (long long)largest,
                     (long long)largest);
    else
        error_append(error, "\n  No batch size fits.");
    if (!room->is_limit && session_can_split(session))
        error_append(error, "\n  With --memory-limit SIZE, each batch is split into micro-batches that fit.");
    if (trains)
        error_append(error,
                     "\n  Compiling with dlc --memory-limit SIZE recomputes activations instead of keeping them.");
    if (side == SIDE_GPU)
        error_append(error, "\n  --device cpu uses the host's memory.");
}

static const char *workload_name(const Workload *workload) {
    if (workload->tasks & TASK_TRAIN)
        return "training";
    if (workload->tasks & TASK_PREDICT)
        return "prediction";
    return workload->tasks & TASK_GENERATE ? "generation" : "evaluation";
}

bool check_fits(const Session *session, const Workload *workload, const MemoryPlan *plan, Error *error) {
    Room room = room_for(session);
    Side side = short_side(plan, workload, &room);
    if (side == SIDE_COUNT)
        return true;
    int64_t needed = footprint_of(plan, workload).bytes[side];
    error_format_as(error, ERROR_OUT_OF_MEMORY,
                    "too little memory on %s: %s at batch size %lld needs %s%s, and %s is %s",
                    side == session->device->main_side ? session->device->name : "the host", workload_name(workload),
                    (long long)workload->batch_size, needed >= PACKING_TOO_LARGE ? "over " : "",
                    describe_bytes(needed).text, describe_bytes(room.sides[side].bytes).text, room.sides[side].source);
    suggest_cures(session, workload, &room, side, error);
    if (side == session->device->main_side)
        suggest_more_devices(session, workload, plan, room.sides[side].bytes, error);
    return false;
}
