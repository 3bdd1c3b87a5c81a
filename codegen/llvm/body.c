// Emits a kernel's loops and stages.
#include "codegen/llvm/body.h"

#include "codegen/llvm/access.h"
#include "codegen/llvm/maths.h"
#include "common/macros.h"

#include <math.h>

Body body_begin(Emitter *e, const Kernel *kernel, Vectorization vectors, Value arguments, Value sizes) {
    Arena *arena = e->module->arena;
    int count = kernel->instrs.count;
    Body body = {.e = e,
                 .kernel = kernel,
                 .vectors = vectors,
                 .sizes = sizes,
                 .arguments = NEW_ARRAY(arena, Value, kernel->arguments.count),
                 .values = NEW_ARRAY(arena, Value, count),
                 .cells = NEW_ARRAY(arena, Value, count),
                 .positions = NEW_ARRAY(arena, Value, count),
                 .totals = NEW_ARRAY(arena, Value, count),
                 .kept_count = variable(e, e->i64, 1)};
    for (int i = 0; i < kernel->arguments.count; i++) {
        body.arguments[i] = load_element(e, e->pointer, arguments, integer(e, i));
        if (kernel->arguments.items[i].storage == DLC_STORAGE_INT8)
            body.origin = load_element(e, e->pointer, arguments, integer(e, kernel->arguments.count));
    }
    return body;
}

// ---- Loops. ----

// Emits, ahead of a loop, every value of the stages to come that does not vary with it. LLVM cannot do so for loads,
// because it does not know that the kernel's stores leave them alone.
static void hoist_invariants(Body *body) {
    const Kernel *kernel = body->kernel;
    Arena *arena = body->e->module->arena;
    bool *needed = NEW_ARRAY(arena, bool, kernel->instrs.count),
         *available = NEW_ARRAY(arena, bool, kernel->instrs.count);
    for (int id = kernel->instrs.count - 1; id >= 0; id--) {
        const Instr *instr = kernel->instrs.items[id];
        if (instr_is_effect(instr))
            needed[id] = instr->stage >= body->finished;
        for (int i = 0; needed[id] && !body->values[id] && i < instr_input_count(instr); i++)
            needed[instr_input(instr, i)->id] = true;
    }
    for (int id = 0; id < kernel->instrs.count; id++) {
        const Instr *instr = kernel->instrs.items[id];
        available[id] = !(instr->loops & ~body->open) && !instr_is_effect(instr) && instr->kind != INSTR_SCAN;
        for (int i = 0; i < instr_input_count(instr); i++)
            available[id] &= available[instr_input(instr, i)->id];
        available[id] |= body->values[id] != NULL;
        if (available[id] && needed[id] && instr->kind != INSTR_LOOP && instr->kind != INSTR_INDEX)
            body_value(body, instr);
    }
}

// What is emitted inside is out of scope afterwards.
static void emit_inside(const Body *outer, int loop, Value counter, Value mask, Inside *inside, void *context) {
    Body body = *outer;
    body.values =
        arena_copy(body.e->module->arena, (void *)outer->values, (size_t)body.kernel->instrs.count * sizeof(Value));
    body.counters[loop] = counter;
    body.open |= body.innermost = BIT(loop);
    body.mask = mask ? mask : outer->mask;
    inside(&body, context);
}

void body_loop(Body *body, int loop, Value first, Value end, Inside *inside, void *context) {
    Emitter *e = body->e;
    hoist_invariants(body);
    int lanes = body_lanes(body, BIT(loop));
    Dim extent = body->kernel->extents[loop];
    bool has_rest = dim_multiple(extent) % lanes != 0;
    Value whole_end = has_rest ? sub(e, end, binary(e, LLVMURem, sub(e, end, first), integer(e, lanes))) : end;
    if (!dim_is_static(extent) || dim_multiple(extent) >= lanes)
        EMIT_FOR (e, vector, first, whole_end, lanes)
            emit_inside(body, loop, vector.counter, NULL, inside, context);
    if (!has_rest)
        return;
    // Ranges are cut at whole vectors, so only the last has a rest, and a constant extent gives its length.
    Value rest = dim_is_static(extent) ? integer(e, dim_constant(extent) % lanes) : sub(e, end, whole_end);
    EMIT_IF (e, last, compare_integers(e, LLVMIntSLT, whole_end, end), false)
        emit_inside(body, loop, whole_end, first_lanes(e, lanes, rest), inside, context);
}

void body_enter_point(Body *body, LoopSet loops, Value number) {
    Emitter *e = body->e;
    hoist_invariants(body);
    body->open |= loops;
    for (int loop = body->kernel->loop_count - 1; loop >= 0; loop--) {
        if (!HAS_BIT(loops, loop))
            continue;
        loops &= ~BIT(loop);
        Value extent = size_value(e, body->kernel->extents[loop], body->sizes);
        body->counters[loop] = loops ? binary(e, LLVMURem, number, extent) : number;
        number = loops ? binary(e, LLVMUDiv, number, extent) : NULL;
    }
}

