// Lays each loop's body out among the other nodes (ir/repeat.h), so that the later passes treat it as any other work.
// The results that one run of a loop can give share it, and what none of them needs is left out.
//
//   scan_stack(h = f(h, x); h0, xs)
//     =>  tape = tape(h0); h = f(step(tape, at t), step(xs, at t)); end = repeat(record(tape, h, at t + 1))
//         rewind(tape, end)[1:]
//
// A tape has a slot for each place between two steps. If only a carry's last value is needed, it takes turns in two.
#include "ir/build.h"
#include "ir/repeat.h"
#include "ir/rewrite.h"
#include "ir/scan.h"
#include "passes/decompose/decompose.h"
#include "passes/decompose/passes.h"

typedef struct {
    const Compilation *compilation;
    Graph *into;
    int tapes;
} Expander;

// Its slots lie end to end along the first axis, so that a value can be computed straight into one.
typedef struct {
    const Node *value; // in the body: what each step records
    bool is_carry, is_ring;
    Node *node, *rewound;
} Tape;

// One run of a loop.
typedef struct {
    Expander *expander;
    const ScanBody *body;
    Repeat *repeat;
    Origin origin;
    bool *needed, *stacked; // by id in the body, as are the next two
    Node **map;
    Tape **tapes; // of a carry, or with the node's values
} Run;

static void expand_nodes(Expander *expander, const Graph *graph, const bool *needed, Node **map, const Run *within);

// ---- Tapes ----

static Shape slot_shape(const Tape *tape) {
    return tape->value->shape.rank ? tape->value->shape : SHAPE(dim_of(1));
}

// Where the value after `place` steps lies, if the loop runs forwards.
static Dim slot_start(const Tape *tape, Dim place) {
    Dim slot = tape->is_ring ? dim_sub(place, dim_times(dim_floor_div(place, 2), 2)) : place;
    return dim_mul(slot, slot_shape(tape).dims[0]);
}

// The place of the value that a step reads from the tape, or of the one that it records, counted from its own.
static int offset_of_read(const Run *run) {
    return run->body->reverse;
}

static int offset_of_record(const Run *run, const Tape *tape) {
    return tape->is_carry && !run->body->reverse;
}

static Dim slot_count(const Run *run, const Tape *tape) {
    Dim steps = run->body->steps;
    if (tape->is_ring)
        return dim_of(2);
    if (!tape->is_carry)
        return steps;
    return dim_has_rows(steps) ? dim_times(steps, 2) : dim_plus(steps, 1); // batch + 1 is no size
}

static void begin_tape(const Run *run, Tape *tape, Node *first, Dim start) {
    Shape slot = slot_shape(tape), shape = shape_with(slot, 0, dim_mul(slot_count(run, tape), slot.dims[0]));
    tape->node = graph_tape(run->expander->into, first, start, shape, ++run->expander->tapes, run->repeat->outer);
}

static Node *read_step(const Run *run, Node *x, Dim start, Dim length, const Node *argument) {
    Graph *into = run->expander->into;
    return graph_reshape(into, graph_step(into, x, start, length, run->repeat), argument->shape);
}

static Node *record(const Run *run, const Tape *tape) {
    Graph *into = run->expander->into;
    Node *value = graph_reshape(into, run->map[tape->value->id], slot_shape(tape));
    Dim start = slot_start(tape, dim_plus(run->repeat->counter, offset_of_record(run, tape)));
    return graph_record(into, tape->node, value, start, run->repeat);
}

// ---- One run ----

static Node *enter_carry(const Run *run, const ScanParameter *carry, Node *init) {
    Arena *arena = run->expander->into->arena;
    const Node *argument = carry->argument;
    bool has_history = run->stacked[argument->id] || run->stacked[carry->next->id] || dim_has_rows(run->body->steps);
    Tape *tape = run->tapes[argument->id] = NEW(arena, Tape);
    *tape = (Tape){.value = carry->next, .is_carry = true, .is_ring = !has_history};
    Shape slot = slot_shape(tape);
    begin_tape(run, tape, graph_reshape(run->expander->into, init, slot),
               slot_start(tape, run->body->reverse ? run->body->steps : dim_of(0)));
    Dim start = slot_start(tape, dim_plus(run->repeat->counter, offset_of_read(run)));
    return read_step(run, tape->node, start, slot.dims[0], argument);
}

static Node *enter(const Run *run, const ScanParameter *parameter, Node *operand) {
    if (parameter->role == SCAN_STEPPED)
        return read_step(run, operand, run->repeat->counter, dim_of(1), parameter->argument);
    return parameter->role == SCAN_CARRIED ? enter_carry(run, parameter, operand) : operand;
}

// The tape of a carry whose next value is `value`, or NULL.
static Tape *tape_of_next(const Run *run, const Node *value) {
    FOR_EACH (parameter, run->body->parameters)
        if (parameter->next == value && run->tapes[parameter->argument->id])
            return run->tapes[parameter->argument->id];
    return NULL;
}

// A few zeros begin the life of its memory before the loop. A step overwrites them.
static void add_stack_tape(const Run *run, const Node *value) {
    Graph *into = run->expander->into;
    Tape *tape = run->tapes[value->id] = NEW(into->arena, Tape);
    tape->value = value;

    begin_tape(run, tape, graph_constant(into, value->type, shape_with(slot_shape(tape), 0, dim_of(1)), 0), dim_of(0));
}

