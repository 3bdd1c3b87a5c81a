// Reads a module's structure: variables, scopes, kernels and functions.
#include "common/macros.h"
#include "tests/gpusim/ptx/lanes.h"
#include "tests/gpusim/ptx/reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static Symbol *define(Reader *reader, Scope *scope, const char *name, Symbol symbol) {
    Symbol *copy = arena_copy(reader->arena, &symbol, sizeof symbol);
    *map_slot(reader->arena, &scope->symbols, name, strlen(name)) = copy;
    return copy;
}

// Reads `.align 4 .b8 name[16]`.
static Declaration read_declaration(Reader *reader, Space space) {
    Declaration declared = {.space = space};
    while (reader->next->text[0] == '.') {
        if (accept_token(reader, ".ptr")) { // what follows describes the pointee
            while (reader->next->text[0] == '.' || next_is_number(reader))
                take_token(reader);
        } else if (accept_token(reader, ".align")) {
            declared.alignment = (uint32_t)take_number(reader);
        } else {
            declared.element_bytes = type_bytes(take_token(reader) + 1);
        }
    }
    if (!declared.element_bytes)
        reader_fail(reader, "expected a type");
    declared.alignment = MAX(declared.alignment, declared.element_bytes);
    declared.name = take_token(reader);
    declared.bytes = declared.element_bytes;
    while (accept_token(reader, "[")) {
        declared.bytes *= next_is(reader, "]") ? 0 : take_number(reader);
        expect_token(reader, "]");
    }
    return declared;
}

// A call's arguments lie among the thread's local bytes.
static uint32_t *bytes_of_space(Kernel *kernel, Space space) {
    if (space == SPACE_PARAM)
        return &kernel->parameter_bytes;
    return space == SPACE_SHARED ? &kernel->shared_bytes : &kernel->local_bytes;
}

// A variable's address is aligned as it was declared, and no better.
static Symbol add_variable(Reader *reader, const Declaration *declared) {
    Kernel *kernel = reader->kernel;
    uint64_t number = (uint64_t)kernel->variables.count, half_window = 1U << (WINDOW_BITS - 1);
    if (number == MAX_VARIABLES || declared->bytes + declared->alignment > half_window)
        reader_fail(reader, "too many variables, or too large a one");
    Variable variable = {
        .name = arena_format(reader->module_arena, "%s", declared->name),
        .space = declared->space,
        .address = ((number + 1) << WINDOW_BITS) + half_window + declared->alignment,
        .bytes = (uint32_t)declared->bytes,
        .dynamic = declared->bytes == 0,
    };
    uint32_t *total = bytes_of_space(kernel, declared->space);
    variable.offset = ROUND_UP(*total, declared->alignment);
    *total = variable.offset + variable.bytes;
    vec_push(reader->module_arena, &kernel->variables, variable);
    return (Symbol){.kind = SYMBOL_VARIABLE, .value = number};
}

// A kernel has one instance of a shared variable, however often the function that declares it is inlined.
static const Symbol *shared_instance(Reader *reader, const Declaration *declared) {
    const char *key = declared->bytes ? declared->name : "[]";
    void **instance = map_slot(reader->arena, &reader->shared_variables, key, strlen(key));
    if (!*instance) {
        Symbol symbol = add_variable(reader, declared);
        *instance = arena_copy(reader->arena, &symbol, sizeof symbol);
    }
    return *instance;
}

const Symbol *find_symbol(Reader *reader, const char *name) {
    size_t length = strlen(name), stem = length;
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    for (Scope *scope = reader->scope; scope; scope = scope->outer) {
        const Symbol *symbol = map_get(&scope->symbols, name, length);
        if (symbol)
            return symbol->kind == SYMBOL_SHARED && reader->kernel ? shared_instance(reader, &symbol->shared) : symbol;
        const Symbol *family = stem < length ? map_get(&scope->symbols, name, stem) : NULL;
        if (family && family->kind == SYMBOL_REGISTERS && strtoull(name + stem, NULL, 10) < family->value)
            return define(reader, scope, name,
                          (Symbol){.value = new_register(reader, family->wide), .wide = family->wide});
    }
    return NULL;
}

