#include "passes/recompute/passes.h"

#include "common/macros.h"
#include "common/memory/sharding.h"
#include "ir/repeat.h"
#include "passes/recompute/choice.h"
#include "passes/recompute/copies.h"
#include "passes/recompute/footprint.h"

#include <inttypes.h>
#include <math.h>

// A way to take a step on one device or on each of several, and the trade-off of its entry with the backward pass.
typedef struct {
    const Compilation *compilation;
    TrialLowering *lower;
    const Entry *entry;
    const Tradeoff *tradeoff;
    Schedules others; // of the way's other entries
    bool has_parts;
    int64_t ranks;
} Candidate;

typedef struct {
    int effort, most_effort;
    int64_t parts; // the fewest in which a batch fits, or DOES_NOT_FIT
    int64_t bytes; // in that many parts, or else in as many as the way allows
    double flops;  // of the entry with the backward pass, on a whole batch
} Outcome;

#define DOES_NOT_FIT INT64_MAX

static Candidate candidate_of(const Compilation *compilation, TrialLowering *lower, const Way *way, int64_t ranks) {
    const Model *model = compilation->model;
    Candidate candidate = {compilation, lower, .has_parts = way_traits(&compilation->entries, way) & DLC_ENTRY_ON_PARTS,
                           .ranks = ranks};
    FOR_EACH (name, *way) {
        const Entry *entry = entries_find(&compilation->entries, *name);
        if (entry->traits & DLC_ENTRY_DIFFERENTIATES)
            candidate.entry = entry;
        else
            vec_push(model->arena, &candidate.others, lower(compilation, entry));
    }
    candidate.tradeoff = tradeoff_create(candidate.entry->graph, model->batch_size);
    return candidate;
}

// Sets `parts` and `bytes`.
static void find_fewest_parts(const Candidate *candidate, const Schedules *schedules, Outcome *outcome) {
    const Compilation *compilation = candidate->compilation;
    int64_t batch = CEIL_DIV(compilation->model->batch_size, candidate->ranks);
    int64_t limit = compilation->options.memory_limit;
    int64_t too_few = candidate->has_parts ? 1 : 0, enough = candidate->has_parts ? batch : 1;
    outcome->bytes = planned_bytes(compilation, schedules, CEIL_DIV(batch, enough), candidate->ranks);
    while (outcome->bytes <= limit && enough - too_few > 1) {
        int64_t parts = MIN(2 * too_few, (too_few + enough) / 2);
        int64_t bytes = planned_bytes(compilation, schedules, CEIL_DIV(batch, parts), candidate->ranks);
        if (bytes <= limit) {
            enough = parts;
            outcome->bytes = bytes;
        } else {
            too_few = parts;
        }
    }
    outcome->parts = outcome->bytes <= limit ? enough : DOES_NOT_FIT;
}

// The first is that of the entry with the backward pass.
static Schedules schedules_at_effort(Arena *arena, const Candidate *candidate, int effort) {
    Entry *entry = arena_copy(arena, candidate->entry, sizeof *entry);
    entry->graph = with_copies(arena, entry->graph, tradeoff_choices(candidate->tradeoff, effort));
    Schedules schedules = {0};
    vec_push(arena, &schedules, candidate->lower(candidate->compilation, entry));
    FOR_EACH (other, candidate->others)
        vec_push(arena, &schedules, *other);
    return schedules;
}

static Outcome try_effort(const Candidate *candidate, int effort) {
    Arena *arena = arena_create();
    Schedules schedules = schedules_at_effort(arena, candidate, effort);
    const Schedule *schedule = schedules.items[0];
    Outcome outcome = {effort, .most_effort = tradeoff_most_effort(candidate->tradeoff)};
    find_fewest_parts(candidate, &schedules, &outcome);
    int64_t rows = candidate->compilation->model->batch_size;
    FOR_EACH (launch, schedule->launches)
        outcome.flops += launch_repeats(launch, rows) * (double)poly_at(launch_flops(launch), rows);
    arena_destroy(arena);
    return outcome;
}

static bool is_better(Outcome a, Outcome b) {
    return a.parts < b.parts || (b.parts == DOES_NOT_FIT && a.bytes < b.bytes);
}

