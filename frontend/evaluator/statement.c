// Statements that bind names or steer the run.
#include "frontend/evaluator/generation.h"
#include "frontend/evaluator/imports.h"
#include "frontend/evaluator/metric.h"
#include "frontend/evaluator/settings.h"
#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/weights.h"

#include <string.h>

static Binding *bind_name(Evaluator *ev, Scope *scope, const char *name, Value value, BoundBy how) {
    if (scope->kind == SCOPE_SETTINGS && how == BOUND_BY_ASSIGNMENT)
        settings_set(ev, name, value);
    if (scope == ev->top && name == ev->loss_name)
        ev->loss_at = ev->graph->origin.at;
    if (value.kind == VALUE_TENSOR && !value.tensor->name && value.tensor->op != OP_CONSTANT && !scope->in_library)
        value.tensor->name = name;
    instance_offer_name(ev, scope, name, value, how);
    Binding *binding = scope_bind(ev, scope, name, value);
    binding->is_loop_target = how == BOUND_BY_LOOP;
    return binding;
}

// `assignment` is NULL for a loop's target.
static void bind_one_target(Evaluator *ev, Scope *scope, const Syntax *assignment, const Syntax *name, Value value) {
    Rebinding *rebinding = assignment ? slips_see_assignment(ev, scope, assignment, name, value) : NULL;
    bind_name(ev, scope, name->text, value, assignment ? BOUND_BY_ASSIGNMENT : BOUND_BY_LOOP)->rebinding = rebinding;
}

static void bind_target(Evaluator *ev, Scope *scope, const Syntax *assignment, const Syntax *target, Value value) {
    if (target->kind == SYNTAX_NAME) {
        bind_one_target(ev, scope, assignment, target, value);
        return;
    }
    int count = target->children.count;
    if (value.kind != VALUE_LIST || value.list->count != count)
        eval_fail(ev, "%d names need a list of %d items, not %s%s", count, count, value_describe(ev, value),
                  slips_hint_for_unpacking(value));
    eval_spend(ev, count);
    for (int i = 0; i < count; i++)
        bind_one_target(ev, scope, assignment, target->children.items[i], value.list->items[i]);
}

static void set_item(Evaluator *ev, Scope *scope, const Syntax *statement) {
    const Syntax *name = statement->children.items[0]->children.items[0];
    if (name->kind != SYNTAX_NAME)
        eval_fail(ev, "assigning to a subscript rebinds a name, so a name must stand before the brackets");
    bind_one_target(ev, scope, statement, name, eval_changed_copy(ev, scope, statement));
}

void eval_bind(Evaluator *ev, Scope *scope, const char *name, Value value) {
    bind_name(ev, scope, name, value, BOUND_BY_ASSIGNMENT);
}

void eval_bind_loop_target(Evaluator *ev, Scope *scope, const Syntax *target, Value value) {
    eval_spend(ev, 1);
    bind_target(ev, scope, NULL, target, value);
}

static void define(Evaluator *ev, Scope *scope, const Syntax *definition) {
    Function *function = NEW(ev->arena, Function);
    *function = (Function){.definition = definition, .defined_in = scope};
    eval_bind(ev, scope, definition->text, (Value){.kind = VALUE_FUNCTION, .function = function});
}

static bool run_loop(Evaluator *ev, Scope *scope, const Syntax *loop, Value *result) {
    Syntax *const *parts = loop->children.items;
    Frame frame;
    eval_push(ev, &frame, NULL);
    const List *items = eval_loop_items(ev, scope, parts[1]);
    bool returned = false;
    for (int i = 0; i < items->count && !returned; i++) {
        eval_bind_loop_target(ev, scope, parts[0], items->items[i]);
        returned = eval_block(ev, scope, parts[2], result);
    }
    eval_pop(ev);
    return returned;
}

static bool run_placed(Evaluator *ev, Scope *scope, const Syntax *statement, Value *result) {
    bool on_cpu = strcmp(statement->text, "cpu") == 0;
    if (!on_cpu && strcmp(statement->text, "gpu") != 0)
        eval_fail(ev, "`on` takes `cpu` or `gpu`, not `%s`", statement->text);
    Place outer = ev->graph->origin.place;
    ev->graph->origin.place = on_cpu ? PLACE_HOST : PLACE_GPU;
    bool returned = eval_block(ev, scope, statement->children.items[0], result);
    ev->graph->origin.place = outer;
    return returned;
}

