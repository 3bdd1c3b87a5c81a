#include "codegen/llvm/balance.h"

#include <math.h>
#include <stddef.h>

// Scaling a longer line down to 1 could flush its small elements to zero.
static const double LONGEST_LINE = 0x1p40;

// ---- The size of lines, one in each lane ----

typedef struct {
    Value squares, largest; // variables: the elements' squares added up, and their largest magnitude
} Measure;

static Measure begin_measure(Emitter *e) {
    LLVMTypeRef vector = value_type(e, TYPE_F32, PAIRED_LANES);
    return (Measure){zeroed_variable(e, vector), zeroed_variable(e, vector)};
}

static void take_in(Emitter *e, Measure measure, Value x) {
    variable_set(e, measure.squares, multiply_add(e, x, x, variable_get(e, measure.squares)));
    variable_set(e, measure.largest, higher(e, magnitude(e, x), variable_get(e, measure.largest)));
}

typedef struct {
    Value size, scale; // a power of two, and its inverse. A line of zeros has the size 0.
    Value is_zero, is_ordinary;
} Sizes;

static Value nearest_power_of_two(Emitter *e, Value x) {
    enum { EXPONENT_BITS = 0x7F800000 };
    Value raised = mul(e, x, constant_like(x, M_SQRT2));
    Value bits = LLVMBuildBitCast(e->builder, raised, value_type(e, TYPE_I32, lanes_of(x)), "");
    Value power = binary(e, LLVMAnd, bits, constant_like(bits, EXPONENT_BITS));
    return LLVMBuildBitCast(e->builder, power, LLVMTypeOf(x), "");
}

// The largest element stands in for the length where the squares underflow.
static Sizes choose_sizes(Emitter *e, Value squares, Value largest) {
    Value length = higher(e, largest, unary_intrinsic(e, "llvm.sqrt", squares));
    Value longest = constant_like(length, LONGEST_LINE), one = constant_like(length, 1);
    Sizes sizes = {.is_zero = compare_floats(e, LLVMRealOEQ, length, constant_like(length, 0)),
                   .is_ordinary = compare_floats(e, LLVMRealOLT, length, longest)};
    sizes.size = nearest_power_of_two(e, choose(e, sizes.is_ordinary, length, longest));
    sizes.scale = binary(e, LLVMFDiv, one, choose(e, sizes.is_zero, one, sizes.size));
    return sizes;
}

// `extra` is what the pairs will add to each line's sums. Those of a line that is too long, or not finite, start from
// NaN, so that none is trusted. Those of a line of zeros end up times 0, and start from `zeros_start` to be trusted.
static void store_notes(Emitter *e, Value notes, Sizes sizes, Value extra, double zeros_start) {
    Value starts = choose(e, sizes.is_zero, constant_like(extra, zeros_start), LLVMBuildFNeg(e->builder, extra, ""));
    starts = choose(e, sizes.is_ordinary, starts, constant_like(extra, NAN));
    store(e, member_at(e, notes, offsetof(CpuLineNotes, starts)), starts);
    store(e, member_at(e, notes, offsetof(CpuLineNotes, sizes)), sizes.size);
}

static Value whole_rounds(Emitter *e, Value depth) {
    return binary(e, LLVMAnd, depth, integer(e, -PAIRED_ROUND));
}

// ---- Columns, whose vectors hold one step of each ----

// The parameters of a CpuBalanceColumns.
enum { PANEL, PANEL_DEPTH, PANEL_NOTES };

enum { PAIRS_IN_ROUND = PAIRED_ROUND / 2 }; // each has variables of its own, so that none waits for another

static Value step_address(Emitter *e, int vectors, Value k, int further) {
    int64_t width = (int64_t)vectors * PAIRED_LANES;
    return floats_on(e, floats_on(e, parameter(e, PANEL), mul(e, k, integer(e, width))), integer(e, further * width));
}

static Value load_step(Emitter *e, Value address) {
    return load(e, value_type(e, TYPE_F32, PAIRED_LANES), address);
}

