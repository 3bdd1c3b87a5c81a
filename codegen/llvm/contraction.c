// Describes a contraction to the runtime: its loops, the tiles and packing functions that suit it, and its epilogue.
#include "codegen/llvm/body.h"
#include "codegen/llvm/few_rows.h"
#include "codegen/llvm/packing.h"
#include "codegen/llvm/paired.h"
#include "codegen/llvm/sparse.h"
#include "codegen/llvm/tiles.h"
#include "codegen/llvm/winograd.h"
#include "common/abi/cpu_winograd.h"
#include "common/macros.h"

#include <string.h>

enum {
    FAR_STRIDE = 128,    // in floats
    BLOCK_COLUMNS = 128, // that the runtime takes at once, at the least
    BLOCK_DEPTH = 512,   // likewise, at the most
    MANY_PANELS = 8,
    LONG_CHAIN = 20, // in the units of op_cost
    FEW_INSTRS = 32,
    LARGE_MATRIX = 64 * 1024, // elements, from which a product with few rows waits for memory
};

static void emit_stages(Body *body, void *context) {
    (void)context;
    body_stages(body);
}

// The parameters of a CpuEpilogue.
enum { ARGUMENTS, SIZES, MATRIX, FIRST_ROW, END_ROW, FIRST_COLUMN, END_COLUMN, SUMS, SUM_STRIDE };

// An activation such as GELU is one long chain of instructions, which leaves room for four vectors at a time.
static bool is_one_long_chain(const Kernel *kernel) {
    int chains = 0;
    FOR_EACH (instr, kernel->instrs)
        chains += (*instr)->kind == INSTR_SCALAR && op_cost((*instr)->op) >= LONG_CHAIN;
    return chains == 1 && kernel->instrs.count <= FEW_INSTRS;
}

// Columns [first, end) of all the rows.
static void emit_columns(Emitter *e, const Kernel *kernel, Vectorization vectors, Value first, Value end) {
    const Contraction *contraction = &kernel->contraction;
    Value first_row = parameter(e, FIRST_ROW);
    Body body = body_begin(e, kernel, vectors, parameter(e, ARGUMENTS), parameter(e, SIZES));
    body_enter_point(&body, kernel_matrix_loops(kernel), parameter(e, MATRIX));
    EMIT_FOR (e, row, first_row, parameter(e, END_ROW), 1) {
        Value row_start = mul(e, sub(e, row.counter, first_row), parameter(e, SUM_STRIDE));
        body.product_row =
            element_address(e, e->f32, parameter(e, SUMS), sub(e, row_start, parameter(e, FIRST_COLUMN)));
        body_enter_point(&body, contraction->rows, row.counter);
        if (contraction->column)
            body_loop(&body, __builtin_ctz(contraction->column), first, end, emit_stages, NULL);
        else
            body_stages(&body);
    }
}

// Every block of columns but the last has a multiple of `column_unit`. Wider vectors take as much of it as they can.
static Value emit_epilogue(CpuModule *module, const Kernel *kernel, const char *name, int64_t column_unit) {
    Vectorization vectors = choose_vectors(kernel, kernel->contraction.column, module->target.lanes), wide = vectors;
    while (column_unit % vectors.lanes)
        vectors.lanes /= 2;
    if (wide.lanes == 2 * module->target.lanes && is_one_long_chain(kernel))
        wide.lanes *= 2;
    Emitter emitter = function_begin(module, name, "ppiiiiipi"), *e = &emitter;
    Value first = parameter(e, FIRST_COLUMN), end = parameter(e, END_COLUMN);
    if (wide.lanes > vectors.lanes &&
        dim_multiple(kernel_points(kernel, kernel->contraction.column)) % wide.lanes == 0) {
        Value wide_end = sub(e, end, binary(e, LLVMURem, sub(e, end, first), integer(e, wide.lanes)));
        emit_columns(e, kernel, wide, first, wide_end);
        first = wide_end;
    }
    emit_columns(e, kernel, vectors, first, end);
    return function_end(e);
}

static Dim stride_along(const Instr *load, int loop) {
    Dim stride;
    ENSURE(index_stride(&load->index, loop, &stride));
    return stride;
}

static Dim innermost_stride(const Instr *load, LoopSet loops) {
    return loops ? stride_along(load, 31 - __builtin_clz(loops)) : dim_of(0);
}

