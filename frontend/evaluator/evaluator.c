// Where a run is, how much it has spent, and how it fails.
#include "frontend/evaluator/evaluator.h"

#include <stdarg.h>
#include <string.h>

enum { MAX_CALL_NOTES = 4, MAX_MESSAGE_BYTES = 2000 };

static bool same_line(Location a, Location b) {
    return a.file == b.file && a.line == b.line;
}

// Shows how the run reached the user's function that failed.
static void report_callers(const Evaluator *ev) {
    Location shown = ev->graph->origin.at;
    int notes = 0;
    for (const Frame *frame = ev->frame; frame && notes < MAX_CALL_NOTES; frame = frame->outer) {
        if (!frame->callee || !frame->callee->at.file || same_line(frame->at, shown))
            continue;
        report(SEVERITY_NOTE, frame->at, "in this call of `%s`", frame->callee->text);
        shown = frame->at;
        notes++;
    }
}

void eval_abandon(Evaluator *ev) {
    longjmp(*ev->on_error, 1);
}

void eval_fail(Evaluator *ev, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ev->failure = arena_format(ev->arena, "%.*s", MAX_MESSAGE_BYTES, arena_vformat(ev->arena, format, arguments));
    va_end(arguments);
    if (ev->library_call)
        ev->failure = arena_format(ev->arena, "%s: %s", ev->library_call, ev->failure);
    if (!ev->is_rehearsal) {
        report(SEVERITY_ERROR, ev->graph->origin.at, "%s", ev->failure);
        report_callers(ev);
    }
    eval_abandon(ev);
}

Location eval_move(Evaluator *ev, Location at) {
    Location previous = ev->graph->origin.at;
    if (at.file)
        ev->graph->origin.at = at;
    return previous;
}

// How much of each limit the run has used, from 0 to 1.
typedef struct {
    double steps, nodes, memory;
} Shares;

static Shares shares_used(const Evaluator *ev) {
    double scale = ev->limit_divisor;
    return (Shares){scale / MAX_STEPS * (double)ev->steps,
                    scale / MAX_NODES * (ev->graph->nodes.count - ev->nodes_forgiven),
                    scale / MAX_MEGABYTES * (double)((arena_used(ev->arena) - ev->bytes_forgiven) >> 20)};
}

static double spent(const Evaluator *ev) {
    Shares used = shares_used(ev);
    return MAX(MAX(used.steps, used.nodes), used.memory);
}

// Moves to the innermost loop or call in which most of the work was done.
static void blame_costly_frame(Evaluator *ev) {
    for (Frame *frame = ev->frame; frame; frame = frame->outer)
        if (frame->spent < 0.5) {
            eval_move(ev, frame->at);
            ev->frame = frame->outer;
            break;
        }
    ev->library_call = NULL;
}

void eval_spend(Evaluator *ev, int64_t steps) {
    ev->steps += steps;
    if (spent(ev) <= 1)
        return;
    blame_costly_frame(ev);
    if (shares_used(ev).nodes > 1)
        eval_fail(ev, "this unrolls to more than %d tensor operations", MAX_NODES);
    if (shares_used(ev).steps > 1)
        eval_fail(ev, "this takes more than %d steps at compile time", MAX_STEPS);
    eval_fail(ev, "this takes more than %d MB at compile time", MAX_MEGABYTES);
}

void eval_start_afresh(Evaluator *ev) {
    ev->frame = NULL;
    ev->library_call = NULL;
    ev->instance = NULL;
    ev->steps = ev->nesting = ev->call_depth = ev->scan_depth = 0;
    ev->nodes_forgiven = ev->graph->nodes.count;
    ev->bytes_forgiven = arena_used(ev->arena);
    ev->training = true;
}

Location eval_enter(Evaluator *ev, const Syntax *syntax) {
    Location previous = eval_move(ev, syntax->at);
    if (++ev->nesting > MAX_NESTING)
        eval_fail(ev, "calls, blocks and expressions are nested more than %d deep", MAX_NESTING);
    eval_spend(ev, 1);
    return previous;
}

void eval_leave(Evaluator *ev, Location previous) {
    ev->nesting--;
    ev->graph->origin.at = previous;
}

void eval_push(Evaluator *ev, Frame *frame, const Syntax *callee) {
    Location at = ev->graph->origin.at;
    uint64_t path[] = {ev->frame ? ev->frame->path : 0, callee ? (uintptr_t)callee->text : 0, (uintptr_t)at.file,
                       (uint64_t)at.line, (uint64_t)at.column};
    *frame = (Frame){ev->frame, at, callee, hash_bytes(path, sizeof path), spent(ev)};
    if (callee && ++ev->call_depth > MAX_CALL_DEPTH)
        eval_fail(ev, "calls are nested more than %d deep; does the recursion end?", MAX_CALL_DEPTH);
    ev->frame = frame;
}

void eval_pop(Evaluator *ev) {
    ev->call_depth -= ev->frame->callee != NULL;
    ev->frame = ev->frame->outer;
}

const char *eval_intern(Evaluator *ev, const char *name) {
    return names_intern(&ev->sources->names, name, strlen(name));
}
