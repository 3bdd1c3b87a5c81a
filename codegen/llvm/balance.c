#include "codegen/llvm/balance.h"

#include "codegen/llvm/maths.h"

#include <float.h>
#include <math.h>

// Scaling a longer line down to 1 could flush its small elements to zero.
static const double LONGEST_LINE = 0x1p40;

// Below this, some of a line's squares may have underflowed.
static const double LEAST_SQUARES = 0x1p-100;

// Of the depth. The square of a line's excess is half of the depth for normal elements, a quarter after a ReLU, and 0
// for a single peak. With a higher share, real models would have more of their sums computed again.
static const double EVEN_SHARE = 0.3;

// ---- The size of lines, one in each lane ----

typedef struct {
    Value squares, magnitudes; // variables, with those of the elements added up
} Measure;

static Measure begin_measure(Emitter *e, int lanes) {
    LLVMTypeRef vector = value_type(e, TYPE_F32, lanes);
    return (Measure){zeroed_variable(e, vector), zeroed_variable(e, vector)};
}

static void take_in(Emitter *e, Measure measure, Value x) {
    variable_set(e, measure.squares, multiply_add(e, x, x, variable_get(e, measure.squares)));
    variable_set(e, measure.magnitudes, add(e, magnitude(e, x), variable_get(e, measure.magnitudes)));
}

typedef struct {
    Value size, scale; // a power of two, and its inverse. A line of zeros has the size 0.
    Value floor;
    Value is_zero, is_ordinary;
} Sizes;

static Value nearest_power_of_two(Emitter *e, Value x) {
    enum { EXPONENT_BITS = 0x7F800000 };
    Value raised = mul(e, x, constant_like(x, M_SQRT2));
    Value bits = LLVMBuildBitCast(e->builder, raised, value_type(e, TYPE_I32, lanes_of(x)), "");
    Value power = binary(e, LLVMAnd, bits, constant_like(bits, EXPONENT_BITS));
    return LLVMBuildBitCast(e->builder, power, LLVMTypeOf(x), "");
}

// `excess` is by how much a balanced line's magnitudes pass its length. Each halving of its square below EVEN_SHARE
// raises the floor 16 times.
static Value floor_of(Emitter *e, Value excess, Value depth) {
    Value even = mul(e, constant_of(e->f32, EVEN_SHARE), emit_cast(e, depth, TYPE_I64, TYPE_F32));
    Value ratio = binary(e, LLVMFDiv, splat(e, even, lanes_of(excess)), mul(e, excess, excess));
    Value least = constant_like(excess, LEAST_PAIRED_SUM), most = constant_like(excess, LEAST_PEAKED_SUM);
    Value square = mul(e, ratio, ratio), floor = higher(e, mul(e, mul(e, square, square), least), least);
    return choose(e, compare_floats(e, LLVMRealOLT, floor, most), floor, most);
}

// A line's magnitudes add up to between 1 and 17 times its length, for which they stand in if the squares underflow.
static Sizes choose_sizes(Emitter *e, Value squares, Value magnitudes, Value depth) {
    Value is_tiny = compare_floats(e, LLVMRealOLT, squares, constant_like(squares, LEAST_SQUARES));
    Value guess = higher(e, mul(e, magnitudes, constant_like(squares, 0.25)), constant_like(squares, FLT_MIN));
    Value length = choose(e, is_tiny, guess, unary_intrinsic(e, "llvm.sqrt", squares));
    Value longest = constant_like(length, LONGEST_LINE), zero = constant_like(length, 0);
    Sizes sizes = {.is_zero = compare_floats(e, LLVMRealOEQ, magnitudes, zero),
                   .is_ordinary = compare_floats(e, LLVMRealOLT, length, longest)};
    Value size = nearest_power_of_two(e, choose(e, sizes.is_ordinary, length, longest));
    sizes.size = choose(e, sizes.is_zero, zero, size);
    sizes.scale = binary(e, LLVMFDiv, constant_like(size, 1), size);
    sizes.floor = floor_of(e, mul(e, sub(e, magnitudes, length), sizes.scale), depth);
    return sizes;
}

// `extra` is what the pairs will add to each line's sums. Those of a line that is too long, or not finite, start from
// NaN, so that none is trusted. Those of a line of zeros end up times 0, and start from `zeros_start` to be trusted.
static void store_notes(Emitter *e, Value notes, Sizes sizes, Value extra, double zeros_start) {
    Value starts = choose(e, sizes.is_zero, constant_like(extra, zeros_start), LLVMBuildFNeg(e->builder, extra, ""));
    starts = choose(e, sizes.is_ordinary, starts, constant_like(extra, NAN));
    store(e, element_address(e, LLVMTypeOf(extra), notes, integer(e, NOTE_STARTS)), starts);
    store(e, element_address(e, LLVMTypeOf(extra), notes, integer(e, NOTE_SIZES)), sizes.size);
    Value floors = choose(e, sizes.is_zero, constant_like(extra, 0), sizes.floor);
    store(e, element_address(e, LLVMTypeOf(extra), notes, integer(e, NOTE_FLOORS)), floors);
}

