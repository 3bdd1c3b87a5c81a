// Tiles that trade multiplications for additions, on processors whose adders stand idle beside the multipliers.
//
// Winograd's inner product (1968) takes two steps of depth with one multiplication:
//
//   x1 y1 + x2 y2  =  (x1 + y2) (y1 + x2)  -  x1 x2  -  y1 y2
//
// Each of the last two terms belongs to one line of one operand, so balance.c sums them once. Every other pair
// subtracts, as (x1 - y2) (y1 - x2), so that these terms cancel in a line with a large mean. To keep both kinds of
// unit busy, only some of a tile's columns go in pairs: one vector of two, or with 32 registers two of three.
//
// Adding an x to a y loses the digits of the smaller, so each line is first scaled to a length near 1. A sum's error is
// then about 2e-8, where a typical sum is 1 / sqrt(depth). A sum so small that this would show is computed again
// plainly. That choice rests on its own row of a alone, so no row changes another's bits.
#include "codegen/llvm/paired.h"

#include "codegen/llvm/balance.h"
#include "codegen/llvm/packing.h"
#include "codegen/llvm/tiles.h"
#include "common/abi/cpu_held.h"
#include "common/macros.h"

#include <string.h>

// The parameters of a CpuPairedTiles.
enum { A, TILES, DEPTH, PANEL, PANEL_NOTES, C, C_STRIDE, ACCUMULATES, WANTED, WANTED_OFFSETS };

// A place in both operands.
typedef struct {
    Value a, b;
} Step;

typedef struct {
    int height, vectors;
    bool streams; // see streams_panels
} PairedShape;

typedef struct {
    PairedShape shape;
    Value rows, panel, notes, depth;
    Value sums[PAIRED_MOST_TILE_ROWS][MOST_PAIRED_PANEL]; // variables
} Tile;

static LLVMTypeRef vector_type(const Emitter *e) {
    return value_type(e, TYPE_F32, e->module->target.lanes);
}

static Value broadcast(Emitter *e, Value floats, int64_t index) {
    return splat(e, load_element(e, e->f32, floats, integer(e, index)), e->module->target.lanes);
}

// ---- Steps ----

static Step first_step(Emitter *e, const Tile *tile) {
    return (Step){floats_on(e, tile->rows, integer(e, BALANCED_NOTE_FLOATS)), tile->panel};
}

// From the start of a round, to a step in the same one.
static Step within_round(Emitter *e, const Tile *tile, Step round, Value steps) {
    return (Step){
        floats_on(e, round.a, steps),
        floats_on(e, round.b, mul(e, steps, integer(e, (int64_t)tile->shape.vectors * e->module->target.lanes)))};
}

// `steps` is a multiple of a round.
static Step rounds_on(Emitter *e, const Tile *tile, Step round, Value steps) {
    return (Step){floats_on(e, round.a, mul(e, steps, integer(e, paired_tile_rows(e)))),
                  within_round(e, tile, round, steps).b};
}

static Value row_at(Emitter *e, Step step, int r) {
    return broadcast(e, step.a, (int64_t)r * PAIRED_ROUND);
}

static Value columns_at(Emitter *e, Step step, int v) {
    return load_element(e, vector_type(e), step.b, integer(e, v));
}

// A pair needs every register. Left to itself, LLVM moves the sums from one to another, and spills some.
static void add_product(Emitter *e, Value sum, Value x, Value y) {
    static const char text[] = "vfmadd231ps $3, $2, $0", constraints[] = "=v,0,v,v";
    LLVMTypeRef vector = vector_type(e), operands[] = {vector, vector, vector};
    LLVMTypeRef type = LLVMFunctionType(vector, operands, COUNT_OF(operands), false);
    Value instruction = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                         LLVMInlineAsmDialectATT, false);
    Value arguments[] = {variable_get(e, sum), x, y};
    variable_set(e, sum, LLVMBuildCall2(e->builder, type, instruction, arguments, COUNT_OF(arguments), ""));
}

// For the first so many of the panel's vectors.
static void emit_plain_step(Emitter *e, const Tile *tile, Step step, int vectors) {
    Value y[MOST_PAIRED_PANEL];
    for (int v = 0; v < vectors; v++)
        y[v] = columns_at(e, step, v);
    for (int r = 0; r < tile->shape.height; r++) {
        Value x = row_at(e, step, r);
        for (int v = 0; v < vectors; v++)
            add_product(e, tile->sums[r][v], x, y[v]);
    }
}

