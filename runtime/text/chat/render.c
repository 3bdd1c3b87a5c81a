// Walks a template's tree.
#include "common/macros.h"
#include "runtime/text/chat/rendering.h"

#include <stdlib.h>

typedef TemplateNode Node;

// See `spend`.
enum { NODE_WORK = 16, BINDING_WORK = 64, ROUND_WORK = 1024, LEAST_WORK = 1 << 25, WORK_FOR_EACH_BYTE = 200 };

// The whole template has one, and so has each round of a loop.
typedef struct Scope {
    json_t *names;
    json_t *undefined; // what stands for that in `names`
    const struct Scope *outer;
} Scope;

static Scope make_scope(Rendering *rendering, const Scope *outer) {
    return (Scope){keep(rendering, json_object()), outer->undefined, outer};
}

static void bind(Rendering *rendering, const Scope *scope, Span name, json_t *value) {
    spend(rendering, BINDING_WORK);
    if (json_object_setn_nocheck(scope->names, name.text, name.length, value ? value : scope->undefined) != 0)
        rendering_fail(rendering, "out of memory");
}

// ---- Expressions. ----

static json_t *evaluate(Rendering *rendering, const Scope *scope, const Node *node);
static json_t *evaluate_items(Rendering *rendering, const Scope *scope, const Node *node);

static json_t *look_up(Rendering *rendering, const Scope *scope, Span name) {
    static const char *const given_by_transformers[] = {"sep_token", "cls_token", "mask_token",
                                                        "additional_special_tokens", NULL};
    for (; scope; scope = scope->outer) {
        json_t *value = json_object_getn(scope->names, name.text, name.length);
        if (value)
            return value == scope->undefined ? NULL : value;
    }
    if (span_is_one_of(name, given_by_transformers))
        rendering_refuse(rendering, "the variable");
    return span_is(name, "strftime_now") || span_is(name, "raise_exception") ? json_true() : NULL; // are defined
}

// Python finds a method before a key of that name.
static json_t *take_member(Rendering *rendering, json_t *object, Span name) {
    static const char *const methods[] = {"items", "keys", "values", "get", "copy", NULL};
    if (json_is_object(object) && span_is_one_of(name, methods))
        rendering_refuse(rendering, "the member");
    return item_at(rendering, object, make_text(rendering, name));
}

static int64_t slice_bound(Rendering *rendering, const json_t *given, int64_t count, int64_t step, bool is_start) {
    int64_t least = step < 0 ? -1 : 0, most = count + least;
    if (json_is_null(given))
        return is_start == (step > 0) ? least : most;
    int64_t bound = as_integer(rendering, given);
    return bound < 0 ? MAX(bound + count, least) : MIN(bound, most);
}

static json_t *slice(Rendering *rendering, json_t *const *operands) {
    int64_t step = json_is_null(operands[3]) ? 1 : as_integer(rendering, operands[3]);
    if (step == 0 || !(json_is_array(operands[0]) || json_is_string(operands[0])))
        rendering_fail(rendering, "only a list or a text can be sliced, and not with a step of 0");
    json_t *items = items_of(rendering, operands[0]), *result = keep(rendering, json_array());
    int64_t count = (int64_t)json_array_size(items), end = slice_bound(rendering, operands[2], count, step, false);
    for (int64_t i = slice_bound(rendering, operands[1], count, step, true); step > 0 ? i < end : i > end; i += step)
        if (json_is_array(operands[0]))
            append(rendering, result, json_array_get(items, i));
        else
            add_text(rendering, &rendering->scratch, as_text(rendering, json_array_get(items, i)));
    return json_is_array(operands[0]) ? result : take_scratch(rendering);
}

static json_t *concatenate(Rendering *rendering, Span a, Span b) {
    add_text(rendering, &rendering->scratch, a);
    add_text(rendering, &rendering->scratch, b);
    return take_scratch(rendering);
}

static json_t *join_lists(Rendering *rendering, json_t *const lists[2]) {
    json_t *result = keep(rendering, json_array());
    for (int list = 0; list < 2; list++)
        for (size_t i = 0; i < json_array_size(lists[list]); i++)
            append(rendering, result, json_array_get(lists[list], i));
    return result;
}

static json_t *calculate(Rendering *rendering, Span sign, int64_t a, int64_t b) {
    switch (*sign.text) {
    case '<': return json_boolean(a < b || (sign.length == 2 && a == b));
    case '>': return json_boolean(a > b || (sign.length == 2 && a == b));
    case '+': return make_integer(rendering, a + b);
    case '-': return make_integer(rendering, a - b);
    case '*': return make_integer(rendering, a * b);
    default: break;
    }
    if (b == 0)
        rendering_fail(rendering, "it divides by zero");
    int64_t remainder = (a % b + b) % b;
    return make_integer(rendering, *sign.text == '%' ? remainder : (a - remainder) / b);
}

