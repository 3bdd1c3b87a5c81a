// Continues texts, one token at a time, with the step that the compiler derived from a `generate` block.
//
// The texts of a batch go through the positions together, so the model needs no mask for padding. A text whose prompt
// is longer than the others' takes its next token from that instead of drawing one.
#pragma once

#include "runtime/generation/sampling.h"
#include "runtime/session/session.h"

typedef struct {
    const int32_t *tokens;
    int64_t length; // from 1 to generation_most_tokens
    int64_t number; // of the text, for its draws
} Prompt;

typedef enum { ENDED_BY_TOKEN, ENDED_BY_MAX_TOKENS, ENDED_BY_BOUND, ENDED_BY_CALLER } Ending;

typedef struct {
    const Prompt *prompts;
    int64_t count;       // at most the session's rows
    void *const *inputs; // the program's others, dense at the session's sizes. NULL if generation reads none.
    // The inputs are those of the last call, so if its text begins this one's prompt, it is not read again.
    bool follows_on;
    int64_t max_tokens;
    Sampling sampling;
    const int32_t *also_stops; // a token that ends a text, beside the program's; or NULL
    // Is given each new token, a token that ends the text included. If it gives false, all texts end.
    bool (*take_token)(void *context, int64_t row, int32_t token);
    void *context;
    Ending *endings; // gets each text's
} Continuation;

typedef struct Generator Generator;

// For a session that was planned with TASK_GENERATE. NULL on failure.
Generator *generator_open(Session *session, Error *error);
void generator_close(Generator *generator); // accepts NULL
int64_t generator_planned_bytes(const DlcProgram *program, int64_t rows);

bool generator_continue(Generator *generator, const Continuation *continuation, Error *error);

// The most that the model can look at.
static inline int64_t generation_most_tokens(const DlcProgram *program) {
    return program->sizes.variables[program->sizes.seen_variable].most;
}
