#include "import/graph/tracer.h"

#include "frontend/evaluator/operators.h"
#include "frontend/evaluator/weights.h"
#include "frontend/frontend.h"
#include "support/embedded.h"

#include <string.h>

extern const EmbeddedFile rule_files[];

// ---- Values and their terms ----

// NULL unless it is a tensor or an instance.
static const void *identity_of(Value value) {
    if (value.kind == VALUE_TENSOR)
        return value.tensor;
    return value.kind == VALUE_INSTANCE ? value.instance : NULL;
}

static Term *find_term(const Tracer *tracer, Value value) {
    const void *identity = identity_of(value);
    return identity ? map_get_address(&tracer->terms, identity) : NULL;
}

static Value remember(Tracer *tracer, Term *term, Value value) {
    const void *identity = identity_of(value);
    *map_slot_address(tracer->program->arena, &tracer->terms, identity) = term;
    return term->value = value;
}

Value tracer_give_tensor(Tracer *tracer, Term *term, Type type, Shape shape) {
    Node *leaf = graph_leaf(tracer->ev.graph, OP_ARGUMENT, type, shape, term->number);
    return remember(tracer, term, (Value){.kind = VALUE_TENSOR, .tensor = leaf});
}

static void add_operand(Tracer *tracer, Term *term, Term *operand) {
    vec_push(tracer->program->arena, &term->operands, (Operand){.term = operand});
}

Term *tracer_term(Tracer *tracer, Value value) {
    Term *term = find_term(tracer, value);
    if (term)
        return term;
    if (identity_of(value))
        eval_fail(&tracer->ev, "its rule made %s in a way that cannot be written down",
                  value_describe(&tracer->ev, value));
    if (value.kind == VALUE_LIST && value.list->has_tensors) {
        term = term_create(tracer->program, TERM_LIST, NULL, value);
        for (int i = 0; i < value.list->count; i++)
            add_operand(tracer, term, tracer_term(tracer, value.list->items[i]));
    } else {
        term = term_create(tracer->program, TERM_LITERAL, literal_text(tracer->program->arena, value), value);
        term->precedence = literal_precedence(term->text);
    }
    term_finish(term);
    return term;
}

// Whether the value has a tensor or an instance that no term stands for yet.
static bool is_new(const Tracer *tracer, Value value) {
    for (int i = 0; value.kind == VALUE_LIST && value.list->has_tensors && i < value.list->count; i++)
        if (is_new(tracer, value.list->items[i]))
            return true;
    return identity_of(value) && !find_term(tracer, value);
}

// The call for the running operation's frames. It goes on from the latest term's for as long as they agree.
static Call *current_call(Tracer *tracer) {
    Call *chain[FOREIGN_MAX_DEPTH + 1];
    int open = tracer->call->depth;
    for (Call *call = tracer->call; call; call = call->caller)
        chain[call->depth] = call;
    int depth = tracer->operation ? tracer->operation->frames.count : 0;
    for (int level = 1; level <= depth; level++) {
        const ForeignFrame *frame = &tracer->operation->frames.items[level - 1];
        if (level <= open && strcmp(chain[level]->key, frame->key) == 0)
            continue;
        Module *module = module_at(tracer->program, frame->path);
        module->class_name = module->class_name ? module->class_name : frame->class_name;
        chain[level] = NEW(tracer->program->arena, Call);
        *chain[level] = (Call){.caller = chain[level - 1], .module = module, .key = frame->key, .depth = level};
        open = level;
    }
    return tracer->call = chain[depth];
}

// A new term in the call that the running operation belongs to.
static Term *add_term(Tracer *tracer, TermKind kind, const char *text) {
    Term *term = term_create(tracer->program, kind, text, value_none());
    term->call = current_call(tracer);
    term->origin = tracer->operation;
    return term;
}

