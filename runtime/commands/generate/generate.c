// `generate`: continues each row's tokens, and writes the new ones. prompts.c takes over if there is no --data.
#include <stdlib.h>
#include <strings.h>

#include "common/macros.h"
#include "runtime/commands/commands.h"
#include "runtime/commands/generate/continuing.h"
#include "runtime/data/writers/predictions.h"
#include "runtime/terminal/signals.h"

enum { DEFAULT_MAX_TOKENS = 256 };

// The program's inputs and outputs, as generation has them.
typedef struct {
    DlcTensor *inputs;
    DlcReader *readers;
    DlcTensor outputs[2]; // the new tokens, and the place of their text in Texts.spellings
    int64_t output_count;
    int32_t *places;
    Predictions *predictions;
} Columns;

static bool write_batch(const Texts *texts, const Columns *columns, int64_t rows, Error *error) {
    if (texts->streams)
        return stream_text(span_of("\n"), error);
    RaggedRows outputs = {(void *[]){texts->tokens, columns->places}, (RowShape *[]){texts->lengths, NULL}, NULL};
    return predictions_write(columns->predictions, &outputs, rows, error);
}

static bool continue_rows(Texts *texts, const Columns *columns, Error *error) {
    const Rows *set = &texts->job->data;
    for (Batch batch = {0}; batch.position.row + batch.rows < set->count;) {
        FeedPosition position = {.row = batch.position.row + batch.rows};
        if (!feed_read_before(set->feed, position, position.row + set->run_rows, &batch, error))
            return false;
        batch.rows = MIN(batch.rows, set->count - position.row);
        if (!texts_continue(texts, &batch.inputs, batch.rows, position.row, error) ||
            !write_batch(texts, columns, batch.rows, error))
            return FAIL_WITHIN(error, "in rows %jd to %jd: ", position.row + 1, position.row + batch.rows);
    }
    return texts->streams || predictions_commit(columns->predictions, error);
}

static bool open_predictions(const Texts *texts, Columns *columns, Error *error) {
    const Job *job = texts->job;
    if (!(columns->places = allocate(job->session->rows, sizeof *columns->places, error)))
        return false;
    for (int32_t row = 0; row < job->session->rows; row++)
        columns->places[row] = row;
    columns->predictions =
        predictions_open_with_texts(job->arguments->out, columns->outputs, columns->output_count,
                                    columns->output_count > 1 ? texts->spellings : NULL, job->data.dataset, error);
    return columns->predictions != NULL;
}

// Rows that were conversations are answered, as with --chat.
static bool generate_from_data(Texts *texts, Columns *columns, Error *error) {
    Job *job = texts->job;
    if (!job_open_in_order(job, &job->data, error))
        return false;
    texts->is_answer |= dataset_has_conversations(job->data.dataset, job->program->generation.tokens);
    return (!texts->is_answer || texts->code->find_turn_end(job->program, &texts->turn_end, error)) &&
           (texts->streams || open_predictions(texts, columns, error)) && continue_rows(texts, columns, error);
}

// Makes its axis ragged, if the model trains at one length.
static DlcTensor tokens_of_any_length(const DlcProgram *program, DlcTensor tokens) {
    if (!tensor_is_ragged(&tokens))
        tokens.extents[0] = (DlcSize){1, program->sizes.seen_variable};
    tokens.shape_text = "[batch, length]";
    return tokens;
}

// A decoder's tokens are the same for every row, so they take their rows from the encoder's column.
static void read_as_prompts(const Job *job, DlcReader *reader) {
    int64_t encoder = generation_encoder_input(job->program);
    reader->tokens.is_prompt = true;
    reader->tokens.is_chat_prompt = job->arguments->chat;
    reader->tokens.system_prompt = job->arguments->system;
    if (encoder >= 0) {
        reader->tokens.has_only_start = true;
        reader->columns = job->program->readers[encoder].columns;
        reader->column_count = 1;
    }
}

