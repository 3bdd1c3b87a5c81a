#include "runtime/memory/compact.h"

#include "common/macros.h"

static int64_t count_written(const DlcLaunch *launch) {
    int64_t count = 0;
    for (int64_t i = 0; i < launch->binding_count; i++)
        count += launch->bindings[i].written;
    return count;
}

// The most that this use of a state allows. A first value can be left out if its launch does nothing else.
static StateRoom room_allowed(const DlcEntry *entry, const DlcLaunch *launch, int64_t binding) {
    if (entry->task != DLC_TASK_INIT)
        return launch->compact.kernel && launch->compact.binding == binding ? ROOM_COMPACT : ROOM_PLAIN;
    return launch->bindings[binding].written && count_written(launch) == 1 ? ROOM_COMPACT : ROOM_EITHER;
}

void choose_state_rooms(const DlcProgram *program, unsigned wanted, const bool *promised, uint8_t *rooms) {
    bool any = false;
    for (int64_t i = 0; i < program->state_count; i++) {
        rooms[i] = !program->states[i].compact ? ROOM_PLAIN : promised && promised[i] ? ROOM_COMPACT : ROOM_EITHER;
        any |= rooms[i] != ROOM_PLAIN;
    }
    FOR_BITS (id, any ? wanted : 0) {
        const DlcEntry *entry = &program->cpu.entries[id];
        for (int64_t number = 0; number < entry->launch_count; number++) {
            const DlcLaunch *launch = &entry->launches[number];
            for (int64_t i = 0; i < launch->binding_count; i++) {
                const DlcBuffer *buffer = &entry->buffers[launch->bindings[i].buffer];
                if (buffer->kind == DLC_BUFFER_STATE)
                    rooms[buffer->index] = MIN(rooms[buffer->index], (uint8_t)room_allowed(entry, launch, i));
            }
        }
    }
}
