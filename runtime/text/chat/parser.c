// By recursive descent, straight from the characters.
#include "common/macros.h"
#include "runtime/text/characters.h"
#include "runtime/text/chat/syntax.h"

#include <setjmp.h>
#include <stdlib.h>
#include <utf8proc.h>

typedef TemplateNode Node;

typedef struct {
    Template *template;
    const char *at, *counted; // `line` is that of the second
    int line, depth, loops;
    TextBuffer string;
    Error *error;
    jmp_buf on_error;
} Parser;

static int current_line(Parser *parser) {
    for (; parser->counted < parser->at; parser->counted++)
        parser->line += *parser->counted == '\n';
    return parser->line;
}

static _Noreturn void refuse(Parser *parser, const char *what) {
    error_format(parser->error, "line %d: %s at %s", current_line(parser), what,
                 *parser->at ? describe_span(span_of(parser->at)).text : "the end");
    longjmp(parser->on_error, 1);
}

static void require(Parser *parser, bool has_memory) {
    if (!has_memory)
        refuse(parser, "out of memory");
}

static void descend(Parser *parser) {
    if (++parser->depth > MAX_TEMPLATE_DEPTH)
        refuse(parser, "it is nested too deeply");
}

static Node *add_child(Parser *parser, Node *parent, Node *child) {
    if (parent->last)
        parent->last->next = child;
    else
        parent->first = child;
    parent->last = child;
    if ((parent->depth = MAX(parent->depth, child->depth + 1)) > MAX_TEMPLATE_DEPTH)
        refuse(parser, "it is nested too deeply");
    return parent;
}

// `first` may be NULL.
static Node *make(Parser *parser, TemplateNodeKind kind, Span name, Node *first) {
    Node *node = allocate(1, sizeof *node, parser->error);
    require(parser, node != NULL);
    *node = (Node){kind, current_line(parser), .name = name, .made_before = parser->template->latest};
    parser->template->latest = node;
    return first ? add_child(parser, node, first) : node;
}

static Node *make_plain(Parser *parser, TemplateNodeKind kind, Node *first) {
    return make(parser, kind, (Span){0}, first);
}

// Takes over the value.
static Node *make_constant(Parser *parser, json_t *value) {
    Node *node = make_plain(parser, NODE_CONSTANT, NULL);
    require(parser, (node->value = value) != NULL);
    return node;
}

// ---- Words and signs. ----

static void skip_spaces(Parser *parser) {
    while (ascii_is_space(*parser->at))
        parser->at++;
}

static bool starts(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_at_tag_end(Parser *parser) {
    skip_spaces(parser);
    const char *at = parser->at + (*parser->at == '-' || *parser->at == '+');
    return starts(at, "%}") || starts(at, "}}");
}

static Span peek_name(Parser *parser) {
    skip_spaces(parser);
    const char *end = parser->at;
    while (ascii_is_letter(*end) || *end == '_' || (end > parser->at && ascii_is_digit(*end)))
        end++;
    return span_between(parser->at, end);
}

static Span expect_name(Parser *parser) {
    Span name = peek_name(parser);
    if (name.length == 0)
        refuse(parser, "a name is expected");
    parser->at += name.length;
    return name;
}

// A sign, or a whole word.
static bool take(Parser *parser, const char *wanted) {
    bool found = ascii_is_letter(*wanted) ? span_is(peek_name(parser), wanted)
                                          : (!is_at_tag_end(parser) || *wanted == '}') && starts(parser->at, wanted);
    parser->at += found ? strlen(wanted) : 0;
    return found;
}

static void expect(Parser *parser, const char *wanted) {
    if (!take(parser, wanted))
        refuse(parser, "this is not supported");
}

// ---- Expressions. ----

static Node *parse_expression(Parser *parser);

static size_t count_escape_digits(char letter) {
    switch (letter) {
    case 'x': return 2;
    case 'u': return 4;
    case 'U': return 8;
    default: return 0;
    }
}

static void parse_escape(Parser *parser) {
    static const char letters[] = "\\'\"nrtbfva", meanings[] = "\\'\"\n\r\t\b\f\v\a";
    char letter = parser->at[1], hex[9] = "";
    const char *found = letter ? strchr(letters, letter) : NULL;
    size_t digits = count_escape_digits(letter);
    long code = -1;
    if (found)
        code = (unsigned char)meanings[found - letters];
    else if (digits && strspn(parser->at + 2, "0123456789abcdefABCDEF") >= digits)
        code = strtol(memcpy(hex, parser->at + 2, digits), NULL, 16);
    if (code > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code))
        refuse(parser, "this escape is not supported");
    uint8_t bytes[MAX_CHARACTER_BYTES];
    Span character = {(const char *)bytes, utf8proc_encode_char((int32_t)code, bytes)};
    require(parser, buffer_add(&parser->string, character, parser->error));
    parser->at += 2 + digits;
}

