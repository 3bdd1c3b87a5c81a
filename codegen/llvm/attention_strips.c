#include "codegen/llvm/attention_strips.h"

#include "codegen/llvm/body.h"
#include "codegen/llvm/maths.h"
#include "common/abi/cpu_attention.h"
#include "common/macros.h"

#include <math.h>
#include <stddef.h>

// A key whose bias is lower has no weight beside any other key: no score could make up for it.
static const double HIDING_BIAS = -1e30;

enum { MIXED_VECTORS = 8 }; // of one query's sums, which stay in registers while the values go by

// The parameters of a CpuStripFunction, and those in which a kernel's `locate` differs.
enum { STRIP_ARGUMENTS, STRIP_SIZES, STRIP_FIELDS };
enum { LOCATE_HEAD = STRIP_FIELDS, LOCATE_MATRICES };

// A function that is being emitted, with the fields of its CpuStrip.
struct Strip {
    const AttentionCode *code;
    Emitter *e;
    Instr *const *parts;
    const Attributes *attr;
    Value first_row, end_row, first_key, end_key, scores, score_gradients, sums, states;
    int row_loop;

    // What a row's code hands to its inner loop.
    Value top, log_total, delta, factor;
    Value accumulator, first_visible, last_visible; // variables, with a value for each lane
    TiledPart stored;
};

// ---- Loops and addresses ----

static Value field_address(Emitter *e, size_t offset) {
    return element_address(e, e->i64, parameter(e, STRIP_FIELDS), integer(e, (int64_t)(offset / sizeof(int64_t))));
}

#define FIELD(e, type, name) load(e, (e)->type, field_address(e, offsetof(CpuStrip, name)))

static Body enter_head(Emitter *e, const Kernel *kernel, Vectorization vectors, Value head) {
    Body body = body_begin(e, kernel, vectors, parameter(e, STRIP_ARGUMENTS), parameter(e, STRIP_SIZES));
    LoopSet shared = tiled_head_loops(kernel) & ~kernel->parallel;
    Value members = size_value(e, kernel_points(kernel, shared), body.sizes);
    body_enter_point(&body, kernel->parallel, binary(e, LLVMUDiv, head, members));
    body_enter_point(&body, shared, binary(e, LLVMURem, head, members));
    return body;
}

// Emits the row's code for each row, with vectors of up to `lanes` along one axis.
static void for_rows(Strip *strip, TiledAxis rows, TiledAxis along, int lanes, Inside *row) {
    const Kernel *kernel = strip->code->kernel;
    Vectorization vectors = {.loop = tiled_loop(kernel, along), .lanes = lanes};
    if (dim_is(tiled_extent(kernel, along), 1))
        vectors = (Vectorization){.loop = -1, .lanes = 1};
    Body body = enter_head(strip->e, kernel, vectors, FIELD(strip->e, i64, head));
    strip->row_loop = tiled_loop(kernel, rows);
    body_loop(&body, strip->row_loop, strip->first_row, strip->end_row, row, strip);
}

// An exponential is one long chain of instructions, so a single vector at a time would leave the processor waiting.
static void for_scores(Strip *strip, Inside *row) {
    for_rows(strip, TILED_QUERIES, TILED_KEYS, 2 * strip->code->module->target.lanes, row);
}

static void for_queries(Strip *strip, TiledAxis along, Inside *row) {
    for_rows(strip, TILED_QUERIES, along, strip->code->module->target.lanes, row);
}

// Emits now what the value has that is the same all along the loops that are not open yet.
static void hoist(Body *body, const Instr *instr) {
    if (!(instr->loops & ~body->open) && instr->kind != INSTR_LOOP && instr->kind != INSTR_INDEX) {
        body_value(body, instr);
        return;
    }
    for (int i = 0; i < instr_input_count(instr); i++)
        hoist(body, instr_input(instr, i));
}

static void for_keys(Body *body, Strip *strip, Inside *inside) {
    for (AttentionOperand operand = ATTENTION_MASK; operand <= ATTENTION_KEPT_SCALE; operand++)
        hoist(body, strip->parts[operand]);
    body_loop(body, tiled_loop(body->kernel, TILED_KEYS), strip->first_key, strip->end_key, inside, strip);
}

static void for_all(Body *body, Strip *strip, TiledAxis axis, Inside *inside) {
    Value extent = size_value(body->e, tiled_extent(body->kernel, axis), body->sizes);
    body_loop(body, tiled_loop(body->kernel, axis), integer(body->e, 0), extent, inside, strip);
}

