#include "frontend/evaluator/defines.h"

#include "frontend/evaluator/suggestion.h"

#include <string.h>

// A name that is added here changes what command lines mean.
static bool is_language_value(const char *name) {
    static const char *const names[] = {"batch", "training", "step", "pi", "inf"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool has_only_known_names(const Scope *scope, const Syntax *expression) {
    if (expression->kind == SYNTAX_NAME) {
        const Scope *bound_in = scope_resolve(scope, expression->text);
        return bound_in && (!bound_in->in_library || is_language_value(expression->text));
    }
    FOR_EACH (child, expression->children)
        if (!has_only_known_names(scope, *child))
            return false;
    return true;
}

static bool is_string(const Scope *scope, const Define *define, Value own) {
    if (strpbrk(define->text, " \t\n\"()[],"))
        return false;
    if (!define->expression || !has_only_known_names(scope, define->expression))
        return true;
    return define->expression->kind == SYNTAX_NAME && own.kind == VALUE_STRING;
}

static Value word_value(Evaluator *ev, const char *word, Value own) {
    if (own.kind == VALUE_STRING) // a copy, which stands for no function
        return value_string(arena_string(ev->arena, word, strlen(word)));
    return own.kind == VALUE_FUNCTION ? defines_as_function(ev, value_string(word)) : value_string(word);
}

Value defines_value(Evaluator *ev, Scope *scope, const char *name, Value own) {
    FOR_EACH (define, ev->sources->defines) {
        if (define->name != name)
            continue;
        define->used = true;
        if (is_string(scope, define, own))
            return word_value(ev, define->text, own);
        if (!define->expression)
            eval_fail(ev, "-D %s=%s: the value is neither an expression nor one word", name, define->text);
        return eval_expression(ev, scope, define->expression);
    }
    return own;
}

Value defines_as_function(Evaluator *ev, Value value) {
    FOR_EACH (define, ev->sources->defines) {
        // No other string has the address of a define's text, and the library hides the names that start with `_`.
        if (value.kind != VALUE_STRING || value.string != define->text || *define->text == '_')
            continue;
        const Binding *named = scope_find(ev->library, eval_intern(ev, define->text));
        if (named && named->value.kind == VALUE_FUNCTION)
            return named->value;
    }
    return value;
}

void defines_require_used(Evaluator *ev) {
    ev->graph->origin.at = (Location){0};
    FOR_EACH (define, ev->sources->defines) {
        if (define->used)
            continue;
        FOR_EACH (flag, ev->model->flags)
            if (flag->name == define->name)
                eval_fail(ev, "-D %s: that is a flag, which the executable's --set replaces", define->name);
        Suggestion suggestion = {.written = define->name};
        FOR_EACH (binding, ev->top->bindings)
            if (map_get_text(&ev->constants, (*binding)->name))
                suggestion_consider(&suggestion, (*binding)->name);
        eval_fail(ev, "-D %s: the program has no such `const`%s", define->name,
                  suggestion_text(ev->arena, &suggestion));
    }
}
