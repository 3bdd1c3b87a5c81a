#include "runtime/device/collectives.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/device/repeats.h"

Division collective_division(const DlcFrame *frame, const DlcCollective *collective) {
    const SizeTables *tables = frame->tables;
    bool gathers = collective->kind == DLC_COLLECTIVE_GATHER;
    Division division = {
        .whole = frame->addresses[gathers ? collective->target : collective->source],
        .part = frame->addresses[gathers ? collective->source : collective->target],
        .count = collective->slabs ? collective->slabs : tables->whole[DLC_BATCH],
        .item_bytes = dlc_size(collective->elements, tables->whole) * dlc_type_bytes(collective->type),
        .rank = (int)tables->variables->rank,
        .ranks = (int)tables->variables->ranks,
    };
    division.own = group_share(division.count, division.rank, division.ranks);
    int64_t held = collective->slabs ? MAX(division.own.rows, 1) : tables->own[DLC_BATCH];
    int64_t given = gathers ? held : division.own.rows, needed = gathers ? division.own.rows : held;
    division.unset = division.part + given * division.item_bytes;
    division.unset_bytes = MAX(needed - given, 0) * division.item_bytes;
    return division;
}

static void exchange_alone(const Division *division, bool gathers) {
    char *own = division->whole + division->own.first * division->item_bytes;
    if (gathers && division->ranks > 1)
        memset(division->whole, 0, division->count * division->item_bytes);
    memcpy(gathers ? own : division->part, gathers ? division->part : own, division->own.rows * division->item_bytes);
}

static bool start_divided(Group *group, const Division *division, bool gathers, Error *error) {
    int64_t *bytes = allocate(group->size, sizeof *bytes, error);
    if (!bytes)
        return false;
    for (int rank = 0; rank < group->size; rank++)
        bytes[rank] = group_share(division->count, rank, group->size).rows * division->item_bytes;
    bool ok = gathers ? group->methods->start_gather(group, division->part, division->whole, bytes, error)
                      : group->methods->start_scatter(group, (const float *)division->whole, (float *)division->part,
                                                      bytes, error);
    free(bytes);
    return ok;
}

static bool start_collective(const DlcFrame *frame, const DlcCollective *collective, Error *error) {
    Group *group = frame->group;
    if (collective->kind == DLC_COLLECTIVE_SUM)
        return !group ||
               group->methods->start_sum(group, frame->addresses[collective->target],
                                         dlc_size(collective->elements, frame->whole_sizes), collective->type, error);
    Division division = collective_division(frame, collective);
    bool gathers = collective->kind == DLC_COLLECTIVE_GATHER;
    memset(division.unset, 0, division.unset_bytes);
    if (!group)
        exchange_alone(&division, gathers);
    return !group || start_divided(group, &division, gathers, error);
}

void exchange_through_group(DlcFrame *frame, int64_t launch) {
    Group *group = frame->group;
    const DlcExchange *exchange = frame->entry->launches[launch].kernel;
    Error error;
    bool ok = exchange->count || group_wait(group, &error);
    for (int64_t i = 0; ok && i < exchange->count; i++)
        ok = start_collective(frame, &exchange->collectives[i], &error);
    if (!ok)
        group_fail(group, &error);
    if (frame->after_launch)
        frame->after_launch(frame, launch);
}

// How many times it moves its `elements`.
static int64_t count_items(const DlcCollective *collective, int64_t whole_rows) {
    if (collective->slabs)
        return collective->slabs;
    return collective->kind == DLC_COLLECTIVE_SUM ? 1 : whole_rows;
}

int64_t exchanged_bytes(const DlcSizes *sizes, const DlcEntry *entry, int64_t whole_rows) {
    int64_t bytes = 0;
    for (int64_t launch = 0; launch < entry->launch_count; launch++) {
        const DlcExchange *exchange = entry->launches[launch].kernel;
        for (int64_t i = 0; entry->launches[launch].exchange && i < exchange->count; i++) {
            const DlcCollective *collective = &exchange->collectives[i];
            int64_t items = count_items(collective, whole_rows);
            bytes += items * dlc_size_most(collective->elements, sizes, whole_rows) * dlc_type_bytes(collective->type);
        }
    }
    return bytes;
}
