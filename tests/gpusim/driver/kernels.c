// Modules, and the launches of their kernels.
#include "tests/gpusim/driver/driver.h"
#include "tests/gpusim/ptx/ptx.h"

#include <stdlib.h>
#include <string.h>

struct CUmod_st {
    Handle handle;
    Module *module;
    Map functions;
};

struct CUfunc_st {
    Handle handle;
    CUmodule module;
    const Kernel *kernel;
    Counts *counts;
    int max_dynamic_bytes;
};

typedef struct {
    Work work;
    CUfunction function;
    Launch launch;
    uint8_t parameters[];
} KernelLaunch;

// CUDA 11.x reads PTX up to 7.x, 12.x up to 8.x, and so on.
static int newest_ptx(void) {
    return (driver_version() / 1000 - 4) * 10 + driver_version() % 1000 / 10;
}

static void free_globals(const Module *module) {
    FOR_EACH (global, module->globals)
        free_allocation(*global);
}

// Machine code is not simulated, so every cubin is one for some other GPU.
CUresult cuModuleLoadData(CUmodule *result, const void *image) {
    DRIVER_ENTER;
    sim_forbid_during_capture();
    CUcontext context = sim_context();
    if (strncmp(image, "\177ELF", 4) == 0)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    Module *module = ptx_load(driver.arena, image);

    if (module->version > newest_ptx() || module->target > driver.capability) {
        free_globals(module);
        return module->version > newest_ptx() ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_PTX;
    }
    *result = sim_new_handle("module", sizeof **result, context);
    (*result)->module = module;
    return CUDA_SUCCESS;
}

