// What the parts of a translation share: translate.c has the operations, and ports.c all that enters and leaves.
#pragma once

#include "import/graph/tracer.h"
#include "import/graph/translate.h"

// What a foreign value is at this point of the graph.
typedef struct ValueState {
    Value value;
    bool is_known;
    const Operation *failure; // the operation for want of which it is not known
    // A view is made again from its base if something has been written to their common root meanwhile.
    const Operation *view;
    int position;                   // among that operation's results
    struct ValueState *base, *root; // the root of a value that is no view is itself
    int writes;                     // for a root, so far; for a view, the root's when it was made
    Member *member;                 // if it began as one
} ValueState;

typedef struct {
    Tracer tracer;
    Program *program;
    Guess guess;
    const ForeignGraph *graph; // that is being translated
    ValueState *states;        // by value
    ValueState **aliases;      // by value: its own state, or that of the tensor that it was written into
    bool is_complete;          // every output is known
    bool changes_buffers;
    Map members;              // by the names of stored tensors
    int64_t spelled_elements; // of constants, so far
} Translation;

// Calls a function of the rules by its name.
Value translation_call(Translation *translation, const char *name, const Value *values, int count);

// These two give the graph's inputs and stored tensors their values. A second graph gets those of the first.
void ports_bind_inputs(Translation *translation);
void ports_bind_stored(Translation *translation);

// A stored tensor's value, in its own type.
Value ports_stored_value(Translation *translation, const Stored *stored, Member **member);

void ports_add_output(Translation *translation, const char *name, Term *term);
