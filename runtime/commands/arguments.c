#include "runtime/commands/arguments.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/size.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "common/weights/names.h"

enum {
    FIT = BIT(COMMAND_FIT),
    EVAL = BIT(COMMAND_EVAL),
    PREDICT = BIT(COMMAND_PREDICT),
    PLAN = BIT(COMMAND_PLAN),
    RUNNING = FIT | EVAL | PREDICT,
    ALL = RUNNING | PLAN,
    MAX_THREADS = 1024,
};

const char *const command_names[COMMAND_COUNT] = {"fit", "eval", "predict", "plan"};

#define FIELD(kind, name) kind, offsetof(Arguments, name), 0, 0
#define NUMBER(name, least, most) FLAG_NUMBER, offsetof(Arguments, name), least, most

const CommandFlag command_flags[] = {
    {"data", "SRC", RUNNING, FIELD(FLAG_WORDS, data),
     "FILE, NAME=FILE or a folder of images; repeat it for more inputs or rows"},
    {"val", "SRC", FIT, FIELD(FLAG_WORDS, validation), "validation rows, which choose best.safetensors"},
    {"out", "DIR", FIT, FIELD(FLAG_TEXT, out), "the run's folder (default: run)"},
    {"out", "FILE", PREDICT, FIELD(FLAG_TEXT, out), "where predictions go: .npz, .csv, .tsv or .jsonl"},
    {"epochs", "N", FIT, NUMBER(epochs, 0, INT32_MAX), "train until N epochs are done in all"},
    {"steps", "N", FIT, NUMBER(steps, 0, INT32_MAX), "train until N updates are done in all"},
    {"resume", NULL, FIT, FIELD(FLAG_SWITCH, resume), "go on from the folder's last checkpoint"},
    {"data-changed", NULL, FIT, FIELD(FLAG_SWITCH, data_changed), "with --resume: accept new values in as many rows"},
    {"overwrite", NULL, FIT, FIELD(FLAG_SWITCH, overwrite), "replace the run that the folder holds"},
    {"no-shuffle", NULL, FIT, FIELD(FLAG_SWITCH, no_shuffle), "take the rows in their order"},
    {"log-every", "N", FIT, NUMBER(log_every, 1, INT32_MAX), "steps between log lines (default: 50, and each epoch)"},
    {"eval-every", "N", FIT, NUMBER(eval_every, 1, INT32_MAX), "steps between validations (default: an epoch)"},
    {"save-every", "N", FIT, NUMBER(save_every, 1, INT32_MAX), "steps between checkpoints (default: about an epoch)"},
    {"patience", "N", FIT, NUMBER(patience, 1, INT32_MAX), "stop after N validations without a better score"},
    {"val-device", "DEVICE", FIT, FIELD(FLAG_TEXT, validation_device),
     "validate on cpu or cuda:N while training goes on"},
    {"ranks", "N", PLAN, NUMBER(ranks, 1, 1 << 16), "plan for N such devices that share each batch"},
    {"watch", "DIR", EVAL, FIELD(FLAG_TEXT, watch), "score each new checkpoint of a run, until interrupted"},
    {"json", NULL, EVAL | PLAN, FIELD(FLAG_SWITCH, json), "print the result as JSON"},
    {"weights", "[NAME=]FILE", RUNNING, FIELD(FLAG_WEIGHTS, weights),
     "safetensors, or NPY or text vectors for one table; may repeat"},
    {"map-prefix", "FROM=TO", RUNNING, FIELD(FLAG_MAP, maps), "rename tensors of the --weights before it; may repeat"},
    {"words", "FILE", RUNNING, FIELD(FLAG_TABLE_WORDS, weights), "the word of each row, for the vectors before it"},
    {"partial", NULL, RUNNING, FIELD(FLAG_SWITCH, partial), "load the weights that match, and list the rest"},
    {"ema", NULL, EVAL | PREDICT, FIELD(FLAG_SWITCH, ema), "use the moving averages of a last.safetensors"},
    {"max-batches", "N", RUNNING, NUMBER(max_batches, 1, INT32_MAX),
     "evaluate, validate or predict only the first N batches"},
    {"seed", "N", RUNNING, NUMBER(seed, 0, INT64_MAX), "of initial values, shuffling and dropout (default: 0)"},
    {"profile", NULL, RUNNING, FIELD(FLAG_SWITCH, profile), "print each kernel's time, GFLOP/s and GB/s"},
    {"find-non-finite", NULL, RUNNING, FIELD(FLAG_SWITCH, find_non_finite),
     "name the line that makes the first NaN or infinity (slow)"},
    {"device", "DEVICE", ALL, FIELD(FLAG_TEXT, device), "auto (the default), cpu, cuda, cuda:0,1,... or cuda:all"},
    {"tf32", NULL, ALL, FIELD(FLAG_SWITCH, tf32), "let a GPU multiply matrices with less precision"},
    {"batch-size", "N", ALL, NUMBER(batch_size, 1, INT32_MAX), "rows in a batch"},
    {"threads", "N", ALL, NUMBER(threads, 1, MAX_THREADS), "(default: every core that the process may use)"},
    {"memory-limit", "SIZE", ALL, FIELD(FLAG_SIZE, memory_limit), "such as 512M or 2G; batches are split to fit it"},
    {"set", "NAME=VALUE", ALL, FIELD(FLAG_WORDS, settings), "replace one of the program's flags; may repeat"},
    {"timeout", "SECONDS", ALL, NUMBER(timeout, 1, INT32_MAX), "how long one rank waits for the others (default: 600)"},
    {"help", NULL, ALL, FIELD(FLAG_SWITCH, help), "print this; after a command, its flags only"},
    {"version", NULL, ALL, FIELD(FLAG_SWITCH, version), "print the compiler, targets and source hash"},
    {0},
};

