#include "import/graph/expressions.h"

#include <string.h>

enum { MAX_ITEMS_WITH_HOLES = 8 }; // a longer list is one hole

// ---- References ----

static const char *joined(Arena *arena, const Module *owner, const Module *from, const char *binding) {
    return owner == from ? binding : arena_format(arena, "%s.%s", module_reference(arena, owner, from), binding);
}

const char *list_reference(Arena *arena, const Module *item, const Module *from) {
    const Module *parent = item->parent;
    return module_is_list(parent) ? module_reference(arena, parent, from) : joined(arena, parent, from, item->binding);
}

const char *module_reference(Arena *arena, const Module *module, const Module *from) {
    if (module_position(module) >= 0)
        return arena_format(arena, "%s[%s]", list_reference(arena, module, from), module->name);
    return joined(arena, module->parent, from, module->binding);
}

const char *member_reference(Arena *arena, const Member *member, const Module *from) {
    return joined(arena, member->owner, from, member->owner->constructor ? member->name : member->binding);
}

// ---- Terms ----

static void put(Speller *speller, const char *text) {
    text_printf(&speller->draft->text, "%s", text);
}

static void write_literal(Speller *speller, Value value, Precedence wanted, const char *hint) {
    if (value.kind != VALUE_LIST || value.list->count > MAX_ITEMS_WITH_HOLES) {
        const char *text = literal_text(speller->draft->text.arena, value);
        draft_add_hole(speller->draft, (Hole){.text = text, .wanted = wanted, .hint = hint});
        return;
    }
    put(speller, "[");
    for (int i = 0; i < value.list->count; i++) {
        put(speller, i ? ", " : "");
        write_literal(speller, value.list->items[i], BINDS_ANY, "size");
    }
    put(speller, "]");
}

static void write_arguments(Speller *speller, const Term *call, int first) {
    put(speller, "(");
    for (int i = first; i < call->operands.count; i++) {
        const Operand *operand = &call->operands.items[i];
        const Term *term = operand->term;
        if (operand->has_keyword && term->kind == TERM_LITERAL) {
            const char *keyword = operand->is_in_place && i == first && call->kind == TERM_METHOD ? "" : operand->name;
            draft_add_hole(speller->draft, (Hole){term->text, BINDS_ANY, operand->name, keyword, operand->standard});
            continue;
        }
        put(speller, i > first ? ", " : "");
        if (operand->has_keyword)
            text_printf(&speller->draft->text, "%s = ", operand->name);
        if (term->kind == TERM_LITERAL)
            write_literal(speller, term->value, BINDS_ANY, operand->name);
        else
            write_term(speller, term, BINDS_ANY);
    }
    put(speller, ")");
}

static void write_operator(Speller *speller, const Term *term) {
    Precedence own = term->precedence;
    if (term->operands.count == 1) {
        put(speller, term->text);
        write_term(speller, operand_of(term, 0), BINDS_POWER);
        return;
    }
    // Comparisons do not chain, `**` groups from the right, and the others group from the left.
    write_term(speller, operand_of(term, 0), own == BINDS_POWER || own == BINDS_COMPARISON ? own + 1 : own);
    text_printf(&speller->draft->text, " %s ", term->text);
    write_term(speller, operand_of(term, 1), own == BINDS_POWER ? BINDS_SIGN : own + 1);
}

static void write_one_subscript(Speller *speller, const Term *subscript) {
    if (subscript->kind != TERM_SLICE) {
        if (subscript->kind == TERM_LITERAL && subscript->value.kind == VALUE_NONE)
            put(speller, "none");
        else
            write_term(speller, subscript, BINDS_ANY);
        return;
    }
    for (int i = 0; i < subscript->operands.count; i++) {
        const Term *bound = operand_of(subscript, i);
        bool is_given = bound->value.kind != VALUE_NONE;
        put(speller, i == 1 || (i == 2 && is_given) ? ":" : "");
        if (is_given)
            write_term(speller, bound, BINDS_ANY);
    }
}

// Whole axes at the end are left out. Otherwise two or more at the start become `...`.
static void write_subscripts(Speller *speller, const Term *term) {
    int first = 1, end = term->operands.count;
    while (end > 2 && term_is_whole_slice(operand_of(term, end - 1)))
        end--;
    while (first < end - 1 && term_is_whole_slice(operand_of(term, first)))
        first++;
    bool has_ellipsis = first > 2 && end == term->operands.count;
    put(speller, has_ellipsis ? "[..., " : "[");
    for (int i = has_ellipsis ? first : 1; i < end; i++) {
        write_one_subscript(speller, operand_of(term, i));
        put(speller, i + 1 < end ? ", " : "]");
    }
}

static void write_bare(Speller *speller, const Term *term) {
    Arena *arena = speller->draft->text.arena;
    bool follows_operand = term->kind == TERM_METHOD || term->kind == TERM_APPLY || term->kind == TERM_TRANSPOSED ||
                           term->kind == TERM_SUBSCRIPT;
    if (follows_operand)
        write_term(speller, operand_of(term, 0), BINDS_ATOM);
    switch (term->kind) {
    case TERM_LIST:
        put(speller, "[");
        for (int i = 0; i < term->operands.count; i++) {
            write_term(speller, operand_of(term, i), BINDS_ANY);
            put(speller, i + 1 < term->operands.count ? ", " : "]");
        }
        break;
    case TERM_CONSTANT: put(speller, term->text); break;
    case TERM_MEMBER: put(speller, member_reference(arena, term->member, speller->module)); break;
    case TERM_INSTANCE: put(speller, module_reference(arena, term->module, speller->module)); break;
    case TERM_FUNCTION:
        put(speller, term->text);
        write_arguments(speller, term, 0);
        break;
    case TERM_METHOD:
        text_printf(&speller->draft->text, ".%s", term->text);
        write_arguments(speller, term, 1);
        break;
    case TERM_APPLY: write_arguments(speller, term, 1); break;
    case TERM_OPERATOR: write_operator(speller, term); break;
    case TERM_TRANSPOSED: put(speller, ".T"); break;
    case TERM_SUBSCRIPT: write_subscripts(speller, term); break;
    case TERM_LITERAL:
    case TERM_SLICE:
    case TERM_INPUT:
    case TERM_UPDATE: INTERNAL_ERROR("a term of kind %d is written elsewhere", term->kind);
    }
}

void write_term(Speller *speller, const Term *term, Precedence wanted) {
    if (term->kind == TERM_LITERAL) {
        write_literal(speller, term->value, wanted, NULL);
    } else if (!speller->write_variable || !speller->write_variable(speller, term)) {
        put(speller, term->precedence < wanted ? "(" : "");
        write_bare(speller, term);
        put(speller, term->precedence < wanted ? ")" : "");
    }
}
