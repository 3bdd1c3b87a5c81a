// The library of std/, which dlc carries as text.
#pragma once

#include "frontend/syntax/syntax.h"

// It does not change once parsed, so any number of programs may share one.
typedef struct Library {
    Names names;
    VEC(const Syntax *) files;
} Library;

const Library *library_parse(Arena *arena);

// The same, but a function or a layer at the top level is only named, until library_definition parses it. A program
// calls a small part of the library, and parsing all of it would take most of the time of `dlc --check`.
const Library *library_outline(Arena *arena);

// A definition with its parameters and its body. `names` goes on from the library's, and `parsed` remembers the
// results.
const Syntax *library_definition(const Syntax *definition, Names *names, Map *parsed);
