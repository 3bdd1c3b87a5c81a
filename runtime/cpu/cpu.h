// The CPU as a device: a pool of threads, each with scratch memory, that runs generated kernels.
#pragma once

#include <stdint.h>

typedef struct CpuDevice CpuDevice;

// The cores that this process may use, by its affinity and its cgroup's quota.
int cpu_default_threads(void);

// `scratch` has threads * scratch_bytes_each bytes, is aligned to DLC_ALIGNMENT, and stays the caller's.
// The calling thread counts as one of the threads. Gives NULL, with errno set, if they cannot be started.
CpuDevice *cpu_open(int threads, void *scratch, int64_t scratch_bytes_each);
void cpu_close(CpuDevice *cpu);

// Of a core's second-level cache.
int64_t cpu_cache_bytes(const CpuDevice *cpu);
