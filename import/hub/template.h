// The programs of programs/, with holes. `$name` stands for a hole's text. A line that starts with `?name ` is there
// only if that hole is filled, and one with `!name ` only if it is not.
#pragma once

#include "support/map.h"
#include "support/text.h"

#include <stdbool.h>

typedef struct {
    Arena *arena;
    Map texts;
} Holes;

// NULL leaves the hole empty. The text is never searched for holes.
void holes_fill(Holes *holes, const char *name, const char *text);

// For a hole that only decides about lines.
void holes_switch(Holes *holes, const char *name, bool is_on);

// The text of programs/NAME.dl.in, without its last line break.
const char *template_expand(const Holes *holes, const char *name);
