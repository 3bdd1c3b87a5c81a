#include "codegen/cuda/kernels/mapping.h"

#include "codegen/cuda/kernels/lanes.h"
#include "common/macros.h"

#include <math.h>

enum {
    BUSY_THREADS = 1 << 16, // about what keeps a large GPU's memory busy
    // Fewer points are better spread over more threads; and without rows to share out, over more blocks.
    LANES_WORTH_POINTS = 2048,
    LANES_WORTH_PARALLEL_POINTS = 1 << 15,
    MIN_COLUMNS = 8, // floats in a sector of memory
    MIN_TILE_EXTENT = 8,
    WORTHWHILE_STEPS = 4, // that each member of a team should take, before the team grows
    BUSY_BLOCKS = 128,    // about one for each of a large GPU's multiprocessors
    // A block that is twice as large has half the registers for each thread, so it suits only a light kernel. But it
    // halves the rows in progress, and a long one is then still in the cache when it is read again.
    LONG_ROW_THREADS = 2 * BLOCK_THREADS,
    LONG_ROW_POINTS = 1 << 14,
    LIGHT_KERNEL_VALUES = 12,
    MOST_WIDE_VALUES = 128, // that a thread with wide lanes may hold at once, to stay in its registers
    RESIDENT_BLOCKS = 512,  // about as many owners as a large GPU runs at once
};

static int64_t power_of_two_above(int64_t count) {
    int64_t power = 1;
    while (power < count && power < BUSY_THREADS)
        power *= 2;
    return power;
}

// ---- Tiles ----

bool is_turned(const Mapping *mapping, const Instr *instr) {
    if (!is_access(instr) || !moves_by(&instr->index, mapping->turned_loop, 1) || !index_is_affine(&instr->index))
        return false;
    return !moves_by(&instr->index, mapping->across, 0) && !moves_by(&instr->index, mapping->across, 1) &&
           !is_combining_store(instr);
}

static bool choose_tiles(const Call *call, Mapping *chosen) {
    const Kernel *kernel = call->kernel;
    int64_t min_extent = call->force_fast_paths ? 2 : MIN_TILE_EXTENT;
    Mapping mapping = {.kind = MAPPING_TILES, .threads = BLOCK_THREADS, .across = innermost(kernel->parallel)};
    if (call->ranged || !kernel->parallel || kernel->stages.count != 1 || kernel->stages.items[0].loops ||
        likely_points(call, BIT(mapping.across)) < min_extent)
        return false;
    FOR_EACH (effect, kernel->stages.items[0].effects)
        if ((*effect)->kind != INSTR_STORE)
            return false;
    int most = 0;
    FOR_BITS (loop, kernel->parallel & ~BIT(mapping.across)) {
        mapping.turned_loop = loop;
        int turned = 0;
        FOR_EACH (instr, kernel->instrs)
            turned += is_turned(&mapping, *instr);
        if (turned > most && turned <= MAX_TURNED_ACCESSES && likely_points(call, BIT(loop)) >= min_extent) {
            most = turned;
            *chosen = mapping;
        }
    }
    return most > 0;
}

// ---- Scatters ----

static bool has_instr(const Kernel *kernel, InstrKind kind) {
    FOR_EACH (instr, kernel->instrs)
        if ((*instr)->kind == kind)
            return true;
    return false;
}

// The innermost parallel loop, if its points all scatter alike, as the columns of a table's rows do.
static int shared_target_loop(const Kernel *kernel, const Instr *store, LoopSet stage_loops) {
    int loop = innermost(kernel->parallel);
    for (int i = 0; i < store->index.term_count && loop != NO_LOOP; i++) {
        LoopSet loops = store->index.terms[i].atom->loops;
        if ((loops & stage_loops) && HAS_BIT(loops, loop))
            return NO_LOOP;
    }
    return loop;
}

// With many parallel points or few updates to each, a thread for each point does better.
static bool choose_scatter(const Call *call, Mapping *chosen) {
    const Kernel *kernel = call->kernel;
    const Stage *stage = kernel->stages.items;
    if (kernel->stages.count != 1 || !stage->loops || !stage->ordered || has_instr(kernel, INSTR_SCAN))
        return false;
    const Instr *store = stage->effects.items[0];
    if (store->operands[0]->type != TYPE_F32) {
        *chosen = (Mapping){.kind = MAPPING_ATOMICS, .threads = BLOCK_THREADS};
        return store->operands[0]->type == TYPE_I32;
    }
    int across = shared_target_loop(kernel, store, stage->loops);
    int64_t updates = likely_points(call, stage->loops), blocks = likely_points(call, kernel->parallel);
    if (across != NO_LOOP) {
        int64_t columns = likely_points(call, BIT(across));
        blocks = blocks / columns * CEIL_DIV(columns, WARP);
    }
    int owners = call->force_fast_paths ? 2 : 1;
    while (owners * WARP < updates && blocks <= RESIDENT_BLOCKS / 2 / owners)
        owners *= 2;
    int threads = call->force_fast_paths ? 2 * WARP : BLOCK_THREADS;
    *chosen = (Mapping){.kind = MAPPING_OWNERS, .threads = threads, .across = across, .owners = owners};
    return owners > 1;
}