// ---- Bodies ----

static void read_registers(Reader *reader) {
    uint32_t bytes = type_bytes(take_token(reader) + 1);
    if (!bytes)
        reader_fail(reader, "unknown type of register");
    do {
        const char *name = take_token(reader);
        Symbol symbol = {.wide = bytes == 8};
        if (accept_token(reader, "<")) {
            symbol.kind = SYMBOL_REGISTERS;
            symbol.value = take_number(reader);
            expect_token(reader, ">");
        } else {
            symbol.value = new_register(reader, symbol.wide);
        }
        define(reader, reader->scope, name, symbol);
    } while (accept_token(reader, ","));
}

static void read_variable(Reader *reader, Space space) {
    Declaration declared = read_declaration(reader, space);
    define(reader, reader->scope, declared.name,
           space == SPACE_SHARED ? (Symbol){.kind = SYMBOL_SHARED, .shared = declared}
                                 : add_variable(reader, &declared));
}

static void skip_to(Reader *reader, const char *text) {
    while (!next_is(reader, text))
        take_token(reader);
}

static void read_label(Reader *reader) {
    Label *label = find_label(reader, take_token(reader));
    expect_token(reader, ":");
    label->place = reader->kernel->code.count;
    if (accept_token(reader, ".branchtargets")) {
        label->targets = reader->next;
        skip_to(reader, ";");
        reader->next++;
    }
}

static void read_statement(Reader *reader) {
    if (accept_token(reader, ".reg"))
        read_registers(reader);
    else if (accept_token(reader, ".local"))
        read_variable(reader, SPACE_LOCAL);
    else if (accept_token(reader, ".shared"))
        read_variable(reader, SPACE_SHARED);
    else if (accept_token(reader, ".param"))
        read_variable(reader, SPACE_ARGUMENT);
    else if (accept_token(reader, ".pragma"))
        skip_to(reader, ";");
    else
        decode_instruction(reader);
    expect_token(reader, ";");
}

static void read_block(Reader *reader) {
    Scope scope = {.outer = reader->scope};
    reader->scope = &scope;
    expect_token(reader, "{");
    while (!accept_token(reader, "}")) {
        if (next_is(reader, "{"))
            read_block(reader);
        else if (!next_is(reader, "") && reader->next[1].text[0] == ':')
            read_label(reader);
        else
            read_statement(reader);
    }
    reader->scope = scope.outer;
}

// The label "" is the body's end, where `ret` goes.
static void read_body(Reader *reader, const Symbol *function) {
    Body body = {.function = function, .caller = reader->body};
    reader->body = &body;
    read_block(reader);
    find_label(reader, "")->place = reader->kernel->code.count;
    FOR_EACH (label, body.labels) {
        if ((*label)->place < 0)
            reader_fail(reader, arena_format(reader->arena, "the label %s is not defined", (*label)->name));
        FOR_EACH (branch, (*label)->branches)
            reader->kernel->code.items[*branch].offset = (*label)->place;
    }
    reader->body = body.caller;
}

// Gives the callee's names for the caller's variables, from two parenthesised lists.
static void bind_arguments(Reader *reader, Scope *callee, const Token *formal, const Token *actual) {
    if (!formal || !actual)
        return;
    Reader formals = *reader, actuals = *reader;
    formals.next = formal;
    actuals.next = actual;
    while (accept_token(&formals, ".param")) {
        const Symbol *argument = find_symbol(reader, take_token(&actuals));
        if (!argument)
            reader_fail(&actuals, "the arguments do not match the function");
        define(reader, callee, read_declaration(&formals, SPACE_ARGUMENT).name, *argument);
        accept_token(&formals, ",");
        accept_token(&actuals, ",");
    }
}

