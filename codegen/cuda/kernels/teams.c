// Kernels whose parallel points each have a team of threads: elementwise work, reductions, softmaxes and scans.
//
// A team's members take a stage's points in turn. They meet in shuffles and barriers, so no thread of such a block
// leaves early: those past the last point are just not `live`.
#include "codegen/cuda/kernels/bodies.h"
#include "codegen/cuda/kernels/running_max.h"
#include "common/macros.h"
#include "ir/build.h"

#include <inttypes.h>

enum {
    LIGHT_STAGE_COST = 24, // a stage that costs no more is unrolled, to have several loads in flight
    MAX_POINTERS_IN_REGISTERS = 48,
    MOST_RUNNING_TERMS = 512, // of one thread, in a sum that is rescaled and so cannot be taken in runs
};

typedef struct {
    Writer *writer;
    const Mapping *mapping;
    const Stage *stage;
    const bool *needed;
    Dim turns;          // the stage's points, with a group of lanes as one
    RunningMax running; // if this stage does the next one's work too
} StageWriter;

static void write_point(Writer *writer, const Mapping *mapping) {
    const Call *call = writer->call;
    Dim points = kernel_points(call->kernel, call->kernel->parallel & ~call->ranged);
    if (mapping->lane_loop != NO_LOOP)
        points = dim_div(points, dim_of(mapping->lane_count));
    int teams = mapping->threads / mapping->team;
    set_blocks(writer, 0, points, teams);

    const char *size = size_text(writer, points), *first = "", *end = size;
    if (call->ranged) {
        first = arena_format(writer->arena, "first * %s + ", size);
        end = arena_format(writer->arena, "(first + count) * %s", size);
    }
    if (mapping->team_is_strided) {
        line(writer, "const i64 point = %s(i64)block * %d + threadIdx.x %% %d;", first, teams, teams);
        line(writer, "const int member = threadIdx.x / %d;", teams);
    } else {
        line(writer, "const i64 point = %s(i64)block * %d + threadIdx.x / %d;", first, teams, mapping->team);
        line(writer, "const int member = threadIdx.x %% %d;", mapping->team);
    }
    line(writer, "const bool live = point < %s;", end);
    begin_stage(writer, 0, mapping->lane_loop);
    write_counters(writer, call->kernel->parallel, "point");
}

// Whether one member may touch, in a later stage, what another touches in this one.
static bool members_share_memory(const Call *call) {
    for (int i = 0; i < call->kernel->arguments.count; i++)
        if (call->pointers[i].aliased)
            return true;
    FOR_EACH (instr, call->kernel->instrs)
        if (is_combining_store(*instr) ||
            ((*instr)->kind == INSTR_LOAD && call->kernel->arguments.items[(*instr)->argument].written))
            return true;
    return false;
}

static void write_barrier(Writer *writer, const Mapping *mapping) {
    if (mapping->team > 1 && members_share_memory(writer->call))
        line(writer, "__syncthreads();");
}

// ---- What a stage holds for later ones ----

static const char *identity_text(const Writer *writer, const Instr *reduce) {
    Type type = reduce->operands[0]->type;
    Op op = reduce->op;
    const char *text = constant_text(writer, type, reduction_identity(op, type));
    return op_finds_position(op) ? arena_format(writer->arena, "{%s, 0x7FFFFFFF}", text) : text;
}

static int64_t step_count(const StageWriter *self) {
    return CEIL_DIV(dim_multiple(self->turns), self->mapping->team);
}

static void declare_held(const StageWriter *self, const Instr *effect) {
    Writer *writer = self->writer;
    bool by_lane = held_by_lane(&writer->lanes, effect);
    const char *lanes = by_lane ? "[LANE_COUNT]" : "";
    if (effect->kind == INSTR_REDUCE)
        line(writer, "%s v%d%s; %s%s = %s;", combined_type(writer, effect), effect->id, lanes, by_lane ? "LANES " : "",
             held_text(writer, effect), identity_text(writer, effect));
    else if (effect->kind == INSTR_KEEP && self->stage->loops)
        line(writer, "%s v%d[%" PRId64 "]%s;", type_name(effect->type), effect->id, step_count(self), lanes);
    else if (effect->kind == INSTR_KEEP)
        line(writer, "%s v%d%s;", type_name(effect->type), effect->id, lanes);
}

