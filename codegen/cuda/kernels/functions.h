// The CUDA functions of one program. Equal ones are kept once.
#pragma once

#include "codegen/cuda/kernels/call.h"
#include "common/abi/cuda_abi.h"
#include "support/embedded.h"
#include "support/map.h"

// Source that only some functions need, which follows the prelude in modules of their own. Define each once,
// statically.
typedef struct {
    const EmbeddedFile *source; // one file or several
    int architecture; // 80 if it needs compute_80, or 0. An older GPU lacks its functions: see gpu_has_function.
} CudaHeader;

typedef struct {
    const char *name, *source;
    const CudaHeader *header; // or NULL
} CudaFunction;

typedef struct {
    Arena *arena;
    VEC(CudaFunction) list;
    Map numbers; // by definition
} CudaFunctions;

// What a function is for, as it appears in its name and the comment above it. It may hold any text.
typedef struct {
    const char *name, *lines;
} Purpose;

// Gives the function's number. `definition` is its parameter list and its body.
int add_function(CudaFunctions *functions, Purpose purpose, int threads, const char *definition);
int add_function_with(CudaFunctions *functions, const CudaHeader *header, Purpose purpose, int threads,
                      const char *definition);

// Generates the function for a kernel of loops, and gives the way to launch it.
DlcGrid add_loops(CudaFunctions *functions, Purpose purpose, const Call *call);

DlcSort add_sort(CudaFunctions *functions, Purpose purpose, const Node *node);
DlcGrid add_suppression(CudaFunctions *functions, Purpose purpose, const Node *node);
