// Lays out what a launch may reach, and finds the region that an address belongs to.
#include "common/macros.h"
#include "tests/gpusim/ptx/machine.h"

#include <inttypes.h>
#include <stdlib.h>

static Zone *add_zone(Machine *machine, uint64_t address, uint64_t bytes) {
    Zone *zone = NEW(machine->arena, Zone);
    *zone = (Zone){.address = address, .bytes = bytes};
    vec_push(machine->arena, &machine->zones, zone);
    return zone;
}

static Region global_region(const Allocation *allocation, uint64_t address, uint64_t bytes, const char *name) {
    uint64_t offset = address - allocation->address;
    return (Region){.name = name,
                    .space = SPACE_GLOBAL,
                    .address = address,
                    .bytes = bytes,
                    .data = allocation->data + offset,
                    .written = allocation->written ? allocation->written + offset : NULL};
}

// Tensors that overlap a written one share its zone. The others cannot race, and have none.
static void gather_zone(Machine *machine, const Span *written) {
    const Launch *launch = machine->launch;
    uint64_t start = written->address, end = start + written->bytes;
    Zone *zone = add_zone(machine, 0, 0);
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = 0; i < launch->span_count; i++) {
            const Span *span = &launch->spans[i];
            if (machine->tensors[i].zone == zone || span->address >= end || span->address + span->bytes <= start)
                continue;
            machine->tensors[i].zone = zone;
            start = MIN(start, span->address);
            end = MAX(end, span->address + span->bytes);
            grew = true;
        }
    }
    zone->address = start & ~(uint64_t)3;
    zone->bytes = end - zone->address;
}

static void create_tensors(Machine *machine) {
    const Launch *launch = machine->launch;
    machine->tensors = NEW_ARRAY(machine->arena, Region, launch->span_count);
    for (int i = 0; i < launch->span_count; i++) {
        const Span *span = &launch->spans[i];
        machine->tensors[i] = global_region(span->allocation, span->address, span->bytes, span->name);
        machine->tensors[i].address += (uint64_t)(i + 1) << TAG_SHIFT;
        machine->tensors[i].read_only = !span->written;
        machine->tensors[i].touched = machine->is_reported ? sim_calloc(span->bytes + 1, 1) : NULL;
    }
    for (int i = 0; i < launch->span_count; i++)
        if (launch->spans[i].written && !machine->tensors[i].zone)
            gather_zone(machine, &launch->spans[i]);
    for (int i = 0; i < launch->span_count; i++)
        if (machine->tensors[i].zone)
            machine->tensors[i].zone_offset = launch->spans[i].address - machine->tensors[i].zone->address;
}

void regions_create(Machine *machine, uint32_t resident_warps) {
    const Kernel *kernel = machine->kernel;
    uint32_t dynamic_bytes = machine->launch->dynamic_shared_bytes, shared_bytes = kernel->shared_bytes + dynamic_bytes;
    size_t local_bytes = (size_t)resident_warps * WARP * kernel->local_bytes;
    uint8_t *shared = arena_alloc(machine->arena, shared_bytes), *local = arena_alloc(machine->arena, local_bytes);
    machine->shared_written = arena_alloc(machine->arena, shared_bytes);
    machine->local_written = arena_alloc(machine->arena, local_bytes);
    machine->variables = NEW_ARRAY(machine->arena, Region, kernel->variables.count);
    Region *region = machine->variables;
    FOR_EACH (variable, kernel->variables) {
        *region = (Region){.name = variable->name, .space = variable->space, .address = variable->address};
        region->bytes = variable->dynamic ? dynamic_bytes : variable->bytes;
        region->scanned = true;
        uint32_t offset = variable->dynamic ? kernel->shared_bytes : variable->offset;
        if (variable->space == SPACE_PARAM) {
            region->data = machine->launch->parameters + offset;
            region->read_only = true;
        } else if (variable->space == SPACE_SHARED) {
            region->data = shared + offset;
            region->written = machine->shared_written + offset;
            region->zone = add_zone(machine, region->address, region->bytes);
        } else { // a call may pass a structure's unwritten padding
            region->data = local + offset;
            region->written = variable->space == SPACE_LOCAL ? machine->local_written + offset : NULL;
        }
        region++;
    }
    create_tensors(machine);
}

void regions_destroy(Machine *machine) {
    FOR_EACH (zone, machine->zones)
        free((*zone)->cells);
    for (int i = 0; i < machine->launch->span_count; i++)
        free(machine->tensors[i].touched);
}

static Region *allocation_region(Machine *machine, uint64_t address, uint32_t lane) {
    FOR_EACH (known, machine->allocations)
        if (address - (*known)->address < (*known)->bytes)
            return *known;
    const Allocation *allocation = sim_allocation_at(address);
    sim_check_reachable(allocation, address, machine->launch->context, machine_place(machine, lane));
    Region *region = NEW(machine->arena, Region);
    *region = global_region(allocation, allocation->address, allocation->bytes, allocation->name);
    if (address - region->address < region->bytes) {
        region->zone = add_zone(machine, region->address, region->bytes);
        vec_push(machine->arena, &machine->allocations, region);
    }
    return region;
}

Region *region_of(Machine *machine, uint64_t address, uint32_t lane) {
    uint64_t tensor = (address >> TAG_SHIFT) - 1, variable = (address >> WINDOW_BITS) - 1;
    if (tensor < (uint64_t)machine->launch->span_count)
        return &machine->tensors[tensor];
    if (variable < (uint64_t)machine->kernel->variables.count)
        return &machine->variables[variable];
    if (address >> TAG_SHIFT || address >> WINDOW_BITS == 0)
        MACHINE_FAIL(machine, lane, "out of bounds", "the address 0x%" PRIx64 " is in no tensor or variable", address);
    return allocation_region(machine, address, lane);
}