static void finish_reduction(const StageWriter *self, const Instr *reduce) {
    const Mapping *mapping = self->mapping;
    Writer *writer = self->writer;
    const char *held = held_text(writer, reduce);
    line(writer, "%s%s = team_reduce<%d, %d, %d, %s, %s>(%s);", held_by_lane(&writer->lanes, reduce) ? "LANES " : "",
         held, mapping->team, mapping->team_is_strided ? mapping->threads / mapping->team : 1, mapping->threads,
         combined_type(writer, reduce), combiner_name(reduce), held);
}

// ---- Stages ----

typedef enum { EFFECTS_STORED = 1, EFFECTS_HELD = 2, EFFECTS_ALL = EFFECTS_STORED | EFFECTS_HELD } Effects;

static void write_effects_if(const StageWriter *self, const char *condition, Effects wanted) {
    Writer *writer = self->writer;
    VEC(Instr *) chosen = {0};
    FOR_EACH (effect, self->stage->effects)
        if (wanted & ((*effect)->kind == INSTR_STORE ? EFFECTS_STORED : EFFECTS_HELD))
            vec_push(writer->arena, &chosen, *effect);
    if (!chosen.count)
        return;
    open_scope(writer, "if (%s)", condition);
    write_counters(writer, self->stage->loops, "turn");
    write_effects(writer, chosen.items, chosen.count);
    close_scope(writer);
}

// Every member needs what is held, but only one stores.
static void write_single_point(const StageWriter *self) {
    if (self->mapping->team == 1) {
        write_effects_if(self, "live", EFFECTS_ALL);
        return;
    }
    size_t before = self->writer->text.length;
    write_effects_if(self, "live", EFFECTS_HELD);
    if (self->writer->text.length > before)
        write_barrier(self->writer, self->mapping);
    write_effects_if(self, "live && member == 0", EFFECTS_STORED);
}

static bool needs(const StageWriter *self, InstrKind kind) {
    FOR_EACH (instr, self->writer->call->kernel->instrs)
        if (self->needed[(*instr)->id] && (*instr)->kind == kind)
            return true;
    return false;
}

static bool is_light(const StageWriter *self) {
    int cost = 0;
    FOR_EACH (instr, self->writer->call->kernel->instrs)
        if (self->needed[(*instr)->id])
            cost += (*instr)->kind == INSTR_SCALAR ? op_cost((*instr)->op) : 1;
    return cost <= LIGHT_STAGE_COST;
}

static void write_turn(const StageWriter *self) {
    Writer *writer = self->writer;
    const Instr *maximum = self->running.maximum;
    if (maximum) {
        const char *x = value_text(writer, maximum->operands[0]);
        line(writer, "%sadd_to_running_sum(%s, %s, %s);", writer->lanes.loop == NO_LOOP ? "" : "LANES ",
             held_text(writer, maximum), held_text(writer, self->running.sum), x);
    }
    VEC(Instr *) others = {0};
    FOR_EACH (effect, self->stage->effects)
        if (*effect != maximum)
            vec_push(writer->arena, &others, *effect);
    write_effects(writer, others.items, others.count);
}

// A member's turns from `first`, up to `end`.
static void write_turns(const StageWriter *self, const char *first, const char *end) {
    Writer *writer = self->writer;
    line(writer, "#pragma unroll %d", is_light(self) ? 4 : 1);
    open_scope(writer, "for (%s turn = %s; turn < %s; turn += %d)",
               dim_is_static(self->turns) && dim_multiple(self->turns) < INT32_MAX / 2 ? "i32" : "i64", first, end,
               self->mapping->team);
    write_counters(writer, self->stage->loops, "turn");
    write_turn(self);
    close_scope(writer);
}

