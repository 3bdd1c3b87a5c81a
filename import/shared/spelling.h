// Spells what a foreign file says as pieces of a program, so that its text stays text whatever bytes it has.
#pragma once

#include "support/arena.h"

#include <stdbool.h>

// Whether the text can stand as a name just as it is: it has the form of one, and is not reserved.
bool spells_a_name(const char *text);

// The nearest name: `_` replaces each byte that cannot be in one, leads a digit, and follows a reserved word.
// Different texts may give the same name.
const char *spell_name(Arena *arena, const char *text);

// In quotes. NULL if no string can hold the text: they have no escapes, so it must be UTF-8 without a double quote or
// a control character.
const char *spell_string(Arena *arena, const char *text);

// For use after `#`: `?` replaces each control character, and each byte that is not UTF-8.
const char *spell_comment(Arena *arena, const char *text);

// The shortest expression that gives this double, or this f32, and is not an integer: 1e-05, 10000.0, -inf.
const char *spell_double(Arena *arena, double value);
const char *spell_float(Arena *arena, float value);

// The double with the fewest digits that rounds to this f32, so that 1e-5 is spelled so.
double shortest_double(Arena *arena, float value);
