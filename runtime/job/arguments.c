#include "runtime/job/arguments.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/names.h"
#include "runtime/job/usage.h"

enum { MAX_THREADS = 1024 };

const char *const command_names[COMMAND_COUNT] = {"fit", "eval", "predict", "generate", "plan", "curves", "export"};

bool parse_setting(const char *setting, char **name, double *value, Error *error) {
    const char *equals = strchr(setting, '=');
    char *end = NULL;
    if (equals)
        *value = strtod(equals + 1, &end);
    if (!equals || end == equals + 1 || *end || isnan(*value))
        return FAIL_USAGE(error, "--set takes NAME=NUMBER, not '%s'", setting);
    return (*name = allocate_text(error, "%.*s", (int)(equals - setting), setting)) != NULL;
}

// A path may contain an equals sign too, so what precedes one is a weight's name unless the whole is a file.
static bool add_weights(UNUSED const Option *option, char *text, void *settings, Error *error) {
    Arguments *arguments = settings;
    WeightSource *source = &arguments->weights[arguments->weight_count++];
    char *equals = strchr(text, '=');
    source->path = text;
    if (!equals || memchr(text, '/', equals - text) || file_exists(text))
        return true;
    *equals = '\0';
    source->table = text;
    source->path = equals + 1;
    return table_named(arguments->program, text) >= 0 ||
           FAIL_USAGE(error, "--weights %s=%s is not a file, and the program has no weight called '%s'", text,
                      equals + 1, text);
}

// What a flag that qualifies --weights applies to: the one before it, or else the first.
static WeightSource *latest_weights(const Arguments *arguments) {
    return &arguments->weights[MAX(arguments->weight_count - 1, 0)];
}

static bool add_map(UNUSED const Option *option, char *text, void *settings, Error *error) {
    Arguments *arguments = settings;
    char *equals = strchr(text, '=');
    if (!equals)
        return FAIL_USAGE(error, "--map-prefix takes FROM=TO, either of which may be empty, not '%s'", text);
    *equals = '\0';
    WeightSource *source = latest_weights(arguments);
    if (source->map_count++ == 0)
        source->maps = &arguments->maps[arguments->map_count];
    arguments->maps[arguments->map_count++] = (PrefixMap){text, equals + 1};
    return true;
}

static bool set_table_words(const Option *option, char *path, void *settings, Error *error) {
    return option_set_text(option, path, &latest_weights(settings)->words, error);
}

static bool add_word(const Option *option, char *word, void *field, Error *error) {
    Words *words = field;
    return option_set_text(option, word, &words->items[words->count++], error);
}

static bool set_temperature(const Option *option, char *text, void *field, Error *error) {
    char *end;
    double number = *(double *)field = strtod(text, &end);
    return (end > text && !*end && number >= 0 && isfinite(number)) ||
           FAIL_USAGE(error, "%s takes a number that is not negative, not '%s'", option->name, text);
}

static bool set_share(const Option *option, char *text, void *field, Error *error) {
    char *end;
    double number = *(double *)field = strtod(text, &end);
    return (end > text && !*end && number > 0 && number <= 1) ||
           FAIL_USAGE(error, "%s takes a number above 0 and at most 1, not '%s'", option->name, text);
}

static bool set_split(SplitOptions *split, SplitRule rule, const char *column, Error *error) {
    if (split->column)
        return FAIL(error, "give only one of --val-stratify, --val-group and --val-time");
    split->rule = rule;
    split->column = column;
    return true;
}

static bool split_by_class(UNUSED const Option *option, char *column, void *split, Error *error) {
    return set_split(split, SPLIT_BY_CLASS, column, error);
}

static bool split_by_group(UNUSED const Option *option, char *column, void *split, Error *error) {
    return set_split(split, SPLIT_BY_GROUP, column, error);
}

static bool split_by_time(UNUSED const Option *option, char *column, void *split, Error *error) {
    return set_split(split, SPLIT_BY_TIME, column, error);
}

#define FIELD(setter, name) setter, offsetof(Arguments, name)
#define SWITCH(name) FIELD(option_set_switch, name)
#define TEXT(name) FIELD(option_set_text, name)
#define NUMBER(name, least, most) FIELD(option_set_number, name), least, most