static json_t *operate(Rendering *rendering, const Scope *scope, const Node *node) {
    Span sign = node->name;
    json_t *a = evaluate(rendering, scope, node->first);
    if (span_is(sign, "not"))
        return json_boolean(!is_truthy(a));
    if (span_is(sign, "and") || span_is(sign, "or"))
        return is_truthy(a) == span_is(sign, "or") ? a : evaluate(rendering, scope, node->last);
    json_t *b = evaluate(rendering, scope, node->last);
    if (span_is(sign, "==") || span_is(sign, "!="))
        return json_boolean(are_equal(rendering, a, b) == span_is(sign, "=="));
    if (span_is(sign, "in") || span_is(sign, "not in"))
        return json_boolean(contains(rendering, b, a) == span_is(sign, "in"));
    if (span_is(sign, "~"))
        return concatenate(rendering, printed(rendering, a), printed(rendering, b));
    if (span_is(sign, "+") && (json_is_string(a) || json_is_string(b)))
        return concatenate(rendering, as_text(rendering, a), as_text(rendering, b));
    if (span_is(sign, "+") && json_is_array(a) && json_is_array(b))
        return join_lists(rendering, (json_t *[]){a, b});
    return calculate(rendering, sign, as_integer(rendering, a), as_integer(rendering, b));
}

// The child that an `if` chooses, or NULL.
static const Node *choose_branch(Rendering *rendering, const Scope *scope, const Node *node) {
    const Node *condition = node->first, *if_true = condition->next;
    return is_truthy(evaluate(rendering, scope, condition)) ? if_true : if_true->next;
}

static json_t *make_container(Rendering *rendering, const Scope *scope, const Node *node) {
    json_t *container = keep(rendering, node->kind == NODE_LIST ? json_array() : json_object());
    for (const Node *child = node->first; child; child = child->next) {
        json_t *value = evaluate(rendering, scope, child);
        if (node->kind == NODE_LIST) {
            append(rendering, container, value);
        } else {
            child = child->next;
            put(rendering, container, as_text(rendering, value), evaluate(rendering, scope, child));
        }
    }
    return container;
}

static TemplateArguments evaluate_children(Rendering *rendering, const Scope *scope, const Node *node) {
    TemplateArguments arguments = {0};
    for (const Node *child = node->first; child; child = child->next) {
        bool may_be_generator = child == node->first && takes_generator(node);
        json_t *value = (may_be_generator ? evaluate_items : evaluate)(rendering, scope, child);
        if (child->keyword.length > 0 && !arguments.keywords)
            arguments.keywords = keep(rendering, json_object());
        if (child->keyword.length > 0)
            put(rendering, arguments.keywords, child->keyword, value);
        else if (arguments.count < MAX_ARGUMENTS)
            arguments.items[arguments.count++] = value;
    }
    rendering->at = node;
    return arguments;
}

// The result may stand for a generator.
static json_t *evaluate_items(Rendering *rendering, const Scope *scope, const Node *node) {
    rendering->at = node;
    spend(rendering, NODE_WORK);
    switch (node->kind) {
    case NODE_CONSTANT: return node->value;
    case NODE_NAME: return look_up(rendering, scope, node->name);
    case NODE_LIST:
    case NODE_DICTIONARY: return make_container(rendering, scope, node);
    case NODE_OPERATOR: return operate(rendering, scope, node);
    case NODE_IF: {
        const Node *chosen = choose_branch(rendering, scope, node);
        return chosen ? evaluate(rendering, scope, chosen) : NULL;
    }
    default: break;
    }
    TemplateArguments arguments = evaluate_children(rendering, scope, node);
    switch (node->kind) {
    case NODE_MEMBER: return take_member(rendering, arguments.items[0], node->name);
    case NODE_ITEM: return item_at(rendering, arguments.items[0], arguments.items[1]);
    case NODE_SLICE: return slice(rendering, arguments.items);
    case NODE_FUNCTION: return call_function(rendering, &arguments);
    case NODE_METHOD: return call_method(rendering, &arguments);
    case NODE_FILTER: return call_filter(rendering, &arguments);
    case NODE_TEST: return json_boolean(call_test(rendering, node->name, arguments.items, arguments.count));
    default: rendering_fail(rendering, "internal error: a statement stands as an expression");
    }
}

static json_t *evaluate(Rendering *rendering, const Scope *scope, const Node *node) {
    if (gives_generator(node)) {
        rendering->at = node;
        rendering_refuse(rendering, "without `list` after it, the filter");
    }
    return evaluate_items(rendering, scope, node);
}