static void emit_pair(Emitter *e, const Tile *tile, Step round, int step) {
    Step first = within_round(e, tile, round, integer(e, step));
    Step second = within_round(e, tile, round, integer(e, step + 1));
    Value y1[MOST_PAIRED_PANEL] = {0}, y2[MOST_PAIRED_PANEL] = {0};
    for (int v = 0; v < tile->shape.vectors; v++)
        y1[v] = columns_at(e, first, v);
    for (int v = 0; v < tile->shape.vectors; v++)
        y2[v] = columns_at(e, second, v);
    for (int r = 0; r < tile->shape.height; r++) {
        Value x1 = row_at(e, first, r), x2 = row_at(e, second, r);
        for (int v = paired_vectors(tile->shape.vectors); v < tile->shape.vectors; v++) {
            add_product(e, tile->sums[r][v], x1, y1[v]);
            add_product(e, tile->sums[r][v], x2, y2[v]);
        }
        for (int v = 0; v < paired_vectors(tile->shape.vectors); v++) {
            Value left = pair_subtracts(step) ? sub(e, x1, y2[v]) : add(e, x1, y2[v]);
            Value right = pair_subtracts(step) ? sub(e, y1[v], x2) : add(e, y1[v], x2);
            add_product(e, tile->sums[r][v], left, right);
        }
    }
}

static void fetch_wanted(Emitter *e, Value number, int lines) {
    make_request(e, parameter(e, WANTED), parameter(e, WANTED_OFFSETS), number, lines);
}

// The addresses move with the loop, since an index would cost the processor a part of every load.
static void sum_in_pairs(Emitter *e, const Tile *tile) {
    Value whole = binary(e, LLVMAnd, tile->depth, integer(e, -PAIRED_ROUND));
    Value a = variable(e, e->pointer, 1), b = variable(e, e->pointer, 1);
    variable_set(e, a, first_step(e, tile).a);
    variable_set(e, b, first_step(e, tile).b);
    EMIT_FOR (e, number, integer(e, 0), binary(e, LLVMUDiv, whole, integer(e, PAIRED_ROUND)), 1) {
        Step round = {variable_get(e, a), variable_get(e, b)};
        if (tile->shape.streams)
            fetch_wanted(e, number.counter, lines_to_stream(e->module, tile->shape.vectors, PAIRED_ROUND));
        else if (!paired_tiling(e->module).requests)
            fetch_wanted(e, number.counter, 1);
        for (int step = 0; step < PAIRED_ROUND; step += 2)
            emit_pair(e, tile, round, step);
        Step next = rounds_on(e, tile, round, integer(e, PAIRED_ROUND));
        variable_set(e, a, next.a);
        variable_set(e, b, next.b);
    }
    Step last_round = {variable_get(e, a), variable_get(e, b)};
    EMIT_FOR (e, step, integer(e, 0), sub(e, tile->depth, whole), 1)
        emit_plain_step(e, tile, within_round(e, tile, last_round, step.counter), tile->shape.vectors);
}

// ---- Notes ----

static Value row_note(Emitter *e, const Tile *tile, int64_t note, int r) {
    return broadcast(e, tile->rows, note * PAIRED_ROUND + r);
}

static Value column_notes(Emitter *e, const Tile *tile, int64_t note, int64_t v) {
    return load_element(e, vector_type(e), tile->notes, integer(e, v * PAIRED_NOTES + note));
}

// ---- Sums that are too small to trust ----

static Value is_at_least(Emitter *e, Value x, Value least) {
    return compare_floats(e, LLVMRealOGE, x, least);
}

static Value has_large_sum(Emitter *e, Value sums) {
    return any_lane(e, is_at_least(e, magnitude(e, sums), constant_like(sums, LEAST_IN_PAIRED_ROW)));
}

// For each of a vector's sums.
static Value reaches_floor(Emitter *e, const Tile *tile, int r, int v, Value sums) {
    Value size = magnitude(e, sums);
    return binary(e, LLVMOr, is_at_least(e, size, row_note(e, tile, NOTE_FLOORS, r)),
                  is_at_least(e, size, column_notes(e, tile, NOTE_FLOORS, v)));
}

static Value has_doubtful_sum(Emitter *e, const Tile *tile) {
    Value each_row = NULL, each_sum = NULL;
    for (int r = 0; r < tile->shape.height; r++) {
        for (int v = 0; v < paired_vectors(tile->shape.vectors); v++) {
            Value sums = variable_get(e, tile->sums[r][v]);
            each_row = both(e, each_row, has_large_sum(e, sums));
            each_sum = both(e, each_sum, reaches_floor(e, tile, r, v, sums));
        }
    }
    Value is_trusted = both(e, each_row, unary_intrinsic(e, "llvm.vector.reduce.and", each_sum));
    return LLVMBuildNot(e->builder, is_trusted, "");
}

// It replaces those of a tile's paired sums that are not trusted. They lie a vector of columns after another.
enum { MEND_ROWS, MEND_PANEL, MEND_NOTES, MEND_DEPTH, MEND_SUMS };

