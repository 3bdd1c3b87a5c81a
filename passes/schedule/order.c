// Orders launches for memory. The order from fusion is kept, except that a launch which leaves less memory in use
// than it found is brought forward to the moment when it becomes ready.
#include "common/macros.h"
#include "ir/repeat.h"
#include "passes/schedule/dependences.h"
#include "passes/schedule/passes.h"

typedef struct {
    const Schedule *schedule;
    int64_t batch;
    Numbers *followers; // by launch
    int *waiting_for;   // by launch; -1 once it has run
    int *uses_left;     // by buffer
    bool *allocated;    // by buffer
    Numbers order;
} Orderer;

static bool frees_memory(const Orderer *orderer, const Launch *launch) {
    double growth = 0;
    int count = launch->kernel->arguments.count;
    for (int i = 0; i < count; i++) {
        int number = launch->bindings[i].buffer, uses = 0;
        const Buffer *buffer = &orderer->schedule->buffers.items[number];
        for (int j = 0; j < count; j++)
            uses += launch->bindings[j].buffer == number;
        bool is_born = !orderer->allocated[number], dies = orderer->uses_left[number] == uses;
        if (buffer->kind != DLC_BUFFER_TEMPORARY || is_born == dies)
            continue;
        double share = (double)dim_at(buffer->bytes, orderer->batch) / uses; // each use counts one
        growth += is_born ? share : -share;
    }
    return growth < 0;
}

static void run(Orderer *orderer, int first) {
    const Schedule *schedule = orderer->schedule;
    vec_push(schedule->arena, &orderer->order, first);
    for (int at = orderer->order.count - 1; at < orderer->order.count; at++) {
        int number = orderer->order.items[at];
        const Launch *launch = &schedule->launches.items[number];
        orderer->waiting_for[number] = -1;
        for (int i = 0; i < launch->kernel->arguments.count; i++) {
            orderer->uses_left[launch->bindings[i].buffer]--;
            orderer->allocated[launch->bindings[i].buffer] = true;
        }
        FOR_EACH (follower, orderer->followers[number])
            if (--orderer->waiting_for[*follower] == 0 && frees_memory(orderer, &schedule->launches.items[*follower]))
                vec_push(schedule->arena, &orderer->order, *follower);
    }
}

void pass_order_launches(const Compilation *compilation, Schedule *schedule) {
    Arena *arena = schedule->arena;
    schedule_fold_repeats(schedule);
    int count = schedule->launches.count;
    LaunchOrder dependences = find_launch_order(schedule, schedule->launches.items, count, ORDER_STRICT);
    Orderer orderer = {.schedule = schedule,
                       .batch = compilation->model->batch_size,
                       .followers = dependences.followers,
                       .waiting_for = dependences.waiting_for,
                       .uses_left = NEW_ARRAY(arena, int, schedule->buffers.count),
                       .allocated = NEW_ARRAY(arena, bool, schedule->buffers.count)};
    FOR_EACH (launch, schedule->launches)
        for (int i = 0; i < launch->kernel->arguments.count; i++)
            orderer.uses_left[launch->bindings[i].buffer]++;
    for (int number = 0; number < count; number++)
        if (orderer.waiting_for[number] == 0)
            run(&orderer, number);
    ENSURE(orderer.order.count == count);
    const Launch *before = arena_copy(arena, schedule->launches.items, (size_t)count * sizeof(Launch));
    for (int at = 0; at < count; at++)
        schedule->launches.items[at] = before[orderer.order.items[at]];
    schedule_unfold_repeats(schedule);
}
