// Generates a kernel that is a nest of loops. Its parallel loops are cut into units for the threads:
//
//   for unit in [first, end):      the outer loops, flattened, and a chunk of the next one
//       for the chunk:
//           for the rest, which are short, with the vector loop last:
//               the stages
#include "codegen/llvm/body.h"
#include "codegen/llvm/neighbours.h"
#include "common/abi/cpu_abi.h"
#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

// Enough to hide the divisions that find where a unit is. A point with several neighbours' windows takes far longer.
enum { POINTS_PER_UNIT = 4096, JOINED_POINTS_PER_UNIT = 256 };

// See fetch_later_rows.
enum {
    LONGEST_SLICE = 1024, // a longer one is a stream in itself
    FLOATS_AHEAD = 256,
};

typedef struct {
    int order[MAX_LOOPS], count; // the parallel loops, outermost first
    int chunked;                 // its place in `order`, or -1 if one unit holds everything
    int64_t chunk;
} Units;

static int64_t stride_size(const Instr *access, int loop) {
    Dim stride;
    return index_stride(&access->index, loop, &stride) && !dim_is(stride, 0) ? llabs(dim_at(stride, POINTS_PER_UNIT))
                                                                             : INT64_MAX;
}

// The vector loop goes last, unless the kernel transposes. Then the loops follow the access that goes lane by lane, so
// that each of its cache lines is used up at once; the other accesses move whole lines anyway.
static void order_loops(const Kernel *kernel, Vectorization vectors, Units *units) {
    int64_t strides[MAX_LOOPS];
    FOR_BITS (loop, kernel->parallel) {
        int64_t stride = vectors.transposed ? stride_size(vectors.transposed, loop) : loop != vectors.loop;
        int at = units->count++;
        for (; at > 0 && strides[at - 1] < stride; at--) {
            units->order[at] = units->order[at - 1];
            strides[at] = strides[at - 1];
        }
        units->order[at] = loop;
        strides[at] = stride;
    }
}

// Each has about `most` points.
static Units cut_into_units(const Kernel *kernel, Vectorization vectors, int64_t most) {
    Units units = {.chunk = 1};
    order_loops(kernel, vectors, &units);
    int64_t points = dim_at(kernel_points(kernel, kernel->stages.items[0].loops), most);
    bool has_lanes = vectors.loop < 0 || !HAS_BIT(kernel->parallel, vectors.loop); // the vector loop is never flattened
    for (units.chunked = units.count - 1; units.chunked >= 0; units.chunked--) {
        int loop = units.order[units.chunked];
        has_lanes |= loop == vectors.loop;
        if (has_lanes &&
            (!dim_is_static(kernel->extents[loop]) || dim_multiple(kernel->extents[loop]) > most / points)) {
            units.chunk = ROUND_UP(MAX(most / points, 1), loop == vectors.loop ? vectors.lanes : 1);
            break;
        }
        points = dim_at(dim_times(kernel->extents[loop], points), most);
    }
    return units;
}

// The stride between the load's rows, if they are short runs of floats with gaps between them. Otherwise 0.
static Dim gapped_stride(const Kernel *kernel, const Instr *load, int along, int down) {
    Dim stride, row_stride, length = kernel->extents[along];
    if (load->kind != INSTR_LOAD || load->type != TYPE_F32 || load->guard || !index_is_affine(&load->index) ||
        kernel->arguments.items[load->argument].storage != DLC_STORAGE_PLAIN)
        return dim_of(0);
    ENSURE(index_stride(&load->index, along, &stride) && index_stride(&load->index, down, &row_stride));
    bool has_gaps = !dim_is_static(row_stride) || dim_constant(row_stride) > dim_constant(length);
    return dim_is(stride, 1) && has_gaps ? row_stride : dim_of(0);
}

