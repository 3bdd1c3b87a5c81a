// Loads, stores and atomics, with their checks and counts. All the lanes that reach one region are served together.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <inttypes.h>
#include <string.h>

enum { SECTOR_SHIFT = 5, BANKS = 32, BANK_BYTES = 4 };

// Inlined where the size is a constant, so that each copy is one instruction.
#define SIZED static inline __attribute__((always_inline))

typedef struct {
    Machine *machine;
    Region *region;
    uint32_t lanes;
    _Alignas(64) uint64_t offsets[WARP]; // in the region's data. Other lanes repeat the first one's.
} Access;

static const char *verb(const Instruction *instruction) {
    return instruction->action == DO_LOAD ? "reads" : "writes";
}

static bool is_private(const Region *region) {
    return region->space == SPACE_LOCAL || region->space == SPACE_ARGUMENT;
}

static void check_kind(const Machine *machine, const Region *region, uint32_t lane) {
    const Instruction *instruction = machine->instruction;
    Space named = instruction->space == SPACE_CONST ? SPACE_GLOBAL : instruction->space;
    if (named != SPACE_GENERIC && named != (region->space == SPACE_ARGUMENT ? SPACE_PARAM : region->space))
        MACHINE_FAIL(machine, lane, "wrong space", "%s is not in the space that the instruction names", region->name);
    if (region->read_only && instruction->action != DO_LOAD)
        MACHINE_FAIL(machine, lane, "read-only", "writes %s, which the launch may only read", region->name);
}

// Fills in the access for the region of the first waiting lane.
static void locate(Access *access, const uint64_t *addresses, uint32_t waiting) {
    Machine *machine = access->machine;
    const Instruction *instruction = machine->instruction;
    uint32_t first = (uint32_t)__builtin_ctz(waiting), bytes = instruction->size * instruction->count;
    Region *region = access->region = region_of(machine, addresses[first], first);
    uint64_t start = region->address, limit = region->bytes < bytes ? 0 : region->bytes - bytes + 1;
    uint64_t first_offset = addresses[first] - start, inside = 0, misaligned = 0;
    if (first_offset >= limit)
        MACHINE_FAIL(machine, first, "out of bounds", "%s %u bytes at offset %" PRId64 " of %s, which has %" PRIu64,
                     verb(instruction), bytes, (int64_t)first_offset, region->name, region->bytes);
    check_kind(machine, region, first);
#pragma omp simd reduction(| : inside, misaligned)
    for (uint64_t lane = 0; lane < WARP; lane++) {
        uint64_t offset = addresses[lane] - start, served = (uint64_t)waiting >> lane & (offset < limit);
        inside |= served << lane;
        misaligned |= addresses[lane] & -served;
        access->offsets[lane] = served ? offset : first_offset;
    }
    access->lanes = (uint32_t)inside;
    if (misaligned & (bytes - 1))
        FOR_LANES (lane, access->lanes)
            if (addresses[lane] & (bytes - 1))
                MACHINE_FAIL(machine, lane, "misaligned", "%s %u bytes at offset %" PRIu64 " of %s", verb(instruction),
                             bytes, access->offsets[lane], region->name);
    if (is_private(region))
        for (uint64_t lane = 0; lane < WARP; lane++)
            access->offsets[lane] += machine->warp->local_offset + lane * machine->kernel->local_bytes;
}

// The number of 32-byte sectors that the lanes touch.
static int count_sectors(const Access *access) {
    uint32_t sectors[WARP];
    for (int lane = 0; lane < WARP; lane++)
        sectors[lane] = (uint32_t)((access->region->address + access->offsets[lane]) >> SECTOR_SHIFT);
    int rises = 0, falls = 0;
    for (int lane = 1; lane < WARP; lane++) {
        rises += sectors[lane] > sectors[lane - 1];
        falls += sectors[lane] < sectors[lane - 1];
    }
    if (!falls)
        return rises + 1;
    uint32_t repeated[WARP] = {0};
    FOR_LANES (earlier, access->lanes)
        for (uint32_t lane = 0; lane < WARP; lane++)
            repeated[lane] |= (sectors[lane] == sectors[earlier]) & (lane > earlier);
    return __builtin_popcount(access->lanes & ~lane_mask(repeated));
}

