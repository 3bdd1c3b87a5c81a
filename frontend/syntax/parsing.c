#include "frontend/syntax/parsing.h"

#include "common/macros.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEYWORDS = 1000 };

void parser_fail(Parser *parser, Location at, const char *format, ...) {
    if (!parser->failed && parser->mode != PARSE_EXPRESSION) {
        va_list arguments;
        va_start(arguments, format);
        vreport(SEVERITY_ERROR, at, format, arguments);
        va_end(arguments);
    }
    parser->failed = true;
}

Syntax *parser_node(Parser *parser, SyntaxKind kind, Location at, const char *text, int count,
                    Syntax *const *children) {
    Syntax *node = NEW(parser->names->arena, Syntax);
    *node = (Syntax){.kind = kind, .at = at, .text = text};
    if (parser->mode == PARSE_LIBRARY)
        node->at.file = NULL;
    for (int i = 0; i < count; i++)
        parser_append(parser, node, children[i]);
    return node;
}

Syntax *parser_append(Parser *parser, Syntax *parent, Syntax *child) {
    vec_push(parser->names->arena, &parent->children, child);
    if (child)
        parent->depth = MAX(parent->depth, child->depth + 1);
    if (parent->depth > MAX_SYNTAX_DEPTH)
        parser_fail(parser, parent->at, "this is nested more than %d levels deep", MAX_SYNTAX_DEPTH);
    return parent;
}

Syntax *parser_extend(Parser *parser, Syntax *parent, const Syntax *list) {
    FOR_EACH (child, list->children)
        parser_append(parser, parent, *child);
    return parent;
}

Syntax *parser_with_operator(Syntax *node, Operator op) {
    node->op = op;
    return node;
}

static int base_of(const char *digits) {
    if (digits[0] != '0')
        return 10;
    switch (tolower((unsigned char)digits[1])) {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
    }
}

Syntax *parser_number(Parser *parser, SyntaxKind kind, Location at, const char *spelling) {
    char *digits = arena_alloc(parser->names->arena, strlen(spelling) + 1), *end = digits;
    for (const char *c = spelling; *c; c++)
        if (*c != '_')
            *end++ = *c;
    Syntax *node = parser_node(parser, kind, at, NULL, 0, NULL);
    if (kind == SYNTAX_FLOAT) {
        node->real = strtod(digits, NULL);
        return node;
    }
    int base = base_of(digits);
    errno = 0;
    node->integer = strtoll(base == 10 ? digits : digits + 2, NULL, base);
    if (errno)
        parser_fail(parser, at, "this integer does not fit in 64 bits");
    return node;
}

SyntaxKind parser_statement_kind(Parser *parser, const char *word, Location at, SyntaxKind first, SyntaxKind last) {
    static const struct {
        const char *word, *form;
        SyntaxKind kind;
    } statements[] = {
        {"const", "const name = value", SYNTAX_CONST},
        {"flag", "flag name = value", SYNTAX_FLAG},
        {"output", "output name = value", SYNTAX_OUTPUT},
        {"metric", "metric name = value", SYNTAX_METRIC},
        {"input", "input name: f32[batch, ...]", SYNTAX_INPUT},
        {"param", "param name: f32[...] = value", SYNTAX_PARAM},
        {"buffer", "buffer name: f32[...] = value", SYNTAX_BUFFER},
        {"size", "size name <= bound", SYNTAX_SIZE},
        {"fn", "fn name(...) { ... }", SYNTAX_FUNCTION},
        {"layer", "layer Name(...) { ... }", SYNTAX_LAYER},
        {"on", "on cpu { ... }", SYNTAX_ON},
        {"train", "train { ... }", SYNTAX_TRAIN},
        {"generate", "generate { ... }", SYNTAX_GENERATE},
    };
    for (int i = 0; i < COUNT_OF(statements); i++) {
        if (strcmp(word, statements[i].word) != 0)
            continue;
        if (statements[i].kind >= first && statements[i].kind <= last)
            return statements[i].kind;
        parser_fail(parser, at, "this statement is written `%s`", statements[i].form);
    }
    parser_fail(parser, at, "`%s` does not start a statement", word);
    return first;
}