static const char *function_name(CpuModule *module, const char *kind, PairedShape shape) {
    return arena_format(module->arena, "%s%dx%d%s", kind, shape.height, shape.vectors * module->target.lanes,
                        shape.streams ? ".streaming" : "");
}

static Value mend_function(CpuModule *module, PairedShape shape) {
    const char *name = function_name(module, "mend_sums", shape);
    Emitter emitter = function_begin(module, name, "pppip"), *e = &emitter;
    Tile plain = {shape, parameter(e, MEND_ROWS), parameter(e, MEND_PANEL), parameter(e, MEND_NOTES),
                  .depth = parameter(e, MEND_DEPTH)};
    int paired = paired_vectors(shape.vectors), rows = shape.height;
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < paired; v++)
            plain.sums[r][v] = zeroed_variable(e, vector_type(e));
    EMIT_FOR (e, k, integer(e, 0), plain.depth, PAIRED_ROUND) {
        Step round = rounds_on(e, &plain, first_step(e, &plain), k.counter);
        EMIT_FOR (e, step, integer(e, 0), smaller(e, sub(e, plain.depth, k.counter), integer(e, PAIRED_ROUND)), 1)
            emit_plain_step(e, &plain, within_round(e, &plain, round, step.counter), paired);
    }
    for (int i = 0; i < paired * rows; i++) {
        int r = i % rows, v = i / rows;
        Value address = element_address(e, vector_type(e), parameter(e, MEND_SUMS), integer(e, i));
        Value sums = load(e, vector_type(e), address);
        Value is_trusted = both(e, has_large_sum(e, sums), reaches_floor(e, &plain, r, v, sums));
        store(e, address, choose(e, is_trusted, sums, variable_get(e, plain.sums[r][v])));
    }
    return function_end(e);
}

// All the sums wait in memory during the call, or LLVM would put them there in every tile.
static void mend_sums(Emitter *e, const Tile *tile, Value mend) {
    int rows = tile->shape.height, count = tile->shape.vectors * rows;
    Value saved = variable(e, vector_type(e), count);
    for (int i = 0; i < count; i++)
        store(e, element_address(e, vector_type(e), saved, integer(e, i)),
              variable_get(e, tile->sums[i % rows][i / rows]));
    Value arguments[] = {tile->rows, tile->panel, tile->notes, tile->depth, saved};
    LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(mend), mend, arguments, COUNT_OF(arguments), "");
    for (int i = 0; i < count; i++)
        variable_set(e, tile->sums[i % rows][i / rows], load_element(e, vector_type(e), saved, integer(e, i)));
}

// ---- Tiles ----

static void start_sums(Emitter *e, Tile *tile) {
    for (int r = 0; r < tile->shape.height; r++) {
        for (int v = 0; v < tile->shape.vectors; v++)
            tile->sums[r][v] = zeroed_variable(e, vector_type(e));
        for (int v = 0; v < paired_vectors(tile->shape.vectors); v++)
            variable_set(e, tile->sums[r][v],
                         add(e, row_note(e, tile, NOTE_STARTS, r), column_notes(e, tile, NOTE_STARTS, v)));
    }
}

static Value row_of_c(Emitter *e, Value c, int r) {
    for (int i = 0; i < r; i++)
        c = floats_on(e, c, parameter(e, C_STRIDE));
    return c;
}

static void make_first_requests(Emitter *e, const Tile *tile, Value number, Value c) {
    int64_t requests = paired_tiling(e->module).requests;
    for (int i = 0; i < requests; i++)
        fetch_wanted(e, add(e, mul(e, number, integer(e, requests)), integer(e, i)), 1);
    for (int r = 0; r < tile->shape.height; r++)
        for (int column = 0; column < tile->shape.vectors * e->module->target.lanes; column += LINE_FLOATS)
            prefetch(e, floats_on(e, row_of_c(e, c, r), integer(e, column)), CACHE_FIRST);
}

// Multiplying by the sizes is exact, so fusing it with the addition changes nothing.
static void store_sums(Emitter *e, const Tile *tile, Value c, bool accumulates) {
    Value columns[MOST_PAIRED_PANEL] = {0};
    for (int v = 0; v < paired_vectors(tile->shape.vectors); v++)
        columns[v] = column_notes(e, tile, NOTE_SIZES, v);
    for (int r = 0; r < tile->shape.height; r++) {
        Value row = row_note(e, tile, NOTE_SIZES, r);
        for (int v = 0; v < tile->shape.vectors; v++) {
            Value address = element_address(e, vector_type(e), row_of_c(e, c, r), integer(e, v));
            Value sum = variable_get(e, tile->sums[r][v]), size = columns[v] ? mul(e, row, columns[v]) : row;
            store(e, address,
                  accumulates ? multiply_add(e, sum, size, load(e, vector_type(e), address)) : mul(e, sum, size));
        }
    }
}

