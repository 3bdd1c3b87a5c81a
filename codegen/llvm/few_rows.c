// Each of these reads the matrix once, where it lies, and asks for memory ahead of itself so that the arithmetic hides
// behind the reading.
#include "codegen/llvm/few_rows.h"

#include "codegen/llvm/packing.h"
#include "codegen/llvm/tiles.h"
#include "common/macros.h"

#include <stddef.h>
#include <string.h>

enum {
    LINE_BYTES = 64,
    PREFETCH_BYTES = 2048, // ahead of each stream: what arrives in the time that one request takes
    MOST_DOT_LINES = 4,    // read side by side. One stream alone gets two thirds of a core's bandwidth.
    BLENDED_LINES = 4,
    BLENDED_AHEAD = 16,       // lines, each of which may be short
    TURNED_RUN = LINE_FLOATS, // steps of depth for each round of prefetches
};

// The parameters of a CpuStreamer, a CpuTurnedTile and a CpuUnpack.
enum { STREAMER_A, STREAMER_B, STREAMER_LINE_BYTES, STREAMER_DEPTH, STREAMER_COLUMNS, STREAMER_C };
enum { TURNED_PANELS, TURNED_LINES, TURNED_DEPTH, TURNED_C, TURNED_ACCUMULATE, TURNED_AHEAD };
enum { UNPACK_LINE, UNPACK_COUNT, UNPACK_FLOATS };

static Value times(Emitter *e, Value value, int64_t factor) {
    return mul(e, value, integer(e, factor));
}

static Value rounded_down(Emitter *e, Value count, int64_t power_of_two) {
    return binary(e, LLVMAnd, count, integer(e, -power_of_two));
}

static Value zeroed_vector(Emitter *e) {
    LLVMTypeRef vector = value_type(e, TYPE_F32, e->module->target.lanes);
    Value cell = variable(e, vector, 1);
    variable_set(e, cell, constant_of(vector, 0));
    return cell;
}

static void add_product(Emitter *e, Value cell, Value x, Value y) {
    variable_set(e, cell, multiply_add(e, x, y, variable_get(e, cell)));
}

// This is no instruction. It keeps LLVM from loading for several steps at once, which would spill the sums.
static void end_step(Emitter *e) {
    LLVMBuildFence(e->builder, LLVMAtomicOrderingAcquire, true, "");
}

// ---- Lines of the matrix, which are read a stretch at a time: a cache line, or a block. ----

static int stretch_elements(OperandFormat format) {
    return format.in_blocks ? DLC_BLOCK_ELEMENTS : LINE_BYTES / type_bytes(format.stored);
}

static int64_t stretch_bytes(OperandFormat format) {
    return format.in_blocks ? (int64_t)sizeof(DlcBlock) : LINE_BYTES;
}

// A vector of the stretch at this address, from its element `first` on.
static Value load_in_stretch(Emitter *e, OperandFormat format, Value stretch, int first) {
    int lanes = e->module->target.lanes;
    if (!format.in_blocks)
        return load_consecutive(e, format, operand_address(e, format, stretch, integer(e, first)), lanes);
    Value codes = block_codes(e, stretch, integer(e, first), lanes);
    return as_multiplied(e, format, mul(e, codes, block_scale(e, stretch)));
}

// What follows a line's whole stretches, which in blocks is nothing.
static Value load_rest(Emitter *e, OperandFormat format, Value line, Value first, Value mask) {
    return load_operand(e, format, (Access){TYPE_F32, e->module->target.lanes, line, first, integer(e, 1), mask});
}

// ---- Dot products, with the lanes along the depth. ----

typedef struct {
    OperandFormat format;
    int rows, line_count;
    Value lines[MOST_DOT_LINES];
    Value sums[CPU_FEW_ROWS][MOST_DOT_LINES];
} Dots;

static Value load_a(Emitter *e, int row, Value k, int further) {
    Value address = floats_on(e, floats_on(e, parameter(e, STREAMER_A), k), integer(e, row * CPU_DOT_STRIDE + further));
    return load(e, value_type(e, TYPE_F32, e->module->target.lanes), address);
}

