#pragma once

#include "codegen/cuda/kernels/functions.h"

// Generates the function for a bundle of kernels (ir/bundle.h), given a call for each, and gives the way to launch it.
DlcBundle *add_bundle(CudaFunctions *functions, Purpose purpose, const Call *bundle, const Call *members);