// Makes the term stand for a result, and gives what the rule sees in that result's place.
static Value settle(Tracer *tracer, Term *term, Value result) {
    term_finish(term);
    if (result.kind == VALUE_TENSOR)
        return tracer_give_tensor(tracer, term, result.tensor->type, result.tensor->shape);
    if (result.kind == VALUE_INSTANCE)
        return remember(tracer, term, result);
    if (result.kind != VALUE_LIST)
        return result;
    Value *items = value_items(&tracer->ev, result.list->count);
    for (int i = 0; i < result.list->count; i++) {
        Term *position = tracer_term(tracer, value_int(i)), *item = add_term(tracer, TERM_SUBSCRIPT, NULL);
        add_operand(tracer, item, term);
        add_operand(tracer, item, position);
        items[i] = settle(tracer, item, result.list->items[i]);
    }
    return term->value = value_list(&tracer->ev, items, result.list->count);
}

// ---- Expressions ----

// An expression that has just been worked out. Its parts are in `evaluated` from `first` on.
typedef struct {
    Tracer *tracer;
    const Syntax *syntax;
    int first;
} Traced;

static Value part_value(const Traced *traced, const Syntax *part) {
    for (int i = traced->first; part && i < traced->tracer->evaluated.count; i++)
        if (traced->tracer->evaluated.items[i].syntax == part)
            return traced->tracer->evaluated.items[i].value;
    return value_none();
}

static Term *part_term(const Traced *traced, const Syntax *part) {
    return tracer_term(traced->tracer, part_value(traced, part));
}

static Precedence precedence_of(Operator op) {
    switch (op) {
    case OPERATOR_EITHER: return BINDS_EITHER;
    case OPERATOR_BOTH: return BINDS_BOTH;
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT: return BINDS_SUM;
    case OPERATOR_NEGATE:
    case OPERATOR_INVERT: return BINDS_SIGN;
    case OPERATOR_POWER: return BINDS_POWER;
    default: return operator_compares(op) ? BINDS_COMPARISON : BINDS_PRODUCT;
    }
}

static Term *trace_operator(const Traced *traced) {
    Term *operands[2];
    for (int i = 0; i < traced->syntax->children.count; i++)
        operands[i] = part_term(traced, traced->syntax->children.items[i]);
    Term *term = add_term(traced->tracer, TERM_OPERATOR, operator_spelling(traced->syntax->op));
    term->precedence = precedence_of(traced->syntax->op);
    for (int i = 0; i < traced->syntax->children.count; i++)
        add_operand(traced->tracer, term, operands[i]);
    return term;
}

// ---- Calls ----

static const char *default_text(Arena *arena, const Syntax *standard) {
    switch (standard->kind) {
    case SYNTAX_NONE: return "none";
    case SYNTAX_BOOL: return literal_text(arena, value_bool(standard->integer));
    case SYNTAX_INT: return literal_text(arena, value_int(standard->integer));
    case SYNTAX_FLOAT: return literal_text(arena, value_float(standard->real));
    case SYNTAX_STRING: return literal_text(arena, value_string(standard->text));
    case SYNTAX_UNARY: {
        const char *number = standard->op == OPERATOR_NEGATE ? default_text(arena, standard->children.items[0]) : NULL;
        return number ? arena_format(arena, "-%s", number) : NULL;
    }
    default: return NULL;
    }
}

// An argument gets a keyword if its parameter has a default, so that it can be left out where it is that.
static void add_argument(Tracer *tracer, Term *call, const Syntax *parameters, int position, const char *keyword,
                         Value value) {
    Operand operand = {tracer_term(tracer, value), keyword, .has_keyword = keyword};
    bool follows_keyword = call->operands.count && call->operands.items[call->operands.count - 1].has_keyword;
    for (int i = 0; i < parameters->children.count; i++) {
        const Syntax *parameter = parameters->children.items[i], *standard = parameter->children.items[0];
        if (parameter->kind == SYNTAX_REST && !keyword) {
            operand.name = parameter->text;
            break;
        }
        if (keyword ? parameter->text == keyword : i == position) {
            operand.name = parameter->text;
            operand.is_in_place = i == position && !follows_keyword;
            operand.has_keyword = standard || !operand.is_in_place;
            operand.standard = standard ? default_text(tracer->program->arena, standard) : NULL;
            break;
        }
    }
    vec_push(tracer->program->arena, &call->operands, operand);
}

