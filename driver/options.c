#include "driver/options.h"

#include "common/base/size.h"
#include "common/macros.h"
#include "driver/stages.h"

#include <stdlib.h>
#include <string.h>

// OPTION(id, name, what its value is called or NULL, help)
#define OPTIONS(OPTION)                                                                                                \
    OPTION(OUTPUT, "-o", "FILE", "write the executable here")                                                          \
    OPTION(DEFINE, "-D", "NAME=VALUE", "replace one of the model's constants")                                         \
    OPTION(PRECISION, "--precision", "TYPE", "f32 (the default), or bf16 for activations and products' operands")      \
    OPTION(CPU, "--cpu", "CPU", "native (the default), portable, aarch64, or a name such as x86-64-v3")                \
    OPTION(NO_CUDA, "--no-cuda", NULL, "leave out the GPU code")                                                       \
    OPTION(GPU_ARCH, "--gpu-arch", "LIST", "the GPUs that get machine code beside the PTX, as sm_80,sm_90")            \
    OPTION(MEMORY_LIMIT, "--memory-limit", "SIZE", "the memory that the model may use, as 512M or 2G")                 \
    OPTION(MPI, "--mpi", NULL, "share each batch among the ranks that mpirun or srun starts")                          \
    OPTION(SHARD, "--shard", "WHAT", "split among the ranks the optimizer's state, or the weights too")                \
    OPTION(WEIGHTS, "--weights", "FILE", "embed the weights of a safetensors file")                                    \
    OPTION(EMIT, "--emit", "KIND", "exe (the default), or library for libFILE.a, libFILE.so and FILE.h")               \
    OPTION(UNOPTIMIZED, "-O0", NULL, "skip every optional pass")                                                       \
    OPTION(CHECK, "--check", NULL, "report errors and warnings, and generate no code")                                 \
    OPTION(SUMMARY, "--summary", NULL, "list the layers with their shapes, weights and arithmetic")                    \
    OPTION(DUMP, "--dump", "STAGE", "print the program as it is at one of the stages below")                           \
    OPTION(REPORT, "--report", "FILE", "write a web page of the kernels and the memory plan")                          \
    OPTION(TIME_PASSES, "--time-passes", NULL, "say how long each part of the compiler takes")                         \
    OPTION(FORCE_FAST_PATHS, "--force-fast-paths", NULL, "for tests: use the code for large sizes at any size")        \
    OPTION(LANES, "--lanes", "N", "for tests: use vectors of 4, 8 or 16 floats on any processor")                      \
    OPTION(HELP, "--help", NULL, "print this text")                                                                    \
    OPTION(VERSION, "--version", NULL, "print the version and the targets")

#define AS_ID(id, ...) OPTION_##id,
typedef enum { OPTIONS(AS_ID) OPTION_COUNT } OptionId;

#define AS_ROW(id, ...) {__VA_ARGS__},
static const struct {
    const char *name, *value, *help;
} table[] = {OPTIONS(AS_ROW)};

#define WRONG_USAGE(...) (report(SEVERITY_ERROR, (Location){0}, __VA_ARGS__), false)

static const char *stage_list(Arena *arena) {
    Text list = {.arena = arena};
    for (int number = 0; stage_name(number); number++)
        text_printf(&list, "%s%s", number ? ", " : "", stage_name(number));
    return text_string(&list);
}

void options_print_help(FILE *out) {
    enum { NAME_WIDTH = 22, PAGE_WIDTH = 96 };
    fputs("usage: dlc MODEL.dl -o EXE [OPTION]...\n"
          "       dlc MODEL.dl --check | --summary | --dump STAGE | --report FILE.html\n\n"
          "Compiles a model into one executable that trains, evaluates and predicts.\n\n",
          out);
    for (int id = 0; id < OPTION_COUNT; id++)
        fprintf(out, "  %s %-*s%s\n", table[id].name, NAME_WIDTH - (int)strlen(table[id].name),
                table[id].value ? table[id].value : "", table[id].help);
    int column = fprintf(out, "\nStages:");
    for (int number = 0; stage_name(number); number++) {
        if (column + (int)strlen(stage_name(number)) > PAGE_WIDTH)
            column = fprintf(out, "\n       ");
        column += fprintf(out, " %s", stage_name(number));
    }
    fputs("\n\nThe executable has a --help of its own.\n", out);
}

static bool set_memory_limit(Options *options, const char *value) {
    if (parse_size(value, &options->passes.memory_limit))
        return true;
    return WRONG_USAGE("--memory-limit takes a size such as 512M or 2G, not '%s'", value);
}

static bool set_precision(Options *options, const char *value) {
    options->passes.precision = !strcmp(value, "bf16") ? PRECISION_BF16 : PRECISION_F32;
    return !strcmp(value, type_name(precision_type(options->passes.precision))) ||
           WRONG_USAGE("--precision takes f32 or bf16, not '%s'", value);
}

static bool set_sharding(Options *options, const char *value) {
    options->passes.sharding = !strcmp(value, "weights") ? DLC_SHARD_WEIGHTS : DLC_SHARD_OPTIMIZER;
    options->passes.shards = true;
    return !strcmp(value, "weights") || !strcmp(value, "optimizer") ||
           WRONG_USAGE("--shard takes optimizer or weights, not '%s'", value);
}

static bool set_lanes(Options *options, const char *value) {
    options->lanes = !strcmp(value, "4") ? 4 : !strcmp(value, "8") ? 8 : !strcmp(value, "16") ? 16 : 0;
    return options->lanes || WRONG_USAGE("--lanes takes 4, 8 or 16, not '%s'", value);
}

