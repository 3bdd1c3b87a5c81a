// Training settings outside `train { }`, where they are ordinary names and set nothing.
#include "frontend/evaluator/settings.h"
#include "frontend/slips/findings.h"

#include <string.h>

static void add_name(Evaluator *ev, Map *names, const char *name) {
    *map_slot_text(ev->arena, names, name) = names;
}

// Collects every name that the source reads, even in a branch that this compilation does not take.
static void find_mentions(Evaluator *ev, const Syntax *tree, Map *mentioned) {
    if (!tree)
        return;
    if (tree->kind == SYNTAX_NAME)
        add_name(ev, mentioned, tree->text);
    for (int i = tree->kind == SYNTAX_ASSIGN ? 1 : 0; i < tree->children.count; i++)
        find_mentions(ev, tree->children.items[i], mentioned);
}

static bool is_unset(const Evaluator *ev, SettingKey key) {
    return !ev->settings[key].block;
}

// The first optimiser that the program makes, if `train` is given none.
static void check_optimizers(Evaluator *ev) {
    if (!is_unset(ev, SETTING_OPTIMIZER))
        return;
    FOR_EACH (instance, ev->instances)
        if (settings_is_optimizer(ev, (Value){.kind = VALUE_INSTANCE, .instance = *instance})) {
            slips_warn(ev, (*instance)->at,
                       "this optimiser is not used, so training takes the default; write `train { optimizer = ... }`");
            return;
        }
}

static bool is_optimizer_argument(const char *name) {
    static const char *const names[] = {"lr", "learning_rate", "weight_decay", "momentum"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

// `assigned` is false for a `const` or a `flag`, which may be there for a schedule and be repeated on the command line.
static void check_name(Evaluator *ev, const Syntax *target, bool assigned, const Map *mentioned) {
    const char *name = target->text;
    const Binding *binding = scope_find(ev->top, name);
    if (!binding || binding->value.kind == VALUE_SIZE) // as in `batch_size, length = x.shape`
        return;
    bool unused = !map_get_text(mentioned, name);
    SettingKey key = settings_key_named(name);
    if (key == SETTING_OPTIMIZER && is_unset(ev, key)) // check_optimizers has that case
        return;
    bool is_count = (key == SETTING_BATCH_SIZE || key == SETTING_EPOCHS) && binding->value.kind == VALUE_INT;
    if (key != SETTING_COUNT && (unused || (assigned && is_count && ev->loss && is_unset(ev, key))))
        slips_warn(ev, target->at, "`%s` is a training setting only inside `train`; write `train { %s = ... }`", name,
                   name);
    else if (unused && ev->loss && is_optimizer_argument(name))
        slips_warn(ev, target->at, "`%s` is not used; pass it to the optimiser in `train { optimizer = ... }`", name);
}

// Visits the statements that run at the top level.
static void check_statement(Evaluator *ev, const Syntax *statement, const Map *mentioned) {
    if (!statement)
        return;
    switch (statement->kind) {
    case SYNTAX_BLOCK:
    case SYNTAX_IF:
    case SYNTAX_FOR:
    case SYNTAX_ON:
        FOR_EACH (child, statement->children)
            check_statement(ev, *child, mentioned);
        break;
    case SYNTAX_CONST:
    case SYNTAX_FLAG: check_name(ev, statement, false, mentioned); break;
    case SYNTAX_ASSIGN: {
        const Syntax *target = statement->children.items[0];
        if (target->kind == SYNTAX_NAME)
            check_name(ev, target, true, mentioned);
        FOR_EACH (each, target->children)
            check_name(ev, *each, true, mentioned);
        break;
    }
    default: break;
    }
}

void slips_report_stray_settings(Evaluator *training) {
    check_optimizers(training);
    Map mentioned = {0};
    FOR_EACH (source, training->sources->files)
        find_mentions(training, (*source)->tree, &mentioned);
    FOR_EACH (source, training->sources->files)
        check_statement(training, (*source)->tree, &mentioned);
}
