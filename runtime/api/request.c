#include "runtime/api/request.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "runtime/job/outputs.h"

// They stand where files would, also in messages.
static char DATA_NAME[] = "the data", VALIDATION_NAME[] = "the validation data", RESULT_NAME[] = "the result";

void request_begin(Request *request, const dlc_call *call) {
    static const dlc_call NO_CALL;
    *request = (Request){.call = call ? call : &NO_CALL};
    listener_begin(&request->listener, request->call);
}

static int count_words(const char *const *words) {
    int count = 0;
    while (words && words[count])
        count++;
    return count;
}

// Parsing cuts words in two, so it needs copies.
static bool append_copies(char ***next, const char *const *words, Pool *pool, Error *error) {
    for (; words && *words; words++)
        if (!(*(*next)++ = pool_keep(pool, allocate_text(error, "%s", *words), error)))
            return false;
    return true;
}

char **copy_words(const char *const *words, Pool *pool, Error *error) {
    char **copy = pool_take(pool, count_words(words) + 1, sizeof *copy, error), **next = copy;
    return copy && append_copies(&next, words, pool, error) ? copy : NULL;
}

static void append_option(char ***next, const char *name, char *value) {
    *(*next)++ = (char *)name;
    *(*next)++ = value;
}

static void give_table(Request *request, int number, const char *name, const dlc_table *table) {
    request->tables[number] = (GivenTable){table, &request->pool};
    request->arguments.data_options.given_sources[number] =
        (GivenSource){name, given_table_load, &request->tables[number]};
}

// Generation streams, unless it has rows and a place for their result.
static bool gathers_result(const Request *request, Command command) {
    bool has_rows = request->call->data;
    for (const char *const *word = request->call->options; word && *word; word++)
        has_rows |= strcmp(*word, "--data") == 0 || has_prefix(*word, "--data=");
    return command == COMMAND_PREDICT || (command == COMMAND_GENERATE && has_rows && request->wants_result);
}

bool request_parse(Request *request, Command command, const char *const *defaults, bool needs_no_data) {
    enum { MOST_OWN_WORDS = 8 };
    const dlc_call *call = request->call;
    Arguments *arguments = &request->arguments;
    Error *error = &request->error;
    int most = MOST_OWN_WORDS + count_words(defaults) + count_words(call->options);
    char **words = pool_take(&request->pool, most + 1, sizeof *words, error), **next = words;
    if (!words)
        return false;
    append_option(&next, "model", (char *)command_names[command]);
    if (call->data || needs_no_data)
        append_option(&next, "--data", DATA_NAME);
    if (call->validation)
        append_option(&next, "--val", VALIDATION_NAME);
    if (gathers_result(request, command))
        append_option(&next, "--out", RESULT_NAME);
    request->program = dlc_program;
    if (command != COMMAND_FIT && command != COMMAND_EXPORT) // a model has its weights, as if they were built in
        request->program.weights = "";
    if (!append_copies(&next, defaults, &request->pool, error) ||
        !append_copies(&next, call->options, &request->pool, error) ||
        !arguments_parse(arguments, &request->program, (int)(next - words), words, error))
        return false;
    if (arguments_only_print(arguments) || arguments->profile || arguments->watch || arguments->json)
        return FAIL_USAGE(error, "--help, --version, --licenses, --profile, --watch and --json are for an executable");
    give_table(request, 0, DATA_NAME, call->data);
    give_table(request, 1, VALIDATION_NAME, call->validation);
    if (arguments->out == RESULT_NAME) {
        arguments->data_options.given_output = &result_output;
        arguments->data_options.given_output_state = (void *)&request->result;
    }
    bool writes_files = arguments->out != RESULT_NAME || arguments->data_options.draw;
    return !writes_files || list_replaced_files(arguments, &arguments->data_options.files.replaced, error);
}

static int status_of(ErrorCause cause) {
    switch (cause) {
    case ERROR_USAGE: return DLC_WRONG_USAGE;
    case ERROR_MISSING_COLUMN: return DLC_MISSING_COLUMN;
    case ERROR_OUT_OF_MEMORY:
    case ERROR_OTHER: break;
    }
    return DLC_FAILED;
}

int request_end(Request *request, bool succeeded, dlc_table **result, dlc_error *error) {
    listener_end(&request->listener);
    arguments_free(&request->arguments);
    pool_free(&request->pool);
    bool has_stopped = request->listener.watcher.wants_stop;
    bool gives_result = result && succeeded && !has_stopped;
    if (result)
        *result = gives_result ? (dlc_table *)request->result : NULL;
    if (!gives_result)
        result_free(request->result);
    if (error && (!succeeded || has_stopped))
        snprintf(error->message, sizeof error->message, "%s", succeeded ? "interrupted" : request->error.message);
    if (succeeded || (has_stopped && request->arguments.command != COMMAND_FIT))
        return has_stopped ? DLC_STOPPED : DLC_OK;
    return status_of(request->error.cause);
}