// Steps over a parenthesised list, if there is one, and gives its first token.
static const Token *skip_list(Reader *reader) {
    if (!accept_token(reader, "("))
        return NULL;
    const Token *first = reader->next;
    skip_to(reader, ")");
    reader->next++;
    return first;
}

void inline_call(Reader *reader) {
    const Token *results = skip_list(reader);
    accept_token(reader, ",");
    const Symbol *function = find_symbol(reader, reader->next->text);
    if (!function || !function->body || reader->pattern.guard)
        reader_fail(reader, "only unguarded calls to the module's own functions are simulated");
    for (const Body *body = reader->body; body; body = body->caller)
        if (body->function == function)
            reader_fail(reader, "recursion is not simulated");
    reader->next++;
    accept_token(reader, ",");
    Scope *caller = reader->scope, callee = {.outer = reader->module_scope};
    bind_arguments(reader, &callee, function->results, results);
    bind_arguments(reader, &callee, function->parameters, skip_list(reader));
    const Token *resume = reader->next;
    reader->scope = &callee;
    reader->next = function->body;
    read_body(reader, function);
    reader->scope = caller;
    reader->next = resume;
}

// ---- Kernels ----

static uint32_t read_sizes(Reader *reader, uint32_t sizes[3]) {
    for (int axis = 0; axis < 3; axis++)
        sizes[axis] = axis == 0 || accept_token(reader, ",") ? (uint32_t)take_number(reader) : 1;
    return sizes[0] * sizes[1] * sizes[2];
}

static void read_kernel_heading(Reader *reader) {
    Kernel *kernel = reader->kernel;
    expect_token(reader, "(");
    while (accept_token(reader, ".param")) {
        read_variable(reader, SPACE_PARAM);
        kernel->parameter_count++;
        accept_token(reader, ",");
    }
    expect_token(reader, ")");
    while (!next_is(reader, "{")) {
        uint32_t sizes[3];
        if (accept_token(reader, ".maxntid"))
            kernel->max_threads = read_sizes(reader, sizes);
        else if (accept_token(reader, ".reqntid"))
            kernel->max_threads = read_sizes(reader, kernel->required_block);
        else if (accept_token(reader, ".minnctapersm") || accept_token(reader, ".maxnreg"))
            take_number(reader);
        else
            reader_fail(reader, "unknown directive");
    }
}

static void read_kernel(const Reader *outer, Module *module, const Token *start) {
    Scope scope = {.outer = outer->module_scope};
    Reader reader = *outer;
    reader.arena = arena_create();
    reader.next = start;
    reader.scope = &scope;
    Kernel *kernel = reader.kernel = NEW(reader.module_arena, Kernel);
    kernel->name = arena_format(reader.module_arena, "%s", take_token(&reader));
    kernel->register_bytes = SPECIAL_COUNT * NARROW_BYTES;
    reader.carry = new_register(&reader, false);
    read_kernel_heading(&reader);
    read_body(&reader, NULL);
    emit(&reader, (Instruction){.action = DO_EXIT});
    kernel->code.items =
        arena_copy(reader.module_arena, kernel->code.items, (size_t)kernel->code.count * sizeof(Instruction));
    *map_slot(reader.module_arena, &module->kernels, kernel->name, strlen(kernel->name)) = kernel;
    arena_destroy(reader.arena);
}

// ---- Modules ----

// Steps past a function's or a section's braces, or a prototype's semicolon. Gives the opening brace, or NULL.
static const Token *skip_body(Reader *reader) {
    while (!next_is(reader, "{"))
        if (take_token(reader)[0] == ';')
            return NULL;
    const Token *body = reader->next;
    int depth = 0;
    do {
        char mark = take_token(reader)[0];
        depth += (mark == '{') - (mark == '}');
    } while (depth);
    return body;
}

