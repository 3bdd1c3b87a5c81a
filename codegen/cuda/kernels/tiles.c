// Elementwise kernels whose operands lie in two different orders. A block takes a square tile of two loops. It reads
// and writes each operand along that operand's own order, and turns it in shared memory, whose rows are padded by one
// element so that a column's elements lie in different banks.
#include "codegen/cuda/kernels/bodies.h"
#include "common/macros.h"

enum { TILE = WARP };

// Opens a sweep over the tile, in which `fast` runs across each warp.
static void open_sweep(Writer *writer, const Mapping *mapping, int fast, int slow) {
    const Dim *extents = writer->call->kernel->extents;
    line(writer, "#pragma unroll");
    open_scope(writer, "for (int step = 0; step < %d; step++)", TILE * TILE / mapping->threads);
    line(writer, "const int x = threadIdx.x %% %d, y = threadIdx.x / %d + step * %d;", TILE, TILE,
         mapping->threads / TILE);
    line(writer, "const i64 i%d = corner%d + x, i%d = corner%d + y;", fast, fast, slow, slow);
    open_scope(writer, "if (i%d < %s && i%d < %s)", fast, size_text(writer, extents[fast]), slow,
               size_text(writer, extents[slow]));
}

static void close_sweep(Writer *writer) {
    close_scope(writer);
    close_scope(writer);
}

static void write_corner(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    LoopSet others = kernel->parallel;
    const int loops[] = {mapping->across, mapping->turned_loop};
    line(writer, "u32 rest = block;");
    for (int i = 0; i < COUNT_OF(loops); i++) {
        int loop = loops[i];
        line(writer, "const u32 tiles%d = (%s + %d) / %d;", loop, size_text(writer, kernel->extents[loop]), TILE - 1,
             TILE);
        line(writer, "const i64 corner%d = (i64)(rest %% tiles%d) * %d;", loop, loop, TILE);
        line(writer, "rest /= tiles%d;", loop);
        set_blocks(writer, i, kernel->extents[loop], TILE);
        others &= ~BIT(loop);
    }
    set_blocks(writer, 2, kernel_points(kernel, others), 1);
    write_counters(writer, others, "rest");
}

// Copies the turned loads into their tiles, or the tiles to the turned stores.
static void write_turned_sweep(Writer *writer, const Mapping *mapping, InstrKind kind) {
    VEC(const Instr *) accesses = {0};
    FOR_EACH (instr, writer->call->kernel->instrs)
        if ((*instr)->kind == kind && is_turned(mapping, *instr))
            vec_push(writer->arena, &accesses, *instr);
    if (!accesses.count)
        return;
    if (kind == INSTR_STORE)
        line(writer, "__syncthreads();");
    open_sweep(writer, mapping, mapping->turned_loop, mapping->across);
    FOR_EACH (item, accesses) {
        const Instr *access = *item;
        if (kind == INSTR_LOAD)
            line(writer, "tile%d[y][x] = %s;", access->id, value_text(writer, access));
        else
            line(writer, "a%d[%s] = tile%d[y][x];", access->argument, index_text(writer, &access->index), access->id);
    }
    close_sweep(writer);
    if (kind == INSTR_LOAD)
        line(writer, "__syncthreads();");
}

static void write_main_sweep(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    open_sweep(writer, mapping, mapping->across, mapping->turned_loop);
    FOR_EACH (instr, kernel->instrs)
        if ((*instr)->kind == INSTR_LOAD && is_turned(mapping, *instr))
            define_value(writer, *instr, arena_format(writer->arena, "tile%d[x][y]", (*instr)->id));
    VEC(Instr *) direct = {0};
    FOR_EACH (effect, kernel->stages.items[0].effects) {
        if (is_turned(mapping, *effect))
            line(writer, "tile%d[x][y] = %s;", (*effect)->id, value_text(writer, (*effect)->operands[0]));
        else
            vec_push(writer->arena, &direct, *effect);
    }
    write_effects(writer, direct.items, direct.count);
    close_sweep(writer);
}

void write_tiles(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    begin_stage(writer, 0, NO_LOOP);
    int tiles = 0;
    FOR_EACH (instr, kernel->instrs)
        if (is_turned(mapping, *instr))
            line(writer, "auto &tile%d = shared_tile<%s, %d>();", (*instr)->id,
                 stored_type(kernel->arguments.items[(*instr)->argument].type), tiles++);
    write_corner(writer, mapping);
    write_turned_sweep(writer, mapping, INSTR_LOAD);
    write_main_sweep(writer, mapping);
    write_turned_sweep(writer, mapping, INSTR_STORE);
}
