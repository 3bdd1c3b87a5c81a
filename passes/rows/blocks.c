#include "passes/rows/blocks.h"

#include "support/common.h"

enum { MOST_RUNS = 64 }; // each costs a slice wherever rows are brought together

static const Blocks none = {0};

static int64_t length_of(Run run) {
    return run.inner == UNIFORM ? run.count : run.count * run.inner;
}

static void append(Arena *arena, Blocks *blocks, Run run) {
    if (run.inner == UNIFORM && run.count == 1)
        run.inner = 1;
    Run *last = blocks->count ? &blocks->items[blocks->count - 1] : NULL;
    if (last && last->inner == run.inner && run.inner != UNIFORM)
        last->count += run.count;
    else if (run.count)
        vec_push(arena, blocks, run);
}

// Appends this much of a run. False if that would cut a block.
static bool append_part(Arena *arena, Blocks *blocks, int64_t inner, int64_t length) {
    if (inner != UNIFORM && length % inner != 0)
        return false;
    append(arena, blocks, (Run){inner == UNIFORM ? length : length / inner, inner});
    return true;
}

Blocks blocks_of(Arena *arena, Run run) {
    Blocks blocks = {0};
    append(arena, &blocks, run);
    return blocks;
}

Blocks blocks_concat(Arena *arena, Blocks first, Blocks second) {
    Blocks both = {0};
    FOR_EACH (run, first)
        append(arena, &both, *run);
    FOR_EACH (run, second)
        append(arena, &both, *run);
    return both;
}

Blocks blocks_slice(Arena *arena, Blocks blocks, int64_t start, int64_t length) {
    Blocks part = {0};
    int64_t run_start = 0;
    FOR_EACH (run, blocks) {
        int64_t from = MAX(start, run_start), to = MIN(start + length, run_start + length_of(*run));
        bool starts_a_block = run->inner == UNIFORM || (from - run_start) % run->inner == 0;
        if (from < to && !(starts_a_block && append_part(arena, &part, run->inner, to - from)))
            return none;
        run_start += length_of(*run);
    }
    return part;
}

Blocks blocks_unify(Arena *arena, Blocks a, Blocks b) {
    if (a.items == b.items)
        return a;
    Blocks both = {0};
    int64_t done_a = 0, done_b = 0; // of the current runs
    for (int i = 0, j = 0; i < a.count && j < b.count;) {
        Run in_a = a.items[i], in_b = b.items[j];
        int64_t length = MIN(length_of(in_a) - done_a, length_of(in_b) - done_b);
        bool agree = in_a.inner == in_b.inner || in_a.inner == UNIFORM || in_b.inner == UNIFORM;
        if (!agree || !append_part(arena, &both, in_a.inner == UNIFORM ? in_b.inner : in_a.inner, length))
            return none;
        done_a = (done_a + length) % length_of(in_a);
        done_b = (done_b + length) % length_of(in_b);
        i += done_a == 0;
        j += done_b == 0;
    }
    return both;
}

bool blocks_are_open(Blocks blocks) {
    FOR_EACH (run, blocks)
        if (run->inner == UNIFORM)
            return true;
    return false;
}

Blocks blocks_settle(Arena *arena, Blocks blocks) {
    Blocks settled = {0};
    FOR_EACH (run, blocks)
        append(arena, &settled, run->inner == UNIFORM ? (Run){1, run->count} : *run);
    return settled;
}

// Axes that move in from before repeat the blocks, and those from after lengthen each.
Blocks blocks_reshape(Arena *arena, Blocks blocks, Surroundings from, Surroundings to) {
    if (from.before == to.before && from.after == to.after)
        return blocks;
    Blocks period = blocks_settle(arena, blocks), reshaped = {0};
    int64_t repeats = from.before;
    if (period.count == 1) {
        repeats *= period.items[0].count;
        period.items[0].count = 1;
    }
    if (repeats % to.before != 0)
        return none;
    repeats /= to.before;
    FOR_EACH (run, period) {
        if (run->inner * from.after % to.after != 0)
            return none;
        run->inner = run->inner * from.after / to.after;
    }
    if (period.count == 1)
        return blocks_of(arena, (Run){repeats, period.items[0].inner});
    if (repeats * period.count > MOST_RUNS)
        return none;
    for (int64_t i = 0; i < repeats; i++)
        reshaped = blocks_concat(arena, reshaped, period);
    return reshaped;
}
