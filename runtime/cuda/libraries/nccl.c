#include "runtime/cuda/libraries/nccl.h"

#include "common/base/nvidia_library.h"
#include "runtime/device/device.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { OLDEST_NCCL = 21600 }; // 2.16, which came with CUDA 12.0

void cuda_set_nccl_defaults(void) {
    // NCCL would otherwise connect, and take its memory, inside the first step's capture, where no timeout reaches.
    setenv("NCCL_RUNTIME_CONNECT", "0", false);
    // It would also try to register the buffers of captured collectives, which only its own allocator's are fit for.
    setenv("NCCL_GRAPH_REGISTER", "0", false);
}

bool load_nccl(Nccl *nccl, Error *error) {
    void *library = open_nvidia_library((const char *[]){"libnccl.so.2", NULL}, NULL, error);
    bool is_whole = library;
#define FIND(Result, name, ...) is_whole = is_whole && (nccl->name = (__typeof__(nccl->name))dlsym(library, #name));
    NCCL_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole) {
        if (library)
            error_format(error, "%s", dlerror());
        error_append(error, "). Install it, or put the folder that has libnccl.so.2 on LD_LIBRARY_PATH");
        return FAIL_WITHIN(error, "NCCL, which training on several GPUs needs, cannot be loaded (");
    }
    int version = 0;
    return NCCL(nccl, error, ncclGetVersion, &version) &&
           (version >= OLDEST_NCCL ||
            FAIL(error, "NCCL is too old: %d.%d is needed, and %d.%d was found. Update it", OLDEST_NCCL / 10000,
                 OLDEST_NCCL / 100 % 100, version / 10000, version / 100 % 100));
}

bool check_nccl(const Nccl *nccl, int result, const char *call, Error *error) {
    if (result == NCCL_SUCCESS)
        return true;
    const char *last = nccl->ncclGetLastError(NULL); // the whole process has one
    error_format(error, "%s failed: %s", call, nccl->ncclGetErrorString(result));
    if (last && *last)
        error_append(error, ". NCCL's last error: %s", last);
    error_append(error, ". NCCL_DEBUG=INFO makes NCCL say more");
    return false;
}
