// The kernel: what one launch computes, as loops around scalar instructions. Both back ends lower this form.
//
//   for each point of the parallel loops, in any order or at once:
//       stage 0: for each point of its inner loops: its effects
//       stage 1: ...
//
// An effect (a store, a reduction, a keep) names the value that it needs, and that value names its operands, so a
// back end emits instructions on demand. Softmax, for one, is a parallel loop over rows around three stages: the
// maximum, the sum of the kept exponentials, and the store of their quotient.
//
// No point of the parallel loops touches an element that another writes. An element that is both read and written
// (a state's update, a buffer reused in place) is read and written at one point of the loops, so a back end must
// compute the values of all of a stage's effects at that point before it carries out any store. A kernel never loads
// what it has stored; only a combining STORE builds on an earlier stage's.
//
// A long chain of f32 additions drifts, since each term is rounded to the precision of the total. So a back end adds a
// REDUCE's terms in runs of at most LONGEST_RUN, and the runs in f64. A SCAN carries its total in f64.
#pragma once

#include "common/abi/exchange.h"
#include "ir/graph.h"
#include "support/text.h"
#include "support/vec.h"

enum {
    MAX_LOOPS = 32,
    MAX_KEPT_ELEMENTS = 4096, // a stage with a KEEP has constant inner loops, with at most this many points
    LONGEST_RUN = 32,
};

typedef uint32_t LoopSet; // bit i stands for loop i. Lower numbers are further out: they stride further in memory.
typedef struct Instr Instr;
typedef struct TiledAttention TiledAttention;

typedef struct {
    Dim coefficient;
    Instr *atom; // a LOOP, a DIVIDE, or any integer value that was computed from data
} Term;

// constant + the sum of coefficient * atom, in 64 bits. Terms are sorted by their atoms' ids.
typedef struct {
    Poly constant;
    int term_count;
    Term *terms;
} Index;

typedef enum {
    // Values.
    INSTR_CONSTANT, // `number`
    INSTR_LOOP,     // i64: the counter of `loop`
    INSTR_INDEX,    // i64: the value of `index`
    INSTR_DIVIDE,   // i64: `index` / `divisor`, rounded down. The index may be negative.
    INSTR_LOAD,     // element `index` of `argument`. Where `guard` is false nothing is read, and the value is zero.
    INSTR_SCALAR,   // the elementwise `op` of the operands
    INSTR_CHECK,    // OP_CHECK at `site`; `argument` is the DlcFault. Where `guard` is false there is no fault.
    INSTR_PRODUCT,  // f32: in a contraction, the finished sum
    INSTR_SCAN,     // the sum of operand 0 over the stage's points so far, this one included
    // Effects.
    INSTR_STORE,  // operand 0 to element `index` of `argument`. If `op` is ADD or MAXIMUM, combines with what is there.
    INSTR_REDUCE, // `op` of operand 0 over the stage; ARGMAX and ARGMIN give operand 1. Later stages use it as a value.
    INSTR_KEEP,   // holds operand 0. To a later stage with the same loops, it is that value at the same point.
} InstrKind;

struct Instr {
    int id; // its position in the kernel, which is after all that it refers to
    InstrKind kind;
    Type type;
    Op op;
    Instr *operands[MAX_ELEMENTWISE_OPERANDS]; // NULL past the last
    Instr *guard;                              // bool, or NULL for true
    Index index;
    Dim divisor;
    double number;
    int argument, loop, site;
    int stage;     // of an effect or a SCAN
    LoopSet loops; // those with which its value varies
};

typedef struct {
    LoopSet loops; // none for a stage that runs once for each parallel point
    bool ordered;  // a SCAN or a scatter: the points run one after another, in order
    VEC(Instr *) effects;
} Stage;

typedef struct {
    Type type;
    bool read, written;
    DlcStorage storage; // of its floats, in the second kernel that a back end may make for compact weights
} Argument;

