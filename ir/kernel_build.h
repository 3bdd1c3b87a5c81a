// Builds a kernel's instructions. Equal values are made once, so they can be compared by address.
// An "index" here is an INSTR_INDEX.
#pragma once

#include "ir/kernel.h"
#include "support/map.h"

typedef struct {
    Arena *arena;
    Kernel *kernel;
    Map unique;
    // A division that was left in the kernel would vanish if this loop were two, the inner one with this extent.
    int loop_to_split; // -1 if none
    Dim split_extent;
} KernelBuilder;

KernelBuilder kernel_begin(Arena *arena, KernelKind kind);

// Adds an instruction like `proposed`. An effect is always new; a value may be one that exists.
Instr *kernel_add(KernelBuilder *builder, Instr proposed);
Instr *kernel_constant(KernelBuilder *builder, Type type, double number);
Instr *kernel_scalar(KernelBuilder *builder, Op op, Type type, Instr *a, Instr *b, Instr *c);
// Gives the value itself if it has the type.
Instr *kernel_cast(KernelBuilder *builder, Instr *value, Type type);
// Either may be NULL, for true.
Instr *kernel_and(KernelBuilder *builder, Instr *a, Instr *b);

Instr *index_constant(KernelBuilder *builder, Poly constant);
Instr *index_of_loop(KernelBuilder *builder, int loop);
// An integer that was computed from data.
Instr *index_of_value(KernelBuilder *builder, Instr *value);
// a + b * factor
Instr *index_add_scaled(KernelBuilder *builder, Instr *a, Instr *b, Dim factor);
Instr *index_add_constant(KernelBuilder *builder, Instr *index, Poly constant);
// Rounds down. There is no remainder op: `x - d * (x / d)` cancels by itself where a reshape is undone.
Instr *index_divide(KernelBuilder *builder, Instr *index, Dim divisor);
// Whether 0 <= index < limit, as a bool; NULL if that always holds.
Instr *index_in_range(KernelBuilder *builder, Instr *index, Dim limit);

// Drops unused instructions, and merges each pair of neighbouring loops that could be one.
// The builder must not be used afterwards.
void kernel_finish(KernelBuilder *builder);
