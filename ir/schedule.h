// The schedule: one entry as a list of launches over buffers.
#pragma once

#include "ir/entry.h"
#include "ir/kernel.h"

typedef struct {
    DlcBufferKind kind;
    int index;
    Type type;
    Dim bytes;
    Place place;
    const void *data;   // of a constant
    const Node *node;   // the value that it holds, or NULL for scratch and control buffers
    bool whole;         // in a shared entry: its size counts all ranks' rows
    bool is_held;       // the first step of its launch's loops fills it for all the others
    int first, last;    // the launches between which a temporary lives, once memory is planned
    DlcStorage compact; // the form that a state may have, unless this entry trains it
} Buffer;

// What one of a kernel's arguments points at.
typedef struct {
    int buffer;
    Poly offset; // in elements of the argument's type
} Binding;

typedef struct Launch Launch;
typedef VEC(Launch) Launches;

struct Launch {
    Kernel *kernel;
    Binding *bindings; // one for each argument
    Place place;
    bool whole;              // in a shared entry: `batch` counts all ranks' rows
    VEC(const Node *) nodes; // what it computes, for dumps and reports
    const char *why_apart;   // why it did not join the kernel that it reads from, or NULL
    const Repeat *repeat;    // the innermost loop that it is in, or NULL
    Launches folded;         // while it stands for a whole loop: see repeat.h
};

typedef struct Schedule {
    Arena *arena;
    const Entry *entry;
    int64_t likely_batch;
    VEC(Buffer) buffers;
    Launches launches;
    VEC(DlcResult) results;
} Schedule;

// "contract+add+relu"
const char *launch_name(Arena *arena, const Launch *launch);
// "mlp.dl:12,13"
const char *launch_lines(Arena *arena, const Launch *launch);
Poly launch_flops(const Launch *launch);
// What it reads and what it writes, each element once.
Poly launch_bytes(const Schedule *schedule, const Launch *launch);
// Such a launch is skipped after a fault. A micro-batch's accumulators do not count: they are never saved, and a kernel
// that keeps checked ids may also hand them to a lookup.
bool launch_writes_state(const Schedule *schedule, const Launch *launch);

// "hidden: f32[batch, 512]"
const char *buffer_name(Arena *arena, const Buffer *buffer);

void launch_print(Text *out, const Schedule *schedule, const Launch *launch);
void schedule_print(Text *out, const Schedule *schedule);
void schedule_verify(const Schedule *schedule);
