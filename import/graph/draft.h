// Source text with a hole at each literal. Modules whose drafts have the same text can share one layer, and the holes
// in which they differ become its parameters.
#pragma once

#include "import/graph/program.h"
#include "support/text.h"

#define HOLE_MARK '\1'

typedef struct {
    const char *text;
    Precedence wanted;    // anything looser needs brackets here
    const char *hint;     // a name for it, should it become a parameter
    const char *keyword;  // if the hole is a whole argument and the comma before it; "" for one without
    const char *standard; // such an argument is left out where it is this
} Hole;

typedef struct {
    Text text;
    VEC(Hole) holes;
} Draft;

#define DRAFT(in_arena) ((Draft){.text = {.arena = (in_arena)}})

void draft_add_hole(Draft *draft, Hole hole);
void draft_append(Draft *draft, const Draft *more);
bool draft_equal(const Draft *a, const Draft *b);

// Appends the text with its holes filled, and its long lines broken. `fillings` is NULL, or has NULL for each hole that
// keeps its own text.
void draft_print(Text *out, const Draft *draft, const char *const *fillings);

// A set of names. A zeroed one is empty.
typedef struct NameSet {
    Map names;
    const struct NameSet *outer; // whose names it has too
} NameSet;

bool names_have(const NameSet *set, const char *name);
void names_add(Arena *arena, NameSet *set, const char *name);
// Adds each word of the text that has the form of a name, or with `only_called` each that a `(` follows.
void names_add_words(Arena *arena, NameSet *set, const char *text, bool only_called);
// Adds the nearest name that the set lacks, and gives it.
const char *names_take(Arena *arena, NameSet *set, const char *wanted);
