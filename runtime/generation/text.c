#include "runtime/generation/text.h"

#include "runtime/data/values/element.h"
#include "runtime/generation/generator.h"
#include "runtime/session/packer.h"
#include "runtime/text/token_row.h"

#include <stdlib.h>

struct Prompter {
    const DlcProgram *program;
    FILE *notes;
    DlcReader prompt_reader; // that of the tokens, unless an encoder takes the prompt
    // By input. Those that generation does not read have NULLs.
    RowMaker **makers;
    void **values;
    RowShape **shapes;
    json_t *messages; // NULL outside a chat
};

static void close_prompter(Prompter *prompter) {
    for (int64_t i = 0; prompter->shapes && i < prompter->program->input_count; i++) {
        row_maker_close(prompter->makers[i]);
        free(prompter->values[i]);
        free(prompter->shapes[i]);
    }
    free((void *)prompter->makers);
    free((void *)prompter->values);
    free((void *)prompter->shapes);
    json_decref(prompter->messages);
    free(prompter);
}

static bool open_input(Prompter *prompter, int64_t input, Error *error) {
    const DlcProgram *program = prompter->program;
    const DlcTensor *tensor = &program->inputs[input];
    const DlcReader *reader = &program->readers[input];
    bool is_tokens = input == program->generation.tokens;
    if (!reader->tokens.tokenizer || reader->column_count > 1 || reader->tokens.has_words)
        return FAIL_USAGE(error, "the input %s is not made from one text, so give the prompts with --data",
                          tensor->name);
    return (prompter->values[input] = allocate_batch(tensor, 1, error)) &&
           (prompter->shapes[input] = allocate(1, sizeof(RowShape), error)) &&
           (prompter->makers[input] =
                row_maker_open(is_tokens ? &prompter->prompt_reader : reader, tensor->dims[0], error));
}

static bool open_inputs(Prompter *prompter, Error *error) {
    const DlcProgram *program = prompter->program;
    if (!(prompter->makers = (RowMaker **)allocate(program->input_count, sizeof(RowMaker *), error)) ||
        !(prompter->values = (void **)allocate(program->input_count, sizeof(void *), error)) ||
        !(prompter->shapes = (RowShape **)allocate(program->input_count, sizeof(RowShape *), error)))
        return false;
    for (int64_t i = 0; i < program->input_count; i++)
        if (tasks_read_input(program, TASK_GENERATE, i) && !open_input(prompter, i, error))
            return false;
    return true;
}

static bool add_message(Prompter *prompter, const char *role, Span text, Error *error) {
    return messages_add(prompter->messages, role, text, error);
}

static bool start_chat(Prompter *prompter, const char *system, Error *error) {
    prompter->messages = json_array();
    return !system || add_message(prompter, "system", span_of(system), error);
}

static Prompter *open_prompter(const DlcProgram *program, bool is_chat, const char *system, FILE *notes, Error *error) {
    Prompter *prompter = allocate(1, sizeof *prompter, error);
    if (!prompter)
        return NULL;
    *prompter = (Prompter){program, notes, .prompt_reader = program->readers[program->generation.tokens]};
    prompter->prompt_reader.tokens.is_prompt = true;
    if (open_inputs(prompter, error) && (!is_chat || start_chat(prompter, system, error)))
        return prompter;
    close_prompter(prompter);
    return NULL;
}

static bool add_messages(Prompter *prompter, Span json, Error *error) {
    json_error_t fault;
    json_t *messages = json_loadb(json.text, json.length, JSON_ALLOW_NUL, &fault);
    bool ok = json_array_extend(prompter->messages, messages) == 0;
    json_decref(messages);
    return ok || FAIL_USAGE(error, "--messages takes a JSON list of {\"role\": ..., \"content\": ...}%s%s",
                            messages ? "" : ": ", messages ? "" : fault.text);
}

// A conversation that no longer fits loses its earliest question and answer. The system's message stays.
static const TokenRow *fit_chat(Prompter *prompter, RowMaker *maker, Error *error) {
    json_t *messages = prompter->messages;
    const char *first_role = json_string_value(json_object_get(json_array_get(messages, 0), "role"));
    size_t kept = first_role && strcmp(first_role, "system") == 0, before = json_array_size(messages);
    const TokenRow *row = NULL;
    while ((row = row_of_chat(maker, messages, error)) && row->is_cut && json_array_size(messages) > kept + 2) {
        json_array_remove(messages, kept);
        json_array_remove(messages, kept);
    }
    if (json_array_size(messages) < before)
        note(prompter->notes, "note: %zu early messages are left out, to fit the %jd tokens that the model can take",
             before - json_array_size(messages), generation_most_tokens(prompter->program));
    return row;
}

static const TokenRow *make_row(Prompter *prompter, int64_t input, Span text, Error *error) {
    RowMaker *maker = prompter->makers[input];
    bool is_tokens = input == prompter->program->generation.tokens;
    if (is_tokens && prompter->messages)
        return fit_chat(prompter, maker, error);
    row_begin(maker);
    if (!(is_tokens && generation_encoder_input(prompter->program) >= 0) && !row_add_text(maker, 0, text, error))
        return NULL;
    return row_finish(maker, error);
}

static bool make_input(Prompter *prompter, int64_t input, Span text, Error *error) {
    const DlcProgram *program = prompter->program;
    const DlcTensor *tensor = &program->inputs[input];
    const TokenRow *row = make_row(prompter, input, text, error);
    if (!row)
        return false;
    if (row->is_cut && input == program->generation.tokens)
        return FAIL(error, "the prompt has more than the %jd tokens that the model can take", tensor->dims[0]);
    if (row->is_cut && program->readers[input].part == DLC_TOKEN_IDS)
        note(prompter->notes, "note: the prompt is cut to fit the %jd tokens of %s", tensor->dims[0], tensor->name);
    prompter->shapes[input]->dims[0] = row->values.count;
    for (int64_t i = 0; i < tensor->dims[0]; i++) {
        double value = i < row->values.count ? row->values.items[i] : (double)program->readers[input].pad_token;
        elements_encode(&value, 1, tensor->type,
                        (char *)prompter->values[input] + i * element_type_of(tensor->type).bytes);
    }
    return true;
}

static bool make_inputs(Prompter *prompter, Span text, RaggedRows *inputs, Error *error) {
    for (int64_t i = 0; i < prompter->program->input_count; i++)
        if (prompter->makers[i] && !make_input(prompter, i, text, error))
            return false;
    *inputs = (RaggedRows){prompter->values, prompter->shapes, NULL};
    return true;
}

static bool find_turn_end(const DlcProgram *program, int32_t *token, Error *error) {
    RowMaker *maker = row_maker_open(&program->readers[program->generation.tokens], 1, error);
    bool ok = maker && row_maker_find_turn_end(maker, token, error);
    row_maker_close(maker);
    return ok;
}

const TextCode dlc_text_code = {open_prompter, close_prompter,    add_messages,       add_message,        make_inputs,
                                find_turn_end, text_decoder_open, text_decoder_close, text_decoder_start, text_decode};