static Sizes measure_columns(Emitter *e, int vectors) {
    Measure parts[PAIRS_IN_ROUND];
    for (int i = 0; i < PAIRS_IN_ROUND; i++)
        parts[i] = begin_measure(e);
    Value depth = parameter(e, PANEL_DEPTH), whole = whole_rounds(e, depth);
    EMIT_FOR (e, k, integer(e, 0), whole, PAIRED_ROUND)
        for (int i = 0; i < PAIRED_ROUND; i++)
            take_in(e, parts[i % PAIRS_IN_ROUND], load_step(e, step_address(e, vectors, k.counter, i)));
    EMIT_FOR (e, k, whole, depth, 1)
        take_in(e, parts[0], load_step(e, step_address(e, vectors, k.counter, 0)));
    Value squares = variable_get(e, parts[0].squares), largest = variable_get(e, parts[0].largest);
    for (int i = 1; i < PAIRS_IN_ROUND; i++) {
        squares = add(e, squares, variable_get(e, parts[i].squares));
        largest = higher(e, largest, variable_get(e, parts[i].largest));
    }
    return choose_sizes(e, squares, largest);
}

static Value scale_step(Emitter *e, Value address, Value scale) {
    Value x = mul(e, load_step(e, address), scale);
    store(e, address, x);
    return x;
}

// Gives what the pairs will add to each column's sums. A round's terms cancel before they join the total.
static Value scale_columns(Emitter *e, int vectors, Value scale) {
    Value extra = zeroed_variable(e, LLVMTypeOf(scale));
    Value depth = parameter(e, PANEL_DEPTH), whole = whole_rounds(e, depth);
    EMIT_FOR (e, k, integer(e, 0), whole, PAIRED_ROUND) {
        Value terms = constant_like(scale, 0);
        for (int i = 0; i < PAIRED_ROUND; i += 2) {
            Value first = scale_step(e, step_address(e, vectors, k.counter, i), scale);
            Value second = scale_step(e, step_address(e, vectors, k.counter, i + 1), scale);
            terms = multiply_add(e, pair_subtracts(i) ? LLVMBuildFNeg(e->builder, first, "") : first, second, terms);
        }
        variable_set(e, extra, add(e, variable_get(e, extra), terms));
    }
    EMIT_FOR (e, k, whole, depth, 1)
        scale_step(e, step_address(e, vectors, k.counter, 0), scale);
    return variable_get(e, extra);
}

Value balance_columns_function(CpuModule *module, int vectors) {
    const char *name = arena_format(module->arena, "balance_columns%d", vectors * PAIRED_LANES);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pip"), *e = &emitter;
    Sizes sizes = measure_columns(e, vectors);
    double zeros_start = sqrt(LEAST_PAIRED_SUM * LEAST_IN_PAIRED_ROW); // too small to vouch for the rest of its row
    store_notes(e, parameter(e, PANEL_NOTES), sizes, scale_columns(e, vectors, sizes.scale), zeros_start);
    return function_end(e);
}

// ---- Rows, whose vectors hold a round of one ----

// The parameters of a CpuBalanceRows.
enum { ROWS_A, ROWS_ROW_OFFSETS, ROWS_DEPTH_OFFSETS, ROWS_DEPTH, ROWS_TO };

typedef struct {
    OperandFormat format;
    Value starts[PAIRED_TILE_ROWS];
    Value depth, whole;
} Rows;

// The last round may be short, and is filled up with zeros.
static Value load_round(Emitter *e, const Rows *rows, int r, Value k, bool is_short) {
    Value offset = load_element(e, e->i64, parameter(e, ROWS_DEPTH_OFFSETS), k);
    Value mask = is_short ? first_lanes(e, PAIRED_ROUND, sub(e, rows->depth, k)) : NULL;
    return load_operand(e, rows->format,
                        (Access){TYPE_F32, PAIRED_ROUND, rows->starts[r], offset, integer(e, 1), mask});
}

typedef Value Combine(Emitter *e, Value a, Value b);

// Lane r of the result combines all the lanes of vector r. Each round halves the vectors, and the lanes that each
// fills.
static Value fold_rows(Emitter *e, const Value *variables, Combine *combine) {
    Value left[PAIRED_LANES];
    for (int r = 0; r < PAIRED_LANES; r++)
        left[r] = variable_get(e, variables[r < PAIRED_TILE_ROWS ? r : 0]);
    for (int count = PAIRED_LANES / 2, span = 1; count > 0; count /= 2, span *= 2) {
        int own[PAIRED_LANES], other[PAIRED_LANES];
        for (int lane = 0; lane < PAIRED_LANES; lane++) {
            own[lane] = lane & span ? PAIRED_LANES + lane : lane;
            other[lane] = own[lane] ^ span;
        }
        for (int i = 0; i < count; i++) {
            Value even = left[2L * i], odd = left[2L * i + 1];
            left[i] = combine(e, shuffle(e, even, odd, own, PAIRED_LANES), shuffle(e, even, odd, other, PAIRED_LANES));
        }
    }
    return left[0];
}