// Neighbouring strings are joined.
static Node *parse_strings(Parser *parser) {
    for (parser->string.length = 0; *parser->at == '"' || *parser->at == '\''; parser->at++, skip_spaces(parser))
        for (char quote = *parser->at++; *parser->at != quote;) {
            if (!*parser->at)
                refuse(parser, "a string is not closed");
            if (*parser->at == '\\')
                parse_escape(parser);
            else
                require(parser, buffer_add(&parser->string, (Span){parser->at++, 1}, parser->error));
        }
    return make_constant(parser, json_stringn(buffer_span(&parser->string).text, parser->string.length));
}

static Node *parse_number(Parser *parser) {
    size_t digits = strspn(parser->at, "0123456789");
    if (digits > 9 || parser->at[digits] == '.' || parser->at[digits] == '_' || ascii_is_letter(parser->at[digits]))
        refuse(parser, "only whole numbers of up to 9 digits are supported");
    parser->at += digits;
    return make_constant(parser, json_integer(strtol(parser->at - digits, NULL, 10)));
}

static Span take_keyword(Parser *parser) {
    Span name = peek_name(parser);
    const char *after = span_end(name) + strspn(span_end(name), " \n");
    if (name.length == 0 || *after != '=' || after[1] == '=')
        return (Span){0};
    parser->at = after + 1;
    return name;
}

// The opening bracket has been taken.
static Node *parse_items(Parser *parser, Node *parent, const char *closer) {
    while (!take(parser, closer)) {
        Span keyword = *closer == ')' ? take_keyword(parser) : (Span){0};
        add_child(parser, parent, parse_expression(parser))->last->keyword = keyword;
        if (parent->kind == NODE_DICTIONARY) {
            expect(parser, ":");
            add_child(parser, parent, parse_expression(parser));
        }
        if (!take(parser, ",")) {
            expect(parser, closer);
            break;
        }
    }
    return parent;
}

static Node *parse_primary(Parser *parser) {
    skip_spaces(parser);
    if (*parser->at == '"' || *parser->at == '\'')
        return parse_strings(parser);
    if (ascii_is_digit(*parser->at))
        return parse_number(parser);
    if (take(parser, "["))
        return parse_items(parser, make_plain(parser, NODE_LIST, NULL), "]");
    if (take(parser, "{"))
        return parse_items(parser, make_plain(parser, NODE_DICTIONARY, NULL), "}");
    if (take(parser, "(")) {
        Node *inner = parse_expression(parser);
        if (take(parser, ","))
            return parse_items(parser, make_plain(parser, NODE_LIST, inner), ")");
        expect(parser, ")");
        return inner;
    }
    if (take(parser, "true") || take(parser, "True"))
        return make_constant(parser, json_true());
    if (take(parser, "false") || take(parser, "False"))
        return make_constant(parser, json_false());
    if (take(parser, "none") || take(parser, "None"))
        return make_constant(parser, json_null());
    Span name = expect_name(parser);
    return take(parser, "(") ? parse_items(parser, make(parser, NODE_FUNCTION, name, NULL), ")")
                             : make(parser, NODE_NAME, name, NULL);
}

static Node *parse_bound(Parser *parser) {
    skip_spaces(parser);
    return *parser->at == ':' || *parser->at == ']' ? make_constant(parser, json_null()) : parse_expression(parser);
}

static Node *parse_subscript(Parser *parser, Node *container) {
    Node *node = add_child(parser, make_plain(parser, NODE_ITEM, container), parse_bound(parser));
    if (take(parser, ":")) {
        node->kind = NODE_SLICE;
        add_child(parser, node, parse_bound(parser));
        add_child(parser, node, take(parser, ":") ? parse_bound(parser) : make_constant(parser, json_null()));
    }
    expect(parser, "]");
    return node;
}