// The options tune a compiler and ask for its logs. The logs are left empty.
CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
    for (unsigned i = 0; i < count; i++)
        if (options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER)
            *(char *)values[i] = '\0';
    return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
    DRIVER_ENTER;
    sim_forbid_during_capture();
    sim_check_own_handle(module, "module");
    finish_context(module->handle.context);
    free_globals(module->module);
    module->handle.destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *result, CUmodule module, const char *name) {
    DRIVER_ENTER;
    sim_check_own_handle(module, "module");
    const Kernel *kernel = map_get(&module->module->kernels, name, strlen(name));
    if (!kernel)
        return CUDA_ERROR_NOT_FOUND;
    void **known = map_slot(driver.arena, &module->functions, name, strlen(name));
    if (!*known) {
        CUfunction function = *known = sim_new_handle("function", sizeof *function, module->handle.context);
        function->module = module;
        function->kernel = kernel;
        function->counts = kernel_counts(kernel->name);
        function->max_dynamic_bytes = DEFAULT_SHARED_BYTES - (int)kernel->shared_bytes;
    }
    *result = *known;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
    DRIVER_ENTER;
    sim_check_own_handle(module, "module");
    FOR_EACH (global, module->module->globals) {
        if (strcmp((*global)->name, name) != 0)
            continue;
        if (address)
            *address = (*global)->address;
        if (bytes)
            *bytes = (*global)->bytes;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

int opt_in_shared_bytes(void) {
    return (driver.capability < 80 ? 64 : 99) << 10;
}

static uint32_t max_threads(const Kernel *kernel) {
    return kernel->max_threads && kernel->max_threads < MAX_BLOCK_THREADS ? kernel->max_threads : MAX_BLOCK_THREADS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    DRIVER_ENTER;
    sim_check_own_handle(function, "function");
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = (int)max_threads(function->kernel); break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = (int)function->kernel->shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->max_dynamic_bytes; break;
    default: sim_fail("not simulated", "function attribute %d", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    DRIVER_ENTER;
    sim_check_own_handle(function, "function");
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        sim_fail("not simulated", "function attribute %d", attribute);
    if (value < 0 || value > opt_in_shared_bytes() - (int)function->kernel->shared_bytes)
        sim_fail("launch limits", "kernel %s asks for more than %d bytes of shared memory", function->kernel->name,
                 opt_in_shared_bytes());
    function->max_dynamic_bytes = value;
    return CUDA_SUCCESS;
}

static void check_limits(CUfunction function, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    const uint32_t *grid = launch->grid, *block = launch->block;
    if (grid[0] - 1 >= MAX_GRID_X || grid[1] - 1 >= MAX_GRID_YZ || grid[2] - 1 >= MAX_GRID_YZ)
        sim_fail("launch limits", "kernel %s has a grid of %u x %u x %u", kernel->name, grid[0], grid[1], grid[2]);
    uint64_t plane = (uint64_t)block[0] * block[1];
    if (plane - 1 >= MAX_BLOCK_THREADS || block[2] - 1 >= MAX_BLOCK_Z || plane * block[2] > max_threads(kernel) ||
        (kernel->required_block[0] && memcmp(block, kernel->required_block, sizeof launch->block) != 0))
        sim_fail("launch limits", "kernel %s, which allows %u threads, has blocks of %u x %u x %u", kernel->name,
                 max_threads(kernel), block[0], block[1], block[2]);
    if (kernel->shared_bytes > DEFAULT_SHARED_BYTES ||
        (int64_t)launch->dynamic_shared_bytes > function->max_dynamic_bytes)
        sim_fail("launch limits", "kernel %s has %u + %u bytes of shared memory", kernel->name, kernel->shared_bytes,
                 launch->dynamic_shared_bytes);
    if (kernel->parameter_bytes > MAX_PARAMETER_BYTES)
        sim_fail("launch limits", "kernel %s has %u bytes of parameters", kernel->name, kernel->parameter_bytes);
}

static void gather_parameters(const Kernel *kernel, void **arguments, void **extra, uint8_t *parameters) {
    if (extra) {
        require_argument(!arguments && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                             extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END &&
                             *(size_t *)extra[3] == kernel->parameter_bytes,
                         "either arguments, or a buffer and then the size of the kernel's parameters");
        memcpy(parameters, extra[1], kernel->parameter_bytes);
        return;
    }
    for (int i = 0; i < kernel->parameter_count; i++) {
        require_argument(arguments && arguments[i], "an argument for each of the kernel's parameters");
        memcpy(parameters + kernel->variables.items[i].offset, arguments[i], kernel->variables.items[i].bytes);
    }
}

// Tags each parameter that is a described pointer with the number of its span. Gives the number of spans.
static int tag_pointers(const Kernel *kernel, uint8_t *parameters, Span *spans) {
    int count = 0;
    for (uint32_t offset = 0; offset + 8 <= kernel->parameter_bytes; offset += 8) {
        uint64_t word;
        memcpy(&word, parameters + offset, sizeof word);
        if (claim_operand(word, &spans[count])) {
            word += (uint64_t)++count << TAG_SHIFT;
            memcpy(parameters + offset, &word, sizeof word);
        }
    }
    return count;
}

static bool is_stalling(Device *device) {
    if (device->stalled_since == 0)
        device->stalled_since = sim_seconds();
    return sim_seconds() - device->stalled_since < (double)driver.stall_seconds;
}

static bool run_launch(Work *work, Counts *counts) {
    const KernelLaunch *queued = (const KernelLaunch *)work;
    if (queued->function->module->handle.destroyed)
        sim_fail("bad handle", "kernel %s runs after its module has been unloaded", work->name);
    Device *device = work->context->device;
    bool is_faulty = device->number == driver.faulty_device;
    if (is_faulty && device->launches + 1 == driver.stalling_launch && is_stalling(device))
        return false;
    if (++device->launches == driver.failing_launch && is_faulty) {
        device->error = CUDA_ERROR_LAUNCH_FAILED;
        return true;
    }
    Counts own = {.launches = 1};
    ptx_run(&queued->launch, &own);
    add_counts(counts, &own);
    add_counts(queued->function->counts, &own);
    return true;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    DRIVER_ENTER;
    sim_check_own_handle(function, "function");
    sim_check_handle(function->module, "module");
    const Kernel *kernel = function->kernel;
    Launch launch = {.kernel = kernel,
                     .context = sim_context(),
                     .grid = {grid_x, grid_y, grid_z},
                     .block = {block_x, block_y, block_z},
                     .dynamic_shared_bytes = shared_bytes};
    check_limits(function, &launch);
    uint8_t *parameters = sim_calloc(kernel->parameter_bytes, 1);
    Span *spans = sim_calloc(kernel->parameter_bytes / 8, sizeof(Span));
    gather_parameters(kernel, arguments, extra, parameters);
    launch.span_count = tag_pointers(kernel, parameters, spans);
    KernelLaunch *queued = sim_new_work(sizeof *queued + kernel->parameter_bytes, run_launch, spans, launch.span_count);
    launch.parameters = memcpy(queued->parameters, parameters, kernel->parameter_bytes);
    launch.spans = queued->work.spans;
    free(parameters);
    free(spans);
    queued->work.name = kernel->name;
    queued->work.computes = true;
    queued->function = function;
    queued->launch = launch;
    sim_submit(stream, &queued->work);
    return launch_result(resolve_stream(stream));
}
