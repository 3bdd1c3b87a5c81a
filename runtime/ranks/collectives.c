#include "runtime/ranks/collectives.h"

#include <stdlib.h>

#include "common/abi/exchange.h"
#include "common/base/tensor.h"

static bool start_gather(const DlcFrame *frame, const DlcCollective *gather, Error *error) {
    Group *group = frame->group;
    int64_t *bytes = allocate(group->size, sizeof *bytes, error);
    int64_t row_bytes = dlc_size(gather->elements, frame->sizes) * dlc_type_bytes(gather->type);
    for (int rank = 0; bytes && rank < group->size; rank++)
        bytes[rank] = group_share(frame->whole_sizes[DLC_BATCH], rank, group->size).rows * row_bytes;
    bool ok = bytes && group->methods->start_gather(group, frame->addresses[gather->source],
                                                    frame->addresses[gather->target], bytes, error);
    free(bytes);
    return ok;
}

void exchange_through_group(DlcFrame *frame, int64_t launch) {
    Group *group = frame->group;
    const DlcExchange *exchange = frame->entry->launches[launch].kernel;
    Error error;
    bool ok = exchange->count || group_wait(group, &error);
    for (int64_t i = 0; ok && i < exchange->count; i++) {
        const DlcCollective *collective = &exchange->collectives[i];
        ok = collective->kind == DLC_COLLECTIVE_GATHER
                 ? start_gather(frame, collective, &error)
                 : group->methods->start_reduce(group, frame->addresses[collective->target],
                                                dlc_size(collective->elements, frame->sizes), collective->type,
                                                GROUP_SUM, &error);
    }
    if (!ok)
        group_fail(group, &error);
    if (frame->after_launch)
        frame->after_launch(frame, launch);
}

int64_t exchanged_bytes(const DlcSizes *sizes, const DlcEntry *entry, int64_t whole_rows) {
    int64_t bytes = 0;
    for (int64_t launch = 0; launch < entry->launch_count; launch++) {
        const DlcExchange *exchange = entry->launches[launch].kernel;
        for (int64_t i = 0; entry->launches[launch].exchange && i < exchange->count; i++) {
            const DlcCollective *collective = &exchange->collectives[i];
            bytes += dlc_size_most(collective->elements, sizes, whole_rows) * dlc_type_bytes(collective->type) *
                     (collective->kind == DLC_COLLECTIVE_GATHER ? whole_rows : 1);
        }
    }
    return bytes;
}
