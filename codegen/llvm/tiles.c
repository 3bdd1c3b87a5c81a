#include "codegen/llvm/tiles.h"

#include "common/abi/cpu_abi.h"
#include "common/macros.h"

enum {
    MOST_VECTORS = 8,
    PREFETCH_BEHIND = 4 * LINE_FLOATS,
};

// ---- The register tile: rows x vectors accumulators, each updated once for each step of depth. ----

// The parameters of a CpuTile.
enum {
    TILE_A,
    TILE_ROW_OFFSETS,
    TILE_DEPTH_OFFSETS,
    TILE_DEPTH,
    TILE_PANEL,
    TILE_SUMS,
    TILE_SUM_STRIDE,
    TILE_ACCUMULATES,
    TILE_WANTED,
    TILE_WANTED_OFFSETS
};

typedef struct {
    TileShape shape;
    int lanes;
    Value a_rows[CPU_MOST_TILE_ROWS], depth_offsets, panel;
    Value sums[CPU_MOST_TILE_ROWS][MOST_VECTORS];
} Tile;

static Value panel_row(Emitter *e, const Tile *tile, Value k) {
    return floats_on(e, tile->panel, mul(e, k, integer(e, (int64_t)tile->shape.vectors * tile->lanes)));
}

// Each row's element is at `offset + further`. The second is kept apart, to become part of the instruction.
static void emit_step(Emitter *e, const Tile *tile, Value b_row, Value offset, int64_t further) {
    // This is no instruction. It keeps LLVM from loading for several steps at once, which would spill the sums.
    LLVMBuildFence(e->builder, LLVMAtomicOrderingAcquire, true, "");
    Value b[MOST_VECTORS];
    for (int v = 0; v < tile->shape.vectors; v++)
        b[v] = load(e, value_type(e, TYPE_F32, tile->lanes), floats_on(e, b_row, integer(e, (int64_t)v * tile->lanes)));
    for (int r = 0; r < tile->shape.rows; r++) {
        Value element = load_element(e, e->f32, floats_on(e, tile->a_rows[r], offset), integer(e, further));
        Value a = splat(e, element, tile->lanes);
        for (int v = 0; v < tile->shape.vectors; v++)
            variable_set(e, tile->sums[r][v], multiply_add(e, a, b[v], variable_get(e, tile->sums[r][v])));
    }
}

// The rows that come next start new streams from far memory, so the runs along one cache line share out a request for
// each of them. They ask for a line that lies behind: rows that are a multiple of 4 KiB apart share a set of the cache,
// and the line abreast would evict those in use.
static void prefetch_next_rows(Emitter *e, const Tile *tile, Value k, Value offset) {
    int each = CEIL_DIV(tile->shape.rows, LINE_FLOATS / CPU_TILE_RUN);
    Value run = binary(e, LLVMAnd, binary(e, LLVMUDiv, k, integer(e, CPU_TILE_RUN)),
                       integer(e, LINE_FLOATS / CPU_TILE_RUN - 1));
    Value rows = element_address(e, e->i64, parameter(e, TILE_ROW_OFFSETS), mul(e, run, integer(e, each)));
    Value behind = floats_on(e, parameter(e, TILE_A), sub(e, offset, integer(e, PREFETCH_BEHIND)));
    for (int i = 0; i < each; i++)
        prefetch(e, floats_on(e, behind, load_element(e, e->i64, rows, integer(e, tile->shape.rows + i))),
                 CACHE_SECOND);
}

void make_request(Emitter *e, Value wanted, Value offsets, Value number, int lines) {
    Value first = floats_on(e, wanted, load_element(e, e->i64, offsets, number));
    for (int64_t line = 0; line < lines; line++)
        prefetch(e, floats_on(e, first, integer(e, line * LINE_FLOATS)), CACHE_SECOND);
}

static void emit_run(Emitter *e, const Tile *tile, Value k) {
    int64_t stride = tile->shape.run_stride, width = (int64_t)tile->shape.vectors * tile->lanes;
    Value offsets = element_address(e, e->i64, tile->depth_offsets, k), b_rows = panel_row(e, tile, k);
    Value first = load(e, e->i64, offsets);
    if (tile->shape.prefetches)
        prefetch_next_rows(e, tile, k, first);
    if (tile->shape.wanted_lines)
        make_request(e, parameter(e, TILE_WANTED), parameter(e, TILE_WANTED_OFFSETS),
                     binary(e, LLVMUDiv, k, integer(e, CPU_TILE_RUN)), tile->shape.wanted_lines);
    for (int i = 0; i < CPU_TILE_RUN; i++)
        emit_step(e, tile, floats_on(e, b_rows, integer(e, i * width)),
                  stride ? first : load_element(e, e->i64, offsets, integer(e, i)), i * stride);
}

static Value sum_address(Emitter *e, const Tile *tile, int r, int v) {
    Value row = floats_on(e, parameter(e, TILE_SUMS), mul(e, parameter(e, TILE_SUM_STRIDE), integer(e, r)));
    return floats_on(e, row, integer(e, (int64_t)v * tile->lanes));
}

int lines_to_stream(const CpuModule *module, int vectors, int steps) {
    return CEIL_DIV(steps * vectors * module->target.lanes, 3 * LINE_FLOATS);
}

