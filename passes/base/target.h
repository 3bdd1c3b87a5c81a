// What a back end tells the passes about itself. They know no target by name, and ask this instead.
// codegen/cpu/target.c and codegen/cuda/target.c are the two descriptions.
#pragma once

#include "ir/graph.h"

typedef struct Compilation Compilation;
typedef struct Target Target;
struct Kernel;

// A node that could be computed by a contraction's kernel, from each sum as that is finished.
typedef struct {
    const Node *node;
    int position;     // how many nodes the epilogue has before it
    bool computes;    // it takes arithmetic, rather than only naming where the sums go
    bool reads_alone; // nothing else reads the sums
} Epilogue;

// A convolution, or one of its gradients, that is about to become a contraction.
typedef struct {
    ConvGeometry geometry;
    const Shape *weight;
    Dim images;
    const Dim *out;  // the two sides of the result, or of its gradient
    bool for_weight; // the sum runs over places, rather than over taps and channels
    bool predicts;   // so what it makes of the weights can be kept from run to run
} Convolution;

// The axes of a convolution's contraction.
enum { CONV_AXIS_N, CONV_AXIS_H, CONV_AXIS_W, CONV_AXIS_KH, CONV_AXIS_KW, CONV_AXIS_C, CONV_AXIS_GROUP, CONV_AXIS_O };

// A pass that only one back end wants. It must leave alone the nodes that run elsewhere: see target_at.
typedef struct {
    const char *stage; // for --dump
    Graph *(*run)(const Compilation *compilation, const Target *target, const Graph *graph);
} TargetPass;

struct Target {
    const char *name; // "GPU"
    // For a device with memory of its own: what runs the nodes that placement leaves on the host. Otherwise NULL.
    const Target *host;

    // Whether code of its own computes the node whole, from dense operands. It is asked of each op that op_is_call,
    // and a composite that it claims is not taken apart.
    bool (*claims)(const Node *node);
    // The memory that such a call needs while it runs.
    Dim (*call_scratch_bytes)(const Node *node);

    // Why its contractions cannot take this epilogue, or NULL if they can.
    const char *(*refuse_epilogue)(const Epilogue *epilogue);

    // The room in which the steps of a loop would share their copy of the contraction's b, or 0. The hook may be NULL.
    Dim (*held_bytes)(const struct Kernel *contraction);

    // How it will compute the contraction, or NULL for plain sums. With a method, both operands are temporaries, and
    // the windows are those of a channels-last image. The hook may be NULL.
    const Method *(*convolution_method)(const Compilation *compilation, const Convolution *convolution);

    // A SUM, MAX or MIN in the parts that it runs best, or NULL for those that suit a few threads.
    Node *(*reduce)(const Compilation *compilation, Graph *graph, Op op, Node *x, AxisSet axes);

    // These run after `sums`, unless -O0 is given. A NULL stage ends them.
    const TargetPass *passes;

    // Independent kernels run as one launch with up to this many arguments. 0 if launches cost too little for that.
    int bundle_arguments;

    bool converts_operands; // its contractions can round an f32 operand as they read it
    bool blocks_logits;     // a loop over blocks of tokens costs it little: see passes/logits/
    bool skips_zero_rows;   // its contractions spend nothing on them
    bool is_thrifty;        // its products take so long that elementwise work is redone, to save memory, unasked
    bool joins_attention_gradients; // one launch gives them all, since a thread can own a whole head
    bool merges_projections;        // in f32: one large product is worth a copy of the weights
    bool recomputes_windows;        // computing again what overlapping windows share is cheaper than a pass over memory
    bool folds_channel_scales;      // it copies a convolution's weight anyway, and can scale it on the way
    bool widens_scatters;           // 64-bit totals cost it little
    bool transposes_alone;          // a transpose goes faster in a kernel of its own
};

// The target that runs the nodes of a place.
static inline const Target *target_at(const Target *target, Place place) {
    return place == PLACE_HOST && target->host ? target->host : target;
}

static inline const Target *target_of(const Target *target, const Node *node) {
    return target_at(target, node->origin.place);
}