static void add_to_dots(Emitter *e, const Dots *dots, const Value *b, Value k, int further) {
    for (int row = 0; row < dots->rows; row++) {
        Value a = load_a(e, row, k, further);
        for (int line = 0; line < dots->line_count; line++)
            add_product(e, dots->sums[row][line], a, b[line]);
    }
    end_step(e);
}

// For one row it is cheaper to scale a block's sum than its elements.
static void add_block_to_dot(Emitter *e, Value cell, Value block, Value k) {
    int lanes = e->module->target.lanes;
    Value sum = mul(e, load_a(e, 0, k, 0), block_codes(e, block, integer(e, 0), lanes));
    for (int first = lanes; first < DLC_BLOCK_ELEMENTS; first += lanes)
        sum = multiply_add(e, load_a(e, 0, k, first), block_codes(e, block, integer(e, first), lanes), sum);
    add_product(e, cell, sum, block_scale(e, block));
}

static void add_stretch_to_dots(Emitter *e, const Dots *dots, Value number) {
    OperandFormat format = dots->format;
    Value k = times(e, number, stretch_elements(format)), stretches[MOST_DOT_LINES], b[MOST_DOT_LINES];
    bool scales_sums = format.in_blocks && format.multiplied == TYPE_F32 && dots->rows == 1;
    for (int line = 0; line < dots->line_count; line++) {
        stretches[line] = bytes_on(e, dots->lines[line], times(e, number, stretch_bytes(format)));
        prefetch(e, bytes_on(e, stretches[line], integer(e, PREFETCH_BYTES)), CACHE_FIRST);
        if (scales_sums)
            add_block_to_dot(e, dots->sums[0][line], stretches[line], k);
    }
    for (int first = 0; first < stretch_elements(format) && !scales_sums; first += e->module->target.lanes) {
        for (int line = 0; line < dots->line_count; line++)
            b[line] = load_in_stretch(e, format, stretches[line], first);
        add_to_dots(e, dots, b, k, first);
    }
}

static void emit_dots(Emitter *e, Dots *dots, Value depth) {
    int lanes = e->module->target.lanes, stretch = stretch_elements(dots->format);
    for (int row = 0; row < dots->rows; row++)
        for (int line = 0; line < dots->line_count; line++)
            dots->sums[row][line] = zeroed_vector(e);
    EMIT_FOR (e, number, integer(e, 0), binary(e, LLVMUDiv, depth, integer(e, stretch)), 1)
        add_stretch_to_dots(e, dots, number.counter);
    if (dots->format.in_blocks)
        return;
    EMIT_FOR (e, k, rounded_down(e, depth, stretch), depth, lanes) {
        Value b[MOST_DOT_LINES], mask = first_lanes(e, lanes, sub(e, depth, k.counter));
        for (int line = 0; line < dots->line_count; line++)
            b[line] = load_rest(e, dots->format, dots->lines[line], k.counter, mask);
        add_to_dots(e, dots, b, k.counter, 0);
    }
}

static Value sum_of_lanes(Emitter *e, Value sum) {
    while (lanes_of(sum) > 1)
        sum = add(e, half_of(e, sum, 0), half_of(e, sum, 1));
    return sum;
}

static void store_dots(Emitter *e, const Dots *dots, const Value *columns) {
    for (int row = 0; row < dots->rows; row++)
        for (int line = 0; line < dots->line_count; line++) {
            Value sum = sum_of_lanes(e, variable_get(e, dots->sums[row][line]));
            Value place = add(e, columns[line], integer(e, (int64_t)row * CPU_DOT_STRIDE));
            store(e, floats_on(e, parameter(e, STREAMER_C), place), sum);
        }
}

