#include "ir/repeat.h"

const Repeat *repeat_of(const Node *node) {
    if (node->op == OP_REPEAT)
        return node->attr.repeat->outer;
    const Repeat *deepest = node->attr.repeat;
    for (int i = 0; i < node->operand_count; i++) {
        const Repeat *repeat = node->operands[i]->repeat;
        if (repeat && (!deepest || repeat->depth > deepest->depth))
            deepest = repeat;
    }
    return deepest;
}

// The launch's loop of that depth, or NULL.
static const Repeat *repeat_at_depth(const Launch *launch, int depth) {
    const Repeat *repeat = launch->repeat;
    while (repeat && repeat->depth > depth)
        repeat = repeat->outer;
    return repeat && repeat->depth == depth ? repeat : NULL;
}

static int end_of_repeat(const Schedule *schedule, const Repeat *repeat, int first) {
    int end = first;
    while (end < schedule->launches.count && repeat_at_depth(&schedule->launches.items[end], repeat->depth) == repeat)
        end++;
    return end;
}

RepeatRanges schedule_find_repeats(const Schedule *schedule) {
    RepeatRanges ranges = {0};
    for (int number = 0; number < schedule->launches.count; number++) {
        const Launch *launch = &schedule->launches.items[number];
        for (int depth = 0; launch->repeat && depth <= launch->repeat->depth; depth++) {
            const Repeat *repeat = repeat_at_depth(launch, depth);
            if (number > 0 && repeat_at_depth(launch - 1, depth) == repeat)
                continue;
            FOR_EACH (earlier, ranges)
                ENSURE(earlier->repeat != repeat); // its launches lie together
            vec_push(schedule->arena, &ranges, (RepeatRange){repeat, number, end_of_repeat(schedule, repeat, number)});
        }
    }
    return ranges;
}

double launch_repeats(const Launch *launch, int64_t batch) {
    double count = 1;
    for (const Repeat *repeat = launch->repeat; repeat; repeat = repeat->outer)
        count *= (double)dim_at(repeat->steps, batch);
    return count;
}

static Launch fold(Arena *arena, const Launch *launches, int count) {
    Launch folded = {.kernel = NEW(arena, Kernel), .place = launches->place, .whole = launches->whole};
    VEC(Binding) bindings = {0};
    for (const Launch *launch = launches; launch < launches + count; launch++) {
        vec_push(arena, &folded.folded, *launch);
        for (int i = 0; i < launch->kernel->arguments.count; i++) {
            vec_push(arena, &folded.kernel->arguments, launch->kernel->arguments.items[i]);
            vec_push(arena, &bindings, launch->bindings[i]);
        }
    }
    folded.bindings = bindings.items;
    return folded;
}

void schedule_fold_repeats(Schedule *schedule) {
    int kept = 0;
    for (int first = 0, end; first < schedule->launches.count; first = end) {
        const Launch *launch = &schedule->launches.items[first];
        const Repeat *repeat = repeat_at_depth(launch, 0);
        end = repeat ? end_of_repeat(schedule, repeat, first) : first + 1;
        schedule->launches.items[kept++] = repeat ? fold(schedule->arena, launch, end - first) : *launch;
    }
    schedule->launches.count = kept;
}

void schedule_unfold_repeats(Schedule *schedule) {
    Launches launches = {0};
    FOR_EACH (launch, schedule->launches) {
        if (!launch->folded.count)
            vec_push(schedule->arena, &launches, *launch);
        FOR_EACH (inner, launch->folded)
            vec_push(schedule->arena, &launches, *inner);
    }
    schedule->launches = launches;
}
