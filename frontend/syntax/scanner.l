/* Bytes to tokens. A line's end is a token, except inside ( ) or [ ]. */

%top {
#include "parser.h"
}

%option reentrant bison-bridge bison-locations prefix="model_yy" extra-type="Parser *"
%option 8bit noyywrap nounput noinput nodefault never-interactive warn

%{
#define YYSTYPE MODEL_YYSTYPE
#define YYLTYPE MODEL_YYLTYPE
#define YY_USER_ACTION advance(yyextra, yylloc, yytext, yyleng);
#define FAIL(...) return parser_fail(yyextra, *yylloc, __VA_ARGS__), MODEL_YYerror
#define OPERATOR(token, name) return yylval->op = OPERATOR_##name, token

static void advance(Parser *parser, Location *token, const char *text, int length) {
    *token = parser->next;
    parser->next.column += length;
    if (*text == '\n')
        parser->next = (Location){token->file, token->line + 1, 1};
}
%}

DIGITS    [0-9](_?[0-9])*
INTEGER   [1-9](_?[0-9])*|0(_?0)*|0[xX](_?[0-9a-fA-F])+|0[oO](_?[0-7])+|0[bB](_?[01])+
EXPONENT  [eE][-+]?{DIGITS}
FLOAT     ({DIGITS}"."{DIGITS}?|"."{DIGITS}){EXPONENT}?|{DIGITS}{EXPONENT}

%%

%{
    if (yyextra->failed)
        return MODEL_YYerror;
    if (!yyextra->started) {
        yyextra->started = true;
        *yylloc = yyextra->next;
        return yyextra->mode == PARSE_EXPRESSION ? START_EXPRESSION : START_PROGRAM;
    }
%}

[ \t\r]+|#[^\n]*
\n          if (!yyextra->bracket_count) return NEWLINE;

and         return AND;
assert      return ASSERT;
break       return BREAK;
continue    return CONTINUE;
else        return ELSE;
false       return FALSE;
for         return FOR;
if          return IF;
import      return IMPORT;
in          return IN;
none        return NONE;
not         return NOT;
or          return OR;
return      return RETURN;
true        return TRUE;
while       return WHILE;

[A-Za-z_][A-Za-z0-9_]*  yylval->text = names_intern(yyextra->names, yytext, (size_t)yyleng); return NAME;
\"[^"\n\0]*\"           yylval->text = names_intern(yyextra->names, yytext + 1, (size_t)yyleng - 2); return STRING;
{INTEGER}               yylval->node = parser_number(yyextra, SYNTAX_INT, *yylloc, yytext); return NUMBER;
{FLOAT}                 yylval->node = parser_number(yyextra, SYNTAX_FLOAT, *yylloc, yytext); return NUMBER;
[0-9][A-Za-z0-9_]*      FAIL("`%s` is not a number", yytext);

[(\[]       {
                if (yyextra->bracket_count == MAX_BRACKET_DEPTH)
                    FAIL("brackets are nested more than %d deep", MAX_BRACKET_DEPTH);
                yyextra->brackets[yyextra->bracket_count++] = *yylloc;
                return *yytext == '(' ? OPEN_ROUND : OPEN_SQUARE;
            }
[)\]]       {
                yyextra->bracket_count -= yyextra->bracket_count > 0;
                return *yytext == ')' ? CLOSE_ROUND : CLOSE_SQUARE;
            }
"{"         return OPEN_BRACE;
"}"         return CLOSE_BRACE;
","         return COMMA;
":"         return COLON;
"."         return DOT;
"..."       return ELLIPSIS;
"="         return ASSIGN;
":="        return UPDATE;
"+="        OPERATOR(COMPOUND, ADD);
"-="        OPERATOR(COMPOUND, SUBTRACT);
"*="        OPERATOR(COMPOUND, MULTIPLY);
"/="        OPERATOR(COMPOUND, DIVIDE);
"=="        OPERATOR(COMPARISON, EQUAL);
"!="        OPERATOR(COMPARISON, NOT_EQUAL);
"<"         OPERATOR(COMPARISON, LESS);
"<="        OPERATOR(COMPARISON, LESS_EQUAL);
">"         OPERATOR(COMPARISON, GREATER);
">="        OPERATOR(COMPARISON, GREATER_EQUAL);
"|"         return BAR;
"&"         return AMPERSAND;
"+"         return PLUS;
"-"         return MINUS;
"*"         return STAR;
"/"         return SLASH;
"//"        return SLASHES;
"%"         return PERCENT;
"@"         return AT;
"~"         return TILDE;
"**"        return STARS;

\"          FAIL("this string does not end on its line");
"'"         FAIL("strings are in double quotes");
[!-~]       FAIL("unexpected `%s`", yytext);
.           FAIL("unexpected byte 0x%02X: outside strings and comments, a model is ASCII text", (unsigned char)*yytext);
<<EOF>>     *yylloc = yyextra->next; return MODEL_YYEOF;

%%

void parser_run(Parser *parser, const char *bytes, size_t size) {
    yyscan_t scanner = NULL;
    ENSURE(yylex_init_extra(parser, &scanner) == 0);
    yy_scan_bytes(bytes, (int)size, scanner);
    if (model_yyparse(scanner, parser) != 0)
        parser->failed = true;
    yylex_destroy(scanner);
}
