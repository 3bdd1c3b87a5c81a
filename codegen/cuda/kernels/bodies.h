// The body of a kernel, for each kind of mapping. Each sets the extents and shares of the grid that it expects.
#pragma once

#include "codegen/cuda/kernels/functions.h"
#include "codegen/cuda/kernels/mapping.h"
#include "codegen/cuda/kernels/writer.h"
#include "common/abi/cuda_abi.h"

// These two take the block's number from `block`, so they can be part of a bundle.
void write_teams(Writer *writer, const Mapping *mapping);
void write_tiles(Writer *writer, const Mapping *mapping);
void write_atomics(Writer *writer, const Mapping *mapping);
void write_owners(Writer *writer, const Mapping *mapping);

// Any of those, behind the gate if it has one. `launch_checks` says that another block may record a fault meanwhile.
void write_body(Writer *writer, const Mapping *mapping, bool launch_checks);

DlcGrid single_block(int threads, bool gated);

// Both end the writer's text. The first gives the definition that add_function takes, and the second also adds it.
const char *finish_definition(Writer *writer);
int add_written_function(CudaFunctions *functions, Purpose purpose, Writer *writer);

// The argument that is the fault record, or -1.
int fault_argument(const Kernel *kernel);
// "const f32 *", and "const f32 *__restrict__ a3".
const char *pointer_type(const Call *call, int number);
const char *pointer_parameter(const Call *call, int number);

// The grid has a block for each `share` of the extent, times those of its other factors.
static inline void set_blocks(Writer *writer, int factor, Dim extent, int share) {
    writer->block_extents[factor] = extent;
    writer->grid->extents[factor] = dim_describe(extent);
    writer->grid->shares[factor] = share;
}
