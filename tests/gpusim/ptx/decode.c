// Decodes one statement into one or a few instructions. Each decoder takes the modifiers that it knows, and any that
// is left over makes the opcode unknown: nothing is ignored.
#include "common/macros.h"
#include "tests/gpusim/ptx/lanes.h"
#include "tests/gpusim/ptx/reader.h"

#include <fenv.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PARTS = 12, MAX_OPCODE = 96, AMPERE = 80 };

enum { BITS_OF_ONE = 0x3F800000 }; // as a float

// An opcode, split at its dots, with uN for bN.
typedef struct {
    const char *text;
    char spelling[MAX_OPCODE];
    const char *stem, *modifiers[MAX_PARTS];
    int count;
} Opcode;

#define CHOOSE(opcode, ...) choose(opcode, (const char *const[]){__VA_ARGS__, NULL})

static _Noreturn void unknown(const Reader *reader, const Opcode *opcode) {
    sim_fail("unknown opcode", "%s, on line %d of kernel %s", opcode->text, reader->pattern.line, reader->kernel->name);
}

static void split(const Reader *reader, Opcode *opcode) {
    if (snprintf(opcode->spelling, MAX_OPCODE, "%s", opcode->text) >= MAX_OPCODE)
        unknown(reader, opcode);
    char *rest = opcode->spelling;
    opcode->stem = strsep(&rest, ".");
    while (rest) {
        char *modifier = strsep(&rest, ".");
        if (opcode->count == MAX_PARTS)
            unknown(reader, opcode);
        if (modifier[0] == 'b' && type_bytes(modifier))
            modifier[0] = 'u';
        opcode->modifiers[opcode->count++] = modifier;
    }
}

static bool has_stem(const Opcode *opcode, const char *stem) {
    return strcmp(opcode->stem, stem) == 0;
}

static bool take(Opcode *opcode, const char *modifier) {
    for (int i = 0; i < opcode->count; i++)
        if (strcmp(opcode->modifiers[i], modifier) == 0) {
            for (opcode->count--; i < opcode->count; i++)
                opcode->modifiers[i] = opcode->modifiers[i + 1];
            return true;
        }
    return false;
}

// Takes the first of the choices that is present, and gives its number, or -1.
static int choose(Opcode *opcode, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (take(opcode, choices[i]))
            return i;
    return -1;
}

static int required(const Reader *reader, const Opcode *opcode, int choice) {
    if (choice < 0)
        unknown(reader, opcode);
    return choice;
}

static const char *take_type(const Reader *reader, Opcode *opcode) {
    if (!opcode->count || !type_bytes(opcode->modifiers[opcode->count - 1]))
        unknown(reader, opcode);
    return opcode->modifiers[--opcode->count];
}

