// What `generate` does with a batch of prompts, wherever they came from: it continues them, and keeps or streams the
// new tokens and their text.
#pragma once

#include "runtime/generation/generator.h"
#include "runtime/generation/text.h"
#include "runtime/job/job.h"

typedef struct {
    Job *job;
    DlcTensor output;     // describes a row of `tokens`
    const TextCode *code; // NULL without a tokenizer
    bool is_answer;       // the new tokens are a turn in a conversation, and so start a text of their own
    bool streams;         // to standard output. A batch then has one row.
    bool follows_on;      // as in Continuation
    int32_t turn_end;     // a further token that ends a text, or DLC_NO_TOKEN

    // By row, for the latest batch.
    int32_t *tokens; // the new ones, with room for the most in each row
    RowShape *lengths;
    Span *spellings;   // their text, which lies in `text`
    int64_t cut_short; // in all batches: the texts that reached the model's bound

    Generator *generator;
    TextDecoder *decoder;
    Prompt *prompts;
    Ending *endings;
    TextBuffer text;
    bool has_failed;
    Error *error;
} Texts;

// Set the first four members in a zeroed one. The session has been started. Close it whatever the result.
bool texts_open(Texts *texts, Error *error);
void texts_close(Texts *texts);

// The rows are numbered from `first_row`, for their draws and for messages.
bool texts_continue(Texts *texts, const RaggedRows *inputs, int64_t rows, int64_t first_row, Error *error);

// Writes to standard output at once, unless the command runs in a library.
bool stream_text(Span text, Error *error);

// `generate --prompt`, `--messages` and `--chat`, once the weights are loaded.
bool generate_from_prompts(Texts *texts, Error *error);