// A sum that is taken in runs: see kernel.h.
typedef struct {
    const char *each; // what begins a statement about it
    const char *run, *total;
} LongSum;

typedef VEC(LongSum) LongSums;

static LongSums declare_long_sums(const StageWriter *self) {
    Writer *writer = self->writer;
    LongSums sums = {0};
    if (dim_is_static(self->turns) && step_count(self) <= LONGEST_RUN)
        return sums;
    FOR_EACH (item, self->stage->effects) {
        const Instr *effect = *item;
        if (!instr_sums_in_runs(effect))
            continue;
        bool by_lane = held_by_lane(&writer->lanes, effect);
        line(writer, "f64 total%d%s = {};", effect->id, by_lane ? "[LANE_COUNT]" : "");
        const char *total = arena_format(writer->arena, "total%d%s", effect->id, by_lane ? "[lane]" : "");
        vec_push(writer->arena, &sums, (LongSum){by_lane ? "LANES " : "", held_text(writer, effect), total});
    }
    return sums;
}

static void write_runs(const StageWriter *self, LongSums sums, const char *turns) {
    Writer *writer = self->writer;
    int length = LONGEST_RUN * self->mapping->team;
    line(writer, "#pragma unroll 1");
    open_scope(writer, "for (i64 run = member; run < %s; run += %d)", turns, length);
    line(writer, "const i64 run_end = min(run + %d, %s);", length, turns);
    write_turns(self, "run", "run_end");
    FOR_EACH (sum, sums)
        line(writer, "%s{ %s += %s; %s = 0; }", sum->each, sum->total, sum->run, sum->run);
    close_scope(writer);
    FOR_EACH (sum, sums)
        line(writer, "%s%s = %s;", sum->each, sum->run, sum->total);
}

static void write_free_loop(const StageWriter *self) {
    const char *turns = size_text(self->writer, self->turns);
    open_scope(self->writer, "if (live)");
    LongSums sums = declare_long_sums(self);
    if (sums.count)
        write_runs(self, sums, turns);
    else
        write_turns(self, "member", turns);
    close_scope(self->writer);
}

static void write_scan(const StageWriter *self, const Instr *scan) {
    Writer *writer = self->writer;
    line(writer, "%s v%d = 0;", type_name(scan->type), scan->id);
    open_scope(writer, "if (active)");
    write_counters(writer, self->stage->loops, "turn");
    const char *value = value_text(writer, scan->operands[0]);
    line(writer, "v%d = %s;", scan->id, value);
    close_scope(writer);
    // The step's own terms are added in their type, and only then meet the wider total.
    int id = scan->id;
    const char *carry = arena_format(writer->arena, "carry%d_%d", writer->stage, id);
    const char *wide = type_name(scan_total_type(scan));
    line(writer, "%s all%d = 0;", type_name(scan->type), id);
    line(writer, "v%d = team_scan<%d, %d>(v%d, all%d);", id, self->mapping->team, self->mapping->threads, id, id);
    line(writer, "v%d = op_add(%s, %s(v%d));", id, carry, wide, id);
    line(writer, "%s = op_add(%s, %s(all%d));", carry, carry, wide, id);
}

// All members take the same number of steps. Unrolled, `step` is a constant, so what is kept stays in registers.
static void write_lockstep_loop(const StageWriter *self) {
    Writer *writer = self->writer;
    const Kernel *kernel = writer->call->kernel;
    const char *turns = size_text(writer, self->turns);
    int team = self->mapping->team;
    FOR_EACH (instr, kernel->instrs)
        if (self->needed[(*instr)->id] && (*instr)->kind == INSTR_SCAN)
            line(writer, "%s carry%d_%d = 0;", type_name(scan_total_type(*instr)), writer->stage, (*instr)->id);
    bool unrolls = dim_is_static(self->turns) && step_count(self) <= MAX_UNROLLED_STEPS && needs(self, INSTR_KEEP);
    line(writer, "#pragma unroll%s", unrolls ? "" : " 1");
    open_scope(writer, "for (i64 step = 0; step * %d < %s; step++)", team, turns);
    line(writer, "const i64 turn = step * %d + member;", team);
    line(writer, "const bool active = live && ((step + 1) * %d <= %s || turn < %s);", team, turns, turns);
    FOR_EACH (instr, kernel->instrs)
        if (self->needed[(*instr)->id] && (*instr)->kind == INSTR_SCAN)
            write_scan(self, *instr);
    write_effects_if(self, "active", EFFECTS_ALL);
    close_scope(writer);
}