// The lines that are read together lie far apart, so that each goes on into its neighbour as one long stream.
static Value streaming_dots_function(CpuModule *module, int rows, OperandFormat format) {
    const char *name = arena_format(module->arena, "dots%d%s", rows, operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppiiip"), *e = &emitter;
    int registers_each = rows + 1 + format.in_blocks; // a line's sums, its elements, and their scale
    Dots dots = {format, rows, .line_count = MIN(MOST_DOT_LINES, (module->target.registers - 1) / registers_each)};
    Value last = sub(e, parameter(e, STREAMER_COLUMNS), integer(e, 1));
    Value apart = add(e, binary(e, LLVMUDiv, last, integer(e, dots.line_count)), integer(e, 1));
    EMIT_FOR (e, first, integer(e, 0), apart, 1) {
        Value columns[MOST_DOT_LINES];
        for (int line = 0; line < dots.line_count; line++) {
            columns[line] = smaller(e, add(e, first.counter, times(e, apart, line)), last);
            dots.lines[line] =
                bytes_on(e, parameter(e, STREAMER_B), mul(e, columns[line], parameter(e, STREAMER_LINE_BYTES)));
        }
        emit_dots(e, &dots, parameter(e, STREAMER_DEPTH));
        store_dots(e, &dots, columns);
    }
    return function_end(e);
}

// ---- A blend of lines, with the lanes along the columns. ----

static void add_to_blend(Emitter *e, const Value *factors, const Value *b, int count, Value column) {
    Value sum = mul(e, factors[0], b[0]), address = floats_on(e, parameter(e, STREAMER_C), column);
    for (int line = 1; line < count; line++)
        sum = multiply_add(e, factors[line], b[line], sum);
    store(e, address, add(e, load(e, LLVMTypeOf(sum), address), sum));
}

static void blend_lines(Emitter *e, OperandFormat format, Value k, int count) {
    int lanes = e->module->target.lanes, stretch = stretch_elements(format);
    bool scales_factors = format.in_blocks && format.multiplied == TYPE_F32;
    Value columns = parameter(e, STREAMER_COLUMNS), lines[BLENDED_LINES], factors[BLENDED_LINES], b[BLENDED_LINES];
    for (int line = 0; line < count; line++) {
        Value step = add(e, k, integer(e, line));
        lines[line] = bytes_on(e, parameter(e, STREAMER_B), mul(e, step, parameter(e, STREAMER_LINE_BYTES)));
        factors[line] = splat(e, load_element(e, e->f32, parameter(e, STREAMER_A), step), lanes);
    }
    EMIT_FOR (e, number, integer(e, 0), binary(e, LLVMUDiv, columns, integer(e, stretch)), 1) {
        Value stretches[BLENDED_LINES], scaled[BLENDED_LINES];
        for (int line = 0; line < count; line++) {
            stretches[line] = bytes_on(e, lines[line], times(e, number.counter, stretch_bytes(format)));
            prefetch(e, bytes_on(e, stretches[line], times(e, parameter(e, STREAMER_LINE_BYTES), BLENDED_AHEAD)),
                     CACHE_SECOND);
            scaled[line] = scales_factors ? mul(e, factors[line], block_scale(e, stretches[line])) : factors[line];
        }
        for (int first = 0; first < stretch; first += lanes) {
            for (int line = 0; line < count; line++)
                b[line] = scales_factors ? block_codes(e, stretches[line], integer(e, first), lanes)
                                         : load_in_stretch(e, format, stretches[line], first);
            add_to_blend(e, scaled, b, count, add(e, times(e, number.counter, stretch), integer(e, first)));
        }
    }
    if (format.in_blocks)
        return;
    EMIT_FOR (e, column, rounded_down(e, columns, stretch), columns, lanes) {
        Value mask = first_lanes(e, lanes, sub(e, columns, column.counter));
        for (int line = 0; line < count; line++)
            b[line] = load_rest(e, format, lines[line], column.counter, mask);
        add_to_blend(e, factors, b, count, column.counter);
    }
}

static Value blend_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "blend%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppiiip"), *e = &emitter;
    Value depth = parameter(e, STREAMER_DEPTH), whole = rounded_down(e, depth, BLENDED_LINES);
    EMIT_FOR (e, k, integer(e, 0), whole, BLENDED_LINES)
        blend_lines(e, format, k.counter, BLENDED_LINES);
    EMIT_FOR (e, k, whole, depth, 1)
        blend_lines(e, format, k.counter, 1);
    return function_end(e);
}

// ---- The turned tile, with the lanes along the rows. ----

typedef struct {
    int line_count, vectors;
    Value lines[CPU_MOST_TURNED_LINES], panels[CPU_TURNED_VECTORS]; // cursors
    Value sums[CPU_MOST_TURNED_LINES][CPU_TURNED_VECTORS];
} Turned;

