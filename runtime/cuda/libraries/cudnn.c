#include "runtime/cuda/libraries/cudnn.h"

#include "common/base/nvidia_library.h"

#include <dlfcn.h>
#include <string.h>

bool cudnn_open(Cudnn *cudnn, CUstream stream, Error *error) {
    void *library = open_nvidia_library((const char *[]){"libcudnn.so.9", NULL}, NULL, error);
    if (!library)
        return false;
    bool is_whole = true;
#define FIND(Result, name, ...) is_whole = is_whole && (cudnn->name = (__typeof__(cudnn->name))dlsym(library, #name));
    CUDNN_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole)
        return FAIL(error, "%s", dlerror());
    CudnnHandle handle = NULL;
    if (!CUDNN(cudnn, error, cudnnCreate, &handle))
        return false;
    cudnn->handle = handle;
    return CUDNN(cudnn, error, cudnnSetStream, handle, stream);
}

void cudnn_close(const Cudnn *cudnn) {
    if (cudnn->handle)
        cudnn->cudnnDestroy(cudnn->handle);
}

bool check_cudnn(const Cudnn *cudnn, int status, const char *call, Error *error) {
    if (status == 0)
        return true;
    char reason[256] = "";
    cudnn->cudnnGetLastErrorString(reason, sizeof reason);
    reason[strcspn(reason, "\n")] = '\0';
    return FAIL(error, "%s failed: %s%s%s", call, cudnn->cudnnGetErrorString(status), *reason ? ": " : "", reason);
}

Descriptor cudnn_describe(const Cudnn *cudnn, DescriptorKind kind, const Attribute *attributes, Error *error) {
    Descriptor descriptor = NULL;
    if (!CUDNN(cudnn, error, cudnnBackendCreateDescriptor, kind, &descriptor))
        return NULL;
    bool ok = true;
    for (const Attribute *next = attributes; ok && next->values; next++)
        ok = CUDNN(cudnn, error, cudnnBackendSetAttribute, descriptor, next->name, next->type, next->count,
                   next->values);
    if (ok && CUDNN(cudnn, error, cudnnBackendFinalize, descriptor))
        return descriptor;
    cudnn_destroy(cudnn, descriptor);
    return NULL;
}

void cudnn_destroy(const Cudnn *cudnn, Descriptor descriptor) {
    if (descriptor)
        cudnn->cudnnBackendDestroyDescriptor(descriptor);
}
