// The values that a program computes with at compile time.
#pragma once

#include "frontend/syntax/syntax.h"
#include "ir/graph.h"

typedef struct Evaluator Evaluator;
typedef struct Scope Scope;
typedef struct Instance Instance;
typedef struct List List;
typedef struct Function Function;
typedef struct Primitive Primitive;

typedef enum {
    VALUE_NONE,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_SIZE, // a whole number that is known only at run time
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TENSOR,
    VALUE_FUNCTION, // or a layer
    VALUE_PRIMITIVE,
    VALUE_INSTANCE,
    VALUE_METRIC, // a metric's name, inside `train`
} ValueKind;

typedef struct {
    ValueKind kind;
    union {
        int64_t integer; // also a bool, and a metric's number
        double real;
        Dim size;
        const char *string;
        const List *list;
        Node *tensor;
        const Function *function;
        const Primitive *primitive;
        Instance *instance;
    };
} Value;

// Lists do not change once made.
struct List {
    int count, depth;
    bool has_tensors, has_instances; // at any depth
    const Value *items;
};

struct Function {
    const Syntax *definition;
    Scope *defined_in;
    const Value *receiver; // the x of `x.f`, or NULL
};

// A value, and what a message should call it.
typedef struct {
    Value value;
    const char *label;
} Argument;

enum { MAX_PRIMITIVE_ARGUMENTS = 8 };

// A function that is written in C: see frontend/primitives/primitive.h.
struct Primitive {
    const char *name;
    int argument_count;
    // `scope` is the caller's. Its messages call an argument by the name that the caller passed.
    Value (*run)(Evaluator *ev, Scope *scope, const Argument *args);
};

Value value_none(void);
Value value_bool(bool truth);
Value value_int(int64_t integer);
Value value_float(double real);
Value value_string(const char *string);
// An integer, unless the size is known only at run time.
Value value_dim(Dim dim);
// Room for the items of a list, within the limit on its length.
Value *value_items(Evaluator *ev, int64_t count);
Value value_list(Evaluator *ev, const Value *items, int count);
Value value_shape(Evaluator *ev, const Shape *shape);

// For what may be one thing or several: none has no items, and any other value that is no list is the only one.
const List *value_as_list(Evaluator *ev, Value value);

// A bool, an integer or a float.
bool value_is_number(Value value);
// An integer or a size.
bool value_is_dim(Value value);
// A number, a size or a tensor.
bool value_is_numeric(Value value);
// A function, a layer, an instance, or a word of -D that stands for a function.
bool value_is_callable(Evaluator *ev, Value value);

double value_to_double(Value number);
Dim value_to_dim(Value dim);

// Compares lists item by item, and tensors, functions and instances by identity. A word of -D equals the function that
// it stands for.
bool value_equal(Evaluator *ev, Value a, Value b);
// For messages: `3`, `"mean"`, `[batch, 4]` or `f32[batch, 4]`.
const char *value_describe(Evaluator *ev, Value value);
// Likewise, but a string has no quotes.
const char *value_plain_text(Evaluator *ev, Value value);

// expect.c: each of these gives the argument's content, or fails with a message that names it.
_Noreturn void expect_failed(Evaluator *ev, Argument argument, const char *wanted);
bool expect_bool(Evaluator *ev, Argument argument);
int64_t expect_int(Evaluator *ev, Argument argument);
int64_t expect_int_in(Evaluator *ev, Argument argument, int64_t least, int64_t most);
double expect_number(Evaluator *ev, Argument argument);
const char *expect_string(Evaluator *ev, Argument argument);
const List *expect_list(Evaluator *ev, Argument argument);
Node *expect_tensor(Evaluator *ev, Argument argument);
Dim expect_dim(Evaluator *ev, Argument argument);
// A list of positive sizes, within the limits on tensors.
Shape expect_shape(Evaluator *ev, Argument argument);
// One of `rank` axes, counted from the end if negative. `x` is for the message.
int expect_axis(Evaluator *ev, Argument argument, const Node *x, int64_t rank);
// An axis of x, a list of them, or none for all.
AxisSet expect_axes(Evaluator *ev, Argument argument, const Node *x);
