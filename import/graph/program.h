// A foreign graph, translated: expressions of the language, each in the call of a module that made it.
//
//   translate.c   applies a rule to each operation, while tracer.c records what the rule does as terms
//   calls.c       settles which calls stay, and what goes into and out of each
//   body.c        writes one call as a function, and layers.c the modules as layers
//   source.c      writes the file around them
#pragma once

#include "frontend/evaluator/value.h"
#include "import/graph/foreign.h"

#include <string.h>

typedef struct Term Term;
typedef struct Module Module;
typedef struct Call Call;
typedef VEC(Term *) Terms;

// How tightly an expression binds, from the loosest.
typedef enum {
    BINDS_ANY,
    BINDS_COMPARISON,
    BINDS_EITHER,
    BINDS_BOTH,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_SIGN,
    BINDS_POWER,
    BINDS_ATOM,
} Precedence;

// A weight, a buffer or a named constant.
typedef struct {
    Module *owner;
    const char *name; // within its owner
    const Stored *stored;
    const char *definition; // of a constant that the program spells out. NULL for one in the file of weights.
    Term *term;
    bool is_kept;        // the program declares it
    const char *binding; // the name that it is bound to
} Member;

struct Module {
    Module *parent;
    const char *name, *path, *class_name;
    VEC(Module *) children;
    VEC(Member *) members;
    Term *constructor; // if one of the library's layers is all of it
    Term *term;        // which then stands for that instance
    VEC(Call *) calls; // those that stay
    bool has_state;    // it or a module within it declares a weight
    bool is_kept;
    const char *binding;
    struct Layer *layer; // what layers.c has made of it
};

struct Call {
    Call *caller; // NULL for the model itself
    Module *module;
    const char *key;
    int depth;
    int term_count; // in it, and in the calls within it
    Term *last;     // likewise
    Terms parameters, results;
    const char **parameter_names;
    VEC(struct Step *) steps;
    Terms updates;
    const char *method; // the name of the function that it became
};

typedef enum {
    // These four are spelled out wherever they are used.
    TERM_LITERAL,  // `value` has no tensors
    TERM_LIST,     // items...
    TERM_SLICE,    // start, stop, stride
    TERM_CONSTANT, // a tensor that `text` spells

    // These have names in the program.
    TERM_INPUT,    // `text`
    TERM_MEMBER,   // `member`
    TERM_INSTANCE, // `module`

    // These are computed, in their `call`.
    TERM_FUNCTION,   // `text` of arguments...
    TERM_METHOD,     // the same, spelled as a method of the first
    TERM_APPLY,      // an instance, and its arguments...
    TERM_OPERATOR,   // `text` with one operand or two
    TERM_TRANSPOSED, // x.T
    TERM_SUBSCRIPT,  // a tensor, and a subscript for each axis; or a list, and a position
    TERM_UPDATE,     // `member` := its operand
} TermKind;

typedef struct {
    Term *term;
    const char *name;     // of the parameter that takes it, or NULL
    bool has_keyword;     // it is written with that name
    bool is_in_place;     // it would be understood without
    const char *standard; // the spelling of that parameter's default, if it is a literal
} Operand;

struct Term {
    TermKind kind;
    int number; // its place in the program's list
    const char *text;
    Precedence precedence;
    Value value; // a tensor is only a type and a shape
    VEC(Operand) operands;
    Member *member;
    Module *module;
    const Stored *stored; // the elements of a constant or a member
    Call *call;
    const Operation *origin;
    uint64_t digest; // equal for terms that compute the same outside training
    bool reads_weights, is_live;
};

typedef enum {
    ROWS_DYNAMIC,    // the file has a symbol for the batch size
    ROWS_RESTORED,   // it has the example's size, which the rules turn back into `batch`
    ROWS_ONE_BY_ONE, // each row is a whole example, and a loop runs the model on one after another
} RowsKind;

typedef struct {
    const char *name;
    int64_t bound;
    int64_t most; // that the file allows, or 0
    Dim size;
} RunTimeSize;

typedef struct {
    const char *name;
    Term *term;
    int row_axis; // where the model has its rows, or -1 if it has none
    bool is_loss;
} Port;

typedef struct {
    const char *what;         // "aten.fft_rfft.default", and why if it has a rule
    VEC(const char *) places; // the paths of modules
} Refusal;

// A function of helpers.dl, which the program gets a copy of.
typedef struct {
    const char *name, *text;
    bool is_used;
} Helper;

typedef struct {
    Arena *arena;
    const ForeignGraph *graph;
    RowsKind rows;
    int64_t example_rows; // see foreign_example_rows
    VEC(RunTimeSize) sizes;
    int64_t likely_bound; // for those that the file does not bound, going by a table of positions. Or 0.
    VEC(Port) inputs, outputs;
    Terms terms;
    Module *model;
    Call *forward;
    Call *training_forward; // NULL unless training computes something else
    Terms results, training_results;
    VEC(Helper) helpers;
    Map library_names;
    VEC(Refusal) refusals;
    bool lacks_rules; // some of those are for operations that have none
    VEC(const char *) warnings;
} Program;

// Either may be NULL, which equals nothing.
static inline bool same_text(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

static inline bool term_is_spelled_out(const Term *term) {
    return term->kind <= TERM_CONSTANT;
}

static inline bool term_is_computed(const Term *term) {
    return term->kind >= TERM_FUNCTION;
}

static inline Term *operand_of(const Term *term, int position) {
    return term->operands.items[position].term;
}

Term *term_create(Program *program, TermKind kind, const char *text, Value value);
// Works out what follows from a term's operands, once it has them all.
void term_finish(Term *term);
// Appends the operands that stand for tensors or instances, also those within lists.
void term_list_reads(Arena *arena, Term *term, Terms *reads);
bool term_is_whole_slice(const Term *term);

// The spelling of a value that has no tensors.
const char *literal_text(Arena *arena, Value value);
Precedence literal_precedence(const char *text);

// The module at a path of names joined by dots, which is added if it is new.
Module *module_at(Program *program, const char *path);
Module *module_child(Program *program, Module *parent, const char *name);
bool module_is_within(const Module *module, const Module *outer);
// Its place in a list, if its name is a number. Otherwise -1.
int module_position(const Module *module);
// Whether it is only a numbered sequence of modules, which a list stands for.
bool module_is_list(const Module *module);

// Its name in a file of weights.
const char *member_full_name(Arena *arena, const Member *member);

// Each text is given once.
void program_warn(Program *program, const char *format, ...) PRINTF_LIKE(2);
