// Schedules a launch. Blocks run one after another, and a block's warps in turn from barrier to barrier. Within a
// warp, the lanes that are furthest behind run together, which brings divergent lanes back into step.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

const char *machine_place(const Machine *machine, uint32_t lane) {
    const uint32_t *block = machine->block;
    return arena_format(machine->arena, "kernel %s, PTX line %d, block (%u, %u, %u), thread %u", machine->kernel->name,
                        machine->instruction->line, block[0], block[1], block[2], machine->warp->first_thread + lane);
}

static void fill_narrow(uint32_t *lanes, uint32_t value, uint32_t mask) {
    for (uint32_t lane = 0; lane < WARP; lane++)
        lanes[lane] = HAS_BIT(mask, lane) ? value : lanes[lane];
}

// Lanes that have exited may be overwritten, so only a divergent warp pays for a blend.
static void compute(const Warp *warp, const Instruction *instruction, uint32_t active) {
    void *target = warp->registers + instruction->values[0];
    if (active == warp->live) {
        instruction->function(warp->registers, instruction->sources, target);
        return;
    }
    _Alignas(64) union {
        uint32_t narrow[WARP];
        uint64_t wide[WARP];
    } result;
    instruction->function(warp->registers, instruction->sources, &result);
    uint32_t *narrow = target;
    uint64_t *wide = target;
    if (instruction->wide)
        for (uint64_t lane = 0; lane < WARP; lane++)
            wide[lane] ^= (wide[lane] ^ result.wide[lane]) & -((uint64_t)active >> lane & 1);
    else
        for (uint32_t lane = 0; lane < WARP; lane++)
            narrow[lane] ^= (narrow[lane] ^ result.narrow[lane]) & -(active >> lane & 1);
}

static uint32_t lanes_at(const Warp *warp, uint32_t place) {
    uint32_t mask = 0;
    for (uint32_t lane = 0; lane < WARP; lane++)
        mask |= (uint32_t)(warp->places[lane] == place) << lane;
    return mask;
}

static uint32_t lowest_place(const Warp *warp, uint32_t lanes) {
    uint32_t lowest = UINT32_MAX;
    for (uint32_t lane = 0; lane < WARP; lane++) {
        uint32_t place = warp->places[lane] | ((lanes >> lane & 1) - 1);
        lowest = MIN(lowest, place);
    }
    return lowest;
}

// A warp instruction runs once all its members have come. Gives the lanes that have passed it.
static uint32_t meet(Machine *machine, uint32_t place, uint32_t active) {
    Warp *warp = machine->warp;
    if (warp->parked)
        active |= warp->parked & lanes_at(warp, place);
    if (warp_members(machine, active) & ~active) {
        warp->parked |= active;
        fill_narrow(warp->places, place, active);
        return 0;
    }
    warp->parked &= ~active;
    warp_execute(machine, active);
    return active;
}

// Runs a group of lanes until they part, stop, or reach the place of others. Gives the number of instructions.
static int64_t run_group(Machine *machine, uint32_t group, uint32_t place, uint32_t others_place) {
    Warp *warp = machine->warp;
    const Instruction *code = machine->kernel->code.items;
    int64_t executed = 0;
    while (group && place < others_place) {
        const Instruction *instruction = &code[place++];
        uint32_t active = group;
        executed++;
        if (instruction->guard) {
            uint32_t holds = lane_mask(narrow_lanes(warp, instruction->guard));
            active &= instruction->guard_negated ? ~holds : holds;
            if (!active)
                continue;
        }
        if (instruction->is_fma)
            machine->counts->fma_flops += (int64_t)2 * __builtin_popcount(active);
        if (instruction->action == DO_LANES) {
            compute(warp, instruction, active);
            continue;
        }
        machine->instruction = instruction;
        switch ((Action)instruction->action) {
        case DO_LANES: break; // which is done above
        case DO_LOAD:
        case DO_STORE:
        case DO_ATOMIC: access_memory(machine, active); break;
        case DO_ROUNDED_LANES:
            fesetround(instruction->variant);
            compute(warp, instruction, active);
            fesetround(FE_TONEAREST);
            break;
        case DO_BRANCH:
            if (active == group) {
                place = (uint32_t)instruction->offset;
            } else {
                fill_narrow(warp->places, (uint32_t)instruction->offset, active);
                group &= ~active;
                others_place = 0;
            }
            break;
        case DO_WARP: group = (group & ~active) | meet(machine, place - 1, active); break;
        case DO_ACTIVE_MASK: fill_narrow(narrow_lanes(warp, instruction->values[0]), active, active); break;
        case DO_MULTIPLY_MATRICES: multiply_matrices(machine, active); break;
        case DO_LOAD_MATRICES: load_matrices(machine, active); break;
        case DO_START_COPY: start_copy(machine, active); break;
        case DO_COMMIT_COPIES: commit_copies(machine, active); break;
        case DO_AWAIT_COPIES: await_copies(machine, active); break;
        case DO_BARRIER:
            fill_narrow(warp->places, place, active);
            warp->at_barrier |= active;
            group &= ~active;
            break;
        case DO_EXIT:
            warp->live &= ~active;
            warp->parked = 0; // they may have been waiting for these
            group &= ~active;
            break;
        case DO_TRAP: MACHINE_FAIL(machine, (uint32_t)__builtin_ctz(active), "trap", "the thread aborts the kernel");
        }
    }
    fill_narrow(warp->places, place, group);
    return executed;
}

