// What an entry keeps on each side of a GPU device, and what it moves between them.
#pragma once

#include "runtime/device/device.h"

// For one run: the inputs, the results and the copies around `on cpu`.
typedef struct {
    int64_t to_gpu_bytes, to_host_bytes;
} Traffic;

Traffic cuda_traffic(const Device *device, int id, int64_t rows);

// Lists the weights and launches on each side, each copy, and the traffic.
void cuda_print_placement(FILE *out, const Device *device, int id, int64_t rows);
