// Reads a Hugging Face tokenizer, and makes the tables that an executable carries.
#pragma once

#include "common/abi/tokenizer.h"
#include "common/base/error.h"
#include "support/arena.h"

// The texts of a tokenizer's files. Only the first must be there.
typedef struct {
    const char *path, *text; // tokenizer.json, vocab.txt or vocab.json
    const char *merges;      // merges.txt, beside a vocab.json
    const char *config, *special_tokens, *added_tokens, *chat_template;
} TokenizerFiles;

// The result lives in the arena. NULL on failure, with a message that names the file.
DlcTokenizer *tokenizer_compile(Arena *arena, const TokenizerFiles *files, Error *error);
