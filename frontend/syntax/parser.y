/* The grammar of the model language. */

%require "3.8"
%define api.pure full
%define api.prefix {model_yy}
%define api.location.type {Location}
%define parse.error custom
%define parse.lac full
%locations
%expect 0
%param {void *scanner}
%parse-param {Parser *parser}

%code requires {
#include "frontend/syntax/parsing.h"
}

%code {
#include "common/macros.h"

// A rule is where its first symbol is.
#define YYLLOC_DEFAULT(rule, symbols, count) ((rule) = YYRHSLOC(symbols, (count) ? 1 : 0))

#define LEAF(kind, at, text) parser_node(parser, kind, at, text, 0, NULL)
#define NODE(kind, at, text, ...) \
    parser_node(parser, kind, at, text, COUNT_OF(((Syntax *[]){__VA_ARGS__})), (Syntax *[]){__VA_ARGS__})
#define UNARY(op, at, x) parser_with_operator(NODE(SYNTAX_UNARY, at, NULL, x), op)
#define BINARY(op, at, a, b) parser_with_operator(NODE(SYNTAX_BINARY, at, NULL, a, b), op)
#define LIST(at, ...) NODE(SYNTAX_LIST, at, NULL, __VA_ARGS__)
#define APPEND(parent, child) parser_append(parser, parent, child)
#define EXTEND(parent, list) parser_extend(parser, parent, list)
#define KIND(word, at, first, last) parser_statement_kind(parser, word, at, SYNTAX_##first, SYNTAX_##last)
#define SIZE(word, at, op, node) parser_size_statement(parser, word, at, op, node)

int model_yylex(MODEL_YYSTYPE *value, Location *at, void *scanner);

// Bison calls this only when its stack is full.
static void model_yyerror(const Location *at, void *scanner, Parser *parser, const char *message) {
    (void)scanner, (void)message;
    parser_fail(parser, *at, "this is nested more than %d levels deep", MAX_SYNTAX_DEPTH);
}
}

%initial-action { (void)yynerrs; }

%union {
    Syntax *node;
    const char *text;
    Operator op;
}

%token START_PROGRAM START_EXPRESSION NEWLINE "end of line"
%token <text> NAME "name" STRING "string"
%token <node> NUMBER "number"
%token <op> COMPARISON "comparison" COMPOUND "assignment"
%token AND "`and`" ASSERT "`assert`" BREAK "`break`" CONTINUE "`continue`" ELSE "`else`" FALSE "`false`" FOR "`for`"
%token IF "`if`" IMPORT "`import`" IN "`in`" NONE "`none`" NOT "`not`" OR "`or`" RETURN "`return`" TRUE "`true`"
%token WHILE "`while`"
%token OPEN_ROUND "`(`" CLOSE_ROUND "`)`" OPEN_SQUARE "`[`" CLOSE_SQUARE "`]`" OPEN_BRACE "`{`" CLOSE_BRACE "`}`"
%token COMMA "`,`" COLON "`:`" DOT "`.`" ELLIPSIS "`...`" ASSIGN "`=`" UPDATE "`:=`"
%token BAR "`|`" AMPERSAND "`&`" PLUS "`+`" MINUS "`-`" STAR "`*`" SLASH "`/`" SLASHES "`//`" PERCENT "`%`" AT "`@`"
%token TILDE "`~`" STARS "`**`"

%type <node> statements lines block statement named_import conditional type target names name values expressions items
%type <node> parameters parameter_list parameter arguments argument_list argument subscripts subscript bound
%type <node> clauses clause expression operation postfix item atom

%left OR
%left AND
%precedence NOT
%nonassoc COMPARISON
%left BAR
%left AMPERSAND
%left PLUS MINUS
%left STAR SLASH SLASHES PERCENT AT
%precedence TILDE
%right STARS

%%

start
    : START_PROGRAM statements      { parser->tree = $2; }
    | START_EXPRESSION expression   { parser->tree = $2; }

/* Statements */

statements
    : lines
    | lines statement               { $$ = APPEND($1, $2); }

lines
    : %empty                        { $$ = LEAF(SYNTAX_BLOCK, @$, NULL); }
    | lines NEWLINE
    | lines statement NEWLINE       { $$ = APPEND($1, $2); }

block
    : OPEN_BRACE statements CLOSE_BRACE { $$ = $2; }

