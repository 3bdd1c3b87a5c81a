// How many devices a model would need if it were sharded: an estimate, for those who have not compiled it so.
#pragma once

#include "common/abi/abi.h"
#include "common/base/tensor.h"

enum { MOST_SUGGESTED_DEVICES = 4096 };

// In bytes, on one device without sharding.
typedef struct {
    double weights, largest_weight;
    double gradients, state; // those of the trained weights, and what the optimiser and `ema` keep
    double each_row, rest;   // of activations, and all that sharding leaves as it is
    int64_t batch_size;
    bool takes_micro_batches;
} ModelBytes;

void model_bytes_add(ModelBytes *model, DlcStateRole role, bool is_trained, double bytes);

// A sentence that names each kind of sharding beyond `present` that would do, with its number of devices; or nothing.
Description describe_sharding_cures(const ModelBytes *model, DlcSharding present, double room);
