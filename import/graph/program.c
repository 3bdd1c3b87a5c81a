#include "import/graph/program.h"

#include "common/bytes/span.h"
#include "common/macros.h"
#include "import/shared/spelling.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum { MAX_LIST_POSITION = 9999 };

// ---- Terms ----

Term *term_create(Program *program, TermKind kind, const char *text, Value value) {
    Term *term = NEW(program->arena, Term);
    *term =
        (Term){.kind = kind, .number = program->terms.count, .text = text, .precedence = BINDS_ATOM, .value = value};
    vec_push(program->arena, &program->terms, term);
    return term;
}

// Whether it is a call that gives its first argument back outside training.
static bool only_regularizes(const Term *term) {
    FOR_EACH (operand, term->operands)
        if (same_text(operand->name, "training"))
            return false;
    return term->kind == TERM_FUNCTION && (same_text(term->text, "dropout") || same_text(term->text, "drop_path") ||
                                           same_text(term->text, "dropout2d"));
}

void term_finish(Term *term) {
    term->digest = term->text ? hash_bytes(term->text, strlen(term->text)) : term->kind;
    FOR_EACH (operand, term->operands) {
        uint64_t both[] = {term->digest, operand->term->digest};
        if (!same_text(operand->name, "dropout_p"))
            term->digest = hash_bytes(both, sizeof both);
        term->reads_weights |= operand->term->reads_weights;
    }
    if (only_regularizes(term))
        term->digest = operand_of(term, 0)->digest;
}

void term_list_reads(Arena *arena, Term *term, Terms *reads) {
    FOR_EACH (operand, term->operands) {
        if (operand->term->kind == TERM_LIST)
            term_list_reads(arena, operand->term, reads);
        else if (!term_is_spelled_out(operand->term))
            vec_push(arena, reads, operand->term);
    }
}

bool term_is_whole_slice(const Term *term) {
    bool is_whole = term->kind == TERM_SLICE;
    FOR_EACH (bound, term->operands)
        is_whole &= bound->term->value.kind == VALUE_NONE;
    return is_whole;
}

// ---- Literals ----

// As messages spell it, but with `batch^2` as a product, and with blanks around each `*`.
static const char *size_text(Arena *arena, Dim size) {
    Text text = {.arena = arena};
    for (const char *at = dim_text(arena, size); *at; at++) {
        if (*at == '^')
            for (int power = *++at - '0'; power > 1; power--)
                text_printf(&text, " * batch");
        else
            text_printf(&text, *at == '*' ? " %c " : "%c", *at);
    }
    return text.bytes;
}

const char *literal_text(Arena *arena, Value value) {
    switch (value.kind) {
    case VALUE_BOOL: return value.integer ? "true" : "false";
    case VALUE_INT: return arena_format(arena, "%" PRId64, MAX(value.integer, -INT64_MAX)); // no literal is 2^63
    case VALUE_FLOAT: return spell_double(arena, value.real);
    case VALUE_SIZE: return size_text(arena, value.size);
    case VALUE_STRING: {
        const char *quoted = spell_string(arena, value.string);
        return quoted ? quoted : arena_format(arena, "\"%s\"", spell_name(arena, value.string));
    }
    case VALUE_LIST: {
        Text text = {.arena = arena};
        for (int i = 0; i < value.list->count; i++)
            text_printf(&text, "%s%s", i ? ", " : "", literal_text(arena, value.list->items[i]));
        return arena_format(arena, "[%s]", text_string(&text));
    }
    case VALUE_FUNCTION: return value.function->definition->text;
    case VALUE_NONE:
    case VALUE_TENSOR:
    case VALUE_PRIMITIVE:
    case VALUE_INSTANCE:
    case VALUE_METRIC: break;
    }
    return "none";
}

Precedence literal_precedence(const char *text) {
    if (strchr("[(\"", *text) && !strstr(text, ") "))
        return BINDS_ATOM;
    if (strstr(text, " + ") || strstr(text, " - "))
        return BINDS_SUM;
    if (strpbrk(text, "*/%"))
        return BINDS_PRODUCT;
    return *text == '-' ? BINDS_SIGN : BINDS_ATOM;
}

// ---- Modules ----

Module *module_child(Program *program, Module *parent, const char *name) {
    for (int i = parent->children.count - 1; i >= 0; i--)
        if (strcmp(parent->children.items[i]->name, name) == 0)
            return parent->children.items[i];
    Module *child = NEW(program->arena, Module);
    const char *path = arena_format(program->arena, "%s%s%s", parent->path, *parent->path && *name ? "." : "", name);
    *child = (Module){.parent = parent, .name = name, .path = path};
    vec_push(program->arena, &parent->children, child);
    return child;
}

Module *module_at(Program *program, const char *path) {
    Module *module = program->model;
    Span rest = span_of(path), name;
    for (int depth = 0; depth < FOREIGN_MAX_DEPTH && span_next_item(&rest, '.', &name); depth++)
        if (name.length)
            module = module_child(program, module, arena_string(program->arena, name.text, name.length));
    return module;
}

bool module_is_within(const Module *module, const Module *outer) {
    while (module && module != outer)
        module = module->parent;
    return module;
}

int module_position(const Module *module) {
    char *end;
    long position = strtol(module->name, &end, 10);
    bool is_number = ascii_is_digit(*module->name) && !*end && (*module->name != '0' || !module->name[1]);
    return is_number && position <= MAX_LIST_POSITION ? (int)position : -1;
}

bool module_is_list(const Module *module) {
    const char *class_name = module->class_name;
    bool is_list = module->parent && module->children.count && !module->members.count && !module->constructor &&
                   (!class_name || same_text(class_name, "Sequential") || same_text(class_name, "ModuleList"));
    FOR_EACH (child, module->children)
        is_list = is_list && module_position(*child) >= 0;
    return is_list;
}

const char *member_full_name(Arena *arena, const Member *member) {
    return arena_format(arena, "%s%s%s", member->owner->path, *member->owner->path ? "." : "", member->name);
}

void program_warn(Program *program, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = spell_comment(program->arena, arena_vformat(program->arena, format, arguments));
    va_end(arguments);
    FOR_EACH (earlier, program->warnings)
        if (strcmp(*earlier, message) == 0)
            return;
    vec_push(program->arena, &program->warnings, message);
}