// The epilogue's one store, if it puts the sums as they are into consecutive columns. Otherwise NULL.
static const Instr *plain_store(const Kernel *kernel) {
    const Stage *stage = &kernel->stages.items[0];
    if (stage->effects.count != 1)
        return NULL;
    const Instr *store = stage->effects.items[0];
    bool is_plain = store->kind == INSTR_STORE && store->op == OP_COPY && store->type == TYPE_F32 && !store->guard &&
                    store->operands[0]->kind == INSTR_PRODUCT && index_is_affine(&store->index);
    return is_plain && dim_is(innermost_stride(store, kernel->contraction.column), 1) ? store : NULL;
}

static CpuNest describe_nest(CpuModule *module, const Kernel *kernel, LoopSet set) {
    const Instr *store = plain_store(kernel);
    CpuLoop loops[MAX_LOOPS];
    int count = 0;
    FOR_BITS (loop, set)
        loops[count++] =
            (CpuLoop){dim_describe(kernel->extents[loop]), dim_describe(stride_along(kernel->contraction.a, loop)),
                      dim_describe(stride_along(kernel->contraction.b, loop)),
                      dim_describe(store ? stride_along(store, loop) : dim_of(0))};
    return (CpuNest){count, table_add(&module->tables, loops, (size_t)count * sizeof(CpuLoop))};
}

// As many rows as leave registers for a row of b and an element of a. Each count divides a strip.
static int tile_rows_for(const CpuModule *module, int vectors) {
    int fitting = (module->target.registers - vectors - 2) / vectors;
    if (fitting >= 24)
        return 12; // and no more, since each row takes an address register too
    return fitting >= 8 ? 8 : 6;
}

// Only the last tile of a matrix is short. It deserves code of its own if it can have `needed` rows, and they are not
// few of many.
static bool deserves_short_tile(Dim rows, int needed, int tile_rows) {
    int64_t fewest = dim_multiple(rows);
    if (needed == CPU_SHORT_TILE_ROWS)
        return true;
    if (!dim_is_static(rows))
        return fewest < 16L * tile_rows;
    return fewest % tile_rows == needed && fewest < 32L * tile_rows;
}

// Short tiles come with 1, 2, 4 or 8 rows.
static int short_tile_rows(int needed, int tile_rows) {
    if (needed <= 2)
        return needed;
    if (needed <= 4)
        return 4;
    return needed <= 8 ? MIN(8, tile_rows) : tile_rows;
}

static CpuPanelCode describe_panels(CpuModule *module, const Kernel *kernel, TileShape tile) {
    const Contraction *contraction = &kernel->contraction;
    int tile_rows = tile.rows, vectors = tile.vectors;
    CpuPanelCode code = {.width = (int64_t)vectors * module->target.lanes};
    Dim rows = kernel_points(kernel, contraction->rows);
    for (int needed = 1; needed <= tile_rows; needed++) {
        int computed = deserves_short_tile(rows, needed, tile_rows) ? short_tile_rows(needed, tile_rows) : tile_rows;
        TileShape shorter = {computed, vectors,
                             .wanted_lines = tile.wanted_lines}; // seldom run, and so shared by all strides
        SET_FUNCTION(module, code.tiles[needed], tile_function(module, computed == tile_rows ? tile : shorter));
    }
    bool along_columns = !contraction->column || dim_is(innermost_stride(contraction->b, contraction->column), 1);
    OperandFormat format = operand_format(kernel, contraction->b);
    SET_FUNCTION(module, code.pack, pack_function(module, along_columns ? PACK_ROWS : PACK_ANY, vectors, format));
    if (!along_columns && dim_is(innermost_stride(contraction->b, contraction->depth), 1))
        SET_FUNCTION(module, code.pack_transposed, pack_function(module, PACK_TRANSPOSED, vectors, format));
    return code;
}

// Whether the tiles read a copy of their rows, rather than `a` itself.
static bool widens_a(const Kernel *kernel) {
    return !operand_is_plain(operand_format(kernel, kernel->contraction.a));
}

static bool wants_strips(const CpuModule *module, const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    Dim step = innermost_stride(contraction->a, contraction->depth);
    bool is_far = !dim_is_static(step) || dim_multiple(step) >= FAR_STRIDE || module->options.force_fast_paths;
    return (is_far || widens_a(kernel)) && !contraction->held &&
           dim_is(innermost_stride(contraction->a, contraction->rows), 1);
}

