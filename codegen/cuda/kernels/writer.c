#include "codegen/cuda/kernels/writer.h"

#include "common/macros.h"
#include "ir/op_cases.h"
#include "support/diagnostic.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Statements ----

Writer writer_create(const Call *call, DlcGrid *grid) {
    return (Writer){
        .call = call,
        .grid = grid,
        .depth = 1,
        .lane_count = LANE_COUNT,
        .arena = call->arena,
        .text = {.arena = call->arena},
        .defined_at = NEW_ARRAY(call->arena, int, call->kernel->instrs.count),
        .ranges = find_ranges(call->arena, call->kernel),
    };
}

__attribute__((format(printf, 3, 0))) static void write_line(Writer *writer, const char *ending, const char *format,
                                                             va_list arguments) {
    char *content = NULL;
    ENSURE(vasprintf(&content, format, arguments) >= 0);
    text_printf(&writer->text, "%*s%s%s\n", 4 * writer->depth, "", content, ending);
    free(content);
}

void line(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(writer, "", format, arguments);
    va_end(arguments);
}

void open_scope(Writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(writer, " {", format, arguments);
    va_end(arguments);
    writer->depth++;
}

static void leave_scope(Writer *writer) {
    for (int id = 0; id < writer->call->kernel->instrs.count; id++)
        if (writer->defined_at[id] == writer->depth)
            writer->defined_at[id] = 0;
    writer->depth--;
}

void close_scope(Writer *writer) {
    leave_scope(writer);
    line(writer, "}");
}

void close_definition(Writer *writer) {
    leave_scope(writer);
    line(writer, "};");
}

void set_lane_count(Writer *writer, int count) {
    if (count != writer->lane_count)
        line(writer, "constexpr int LANE_COUNT = %d;", count);
    writer->lane_count = count;
}

void begin_stage(Writer *writer, int stage, int lane_loop) {
    writer->stage = stage;
    writer->lanes = find_lanes(writer->call, lane_loop, writer->lane_count);
}

// ---- Sizes and counters ----

static const char *formula_text(const Writer *writer, const Poly *sum, int64_t divisor) {
    Text terms = {.arena = writer->arena};
    for (int i = 0; i < poly_term_count(sum); i++)
        text_printf(&terms, "%s%s", i ? " + " : "", size_text(writer, poly_term(sum, i)));
    return arena_format(writer->arena, "op_floordiv(i64(%s), i64(%" PRId64 "))", text_string(&terms), divisor);
}

// The name of the parameter that has this symbol's value. The last parameters are kept for declared sizes, from which
// the kernel works out any symbols that find no room.
static const char *symbol_text(const Writer *writer, Dim symbol) {
    DlcGrid *grid = writer->grid;
    int64_t variable = dim_describe(symbol).variable;
    int at = 0;
    while (at < grid->size_count && grid->size_variables[at] != variable)
        at++;
    if (at == grid->size_count) {
        Poly sum;
        int64_t divisor = dim_factor_formula(symbol, &sum);
        if (divisor && at >= DLC_GRID_MAX_SIZES - DLC_MAX_DECLARED_SIZES)
            return formula_text(writer, &sum, divisor);
        ENSURE(at < DLC_GRID_MAX_SIZES);
        grid->size_variables[grid->size_count++] = variable;
    }
    return arena_format(writer->arena, "size%d", at);
}

const char *size_text(const Writer *writer, Dim size) {
    Text product = {.arena = writer->arena};
    if (dim_is_static(size) || dim_multiple(size) != 1)
        text_printf(&product, "%" PRId64 "ll", dim_multiple(size));
    for (int power = 0; power < dim_batch_power(size); power++)
        text_printf(&product, "%srows", product.length ? " * " : "");
    for (int i = 0; i < dim_factor_count(size); i++)
        text_printf(&product, "%s%s", product.length ? " * " : "", symbol_text(writer, dim_factor(size, i)));
    const char *text = text_string(&product);
    return strchr(text, ' ') ? arena_format(writer->arena, "(%s)", text) : text;
}

const char *stored_type(Type type) {
    return type_name(type == TYPE_BOOL ? TYPE_U8 : type);
}

// As an f32 has them.
static const char *non_finite_bits(double number) {
    if (isnan(number))
        return "0x7FC00000u";
    return number > 0 ? "0x7F800000u" : "0xFF800000u";
}

