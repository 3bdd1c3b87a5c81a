// A WordPiece vocabulary, with what Hugging Face's files beside it say of its use.
#pragma once

#include "frontend/sources/sources.h"

// What tokenizer_config.json says of a choice.
typedef enum { CONFIG_SILENT, CONFIG_FALSE, CONFIG_TRUE } Configured;

typedef struct {
    const TextFile *file;
    int64_t lower_case_lines, capital_lines;
    Configured lowercase, strip_accents;
    const char *added_tokens; // as WordpieceSettings has them, or NULL
    const char *added_file, *first_added;
    int64_t added_count, added_end; // one more than the highest of their ids
    bool warned_of_case, warned_of_added;
} Vocabulary;

// Reads it the first time. NULL after reporting an error.
Vocabulary *vocabulary_load(Sources *sources, const char *path, Location at);

// Each warns once, where the tokens would not be those that the vocabulary was made for.
void vocabulary_check_case(Vocabulary *vocabulary, bool lowercase, bool strip_accents, Location at);
void vocabulary_warn_of_added(Vocabulary *vocabulary, Location at);