static int take_rounding(Opcode *opcode) {
    static const int MODES[] = {FE_TONEAREST, FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    return MODES[1 + CHOOSE(opcode, "rn", "rz", "rm", "rp")];
}

static void round_last(Reader *reader, int mode) {
    Instruction *last = &reader->kernel->code.items[reader->kernel->code.count - 1];
    last->action = mode == FE_TONEAREST ? DO_LANES : DO_ROUNDED_LANES;
    last->variant = mode;
}

static const char *typed(Reader *reader, const char *name, const char *type) {
    return arena_format(reader->arena, "%s_%s", name, type);
}

static Register next_source(Reader *reader, bool wide) {
    expect_token(reader, ",");
    return read_source(reader, wide);
}

static Register read_result(Reader *reader, bool wide) {
    Symbol target = read_target(reader);
    if (target.wide != wide)
        reader_fail(reader, "the result's register has the wrong width");
    return (Register)target.value;
}

static void require_ampere(const Reader *reader, const Opcode *opcode) {
    if (reader->target < AMPERE)
        sim_fail("bad PTX", "%s, in kernel %s, needs sm_%d", opcode->text, reader->kernel->name, AMPERE);
}

// ---- Arithmetic ----

static void decode_lanes(Reader *reader, Opcode *opcode) {
    int rounding = take_rounding(opcode);
    bool saturate = opcode->count && opcode->modifiers[opcode->count - 1][0] == 'f' && take(opcode, "sat");
    char name[MAX_OPCODE], *end = stpcpy(name, opcode->stem);
    for (int i = 0; i < opcode->count; i++)
        end = stpcpy(stpcpy(end, "_"), opcode->modifiers[i]);
    const LaneOperation *operation = map_get(&reader->operations, name, (size_t)(end - name));
    if (!operation)
        unknown(reader, opcode);
    Instruction instruction = {.function = operation->function, .wide = operation->result_bytes == 8};
    instruction.is_fma = has_stem(opcode, "fma");
    Register result = instruction.values[0] = read_result(reader, instruction.wide);
    for (int i = 0; i < 4 && operation->source_bytes[i]; i++)
        instruction.sources[i] = next_source(reader, operation->source_bytes[i] == 8);
    emit(reader, instruction);
    round_last(reader, rounding);
    if (saturate)
        emit_lanes(reader, instruction.wide ? "saturate_f64" : "saturate_f32", result, result, 0, 0);
    opcode->count = 0;
}

// add, sub and mad, which may take a carry in (addc) and give one out (.cc).
static void decode_sum(Reader *reader, Opcode *opcode) {
    bool carry_in = has_stem(opcode, "addc") || has_stem(opcode, "subc") || has_stem(opcode, "madc");
    bool carry_out = take(opcode, "cc"), subtract = has_stem(opcode, "sub") || has_stem(opcode, "subc");
    if (!carry_in && !carry_out) {
        decode_lanes(reader, opcode);
        return;
    }
    const char *type = take_type(reader, opcode);
    bool wide = type_bytes(type) == 8;
    const char *bits = wide ? "u64" : "u32";
    Symbol target = read_target(reader);
    Register a = next_source(reader, wide), b = next_source(reader, wide);
    if (has_stem(opcode, "mad") || has_stem(opcode, "madc")) {
        const char *half = required(reader, opcode, CHOOSE(opcode, "lo", "hi")) ? "mul_hi" : "mul_lo";
        a = emit_lanes(reader, typed(reader, half, type), 0, a, b, 0);
        b = next_source(reader, wide);
    }
    Register carry = carry_in ? reader->carry : constant_register(reader, 0, false);
    Register result = emit_lanes(reader, typed(reader, subtract ? "difference" : "sum", bits), 0, a, b, carry);
    if (carry_out)
        emit_lanes(reader, typed(reader, subtract ? "borrow" : "carry", bits), reader->carry, a, b, carry);
    emit_move(reader, target, result, wide, false);
}

// set is setp with a number for its result: all ones, or the float 1.
static void decode_set(Reader *reader, Opcode *opcode) {
    const char *from = take_type(reader, opcode), *to = take_type(reader, opcode), *name = "setp";
    for (int i = 0; i < opcode->count; i++)
        name = typed(reader, name, opcode->modifiers[i]);
    opcode->count = 0;
    bool wide = type_bytes(from) == 8;
    Register result = read_result(reader, false), a = next_source(reader, wide), b = next_source(reader, wide);
    Register holds = emit_lanes(reader, typed(reader, name, from), 0, a, b, 0);
    Register yes = constant_register(reader, to[0] == 'f' ? BITS_OF_ONE : UINT32_MAX, false);
    emit_lanes(reader, "selp_u32", result, yes, constant_register(reader, 0, false), holds);
}

// A move may also join two halves, or part them.
static void decode_move(Reader *reader, Opcode *opcode) {
    bool parts = accept_token(reader, "{");
    if (!parts && (next_is(reader, "") || reader->next[1].text[0] != ',' || reader->next[2].text[0] != '{')) {
        decode_lanes(reader, opcode);
        return;
    }
    const char *type = take_type(reader, opcode);
    bool wide = type_bytes(type) == 8;
    Register first = read_result(reader, wide && !parts);
    expect_token(reader, ",");
    if (parts) {
        Register second = read_result(reader, false);
        expect_token(reader, "}");
        Register whole = next_source(reader, wide);
        emit_lanes(reader, typed(reader, "low", type), first, whole, 0, 0);
        emit_lanes(reader, typed(reader, "high", type), second, whole, 0, 0);
    } else {
        expect_token(reader, "{");
        Register low = read_source(reader, false), high = next_source(reader, false);
        expect_token(reader, "}");
        emit_lanes(reader, typed(reader, "pack", type), first, low, high, 0);
    }
}

static void decode_convert_to_bf16(Reader *reader, Opcode *opcode, bool is_pair) {
    require_ampere(reader, opcode);
    required(reader, opcode, CHOOSE(opcode, "rn"));
    required(reader, opcode, CHOOSE(opcode, "f32"));
    Register result = read_result(reader, false), first = next_source(reader, false);
    emit_lanes(reader, is_pair ? "cvt_bf16x2_f32" : "cvt_bf16_f32", result, first,
               is_pair ? next_source(reader, false) : 0, 0);
}

static void decode_convert(Reader *reader, Opcode *opcode) {
    int bf16_form = opcode->count > 1 && opcode->modifiers[1][0] == 'b' ? CHOOSE(opcode, "bf16", "bf16x2") : -1;
    if (bf16_form >= 0) {
        decode_convert_to_bf16(reader, opcode, bf16_form == 1);
        return;
    }
    static const char *const TO_WHOLE[] = {"rni", "rzi", "rmi", "rpi", NULL};
    const char *from = take_type(reader, opcode), *to = take_type(reader, opcode);
    int rounding = take_rounding(opcode), to_whole = choose(opcode, TO_WHOLE);
    bool flush = take(opcode, "ftz"), saturate = to[0] == 'f' && take(opcode, "sat"), wide = type_bytes(to) == 8;
    Symbol target = read_target(reader);
    Register value = next_source(reader, type_bytes(from) == 8);
    if (flush && strcmp(from, "f32") == 0)
        value = emit_lanes(reader, "flush_f32", 0, value, 0, 0);
    if (to_whole >= 0)
        value = emit_lanes(reader, typed(reader, TO_WHOLE[to_whole], from), 0, value, 0, 0);
    const char *name = typed(reader, typed(reader, "cvt", to), from);
    value = emit_lanes(reader, name, target.wide == wide ? (Register)target.value : 0, value, 0, 0);
    round_last(reader, rounding);
    if (flush && strcmp(to, "f32") == 0)
        emit_lanes(reader, "flush_f32", value, value, 0, 0);
    if (saturate)
        emit_lanes(reader, typed(reader, "saturate", to), value, value, 0, 0);
    if (target.wide != wide)
        emit_move(reader, target, value, wide, to[0] == 's');
}

// ---- Memory ----

static Space take_space(Opcode *opcode) {
    if (take(opcode, "shared::cta"))
        return SPACE_SHARED;
    return (Space)(1 + CHOOSE(opcode, "global", "const", "shared", "local", "param"));
}

// Every space has addresses of its own, so a generic address is the same number.
static void decode_convert_address(Reader *reader, Opcode *opcode) {
    take(opcode, "to");
    take_space(opcode);
    opcode->stem = "mov";
    decode_lanes(reader, opcode);
}

static Instruction start_access(const Reader *reader, Opcode *opcode, Action action) {
    const char *type = take_type(reader, opcode);
    if (action == DO_ATOMIC && type[0] == 'f')
        sim_fail("float atomic", "%s in kernel %s would make results depend on timing", opcode->text,
                 reader->kernel->name);
    Instruction access = {.action = action, .size = (uint8_t)type_bytes(type), .is_signed = type[0] == 's'};
    access.wide = access.size == 8;
    access.space = take_space(opcode);
    access.count = (uint8_t)(1 << (1 + CHOOSE(opcode, "v2", "v4")));
    access.relaxed = CHOOSE(opcode, "volatile", "relaxed", "acquire", "release", "acq_rel") >= 0 || action == DO_ATOMIC;
    access.non_coherent = take(opcode, "nc");
    CHOOSE(opcode, "cta", "gpu", "sys");
    CHOOSE(opcode, "ca", "cg", "cs", "lu", "cv", "wb", "wt");
    return access;
}

static void decode_load(Reader *reader, Opcode *opcode) {
    Instruction load = start_access(reader, opcode, DO_LOAD);
    Symbol targets[4] = {0};
    bool list = accept_token(reader, "{");
    for (int i = 0; i < load.count; i++) {
        targets[i] = read_target(reader);
        load.values[i] = targets[i].wide == load.wide ? (Register)targets[i].value : new_register(reader, load.wide);
        expect_token(reader, list && i == load.count - 1 ? "}" : ",");
    }
    if (list)
        expect_token(reader, ",");
    bool plain = load.count == 1 && (load.size >= 4 || !load.is_signed);
    if (!(load.space == SPACE_PARAM && plain && read_parameter(reader, load.size, &load.values[0]))) {
        read_address(reader, &load);
        emit(reader, load);
    }
    for (int i = 0; i < load.count; i++)
        if (load.values[i] != targets[i].value)
            emit_move(reader, targets[i], load.values[i], load.wide, load.is_signed);
}

static void decode_store(Reader *reader, Opcode *opcode) {
    Instruction store = start_access(reader, opcode, DO_STORE);
    read_address(reader, &store);
    expect_token(reader, ",");
    bool list = accept_token(reader, "{");
    for (int i = 0; i < store.count; i++)
        store.values[i] = i ? next_source(reader, store.wide) : read_source(reader, store.wide);
    if (list)
        expect_token(reader, "}");
    emit(reader, store);
}

static Atomic take_atomic(const Reader *reader, Opcode *opcode) {
    return required(reader, opcode,
                    CHOOSE(opcode, "add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"));
}

// atom, and red, which has no result.
static void decode_atomic(Reader *reader, Opcode *opcode) {
    Instruction atomic = start_access(reader, opcode, DO_ATOMIC);
    atomic.variant = (int)take_atomic(reader, opcode);
    if (has_stem(opcode, "atom")) {
        atomic.values[0] = read_result(reader, atomic.wide);
        expect_token(reader, ",");
    }
    read_address(reader, &atomic);
    atomic.sources[1] = next_source(reader, atomic.wide);
    if (atomic.variant == ATOMIC_CAS)
        atomic.sources[2] = next_source(reader, atomic.wide);
    emit(reader, atomic);
}

// Every access here is in order already. A fence does not excuse a race.
static void decode_fence(Reader *reader, Opcode *opcode) {
    CHOOSE(opcode, "sc", "acq_rel");
    required(reader, opcode, CHOOSE(opcode, "cta", "gl", "gpu", "sys"));
}

// cp.async, its commit and its waits.
static void decode_async_copy(Reader *reader, Opcode *opcode) {
    require_ampere(reader, opcode);
    required(reader, opcode, CHOOSE(opcode, "async"));
    bool awaits_all = take(opcode, "wait_all"), commits = awaits_all || take(opcode, "commit_group");
    if (commits)
        emit(reader, (Instruction){.action = DO_COMMIT_COPIES});
    if (awaits_all || take(opcode, "wait_group")) {
        emit(reader, (Instruction){.action = DO_AWAIT_COPIES, .offset = awaits_all ? 0 : (int64_t)take_number(reader)});
        return;
    }
    if (commits)
        return;
    bool bypasses_cache = required(reader, opcode, CHOOSE(opcode, "ca", "cg"));
    required(reader, opcode, CHOOSE(opcode, "shared", "shared::cta"));
    required(reader, opcode, CHOOSE(opcode, "global"));
    CHOOSE(opcode, "L2::64B", "L2::128B", "L2::256B");
    Instruction target = {0}, copy = {.action = DO_START_COPY, .space = SPACE_GLOBAL, .size = 4};
    read_address(reader, &target);
    copy.sources[COPY_TARGET] = emit_lanes(reader, "add_u64", 0, target.sources[0],
                                           constant_register(reader, (uint64_t)target.offset, true), 0);
    expect_token(reader, ",");
    read_address(reader, &copy);
    expect_token(reader, ",");
    uint64_t bytes = take_number(reader);
    if (bytes != 16 && (bypasses_cache || (bytes != 4 && bytes != 8)))
        reader_fail(reader, "cp.async cannot copy this many bytes");
    copy.sources[COPY_LENGTH] =
        next_is(reader, ",") ? next_source(reader, false) : constant_register(reader, bytes, false);
    copy.count = (uint8_t)(bytes / copy.size);
    for (int word = 0; word < copy.count; word++)
        copy.values[word] = new_register(reader, false);
    emit(reader, copy);
}

// ---- Matrices ----

// Takes modifiers that must all come next, in this order.
static void take_in_order(const Reader *reader, Opcode *opcode, const char *const *modifiers) {
    for (; *modifiers; modifiers++)
        if (!opcode->count || strcmp(opcode->modifiers[0], *modifiers) != 0 || !take(opcode, *modifiers))
            unknown(reader, opcode);
}

// {a, b, ...}
static void read_list(Reader *reader, Register (*read)(Reader *, bool), Register *registers, int count) {
    for (int i = 0; i < count; i++) {
        expect_token(reader, i ? "," : "{");
        registers[i] = read(reader, false);
    }
    expect_token(reader, "}");
}

static void decode_multiply_matrices(Reader *reader, Opcode *opcode) {
    require_ampere(reader, opcode);
    take_in_order(reader, opcode,
                  (const char *[]){"sync", "aligned", "m16n8k16", "row", "col", "f32", "bf16", "bf16", "f32", NULL});
    MatrixOperands *operands = NEW(reader->module_arena, MatrixOperands);
    Instruction multiply = {.action = DO_MULTIPLY_MATRICES, .matrices = operands};
    read_list(reader, read_result, multiply.values, COUNT_OF(multiply.values));
    expect_token(reader, ",");
    read_list(reader, read_source, operands->a, COUNT_OF(operands->a));
    expect_token(reader, ",");
    read_list(reader, read_source, operands->b, COUNT_OF(operands->b));
    expect_token(reader, ",");
    read_list(reader, read_source, operands->c, COUNT_OF(operands->c));
    emit(reader, multiply);
}

static void decode_load_matrices(Reader *reader, Opcode *opcode) {
    Instruction load = {.action = DO_LOAD_MATRICES, .space = SPACE_SHARED, .size = 4, .count = 4};
    load.variant = take(opcode, "trans");
    CHOOSE(opcode, "shared", "shared::cta");
    take_in_order(reader, opcode, (const char *[]){"sync", "aligned", "m8n8", "x4", "u16", NULL});
    read_list(reader, read_result, load.values, load.count);
    expect_token(reader, ",");
    read_address(reader, &load);
    emit(reader, load);
}

// ---- Warps and blocks ----

// shfl, vote, match and redux: a result, sources, and the members' mask.
static void decode_warp(Reader *reader, Opcode *opcode) {
    const char *type = take_type(reader, opcode);
    Instruction instruction = {.action = DO_WARP, .wide = type_bytes(type) == 8, .is_signed = type[0] == 's'};
    required(reader, opcode, CHOOSE(opcode, "sync"));
    bool is_shuffle = has_stem(opcode, "shfl");
    if (is_shuffle) {
        instruction.variant = WARP_UP + required(reader, opcode, CHOOSE(opcode, "up", "down", "bfly", "idx"));
    } else if (has_stem(opcode, "vote")) {
        instruction.variant = WARP_ALL + required(reader, opcode, CHOOSE(opcode, "all", "any", "uni", "ballot"));
    } else if (has_stem(opcode, "match")) {
        instruction.variant = WARP_MATCH + required(reader, opcode, CHOOSE(opcode, "any"));
    } else {
        instruction.variant = WARP_REDUCE;
        instruction.offset = take_atomic(reader, opcode);
    }
    instruction.values[0] = read_result(reader, false);
    if (accept_token(reader, "|"))
        instruction.values[1] = read_result(reader, false);
    for (int i = 0; i < (is_shuffle ? 3 : 1); i++)
        instruction.sources[i] = next_source(reader, instruction.wide);
    instruction.sources[WARP_MEMBERS] = next_source(reader, false);
    emit(reader, instruction);
}

static void decode_active_mask(Reader *reader, Opcode *opcode) {
    take_type(reader, opcode);
    emit(reader, (Instruction){.action = DO_ACTIVE_MASK, .values = {read_result(reader, false)}});
}

static void decode_barrier(Reader *reader, Opcode *opcode) {
    CHOOSE(opcode, "cta");
    CHOOSE(opcode, "aligned");
    if (take(opcode, "warp") && take(opcode, "sync")) {
        emit(reader, (Instruction){
                         .action = DO_WARP, .variant = WARP_SYNC, .sources[WARP_MEMBERS] = read_source(reader, false)});
        return;
    }
    Instruction barrier = {.action = DO_BARRIER};
    barrier.variant = required(reader, opcode, CHOOSE(opcode, "sync", "popc", "and", "or"));
    if (take(opcode, "red")) {
        take_type(reader, opcode);
        barrier.values[0] = read_result(reader, false);
        expect_token(reader, ",");
    }
    take_number(reader);
    if (barrier.values[0])
        barrier.sources[0] = next_source(reader, false);
    reader->kernel->has_barrier = true;
    emit(reader, barrier);
}

// ---- Control ----

static void decode_control(Reader *reader, Opcode *opcode) {
    take(opcode, "uni");
    if (has_stem(opcode, "bra"))
        emit_branch(reader, take_token(reader));
    else if (has_stem(opcode, "call"))
        inline_call(reader);
    else if (has_stem(opcode, "ret") && reader->body->function)
        emit_branch(reader, "");
    else
        emit(reader, (Instruction){.action = has_stem(opcode, "trap") ? DO_TRAP : DO_EXIT});
}

// A jump table becomes a chain of tests.
static void decode_table_branch(Reader *reader, Opcode *opcode) {
    take(opcode, "uni");
    required(reader, opcode, CHOOSE(opcode, "idx"));
    Register index = read_source(reader, false);
    expect_token(reader, ",");
    const Token *target = find_label(reader, take_token(reader))->targets;
    if (!target || reader->pattern.guard)
        reader_fail(reader, "expected an unguarded branch through a table declared above");
    for (uint64_t number = 0; number == 0 || target[-1].text[0] == ','; number++, target += 2) {
        reader->pattern.guard =
            emit_lanes(reader, "setp_eq_u32", 0, index, constant_register(reader, number, false), 0);
        emit_branch(reader, target->text);
        reader->pattern.guard = 0;
    }
    emit(reader, (Instruction){.action = DO_TRAP});
}

static const struct {
    const char *stem;
    void (*decode)(Reader *reader, Opcode *opcode);
} DECODERS[] = {
    {"add", decode_sum},
    {"addc", decode_sum},
    {"sub", decode_sum},
    {"subc", decode_sum},
    {"mad", decode_sum},
    {"madc", decode_sum},
    {"mov", decode_move},
    {"cvt", decode_convert},
    {"ld", decode_load},
    {"ldu", decode_load},
    {"st", decode_store},
    {"cvta", decode_convert_address},
    {"atom", decode_atomic},
    {"red", decode_atomic},
    {"membar", decode_fence},
    {"fence", decode_fence},
    {"shfl", decode_warp},
    {"vote", decode_warp},
    {"match", decode_warp},
    {"redux", decode_warp},
    {"bar", decode_barrier},
    {"barrier", decode_barrier},
    {"bra", decode_control},
    {"call", decode_control},
    {"ret", decode_control},
    {"exit", decode_control},
    {"trap", decode_control},
    {"activemask", decode_active_mask},
    {"brx", decode_table_branch},
    {"set", decode_set},
    {"cp", decode_async_copy},
    {"mma", decode_multiply_matrices},
    {"ldmatrix", decode_load_matrices},
};

void decode_instruction(Reader *reader) {
    reader->pattern = (Instruction){.line = reader->next->line};
    if (accept_token(reader, "@")) {
        reader->pattern.guard_negated = accept_token(reader, "!");
        reader->pattern.guard = read_source(reader, false);
    }
    Opcode opcode = {.text = take_token(reader)};
    split(reader, &opcode);
    void (*decode)(Reader *, Opcode *) = decode_lanes;
    for (int i = 0; i < COUNT_OF(DECODERS); i++)
        if (DECODERS[i].stem[0] == opcode.stem[0] && strcmp(DECODERS[i].stem, opcode.stem) == 0)
            decode = DECODERS[i].decode;
    decode(reader, &opcode);
    if (opcode.count)
        unknown(reader, &opcode);
}
