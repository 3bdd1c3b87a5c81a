// Runs independent kernels as one launch, on a device where each launch has a price and a small one leaves it idle.
//
//   gradient a; square a; gradient b; square b; norm; update a; update b
//     =>  gradient a; gradient b; {square a, square b}; norm; {update a, update b}
//
// A kernel of loops waits until another launch needs it, or until those that wait hold too much memory. Then all that
// are ready run together, as a wave. Work on weights that lies further ahead, such as their casts, joins in early.
// Work on activations has waves of its own, so that the same few bundles recur in every layer.
#include "common/macros.h"
#include "ir/bundle.h"
#include "ir/repeat.h"
#include "passes/schedule/dependences.h"
#include "passes/schedule/passes.h"

enum {
    // What waiting, and running early, may each add to the memory of tensors without rows. Moving that much takes
    // ten times a launch's price, so more would gain little.
    WEIGHT_ALLOWANCE = 64 << 20,
    LIMIT_SHARES = 64,       // under --memory-limit, that allowance is at most one such share of it
    PEAK_SHARES = 32,        // tensors with rows may be held for one such share of the temporaries' peak
    ACTIVATION_SHARES = 8,   // a launch that has more than one such share of that is work on activations
    MOST_WAITING = 1024,     // keeps the pass linear
    MOST_ARGUMENTS = 48,     // of a member; a kernel with more needs its registers for them
    MOST_INSTRUCTIONS = 4000 // among a bundle's distinct kernels, which bounds its time to compile
};

typedef struct {
    double with_rows, without_rows;
} Bytes;

typedef struct {
    bool can_join, on_activations, has_rows;
    bool is_waiting, has_run;
    double early_bytes; // what it writes, while it has run ahead of its turn
} Item;

typedef struct {
    int last_use;     // in the original order
    int waiting_uses; // by launches that wait
    bool is_held;     // for those alone
} BufferState;

typedef struct {
    Compilation *compilation;
    const Schedule *schedule;
    Launches before, after;
    LaunchOrder order;
    Item *items;            // by launch
    BufferState *buffers;   // by buffer
    Numbers waiting, ahead; // `ahead` are those that may run early
    Bytes allowance, held;
    double early_bytes;
} Bundler;

// ---- Memory ----

static double likely_bytes(const Schedule *schedule, int number) {
    const Buffer *buffer = &schedule->buffers.items[number];
    return buffer->kind == DLC_BUFFER_TEMPORARY ? (double)dim_at(buffer->bytes, schedule->likely_batch) : 0;
}

static double *share_for(Bytes *bytes, const Schedule *schedule, int buffer) {
    return dim_has_rows(schedule->buffers.items[buffer].bytes) ? &bytes->with_rows : &bytes->without_rows;
}

static double peak_bytes(const Schedule *schedule) {
    double *change = NEW_ARRAY(schedule->arena, double, schedule->launches.count + 2), live = 0, peak = 0;
    for (int number = 0; number < schedule->buffers.count; number++) {
        const Buffer *buffer = &schedule->buffers.items[number];
        if (buffer->first < 0)
            continue;
        change[buffer->first] += likely_bytes(schedule, number);
        change[buffer->last + 1] -= likely_bytes(schedule, number);
    }
    for (int launch = 0; launch < schedule->launches.count; launch++) {
        live += change[launch];
        peak = MAX(peak, live);
    }
    return peak;
}

static double written_bytes(const Schedule *schedule, const Launch *launch) {
    double bytes = 0;
    for (int i = 0; i < launch->kernel->arguments.count; i++)
        bytes += launch->kernel->arguments.items[i].written ? likely_bytes(schedule, launch->bindings[i].buffer) : 0;
    return bytes;
}

// What would have died with this launch now lives on for those that wait.
static void hold_dying_buffers(Bundler *bundler, int number) {
    const Launch *launch = &bundler->before.items[number];
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        BufferState *state = &bundler->buffers[buffer];
        if (state->last_use == number && state->waiting_uses && !state->is_held) {
            state->is_held = true;
            *share_for(&bundler->held, bundler->schedule, buffer) += likely_bytes(bundler->schedule, buffer);
        }
    }
}

