#include "frontend/evaluator/scope.h"

#include "frontend/evaluator/evaluator.h"

enum { MAX_UNINDEXED = 16 };

Scope *scope_create(Evaluator *ev, ScopeKind kind, Scope *parent) {
    Scope *scope = NEW(ev->arena, Scope);
    *scope = (Scope){.kind = kind, .parent = parent, .metric = ev->metric};
    scope->in_library = kind == SCOPE_LIBRARY || (kind != SCOPE_TOP && parent->in_library);
    scope->instance = parent ? parent->instance : NULL;
    scope->prefix = parent ? parent->prefix : "";
    return scope;
}

Binding *scope_find(const Scope *scope, const char *name) {
    if (scope->bindings.count > MAX_UNINDEXED)
        return map_get_address(&scope->index, name);
    FOR_EACH (binding, scope->bindings)
        if ((*binding)->name == name)
            return *binding;
    return NULL;
}

Binding *scope_bind(Evaluator *ev, Scope *scope, const char *name, Value value) {
    Binding *binding = scope_find(scope, name);
    if (!binding) {
        binding = NEW(ev->arena, Binding);
        vec_push(ev->arena, &scope->bindings, binding);
    }
    *binding = (Binding){.name = name, .value = value};
    while (scope->bindings.count > MAX_UNINDEXED && scope->index.count < (size_t)scope->bindings.count) {
        Binding *next = scope->bindings.items[scope->index.count];
        *map_slot_address(ev->arena, &scope->index, next->name) = next;
    }
    return binding;
}

const Scope *scope_resolve(const Scope *scope, const char *name) {
    bool hidden = *name == '_' && !scope->in_library;
    for (; scope && !(hidden && scope->in_library); scope = scope->parent)
        if (scope_find(scope, name))
            return scope;
    return NULL;
}
