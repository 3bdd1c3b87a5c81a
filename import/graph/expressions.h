// Terms as source text.
#pragma once

#include "import/graph/draft.h"

typedef struct Speller Speller;
struct Speller {
    Draft *draft;
    const Module *module; // in whose body the text stands
    // Writes a term that is a variable or a call's result, and gives true. May be NULL.
    bool (*write_variable)(Speller *speller, const Term *term);
};

// In brackets if it binds less tightly than `wanted`.
void write_term(Speller *speller, const Term *term, Precedence wanted);

// How the body of `from` refers to a module or a member within it: `encoder.layer[3].weight`.
const char *module_reference(Arena *arena, const Module *module, const Module *from);
const char *member_reference(Arena *arena, const Member *member, const Module *from);
// The same for the list that a numbered module is in.
const char *list_reference(Arena *arena, const Module *item, const Module *from);
