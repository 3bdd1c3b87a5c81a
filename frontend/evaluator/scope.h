// Names and their values.
#pragma once

#include "frontend/evaluator/value.h"

// A program has one SCOPE_TOP, and one more for each file that is imported with `as`.
typedef enum { SCOPE_LIBRARY, SCOPE_TOP, SCOPE_LAYER, SCOPE_LOCAL, SCOPE_SETTINGS } ScopeKind;

typedef struct Rebinding Rebinding;

typedef struct {
    const char *name; // interned
    Value value;
    bool is_buffer;       // it was declared as one, so `:=` may set it
    int buffer;           // then that weight's number
    Rebinding *rebinding; // set if the assignment that made it may be a slip
    bool is_loop_target;
} Binding;

struct Scope {
    ScopeKind kind;
    bool in_library;    // library code runs here, and sees the names that start with `_`
    int metric;         // the evaluator's `metric` when this scope was made
    Scope *parent;      // where a name that is not here is looked for
    Instance *instance; // the innermost one whose body encloses this scope, or NULL
    const char *prefix; // such as "teacher.", within a file that is imported with `as`, and otherwise ""
    VEC(Binding *) bindings;
    Map index; // of the bindings, once there are many
};

Scope *scope_create(Evaluator *ev, ScopeKind kind, Scope *parent);

// The name's binding in this scope alone, or NULL.
Binding *scope_find(const Scope *scope, const char *name);
Binding *scope_bind(Evaluator *ev, Scope *scope, const char *name, Value value);

// The innermost scope, from this one outwards, that binds the name for code that runs in this one. Otherwise NULL.
const Scope *scope_resolve(const Scope *scope, const char *name);
