// Runs the passes in order. pipeline.c has the table.
#pragma once

#include "ir/model.h"
#include "ir/schedule.h"
#include "passes/target.h"

typedef enum { PRECISION_F32, PRECISION_BF16 } Precision;

typedef struct {
    Precision precision;   // of activations and of the operands of products
    bool quantize;         // hold the matrices that are not being trained in blocks of 8 bits
    bool optimize;         // false under -O0
    bool force_fast_paths; // for tests: take each path that is meant for large sizes at any size
    bool for_library;      // which has no ranks
    bool shards;           // also make the training step for several ranks
    DlcSharding sharding;  // then there is no other
    int64_t memory_limit;  // in bytes, or 0
    const char *dump;      // the stage to print to standard output, or NULL
    bool time_passes;
} PassOptions;

static inline Type precision_type(Precision precision) {
    return precision == PRECISION_BF16 ? TYPE_BF16 : TYPE_F32;
}

// A model on its way to one target. The passes replace its graphs, and then fill in the rest.
struct Compilation {
    Model *model;
    const Target *target; // NULL during the passes that are the same for all
    PassOptions options;
    Entries entries;       // those of the model's that this target can use
    VEC(Kernel *) kernels; // each distinct kernel, by id
    Map kernels_by_text;
};

// The passes that are the same for every target. They change the model. False after reporting an error.
bool pipeline_prepare(Model *model, const PassOptions *options);

// Only those of them that can find fault with a model.
bool pipeline_check(Model *model, const PassOptions *options);

// The rest, from a prepared model to planned schedules. NULL after reporting an error.
Compilation *pipeline_lower(Model *model, const Target *target, const PassOptions *options);

// What pipeline_lower would make of one entry that has been placed, for a pass that weighs alternatives.
// Prints nothing, and leaves the compilation as it was.
Schedule *pipeline_try(const Compilation *compilation, const Entry *entry);

// The stages that can be dumped, in order, for a target that has these passes of its own. NULL past the last.
const char *pipeline_stage(const TargetPass *own, int position);
bool pipeline_stage_needs_gpu(const char *stage);
