// A PTX interpreter. Kernels are decoded once, with their calls inlined, and run a warp at a time.
#pragma once

#include "support/map.h"
#include "support/vec.h"
#include "tests/gpusim/sim.h"

enum { WARP = 32 };

// A register is named by its byte offset in a warp's file, and has 32 lanes of four bytes or, if wide, of eight.
// Narrower types and predicates take four. Immediates and special registers are registers too. 0 means none.
typedef uint32_t Register;
enum { NARROW_BYTES = 4 * WARP, WIDE_BYTES = 8 * WARP };

typedef enum {
    SPECIAL_NONE, // a wide place that nothing reads
    SPECIAL_TID = 2,
    SPECIAL_NTID = SPECIAL_TID + 3,
    SPECIAL_CTAID = SPECIAL_NTID + 3,
    SPECIAL_NCTAID = SPECIAL_CTAID + 3,
    SPECIAL_LANEID = SPECIAL_NCTAID + 3,
    SPECIAL_COUNT
} Special;

// Computes all 32 lanes of a result, whether or not they are active.
typedef void LaneFunction(const uint8_t *registers, const Register *sources, void *result);

typedef enum {
    DO_LANES,
    DO_ROUNDED_LANES, // `variant` is a rounding mode of <fenv.h>
    DO_LOAD,          // the address is sources[0] + offset
    DO_STORE,         // of `values`
    DO_ATOMIC,        // `variant` is an Atomic
    DO_WARP,          // `variant` is a WarpOperation, and sources[WARP_MEMBERS] a mask
    DO_ACTIVE_MASK,
    DO_MULTIPLY_MATRICES,
    DO_LOAD_MATRICES, // as DO_LOAD; `variant` says whether they are transposed
    DO_START_COPY,    // as DO_LOAD, with the sources COPY_TARGET and COPY_LENGTH too
    DO_COMMIT_COPIES,
    DO_AWAIT_COPIES, // all but the last `offset` groups
    DO_BRANCH,       // to `offset`
    DO_BARRIER,      // `variant` is a Barrier
    DO_EXIT,
    DO_TRAP,
} Action;

typedef enum {
    ATOMIC_ADD,
    ATOMIC_MIN,
    ATOMIC_MAX,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_EXCH,
    ATOMIC_CAS,
    ATOMIC_INC,
    ATOMIC_DEC
} Atomic;

typedef enum {
    WARP_SYNC,
    WARP_UP,
    WARP_DOWN,
    WARP_BFLY,
    WARP_IDX,
    WARP_ALL,
    WARP_ANY,
    WARP_UNI,
    WARP_BALLOT,
    WARP_MATCH,
    WARP_REDUCE // `offset` is an Atomic
} WarpOperation;

typedef enum { BARRIER_SYNC, BARRIER_POPC, BARRIER_AND, BARRIER_OR } Barrier;

// SPACE_ARGUMENT holds what a call passes, and SPACE_PARAM what a launch does.
typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_CONST, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_ARGUMENT } Space;

enum { COPY_TARGET = 1, COPY_LENGTH, WARP_MEMBERS }; // among an instruction's sources

// Of d = a * b + c.
typedef struct {
    Register a[4], b[2], c[4];
} MatrixOperands;

typedef struct {
    union {
        LaneFunction *function;
        const MatrixOperands *matrices;
    };
    int64_t offset;
    Register guard, sources[4], values[4]; // values: the results, or what a store writes
    int line, variant;
    uint8_t action, space, size, count; // of an access: `count` elements of `size` bytes
    bool guard_negated, wide, is_signed;
    bool relaxed;      // a volatile or atomic access, which may meet others of its kind
    bool non_coherent; // ld.global.nc
    bool is_fma;
} Instruction;

// Each variable has a window of addresses to itself, and starts in its middle, so an overrun reaches no other.
// The windows lie below 2^32, since compilers keep shared addresses in 32 bits.
enum { WINDOW_BITS = 20, MAX_VARIABLES = 4095 };

typedef struct {
    const char *name;
    Space space;
    uint64_t address;
    uint32_t offset, bytes; // its place among the parameters, the block's shared bytes or the thread's local ones
    bool dynamic;           // the launch gives its size
} Variable;

// A register that is filled once for each launch: with `value`, or with the parameter bytes at that offset.
typedef struct {
    Register target;
    bool wide;
    uint8_t parameter_bytes;
    uint64_t value;
} Constant;

typedef struct {
    const char *name;
    VEC(Instruction) code;
    VEC(Variable) variables; // the parameters come first
    VEC(Constant) constants;
    int parameter_count;
    uint32_t register_bytes, parameter_bytes, shared_bytes, local_bytes;
    uint32_t max_threads, required_block[3]; // 0 if not declared
    bool has_barrier;
} Kernel;

typedef struct {
    int version, target; // 90 for PTX 9.0; 80 for sm_80
    Map kernels;         // of Kernel
    VEC(Allocation *) globals;
} Module;

// Decodes every kernel, and puts the global variables on the current device.
Module *ptx_load(Arena *arena, const char *text);

// The bits of a pointer parameter from TAG_SHIFT up hold 1 + the number of the only span that it may reach.
typedef struct {
    const Kernel *kernel;
    CUcontext context;
    uint32_t grid[3], block[3], dynamic_shared_bytes;
    uint8_t *parameters;
    const Span *spans;
    int span_count;
} Launch;

// Runs the whole grid, a block at a time.
void ptx_run(const Launch *launch, Counts *counts);