static Value whole_rounds(Emitter *e, Value depth) {
    return binary(e, LLVMAnd, depth, integer(e, -PAIRED_ROUND));
}

// ---- Columns, whose vectors hold one step of each ----

// The parameters of a CpuBalanceColumns.
enum { PANEL, PANEL_DEPTH, PANEL_NOTES };

enum { PAIRS_IN_ROUND = PAIRED_ROUND / 2 }; // each has variables of its own, so that none waits for another

// One vector of a panel's columns.
typedef struct {
    Value start;
    int64_t panel_width;
} Columns;

static Value step_address(Emitter *e, Columns columns, Value k, int further) {
    Value step = floats_on(e, columns.start, mul(e, k, integer(e, columns.panel_width)));
    return floats_on(e, step, integer(e, further * columns.panel_width));
}

static Value load_step(Emitter *e, Value address) {
    return load(e, value_type(e, TYPE_F32, e->module->target.lanes), address);
}

static Sizes measure_columns(Emitter *e, Columns columns) {
    Measure parts[PAIRS_IN_ROUND];
    for (int i = 0; i < PAIRS_IN_ROUND; i++)
        parts[i] = begin_measure(e, e->module->target.lanes);
    Value depth = parameter(e, PANEL_DEPTH), whole = whole_rounds(e, depth);
    EMIT_FOR (e, k, integer(e, 0), whole, PAIRED_ROUND)
        for (int i = 0; i < PAIRED_ROUND; i++)
            take_in(e, parts[i % PAIRS_IN_ROUND], load_step(e, step_address(e, columns, k.counter, i)));
    EMIT_FOR (e, k, whole, depth, 1)
        take_in(e, parts[0], load_step(e, step_address(e, columns, k.counter, 0)));
    Value squares = variable_get(e, parts[0].squares), magnitudes = variable_get(e, parts[0].magnitudes);
    for (int i = 1; i < PAIRS_IN_ROUND; i++) {
        squares = add(e, squares, variable_get(e, parts[i].squares));
        magnitudes = add(e, magnitudes, variable_get(e, parts[i].magnitudes));
    }
    return choose_sizes(e, squares, magnitudes, depth);
}

static Value scale_step(Emitter *e, Value address, Value scale) {
    Value x = mul(e, load_step(e, address), scale);
    store(e, address, x);
    return x;
}

// Gives what the pairs will add to each column's sums. A round's terms cancel before they join the total.
static Value scale_columns(Emitter *e, Columns columns, Value scale) {
    Value extra = zeroed_variable(e, LLVMTypeOf(scale));
    Value depth = parameter(e, PANEL_DEPTH), whole = whole_rounds(e, depth);
    EMIT_FOR (e, k, integer(e, 0), whole, PAIRED_ROUND) {
        Value terms = constant_like(scale, 0);
        for (int i = 0; i < PAIRED_ROUND; i += 2) {
            Value first = scale_step(e, step_address(e, columns, k.counter, i), scale);
            Value second = scale_step(e, step_address(e, columns, k.counter, i + 1), scale);
            terms = multiply_add(e, pair_subtracts(i) ? LLVMBuildFNeg(e->builder, first, "") : first, second, terms);
        }
        variable_set(e, extra, add(e, variable_get(e, extra), terms));
    }
    EMIT_FOR (e, k, whole, depth, 1)
        scale_step(e, step_address(e, columns, k.counter, 0), scale);
    return variable_get(e, extra);
}

Value balance_columns_function(CpuModule *module, int vectors) {
    const char *name = arena_format(module->arena, "balance_columns%d", vectors * module->target.lanes);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pip"), *e = &emitter;
    double zeros_start = sqrt(LEAST_PAIRED_SUM * LEAST_IN_PAIRED_ROW); // too small to vouch for the rest of its row
    int64_t lanes = module->target.lanes;
    EMIT_FOR (e, first, integer(e, 0), integer(e, paired_vectors(vectors) * lanes), lanes) {
        Columns columns = {floats_on(e, parameter(e, PANEL), first.counter), vectors * lanes};
        Value notes = floats_on(e, parameter(e, PANEL_NOTES), mul(e, first.counter, integer(e, PAIRED_NOTES)));
        Sizes sizes = measure_columns(e, columns);
        store_notes(e, notes, sizes, scale_columns(e, columns, sizes.scale), zeros_start);
    }
    return function_end(e);
}

// ---- Rows, whose vectors hold a round of one ----

// The parameters of a CpuBalanceRows.
enum { ROWS_A, ROWS_ROW_OFFSETS, ROWS_DEPTH_OFFSETS, ROWS_DEPTH, ROWS_TO };

typedef struct {
    OperandFormat format;
    Value starts[PAIRED_MOST_TILE_ROWS];
    Value depth, whole;
} Rows;

// The last round may be short, and is filled up with zeros.
static Value load_round(Emitter *e, const Rows *rows, int r, Value k, bool is_short) {
    Value offset = load_element(e, e->i64, parameter(e, ROWS_DEPTH_OFFSETS), k);
    Value mask = is_short ? first_lanes(e, PAIRED_ROUND, sub(e, rows->depth, k)) : NULL;
    return load_operand(e, rows->format,
                        (Access){TYPE_F32, PAIRED_ROUND, rows->starts[r], offset, integer(e, 1), mask});
}