static void add_step_to_turned(Emitter *e, const Turned *tile, int64_t step) {
    int lanes = e->module->target.lanes;
    Value a[CPU_TURNED_VECTORS];
    for (int v = 0; v < tile->vectors; v++)
        a[v] = load(e, value_type(e, TYPE_F32, lanes), cursor_at(e, tile->panels[v], step * lanes));
    for (int line = 0; line < tile->line_count; line++) {
        Value element = load(e, e->f32, cursor_at(e, tile->lines[line], step));
        for (int v = 0; v < tile->vectors; v++)
            add_product(e, tile->sums[line][v], a[v], splat(e, element, lanes));
    }
    end_step(e);
}

static void move_turned_on(Emitter *e, const Turned *tile, int64_t steps) {
    for (int v = 0; v < tile->vectors; v++)
        cursor_move(e, tile->panels[v], steps * e->module->target.lanes);
    for (int line = 0; line < tile->line_count; line++)
        cursor_move(e, tile->lines[line], steps);
}

static Value field_of(Emitter *e, LLVMTypeRef type, Value ahead, size_t offset) {
    return load(e, type, member_at(e, ahead, offset));
}

// Takes the steps of depth up to `end`. Its steps ask in turn for what the CpuAhead names, and for their own lines'
// next pieces, which would otherwise all miss the first cache at once.
static void run_turned(Emitter *e, const Turned *tile, Value end) {
    Value ahead = parameter(e, TURNED_AHEAD), depth = parameter(e, TURNED_DEPTH);
    Value wanted = cursor(e, field_of(e, e->pointer, ahead, offsetof(CpuAhead, start)));
    Value line_bytes = field_of(e, e->i64, ahead, offsetof(CpuAhead, line_bytes));
    Value advance = times(e, field_of(e, e->i64, ahead, offsetof(CpuAhead, bytes)), TURNED_RUN);
    advance = binary(e, LLVMUDiv, add(e, advance, sub(e, depth, integer(e, 1))), depth);
    EMIT_FOR (e, k, integer(e, 0), end, TURNED_RUN) {
        Value address = variable_get(e, wanted);
        variable_set(e, wanted, bytes_on(e, address, advance));
        for (int step = 0; step < TURNED_RUN; step++) {
            int line = step / 2;
            if (line < tile->line_count && step % 2 == 0) {
                prefetch(e, address, CACHE_SECOND);
                address = bytes_on(e, address, line_bytes);
            } else if (line < tile->line_count) {
                prefetch(e, cursor_at(e, tile->lines[line], 2L * TURNED_RUN), CACHE_FIRST);
            }
            add_step_to_turned(e, tile, step);
        }
        move_turned_on(e, tile, TURNED_RUN);
    }
}

// Eight sums hide the latency of two units that multiply, where there are registers for them.
static int turned_lines(const CpuTarget *target) {
    return target->registers > 16 ? CPU_MOST_TURNED_LINES : 6;
}

static Value turned_function(CpuModule *module, int vectors) {
    int64_t lanes = module->target.lanes;
    const char *name = arena_format(module->arena, "turned_tile%d", vectors * (int)lanes);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "ppipip"), *e = &emitter;
    Turned tile = {turned_lines(&module->target), .vectors = vectors};
    Value depth = parameter(e, TURNED_DEPTH), whole = rounded_down(e, depth, TURNED_RUN);
    for (int v = 0; v < vectors; v++)
        tile.panels[v] = cursor(e, floats_on(e, parameter(e, TURNED_PANELS), times(e, depth, v * lanes)));
    for (int line = 0; line < tile.line_count; line++) {
        tile.lines[line] = cursor(e, load_element(e, e->pointer, parameter(e, TURNED_LINES), integer(e, line)));
        for (int v = 0; v < vectors; v++)
            tile.sums[line][v] = zeroed_vector(e);
    }
    run_turned(e, &tile, whole);
    EMIT_FOR (e, k, whole, depth, 1) {
        add_step_to_turned(e, &tile, 0);
        move_turned_on(e, &tile, 1);
    }
    Value addresses[CPU_MOST_TURNED_LINES][CPU_TURNED_VECTORS];
    for (int line = 0; line < tile.line_count; line++)
        for (int v = 0; v < vectors; v++)
            addresses[line][v] =
                floats_on(e, parameter(e, TURNED_C), integer(e, line * CPU_TURNED_ROWS + v * module->target.lanes));
    EMIT_IF (e, accumulates, compare_integers(e, LLVMIntNE, parameter(e, TURNED_ACCUMULATE), integer(e, 0)), false)
        for (int line = 0; line < tile.line_count; line++)
            for (int v = 0; v < vectors; v++) {
                Value sum = variable_get(e, tile.sums[line][v]);
                variable_set(e, tile.sums[line][v], add(e, sum, load(e, LLVMTypeOf(sum), addresses[line][v])));
            }
    for (int line = 0; line < tile.line_count; line++)
        for (int v = 0; v < vectors; v++)
            store(e, addresses[line][v], variable_get(e, tile.sums[line][v]));
    return function_end(e);
}

