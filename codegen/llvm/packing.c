#include "codegen/llvm/packing.h"

#include "common/abi/cpu_paired.h"

#include <assert.h>

enum { PREFETCH_STEPS = 6 }; // how far ahead it asks for memory: rows that share a set of the cache must all fit it

// The parameters of a CpuPack.
enum {
    PACKING_B,
    PACKING_DEPTH_OFFSETS,
    PACKING_DEPTH,
    PACKING_COLUMN_STRIDE,
    PACKING_COLUMNS,
    PACKING_PANELS,
    PACKING_ORIGIN
};

typedef struct {
    int lanes;
    int64_t width;
    Value b, depth_offsets, depth, column_stride, columns, panels;
    OperandFormat format;
} Pack;

static Value elements_on(Emitter *e, const Pack *pack, Value base, Value count) {
    return operand_address(e, pack->format, base, count);
}

// Where a column of step k goes, for a column at the start of a vector.
static Value packed_address(Emitter *e, const Pack *pack, Value k, Value column) {
    Value within = binary(e, LLVMURem, column, integer(e, pack->width));
    return floats_on(
        e, pack->panels,
        add(e, add(e, mul(e, sub(e, column, within), pack->depth), mul(e, k, integer(e, pack->width))), within));
}

static Value b_at(Emitter *e, const Pack *pack, Value k) {
    return elements_on(e, pack, pack->b, load_element(e, e->i64, pack->depth_offsets, k));
}

static Value padded_columns(Emitter *e, const Pack *pack) {
    Value last = add(e, pack->columns, integer(e, pack->width - 1));
    return sub(e, last, binary(e, LLVMURem, last, integer(e, pack->width)));
}

static void copy_panel_row(Emitter *e, const Pack *pack, Value from, Value k, Value column, bool is_last) {
    Value to = floats_on(e, pack->panels, add(e, mul(e, column, pack->depth), mul(e, k, integer(e, pack->width))));
    for (int64_t within = 0; within < pack->width; within += pack->lanes) {
        Value first = add(e, column, integer(e, within));
        Value mask = is_last ? first_lanes(e, pack->lanes, sub(e, pack->columns, first)) : NULL;
        store(e, floats_on(e, to, integer(e, within)),
              load_operand(e, pack->format, (Access){TYPE_F32, pack->lanes, from, first, integer(e, 1), mask}));
    }
}

// Rows are short and far apart, which the processor's own prefetching follows poorly.
static void emit_pack_rows(Emitter *e, const Pack *pack) {
    Value whole = sub(e, pack->columns, binary(e, LLVMURem, pack->columns, integer(e, pack->width)));
    EMIT_FOR (e, k, integer(e, 0), pack->depth, 1) {
        Value from = b_at(e, pack, k.counter);
        Value ahead = b_at(
            e, pack, smaller(e, add(e, k.counter, integer(e, PREFETCH_STEPS)), sub(e, pack->depth, integer(e, 1))));
        EMIT_FOR (e, column, integer(e, 0), whole, pack->width) {
            for (int64_t within = 0; within < pack->width; within += LINE_FLOATS)
                prefetch(e, elements_on(e, pack, ahead, add(e, column.counter, integer(e, within))), CACHE_FIRST);
            copy_panel_row(e, pack, from, k.counter, column.counter, false);
        }
        EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, whole, pack->columns), false)
            copy_panel_row(e, pack, from, k.counter, whole, true);
    }
}

// The offsets of a vector's columns. Those past the last repeat it.
static Value column_offsets(Emitter *e, const Pack *pack, Value column) {
    Value columns = add(e, ramp(e->i64, pack->lanes, 1), column);
    return mul(e, smaller(e, columns, sub(e, pack->columns, integer(e, 1))), pack->column_stride);
}

static void gather_steps(Emitter *e, const Pack *pack, Value column, Value first_step) {
    Value offsets = column_offsets(e, pack, column);
    EMIT_FOR (e, k, first_step, pack->depth, 1)
        store(e, packed_address(e, pack, k.counter, column),
              load_operand(e, pack->format,
                           (Access){TYPE_F32, pack->lanes, b_at(e, pack, k.counter), offsets, NULL, NULL}));
}

// Transposes the 4 x 4 block in each group of four lanes, with shuffles that stay inside those groups.
static void transpose_quads(Emitter *e, Value rows[4]) {
    int lanes = lanes_of(rows[0]), picks[MOST_LANES];
    for (int round = 0; round < 2; round++) {
        Value mixed[4];
        for (int i = 0; i < 4; i++) {
            for (int lane = 0; lane < lanes; lane++)
                picks[lane] = lane / 4 * 4 + i % 2 * 2 + lane % 4 / 2 + lane % 2 * lanes;
            mixed[i] = shuffle(e, rows[i / 2], rows[i / 2 + 2], picks, lanes);
        }
        for (int i = 0; i < 4; i++)
            rows[i] = mixed[i];
    }
}

