// Turns a shard's collectives into exchanges that start a bucket at a time, and run beside the backward pass.
//
//   gradient a; all_sum a; update a; gradient b; all_sum b; update b
//     =>  gradient a; start a; gradient b; wait; update a; start b; wait; update b
//
// A launch that needs a collective's result is held back if it is the same on every rank, as an update is. If it is
// sharded, as after batch norm's sums, the step cannot go on without it, so everything is completed first. With sharded
// weights, prefetch.c says where the buckets start.
#include "common/macros.h"
#include "ir/repeat.h"
#include "passes/schedule/passes.h"
#include "passes/schedule/prefetch.h"

enum { BUCKET_BYTES = 4 << 20, FORCED_BUCKET_BYTES = 64 };

typedef struct {
    Compilation *compilation;
    Schedule *schedule; // whose launches are made afresh
    Launches bucket, started, held;
    int64_t bucket_bytes;
    // By buffer: whether something in those three lists reads or writes it. An entry counts if it equals `epoch`.
    int *read, *written, epoch;
} Exchanger;

static bool is_collective(const Launch *launch) {
    return launch->kernel->kind == KERNEL_TRANSFER && launch->nodes.items[0]->op != OP_TRANSFER;
}

static bool is_sum(const Launch *collective) {
    return collective->nodes.items[0]->op == OP_ALL_SUM;
}

static bool is_scatter(const Launch *collective) {
    return collective->nodes.items[0]->op == OP_SCATTER_SUM;
}

static void mark_whole_buffers(Schedule *schedule) {
    FOR_EACH (launch, schedule->launches)
        for (int i = 0; launch->whole && i < launch->kernel->arguments.count; i++) {
            Buffer *buffer = &schedule->buffers.items[launch->bindings[i].buffer];
            buffer->whole |= launch->kernel->arguments.items[i].written && dim_has_rows(buffer->bytes);
        }
}

// A sum's operand is a copy that nothing else reads, so the result takes its place.
static void sum_in_place(Schedule *schedule) {
    int *moved_to = NEW_ARRAY(schedule->arena, int, schedule->buffers.count);
    for (int buffer = 0; buffer < schedule->buffers.count; buffer++)
        moved_to[buffer] = buffer;
    FOR_EACH (launch, schedule->launches) {
        if (is_collective(launch) && is_sum(launch))
            moved_to[launch->bindings[1].buffer] = launch->bindings[0].buffer;
        for (int i = 0; i < launch->kernel->arguments.count; i++)
            launch->bindings[i].buffer = moved_to[launch->bindings[i].buffer];
    }
}

// ---- What must wait ----

// Faults may be recorded in any order, so their buffer holds nothing back.
static void claim(Exchanger *exchanger, const Launch *launch) {
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        int *claims = launch->kernel->arguments.items[i].written ? exchanger->written : exchanger->read;
        if (exchanger->schedule->buffers.items[buffer].kind != DLC_BUFFER_FAULT)
            claims[buffer] = exchanger->epoch;
    }
}

static bool is_blocked(const Exchanger *exchanger, const Launch *launch) {
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        if (exchanger->written[buffer] == exchanger->epoch ||
            (launch->kernel->arguments.items[i].written && exchanger->read[buffer] == exchanger->epoch))
            return true;
    }
    return false;
}

static void add_to_bucket(Exchanger *exchanger, const Launch *collective) {
    vec_push(exchanger->schedule->arena, &exchanger->bucket, *collective);
    claim(exchanger, collective);
    Node *const *operands = collective->nodes.items[0]->operands;
    Dim bytes = is_scatter(collective) ? node_bytes(operands[0]) : collective->kernel->transfer_bytes;
    exchanger->bucket_bytes += MIN(dim_at(bytes, exchanger->compilation->model->batch_size), BUCKET_BYTES);
}

static void run_or_hold(Exchanger *exchanger, const Launch *launch) {
    Arena *arena = exchanger->schedule->arena;
    if (is_blocked(exchanger, launch)) {
        vec_push(arena, &exchanger->held, *launch);
        claim(exchanger, launch);
    } else if (is_collective(launch)) {
        add_to_bucket(exchanger, launch);
    } else {
        vec_push(arena, &exchanger->schedule->launches, *launch);
    }
}

// ---- Exchanges ----