const Option command_options[] = {
    {"--data", "SRC", "[NAME=]FILE, a folder, a pattern or -; repeat it for more inputs or rows", FIELD(add_word, data),
     .commands = FOR_RUNNING},
    {"--val", "SRC|N%", "validation rows, which choose best.safetensors; or a share of --data",
     FIELD(add_word, validation), .commands = FOR_FIT},
    {"--val-stratify", "COLUMN", "with --val N%: as much of each of its values (default: a text label)",
     FIELD(split_by_class, data_options.split), .commands = FOR_FIT},
    {"--val-group", "COLUMN", "with --val N%: keep rows that share a value together",
     FIELD(split_by_group, data_options.split), .commands = FOR_FIT},
    {"--val-time", "COLUMN", "with --val N%: take the last rows by this date or number",
     FIELD(split_by_time, data_options.split), .commands = FOR_FIT},
    {"--out", "DIR", "the run's folder (default: run)", TEXT(out), .commands = FOR_FIT},
    {"--out", "FILE", "where each row's new ids and text go, such as a .jsonl file", TEXT(out),
     .commands = FOR_GENERATE},
    {"--prompt", "TEXT", "continue this text, and print what is new", TEXT(prompt), .commands = FOR_GENERATE},
    {"--chat", NULL, "answer as the assistant: --prompt, --data, or each line of standard input", SWITCH(chat),
     .commands = FOR_GENERATE},
    {"--system", "TEXT", "the system's message, at the start of a conversation", TEXT(system),
     .commands = FOR_GENERATE},
    {"--messages", "JSON", "answer this conversation, a list with a role and a content in each item", TEXT(messages),
     .commands = FOR_GENERATE},
    {"--max-tokens", "N", "add at most N tokens to a text (default: 256)", NUMBER(max_tokens, 1, INT32_MAX),
     .commands = FOR_GENERATE},
    {"--temperature", "T", "divide the logits by T; 0 takes the likeliest token (default: 1)",
     FIELD(set_temperature, sampling.temperature), .commands = FOR_GENERATE},
    {"--top-k", "K", "draw only among the K likeliest tokens", NUMBER(sampling.top_k, 0, INT32_MAX),
     .commands = FOR_GENERATE},
    {"--top-p", "P", "draw only among the likeliest tokens that have this share of the probability",
     FIELD(set_share, sampling.top_p), .commands = FOR_GENERATE},
    {"--out", "FILE", "where predictions go: .csv, .tsv, .jsonl, .parquet, .npz, or - for a pipe", TEXT(out),
     .commands = FOR_PREDICT},
    {"--out", "FILE", "where the page goes (default: curves.html)", TEXT(out), .commands = FOR_CURVES},
    {"--out", "DIR", "the Hugging Face folder to write", TEXT(out), .commands = FOR_EXPORT},
    {"--weights", "FOLDER|FILE", "first the published folder, and then what was trained", .set = add_weights,
     .commands = FOR_EXPORT},
    {"--dtype", "TYPE", "of the tensors: f32 (the default), or bf16, which rounds", TEXT(dtype),
     .commands = FOR_EXPORT},
    {"--overwrite", NULL, "write into a folder that is not empty", SWITCH(overwrite), .commands = FOR_EXPORT},
    {"--epochs", "N", "train until N epochs are done in all", NUMBER(epochs, 0, INT32_MAX), .commands = FOR_FIT},
    {"--steps", "N", "train until N updates are done in all", NUMBER(steps, 0, INT32_MAX), .commands = FOR_FIT},
    {"--resume", NULL, "go on from the folder's last checkpoint", SWITCH(resume), .commands = FOR_FIT},
    {"--data-changed", NULL, "with --resume: accept new values in as many rows", SWITCH(data_changed),
     .commands = FOR_FIT},
    {"--overwrite", NULL, "replace the run that the folder holds", SWITCH(overwrite), .commands = FOR_FIT},
    {"--no-shuffle", NULL, "take the rows in their order", SWITCH(no_shuffle), .commands = FOR_FIT},
    {"--no-train-metrics", NULL, "measure no metrics on a sample of the training rows", SWITCH(no_train_metrics),
     .commands = FOR_FIT},
    {"--log-every", "N", "steps between log lines (default: 50, and each epoch)", NUMBER(log_every, 1, INT32_MAX),
     .commands = FOR_FIT},
    {"--eval-every", "N", "steps between validations (default: an epoch)", NUMBER(eval_every, 1, INT32_MAX),
     .commands = FOR_FIT},
    {"--save-every", "N", "steps between checkpoints (default: about an epoch)", NUMBER(save_every, 1, INT32_MAX),
     .commands = FOR_FIT},
    {"--patience", "N", "stop after N validations without a better score", NUMBER(patience, 1, INT32_MAX),
     .commands = FOR_FIT},
    {"--val-device", "DEVICE", "validate on cpu or cuda:N while training goes on", TEXT(validation_device),
     .commands = FOR_FIT},
    {"--ranks", "N", "plan for N such devices that share each batch", NUMBER(ranks, 1, 1 << 16), .commands = FOR_PLAN},
    {"--watch", "DIR", "score each new checkpoint of a run, until interrupted", TEXT(watch), .commands = FOR_EVAL},
    {"--json", NULL, "print the result as JSON", SWITCH(json), .commands = FOR_EVAL | FOR_PLAN},
    {"--weights", "[NAME=]FILE", "safetensors, their folder, or NPY or text vectors for one table; may repeat",
     .set = add_weights, .commands = FOR_PLAN | FOR_RUNNING},
    {"--map-prefix", "FROM=TO", "rename tensors of the --weights before it; may repeat", .set = add_map,
     .commands = FOR_RUNNING | FOR_EXPORT},
    {"--words", "FILE", "the word of each row, for the vectors before it", .set = set_table_words,
     .commands = FOR_RUNNING},
    {"--partial", NULL, "load the weights that match, and list the rest", SWITCH(partial), .commands = FOR_RUNNING},
    {"--ema", NULL, "use the moving averages of a last.safetensors", SWITCH(ema),
     .commands = FOR_EVAL | FOR_PREDICT | FOR_GENERATE | FOR_EXPORT},
    {"--max-batches", "N", "evaluate, validate or predict only the first N batches", NUMBER(max_batches, 1, INT32_MAX),
     .commands = FOR_RUNNING},
    {"--seed", "N", "of initial values, shuffling and dropout (default: 0)", NUMBER(seed, 0, INT64_MAX),
     .commands = FOR_RUNNING},
    {"--profile", NULL, "print each kernel's time, GFLOP/s and GB/s", SWITCH(profile), .commands = FOR_RUNNING},
    {"--find-non-finite", NULL, "name the line that makes the first NaN or infinity (slow)", SWITCH(find_non_finite),
     .commands = FOR_RUNNING},
    {"--device", "DEVICE", "auto (the default), cpu, cuda, cuda:0,1,... or cuda:all", TEXT(device),
     .commands = FOR_ALL},
    {"--tf32", NULL, "let a GPU multiply matrices with less precision", SWITCH(tf32), .commands = FOR_ALL},
    {"--self-check", "MODE", "of a GPU's fast paths: on (the default), strict, again or off", TEXT(self_check),
     .commands = FOR_ALL},
    {"--no-fast-path", "LIST", "do without cudnn, mma-attention, cublaslt, cublas, or all", TEXT(no_fast_path),
     .commands = FOR_ALL},
    {"--batch-size", "N", "rows in a batch", NUMBER(batch_size, 1, INT32_MAX), .commands = FOR_ALL},
    {"--threads", "N", "(default: every core that the process may use)", NUMBER(threads, 1, MAX_THREADS),
     .commands = FOR_ALL},
    {"--memory-limit", "SIZE", "such as 512M or 2G; batches are split to fit it", FIELD(option_set_size, memory_limit),
     .commands = FOR_ALL},
    {"--set", "NAME=VALUE", "replace one of the program's flags; may repeat", FIELD(add_word, settings),
     .commands = FOR_ALL},
    {"--alone", NULL, "under a launcher, run as a process of its own", SWITCH(alone), .commands = FOR_ALL},
    {"--timeout", "SECONDS", "how long one rank waits for the others (default: 600)", NUMBER(timeout, 1, INT32_MAX),
     .commands = FOR_ALL},
    {"--help", NULL, "print this; after a command, its flags only", SWITCH(help),
     .commands = FOR_ALL | FOR_CURVES | FOR_EXPORT},
    {"-h", NULL, NULL, SWITCH(help), .commands = FOR_ALL | FOR_CURVES | FOR_EXPORT},
    {"--version", NULL, "print the compiler, targets and source hash", SWITCH(version),
     .commands = FOR_ALL | FOR_CURVES | FOR_EXPORT},
    {"--licenses", NULL, "print the notices of the libraries that it contains", SWITCH(licenses),
     .commands = FOR_ALL | FOR_CURVES | FOR_EXPORT},
    {0},
};