// Four steps of each of `count` columns, every fourth from the first, laid end to end.
static Value load_quads(Emitter *e, const Pack *pack, const Value *columns, int count, Value k) {
    if (count == 1)
        return load_consecutive(e, pack->format, elements_on(e, pack, columns[0], k), 4);
    int picks[MOST_LANES];
    for (int lane = 0; lane < 4 * count; lane++)
        picks[lane] = lane;
    Value low = load_quads(e, pack, columns, count / 2, k);
    return shuffle(e, low, load_quads(e, pack, columns + 2L * count, count / 2, k), picks, 4 * count);
}

// Four elements of each lane's line, from element `first`. Loads do the part of the transpose that crosses groups of
// lanes, which costs them nothing.
static void transpose_four(Emitter *e, const Pack *pack, const Value *lines, Value first, Value to) {
    Value rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = load_quads(e, pack, &lines[i], pack->lanes / 4, first);
    transpose_quads(e, rows);
    for (int i = 0; i < 4; i++)
        store(e, floats_on(e, to, integer(e, i * pack->width)), rows[i]);
}

static void emit_pack_transposed(Emitter *e, const Pack *pack) {
    Value whole = binary(e, LLVMAnd, pack->depth, integer(e, -4)), start = b_at(e, pack, integer(e, 0));
    EMIT_FOR (e, column, integer(e, 0), padded_columns(e, pack), pack->lanes) {
        Value columns[MOST_LANES], last = sub(e, pack->columns, integer(e, 1));
        for (int lane = 0; lane < pack->lanes; lane++)
            columns[lane] =
                elements_on(e, pack, start,
                            mul(e, smaller(e, add(e, column.counter, integer(e, lane)), last), pack->column_stride));
        EMIT_FOR (e, k, integer(e, 0), whole, 4)
            transpose_four(e, pack, columns, k.counter, packed_address(e, pack, k.counter, column.counter));
        gather_steps(e, pack, column.counter, whole);
    }
}

Value pack_function(CpuModule *module, PackKind kind, int vectors, OperandFormat format) {
    static const char *const names[] = {"pack_rows", "pack_transposed", "pack_any"};
    int lanes = module->target.lanes;
    const char *name =
        arena_format(module->arena, "%s%d%s", names[kind], vectors * lanes, operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppiiipp"), *e = &emitter;
    format.origin = parameter(e, PACKING_ORIGIN);
    Pack pack = {lanes,
                 (int64_t)vectors * lanes,
                 parameter(e, PACKING_B),
                 parameter(e, PACKING_DEPTH_OFFSETS),
                 parameter(e, PACKING_DEPTH),
                 parameter(e, PACKING_COLUMN_STRIDE),
                 parameter(e, PACKING_COLUMNS),
                 parameter(e, PACKING_PANELS),
                 format};
    if (kind == PACK_ROWS)
        emit_pack_rows(e, &pack);
    else if (kind == PACK_TRANSPOSED)
        emit_pack_transposed(e, &pack);
    else
        EMIT_FOR (e, column, integer(e, 0), padded_columns(e, &pack), lanes)
            gather_steps(e, &pack, column.counter, integer(e, 0));
    return function_end(e);
}

// ---- Turning a strip ----

// The parameters of a CpuTurnStrip.
enum { STRIP_A, STRIP_DEPTH_OFFSETS, STRIP_DEPTH, STRIP_ROWS, STRIP_TO };

// A round's steps take the place of a vector's columns. Steps past the last repeat it.
Value turn_strip_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "turn_strip%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppiip"), *e = &emitter;
    Pack pack = {PAIRED_ROUND, PAIRED_ROUND, parameter(e, STRIP_A), parameter(e, STRIP_DEPTH_OFFSETS),
                 .format = format};
    Value rows = parameter(e, STRIP_ROWS), whole = binary(e, LLVMAnd, rows, integer(e, -4));
    Value last = sub(e, parameter(e, STRIP_DEPTH), integer(e, 1));
    EMIT_FOR (e, k, integer(e, 0), parameter(e, STRIP_DEPTH), PAIRED_ROUND) {
        Value steps[PAIRED_ROUND];
        for (int i = 0; i < PAIRED_ROUND; i++)
            steps[i] = b_at(e, &pack, smaller(e, add(e, k.counter, integer(e, i)), last));
        Value round = floats_on(e, parameter(e, STRIP_TO), mul(e, k.counter, integer(e, PAIRED_STRIP_ROWS)));
        EMIT_FOR (e, row, integer(e, 0), whole, 4)
            transpose_four(e, &pack, steps, row.counter,
                           floats_on(e, round, mul(e, row.counter, integer(e, PAIRED_ROUND))));
        EMIT_FOR (e, row, whole, rows, 1) {
            Value to = floats_on(e, round, mul(e, row.counter, integer(e, PAIRED_ROUND)));
            for (int i = 0; i < PAIRED_ROUND; i++)
                store(e, floats_on(e, to, integer(e, i)),
                      load_consecutive(e, format, elements_on(e, &pack, steps[i], row.counter), 1));
        }
    }
    return function_end(e);
}