static void set_waiting(Bundler *bundler, int number, bool is_waiting) {
    const Launch *launch = &bundler->before.items[number];
    bundler->items[number].is_waiting = is_waiting;
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        BufferState *state = &bundler->buffers[buffer];
        state->waiting_uses += is_waiting ? 1 : -1;
        if (state->is_held && !state->waiting_uses) {
            state->is_held = false;
            *share_for(&bundler->held, bundler->schedule, buffer) -= likely_bytes(bundler->schedule, buffer);
        }
    }
}

// ---- Waves ----

static bool is_ready(const Bundler *bundler, int number) {
    return !bundler->items[number].has_run && bundler->order.waiting_for[number] == 0;
}

static void mark_as_run(Bundler *bundler, int number) {
    if (bundler->items[number].is_waiting)
        set_waiting(bundler, number, false);
    bundler->items[number].has_run = true;
    FOR_EACH (follower, bundler->order.followers[number])
        bundler->order.waiting_for[*follower]--;
}

static void drop_those_that_ran(const Bundler *bundler, Numbers *list) {
    int kept = 0;
    FOR_EACH (number, *list)
        if (!bundler->items[*number].has_run)
            list->items[kept++] = *number;
    list->count = kept;
}

// Equal bundles are one kernel.
static Kernel *intern_kernel(Compilation *compilation, Arena *arena, Kernel *kernel) {
    Text identity = {.arena = arena};
    kernel_identity(&identity, kernel);
    void **known = map_slot(arena, &compilation->kernels_by_text, identity.bytes, identity.length);
    if (!*known) {
        *known = kernel;
        vec_push(arena, &compilation->kernels, kernel);
    }
    return *known;
}

static void append_bundle(Bundler *bundler, BundleBuilder *builder) {
    Launch launch = bundle_finish(builder, bundler->compilation->kernels.count);
    if (launch.kernel->kind == KERNEL_BUNDLE)
        launch.kernel = intern_kernel(bundler->compilation, builder->arena, launch.kernel);
    vec_push(builder->arena, &bundler->after, launch);
}

// Appends the members that count all ranks' rows, or else the others, in as few bundles as hold them.
static void append_bundles(Bundler *bundler, const Numbers *wave, bool whole) {
    int most_arguments = bundler->compilation->target->bundle_arguments;
    BundleBuilder builder = {.arena = bundler->schedule->arena};
    FOR_EACH (number, *wave) {
        const Launch *launch = &bundler->before.items[*number];
        if (launch->whole != whole)
            continue;
        if (!bundle_has_room(&builder, launch, most_arguments, MOST_INSTRUCTIONS))
            append_bundle(bundler, &builder);
        bundle_add(&builder, launch);
    }
    if (builder.members.count)
        append_bundle(bundler, &builder);
}

static void add_early_members(Bundler *bundler, Numbers *wave) {
    FOR_EACH (number, bundler->ahead) {
        Item *item = &bundler->items[*number];
        if (item->is_waiting || !is_ready(bundler, *number))
            continue;
        double bytes = written_bytes(bundler->schedule, &bundler->before.items[*number]);
        if (bundler->early_bytes + bytes > bundler->allowance.without_rows)
            continue;
        item->early_bytes = bytes;
        bundler->early_bytes += bytes;
        vec_push(bundler->schedule->arena, wave, *number);
    }
}

static void run_wave(Bundler *bundler, bool on_activations) {
    Numbers wave = {0};
    FOR_EACH (number, bundler->waiting)
        if (is_ready(bundler, *number) && bundler->items[*number].on_activations == on_activations)
            vec_push(bundler->schedule->arena, &wave, *number);
    if (!on_activations)
        add_early_members(bundler, &wave);
    append_bundles(bundler, &wave, false);
    append_bundles(bundler, &wave, true);
    FOR_EACH (number, wave)
        mark_as_run(bundler, *number);
    drop_those_that_ran(bundler, &bundler->waiting);
    drop_those_that_ran(bundler, &bundler->ahead);
}

// Runs waves until the launch is ready. All that it waits for must be waiting.
static void make_ready(Bundler *bundler, int number) {
    FOR_EACH (needed, bundler->order.predecessors[number]) {
        if (!bundler->items[*needed].has_run)
            make_ready(bundler, *needed);
        if (!bundler->items[*needed].has_run)
            run_wave(bundler, bundler->items[*needed].on_activations);
    }
}

// The first that waits is always ready.
static void run_first_waiting(Bundler *bundler) {
    run_wave(bundler, bundler->items[bundler->waiting.items[0]].on_activations);
}

