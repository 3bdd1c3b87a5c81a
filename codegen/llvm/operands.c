#include "codegen/llvm/operands.h"

#include "codegen/llvm/maths.h"
#include "common/abi/cpu_abi.h"

#include <stddef.h>

OperandFormat operand_format(const Kernel *kernel, const Instr *load) {
    DlcStorage storage = kernel->arguments.items[load->argument].storage;
    bool in_blocks = storage == DLC_STORAGE_INT8;
    Type stored = storage == DLC_STORAGE_PLAIN ? load->type : in_blocks ? TYPE_U8 : TYPE_BF16;
    return (OperandFormat){stored, kernel->kind == KERNEL_CONTRACTION ? kernel->contraction.multiplied : TYPE_F32,
                           .in_blocks = in_blocks};
}

bool operand_is_plain(OperandFormat format) {
    return format.stored == TYPE_F32 && format.multiplied == TYPE_F32;
}

const char *operand_suffix(Arena *arena, OperandFormat format) {
    if (operand_is_plain(format))
        return "";
    return arena_format(arena, ".%s_as_%s", format.in_blocks ? "int8" : type_name(format.stored),
                        type_name(format.multiplied));
}

Value operand_address(Emitter *e, OperandFormat format, Value base, Value index) {
    return element_address(e, memory_type(e, format.stored, 1), base, index);
}

Value as_multiplied(Emitter *e, OperandFormat format, Value x) {
    return emit_cast(e, emit_cast(e, x, TYPE_F32, format.multiplied), format.multiplied, TYPE_F32);
}

// ---- Blocks ----

static Value signed_codes(Emitter *e, Value bytes) {
    return LLVMBuildSIToFP(e->builder, bytes, value_type(e, TYPE_F32, lanes_of(bytes)), "");
}

// The scale is the lower half of a word whose upper half is shifted out, which takes one load and one instruction.
Value block_scale(Emitter *e, Value block) {
    int lanes = e->module->target.lanes;
    Value word = load(e, value_type(e, TYPE_I32, 1), block);
    LLVMSetAlignment(word, 1);
    Value words = splat(e, word, lanes);
    return LLVMBuildBitCast(e->builder, binary(e, LLVMShl, words, constant_like(words, 16)),
                            value_type(e, TYPE_F32, lanes), "");
}

Value block_codes(Emitter *e, Value block, Value first, int lanes) {
    Value place = add(e, first, integer(e, offsetof(DlcBlock, codes)));
    return signed_codes(e, emit_load(e, (Access){TYPE_U8, lanes, block, place, integer(e, 1), NULL}));
}

static Value load_from_blocks(Emitter *e, Value origin, Access access) {
    Value start = sub(e, LLVMBuildPtrToInt(e->builder, access.base, e->i64, ""),
                      LLVMBuildPtrToInt(e->builder, origin, e->i64, ""));
    Value element = add(e, start, access.first); // a vector of them, unless they are consecutive
    if (lanes_of(element) < access.lanes && (access.mask || access.stride != integer(e, 1)))
        element = add(e, element, mul(e, ramp(e->i64, access.lanes, 1), access.stride));
    Value block = binary(e, LLVMUDiv, element, integer(e, DLC_BLOCK_ELEMENTS));
    Value scale_place = mul(e, block, integer(e, sizeof(DlcBlock) / sizeof(uint16_t)));
    Value code_place = add(e, element, mul(e, add(e, block, integer(e, 1)), integer(e, offsetof(DlcBlock, codes))));
    Value scale = emit_load(e, (Access){TYPE_BF16, lanes_of(element), origin, scale_place, integer(e, 1), access.mask});
    Value codes = emit_load(e, (Access){TYPE_U8, access.lanes, origin, code_place, integer(e, 1), access.mask});
    return mul(e, signed_codes(e, codes), emit_cast(e, scale, TYPE_BF16, TYPE_F32));
}

Value load_operand(Emitter *e, OperandFormat format, Access access) {
    if (format.in_blocks)
        return as_multiplied(e, format, load_from_blocks(e, format.origin, access));
    access.type = format.stored;
    Value multiplied = emit_cast(e, emit_load(e, access), format.stored, format.multiplied);
    return emit_cast(e, multiplied, format.multiplied, TYPE_F32);
}

Value load_consecutive(Emitter *e, OperandFormat format, Value address, int lanes) {
    return load_operand(e, format, (Access){format.stored, lanes, address, integer(e, 0), integer(e, 1), NULL});
}

// ---- Widening lines ----

// The parameters of a CpuWiden.
enum { FROM, LINE_OFFSETS, LINES, RUNS, RUN_COUNT, TO, STRIDE, ORIGIN };

static Value field_of(Emitter *e, Value run, size_t offset) {
    return load_element(e, e->i64, run, integer(e, (int64_t)(offset / sizeof(int64_t))));
}

static void widen_at(Emitter *e, OperandFormat format, Value from, Value to, Value at, int lanes) {
    store(e, element_address(e, e->f32, to, at),
          load_consecutive(e, format, operand_address(e, format, from, at), lanes));
}

// The last vector overlaps the one before it, which costs less than a mask.
static void widen_run(Emitter *e, OperandFormat format, Value from, Value to, Value length, int lanes) {
    Value last = sub(e, length, integer(e, lanes));
    EMIT_FOR (e, at, integer(e, 0), last, lanes)
        widen_at(e, format, from, to, at.counter, lanes);
    widen_at(e, format, from, to, last, lanes);
}

static void widen_lines(Emitter *e, OperandFormat format, Value run, int lanes) {
    Value from = operand_address(e, format, parameter(e, FROM), field_of(e, run, offsetof(CpuRun, offset)));
    Value to = element_address(e, e->f32, parameter(e, TO), field_of(e, run, offsetof(CpuRun, place)));
    Value length = field_of(e, run, offsetof(CpuRun, length));
    EMIT_FOR (e, line, integer(e, 0), parameter(e, LINES), 1)
        widen_run(e, format,
                  operand_address(e, format, from, load_element(e, e->i64, parameter(e, LINE_OFFSETS), line.counter)),
                  element_address(e, e->f32, to, mul(e, line.counter, parameter(e, STRIDE))), length, lanes);
}

Value widen_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "widen%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppipipip"), *e = &emitter;
    format.origin = parameter(e, ORIGIN);
    EMIT_FOR (e, number, integer(e, 0), parameter(e, RUN_COUNT), 1) {
        Value first_field = mul(e, number.counter, integer(e, sizeof(CpuRun) / sizeof(int64_t)));
        Value run = element_address(e, e->i64, parameter(e, RUNS), first_field);
        Value length = field_of(e, run, offsetof(CpuRun, length));
        Value is_long = compare_integers(e, LLVMIntSGE, length, integer(e, module->target.lanes));
        EMIT_IF (e, by_vectors, is_long, false)
            widen_lines(e, format, run, module->target.lanes);
        EMIT_IF (e, by_elements, LLVMBuildNot(e->builder, is_long, ""), false)
            widen_lines(e, format, run, 1);
    }
    return function_end(e);
}