// Runs until every lane has exited or stands at a barrier.
static void run_warp(Machine *machine, Warp *warp) {
    machine->warp = warp;
    for (uint32_t ready; (ready = warp->live & ~warp->at_barrier & ~warp->parked);) {
        uint32_t place = lowest_place(warp, ready), group = ready & lanes_at(warp, place);
        uint32_t others_place = group == ready ? UINT32_MAX : lowest_place(warp, ready & ~group);
        machine->counts->warp_instructions += run_group(machine, group, place, others_place);
    }
    if (warp->parked) {
        uint32_t lane = (uint32_t)__builtin_ctz(warp->parked);
        machine->instruction = &machine->kernel->code.items[warp->places[lane]];
        MACHINE_FAIL(machine, lane, "divergent warp", "some lanes that its mask names never reach this instruction");
    }
}

static void fill_special(const Warp *warp, int special, uint32_t value) {
    fill_narrow(narrow_lanes(warp, (Register)special * NARROW_BYTES), value, UINT32_MAX);
}

static uint32_t existing_lanes(const Machine *machine, uint32_t first_thread) {
    uint32_t count = machine->thread_count - first_thread;
    return count >= WARP ? UINT32_MAX : BIT(count) - 1;
}

// `thread_ids` holds x, y and z for the lanes of each warp.
static void start_warp(Machine *machine, Warp *warp, uint32_t number, const uint32_t *thread_ids) {
    warp->first_thread = number * WARP;
    warp->live = existing_lanes(machine, warp->first_thread);
    warp->sync_epoch = 0;
    warp->copies.count = 0;
    memset(warp->places, 0, sizeof warp->places);
    memcpy(narrow_lanes(warp, SPECIAL_TID * NARROW_BYTES), thread_ids + (size_t)number * 3 * WARP,
           (size_t)3 * NARROW_BYTES);
    for (int axis = 0; axis < 3; axis++)
        fill_special(warp, SPECIAL_CTAID + axis, machine->block[axis]);
    if (machine->kernel->local_bytes)
        memset(machine->local_written + warp->local_offset, 0, (size_t)WARP * machine->kernel->local_bytes);
}

static uint32_t barrier_result(Barrier kind, uint32_t votes, uint32_t threads) {
    switch (kind) {
    case BARRIER_AND: return votes == threads;
    case BARRIER_OR: return votes != 0;
    case BARRIER_SYNC:
    case BARRIER_POPC: break;
    }
    return votes;
}

// Once no warp can run, either all threads have exited, or all must stand at one barrier.
static bool pass_barrier(Machine *machine, uint32_t warp_count) {
    Warp *first = machine->warps, *end = first + warp_count;
    while (first < end && !first->live)
        first++;
    if (first == end)
        return false;
    uint32_t place = first->places[__builtin_ctz(first->live)], votes = 0;
    const Instruction *barrier = machine->instruction = &machine->kernel->code.items[place - 1];
    for (Warp *warp = machine->warps; warp < end; warp++) {
        uint32_t missing = existing_lanes(machine, warp->first_thread) & ~(warp->at_barrier & lanes_at(warp, place));
        machine->warp = warp;
        if (missing)
            MACHINE_FAIL(machine, (uint32_t)__builtin_ctz(missing), "divergent barrier",
                         "the thread does not reach the barrier at which others of its block wait");
        votes += (uint32_t)__builtin_popcount(lane_mask(narrow_lanes(warp, barrier->sources[0])) & warp->live);
        warp->at_barrier = 0;
    }
    uint32_t result = barrier_result(barrier->variant, votes, machine->thread_count);
    for (Warp *warp = machine->warps; warp < end && barrier->values[0]; warp++)
        fill_narrow(narrow_lanes(warp, barrier->values[0]), result, UINT32_MAX);
    race_pass_barrier(machine);
    return true;
}

