// Scatters that give the same bits on every run.
//
// Integers combine in any order, so they use atomics. For floats, each target has one owner, chosen by a hash. An owner
// is a block: its threads look at the targets of as many updates at a time, and it carries out its own in their order.
// To do so, a warp's threads take neighbouring points of the `across` loop, such as the columns of a table's row.
#include "codegen/cuda/kernels/bodies.h"
#include "common/macros.h"

enum { UPDATES_IN_FLIGHT = 8 }; // fetched together, since one target may take most of the updates

void write_atomics(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    const Stage *stage = &kernel->stages.items[0];
    const Instr *store = stage->effects.items[0];
    Dim points = kernel_points(kernel, kernel->parallel | stage->loops);
    set_blocks(writer, 0, points, mapping->threads);
    begin_stage(writer, 0, NO_LOOP);
    line(writer, "const i64 point = (i64)blockIdx.x * %d + threadIdx.x;", mapping->threads);
    line(writer, "if (point >= %s) return;", size_text(writer, points));
    write_counters(writer, kernel->parallel | stage->loops, "point");
    const char *target = index_text(writer, &store->index), *value = value_text(writer, store->operands[0]);
    if (store->op == OP_COPY) // a fill, in which threads that meet write the same value
        line(writer, "*(volatile i32 *)&a%d[%s] = %s;", store->argument, target, value);
    else
        line(writer, "%s(&a%d[%s], %s);", store->op == OP_ADD ? "atomicAdd" : "atomicMax", store->argument, target,
             value);
}

// The terms of the target's index that change from update to update, or else the rest of it.
static Index part_of_target(const Writer *writer, const Stage *stage, bool moving) {
    const Index *target = &stage->effects.items[0]->index;
    Index part = {.terms = NEW_ARRAY(writer->arena, Term, target->term_count)};
    if (!moving)
        part.constant = target->constant;
    for (int i = 0; i < target->term_count; i++)
        if (((target->terms[i].atom->loops & stage->loops) != 0) == moving)
            part.terms[part.term_count++] = target->terms[i];
    return part;
}

static void write_block(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    int across = mapping->across;
    LoopSet others = kernel->parallel & ~(across == NO_LOOP ? 0 : BIT(across));
    Dim columns = across == NO_LOOP ? dim_of(1) : kernel->extents[across];
    set_blocks(writer, 0, columns, WARP);
    set_blocks(writer, 1, dim_times(kernel_points(kernel, others), mapping->owners), 1);

    line(writer, "const u32 strips = (%s + %d) / %d;", size_text(writer, columns), WARP - 1, WARP);
    line(writer, "const u32 owner = blockIdx.x / strips %% %d, point = blockIdx.x / strips / %d;", mapping->owners,
         mapping->owners);
    line(writer, "const i64 column = (i64)(blockIdx.x %% strips) * %d + threadIdx.x %% %d;", WARP, WARP);
    line(writer, "const bool live = column < %s;", size_text(writer, columns));
    write_counters(writer, others, "point");
    write_counters(writer, kernel->parallel & ~others, "column");
}

// Defines `target`, that of this thread's update, and `mine`, with a bit for each of the warp's that the block owns.
static void write_ballot(Writer *writer, const Mapping *mapping, const Stage *stage, const char *updates) {
    Index moving = part_of_target(writer, stage, true);
    line(writer, "i64 target = NOWHERE;");
    open_scope(writer, "if (base + threadIdx.x < %s)", updates);
    write_counters(writer, stage->loops, "(base + threadIdx.x)");
    line(writer, "target = %s;", index_text(writer, &moving));
    close_scope(writer);
    line(writer, "u32 mine = __ballot_sync(WHOLE_WARP, target != NOWHERE && owner_of(target, %d) == owner);",
         mapping->owners);
}

static void write_updates(Writer *writer, const Stage *stage) {
    const Instr *store = stage->effects.items[0];
    open_scope(writer, "while (mine)");
    line(writer, "%s values[%d] = {};", combined_type(writer, store), UPDATES_IN_FLIGHT);
    line(writer, "u32 fetched = mine;");
    line(writer, "#pragma unroll");
    open_scope(writer, "for (int at = 0; at < %d; at++, fetched &= fetched - 1)", UPDATES_IN_FLIGHT);
    open_scope(writer, "if (live && fetched)");
    line(writer, "const i64 turn = base + threadIdx.x / %d * %d + __ffs(fetched) - 1;", WARP, WARP);
    write_counters(writer, stage->loops, "turn");
    line(writer, "values[at] = %s;", value_text(writer, store->operands[0]));
    close_scope(writer);
    close_scope(writer);
    line(writer, "#pragma unroll");
    line(writer, "for (int at = 0; at < %d && mine; at++, mine &= mine - 1)", UPDATES_IN_FLIGHT);
    line(writer, "    scatterer.add(__shfl_sync(WHOLE_WARP, target, __ffs(mine) - 1), values[at]);");
    close_scope(writer);
}

void write_owners(Writer *writer, const Mapping *mapping) {
    const Kernel *kernel = writer->call->kernel;
    const Stage *stage = &kernel->stages.items[0];
    const Instr *store = stage->effects.items[0];
    const char *updates = size_text(writer, kernel_points(kernel, stage->loops));
    begin_stage(writer, 0, NO_LOOP);
    write_block(writer, mapping);
    line(writer, "Scatterer<%d, %s> scatterer;", mapping->threads / WARP, combiner_name(store));
    open_scope(writer, "for (i64 base = 0; base < %s; base += %d)", updates, mapping->threads);
    write_ballot(writer, mapping, stage, updates);
    write_updates(writer, stage);
    Index fixed = part_of_target(writer, stage, false);
    line(writer, "scatterer.carry_out(&a%d[%s], live);", store->argument, index_text(writer, &fixed));
    close_scope(writer);
}
