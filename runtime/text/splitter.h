// The pre-tokenizers, which split a normalised text into the words that a model makes tokens of.
#pragma once

#include "runtime/text/steps.h"

typedef struct {
    Steps *steps;
    bool (*take_word)(void *context, Span word); // which is not empty. False ends the splitting.
    void *context;
    Error *error;
} Splitter;

// Gives false after an error, or if `take_word` does. `is_first` is for a text that nothing stood before.
bool split_into_words(const Splitter *splitter, Span text, bool is_first);
