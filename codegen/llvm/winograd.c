#include "codegen/llvm/winograd.h"

#include "codegen/llvm/packing.h"
#include "codegen/llvm/transforms.h"
#include "common/macros.h"

#include <inttypes.h>

enum { SIDE = WINOGRAD_SIDE, TAPS = WINOGRAD_TAPS, MOST_AT_ONCE = 4 };

// The parameters of a CpuTapsTile.
enum { IMAGE, IMAGE_OFFSETS, PACKED_TAPS, CHANNELS, SUMS, SUM_OFFSETS, SUM_STRIDE, ACCUMULATES };

// One column of the grid of points, for a few tiles. Its sums fill the registers.
typedef struct {
    int number, tiles;
    int64_t tile_stride;     // in the image's points
    Value taps, image[SIDE]; // cursors
    Value sums[SIDE][MOST_AT_ONCE];
} Column;

static Value point_address(Emitter *e, int array, int offsets, const Column *column, int row) {
    return floats_on(e, parameter(e, array),
                     load_element(e, e->i64, parameter(e, offsets), integer(e, row * SIDE + column->number)));
}

static Value sum_address(Emitter *e, const Column *column, int row, int tile) {
    return floats_on(e, point_address(e, SUMS, SUM_OFFSETS, column, row),
                     mul(e, parameter(e, SUM_STRIDE), integer(e, tile)));
}

// The columns share out the cache lines of one channel of the taps that follow.
static void fetch_next_taps(Emitter *e, const Column *column, Value taps, int64_t channel_floats) {
    Value next = floats_on(e, taps, mul(e, parameter(e, CHANNELS), integer(e, channel_floats)));
    for (int64_t line = column->number; line * LINE_FLOATS < channel_floats; line += SIDE)
        prefetch(e, floats_on(e, next, integer(e, line * LINE_FLOATS)), CACHE_SECOND);
}

// LLVM drops what only the other columns need.
static void add_channel(Emitter *e, const Column *column) {
    int64_t lanes = e->module->target.lanes, channel_floats = lanes * TAPS * TAPS;
    Value taps = cursor_at(e, column->taps, 0);
    fetch_next_taps(e, column, taps, channel_floats);
    Value across[SIDE] = {0}, points[SIDE];
    for (int i = 0; i < TAPS; i++) {
        Value line[SIDE] = {0};
        for (int j = 0; j < TAPS; j++)
            line[j] = load_element(e, value_type(e, TYPE_F32, (int)lanes), taps, integer(e, i * TAPS + j));
        expand_line(e, GRID_WEIGHT, line, points);
        across[i] = points[column->number];
    }
    expand_line(e, GRID_WEIGHT, across, points);
    for (int row = 0; row < SIDE; row++) {
        for (int tile = 0; tile < column->tiles; tile++) {
            Value element = load(e, e->f32, cursor_at(e, column->image[row], tile * column->tile_stride));
            Value sum = column->sums[row][tile];
            variable_set(e, sum, multiply_add(e, element, points[row], variable_get(e, sum)));
        }
        cursor_move(e, column->image[row], 1);
    }
    cursor_move(e, column->taps, channel_floats);
}

// It goes on from earlier sums, so that their order is that of a tile which takes all the channels.
static void emit_column(Emitter *e, Column column) {
    LLVMTypeRef vector = value_type(e, TYPE_F32, e->module->target.lanes);
    column.taps = cursor(e, parameter(e, PACKED_TAPS));
    for (int row = 0; row < SIDE; row++) {
        column.image[row] = cursor(e, point_address(e, IMAGE, IMAGE_OFFSETS, &column, row));
        for (int tile = 0; tile < column.tiles; tile++)
            column.sums[row][tile] = zeroed_variable(e, vector);
    }
    EMIT_IF (e, goes_on, compare_integers(e, LLVMIntNE, parameter(e, ACCUMULATES), integer(e, 0)), false)
        for (int row = 0; row < SIDE; row++)
            for (int tile = 0; tile < column.tiles; tile++)
                variable_set(e, column.sums[row][tile], load(e, vector, sum_address(e, &column, row, tile)));
    EMIT_FOR (e, channel, integer(e, 0), parameter(e, CHANNELS), 1)
        add_channel(e, &column);
    for (int row = 0; row < SIDE; row++)
        for (int tile = 0; tile < column.tiles; tile++)
            store(e, sum_address(e, &column, row, tile), variable_get(e, column.sums[row][tile]));
}

static Value taps_tile_function(CpuModule *module, int tiles, int64_t tile_stride) {
    const char *name = arena_format(module->arena, "taps_tile.stride%" PRId64, tile_stride);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pppippii"), *e = &emitter;
    for (int number = 0; number < SIDE; number++)
        emit_column(e, (Column){number, tiles, .tile_stride = tile_stride});
    return function_end(e);
}

// Each call expands the taps again, so with fewer registers it pays for fewer tiles.
static const CpuFewTiles *describe_few_tiles(CpuModule *module, Windows windows, OperandFormat weights) {
    bool has_many_registers = module->target.registers > 16;
    CpuFewTiles few = {module->target.lanes, has_many_registers ? MOST_AT_ONCE : 2,
                       .most_tiles = has_many_registers ? WINOGRAD_FEW_TILES : 4};
    if (winograd_image_tiles(windows.height, windows.width) > few.most_tiles)
        return NULL;
    SET_FUNCTION(module, few.pack, pack_function(module, PACK_ROWS, 1, weights));
    SET_FUNCTION(module, few.expand, transform_function(module, GRID_WEIGHT, true, PLAIN_OPERAND));
    SET_FUNCTION(module, few.tile,
                 taps_tile_function(module, (int)few.tiles_at_once, winograd_channel_stride(windows.channels)));
    return table_add(&module->tables, &few, sizeof few);
}

const CpuWinograd *describe_winograd(CpuModule *module, const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    if (!runs_by_winograd(kernel))
        return NULL;
    Windows windows = winograd_windows(contraction->node);
    bool for_weight = contraction->node->attr.method == &winograd_for_weight;
    CpuWinograd winograd = {windows.height, windows.width, windows.channels, for_weight,
                            .workspace_argument = contraction->workspace};
    OperandFormat a = operand_format(kernel, contraction->a), b = operand_format(kernel, contraction->b);
    SET_FUNCTION(module, winograd.expand_a, transform_function(module, GRID_INPUT, true, a));
    SET_FUNCTION(module, winograd.expand_b,
                 transform_function(module, for_weight ? GRID_OUTPUT : GRID_WEIGHT, true, b));
    SET_FUNCTION(module, winograd.collapse,
                 transform_function(module, for_weight ? GRID_WEIGHT : GRID_OUTPUT, false, PLAIN_OPERAND));
    if (may_have_few_tiles(contraction->node))
        winograd.few_tiles = describe_few_tiles(module, windows, b);
    int64_t scratch_bytes = ROUND_UP(winograd_scratch_bytes(windows.channels, for_weight), DLC_ALIGNMENT);
    module->scratch_bytes = MAX(module->scratch_bytes, scratch_bytes);
    return table_add(&module->tables, &winograd, sizeof winograd);
}