statement
    : IMPORT STRING                     { $$ = LEAF(SYNTAX_IMPORT, @2, $2); }
    | named_import
    | named_import OPEN_ROUND arguments CLOSE_ROUND { $$ = EXTEND($1, $3); }
    | NAME NAME ASSIGN expression       { $$ = NODE(KIND($1, @1, CONST, METRIC), @2, $2, $4); }
    | NAME NAME COLON type              { $$ = NODE(KIND($1, @1, INPUT, INPUT), @2, $2, $4, NULL); }
    | NAME NAME COLON type ASSIGN expression
                                        { $$ = NODE(KIND($1, @1, INPUT, BUFFER), @2, $2, $4, $6); }
    | NAME NAME OPEN_ROUND parameters CLOSE_ROUND { KIND($1, @1, FUNCTION, LAYER); } block
                                        { $$ = NODE(KIND($1, @1, FUNCTION, LAYER), @2, $2, $4, $7); }
    | NAME NAME COMPARISON expression   { $$ = SIZE($1, @1, $3, NODE(SYNTAX_SIZE, @2, $2, $4, NULL)); }
    | NAME NAME COMPARISON expression COMMA name
                                        { $$ = SIZE($1, @1, $3, NODE(SYNTAX_SIZE, @2, $2, $4, $6)); }
    | NAME NAME block                   { $$ = NODE(KIND($1, @1, ON, ON), @2, $2, $3); }
    | NAME block                        { $$ = NODE(KIND($1, @1, TRAIN, GENERATE), @1, NULL, $2); }
    | target ASSIGN values              { $$ = NODE(SYNTAX_ASSIGN, @1, NULL, $1, $3); }
    | name COMPOUND expression          { $$ = NODE(SYNTAX_ASSIGN, @1, NULL, $1, BINARY($2, @2, $1, $3)); }
    | item ASSIGN values                { $$ = NODE(SYNTAX_SET_ITEM, @1, NULL, $1, $3); }
    | item COMPOUND expression          { $$ = NODE(SYNTAX_SET_ITEM, @1, NULL, $1, BINARY($2, @2, $1, $3)); }
    | NAME UPDATE expression            { $$ = NODE(SYNTAX_UPDATE, @1, $1, $3); }
    | RETURN                            { $$ = NODE(SYNTAX_RETURN, @1, NULL, NULL); }
    | RETURN values                     { $$ = NODE(SYNTAX_RETURN, @1, NULL, $2); }
    | ASSERT expressions                { $$ = EXTEND(LEAF(SYNTAX_ASSERT, @1, NULL), $2); }
    | FOR target IN expression block    { $$ = NODE(SYNTAX_FOR, @1, NULL, $2, $4, $5); }
    | conditional
    | expression

named_import
    : IMPORT STRING NAME name           { $$ = parser_named_import(parser, $3, @3, NODE(SYNTAX_IMPORT, @2, $2, $4)); }

conditional
    : IF expression block                   { $$ = NODE(SYNTAX_IF, @1, NULL, $2, $3, NULL); }
    | IF expression block ELSE block        { $$ = NODE(SYNTAX_IF, @1, NULL, $2, $3, $5); }
    | IF expression block ELSE conditional  { $$ = NODE(SYNTAX_IF, @1, NULL, $2, $3, $5); }

type
    : NAME OPEN_SQUARE items CLOSE_SQUARE   { $$ = EXTEND(LEAF(SYNTAX_TYPE, @1, $1), $3); }

target
    : name
    | name COMMA                    { $$ = LIST(@1, $1); }
    | names comma

names
    : name COMMA name               { $$ = LIST(@1, $1, $3); }
    | names COMMA name              { $$ = APPEND($1, $3); }

name
    : NAME                          { $$ = LEAF(SYNTAX_NAME, @1, $1); }

values
    : expressions                   { $$ = $1->children.count == 1 ? $1->children.items[0] : $1; }
    | expressions COMMA

parameters
    : %empty                        { $$ = LEAF(SYNTAX_LIST, @$, NULL); }
    | parameter_list comma          { $$ = parser_check_parameters(parser, $1); }

parameter_list
    : parameter                     { $$ = LIST(@1, $1); }
    | parameter_list COMMA parameter { $$ = APPEND($1, $3); }

parameter
    : NAME                          { $$ = NODE(SYNTAX_KEYWORD, @1, $1, NULL); }
    | NAME ASSIGN expression        { $$ = NODE(SYNTAX_KEYWORD, @1, $1, $3); }
    | STAR NAME                     { $$ = NODE(SYNTAX_REST, @2, $2, LEAF(SYNTAX_LIST, @1, NULL)); }

comma
    : %empty
    | COMMA

/* Expressions */

expression
    : operation
    | operation IF operation ELSE expression { $$ = NODE(SYNTAX_CHOICE, @1, NULL, $1, $3, $5); }

