// What every pass is given: the options, and the model on its way to a target.
//
// Each folder's passes.h lists its passes. One that gives a bool gives false after reporting an error in the user's
// program. One that takes a graph makes a new one, or gives the same back if it has nothing to do.
#pragma once

#include "ir/model.h"
#include "ir/schedule.h"
#include "passes/base/target.h"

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

enum {
    SMALLEST_SPLIT = 32768, // elements; less work is not worth a second kernel to share it out
    ENOUGH_ROWS = 16,       // independent pieces of work, to occupy the threads
};

// The number of elements along those axes, at the program's own batch size.
static inline int64_t likely_extent(const Compilation *compilation, const Shape *shape, AxisSet axes) {
    return dim_at(shape_extent(shape, axes), compilation->model->batch_size);
}
