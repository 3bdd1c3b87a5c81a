// Describes a schedule to the runtime, and generates the host code that runs it.
#include "codegen/cpu/steady.h"
#include "codegen/llvm/emit.h"
#include "common/abi/cpu_abi.h"
#include "ir/repeat.h"

#include <stddef.h>
#include <string.h>

enum { RUN_FRAME }; // the only parameter of an entry's `run`

// "kernel7.contract.add.relu.line12", after the first launch that uses it.
static const char *function_name(Arena *arena, const Launch *launch) {
    char *name = arena_format(arena, "kernel%d.%s.line%d", launch->kernel->id, launch_name(arena, launch),
                              launch->nodes.items[0]->origin.at.line);
    for (char *plus = strchr(name, '+'); plus; plus = strchr(plus, '+'))
        *plus = '.';
    return name;
}

// The table that the runtime's function for this kind of kernel reads.
static const void *describe_kernel(CpuModule *module, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    const char *name = function_name(module->arena, launch);
    switch (kernel->kind) {
    case KERNEL_LOOPS: return emit_loops_kernel(module, kernel, name);
    case KERNEL_CONTRACTION: return emit_contraction_kernel(module, kernel, name);
    case KERNEL_ATTENTION: return emit_attention_kernel(module, kernel, name);
    case KERNEL_CALL: return describe_call(module, kernel->call);
    case KERNEL_TRANSFER:
    case KERNEL_BUNDLE: break;
    }
    INTERNAL_ERROR("%s is no kernel for the CPU", name);
}

static const char *kernel_function(const Kernel *kernel) {
    switch (kernel->kind) {
    case KERNEL_LOOPS: return "dlc_cpu_loops";
    case KERNEL_CONTRACTION: return "dlc_cpu_contraction";
    case KERNEL_ATTENTION: return "dlc_cpu_attention";
    case KERNEL_CALL: return call_function(kernel->call);
    case KERNEL_TRANSFER:
    case KERNEL_BUNDLE: break;
    }
    INTERNAL_ERROR("kernel %d is no kernel for the CPU", kernel->id);
}

static LaunchCode cpu_launch_code(CpuModule *module, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    ENSURE(kernel->arguments.count < CPU_MAX_ARGUMENTS);
    void **known = map_slot(module->arena, &module->kernels, (const void *)&kernel, sizeof(const Kernel *));
    if (!*known)
        *known = (void *)describe_kernel(module, launch);
    return (LaunchCode){kernel_function(kernel), *known};
}

static DlcBuffer describe_buffer(Tables *tables, const Buffer *buffer) {
    const Node *node = buffer->node;
    Location at = node ? node->origin.at : (Location){0};
    return (DlcBuffer){
        .kind = buffer->kind,
        .index = buffer->index,
        .type = buffer->type,
        .bytes = dim_describe(buffer->bytes),
        .first = buffer->first,
        .last = buffer->last,
        .on_gpu = buffer->place == PLACE_GPU,
        .data = buffer->data ? table_bytes(tables, buffer->data, (size_t)dim_constant(buffer->bytes)) : NULL,
        .name = table_string(tables, buffer_name(tables->module->arena, buffer)),
        .whole = buffer->whole,
        .is_held = buffer->is_held,
        .at = {table_string(tables, at.file ? at.file->path : NULL), at.line},
    };
}

static DlcLaunch describe_launch(Tables *tables, const Schedule *schedule, const Launch *launch, const void *kernel) {
    Arena *arena = tables->module->arena;
    int count = launch->kernel->arguments.count;
    DlcBinding *bindings = NEW_ARRAY(arena, DlcBinding, count);
    for (int i = 0; i < count; i++) {
        Argument argument = launch->kernel->arguments.items[i];
        DlcPoly offset = poly_describe(poly_mul(launch->bindings[i].offset, dim_of(type_bytes(argument.type))));
        const DlcPoly *described = offset.terms[0].scale ? table_add(tables, &offset, sizeof offset) : NULL;
        bindings[i] = (DlcBinding){launch->bindings[i].buffer, described, argument.written};
    }
    return (DlcLaunch){.kernel = kernel,
                       .binding_count = count,
                       .bindings = table_add(tables, bindings, (size_t)count * sizeof(DlcBinding)),
                       .name = table_string(tables, launch_name(arena, launch)),
                       .lines = table_string(tables, launch_lines(arena, launch)),
                       .flops = poly_describe(launch_flops(launch)),
                       .bytes = poly_describe(launch_bytes(schedule, launch)),
                       .whole = launch->whole,
                       .exchange = launch->kernel->exchange};
}