static bool take_operand(const char *word, void *settings, Error *error) {
    Arguments *arguments = settings;
    if (arguments->command != COMMAND_CURVES)
        return FAIL(error, "unexpected '%s'; the command comes first, and everything else follows a --flag", word);
    arguments->runs.items[arguments->runs.count++] = word;
    return true;
}

// Whether two names are the same but for `-` and `_`.
static bool is_spelt_alike(const char *a, const char *b) {
    while (*a && (*a == *b || (*a == '-' && *b == '_')))
        a++, b++;
    return !*a && !*b;
}

static bool is_rate(const char *name) {
    return is_spelt_alike(name, "lr") || is_spelt_alike(name, "learning_rate");
}

// What other training scripts take as an option may be one of the program's flags here.
static bool advise_setting(const char *name, const void *settings, Error *error) {
    const DlcProgram *program = ((const Arguments *)settings)->program;
    for (int64_t i = 0; i < program->flag_count; i++) {
        const char *flag = program->flags[i].name;
        if (is_spelt_alike(name, flag) || (is_rate(name) && is_rate(flag))) {
            error_append(error, "; did you mean --set %s=VALUE?", flag);
            return true;
        }
    }
    if (is_rate(name))
        error_append(error, "; the rate is fixed in %s, where `flag lr = 1e-3` would let --set lr=VALUE change it",
                     program->source_name);
    return is_rate(name);
}

