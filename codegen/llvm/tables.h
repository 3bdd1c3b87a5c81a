// Puts the runtime's tables into the generated object.
//
// A table is written as the runtime's own C struct. Its pointer fields hold handles from the functions below, which
// must not be dereferenced; they become real addresses when the struct is itself added with table_add.
#pragma once

#include "ir/schedule.h"

typedef struct Tables Tables;

const char *table_string(Tables *tables, const char *text); // NULL gives NULL
// The address of something that the runtime defines.
const void *table_symbol(Tables *tables, const char *name);
// Bytes with no handles in them, aligned to DLC_ALIGNMENT.
const void *table_bytes(Tables *tables, const void *bytes, size_t size);
// Structs whose fields all take eight bytes.
const void *table_add(Tables *tables, const void *structs, size_t size);

// How the schedule's host code runs one launch: by calling `function(frame, launch number)` in the runtime.
typedef struct {
    const char *function;
    const void *kernel; // a handle, for DlcLaunch.kernel
} LaunchCode;

typedef LaunchCode LaunchEmitter(Tables *tables, const Schedule *schedule, const Launch *launch, void *context);

// Describes lowered entries and their ways, and generates their host code. Launches on the host get CPU kernels; those
// placed on the GPU, and transfers, are left to `gpu`. The result holds handles.
DlcCode table_code(Tables *tables, const Entries *entries, LaunchEmitter *gpu, void *context);