static Term *trace_call(const Traced *traced) {
    Tracer *tracer = traced->tracer;
    const Syntax *syntax = traced->syntax;
    Value callee = part_value(traced, syntax->children.items[0]);
    Term *instance = find_term(tracer, callee);
    if (instance)
        callee = instance_member(&tracer->ev, callee.instance, "forward");
    const Function *function = callee.function;
    const Syntax *parameters = function->definition->children.items[0];
    TermKind kind = function->receiver ? TERM_METHOD : TERM_FUNCTION;
    Term *term = instance ? add_term(tracer, TERM_APPLY, NULL) : add_term(tracer, kind, function->definition->text);
    if (instance)
        add_operand(tracer, term, instance);
    if (function->receiver)
        add_argument(tracer, term, parameters, 0, NULL, *function->receiver);
    for (int i = 1; i < syntax->children.count; i++) {
        const Syntax *argument = syntax->children.items[i];
        bool has_keyword = argument->kind == SYNTAX_KEYWORD;
        add_argument(tracer, term, parameters, i - !function->receiver, has_keyword ? argument->text : NULL,
                     part_value(traced, has_keyword ? argument->children.items[0] : argument));
    }
    return term;
}

// ---- Subscripts ----

static Term *slice_term(const Traced *traced, const Syntax *slice) {
    Term *term = term_create(traced->tracer->program, TERM_SLICE, NULL, value_none());
    for (int i = 0; i < 3; i++)
        add_operand(traced->tracer, term, part_term(traced, slice ? slice->children.items[i] : NULL));
    term_finish(term);
    return term;
}

static bool adds_axis(const Term *subscript) {
    return subscript->kind == TERM_LITERAL && subscript->value.kind == VALUE_NONE;
}

static bool drops_axis(const Term *subscript) {
    return subscript->kind == TERM_LITERAL && subscript->value.kind == VALUE_INT;
}

// One subscript for each axis of x, and for each new one.
static Terms list_subscripts(const Traced *traced, const Node *x) {
    Arena *arena = traced->tracer->program->arena;
    Terms written = {0}, all = {0};
    int gap = traced->syntax->children.count - 1, skipped = (int)x->shape.rank;
    for (int i = 1; i < traced->syntax->children.count; i++) {
        const Syntax *part = traced->syntax->children.items[i];
        if (part->kind == SYNTAX_ELLIPSIS) {
            gap = written.count;
            continue;
        }
        Term *subscript = part->kind == SYNTAX_SLICE ? slice_term(traced, part) : part_term(traced, part);
        vec_push(arena, &written, subscript);
        skipped -= !adds_axis(subscript);
    }
    for (int i = 0; i <= written.count; i++) {
        for (; i == gap && skipped > 0; skipped--) {
            Term *whole = slice_term(traced, NULL);
            vec_push(arena, &all, whole);
        }
        if (i < written.count)
            vec_push(arena, &all, written.items[i]);
    }
    return all;
}

// Makes x[:, none][:, :, 1:] into x[:, none, 1:]. Gives false, and changes nothing, where no one subscript does both.
static bool merge_subscripts(Arena *arena, const Term *inner, Terms *outer) {
    Terms merged = {0};
    int next = 1;
    FOR_EACH (each, *outer) {
        Term *subscript = *each;
        if (!adds_axis(subscript)) {
            while (drops_axis(operand_of(inner, next)))
                vec_push(arena, &merged, operand_of(inner, next++));
            Term *earlier = operand_of(inner, next++);
            bool are_plain = (earlier->kind == TERM_SLICE || adds_axis(earlier)) &&
                             (subscript->kind == TERM_SLICE || drops_axis(subscript));
            if (!are_plain || !(term_is_whole_slice(earlier) || term_is_whole_slice(subscript)))
                return false;
            subscript = term_is_whole_slice(subscript) ? earlier : subscript;
        }
        vec_push(arena, &merged, subscript);
    }
    for (; next < inner->operands.count; next++) {
        if (!drops_axis(operand_of(inner, next)))
            return false;
        vec_push(arena, &merged, operand_of(inner, next));
    }
    *outer = merged;
    return true;
}