static const CpuFewRows *few_rows_for(CpuModule *module, const Kernel *kernel, OperandFormat a, OperandFormat b) {
    const Contraction *contraction = &kernel->contraction;
    bool along_depth = dim_is(innermost_stride(contraction->b, contraction->depth), 1);
    bool along_columns = dim_is(innermost_stride(contraction->b, contraction->column), 1);
    bool is_held = contraction->held != 0; // then tiles are faster than blends
    if (__builtin_popcount(contraction->depth) != 1 ||
        !dim_is(innermost_stride(contraction->a, contraction->depth), 1) ||
        !(along_depth || (along_columns && !is_held)))
        return NULL;
    Dim elements = kernel_points(kernel, contraction->column | contraction->depth);
    bool is_large = (is_held || !kernel_matrix_loops(kernel)) && dim_is_static(elements) &&
                    (dim_constant(elements) >= LARGE_MATRIX || module->options.force_fast_paths);
    int64_t fewest_rows = dim_multiple(kernel_points(kernel, contraction->rows));
    return describe_few_rows(module, (FewRowsProduct){a, b, along_depth, is_large, is_held, fewest_rows});
}

// What is known of the depth offsets that the runtime will give the tiles.
static int run_stride(const Kernel *kernel, const CpuContractionKernel *description) {
    const Contraction *contraction = &kernel->contraction;
    if (description->winograd)
        return contraction->node->attr.method == &winograd_for_weight
                   ? (int)winograd_image_stride(winograd_windows(contraction->node).channels, true)
                   : 1;
    if (description->strip_rows) // rows that are not consecutive stay in place
        return description->rows.count == 1 ? (int)description->strip_rows : 0;
    if (widens_a(kernel))
        return 1;
    if (!dim_is(innermost_stride(contraction->a, contraction->depth), 1))
        return 0;
    return description->depth.count == 1 ||
           dim_multiple(kernel->extents[31 - __builtin_clz(contraction->depth)]) % CPU_TILE_RUN == 0;
}

// Whether the access moves equally far from each point of these loops to the next.
static bool moves_evenly(const Kernel *kernel, const Instr *access, LoopSet loops) {
    bool is_even = true;
    FOR_BITS (loop, loops) {
        Dim inner_points = kernel_points(kernel, loops & ~(2 * BIT(loop) - 1));
        is_even &= dim_equal(stride_along(access, loop), dim_mul(innermost_stride(access, loops), inner_points));
    }
    return is_even;
}

static bool is_stream(const Kernel *kernel, const Instr *instr) {
    const Contraction *contraction = &kernel->contraction;
    bool moves_floats = (instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE) && !instr->guard &&
                        (instr->type == TYPE_F32 || type_is_narrow(instr->type));
    if (!moves_floats || !index_is_affine(&instr->index) || instr->loops != kernel->parallel)
        return false;
    return dim_is(innermost_stride(instr, contraction->column), 1) && moves_evenly(kernel, instr, contraction->rows) &&
           moves_evenly(kernel, instr, kernel_matrix_loops(kernel));
}

static CpuStream describe_stream(const Kernel *kernel, const Instr *access) {
    return (CpuStream){.argument = access->argument,
                       .element_bytes = type_bytes(access->type),
                       .offset = poly_describe(access->index.constant),
                       .matrix_stride = dim_describe(innermost_stride(access, kernel_matrix_loops(kernel))),
                       .row_stride = dim_describe(innermost_stride(access, kernel->contraction.rows)),
                       .is_written = access->kind == INSTR_STORE};
}

static void describe_streams(CpuModule *module, const Kernel *kernel, CpuContractionKernel *description) {
    if (description->rows.count == 0)
        return;
    CpuStream streams[CPU_MOST_STREAMS];
    FOR_EACH (instr, kernel->instrs)
        if (description->stream_count < CPU_MOST_STREAMS && is_stream(kernel, *instr))
            streams[description->stream_count++] = describe_stream(kernel, *instr);
    description->streams = table_add(&module->tables, streams, (size_t)description->stream_count * sizeof *streams);
}

// The fewest vectors to a panel that need no more panels than `most` would.
static int vectors_for(const CpuModule *module, Dim across, int most) {
    int64_t all = dim_is_static(across) ? CEIL_DIV(dim_constant(across), module->target.lanes) : most;
    return (int)CEIL_DIV(all, CEIL_DIV(all, most));
}

// Rows that serve many panels are seldom new. Short ones that lie end to end are one stream, which the processor
// follows.
static bool needs_rows_prefetched(const Kernel *kernel, int panel_width) {
    const Contraction *contraction = &kernel->contraction;
    Dim depth = kernel_points(kernel, contraction->depth), columns = kernel_points(kernel, contraction->column);
    bool is_one_stream = dim_equal(innermost_stride(contraction->a, contraction->rows), depth) &&
                         dim_at(depth, BLOCK_DEPTH) <= BLOCK_DEPTH;
    int64_t panels = MIN(dim_at(columns, BLOCK_COLUMNS), BLOCK_COLUMNS) / panel_width;
    return panels < MANY_PANELS && !contraction->held && !widens_a(kernel) && !is_one_stream;
}