static void check_assertion(Evaluator *ev, Scope *scope, const Syntax *assertion) {
    const Syntax *claim = assertion->children.items[0];
    Argument condition = eval_argument(ev, scope, claim, "a condition");
    const char *ranges = condition.value.kind == VALUE_TENSOR ? sizes_ranges_text(ev, condition.value.tensor) : NULL;
    if (!ranges && eval_truth(ev, claim, condition))
        return;
    Text message = {.arena = ev->arena};
    for (int i = 1; i < assertion->children.count; i++)
        text_printf(&message, "%s", value_plain_text(ev, eval_expression(ev, scope, assertion->children.items[i])));
    const char *text = message.length ? message.bytes : "this assertion does not hold";
    if (ranges)
        eval_fail(ev, "%s (an assertion must hold at every size, and the bounds do not settle this one: %s)", text,
                  ranges);
    eval_fail(ev, "%s", text);
}

// In a program, only a call that gives nothing may stand alone: `x.relu()` changes nothing.
static void run_expression(Evaluator *ev, Scope *scope, const Syntax *expression) {
    bool is_call = expression->kind == SYNTAX_CALL;
    if (!is_call || (eval_expression(ev, scope, expression).kind != VALUE_NONE && !scope->in_library))
        eval_fail(ev, "this value is not used; bind it to a name with `=`");
}

static bool run_statement(Evaluator *ev, Scope *scope, const Syntax *statement, Value *result);

static bool execute(Evaluator *ev, Scope *scope, const Syntax *statement, Value *result) {
    Syntax *const *parts = statement->children.items;
    if (imports_skip(scope, statement))
        return false;
    switch (statement->kind) {
    case SYNTAX_BLOCK: return eval_block(ev, scope, statement, result);
    case SYNTAX_FOR: return run_loop(ev, scope, statement, result);
    case SYNTAX_ON: return run_placed(ev, scope, statement, result);
    case SYNTAX_IF: {
        const Syntax *branch = eval_condition(ev, scope, parts[0]) ? parts[1] : parts[2];
        return branch && run_statement(ev, scope, branch, result);
    }
    case SYNTAX_RETURN:
        if (!result)
            eval_fail(ev, "`return` belongs in a function");
        *result = parts[0] ? eval_expression(ev, scope, parts[0]) : value_none();
        return true;
    case SYNTAX_ASSIGN: bind_target(ev, scope, statement, parts[0], eval_expression(ev, scope, parts[1])); break;
    case SYNTAX_SET_ITEM: set_item(ev, scope, statement); break;
    case SYNTAX_FUNCTION:
    case SYNTAX_LAYER: define(ev, scope, statement); break;
    case SYNTAX_ASSERT: check_assertion(ev, scope, statement); break;
    case SYNTAX_IMPORT: imports_run(ev, scope, statement); break;
    case SYNTAX_METRIC: metric_declare(ev, scope, statement); break;
    case SYNTAX_TRAIN: settings_run_block(ev, scope, parts[0]); break;
    case SYNTAX_GENERATE: generation_run_block(ev, scope, parts[0]); break;
    case SYNTAX_CONST:
    case SYNTAX_FLAG:
    case SYNTAX_INPUT:
    case SYNTAX_OUTPUT:
    case SYNTAX_PARAM:
    case SYNTAX_BUFFER:
    case SYNTAX_SIZE:
    case SYNTAX_UPDATE: eval_declaration(ev, scope, statement); break;
    default: run_expression(ev, scope, statement);
    }
    return false;
}

static bool run_statement(Evaluator *ev, Scope *scope, const Syntax *statement, Value *result) {
    Location previous = eval_enter(ev, statement);
    bool returned = execute(ev, scope, statement, result);
    eval_leave(ev, previous);
    return returned;
}

bool eval_block(Evaluator *ev, Scope *scope, const Syntax *block, Value *result) {
    FOR_EACH (statement, block->children)
        if (run_statement(ev, scope, *statement, result))
            return true;
    return false;
}
