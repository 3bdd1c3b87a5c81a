// Instructions that the lanes of a warp take part in together.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <string.h>

uint32_t warp_members(const Machine *machine, uint32_t active) {
    const uint32_t *masks = narrow_lanes(machine->warp, machine->instruction->sources[WARP_MEMBERS]);
    uint32_t members = 0, named = 0;
    for (uint32_t lane = 0; lane < WARP; lane++) {
        members |= masks[lane] & -(active >> lane & 1);
        named |= masks[lane] & BIT(lane);
    }
    if (active & ~named)
        MACHINE_FAIL(machine, (uint32_t)__builtin_ctz(active & ~named), "divergent warp",
                     "the thread is not in its own mask");
    return members & machine->warp->live;
}

// The lane that a shuffle reads from, or -1 if that is out of range.
static int shuffle_source(WarpOperation mode, int lane, uint32_t b, uint32_t c) {
    int distance = (int)(b & 31), segment = (int)(c >> 8 & 31);
    int first = lane & segment, limit = first | ((int)(c & 31) & ~segment);
    if (mode == WARP_UP)
        return lane - distance >= limit ? lane - distance : -1;
    int source = first | (distance & ~segment);
    if (mode == WARP_DOWN)
        source = lane + distance;
    else if (mode == WARP_BFLY)
        source = lane ^ distance;
    return source <= limit ? source : -1;
}

static void shuffle(const Machine *machine, uint32_t active) {
    const Instruction *instruction = machine->instruction;
    const Warp *warp = machine->warp;
    const uint32_t *b = narrow_lanes(warp, instruction->sources[1]), *c = narrow_lanes(warp, instruction->sources[2]);
    const uint32_t *masks = narrow_lanes(warp, instruction->sources[WARP_MEMBERS]);
    uint32_t *results = narrow_lanes(warp, instruction->values[0]);
    uint32_t *in_range = narrow_lanes(warp, instruction->values[1]), values[WARP];
    WarpOperation mode = instruction->variant;
    memcpy(values, narrow_lanes(warp, instruction->sources[0]), sizeof values);
    FOR_LANES (lane, active) {
        int source = shuffle_source(mode, (int)lane, b[lane], c[lane]);
        if (source >= 0 && !HAS_BIT(active & masks[lane], source))
            MACHINE_FAIL(machine, lane, "divergent warp", "a shuffle reads lane %d, which takes no part", source);
        results[lane] = values[source < 0 ? (int)lane : source];
        in_range[lane] = source >= 0;
    }
}

// One lane's result of a vote, a match or a reduction among its members.
static uint32_t poll_members(const Machine *machine, uint32_t own, uint32_t members) {
    const Instruction *instruction = machine->instruction;
    const Warp *warp = machine->warp;
    Register source = instruction->sources[0];
    uint32_t result = 0;
    if (instruction->variant == WARP_MATCH) {
        uint64_t value = lane_value(warp, source, instruction->wide, own);
        FOR_LANES (lane, members)
            result |= (uint32_t)(lane_value(warp, source, instruction->wide, lane) == value) << lane;
        return result;
    }
    const uint32_t *values = narrow_lanes(warp, source);
    if (instruction->variant == WARP_REDUCE) {
        result = values[own];
        FOR_LANES (lane, members & ~BIT(own))
            result = (uint32_t)atomic_combine(instruction, (Atomic)instruction->offset, result, values[lane], 0);
        return result;
    }
    uint32_t ballot = lane_mask(values) & members;
    switch (instruction->variant) {
    case WARP_ALL: return ballot == members;
    case WARP_ANY: return ballot != 0;
    case WARP_UNI: return ballot == 0 || ballot == members;
    default: return ballot;
    }
}

void warp_execute(Machine *machine, uint32_t active) {
    const Instruction *instruction = machine->instruction;
    if (instruction->variant == WARP_SYNC) {
        race_sync_warp(machine);
    } else if (instruction->variant <= WARP_IDX) {
        shuffle(machine, active);
    } else {
        const uint32_t *masks = narrow_lanes(machine->warp, instruction->sources[WARP_MEMBERS]);
        uint32_t results[WARP] = {0};
        FOR_LANES (lane, active)
            results[lane] = poll_members(machine, lane, masks[lane] & active);
        FOR_LANES (lane, active)
            narrow_lanes(machine->warp, instruction->values[0])[lane] = results[lane];
    }
}
