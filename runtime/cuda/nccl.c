#include "runtime/cuda/nccl.h"

#include "runtime/device/device.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { OLDEST_NCCL = 22700 }; // 2.27, the first that is built for CUDA 13

void cuda_set_nccl_defaults(void) {
    // NCCL would otherwise connect, and take its memory, inside the first step's capture, where no timeout reaches.
    setenv("NCCL_RUNTIME_CONNECT", "0", false);
    // It would also try to register the buffers of captured collectives, which only its own allocator's are fit for.
    setenv("NCCL_GRAPH_REGISTER", "0", false);
}

bool load_nccl(Nccl *nccl, Error *error) {
    void *library = dlopen("libnccl.so.2", RTLD_LAZY);
    bool is_whole = library;
#define FIND(Result, name, ...) is_whole = is_whole && (nccl->name = (__typeof__(nccl->name))dlsym(library, #name));
    NCCL_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole)
        return FAIL(error,
                    "NCCL, which training on several GPUs needs, cannot be loaded (%s). Install it, and put the "
                    "folder that has libnccl.so.2 on LD_LIBRARY_PATH",
                    dlerror());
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