static Value counter(const Body *body, TiledAxis axis) {
    return body->counters[tiled_loop(body->kernel, axis)];
}

// The current row's float number `column`, in an array that starts at the strip's first row.
static Value in_row(const Body *body, const Strip *strip, Value array, int64_t stride, Value column) {
    Emitter *e = body->e;
    Value row = sub(e, body->counters[strip->row_loop], strip->first_row);
    return element_address(e, e->f32, element_address(e, e->f32, array, mul(e, row, integer(e, stride))), column);
}

static Value score_address(const Body *body, const Strip *strip, Value scores) {
    return in_row(body, strip, scores, ATTENTION_SCORE_STRIDE,
                  sub(body->e, counter(body, TILED_KEYS), strip->first_key));
}

static Value sum_address(const Body *body, const Strip *strip, Value column) {
    return in_row(body, strip, strip->sums, strip->code->sum_stride, column);
}

static Value state_address(const Body *body, const Strip *strip, Value number) {
    return in_row(body, strip, strip->states, sizeof(CpuQueryState) / sizeof(float), number);
}

#define STATE(body, strip, name)                                                                                       \
    state_address(body, strip, integer((body)->e, offsetof(CpuQueryState, name) / sizeof(float)))

// ---- Values ----

static Value load_floats(const Body *body, Value address) {
    return load(body->e, value_type(body->e, TYPE_F32, body->vectors.lanes), address);
}

static Value float_part(Body *body, const Strip *strip, int part) {
    return emit_cast(body->e, body_value(body, strip->parts[part]), strip->parts[part]->type, TYPE_F32);
}

static void store_part(Body *body, const Strip *strip, TiledPart part, Value value) {
    const Instr *store = strip->parts[part];
    emit_store(body->e, body_access(body, store), emit_cast(body->e, value, TYPE_F32, store->type));
}

typedef Value Combine(Emitter *e, Value a, Value b);

static void accumulate(Emitter *e, Value cell, Combine *combine, Value term) {
    variable_set(e, cell, combine(e, term, variable_get(e, cell)));
}

static Value across_lanes(Emitter *e, Value cell, Combine *combine) {
    Value x = variable_get(e, cell);
    while (lanes_of(x) > 1)
        x = combine(e, half_of(e, x, 0), half_of(e, x, 1));
    return x;
}

static Value only_where(Emitter *e, Value condition, Value x, double otherwise) {
    return condition ? choose(e, condition, x, constant_like(x, otherwise)) : x;
}

static Value is_not(Emitter *e, Value x, double number) {
    return compare_floats(e, LLVMRealUNE, x, constant_like(x, number));
}

static Value position(const Body *body, TiledAxis axis) {
    Emitter *e = body->e;
    Value first = emit_cast(e, counter(body, axis), TYPE_I64, TYPE_I32);
    bool is_vector = body->vectors.loop == tiled_loop(body->kernel, axis);
    return is_vector ? add(e, ramp(LLVMTypeOf(first), body->vectors.lanes, 1), first) : first;
}

// ---- Scores ----

// From the products at the current keys. Lanes past the last key are hidden.
static Value scores_of(Body *body, const Strip *strip) {
    Emitter *e = body->e;
    Value x = load_floats(body, score_address(body, strip, strip->scores)), visible = body->mask;
    x = mul(e, x, constant_like(x, strip->attr->number));
    if (strip->parts[ATTENTION_MASK]->type == TYPE_BOOL)
        visible = both(e, visible, body_value(body, strip->parts[ATTENTION_MASK]));
    else
        x = add(e, x, float_part(body, strip, ATTENTION_MASK));
    if (strip->attr->attention.is_causal)
        visible = both(e, visible,
                       compare_integers(e, LLVMIntSLE, position(body, TILED_KEYS), position(body, TILED_QUERIES)));
    return only_where(e, visible, x, -INFINITY);
}

static Value if_kept(Body *body, const Strip *strip, Value x) {
    return only_where(body->e, body_value(body, strip->parts[ATTENTION_KEPT]), x, 0);
}

static void note_visible(Body *body, void *context) {
    const Strip *strip = context;
    Emitter *e = body->e;
    Value visible = body_value(body, strip->parts[ATTENTION_MASK]), key = position(body, TILED_KEYS);
    if (strip->parts[ATTENTION_MASK]->type != TYPE_BOOL)
        visible = compare_floats(e, LLVMRealUGT, visible, constant_like(visible, HIDING_BIAS));
    visible = both(e, visible, body->mask);
    accumulate(e, strip->first_visible, smaller, only_where(e, visible, key, INT32_MAX));
    accumulate(e, strip->last_visible, larger, only_where(e, visible, key, -1));
}