static void run_block(Machine *machine, const uint32_t *thread_ids) {
    uint32_t warp_count = CEIL_DIV(machine->thread_count, WARP);
    bool has_barrier = machine->kernel->has_barrier;
    memset(machine->shared_written, 0, machine->kernel->shared_bytes + machine->launch->dynamic_shared_bytes);
    race_start_block(machine);
    for (uint32_t number = 0; number < warp_count; number++) {
        Warp *warp = &machine->warps[has_barrier ? number : 0];
        start_warp(machine, warp, number, thread_ids);
        run_warp(machine, warp);
    }
    while (has_barrier && pass_barrier(machine, warp_count))
        for (uint32_t number = 0; number < warp_count; number++)
            run_warp(machine, &machine->warps[number]);
}

static void create_warp(Machine *machine, Warp *warp, uint32_t number) {
    const Launch *launch = machine->launch;
    uint8_t *memory = arena_alloc(machine->arena, machine->kernel->register_bytes + 63);
    warp->registers = memory + -(uintptr_t)memory % 64;
    warp->local_offset = number * WARP * machine->kernel->local_bytes;
    for (int axis = 0; axis < 3; axis++) {
        fill_special(warp, SPECIAL_NTID + axis, launch->block[axis]);
        fill_special(warp, SPECIAL_NCTAID + axis, launch->grid[axis]);
    }
    for (uint32_t lane = 0; lane < WARP; lane++)
        narrow_lanes(warp, SPECIAL_LANEID * NARROW_BYTES)[lane] = lane;
    FOR_EACH (constant, machine->kernel->constants) {
        uint64_t value = constant->parameter_bytes ? 0 : constant->value;
        if (constant->parameter_bytes)
            memcpy(&value, launch->parameters + constant->value, constant->parameter_bytes);
        if (constant->wide)
            for (uint32_t lane = 0; lane < WARP; lane++)
                wide_lanes(warp, constant->target)[lane] = value;
        else
            fill_narrow(narrow_lanes(warp, constant->target), (uint32_t)value, UINT32_MAX);
    }
}

static const uint32_t *list_thread_ids(const Machine *machine) {
    const uint32_t *block = machine->launch->block;
    uint32_t *ids = NEW_ARRAY(machine->arena, uint32_t, 3 * ROUND_UP(machine->thread_count, WARP));
    for (uint32_t thread = 0; thread < machine->thread_count; thread++) {
        uint32_t *x = ids + (size_t)(thread / WARP) * 3 * WARP + thread % WARP;
        x[0] = thread % block[0];
        x[WARP] = thread / block[0] % block[1];
        x[WARP + WARP] = thread / block[0] / block[1];
    }
    return ids;
}

void ptx_run(const Launch *launch, Counts *counts) {
    Machine machine = {.launch = launch, .kernel = launch->kernel, .counts = counts, .arena = arena_create()};
    machine.is_reported = getenv("GPUSIM_REPORT");
    machine.thread_count = launch->block[0] * launch->block[1] * launch->block[2];
    uint32_t resident_warps = launch->kernel->has_barrier ? CEIL_DIV(machine.thread_count, WARP) : 1;
    machine.warps = NEW_ARRAY(machine.arena, Warp, resident_warps);
    for (uint32_t number = 0; number < resident_warps; number++)
        create_warp(&machine, &machine.warps[number], number);
    regions_create(&machine, resident_warps);
    const uint32_t *thread_ids = list_thread_ids(&machine);
    uint32_t *block = machine.block;
    for (block[2] = 0; block[2] < launch->grid[2]; block[2]++)
        for (block[1] = 0; block[1] < launch->grid[1]; block[1]++)
            for (block[0] = 0; block[0] < launch->grid[0]; block[0]++)
                run_block(&machine, thread_ids);
    regions_destroy(&machine);
    arena_destroy(machine.arena);
}
