// An executable's command line.
#pragma once

#include "runtime/checkpoint/weights.h"
#include "runtime/data/options/options.h"
#include "runtime/device/fast_paths.h"
#include "runtime/generation/sampling.h"

enum { NOT_GIVEN = -1 }; // a number's value without its flag

typedef struct {
    const char **items;
    int count;
} Words;

typedef struct {
    const DlcProgram *program;
    Command command;
    bool names_command, help, version, licenses;
    const char *device, *validation_device, *out, *watch, *self_check, *no_fast_path, *dtype;
    FastPathOptions fast_paths; // from `self_check` and `no_fast_path`
    Words data, validation, settings, runs;
    int64_t batch_size, threads, memory_limit, seed, timeout, ranks;
    int64_t epochs, steps, log_every, eval_every, save_every, patience, max_batches;
    bool alone, tf32, partial, ema, resume, data_changed, overwrite, no_shuffle, no_train_metrics, json, profile,
        find_non_finite;
    const char *prompt, *messages, *system;
    bool chat;
    int64_t max_tokens;
    Sampling sampling; // without its seed
    WeightSource *weights;
    int weight_count;
    PrefixMap *maps;
    int map_count;
    DataOptions data_options;
} Arguments;

extern const Option command_options[];
extern const char *const command_names[COMMAND_COUNT];

// The first word is the program's name. Every failure is wrong usage. The result points into `words`, which it may cut
// at equals signs. Call arguments_free whatever the result.
bool arguments_parse(Arguments *arguments, const DlcProgram *program, int count, char **words, Error *error);
void arguments_free(Arguments *arguments);

// Whether they ask for --help, --version or --licenses. The other options have then not been checked.
bool arguments_only_print(const Arguments *arguments);

// As "cuda:0,1" and "cuda:all" do.
bool names_several_gpus(const char *device);

// Reads what --set was given. `name` is for free().
bool parse_setting(const char *setting, char **name, double *value, Error *error);