// ---- Statements. ----

typedef enum { RAN_TO_END, MET_BREAK, MET_CONTINUE } Ending;

static Ending run(Rendering *rendering, const Scope *scope, const Node *node);

static Scope bind_item(Rendering *rendering, const Scope *outer, const Node *names, json_t *item) {
    Scope scope = make_scope(rendering, outer);
    size_t count = 0;
    for (const Node *name = names->first; name; name = name->next)
        bind(rendering, &scope, name->name, names->first->next ? json_array_get(item, count++) : item);
    if (count > 0 && count != json_array_size(item))
        rendering_fail(rendering, "an item does not have as many parts as the loop has names");
    return scope;
}

static json_t *describe_round(Rendering *rendering, const json_t *items, json_int_t index) {
    json_int_t count = (json_int_t)json_array_size(items);
    spend(rendering, ROUND_WORK);
    return keep(rendering, json_pack("{sI sI sI sI sI sb sb sO* sO*}", "index", index + 1, "index0", index, "revindex",
                                     count - index, "revindex0", count - index - 1, "length", count, "first",
                                     index == 0, "last", index == count - 1, "previtem",
                                     json_array_get(items, index - 1), "nextitem", json_array_get(items, index + 1)));
}

static void run_loop(Rendering *rendering, const Scope *outer, const Node *node) {
    const Node *names = node->first, *condition = names->next->next;
    json_t *all = items_of(rendering, evaluate_items(rendering, outer, names->next));
    json_t *items = keep(rendering, json_array());
    for (size_t i = 0; i < json_array_size(all); i++) {
        Scope scope = bind_item(rendering, outer, names, json_array_get(all, i));
        if (is_truthy(evaluate(rendering, &scope, condition)))
            append(rendering, items, json_array_get(all, i));
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        Scope scope = bind_item(rendering, outer, names, json_array_get(items, i));
        bind(rendering, &scope, span_of("loop"), describe_round(rendering, items, (json_int_t)i));
        if (run(rendering, &scope, node->last) == MET_BREAK)
            break;
    }
}

static void run_set(Rendering *rendering, const Scope *scope, const Node *target, json_t *value) {
    if (target->kind == NODE_NAME) {
        bind(rendering, scope, target->name, value);
        return;
    }
    json_t *namespace = evaluate(rendering, scope, target->first);
    if (!json_object_get(namespace, NAMESPACE_MARK))
        rendering_fail(rendering, "only a namespace's members can be set");
    put(rendering, namespace, target->name, value);
}

static Ending run(Rendering *rendering, const Scope *scope, const Node *node) {
    Ending ending = RAN_TO_END;
    rendering->at = node;
    spend(rendering, NODE_WORK);
    switch (node->kind) {
    case NODE_BLOCK:
        for (const Node *child = node->first; child && ending == RAN_TO_END; child = child->next)
            ending = run(rendering, scope, child);
        break;
    case NODE_IF: {
        const Node *chosen = choose_branch(rendering, scope, node);
        return chosen ? run(rendering, scope, chosen) : ending;
    }
    case NODE_PRINT:
        add_text(rendering, rendering->text, printed(rendering, evaluate(rendering, scope, node->first)));
        break;
    case NODE_FOR: run_loop(rendering, scope, node); break;
    case NODE_SET: run_set(rendering, scope, node->first, evaluate(rendering, scope, node->last)); break;
    case NODE_BREAK: return MET_BREAK;
    case NODE_CONTINUE: return MET_CONTINUE;
    default: rendering_fail(rendering, "internal error: an expression stands as a statement");
    }
    return ending;
}

static int64_t count_bytes(json_t *value) {
    int64_t bytes = 32 + (int64_t)json_string_length(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        bytes += count_bytes(json_array_get(value, i));
    for (void *entry = json_object_iter(value); entry; entry = json_object_iter_next(value, entry))
        bytes += count_bytes(json_object_iter_value(entry));
    return bytes;
}

static bool try_rendering(Rendering *rendering, const Node *root, json_t *variables) {
    if (setjmp(rendering->on_error))
        return false;
    Scope given = {variables, .undefined = keep(rendering, json_object())};
    Scope scope = make_scope(rendering, &given);
    run(rendering, &scope, root);
    return true;
}

bool template_render(const Template *template, json_t *variables, TextBuffer *text, Error *error) {
    Rendering rendering = {json_array(), text, .work_left = LEAST_WORK + WORK_FOR_EACH_BYTE * count_bytes(variables),
                           .at = template->root, .error = error};
    bool ok = try_rendering(&rendering, template->root, variables);
    json_decref(rendering.kept);
    free(rendering.scratch.text);
    return ok;
}