// The least effort that fits in the fewest parts, or else the one that comes nearest. Memory falls as effort rises, but
// not strictly.
static Outcome find_least_effort(const Candidate *candidate, Outcome plain) {
    enum { COARSE_STEPS = 5 };
    Outcome best = plain;
    int too_low = 0, fewest_possible = candidate->has_parts ? 2 : 1;
    for (int step = 1; step <= COARSE_STEPS && best.parts > fewest_possible; step++) {
        Outcome outcome = try_effort(candidate, plain.most_effort * step / COARSE_STEPS);
        if (is_better(outcome, best)) {
            best = outcome;
            too_low = plain.most_effort * (step - 1) / COARSE_STEPS;
        }
    }
    while (best.parts != DOES_NOT_FIT && best.effort - too_low > 1) {
        Outcome outcome = try_effort(candidate, (too_low + best.effort) / 2);
        if (outcome.parts <= best.parts)
            best = outcome;
        else
            too_low = outcome.effort;
    }
    return best;
}

// A program that is not sharded is planned for one device.
static bool is_planned_for(const Compilation *compilation, const Way *way) {
    return compilation->options.sharding || !(way_traits(&compilation->entries, way) & DLC_ENTRY_SHARED);
}

// The ranks are chosen when it runs, so a sharded program is fitted to the fewest, among the powers of two, that can
// meet the limit in some way. More then need less.
static int64_t fewest_ranks(const Compilation *compilation, TrialLowering *lower) {
    int64_t fewest = compilation->options.sharding ? MOST_SUGGESTED_DEVICES : 1, batch = compilation->model->batch_size;
    FOR_EACH (way, compilation->entries.ways) {
        if (fewest == 1)
            break;
        Arena *arena = arena_create();
        Candidate candidate = candidate_of(compilation, lower, way, 1);
        Schedules schedules = schedules_at_effort(arena, &candidate, tradeoff_most_effort(candidate.tradeoff));
        for (int64_t ranks = 1; ranks < fewest; ranks *= 2) {
            int64_t rows = candidate.has_parts ? 1 : CEIL_DIV(batch, ranks);
            if (planned_bytes(compilation, &schedules, rows, ranks) <= compilation->options.memory_limit)
                fewest = ranks;
        }
        arena_destroy(arena);
    }
    return fewest;
}

// The best of the ways that take micro-batches, with `plain_flops` as it has them without copies.
static Outcome best_way_in_parts(const Compilation *compilation, TrialLowering *lower, int64_t ranks,
                                 double *plain_flops) {
    Outcome best = {.parts = DOES_NOT_FIT, .bytes = INT64_MAX};
    FOR_EACH (way, compilation->entries.ways) {
        if (!(way_traits(&compilation->entries, way) & DLC_ENTRY_ON_PARTS) || !is_planned_for(compilation, way))
            continue;
        Candidate candidate = candidate_of(compilation, lower, way, ranks);
        Outcome plain = try_effort(&candidate, 0), outcome = find_least_effort(&candidate, plain);
        if (is_better(outcome, best)) {
            best = outcome;
            *plain_flops = plain.flops;
        }
    }
    return best;
}

// Every entry with a backward pass makes the same share of its own most effort.
static void recompute_entries(Compilation *compilation, Outcome chosen) {
    const Model *model = compilation->model;
    FOR_EACH (entry, compilation->entries.list) {
        if (!chosen.effort || !(entry->traits & DLC_ENTRY_DIFFERENTIATES))
            continue;
        const Tradeoff *tradeoff = tradeoff_create(entry->graph, model->batch_size);
        int effort = CEIL_DIV(chosen.effort * tradeoff_most_effort(tradeoff), chosen.most_effort);
        entry->graph = with_copies(model->arena, entry->graph, tradeoff_choices(tradeoff, effort));
    }
}

// ---- Reports ----

// In the units of --memory-limit, and rounded up, so that it can be given back as a limit.
static const char *size_text(Arena *arena, int64_t bytes) {
    static const char units[] = "KMGT";
    int unit = 0;
    double amount = (double)bytes / 1024;
    for (; amount >= 10000 && units[unit + 1]; unit++)
        amount /= 1024;
    return arena_format(arena, "%.0f%c", ceil(amount), units[unit]);
}

static const char *device_name(const Compilation *compilation, int64_t ranks) {
    bool is_gpu = compilation->target->host;
    if (ranks > 1)
        return arena_format(compilation->model->arena, "each of %" PRId64 " %s", ranks, is_gpu ? "GPUs" : "CPU ranks");
    return is_gpu ? "a GPU" : "the CPU";
}

