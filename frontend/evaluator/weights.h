// Instances of layers, their weights, and the names that both get.
#pragma once

#include "frontend/evaluator/evaluator.h"

// The instance whose body is about to run in `members`. The call that makes it is the innermost frame.
Instance *instance_create(Evaluator *ev, const Syntax *layer, Scope *members);

typedef enum { BOUND_BY_ASSIGNMENT, BOUND_BY_LOOP, BOUND_BY_PARAMETER } BoundBy;

// Names the instances in `value` that have no name yet, if `scope` is the top level or a layer's body. A parameter only
// lends its name, which gives way to a later assignment's.
void instance_offer_name(Evaluator *ev, const Scope *scope, const char *name, Value value, BoundBy how);

// None if it has no member of that name.
Value instance_member(Evaluator *ev, const Instance *instance, const char *name);

// Such as "blocks.3.up". NULL if it, or an instance that holds it, has no name.
const char *instance_name(Evaluator *ev, const Instance *instance);

// Whether the instance is `outer`, or was named within it.
bool instance_within(Evaluator *ev, const Instance *instance, const Instance *outer);

// Whether the evaluation run, which comes first, found it in `freeze`.
bool instance_is_frozen(const Evaluator *ev, const Instance *instance);

// Adds a weight, and binds its name in the scope.
Value weight_declare(Evaluator *ev, Scope *scope, const Declaration *tensor, Value initial, bool is_buffer);

// NULL unless the value is a `param` or a `buffer` itself. It is valid until the next is declared.
Weight *weight_of(const Evaluator *ev, Value value);

// The `param`s of an instance, a weight or lists of them, each once, as a list.
Value weights_in(Evaluator *ev, Argument holder);

// Gives each weight its full name, once the run has ended.
void weights_name(Evaluator *ev);
