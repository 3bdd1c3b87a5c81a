#include "codegen/llvm/sparse.h"

#include "codegen/llvm/packing.h"
#include "common/macros.h"

enum { SPARSE, LINE_OFFSETS, MASKS, LINES, DEPTH_OFFSETS, PANELS, SUMS }; // the tile's parameters

// Clears the lowest bit of the variable, and gives its number.
static Value take_lowest_bit(Emitter *e, Value bits) {
    Value left = variable_get(e, bits), never_zero = constant_of(value_type(e, TYPE_BOOL, 1), 1);
    variable_set(e, bits, binary(e, LLVMAnd, left, sub(e, left, integer(e, 1))));
    return intrinsic(e, "llvm.cttz", &e->i64, 1, (Value[]){left, never_zero}, 2);
}

// One line's sums stay in registers, and take only the steps that its mask names.
static void emit_line(Emitter *e, Value line, Value mask, int vectors) {
    int lanes = e->module->target.lanes, width = SPARSE_PANEL_VECTORS * lanes;
    LLVMTypeRef vector = value_type(e, TYPE_F32, lanes);
    Value stored = floats_on(e, parameter(e, SUMS), mul(e, line, integer(e, SPARSE_MOST_LANES)));
    Value elements = floats_on(e, parameter(e, SPARSE), load_element(e, e->i64, parameter(e, LINE_OFFSETS), line));
    Value sums[SPARSE_MOST_PANELS * SPARSE_PANEL_VECTORS], steps = variable(e, e->i64, 1);
    for (int v = 0; v < vectors; v++) {
        sums[v] = variable(e, vector, 1);
        variable_set(e, sums[v], load_element(e, vector, stored, integer(e, v)));
    }
    variable_set(e, steps, mask);
    EMIT_FOR (e, done, integer(e, 0), unary_intrinsic(e, "llvm.ctpop", mask), 1) {
        Value k = take_lowest_bit(e, steps), offset = load_element(e, e->i64, parameter(e, DEPTH_OFFSETS), k);
        Value factor = splat(e, load_element(e, e->f32, elements, offset), lanes);
        Value step = floats_on(e, parameter(e, PANELS), mul(e, k, integer(e, width)));
        for (int v = 0; v < vectors; v++) {
            int place = v / SPARSE_PANEL_VECTORS * SPARSE_STEPS * width + v % SPARSE_PANEL_VECTORS * lanes;
            Value packed = load(e, vector, floats_on(e, step, integer(e, place)));
            variable_set(e, sums[v], multiply_add(e, factor, packed, variable_get(e, sums[v])));
        }
    }
    for (int v = 0; v < vectors; v++)
        store(e, element_address(e, vector, stored, integer(e, v)), variable_get(e, sums[v]));
}

static Value sparse_tile_function(CpuModule *module, int panels) {
    int vectors = panels * SPARSE_PANEL_VECTORS;
    const char *name = arena_format(module->arena, "sparse_tile%d", vectors * module->target.lanes);
    if (LLVMGetNamedFunction(module->llvm, name))
        return LLVMGetNamedFunction(module->llvm, name);
    Emitter emitter = function_begin(module, name, "pppippp"), *e = &emitter;
    EMIT_FOR (e, line, integer(e, 0), parameter(e, LINES), 1) {
        Value mask = load_element(e, e->i64, parameter(e, MASKS), line.counter);
        EMIT_IF (e, any, compare_integers(e, LLVMIntNE, mask, integer(e, 0)), false)
            emit_line(e, line.counter, mask, vectors);
    }
    return function_end(e);
}

// Beside the sums it takes a register for the factor, and one for the product where that is an instruction of its own.
static int most_panels(const CpuTarget *target) {
    int spare = target->lanes > 4 ? 1 : 2;
    int vectors = MIN(target->registers - spare, SPARSE_MOST_LANES / target->lanes);
    return MIN(vectors / SPARSE_PANEL_VECTORS, SPARSE_MOST_PANELS);
}

static bool is_unit_loop(const Instr *load, LoopSet loops) {
    Dim stride;
    return __builtin_popcount(loops) == 1 && index_stride(&load->index, __builtin_ctz(loops), &stride) &&
           dim_is(stride, 1);
}

// For the operand whose lanes are these loops.
static void describe_packing(CpuModule *module, const Kernel *kernel, int operand, LoopSet lanes, CpuSparse *sparse) {
    const Instr *load = operand == 0 ? kernel->contraction.a : kernel->contraction.b;
    bool along_lanes = is_unit_loop(load, lanes);
    if (!along_lanes && !(__builtin_popcount(lanes) == 1 && is_unit_loop(load, kernel->contraction.depth)))
        return;
    PackKind kind = along_lanes ? PACK_ROWS : PACK_TRANSPOSED;
    SET_FUNCTION(module, sparse->packs[operand],
                 pack_function(module, kind, SPARSE_PANEL_VECTORS, operand_format(kernel, load)));
}

const CpuSparse *describe_sparse(CpuModule *module, const Kernel *kernel) {
    const Contraction *contraction = &kernel->contraction;
    bool is_large = kernel_may_reach(kernel, contraction->rows, SPARSE_FEWEST_LINES) &&
                    kernel_may_reach(kernel, contraction->column, SPARSE_FEWEST_LINES) &&
                    kernel_may_reach(kernel, contraction->depth, SPARSE_STEPS);
    if (!module->options.optimize || !(is_large || module->options.force_fast_paths) ||
        operand_format(kernel, contraction->a).in_blocks || operand_format(kernel, contraction->b).in_blocks)
        return NULL;
    CpuSparse sparse = {(int64_t)SPARSE_PANEL_VECTORS * module->target.lanes,
                        .most_panels = most_panels(&module->target)};
    for (int panels = 1; panels <= sparse.most_panels; panels++)
        SET_FUNCTION(module, sparse.tiles[panels], sparse_tile_function(module, panels));
    describe_packing(module, kernel, 0, contraction->rows, &sparse);
    describe_packing(module, kernel, 1, contraction->column, &sparse);
    return table_add(&module->tables, &sparse, sizeof sparse);
}