static Value tiles_function(CpuModule *module, PairedShape shape) {
    const char *name = function_name(module, "paired_tiles", shape);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Value mend = mend_function(module, shape);
    Emitter emitter = function_begin(module, name, "piipppiipp"), *e = &emitter;
    EMIT_FOR (e, number, integer(e, 0), parameter(e, TILES), 1) {
        Value floats_before = mul(e, number.counter, integer(e, balanced_tile_floats(paired_tile_rows(e))));
        Tile tile = {shape, floats_on(e, parameter(e, A), floats_before), parameter(e, PANEL),
                     parameter(e, PANEL_NOTES), .depth = parameter(e, DEPTH)};
        Value first_row = mul(e, number.counter, integer(e, paired_tile_rows(e)));
        Value c = floats_on(e, parameter(e, C), mul(e, first_row, parameter(e, C_STRIDE)));
        if (!shape.streams)
            make_first_requests(e, &tile, number.counter, c);
        start_sums(e, &tile);
        sum_in_pairs(e, &tile);
        EMIT_IF (e, doubts, has_doubtful_sum(e, &tile), true)
            mend_sums(e, &tile, mend);
        EMIT_IF (e, adds, compare_integers(e, LLVMIntNE, parameter(e, ACCUMULATES), integer(e, 0)), false)
            store_sums(e, &tile, c, true);
        EMIT_IF (e, sets, compare_integers(e, LLVMIntEQ, parameter(e, ACCUMULATES), integer(e, 0)), false)
            store_sums(e, &tile, c, false);
    }
    return function_end(e);
}

// ---- The description ----

// Whether a's elements along these loops lie side by side, in runs of a round.
static bool lies_in_rounds(const Kernel *kernel, LoopSet loops) {
    if (!loops)
        return false;
    int innermost = 31 - __builtin_clz(loops);
    Dim stride;
    return index_stride(&kernel->contraction.a->index, innermost, &stride) && dim_is(stride, 1) &&
           (loops == BIT(innermost) || dim_multiple(kernel->extents[innermost]) % PAIRED_ROUND == 0);
}

static CpuPairedPanelCode describe_panels(CpuModule *module, const Kernel *kernel, const CpuPanelCode *plain) {
    CpuPairedPanelCode code = {0};
    int vectors = (int)plain->width / module->target.lanes, most = (int)paired_tiling(module).rows;
    if (!vectors)
        return code;
    SET_FUNCTION(module, code.balance, balance_columns_function(module, vectors));
    for (int needed = kernel->contraction.held ? 1 : most; needed <= most; needed++) {
        PairedShape shape = {MAX(needed, most - HELD_SHORTER_TILES), vectors, streams_panels(kernel)};
        SET_FUNCTION(module, code.tiles[needed], tiles_function(module, shape));
    }
    return code;
}

bool may_take_pairs(const CpuModule *module, const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    int64_t rows = contraction->held ? HELD_FEWEST_PAIRED_ROWS : PAIRED_STRIP_ROWS;
    int64_t columns = contraction->held ? HELD_FEWEST_PAIRED_COLUMNS : PAIRED_FEWEST_COLUMNS;
    bool is_large = kernel_may_reach(kernel, contraction->rows, rows) &&
                    kernel_may_reach(kernel, contraction->column, columns) &&
                    kernel_may_reach(kernel, contraction->depth, PAIRED_LEAST_DEPTH);
    return module->target.has_spare_adders && module->options.optimize && !runs_by_winograd(kernel) &&
           !operand_format(kernel, contraction->a).in_blocks && (is_large || module->options.force_fast_paths) &&
           (lies_in_rounds(kernel, contraction->depth) || lies_in_rounds(kernel, contraction->rows));
}

const CpuPaired *describe_paired(CpuModule *module, const Kernel *kernel, const CpuContractionKernel *plain) {
    if (!may_take_pairs(module, kernel))
        return NULL;
    OperandFormat a = operand_format(kernel, kernel->contraction.a);
    bool is_transposed = !lies_in_rounds(kernel, kernel->contraction.depth);
    CpuPaired paired = {paired_tiling(module), .full = describe_panels(module, kernel, &plain->full),
                        .last = describe_panels(module, kernel, &plain->last)};
    if (is_transposed)
        SET_FUNCTION(module, paired.turn_strip, turn_strip_function(module, a));
    SET_FUNCTION(module, paired.balance_rows, balance_rows_function(module, is_transposed ? PLAIN_OPERAND : a));
    return table_add(&module->tables, &paired, sizeof paired);
}
