#include "frontend/syntax/syntax.h"

#include <inttypes.h>

const char *names_intern(Names *names, const char *text, size_t length) {
    const char *known = names->earlier ? map_get(&names->earlier->copies, text, length) : NULL;
    if (known)
        return known;
    void **copy = map_slot(names->arena, &names->copies, text, length);
    if (!*copy)
        *copy = arena_string(names->arena, text, length);
    return *copy;
}

const char *operator_spelling(Operator op) {
    static const char *const spellings[] = {
        [OPERATOR_ADD] = "+",        [OPERATOR_SUBTRACT] = "-",       [OPERATOR_MULTIPLY] = "*",
        [OPERATOR_DIVIDE] = "/",     [OPERATOR_FLOOR_DIVIDE] = "//",  [OPERATOR_MODULO] = "%",
        [OPERATOR_POWER] = "**",     [OPERATOR_MATMUL] = "@",         [OPERATOR_EQUAL] = "==",
        [OPERATOR_NOT_EQUAL] = "!=", [OPERATOR_LESS] = "<",           [OPERATOR_LESS_EQUAL] = "<=",
        [OPERATOR_GREATER] = ">",    [OPERATOR_GREATER_EQUAL] = ">=", [OPERATOR_BOTH] = "&",
        [OPERATOR_EITHER] = "|",     [OPERATOR_AND] = "and",          [OPERATOR_OR] = "or",
        [OPERATOR_NOT] = "not",      [OPERATOR_NEGATE] = "-",         [OPERATOR_INVERT] = "~",
    };
    return spellings[op];
}

bool operator_compares(Operator op) {
    return op >= OPERATOR_EQUAL && op <= OPERATOR_GREATER_EQUAL;
}

bool syntax_is_compound(const Syntax *assignment) {
    const Syntax *value = assignment->children.items[1];
    return value->kind == SYNTAX_BINARY && value->children.items[0] == assignment->children.items[0];
}

static const char *kind_name(SyntaxKind kind) {
    static const char *const names[] = {
        [SYNTAX_NONE] = "none",         [SYNTAX_BOOL] = "bool",     [SYNTAX_INT] = "int",
        [SYNTAX_FLOAT] = "float",       [SYNTAX_STRING] = "string", [SYNTAX_NAME] = "name",
        [SYNTAX_LIST] = "list",         [SYNTAX_CLAUSE] = "clause", [SYNTAX_COMPREHENSION] = "comprehension",
        [SYNTAX_CHOICE] = "choice",     [SYNTAX_UNARY] = "unary",   [SYNTAX_BINARY] = "binary",
        [SYNTAX_MEMBER] = "member",     [SYNTAX_INDEX] = "index",   [SYNTAX_SLICE] = "slice",
        [SYNTAX_ELLIPSIS] = "ellipsis", [SYNTAX_CALL] = "call",     [SYNTAX_KEYWORD] = "keyword",
        [SYNTAX_BLOCK] = "block",       [SYNTAX_IMPORT] = "import", [SYNTAX_CONST] = "const",
        [SYNTAX_FLAG] = "flag",         [SYNTAX_OUTPUT] = "output", [SYNTAX_METRIC] = "metric",
        [SYNTAX_INPUT] = "input",       [SYNTAX_PARAM] = "param",   [SYNTAX_BUFFER] = "buffer",
        [SYNTAX_TYPE] = "type",         [SYNTAX_SIZE] = "size",     [SYNTAX_ASSIGN] = "assign",
        [SYNTAX_UPDATE] = "update",     [SYNTAX_FUNCTION] = "fn",   [SYNTAX_LAYER] = "layer",
        [SYNTAX_RETURN] = "return",     [SYNTAX_FOR] = "for",       [SYNTAX_IF] = "if",
        [SYNTAX_ASSERT] = "assert",     [SYNTAX_ON] = "on",         [SYNTAX_TRAIN] = "train",
        [SYNTAX_GENERATE] = "generate", [SYNTAX_REST] = "rest",     [SYNTAX_SET_ITEM] = "set_item",
    };
    return names[kind];
}

static void print_detail(Text *out, const Syntax *node) {
    switch (node->kind) {
    case SYNTAX_BOOL: text_printf(out, " %s", node->integer ? "true" : "false"); break;
    case SYNTAX_INT: text_printf(out, " %" PRId64, node->integer); break;
    case SYNTAX_FLOAT: text_printf(out, " %.15g", node->real); break;
    case SYNTAX_STRING:
    case SYNTAX_IMPORT: text_printf(out, " \"%s\"", node->text); break;
    case SYNTAX_UNARY:
    case SYNTAX_BINARY: text_printf(out, " %s", operator_spelling(node->op)); break;
    default:
        if (node->text)
            text_printf(out, " %s", node->text);
    }
}

static void print_node(Text *out, const Syntax *node, int depth) {
    if (!node) {
        text_printf(out, "%10s%*s-\n", "", 2 * depth, "");
        return;
    }
    text_printf(out, "%4d:%-4d %*s%s", node->at.line, node->at.column, 2 * depth, "", kind_name(node->kind));
    print_detail(out, node);
    text_printf(out, "\n");
    FOR_EACH (child, node->children)
        print_node(out, *child, depth + 1);
}

void syntax_print(Text *out, const Syntax *tree) {
    FOR_EACH (statement, tree->children)
        print_node(out, *statement, 0);
}
