#include "passes/rows/blocks.h"

enum { MOST_RUNS = 64 }; // each costs a slice wherever rows are brought together

static const Blocks none = {0};

static bool is_uniform(Run run) {
    return dim_is(run.inner, 0);
}

static Dim length_of(Run run) {
    return is_uniform(run) ? run.count : dim_mul(run.count, run.inner);
}

// False if neither is always the shorter.
static bool find_shorter(Dim a, Dim b, Dim *shorter) {
    *shorter = dim_at_most(a, b) ? a : b;
    return dim_at_most(*shorter, a);
}

static void append(Arena *arena, Blocks *blocks, Run run) {
    if (is_uniform(run) && dim_is(run.count, 1))
        run.inner = dim_of(1);
    Run *last = blocks->count ? &blocks->items[blocks->count - 1] : NULL;
    if (last && dim_equal(last->inner, run.inner) && !is_uniform(run))
        last->count = dim_add(last->count, run.count);
    else if (!dim_is(run.count, 0))
        vec_push(arena, blocks, run);
}

// Appends this much of a run. False if that would cut a block.
static bool append_part(Arena *arena, Blocks *blocks, Run run, Dim length) {
    if (!is_uniform(run) && !dim_divides(run.inner, length))
        return false;
    append(arena, blocks, (Run){is_uniform(run) ? length : dim_div(length, run.inner), run.inner});
    return true;
}

Blocks blocks_uniform(Arena *arena, Dim length) {
    Blocks blocks = {0};
    append(arena, &blocks, (Run){length, dim_of(0)});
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

Blocks blocks_slice(Arena *arena, Blocks blocks, Dim start, Dim length) {
    Blocks part = {0};
    FOR_EACH (run, blocks) {
        Dim skipped, taken;
        if (!find_shorter(start, length_of(*run), &skipped) ||
            !find_shorter(length, dim_sub(length_of(*run), skipped), &taken))
            return none;
        bool starts_a_block = is_uniform(*run) || dim_divides(run->inner, skipped);
        if (!starts_a_block || !append_part(arena, &part, *run, taken))
            return none;
        start = dim_sub(start, skipped);
        length = dim_sub(length, taken);
    }
    return part;
}

// A place among blocks.
typedef struct {
    const Run *run;
    Dim done; // of that run
} Cursor;

static Dim left_in_run(Cursor cursor) {
    return dim_sub(length_of(*cursor.run), cursor.done);
}

static Cursor advanced(Cursor cursor, Dim length) {
    if (dim_equal(length, left_in_run(cursor)))
        return (Cursor){cursor.run + 1, dim_of(0)};
    return (Cursor){cursor.run, dim_add(cursor.done, length)};
}

Blocks blocks_unify(Arena *arena, Blocks a, Blocks b) {
    if (a.items == b.items)
        return a;
    Blocks both = {0};
    Cursor in_a = {a.items, dim_of(0)}, in_b = {b.items, dim_of(0)};
    while (a.count && b.count && in_a.run < a.items + a.count && in_b.run < b.items + b.count) {
        bool agree = is_uniform(*in_a.run) || is_uniform(*in_b.run) || dim_equal(in_a.run->inner, in_b.run->inner);
        Dim length;
        if (!agree || !find_shorter(left_in_run(in_a), left_in_run(in_b), &length) ||
            !append_part(arena, &both, is_uniform(*in_a.run) ? *in_b.run : *in_a.run, length))
            return none;
        in_a = advanced(in_a, length);
        in_b = advanced(in_b, length);
    }
    return both;
}

bool blocks_are_open(Blocks blocks) {
    FOR_EACH (run, blocks)
        if (is_uniform(*run))
            return true;
    return false;
}

Blocks blocks_settle(Arena *arena, Blocks blocks) {
    Blocks settled = {0};
    FOR_EACH (run, blocks)
        append(arena, &settled, is_uniform(*run) ? (Run){dim_of(1), run->count} : *run);
    return settled;
}

// Axes that move in from before repeat the blocks, and those from after lengthen each.
Blocks blocks_reshape(Arena *arena, Blocks blocks, Surroundings from, Surroundings to) {
    if (dim_equal(from.before, to.before) && dim_equal(from.after, to.after))
        return blocks;
    Blocks period = blocks_settle(arena, blocks), reshaped = {0};
    Dim repeats = period.count == 1 ? dim_mul(from.before, period.items[0].count) : from.before;
    if (!dim_divides(to.before, repeats))
        return none;
    repeats = dim_div(repeats, to.before);
    FOR_EACH (run, period) {
        Dim elements = dim_mul(run->inner, from.after);
        if (!dim_divides(to.after, elements))
            return none;
        run->inner = dim_div(elements, to.after);
    }
    if (period.count == 1) {
        period.items[0].count = repeats;
        return period;
    }
    if (!dim_is_static(repeats) || dim_constant(repeats) * period.count > MOST_RUNS)
        return none;
    for (int64_t i = 0; i < dim_constant(repeats); i++)
        reshaped = blocks_concat(arena, reshaped, period);
    return reshaped;
}