static Term *trace_subscript(const Traced *traced) {
    Term *object = part_term(traced, traced->syntax->children.items[0]);
    Terms subscripts = list_subscripts(traced, object->value.tensor);
    Term *term = add_term(traced->tracer, TERM_SUBSCRIPT, NULL);
    bool follows_subscript = object->kind == TERM_SUBSCRIPT && object->call == term->call &&
                             operand_of(object, 0)->value.kind == VALUE_TENSOR;
    if (follows_subscript && merge_subscripts(traced->tracer->program->arena, object, &subscripts))
        object = operand_of(object, 0);
    add_operand(traced->tracer, term, object);
    FOR_EACH (subscript, subscripts)
        add_operand(traced->tracer, term, *subscript);
    return term;
}

// x[:, :64] is x while a size's bound is 64, but must stay for the day that -D raises the bound.
static bool cuts_at_constant(const Traced *traced, Value result) {
    bool cuts = false;
    FOR_EACH (part, traced->syntax->children)
        cuts |= (*part)->kind == SYNTAX_SLICE && part_value(traced, (*part)->children.items[1]).kind == VALUE_INT;
    return cuts && result.kind == VALUE_TENSOR && shape_is_ragged(&result.tensor->shape) &&
           part_value(traced, traced->syntax->children.items[0]).kind == VALUE_TENSOR;
}

// The term for an expression that made a tensor or an instance. Otherwise NULL.
static Term *trace_result(const Traced *traced, Value result) {
    const Syntax *syntax = traced->syntax;
    if (!is_new(traced->tracer, result) && !(syntax->kind == SYNTAX_INDEX && cuts_at_constant(traced, result)))
        return NULL;
    switch (syntax->kind) {
    case SYNTAX_UNARY:
    case SYNTAX_BINARY: return trace_operator(traced);
    case SYNTAX_CALL: return trace_call(traced);
    case SYNTAX_INDEX: return trace_subscript(traced);
    default: {
        ENSURE(syntax->kind == SYNTAX_MEMBER);
        Term *matrix = part_term(traced, syntax->children.items[0]);
        Term *term = add_term(traced->tracer, TERM_TRANSPOSED, NULL);
        add_operand(traced->tracer, term, matrix);
        return term;
    }
    }
}

static Value trace(Evaluator *ev, Scope *scope, const Syntax *expression) {
    Tracer *tracer = (Tracer *)ev;
    Traced traced = {tracer, expression, tracer->evaluated.count};
    Value result = eval_untraced(ev, scope, expression);
    Term *term = trace_result(&traced, result);
    if (term)
        result = settle(tracer, term, result);
    tracer->evaluated.count = traced.first;
    vec_push(ev->arena, &tracer->evaluated, (Evaluated){expression, result});
    return result;
}

// ---- Rules ----

static const char *run_file(Tracer *tracer, Scope *scope, const char *name) {
    const EmbeddedFile *embedded = embedded_file(rule_files, name);
    SourceFile file = {embedded->name, embedded->start};
    const Syntax *tree = syntax_parse(&tracer->ev.sources->names, &file, strlen(file.text), PARSE_LIBRARY);
    ENSURE(tree);
    eval_block(&tracer->ev, scope, tree, NULL);
    return file.text;
}

// Each paragraph of the file is one function, with its comment.
static void list_helpers(Program *program, const char *text) {
    for (const char *start = strstr(text, "\n\n"); start;) {
        const char *end = strstr(start + 2, "\n\n"), *name = strstr(start, "\nfn ") + strlen("\nfn ");
        int length = end ? (int)(end - start) - 1 : (int)strlen(start) - 2;
        Helper helper = {.name = arena_format(program->arena, "%.*s", (int)strcspn(name, "("), name),
                         .text = arena_format(program->arena, "%.*s", length, start + 2)};
        vec_push(program->arena, &program->helpers, helper);
        start = end;
    }
}