const char *constant_text(const Writer *writer, Type type, double number) {
    if (type_is_narrow(type)) {
        uint16_t bits = 0;
        dlc_store(type, &bits, 0, number);
        return arena_format(writer->arena, "%s::from_bits(%#x)", type_name(type), bits);
    }
    if (type == TYPE_F32)
        number = (float)number;
    if (type_is_float(type) && !isfinite(number))
        return arena_format(writer->arena, "%s(__uint_as_float(%s))", type_name(type), non_finite_bits(number));
    if (type_is_float(type))
        return arena_format(writer->arena, type == TYPE_F32 ? "%.8ef" : "%.16e", number);
    if (fabs(number) >= 0x1p63)
        return number > 0 ? "0x7FFFFFFFFFFFFFFFll" : "(~0x7FFFFFFFFFFFFFFFll)";
    return arena_format(writer->arena, "%s(%" PRId64 ")", type_name(type), (int64_t)number);
}

static Dim counted_points(const Writer *writer, LoopSet loops) {
    Dim points = kernel_points(writer->call->kernel, loops);
    bool has_lanes = writer->lanes.loop != NO_LOOP && HAS_BIT(loops, writer->lanes.loop);
    return has_lanes ? dim_div(points, dim_of(writer->lane_count)) : points;
}

static bool fits_32_bits(Dim size) {
    return !dim_has_rows(size) && dim_at(size, 1) <= INT32_MAX;
}

void write_counters(Writer *writer, LoopSet loops, const char *point) {
    if (!loops)
        return;
    int last = innermost(loops);
    if (loops == BIT(last)) {
        const char *scale =
            last == writer->lanes.loop ? arena_format(writer->arena, "%dll * ", writer->lane_count) : "";
        line(writer, "const i64 i%d = %s%s;", last, scale, point);
        return;
    }
    // One wide division sets apart as many inner loops as narrow ones can then handle.
    bool is_narrow = fits_32_bits(counted_points(writer, loops));
    LoopSet inner = BIT(last);
    while (!is_narrow && fits_32_bits(counted_points(writer, inner | BIT(innermost(loops & ~inner)))))
        inner |= BIT(innermost(loops & ~inner));
    const char *type = is_narrow ? "u32" : "u64", *size = size_text(writer, counted_points(writer, inner));
    int name = __builtin_ctz(inner);
    line(writer, "const %s outside%d = (%s)%s / (%s)%s;", type, name, type, point, type, size);
    const char *rest = arena_format(writer->arena, "((%s)%s - outside%d * (%s)%s)", type, point, name, type, size);
    write_counters(writer, inner, rest);
    write_counters(writer, loops & ~inner, arena_format(writer->arena, "outside%d", name));
}

// ---- Values ----

static const char *value_at(Writer *writer, const Instr *instr, const char *lane);

static const char *index_at(Writer *writer, const Index *index, const char *lane) {
    Text text = {.arena = writer->arena};
    for (int i = 0; i < index->term_count; i++) {
        const Term *term = &index->terms[i];
        const char *atom = value_at(writer, term->atom, lane);
        text_printf(&text, "%s%s%s", i ? " + " : "", term->atom->type == TYPE_I64 ? "" : "(i64)", atom);
        if (!dim_is(term->coefficient, 1))
            text_printf(&text, " * %s", size_text(writer, term->coefficient));
    }
    for (int i = poly_term_count(&index->constant) - 1; i >= 0; i--)
        text_printf(&text, "%s%s", text.length ? " + " : "", size_text(writer, poly_term(&index->constant, i)));
    return text.length ? text_string(&text) : "0ll";
}

const char *index_text(Writer *writer, const Index *index) {
    return index_at(writer, index, "lane");
}

static const char *source_text(const Writer *writer, const Instr *load) {
    if (!writer->has_pointer_table)
        return arena_format(writer->arena, "a%d", load->argument);
    return arena_format(writer->arena, "((const %s *)pointers[%d])", stored_type(load->type), load->argument);
}

static const char *divide_text(Writer *writer, const Instr *instr, const char *lane) {
    const char *index = index_at(writer, &instr->index, lane), *divisor = size_text(writer, instr->divisor);
    Range range = index_range(writer->ranges, &instr->index);
    if (range.low < 0)
        return arena_format(writer->arena, "divide_down(%s, %s)", index, divisor);
    const char *type = range.high <= INT32_MAX && fits_32_bits(instr->divisor) ? "u32" : "u64";
    return arena_format(writer->arena, "(%s)(%s) / (%s)%s", type, index, type, divisor);
}

static bool has_quick_form(const Instr *instr) {
    Op op = instr->op;
    return instr->type == TYPE_F32 && (op == OP_EXP || op == OP_SIGMOID || op == OP_TANH || op == OP_ERF);
}

