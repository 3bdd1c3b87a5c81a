// Queues one launch of an entry on a GPU's main stream, which may be capturing.
#pragma once

#include "runtime/cuda/launch/counts.h"
#include "runtime/cuda/launch/gpu.h"

// What every launch of one run shares.
typedef struct {
    const Gpu *gpu;
    const DlcFrame *frame;
    const void *fault; // on the GPU
    Error *error;
    const int64_t *own_sizes, *whole_sizes; // they differ only in a step that ranks share
    int64_t variable_count;                 // in each
    const uint8_t *barred;                  // by launch: the fast paths that have failed their self-check
    FastPath path;                          // set for each launch that has a twin: see twin.h
    bool is_trial;                          // a self-check's, on operands of its own
} Launcher;

bool launch_on_gpu(const Launcher *launcher, int64_t number);

// Whether it touches nothing on a GPU, and so has a CPU kernel.
bool is_host_launch(const DlcEntry *entry, int64_t number);

// NULL unless the launch is of this kind.
const void *launch_detail(const DlcEntry *entry, int64_t number, DlcCudaLaunchKind kind);

// ---- For each kind of launch. ----

Operand bound_operand(const Launcher *launcher, const DlcBinding *binding);

// Tells the simulated driver which tensors the next call may touch, or that one's life begins. Hardware is not told.
void describe_operands(const Launcher *launcher, const Operand *operands, int count);
void begin_tensor(const Launcher *launcher, const Operand *tensor);

typedef struct {
    int64_t function, blocks, threads;
    int operand_count, number_count; // the parameters are the operands' pointers, and then the numbers
    const Operand *operands;
    const int64_t *numbers;
    int64_t shared_bytes; // as in DlcGrid
} KernelCall;

enum { MAX_KERNEL_NUMBERS = DLC_GRID_MAX_SIZES + 3 };

bool launch_kernel(const Launcher *launcher, const KernelCall *call);

// The grid takes the launch's bindings.
bool launch_loops(const Launcher *launcher, const DlcLaunch *launch, const DlcGrid *grid);

// `operands` has room for one more. A grid that works on no range ignores `first`, and takes a `count` of 1.
bool launch_grid(const Launcher *launcher, const DlcGrid *grid, Operand *operands, int operand_count, int64_t first,
                 int64_t count);
