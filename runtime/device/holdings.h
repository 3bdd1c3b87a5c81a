// How the host holds the states that may be compact: see common/abi/storage.h. To all but kernels and the loader they
// stay floats, which `read_state` and `write_state` convert.
#pragma once

#include "runtime/device/device.h"

#include <stdio.h>

// Gives the started device its `holdings`.
bool holdings_open(Device *device, Error *error);
void holdings_close(Device *device);

// Those that its kernels read: its lender's, if it has one.
const DlcHolding *holdings_in_use(const Device *device);

bool device_may_hold_compact(const Device *device, int64_t state);

// Call it before the whole state is written, which is then kept in its compact form or not, as far as its room allows.
// Gives the memory for that form, or NULL if it is plain.
void *device_choose_storage(Device *device, int64_t state, bool compact);

// A state that may be compact is read where it lies in that form: in memory that outlives the device, or in a file,
// which must then not be written over. The second gives false if the file cannot be mapped.
void device_hold_in_place(Device *device, int64_t state, const void *stored);
bool device_map_state(Device *device, int64_t state, FILE *file, int64_t offset);

// For one that is compact now. The offset and the count are in floats, and in whole blocks where it has them.
bool write_compact_state(Device *device, int64_t state, int64_t first, const float *floats, int64_t count,
                         Error *error);
void read_compact_state(const Device *device, int64_t state, int64_t first, float *floats, int64_t count);