Syntax *parser_size_statement(Parser *parser, const char *word, Location at, Operator comparison, Syntax *statement) {
    parser_statement_kind(parser, word, at, SYNTAX_SIZE, SYNTAX_SIZE);
    const Syntax *option = statement->children.items[1];
    if (comparison != OPERATOR_LESS_EQUAL || (option && strcmp(option->text, "masked") != 0))
        parser_fail(parser, at, "this statement is written `size name <= bound`, or `size name <= bound, masked`");
    return statement;
}

Syntax *parser_named_import(Parser *parser, const char *word, Location at, Syntax *statement) {
    if (strcmp(word, "as") != 0)
        parser_fail(parser, at, "this statement is written `import \"file.dl\"`, or `import \"file.dl\" as name`");
    return statement;
}

// Of the items from `first` on.
static void check_names_differ(Parser *parser, const Syntax *list, int first) {
    Syntax *const *items = list->children.items;
    if (list->children.count - first > MAX_KEYWORDS)
        parser_fail(parser, list->at, "there are more than %d names here", MAX_KEYWORDS);
    for (int i = first; i < list->children.count && !parser->failed; i++)
        for (int earlier = first; earlier < i; earlier++)
            if (items[earlier]->text == items[i]->text)
                parser_fail(parser, items[i]->at, "`%s` appears twice", items[i]->text);
}

Syntax *parser_check_keywords(Parser *parser, Syntax *list) {
    Syntax **items = list->children.items;
    int plain = 0;
    while (plain < list->children.count && items[plain]->kind != SYNTAX_KEYWORD)
        plain++;
    for (int i = plain; i < list->children.count; i++)
        if (items[i]->kind != SYNTAX_KEYWORD)
            parser_fail(parser, items[i]->at, "an argument without a keyword cannot follow one with a keyword");
    check_names_differ(parser, list, plain);
    return list;
}

Syntax *parser_check_parameters(Parser *parser, Syntax *list) {
    int starred = 0;
    FOR_EACH (parameter, list->children)
        if ((*parameter)->kind == SYNTAX_REST && starred++)
            parser_fail(parser, (*parameter)->at, "only one parameter may have a `*`");
    check_names_differ(parser, list, 0);
    return list;
}

static const char *hint_for(const Parser *parser, const char *found) {
    static const char *const hints[][2] = {
        {"`else`", "it goes on the line of the `}` before it"},
        {"`while`", "it is reserved, and loops are written `for i in range(n) { ... }`"},
        {"`break`", "it is reserved, and a loop runs to its end"},
        {"`continue`", "it is reserved; put the rest of the loop under an `if`"},
        {"comparison", "comparisons do not chain; join them with `and`, or `&` for tensors"},
        {"`=`", "only a name or its subscript can be assigned, and `==` compares"},
    };
    for (int i = 0; i < COUNT_OF(hints); i++)
        if (strcmp(found, hints[i][0]) == 0)
            return hints[i][1];
    if (strcmp(found, "`,`") == 0 && parser->bracket_count)
        return "there are no tuples, and a list is written `[a, b]`";
    if (strcmp(found, "`:`") == 0 && !parser->bracket_count)
        return "blocks have braces";
    return NULL;
}

void parser_unexpected(Parser *parser, Location at, const char *found, const char *expected) {
    bool first = !parser->failed && parser->mode != PARSE_EXPRESSION;
    const char *hint = hint_for(parser, found);
    const Location *open = parser->bracket_count ? &parser->brackets[parser->bracket_count - 1] : NULL;
    if (open && strcmp(found, "end of file") == 0) {
        parser_fail(parser, *open, "this bracket is never closed");
        return;
    }
    if (expected)
        parser_fail(parser, at, "unexpected %s; expected %s", found, expected);
    else
        parser_fail(parser, at, "unexpected %s%s%s", found, hint ? ": " : "", hint ? hint : "");
    if (first && open && open->line != at.line)
        report(SEVERITY_NOTE, *open, "inside this bracket");
}

const Syntax *syntax_parse(Names *names, const SourceFile *file, size_t size, ParseMode mode) {
    Parser parser = {.names = names, .mode = mode, .next = {file, 1, 1}};
    parser_run(&parser, file->text, size);
    return parser.failed ? NULL : parser.tree;
}
