// What the scanner (scanner.l) and the parser (parser.y) share: their state, and the actions of their rules.
#pragma once

#include "frontend/syntax/syntax.h"

typedef struct {
    Names *names;
    ParseMode mode;
    bool started, failed;
    Location next;                        // of the first byte not yet scanned
    Location brackets[MAX_BRACKET_DEPTH]; // the ( and [ that are open, inside which a line's end means nothing
    int bracket_count;
    Syntax *tree;
} Parser;

// Reports the first error only. The scanner then ends the parse.
void parser_fail(Parser *parser, Location at, const char *format, ...) __attribute__((format(printf, 3, 4)));

Syntax *parser_node(Parser *parser, SyntaxKind kind, Location at, const char *text, int count, Syntax *const *children);
// Gives `parent`.
Syntax *parser_append(Parser *parser, Syntax *parent, Syntax *child);
// Gives `parent`, with the children of `list` after its own.
Syntax *parser_extend(Parser *parser, Syntax *parent, const Syntax *list);
Syntax *parser_with_operator(Syntax *node, Operator op);

// A literal spelled as in Python.
Syntax *parser_number(Parser *parser, SyntaxKind kind, Location at, const char *spelling);

// Words such as `const` are not reserved: the grammar takes any name there, and this finds which of the kinds from
// `first` to `last` it stands for.
SyntaxKind parser_statement_kind(Parser *parser, const char *word, Location at, SyntaxKind first, SyntaxKind last);

// Reports a keyword that a call has twice, and a plain argument after a keyword.
Syntax *parser_check_keywords(Parser *parser, Syntax *list);

// Reports a name that a signature has twice, and a second `*name`.
Syntax *parser_check_parameters(Parser *parser, Syntax *list);

// `found` and `expected` are the grammar's names for tokens; `expected` is NULL if many would do.
void parser_unexpected(Parser *parser, Location at, const char *found, const char *expected);

// Runs the scanner and the parser over the bytes. Defined in scanner.l.
void parser_run(Parser *parser, const char *bytes, size_t size);

// These give the statement, having checked its words.
Syntax *parser_named_import(Parser *parser, const char *word, Location at, Syntax *statement);
Syntax *parser_size_statement(Parser *parser, const char *word, Location at, Operator comparison, Syntax *statement);