// The bytes that no earlier load of the launch has touched, or no earlier store.
static int64_t count_first_touches(const Access *access, bool load) {
    const Instruction *instruction = access->machine->instruction;
    enum { LOADED = 1, STORED = 2 };
    uint8_t mark = load ? LOADED : STORED;
    int64_t first_touches = 0;
    FOR_LANES (lane, access->lanes) {
        uint8_t *touched = access->region->touched + access->offsets[lane];
        for (uint32_t byte = 0; byte < (uint32_t)instruction->size * instruction->count; byte++) {
            first_touches += !(touched[byte] & mark);
            touched[byte] |= mark;
        }
    }
    return first_touches;
}

static void count(const Access *access) {
    const Instruction *instruction = access->machine->instruction;
    Counts *counts = access->machine->counts;
    bool load = instruction->action == DO_LOAD;
    *(load ? &counts->load_sectors : &counts->store_sectors) += count_sectors(access);
    *(load ? &counts->load_bytes : &counts->store_bytes) +=
        (int64_t)__builtin_popcount(access->lanes) * instruction->size * instruction->count;
    if (access->region->touched)
        counts->bytes_moved += count_first_touches(access, load);
}

// Shared memory serves at once as many neighbouring lanes as ask for 128 bytes together, and takes another turn for
// each further word that they want of one bank. Gives the number of those further turns.
static int count_bank_conflicts(const Access *access) {
    const Instruction *instruction = access->machine->instruction;
    uint32_t unit = MAX(instruction->size * instruction->count, BANK_BYTES), together = BANKS * BANK_BYTES / unit;
    int conflicts = 0;
    for (uint32_t first = 0; first < WARP; first += together) {
        uint64_t wanted[BANKS][WARP];
        int counts[BANKS] = {0}, most = 1;
        FOR_LANES (lane, access->lanes & UINT32_MAX >> (WARP - together) << first) {
            uint64_t place = access->offsets[lane] / unit, bank = place % together;
            int at = 0;
            while (at < counts[bank] && wanted[bank][at] != place)
                at++;
            wanted[bank][at] = place;
            counts[bank] = MAX(counts[bank], at + 1);
            most = MAX(most, counts[bank]);
        }
        conflicts += most - 1;
    }
    return conflicts;
}

SIZED void check_written(const Access *access, uint32_t element, uint32_t size) {
    const uint8_t *written = access->region->written + (size_t)element * size;
    FOR_LANES (lane, access->lanes) {
        uint64_t marks = 0;
        memcpy(&marks, written + access->offsets[lane], size);
        if (marks == 0x0101010101010101U >> (64 - 8 * size))
            continue;
        uint64_t offset = access->offsets[lane] + (uint64_t)element * size;
        if (is_private(access->region))
            offset %= access->machine->kernel->local_bytes;
        MACHINE_FAIL(access->machine, lane, "unwritten", "reads %s at offset %" PRIu64 ", which has no value yet",
                     access->region->name, offset);
    }
}

SIZED void load(const Access *access, uint32_t element, uint32_t size) {
    const Instruction *instruction = access->machine->instruction;
    const uint8_t *data = access->region->data + (size_t)element * size;
    void *target = access->machine->warp->registers + instruction->values[element];
    uint32_t sign = size < 4 && instruction->is_signed ? 1U << (8 * size - 1) : 0;
    if (access->region->written)
        check_written(access, element, size);
    FOR_LANES (lane, access->lanes) {
        uint64_t value = 0;
        memcpy(&value, data + access->offsets[lane], size);
        if (size == 8)
            ((uint64_t *)target)[lane] = value;
        else
            ((uint32_t *)target)[lane] = ((uint32_t)value ^ sign) - sign;
    }
}

