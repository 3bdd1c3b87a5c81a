// NVIDIA's own library validates graphs and makes plans with no GPU, if it is told what the device is like.
#include "common/macros.h"
#include "tests/gpusim/cudnn/descriptor.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_DESCRIPTION_BYTES = 1 << 14 };

static RealCudnn real;

static void require(cudnnStatus_t status, const char *what) {
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    char reason[512];
    real.cudnnGetLastErrorString(reason, sizeof reason);
    sim_fail("bad setting", "NVIDIA's cuDNN fails with status %d to %s: %s", status, what, reason);
}

static void describe_device(const char *path) {
    static char json[MAX_DESCRIPTION_BYTES];
    FILE *file = fopen(path, "r");
    if (!file)
        sim_fail("bad setting", "GPUSIM_CUDNN_DEVICE: cannot read %s: %m", path);
    int64_t length = (int64_t)fread(json, 1, sizeof json - 1, file);
    fclose(file);
    require(real.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &real.device), "make a descriptor");
    require(real.cudnnBackendSetAttribute(real.device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                          length, json),
            "read the device's description");
    require(real.cudnnBackendFinalize(real.device), "accept the device's description");
}

static void open_real(void) {
    const char *path = getenv("GPUSIM_CUDNN_DEVICE");
    if (!path || !*path)
        return;
    void *library = dlopen(REAL_CUDNN_LIBRARY, RTLD_LAZY);
    bool is_whole = library;
#define FIND(name) is_whole = is_whole && (real.name = (__typeof__(name) *)dlsym(library, #name));
    REAL_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole)
        sim_fail("bad setting", "GPUSIM_CUDNN_DEVICE needs NVIDIA's cuDNN: %s", dlerror());
    describe_device(path);
}

const RealCudnn *real_cudnn(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_real);
    return real.device ? &real : NULL;
}

static unsigned notes_of(cudnnBackendDescriptor_t engine, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type) {
    int notes[sizeof(unsigned) * 8];
    int64_t count = 0;
    require(real.cudnnBackendGetAttribute(engine, name, type, 0, &count, NULL), "count an engine's notes");
    if (count)
        require(real.cudnnBackendGetAttribute(engine, name, type, MIN(count, COUNT_OF(notes)), &count, notes),
                "give an engine's notes");
    unsigned mask = 0;
    for (int64_t i = 0; i < count; i++)
        mask |= BIT(notes[i]);
    return mask;
}

Engine real_engine(cudnnBackendDescriptor_t configuration) {
    cudnnBackendDescriptor_t descriptor;
    Engine engine = {0};
    int64_t count;
    require(real.cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &descriptor), "make a descriptor");
    require(real.cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                          &count, (void *)&descriptor),
            "give a configuration's engine");
    require(real.cudnnBackendGetAttribute(descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &count,
                                          &engine.index),
            "give an engine's number");
    engine.numerical_notes = notes_of(descriptor, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    engine.behaviour_notes = notes_of(descriptor, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    real.cudnnBackendDestroyDescriptor(descriptor);
    return engine;
}