typedef struct {
    Arguments *arguments;
    const DlcProgram *program;
    char **next, **end;
} Parser;

unsigned data_flag_commands(const DataFlag *flag) {
    return flag->predict_only ? PREDICT : ALL;
}

static bool parse_number(const CommandFlag *flag, const char *text, int64_t *number, Error *error) {
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end == text || *end || errno || *number < flag->least || *number > flag->most)
        return FAIL_USAGE(error, "--%s takes a whole number from %lld to %lld, not '%s'", flag->name,
                          (long long)flag->least, (long long)flag->most, text);
    return true;
}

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
static bool add_weights(Parser *parser, char *text, Error *error) {
    WeightSource *source = &parser->arguments->weights[parser->arguments->weight_count++];
    char *equals = strchr(text, '=');
    source->path = text;
    if (!equals || memchr(text, '/', equals - text) || file_exists(text))
        return true;
    *equals = '\0';
    source->table = text;
    source->path = equals + 1;
    return table_named(parser->program, text) >= 0 ||
           FAIL_USAGE(error, "--weights %s=%s is not a file, and the program has no weight called '%s'", text,
                      equals + 1, text);
}

// What a flag that qualifies --weights applies to: the one before it, or else the first.
static WeightSource *latest_weights(const Arguments *arguments) {
    return &arguments->weights[MAX(arguments->weight_count - 1, 0)];
}

