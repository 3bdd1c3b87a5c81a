// A thin layer over LLVM's builder: functions, loops, branches and vectors.
// Functions that take values accept scalars and vectors alike, and repeat a scalar where it meets a vector.
#pragma once

#include "codegen/llvm/internal.h"

typedef LLVMValueRef Value;

enum { MOST_LANES = 64 };

typedef struct {
    CpuModule *module;
    LLVMBuilderRef builder;
    Value function;
    LLVMTypeRef pointer, i64, f32;
} Emitter;

// Starts a function that returns nothing. `parameters` has a letter for each: p for a pointer, i for an i64.
Emitter function_begin(CpuModule *module, const char *name, const char *parameters);
Value function_end(Emitter *e);
Value parameter(const Emitter *e, int position);

// ---- Types and constants. One lane means a scalar. A bool is an i1, except in memory. ----

LLVMTypeRef value_type(const Emitter *e, Type type, int lanes);
LLVMTypeRef memory_type(const Emitter *e, Type type, int lanes);
int lanes_of(Value value);
Value integer(const Emitter *e, int64_t number);
Value constant_of(LLVMTypeRef type, double number);
Value constant_like(Value like, double number);
// 0, step, 2 * step, ...
Value ramp(LLVMTypeRef element, int lanes, int64_t step);
Value splat(Emitter *e, Value value, int lanes);
// Lane i of the result is lane picks[i] of a and b laid end to end, or anything for -1. `b` may be NULL.
Value shuffle(Emitter *e, Value a, Value b, const int *picks, int count);
// The low (0) or high (1) half of a vector. NULL gives NULL.
Value half_of(Emitter *e, Value vector, int which);
// `sizes` is the function's parameter that has the run's table.
Value size_value(Emitter *e, Dim dim, Value sizes);
Value poly_value(Emitter *e, Poly poly, Value sizes);

// ---- Arithmetic, on floats or on signed integers by the operands' type. ----

Value binary(Emitter *e, LLVMOpcode opcode, Value a, Value b);
Value add(Emitter *e, Value a, Value b);
Value sub(Emitter *e, Value a, Value b);
Value mul(Emitter *e, Value a, Value b);
// One rounding where the processor has the instruction.
Value multiply_add(Emitter *e, Value a, Value b, Value c);
Value choose(Emitter *e, Value condition, Value if_true, Value if_false);
Value compare_integers(Emitter *e, LLVMIntPredicate predicate, Value a, Value b);
Value compare_floats(Emitter *e, LLVMRealPredicate predicate, Value a, Value b);
Value smaller(Emitter *e, Value a, Value b); // of integers
Value larger(Emitter *e, Value a, Value b);  // of integers
Value higher(Emitter *e, Value a, Value b);  // of floats: `b`, if either is NaN
Value magnitude(Emitter *e, Value x);
// Either may be NULL, for true.
Value both(Emitter *e, Value a, Value b);
Value any_lane(Emitter *e, Value mask);

// An intrinsic whose overloads are the given types.
Value intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads, int overload_count, Value *arguments, int count);
// One that is overloaded on its only argument's type.
Value unary_intrinsic(Emitter *e, const char *name, Value x);
// Calls a function of libm or of the runtime.
Value call_external(Emitter *e, const char *name, LLVMTypeRef result, Value *arguments, int count);

// ---- Memory. ----

// A local variable, or an array of `count`.
Value variable(Emitter *e, LLVMTypeRef type, int64_t count);
Value zeroed_variable(Emitter *e, LLVMTypeRef type);
Value variable_get(Emitter *e, Value variable);
void variable_set(Emitter *e, Value variable, Value value);
Value element_address(Emitter *e, LLVMTypeRef element, Value base, Value index);
Value floats_on(Emitter *e, Value base, Value count);
Value bytes_on(Emitter *e, Value base, Value count);
// The address of a struct's member, by its offsetof.
Value member_at(Emitter *e, Value base, size_t offset);
// These assume no more alignment than an element's.
Value load(Emitter *e, LLVMTypeRef type, Value address);
void store(Emitter *e, Value address, Value value);
Value load_element(Emitter *e, LLVMTypeRef element, Value base, Value index);

// A variable that holds an address among floats. Inner loops move these on rather than adding their counter, since
// Intel's cores split a multiply-add in two if its address has an index.
Value cursor(Emitter *e, Value first);
Value cursor_at(Emitter *e, Value cursor, int64_t floats_further);
void cursor_move(Emitter *e, Value cursor, int64_t floats);

typedef enum { CACHE_SECOND = 2, CACHE_FIRST = 3 } CacheLevel; // as LLVM numbers them

// Never faults.
void prefetch(Emitter *e, Value address, CacheLevel level);

// ---- Control. ----

typedef struct {
    Value counter, end;
    int64_t step;
    LLVMBasicBlockRef body, after;
} Loop;

Loop loop_begin(Emitter *e, Value first, Value end, int64_t step);
void loop_end(Emitter *e, Loop *loop);

// Emits the body once, as `for (name.counter = first; name.counter < end; name.counter += step)`.
#define EMIT_FOR(e, name, first, end, step)                                                                            \
    for (Loop name = loop_begin(e, first, end, step); (name).body; loop_end(e, &(name)))

LLVMBasicBlockRef branch_begin(Emitter *e, Value condition, bool is_rare);
LLVMBasicBlockRef branch_end(Emitter *e, LLVMBasicBlockRef after);

// Emits the body once, to run if the condition holds.
#define EMIT_IF(e, name, condition, is_rare)                                                                           \
    for (LLVMBasicBlockRef name = branch_begin(e, condition, is_rare); name; (name) = branch_end(e, name))