Value tile_function(CpuModule *module, TileShape shape) {
    int rows = shape.rows, vectors = shape.vectors;
    const char *name = arena_format(module->arena, "tile%dx%d.stride%d%s.wants%d", rows, vectors * module->target.lanes,
                                    shape.run_stride, shape.prefetches ? ".prefetching" : "", shape.wanted_lines);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pppippiipp"), *e = &emitter;
    Tile tile = {shape, module->target.lanes, .depth_offsets = parameter(e, TILE_DEPTH_OFFSETS),
                 .panel = parameter(e, TILE_PANEL)};
    LLVMTypeRef vector = value_type(e, TYPE_F32, tile.lanes);
    for (int r = 0; r < rows; r++) {
        tile.a_rows[r] =
            floats_on(e, parameter(e, TILE_A), load_element(e, e->i64, parameter(e, TILE_ROW_OFFSETS), integer(e, r)));
        for (int v = 0; v < vectors; v++)
            tile.sums[r][v] = zeroed_variable(e, vector);
    }
    bool takes_runs = tile.lanes > 4 || module->target.registers > 16; // SSE has no register to spare
    Value whole = takes_runs ? binary(e, LLVMAnd, parameter(e, TILE_DEPTH), integer(e, -CPU_TILE_RUN)) : integer(e, 0);
    if (takes_runs)
        EMIT_FOR (e, k, integer(e, 0), whole, CPU_TILE_RUN)
            emit_run(e, &tile, k.counter);
    EMIT_FOR (e, k, whole, parameter(e, TILE_DEPTH), 1)
        emit_step(e, &tile, panel_row(e, &tile, k.counter), load_element(e, e->i64, tile.depth_offsets, k.counter), 0);
    // Earlier sums are added last: to go on from them would round every product to their precision.
    EMIT_IF (e, accumulates, compare_integers(e, LLVMIntNE, parameter(e, TILE_ACCUMULATES), integer(e, 0)), false)
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vectors; v++)
                variable_set(e, tile.sums[r][v],
                             add(e, variable_get(e, tile.sums[r][v]), load(e, vector, sum_address(e, &tile, r, v))));
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++)
            store(e, sum_address(e, &tile, r, v), variable_get(e, tile.sums[r][v]));
    return function_end(e);
}

// ---- Dot products, with the lanes along the depth. ----

// The parameters of a CpuDots.
enum { DOTS_A, DOTS_B, DOTS_DEPTH, DOTS_COLUMN_STRIDE, DOTS_COLUMNS, DOTS_SUMS };

enum { DOTS_AT_ONCE = 4 };

static void emit_dot_step(Emitter *e, const OperandFormat *formats, const Value *columns, const Value *sums, Value k,
                          Value mask) {
    Access access = {TYPE_F32, e->module->target.lanes, parameter(e, DOTS_A), k, integer(e, 1), mask};
    Value a = load_operand(e, formats[0], access);
    for (int i = 0; i < DOTS_AT_ONCE; i++) {
        access.base = columns[i];
        variable_set(e, sums[i], multiply_add(e, a, load_operand(e, formats[1], access), variable_get(e, sums[i])));
    }
}

Value dots_function(CpuModule *module, OperandFormat a, OperandFormat b) {
    const OperandFormat formats[] = {a, b};
    const char *name =
        arena_format(module->arena, "dots%s%s", operand_suffix(module->arena, a), operand_suffix(module->arena, b));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppiiip"), *e = &emitter;
    int lanes = module->target.lanes;
    LLVMTypeRef vector = value_type(e, TYPE_F32, lanes);
    Value depth = parameter(e, DOTS_DEPTH), whole = binary(e, LLVMAnd, depth, integer(e, -lanes)),
          last = sub(e, parameter(e, DOTS_COLUMNS), integer(e, 1));
    EMIT_FOR (e, first, integer(e, 0), parameter(e, DOTS_COLUMNS), DOTS_AT_ONCE) {
        Value columns[DOTS_AT_ONCE], sums[DOTS_AT_ONCE];
        for (int i = 0; i < DOTS_AT_ONCE; i++) {
            columns[i] = operand_address(
                e, b, parameter(e, DOTS_B),
                mul(e, smaller(e, add(e, first.counter, integer(e, i)), last), parameter(e, DOTS_COLUMN_STRIDE)));
            sums[i] = zeroed_variable(e, vector);
        }
        EMIT_FOR (e, k, integer(e, 0), whole, lanes)
            emit_dot_step(e, formats, columns, sums, k.counter, NULL);
        EMIT_IF (e, rest, compare_integers(e, LLVMIntSLT, whole, depth), false)
            emit_dot_step(e, formats, columns, sums, whole, first_lanes(e, lanes, sub(e, depth, whole)));
        for (int i = 0; i < DOTS_AT_ONCE; i++) {
            Value sum = variable_get(e, sums[i]);
            while (lanes_of(sum) > 1)
                sum = add(e, half_of(e, sum, 0), half_of(e, sum, 1));
            store(e, floats_on(e, parameter(e, DOTS_SUMS), add(e, first.counter, integer(e, i))), sum);
        }
    }
    return function_end(e);
}