static bool add_map(Arguments *arguments, char *text, Error *error) {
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

static bool apply_flag(Parser *parser, const CommandFlag *flag, char *value, Error *error) {
    void *field = (char *)parser->arguments + flag->field;
    switch (flag->kind) {
    case FLAG_SWITCH: *(bool *)field = true; break;
    case FLAG_TEXT: *(const char **)field = value; break;
    case FLAG_WORDS: ((Words *)field)->items[((Words *)field)->count++] = value; break;
    case FLAG_TABLE_WORDS: latest_weights(parser->arguments)->words = value; break;
    case FLAG_NUMBER: return parse_number(flag, value, field, error);
    case FLAG_WEIGHTS: return add_weights(parser, value, error);
    case FLAG_MAP: return add_map(parser->arguments, value, error);
    case FLAG_SIZE:
        return parse_size(value, field) ||
               FAIL_USAGE(error, "--%s takes a size such as 512M or 2G, not '%s'", flag->name, value);
    }
    return true;
}

// The value is what followed an equals sign, or else the next word.
static bool take_value(Parser *parser, const char *name, const char *placeholder, char **value, Error *error) {
    if (!placeholder)
        return !*value || FAIL_USAGE(error, "--%s takes no value", name);
    if (!*value && parser->next < parser->end && strncmp(*parser->next, "--", 2) != 0)
        *value = *parser->next++;
    return (*value && **value) || FAIL_USAGE(error, "--%s needs a value: --%s %s", name, name, placeholder);
}

static bool parse_flag(Parser *parser, char *name, Error *error) {
    Command command = parser->arguments->command;
    char *value = strchr(name, '=');
    if (value)
        *value++ = '\0';
    bool is_known = false;
    for (const CommandFlag *flag = command_flags; flag->name; flag++) {
        is_known |= strcmp(flag->name, name) == 0;
        if (strcmp(flag->name, name) == 0 && HAS_BIT(flag->commands, command))
            return take_value(parser, name, flag->value, &value, error) && apply_flag(parser, flag, value, error);
    }
    for (const DataFlag *flag = data_flags; flag->name; flag++) {
        is_known |= strcmp(flag->name, name) == 0;
        if (strcmp(flag->name, name) == 0 && HAS_BIT(data_flag_commands(flag), command))
            return take_value(parser, name, flag->value, &value, error) &&
                   flag->set(&parser->arguments->data_options, value, error);
    }
    return is_known ? FAIL_USAGE(error, "%s does not take --%s", command_names[command], name)
                    : FAIL_USAGE(error, "unknown flag --%s", name);
}

static bool parse_words(Parser *parser, Error *error) {
    Arguments *arguments = parser->arguments;
    if (parser->next < parser->end && **parser->next != '-') {
        const char *word = *parser->next++;
        while (arguments->command < COMMAND_COUNT && strcmp(word, command_names[arguments->command]) != 0)
            arguments->command++;
        if (arguments->command == COMMAND_COUNT)
            return FAIL_USAGE(error, "unknown command '%s'; the commands are fit, eval, predict and plan", word);
        arguments->names_command = true;
    }
    while (parser->next < parser->end) {
        char *word = *parser->next++;
        if (strcmp(word, "-h") == 0)
            arguments->help = true;
        else if (strncmp(word, "--", 2) != 0)
            return FAIL_USAGE(error, "unexpected '%s'; the command comes first, and everything else follows a --flag",
                              word);
        else if (!parse_flag(parser, word + 2, error))
            return false;
    }
    return true;
}

static bool is_device_name(const char *name) {
    return strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0 || strcmp(name, "cuda") == 0 ||
           (strncmp(name, "cuda:", 5) == 0 && name[5]);
}

static bool has_weights(const DlcProgram *program) {
    for (int64_t i = 0; i < program->state_count; i++)
        if (is_model_state(&program->states[i]))
            return true;
    return false;
}

static bool check_weights(const Arguments *arguments, const DlcProgram *program, Error *error) {
    bool is_given = arguments->weight_count || arguments->watch || program->weights;
    if (!is_given && HAS_BIT(EVAL | PREDICT, arguments->command) && has_weights(program))
        return FAIL_USAGE(error, "%s needs --weights FILE, such as a run's best.safetensors",
                          command_names[arguments->command]);
    if (arguments->watch && arguments->weight_count)
        return FAIL_USAGE(error, "--watch takes its weights from the run, so it cannot go with --weights");
    if (arguments->partial && !is_given)
        return FAIL_USAGE(error, "--partial needs --weights");
    if (arguments->ema && program->ema_decay == 0)
        return FAIL_USAGE(error, "--ema: the program's train block sets no ema");
    for (const WeightSource *source = arguments->weights; source <= latest_weights(arguments); source++) {
        if (source->map_count && (!source->path || source->table))
            return FAIL_USAGE(error, "--map-prefix must follow --weights FILE");
        if (source->words && !source->table)
            return FAIL_USAGE(error, "--words must follow --weights NAME=FILE");
    }
    return true;
}

static bool check_combination(const Arguments *arguments, Error *error) {
    bool wants_validation = arguments->validation_device || arguments->eval_every != NOT_GIVEN ||
                            arguments->patience != NOT_GIVEN || arguments->max_batches != NOT_GIVEN;
    if (!is_device_name(arguments->device))
        return FAIL_USAGE(error, "--device takes auto, cpu, cuda or cuda:N, not '%s'", arguments->device);
    const char *second = arguments->validation_device;
    if (second && (!is_device_name(second) || strchr(second, ',') || strcmp(second, "cuda:all") == 0))
        return FAIL_USAGE(error, "--val-device takes cpu, cuda or cuda:N, not '%s'", second);
    if (arguments->command != COMMAND_PLAN && !arguments->data.count)
        return FAIL_USAGE(error, "%s needs --data", command_names[arguments->command]);
    if (arguments->command == COMMAND_PREDICT && !arguments->out && !arguments->data_options.draw)
        return FAIL_USAGE(error, "predict needs --out FILE");
    if (arguments->epochs != NOT_GIVEN && arguments->steps != NOT_GIVEN)
        return FAIL_USAGE(error, "give --epochs or --steps, not both");
    if (arguments->resume && arguments->overwrite)
        return FAIL_USAGE(error, "give --resume or --overwrite, not both");
    if (arguments->profile && arguments->find_non_finite)
        return FAIL_USAGE(error, "give --profile or --find-non-finite, not both");
    if (arguments->command == COMMAND_FIT && wants_validation && !arguments->validation.count)
        return FAIL_USAGE(
            error, "--eval-every, --patience, --val-device and --max-batches are about validation, which needs --val");
    return true;
}

bool arguments_parse(Arguments *arguments, const DlcProgram *program, int count, char **words, Error *error) {
    *arguments = (Arguments){.device = "auto"};
    for (const CommandFlag *flag = command_flags; flag->name; flag++)
        if (flag->kind == FLAG_NUMBER)
            *(int64_t *)((char *)arguments + flag->field) = NOT_GIVEN;
    // No list can be longer than the command line.
    if (!(arguments->data.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->validation.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->settings.items = allocate(count, sizeof(char *), error)) ||
        !(arguments->weights = allocate(count, sizeof(WeightSource), error)) ||
        !(arguments->maps = allocate(count, sizeof(PrefixMap), error)))
        return false;
    Parser parser = {arguments, program, words, words + count};
    bool ok = parse_words(&parser, error) &&
              (arguments->help || arguments->version ||
               (check_combination(arguments, error) && check_weights(arguments, program, error)));
    if (arguments->command == COMMAND_FIT && !arguments->out)
        arguments->out = "run";
    error->is_usage = !ok;
    return ok;
}

void arguments_free(Arguments *arguments) {
    file_set_free(&arguments->data_options.files.replaced);
    free(arguments->data.items);
    free(arguments->validation.items);
    free(arguments->settings.items);
    free(arguments->weights);
    free(arguments->maps);
}