static void find_visible_row(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    strip->first_visible = body_accumulator(body, TYPE_I32, INT32_MAX);
    strip->last_visible = body_accumulator(body, TYPE_I32, -1);
    for_keys(body, strip, note_visible);
    Value first = emit_cast(e, across_lanes(e, strip->first_visible, smaller), TYPE_I32, TYPE_I64);
    Value last = emit_cast(e, across_lanes(e, strip->last_visible, larger), TYPE_I32, TYPE_I64);
    store(e, field_address(e, offsetof(CpuStrip, first_key)), first);
    store(e, field_address(e, offsetof(CpuStrip, end_key)), add(e, last, integer(e, 1)));
}

void emit_find_visible(Strip *strip) {
    for_queries(strip, TILED_KEYS, find_visible_row);
}

// ---- The forward pass ----

// What is subtracted from the scores: 0 while a query has seen no key.
static Value finite_top(Emitter *e, Value top) {
    return only_where(e, is_not(e, top, -INFINITY), top, 0);
}

static void finish_scores(Body *body, void *context) {
    const Strip *strip = context;
    Value x = scores_of(body, strip);
    store(body->e, score_address(body, strip, strip->scores), x);
    accumulate(body->e, strip->accumulator, higher, x);
}

static void raise_top(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    strip->accumulator = body_accumulator(body, TYPE_F32, -INFINITY);
    for_keys(body, strip, finish_scores);
    Value old = load(e, e->f32, STATE(body, strip, top));
    Value top = higher(e, across_lanes(e, strip->accumulator, higher), old);
    store(e, STATE(body, strip, top), top);
    EMIT_IF (e, has_sums, both(e, is_not(e, old, -INFINITY), compare_floats(e, LLVMRealOGT, top, old)), false) {
        Value decay = emit_exp_of_negative(e, sub(e, old, top));
        store(e, STATE(body, strip, total), mul(e, load(e, e->f32, STATE(body, strip, total)), decay));
        EMIT_FOR (e, column, integer(e, 0), integer(e, strip->code->sum_stride), body->vectors.lanes) {
            Value address = sum_address(body, strip, column.counter);
            store(e, address, mul(e, load_floats(body, address), decay));
        }
    }
}

static void weigh_scores(Body *body, void *context) {
    const Strip *strip = context;
    Emitter *e = body->e;
    Value address = score_address(body, strip, strip->scores);
    Value weights = emit_exp_of_negative(e, sub(e, load_floats(body, address), strip->top));
    accumulate(e, strip->accumulator, add, weights);
    store(e, address, if_kept(body, strip, weights));
}

static void weigh_row(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    strip->top = finite_top(e, load(e, e->f32, STATE(body, strip, top)));
    strip->accumulator = body_accumulator(body, TYPE_F32, 0);
    for_keys(body, strip, weigh_scores);
    Value total = STATE(body, strip, total);
    store(e, total, add(e, load(e, e->f32, total), across_lanes(e, strip->accumulator, add)));
}

// In two sweeps, so that no row's exponentials wait for its maximum.
void emit_weigh(Strip *strip) {
    for_scores(strip, raise_top);
    for_scores(strip, weigh_row);
}

static void add_value(Body *body, void *context) {
    const Strip *strip = context;
    Emitter *e = body->e;
    Value weight = load(e, e->f32, score_address(body, strip, strip->scores)), sums = strip->accumulator;
    variable_set(e, sums, multiply_add(e, weight, float_part(body, strip, ATTENTION_VALUE), variable_get(e, sums)));
}

static void add_values_to_columns(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    strip->accumulator = body_accumulator(body, TYPE_F32, 0);
    body_loop(body, tiled_loop(body->kernel, TILED_KEYS), strip->first_key, strip->end_key, add_value, strip);
    Value address = sum_address(body, strip, counter(body, TILED_WIDTH));
    store(e, address, add(e, load_floats(body, address), variable_get(e, strip->accumulator)));
}

static void add_values_to_row(Body *body, void *context) {
    for_all(body, context, TILED_WIDTH, add_values_to_columns);
}