SIZED void store(const Access *access, uint32_t element, uint32_t size) {
    const Warp *warp = access->machine->warp;
    const uint8_t *source = warp->registers + access->machine->instruction->values[element];
    uint8_t *data = access->region->data + (size_t)element * size, *written = access->region->written;
    FOR_LANES (lane, access->lanes) {
        uint64_t offset = access->offsets[lane];
        memcpy(data + offset, source + (size_t)lane * MAX(size, 4), size);
        if (written)
            memset(written + (size_t)element * size + offset, 1, size);
    }
}

uint64_t atomic_combine(const Instruction *instruction, Atomic operation, uint64_t old, uint64_t b, uint64_t c) {
    uint64_t sign = instruction->is_signed ? 1ULL << (instruction->wide ? 63 : 31) : 0;
    switch (operation) {
    case ATOMIC_ADD: return old + b;
    case ATOMIC_MIN: return (old ^ sign) < (b ^ sign) ? old : b;
    case ATOMIC_MAX: return (old ^ sign) > (b ^ sign) ? old : b;
    case ATOMIC_AND: return old & b;
    case ATOMIC_OR: return old | b;
    case ATOMIC_XOR: return old ^ b;
    case ATOMIC_CAS: return old == b ? c : old;
    case ATOMIC_INC: return old >= b ? 0 : old + 1;
    case ATOMIC_DEC: return old == 0 || old > b ? b : old - 1;
    case ATOMIC_EXCH: break;
    }
    return b;
}

static void update(const Access *access) {
    const Instruction *instruction = access->machine->instruction;
    const Warp *warp = access->machine->warp;
    bool wide = instruction->wide;
    if (access->region->written)
        check_written(access, 0, instruction->size);
    FOR_LANES (lane, access->lanes) {
        uint8_t *place = access->region->data + access->offsets[lane];
        uint64_t old = 0;
        memcpy(&old, place, instruction->size);
        uint64_t updated = atomic_combine(instruction, instruction->variant, old,
                                          lane_value(warp, instruction->sources[1], wide, lane),
                                          lane_value(warp, instruction->sources[2], wide, lane));
        memcpy(place, &updated, instruction->size);
        size_t lane_bytes = wide ? 8 : 4;
        memcpy(warp->registers + instruction->values[0] + lane * lane_bytes, &old, lane_bytes);
    }
}

SIZED void transfer_sized(const Access *access, uint32_t size) {
    const Instruction *instruction = access->machine->instruction;
    for (uint32_t element = 0; element < instruction->count; element++)
        if (instruction->action == DO_LOAD)
            load(access, element, size);
        else
            store(access, element, size);
}

static void transfer(const Access *access) {
    switch (access->machine->instruction->size) {
    case 1: transfer_sized(access, 1); break;
    case 2: transfer_sized(access, 2); break;
    case 4: transfer_sized(access, 4); break;
    default: transfer_sized(access, 8);
    }
}

void access_memory(Machine *machine, uint32_t active) {
    const Instruction *instruction = machine->instruction;
    const uint64_t *bases = wide_lanes(machine->warp, instruction->sources[0]);
    _Alignas(64) uint64_t addresses[WARP];
    for (int lane = 0; lane < WARP; lane++)
        addresses[lane] = bases[lane] + (uint64_t)instruction->offset;
    Access access;
    access.machine = machine;
    for (; active; active &= ~access.lanes) {
        locate(&access, addresses, active);
        Region *region = access.region;
        if (!region->scanned && region->written && !memchr(region->written, 0, region->bytes))
            region->written = NULL; // which spares a check on each access
        region->scanned = true;
        if (region->zone)
            race_check(machine, region, access.offsets, access.lanes);
        if (region->space == SPACE_GLOBAL)
            count(&access);
        if (region->space == SPACE_SHARED && machine->is_reported)
            machine->counts->bank_conflicts += count_bank_conflicts(&access);
        if (instruction->action == DO_ATOMIC)
            update(&access);
        else
            transfer(&access);
    }
}

void access_as(Machine *machine, const Instruction *part, uint32_t active) {
    const Instruction *whole = machine->instruction;
    machine->instruction = part;
    access_memory(machine, active);
    machine->instruction = whole;
}
