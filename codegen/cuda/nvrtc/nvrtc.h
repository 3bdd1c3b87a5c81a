// Compiles CUDA source with NVRTC, which needs no GPU, on a pool of threads.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

typedef struct Nvrtc Nvrtc;

enum { PTX_ARCHITECTURE = 75 }; // the oldest that CUDA 13 has

// One compilation. Its results last until nvrtc_close.
typedef struct {
    const char *source;
    int architecture;     // 80 for a cubin for sm_80, or 0 for PTX
    int ptx_architecture; // 80 for PTX for compute_80
    char *image;          // NULL if it failed
    size_t image_bytes;
    char *log; // for a cubin, the assembler's account of registers and spills. Never NULL.
} NvrtcJob;

// Loads the library and its builtins. NULL if that succeeds.
const char *nvrtc_why_absent(void);

// It must be present. NULL after reporting an error.
Nvrtc *nvrtc_open(Arena *arena);
// Drops the jobs that have not started, and waits for those that have.
void nvrtc_close(Nvrtc *nvrtc);

int nvrtc_version(const Nvrtc *nvrtc); // 13000 for CUDA 13.0
// The architectures that it can compile for, ending in 0.
const int *nvrtc_architectures(const Nvrtc *nvrtc);

// Call it once. The jobs must stay in place.
void nvrtc_start(Nvrtc *nvrtc, NvrtcJob *jobs, int count);
// Helps with the remaining jobs, and returns when all are done.
void nvrtc_wait(Nvrtc *nvrtc);
