#include "runtime/generation/generator.h"

#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

struct Generator {
    Session *session;
    void **inputs;
    int32_t *texts; // for each row, room for every position and for one more
    int32_t *newest;
    bool *has_ended;
    Candidate *candidates;
    int64_t rows, seen; // what the caches hold
};

static int64_t most_new_tokens(const DlcProgram *program) {
    return program->sizes.variables[program->sizes.new_variable].most;
}

static int32_t *text_of(const Generator *generator, int64_t row) {
    return generator->texts + row * (generation_most_tokens(generator->session->program) + 1);
}

int64_t generator_planned_bytes(const DlcProgram *program, int64_t rows) {
    int64_t tokens = generation_most_tokens(program) + 1 + most_new_tokens(program);
    return rows * tokens * (int64_t)sizeof(int32_t) + program->generation.vocabulary * (int64_t)sizeof(Candidate);
}

Generator *generator_open(Session *session, Error *error) {
    const DlcProgram *program = session->program;
    Generator *generator = allocate(1, sizeof *generator, error);
    if (!generator)
        return NULL;
    generator->session = session;
    int64_t rows = session->rows;
    if ((generator->inputs = allocate(program->input_count, sizeof(void *), error)) &&
        (generator->texts = allocate(rows * (generation_most_tokens(program) + 1), sizeof(int32_t), error)) &&
        (generator->newest = allocate(rows * most_new_tokens(program), sizeof(int32_t), error)) &&
        (generator->has_ended = allocate(rows, sizeof(bool), error)) &&
        (generator->candidates = allocate(program->generation.vocabulary, sizeof(Candidate), error)))
        return generator;
    generator_close(generator);
    return NULL;
}

void generator_close(Generator *generator) {
    if (!generator)
        return;
    free((void *)generator->inputs);
    free(generator->texts);
    free(generator->newest);
    free(generator->has_ended);
    free(generator->candidates);
    free(generator);
}

static bool is_stop_token(const DlcProgram *program, int32_t token) {
    for (int64_t i = 0; i < program->generation.stop_count; i++)
        if (program->generation.stop_tokens[i] == token)
            return true;
    return false;
}

// Gives the model the texts' tokens up to `end`, and takes the logits that follow.
static bool read_tokens(Generator *generator, int64_t end, const float **logits, Error *error) {
    Session *session = generator->session;
    while (generator->seen < end) {
        int64_t count = MIN(end - generator->seen, most_new_tokens(session->program));
        for (int64_t row = 0; row < generator->rows; row++)
            memcpy(generator->newest + row * count, text_of(generator, row) + generator->seen, count * sizeof(int32_t));
        session->sizes.of[DLC_NEW_TOKENS] = count;
        session->sizes.of[DLC_SEEN_TOKENS] = generator->seen += count;
        if (!session_infer(session, TASK_GENERATE_STEP, generator->inputs, generator->rows, 0, (const void **)logits,
                           error)) {
            generator->seen = 0;
            return false;
        }
    }
    return true;
}

static bool goes_on_from_caches(const Generator *generator, const Continuation *continuation) {
    const Prompt *prompt = continuation->prompts;
    return continuation->follows_on && continuation->count == 1 && generator->rows == 1 && generator->seen &&
           generator->seen < prompt->length &&
           memcmp(text_of(generator, 0), prompt->tokens, generator->seen * sizeof(int32_t)) == 0;
}

static bool check_prompt(const DlcProgram *program, const Prompt *prompt, Error *error) {
    if (prompt->length < 1)
        return FAIL(error, "a prompt must have at least one token");
    return prompt->length <= generation_most_tokens(program) ||
           FAIL(error, "the prompt has %jd tokens, and the model can take %jd", prompt->length,
                generation_most_tokens(program));
}

static bool begin(Generator *generator, const Continuation *continuation, Error *error) {
    Session *session = generator->session;
    const DlcProgram *program = session->program;
    if (!session_check_rows(continuation->count, session->rows, error))
        return false;
    for (int64_t row = 0; row < continuation->count; row++)
        if (!check_prompt(program, &continuation->prompts[row], error))
            return false;
    generator->seen = goes_on_from_caches(generator, continuation) ? generator->seen : 0;
    generator->rows = continuation->count;
    for (int64_t row = 0; row < continuation->count; row++) {
        const Prompt *prompt = &continuation->prompts[row];
        memcpy(text_of(generator, row), prompt->tokens, prompt->length * sizeof(int32_t));
        generator->has_ended[row] = continuation->max_tokens == 0;
        continuation->endings[row] = continuation->max_tokens == 0 ? ENDED_BY_MAX_TOKENS : ENDED_BY_CALLER;
    }
    for (int64_t i = 0; continuation->inputs && i < program->input_count; i++)
        generator->inputs[i] = continuation->inputs[i];
    generator->inputs[program->generation.tokens] = generator->newest;
    return generator->seen || !program_can(program, TASK_BEGIN_GENERATION) ||
           session_infer(session, TASK_BEGIN_GENERATION, generator->inputs, generator->rows, 0, NULL, error);
}

// The first position at which some text needs a token drawn, or 0 if all have ended.
static int64_t next_draw(const Generator *generator, const Continuation *continuation) {
    int64_t next = 0;
    for (int64_t row = 0; row < generator->rows; row++) {
        int64_t own = MAX(continuation->prompts[row].length, generator->seen + 1);
        if (!generator->has_ended[row] && (!next || own < next))
            next = own;
    }
    return next;
}

// A text that has ended goes on through the model with the others, so it needs some valid token at each position.
static void fill_ended_texts(const Generator *generator, int64_t end) {
    for (int64_t row = 0; row < generator->rows; row++) {
        int32_t *text = text_of(generator, row);
        for (int64_t position = generator->seen; generator->has_ended[row] && position < end; position++)
            text[position] = text[0];
    }
}

static void note_ending(Generator *generator, const Continuation *continuation, int64_t row, int32_t token) {
    const DlcProgram *program = generator->session->program;
    Ending *ending = &continuation->endings[row];
    if (is_stop_token(program, token) || (continuation->also_stops && *continuation->also_stops == token))
        *ending = ENDED_BY_TOKEN;
    else if (generator->seen + 1 - continuation->prompts[row].length == continuation->max_tokens)
        *ending = ENDED_BY_MAX_TOKENS;
    else if (generator->seen == generation_most_tokens(program))
        *ending = ENDED_BY_BOUND;
    generator->has_ended[row] = *ending != ENDED_BY_CALLER;
}

bool generator_continue(Generator *generator, const Continuation *continuation, Error *error) {
    int64_t vocabulary = generator->session->program->generation.vocabulary;
    if (!begin(generator, continuation, error))
        return false;
    for (int64_t position; (position = next_draw(generator, continuation));) {
        const float *logits = NULL;
        fill_ended_texts(generator, position);
        if (!read_tokens(generator, position, &logits, error))
            return false;
        for (int64_t row = 0; row < generator->rows; row++) {
            const Prompt *prompt = &continuation->prompts[row];
            if (generator->has_ended[row] || position < prompt->length)
                continue;
            int32_t token = sample_token(&continuation->sampling, (Draw){prompt->number, position},
                                         logits + row * vocabulary, vocabulary, generator->candidates);
            if (token < 0)
                return FAIL(error, "the logits after %jd tokens are not finite", position);
            text_of(generator, row)[position] = token;
            note_ending(generator, continuation, row, token);
            if (!continuation->take_token(continuation->context, row, token))
                return true;
        }
    }
    return true;
}
