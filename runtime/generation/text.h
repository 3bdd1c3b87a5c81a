// The text side of generation, for a program whose tokens come from a `tokenizer` reader.
// Only such a program's description refers to this code, so no other links it.
#pragma once

#include "runtime/session/run_sizes.h"
#include "runtime/text/decoder.h"

// Makes the inputs of one text, and remembers a conversation.
typedef struct Prompter Prompter;

typedef struct TextCode {
    // In a chat, `system` is the first message, or NULL. NULL on failure.
    Prompter *(*open)(const DlcProgram *program, bool is_chat, const char *system, FILE *notes, Error *error);
    void (*close)(Prompter *prompter);
    bool (*add_messages)(Prompter *prompter, Span json, Error *error);
    bool (*add_message)(Prompter *prompter, const char *role, Span text, Error *error);
    // One row of each input that generation reads, which lasts until the next call. A chat's is of all its messages, or
    // of the latest that fit, and it has no `text`.
    bool (*make_inputs)(Prompter *prompter, Span text, RaggedRows *inputs, Error *error);

    // The token with which the chat template ends the assistant's turns, or DLC_NO_TOKEN.
    bool (*find_turn_end)(const DlcProgram *program, int32_t *token, Error *error);

    // Those of decoder.h.
    TextDecoder *(*open_decoder)(const DlcTokenizer *tokenizer, Error *error);
    void (*close_decoder)(TextDecoder *decoder);
    void (*start_decoding)(TextDecoder *decoder, const int32_t *before, int64_t count);
    bool (*decode)(TextDecoder *decoder, int32_t token, TextBuffer *text, Error *error);
} TextCode;

extern const TextCode dlc_text_code;

// The settings of the tokens' reader. They are all zeros for another reader, or none.
static inline const DlcTokenizing *generation_tokenizing(const DlcProgram *program) {
    return &program->readers[program->generation.tokens].tokens;
}

// The input that takes the prompt if the tokens start from their reader's start_token, as a decoder's do. Otherwise -1.
static inline int64_t generation_encoder_input(const DlcProgram *program) {
    const DlcTokenizing *tokens = generation_tokenizing(program);
    for (int64_t i = 0; tokens->tokenizer && tokens->start_token != DLC_NO_TOKEN && i < program->input_count; i++)
        if (i != program->generation.tokens && program->readers[i].tokens.tokenizer &&
            tasks_read_input(program, TASK_GENERATE, i))
            return i;
    return -1;
}