operation
    : postfix
    | operation OR operation         { $$ = BINARY(OPERATOR_OR, @2, $1, $3); }
    | operation AND operation        { $$ = BINARY(OPERATOR_AND, @2, $1, $3); }
    | NOT operation                  { $$ = UNARY(OPERATOR_NOT, @1, $2); }
    | operation COMPARISON operation { $$ = BINARY($2, @2, $1, $3); }
    | operation BAR operation        { $$ = BINARY(OPERATOR_EITHER, @2, $1, $3); }
    | operation AMPERSAND operation  { $$ = BINARY(OPERATOR_BOTH, @2, $1, $3); }
    | operation PLUS operation       { $$ = BINARY(OPERATOR_ADD, @2, $1, $3); }
    | operation MINUS operation      { $$ = BINARY(OPERATOR_SUBTRACT, @2, $1, $3); }
    | operation STAR operation       { $$ = BINARY(OPERATOR_MULTIPLY, @2, $1, $3); }
    | operation SLASH operation      { $$ = BINARY(OPERATOR_DIVIDE, @2, $1, $3); }
    | operation SLASHES operation    { $$ = BINARY(OPERATOR_FLOOR_DIVIDE, @2, $1, $3); }
    | operation PERCENT operation    { $$ = BINARY(OPERATOR_MODULO, @2, $1, $3); }
    | operation AT operation         { $$ = BINARY(OPERATOR_MATMUL, @2, $1, $3); }
    | MINUS operation %prec TILDE    { $$ = UNARY(OPERATOR_NEGATE, @1, $2); }
    | TILDE operation                { $$ = UNARY(OPERATOR_INVERT, @1, $2); }
    | operation STARS operation      { $$ = BINARY(OPERATOR_POWER, @2, $1, $3); }

postfix
    : atom
    | postfix DOT NAME                                  { $$ = NODE(SYNTAX_MEMBER, @3, $3, $1); }
    | postfix OPEN_ROUND arguments CLOSE_ROUND          { $$ = EXTEND(NODE(SYNTAX_CALL, $1->at, NULL, $1), $3); }
    | item

item
    : postfix OPEN_SQUARE subscripts comma CLOSE_SQUARE { $$ = EXTEND(NODE(SYNTAX_INDEX, @2, NULL, $1), $3); }

atom
    : NAME                              { $$ = LEAF(SYNTAX_NAME, @1, $1); }
    | NUMBER
    | STRING                            { $$ = LEAF(SYNTAX_STRING, @1, $1); }
    | NONE                              { $$ = LEAF(SYNTAX_NONE, @1, NULL); }
    | FALSE                             { $$ = LEAF(SYNTAX_BOOL, @1, NULL); }
    | TRUE                              { $$ = LEAF(SYNTAX_BOOL, @1, NULL), $$->integer = 1; }
    | OPEN_ROUND expression CLOSE_ROUND { $$ = $2; }
    | OPEN_SQUARE items CLOSE_SQUARE    { $$ = EXTEND(LEAF(SYNTAX_LIST, @1, NULL), $2); }
    | OPEN_SQUARE expression clauses CLOSE_SQUARE
                                        { $$ = EXTEND(NODE(SYNTAX_COMPREHENSION, @1, NULL, $2), $3); }

items
    : %empty                        { $$ = LEAF(SYNTAX_LIST, @$, NULL); }
    | expressions comma

expressions
    : expression                    { $$ = LIST(@1, $1); }
    | expressions COMMA expression  { $$ = APPEND($1, $3); }

clauses
    : clause                        { $$ = LIST(@1, $1); }
    | clauses clause                { $$ = APPEND($1, $2); }

clause
    : FOR target IN operation               { $$ = NODE(SYNTAX_CLAUSE, @1, NULL, $2, $4, NULL); }
    | FOR target IN operation IF operation  { $$ = NODE(SYNTAX_CLAUSE, @1, NULL, $2, $4, $6); }

arguments
    : %empty                        { $$ = LEAF(SYNTAX_LIST, @$, NULL); }
    | argument_list comma           { $$ = parser_check_keywords(parser, $1); }

argument_list
    : argument                      { $$ = LIST(@1, $1); }
    | argument_list COMMA argument  { $$ = APPEND($1, $3); }

argument
    : expression
    | NAME ASSIGN expression        { $$ = NODE(SYNTAX_KEYWORD, @1, $1, $3); }

subscripts
    : subscript                     { $$ = LIST(@1, $1); }
    | subscripts COMMA subscript    { $$ = APPEND($1, $3); }

subscript
    : expression
    | ELLIPSIS                      { $$ = LEAF(SYNTAX_ELLIPSIS, @1, NULL); }
    | bound COLON bound             { $$ = NODE(SYNTAX_SLICE, @2, NULL, $1, $3, NULL); }
    | bound COLON bound COLON bound { $$ = NODE(SYNTAX_SLICE, @2, NULL, $1, $3, $5); }

bound
    : %empty                        { $$ = NULL; }
    | expression

%%

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, Parser *parser) {
    (void)scanner;
    yysymbol_kind_t tokens[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, tokens, YYNTOKENS);
    const char *expected = NULL;
    if (count == 1)
        expected = tokens[0] == YYSYMBOL_NAME ? "a name" : yysymbol_name(tokens[0]);
    bool takes_operand = false, takes_line = false;
    for (int i = 0; i < count; i++) {
        takes_operand |= tokens[i] == YYSYMBOL_NUMBER;
        takes_line |= tokens[i] == YYSYMBOL_NEWLINE;
    }
    if (takes_operand && !takes_line)
        expected = "an expression";
    else if (takes_line && yypcontext_token(context) == YYSYMBOL_YYEOF)
        expected = "`}`";
    parser_unexpected(parser, *yypcontext_location(context), yysymbol_name(yypcontext_token(context)), expected);
    return 0;
}
