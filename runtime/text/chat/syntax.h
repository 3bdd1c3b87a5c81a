// A template's tree.
#pragma once

#include "runtime/text/chat/template.h"

// With each one's children.
typedef enum {
    NODE_BLOCK, // the statements
    NODE_PRINT, // an expression
    NODE_IF,    // the condition, what it chooses, and perhaps the alternative. Also an expression.
    NODE_FOR,   // a list of names, the items, the condition, the body
    NODE_SET,   // a name or a member, the value
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_CONSTANT,   // none: it has a `value`
    NODE_NAME,       // none
    NODE_LIST,       // the items
    NODE_DICTIONARY, // keys and values in turn
    NODE_MEMBER,     // the object
    NODE_ITEM,       // the container, the key
    NODE_SLICE,      // the container, the start, the end, the step
    NODE_OPERATOR,   // one or two operands
    NODE_FUNCTION,   // the arguments
    NODE_METHOD,     // the object, the arguments
    NODE_FILTER,     // the operand, the arguments
    NODE_TEST,       // the operand, the arguments
} TemplateNodeKind;

typedef struct TemplateNode {
    TemplateNodeKind kind;
    int line, depth;
    Span name;    // also an operator's spelling
    Span keyword; // of an argument that has one
    json_t *value;
    struct TemplateNode *first, *last, *next; // its children, and its next sibling
    struct TemplateNode *made_before;
} TemplateNode;

struct Template {
    char *source;
    TemplateNode *root, *latest;
};

enum { MAX_TEMPLATE_DEPTH = 200 };
