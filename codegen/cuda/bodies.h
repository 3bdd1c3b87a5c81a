// The body of a kernel, for each kind of mapping. Each sets the extents and shares of the grid that it expects.
#pragma once

#include "codegen/cuda/mapping.h"
#include "codegen/cuda/writer.h"
#include "common/abi/cuda_abi.h"

void write_teams(Writer *writer, const Mapping *mapping, DlcGrid *grid);
void write_tiles(Writer *writer, const Mapping *mapping, DlcGrid *grid);
void write_atomics(Writer *writer, const Mapping *mapping, DlcGrid *grid);
void write_owners(Writer *writer, const Mapping *mapping, DlcGrid *grid);