static const DlcExchange *describe_exchange(Tables *tables, const Launch *launch) {
    int count = launch->kernel->collectives.count;
    DlcCollective *list = NEW_ARRAY(tables->module->arena, DlcCollective, count);
    for (int i = 0; i < count; i++) {
        list[i] = launch->kernel->collectives.items[i];
        list[i].source = launch->bindings[list[i].source].buffer;
        list[i].target = launch->bindings[list[i].target].buffer;
    }
    DlcExchange exchange = {count, table_add(tables, list, (size_t)count * sizeof *list)};
    return table_add(tables, &exchange, sizeof exchange);
}

static Value frame_field(Emitter *e, size_t offset) {
    return element_address(e, e->i64, parameter(e, RUN_FRAME), integer(e, (int64_t)(offset / sizeof(int64_t))));
}

// Through the runtime's function of that name, or without one, through the frame's `exchange`.
static void call_launch(Emitter *e, const Launch *launch, int number, const char *function) {
    LLVMTypeRef nothing = LLVMVoidTypeInContext(e->module->context);
    Value arguments[] = {parameter(e, RUN_FRAME), integer(e, number)};
    if (!function) {
        LLVMTypeRef type = LLVMFunctionType(nothing, (LLVMTypeRef[]){e->pointer, e->i64}, 2, false);
        LLVMBuildCall2(e->builder, type, load(e, e->pointer, frame_field(e, offsetof(DlcFrame, exchange))), arguments,
                       2, "");
    } else if (launch->whole) {
        Value sizes = frame_field(e, offsetof(DlcFrame, sizes)), own_sizes = load(e, e->pointer, sizes);
        store(e, sizes, load(e, e->pointer, frame_field(e, offsetof(DlcFrame, whole_sizes))));
        call_external(e, function, nothing, arguments, 2);
        store(e, sizes, own_sizes);
    } else {
        call_external(e, function, nothing, arguments, 2);
    }
}

// Gives the block that follows the launch.
static LLVMBasicBlockRef unless_skipped(Emitter *e, int number) {
    Value skipped = load(e, e->pointer, frame_field(e, offsetof(DlcFrame, skipped)));
    Value mark = load_element(e, memory_type(e, TYPE_U8, 1), skipped, integer(e, number));
    return branch_begin(e, compare_integers(e, LLVMIntEQ, mark, constant_like(mark, 0)), false);
}

static bool gives_compact_state(const Schedule *schedule, const Launch *launch) {
    bool gives = false;
    for (int i = 0; schedule->entry->task == DLC_TASK_INIT && i < launch->kernel->arguments.count; i++)
        gives |= schedule->buffers.items[launch->bindings[i].buffer].compact != DLC_STORAGE_PLAIN;
    return gives;
}

// ---- Loops ----

typedef struct {
    RepeatRanges ranges;
    LLVMBasicBlockRef *tops; // where each one's steps begin
} HostLoops;

static Value call_for_loop(Emitter *e, const char *function, LLVMTypeRef result, int loop) {
    return call_external(e, function, result, (Value[]){parameter(e, RUN_FRAME), integer(e, loop)}, 2);
}

static void open_loops(Emitter *e, const HostLoops *loops, int first) {
    for (int loop = 0; loop < loops->ranges.count; loop++) {
        if (loops->ranges.items[loop].first != first)
            continue;
        call_for_loop(e, "dlc_repeat_begin", LLVMVoidTypeInContext(e->module->context), loop);
        loops->tops[loop] = LLVMAppendBasicBlockInContext(e->module->context, e->function, "step");
        LLVMBuildBr(e->builder, loops->tops[loop]);
        LLVMPositionBuilderAtEnd(e->builder, loops->tops[loop]);
    }
}

