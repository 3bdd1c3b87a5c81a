// The CPU, as the passes see it. This folder has the choices that only it makes, and codegen/llvm/ emits the code.
#pragma once

#include "passes/pipeline.h"

typedef struct {
    Target target;         // first, so that a hook can get from it to the rest
    int lanes;             // floats in a vector
    int registers;         // vector registers
    int panel_width;       // the most columns in a contraction's register tile
    bool has_spare_adders; // see codegen/llvm/paired.c
} CpuTarget;

CpuTarget cpu_target(int lanes, int registers);

extern const TargetPass cpu_passes[];

// ---- winograd.c ----

extern const Method winograd_forward, winograd_for_weight;

const Method *choose_winograd(const Compilation *compilation, const Convolution *convolution);

// The 3 x 3 windows that such a contraction sums. Forward, its rows count (image, y, x) and its depth (tap, channel).
// For the weight's gradient they change places.
typedef struct {
    int64_t height, width, channels, outputs; // the first two count windows
} Windows;

Windows winograd_windows(const Node *contraction);

// Whether it is a convolution, of which one image has few enough tiles for CpuFewTiles.
bool may_have_few_tiles(const Node *contraction);

// The room for a convolution's weights, from run to run.
int64_t winograd_kept_bytes(const Node *contraction);

// Whether a kernel has one of those methods, and its other operand, too, lies as the method needs.
bool runs_by_winograd(const Kernel *kernel);

// ---- flattening.c ----

Graph *pass_flatten_in_order(const Compilation *compilation, const Target *target, const Graph *graph);

// ---- held.c ----

Dim held_panel_bytes(const Kernel *kernel);

// Whether it holds panels that come from main memory at every step. Then its tiles must ask for every cache line. From
// the third cache, the processor's own fetching is faster.
bool streams_panels(const Kernel *kernel);

// ---- padding.c ----

bool skips_padding(const Launch *launch);

// ---- prepack.c ----

Graph *pass_prepack(const Compilation *compilation, const Target *target, const Graph *graph);
