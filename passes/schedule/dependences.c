#include "passes/schedule/dependences.h"

enum { NO_LAUNCH = -1 };

// The uses of a buffer that a later one may have to wait for.
typedef struct {
    int writer;      // or NO_LAUNCH
    Numbers fillers; // since the writer
    Numbers readers; // likewise
} Uses;

typedef struct {
    const Schedule *schedule;
    LaunchOrder order;
    Strictness strictness;
    Uses *uses;       // by buffer
    int latest_check; // or NO_LAUNCH
} Finder;

static void add_edge(Finder *finder, int before, int after) {
    if (before == NO_LAUNCH || before == after)
        return;
    vec_push(finder->schedule->arena, &finder->order.followers[before], after);
    vec_push(finder->schedule->arena, &finder->order.predecessors[after], before);
    finder->order.waiting_for[after]++;
}

static void add_edges(Finder *finder, const Numbers *before, int after) {
    FOR_EACH (number, *before)
        add_edge(finder, *number, after);
}

// Whether it stores elements that nothing else stores, as the parts of a concatenation do.
static bool only_fills(const Schedule *schedule, const Launch *launch, int buffer) {
    const Kernel *kernel = launch->kernel;
    bool fills = schedule->buffers.items[buffer].kind == DLC_BUFFER_TEMPORARY && kernel->kind == KERNEL_LOOPS &&
                 !launch->folded.count;
    FOR_EACH (stage, kernel->stages)
        fills &= !stage->ordered;
    for (int i = 0; fills && i < kernel->arguments.count; i++)
        fills &= launch->bindings[i].buffer != buffer || !kernel->arguments.items[i].read;
    return fills;
}

static void add_use(Finder *finder, const Launch *launch, int number, int argument) {
    Arena *arena = finder->schedule->arena;
    int buffer = launch->bindings[argument].buffer;
    Uses *uses = &finder->uses[buffer];
    add_edge(finder, uses->writer, number);
    if (!launch->kernel->arguments.items[argument].written) {
        add_edges(finder, &uses->fillers, number);
        vec_push(arena, &uses->readers, number);
    } else if (finder->strictness == ORDER_LOOSE && only_fills(finder->schedule, launch, buffer)) {
        add_edges(finder, &uses->readers, number);
        vec_push(arena, &uses->fillers, number);
    } else {
        add_edges(finder, &uses->fillers, number);
        add_edges(finder, &uses->readers, number);
        *uses = (Uses){.writer = number};
    }
}

// Such as that of an index, which must stop the step before any update.
static bool checks_forward(const Launch *launch) {
    FOR_EACH (node, launch->nodes)
        if ((*node)->op == OP_CHECK && (*node)->origin.part == PART_FORWARD)
            return true;
    FOR_EACH (inner, launch->folded)
        if (checks_forward(inner))
            return true;
    return false;
}

static void add_launch_strictly(Finder *finder, const Launch *launch, int number) {
    for (int i = 0; i < launch->kernel->arguments.count; i++)
        add_use(finder, launch, number, i);
}

static void add_launch_loosely(Finder *finder, const Launch *launch, int number) {
    bool checks = false;
    for (int i = 0; i < launch->kernel->arguments.count; i++) {
        if (finder->schedule->buffers.items[launch->bindings[i].buffer].kind == DLC_BUFFER_FAULT)
            checks = true;
        else
            add_use(finder, launch, number, i);
    }
    if (checks || launch_writes_state(finder->schedule, launch))
        add_edge(finder, finder->latest_check, number);
    if (checks_forward(launch))
        finder->latest_check = number;
}

LaunchOrder find_launch_order(const Schedule *schedule, const Launch *launches, int count, Strictness strictness) {
    Arena *arena = schedule->arena;
    Finder finder = {
        .schedule = schedule,
        .strictness = strictness,
        .order = {NEW_ARRAY(arena, Numbers, count), NEW_ARRAY(arena, Numbers, count), NEW_ARRAY(arena, int, count)},
        .uses = NEW_ARRAY(arena, Uses, schedule->buffers.count),
        .latest_check = NO_LAUNCH};
    for (int buffer = 0; buffer < schedule->buffers.count; buffer++)
        finder.uses[buffer].writer = NO_LAUNCH;
    for (int number = 0; number < count; number++)
        (strictness == ORDER_STRICT ? add_launch_strictly : add_launch_loosely)(&finder, &launches[number], number);
    return finder.order;
}
