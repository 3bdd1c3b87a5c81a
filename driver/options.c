#include "driver/options.h"

#include "common/base/command_line.h"
#include "common/macros.h"
#include "driver/stages.h"

#include <stdlib.h>
#include <string.h>

static bool add_define(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    options->defines.items[options->defines.count++] = value;
    return (*value != '=' && strchr(value, '=')) || FAIL(error, "-D takes NAME=VALUE, not '%s'", value);
}

static bool add_weights(const Option *option, char *path, void *settings, Error *error) {
    Options *options = settings;
    return option_set_text(option, path, &options->weights.items[options->weights.count++], error);
}

static bool set_precision(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    options->passes.precision = !strcmp(value, "bf16") ? PRECISION_BF16 : PRECISION_F32;
    return !strcmp(value, type_name(precision_type(options->passes.precision))) ||
           FAIL(error, "--precision takes f32 or bf16, not '%s'", value);
}

static bool set_quantization(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    options->passes.quantize = true;
    return !strcmp(value, "int8") || FAIL(error, "--quantize takes int8, not '%s'", value);
}

static bool set_sharding(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    options->passes.sharding = !strcmp(value, "weights") ? DLC_SHARD_WEIGHTS : DLC_SHARD_OPTIMIZER;
    options->passes.shards = true;
    return !strcmp(value, "weights") || !strcmp(value, "optimizer") ||
           FAIL(error, "--shard takes optimizer or weights, not '%s'", value);
}

static bool set_emitted(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    options->library = options->passes.for_library = !strcmp(value, "library");
    return options->library || !strcmp(value, "exe") || FAIL(error, "--emit takes exe or library, not '%s'", value);
}

static bool set_unoptimized(UNUSED const Option *option, UNUSED char *value, void *settings, UNUSED Error *error) {
    Options *options = settings;
    options->passes.optimize = false;
    return true;
}

static bool set_dump(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    if (options->passes.dump)
        return FAIL(error, "--dump prints one stage at a time");
    options->passes.dump = value;
    if (stage_kind(value) != DUMP_NONE)
        return true;
    error_format(error, "there is no stage '%s'. The stages are", value);
    for (int number = 0; stage_name(number); number++)
        error_append(error, "%s %s", number ? "," : "", stage_name(number));
    return false;
}

static bool set_lanes(UNUSED const Option *option, char *value, void *settings, Error *error) {
    Options *options = settings;
    if (strcmp(value, "4") != 0 && strcmp(value, "8") != 0 && strcmp(value, "16") != 0)
        return FAIL(error, "--lanes takes 4, 8 or 16, not '%s'", value);
    options->lanes = (int)strtol(value, NULL, 10);
    return true;
}

#define FIELD(setter, name) .set = (setter), .field = offsetof(Options, name)
#define SWITCH(name) FIELD(option_set_switch, name)
#define TEXT(name) FIELD(option_set_text, name)

static const Option table[] = {
    {"-o", "FILE", "write the executable here", TEXT(output)},
    {"-D", "NAME=VALUE", "replace one of the model's constants", .set = add_define},
    {"--precision", "TYPE", "f32 (the default), or bf16 for activations and products' operands", .set = set_precision},
    {"--quantize", "TYPE", "int8, to hold the matrices that are not being trained in 8 bits", .set = set_quantization},
    {"--cpu", "CPU", "native (the default), portable, aarch64, or a name such as x86-64-v3", TEXT(cpu)},
    {"--no-cuda", NULL, "leave out the GPU code", SWITCH(no_cuda)},
    {"--gpu-arch", "LIST", "the GPUs that get machine code beside the PTX, as sm_80,sm_90", TEXT(gpu_architectures)},
    {"--memory-limit", "SIZE", "the memory that the model may use, as 512M or 2G",
     FIELD(option_set_size, passes.memory_limit)},
    {"--mpi", NULL, "share each batch among the ranks that mpirun or srun starts", SWITCH(mpi)},
    {"--shard", "WHAT", "split among the ranks the optimizer's state, or the weights too", .set = set_sharding},
    {"--weights", "FILE", "embed the weights of a safetensors file or a folder; may repeat", .set = add_weights},
    {"--emit", "KIND", "exe (the default), or library for libFILE.a, libFILE.so and FILE.h", .set = set_emitted},
    {"--static", NULL, "link glibc in, for any Linux or an empty container; no GPU or MPI", SWITCH(is_static)},
    {"--sysroot", "DIR", "link with the older glibc in this folder, from 2.28 on", TEXT(sysroot)},
    {"-O0", NULL, "skip every optional pass", .set = set_unoptimized},
    {"--check", NULL, "report errors and warnings, and generate no code", SWITCH(check)},
    {"--fingerprint", NULL, "print a hash of the files that the program reads, for a cache", SWITCH(fingerprint)},
    {"--summary", NULL, "list the layers with their shapes, weights and arithmetic", SWITCH(summary)},
    {"--dump", "STAGE", "print the program as it is at one of the stages below", .set = set_dump},
    {"--report", "FILE", "write a web page of the kernels and the memory plan", TEXT(report)},
    {"--time-passes", NULL, "say how long each part of the compiler takes", SWITCH(passes.time_passes)},
    {"--force-fast-paths", NULL, "for tests: use the code for large sizes at any size",
     SWITCH(passes.force_fast_paths)},
    {"--lanes", "N", "for tests: use vectors of 4, 8 or 16 floats on any processor", .set = set_lanes},
    {"--help", NULL, "print this text", SWITCH(help)},
    {"--version", NULL, "print the version and the targets", SWITCH(version)},
    {"-h", NULL, NULL, SWITCH(help)},
    {0},
};