// ---- Reductions. Each lane has its own accumulator until the stage ends. ----

typedef struct {
    Value value, position; // the position is NULL but for ARGMAX and ARGMIN
} Best;

static bool seeks_largest(Op op) {
    return op == OP_MAX || op == OP_ARGMAX;
}

static double identity_of(Op op, Type type) {
    if (op == OP_SUM)
        return 0;
    if (type_is_float(type))
        return seeks_largest(op) ? -INFINITY : INFINITY;
    if (type_bytes(type) == 1)
        return seeks_largest(op) ? 0 : -1;
    double limit = ldexp(1, 8 * type_bytes(type) - 1);
    return seeks_largest(op) ? -limit : limit - 1;
}

static Best combine(Emitter *e, const Instr *reduce, Best old, Best new) {
    Type type = reduce->operands[0]->type;
    if (!old.position) {
        Op op = reduce->op == OP_SUM ? OP_ADD : seeks_largest(reduce->op) ? OP_MAXIMUM : OP_MINIMUM;
        return (Best){emit_op(e, op, type, (Value[]){old.value, new.value}), NULL};
    }
    bool largest = seeks_largest(reduce->op);
    Value earlier = compare_integers(e, LLVMIntSLT, new.position, old.position);
    Value wins = emit_op(e, OP_LT, type, (Value[]){largest ? old.value : new.value, largest ? new.value : old.value});
    wins = binary(e, LLVMOr, wins, both(e, emit_op(e, OP_EQ, type, (Value[]){old.value, new.value}), earlier));
    if (type_is_float(type)) {
        Value beats_old = binary(e, LLVMOr, compare_floats(e, LLVMRealORD, old.value, old.value), earlier);
        wins = binary(e, LLVMOr, wins, both(e, compare_floats(e, LLVMRealUNO, new.value, new.value), beats_old));
    }
    return (Best){choose(e, wins, new.value, old.value), choose(e, wins, new.position, old.position)};
}

static Best best_so_far(Body *body, const Instr *reduce) {
    Value position = body->positions[reduce->id];
    return (Best){variable_get(body->e, body->cells[reduce->id]), position ? variable_get(body->e, position) : NULL};
}

static void accumulate(Body *body, const Instr *reduce) {
    Emitter *e = body->e;
    Best old = best_so_far(body, reduce);
    Best term = {body_value(body, reduce->operands[0]), old.position ? body_value(body, reduce->operands[1]) : NULL};
    Best new = combine(e, reduce, old, term);
    bool skips_lanes = body->mask && !HAS_BIT(body->kernel->parallel, body->vectors.loop);
    variable_set(e, body->cells[reduce->id], skips_lanes ? choose(e, body->mask, new.value, old.value) : new.value);
    if (old.position)
        variable_set(e, body->positions[reduce->id],
                     skips_lanes ? choose(e, body->mask, new.position, old.position) : new.position);
}

static Value finish_reduction(Body *body, const Instr *reduce) {
    Emitter *e = body->e;
    Best best = best_so_far(body, reduce);
    if (body->totals[reduce->id])
        best.value = emit_cast(e, variable_get(e, body->totals[reduce->id]), TYPE_F64, TYPE_F32);
    while (lanes_of(best.value) > body_lanes(body, reduce->loops))
        best = combine(e, reduce, (Best){half_of(e, best.value, 0), half_of(e, best.position, 0)},
                       (Best){half_of(e, best.value, 1), half_of(e, best.position, 1)});
    return best.position ? best.position : best.value;
}

Value body_accumulator(const Body *body, Type type, double number) {
    Value cell = variable(body->e, value_type(body->e, type, body->vectors.lanes), 1);
    variable_set(body->e, cell, constant_of(value_type(body->e, type, 1), number));
    return cell;
}

// ---- Long sums: see kernel.h. ----

// How a stage's loops are walked.
typedef struct {
    const Stage *stage;
    int order[MAX_LOOPS], count; // outermost first, with the vector loop last
    int cut_loop;                // the one that is cut into runs, or -1
    int64_t run_length;          // in its points
} Walk;

static bool has_sum_in_runs(const Stage *stage) {
    FOR_EACH (effect, stage->effects)
        if (instr_sums_in_runs(*effect))
            return true;
    return false;
}