static Sizes measure_rows(Emitter *e, const Rows *rows) {
    Value squares[PAIRED_TILE_ROWS], largest[PAIRED_TILE_ROWS];
    for (int r = 0; r < PAIRED_TILE_ROWS; r++) {
        Measure measure = begin_measure(e);
        squares[r] = measure.squares;
        largest[r] = measure.largest;
    }
    EMIT_FOR (e, k, integer(e, 0), rows->whole, PAIRED_ROUND)
        for (int r = 0; r < PAIRED_TILE_ROWS; r++)
            take_in(e, (Measure){squares[r], largest[r]}, load_round(e, rows, r, k.counter, false));
    EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, rows->whole, rows->depth), false)
        for (int r = 0; r < PAIRED_TILE_ROWS; r++)
            take_in(e, (Measure){squares[r], largest[r]}, load_round(e, rows, r, rows->whole, true));
    return choose_sizes(e, fold_rows(e, squares, add), fold_rows(e, largest, higher));
}

static void store_round(Emitter *e, int r, Value k, Value x) {
    Value rounds = member_at(e, parameter(e, ROWS_TO), offsetof(CpuBalancedRows, rounds));
    Value round = floats_on(e, rounds, mul(e, k, integer(e, PAIRED_TILE_ROWS)));
    store(e, floats_on(e, round, integer(e, (int64_t)r * PAIRED_ROUND)), x);
}

// Lane i of the result is lane i ^ distance.
static Value swap_lanes(Emitter *e, Value x, int distance) {
    int picks[PAIRED_LANES];
    for (int lane = 0; lane < PAIRED_LANES; lane++)
        picks[lane] = lane ^ distance;
    return shuffle(e, x, NULL, picks, PAIRED_LANES);
}

// Both lanes of a pair sum its products, so each counts for half.
static Value pair_weights(Emitter *e) {
    Value weights[PAIRED_ROUND];
    for (int step = 0; step < PAIRED_ROUND; step++)
        weights[step] = constant_of(e->f32, pair_subtracts(step - step % 2) ? -0.5 : 0.5);
    return LLVMConstVector(weights, PAIRED_ROUND);
}

// Gives what the pairs will add to each row's sums.
static Value scale_rows(Emitter *e, const Rows *rows, Value scale) {
    Value scales[PAIRED_TILE_ROWS], extra[PAIRED_TILE_ROWS];
    for (int r = 0; r < PAIRED_TILE_ROWS; r++) {
        scales[r] = splat(e, LLVMBuildExtractElement(e->builder, scale, integer(e, r), ""), PAIRED_ROUND);
        extra[r] = zeroed_variable(e, LLVMTypeOf(scale));
    }
    EMIT_FOR (e, k, integer(e, 0), rows->whole, PAIRED_ROUND)
        for (int r = 0; r < PAIRED_TILE_ROWS; r++) {
            Value x = mul(e, load_round(e, rows, r, k.counter, false), scales[r]);
            store_round(e, r, k.counter, x);
            variable_set(e, extra[r], multiply_add(e, x, swap_lanes(e, x, 1), variable_get(e, extra[r])));
        }
    EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, rows->whole, rows->depth), false)
        for (int r = 0; r < PAIRED_TILE_ROWS; r++)
            store_round(e, r, rows->whole, mul(e, load_round(e, rows, r, rows->whole, true), scales[r]));
    for (int r = 0; r < PAIRED_TILE_ROWS; r++)
        variable_set(e, extra[r], mul(e, variable_get(e, extra[r]), pair_weights(e)));
    return fold_rows(e, extra, add);
}

Value balance_rows_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "balance_rows%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pppip"), *e = &emitter;
    Rows rows = {format, .depth = parameter(e, ROWS_DEPTH), .whole = whole_rounds(e, parameter(e, ROWS_DEPTH))};
    for (int r = 0; r < PAIRED_TILE_ROWS; r++)
        rows.starts[r] = operand_address(e, format, parameter(e, ROWS_A),
                                         load_element(e, e->i64, parameter(e, ROWS_ROW_OFFSETS), integer(e, r)));
    Sizes sizes = measure_rows(e, &rows);
    Value notes = member_at(e, parameter(e, ROWS_TO), offsetof(CpuBalancedRows, notes));
    store_notes(e, notes, sizes, scale_rows(e, &rows, sizes.scale), 1);
    return function_end(e);
}
