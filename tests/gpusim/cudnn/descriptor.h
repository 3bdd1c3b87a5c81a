// The inside of the stand-in for libcudnn.so.9, which has the graph interface for one convolution at a time.
#pragma once

#include "tests/gpusim/sim.h"

#include <cudnn.h>

enum { X, WEIGHT, Y, ARRAY_COUNT };
enum { ITEMS, CHANNELS, HEIGHT, WIDTH, RANK };

typedef struct {
    cudnnDataType_t type;
    int64_t id, alignment, dims[RANK], strides[RANK];
} Array;

typedef struct {
    cudnnDataType_t compute_type;
    cudnnConvolutionMode_t mode;
    int64_t sides, before[2], after[2], dilation[2], stride[2];
} Geometry;

typedef struct {
    int result; // X, WEIGHT or Y
    Array arrays[ARRAY_COUNT];
    Geometry geometry;
    float alpha, beta;
} Convolution;

typedef struct {
    int64_t index, workspace_bytes;
    unsigned numerical_notes, behaviour_notes; // masks
} Engine;

// A descriptor keeps copies of those that it is given, so its kind decides which of these it has.
typedef struct {
    cudnnBackendDescriptorType_t kind;
    bool is_final;
    cudnnBackendDescriptor_t real; // NVIDIA's descriptor, if its library takes part
    cudnnHandle_t handle;
    int32_t device;
    Array array;
    Convolution convolution;
    cudnnBackendHeurMode_t mode;
    Engine engine;
    int64_t ids[ARRAY_COUNT];
    void *pointers[ARRAY_COUNT], *workspace;
} Descriptor;

// ---- engines.c ----

enum { MADE_UP_ENGINES = 5 };

// What the heuristic offers without NVIDIA's library. Only a choice that reads the notes and the workspace is sound.
Engine made_up_engine(const Convolution *convolution, int rank);

// ---- convolve.c ----

// Why the shapes do not belong together, or NULL.
const char *find_mismatch(const Convolution *convolution);

// Checks the pack's arrays and workspace, and queues the plan.
void submit_convolution(const Descriptor *plan, const Descriptor *pack, CUstream stream);

// ---- real.c ----

typedef struct {
    cudnnBackendDescriptor_t device;
#define REAL_FUNCTIONS(X)                                                                                              \
    X(cudnnGetVersion)                                                                                                 \
    X(cudnnGetLastErrorString)                                                                                         \
    X(cudnnBackendCreateDescriptor)                                                                                    \
    X(cudnnBackendDestroyDescriptor)                                                                                   \
    X(cudnnBackendSetAttribute)                                                                                        \
    X(cudnnBackendGetAttribute)                                                                                        \
    X(cudnnBackendFinalize)
#define DECLARE(name) __typeof__(name) *name;
    REAL_FUNCTIONS(DECLARE)
#undef DECLARE
} RealCudnn;

// NVIDIA's library, if GPUSIM_CUDNN_DEVICE describes a device for it to plan for; or else NULL.
const RealCudnn *real_cudnn(void);

// Of one of NVIDIA's engine configurations. Its workspace is left for the plan to tell.
Engine real_engine(cudnnBackendDescriptor_t configuration);
