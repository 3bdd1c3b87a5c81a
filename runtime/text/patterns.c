#include "runtime/text/patterns.h"

#include "common/abi/tokenizer.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { FIRST_STACK_BYTES = 32 << 10, MOST_STACK_BYTES = 64 << 20 };

struct Pattern {
    pcre2_code *code;
    pcre2_match_data *found;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
};

static void close_pattern(Pattern *pattern) {
    pcre2_code_free(pattern->code);
    pcre2_match_data_free(pattern->found);
    pcre2_match_context_free(pattern->context);
    pcre2_jit_stack_free(pattern->stack);
    free(pattern);
}

// The compiler has seen that the source is valid.
static Pattern *open_pattern(Span source, Error *error) {
    Pattern *pattern = allocate(1, sizeof *pattern, error);
    if (!pattern)
        return NULL;
    *pattern = (Pattern){
        pcre2_compile((PCRE2_SPTR)source.text, source.length, DLC_PATTERN_OPTIONS, &(int){0}, &(PCRE2_SIZE){0}, NULL),
        pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL),
        pcre2_jit_stack_create(FIRST_STACK_BYTES, MOST_STACK_BYTES, NULL)};
    if (!pattern->code || !pattern->found || !pattern->context) {
        close_pattern(pattern);
        error_out_of_memory(error);
        return NULL;
    }
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE); // where that is forbidden, PCRE2 interprets the pattern
    pcre2_jit_stack_assign(pattern->context, NULL, pattern->stack);
    return pattern;
}

static bool find_pattern(Pattern *pattern, Span text, int64_t from, Match *match, Error *error) {
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)text.text, text.length, from, PCRE2_NO_UTF_CHECK,
                             pattern->found, pattern->context);
    const PCRE2_SIZE *places = pcre2_get_ovector_pointer(pattern->found);
    *match = result < 0 ? (Match){-1, -1} : (Match){(int64_t)places[0], (int64_t)places[1]};
    return result >= PCRE2_ERROR_NOMATCH || FAIL(error, "the tokenizer's pattern takes too much work on this text");
}

extern const char dlc_pattern_notices[]; // see cmake/Licenses.cmake

const PatternCode dlc_pattern_code = {open_pattern, find_pattern, close_pattern, dlc_pattern_notices};
