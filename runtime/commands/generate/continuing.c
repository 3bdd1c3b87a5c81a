#include "runtime/commands/generate/continuing.h"

#include "runtime/terminal/signals.h"
#include "runtime/terminal/watcher.h"

#include <stdlib.h>
#include <unistd.h>

bool texts_open(Texts *texts, Error *error) {
    const Job *job = texts->job;
    int64_t rows = job->session->rows;
    texts->streams = !job->arguments->out;
    texts->turn_end = DLC_NO_TOKEN;
    return (texts->prompts = allocate(rows, sizeof(Prompt), error)) &&
           (texts->endings = allocate(rows, sizeof(Ending), error)) &&
           (texts->tokens = allocate(rows * texts->output.dims[0], sizeof(int32_t), error)) &&
           (texts->lengths = allocate(rows, sizeof(RowShape), error)) &&
           (texts->spellings = allocate(rows, sizeof(Span), error)) &&
           (texts->generator = generator_open(job->session, error)) &&
           (!texts->code ||
            (texts->decoder = texts->code->open_decoder(generation_tokenizing(job->program)->tokenizer, error)));
}

void texts_close(Texts *texts) {
    if (texts->decoder)
        texts->code->close_decoder(texts->decoder);
    generator_close(texts->generator);
    free(texts->prompts);
    free(texts->endings);
    free(texts->tokens);
    free(texts->lengths);
    free(texts->spellings);
    free(texts->text.text);
}

// ---- Text. ----

static void start_text(const Texts *texts, int64_t row) {
    const Prompt *prompt = &texts->prompts[row];
    texts->code->start_decoding(texts->decoder, prompt->tokens, texts->is_answer ? 0 : prompt->length);
}

static bool add_text(Texts *texts, int32_t token, Error *error) {
    return (token == texts->turn_end && token != DLC_NO_TOKEN) ||
           texts->code->decode(texts->decoder, token, &texts->text, error);
}

static bool spell_row(Texts *texts, int64_t row, Error *error) {
    int64_t start = texts->text.length;
    start_text(texts, row);
    for (int64_t i = 0; i < texts->lengths[row].dims[0]; i++)
        if (!add_text(texts, texts->tokens[row * texts->output.dims[0] + i], error))
            return false;
    bool ok = add_text(texts, DLC_NO_TOKEN, error);
    texts->spellings[row].length = texts->text.length - start;
    return ok;
}

static bool spell_rows(Texts *texts, int64_t rows, Error *error) {
    for (int64_t row = 0; row < rows; row++)
        if (!spell_row(texts, row, error))
            return false;
    for (int64_t row = 0, start = 0; row < rows; start += texts->spellings[row++].length)
        texts->spellings[row].text = buffer_span(&texts->text).text + start;
    return true;
}

bool stream_text(Span text, Error *error) {
    while (!thread_watcher && text.length > 0) {
        ssize_t written = write(STDOUT_FILENO, text.text, text.length);
        if (written < 0)
            return FAIL_ERRNO(error, "cannot write to standard output");
        text = span_from(text, written);
    }
    return true;
}

// The token is DLC_NO_TOKEN at a text's end, which may release some of it. Without a tokenizer, its number is shown.
static bool stream_token(Texts *texts, int32_t token, Error *error) {
    int64_t start = texts->text.length;
    if (texts->code && !add_text(texts, token, error))
        return false;
    Span piece = span_from(buffer_span(&texts->text), start);
    if (thread_watcher && (token != DLC_NO_TOKEN || piece.length > 0))
        thread_watcher->take_token(thread_watcher, texts->prompts[0].number, token, piece);
    char number[16];
    if (!texts->code && token != DLC_NO_TOKEN) {
        bool is_first = texts->lengths[0].dims[0] == 1;
        snprintf(number, sizeof number, "%s%d", is_first ? "" : " ", token);
        piece = span_of(number);
    }
    return stream_text(piece, error);
}

// ---- Tokens. ----

static bool take_token(void *context, int64_t row, int32_t token) {
    Texts *texts = context;
    texts->tokens[row * texts->output.dims[0] + texts->lengths[row].dims[0]++] = token;
    texts->has_failed = texts->streams && !stream_token(texts, token, texts->error);
    return !texts->has_failed && !stop_requested();
}

// The other inputs are padded as in prediction. Their sizes must suit the model at any length of the tokens.
static void *const *pack_other_inputs(const Job *job, const RaggedRows *inputs, int64_t rows, int64_t first_row,
                                      Error *error) {
    const DlcProgram *program = job->program;
    const DlcTensor *tokens = &program->inputs[program->generation.tokens];
    SizeValues sizes = sizes_of_rows(program, inputs, NULL, rows), longest = sizes;
    if (tensor_is_ragged(tokens))
        longest.of[size_of_axis(program, tokens, 0)] = tokens->dims[0];
    if (!check_sizes(job->session, TASK_GENERATE_STEP, &longest, error))
        return NULL;
    return packer_pack(job->data.packer, &(RowChoice){inputs, NULL, rows, sizes, first_row});
}

static bool take_prompts(Texts *texts, const RaggedRows *inputs, int64_t rows, int64_t first_row, Error *error) {
    int64_t input = texts->job->program->generation.tokens;
    for (int64_t row = 0; row < rows; row++) {
        RowView prompt = ragged_row(inputs, &texts->job->data.request.inputs[input], input, row);
        texts->prompts[row] = (Prompt){prompt.values, prompt.shape.dims[0], first_row + row};
        texts->lengths[row] = (RowShape){0};
        if (prompt.shape.dims[0] < 1)
            return texts->job->data.dataset ? FAIL(error, "row %jd has no tokens to continue", first_row + row + 1)
                                            : FAIL(error, "the prompt has no tokens to continue");
    }
    return true;
}

bool texts_continue(Texts *texts, const RaggedRows *inputs, int64_t rows, int64_t first_row, Error *error) {
    const Job *job = texts->job;
    if (!take_prompts(texts, inputs, rows, first_row, error))
        return false;
    texts->error = error;
    texts->text.length = 0;
    if (texts->streams && texts->code)
        start_text(texts, 0);
    Continuation continuation = {texts->prompts,
                                 rows,
                                 pack_other_inputs(job, inputs, rows, first_row, error),
                                 texts->follows_on,
                                 .max_tokens = texts->output.dims[0],
                                 .sampling = job->arguments->sampling,
                                 .also_stops = texts->turn_end == DLC_NO_TOKEN ? NULL : &texts->turn_end,
                                 .take_token = take_token,
                                 .context = texts,
                                 .endings = texts->endings};
    continuation.sampling.seed = job->session->seed;
    if (!continuation.inputs || !generator_continue(texts->generator, &continuation, error) || texts->has_failed)
        return false;
    if (stop_requested())
        return FAIL(error, "interrupted");
    for (int64_t row = 0; row < rows; row++)
        texts->cut_short += texts->endings[row] == ENDED_BY_BOUND;
    if (texts->streams)
        return stream_token(texts, DLC_NO_TOKEN, error);
    return !texts->code || spell_rows(texts, rows, error);
}
