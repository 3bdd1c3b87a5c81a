// The linear maps of Winograd's method, as CpuTransform functions. runtime/cpu/winograd.h explains their use.
#pragma once

#include "codegen/llvm/operands.h"

// A 6 x 6 tile of the input, the 3 x 3 taps, or a 4 x 4 tile of the output.
typedef enum { GRID_INPUT, GRID_WEIGHT, GRID_OUTPUT } GridKind;

// One line of that grid to six points. A grid is expanded along its rows first.
void expand_line(Emitter *e, GridKind kind, const Value *line, Value *points);

// From that grid to the 6 x 6 points if `expands`, and otherwise the transposed map, from the points to the grid.
// `format` is that of what it reads.
Value transform_function(CpuModule *module, GridKind kind, bool expands, OperandFormat format);