static bool parse_words(Arguments *arguments, int count, char **words, Error *error) {
    if (count > 1 && *words[1] != '-') {
        while (arguments->command < COMMAND_COUNT && strcmp(words[1], command_names[arguments->command]) != 0)
            arguments->command++;
        if (arguments->command == COMMAND_COUNT)
            return FAIL(error,
                        "unknown command '%s'; the commands are fit, eval, predict, generate, plan, curves and export",
                        words[1]);
        arguments->names_command = true;
    }
    const OptionTable tables[] = {{command_options, arguments}, {data_options, &arguments->data_options}};
    CommandLine line = {
        tables,       COUNT_OF(tables), "unknown flag %s", command_names[arguments->command], (int)arguments->command,
        take_operand, advise_setting};
    return command_line_parse(&line, count - arguments->names_command, words + arguments->names_command, error);
}

// "--val 20%" is a share, unless a file has that name.
static bool read_held_out_share(Arguments *arguments, Error *error) {
    SplitOptions *split = &arguments->data_options.split;
    for (int i = 0; i < arguments->validation.count; i++) {
        const char *word = arguments->validation.items[i];
        if (!has_suffix(word, "%") || file_exists(word))
            continue;
        char *end;
        double percent = strtod(word, &end);
        split->parts = percent > 0 && percent < 100 ? llround(percent * SPLIT_PARTS / 100) : 0;
        if (strcmp(end, "%") != 0 || split->parts == 0)
            return FAIL(error, "--val takes a share above 0%% and below 100%%, such as 20%%, not '%s'", word);
        if (arguments->validation.count > 1)
            return FAIL(error, "--val %s cannot go with another --val", word);
    }
    return split->parts || !split->column ||
           FAIL(error, "--val-stratify, --val-group and --val-time need a share, such as --val 20%%");
}

bool arguments_only_print(const Arguments *arguments) {
    return arguments->help || arguments->version || arguments->licenses;
}

bool names_several_gpus(const char *device) {
    return strchr(device, ',') || strcmp(device, "cuda:all") == 0;
}

bool arguments_parse(Arguments *arguments, const DlcProgram *program, int count, char **words, Error *error) {
    *arguments = (Arguments){.program = program, .device = "auto", .sampling = {.temperature = 1, .top_p = 1}};
    for (const Option *option = command_options; option->name; option++)
        if (option->set == option_set_number)
            *(int64_t *)((char *)arguments + option->field) = NOT_GIVEN;
    // No list can be longer than the command line.
    if (!(arguments->data.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->validation.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->runs.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->settings.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->weights = allocate(count, sizeof(WeightSource), error)) ||
        !(arguments->maps = allocate(count, sizeof(PrefixMap), error)))
        return false;
    bool ok = parse_words(arguments, count, words, error);
    if (ok && !arguments_only_print(arguments))
        ok = check_combination(arguments, error) && read_held_out_share(arguments, error) &&
             parse_fast_path_options(arguments->self_check, arguments->no_fast_path, &arguments->fast_paths, error) &&
             check_weight_options(arguments, error);
    if (arguments->command == COMMAND_FIT && !arguments->out)
        arguments->out = "run";
    if (arguments->command == COMMAND_CURVES && !arguments->out)
        arguments->out = "curves.html";
    if (arguments->command == COMMAND_GENERATE && !arguments->out)
        arguments->batch_size = 1; // texts are streamed one by one
    arguments->sampling.top_k = MAX(arguments->sampling.top_k, 0);
    if (!ok)
        error->cause = ERROR_USAGE;
    return ok;
}

void arguments_free(Arguments *arguments) {
    file_set_free(&arguments->data_options.files.replaced);
    free(arguments->data.items);
    free(arguments->validation.items);
    free(arguments->settings.items);
    free(arguments->runs.items);
    free(arguments->weights);
    free(arguments->maps);
}