static void note_names(Program *program, const Scope *scope) {
    FOR_EACH (binding, scope->bindings)
        *map_slot_text(program->arena, &program->library_names, (*binding)->name) = program;
}

void tracer_begin(Tracer *tracer, Program *program, const Library *library) {
    *tracer = (Tracer){.program = program};
    Evaluator *ev = &tracer->ev;
    frontend_begin_rehearsal(ev, program->arena, library);
    // Helpers are called as the library is, so that their insides are not traced.
    Scope *helpers = scope_create(ev, SCOPE_LIBRARY, ev->library);
    list_helpers(program, run_file(tracer, helpers, "helpers.dl"));
    note_names(program, ev->library);
    note_names(program, helpers);
    ev->top = tracer->rules = scope_create(ev, SCOPE_TOP, helpers);
    builtins_bind(tracer);
    run_file(tracer, tracer->rules, "shared.dl");
    run_file(tracer, tracer->rules, program->graph->dialect == DIALECT_ATEN ? "aten.dl" : "onnx.dl");
    ev->trace = trace;
}

void tracer_define(Tracer *tracer, const char *name, Value value) {
    scope_bind(&tracer->ev, tracer->rules, eval_intern(&tracer->ev, name), value);
}

const Function *tracer_rule(Tracer *tracer, const char *name) {
    const Binding *binding = name ? scope_find(tracer->rules, eval_intern(&tracer->ev, name)) : NULL;
    return binding && binding->value.kind == VALUE_FUNCTION ? binding->value.function : NULL;
}

static Syntax *add_part(Evaluator *ev, Syntax *whole, SyntaxKind kind, const char *text) {
    Syntax *part = NEW(ev->arena, Syntax);
    *part = (Syntax){.kind = kind, .text = text ? eval_intern(ev, text) : NULL};
    vec_push(ev->arena, &whole->children, part);
    return part;
}

// Adds a name to an expression, and binds it to the value.
static void add_value(Evaluator *ev, Scope *scope, Syntax *whole, Value value) {
    const char *name = arena_format(ev->arena, "argument %d", scope->bindings.count);
    scope_bind(ev, scope, add_part(ev, whole, SYNTAX_NAME, name)->text, value);
}

Value tracer_apply(Tracer *tracer, const Function *rule, const char *const *keywords, const Value *values, int count) {
    Evaluator *ev = &tracer->ev;
    Scope *scope = scope_create(ev, SCOPE_LOCAL, tracer->rules);
    Syntax call = {.kind = SYNTAX_CALL};
    add_value(ev, scope, &call, (Value){.kind = VALUE_FUNCTION, .function = rule});
    for (int i = 0; i < count; i++)
        add_value(ev, scope, keywords && keywords[i] ? add_part(ev, &call, SYNTAX_KEYWORD, keywords[i]) : &call,
                  values[i]);
    return eval_expression(ev, scope, &call);
}

Value tracer_subscript(Tracer *tracer, Value x, const List *subscripts) {
    Evaluator *ev = &tracer->ev;
    Scope *scope = scope_create(ev, SCOPE_LOCAL, tracer->rules);
    Syntax index = {.kind = SYNTAX_INDEX};
    add_value(ev, scope, &index, x);
    for (const Value *item = subscripts->items; item < subscripts->items + subscripts->count; item++) {
        if (item->kind != VALUE_LIST) {
            add_value(ev, scope, &index, *item);
            continue;
        }
        Syntax *slice = add_part(ev, &index, SYNTAX_SLICE, NULL);
        for (int i = 0; i < 3; i++)
            add_value(ev, scope, slice, i < item->list->count ? item->list->items[i] : value_none());
    }
    return subscripts->count ? eval_expression(ev, scope, &index) : x;
}