static void close_loops(Emitter *e, const HostLoops *loops, int end) {
    for (int loop = loops->ranges.count - 1; loop >= 0; loop--) {
        if (loops->ranges.items[loop].end != end)
            continue;
        Value goes_on =
            compare_integers(e, LLVMIntNE, call_for_loop(e, "dlc_repeat_advance", e->i64, loop), integer(e, 0));
        LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(e->module->context, e->function, "");
        LLVMBuildCondBr(e->builder, goes_on, loops->tops[loop], after);
        LLVMPositionBuilderAtEnd(e->builder, after);
    }
}

static const DlcRepeat *describe_repeats(Tables *tables, RepeatRanges ranges) {
    DlcRepeat *repeats = NEW_ARRAY(tables->module->arena, DlcRepeat, ranges.count);
    for (int i = 0; i < ranges.count; i++) {
        const Repeat *repeat = ranges.items[i].repeat;
        repeats[i] = (DlcRepeat){ranges.items[i].first, ranges.items[i].end, dim_describe(repeat->steps),
                                 dim_describe(repeat->counter).variable, repeat->reverse};
    }
    return table_add(tables, repeats, (size_t)ranges.count * sizeof *repeats);
}

// ---- Entries ----

// The record that host kernels report faults in, or -1.
static int host_fault_buffer(const Schedule *schedule) {
    FOR_EACH (buffer, schedule->buffers)
        if (buffer->kind == DLC_BUFFER_FAULT && buffer->place != PLACE_GPU)
            return (int)(buffer - schedule->buffers.items);
    return -1;
}

static void return_on_fault(Emitter *e, int fault_buffer, LLVMBasicBlockRef end) {
    Value position = integer(e, offsetof(DlcFrame, addresses) / sizeof(void *));
    Value addresses = load_element(e, e->pointer, parameter(e, RUN_FRAME), position);
    Value site = load(e, e->i64, load_element(e, e->pointer, addresses, integer(e, fault_buffer)));
    LLVMBasicBlockRef next = LLVMInsertBasicBlockInContext(e->module->context, end, "");
    LLVMBuildCondBr(e->builder, compare_integers(e, LLVMIntNE, site, integer(e, 0)), end, next);
    LLVMPositionBuilderAtEnd(e->builder, next);
}

static DlcSteady describe_steady(Tables *tables, const Schedule *schedule, DlcSteady steady) {
    size_t launches = (size_t)schedule->launches.count, buffers = (size_t)schedule->buffers.count;
    if (!steady.bytes)
        return (DlcSteady){0};
    return (DlcSteady){.bytes = steady.bytes,
                       .copied_bytes = steady.copied_bytes,
                       .skipped = table_bytes(tables, steady.skipped, launches),
                       .buffers = table_bytes(tables, steady.buffers, buffers * sizeof(int64_t)),
                       .panels = table_bytes(tables, steady.panels, launches * sizeof(int64_t)),
                       .fewest_rows = table_bytes(tables, steady.fewest_rows, launches * sizeof(int64_t))};
}

