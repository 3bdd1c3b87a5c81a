// The driver's state, its lock, its handles, and how it fails.
#include "tests/gpusim/driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

Driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local const char *present_call;
static _Thread_local bool in_host_function;

void sim_fail(const char *rule, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "gpusim: %s: %s\n", rule, message);
    _exit(SIM_FAILURE_STATUS);
}

int sim_lock(const char *call) {
    if (in_host_function)
        sim_fail("host function", "%s was called from a function that a stream runs", call);
    pthread_mutex_lock(&driver.lock);
    present_call = call;
    if (!driver.arena)
        driver.arena = arena_create();
    return 0;
}

void sim_unlock(const int *entered) {
    (void)entered;
    pthread_mutex_unlock(&driver.lock);
}

const char *sim_call(void) {
    return present_call;
}

void run_host_function(CUhostFn function, void *argument) {
    pthread_mutex_unlock(&driver.lock);
    in_host_function = true;
    function(argument);
    in_host_function = false;
    pthread_mutex_lock(&driver.lock);
}

double sim_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void sim_pause(void) {
    pthread_mutex_unlock(&driver.lock);
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    pthread_mutex_lock(&driver.lock);
}

void require_ready(void) {
    if (!driver.ready)
        sim_fail("not initialised", "%s was called before cuInit had succeeded", present_call);
}

void require_argument(bool holds, const char *requirement) {
    if (!holds)
        sim_fail("bad argument", "%s needs %s", present_call, requirement);
}

int64_t sim_setting(const char *name, int64_t otherwise) {
    const char *text = getenv(name), *units = "KMG";
    if (!text || !*text)
        return otherwise;
    char *end;
    long long value = strtoll(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    if (end == text || end[unit != NULL] || value < 0 || value >= 1LL << (44 - shift))
        sim_fail("bad setting", "%s is '%s', which is not a number such as 2 or 512M", name, text);
    return value << shift;
}

void *sim_calloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        sim_fail("host memory", "the simulator cannot get %zu bytes", count * size);
    return memory;
}

const char *intern(const char *name) {
    void **copy = map_slot(driver.arena, &driver.names, name, strlen(name));
    if (!*copy)
        *copy = arena_copy(driver.arena, name, strlen(name) + 1);
    return *copy;
}

void *sim_new_handle(const char *kind, size_t bytes, CUcontext context) {
    Handle *handle = arena_alloc(driver.arena, bytes);
    *handle = (Handle){.kind = kind, .context = context};
    uintptr_t key = (uintptr_t)handle;
    *map_slot(driver.arena, &driver.handles, &key, sizeof key) = handle;
    return handle;
}

void sim_check_handle(const void *object, const char *kind) {
    uintptr_t key = (uintptr_t)object;
    const Handle *handle = map_get(&driver.handles, &key, sizeof key);
    if (!handle || strcmp(handle->kind, kind) != 0)
        sim_fail("bad handle", "%s was given something that is no %s", present_call, kind);
    if (handle->destroyed || (handle->context && handle->context->handle.destroyed))
        sim_fail("bad handle", "the %s given to %s has been destroyed", kind, present_call);
}

void sim_check_own_handle(const void *object, const char *kind) {
    sim_check_handle(object, kind);
    if (((const Handle *)object)->context != sim_context())
        sim_fail("wrong context", "the %s given to %s belongs to another context than the current one", kind,
                 present_call);
}

#define RESULT(name, text) {CUDA_##name, "CUDA_" #name, text}
static const struct {
    CUresult result;
    const char *name, *text;
} RESULTS[] = {
    RESULT(SUCCESS, "no error"),
    RESULT(ERROR_INVALID_VALUE, "an argument is invalid"),
    RESULT(ERROR_OUT_OF_MEMORY, "out of memory"),
    RESULT(ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    RESULT(ERROR_STUB_LIBRARY, "the driver is a stub library"),
    RESULT(ERROR_DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    RESULT(ERROR_NO_DEVICE, "no device was found"),
    RESULT(ERROR_INVALID_DEVICE, "there is no device of that number"),
    RESULT(ERROR_NO_BINARY_FOR_GPU, "no kernel image suits the device"),
    RESULT(ERROR_INVALID_PTX, "the PTX cannot be compiled for the device"),
    RESULT(ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    RESULT(ERROR_NOT_FOUND, "no such name was found"),
    RESULT(ERROR_NOT_READY, "the work is not done yet"),
    RESULT(ERROR_LAUNCH_FAILED, "a launch failed"),
    RESULT(ERROR_SYSTEM_NOT_READY, "the system is not ready"),
    RESULT(ERROR_SYSTEM_DRIVER_MISMATCH, "the driver's library and kernel module differ in version"),
    RESULT(ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, "the device does not support forward compatibility"),
    RESULT(ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error has spoilt the capture"),
    RESULT(ERROR_UNKNOWN, "unknown error"),
};

static CUresult describe_result(CUresult result, const char **description, bool name) {
    *description = NULL;
    for (size_t i = 0; i < sizeof RESULTS / sizeof *RESULTS; i++)
        if (RESULTS[i].result == result)
            *description = name ? RESULTS[i].name : RESULTS[i].text;
    return *description ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
    return describe_result(result, name, true);
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    return describe_result(result, text, false);
}