// ---- Teams ----

// What the choice of a team depends on.
typedef struct {
    int64_t parallel_points, stage_points, kept_points; // the last two are those of the largest such stage
    double along_stages, along_parallel;                // the points accessed in order along each innermost loop
    int values_by_lane, keeps; // how many accesses and reductions it has, and how many values it keeps
    bool scans, scatters, has_narrow;
} Survey;

static Survey survey_kernel(const Call *call) {
    const Kernel *kernel = call->kernel;
    Survey survey = {.parallel_points = likely_points(call, kernel->parallel), .stage_points = 1};
    FOR_EACH (instr, kernel->instrs) {
        survey.has_narrow |= is_access(*instr) && type_is_narrow((*instr)->type);
        survey.values_by_lane += is_access(*instr) || (*instr)->kind == INSTR_REDUCE;
        survey.keeps += (*instr)->kind == INSTR_KEEP;
    }
    for (int number = 0; number < kernel->stages.count; number++) {
        LoopSet loops = kernel->stages.items[number].loops;
        int64_t points = likely_points(call, loops);
        survey.stage_points = MAX(survey.stage_points, points);
        const bool *needed = stage_instrs(call, number);
        FOR_EACH (item, kernel->instrs) {
            const Instr *instr = *item;
            if (!needed[instr->id])
                continue;
            survey.scans |= instr->kind == INSTR_SCAN;
            survey.scatters |= loops && is_combining_store(instr);
            if (instr->kind == INSTR_KEEP && instr->stage == number)
                survey.kept_points = MAX(survey.kept_points, points);
            if (!is_access(instr))
                continue;
            // An operand that is broadcast along a loop stays in the cache, so it counts for little.
            double weight = (double)likely_points(call, instr->loops & (loops | kernel->parallel));
            survey.along_stages += moves_by(&instr->index, innermost(loops), 1) ? weight : 0;
            survey.along_parallel += moves_by(&instr->index, innermost(kernel->parallel), 1) ? weight : 0;
        }
    }
    return survey;
}

// What `count` lanes gain along `parallel_loop`, or if that is NO_LOOP along each stage's innermost loop. They widen
// the accesses that they pack, and spread out each of the others that differs among them.
static double gain_of_lanes(const Call *call, int parallel_loop, int count) {
    const Kernel *kernel = call->kernel;
    double gain = 0;
    for (int number = 0; number < kernel->stages.count; number++) {
        int loop = parallel_loop == NO_LOOP ? innermost(kernel->stages.items[number].loops) : parallel_loop;
        if (loop == NO_LOOP)
            continue;
        if (dim_multiple(kernel->extents[loop]) % count || HAS_BIT(call->ranged, loop))
            return -INFINITY;
        Lanes lanes = find_lanes(call, loop, count);
        const bool *needed = stage_instrs(call, number);
        FOR_EACH (item, kernel->instrs) {
            const Instr *instr = *item;
            if (needed[instr->id] && is_access(instr) && index_spread(&lanes, &instr->index) != SPREAD_UNIFORM)
                gain += (is_packed(&lanes, instr) ? 1 : -1) * (double)likely_points(call, instr->loops);
        }
    }
    return gain;
}

static bool lanes_pay(const Call *call, const Survey *survey, int parallel_loop) {
    double points = (double)survey->parallel_points * (double)survey->stage_points;
    int worth = parallel_loop == NO_LOOP ? LANES_WORTH_POINTS : LANES_WORTH_PARALLEL_POINTS;
    if (survey->scans || survey->scatters || (points < worth && !call->force_fast_paths))
        return false;
    return gain_of_lanes(call, parallel_loop, LANE_COUNT) > (call->force_fast_paths ? -INFINITY : 0);
}

// Where lanes pay. `kept_steps` is for how many turns a thread would hold each kept value, with wide lanes.
static int choose_lane_count(const Call *call, const Survey *survey, int parallel_loop, int64_t kept_steps) {
    int64_t values = (survey->values_by_lane + survey->keeps * kept_steps) * WIDE_LANE_COUNT;
    if (!survey->has_narrow || values > MOST_WIDE_VALUES)
        return LANE_COUNT;
    double wide_gain = gain_of_lanes(call, parallel_loop, WIDE_LANE_COUNT);
    return wide_gain >= gain_of_lanes(call, parallel_loop, LANE_COUNT) ? WIDE_LANE_COUNT : LANE_COUNT;
}

