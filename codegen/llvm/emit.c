#include "codegen/llvm/emit.h"

#include "common/macros.h"

#include <string.h>

enum { MOST_PARAMETERS = 12 };

static LLVMBasicBlockRef new_block(const Emitter *e) {
    return LLVMAppendBasicBlockInContext(e->module->context, e->function, "");
}

Emitter function_begin(CpuModule *module, const char *name, const char *parameters) {
    LLVMContextRef context = module->context;
    Emitter e = {module,
                 LLVMCreateBuilderInContext(context),
                 NULL,
                 LLVMPointerTypeInContext(context, 0),
                 LLVMInt64TypeInContext(context),
                 LLVMFloatTypeInContext(context)};
    ENSURE(strlen(parameters) <= MOST_PARAMETERS);
    LLVMTypeRef types[MOST_PARAMETERS];
    unsigned count = 0;
    for (; parameters[count]; count++)
        types[count] = parameters[count] == 'p' ? e.pointer : e.i64;
    e.function =
        LLVMAddFunction(module->llvm, name, LLVMFunctionType(LLVMVoidTypeInContext(context), types, count, false));
    LLVMSetLinkage(e.function, LLVMInternalLinkage);
    cpu_module_adopt(module, e.function);
    LLVMPositionBuilderAtEnd(e.builder, new_block(&e)); // this first block is for variables
    LLVMBasicBlockRef start = new_block(&e);
    LLVMBuildBr(e.builder, start);
    LLVMPositionBuilderAtEnd(e.builder, start);
    return e;
}

Value function_end(Emitter *e) {
    LLVMBuildRetVoid(e->builder);
    LLVMDisposeBuilder(e->builder);
    return e->function;
}

Value parameter(const Emitter *e, int position) {
    return LLVMGetParam(e->function, (unsigned)position);
}

// ---- Types and constants. ----

static LLVMTypeRef with_lanes(LLVMTypeRef element, int lanes) {
    return lanes > 1 ? LLVMVectorType(element, (unsigned)lanes) : element;
}

static int type_lanes(LLVMTypeRef type) {
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMTypeRef element_of(LLVMTypeRef type) {
    return type_lanes(type) > 1 ? LLVMGetElementType(type) : type;
}

static bool is_integer(LLVMTypeRef type) {
    return LLVMGetTypeKind(element_of(type)) == LLVMIntegerTypeKind;
}

LLVMTypeRef memory_type(const Emitter *e, Type type, int lanes) {
    LLVMContextRef context = e->module->context;
    int bytes = type_bytes(type);
    if (type_is_float(type) && bytes >= 4) // LLVM sees a narrower one as its bits
        return with_lanes(bytes == 4 ? e->f32 : LLVMDoubleTypeInContext(context), lanes);
    return with_lanes(LLVMIntTypeInContext(context, 8 * (unsigned)bytes), lanes);
}

LLVMTypeRef value_type(const Emitter *e, Type type, int lanes) {
    return type == TYPE_BOOL ? with_lanes(LLVMInt1TypeInContext(e->module->context), lanes)
                             : memory_type(e, type, lanes);
}

int lanes_of(Value value) {
    return type_lanes(LLVMTypeOf(value));
}

Value integer(const Emitter *e, int64_t number) {
    return LLVMConstInt(e->i64, (uint64_t)number, true);
}

Value constant_of(LLVMTypeRef type, double number) {
    LLVMTypeRef element = element_of(type);
    Value lanes[2 * MOST_LANES];
    if (is_integer(type))
        lanes[0] = LLVMConstInt(element, number >= 0x1p63 ? INT64_MAX : (uint64_t)(int64_t)number, true);
    else
        lanes[0] = LLVMConstReal(element, number);
    for (int i = 1; i < type_lanes(type); i++)
        lanes[i] = lanes[0];
    return element == type ? lanes[0] : LLVMConstVector(lanes, (unsigned)type_lanes(type));
}

Value constant_like(Value like, double number) {
    return constant_of(LLVMTypeOf(like), number);
}

Value ramp(LLVMTypeRef element, int lanes, int64_t step) {
    Value values[MOST_LANES];
    for (int i = 0; i < lanes; i++)
        values[i] = LLVMConstInt(element, (uint64_t)(i * step), true);
    return LLVMConstVector(values, (unsigned)lanes);
}

Value splat(Emitter *e, Value value, int lanes) {
    if (lanes_of(value) >= lanes)
        return value;
    LLVMTypeRef type = with_lanes(LLVMTypeOf(value), lanes);
    Value first = LLVMBuildInsertElement(e->builder, LLVMGetPoison(type), value, integer(e, 0), "");
    return LLVMBuildShuffleVector(e->builder, first, LLVMGetPoison(type), LLVMConstNull(value_type(e, TYPE_I32, lanes)),
                                  "");
}

Value shuffle(Emitter *e, Value a, Value b, const int *picks, int count) {
    LLVMTypeRef i32 = value_type(e, TYPE_I32, 1);
    Value lanes[4 * MOST_LANES];
    for (int i = 0; i < count; i++)
        lanes[i] = picks[i] < 0 ? LLVMGetPoison(i32) : LLVMConstInt(i32, (uint64_t)picks[i], false);
    return LLVMBuildShuffleVector(e->builder, a, b ? b : LLVMGetPoison(LLVMTypeOf(a)),
                                  LLVMConstVector(lanes, (unsigned)count), "");
}

Value half_of(Emitter *e, Value vector, int which) {
    if (!vector)
        return NULL;
    int picks[MOST_LANES], half = lanes_of(vector) / 2;
    for (int i = 0; i < half; i++)
        picks[i] = which * half + i;
    return half > 1 ? shuffle(e, vector, NULL, picks, half)
                    : LLVMBuildExtractElement(e->builder, vector, integer(e, which), "");
}

// A variable is read once, at the function's start, since LLVM cannot know that no store changes it.
Value size_value(Emitter *e, Dim dim, Value sizes) {
    DlcSize size = dim_describe(dim);
    if (size.variable == DLC_ONE)
        return integer(e, size.scale);
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(e->function)));
    Value value = load_element(e, e->i64, sizes, integer(e, size.variable));
    LLVMPositionBuilderAtEnd(e->builder, current);
    return mul(e, value, integer(e, size.scale));
}

