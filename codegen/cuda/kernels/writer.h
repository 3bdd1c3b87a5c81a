// Writes the statements of one CUDA function. Values are written on demand, once in each scope.
//
// Loop n's counter is `in`, argument n is `an`, and instruction n is `vn`. With a lane loop, a thread takes several
// of its points at once: the counter is that of the first, and a value that differs among them is an array.
#pragma once

#include "codegen/cuda/kernels/lanes.h"
#include "codegen/cuda/kernels/ranges.h"
#include "common/abi/cuda_abi.h"

typedef struct {
    const Call *call;
    DlcGrid *grid;                       // which gets the sizes that the statements use
    Dim block_extents[DLC_GRID_FACTORS]; // the grid's
    Arena *arena;
    Text text;
    int depth; // of braces
    int stage; // the one being written
    Lanes lanes;
    int lane_count;
    bool has_pointer_table; // loads find their arguments in `pointers`
    // By instruction.
    int *defined_at; // the depth of its definition, or 0
    Range *ranges;
} Writer;

// It starts inside the function's braces.
Writer writer_create(const Call *call, DlcGrid *grid);

#define WRITER_FORMAT __attribute__((format(printf, 2, 3)))
void line(Writer *writer, const char *format, ...) WRITER_FORMAT;
// Writes the text and an opening brace.
void open_scope(Writer *writer, const char *format, ...) WRITER_FORMAT;
// Forgets the values that were defined in the scope.
void close_scope(Writer *writer);
// Likewise, for a scope that ends a statement, as a lambda's does.
void close_definition(Writer *writer);

// Call it before the first stage, for any other count than LANE_COUNT.
void set_lane_count(Writer *writer, int count);

// Call it between stages, where no value that depends on the last lane loop is in scope.
void begin_stage(Writer *writer, int stage, int lane_loop);

// An i64 expression.
const char *size_text(const Writer *writer, Dim size);
// The type that an array holds such values as.
const char *stored_type(Type type);
const char *constant_text(const Writer *writer, Type type, double number);

// Defines the counters of the loops from `point`, which counts their points in row-major order. It counts the lane
// loop's in groups of lanes.
void write_counters(Writer *writer, LoopSet loops, const char *point);

// These write whatever the result needs, and give an expression, which may mention `lane`.
const char *value_text(Writer *writer, const Instr *instr);
const char *index_text(Writer *writer, const Index *index);

// Makes `expression` the instruction's value in this scope.
void define_value(Writer *writer, const Instr *instr, const char *expression);

// Where a REDUCE, a KEEP or a SCAN is held, for the current point and lane.
const char *held_text(const Writer *writer, const Instr *instr);

// Computes the values of these effects, and then carries them out.
void write_effects(Writer *writer, Instr *const *effects, int count);

// The prelude's function for a REDUCE or a combining STORE, and the type that it works on.
const char *combiner_name(const Instr *effect);
const char *combined_type(const Writer *writer, const Instr *effect);
