#include "ir/schedule.h"

#include "common/macros.h"
#include "ir/bundle.h"
#include "ir/call.h"
#include "ir/inspect.h"
#include "ir/repeat.h"
#include "ir/tiled_attention.h"

enum { MOST_NAMED_OPS = 5, MOST_NAMED_LINES = 6 };

const char *launch_name(Arena *arena, const Launch *launch) {
    if (launch->kernel->exchange && !launch->kernel->collectives.count)
        return "wait";
    Text text = {.arena = arena};
    if (launch->kernel->kind == KERNEL_BUNDLE)
        text_printf(&text, "bundle of %d: ", launch->kernel->parts.count);
    bool named[OP_COUNT] = {0};
    int count = 0;
    FOR_EACH (node, launch->nodes) {
        Op op = (*node)->op;
        if (named[op] || (op == OP_COPY && count))
            continue;
        if (count++ == MOST_NAMED_OPS) {
            text_printf(&text, "+...");
            break;
        }
        named[op] = true;
        text_printf(&text, "%s%s", count > 1 ? "+" : "", op_name(op));
    }
    return text_string(&text);
}

static bool line_came_before(const Launch *launch, int position) {
    Location at = launch->nodes.items[position]->origin.at;
    for (int i = 0; i < position; i++)
        if (launch->nodes.items[i]->origin.at.file == at.file && launch->nodes.items[i]->origin.at.line == at.line)
            return true;
    return false;
}

const char *launch_lines(Arena *arena, const Launch *launch) {
    Text text = {.arena = arena};
    const SourceFile *file = NULL;
    for (int i = 0, count = 0; i < launch->nodes.count && count < MOST_NAMED_LINES; i++) {
        Location at = launch->nodes.items[i]->origin.at;
        if (!at.file || line_came_before(launch, i))
            continue;
        if (at.file == file)
            text_printf(&text, ",%d", at.line);
        else
            text_printf(&text, "%s%s:%d", count ? " " : "", source_file_name(at.file), at.line);
        file = at.file;
        count++;
    }
    return text_string(&text);
}

Poly launch_flops(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->kind == KERNEL_ATTENTION)
        return tiled_flops(kernel);
    Poly flops = {0};
    FOR_EACH (part, kernel->parts)
        flops = poly_add(flops, launch_flops(&(Launch){.kernel = part->kernel}));
    if (kernel->kind == KERNEL_CONTRACTION)
        flops = poly_of(dim_times(kernel_points(kernel, kernel->parallel | kernel->contraction.depth), 2));
    FOR_EACH (item, kernel->instrs) {
        const Instr *instr = *item;
        if (instr->kind == INSTR_SCALAR && type_is_float(instr->type))
            flops = poly_add(flops, poly_of(kernel_points(kernel, instr->loops)));
        if (instr->kind == INSTR_REDUCE)
            flops = poly_add(flops, poly_of(kernel_points(kernel, instr->operands[0]->loops)));
    }
    return flops;
}

// What the kernel's loads or stores of one argument cover, if no two touch the same element.
static Poly accessed_bytes(const Kernel *kernel, int argument, InstrKind kind) {
    Poly bytes = {0};
    FOR_EACH (item, kernel->instrs) {
        const Instr *access = *item;
        bool combines = access->kind == INSTR_STORE && access->op != OP_COPY;
        if (access->argument == argument && (access->kind == kind || combines))
            bytes = poly_add(bytes, poly_of(dim_times(kernel_points(kernel, access->loops),
                                                      type_bytes(kernel->arguments.items[argument].type))));
    }
    return bytes;
}

Poly launch_bytes(const Schedule *schedule, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    if (kernel->kind == KERNEL_TRANSFER)
        return poly_of(kernel->transfer_bytes);
    if (kernel->kind == KERNEL_CALL)
        return call_bytes(kernel->call);
    static const InstrKind directions[] = {INSTR_LOAD, INSTR_STORE};
    Poly bytes = {0};
    for (int i = 0; i < kernel->parts.count; i++) {
        Launch member = bundle_member(schedule->arena, launch, i);
        bytes = poly_add(bytes, launch_bytes(schedule, &member));
    }
    for (int i = 0; i < kernel->arguments.count; i++) {
        Dim whole = schedule->buffers.items[launch->bindings[i].buffer].bytes;
        for (int way = 0; way < COUNT_OF(directions); way++) {
            Poly accessed = accessed_bytes(kernel, i, directions[way]);
            bool repeats = poly_at(accessed, schedule->likely_batch) > dim_at(whole, schedule->likely_batch);
            bytes = poly_add(bytes, repeats ? poly_of(whole) : accessed);
        }
    }
    return bytes;
}