Value poly_value(Emitter *e, Poly poly, Value sizes) {
    Value sum = integer(e, 0);
    for (int i = poly_term_count(&poly) - 1; i >= 0; i--)
        sum = add(e, sum, size_value(e, poly_term(&poly, i), sizes));
    return sum;
}

// ---- Arithmetic. ----

Value binary(Emitter *e, LLVMOpcode opcode, Value a, Value b) {
    a = splat(e, a, lanes_of(b));
    return LLVMBuildBinOp(e->builder, opcode, a, splat(e, b, lanes_of(a)), "");
}

Value add(Emitter *e, Value a, Value b) {
    if (is_integer(LLVMTypeOf(a)) && LLVMIsConstant(b) && LLVMIsNull(b) && lanes_of(a) >= lanes_of(b))
        return a;
    return binary(e, is_integer(LLVMTypeOf(a)) ? LLVMAdd : LLVMFAdd, a, b);
}

Value sub(Emitter *e, Value a, Value b) {
    return binary(e, is_integer(LLVMTypeOf(a)) ? LLVMSub : LLVMFSub, a, b);
}

Value mul(Emitter *e, Value a, Value b) {
    return binary(e, is_integer(LLVMTypeOf(a)) ? LLVMMul : LLVMFMul, a, b);
}

static void match_lanes(Emitter *e, Value *values, int count) {
    int lanes = 1;
    for (int i = 0; i < count; i++)
        lanes = MAX(lanes, lanes_of(values[i]));
    for (int i = 0; i < count; i++)
        values[i] = splat(e, values[i], lanes);
}

Value multiply_add(Emitter *e, Value a, Value b, Value c) {
    Value values[] = {a, b, c};
    match_lanes(e, values, 3);
    return intrinsic(e, "llvm.fmuladd", &(LLVMTypeRef){LLVMTypeOf(values[0])}, 1, values, 3);
}

