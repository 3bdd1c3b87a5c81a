// What the parts of the PTX reader share: tokens (scan.c), declarations (declare.c), operands (operands.c) and
// instructions (decode.c).
#pragma once

#include "tests/gpusim/ptx/ptx.h"

// A word, a quoted string or one mark. The last token is empty.
typedef struct {
    const char *text;
    int line;
} Token;

typedef struct {
    const char *name;
    Space space;
    uint32_t element_bytes, alignment;
    uint64_t bytes; // 0 for `[]`
} Declaration;

typedef enum {
    SYMBOL_REGISTER,
    SYMBOL_REGISTERS, // %r<count>
    SYMBOL_VARIABLE,
    SYMBOL_GLOBAL,
    SYMBOL_SHARED, // which becomes a variable of each kernel that names it
    SYMBOL_FUNCTION,
} SymbolKind;

typedef struct {
    SymbolKind kind;
    uint64_t value; // a Register, a count, a variable's number or an address
    bool wide;
    Declaration shared;
    const Token *results, *parameters, *body; // of a function. The first two may be NULL.
} Symbol;

typedef struct Scope {
    Map symbols;
    struct Scope *outer;
} Scope;

typedef struct {
    const char *name;
    const Token *targets; // of a table of branch targets
    int place;            // -1 until it is defined
    VEC(int) branches;
} Label;

// The kernel's body, or one inlined call.
typedef struct Body {
    Map labels_by_name;
    VEC(Label *) labels;
    const Symbol *function;
    struct Body *caller;
} Body;

typedef struct {
    Arena *module_arena; // outlives the reading
    Arena *arena;        // lasts for the present kernel, or for the module's reading outside one
    Map operations;
    int target; // 80 for sm_80
    const Token *next;
    Scope *scope, *module_scope;
    Body *body;
    Kernel *kernel;
    Map constants, shared_variables;
    Register carry;
    Instruction pattern; // the line and guard of the statement being decoded
} Reader;

// ---- scan.c ----

const Token *scan(Arena *arena, const char *text);
_Noreturn void reader_fail(const Reader *reader, const char *problem);
bool next_is(const Reader *reader, const char *text);
bool accept_token(Reader *reader, const char *text);
void expect_token(Reader *reader, const char *text);
const char *take_token(Reader *reader);
bool next_is_number(const Reader *reader);

// An integer, or the bits of a float.
uint64_t take_number(Reader *reader);

// The size of a type such as "u32", or 0.
uint32_t type_bytes(const char *type);

// ---- declare.c ----

// NULL if the name is not declared.
const Symbol *find_symbol(Reader *reader, const char *name);

// Reads the rest of a `call` statement, and decodes the callee in its place.
void inline_call(Reader *reader);

// ---- operands.c ----

Register new_register(Reader *reader, bool wide);
Register constant_register(Reader *reader, uint64_t value, bool wide);

// These read one operand, and convert it if the register's width is not the one asked for.
Register read_source(Reader *reader, bool wide);
void read_address(Reader *reader, Instruction *access);

// Reads the name of a register, or `_`.
Symbol read_target(Reader *reader);

// If the address is a fixed place among the kernel's parameters, reads it, and gives a register of its bytes.
bool read_parameter(Reader *reader, uint32_t bytes, Register *value);

void emit(Reader *reader, Instruction instruction);

// Emits an operation of lanes.def, into `result` or, if that is 0, a new register.
Register emit_lanes(Reader *reader, const char *name, Register result, Register a, Register b, Register c);

// Copies a value into a target that may be wider.
void emit_move(Reader *reader, Symbol target, Register value, bool wide, bool is_signed);

Label *find_label(Reader *reader, const char *name);
void emit_branch(Reader *reader, const char *label);

// ---- decode.c ----

void decode_instruction(Reader *reader);
