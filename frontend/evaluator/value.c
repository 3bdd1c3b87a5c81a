#include "frontend/evaluator/value.h"

#include "frontend/evaluator/defines.h"
#include "frontend/evaluator/evaluator.h"
#include "frontend/evaluator/operators.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SHOWN_LIST_BYTES = 100 };

Value value_none(void) {
    return (Value){.kind = VALUE_NONE};
}

Value value_bool(bool truth) {
    return (Value){.kind = VALUE_BOOL, .integer = truth};
}

Value value_int(int64_t integer) {
    return (Value){.kind = VALUE_INT, .integer = integer};
}

Value value_float(double real) {
    return (Value){.kind = VALUE_FLOAT, .real = real};
}

Value value_string(const char *string) {
    return (Value){.kind = VALUE_STRING, .string = string};
}

Value value_dim(Dim dim) {
    return dim_is_static(dim) ? value_int(dim_constant(dim)) : (Value){.kind = VALUE_SIZE, .size = dim};
}

Value *value_items(Evaluator *ev, int64_t count) {
    if (count > MAX_LIST_ITEMS)
        eval_fail(ev, "a list may have %d items, and this would have %" PRId64, MAX_LIST_ITEMS, count);
    eval_spend(ev, count / 2);
    return NEW_ARRAY(ev->arena, Value, count);
}

Value value_list(Evaluator *ev, const Value *items, int count) {
    List *list = NEW(ev->arena, List);
    *list = (List){.count = count, .depth = 1, .items = items};
    for (int i = 0; i < count; i++) {
        const List *inner = items[i].kind == VALUE_LIST ? items[i].list : NULL;
        list->has_tensors |= inner ? inner->has_tensors : items[i].kind == VALUE_TENSOR;
        list->has_instances |= inner ? inner->has_instances : items[i].kind == VALUE_INSTANCE;
        list->depth = MAX(list->depth, inner ? inner->depth + 1 : 1);
    }
    if (list->depth > MAX_LIST_DEPTH)
        eval_fail(ev, "lists are nested more than %d deep", MAX_LIST_DEPTH);
    return (Value){.kind = VALUE_LIST, .list = list};
}

Value value_shape(Evaluator *ev, const Shape *shape) {
    Value *items = value_items(ev, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        items[axis] = value_dim(shape->dims[axis]);
    return value_list(ev, items, (int)shape->rank);
}

const List *value_as_list(Evaluator *ev, Value value) {
    if (value.kind == VALUE_LIST)
        return value.list;
    return value_list(ev, arena_copy(ev->arena, &value, sizeof value), value.kind == VALUE_NONE ? 0 : 1).list;
}

bool value_is_number(Value value) {
    return value.kind == VALUE_BOOL || value.kind == VALUE_INT || value.kind == VALUE_FLOAT;
}

bool value_is_dim(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_SIZE;
}

bool value_is_numeric(Value value) {
    return value_is_number(value) || value.kind == VALUE_SIZE || value.kind == VALUE_TENSOR;
}

bool value_is_callable(Evaluator *ev, Value value) {
    return value.kind == VALUE_INSTANCE || defines_as_function(ev, value).kind == VALUE_FUNCTION;
}

double value_to_double(Value number) {
    return number.kind == VALUE_FLOAT ? number.real : (double)number.integer;
}

Dim value_to_dim(Value dim) {
    return dim.kind == VALUE_SIZE ? dim.size : dim_of(dim.integer);
}

static bool lists_equal(Evaluator *ev, const List *a, const List *b) {
    if (a->count != b->count)
        return false;
    eval_spend(ev, a->count);
    for (int i = 0; i < a->count; i++)
        if (!value_equal(ev, a->items[i], b->items[i]))
            return false;
    return true;
}

bool value_equal(Evaluator *ev, Value a, Value b) {
    if (value_is_number(a) && value_is_number(b))
        return number_binary(ev, OPERATOR_EQUAL, a, b).integer;
    if (a.kind == VALUE_FUNCTION || b.kind == VALUE_FUNCTION) {
        a = defines_as_function(ev, a);
        b = defines_as_function(ev, b);
    }
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case VALUE_NONE: return true;
    case VALUE_BOOL:
    case VALUE_INT:
    case VALUE_METRIC: return a.integer == b.integer;
    case VALUE_FLOAT: return a.real == b.real;
    case VALUE_SIZE: return dim_equal(a.size, b.size);
    case VALUE_STRING: eval_spend(ev, (int64_t)strlen(a.string) / 64); return strcmp(a.string, b.string) == 0;
    case VALUE_LIST: return lists_equal(ev, a.list, b.list);
    case VALUE_TENSOR: return a.tensor == b.tensor;
    case VALUE_FUNCTION: return a.function == b.function;
    case VALUE_PRIMITIVE: return a.primitive == b.primitive;
    case VALUE_INSTANCE: return a.instance == b.instance;
    }
    return false;
}

static void print_value(Text *out, Value value);

static void print_list(Text *out, const List *list) {
    text_printf(out, "[");
    for (int i = 0; i < list->count; i++) {
        text_printf(out, "%s", i ? ", " : "");
        if (out->length > MAX_SHOWN_LIST_BYTES) {
            text_printf(out, "...");
            break;
        }
        print_value(out, list->items[i]);
    }
    text_printf(out, "]");
}

static void print_value(Text *out, Value value) {
    switch (value.kind) {
    case VALUE_NONE: text_printf(out, "none"); break;
    case VALUE_BOOL: text_printf(out, "%s", value.integer ? "true" : "false"); break;
    case VALUE_INT: text_printf(out, "%" PRId64, value.integer); break;
    case VALUE_FLOAT: {
        const char *digits = arena_format(out->arena, "%.15g", value.real);
        text_printf(out, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
        break;
    }
    case VALUE_SIZE: text_printf(out, "%s", dim_text(out->arena, value.size)); break;
    case VALUE_STRING: text_printf(out, "\"%s\"", value.string); break;
    case VALUE_LIST: print_list(out, value.list); break;
    case VALUE_TENSOR:
        text_printf(out, "%s%s", type_name(value.tensor->type), shape_text(out->arena, &value.tensor->shape));
        break;
    case VALUE_FUNCTION: {
        const Syntax *definition = value.function->definition;
        text_printf(out, "the %s `%s`", definition->kind == SYNTAX_LAYER ? "layer" : "function", definition->text);
        break;
    }
    case VALUE_PRIMITIVE: text_printf(out, "a primitive"); break;
    case VALUE_INSTANCE: text_printf(out, "an instance of `%s`", value.instance->layer->text); break;
    case VALUE_METRIC: text_printf(out, "a metric"); break;
    }
}

const char *value_describe(Evaluator *ev, Value value) {
    Text text = {.arena = ev->arena};
    print_value(&text, value);
    return text_string(&text);
}

const char *value_plain_text(Evaluator *ev, Value value) {
    return value.kind == VALUE_STRING ? value.string : value_describe(ev, value);
}
