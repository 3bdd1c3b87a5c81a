// Suggestions for a program's mistaken names.
#pragma once

#include "common/base/spelling.h"
#include "frontend/evaluator/scope.h"

void suggestion_consider_scope(Suggestion *suggestion, const Scope *scope);
// "; did you mean `x`?", or "" if nothing is near.
const char *suggestion_text(Arena *arena, const Suggestion *suggestion);
