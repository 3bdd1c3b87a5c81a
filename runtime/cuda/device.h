// A GPU, together with the host, as a Device. open.c has its life and its memory.
//
// launch/ queues work on the GPU, check/ holds a fast path to its plain twin, and libraries/ opens what NVIDIA ships.
#pragma once

#include "runtime/cuda/launch/graphs.h"
#include "runtime/cuda/self_check.h"
#include "runtime/device/device.h"

// One of the places where a batch goes up while another is being used.
typedef struct {
    CUevent uploaded; // the host's copy is free again, and the GPU's is ready
    CUevent consumed; // the GPU's is free again
    bool is_pending;  // the host has not waited since the upload was queued
} Slot;

typedef struct CudaDevice {
    Device base;
    Gpu gpu;
    SelfCheck check;
    struct Group *group; // or NULL
    // NCCL needs all ranks to capture and replay alike, so shared steps have their own graphs and turns at the slots.
    GraphCache graphs, shared_graphs;
    int64_t shared_steps;
    bool is_in_shared_step;                         // its first run has been given, but not its last
    void **addresses[DLC_MAX_ENTRIES][BATCH_SLOTS]; // by buffer
    bool uses_host[DLC_MAX_ENTRIES];                // an entry with launches on the host is synchronous
    bool is_pinned;
    Slot slots[BATCH_SLOTS];
    int slot;                         // that of the latest run
    CUevent launch_start, launch_end; // for an observer

    // The current run.
    const DeviceRun *run;
    Launcher launcher;
    bool has_failed;
    double host_launch_start;
} CudaDevice;

static inline char *side_address(const CudaDevice *device, Side side, int64_t offset) {
    return device->base.bases[side] + offset;
}

// ---- Its methods, in run.c ----

bool cuda_run(Device *base, const DeviceRun *run, Error *error);
bool cuda_wait(Device *base, Error *error);

// ---- And in copies.c ----

bool cuda_write_state(Device *base, int64_t state, int64_t offset, const void *source, int64_t bytes, Error *error);
bool cuda_write_flags(Device *base, const float *flags, Error *error);
bool cuda_read_state(Device *base, int64_t state, int64_t offset, void *target, int64_t bytes, Error *error);
bool cuda_copy_state(Device *base, int64_t target, int64_t offset, int64_t source, int64_t bytes, Error *error);
const void *cuda_result(Device *base, int entry, int64_t result, Error *error);
bool cuda_clear_buffer(Device *base, int64_t buffer, int64_t bytes, Error *error);
bool cuda_read_buffer(Device *base, int64_t buffer, int64_t offset, void *target, int64_t bytes, Error *error);
