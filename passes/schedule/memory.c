// Plans memory. The compiler settles lifetimes; the runtime turns them into offsets once it knows the batch size.
#include "common/macros.h"
#include "common/memory/packing.h"
#include "ir/repeat.h"
#include "passes/schedule/passes.h"

#include <inttypes.h>

static void find_lifetimes(Schedule *schedule) {
    FOR_EACH (buffer, schedule->buffers)
        buffer->first = buffer->last = -1;
    for (int number = 0; number < schedule->launches.count; number++) {
        const Launch *launch = &schedule->launches.items[number];
        for (int i = 0; i < launch->kernel->arguments.count; i++) {
            Buffer *buffer = &schedule->buffers.items[launch->bindings[i].buffer];
            buffer->first = buffer->first < 0 ? number : buffer->first;
            buffer->last = number;
        }
    }
    FOR_EACH (result, schedule->results)
        schedule->buffers.items[result->buffer].last = schedule->launches.count;
    // What a loop's first step finds, every later one must find too.
    RepeatRanges loops = schedule_find_repeats(schedule);
    FOR_EACH (loop, loops)
        FOR_EACH (buffer, schedule->buffers) {
            bool is_held_here = buffer->is_held && buffer->first >= loop->first && buffer->first < loop->end;
            if (is_held_here)
                buffer->first = loop->first;
            if (is_held_here || (buffer->first < loop->first && buffer->last >= loop->first))
                buffer->last = MAX(buffer->last, loop->end - 1);
        }
}

// Whether the store fills its whole buffer, and no later stage loops over the row again.
static bool fills_buffer_last(const Schedule *schedule, const Launch *launch, const Instr *store) {
    const Kernel *kernel = launch->kernel;
    for (int stage = store->stage + 1; stage < kernel->stages.count; stage++)
        if (kernel->stages.items[stage].loops)
            return false;
    Dim bytes = dim_times(kernel_points(kernel, store->loops), type_bytes(store->type));
    return store->op == OP_COPY &&
           dim_equal(bytes, schedule->buffers.items[launch->bindings[store->argument].buffer].bytes);
}

// Whether the launch reads the buffer only at the element that the store is about to write, and as the same
// type: a buffer keeps one, by which --find-non-finite reads it.
static bool reads_only_there(const Launch *launch, int buffer, const Instr *store) {
    const Kernel *kernel = launch->kernel;
    for (int i = 0; i < kernel->arguments.count; i++)
        if (launch->bindings[i].buffer == buffer && kernel->arguments.items[i].written)
            return false;
    FOR_EACH (item, kernel->instrs) {
        const Instr *load = *item;
        if (load->kind != INSTR_LOAD || launch->bindings[load->argument].buffer != buffer)
            continue;
        Poly apart = poly_sub(launch->bindings[load->argument].offset, launch->bindings[store->argument].offset);
        if (load == kernel->contraction.a || load == kernel->contraction.b || !poly_is_zero(apart) ||
            load->type != store->type || !index_equal(&load->index, &store->index))
            return false;
    }
    return true;
}

// Whether no launch needs the buffer after this one, not even at a loop's next step.
static bool dies_at(const Schedule *schedule, const Buffer *buffer, int number) {
    const Launch *launches = schedule->launches.items;
    return buffer->last == number &&
           (!launches[number].repeat || launches[buffer->first].repeat == launches[number].repeat);
}

// The buffer that the store can overwrite, or -1.
static int dying_operand(const Schedule *schedule, int number, const Instr *store) {
    const Launch *launch = &schedule->launches.items[number];
    const Buffer *target = &schedule->buffers.items[launch->bindings[store->argument].buffer];
    if (launch->kernel->kind == KERNEL_ATTENTION) // it reads each element at many points
        return -1;
    if (target->kind != DLC_BUFFER_TEMPORARY || target->first != number || target->last == schedule->launches.count ||
        !fills_buffer_last(schedule, launch, store))
        return -1;
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        const Buffer *buffer = &schedule->buffers.items[launch->bindings[i].buffer];
        if (buffer->kind == DLC_BUFFER_TEMPORARY && dies_at(schedule, buffer, number) &&
            dim_equal(buffer->bytes, target->bytes) && reads_only_there(launch, launch->bindings[i].buffer, store))
            return launch->bindings[i].buffer;
    }
    return -1;
}

