// The state of a running launch, shared by the scheduler (run.c), warp instructions (warp.c and matrices.c), memory
// (regions.c, access.c and async_copies.c) and the race detector (race.c).
#pragma once

#include "tests/gpusim/ptx/ptx.h"

// Sets of lanes are 32-bit masks.
#define FOR_LANES(lane, mask)                                                                                          \
    for (uint32_t lane##s_left = (mask), lane; lane##s_left && (lane = (uint32_t)__builtin_ctz(lane##s_left), true);   \
         lane##s_left &= lane##s_left - 1)

// A cp.async that has not been awaited.
typedef struct {
    const Instruction *instruction;
    uint32_t lanes;
    int64_t group;
    uint64_t targets[WARP];
    uint32_t words[4][WARP];
} PendingCopy;

typedef struct {
    uint8_t *registers;
    uint32_t first_thread;
    uint32_t local_offset; // of its first lane's local memory
    uint32_t live;         // lanes that have not exited
    uint32_t at_barrier;
    uint32_t parked; // lanes that wait at a warp instruction for its other members
    uint32_t places[WARP];
    uint32_t sync_epoch; // when it last passed __syncwarp
    VEC(PendingCopy) copies;
    int64_t committed_groups;
} Warp;

// Who last wrote and read some bytes: see race.c.
typedef struct {
    uint32_t writer, reader, updater;
} Cell;

// Bytes that the launch may write, and so race on.
typedef struct {
    uint64_t address, bytes;
    Cell *cells; // made on first use
    int shift;   // a cell stands for 2^shift bytes
} Zone;

// Bytes that a pointer may reach: a tensor, a variable or an allocation.
typedef struct {
    const char *name;
    Space space;
    uint64_t address, bytes; // the address bears the tensor's tag
    uint8_t *data;
    uint8_t *written; // NULL if it is known that every byte is, or nobody cares
    uint8_t *touched; // for each byte of a tensor: whether the launch has loaded it, and stored it. Or NULL.
    bool read_only, scanned;
    Zone *zone;
    uint64_t zone_offset;
} Region;

typedef struct {
    const Launch *launch;
    const Kernel *kernel;
    Counts *counts;
    bool is_reported; // so the counts that take time are wanted
    Arena *arena;
    uint32_t block[3], thread_count;
    Warp *warps, *warp;
    const Instruction *instruction; // the last that could fail

    Region *tensors, *variables;
    VEC(Region *) allocations;
    VEC(Zone *) zones;
    uint8_t *shared_written, *local_written;

    // Time advances at each block's start, barrier and __syncwarp.
    uint32_t epoch, block_epoch, barrier_epoch;
} Machine;

static inline uint32_t *narrow_lanes(const Warp *warp, Register name) {
    return (uint32_t *)(warp->registers + name);
}

static inline uint64_t *wide_lanes(const Warp *warp, Register name) {
    return (uint64_t *)(warp->registers + name);
}

static inline uint64_t lane_value(const Warp *warp, Register name, bool wide, uint32_t lane) {
    return wide ? wide_lanes(warp, name)[lane] : narrow_lanes(warp, name)[lane];
}

// The lanes that are not 0.
static inline uint32_t lane_mask(const uint32_t *lanes) {
    uint32_t mask = 0;
#pragma omp simd reduction(| : mask)
    for (uint32_t lane = 0; lane < WARP; lane++)
        mask |= (uint32_t)(lanes[lane] != 0) << lane;
    return mask;
}

// ---- run.c ----

// Names the kernel, the line, the block and the lane's thread before the message.
const char *machine_place(const Machine *machine, uint32_t lane);
#define MACHINE_FAIL(machine, lane, rule, format, ...)                                                                 \
    sim_fail(rule, "%s: " format, machine_place(machine, lane), ##__VA_ARGS__)

// ---- warp.c ----

// The members that the active lanes name, and that have not exited.
uint32_t warp_members(const Machine *machine, uint32_t active);
void warp_execute(Machine *machine, uint32_t active);

// ---- matrices.c ----

void multiply_matrices(Machine *machine, uint32_t active);
void load_matrices(Machine *machine, uint32_t active);

// ---- async_copies.c ----

void start_copy(Machine *machine, uint32_t active);
void commit_copies(Machine *machine, uint32_t active);
void await_copies(Machine *machine, uint32_t active);

// ---- regions.c ----

// `resident_warps` run at once, and each has local memory.
void regions_create(Machine *machine, uint32_t resident_warps);
void regions_destroy(Machine *machine);

// The only region that the address may lie in.
Region *region_of(Machine *machine, uint64_t address, uint32_t lane);

// ---- access.c ----

void access_memory(Machine *machine, uint32_t active);
// Carries out a load or a store that is part of the present instruction.
void access_as(Machine *machine, const Instruction *part, uint32_t active);
uint64_t atomic_combine(const Instruction *instruction, Atomic operation, uint64_t old, uint64_t b, uint64_t c);

// ---- race.c ----

void race_start_block(Machine *machine);
void race_pass_barrier(Machine *machine);
void race_sync_warp(Machine *machine);

// Records the present instruction's accesses, at these offsets in a region that has a zone.
void race_check(Machine *machine, const Region *region, const uint64_t *offsets, uint32_t active);
