// One run of a program: it works out everything but tensors, and records their operations into a graph.
#pragma once

#include "common/macros.h"
#include "frontend/evaluator/scope.h"
#include "frontend/sources/sources.h"
#include "ir/build.h"
#include "ir/model.h"

#include <setjmp.h>

// Limits on a run. docs/reference/language.md lists them.
enum {
    MAX_STEPS = 20 * 1000 * 1000,
    MAX_NODES = 300 * 1000,
    MAX_MEGABYTES = 512,
    MAX_CALL_DEPTH = 500,
    MAX_NESTING = 4000, // of calls, blocks and expressions together: this guards the C stack
    MAX_LIST_ITEMS = 4 * 1000 * 1000,
    MAX_LIST_DEPTH = 64,
    MAX_STRING_BYTES = 1 << 20,
    MAX_BATCH_POWER = 2,
    MAX_SIZE_FACTORS = 6, // run-time sizes other than `batch`, in a size or in a shape
    MAX_ELEMENTS_LOG2 = 40,
};

typedef struct Construction Construction; // the call that made an instance: see call.c

struct Instance {
    const Syntax *layer;
    Scope *members;
    Location at;
    uint64_t identity;                // the same in both runs: it stands for the calls that made the instance
    Instance *owner;                  // the instance in whose body it got its name, or NULL at the top level
    const char *key;                  // its name there, or NULL
    bool lent;                        // that name is only a parameter's, and gives way to an assignment
    const Construction *construction; // NULL for an imported file
    int first_weight, weight_count;   // those that its body declared, at any depth
    // For the summary:
    int calls;
    double weights; // the elements of the `param`s within it
    double flops;   // for one row, in its calls together
    Value result;   // of its first call
};

// A `param` or a `buffer`. Its STATE node has this run's number for it, which is its place in the run's list.
typedef struct {
    const char *key;
    const char *name;         // in full, once the run has ended
    VEC(const char *) copies; // further full names under which it is saved
    Instance *owner;          // NULL at the top level
    bool is_buffer, frozen;
    Location at;
    Node *state, *initial, *latest;
    // How the loss reads it, once the run has ended.
    VEC(Node *) lookups; // their ids
    bool is_read_whole;
} Weight;

// A value that the optimiser or the moving average keeps for a weight. It is numbered after the weights.
typedef struct {
    State state;
    Node *initial, *latest;
} Slot;

typedef struct {
    const char *name;
    Location at;
    Node *node;
} NamedTensor;

typedef struct {
    NamedTensor value;
    const char *why_undefined;
    VEC(NamedTensor) details;
    int settings_blocks; // how many `train` blocks came before it
    const Node *labels;  // these two are as in its Explanation
    bool is_confusion;
} RecordedMetric;

// The labels of a loss, and the one that it leaves out.
typedef struct {
    const Node *node;
    int64_t ignore_index;
    Location at;
} LossTarget;

// What the library's metric functions say of their results.
typedef struct {
    const Node *value;
    const char *why_undefined;
    const List *counts, *predictions; // details, each [name, scalar]
    const Node *labels;               // if the value has an element for each of their classes
    bool is_confusion;
} Explanation;

typedef enum {
    SETTING_OPTIMIZER,
    SETTING_CLIP_VALUE,
    SETTING_CLIP_NORM,
    SETTING_FREEZE,
    SETTING_EMA,
    SETTING_KEEP_BEST,
    SETTING_KEEP_LOWEST,
    SETTING_BATCH_SIZE,
    SETTING_EPOCHS,
    SETTING_COUNT
} SettingKey;

typedef enum { GENERATION_TOKENS, GENERATION_LOGITS, GENERATION_STOP, GENERATION_KEY_COUNT } GenerationKey;

typedef struct {
    Value value; // none unless set
    Location at;
    int block;
} Setting;

// A call or a loop in progress.
typedef struct Frame {
    struct Frame *outer;
    Location at;
    const Syntax *callee; // NULL for a loop
    uint64_t path;        // a hash of the calls that led here
    double spent;         // the share of the limits that was used before it began
} Frame;

typedef struct Slips Slips;

struct Evaluator {
    Arena *arena; // for values and the recording; what the model keeps goes in its own arena
    Sources *sources;
    Model *model;
    Graph *graph;                // its origin is the place in the user's files that the run has reached
    const Evaluator *evaluation; // the finished run for evaluation, if this is the one for training
    jmp_buf *on_error;
    Slips *slips;
    const char *failure; // the latest error's message
    bool is_rehearsal;   // so nothing is reported
    // If set, works out each expression outside the library, by way of eval_untraced.
    Value (*trace)(Evaluator *ev, Scope *scope, const Syntax *expression);

