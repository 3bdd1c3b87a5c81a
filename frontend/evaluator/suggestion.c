#include "frontend/evaluator/suggestion.h"

#include "common/macros.h"

void suggestion_consider_scope(Suggestion *suggestion, const Scope *scope) {
    FOR_EACH (binding, scope->bindings)
        if (!scope->in_library || *(*binding)->name != '_')
            suggestion_consider(suggestion, (*binding)->name);
}

const char *suggestion_text(Arena *arena, const Suggestion *suggestion) {
    return suggestion->nearest ? arena_format(arena, "; did you mean `%s`?", suggestion->nearest) : "";
}