void emit_add_values(Strip *strip) {
    int lanes = strip->code->module->target.lanes, most = MIN(MIXED_VECTORS * lanes, MOST_LANES);
    while (lanes < most && dim_constant(tiled_extent(strip->code->kernel, TILED_WIDTH)) % (2L * lanes) == 0)
        lanes *= 2;
    for_rows(strip, TILED_QUERIES, TILED_WIDTH, lanes, add_values_to_row);
}

static void store_scaled(Body *body, void *context) {
    const Strip *strip = context;
    Value sums = load_floats(body, sum_address(body, strip, counter(body, tiled_parts[strip->stored].columns)));
    store_part(body, strip, strip->stored, mul(body->e, sums, strip->factor));
}

static void store_sums(Body *body, Strip *strip, TiledPart part, Value factor) {
    strip->stored = part;
    strip->factor = factor;
    if (strip->parts[part])
        for_all(body, strip, tiled_parts[part].columns, store_scaled);
}

static void store_lse_term(Body *body, void *context) {
    const Strip *strip = context;
    Value is_first = compare_integers(body->e, LLVMIntEQ, counter(body, TILED_TERMS), integer(body->e, 0));
    store_part(body, strip, TILED_NEW_LSE, choose(body->e, is_first, strip->top, strip->log_total));
}

static void store_result_row(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    Value total = load(e, e->f32, STATE(body, strip, total));
    if (strip->attr->masked)
        total = only_where(e, is_not(e, total, 0), total, 1);
    store_sums(body, strip, TILED_NEW_RESULT,
               binary(e, LLVMFDiv, float_part(body, strip, ATTENTION_KEPT_SCALE), total));
    strip->top = finite_top(e, load(e, e->f32, STATE(body, strip, top)));
    strip->log_total = emit_transcendental(e, OP_LOG, TYPE_F32, total, NULL);
    if (strip->parts[TILED_NEW_LSE])
        for_all(body, strip, TILED_TERMS, store_lse_term);
}

void emit_store_results(Strip *strip) {
    for_queries(strip, TILED_WIDTH, store_result_row);
}

// ---- The backward pass ----

// The two terms become the state's first two fields, `top` and `total`.
static void load_lse_term(Body *body, void *context) {
    const Strip *strip = context;
    store(body->e, state_address(body, strip, counter(body, TILED_TERMS)), float_part(body, strip, ATTENTION_LSE));
}

static void add_to_delta(Body *body, void *context) {
    const Strip *strip = context;
    Value factors[] = {float_part(body, strip, ATTENTION_DY), float_part(body, strip, TILED_RESULT)};
    Value terms = emit_op(body->e, OP_CHAIN, TYPE_F32, factors);
    accumulate(body->e, strip->accumulator, add, only_where(body->e, body->mask, terms, 0));
}

static void load_state(Body *body, void *context) {
    Strip *strip = context;
    if (strip->parts[ATTENTION_LSE])
        for_all(body, strip, TILED_TERMS, load_lse_term);
    if (!strip->parts[TILED_RESULT]) {
        store(body->e, STATE(body, strip, delta), float_part(body, strip, ATTENTION_DELTA));
        return;
    }
    strip->accumulator = body_accumulator(body, TYPE_F32, 0);
    for_all(body, strip, TILED_WIDTH, add_to_delta);
    store(body->e, STATE(body, strip, delta), across_lanes(body->e, strip->accumulator, add));
}

void emit_load_states(Strip *strip) {
    for_queries(strip, TILED_WIDTH, load_state);
}

// They are 0 in a row of NaN, so that a row with no gradient spoils nothing.
static Value probabilities_of(Body *body, const Strip *strip) {
    Emitter *e = body->e;
    Value exponent = sub(e, sub(e, scores_of(body, strip), strip->top), strip->log_total);
    exponent = higher(e, exponent, constant_like(exponent, -INFINITY));
    Value zero = constant_like(exponent, 0);
    return emit_exp_of_negative(e, choose(e, compare_floats(e, LLVMRealOLT, exponent, zero), exponent, zero));
}

static void differentiate_scores(Body *body, void *context) {
    const Strip *strip = context;
    Emitter *e = body->e;
    Value probabilities = probabilities_of(body, strip), address = score_address(body, strip, strip->score_gradients);
    Value d = if_kept(body, strip, mul(e, load_floats(body, address), float_part(body, strip, ATTENTION_KEPT_SCALE)));
    // The gradient of a key that has all the weight is zero. Its d and the delta are equal but for their rounding.
    Value gradients = only_where(e, is_not(e, probabilities, 1), mul(e, probabilities, sub(e, d, strip->delta)), 0);
    store(e, score_address(body, strip, strip->scores), if_kept(body, strip, probabilities));
    store(e, address, gradients);
    if (strip->parts[TILED_GRADIENTS + ATTENTION_MASK])
        store_part(body, strip, TILED_GRADIENTS + ATTENTION_MASK, gradients);
}