// A vector of equal i1 would wait outside a loop as bytes, and be widened again in each pass through it.
static Value blend_floats(Emitter *e, Value condition, Value if_true, Value if_false) {
    int lanes = lanes_of(if_true);
    Value mask = splat(e, LLVMBuildSExt(e->builder, condition, value_type(e, TYPE_I32, 1), ""), lanes);
    Value chosen = binary(e, LLVMAnd, LLVMBuildBitCast(e->builder, if_true, LLVMTypeOf(mask), ""), mask);
    Value other = binary(e, LLVMAnd, LLVMBuildBitCast(e->builder, if_false, LLVMTypeOf(mask), ""),
                         LLVMBuildNot(e->builder, mask, ""));
    return LLVMBuildBitCast(e->builder, binary(e, LLVMOr, chosen, other), LLVMTypeOf(if_true), "");
}

Value choose(Emitter *e, Value condition, Value if_true, Value if_false) {
    Value values[] = {condition, if_true, if_false};
    match_lanes(e, values, 3); // a scalar condition on vectors would become a branch
    if (lanes_of(condition) < lanes_of(values[1]) && !LLVMIsConstant(condition) &&
        LLVMGetElementType(LLVMTypeOf(values[1])) == e->f32)
        return blend_floats(e, condition, values[1], values[2]);
    return LLVMBuildSelect(e->builder, values[0], values[1], values[2], "");
}

Value compare_integers(Emitter *e, LLVMIntPredicate predicate, Value a, Value b) {
    a = splat(e, a, lanes_of(b));
    return LLVMBuildICmp(e->builder, predicate, a, splat(e, b, lanes_of(a)), "");
}

Value compare_floats(Emitter *e, LLVMRealPredicate predicate, Value a, Value b) {
    a = splat(e, a, lanes_of(b));
    return LLVMBuildFCmp(e->builder, predicate, a, splat(e, b, lanes_of(a)), "");
}

Value smaller(Emitter *e, Value a, Value b) {
    return choose(e, compare_integers(e, LLVMIntSLT, a, b), a, b);
}

Value larger(Emitter *e, Value a, Value b) {
    return choose(e, compare_integers(e, LLVMIntSGT, a, b), a, b);
}

Value higher(Emitter *e, Value a, Value b) {
    return choose(e, compare_floats(e, LLVMRealOGT, a, b), a, b);
}

Value magnitude(Emitter *e, Value x) {
    return unary_intrinsic(e, "llvm.fabs", x);
}

Value both(Emitter *e, Value a, Value b) {
    if (!a || !b)
        return a ? a : b;
    return binary(e, LLVMAnd, a, b);
}

Value any_lane(Emitter *e, Value mask) {
    return lanes_of(mask) > 1 ? unary_intrinsic(e, "llvm.vector.reduce.or", mask) : mask;
}

Value intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads, int overload_count, Value *arguments, int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    ENSURE(id);
    Value function = LLVMGetIntrinsicDeclaration(e->module->llvm, id, overloads, (size_t)overload_count);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(function), function, arguments, (unsigned)count, "");
}

Value unary_intrinsic(Emitter *e, const char *name, Value x) {
    return intrinsic(e, name, &(LLVMTypeRef){LLVMTypeOf(x)}, 1, &x, 1);
}

Value call_external(Emitter *e, const char *name, LLVMTypeRef result, Value *arguments, int count) {
    LLVMTypeRef types[MOST_PARAMETERS];
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    Value function = LLVMGetNamedFunction(e->module->llvm, name);
    return LLVMBuildCall2(e->builder, type, function ? function : LLVMAddFunction(e->module->llvm, name, type),
                          arguments, (unsigned)count, "");
}

// ---- Memory. ----

Value variable(Emitter *e, LLVMTypeRef type, int64_t count) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder);
    LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(e->function)));
    Value address = LLVMBuildAlloca(e->builder, count > 1 ? LLVMArrayType2(type, (uint64_t)count) : type, "");
    LLVMSetAlignment(address, DLC_ALIGNMENT);
    LLVMPositionBuilderAtEnd(e->builder, current);
    return address;
}

Value zeroed_variable(Emitter *e, LLVMTypeRef type) {
    Value created = variable(e, type, 1);
    variable_set(e, created, constant_of(type, 0));
    return created;
}

Value variable_get(Emitter *e, Value variable) {
    return load(e, LLVMGetAllocatedType(variable), variable);
}

void variable_set(Emitter *e, Value variable, Value value) {
    store(e, variable, splat(e, value, type_lanes(LLVMGetAllocatedType(variable))));
}

