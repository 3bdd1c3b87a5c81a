#include "runtime/device/holdings.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/tensor.h"
#include "common/weights/storage.h"

struct FileMapping {
    void *start;
    size_t bytes;
};

static Reservation reservation_of(const Device *device, int64_t state) {
    return device->plan.sides[SIDE_HOST].states[state] == PLAN_ABSENT ? RESERVED_FOR_PLAIN
                                                                      : device->plan.reservations[state];
}

static char *own_memory(const Device *device, int64_t state) {
    return device->bases[SIDE_HOST] + device->plan.sides[SIDE_HOST].states[state];
}

static void unmap_state(Device *device, int64_t state) {
    struct FileMapping *mapping = &device->file_mappings[state];
    if (mapping->start)
        munmap(mapping->start, mapping->bytes);
    mapping->start = NULL;
}

bool holdings_open(Device *device, Error *error) {
    int64_t count = device->program->state_count;
    if (!(device->holdings = allocate(count, sizeof(DlcHolding), error)) ||
        !(device->file_mappings = allocate(count, sizeof(struct FileMapping), error)))
        return false;
    for (int64_t state = 0; state < count; state++)
        device_choose_storage(device, state, false);
    return true;
}

void holdings_close(Device *device) {
    for (int64_t state = 0; device->file_mappings && state < device->program->state_count; state++)
        unmap_state(device, state);
    free(device->file_mappings);
    free(device->holdings);
}

const DlcHolding *holdings_in_use(const Device *device) {
    const Lender *lender = &device->plan.request.lender;
    return lender->plan ? lender->holdings : device->holdings;
}

bool device_may_hold_compact(const Device *device, int64_t state) {
    return reservation_of(device, state) != RESERVED_FOR_PLAIN;
}

void *device_choose_storage(Device *device, int64_t state, bool compact) {
    unmap_state(device, state);
    device->prepared = 0;
    Reservation reservation = reservation_of(device, state);
    if (reservation == RESERVED_FOR_PLAIN || (reservation == RESERVED_FOR_EITHER && !compact)) {
        device->holdings[state] = (DlcHolding){DLC_STORAGE_PLAIN, NULL};
        return NULL;
    }
    device->holdings[state] = (DlcHolding){device->program->states[state].compact, own_memory(device, state)};
    return own_memory(device, state);
}

void device_hold_in_place(Device *device, int64_t state, const void *stored) {
    device->prepared = 0;
    unmap_state(device, state);
    device->holdings[state] = (DlcHolding){device->program->states[state].compact, stored};
}

bool device_map_state(Device *device, int64_t state, FILE *file, int64_t offset) {
    const DlcState *described = &device->program->states[state];
    int64_t before = offset % sysconf(_SC_PAGESIZE);
    size_t bytes = (size_t)(before + dlc_storage_bytes(described->compact, dlc_tensor_elements(&described->tensor)));
    char *start = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fileno(file), offset - before);
    if (start == MAP_FAILED)
        return false;
    device_hold_in_place(device, state, start + before);
    device->file_mappings[state] = (struct FileMapping){start, bytes};
    return true;
}

bool write_compact_state(Device *device, int64_t state, int64_t first, const float *floats, int64_t count,
                         Error *error) {
    char *memory = device_choose_storage(device, state, true);
    DlcStorage storage = device->holdings[state].storage;
    return storage_narrow(storage, floats, count, memory + dlc_storage_bytes(storage, first)) ||
           FAIL(error, "%s is held in bf16, as --weights gave it, and its new values have more digits than that",
                device->program->states[state].tensor.name);
}

void read_compact_state(const Device *device, int64_t state, int64_t first, float *floats, int64_t count) {
    const DlcHolding *holding = &holdings_in_use(device)[state];
    storage_widen(holding->storage, holding->origin + dlc_storage_bytes(holding->storage, first), count, floats);
}