// ---- Unpacking a line ----

static Value unpack_function(CpuModule *module, OperandFormat format) {
    const char *name = arena_format(module->arena, "unpack%s", operand_suffix(module->arena, format));
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pip"), *e = &emitter;
    int lanes = module->target.lanes, stretch = stretch_elements(format);
    Value line = parameter(e, UNPACK_LINE), count = parameter(e, UNPACK_COUNT);
    EMIT_FOR (e, number, integer(e, 0), binary(e, LLVMUDiv, count, integer(e, stretch)), 1) {
        Value from = bytes_on(e, line, times(e, number.counter, stretch_bytes(format))), floats[DLC_BLOCK_ELEMENTS];
        Value to = floats_on(e, parameter(e, UNPACK_FLOATS), times(e, number.counter, stretch));
        for (int first = 0; first < stretch; first += lanes)
            floats[first] = load_in_stretch(e, format, from, first);
        for (int first = 0; first < stretch; first += lanes)
            store(e, floats_on(e, to, integer(e, first)), floats[first]);
    }
    if (!format.in_blocks)
        EMIT_FOR (e, k, rounded_down(e, count, stretch), count, lanes)
            store(e, floats_on(e, parameter(e, UNPACK_FLOATS), k.counter),
                  load_rest(e, format, line, k.counter, first_lanes(e, lanes, sub(e, count, k.counter))));
    return function_end(e);
}

// ---- The description ----

// A small product has dots for one row only. Those for the most rows serve three rows too.
static void add_streamers(CpuModule *module, const FewRowsProduct *product, CpuFewRows *few) {
    if (!operand_is_plain(product->a))
        SET_FUNCTION(module, few->unpack_a, unpack_function(module, product->a));
    if (!product->along_depth) {
        SET_FUNCTION(module, few->blend, blend_function(module, product->b));
        return;
    }
    int most_rows = product->is_large ? CPU_FEW_ROWS : 1;
    for (int needed = 1; needed <= most_rows; needed++) {
        int computed = needed > 2 ? CPU_FEW_ROWS : needed;
        SET_FUNCTION(module, few->dots[needed], streaming_dots_function(module, computed, product->b));
    }
}

static void add_turned_tiles(CpuModule *module, const FewRowsProduct *product, CpuFewRows *few) {
    for (int vectors = 1; vectors <= CPU_TURNED_VECTORS; vectors++)
        SET_FUNCTION(module, few->turned[vectors], turned_function(module, vectors));
    SET_FUNCTION(module, few->pack_a, pack_function(module, PACK_TRANSPOSED, 1, product->a));
    if (!operand_is_plain(product->b))
        SET_FUNCTION(module, few->unpack_b, unpack_function(module, product->b));
}

const CpuFewRows *describe_few_rows(CpuModule *module, FewRowsProduct product) {
    bool streams = product.is_large ? product.fewest_rows <= CPU_FEW_ROWS
                                    : product.along_depth && product.fewest_rows <= CPU_MOST_DOT_ROWS;
    bool turns = product.is_large && product.along_depth && !product.is_held;
    if (product.a.in_blocks || (!streams && !turns))
        return NULL;
    CpuFewRows few = {.lanes = module->target.lanes, .turned_lines = turned_lines(&module->target)};
    if (streams)
        add_streamers(module, &product, &few);
    if (turns)
        add_turned_tiles(module, &product, &few);
    return table_add(&module->tables, &few, sizeof few);
}