typedef enum {
    KERNEL_LOOPS,
    KERNEL_CONTRACTION, // its one stage has no loops, and is the epilogue: it takes PRODUCT at each parallel point
    KERNEL_CALL, // no loops or stages. Arguments: the dense operands, the result, and scratch if the target wants any.
    KERNEL_ATTENTION, // see tiled_attention.h
    KERNEL_TRANSFER,  // no loops or stages. Arguments: the source, and the destination on the other device.
    KERNEL_BUNDLE,    // no loops or stages: it runs its `parts`. See bundle.h.
} KernelKind;

typedef struct {
    struct Kernel *kernel;
    const int *arguments; // the bundle's number for each of the kernel's
} BundledKernel;

// PRODUCT is the sum of a * b over the depth loops. The other loops are parallel. Of those, a varies with the row loops
// and b with the column loop; the rest count separate matrix products. Any of these sets may be empty.
typedef struct {
    Instr *a, *b;    // unguarded LOADs, whose atoms are all LOOPs
    Type multiplied; // f32 or a narrow type. If the target `converts_operands`, a LOAD may be of f32 and round to it.
    LoopSet rows, column, depth;
    const Node *node; // for its `method`
    bool swapped;     // a is the node's second operand
    int workspace;    // an argument, if the method has one
    int held;         // an argument in which the steps of a loop share their copy of b, or 0 for none
} Contraction;

// A back end's own way to compute a contraction. The passes only carry it along.
struct Method {
    const char *name;
    // A line for the kernel's text, which must tell apart the kernels that need different code.
    const char *(*describe)(Arena *arena, const Contraction *contraction);
    int64_t (*workspace_bytes)(const Node *contraction); // may be NULL
};

typedef struct Kernel {
    int id; // equal kernels are one, and are numbered across the entries of one target
    KernelKind kind;
    int loop_count;
    Dim extents[MAX_LOOPS]; // each at least 1
    LoopSet parallel;
    VEC(Stage) stages;
    VEC(Instr *) instrs;
    VEC(Argument) arguments;
    Contraction contraction;
    const TiledAttention *attention;
    const Node *call; // one of the nodes that it computes, for the op, the shapes and the attributes
    VEC(BundledKernel) parts;
    Dim transfer_bytes;
    // A transfer may be an exchange among ranks instead (common/abi/exchange.h), whose arrays are its arguments.
    bool exchange;
    VEC(DlcCollective) collectives;
} Kernel;

bool instr_is_effect(const Instr *instr);
// Whether it is a REDUCE that adds f32s, and so must do that in runs.
bool instr_sums_in_runs(const Instr *instr);
// The type in which a SCAN carries its total.
Type scan_total_type(const Instr *scan);
// Everything that an instruction refers to: its operands, its guard and its index's atoms.
int instr_input_count(const Instr *instr);
Instr *instr_input(const Instr *instr, int position);

// The loops that are not parallel.
LoopSet kernel_inner_loops(const Kernel *kernel);
// A contraction's loops that count separate matrix products.
LoopSet kernel_matrix_loops(const Kernel *kernel);
// The number of points of these loops.
Dim kernel_points(const Kernel *kernel, LoopSet loops);
// Whether some run may have so many.
bool kernel_may_reach(const Kernel *kernel, LoopSet loops, int64_t points);

// How far the index moves when the loop takes one step. False if that varies, because an atom other than the loop's
// own counter depends on it.
bool index_stride(const Index *index, int loop, Dim *stride);

// Whether every atom is a loop's counter.
bool index_is_affine(const Index *index);
bool index_equal(const Index *a, const Index *b);

// "p0[i0 * 4 + i1]", of a LOAD or a STORE.
const char *access_text(Arena *arena, const Instr *access);

// Text that is the same for two kernels exactly if they are equal.
void kernel_identity(Text *out, const Kernel *kernel);
void kernel_print(Text *out, const Kernel *kernel);
void kernel_verify(const Kernel *kernel);