static bool set_dump(Arena *arena, Options *options, const char *value) {
    if (options->passes.dump)
        return WRONG_USAGE("--dump prints one stage at a time");
    options->passes.dump = value;
    return stage_kind(value) != DUMP_NONE ||
           WRONG_USAGE("there is no stage '%s'. The stages are %s", value, stage_list(arena));
}

static bool set(Arena *arena, Options *options, OptionId id, const char *value) {
    switch (id) {
    case OPTION_OUTPUT: options->output = value; break;
    case OPTION_DEFINE:
        vec_push(arena, &options->defines, value);
        return (*value != '=' && strchr(value, '=')) || WRONG_USAGE("-D takes NAME=VALUE, not '%s'", value);
    case OPTION_PRECISION: return set_precision(options, value);
    case OPTION_CPU: options->cpu = value; break;
    case OPTION_NO_CUDA: options->no_cuda = true; break;
    case OPTION_GPU_ARCH: options->gpu_architectures = value; break;
    case OPTION_MEMORY_LIMIT: return set_memory_limit(options, value);
    case OPTION_MPI: options->mpi = options->passes.shards = true; break;
    case OPTION_SHARD: return set_sharding(options, value);
    case OPTION_WEIGHTS: options->weights = value; break;
    case OPTION_EMIT:
        options->library = options->passes.for_library = !strcmp(value, "library");
        return options->library || !strcmp(value, "exe") || WRONG_USAGE("--emit takes exe or library, not '%s'", value);
    case OPTION_UNOPTIMIZED: options->passes.optimize = false; break;
    case OPTION_CHECK: options->check = true; break;
    case OPTION_SUMMARY: options->summary = true; break;
    case OPTION_DUMP: return set_dump(arena, options, value);
    case OPTION_REPORT: options->report = value; break;
    case OPTION_TIME_PASSES: options->passes.time_passes = true; break;
    case OPTION_FORCE_FAST_PATHS: options->passes.force_fast_paths = true; break;
    case OPTION_LANES: return set_lanes(options, value);
    case OPTION_HELP: options->help = true; break;
    case OPTION_VERSION: options->version = true; break;
    case OPTION_COUNT: break;
    }
    return true;
}

// The option that a word names, or OPTION_COUNT. `value` is set if the word holds one: "--cpu=native", "-Dwidth=3".
static OptionId find_option(const char *word, const char **value) {
    if (!strcmp(word, "-h"))
        return OPTION_HELP;
    for (OptionId id = 0; id < OPTION_COUNT; id++) {
        size_t length = strlen(table[id].name);
        if (strncmp(word, table[id].name, length) != 0)
            continue;
        if (length == 2 && word[length])
            *value = word + length;
        else if (word[length] == '=')
            *value = word + length + 1;
        if (*value || !word[length])
            return id;
    }
    return OPTION_COUNT;
}

// Takes the option at `*next`, and its value.
static bool parse_option(Arena *arena, Options *options, char ***next) {
    const char *word = *(*next)++, *value = NULL;
    OptionId id = find_option(word, &value);
    if (id == OPTION_COUNT)
        return WRONG_USAGE("unknown option '%s'", word);
    if (!table[id].value)
        return value ? WRONG_USAGE("%s takes no value", table[id].name) : set(arena, options, id, "");
    if (!value && **next && strncmp(**next, "--", 2) != 0)
        value = *(*next)++;
    if (!value || !*value)
        return WRONG_USAGE("%s needs a value: %s %s", table[id].name, table[id].name, table[id].value);
    return set(arena, options, id, value);
}

static bool check_together(const Options *options) {
    DumpKind dump = stage_kind(options->passes.dump);
    if (!options->model)
        return WRONG_USAGE("no model file was given");
    if (options->check && (options->output || options->report || dump != DUMP_NONE))
        return WRONG_USAGE("--check generates nothing, so it does not go with -o, --report or --dump");
    if (!options->output && !options->report && !options->check && !options->summary && dump == DUMP_NONE)
        return WRONG_USAGE("say where the executable goes, with -o FILE");
    if (options->output && options->report && !strcmp(options->output, options->report))
        return WRONG_USAGE("-o and --report name the same file");
    if (options->mpi && options->library)
        return WRONG_USAGE("--mpi does not go with --emit library");
    if (options->passes.sharding && options->library)
        return WRONG_USAGE("--shard does not go with --emit library, which runs on one device");
    if (options->no_cuda && options->gpu_architectures)
        return WRONG_USAGE("--gpu-arch does not go with --no-cuda");
    if (options->no_cuda && dump == DUMP_GPU)
        return WRONG_USAGE("--dump %s shows GPU code, so it does not go with --no-cuda", options->passes.dump);
    return true;
}

bool options_parse(Arena *arena, Options *options, int count, char **words) {
    *options = (Options){.cpu = "native", .passes.optimize = true};
    bool options_ended = false;
    for (char **next = words + 1; next < words + count;) {
        if (!options_ended && !strcmp(*next, "--")) {
            options_ended = true;
            next++;
        } else if (!options_ended && **next == '-') {
            if (!parse_option(arena, options, &next))
                return false;
        } else if (options->model) {
            return WRONG_USAGE("dlc compiles one model, but was given '%s' and '%s'", options->model, *next);
        } else {
            options->model = *next++;
        }
    }
    return options->help || options->version || check_together(options);
}
