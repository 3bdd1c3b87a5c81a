// Reads operands, and appends decoded instructions to the kernel.
#include "common/macros.h"
#include "tests/gpusim/ptx/lanes.h"
#include "tests/gpusim/ptx/reader.h"

#include <string.h>

static const char *const SPECIAL_NAMES[] = {"%tid.x",    "%tid.y",    "%tid.z",   "%ntid.x",  "%ntid.y",
                                            "%ntid.z",   "%ctaid.x",  "%ctaid.y", "%ctaid.z", "%nctaid.x",
                                            "%nctaid.y", "%nctaid.z", "%laneid"};

Register new_register(Reader *reader, bool wide) {
    Register result = reader->kernel->register_bytes;
    reader->kernel->register_bytes += wide ? WIDE_BYTES : NARROW_BYTES;
    return result;
}

static Register intern_constant(Reader *reader, Constant constant) {
    const uint64_t key[] = {constant.value, constant.wide, constant.parameter_bytes};
    void **known = map_slot(reader->arena, &reader->constants, key, sizeof key);
    if (!*known) {
        constant.target = new_register(reader, constant.wide);
        vec_push(reader->module_arena, &reader->kernel->constants, constant);
        *known = arena_copy(reader->arena, &constant, sizeof constant);
    }
    return ((const Constant *)*known)->target;
}

Register constant_register(Reader *reader, uint64_t value, bool wide) {
    return intern_constant(reader, (Constant){.value = value, .wide = wide});
}

void emit(Reader *reader, Instruction instruction) {
    instruction.line = reader->pattern.line;
    if (instruction.action != DO_EXIT || reader->body) { // the exit that ends a kernel follows no guard
        instruction.guard = reader->pattern.guard;
        instruction.guard_negated = reader->pattern.guard_negated;
    }
    vec_push(reader->arena, &reader->kernel->code, instruction);
}

Register emit_lanes(Reader *reader, const char *name, Register result, Register a, Register b, Register c) {
    const LaneOperation *operation = map_get(&reader->operations, name, strlen(name));
    if (!operation)
        sim_fail("unknown opcode", "line %d of kernel %s needs %s", reader->pattern.line, reader->kernel->name, name);
    bool wide = operation->result_bytes == 8;
    if (!result)
        result = new_register(reader, wide);
    emit(reader,
         (Instruction){.function = operation->function, .sources = {a, b, c}, .values = {result}, .wide = wide});
    return result;
}

void emit_move(Reader *reader, Symbol target, Register value, bool wide, bool is_signed) {
    if (wide && !target.wide)
        reader_fail(reader, "the register is too narrow");
    const char *widen = is_signed ? "cvt_s64_s32" : "cvt_u64_u32";
    emit_lanes(reader, wide ? "mov_u64" : target.wide ? widen : "mov_u32", (Register)target.value, value, 0, 0);
}

static const Symbol *take_symbol(Reader *reader) {
    const Symbol *symbol = find_symbol(reader, reader->next->text);
    if (!symbol || symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_REGISTERS)
        reader_fail(reader, "expected a register or a variable");
    reader->next++;
    return symbol;
}

Register read_source(Reader *reader, bool wide) {
    if (next_is_number(reader))
        return constant_register(reader, take_number(reader), wide);
    if (accept_token(reader, "!"))
        return emit_lanes(reader, "not_pred", 0, read_source(reader, false), 0, 0);
    if (accept_token(reader, "WARP_SZ"))
        return constant_register(reader, WARP, wide);
    for (int i = 0; i < COUNT_OF(SPECIAL_NAMES) && !wide; i++)
        if (accept_token(reader, SPECIAL_NAMES[i]))
            return (Register)(SPECIAL_TID + i) * NARROW_BYTES;
    const Symbol *symbol = take_symbol(reader);
    if (symbol->kind == SYMBOL_VARIABLE)
        return constant_register(reader, reader->kernel->variables.items[symbol->value].address, wide);
    if (symbol->kind == SYMBOL_GLOBAL)
        return constant_register(reader, symbol->value, wide);
    if (symbol->wide == wide)
        return (Register)symbol->value;
    return emit_lanes(reader, wide ? "cvt_u64_u32" : "cvt_u32_u64", 0, (Register)symbol->value, 0, 0);
}

Symbol read_target(Reader *reader) {
    if (accept_token(reader, "_"))
        return (Symbol){.value = new_register(reader, false)};
    const Symbol *symbol = take_symbol(reader);
    if (symbol->kind != SYMBOL_REGISTER)
        reader_fail(reader, "a result needs a register");
    return *symbol;
}

static int64_t read_offset(Reader *reader) {
    int64_t offset = accept_token(reader, "+") ? (int64_t)take_number(reader) : 0;
    expect_token(reader, "]");
    return offset;
}

void read_address(Reader *reader, Instruction *access) {
    expect_token(reader, "[");
    const Symbol *symbol = find_symbol(reader, reader->next->text);
    bool short_address = symbol && symbol->kind == SYMBOL_REGISTER && !symbol->wide;
    access->sources[0] = read_source(reader, !short_address);
    access->offset = read_offset(reader);
    if (short_address)
        access->sources[0] = emit_lanes(reader, "cvt_u64_u32", 0, access->sources[0], 0, 0);
}

bool read_parameter(Reader *reader, uint32_t bytes, Register *value) {
    const Symbol *symbol = next_is(reader, "[") ? find_symbol(reader, reader->next[1].text) : NULL;
    if (!symbol || symbol->kind != SYMBOL_VARIABLE || symbol->value >= (uint64_t)reader->kernel->parameter_count)
        return false;
    const Variable *parameter = &reader->kernel->variables.items[symbol->value];
    reader->next += 2;
    int64_t offset = read_offset(reader);
    if (offset < 0 || offset + bytes > parameter->bytes)
        reader_fail(reader, "a load lies outside its parameter");
    *value = intern_constant(reader, (Constant){.value = parameter->offset + (uint64_t)offset,
                                                .wide = bytes == 8,
                                                .parameter_bytes = (uint8_t)bytes});
    return true;
}

Label *find_label(Reader *reader, const char *name) {
    void **label = map_slot(reader->arena, &reader->body->labels_by_name, name, strlen(name));
    if (!*label) {
        *label = arena_copy(reader->arena, &(Label){.name = name, .place = -1}, sizeof(Label));
        vec_push(reader->arena, &reader->body->labels, *label);
    }
    return *label;
}

void emit_branch(Reader *reader, const char *label) {
    Label *target = find_label(reader, label);
    vec_push(reader->arena, &target->branches, reader->kernel->code.count);
    emit(reader, (Instruction){.action = DO_BRANCH});
}
