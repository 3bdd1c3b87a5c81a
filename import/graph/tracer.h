// Runs rules, and records what they do to tensors as terms.
//
// A rule is a function in the language, and the front end's own evaluator runs it. So a rule can ask for any shape,
// and the library checks each call. All that is known at compile time is worked out, and only the operators, the
// subscripts and the calls of the library remain:
//
//   fn aten_add(self, other, alpha = 1) { return self + (other if alpha == 1 else alpha * other) }     a + b
#pragma once

#include "frontend/evaluator/evaluator.h"
#include "import/graph/program.h"

typedef struct {
    const Syntax *syntax;
    Value value;
} Evaluated;

typedef struct {
    Evaluator ev; // first, so that a primitive can get from it to the tracer
    Program *program;
    Scope *rules;
    const Operation *operation; // whose rule is running, or NULL
    Call *call;                 // that of the latest term
    Map terms;                  // by their tensors' nodes, their lists or their instances
    VEC(Evaluated) evaluated;   // the parts, so far, of each expression that is in progress
} Tracer;

// Loads the library and the rules for the program's graph.
void tracer_begin(Tracer *tracer, Program *program, const Library *library);

// Sets a name that rules may read.
void tracer_define(Tracer *tracer, const char *name, Value value);

// The rule of that name, or NULL.
const Function *tracer_rule(Tracer *tracer, const char *name);

// Calls it. A keyword may be NULL. Leaves through the evaluator's `on_error` if the rule refuses.
Value tracer_apply(Tracer *tracer, const Function *rule, const char *const *keywords, const Value *values, int count);

// x[...], with each subscript none, an integer, a tensor, or a list of up to three bounds for a slice.
Value tracer_subscript(Tracer *tracer, Value x, const List *subscripts);

// Gives the term a tensor that no other has.
Value tracer_give_tensor(Tracer *tracer, Term *term, Type type, Shape shape);

// The term that stands for the value. One without tensors or instances gets a new one.
Term *tracer_term(Tracer *tracer, Value value);

// builtins.c: what rules can do beyond the language.
void builtins_bind(Tracer *tracer);
