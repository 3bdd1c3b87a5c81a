// Command lines, for dlc and for its executables: tables of options, read by getopt_long.
#pragma once

#include "common/base/error.h"

#include <stdint.h>

typedef struct Option Option;

// Stores what an option was given, which is NULL for a switch. `field` points into the table's settings.
typedef bool OptionSetter(const Option *option, char *value, void *field, Error *error);

struct Option {
    const char *name;  // "--cpu", "-o" or "-O0"
    const char *value; // its placeholder, or NULL for a switch
    const char *help;  // NULL for another name of an option that is listed already
    OptionSetter *set;
    size_t field;        // an offset in the settings. With 0, the setter gets all of them.
    int64_t least, most; // for option_set_number
    unsigned commands;   // a mask of those that take it, for a program that has commands
};

typedef struct {
    const Option *options; // ends with one whose name is NULL
    void *settings;
} OptionTable;

typedef struct {
    const OptionTable *tables;
    int table_count;
    const char *unknown_format; // of the message for a word that names no option
    const char *command_name;   // NULL if the program has no commands
    int command;
    // Takes a word that is not an option, and the first table's settings.
    bool (*take_operand)(const char *word, void *settings, Error *error);
    // May add to the error what to write in place of an unknown option, given without its dashes, and says whether it
    // did. Otherwise the nearest option is suggested. It may be NULL.
    bool (*advise)(const char *name, const void *settings, Error *error);
} CommandLine;

// Applies the words after the first, in order. Every failure is wrong usage. Names may not be abbreviated, so that a
// new option breaks no script.
bool command_line_parse(const CommandLine *line, int count, char **words, Error *error);

// For a field that is a bool, a string, a string that may not be replaced, and an int64_t.
OptionSetter option_set_switch, option_set_text, option_set_text_once, option_set_number, option_set_size;