static void close_run(const Run *run) {
    Graph *into = run->expander->into;
    int count = run->body->graph->nodes.count;
    VEC(Node *) records = {0};
    for (int id = 0; id < count; id++) {
        const Node *node = run->body->graph->nodes.items[id];
        if (run->stacked[id] && !run->tapes[id] && !tape_of_next(run, node))
            add_stack_tape(run, node);
        if (run->tapes[id])
            vec_push(into->arena, &records, record(run, run->tapes[id]));
    }
    Node *end = graph_end_repeat(into, records.items, records.count, run->repeat);
    for (int id = 0; id < count; id++) {
        Tape *tape = run->tapes[id];
        if (tape)
            tape->rewound = graph_rewind(into, tape->node, end);
    }
}

static Node *read_result(const Run *run, const Node *result) {
    const Node *inner = scan_inner(result);
    const Tape *own = run->tapes[inner->id], *tape = own ? own : tape_of_next(run, inner);
    Dim steps = run->body->steps, first, count = dim_of(1);
    if (result->op == OP_SCAN_LAST) {
        first = run->body->reverse ? dim_of(0) : steps;
    } else {
        first = dim_of(own && own->is_carry ? offset_of_read(run) : offset_of_record(run, tape));
        count = steps;
    }
    Graph *into = run->expander->into;
    Dim length = dim_mul(count, slot_shape(tape).dims[0]);
    return graph_reshape(into, graph_slice(into, tape->rewound, 0, slot_start(tape, first), 1, length), result->shape);
}

typedef VEC(const Node *) Results;

// A loop runs in one place, and on one set of rows, whatever its body's nodes say.
static Origin origin_within(const Run *run, const Node *node) {
    Origin origin = run ? run->origin : node->origin;
    origin.at = node->origin.at;
    return origin;
}

static Run begin_run(Expander *expander, const Results *results, const Run *within) {
    Arena *arena = expander->into->arena;
    const ScanBody *body = results->items[0]->attr.body;
    int count = body->graph->nodes.count, depth = within ? within->repeat->depth + 1 : 0;
    Run run = {expander,
               body,
               NEW(arena, Repeat),
               origin_within(within, results->items[0]),
               NEW_ARRAY(arena, bool, count),
               NEW_ARRAY(arena, bool, count),
               NEW_ARRAY(arena, Node *, count),
               NEW_ARRAY(arena, Tape *, count)};
    *run.repeat =
        (Repeat){within ? within->repeat : NULL, depth, size_counter(expander->compilation->model->sizes, depth),
                 body->steps, .reverse = body->reverse};
    FOR_EACH (result, *results) {
        run.needed[scan_inner(*result)->id] = true;
        run.stacked[scan_inner(*result)->id] |= (*result)->op == OP_SCAN_STACK;
    }
    scan_mark_needed(body, run.needed);
    return run;
}

static void expand_loop(Expander *expander, const Results *results, Node **map, const Run *within) {
    Run run = begin_run(expander, results, within);
    expander->into->origin = run.origin;
    FOR_EACH (parameter, run.body->parameters) {
        const Node *argument = parameter->argument;
        if (run.needed[argument->id])
            run.map[argument->id] = enter(&run, parameter, map[results->items[0]->operands[argument->attr.index]->id]);
    }
    expand_nodes(expander, run.body->graph, run.needed, run.map, &run);
    expander->into->origin = run.origin;
    close_run(&run);
    FOR_EACH (result, *results)
        map[(*result)->id] = read_result(&run, *result);
}

// ---- The pass ----

static Node *decompose_in_body(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Compilation *compilation = context;
    if (op_is_call(old->op) && target_at(compilation->target, into->origin.place)->claims(old))
        return NULL;
    return decompose_composite(into, old, operands, compilation->model, &compilation->options);
}

// Gives each needed node that is not yet in `map` its entry there.
static void expand_nodes(Expander *expander, const Graph *graph, const bool *needed, Node **map, const Run *within) {
    Arena *arena = expander->into->arena;
    Node **leaders = scan_find_leaders(arena, graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        if (!needed[id] || map[id])
            continue;
        if (leaders[id]) {
            Results results = {0};
            for (int other = id; other < graph->nodes.count; other++)
                if (needed[other] && leaders[other] == leaders[id])
                    vec_push(arena, &results, graph->nodes.items[other]);
            expand_loop(expander, &results, map, within);
        } else {
            Node node = *graph->nodes.items[id];
            node.origin = origin_within(within, &node);
            map[id] = graph_carry(expander->into, &node, map, within ? decompose_in_body : NULL,
                                  (void *)expander->compilation);
        }
    }
}

Graph *pass_expand_scans(const Compilation *compilation, const Graph *graph) {
    if (!graph_has_scans(graph))
        return (Graph *)graph;
    Expander expander = {compilation, graph_successor(graph), 0};
    Node **map = NEW_ARRAY(graph->arena, Node *, graph->nodes.count);
    expand_nodes(&expander, graph, graph_find_live(graph), map, NULL);
    return graph_carry_results(expander.into, graph, map);
}