// What is not a state counts as activations, at the best that recomputation has reached.
static const char *sharding_cures(const Compilation *compilation, Outcome whole, Outcome in_parts) {
    const Model *model = compilation->model;
    ModelBytes bytes = {.batch_size = model->batch_size, .takes_micro_batches = !model->why_no_micro_batches};
    FOR_EACH (state, model->states)
        model_bytes_add(&bytes, state->role, state->trained,
                        (double)dim_at(shape_elements(&state->tensor.shape), 1) * type_bytes(state->tensor.type));
    bool is_in_pieces = compilation->options.sharding;
    double states = bytes.weights + (is_in_pieces ? 0 : bytes.state) + bytes.rest;
    bytes.each_row = MAX((double)whole.bytes - states, 0) / (double)(is_in_pieces ? 1 : model->batch_size);
    if (bytes.takes_micro_batches)
        bytes.each_row = MAX((double)in_parts.bytes - states - bytes.gradients, 0);
    Description cures =
        describe_sharding_cures(&bytes, compilation->options.sharding, (double)compilation->options.memory_limit);
    return *cures.text ? arena_format(model->arena, ". %s", cures.text) : "";
}

static void report_failure(const Compilation *compilation, int64_t ranks, Outcome plain, Outcome whole,
                           Outcome in_parts) {
    const Model *model = compilation->model;
    Arena *arena = model->arena;
    const char *about_parts =
        model->why_no_micro_batches
            ? arena_format(arena, "Lower batch_size, since it cannot be split into micro-batches: %s",
                           model->why_no_micro_batches)
            : arena_format(arena, "Even one row at a time it takes %s", size_text(arena, in_parts.bytes));
    report(SEVERITY_ERROR, (Location){0},
           "a batch of %" PRId64 " does not fit in %s on %s: it takes %s, and %s with recomputation at its best. %s%s",
           model->batch_size, size_text(arena, compilation->options.memory_limit), device_name(compilation, ranks),
           size_text(arena, plain.bytes), size_text(arena, whole.bytes), about_parts,
           sharding_cures(compilation, whole, in_parts));
}

static void report_choice(const Compilation *compilation, int64_t ranks, Outcome plain, Outcome chosen) {
    const Model *model = compilation->model;
    Arena *arena = model->arena;
    const char *before = size_text(arena, plain.bytes), *after = size_text(arena, chosen.bytes);
    const char *parts = arena_format(arena, "%" PRId64 " micro-batches", chosen.parts);
    if (chosen.effort)
        report(SEVERITY_NOTE, (Location){0},
               "with recomputation%s%s, a batch of %" PRId64
               " takes %s instead of %s on %s, for %.1f%% more arithmetic",
               chosen.parts > 1 ? " and " : "", chosen.parts > 1 ? parts : "", model->batch_size, after, before,
               device_name(compilation, ranks), 100 * (chosen.flops / plain.flops - 1));
    else if (chosen.parts > 1)
        report(SEVERITY_NOTE, (Location){0},
               "in %s, a batch of %" PRId64 " takes %s instead of %s on %s, and nothing is recomputed", parts,
               model->batch_size, after, before, device_name(compilation, ranks));
    else
        report(SEVERITY_NOTE, (Location){0}, "a batch of %" PRId64 " takes %s on %s, so nothing is recomputed",
               model->batch_size, before, device_name(compilation, ranks));
}

static void recompute_thriftily(Compilation *compilation) {
    const Model *model = compilation->model;
    FOR_EACH (entry, compilation->entries.list) {
        if (!(entry->traits & DLC_ENTRY_DIFFERENTIATES))
            continue;
        const CutChoice *choices = tradeoff_thrifty_choices(tradeoff_create(entry->graph, model->batch_size));
        if (choices)
            entry->graph = with_copies(model->arena, entry->graph, choices);
    }
}

bool pass_recompute(Compilation *compilation, TrialLowering *lower) {
    if (!compilation->options.memory_limit && compilation->options.optimize && compilation->target->is_thrifty)
        recompute_thriftily(compilation);
    if (!compilation->options.memory_limit || !compilation->entries.ways.count)
        return true;
    int64_t ranks = fewest_ranks(compilation, lower);
    Candidate at_once = candidate_of(compilation, lower, &compilation->entries.ways.items[0], ranks);
    Outcome plain = try_effort(&at_once, 0), whole = find_least_effort(&at_once, plain), chosen = whole;
    if (whole.parts == DOES_NOT_FIT)
        chosen = best_way_in_parts(compilation, lower, ranks, &plain.flops);
    compilation->entries.memory_limit =
        (DlcMemoryLimit){compilation->options.memory_limit, .is_built_in = whole.parts == DOES_NOT_FIT || ranks > 1};
    if (chosen.parts == DOES_NOT_FIT) {
        report_failure(compilation, ranks, plain, whole, chosen);
        return false;
    }
    recompute_entries(compilation, chosen);
    report_choice(compilation, ranks, plain, chosen);
    return true;
}