static const char *scalar_text(Writer *writer, const Instr *instr, const char *lane) {
    Text text = {.arena = writer->arena};
    bool truncates = type_is_float(instr->operands[0]->type) && !type_is_float(instr->type) && instr->type != TYPE_BOOL;
    if (instr->op == OP_CAST)
        text_printf(&text, "%s%s(", truncates ? "truncate_" : "", type_name(instr->type));
    else
        text_printf(&text, "%s_%s(", writer->call->quick_maths && has_quick_form(instr) ? "quick" : "op",
                    op_name(instr->op));
    for (int i = 0; i < COUNT_OF(instr->operands) && instr->operands[i]; i++)
        text_printf(&text, "%s%s", i ? ", " : "", value_at(writer, instr->operands[i], lane));
    text_printf(&text, ")");
    return text_string(&text);
}

static const char *expression_text(Writer *writer, const Instr *instr, const char *lane) {
    const char *guard = instr->guard ? value_at(writer, instr->guard, lane) : "true";
    switch (instr->kind) {
    case INSTR_INDEX: return index_at(writer, &instr->index, lane);
    case INSTR_DIVIDE: return divide_text(writer, instr, lane);
    case INSTR_SCALAR: return scalar_text(writer, instr, lane);
    case INSTR_LOAD: {
        const char *load =
            arena_format(writer->arena, "%s[%s]", source_text(writer, instr), index_at(writer, &instr->index, lane));
        const char *zero = type_is_narrow(instr->type) ? constant_text(writer, instr->type, 0) : "0";
        return instr->guard ? arena_format(writer->arena, "%s ? %s : %s", guard, load, zero) : load;
    }
    case INSTR_CHECK: {
        const char *x = value_at(writer, instr->operands[0], lane), *ok = value_at(writer, instr->operands[1], lane);
        return arena_format(writer->arena, "check(%s, %s, %s, (Fault *)a%d, %d)", x, ok, guard, instr->argument,
                            instr->site);
    }
    default: INTERNAL_ERROR("instruction %d has no value on a GPU", instr->id);
    }
}

void define_value(Writer *writer, const Instr *instr, const char *expression) {
    if (writer->lanes.spreads[instr->id] == SPREAD_UNIFORM)
        line(writer, "const %s v%d = %s;", type_name(instr->type), instr->id, expression);
    else
        line(writer, "%s v%d[%d]; LANES v%d[lane] = %s;", type_name(instr->type), instr->id, writer->lane_count,
             instr->id, expression);
    writer->defined_at[instr->id] = writer->depth;
}

// One instruction rounds two lanes.
static void write_rounded_lanes(Writer *writer, const Instr *cast) {
    const char *value = value_at(writer, cast->operands[0], "lane");
    line(writer, "%s v%d[%d]; { f32 wide[%d]; LANES wide[lane] = %s; round_lanes(v%d, wide); }", type_name(cast->type),
         cast->id, writer->lane_count, writer->lane_count, value, cast->id);
    writer->defined_at[cast->id] = writer->depth;
}

static void write_value(Writer *writer, const Instr *instr) {
    bool rounds = instr->kind == INSTR_SCALAR && instr->op == OP_CAST && type_is_narrow(instr->type);
    if (rounds && writer->lanes.spreads[instr->id] != SPREAD_UNIFORM) {
        write_rounded_lanes(writer, instr);
        return;
    }
    if (instr->kind == INSTR_LOAD && is_packed(&writer->lanes, instr)) {
        const char *index = index_at(writer, &instr->index, "0");
        const char *guard = instr->guard ? value_at(writer, instr->guard, "0") : NULL;
        line(writer, "%s v%d[%d]; load_lanes(v%d, &%s[%s]%s%s);", type_name(instr->type), instr->id, writer->lane_count,
             instr->id, source_text(writer, instr), index, guard ? ", " : "", guard ? guard : "");
        writer->defined_at[instr->id] = writer->depth;
        return;
    }
    const char *lane = writer->lanes.spreads[instr->id] == SPREAD_UNIFORM ? "0" : "lane";
    define_value(writer, instr, expression_text(writer, instr, lane));
}

static const char *held_at(const Writer *writer, const Instr *instr, const char *lane) {
    bool by_step = instr->kind == INSTR_KEEP && writer->call->kernel->stages.items[instr->stage].loops;
    const char *text = arena_format(writer->arena, "v%d%s", instr->id, by_step ? "[step]" : "");
    return held_by_lane(&writer->lanes, instr) ? arena_format(writer->arena, "%s[%s]", text, lane) : text;
}

