// cuDNN 9, opened at run time. It is not part of the toolkit, so the little of its graph interface that is used is
// declared here. The simulator's stand-in is compiled against NVIDIA's header, which holds these numbers to theirs.
#pragma once

#include "runtime/cuda/libraries/libraries.h"

typedef struct CudnnHandle *CudnnHandle;
typedef struct Descriptor *Descriptor;

typedef enum {
    DESCRIPTOR_CONVOLUTION = 1,
    DESCRIPTOR_ENGINE = 2,
    DESCRIPTOR_CONFIGURATION = 3,
    DESCRIPTOR_HEURISTIC = 4,
    DESCRIPTOR_PLAN = 5,
    DESCRIPTOR_FORWARD = 10,
    DESCRIPTOR_BACKWARD_FILTER = 11,
    DESCRIPTOR_BACKWARD_DATA = 12,
    DESCRIPTOR_GRAPH = 15,
    DESCRIPTOR_VARIANT_PACK = 16,
    DESCRIPTOR_TENSOR = 17,
} DescriptorKind;

typedef enum {
    CONVOLUTION_COMPUTE_TYPE = 100,
    CONVOLUTION_MODE = 101,
    CONVOLUTION_DILATIONS = 102,
    CONVOLUTION_STRIDES = 103,
    CONVOLUTION_POST_PADDINGS = 104,
    CONVOLUTION_PRE_PADDINGS = 105,
    CONVOLUTION_SIDES = 106,
    HEURISTIC_MODE = 200,
    HEURISTIC_GRAPH = 201,
    HEURISTIC_RESULTS = 202,
    CONFIGURATION_ENGINE = 300,
    PLAN_HANDLE = 400,
    PLAN_CONFIGURATION = 401,
    PLAN_WORKSPACE_BYTES = 402,
    FORWARD_ALPHA = 700,
    FORWARD_BETA = 701,
    FORWARD_CONVOLUTION = 702,
    FORWARD_W = 703,
    FORWARD_X = 704,
    FORWARD_Y = 705,
    BACKWARD_DATA_ALPHA = 706,
    BACKWARD_DATA_BETA = 707,
    BACKWARD_DATA_CONVOLUTION = 708,
    BACKWARD_DATA_W = 709,
    BACKWARD_DATA_DX = 710,
    BACKWARD_DATA_DY = 711,
    BACKWARD_FILTER_ALPHA = 712,
    BACKWARD_FILTER_BETA = 713,
    BACKWARD_FILTER_CONVOLUTION = 714,
    BACKWARD_FILTER_DW = 715,
    BACKWARD_FILTER_X = 716,
    BACKWARD_FILTER_DY = 717,
    GRAPH_HANDLE = 800,
    GRAPH_OPERATIONS = 801,
    TENSOR_ALIGNMENT = 900,
    TENSOR_TYPE = 901,
    TENSOR_DIMENSIONS = 902,
    TENSOR_STRIDES = 903,
    TENSOR_ID = 906,
    PACK_IDS = 1000,
    PACK_POINTERS = 1001,
    PACK_WORKSPACE = 1003,
    ENGINE_INDEX = 1301,
    ENGINE_NUMERICAL_NOTES = 1303,
    ENGINE_BEHAVIOUR_NOTES = 1305,
} AttributeName;

// Each enumeration takes an int.
typedef enum {
    OF_HANDLE = 0,
    OF_DATA_TYPE = 1,
    OF_INT64 = 3,
    OF_FLOAT = 4,
    OF_POINTER = 6,
    OF_CONVOLUTION_MODE = 7,
    OF_HEURISTIC_MODE = 8,
    OF_NUMERICAL_NOTE = 11,
    OF_DESCRIPTOR = 15,
    OF_BEHAVIOUR_NOTE = 19,
} AttributeType;

enum { DATA_F32 = 0, DATA_BF16 = 9 };
enum { CROSS_CORRELATION = 1 };
enum { HEURISTIC_FALLBACK = 2, HEURISTIC_A = 3 };
enum {
    NOTE_TENSOR_CORE = 0,
    NOTE_NARROWS_INPUTS = 1,
    NOTE_NARROW_SUMS = 2,
    NOTE_FFT = 3,
    NOTE_NONDETERMINISTIC = 4,
    NOTE_WINOGRAD_13X13 = 8,
};
enum { BEHAVIOUR_COMPILES = 0 };

// clang-format off
#define CUDNN_FUNCTIONS(X) \
    X(size_t, cudnnGetVersion, void) \
    X(const char *, cudnnGetErrorString, int) \
    X(void, cudnnGetLastErrorString, char *, size_t) \
    X(int, cudnnCreate, CudnnHandle *) \
    X(int, cudnnDestroy, CudnnHandle) \
    X(int, cudnnSetStream, CudnnHandle, CUstream) \
    X(int, cudnnBackendCreateDescriptor, DescriptorKind, Descriptor *) \
    X(int, cudnnBackendDestroyDescriptor, Descriptor) \
    X(int, cudnnBackendSetAttribute, Descriptor, AttributeName, AttributeType, int64_t, const void *) \
    X(int, cudnnBackendGetAttribute, Descriptor, AttributeName, AttributeType, int64_t, int64_t *, void *) \
    X(int, cudnnBackendFinalize, Descriptor) \
    X(int, cudnnBackendExecute, CudnnHandle, Descriptor, Descriptor)
// clang-format on

typedef struct {
#define DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
    CUDNN_FUNCTIONS(DECLARE)
#undef DECLARE
    CudnnHandle handle;
} Cudnn;

// Loads the library, and makes a handle for the stream in the current context. Call cudnn_close whatever the result.
bool cudnn_open(Cudnn *cudnn, CUstream stream, Error *error);
void cudnn_close(const Cudnn *cudnn);

// True on success. Otherwise the message names the call and cuDNN's own account of the failure.
bool check_cudnn(const Cudnn *cudnn, int status, const char *call, Error *error);

#define CUDNN(cudnn, error, call, ...) check_cudnn(cudnn, (cudnn)->call(__VA_ARGS__), #call, error)

typedef struct {
    AttributeName name;
    AttributeType type;
    int64_t count;
    const void *values;
} Attribute;

// A finalised descriptor with these attributes, which end at one with no values. NULL on failure.
Descriptor cudnn_describe(const Cudnn *cudnn, DescriptorKind kind, const Attribute *attributes, Error *error);
#define DESCRIBE(cudnn, error, kind, ...) cudnn_describe(cudnn, kind, (Attribute[]){__VA_ARGS__, {0}}, error)

// Accepts NULL.
void cudnn_destroy(const Cudnn *cudnn, Descriptor descriptor);