Value element_address(Emitter *e, LLVMTypeRef element, Value base, Value index) {
    return LLVMBuildGEP2(e->builder, element, base, &index, 1, "");
}

static unsigned element_alignment(const Emitter *e, LLVMTypeRef type) {
    return LLVMABIAlignmentOfType(LLVMGetModuleDataLayout(e->module->llvm), element_of(type));
}

Value floats_on(Emitter *e, Value base, Value count) {
    return element_address(e, e->f32, base, count);
}

Value bytes_on(Emitter *e, Value base, Value count) {
    return element_address(e, memory_type(e, TYPE_U8, 1), base, count);
}

Value member_at(Emitter *e, Value base, size_t offset) {
    return bytes_on(e, base, integer(e, (int64_t)offset));
}

Value load(Emitter *e, LLVMTypeRef type, Value address) {
    Value value = LLVMBuildLoad2(e->builder, type, address, "");
    LLVMSetAlignment(value, element_alignment(e, type));
    return value;
}

void store(Emitter *e, Value address, Value value) {
    LLVMSetAlignment(LLVMBuildStore(e->builder, value, address), element_alignment(e, LLVMTypeOf(value)));
}

Value load_element(Emitter *e, LLVMTypeRef element, Value base, Value index) {
    return load(e, element, element_address(e, element, base, index));
}

Value cursor(Emitter *e, Value first) {
    Value cell = variable(e, e->pointer, 1);
    variable_set(e, cell, first);
    return cell;
}

Value cursor_at(Emitter *e, Value cursor, int64_t floats_further) {
    return floats_on(e, variable_get(e, cursor), integer(e, floats_further));
}

void cursor_move(Emitter *e, Value cursor, int64_t floats) {
    variable_set(e, cursor, cursor_at(e, cursor, floats));
}

void prefetch(Emitter *e, Value address, CacheLevel level) {
    LLVMTypeRef i32 = value_type(e, TYPE_I32, 1);
    Value for_reading = constant_of(i32, 0), of_data = constant_of(i32, 1);
    Value arguments[] = {address, for_reading, constant_of(i32, level), of_data};
    intrinsic(e, "llvm.prefetch", &e->pointer, 1, arguments, COUNT_OF(arguments));
}

// ---- Control. ----

Loop loop_begin(Emitter *e, Value first, Value end, int64_t step) {
    Loop loop = {NULL, end, step, new_block(e), new_block(e)};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBuildCondBr(e->builder, compare_integers(e, LLVMIntSLT, first, end), loop.body, loop.after);
    LLVMPositionBuilderAtEnd(e->builder, loop.body);
    loop.counter = LLVMBuildPhi(e->builder, e->i64, "i");
    LLVMAddIncoming(loop.counter, &first, &before, 1);
    return loop;
}

static void continue_at(Emitter *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

void loop_end(Emitter *e, Loop *loop) {
    Value next = LLVMBuildNSWAdd(e->builder, loop->counter, integer(e, loop->step), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMAddIncoming(loop->counter, &next, &last, 1);
    LLVMBuildCondBr(e->builder, compare_integers(e, LLVMIntSLT, next, loop->end), loop->body, loop->after);
    continue_at(e, loop->after);
    loop->body = NULL;
}

LLVMBasicBlockRef branch_begin(Emitter *e, Value condition, bool is_rare) {
    LLVMBasicBlockRef taken = new_block(e), after = new_block(e);
    Value branch = LLVMBuildCondBr(e->builder, condition, taken, after);
    if (is_rare) {
        LLVMContextRef context = e->module->context;
        LLVMTypeRef i32 = value_type(e, TYPE_I32, 1);
        LLVMMetadataRef weights[] = {LLVMMDStringInContext2(context, "branch_weights", strlen("branch_weights")),
                                     LLVMValueAsMetadata(constant_of(i32, 1)),
                                     LLVMValueAsMetadata(constant_of(i32, 1e6))};
        LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(context, "prof", strlen("prof")),
                        LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, weights, 3)));
    }
    LLVMPositionBuilderAtEnd(e->builder, taken);
    return after;
}

LLVMBasicBlockRef branch_end(Emitter *e, LLVMBasicBlockRef after) {
    LLVMBuildBr(e->builder, after);
    continue_at(e, after);
    return NULL;
}