// Each member's sum is relative to its own maximum, until the team has found the largest.
static void finish_running_sum(const StageWriter *self) {
    Writer *writer = self->writer;
    const char *maximum = held_text(writer, self->running.maximum);
    line(writer, "const f32 own_maximum%d = %s;", writer->stage, maximum);
    finish_reduction(self, self->running.maximum);
    line(writer, "%s *= op_exp(own_maximum%d - %s);", held_text(writer, self->running.sum), writer->stage, maximum);
    finish_reduction(self, self->running.sum);
}

static bool may_keep_running_sum(const StageWriter *self) {
    const Mapping *mapping = self->mapping;
    int64_t turns = CEIL_DIV(dim_at(self->turns, 1), mapping->team);
    return mapping->lane_loop == NO_LOOP && !dim_has_rows(self->turns) && !needs(self, INSTR_SCAN) &&
           !needs(self, INSTR_KEEP) && turns * (mapping->stage_lanes ? mapping->lane_count : 1) <= MOST_RUNNING_TERMS;
}

// Gives the number of stages that it has written.
static int write_stage(Writer *writer, const Mapping *mapping, int number) {
    const Stage *stage = &writer->call->kernel->stages.items[number];
    StageWriter self = {writer, mapping, stage, stage_instrs(writer->call, number),
                        .turns = kernel_points(writer->call->kernel, stage->loops)};
    bool has_lanes = mapping->stage_lanes && stage->loops;
    if (has_lanes)
        self.turns = dim_div(self.turns, dim_of(mapping->lane_count));
    begin_stage(writer, number, has_lanes ? innermost(stage->loops) : mapping->lane_loop);
    FOR_EACH (effect, stage->effects)
        declare_held(&self, *effect);
    if (may_keep_running_sum(&self))
        self.running = find_running_max(writer->call->kernel, number);
    if (self.running.sum)
        declare_held(&self, self.running.sum);

    if (!stage->loops && !needs(&self, INSTR_SCAN))
        write_single_point(&self);
    else if (needs(&self, INSTR_SCAN) || needs(&self, INSTR_KEEP))
        write_lockstep_loop(&self);
    else
        write_free_loop(&self);

    FOR_EACH (effect, stage->effects)
        if ((*effect)->kind == INSTR_REDUCE && stage->loops && mapping->team > 1 && *effect != self.running.maximum)
            finish_reduction(&self, *effect);
    if (!self.running.sum)
        return 1;
    finish_running_sum(&self);
    return 2;
}

// The assembler would fetch all of a loop's pointers before it, and run out of registers. It cannot from this table.
static void write_pointer_table(Writer *writer) {
    const Kernel *kernel = writer->call->kernel;
    FOR_EACH (stage, kernel->stages)
        writer->has_pointer_table |= stage->loops && kernel->arguments.count > MAX_POINTERS_IN_REGISTERS;
    if (!writer->has_pointer_table)
        return;
    line(writer, "__shared__ const void *volatile pointers[%d];", kernel->arguments.count);
    open_scope(writer, "if (threadIdx.x == 0)");
    for (int i = 0; i < kernel->arguments.count; i++)
        line(writer, "pointers[%d] = a%d;", i, i);
    close_scope(writer);
    line(writer, "__syncthreads();");
}

void write_teams(Writer *writer, const Mapping *mapping) {
    set_lane_count(writer, mapping->lane_count);
    write_pointer_table(writer);
    write_point(writer, mapping);
    for (int stage = 0; stage < writer->call->kernel->stages.count;) {
        if (stage > 0)
            write_barrier(writer, mapping);
        stage += write_stage(writer, mapping, stage);
    }
}
