// The numbers by which NVIDIA's libraries know each type of element.
#pragma once

#include "common/abi/abi.h"

enum { NO_LIBRARY_TYPE = -1 }; // the compiler gives that library no such tensors, and it would refuse them

typedef struct {
    int cublas, cudnn, nccl;
} LibraryTypes;

LibraryTypes library_types(DlcType type);
