#include "runtime/cuda/libraries/probe.h"

#include "runtime/device/pci.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_CUDA = 12, OLDEST_DRIVER = 525 }; // the first that runs it

// These are how people ask for no GPU, and how Slurm does. Any other list that names none is taken for a mistake.
static bool all_are_hidden(const char *visible) {
    return visible && (visible[0] == '\0' || strcmp(visible, "-1") == 0 || strcmp(visible, "NoDevFiles") == 0);
}

static Probe without_driver(Error *error) {
    error_format_prefix(error, "no NVIDIA driver was found (");
    error_append(error, "). Install driver %d or newer; in a container, give it the GPU, as with --gpus all",
                 OLDEST_DRIVER);
    return lists_nvidia_gpu(PCI_FOLDER) ? PROBE_UNUSABLE : PROBE_NO_DRIVER;
}

static Probe without_device(const char *visible, Error *error) {
    if (visible) {
        error_format(error,
                     "no device is visible, with CUDA_VISIBLE_DEVICES set to '%s'. Unset it, or name GPUs that "
                     "nvidia-smi lists, each once",
                     visible);
        return all_are_hidden(visible) ? PROBE_HIDDEN : PROBE_UNUSABLE;
    }
    error_format(
        error,
        "the NVIDIA driver finds no device. Check that nvidia-smi lists a GPU, and that /dev/nvidia* can be opened");
    return lists_nvidia_gpu(PCI_FOLDER) ? PROBE_UNUSABLE : PROBE_NO_DEVICE;
}

static Probe find_devices(CudaLibraries *cuda, const char *visible, int *count, Error *error) {
    if (!load_driver_probes(cuda, error))
        return without_driver(error);
    CUresult result = cuda->cuInit(0);
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        error_format(error, "the libcuda.so.1 on the library path is the toolkit's stub");
        return without_driver(error);
    }
    if (result == CUDA_ERROR_NO_DEVICE ||
        (result == CUDA_ERROR_INVALID_DEVICE && visible)) // as when one is named twice
        return without_device(visible, error);
    if (!check_driver(cuda, result, "cuInit", error) || !DRIVER(cuda, error, cuDeviceGetCount, count)) {
        error_format_prefix(error, "the NVIDIA driver does not start: ");
        error_append(error, ". Check that nvidia-smi works; after a driver update, restart the machine");
        return PROBE_UNUSABLE;
    }
    return *count > 0 ? PROBE_READY : without_device(visible, error);
}

static bool load_driver(CudaLibraries *cuda, Error *error) {
    int version = 0;
    if (!DRIVER(cuda, error, cuDriverGetVersion, &version))
        return false;
    if (version / 1000 < OLDEST_CUDA)
        return FAIL(
            error, "the NVIDIA driver is too old: CUDA %d.0 is needed, and %d.%d was found. Install driver %d or newer",
            OLDEST_CUDA, version / 1000, version % 1000 / 10, OLDEST_DRIVER);
    if (load_driver_functions(cuda, error))
        return true;
    error_append(error, ". Install driver %d or newer", OLDEST_DRIVER);
    return FAIL_WITHIN(error, "the NVIDIA driver is incomplete: ");
}

Probe probe_machine(CudaLibraries *cuda, int *device_count, Error *error) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    Probe probe =
        all_are_hidden(visible) ? without_device(visible, error) : find_devices(cuda, visible, device_count, error);
    return probe != PROBE_READY || load_driver(cuda, error) ? probe : PROBE_UNUSABLE;
}

const char *probe_why_no_gpu(Probe probe) {
    switch (probe) {
    case PROBE_NO_DRIVER: return "no NVIDIA driver was found";
    case PROBE_NO_DEVICE: return "the NVIDIA driver finds no GPU";
    case PROBE_HIDDEN: return "CUDA_VISIBLE_DEVICES hides every GPU";
    default: return NULL;
    }
}
