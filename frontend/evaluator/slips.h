// Warnings for slips: programs that compile, but can hardly mean what they say. The evaluator calls these as it runs,
// and frontend/slips/ has them. They change no result. A correct program must get no warning, so each check lets a
// doubtful case pass.
#pragma once

#include "frontend/evaluator/evaluator.h"

// What the checks remember. Both runs share it.
Slips *slips_create(Arena *arena);

// broadcasts.c: the operands of an elementwise op, which broadcast to `shape`.
void slips_see_broadcast(Evaluator *ev, Node *const *operands, int count, const Shape *shape);

// calls.c: the user calls the library's `function`, with the arguments that `arguments` binds.
void slips_see_call(Evaluator *ev, const char *function, const Scope *arguments);
// `index` is the whole expression, and `x` what it indexes.
void slips_see_subscript(Evaluator *ev, const Syntax *index, const Node *x);
// What to add to the error that this value is no list to unpack. It may be empty.
const char *slips_hint_for_unpacking(Value value);

// numbers.c: a number is about to become an f32, or to wrap into an i32.
void slips_see_number(Evaluator *ev, Value number, Type type);

// rebindings.c: an assignment is about to bind `target`. Gives what to store in the new binding's `rebinding`.
Rebinding *slips_see_assignment(Evaluator *ev, const Scope *scope, const Syntax *assignment, const Syntax *target,
                                Value value);
void slips_see_read(const Binding *binding);
// `:=` names the buffer, whether or not it takes effect in this run.
void slips_see_update(Evaluator *ev, const Weight *buffer);

// These give the warnings that need a whole run, and both runs.
void slips_end_run(Evaluator *ev);
void slips_finish(Evaluator *training);
