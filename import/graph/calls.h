// Settles the program's structure: which terms, weights and modules it keeps, which calls of modules stay calls, and
// what each of those takes and gives.
#pragma once

#include "import/graph/program.h"

// One thing that a call does: it computes a term, or makes another call.
typedef struct Step {
    Term *term;
    Call *callee;
} Step;

void calls_settle(Program *program);
