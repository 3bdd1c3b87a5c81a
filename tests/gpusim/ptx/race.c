// Finds races within a launch: two threads touch the same bytes, one of them writes, and no barrier lies between.
// Nothing orders different blocks. Volatile and atomic accesses may meet each other, but not plain ones.
//
// Each cell keeps a stamp for its writer, one for its readers, and one for its atomic or volatile writers. A volatile
// read is checked, but leaves no stamp. A stamp holds an epoch, a thread's number in its block, and flags; 0 is nobody.
// Blocks run one after another, so the epoch also tells the block.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STAMP_THREAD = 1023,
    STAMP_OTHER_LANES = 1 << 10, // more threads than the one named
    STAMP_OTHER_WARPS = 1 << 11,
    EPOCH_SHIFT = 12,
    LAST_EPOCH = (1 << (32 - EPOCH_SHIFT)) - 1,
};

// When the epochs run out, the history is dropped, which can hide a race but not invent one.
static uint32_t next_epoch(Machine *machine) {
    if (machine->epoch == LAST_EPOCH) {
        FOR_EACH (zone, machine->zones) {
            free((*zone)->cells);
            (*zone)->cells = NULL;
        }
        for (uint32_t i = 0; i < (machine->kernel->has_barrier ? CEIL_DIV(machine->thread_count, WARP) : 1); i++)
            machine->warps[i].sync_epoch = 0;
        machine->epoch = machine->block_epoch = machine->barrier_epoch = 1;
    }
    return ++machine->epoch;
}

void race_start_block(Machine *machine) {
    machine->block_epoch = machine->barrier_epoch = next_epoch(machine);
}

void race_pass_barrier(Machine *machine) {
    machine->barrier_epoch = next_epoch(machine);
}

void race_sync_warp(Machine *machine) {
    machine->warp->sync_epoch = next_epoch(machine);
}

// Cells stand for four bytes, until a narrower access needs one for each.
static void prepare(Zone *zone, uint32_t access_bytes) {
    int shift = access_bytes < 4 ? 0 : 2;
    if (zone->cells && zone->shift <= shift)
        return;
    Cell *cells = sim_calloc((zone->bytes >> shift) + 1, sizeof(Cell));
    for (uint64_t byte = 0; zone->cells && byte < zone->bytes; byte++)
        if (zone->cells[byte >> 2].writer | zone->cells[byte >> 2].reader | zone->cells[byte >> 2].updater)
            cells[byte] = zone->cells[byte >> 2];
    free(zone->cells);
    zone->cells = cells;
    zone->shift = shift;
}

// The first stamps of some epochs, as the running warp sees them.
typedef struct {
    uint32_t history; // what is older does not count: each block has shared memory of its own
    uint32_t block, barrier, warp_sync;
} Horizon;

static inline bool is_unordered(const Horizon *horizon, uint32_t earlier, uint32_t now) {
    if (earlier < horizon->barrier)
        return earlier >= horizon->history && earlier < horizon->block;
    uint32_t difference = (earlier ^ now) & (STAMP_THREAD | STAMP_OTHER_LANES | STAMP_OTHER_WARPS);
    bool same_warp = (difference & ~(uint32_t)(STAMP_OTHER_LANES | (WARP - 1))) == 0;
    return difference && !(same_warp && earlier < horizon->warp_sync);
}

// A stamp that is unordered with whatever either of two is.
static inline uint32_t merge(const Horizon *horizon, uint32_t earlier, uint32_t now) {
    if (!is_unordered(horizon, earlier, now))
        return now;
    if (earlier < horizon->block)
        return earlier;
    bool other_warp = (earlier ^ now) & ((STAMP_THREAD & ~(WARP - 1)) | STAMP_OTHER_WARPS);
    return now | STAMP_OTHER_LANES | (other_warp ? STAMP_OTHER_WARPS : 0);
}

// Gives what an earlier access did that conflicts with this one, and its stamp; or else records this one.
static inline const char *visit(const Horizon *horizon, Cell *cell, uint32_t now, bool load, bool relaxed,
                                uint32_t *earlier) {
    if (is_unordered(horizon, *earlier = cell->writer, now))
        return "wrote";
    if (!relaxed && is_unordered(horizon, *earlier = cell->updater, now))
        return "updated";
    if (!load && is_unordered(horizon, *earlier = cell->reader, now))
        return "read";
    if (load && !relaxed)
        cell->reader = merge(horizon, cell->reader, now);
    else if (!load && relaxed)
        cell->updater = merge(horizon, cell->updater, now);
    else if (!load)
        cell->writer = now;
    return NULL;
}

void race_check(Machine *machine, const Region *region, const uint64_t *offsets, uint32_t active) {
    const Instruction *instruction = machine->instruction;
    uint32_t bytes = instruction->size * instruction->count;
    prepare(region->zone, bytes);
    Horizon horizon = {.block = machine->block_epoch << EPOCH_SHIFT,
                       .barrier = machine->barrier_epoch << EPOCH_SHIFT,
                       .warp_sync = machine->warp->sync_epoch << EPOCH_SHIFT};
    horizon.history = region->space == SPACE_SHARED ? horizon.block : 1;
    uint32_t first_stamp = machine->epoch << EPOCH_SHIFT | machine->warp->first_thread, earlier;
    bool load = instruction->action == DO_LOAD, relaxed = instruction->relaxed;
    bool non_coherent = instruction->non_coherent;
    int shift = region->zone->shift;
    Cell *cells = region->zone->cells;
    FOR_LANES (lane, active) {
        Cell *cell = cells + ((region->zone_offset + offsets[lane]) >> shift);
        for (const Cell *end = cell + (bytes >> shift); cell < end; cell++) {
            const char *deed = visit(&horizon, cell, first_stamp + lane, load, relaxed, &earlier);
            if (deed)
                MACHINE_FAIL(machine, lane, "race", "%s %s at offset %" PRIu64 ", which %s %s with no barrier between",
                             load ? "reads" : "writes", region->name, offsets[lane],
                             earlier < horizon.block ? "another block" : "another thread of the block", deed);
            if (non_coherent && (cell->writer | cell->updater))
                MACHINE_FAIL(machine, lane, "race", "reads %s through the read-only cache after the launch wrote it",
                             region->name);
        }
    }
}
