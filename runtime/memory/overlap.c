// Proves a plan sound without trusting the packer or the declared lifetimes: it walks the launches, takes a temporary
// to be alive from its first use to its last, and keeps the living ones in order of address.
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/memory/plan.h"

typedef struct {
    const MemoryPlan *plan;
    int id;
    const DlcEntry *entry;
    Side side;
    int64_t *last_use; // by buffer
    bool *is_alive;
    int64_t *alive, alive_count;
} Walk;

static int64_t start_of(const Walk *walk, int64_t buffer) {
    return walk->plan->entries[walk->id].offsets[buffer];
}

static int64_t end_of(const Walk *walk, int64_t buffer) {
    return start_of(walk, buffer) + plan_buffer_bytes(walk->plan, walk->id, buffer);
}

static int64_t place_among_alive(const Walk *walk, int64_t buffer) {
    int64_t low = 0;
    for (int64_t high = walk->alive_count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (start_of(walk, walk->alive[middle]) < start_of(walk, buffer))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool begin_life(Walk *walk, int64_t buffer, Error *error) {
    const DlcBuffer *buffers = walk->entry->buffers;
    if (walk->is_alive[buffer] || !is_temporary_on(&buffers[buffer], walk->side) ||
        start_of(walk, buffer) == end_of(walk, buffer))
        return true;
    const SidePlan *side = &walk->plan->sides[walk->side];
    if (start_of(walk, buffer) < side->temporaries || end_of(walk, buffer) > side->bytes)
        return FAIL(error, "internal error: %s lies outside its memory", buffers[buffer].name);
    int64_t place = place_among_alive(walk, buffer);
    for (int64_t i = MAX(place - 1, 0); i <= place && i < walk->alive_count; i++) {
        int64_t other = walk->alive[i];
        if (start_of(walk, other) < end_of(walk, buffer) && start_of(walk, buffer) < end_of(walk, other))
            return FAIL(error, "internal error: %s overlaps %s", buffers[buffer].name, buffers[other].name);
    }
    memmove(walk->alive + place + 1, walk->alive + place, (walk->alive_count++ - place) * sizeof *walk->alive);
    walk->alive[place] = buffer;
    walk->is_alive[buffer] = true;
    return true;
}

static void end_life(Walk *walk, int64_t buffer) {
    if (!walk->is_alive[buffer])
        return;
    int64_t place = place_among_alive(walk, buffer);
    memmove(walk->alive + place, walk->alive + place + 1, (--walk->alive_count - place) * sizeof *walk->alive);
    walk->is_alive[buffer] = false;
}

static bool begin_held_lives(Walk *walk, const DlcRepeat *repeat, Error *error) {
    const DlcEntry *entry = walk->entry;
    for (const DlcLaunch *launch = entry->launches + repeat->first; launch < entry->launches + repeat->end; launch++)
        for (int64_t i = 0; i < launch->binding_count; i++) {
            int64_t buffer = launch->bindings[i].buffer;
            if (entry->buffers[buffer].is_held && !begin_life(walk, buffer, error))
                return false;
        }
    return true;
}

// What is alive when a loop begins stays so until its last launch.
static bool hold_through_loops(Walk *walk, int64_t time, Error *error) {
    for (int64_t loop = 0; loop < walk->entry->repeat_count; loop++) {
        const DlcRepeat *repeat = &walk->entry->repeats[loop];
        if (repeat->first != time)
            continue;
        if (!begin_held_lives(walk, repeat, error))
            return false;
        for (int64_t i = 0; i < walk->alive_count; i++)
            walk->last_use[walk->alive[i]] = MAX(walk->last_use[walk->alive[i]], repeat->end - 1);
    }
    return true;
}

static bool walk_launches(Walk *walk, Error *error) {
    const DlcEntry *entry = walk->entry;
    for (int64_t time = 0; time < entry->launch_count; time++)
        for (int64_t i = 0; i < entry->launches[time].binding_count; i++)
            walk->last_use[entry->launches[time].bindings[i].buffer] = time;
    for (int64_t i = 0; i < entry->result_count; i++)
        walk->last_use[entry->results[i].buffer] = entry->launch_count;
    for (int64_t time = 0; time < entry->launch_count; time++) {
        const DlcLaunch *launch = &entry->launches[time];
        if (!hold_through_loops(walk, time, error))
            return false;
        for (int64_t i = 0; i < launch->binding_count; i++)
            if (!begin_life(walk, launch->bindings[i].buffer, error))
                return false;
        for (int64_t i = walk->alive_count - 1; i >= 0; i--)
            if (walk->last_use[walk->alive[i]] == time)
                end_life(walk, walk->alive[i]);
    }
    return true;
}

static bool verify_side(const MemoryPlan *plan, int id, Side side, Error *error) {
    Walk walk = {.plan = plan, .id = id, .entry = &plan->request.code->entries[id], .side = side};
    walk.last_use = allocate(walk.entry->buffer_count, sizeof *walk.last_use, error);
    walk.is_alive = allocate(walk.entry->buffer_count, sizeof *walk.is_alive, error);
    walk.alive = allocate(walk.entry->buffer_count, sizeof *walk.alive, error);
    bool ok = walk.last_use && walk.is_alive && walk.alive && walk_launches(&walk, error);
    free(walk.last_use);
    free(walk.is_alive);
    free(walk.alive);
    return ok;
}

bool plan_verify(const MemoryPlan *plan, Error *error) {
    FOR_BITS (id, plan->request.wanted)
        for (Side side = SIDE_HOST; side <= plan->request.main_side; side++)
            if (!verify_side(plan, id, side, error))
                return false;
    return true;
}
