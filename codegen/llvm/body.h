// Emits a kernel's instructions inside loops that the caller opens.
#pragma once

#include "codegen/llvm/access.h"
#include "codegen/llvm/vectorize.h"

typedef struct {
    Emitter *e;
    const Kernel *kernel;
    Vectorization vectors;
    Value sizes, *arguments;
    Value origin;              // of the argument that is in blocks
    Value counters[MAX_LOOPS]; // of the open loops; for the vector loop, that of the first lane
    LoopSet open, innermost;
    Value mask;        // the lanes in use, or NULL for all
    bool keeps_order;  // values are emitted as the kernel lists them, and not as its effects ask for them
    int finished;      // stages
    Value *values;     // by id: what has been emitted and is still in scope
    Value *cells;      // by id: the variable of a REDUCE or a SCAN, or a KEEP's array
    Value *positions;  // by id: where an ARGMAX or ARGMIN has its best
    Value *totals;     // by id: the f64 variable in which a long sum gathers its runs
    Value kept_count;  // a variable: the current point's place in the KEEP arrays
    Value product_row; // in an epilogue: the address of the sum for column 0
} Body;

// `arguments` is the function's array of addresses, and `sizes` its table of sizes.
Body body_begin(Emitter *e, const Kernel *kernel, Vectorization vectors, Value arguments, Value sizes);

// Emits what lies inside a loop. `context` is the caller's.
typedef void Inside(Body *body, void *context);

// Runs one of the kernel's loops from `first` to `end`, which the vector loop does in whole vectors and a masked rest.
void body_loop(Body *body, int loop, Value first, Value end, Inside *inside, void *context);

// Opens these loops at one point, which is given by its row-major number among theirs.
void body_enter_point(Body *body, LoopSet loops, Value number);

// Emits every stage, once all parallel loops are open.
void body_stages(Body *body);

// The value of an instruction at the current point: a vector if it varies with the vector loop.
Value body_value(Body *body, const Instr *instr);
// Where a LOAD or a STORE goes at the current point.
Access body_access(Body *body, const Instr *instr);
// Carries out a STORE.
void body_store(Body *body, const Instr *store);
// The current point's element of a KEEP's array.
Value body_kept_address(Body *body, const Instr *keep);
int body_lanes(const Body *body, LoopSet loops);

// A variable with a value for each of the vector loop's lanes, all of which start as `number`.
Value body_accumulator(const Body *body, Type type, double number);