// Lane r of the result adds up all the lanes of vector r. Each round halves the vectors, and the lanes that each
// fills.
static Value fold_rows(Emitter *e, const Value *variables) {
    Value left[PAIRED_ROUND];
    for (int r = 0; r < PAIRED_ROUND; r++)
        left[r] = variable_get(e, variables[r < paired_tile_rows(e) ? r : 0]);
    for (int count = PAIRED_ROUND / 2, span = 1; count > 0; count /= 2, span *= 2) {
        int own[PAIRED_ROUND], other[PAIRED_ROUND];
        for (int lane = 0; lane < PAIRED_ROUND; lane++) {
            own[lane] = lane & span ? PAIRED_ROUND + lane : lane;
            other[lane] = own[lane] ^ span;
        }
        for (int i = 0; i < count; i++) {
            Value even = left[2L * i], odd = left[2L * i + 1];
            left[i] = add(e, shuffle(e, even, odd, own, PAIRED_ROUND), shuffle(e, even, odd, other, PAIRED_ROUND));
        }
    }
    return left[0];
}

static Sizes measure_rows(Emitter *e, const Rows *rows) {
    Value squares[PAIRED_MOST_TILE_ROWS], magnitudes[PAIRED_MOST_TILE_ROWS];
    for (int r = 0; r < paired_tile_rows(e); r++) {
        Measure measure = begin_measure(e, PAIRED_ROUND);
        squares[r] = measure.squares;
        magnitudes[r] = measure.magnitudes;
    }
    EMIT_FOR (e, k, integer(e, 0), rows->whole, PAIRED_ROUND)
        for (int r = 0; r < paired_tile_rows(e); r++)
            take_in(e, (Measure){squares[r], magnitudes[r]}, load_round(e, rows, r, k.counter, false));
    EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, rows->whole, rows->depth), false)
        for (int r = 0; r < paired_tile_rows(e); r++)
            take_in(e, (Measure){squares[r], magnitudes[r]}, load_round(e, rows, r, rows->whole, true));
    return choose_sizes(e, fold_rows(e, squares), fold_rows(e, magnitudes), rows->depth);
}

static void store_round(Emitter *e, int r, Value k, Value x) {
    Value rounds = floats_on(e, parameter(e, ROWS_TO), integer(e, BALANCED_NOTE_FLOATS));
    Value round = floats_on(e, rounds, mul(e, k, integer(e, paired_tile_rows(e))));
    store(e, floats_on(e, round, integer(e, (int64_t)r * PAIRED_ROUND)), x);
}

// Lane i of the result is lane i ^ distance.
static Value swap_lanes(Emitter *e, Value x, int distance) {
    int picks[PAIRED_ROUND];
    for (int lane = 0; lane < PAIRED_ROUND; lane++)
        picks[lane] = lane ^ distance;
    return shuffle(e, x, NULL, picks, PAIRED_ROUND);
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
    Value scales[PAIRED_MOST_TILE_ROWS], extra[PAIRED_MOST_TILE_ROWS];
    for (int r = 0; r < paired_tile_rows(e); r++) {
        scales[r] = splat(e, LLVMBuildExtractElement(e->builder, scale, integer(e, r), ""), PAIRED_ROUND);
        extra[r] = zeroed_variable(e, LLVMTypeOf(scale));
    }
    EMIT_FOR (e, k, integer(e, 0), rows->whole, PAIRED_ROUND)
        for (int r = 0; r < paired_tile_rows(e); r++) {
            Value x = mul(e, load_round(e, rows, r, k.counter, false), scales[r]);
            store_round(e, r, k.counter, x);
            variable_set(e, extra[r], multiply_add(e, x, swap_lanes(e, x, 1), variable_get(e, extra[r])));
        }
    EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, rows->whole, rows->depth), false)
        for (int r = 0; r < paired_tile_rows(e); r++)
            store_round(e, r, rows->whole, mul(e, load_round(e, rows, r, rows->whole, true), scales[r]));
    for (int r = 0; r < paired_tile_rows(e); r++)
        variable_set(e, extra[r], mul(e, variable_get(e, extra[r]), pair_weights(e)));
    return fold_rows(e, extra);
}

Value balance_rows_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "balance_rows%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pppip"), *e = &emitter;
    Rows rows = {format, .depth = parameter(e, ROWS_DEPTH), .whole = whole_rounds(e, parameter(e, ROWS_DEPTH))};
    for (int r = 0; r < paired_tile_rows(e); r++)
        rows.starts[r] = operand_address(e, format, parameter(e, ROWS_A),
                                         load_element(e, e->i64, parameter(e, ROWS_ROW_OFFSETS), integer(e, r)));
    Sizes sizes = measure_rows(e, &rows);
    store_notes(e, parameter(e, ROWS_TO), sizes, scale_rows(e, &rows, sizes.scale), 1);
    return function_end(e);
}