// `source` and `target` are left to the caller.
static DlcCollective describe_collective(const Launch *collective) {
    const Node *node = collective->nodes.items[0];
    Dim elements = shape_elements(&(is_scatter(collective) ? node->operands[0] : node)->shape);
    if (is_sum(collective))
        return (DlcCollective){DLC_COLLECTIVE_SUM, node->type, .elements = dim_describe(elements)};
    int64_t slabs = dim_constant(node->attr.size);
    return (DlcCollective){is_scatter(collective) ? DLC_COLLECTIVE_SCATTER : DLC_COLLECTIVE_GATHER, node->type,
                           dim_describe(dim_div(elements, slabs ? node->attr.size : dim_batch())), .slabs = slabs};
}

// A wait binds the same buffers as its start, which keeps them alive in between.
static void add_exchange(Exchanger *exchanger, const Launches *collectives, bool starts) {
    Arena *arena = exchanger->schedule->arena;
    Kernel *kernel = NEW(arena, Kernel);
    *kernel = (Kernel){.id = exchanger->compilation->kernels.count, .kind = KERNEL_TRANSFER, .exchange = true};
    vec_push(arena, &exchanger->compilation->kernels, kernel);
    Launch launch = {.kernel = kernel,
                     .bindings = NEW_ARRAY(arena, Binding, 2 * collectives->count),
                     .place = collectives->items[0].place};
    FOR_EACH (collective, *collectives) {
        const Node *node = collective->nodes.items[0];
        int source = kernel->arguments.count, target = is_sum(collective) ? source : source + 1;
        launch.bindings[source] = collective->bindings[0];
        launch.bindings[target] = collective->bindings[1];
        if (target != source)
            vec_push(arena, &kernel->arguments, (Argument){node->type, .read = true});
        vec_push(arena, &kernel->arguments, (Argument){node->type, .read = target == source, .written = true});
        vec_push(arena, &launch.nodes, node);
        DlcCollective described = describe_collective(collective);
        described.source = source;
        described.target = target;
        if (starts && described.slabs) // so that groups of like length pay for gathering the weights again
            kernel->transfer_bytes =
                dim_add(kernel->transfer_bytes, node_bytes(is_scatter(collective) ? node->operands[0] : node));
        if (starts)
            vec_push(arena, &kernel->collectives, described);
    }
    vec_push(arena, &exchanger->schedule->launches, launch);
}

// Waits for the bucket that is on its way, starts the next, and runs what no longer has to wait.
static void advance(Exchanger *exchanger) {
    if (exchanger->started.count)
        add_exchange(exchanger, &exchanger->started, false);
    if (exchanger->bucket.count)
        add_exchange(exchanger, &exchanger->bucket, true);
    Launches held = exchanger->held;
    exchanger->started = exchanger->bucket;
    exchanger->bucket = exchanger->held = (Launches){0};
    exchanger->bucket_bytes = 0;
    exchanger->epoch++;
    FOR_EACH (collective, exchanger->started)
        claim(exchanger, collective);
    FOR_EACH (launch, held)
        run_or_hold(exchanger, launch);
}

void pass_bucket_exchanges(Compilation *compilation, Schedule *schedule) {
    if (!(schedule->entry->traits & (DLC_ENTRY_SHARED | DLC_ENTRY_IN_LOCKSTEP)))
        return;
    mark_whole_buffers(schedule);
    sum_in_place(schedule);
    schedule_fold_repeats(schedule);
    int64_t bucket_bytes = compilation->options.force_fast_paths ? FORCED_BUCKET_BYTES : BUCKET_BYTES;
    const bool *starts_bucket = prefetch_weights(schedule, compilation->model->batch_size, bucket_bytes);
    Exchanger exchanger = {.compilation = compilation,
                           .schedule = schedule,
                           .read = NEW_ARRAY(schedule->arena, int, schedule->buffers.count),
                           .written = NEW_ARRAY(schedule->arena, int, schedule->buffers.count),
                           .epoch = 1};
    Launches launches = schedule->launches;
    schedule->launches = (Launches){0};
    FOR_EACH (launch, launches) {
        if (starts_bucket ? starts_bucket[launch - launches.items] : exchanger.bucket_bytes >= bucket_bytes)
            advance(&exchanger);
        while (!launch->whole && is_blocked(&exchanger, launch))
            advance(&exchanger);
        run_or_hold(&exchanger, launch);
    }
    while (exchanger.bucket.count || exchanger.started.count)
        advance(&exchanger);
    schedule_unfold_repeats(schedule);
}
