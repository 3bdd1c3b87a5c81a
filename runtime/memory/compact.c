#include "runtime/memory/compact.h"

#include "common/macros.h"

static int64_t count_written(const DlcLaunch *launch) {
    int64_t count = 0;
    for (int64_t i = 0; i < launch->binding_count; i++)
        count += launch->bindings[i].written;
    return count;
}

// The most that this use of a state allows. A first value can be left out if its launch does nothing else.
static Reservation reservation_allowed(const DlcEntry *entry, const DlcLaunch *launch, int64_t binding) {
    if (entry->task != DLC_TASK_INIT)
        return launch->compact.kernel && launch->compact.binding == binding ? RESERVED_FOR_COMPACT : RESERVED_FOR_PLAIN;
    return launch->bindings[binding].written && count_written(launch) == 1 ? RESERVED_FOR_COMPACT : RESERVED_FOR_EITHER;
}

void choose_reservations(const DlcProgram *program, unsigned wanted, const bool *promised, uint8_t *reservations) {
    bool any = false;
    for (int64_t i = 0; i < program->state_count; i++) {
        reservations[i] = promised && promised[i] ? RESERVED_FOR_COMPACT : RESERVED_FOR_EITHER;
        if (!program->states[i].compact)
            reservations[i] = RESERVED_FOR_PLAIN;
        any |= reservations[i] != RESERVED_FOR_PLAIN;
    }
    if (!any)
        return;
    FOR_BITS (id, wanted) {
        const DlcEntry *entry = &program->cpu.entries[id];
        for (int64_t number = 0; number < entry->launch_count; number++) {
            const DlcLaunch *launch = &entry->launches[number];
            for (int64_t i = 0; i < launch->binding_count; i++) {
                const DlcBuffer *buffer = &entry->buffers[launch->bindings[i].buffer];
                if (buffer->kind == DLC_BUFFER_STATE)
                    reservations[buffer->index] =
                        MIN(reservations[buffer->index], (uint8_t)reservation_allowed(entry, launch, i));
            }
        }
    }
}