    Scope *library, *top;
    const char *training_name, *loss_name;
    bool training;      // false inside a frozen instance too
    Instance *instance; // whose method is running
    Frame *frame;
    const char *library_call; // the name of the library function that the user called, while it runs
    int64_t steps;
    int limit_divisor;
    int nodes_forgiven; // these two do not count towards the limits
    size_t bytes_forgiven;
    int nesting, call_depth, random_calls;
    Map imported, constants, instances_made;
    Map given_constants;  // see imports.h
    VEC(bool) reads_rows; // by node, as far as asked: whether it depends on an input or on `batch`
    double flops;         // in the first `nodes_counted` nodes
    int nodes_counted;

    VEC(Instance *) instances;
    VEC(Weight) weights;
    VEC(Slot) slots;
    Map frozen; // the identities of frozen instances
    Map inputs; // the names that this run has declared
    VEC(NamedTensor) outputs;
    Value generation[GENERATION_KEY_COUNT];
    Node *logits;           // set by generation_export
    Location generation_at; // of the latest `generate` block, if there is one
    VEC(RecordedMetric) metrics;
    VEC(Explanation) explanations; // within the current metric
    int metric, metrics_begun;     // `metric` counts from 1 while one is evaluated, and is 0 otherwise
    Setting settings[SETTING_COUNT];
    int settings_blocks;
    VEC(LossTarget) loss_targets;
    int scan_depth; // how many steps of `scan` are being recorded
    Map looped;     // from the id of an ARGUMENT to the tensor that a `scan` takes its values from
    Location loss_at;
    Node *loss;
};

// Reports an error at the place that the run has reached, and abandons the run.
_Noreturn void eval_fail(Evaluator *ev, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Abandons the run, after an error that has been reported.
_Noreturn void eval_abandon(Evaluator *ev);

// Moves the run to `at`, unless that is in the library. Gives the place that it was at.
Location eval_move(Evaluator *ev, Location at);

// Counts work, and fails once the run has passed a limit.
void eval_spend(Evaluator *ev, int64_t steps);

// For a rehearsal: forgets the calls that an error abandoned, and all work so far, so that the limits hold anew.
void eval_start_afresh(Evaluator *ev);

// Bracket the evaluation of any piece of syntax.
Location eval_enter(Evaluator *ev, const Syntax *syntax);
void eval_leave(Evaluator *ev, Location previous);

// Bracket a loop, or with a `callee` a call.
void eval_push(Evaluator *ev, Frame *frame, const Syntax *callee);
void eval_pop(Evaluator *ev);

const char *eval_intern(Evaluator *ev, const char *name);

// expression.c
Value eval_expression(Evaluator *ev, Scope *scope, const Syntax *expression);
Value eval_untraced(Evaluator *ev, Scope *scope, const Syntax *expression);
// The value, labelled with its name if the expression is one, and otherwise with `label`.
Argument eval_argument(Evaluator *ev, Scope *scope, const Syntax *expression, const char *label);
// The same for what is called, or has a member taken.
Argument eval_subject(Evaluator *ev, Scope *scope, const Syntax *expression);
bool eval_condition(Evaluator *ev, Scope *scope, const Syntax *expression);
// The same, for an expression that has been worked out.
bool eval_truth(Evaluator *ev, const Syntax *expression, Argument condition);
// The list that a loop runs over.
const List *eval_loop_items(Evaluator *ev, Scope *scope, const Syntax *expression);

// subscript.c
Value eval_subscript(Evaluator *ev, Scope *scope, const Syntax *index);

// set_item.c: what `name[subscripts] = value` binds the name to.
Value eval_changed_copy(Evaluator *ev, Scope *scope, const Syntax *assignment);

// call.c
Value eval_call(Evaluator *ev, Scope *scope, const Syntax *call);
Value eval_apply(Evaluator *ev, Value callee, const Value *arguments, int count);
Value eval_apply_library(Evaluator *ev, const char *name, const Value *arguments, int count);
// Another instance from the same call, whose weights have the same first values, as Python's deepcopy gives.
Value eval_copy_instance(Evaluator *ev, const Instance *original);

// statement.c
// Runs a block. Gives true if it returned, with the value in `result`, which is NULL where `return` is not allowed.
bool eval_block(Evaluator *ev, Scope *scope, const Syntax *block, Value *result);
// Binds a name, and lends it to the value if that has none yet.
void eval_bind(Evaluator *ev, Scope *scope, const char *name, Value value);
// Binds a loop's target: one name, or a name for each item of a list.
void eval_bind_loop_target(Evaluator *ev, Scope *scope, const Syntax *target, Value value);

// declaration.c: `const`, `flag`, `size`, `input`, `output`, `param`, `buffer` and `:=`.
void eval_declaration(Evaluator *ev, Scope *scope, const Syntax *statement);
// The number of the model's input, which is added unless the other run has declared it.
int eval_number_input(Evaluator *ev, const Declaration *input, const DlcReader *reader);
void eval_require_top_level(Evaluator *ev, const Scope *scope, const char *what);