const char *held_text(const Writer *writer, const Instr *instr) {
    return held_at(writer, instr, "lane");
}

static bool finds_position(const Instr *effect) {
    return effect->kind == INSTR_REDUCE && op_finds_position(effect->op);
}

static const char *value_at(Writer *writer, const Instr *instr, const char *lane) {
    if (instr->kind == INSTR_CONSTANT)
        return constant_text(writer, instr->type, instr->number);
    if (instr->kind == INSTR_LOOP && instr->loop == writer->lanes.loop)
        return arena_format(writer->arena, "(i%d + %s)", instr->loop, lane);
    if (instr->kind == INSTR_LOOP)
        return arena_format(writer->arena, "i%d", instr->loop);
    if (instr->kind == INSTR_KEEP && instr->stage == writer->stage)
        return value_at(writer, instr->operands[0], lane);
    if (finds_position(instr))
        return arena_format(writer->arena, "%s(%s.position)", type_name(instr->type), held_at(writer, instr, lane));
    if (instr->kind == INSTR_REDUCE || instr->kind == INSTR_KEEP || instr->kind == INSTR_SCAN)
        return held_at(writer, instr, lane);
    if (!writer->defined_at[instr->id])
        write_value(writer, instr);
    if (writer->lanes.spreads[instr->id] == SPREAD_UNIFORM)
        return arena_format(writer->arena, "v%d", instr->id);
    return arena_format(writer->arena, "v%d[%s]", instr->id, lane);
}

const char *value_text(Writer *writer, const Instr *instr) {
    return value_at(writer, instr, "lane");
}

// ---- Effects ----

const char *combiner_name(const Instr *effect) {
    switch (effect->op) {
    case OP_SUM: return "op_add";
    case OP_MAX: return "op_maximum";
    case OP_MIN: return "op_minimum";
    case OP_ARGMAX: return "op_argmax";
    case OP_ARGMIN: return "op_argmin";
#define OP(...) CASE_UNLESS_CLASS(REDUCTION, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    ENSURE(is_combining_store(effect));
    return effect->op == OP_ADD ? "op_add" : "op_maximum";
}

const char *combined_type(const Writer *writer, const Instr *effect) {
    const char *type = type_name(effect->operands[0]->type);
    return finds_position(effect) ? arena_format(writer->arena, "Best<%s>", type) : type;
}

static const char *condition_text(Writer *writer, const Instr *store, const char *lane) {
    return store->guard ? arena_format(writer->arena, "if (%s) ", value_at(writer, store->guard, lane)) : "";
}

static const char *store_statement(Writer *writer, const Instr *store, const char *value) {
    Arena *arena = writer->arena;
    if (is_packed(&writer->lanes, store)) {
        const char *type = stored_type(store->operands[0]->type), *index = index_at(writer, &store->index, "0");
        return arena_format(arena,
                            "%s{ Packed<%s, LANE_COUNT> out; LANES out.at[lane] = %s; store_lanes(&a%d[%s], out); }",
                            condition_text(writer, store, "0"), type, value, store->argument, index);
    }
    const char *target = arena_format(arena, "a%d[%s]", store->argument, index_text(writer, &store->index));
    if (is_combining_store(store))
        value =
            arena_format(arena, "%s(%s(%s), %s)", combiner_name(store), combined_type(writer, store), target, value);
    return arena_format(arena, "%s%s%s = %s;", writer->lanes.loop == NO_LOOP ? "" : "LANES ",
                        condition_text(writer, store, "lane"), target, value);
}

static const char *effect_statement(Writer *writer, const Instr *effect) {
    const char *value = value_text(writer, effect->operands[0]);
    if (effect->kind == INSTR_STORE)
        return store_statement(writer, effect, value);
    const char *held = held_text(writer, effect);
    if (finds_position(effect))
        value = arena_format(writer->arena, "%s{%s, (i32)%s}", combined_type(writer, effect), value,
                             value_text(writer, effect->operands[1]));
    if (effect->kind == INSTR_REDUCE)
        value = arena_format(writer->arena, "%s(%s, %s)", combiner_name(effect), held, value);
    return arena_format(writer->arena, "%s%s = %s;", writer->lanes.loop == NO_LOOP ? "" : "LANES ", held, value);
}

void write_effects(Writer *writer, Instr *const *effects, int count) {
    const char **statements = NEW_ARRAY(writer->arena, const char *, count);
    for (int i = 0; i < count; i++)
        statements[i] = effect_statement(writer, effects[i]);
    for (int i = 0; i < count; i++)
        line(writer, "%s", statements[i]);
}