static Node *parse_postfixes(Parser *parser, Node *node) {
    for (;;) {
        if (take(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (take(parser, ".")) {
            Span name = expect_name(parser);
            node = take(parser, "(") ? parse_items(parser, make(parser, NODE_METHOD, name, node), ")")
                                     : make(parser, NODE_MEMBER, name, node);
        } else {
            return node;
        }
    }
}

// One argument needs no brackets, as in `x is equalto 1`.
static Node *parse_test(Parser *parser, Node *operand) {
    bool is_negated = take(parser, "not");
    Node *test = make(parser, NODE_TEST, expect_name(parser), operand);
    Span next = peek_name(parser);
    bool has_argument = next.length > 0 ? !span_is(next, "else") && !span_is(next, "or") && !span_is(next, "and")
                                        : *parser->at && strchr("'\"[{0123456789", *parser->at);
    if (take(parser, "("))
        parse_items(parser, test, ")");
    else if (has_argument)
        add_child(parser, test, parse_postfixes(parser, parse_primary(parser)));
    return is_negated ? make(parser, NODE_OPERATOR, span_of("not"), test) : test;
}

static Node *parse_filtered(Parser *parser) {
    bool is_negative = take(parser, "-");
    Node *node = parse_postfixes(parser, parse_primary(parser));
    if (is_negative)
        node =
            add_child(parser, make(parser, NODE_OPERATOR, span_of("-"), make_constant(parser, json_integer(0))), node);
    for (;;) {
        if (take(parser, "is")) {
            node = parse_test(parser, node);
        } else if (take(parser, "|")) {
            node = make(parser, NODE_FILTER, expect_name(parser), node);
            if (take(parser, "("))
                parse_items(parser, node, ")");
        } else {
            return node;
        }
    }
}

enum { LEVEL_OR, LEVEL_AND, LEVEL_NOT, LEVEL_COMPARISON, LEVEL_SUM, LEVEL_JOIN, LEVEL_PRODUCT, LEVEL_COUNT };

static const char *take_operator(Parser *parser, int level) {
    static const char *const operators[LEVEL_COUNT][9] = {
        [LEVEL_OR] = {"or"},
        [LEVEL_AND] = {"and"},
        [LEVEL_COMPARISON] = {"==", "!=", "<=", ">=", "<", ">", "in", "not"},
        [LEVEL_SUM] = {"+", "-"},
        [LEVEL_JOIN] = {"~"},
        [LEVEL_PRODUCT] = {"*", "//", "%"}};
    for (const char *const *spelling = operators[level]; *spelling; spelling++) {
        if (!take(parser, *spelling))
            continue;
        if (strcmp(*spelling, "not") != 0)
            return *spelling;
        expect(parser, "in");
        return "not in";
    }
    return NULL;
}

static Node *parse_level(Parser *parser, int level) {
    if (level == LEVEL_COUNT)
        return parse_filtered(parser);
    if (level == LEVEL_NOT && take(parser, "not")) {
        descend(parser);
        Node *operand = parse_level(parser, level);
        parser->depth--;
        return make(parser, NODE_OPERATOR, span_of("not"), operand);
    }
    Node *node = parse_level(parser, level + 1);
    for (const char *spelling; (spelling = take_operator(parser, level));) {
        node = make(parser, NODE_OPERATOR, span_of(spelling), node);
        add_child(parser, node, parse_level(parser, level + 1));
        if (level == LEVEL_COMPARISON && take_operator(parser, level))
            refuse(parser, "chained comparisons are not supported");
    }
    return node;
}

static Node *parse_expression(Parser *parser) {
    descend(parser);
    Node *node = parse_level(parser, LEVEL_OR);
    if (take(parser, "if")) {
        Node *choice = make_plain(parser, NODE_IF, parse_level(parser, LEVEL_OR));
        node = add_child(parser, choice, node);
        if (take(parser, "else"))
            add_child(parser, node, parse_expression(parser));
    }
    parser->depth--;
    return node;
}

// ---- Text and tags. ----

// A minus takes the white space that follows. A statement or a comment takes a line break.
static void end_tag(Parser *parser, const char *closer) {
    skip_spaces(parser);
    char sign = *parser->at == '-' || (*parser->at == '+' && *closer != '}') ? *parser->at++ : '\0';
    if (!starts(parser->at, closer))
        refuse(parser, "this is not supported");
    parser->at += strlen(closer);
    if (sign == '-')
        parser->at = trim_start(span_of(parser->at)).text;
    else if (!sign && *closer != '}' && *parser->at == '\n')
        parser->at++;
}

// Goes up to the next tag. A minus there takes all white space before it, and a statement or a comment its indentation.
static void parse_text(Parser *parser, Node *block) {
    const char *tag = parser->at;
    while (*tag && !(*tag == '{' && tag[1] && strchr("{%#", tag[1])))
        tag++;
    Span text = span_between(parser->at, tag), trimmed = trim_end(text);
    const char *line_break = memrchr(span_end(trimmed), '\n', text.length - trimmed.length);
    bool starts_line = text.text == parser->template->source || text.text[-1] == '\n';
    bool drops_indentation = *tag && tag[1] != '{' && tag[2] != '+';
    if (*tag && tag[2] == '-')
        text = trimmed;
    else if (drops_indentation && line_break)
        text = span_between(text.text, line_break + 1);
    else if (drops_indentation && starts_line && trimmed.length == 0)
        text.length = 0;
    if (text.length > 0)
        add_child(parser, block,
                  make_plain(parser, NODE_PRINT, make_constant(parser, json_stringn(text.text, text.length))));
    parser->at = tag;
}

static Node *parse_block(Parser *parser);

static Node *parse_body(Parser *parser) {
    end_tag(parser, "%}");
    return parse_block(parser);
}

static Node *parse_if(Parser *parser) {
    descend(parser);
    Node *node = make_plain(parser, NODE_IF, parse_level(parser, LEVEL_OR));
    add_child(parser, node, parse_body(parser));
    if (take(parser, "elif")) {
        add_child(parser, node, parse_if(parser));
    } else {
        if (take(parser, "else"))
            add_child(parser, node, parse_body(parser));
        expect(parser, "endif");
    }
    parser->depth--;
    return node;
}

static Node *parse_for(Parser *parser) {
    Node *names = make_plain(parser, NODE_LIST, NULL);
    do
        add_child(parser, names, make(parser, NODE_NAME, expect_name(parser), NULL));
    while (take(parser, ","));
    expect(parser, "in");
    Node *node = make_plain(parser, NODE_FOR, names);
    add_child(parser, node, parse_level(parser, LEVEL_OR));
    add_child(parser, node, take(parser, "if") ? parse_expression(parser) : make_constant(parser, json_true()));
    parser->loops++;
    add_child(parser, node, parse_body(parser));
    parser->loops--;
    expect(parser, "endfor");
    return node;
}

static Node *parse_set(Parser *parser) {
    Node *target = make(parser, NODE_NAME, expect_name(parser), NULL);
    if (take(parser, "."))
        target = make(parser, NODE_MEMBER, expect_name(parser), target);
    expect(parser, "=");
    Node *node = make_plain(parser, NODE_SET, target);
    return add_child(parser, node, parse_expression(parser));
}

// Up to the end of its last tag. NULL at a word that starts no statement.
static Node *parse_statement(Parser *parser) {
    if (take(parser, "if"))
        return parse_if(parser);
    if (take(parser, "for"))
        return parse_for(parser);
    if (take(parser, "set"))
        return parse_set(parser);
    if (parser->loops && take(parser, "break"))
        return make_plain(parser, NODE_BREAK, NULL);
    if (parser->loops && take(parser, "continue"))
        return make_plain(parser, NODE_CONTINUE, NULL);
    if (!take(parser, "generation")) // transformers' mark around the assistant's text
        return NULL;
    Node *body = parse_body(parser);
    expect(parser, "endgeneration");
    return body;
}

static void skip_comment(Parser *parser) {
    const char *end = strstr(parser->at, "#}");
    if (!end)
        refuse(parser, "a comment is not closed");
    parser->at = end - (end > parser->at && (end[-1] == '-' || end[-1] == '+'));
    end_tag(parser, "#}");
}

// Stops at the template's end, or inside a tag that starts no statement.
static Node *parse_block(Parser *parser) {
    descend(parser);
    Node *block = make_plain(parser, NODE_BLOCK, NULL);
    for (parse_text(parser, block); *parser->at; parse_text(parser, block)) {
        char kind = parser->at[1];
        parser->at += 2 + (parser->at[2] == '-' || parser->at[2] == '+');
        if (kind == '#') {
            skip_comment(parser);
            continue;
        }
        Node *node = kind == '{' ? make_plain(parser, NODE_PRINT, parse_expression(parser)) : parse_statement(parser);
        if (!node && !*parser->at)
            refuse(parser, "a tag is not closed");
        if (!node)
            break;
        add_child(parser, block, node);
        end_tag(parser, kind == '{' ? "}}" : "%}");
    }
    parser->depth--;
    return block;
}

// Jinja makes every line end with \n, and drops that of the last.
static void settle_line_ends(char *source) {
    char *put = source;
    for (const char *at = source; *at; at++)
        if (*at != '\r' || at[1] != '\n')
            *put++ = *at == '\r' ? '\n' : *at;
    if (put > source && put[-1] == '\n')
        put--;
    *put = '\0';
}

static bool try_parsing(Parser *parser) {
    if (setjmp(parser->on_error))
        return false;
    parser->template->root = parse_block(parser);
    if (*parser->at)
        refuse(parser, "this statement is not supported");
    return true;
}

Template *template_parse(const char *source, Error *error) {
    Template *template = allocate(1, sizeof *template, error);
    if (!template || !(template->source = allocate_text(error, "%s", source))) {
        free(template);
        return NULL;
    }
    settle_line_ends(template->source);
    Parser parser = {template, template->source, template->source, .line = 1, .error = error};
    bool ok = try_parsing(&parser);
    free(parser.string.text);
    if (ok)
        return template;
    template_free(template);
    return NULL;
}

void template_free(Template *template) {
    if (!template)
        return;
    for (Node *node = template->latest, *earlier; node; node = earlier) {
        earlier = node->made_before;
        json_decref(node->value);
        free(node);
    }
    free(template->source);
    free(template);
}