static void read_function(Reader *reader) {
    Symbol function = {.kind = SYMBOL_FUNCTION, .results = skip_list(reader)};
    const char *name = take_token(reader);
    function.parameters = skip_list(reader);
    function.body = skip_body(reader);
    if (function.body)
        define(reader, reader->scope, name, function);
}

static uint64_t read_initial_value(Reader *reader) {
    if (next_is_number(reader))
        return take_number(reader);
    bool generic = accept_token(reader, "generic") && accept_token(reader, "(");
    const Symbol *symbol = find_symbol(reader, reader->next->text);
    if (!symbol || symbol->kind != SYMBOL_GLOBAL)
        reader_fail(reader, "expected a number or a global variable");
    reader->next++;
    if (generic)
        expect_token(reader, ")");
    return symbol->value + (accept_token(reader, "+") ? take_number(reader) : 0);
}

static void read_global(Reader *reader, Module *module) {
    Declaration declared = read_declaration(reader, SPACE_GLOBAL);
    Allocation *global = sim_allocate(declared.bytes, declared.name);

    vec_push(reader->module_arena, &module->globals, global);
    define(reader, reader->scope, declared.name, (Symbol){.kind = SYMBOL_GLOBAL, .value = global->address});
    memset(global->written, 1, global->bytes);
    if (accept_token(reader, "=")) {
        bool list = accept_token(reader, "{");
        uint64_t offset = 0;
        do {
            uint64_t value = read_initial_value(reader);
            if (offset >= global->bytes)
                reader_fail(reader, "too many initial values");
            memcpy(global->data + offset, &value, declared.element_bytes);
            offset += declared.element_bytes;
        } while (list && accept_token(reader, ","));
        if (list)
            expect_token(reader, "}");
    }
    expect_token(reader, ";");
}

static void read_module_heading(Reader *reader, Module *module) {
    expect_token(reader, ".version");
    char *minor;
    module->version = 10 * (int)strtol(take_token(reader), &minor, 10);
    module->version += *minor ? (int)strtol(minor + 1, NULL, 10) : 0;
    expect_token(reader, ".target");
    if (strncmp(reader->next->text, "sm_", 3) != 0)
        reader_fail(reader, "expected an architecture");
    reader->target = module->target = (int)strtol(take_token(reader) + 3, NULL, 10);
    expect_token(reader, ".address_size");
    expect_token(reader, "64");
}

// Kernels are decoded last, since the functions that they call may follow them.
static void read_module(Reader *reader, Module *module) {
    VEC(const Token *) kernels = {0};
    read_module_heading(reader, module);
    while (!next_is(reader, "")) {
        if (accept_token(reader, ".entry")) {
            vec_push(reader->arena, &kernels, reader->next);
            skip_body(reader);
        } else if (accept_token(reader, ".func")) {
            read_function(reader);
        } else if (accept_token(reader, ".global") || accept_token(reader, ".const")) {
            read_global(reader, module);
        } else if (accept_token(reader, ".shared")) {
            read_variable(reader, SPACE_SHARED);
            expect_token(reader, ";");
        } else if (accept_token(reader, ".section")) {
            skip_body(reader);
        } else if (!accept_token(reader, ".visible") && !accept_token(reader, ".extern") &&
                   !accept_token(reader, ".weak")) {
            reader_fail(reader, "unknown directive");
        }
    }
    FOR_EACH (start, kernels)
        read_kernel(reader, module, *start);
}

Module *ptx_load(Arena *arena, const char *text) {
    Module *module = NEW(arena, Module);
    Scope scope = {0};
    Reader reader = {.module_arena = arena, .arena = arena_create(), .scope = &scope, .module_scope = &scope};
    reader.next = scan(reader.arena, text);
    lanes_index(reader.arena, &reader.operations);
    read_module(&reader, module);
    arena_destroy(reader.arena);
    return module;
}
