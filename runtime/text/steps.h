// A tokenizer's normalisers, pre-tokenizers or decoders, ready to run, and the search that all three use.
#pragma once

#include "runtime/text/buffer.h"
#include "runtime/text/patterns.h"

typedef struct {
    const DlcTextStep *given;
    const PatternCode *code;
    Pattern *pattern;
    TextBuffer result; // of a step that rewrites. It lasts until that step runs again.
} Step;

// Starts as all zeros, and may be closed even so.
typedef struct {
    Step items[DLC_MAX_TEXT_STEPS];
    int64_t count;
} Steps;

bool steps_open(Steps *steps, DlcTextSteps given, const PatternCode *code, Error *error);
void steps_close(Steps *steps);

// For a step that stands among those of another kind, or that has no case yet. Gives false.
bool step_refuse(const Step *step, Error *error);

// Goes through a step's matches in a text. Set `step` and `text` in a zeroed one.
typedef struct {
    Step *step;
    Span text;
    Match match; // the latest
    bool has_started;
} Search;

bool search_next(Search *search, Error *error);

// Adds the text to the step's result, with its content in place of each match.
bool step_replace(Step *step, Span text, Error *error);

// The same for a text that is looked for as it is, and that is not empty.
bool replace_text(Span text, Span wanted, Span replacement, TextBuffer *result, Error *error);