// Then there is little of it to look ahead to.
static bool has_small_b(const Kernel *kernel) {
    Dim elements =
        kernel_points(kernel, kernel_matrix_loops(kernel) | kernel->contraction.column | kernel->contraction.depth);
    return dim_is_static(elements) && dim_constant(elements) < LARGE_MATRIX;
}

static void describe_tiles(CpuModule *module, const Kernel *kernel, CpuContractionKernel *description) {
    int lanes = module->target.lanes;
    Dim columns = kernel_points(kernel, kernel->contraction.column);
    int most = module->target.panel_width / lanes;
    int vectors = vectors_for(module, columns, may_take_pairs(module, kernel) ? MIN(most, MOST_PAIRED_PANEL) : most);
    description->winograd = describe_winograd(module, kernel);
    describe_streams(module, kernel, description);
    const Contraction *contraction = &kernel->contraction;
    OperandFormat a = operand_format(kernel, contraction->a), b = operand_format(kernel, contraction->b);
    description->few_rows = few_rows_for(module, kernel, a, b);
    if (wants_strips(module, kernel)) {
        description->strip_rows = MAX(24, 3 * lanes);
        SET_FUNCTION(module, description->pack_strip,
                     pack_function(module, PACK_ROWS, (int)description->strip_rows / lanes, a));
    }
    TileShape tile = {tile_rows_for(module, vectors), vectors, .run_stride = run_stride(kernel, description)};
    tile.prefetches = tile.run_stride <= 1 && (description->winograd || needs_rows_prefetched(kernel, vectors * lanes));
    if (!description->winograd && (description->strip_rows || !has_small_b(kernel)))
        tile.wanted_lines = streams_panels(kernel) ? lines_to_stream(module, vectors, CPU_TILE_RUN) : 1;
    description->tile_rows = tile.rows;
    description->full = describe_panels(module, kernel, tile);
    tile.vectors = dim_is_static(columns) ? (int)(CEIL_DIV(dim_constant(columns), lanes) % vectors) : 0;
    if (tile.vectors)
        description->last = describe_panels(module, kernel, tile);
}

static CpuOperand describe_operand(CpuModule *module, const Kernel *kernel, const Instr *load) {
    OperandFormat format = operand_format(kernel, load);
    CpuOperand operand = {load->argument, poly_describe(load->index.constant), type_bytes(format.stored),
                          .in_blocks = format.in_blocks};
    if (!operand_is_plain(format))
        SET_FUNCTION(module, operand.widen, widen_function(module, format));
    return operand;
}

const void *emit_contraction_kernel(CpuModule *module, const Kernel *kernel, const char *name) {
    const Contraction *contraction = &kernel->contraction;
    CpuContractionKernel description = {
        .matrices = describe_nest(module, kernel, kernel_matrix_loops(kernel)),
        .rows = describe_nest(module, kernel, contraction->rows),
        .depth = describe_nest(module, kernel, contraction->depth),
        .columns = dim_describe(kernel_points(kernel, contraction->column)),
        .column_stride = dim_describe(innermost_stride(contraction->b, contraction->column)),
        .operands = {describe_operand(module, kernel, contraction->a),
                     describe_operand(module, kernel, contraction->b)},
        .held = contraction->held,
        .small_blocks = module->options.force_fast_paths,
    };
    const Instr *store = plain_store(kernel);
    description.only_stores = store != NULL;
    if (store)
        description.result =
            (CpuOperand){store->argument, poly_describe(store->index.constant), .element_bytes = sizeof(float)};
    describe_tiles(module, kernel, &description);
    description.sparse = description.winograd || description.held ? NULL : describe_sparse(module, kernel);
    description.paired = describe_paired(module, kernel, &description);
    // A kernel for compact weights has the same stages as the plain one.
    void **epilogue = map_slot(module->arena, &module->epilogues, (const void *)&kernel->stages.items, sizeof(Stage *));
    if (!*epilogue)
        *epilogue = emit_epilogue(module, kernel, name, description.full.width);
    SET_FUNCTION(module, description.epilogue, *epilogue);
    module->scratch_bytes = MAX(module->scratch_bytes, CPU_CONTRACTION_SCRATCH);
    return table_add(&module->tables, &description, sizeof description);
}
