#include "common/base/command_line.h"

#include "common/base/size.h"
#include "common/base/spelling.h"
#include "common/macros.h"

#include <errno.h>
#include <getopt.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_BYTES = 64, SHORTEST_PART = 3 };
enum { OPERAND = 1 }; // what getopt_long gives for a word that is not an option

// The options as getopt_long takes them.
typedef struct {
    struct option *long_options;
    char *short_options;
} Spellings;

static bool is_long(const char *name) {
    return name[1] == '-';
}

static bool is_taken(const CommandLine *line, const Option *option) {
    return !line->command_name || HAS_BIT(option->commands, line->command);
}

// A switch gets an optional value, so that "-O0" stays one word and "--check=no" can be refused by name.
static bool list_spellings(const CommandLine *line, Spellings *spellings, Error *error) {
    size_t count = 0;
    for (int i = 0; i < line->table_count; i++)
        for (const Option *option = line->tables[i].options; option->name; option++)
            count++;
    if (!(spellings->long_options = allocate(count + 1, sizeof(struct option), error)) ||
        !(spellings->short_options = allocate(count + 1, strlen("o::"), error)))
        return false;
    struct option *next_long = spellings->long_options;
    char *next_short = stpcpy(spellings->short_options, "-:"); // keep the words' order, and print nothing
    for (int i = 0; i < line->table_count; i++)
        for (const Option *option = line->tables[i].options; option->name; option++) {
            if (is_long(option->name))
                *next_long++ = (struct option){.name = option->name + 2,
                                               .has_arg = option->value ? required_argument : optional_argument};
            else
                next_short += sprintf(next_short, "%c%s", option->name[1], option->value ? ":" : "::");
        }
    return true;
}

// Whether the word is the option's whole name, with or without a value: "--cpu=native", "-Dwidth=3".
static bool names_option(const char *word, const Option *option) {
    size_t length = strlen(option->name);
    if (strncmp(word, option->name, length) != 0)
        return false;
    return !word[length] || (is_long(word) ? word[length] == '=' : option->value != NULL);
}

// `value` is what getopt_long found, and `is_next_word` says that it was not joined to the name.
static bool apply(const Option *option, void *settings, char *value, bool is_next_word, Error *error) {
    if (!option->value && value && is_long(option->name))
        return FAIL(error, "%s takes no value", option->name);
    if (option->value && (!value || !*value || (is_next_word && strncmp(value, "--", 2) == 0)))
        return FAIL(error, "%s needs a value: %s %s", option->name, option->name, option->value);
    return option->set(option, option->value ? value : NULL, (char *)settings + option->field, error);
}

// The long option that a name without its dashes most likely means, or NULL: one that is spelt nearly so, or else the
// longest that is a part of it, as "epochs" is of "num-epochs".
static const char *nearest_option(const CommandLine *line, const char *name) {
    Suggestion suggestion = {.written = name};
    const char *part = NULL;
    for (const OptionTable *table = line->tables; table < line->tables + line->table_count; table++)
        for (const Option *option = table->options; option->name; option++) {
            if (!is_long(option->name) || !is_taken(line, option))
                continue;
            const char *known = option->name + 2;
            suggestion_consider(&suggestion, known);
            if (strstr(name, known) && strlen(known) >= (part ? strlen(part) + 1 : SHORTEST_PART))
                part = known;
        }
    return suggestion.nearest ? suggestion.nearest : part;
}

static bool refuse_unknown(const CommandLine *line, const char *word, Error *error) {
    char name[MAX_NAME_BYTES];
    const char *start = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    error_format(error, line->unknown_format, word);
    if (line->advise && line->advise(name, line->tables[0].settings, error))
        return false;
    for (char *c = strchr(name, '_'); c; c = strchr(c, '_'))
        *c = '-';
    const char *nearest = nearest_option(line, name);
    if (nearest)
        error_append(error, "; did you mean --%s?", nearest);
    return false;
}

static bool apply_word(const CommandLine *line, const char *word, char *value, bool is_next_word, Error *error) {
    const Option *of_other_command = NULL;
    for (const OptionTable *table = line->tables; table < line->tables + line->table_count; table++)
        for (const Option *option = table->options; option->name; option++) {
            if (names_option(word, option) && is_taken(line, option))
                return apply(option, table->settings, value, is_next_word, error);
            of_other_command = names_option(word, option) ? option : of_other_command;
        }
    if (of_other_command)
        return FAIL(error, "%s does not take %s", line->command_name, of_other_command->name);
    return refuse_unknown(line, word, error);
}

static bool apply_words(const CommandLine *line, const Spellings *spellings, int count, char **words, Error *error) {
    void *settings = line->tables[0].settings;
    optind = 0; // start afresh
    for (int start = 1;; start = optind) {
        int found = getopt_long(count, words, spellings->short_options, spellings->long_options, NULL);
        if (found == -1)
            break;
        if (!(found == OPERAND ? line->take_operand(optarg, settings, error)
                               : apply_word(line, words[start], optarg, optind > start + 1, error)))
            return false;
    }
    for (int i = optind; i < count; i++) // those after "--"
        if (!line->take_operand(words[i], settings, error))
            return false;
    return true;
}

// getopt_long's state is global, and a library shares it with its other threads and with the program that calls it.
static bool apply_words_in_turn(const CommandLine *line, const Spellings *spellings, int count, char **words,
                                Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int outer_index = optind;
    char *outer_value = optarg;
    bool ok = apply_words(line, spellings, count, words, error);
    optind = outer_index;
    optarg = outer_value;
    pthread_mutex_unlock(&lock);
    return ok;
}

bool command_line_parse(const CommandLine *line, int count, char **words, Error *error) {
    Spellings spellings = {0};
    bool ok = list_spellings(line, &spellings, error) && apply_words_in_turn(line, &spellings, count, words, error);
    free(spellings.long_options);
    free(spellings.short_options);
    if (!ok)
        error->cause = ERROR_USAGE;
    return ok;
}

bool option_set_switch(UNUSED const Option *option, UNUSED char *value, void *field, UNUSED Error *error) {
    *(bool *)field = true;
    return true;
}

bool option_set_text(UNUSED const Option *option, char *value, void *field, UNUSED Error *error) {
    *(const char **)field = value;
    return true;
}

bool option_set_text_once(const Option *option, char *value, void *field, Error *error) {
    if (*(const char **)field)
        return FAIL(error, "%s is given twice", option->name);
    return option_set_text(option, value, field, error);
}

bool option_set_number(const Option *option, char *value, void *field, Error *error) {
    char *end;
    errno = 0;
    int64_t number = *(int64_t *)field = strtoll(value, &end, 10);
    if (end > value && !*end && !errno && number >= option->least && number <= option->most)
        return true;
    return FAIL(error, "%s takes a whole number from %jd to %jd, not '%s'", option->name, option->least, option->most,
                value);
}

bool option_set_size(const Option *option, char *value, void *field, Error *error) {
    return parse_size(value, field) || FAIL(error, "%s takes a size such as 512M or 2G, not '%s'", option->name, value);
}