static void differentiate_row(Body *body, void *context) {
    Strip *strip = context;
    Emitter *e = body->e;
    strip->top = load(e, e->f32, STATE(body, strip, top));
    strip->log_total = load(e, e->f32, STATE(body, strip, total));
    strip->delta = load(e, e->f32, STATE(body, strip, delta));
    for_keys(body, strip, differentiate_scores);
}

void emit_differentiate(Strip *strip) {
    for_scores(strip, differentiate_row);
}

static void store_query_gradient(Body *body, void *context) {
    Strip *strip = context;
    store_sums(body, strip, TILED_GRADIENTS + ATTENTION_QUERY, constant_of(body->e->f32, strip->attr->number));
    if (strip->parts[TILED_NEW_DELTA])
        store_part(body, strip, TILED_NEW_DELTA, load(body->e, body->e->f32, STATE(body, strip, delta)));
}

static void store_key_gradient(Body *body, void *context) {
    Strip *strip = context;
    store_sums(body, strip, TILED_GRADIENTS + ATTENTION_KEY, constant_of(body->e->f32, strip->attr->number));
}

static void store_value_gradient(Body *body, void *context) {
    Strip *strip = context;
    store_sums(body, strip, TILED_GRADIENTS + ATTENTION_VALUE, float_part(body, strip, ATTENTION_KEPT_SCALE));
}

void emit_store_query_gradients(Strip *strip) {
    for_queries(strip, TILED_DEPTH, store_query_gradient);
}

void emit_store_key_gradients(Strip *strip) {
    for_rows(strip, TILED_KEYS, TILED_DEPTH, strip->code->module->target.lanes, store_key_gradient);
}

void emit_store_value_gradients(Strip *strip) {
    for_rows(strip, TILED_KEYS, TILED_WIDTH, strip->code->module->target.lanes, store_value_gradient);
}

// ---- Functions ----

static Emitter begin_named(const AttentionCode *code, const char *name, const char *parameters) {
    return function_begin(code->module, arena_format(code->module->arena, "%s.%s", code->name, name), parameters);
}

Value strip_function(const AttentionCode *code, const char *name, StripEmitter *emit) {
    Emitter emitter = begin_named(code, name, "ppp"), *e = &emitter;
    Strip strip = {code, e, code->kernel->attention->parts, .attr = &code->kernel->attention->node->attr};
    strip.first_row = FIELD(e, i64, first_row);
    strip.end_row = FIELD(e, i64, end_row);
    strip.first_key = FIELD(e, i64, first_key);
    strip.end_key = FIELD(e, i64, end_key);
    strip.scores = FIELD(e, pointer, scores);
    strip.score_gradients = FIELD(e, pointer, score_gradients);
    strip.sums = FIELD(e, pointer, sums);
    strip.states = FIELD(e, pointer, states);
    emit(&strip);
    return function_end(e);
}

AttentionOperand head_matrix_operand(int matrix) {
    static const AttentionOperand operands[CPU_HEAD_MATRICES] = {[CPU_QUERY] = ATTENTION_QUERY,
                                                                 [CPU_KEY] = ATTENTION_KEY,
                                                                 [CPU_VALUE] = ATTENTION_VALUE,
                                                                 [CPU_DY] = ATTENTION_DY};
    return operands[matrix];
}

Value locate_function(const AttentionCode *code) {
    Emitter emitter = begin_named(code, "locate", "ppip"), *e = &emitter;
    Body body = enter_head(e, code->kernel, (Vectorization){.loop = -1, .lanes = 1}, parameter(e, LOCATE_HEAD));
    for (TiledAxis axis = 0; axis < TILED_AXIS_COUNT; axis++)
        body_enter_point(&body, BIT(tiled_loop(code->kernel, axis)), integer(e, 0));
    for (int matrix = 0; matrix < CPU_HEAD_MATRICES; matrix++) {
        const Instr *load = code->kernel->attention->parts[head_matrix_operand(matrix)];
        if (!load)
            continue;
        Access access = body_access(&body, load);
        store(e, element_address(e, e->pointer, parameter(e, LOCATE_MATRICES), integer(e, matrix)),
              element_address(e, memory_type(e, load->type, 1), access.base, access.first));
    }
    return function_end(e);
}