static DlcEntry describe_entry(Tables *tables, const Entry *entry, LaunchEmitter *gpu, void *context) {
    const Schedule *schedule = entry->schedule;
    CpuModule *module = tables->module;
    DlcBuffer *buffers = NEW_ARRAY(module->arena, DlcBuffer, schedule->buffers.count);
    for (int i = 0; i < schedule->buffers.count; i++)
        buffers[i] = describe_buffer(tables, &schedule->buffers.items[i]);

    DlcLaunch *launches = NEW_ARRAY(module->arena, DlcLaunch, schedule->launches.count);
    int fault_buffer = host_fault_buffer(schedule);
    bool may_keep = !gpu && entry->task == DLC_TASK_PREDICT && module->options.optimize;
    DlcSteady steady = may_keep ? find_steady_work(schedule) : (DlcSteady){0};
    HostLoops loops = {.ranges = schedule_find_repeats(schedule)};
    loops.tops = NEW_ARRAY(module->arena, LLVMBasicBlockRef, loops.ranges.count);
    Emitter e = function_begin(module, arena_format(module->arena, "run_%s", entry->name), "p");
    LLVMBasicBlockRef end = LLVMAppendBasicBlockInContext(module->context, e.function, "end");
    for (int i = 0; i < schedule->launches.count; i++) {
        const Launch *launch = &schedule->launches.items[i];
        bool on_cpu = launch->place != PLACE_GPU && launch->kernel->kind != KERNEL_TRANSFER;
        LaunchCode code;
        if (launch->kernel->exchange)
            code = (LaunchCode){NULL, describe_exchange(tables, launch)};
        else if (on_cpu)
            code = cpu_launch_code(module, launch);
        else
            code = gpu(tables, schedule, launch, context);
        launches[i] = describe_launch(tables, schedule, launch, code.kernel);
        launches[i].skips_padding = on_cpu && skips_padding(launch);
        if (!gpu)
            launches[i].compact =
                describe_compact_launch(module, schedule, launch, function_name(module->arena, launch));
        open_loops(&e, &loops, i);
        if (on_cpu && fault_buffer >= 0 && launch_writes_state(schedule, launch)) // so a bad index leads to no update
            return_on_fault(&e, fault_buffer, end);
        bool may_skip = steady.bytes ? steady.skipped[i] : !gpu && gives_compact_state(schedule, launch);
        LLVMBasicBlockRef after = may_skip ? unless_skipped(&e, i) : NULL;
        call_launch(&e, launch, i, code.function);
        if (after)
            branch_end(&e, after);
        close_loops(&e, &loops, i + 1);
    }
    LLVMBuildBr(e.builder, end);
    LLVMPositionBuilderAtEnd(e.builder, end);

    DlcEntry described = {
        .description = table_string(tables, entry->description),
        .task = entry->task,
        .traits = entry->traits,
        .buffer_count = schedule->buffers.count,
        .launch_count = schedule->launches.count,
        .result_count = schedule->results.count,
        .repeat_count = loops.ranges.count,
        .repeats = describe_repeats(tables, loops.ranges),
        .steady = describe_steady(tables, schedule, steady),
        .buffers = table_add(tables, buffers, (size_t)schedule->buffers.count * sizeof(DlcBuffer)),
        .launches = table_add(tables, launches, (size_t)schedule->launches.count * sizeof(DlcLaunch)),
        .results = table_add(tables, schedule->results.items, (size_t)schedule->results.count * sizeof(DlcResult)),
    };
    SET_FUNCTION(module, described.run, function_end(&e));
    return described;
}

static DlcWay describe_way(Tables *tables, const Entries *entries, const Way *way) {
    int64_t *numbers = NEW_ARRAY(tables->module->arena, int64_t, way->count);
    for (int i = 0; i < way->count; i++)
        numbers[i] = entries_find(entries, way->items[i]) - entries->list.items;
    return (DlcWay){way_traits(entries, way), way->count, table_add(tables, numbers, sizeof *numbers * way->count)};
}

DlcCode table_code(Tables *tables, const Entries *entries, LaunchEmitter *gpu, void *context) {
    DlcEntry *described = NEW_ARRAY(tables->module->arena, DlcEntry, entries->list.count);
    for (int i = 0; i < entries->list.count; i++)
        described[i] = describe_entry(tables, &entries->list.items[i], gpu, context);
    DlcWay *ways = NEW_ARRAY(tables->module->arena, DlcWay, entries->ways.count);
    for (int i = 0; i < entries->ways.count; i++)
        ways[i] = describe_way(tables, entries, &entries->ways.items[i]);
    return (DlcCode){entries->list.count, entries->ways.count,
                     table_add(tables, described, sizeof *described * entries->list.count),
                     table_add(tables, ways, sizeof *ways * entries->ways.count), entries->memory_limit};
}