// The processor follows a stream only after a few cache lines, and loses it at each gap. So it never catches up with
// a kernel that reads slices of rows, as a recurrent cell does with its gates.
static void fetch_later_rows(Body *body, const Units *units) {
    const Kernel *kernel = body->kernel;
    Emitter *e = body->e;
    int along = body->vectors.loop;
    if (units->count < 2 || units->order[units->count - 1] != along || kernel->stages.items[0].loops ||
        !dim_is_static(kernel->extents[along]) || dim_constant(kernel->extents[along]) > LONGEST_SLICE)
        return;
    int64_t rows_ahead = CEIL_DIV(FLOATS_AHEAD, dim_constant(kernel->extents[along]));
    FOR_EACH (load, kernel->instrs) {
        Dim stride = gapped_stride(kernel, *load, along, units->order[units->count - 2]);
        if (dim_is(stride, 0))
            continue;
        Access access = body_access(body, *load);
        Value row = floats_on(e, access.base, size_value(e, dim_times(stride, rows_ahead), body->sizes));
        for (int lane = 0; lane < access.lanes; lane += LINE_FLOATS)
            prefetch(e, floats_on(e, row, add(e, access.first, integer(e, lane))), CACHE_FIRST);
    }
}

static void emit_whole_loops(Body *body, void *context) {
    const Units *units = context;
    int next = __builtin_popcount(body->open);
    if (next == units->count) {
        fetch_later_rows(body, units);
        body_stages(body);
        return;
    }
    int loop = units->order[next];
    body_loop(body, loop, integer(body->e, 0), size_value(body->e, body->kernel->extents[loop], body->sizes),
              emit_whole_loops, context);
}

static LoopSet flattened_loops(const Units *units) {
    LoopSet loops = 0;
    for (int i = 0; i < units->chunked; i++)
        loops |= BIT(units->order[i]);
    return loops;
}

static void emit_unit(Body *body, Units *units, Value unit) {
    Emitter *e = body->e;
    int loop = units->order[units->chunked];
    Value extent = size_value(e, body->kernel->extents[loop], body->sizes), chunk = integer(e, units->chunk);
    if (units->chunked > 0) {
        Value chunks = binary(e, LLVMUDiv, add(e, extent, integer(e, units->chunk - 1)), chunk);
        body_enter_point(body, flattened_loops(units), binary(e, LLVMUDiv, unit, chunks));
        unit = binary(e, LLVMURem, unit, chunks);
    }
    Value first = mul(e, unit, chunk);
    body_loop(body, loop, first, smaller(e, add(e, first, chunk), extent), emit_whole_loops, units);
}

// The parameters of a CpuLoopsKernel's `run`.
enum { ARGUMENTS, SIZES, FIRST_UNIT, END_UNIT };

const void *emit_loops_kernel(CpuModule *module, const Kernel *kernel, const char *name) {
    const Stage *first_stage = &kernel->stages.items[0];
    Vectorization vectors = choose_vectors(kernel, kernel->parallel | (first_stage->ordered ? 0 : first_stage->loops),
                                           module->target.lanes);
    Dim work = kernel_points(kernel, kernel->parallel | first_stage->loops);
    work = dim_with_multiple(work, (int64_t)MIN(1 + (double)dim_multiple(work) * vectors.cycles, 0x1p60));
    const Kernel *joined =
        module->options.optimize && !vectors.transposed ? join_neighbours(module->arena, kernel, vectors.loop) : NULL;
    int64_t unit_points = module->options.force_fast_paths ? 32 : joined ? JOINED_POINTS_PER_UNIT : POINTS_PER_UNIT;
    if (joined) { // its neighbours fill the waits that a second vector would
        kernel = joined;
        vectors.lanes = MIN(vectors.lanes, module->target.lanes);
    }
    Units units = cut_into_units(kernel, vectors, unit_points);

    Emitter e = function_begin(module, name, "ppii");
    Body body = body_begin(&e, kernel, vectors, parameter(&e, ARGUMENTS), parameter(&e, SIZES));
    body.keeps_order = joined != NULL;
    if (units.chunked < 0)
        emit_whole_loops(&body, &units);
    else
        EMIT_FOR (&e, unit, parameter(&e, FIRST_UNIT), parameter(&e, END_UNIT), 1)
            emit_unit(&body, &units, unit.counter);

    CpuLoopsKernel description = {
        .outer = dim_describe(kernel_points(kernel, flattened_loops(&units))),
        .extent = dim_describe(units.chunked < 0 ? dim_of(1) : kernel->extents[units.order[units.chunked]]),
        .chunk = units.chunk,
        .work = dim_describe(work)};
    SET_FUNCTION(module, description.run, function_end(&e));
    return table_add(&module->tables, &description, sizeof description);
}
