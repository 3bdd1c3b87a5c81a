#include "runtime/commands/help.h"

#include <string.h>

#include "common/abi/cuda_abi.h"
#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/processor/processor.h"
#include "runtime/scores/tally.h"
#include "runtime/session/run_sizes.h"

static const char *const SYNOPSES[COMMAND_COUNT] = {
    [COMMAND_FIT] = "[fit]   --data SRC [--val SRC] [--out DIR] [--epochs N | --steps N]",
    [COMMAND_EVAL] = "eval    --data SRC --weights FILE [--json]",
    [COMMAND_PREDICT] = "predict --data SRC --weights FILE --out FILE",
    [COMMAND_GENERATE] = "generate --weights FILE (--prompt TEXT | --chat | --data SRC --out FILE)",
    [COMMAND_PLAN] = "plan    [--json]",
    [COMMAND_CURVES] = "curves  RUN... [--out FILE]",
    [COMMAND_EXPORT] = "export  --weights FOLDER [--weights FILE] --out DIR",
};

static void print_columns(const DlcReader *reader) {
    printf("; by %s(...), from", reader->kind == DLC_READER_WINDOW ? "window" : reader->encoding.name);
    for (int64_t i = 0; i < reader->column_count; i++)
        printf("%s %s", i ? "," : "", reader->columns[i]);
}

static void print_inputs(const DlcProgram *program) {
    static const Task TASKS[] = {[COMMAND_FIT] = TASK_TRAIN,
                                 [COMMAND_EVAL] = TASK_EVALUATE,
                                 [COMMAND_PREDICT] = TASK_PREDICT,
                                 [COMMAND_GENERATE] = TASK_GENERATE};
    puts("\nInputs:");
    for (int64_t i = 0; i < program->input_count; i++) {
        if (input_is_hidden(program->readers, i))
            continue;
        printf("  %-24s %-26s", program->inputs[i].name, describe_rows(&program->inputs[i]).text);
        int uses = 0;
        for (int command = 0; command < COUNT_OF(TASKS); command++)
            if (tasks_read_input(program, TASKS[command], i))
                printf("%s %s", uses++ ? "," : " for", command_names[command]);
        bool is_image = program->readers && dlc_reader_takes_images(program->readers[i].kind);
        if (uses && is_image)
            printf("; from the %s images of the column %s",
                   program->readers[i].kind == DLC_READER_IMAGE ? "JPEG or PNG" : "PNG",
                   program->readers[i].columns[0]);
        if (uses && program->readers && program->readers[i].encoding.name)
            print_columns(&program->readers[i]);
        puts(uses ? "" : " not used");
    }
}

static void print_sizes(const DlcSizes *sizes) {
    for (int64_t i = 0; i < sizes->declared_count; i++)
        printf("%s  %-24s at most %jd%s\n", i ? "" : "\nSizes, each that of a batch's longest row:\n",
               sizes->declared[i].name, sizes->declared[i].bound, sizes->declared[i].is_masked ? ", masked" : "");
}

static void print_score_name(const DlcProgram *program, const char *name) {
    if (program_can(program, TASK_TRAIN) && strcmp(name, selecting_score_name(program)) == 0)
        printf("  %-24s its %s value selects best.safetensors\n", name, selects_lowest(program) ? "lowest" : "highest");
    else
        printf("  %s\n", name);
}

static void print_metrics(const DlcProgram *program) {
    bool trains = program_can(program, TASK_TRAIN);
    if (trains || program->metric_count)
        puts("\nMetrics:");
    if (trains)
        print_score_name(program, "loss");
    for (int64_t i = 0; i < program->metric_count; i++)
        if (program->metrics[i].explains < 0)
            print_score_name(program, program->metrics[i].name);
}

static void print_program(const DlcProgram *program) {
    int64_t weights = 0, trained = 0;
    for (int64_t i = 0; i < program->state_count; i++) {
        const DlcState *state = &program->states[i];
        weights += state->role == DLC_STATE_WEIGHT ? dlc_tensor_elements(&state->tensor) : 0;
        trained += state->role == DLC_STATE_WEIGHT && state->trained ? dlc_tensor_elements(&state->tensor) : 0;
    }
    printf("\nThe model %s has %lld weights, of which it trains %lld.%s\n", program->source_name, (long long)weights,
           (long long)trained, program->weights ? " Their values are built in." : "");
    printf("By default: --batch-size %lld --epochs %lld\n", (long long)program->batch_size, (long long)program->epochs);
    print_sizes(&program->sizes);
    print_inputs(program);
    for (int64_t i = 0; i < program->output_count; i++)
        printf("%s  %-24s %s\n", i ? "" : "\nOutputs:\n", program->outputs[i].name,
               describe_rows(&program->outputs[i]).text);
    print_metrics(program);
    for (int64_t i = 0; i < program->flag_count; i++)
        printf("%s  %-24s %g\n", i ? "" : "\nFlags of the model, for --set NAME=VALUE:\n", program->flags[i].name,
               program->flags[i].value);
}

static void print_flag(const Option *option) {
    char usage[64];
    snprintf(usage, sizeof usage, "%s %s", option->name, option->value ? option->value : "");
    printf("  %-24s %s\n", usage, option->help);
}

static void print_flag_heading(unsigned commands) {
    printf("\nFor");
    FOR_BITS (command, commands) {
        int still_to_come = __builtin_popcount(commands >> (command + 1));
        printf(" %s", command_names[command]);
        if (still_to_come)
            fputs(still_to_come > 1 ? "," : " and", stdout);
    }
    printf(":\n");
}

// Prints those that, of the commands shown, exactly `group` take.
static void print_flag_group(unsigned shown, unsigned group) {
    int printed = 0;
    for (const Option *flag = command_options; flag->name; flag++) {
        if (!flag->help || (flag->commands & shown) != group)
            continue;
        if (!printed++)
            print_flag_heading(group);
        print_flag(flag);
    }
}

void print_help(const DlcProgram *program, const Arguments *arguments, const char *name) {
    unsigned shown = arguments->names_command ? BIT(arguments->command) : BIT(COMMAND_COUNT) - 1;
    puts("Usage:");
    FOR_BITS (command, shown)
        printf("  %s %s\n", name, SYNOPSES[command]);
    print_program(program);
    for (int size = 1; size <= COMMAND_COUNT; size++)
        for (unsigned group = 1; group <= shown; group++)
            if (__builtin_popcount(group) == size)
                print_flag_group(shown, group);
    if (shown & FOR_ALL)
        puts("\nFor reading data and writing predictions:");
    for (const Option *flag = data_options; flag->name; flag++)
        if (flag->commands & shown)
            print_flag(flag);
}

static void print_cuda_targets(const DlcCudaProgram *cuda) {
    printf("cuda: ");
    for (int64_t i = 0; cuda->module_count && i < cuda->modules[0].cubin_count; i++)
        printf("sm_%lld, ", (long long)cuda->modules[0].cubins[i].architecture);
    printf("PTX for sm_%lld and later, from CUDA %lld.%lld\n", (long long)cuda->oldest_architecture,
           (long long)cuda->toolkit_version / 1000, (long long)cuda->toolkit_version % 1000 / 10);
}

void print_version(const DlcProgram *program) {
    printf("model: %s\nsource hash: %s\ncompiler: dlc %s\ncpu: %s\n", program->source_name, program->source_hash,
           program->compiler_version, processor_targets().text);
    if (program->cuda)
        print_cuda_targets(program->cuda);
    else
        printf("cuda: none (%s)\n", program->why_no_cuda);
}
