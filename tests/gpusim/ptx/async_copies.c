// cp.async, which copies from global to shared memory in the background.
//
// The copy may land at any time up to the wait for its group. So it writes twice, at both ends, for the race detector
// to see, and in between its bytes have no value.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <string.h>

// Writes the instruction's `values` to shared memory.
static void write_target(Machine *machine, const Instruction *copy, uint32_t lanes) {
    Instruction store = *copy;
    store.action = DO_STORE;
    store.space = SPACE_SHARED;
    store.sources[0] = copy->sources[COPY_TARGET];
    store.offset = 0;
    access_as(machine, &store, lanes);
}

static void read_source_bytes(Machine *machine, uint32_t active) {
    const Instruction *copy = machine->instruction;
    const uint32_t *lengths = narrow_lanes(machine->warp, copy->sources[COPY_LENGTH]);
    FOR_LANES (lane, active)
        if (lengths[lane] && lengths[lane] != (uint32_t)copy->size * copy->count)
            MACHINE_FAIL(machine, lane, "not simulated", "cp.async of %u bytes and then zeros", lengths[lane]);
    for (int word = 0; word < copy->count; word++)
        memset(narrow_lanes(machine->warp, copy->values[word]), 0, NARROW_BYTES);
    Instruction load = *copy;
    load.action = DO_LOAD;
    access_as(machine, &load, active & lane_mask(lengths));
}

void start_copy(Machine *machine, uint32_t active) {
    const Instruction *copy = machine->instruction;
    Warp *warp = machine->warp;
    read_source_bytes(machine, active);
    write_target(machine, copy, active);
    PendingCopy pending = {copy, active, warp->committed_groups, {0}, {{0}}};
    memcpy(pending.targets, wide_lanes(warp, copy->sources[COPY_TARGET]), sizeof pending.targets);
    for (int word = 0; word < copy->count; word++)
        memcpy(pending.words[word], narrow_lanes(warp, copy->values[word]), NARROW_BYTES);
    vec_push(machine->arena, &warp->copies, pending);
    FOR_LANES (lane, active) {
        const Region *region = region_of(machine, pending.targets[lane], lane);
        memset(region->written + (pending.targets[lane] - region->address), 0, (size_t)copy->size * copy->count);
    }
}

// Each thread has groups of its own. Here a warp's threads share them.
static void require_all_lanes(const Machine *machine, uint32_t active) {
    if (active != machine->warp->live)
        MACHINE_FAIL(machine, (uint32_t)__builtin_ctz(active), "not simulated",
                     "part of a warp commits or awaits copies");
}

void commit_copies(Machine *machine, uint32_t active) {
    require_all_lanes(machine, active);
    machine->warp->committed_groups++;
}

void await_copies(Machine *machine, uint32_t active) {
    require_all_lanes(machine, active);
    Warp *warp = machine->warp;
    int64_t groups_to_finish = warp->committed_groups - machine->instruction->offset;
    int left = 0;
    FOR_EACH (pending, warp->copies) {
        if (pending->group >= groups_to_finish) {
            warp->copies.items[left++] = *pending;
            continue;
        }
        const Instruction *copy = pending->instruction; // its registers are its own, and free
        memcpy(wide_lanes(warp, copy->sources[COPY_TARGET]), pending->targets, sizeof pending->targets);
        for (int word = 0; word < copy->count; word++)
            memcpy(narrow_lanes(warp, copy->values[word]), pending->words[word], NARROW_BYTES);
        int64_t conflicts = machine->counts->bank_conflicts; // which the start has counted
        write_target(machine, copy, pending->lanes);
        machine->counts->bank_conflicts = conflicts;
    }
    warp->copies.count = left;
}