// Frees what activations hold without disturbing the work on weights, unless that holds them too.
static void release_activations(Bundler *bundler) {
    FOR_EACH (waiting, bundler->waiting) {
        int number = *waiting;
        if (bundler->items[number].on_activations) {
            make_ready(bundler, number);
            if (!bundler->items[number].has_run)
                run_wave(bundler, true);
            return;
        }
    }
    run_first_waiting(bundler);
}

static void take_turn(Bundler *bundler, int number) {
    Arena *arena = bundler->schedule->arena;
    Item *item = &bundler->items[number];
    bundler->early_bytes -= item->early_bytes;
    if (!item->has_run && item->can_join) {
        set_waiting(bundler, number, true);
        vec_push(arena, &bundler->waiting, number);
    } else if (!item->has_run) {
        make_ready(bundler, number);
        vec_push(arena, &bundler->after, bundler->before.items[number]);
        mark_as_run(bundler, number);
    }
    hold_dying_buffers(bundler, number);
    while (bundler->held.with_rows > bundler->allowance.with_rows)
        release_activations(bundler);
    while (bundler->held.without_rows > bundler->allowance.without_rows || bundler->waiting.count > MOST_WAITING)
        run_first_waiting(bundler);
}

// ---- The pass ----

static bool can_join(const Target *target, const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    bool can = target_at(target, launch->place)->bundle_arguments && kernel->kind == KERNEL_LOOPS &&
               !launch->folded.count && kernel->arguments.count <= MOST_ARGUMENTS;
    FOR_EACH (stage, kernel->stages)
        can &= !stage->ordered;
    return can;
}

static Item describe_launch(Bundler *bundler, int number) {
    const Launch *launch = &bundler->before.items[number];
    Bytes bytes = {0};
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        int buffer = launch->bindings[i].buffer;
        bundler->buffers[buffer].last_use = number;
        *share_for(&bytes, bundler->schedule, buffer) += likely_bytes(bundler->schedule, buffer);
    }
    return (Item){.can_join = can_join(bundler->compilation->target, launch),
                  .on_activations = bytes.with_rows > bundler->allowance.with_rows / ACTIVATION_SHARES,
                  .has_rows = bytes.with_rows > 0};
}

static Launches bundle_launches(Compilation *compilation, const Schedule *schedule, Launches launches,
                                Bytes allowance) {
    Arena *arena = schedule->arena;
    Bundler bundler = {.compilation = compilation,
                       .schedule = schedule,
                       .before = launches,
                       .order = find_launch_order(schedule, launches.items, launches.count, ORDER_LOOSE),
                       .items = NEW_ARRAY(arena, Item, launches.count),
                       .buffers = NEW_ARRAY(arena, BufferState, schedule->buffers.count),
                       .allowance = allowance};
    for (int number = 0; number < launches.count; number++) {
        Item item = bundler.items[number] = describe_launch(&bundler, number);
        if (item.can_join && !item.has_rows)
            vec_push(arena, &bundler.ahead, number);
    }
    for (int number = 0; number < launches.count; number++)
        take_turn(&bundler, number);
    while (bundler.waiting.count)
        run_first_waiting(&bundler);
    return bundler.after;
}

// Inside a loop, bundles each stretch that no inner loop interrupts.
static void bundle_loop(Compilation *compilation, const Schedule *schedule, Launch *loop, Bytes allowance) {
    Launch *launches = loop->folded.items;
    int count = loop->folded.count;
    loop->folded.count = 0;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && launches[end].repeat == launches[first].repeat)
            end++;
        Launches stretch = bundle_launches(compilation, schedule,
                                           (Launches){.items = launches + first, .count = end - first}, allowance);
        FOR_EACH (launch, stretch)
            launches[loop->folded.count++] = *launch;
    }
}

void pass_bundle_launches(Compilation *compilation, Schedule *schedule) {
    if (!compilation->target->bundle_arguments)
        return;
    int64_t limit = compilation->options.memory_limit;
    Bytes allowance = {peak_bytes(schedule) / PEAK_SHARES,
                       (double)(limit ? MIN(limit / LIMIT_SHARES, WEIGHT_ALLOWANCE) : WEIGHT_ALLOWANCE)};
    schedule_fold_repeats(schedule);
    FOR_EACH (launch, schedule->launches)
        bundle_loop(compilation, schedule, launch, allowance);
    schedule->launches = bundle_launches(compilation, schedule, schedule->launches, allowance);
    schedule_unfold_repeats(schedule);
}
