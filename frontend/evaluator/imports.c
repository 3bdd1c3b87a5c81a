#include "frontend/evaluator/imports.h"

#include "frontend/evaluator/suggestion.h"
#include "frontend/evaluator/summary.h"
#include "frontend/evaluator/weights.h"

typedef struct {
    Value value;
    bool used;
} GivenConstant;

void imports_run_file(Evaluator *ev, Scope *scope, const Syntax *block) {
    const void *key[] = {block, scope->prefix};
    void **seen = map_slot(ev->arena, &ev->imported, (const void *)key, sizeof key);
    if (*seen)
        return;
    *seen = scope;
    eval_block(ev, scope, block, NULL);
}

const char *imports_full_name(Evaluator *ev, const Scope *scope, const char *name) {
    return *scope->prefix ? eval_intern(ev, arena_format(ev->arena, "%s%s", scope->prefix, name)) : name;
}

static void **given_slot(Evaluator *ev, const Scope *file, const char *name) {
    const char *full_name = imports_full_name(ev, file, name);
    return map_slot_text(ev->arena, &ev->given_constants, full_name);
}

Value imports_declared_value(Evaluator *ev, Scope *scope, const Syntax *declaration) {
    GivenConstant *given = *given_slot(ev, scope, declaration->text);
    if (!given)
        return eval_expression(ev, scope, declaration->children.items[0]);
    given->used = true;
    return given->value;
}

static void give_constants(Evaluator *ev, Scope *importer, const Scope *file, const Syntax *import) {
    for (int i = 1; i < import->children.count; i++) {
        const Syntax *argument = import->children.items[i];
        if (argument->kind != SYNTAX_KEYWORD) {
            eval_move(ev, argument->at);
            eval_fail(ev, "an import sets constants by their names, as in `as model(width = 64)`");
        }
        GivenConstant given = {.value = eval_expression(ev, importer, argument->children.items[0])};
        *given_slot(ev, file, argument->text) = arena_copy(ev->arena, &given, sizeof given);
    }
}

static void require_constants_used(Evaluator *ev, const Scope *file, const Syntax *import) {
    for (int i = 1; i < import->children.count; i++) {
        const Syntax *argument = import->children.items[i];
        const GivenConstant *given = *given_slot(ev, file, argument->text);
        if (given->used)
            continue;
        Suggestion suggestion = {.written = argument->text};
        FOR_EACH (binding, file->bindings) {
            const char *name = imports_full_name(ev, file, (*binding)->name);
            if (map_get_text(&ev->constants, name))
                suggestion_consider(&suggestion, (*binding)->name);
        }
        eval_move(ev, argument->at);
        eval_fail(ev, "%s has no `const` or `flag` named `%s`%s", import->text, argument->text,
                  suggestion_text(ev->arena, &suggestion));
    }
}

static void import_as_instance(Evaluator *ev, Scope *importer, const Syntax *import, const Syntax *block) {
    eval_require_top_level(ev, importer, "import ... as");
    const char *name = import->children.items[0]->text;
    Scope *file = scope_create(ev, SCOPE_TOP, ev->library);
    file->prefix = arena_format(ev->arena, "%s%s.", importer->prefix, name);
    void **taken = map_slot_text(ev->arena, &ev->imported, file->prefix);
    if (*taken)
        eval_fail(ev, "a file is already imported as `%s`", name);
    *taken = file;
    give_constants(ev, importer, file, import);

    bool training = ev->training;
    Frame frame;
    eval_push(ev, &frame, import);
    Instance *instance = instance_create(ev, import, file);
    ev->training &= !instance_is_frozen(ev, instance);
    double flops = summary_flops(ev);
    imports_run_file(ev, file, block);
    instance->flops = summary_flops(ev) - flops;
    ev->training = training;
    eval_pop(ev);

    require_constants_used(ev, file, import);
    eval_bind(ev, importer, name, (Value){.kind = VALUE_INSTANCE, .instance = instance});
}

// A file that dlc carries has a scope of its own, so the program's names hide none of the library's from it.
static void import_carried(Evaluator *ev, Scope *importer, const Source *source) {
    Scope *file = map_get_address(&ev->imported, source);
    if (!file) {
        file = scope_create(ev, SCOPE_TOP, ev->library);
        *map_slot_address(ev->arena, &ev->imported, source) = file;
        eval_block(ev, file, source->tree, NULL);
    }
    eval_spend(ev, file->bindings.count);
    FOR_EACH (binding, file->bindings)
        if (!scope_find(importer, (*binding)->name))
            scope_bind(ev, importer, (*binding)->name, (*binding)->value);
}

void imports_run(Evaluator *ev, Scope *scope, const Syntax *import) {
    eval_spend(ev, 100); // it asks the file system
    const Source *source = sources_load(ev->sources, import->text, import->at);
    if (!source)
        eval_abandon(ev);
    if (import->children.count)
        import_as_instance(ev, scope, import, source->tree);
    else if (source->is_carried)
        import_carried(ev, scope, source);
    else
        imports_run_file(ev, scope, source->tree);
}

bool imports_skip(const Scope *scope, const Syntax *statement) {
    bool is_policy =
        statement->kind == SYNTAX_METRIC || statement->kind == SYNTAX_TRAIN || statement->kind == SYNTAX_GENERATE;
    return is_policy && scope->kind == SCOPE_TOP && *scope->prefix;
}