void options_print_help(FILE *out) {
    enum { NAME_WIDTH = 22, PAGE_WIDTH = 96 };
    fputs("usage: dlc MODEL.dl -o EXE [OPTION]...\n"
          "       dlc MODEL.dl --check | --summary | --dump STAGE | --report FILE.html\n"
          "       dlc import FOLDER|FILE.pt2|FILE.onnx -o MODEL.dl   (see dlc import --help)\n\n"
          "Compiles a model into one executable that trains, evaluates and predicts.\n\n",
          out);
    for (const Option *option = table; option->help; option++)
        fprintf(out, "  %s %-*s%s\n", option->name, NAME_WIDTH - (int)strlen(option->name),
                option->value ? option->value : "", option->help);
    int column = fprintf(out, "\nStages:");
    for (int number = 0; stage_name(number); number++) {
        if (column + (int)strlen(stage_name(number)) > PAGE_WIDTH)
            column = fprintf(out, "\n       ");
        column += fprintf(out, " %s", stage_name(number));
    }
    fputs("\n\nThe executable has a --help of its own.\n", out);
}

static bool take_model(const char *word, void *settings, Error *error) {
    Options *options = settings;
    if (options->model)
        return FAIL(error, "dlc compiles one model, but was given '%s' and '%s'", options->model, word);
    options->model = word;
    return true;
}

static bool check_together(const Options *options, Error *error) {
    DumpKind dump = stage_kind(options->passes.dump);
    if (!options->model)
        return FAIL(error, "no model file was given");
    if (options->check && (options->output || options->report || dump != DUMP_NONE))
        return FAIL(error, "--check generates nothing, so it does not go with -o, --report or --dump");
    if (!options->output && !options->report && !options->check && !options->summary && !options->fingerprint &&
        dump == DUMP_NONE)
        return FAIL(error, "say where the executable goes, with -o FILE");
    if (options->output && options->report && !strcmp(options->output, options->report))
        return FAIL(error, "-o and --report name the same file");
    if (options->mpi && options->library)
        return FAIL(error, "--mpi does not go with --emit library");
    if (options->passes.sharding && options->library)
        return FAIL(error, "--shard does not go with --emit library, which runs on one device");
    if (options->fingerprint && options->weights.count)
        return FAIL(error, "--fingerprint does not cover --weights");
    if (options->is_static && (options->library || options->sysroot))
        return FAIL(error, "--static does not go with --emit library or --sysroot");
    if (options->is_static && (options->mpi || options->gpu_architectures))
        return FAIL(error, "a --static executable cannot open MPI or a GPU's driver; for an old glibc, use --sysroot");
    if (options->passes.sharding && options->passes.quantize)
        return FAIL(error, "--quantize does not go with --shard");
    if (options->no_cuda && options->gpu_architectures)
        return FAIL(error, "--gpu-arch does not go with --no-cuda");
    if (options->no_cuda && dump == DUMP_GPU)
        return FAIL(error, "--dump %s shows GPU code, so it does not go with --no-cuda", options->passes.dump);
    return true;
}

bool options_parse(Arena *arena, Options *options, int count, char **words) {
    *options = (Options){.cpu = "native", .passes.optimize = true};
    options->defines.items = NEW_ARRAY(arena, const char *, count); // no list is longer than the command line
    options->weights.items = NEW_ARRAY(arena, const char *, count);
    CommandLine line = {&(OptionTable){table, options}, 1, "unknown option '%s'", .take_operand = take_model};
    Error error;
    bool ok = command_line_parse(&line, count, words, &error) &&
              (options->help || options->version || check_together(options, &error));
    options->passes.shards |= options->mpi;
    if (!ok)
        report(SEVERITY_ERROR, (Location){0}, "%s", error.message);
    return ok;
}