bool launch_writes_state(const Schedule *schedule, const Launch *launch) {
    if (schedule->entry->traits & DLC_ENTRY_ON_PARTS)
        return false;
    for (int i = 0; i < launch->kernel->arguments.count; i++)
        if (launch->kernel->arguments.items[i].written &&
            schedule->buffers.items[launch->bindings[i].buffer].kind == DLC_BUFFER_STATE)
            return true;
    return false;
}

const char *buffer_name(Arena *arena, const Buffer *buffer) {
    static const char *const unnamed[] = {[DLC_BUFFER_TEMPORARY] = "scratch",
                                          [DLC_BUFFER_FLAGS] = "flags",
                                          [DLC_BUFFER_CONTROL] = "control",
                                          [DLC_BUFFER_FAULT] = "fault"};
    const Node *node = buffer->node;
    if (!node)
        return unnamed[buffer->kind];
    return arena_format(arena, "%s: %s%s", node->name ? node->name : op_name(node->op), type_name(node->type),
                        shape_text(arena, &node->shape));
}

static const char *use_text(Argument argument) {
    if (!argument.written)
        return "reads";
    return argument.read ? "updates" : "writes";
}

void launch_print(Text *out, const Schedule *schedule, const Launch *launch) {
    Arena *arena = out->arena;
    Text loops = {.arena = arena};
    for (const Repeat *repeat = launch->repeat; repeat; repeat = repeat->outer)
        text_printf(&loops, ", for %s < %s%s", dim_text(arena, repeat->counter), dim_text(arena, repeat->steps),
                    repeat->reverse ? " downwards" : "");
    text_printf(out, "launch %d: kernel %d, %s%s%s%s  # %s\n", (int)(launch - schedule->launches.items),
                launch->kernel->id, launch_name(arena, launch), launch->place == PLACE_GPU ? ", on the GPU" : "",
                launch->whole ? ", on all rows" : "", text_string(&loops), launch_lines(arena, launch));
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        Argument argument = launch->kernel->arguments.items[i];
        Binding binding = launch->bindings[i];
        text_printf(out, "  p%d %-7s b%d", i, use_text(argument), binding.buffer);
        if (!poly_is_zero(binding.offset))
            text_printf(out, " + %s", poly_text(arena, binding.offset));
        text_printf(out, "  %s\n", buffer_name(arena, &schedule->buffers.items[binding.buffer]));
    }
}

void schedule_print(Text *out, const Schedule *schedule) {
    FOR_EACH (launch, schedule->launches)
        launch_print(out, schedule, launch);
}

void schedule_verify(const Schedule *schedule) {
    bool *written = NEW_ARRAY(schedule->arena, bool, schedule->buffers.count);
    FOR_EACH (launch, schedule->launches) {
        const Kernel *kernel = launch->kernel;
        for (int i = 0; i < kernel->arguments.count; i++) {
            int number = launch->bindings[i].buffer;
            ENSURE(number >= 0 && number < schedule->buffers.count);
            const Buffer *buffer = &schedule->buffers.items[number];
            Argument argument = kernel->arguments.items[i];
            ENSURE(kernel->kind == KERNEL_TRANSFER || buffer->place == launch->place);
            if (buffer->kind == DLC_BUFFER_TEMPORARY && argument.read && !argument.written)
                ENSURE(written[number]);
            if (argument.written)
                ENSURE(buffer->kind == DLC_BUFFER_TEMPORARY || buffer->kind == DLC_BUFFER_STATE ||
                       buffer->kind == DLC_BUFFER_FAULT);
        }
        for (int i = 0; i < kernel->arguments.count; i++)
            written[launch->bindings[i].buffer] |= kernel->arguments.items[i].written;
    }
    FOR_EACH (result, schedule->results)
        ENSURE(written[result->buffer]);
}
