// `generate`: continues each row's tokens, and writes the new ones.
#include <stdlib.h>

#include "common/macros.h"
#include "runtime/commands/job.h"
#include "runtime/commands/signals.h"
#include "runtime/data/writers/predictions.h"
#include "runtime/generation/generator.h"

enum { DEFAULT_MAX_TOKENS = 256 };

// The texts of one batch.
typedef struct {
    Job *job;
    Generator *generator;
    Predictions *predictions;
    DlcTensor output; // describes `tokens`
    Prompt *prompts;
    Ending *endings;
    int32_t *tokens; // the new ones, with room for the most in each row
    RowShape *lengths;
    int64_t cut_short; // in all batches: the texts that reached the model's bound
} Texts;

static bool take_token(void *context, int64_t row, int32_t token) {
    Texts *texts = context;
    texts->tokens[row * texts->output.dims[0] + texts->lengths[row].dims[0]++] = token;
    return !stop_requested();
}

static bool open_texts(Texts *texts, Error *error) {
    const Job *job = texts->job;
    int64_t rows = job->session->rows;
    return (texts->prompts = allocate(rows, sizeof(Prompt), error)) &&
           (texts->endings = allocate(rows, sizeof(Ending), error)) &&
           (texts->tokens = allocate(rows * texts->output.dims[0], sizeof(int32_t), error)) &&
           (texts->lengths = allocate(rows, sizeof(RowShape), error)) &&
           (texts->generator = generator_open(job->session, error)) &&
           (texts->predictions = predictions_open(job->arguments->out, &texts->output, 1, job->data.dataset, error));
}

static void close_texts(Texts *texts) {
    predictions_close(texts->predictions);
    generator_close(texts->generator);
    free(texts->prompts);
    free(texts->endings);
    free(texts->tokens);
    free(texts->lengths);
}

// The other inputs are padded as in prediction. Their sizes must suit the model at any length of the tokens.
static void *const *pack_other_inputs(const Job *job, const Batch *batch, Error *error) {
    const DlcProgram *program = job->program;
    const DlcTensor *tokens = &program->inputs[program->generation.tokens];
    SizeValues sizes = sizes_of_rows(program, &batch->inputs, NULL, batch->rows), longest = sizes;
    if (tensor_is_ragged(tokens))
        longest.of[size_of_axis(program, tokens, 0)] = tokens->dims[0];
    if (!check_sizes(job->session, TASK_GENERATE_STEP, &longest, error))
        return NULL;
    return packer_pack(job->data.packer, &(RowChoice){&batch->inputs, NULL, batch->rows, sizes, batch->position.row});
}

static bool continue_batch(Texts *texts, const Batch *batch, Error *error) {
    const Job *job = texts->job;
    int64_t input = job->program->generation.tokens;
    for (int64_t row = 0; row < batch->rows; row++) {
        RowView prompt = ragged_row(&batch->inputs, &job->data.request.inputs[input], input, row);
        texts->prompts[row] = (Prompt){prompt.values, prompt.shape.dims[0], batch->position.row + row};
        texts->lengths[row] = (RowShape){0};
        if (prompt.shape.dims[0] < 1)
            return FAIL(error, "row %jd has no tokens to continue", batch->position.row + row + 1);
    }
    Continuation continuation = {texts->prompts,
                                 batch->rows,
                                 pack_other_inputs(job, batch, error),
                                 .max_tokens = texts->output.dims[0],
                                 .sampling = job->arguments->sampling,
                                 .take_token = take_token,
                                 .context = texts,
                                 .endings = texts->endings};
    continuation.sampling.seed = job->session->seed;
    if (!continuation.inputs || !generator_continue(texts->generator, &continuation, error))
        return false;
    if (stop_requested())
        return FAIL(error, "interrupted");
    for (int64_t row = 0; row < batch->rows; row++)
        texts->cut_short += texts->endings[row] == ENDED_BY_BOUND;
    RaggedRows rows = {.values = (void *const *)&texts->tokens, .shapes = &texts->lengths};
    return predictions_write(texts->predictions, &rows, batch->rows, error);
}

static bool continue_rows(Texts *texts, Error *error) {
    const Job *job = texts->job;
    const Rows *set = &job->data;
    for (Batch batch = {0}; batch.position.row + batch.rows < set->count;) {
        FeedPosition position = {.row = batch.position.row + batch.rows};
        if (!feed_read_before(set->feed, position, position.row + set->run_rows, &batch, error))
            return false;
        batch.rows = MIN(batch.rows, set->count - position.row);
        if (!continue_batch(texts, &batch, error))
            return FAIL_WITHIN(error, "in rows %jd to %jd: ", position.row + 1, position.row + batch.rows);
    }
    if (texts->cut_short)
        note(job->messages, "%jd of the texts ended because the model can take only %jd tokens", texts->cut_short,
             generation_most_tokens(job->program));
    return predictions_commit(texts->predictions, error);
}

// Makes its axis ragged, if the model trains at one length.
static DlcTensor tokens_of_any_length(const DlcProgram *program, DlcTensor tokens) {
    if (!tensor_is_ragged(&tokens))
        tokens.extents[0] = (DlcSize){1, program->sizes.seen_variable};
    tokens.shape_text = "[batch, length]";
    return tokens;
}

static bool open_prompts(Job *job, DlcTensor *inputs, Error *error) {
    const DlcProgram *program = job->program;
    for (int64_t i = 0; i < program->input_count; i++)
        inputs[i] = program->inputs[i];
    inputs[program->generation.tokens] = tokens_of_any_length(program, inputs[program->generation.tokens]);
    job->data.request.inputs = inputs;
    return job_open_in_order(job, &job->data, error);
}

bool command_generate(Job *job, Error *error) {
    const DlcProgram *program = job->program;
    const Arguments *arguments = job->arguments;
    if (!program_can(program, TASK_GENERATE_STEP))
        return FAIL(error, "%s has no `generate` block", program->source_name);
    if (job->group)
        return FAIL_USAGE(error, "generate runs on one device");
    int64_t max_tokens = arguments->max_tokens == NOT_GIVEN ? DEFAULT_MAX_TOKENS : arguments->max_tokens;
    DlcTensor output = {"ids", DLC_I32, .rank = 1, .dims = {MIN(max_tokens, generation_most_tokens(program) + 1)}};
    Texts texts = {job, .output = tokens_of_any_length(program, output)};
    DlcTensor *inputs = allocate(program->input_count, sizeof *inputs, error);
    catch_stop_signals();
    bool ok = inputs && predictions_check(arguments->out, &texts.output, 1, &arguments->data_options, error) &&
              job_start_inference(job, TASK_GENERATE, error) && job_load_weights(job, error) &&
              open_prompts(job, inputs, error) && open_texts(&texts, error) && continue_rows(&texts, error);
    close_texts(&texts);
    rows_close(&job->data);
    free(inputs);
    return ok;
}
