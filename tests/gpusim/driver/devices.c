// Start-up, and what the devices say of themselves.
#include "tests/gpusim/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A device's UUID is sixteen equal bytes.
static uint8_t uuid_byte(int number) {
    return (uint8_t)(0xa0 + number);
}

// An entry of CUDA_VISIBLE_DEVICES is a number, or the start of one device's UUID. Gives -1 for anything else.
static int named_device(const char *entry, size_t length, int installed) {
    int found = -1;
    for (int number = 0; number < installed; number++) {
        char index[16], uuid[48] = "GPU-", *end = uuid + 4;
        snprintf(index, sizeof index, "%d", number);
        for (int byte = 0; byte < 16; byte++)
            end += sprintf(end, byte >= 4 && byte <= 10 && byte % 2 == 0 ? "-%02x" : "%02x", uuid_byte(number));
        if ((length == strlen(index) && strncmp(entry, index, length) == 0) ||
            (length >= 6 && strncmp(entry, uuid, length) == 0))
            found = number;
    }
    return found;
}

// The list ends at its first entry that names no device.
static CUresult find_visible_devices(int installed) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    driver.device_count = 0;
    for (int number = 0; !list && number < installed; number++)
        driver.devices[driver.device_count++].number = number;
    for (uint32_t seen = 0; list && *list;) {
        size_t length = strcspn(list, ",");
        int number = named_device(list, length, installed);
        if (number < 0)
            break;
        if (seen >> number & 1)
            return CUDA_ERROR_INVALID_DEVICE;
        seen |= 1U << number;
        driver.devices[driver.device_count++].number = number;
        list += length + (list[length] == ',');
    }
    return driver.device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuInit(unsigned flags) {
    SIM_ENTER;
    require_argument(flags == 0, "flags of 0");
    if (driver.ready)
        return CUDA_SUCCESS;
    int64_t installed = sim_setting("GPUSIM_DEVICES", 1);
    if (installed > MAX_DEVICES)
        sim_fail("bad setting", "GPUSIM_DEVICES is at most %d", MAX_DEVICES);
    driver.memory_bytes = sim_setting("GPUSIM_MEMORY", 8LL << 30);
    driver.capability = (int)sim_setting("GPUSIM_CAPABILITY", 80);
    driver.failing_launch = sim_setting("GPUSIM_FAILING_LAUNCH", 0);
    driver.faulty_device = sim_setting("GPUSIM_FAULTY_DEVICE", 0);
    driver.stalling_launch = sim_setting("GPUSIM_STALLING_LAUNCH", 0);
    driver.stall_seconds = sim_setting("GPUSIM_STALL_SECONDS", INT32_MAX);
    CUresult result = (CUresult)sim_setting("GPUSIM_INIT_ERROR", CUDA_SUCCESS);
    if (result == CUDA_SUCCESS)
        result = find_visible_devices((int)installed);
    driver.ready = result == CUDA_SUCCESS;
    if (driver.ready)
        atexit(write_report);
    return result;
}

int driver_version(void) {
    return (int)sim_setting("GPUSIM_DRIVER_VERSION", CUDA_VERSION);
}

CUresult cuDriverGetVersion(int *version) {
    *version = driver_version();
    return CUDA_SUCCESS;
}

Device *device_at(CUdevice ordinal) {
    if (ordinal < 0 || ordinal >= driver.device_count)
        sim_fail("bad handle", "%s was given device %d, of %d", sim_call(), ordinal, driver.device_count);
    return &driver.devices[ordinal];
}

CUresult cuDeviceGetCount(int *count) {
    DRIVER_ENTER;
    *count = driver.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    DRIVER_ENTER;
    if (ordinal < 0 || ordinal >= driver.device_count)
        return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    DRIVER_ENTER;
    snprintf(name, (size_t)size, "simulated GPU %d", device_at(device)->number);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    DRIVER_ENTER;
    memset(uuid->bytes, uuid_byte(device_at(device)->number), sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device) {
    DRIVER_ENTER;
    snprintf(text, (size_t)size, "0000:%02X:00.0", 1 + device_at(device)->number);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    DRIVER_ENTER;
    device_at(device);
    *bytes = (size_t)driver.memory_bytes;
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute, const Device *device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return driver.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return driver.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return MAX_BLOCK_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return MAX_BLOCK_Z;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return MAX_GRID_X;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return MAX_GRID_YZ;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return DEFAULT_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return opt_in_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 4;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return CU_COMPUTEMODE_DEFAULT;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return 1 + device->number;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY: return 1;
    default: sim_fail("not simulated", "device attribute %d", attribute);
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    DRIVER_ENTER;
    *value = attribute_value(attribute, device_at(device));
    return CUDA_SUCCESS;
}
