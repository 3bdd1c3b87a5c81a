#include "runtime/text/steps.h"

#include "runtime/text/characters.h"

#include <stdlib.h>

static const Match NO_MATCH = {-1, -1};

bool steps_open(Steps *steps, DlcTextSteps given, const PatternCode *code, Error *error) {
    for (int64_t i = 0; i < given.count; i++) {
        Step *step = &steps->items[steps->count++];
        *step = (Step){&given.items[i], .code = code};
        if (step->given->matching == DLC_MATCH_PATTERN &&
            !(step->pattern = code->open(span_of_text(step->given->wanted), error)))
            return false;
    }
    return true;
}

void steps_close(Steps *steps) {
    for (Step *step = steps->items; step < steps->items + steps->count; step++) {
        if (step->pattern)
            step->code->close(step->pattern);
        free(step->result.text);
    }
}

bool step_refuse(const Step *step, Error *error) {
    return FAIL(error, "internal error: the tokenizer's step %jd cannot run here", step->given->kind);
}

static Match find_text(Span text, int64_t from, Span wanted, bool takes_repeats) {
    const char *found = memmem(text.text + from, text.length - from, wanted.text, wanted.length);
    if (!found)
        return NO_MATCH;
    Match match = {found - text.text, found - text.text + wanted.length};
    while (takes_repeats && span_starts_with(span_from(text, match.end), wanted))
        match.end += wanted.length;
    return match;
}

static bool is_wanted(int32_t code, DlcMatching matching) {
    switch (matching) {
    case DLC_MATCH_SPACE: return character_is_space(code);
    case DLC_MATCH_PUNCTUATION: return character_is(code, CHARACTER_PUNCTUATION);
    case DLC_MATCH_DIGIT: return code < 0x80 ? ascii_is_digit((char)code) : character_is(code, CHARACTER_DIGIT);
    case DLC_MATCH_WORDS: return character_is(code, CHARACTER_OF_WORDS);
    case DLC_MATCH_TEXT:
    case DLC_MATCH_PATTERN:
    case DLC_MATCH_RUNS: break; // which are not found by their characters
    }
    return false;
}

static Match find_character(Span text, int64_t from, DlcMatching matching) {
    for (Match match = {from, from}; match.end < text.length; match.start = match.end) {
        if (!is_wanted(character_take(text, &match.end), matching))
            continue;
        for (int64_t next = match.end;
             matching == DLC_MATCH_WORDS && next < text.length && is_wanted(character_take(text, &next), matching);)
            match.end = next;
        return match;
    }
    return NO_MATCH;
}

// A match may be empty, but not straight after another.
static bool find_pattern(Search *search, int64_t from, Error *error) {
    const Step *step = search->step;
    Match *match = &search->match;
    if (!step->code->find(step->pattern, search->text, from, match, error))
        return false;
    if (!search->has_started || match->end != from)
        return true;
    *match = NO_MATCH;
    return from == search->text.length ||
           step->code->find(step->pattern, search->text, from + character_length(search->text.text[from]), match,
                            error);
}

bool search_next(Search *search, Error *error) {
    const DlcTextStep *given = search->step->given;
    int64_t from = search->match.end;
    bool ok = true;
    if (given->matching == DLC_MATCH_PATTERN)
        ok = find_pattern(search, from, error);
    else if (given->matching == DLC_MATCH_TEXT || given->matching == DLC_MATCH_RUNS)
        search->match = find_text(search->text, from, span_of_text(given->wanted), given->matching == DLC_MATCH_RUNS);
    else
        search->match = find_character(search->text, from, (DlcMatching)given->matching);
    search->has_started = true;
    return ok;
}

bool step_replace(Step *step, Span text, Error *error) {
    Search search = {step, .text = text};
    for (int64_t done = 0; search_next(&search, error); done = search.match.end) {
        if (search.match.start < 0)
            return buffer_add(&step->result, span_from(text, done), error);
        if (!buffer_add(&step->result, span_part(text, done, search.match.start), error) ||
            !buffer_add(&step->result, span_of_text(step->given->content), error))
            return false;
    }
    return false;
}

bool replace_text(Span text, Span wanted, Span replacement, TextBuffer *result, Error *error) {
    for (Match match; (match = find_text(text, 0, wanted, false)).start >= 0; text = span_from(text, match.end))
        if (!buffer_add(result, span_part(text, 0, match.start), error) || !buffer_add(result, replacement, error))
            return false;
    return buffer_add(result, text, error);
}