static bool describe_inputs(Job *job, Columns *columns, Error *error) {
    const DlcProgram *program = job->program;
    int64_t count = program->input_count, tokens = program->generation.tokens;
    if (!(columns->inputs = allocate(count, sizeof *columns->inputs, error)) ||
        !(columns->readers = allocate(count, sizeof *columns->readers, error)))
        return false;
    job->data.request.inputs = memcpy(columns->inputs, program->inputs, count * sizeof *columns->inputs);
    job->data.request.readers = memcpy(columns->readers, program->readers, count * sizeof *columns->readers);
    columns->inputs[tokens] = tokens_of_any_length(program, program->inputs[tokens]);
    if (generation_tokenizing(program)->tokenizer)
        read_as_prompts(job, &columns->readers[tokens]);
    return true;
}

// NPZ has no texts of any length.
static bool describe_outputs(const Texts *texts, Columns *columns, Error *error) {
    const Arguments *arguments = texts->job->arguments;
    const char *format = arguments->data_options.format, *dot = arguments->out ? strrchr(arguments->out, '.') : NULL;
    if (!format && dot)
        format = dot + 1;
    bool is_npz = format && strcasecmp(format, "npz") == 0;
    columns->outputs[0] = texts->output;
    columns->outputs[1] = (DlcTensor){"text", .type = DLC_I32};
    columns->output_count = texts->code && !is_npz ? 2 : 1;
    return !arguments->out ||
           predictions_check(arguments->out, columns->outputs, columns->output_count, &arguments->data_options, error);
}

static bool check_usage(const Texts *texts, Error *error) {
    const DlcProgram *program = texts->job->program;
    const Arguments *arguments = texts->job->arguments;
    if (texts->job->group)
        return FAIL_USAGE(error, "generate runs on one device");
    if (!texts->code && (texts->is_answer || !arguments->data.count))
        return FAIL_USAGE(error, "%s has no `tokenizer` reader for %s, so it takes only ids, from --data",
                          program->source_name, program->inputs[program->generation.tokens].name);
    if (texts->is_answer && generation_encoder_input(program) >= 0)
        return FAIL_USAGE(error, "%s has an encoder, so it takes --prompt or --data but cannot chat",
                          program->source_name);
    return true;
}

bool command_generate(Job *job, Error *error) {
    const DlcProgram *program = job->program;
    const Arguments *arguments = job->arguments;
    if (!program_can(program, TASK_GENERATE_STEP))
        return FAIL(error, "%s has no `generate` block", program->source_name);
    int64_t max_tokens = arguments->max_tokens == NOT_GIVEN ? DEFAULT_MAX_TOKENS : arguments->max_tokens;
    DlcTensor output = {"ids", DLC_I32, .rank = 1, .dims = {MIN(max_tokens, generation_most_tokens(program) + 1)}};
    const DlcTokenizer *tokenizer = generation_tokenizing(program)->tokenizer;
    Texts texts = {job, tokens_of_any_length(program, output), tokenizer ? tokenizer->text_code : NULL,
                   .is_answer = arguments->chat || arguments->messages};
    Columns columns = {0};
    if (arguments->out) // a stream has nothing to finish
        catch_stop_signals();
    bool ok =
        check_usage(&texts, error) && describe_outputs(&texts, &columns, error) &&
        job_start_inference(job, TASK_GENERATE, error) && job_load_weights(job, error) &&
        describe_inputs(job, &columns, error) && texts_open(&texts, error) &&
        (arguments->data.count ? generate_from_data(&texts, &columns, error) : generate_from_prompts(&texts, error));
    if (ok && texts.cut_short)
        note(job->messages, "%jd of the texts ended because the model can take only %jd tokens", texts.cut_short,
             generation_most_tokens(program));
    predictions_close(columns.predictions);
    texts_close(&texts);
    rows_close(&job->data);
    free(columns.inputs);
    free(columns.readers);
    free(columns.places);
    return ok;
}
