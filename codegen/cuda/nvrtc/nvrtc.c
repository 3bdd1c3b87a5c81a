#include "codegen/cuda/nvrtc/nvrtc.h"

#include "codegen/cuda/nvrtc/ptx_version.h"
#include "common/base/nvidia_library.h"
#include "common/macros.h"
#include "support/diagnostic.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

// clang-format off
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcCreateProgram) \
    X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) \
    X(nvrtcGetPTXSize) X(nvrtcGetPTX) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
// clang-format on

enum { MAX_WORKERS = 32, WORKER_STACK_BYTES = 16 << 20 };

struct Nvrtc {
#define DECLARE(name) __typeof__(name) *name;
    NVRTC_FUNCTIONS(DECLARE)
#undef DECLARE
    int version, *architectures;
    NvrtcJob *jobs;
    int job_count, worker_count;
    atomic_int next_job;
    pthread_t workers[MAX_WORKERS];
};

static Error why_absent;

// NVRTC opens its builtins by their bare name, which finds them only if they are on the loader's path or open already.
static bool open_builtins(void *library) {
    __typeof__(nvrtcVersion) *get_version = (__typeof__(nvrtcVersion) *)dlsym(library, "nvrtcVersion");
    int major = 0, minor = 0;
    if (!get_version || get_version(&major, &minor) != NVRTC_SUCCESS)
        return FAIL(&why_absent, "libnvrtc.so.13 does not give its version");
    char name[64];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    return open_library_beside(library, name, &why_absent) ||
           open_nvidia_library((const char *[]){name, NULL}, DLC_CUDA_LIBRARY_DIR, &why_absent);
}

// The library is never closed, since it leaves handlers to run at exit.
static void *open_library(void) {
    void *library = open_nvidia_library((const char *[]){"libnvrtc.so.13", NULL}, DLC_CUDA_LIBRARY_DIR, &why_absent);
    return library && open_builtins(library) ? library : NULL;
}

const char *nvrtc_why_absent(void) {
    if (open_library())
        return NULL;
    error_format_prefix(&why_absent, "dlc cannot load NVRTC of the CUDA 13 toolkit: ");
    return why_absent.message;
}

Nvrtc *nvrtc_open(Arena *arena) {
    Nvrtc *nvrtc = NEW(arena, Nvrtc);
    void *library = open_library();
    ENSURE(library);
    bool is_whole = true;
#define FIND(name) is_whole = is_whole && (nvrtc->name = (__typeof__(name) *)dlsym(library, #name));
    NVRTC_FUNCTIONS(FIND)
#undef FIND
    if (!is_whole) {
        report(SEVERITY_ERROR, (Location){0}, "cannot load NVRTC: %s; --no-cuda builds for the CPU alone", dlerror());
        return NULL;
    }
    int major = 0, minor = 0, count = 0;
    ENSURE(nvrtc->nvrtcVersion(&major, &minor) == NVRTC_SUCCESS);
    nvrtc->version = 1000 * major + 10 * minor;
    ENSURE(nvrtc->nvrtcGetNumSupportedArchs(&count) == NVRTC_SUCCESS);
    nvrtc->architectures = NEW_ARRAY(arena, int, count + 1);
    ENSURE(nvrtc->nvrtcGetSupportedArchs(nvrtc->architectures) == NVRTC_SUCCESS);
    return nvrtc;
}

int nvrtc_version(const Nvrtc *nvrtc) {
    return nvrtc->version;
}

const int *nvrtc_architectures(const Nvrtc *nvrtc) {
    return nvrtc->architectures;
}

// Gives memory for free(), since arenas belong to the main thread.
static char *fetch(nvrtcProgram program, __typeof__(nvrtcGetPTXSize) *get_size, __typeof__(nvrtcGetPTX) *get,
                   size_t *size) {
    ENSURE(get_size(program, size) == NVRTC_SUCCESS);
    char *bytes = calloc(*size + 1, 1);
    ENSURE(bytes && get(program, bytes) == NVRTC_SUCCESS);
    return bytes;
}

static void compile(const Nvrtc *nvrtc, NvrtcJob *job) {
    char target[48];
    snprintf(target, sizeof target, "--gpu-architecture=%s_%d", job->architecture ? "sm" : "compute",
             job->architecture ? job->architecture : job->ptx_architecture);
    const char *options[] = {
        target,
        "--std=c++17",
        "--fmad=false", // so that a value has the same bits in every kernel that computes it
        "--ftz=true",
        "--no-cache", // the cache is the driver's, which would be opened
        "--disable-warnings",
        "--ptxas-options=-v",
    };
    nvrtcProgram program;
    size_t log_bytes;
    ENSURE(nvrtc->nvrtcCreateProgram(&program, job->source, "kernels.cu", 0, NULL, NULL) == NVRTC_SUCCESS);
    bool ok = nvrtc->nvrtcCompileProgram(program, COUNT_OF(options), options) == NVRTC_SUCCESS;
    job->log = fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &log_bytes);
    if (ok && job->architecture)
        job->image = fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &job->image_bytes);
    else if (ok)
        job->image = fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &job->image_bytes);
    if (ok && !job->architecture)
        lower_ptx_version(job->image, job->ptx_architecture);
    nvrtc->nvrtcDestroyProgram(&program);
}

static void *work(void *argument) {
    Nvrtc *nvrtc = argument;
    for (int job; (job = atomic_fetch_add(&nvrtc->next_job, 1)) < nvrtc->job_count;)
        compile(nvrtc, &nvrtc->jobs[job]);
    return NULL;
}

void nvrtc_start(Nvrtc *nvrtc, NvrtcJob *jobs, int count) {
    nvrtc->jobs = jobs;
    nvrtc->job_count = count;
    cpu_set_t cores;
    int spare_cores = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) - 1 : 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    // If a thread cannot start, nvrtc_wait does its share.
    while (nvrtc->worker_count < MIN(MIN(spare_cores, count), MAX_WORKERS) &&
           pthread_create(&nvrtc->workers[nvrtc->worker_count], &attributes, work, nvrtc) == 0)
        nvrtc->worker_count++;
    pthread_attr_destroy(&attributes);
}

void nvrtc_wait(Nvrtc *nvrtc) {
    work(nvrtc);
    while (nvrtc->worker_count)
        pthread_join(nvrtc->workers[--nvrtc->worker_count], NULL);
}

void nvrtc_close(Nvrtc *nvrtc) {
    atomic_store(&nvrtc->next_job, nvrtc->job_count);
    nvrtc_wait(nvrtc);
    for (int i = 0; i < nvrtc->job_count; i++) {
        free(nvrtc->jobs[i].image);
        free(nvrtc->jobs[i].log);
    }
}
