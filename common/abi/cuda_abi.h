// How the compiler describes a program's GPU side. As in abi.h, every field takes eight bytes.
#pragma once

#include "common/abi/abi.h"

#include <stddef.h>

typedef struct {
    int64_t architecture; // 80 for sm_80
    const void *image;
} DlcCubin;

typedef struct {
    const void *packed_ptx;          // compressed by zlib
    int64_t packed_bytes, ptx_bytes; // the second counts the closing NUL
    int64_t cubin_count;
    const DlcCubin *cubins;
    int64_t architecture; // the oldest that it runs on. One later than the program's serves only fast paths.
} DlcCudaModule;

typedef struct {
    int64_t module;
    const char *name;
} DlcCudaFunction;

typedef struct DlcCudaProgram {
    int64_t toolkit_version;     // 13000 for CUDA 13.0
    int64_t oldest_architecture; // that the PTX runs on
    int64_t patch_bytes;         // how much of a product's operands is staged at once
    int64_t module_count, function_count;
    const DlcCudaModule *modules;
    const DlcCudaFunction *functions;
    DlcCode code;
} DlcCudaProgram;

// ---- Launches. The host code of each launch that is not on the host calls this. ----

#define DLC_CUDA_ENTRY "dlc_cuda_launch"
void dlc_cuda_launch(DlcFrame *frame, int64_t launch);

typedef enum {
    DLC_CUDA_GRID,
    DLC_CUDA_BUNDLE,
    DLC_CUDA_PRODUCT,
    DLC_CUDA_CONVOLUTION,
    DLC_CUDA_ATTENTION,
    DLC_CUDA_SORT,
    DLC_CUDA_TRANSFER, // its detail is a DlcSize of bytes, which go from binding 0 to binding 1
} DlcCudaLaunchKind;

// What DlcLaunch.kernel points at.
typedef struct {
    int64_t kind; // DlcCudaLaunchKind
    const void *detail;
} DlcCudaLaunch;

enum {
    DLC_GRID_FACTORS = 3,
    DLC_GRID_MAX_POINTERS = 500,
    DLC_GRID_MAX_SIZES = 24
}; // a kernel's parameters may take 4 KiB

// A generated kernel. Its parameters are its pointers, the fault record if it is gated, the rows, and the other
// sizes that it needs. One that works on a range then takes the first index and the number of indices, and that number
// multiplies the first extent.
typedef struct {
    int64_t function, threads;
    int64_t shared_bytes; // beyond those that the function declares
    int64_t gated;        // it writes a state, and so does nothing once there is a fault
    int64_t size_count, size_variables[DLC_GRID_MAX_SIZES];
    // The number of blocks is the product of extent / share, each rounded up.
    DlcSize extents[DLC_GRID_FACTORS];
    int64_t shares[DLC_GRID_FACTORS];
} DlcGrid;

enum { DLC_BUNDLE_MAX_POINTERS = 480 };

// Members of a bundle that run the same statements. Each takes as many blocks as a DlcGrid with these would.
typedef struct {
    int64_t members;
    DlcSize extents[DLC_GRID_FACTORS];
    int64_t shares[DLC_GRID_FACTORS];
} DlcBundlePart;

// Several kernels in one grid, whose own extents mean nothing: its blocks are those of all the parts.
typedef struct {
    DlcGrid grid;
    int64_t part_count;
    DlcBundlePart parts[];
} DlcBundle;

static inline size_t dlc_bundle_bytes(int64_t part_count) {
    return sizeof(DlcBundle) + (size_t)part_count * sizeof(DlcBundlePart);
}

typedef enum {
    DLC_STAGING_NONE,    // cuBLAS works on the tensor where it lies
    DLC_STAGING_WHOLE,   // on a dense copy in the workspace
    DLC_STAGING_CHUNKED, // on a copy of one range of the chunked dimension at a time
} DlcStaging;

// One column-major operand of cuBLAS. Offsets and strides count elements.
typedef struct {
    int64_t binding;  // or -1, for a term that the product lacks
    int64_t type;     // DlcType; of the copy, if there is one
    int64_t staging;  // DlcStaging
    DlcSize elements; // of the copy; if chunked, for each index of the chunked dimension
    DlcGrid copy;     // takes the tensor and then the copy, whichever way it goes
    int64_t transposed;
    DlcPoly offset;
    DlcSize leading, chunk_stride, batch_strides[2];
} DlcMatrix;

enum { DLC_SIZE_M, DLC_SIZE_N, DLC_SIZE_K, DLC_SIZE_COUNT };
enum { DLC_MATRIX_A, DLC_MATRIX_B, DLC_MATRIX_C, DLC_MATRIX_ADDEND, DLC_MATRIX_BIAS, DLC_MATRIX_COUNT };

// C [m, n] = A [m, k] B [k, n] + addend [m, n] + bias [m], for each of batches[0] * batches[1] products. A and B have
// one type, and so have the rest. Only A and B may be transposed.
typedef struct {
    DlcMatrix matrices[DLC_MATRIX_COUNT];
    DlcSize sizes[DLC_SIZE_COUNT], batches[2];
    int64_t chunked; // the size that is cut into chunks, if a matrix is staged that way
    // -1 if batches[0] is 1. Otherwise no one stride leads from product to product, and this function lists them.
    int64_t list_function;
    int64_t plain_function; // needs no library
} DlcProduct;

typedef struct {
    DlcGrid grid;     // its second share is the rows that a block owns
    int64_t streamed; // the rows of each tile that those meet
} DlcAttentionKernel;

// One pass of attention. Both functions take the launch's bindings.
typedef struct {
    DlcAttentionKernel plain, mma; // the second's function is -1 if there is none
    DlcSize heads, queries, keys;
    int64_t terms; // the multiplications for each score
    int64_t is_causal, owns_keys;
} DlcAttention;

enum { DLC_LIST_THREADS = 128, DLC_PLAIN_THREADS = 256, DLC_PLAIN_TILE = 64, DLC_MERGE_THREADS = 256 };

enum { DLC_CONVOLUTION_X, DLC_CONVOLUTION_WEIGHT, DLC_CONVOLUTION_Y, DLC_CONVOLUTION_ARRAYS };

// y = conv(x, weight), or the gradient of x or of the weight. All three are dense and channels-last, and have one type.
// Bindings: (x, weight, y), (dy, weight, dx) or (x, dy, dweight).
typedef struct {
    int64_t result;                            // which of the three is computed
    int64_t type;                              // DlcType
    DlcSize shapes[DLC_CONVOLUTION_ARRAYS][4]; // as the language has them: [items, channels, height, width]
    int64_t stride[2], padding[2], dilation[2];
    // Without cuDNN, either one kernel adds up each element's terms, or patches are gathered and multiplied.
    int64_t sums_directly;
    DlcGrid sums;
    DlcProduct product;
} DlcConvolution;

// Bindings: the keys, the positions, and scratch. Each block sorts `threads / tile` tiles, and then runs are merged.
typedef struct {
    DlcSize rows, length;
    int64_t tile, threads;
    int64_t tile_function, merge_function; // the second is -1 if no row is longer than a tile
} DlcSort;
