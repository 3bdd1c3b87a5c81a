// The syntax tree of a model file.
#pragma once

#include "support/diagnostic.h"
#include "support/map.h"
#include "support/text.h"
#include "support/vec.h"

#include <stdbool.h>

enum { MAX_SYNTAX_DEPTH = 1000, MAX_BRACKET_DEPTH = 200 };

// Each comment gives the fields and the children that the kind uses. A child in brackets may be NULL.
typedef enum {
    SYNTAX_NONE,
    SYNTAX_BOOL,          // integer
    SYNTAX_INT,           // integer
    SYNTAX_FLOAT,         // real
    SYNTAX_STRING,        // text
    SYNTAX_NAME,          // text
    SYNTAX_LIST,          // items...
    SYNTAX_COMPREHENSION, // item, CLAUSE...
    SYNTAX_CLAUSE,        // target, list, [condition]
    SYNTAX_CHOICE,        // if true, condition, if false
    SYNTAX_UNARY,         // op; operand
    SYNTAX_BINARY,        // op; left, right
    SYNTAX_MEMBER,        // text; object
    SYNTAX_INDEX,         // object, subscripts...
    SYNTAX_SLICE,         // [start], [stop], [stride]
    SYNTAX_ELLIPSIS,
    SYNTAX_CALL,    // callee, arguments...
    SYNTAX_KEYWORD, // text; value. Also a parameter, whose value is its [default].
    SYNTAX_REST,    // text; an empty LIST, its default. The parameter `*name`.

    SYNTAX_BLOCK,    // statements...
    SYNTAX_IMPORT,   // text; after `as`, NAME and KEYWORD...
    SYNTAX_CONST,    // text; value
    SYNTAX_FLAG,     // text; value
    SYNTAX_OUTPUT,   // text; value
    SYNTAX_METRIC,   // text; value
    SYNTAX_INPUT,    // text; TYPE, [reader]
    SYNTAX_PARAM,    // text; TYPE, first value
    SYNTAX_BUFFER,   // text; TYPE, first value
    SYNTAX_TYPE,     // text; sizes...
    SYNTAX_SIZE,     // text; bound, [NAME]
    SYNTAX_ASSIGN,   // target, value. A target is a NAME or a LIST of them.
    SYNTAX_SET_ITEM, // INDEX, value
    SYNTAX_UPDATE,   // text; value
    SYNTAX_FUNCTION, // text; LIST of KEYWORD and REST, BLOCK
    SYNTAX_LAYER,    // likewise
    SYNTAX_RETURN,   // [value]
    SYNTAX_FOR,      // target, list, BLOCK
    SYNTAX_IF,       // condition, BLOCK, [BLOCK or IF]
    SYNTAX_ASSERT,   // condition, parts of the message...
    SYNTAX_ON,       // text; BLOCK
    SYNTAX_TRAIN,    // BLOCK
    SYNTAX_GENERATE, // BLOCK
} SyntaxKind;

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_MATMUL,
    OPERATOR_EQUAL, // the comparisons lie together
    OPERATOR_NOT_EQUAL,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_BOTH,
    OPERATOR_EITHER,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_NOT,
    OPERATOR_NEGATE,
    OPERATOR_INVERT,
} Operator;

typedef struct Syntax Syntax;
struct Syntax {
    SyntaxKind kind;
    Operator op;
    Location at;      // without a file in the library, whose errors point at the user's call
    const char *text; // interned
    int64_t integer;
    double real;
    int depth;
    VEC(Syntax *) children;
};

// Keeps one copy of each name, so that names compare as pointers.
typedef struct Names {
    Arena *arena;
    Map copies;
    const struct Names *earlier; // whose copies these go on from, or NULL
} Names;

const char *names_intern(Names *names, const char *text, size_t length);

typedef enum {
    PARSE_PROGRAM,
    PARSE_LIBRARY,
    PARSE_EXPRESSION, // reports nothing
} ParseMode;

// The tree of the file's first `size` bytes, in the arena of `names`. NULL after reporting an error.
const Syntax *syntax_parse(Names *names, const SourceFile *file, size_t size, ParseMode mode);

const char *operator_spelling(Operator op);
bool operator_compares(Operator op);

// Whether an ASSIGN or a SET_ITEM is written `a += b`. That is parsed as `a = a + b`, with one node for both `a`s.
bool syntax_is_compound(const Syntax *assignment);

// A line for each node, indented by its depth.
void syntax_print(Text *out, const Syntax *tree);
