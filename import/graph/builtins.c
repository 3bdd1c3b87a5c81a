// What rules can do beyond the language. shared.dl describes each of these for those who write rules.
#include "common/base/file.h"
#include "frontend/primitives/primitive.h"
#include "import/graph/constants.h"
#include "import/graph/tracer.h"

#include <string.h>

static Tracer *tracer_of(Evaluator *ev) {
    return (Tracer *)ev;
}

PRIMITIVE(subscript) {
    return tracer_subscript(tracer_of(ev), args[0].value, expect_list(ev, args[1]));
}

// ---- Looking back ----

static Value operand_value(Evaluator *ev, const Term *term) {
    if (term->kind != TERM_SLICE)
        return term->value;
    Value *bounds = value_items(ev, 3);
    for (int i = 0; i < 3; i++)
        bounds[i] = operand_of(term, i)->value;
    return value_list(ev, bounds, term_is_whole_slice(term) ? 0 : 3);
}

// What rules call the operation that gave the term, or NULL.
static const char *maker_name(const Term *term) {
    if (term->kind == TERM_SUBSCRIPT && operand_of(term, 0)->value.kind == VALUE_TENSOR)
        return "[]";
    if (term->kind == TERM_TRANSPOSED)
        return "T";
    return term_is_computed(term) ? term->text : NULL;
}

PRIMITIVE(made_by) {
    if (args[0].value.kind != VALUE_TENSOR)
        return value_none();
    const Term *term = tracer_term(tracer_of(ev), args[0].value);
    if (!same_text(maker_name(term), expect_string(ev, args[1])))
        return value_none();
    Value *operands = value_items(ev, term->operands.count);
    for (int i = 0; i < term->operands.count; i++)
        operands[i] = operand_value(ev, operand_of(term, i));
    return value_list(ev, operands, term->operands.count);
}

// NULL unless the value is a tensor that the file holds.
static const Stored *stored_of(Evaluator *ev, Value value) {
    return value.kind == VALUE_TENSOR ? tracer_term(tracer_of(ev), value)->stored : NULL;
}

PRIMITIVE(elements) {
    const Stored *stored = stored_of(ev, args[0].value);
    return stored && constant_is_small(stored) ? constant_value(ev, stored) : value_none();
}

PRIMITIVE(is_weight) {
    const Stored *stored = stored_of(ev, args[0].value);
    return value_bool(stored && stored->role != STORED_CONSTANT);
}

// ---- Layers ----

static bool holds_state(const Member *member) {
    return !member->definition;
}

static int count_members(const Module *module) {
    int count = 0;
    FOR_EACH (member, module->members)
        count += holds_state(*member) || (*member)->term->kind == TERM_MEMBER;
    FOR_EACH (child, module->children)
        count += count_members(*child);
    return count;
}

// The module whose members these weights are, under just these names. Otherwise NULL.
static Module *common_owner(Tracer *tracer, const List *weights, const List *names, int *count) {
    Module *owner = NULL;
    for (int i = 0; i < weights->count; i++) {
        if (weights->items[i].kind == VALUE_NONE)
            continue;
        const Member *member = tracer_term(tracer, weights->items[i])->member;
        if (!member || !holds_state(member) || (owner && member->owner != owner) || i >= names->count ||
            strcmp(member->name, names->items[i].string) != 0)
            return NULL;
        bool is_statistic = has_prefix(member->name, "running_");
        if (!is_statistic && member->stored->role != STORED_PARAMETER)
            return NULL;
        owner = member->owner;
        ++*count;
    }
    return owner;
}

// Moves some of a module's members into a child without a name, so that their full names stay the same.
static Module *set_apart(Tracer *tracer, Module *owner, const List *weights) {
    Module *inner = module_child(tracer->program, owner, "");
    for (int i = 0; i < weights->count; i++) {
        Member *member = weights->items[i].kind == VALUE_NONE ? NULL : tracer_term(tracer, weights->items[i])->member;
        if (member && member->owner != inner) {
            member->owner = inner;
            vec_push(tracer->program->arena, &inner->members, member);
        }
    }
    int kept = 0;
    FOR_EACH (member, owner->members)
        if ((*member)->owner == owner)
            owner->members.items[kept++] = *member;
    owner->members.count = kept;
    return inner;
}

static Value claim_layer(Tracer *tracer, const Argument *args, bool may_share_module) {
    Evaluator *ev = &tracer->ev;
    Term *constructor = tracer_term(tracer, args[0].value);
    const List *weights = expect_list(ev, args[1]);
    int count = 0;
    Module *owner = common_owner(tracer, weights, expect_list(ev, args[2]), &count);
    if (!owner)
        return value_none();
    if (!owner->constructor && (!owner->parent || count != count_members(owner))) {
        if (!may_share_module || module_child(tracer->program, owner, "")->constructor)
            return value_none();
        owner = set_apart(tracer, owner, weights);
    }
    if (!owner->constructor) {
        // The term that the rule holds comes to stand for the instance, and a copy keeps the way to make it.
        owner->constructor = arena_copy(tracer->program->arena, constructor, sizeof *constructor);
        owner->term = constructor;
        *constructor = (Term){.kind = TERM_INSTANCE,
                              .number = constructor->number,
                              .text = owner->path,
                              .precedence = BINDS_ATOM,
                              .value = constructor->value,
                              .module = owner,
                              .reads_weights = true};
        term_finish(constructor);
        return constructor->value;
    }
    return owner->constructor->digest == constructor->digest ? owner->term->value : value_none();
}

PRIMITIVE(layer_of) {
    return claim_layer(tracer_of(ev), args, false);
}

PRIMITIVE(layer_within) {
    return claim_layer(tracer_of(ev), args, true);
}

PRIMITIVE(limit_size) {
    Program *program = tracer_of(ev)->program;
    FOR_EACH (size, program->sizes)
        if (!size->most && args[1].value.kind == VALUE_INT && dim_equal(size->size, expect_dim(ev, args[0])))
            program->likely_bound =
                MIN(args[1].value.integer, program->likely_bound ? program->likely_bound : INT32_MAX);
    return value_none();
}

PRIMITIVE(warn) {
    program_warn(tracer_of(ev)->program, "%s", expect_string(ev, args[0]));
    return value_none();
}

void builtins_bind(Tracer *tracer) {
    static const Primitive builtins[] = {
        {"subscript", 2, subscript},   {"made_by", 2, made_by},           {"elements", 1, elements},
        {"layer_of", 3, layer_of},     {"layer_within", 3, layer_within}, {"warn", 1, warn},
        {"limit_size", 2, limit_size}, {"is_weight", 1, is_weight},
    };
    for (int i = 0; i < COUNT_OF(builtins); i++)
        tracer_define(tracer, builtins[i].name, (Value){.kind = VALUE_PRIMITIVE, .primitive = &builtins[i]});
    // The library's own questions about values, without their underscores.
    static const char *const borrowed[] = {"_same",    "_kind",    "_is_tensor", "_is_list", "_is_int", "_is_number",
                                           "_is_size", "_is_side", "_one_of",    "_within",  "_listed", "_replaced"};
    for (int i = 0; i < COUNT_OF(borrowed); i++)
        tracer_define(tracer, borrowed[i] + 1,
                      scope_find(tracer->ev.library, eval_intern(&tracer->ev, borrowed[i]))->value);
}
