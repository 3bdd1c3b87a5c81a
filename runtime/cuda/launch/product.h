// A contraction as matrix products, with the copies to and from the workspace that some operands need.
#pragma once

#include "runtime/cuda/launch/counts.h"
#include "runtime/cuda/launch/twin.h"

// Takes `launcher->path`, which is cuBLASLt, cuBLAS or the plain kernel.
bool launch_product(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product);

// The most that it takes with this many rows, on any path.
int64_t product_staging_bytes(const DlcProgram *program, const DlcProduct *product, int64_t rows);

GpuCounts count_product(const CountedLaunch *counted, const DlcProduct *product);

extern const Twin product_twin;

// Its methods, for a launch of another kind that falls back to a product.
bool product_offers(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product, FastPath path);
void product_describe(const Launcher *launcher, const DlcLaunch *launch, const DlcProduct *product,
                      char text[SHAPE_TEXT_BYTES]);