static Walk plan_walk(const Body *body, const Stage *stage) {
    Walk walk = {.stage = stage, .cut_loop = -1};
    LoopSet vector = body->vectors.loop >= 0 ? stage->loops & BIT(body->vectors.loop) : 0;
    FOR_BITS (loop, stage->loops & ~vector)
        walk.order[walk.count++] = loop;
    if (vector)
        walk.order[walk.count++] = body->vectors.loop;
    if (!has_sum_in_runs(stage))
        return walk;
    int64_t most_steps = LONGEST_RUN; // that this loop may take, given those inside it
    for (int i = walk.count - 1; i >= 0; i--) {
        Dim extent = body->kernel->extents[walk.order[i]];
        int lanes = body_lanes(body, BIT(walk.order[i]));
        int64_t steps = CEIL_DIV(dim_multiple(extent), lanes);
        if (!dim_is_static(extent) || steps > most_steps) {
            walk.cut_loop = walk.order[i];
            walk.run_length = most_steps * lanes;
            break;
        }
        most_steps /= steps;
    }
    return walk;
}

static void end_run(Body *body, const Stage *stage) {
    Emitter *e = body->e;
    FOR_EACH (effect, stage->effects) {
        Value cell = body->cells[(*effect)->id], total = body->totals[(*effect)->id];
        if (!total)
            continue;
        Value run = variable_get(e, cell);
        variable_set(e, total, add(e, variable_get(e, total), emit_cast(e, run, TYPE_F32, TYPE_F64)));
        variable_set(e, cell, constant_like(run, 0));
    }
}

// ---- Stages. ----

static int64_t kept_elements(const Body *body, const Stage *stage) {
    int64_t elements = body_lanes(body, body->kernel->parallel);
    FOR_BITS (loop, stage->loops)
        elements *= ROUND_UP(dim_constant(body->kernel->extents[loop]), body_lanes(body, BIT(loop)));
    return elements;
}

static void start_stage(Body *body, const Walk *walk) {
    variable_set(body->e, body->kept_count, integer(body->e, 0));
    FOR_EACH (item, body->kernel->instrs) {
        const Instr *instr = *item;
        if (instr->stage != body->finished)
            continue;
        if (instr->kind == INSTR_SCAN)
            body->cells[instr->id] = body_accumulator(body, scan_total_type(instr), 0);
        if (instr->kind == INSTR_KEEP)
            body->cells[instr->id] =
                variable(body->e, memory_type(body->e, instr->type, 1), kept_elements(body, walk->stage));
        if (instr->kind == INSTR_REDUCE) {
            Type type = instr->operands[0]->type;
            body->cells[instr->id] = body_accumulator(body, type, identity_of(instr->op, type));
            body->positions[instr->id] = instr->operands[1] ? body_accumulator(body, TYPE_I32, INT32_MAX) : NULL;
        }
        if (instr_sums_in_runs(instr) && walk->cut_loop >= 0)
            body->totals[instr->id] = body_accumulator(body, TYPE_F64, 0);
    }
}

static void emit_effects(Body *body, const Stage *stage) {
    Emitter *e = body->e;
    if (body->keeps_order)
        hoist_invariants(body);
    FOR_EACH (effect, stage->effects) // a store may overwrite what another effect reads
        for (int i = 0; i < instr_input_count(*effect); i++)
            if (instr_input(*effect, i)->kind != INSTR_LOOP)
                body_value(body, instr_input(*effect, i));
    FOR_EACH (item, stage->effects) {
        const Instr *effect = *item;
        if (effect->kind == INSTR_STORE)
            body_store(body, effect);
        else if (effect->kind == INSTR_REDUCE)
            accumulate(body, effect);
        else
            emit_store(e,
                       (Access){effect->type, body->vectors.lanes, body_kept_address(body, effect), integer(e, 0),
                                integer(e, 1), NULL},
                       body_value(body, effect->operands[0]));
    }
    variable_set(e, body->kept_count, add(e, variable_get(e, body->kept_count), integer(e, 1)));
}

// Opens the stage's next loop.
static void emit_stage_loops(Body *body, void *context) {
    Emitter *e = body->e;
    const Walk *walk = context;
    int next = __builtin_popcount(walk->stage->loops & body->open);
    if (next == walk->count) {
        emit_effects(body, walk->stage);
        return;
    }
    int loop = walk->order[next];
    Value extent = size_value(e, body->kernel->extents[loop], body->sizes);
    if (loop != walk->cut_loop) {
        body_loop(body, loop, integer(e, 0), extent, emit_stage_loops, context);
        return;
    }
    hoist_invariants(body);
    EMIT_FOR (e, run, integer(e, 0), extent, walk->run_length) {
        Value end = smaller(e, add(e, run.counter, integer(e, walk->run_length)), extent);
        body_loop(body, loop, run.counter, end, emit_stage_loops, context);
        end_run(body, walk->stage);
    }
}

void body_stages(Body *body) {
    FOR_EACH (stage, body->kernel->stages) {
        Walk walk = plan_walk(body, stage);
        start_stage(body, &walk);
        emit_stage_loops(body, &walk);
        FOR_EACH (effect, stage->effects)
            if ((*effect)->kind == INSTR_REDUCE)
                body->values[(*effect)->id] = finish_reduction(body, *effect);
        body->finished++;
    }
}
