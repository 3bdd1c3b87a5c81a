// What the host keeps of a tensor on the GPU, to compare it with another. It is small however large the tensor is.
#pragma once

#include "runtime/cuda/launch/gpu.h"

// A zeroed one is empty.
typedef struct {
    uint64_t all_bits;   // a hash of every byte
    uint64_t nan_places; // a hash of where the NaNs are, which include the elements that nothing wrote
    int64_t nan_count, sample_count;
    float *samples; // one from each of as many equal stretches; of a small tensor, every element
} Readout;

// Waits for the GPU. The readout may have been used before, for a tensor of the same size.
bool read_out(Readout *readout, const Gpu *gpu, CUdeviceptr tensor, int64_t type, int64_t bytes, Error *error);
void readout_free(Readout *readout);

// By the NaNs, the norm of the difference, and the worst element. If not, the error says how they differ.
bool readouts_agree(const Readout *found, const Readout *expected, double tolerance, Error *error);

// The output function of SplitMix64.
static inline uint64_t scramble(uint64_t number) {
    uint64_t bits = (number + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}
