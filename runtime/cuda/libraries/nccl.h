// NCCL, opened at run time. It is not part of the toolkit, so what is used of its interface is declared here.
#pragma once

#include "runtime/cuda/libraries/libraries.h"

typedef struct Communicator *Communicator;
typedef struct {
    char bytes[128];
} CommunicatorId;
enum { NCCL_SUCCESS = 0, NCCL_IN_PROGRESS = 7 };
enum { NCCL_U8 = 1, NCCL_I32 = 2, NCCL_F32 = 7, NCCL_SUM = 0 };

// clang-format off
#define NCCL_FUNCTIONS(X) \
    X(const char *, ncclGetErrorString, int) \
    X(const char *, ncclGetLastError, Communicator) \
    X(int, ncclGetVersion, int *) \
    X(int, ncclGetUniqueId, CommunicatorId *) \
    X(int, ncclCommInitRank, Communicator *, int, CommunicatorId, int) \
    X(int, ncclCommGetAsyncError, Communicator, int *) \
    X(int, ncclCommDestroy, Communicator) \
    X(int, ncclGroupStart, void) \
    X(int, ncclGroupEnd, void) \
    X(int, ncclAllReduce, const void *, void *, size_t, int, int, Communicator, CUstream) \
    X(int, ncclAllGather, const void *, void *, size_t, int, Communicator, CUstream) \
    X(int, ncclReduceScatter, const void *, void *, size_t, int, int, Communicator, CUstream) \
    X(int, ncclReduce, const void *, void *, size_t, int, int, int, Communicator, CUstream) \
    X(int, ncclBroadcast, const void *, void *, size_t, int, int, Communicator, CUstream)
// clang-format on

typedef struct {
#define DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
    NCCL_FUNCTIONS(DECLARE)
#undef DECLARE
} Nccl;

bool load_nccl(Nccl *nccl, Error *error);

// True on success. Otherwise the message names the call and NCCL's own account of the failure.
bool check_nccl(const Nccl *nccl, int result, const char *call, Error *error);

#define NCCL(nccl, error, call, ...) check_nccl(nccl, (nccl)->call(__VA_ARGS__), #call, error)
