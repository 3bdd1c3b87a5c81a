#include "runtime/cuda/libraries/types.h"

#include "runtime/cuda/libraries/cudnn.h"
#include "runtime/cuda/libraries/nccl.h"

LibraryTypes library_types(DlcType type) {
    switch (type) {
    case DLC_F32: return (LibraryTypes){CUDA_R_32F, DATA_F32, NCCL_F32};
    case DLC_BF16: return (LibraryTypes){CUDA_R_16BF, DATA_BF16, NO_LIBRARY_TYPE};
    case DLC_I32: return (LibraryTypes){NO_LIBRARY_TYPE, NO_LIBRARY_TYPE, NCCL_I32};
    case DLC_BOOL:
    case DLC_U8:
    case DLC_I64:
    case DLC_F64:
    case DLC_TYPE_COUNT: break;
    }
    return (LibraryTypes){NO_LIBRARY_TYPE, NO_LIBRARY_TYPE, NO_LIBRARY_TYPE};
}