static int team_for_row(const Survey *survey, int64_t turns) {
    int team = (int)MIN(power_of_two_above(turns), WARP);
    for (; team < BLOCK_THREADS; team *= 2) {
        bool leaves_gpu_idle = survey->parallel_points < BUSY_THREADS / team;
        if (turns <= (leaves_gpu_idle ? team : team * WORTHWHILE_STEPS))
            break;
    }
    return team;
}

// Neighbouring threads share a row, as in a softmax.
static Mapping map_rows(const Call *call, const Survey *survey) {
    Mapping mapping = {.lane_loop = NO_LOOP, .stage_lanes = lanes_pay(call, survey, NO_LOOP), .lane_count = LANE_COUNT};
    if (mapping.stage_lanes) {
        int64_t wide_turns = CEIL_DIV(survey->stage_points, WIDE_LANE_COUNT);
        mapping.lane_count =
            choose_lane_count(call, survey, NO_LOOP, CEIL_DIV(wide_turns, team_for_row(survey, wide_turns)));
    }
    mapping.team = team_for_row(survey, survey->stage_points / (mapping.stage_lanes ? mapping.lane_count : 1));
    return mapping;
}

// Neighbouring threads take neighbouring parallel points, as in a sum over the batch or an elementwise kernel.
static Mapping map_columns(const Call *call, const Survey *survey) {
    Mapping mapping = {.team = 1, .team_is_strided = true, .lane_loop = NO_LOOP, .lane_count = LANE_COUNT};
    int loop = innermost(call->kernel->parallel);
    int64_t columns = survey->parallel_points;
    // A long reduction of few columns needs every block that it can get.
    bool has_enough = survey->stage_points <= MAX_UNROLLED_STEPS || columns >= BUSY_THREADS / WARP;
    if (loop != NO_LOOP && survey->kept_points <= LANE_COUNT && (has_enough || call->force_fast_paths) &&
        lanes_pay(call, survey, loop)) {
        mapping.lane_loop = loop;
        mapping.lane_count = choose_lane_count(call, survey, loop, survey->kept_points);
        columns /= mapping.lane_count;
    }
    if (survey->scans || survey->scatters)
        return mapping;
    int64_t max_team = BLOCK_THREADS / MIN(power_of_two_above(columns), MIN_COLUMNS);
    int64_t min_steps = call->force_fast_paths ? 1 : WORTHWHILE_STEPS;
    while (mapping.team < max_team && columns < BUSY_THREADS / mapping.team &&
           2 * min_steps * mapping.team <= survey->stage_points)
        mapping.team *= 2;
    while (survey->kept_points > mapping.team * MAX_UNROLLED_STEPS)
        mapping.team *= 2;
    return mapping;
}

static Mapping choose_teams(const Call *call, bool is_alone) {
    Survey survey = survey_kernel(call);
    bool by_rows = survey.stage_points > 1 && !survey.scatters &&
                   (survey.along_stages > survey.along_parallel || survey.along_parallel == 0);
    Mapping mapping = by_rows ? map_rows(call, &survey) : map_columns(call, &survey);
    int64_t teams = survey.parallel_points / (mapping.lane_loop == NO_LOOP ? 1 : mapping.lane_count);
    mapping.threads = BLOCK_THREADS;
    if (!is_alone)
        return mapping;
    bool rereads_long_rows = by_rows && call->kernel->stages.count > 2 && survey.stage_points >= LONG_ROW_POINTS;
    if (rereads_long_rows && survey.values_by_lane <= LIGHT_KERNEL_VALUES && !survey.scans)
        mapping.threads = mapping.team = LONG_ROW_THREADS;
    // Little work is spread over smaller blocks, but a strided team keeps the columns that coalesce its accesses.
    int columns = mapping.team_is_strided ? (int)MIN(power_of_two_above(teams), MIN_COLUMNS) : 1;
    int fewest = MAX(WARP, mapping.team * columns);
    while (mapping.threads > fewest && teams * mapping.team < (int64_t)BUSY_BLOCKS * mapping.threads)
        mapping.threads /= 2;
    return mapping;
}

Mapping choose_mapping(const Call *call) {
    Mapping mapping;
    return choose_tiles(call, &mapping) || choose_scatter(call, &mapping) ? mapping : choose_teams(call, true);
}

// Tiles of wide elements beside those of narrow ones would take too much shared memory.
Mapping choose_bundled_mapping(const Call *call) {
    bool is_narrow = true;
    FOR_EACH (instr, call->kernel->instrs)
        is_narrow &= !is_access(*instr) || type_bytes((*instr)->type) <= (int)sizeof(float);
    Mapping mapping;
    return is_narrow && choose_tiles(call, &mapping) ? mapping : choose_teams(call, false);
}