static void reuse_in_place(Schedule *schedule) {
    int *moved_to = NEW_ARRAY(schedule->arena, int, schedule->buffers.count);
    for (int i = 0; i < schedule->buffers.count; i++)
        moved_to[i] = i;
    for (int number = 0; number < schedule->launches.count; number++) {
        Launch *launch = &schedule->launches.items[number];
        for (int i = 0; i < launch->kernel->arguments.count; i++)
            launch->bindings[i].buffer = moved_to[launch->bindings[i].buffer];
        FOR_EACH (instr, launch->kernel->instrs) {
            int operand = (*instr)->kind == INSTR_STORE ? dying_operand(schedule, number, *instr) : -1;
            if (operand < 0)
                continue;
            int *target = &launch->bindings[(*instr)->argument].buffer;
            schedule->buffers.items[operand].last = schedule->buffers.items[*target].last;
            moved_to[*target] = operand;
            *target = operand;
        }
    }
}

static void drop_unused_buffers(Schedule *schedule) {
    int *renumbered = NEW_ARRAY(schedule->arena, int, schedule->buffers.count), kept = 0;
    for (int i = 0; i < schedule->buffers.count; i++) {
        renumbered[i] = kept;
        if (schedule->buffers.items[i].first >= 0)
            schedule->buffers.items[kept++] = schedule->buffers.items[i];
    }
    schedule->buffers.count = kept;
    FOR_EACH (launch, schedule->launches)
        for (int i = 0; i < launch->kernel->arguments.count; i++)
            launch->bindings[i].buffer = renumbered[launch->bindings[i].buffer];
    FOR_EACH (result, schedule->results)
        result->buffer = renumbered[result->buffer];
}

void pass_reuse_in_place(const Compilation *compilation, Schedule *schedule) {
    (void)compilation;
    find_lifetimes(schedule);
    reuse_in_place(schedule);
    find_lifetimes(schedule);
}

void pass_plan_memory(const Compilation *compilation, Schedule *schedule) {
    (void)compilation;
    find_lifetimes(schedule);
    drop_unused_buffers(schedule);
}

void memory_print(Text *out, const Schedule *schedule, int64_t batch) {
    PackedBlock *blocks = NEW_ARRAY(out->arena, PackedBlock, schedule->buffers.count);
    int count = 0;
    FOR_EACH (buffer, schedule->buffers)
        if (buffer->kind == DLC_BUFFER_TEMPORARY)
            blocks[count++] = (PackedBlock){dim_at(buffer->bytes, batch), buffer->first, buffer->last, 0};
    Packing packing;
    ENSURE(pack_blocks(blocks, count, DLC_ALIGNMENT, &packing));
    text_printf(out,
                "  at batch %" PRId64 ": packed into %" PRId64 " bytes; at most %" PRId64
                " are live, at launch %" PRId64 "\n",
                batch, packing.bytes, packing.live_bytes, packing.busiest);
    FOR_EACH (buffer, schedule->buffers) {
        if (buffer->kind != DLC_BUFFER_TEMPORARY)
            continue;
        text_printf(out, "  b%d: %s bytes at %" PRId64 ", launches %d to %d  %s",
                    (int)(buffer - schedule->buffers.items), dim_text(out->arena, buffer->bytes), blocks++->offset,
                    buffer->first, buffer->last, buffer_name(out->arena, buffer));
        if (buffer->node && buffer->node->origin.at.file)
            text_printf(out, "  # %s:%d", source_file_name(buffer->node->origin.at.file), buffer->node->origin.at.line);
        text_printf(out, "\n");
    }
}
