#include "driver/compile.h"

#include "codegen/cuda/cuda.h"
#include "codegen/describe.h"
#include "codegen/link/link.h"
#include "common/base/clock.h"
#include "driver/library.h"
#include "driver/output.h"
#include "driver/report.h"
#include "driver/stages.h"
#include "driver/weights.h"
#include "frontend/frontend.h"
#include "frontend/sources/text_files.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

// The code for one processor. An executable has one variant, or under --cpu portable, three.
typedef struct {
    const char *cpu;
    const char *symbol; // under which runtime/processor looks for it
    CpuModule *module;
    Compilation *compilation;
} Variant;

enum { MAX_VARIANTS = 3 };

typedef struct {
    Arena *arena;
    const Options *options;
    DumpKind dump;
    Model *model;
    Text weights;
    Variant variants[MAX_VARIANTS]; // the first also holds the GPU code and the weights
    int variant_count;
    double lap_start;
} Build;

static void lap(Build *build, const char *finished) {
    double now = clock_seconds();
    if (build->options->passes.time_passes)
        fprintf(stderr, "= %-12s%9.1f ms\n", finished, 1000 * (now - build->lap_start));
    build->lap_start = now;
}

static void print(const Text *text) {
    fwrite(text_string(text), 1, text->length, stdout);
}

static bool load_model(Build *build) {
    const Options *options = build->options;
    FrontendOptions frontend = {.defines = options->defines.items,
                                .define_count = options->defines.count,
                                .dump_syntax = build->dump == DUMP_SYNTAX,
                                .summary = options->summary};
    build->model = frontend_load(build->arena, options->model, &frontend);
    lap(build, "front end");
    return build->model;
}

static bool check_outputs(const Build *build) {
    const Options *options = build->options;
    if (options->report && !output_check(options->report, build->model, options))
        return false;
    if (!options->output)
        return true;
    return options->library ? library_check(options->output, build->model, options)
                            : output_check(options->output, build->model, options);
}

static bool create_variants(Build *build) {
    static const Variant portable[MAX_VARIANTS] = {{.cpu = "x86-64", .symbol = "dlc_program"},
                                                   {.cpu = "x86-64-v3", .symbol = "dlc_program_v3"},
                                                   {.cpu = "x86-64-v4", .symbol = "dlc_program_v4"}};
    const Options *options = build->options;
    bool is_portable = !strcmp(options->cpu, "portable");
    while (build->variant_count < (is_portable ? MAX_VARIANTS : 1)) {
        Variant variant = portable[build->variant_count];
        if (!is_portable)
            variant.cpu = options->cpu;
        variant.module = cpu_module_create(build->arena, variant.cpu, options->lanes, &options->passes);
        if (!variant.module)
            return false;
        build->variants[build->variant_count++] = variant;
    }
    return !options->output || link_check_target(cpu_module_triple(build->variants[0].module));
}

static bool lower_variants(Build *build) {
    PassOptions passes = build->options->passes;
    for (Variant *variant = build->variants; variant < build->variants + build->variant_count; variant++) {
        passes.dump = build->dump == DUMP_PASS ? build->options->passes.dump : NULL;
        if (passes.dump && build->variant_count > 1)
            printf("# %s\n", variant->cpu);
        variant->compilation = pipeline_lower(build->model, cpu_module_target(variant->module), &passes);
        if (!variant->compilation)
            return false;
    }
    lap(build, "CPU passes");
    return true;
}

// Why the executable gets no GPU code, or NULL if it does.
static const char *why_no_cuda(const Options *options) {
    if (options->is_static)
        return "it was compiled with --static, and so cannot open the driver";
    return options->no_cuda ? "it was compiled with --no-cuda" : cuda_why_absent();
}

// Sets `cuda` to the started compilation, if the options call for one.
static bool begin_cuda(Build *build, CudaBuild **cuda) {
    const Options *options = build->options;
    const char *why_not = why_no_cuda(options);
    if (why_not && (build->dump == DUMP_GPU || options->gpu_architectures)) {
        report(SEVERITY_ERROR, (Location){0}, "cannot generate GPU code: %s", why_not);
        return false;
    }
    bool dumps = build->dump == DUMP_GPU || build->dump == DUMP_PASS;
    if (why_not || (!options->output && !dumps))
        return true;
    PassOptions passes = options->passes;
    passes.dump = dumps ? passes.dump : NULL;
    *cuda = cuda_begin(build->model, cpu_module_target(build->variants[0].module), options->gpu_architectures, &passes);
    lap(build, "GPU passes");
    return *cuda;
}

// Lowers the model for every target. NVRTC works on the GPU's kernels while the passes run for the CPU.
static bool lower(Build *build, const struct DlcCudaProgram **gpu_program) {
    bool cpu_first = build->dump == DUMP_PASS; // for the reader's sake
    CudaBuild *cuda = NULL;
    if ((cpu_first && !lower_variants(build)) || !begin_cuda(build, &cuda))
        return false;
    bool lowered = cpu_first || lower_variants(build);
    if (!cuda)
        return lowered;
    if (!lowered || !build->options->output) {
        cuda_abandon(cuda);
        return lowered;
    }
    *gpu_program = cuda_finish(cuda, cpu_module_tables(build->variants[0].module));
    lap(build, "NVRTC");
    return *gpu_program;
}

// Of the user's files and of the constants that were replaced.
static const char *source_hash(const Build *build) {
    Text all = {.arena = build->arena};
    FOR_EACH (file, build->model->files)
        text_append(&all, (*file)->text, strlen((*file)->text) + 1);
    FOR_EACH (reader, build->model->readers) {
        if (reader->vocabulary)
            text_append(&all, reader->vocabulary, strlen(reader->vocabulary) + 1);
        if (reader->tokens.tokenizer && reader->tokens.tokenizer->hash)
            text_append(&all, &reader->tokens.tokenizer->hash, sizeof(uint64_t));
    }
    FOR_EACH (define, build->options->defines)
        text_append(&all, *define, strlen(*define) + 1);
    return arena_format(build->arena, "%016" PRIx64, (uint64_t)XXH3_64bits(all.bytes, all.length));
}

static Text generate(const Build *build, const Variant *variant, const struct DlcCudaProgram *gpu_program,
                     CpuOutput kind) {
    Tables *tables = cpu_module_tables(variant->module);
    DlcProgram program = {.compiler_version = table_string(tables, DLC_VERSION),
                          .source_hash = table_string(tables, source_hash(build)),
                          .precision = precision_type(build->options->passes.precision)};
    if (variant == build->variants) {
        program.cuda = gpu_program;
        program.sharding = build->options->passes.sharding;
        program.mpi = build->options->mpi || (program.sharding && DLC_HAVE_MPI && !build->options->is_static);
        program.why_no_cuda = table_string(tables, why_no_cuda(build->options));
        program.weights =
            build->weights.length ? table_bytes(tables, build->weights.bytes, build->weights.length) : NULL;
        program.weights_bytes = (int64_t)build->weights.length;
    }
    describe_program(variant->module, variant->compilation, program, variant->symbol);
    Text code = {.arena = build->arena};
    cpu_module_emit(variant->module, kind, &code);
    return code;
}

static bool write_product(Build *build, const struct DlcCudaProgram *gpu_program) {
    LinkJob job = {.arena = build->arena,
                   .triple = cpu_module_triple(build->variants[0].module),
                   .sysroot = build->options->sysroot,
                   .is_static = build->options->is_static};
    for (int i = 0; i < build->variant_count; i++) {
        Text object = generate(build, &build->variants[i], gpu_program, CPU_OUTPUT_OBJECT);
        vec_push(build->arena, &job.objects, object);
    }
    lap(build, "LLVM");
    const char *path = build->options->output;
    Text executable = {.arena = build->arena};
    bool written = build->options->library
                       ? library_write(&job, build->model, path)
                       : link_executable(&job, &executable) && output_write(path, &executable, true);
    lap(build, "linking");
    return written;
}

// A module is emitted only once, so the dump has its own. It has neither the GPU's tables nor the weights.
static void print_code(const Build *build) {
    const Options *options = build->options;
    for (int i = 0; i < build->variant_count; i++) {
        Variant copy = build->variants[i];
        copy.module = cpu_module_create(build->arena, copy.cpu, options->lanes, &options->passes);
        Text code = generate(build, &copy, NULL, build->dump == DUMP_LLVM ? CPU_OUTPUT_IR : CPU_OUTPUT_ASSEMBLY);
        print(&code);
        cpu_module_destroy(copy.module);
    }
}

static bool write_report(const Build *build) {
    const Variant *best = &build->variants[build->variant_count - 1];
    Text page = {.arena = build->arena};
    report_page(&page, best->compilation, cpu_module_cpu_name(best->module));
    return output_write(build->options->report, &page, false);
}

// All that decides the result beside the command line and dlc itself.
static bool print_fingerprint(const Build *build) {
    const Options *options = build->options;
    CpuModule *native = cpu_module_create(build->arena, "native", 0, &options->passes);
    if (!native)
        return false;
    const char *targets = arena_format(build->arena, "%s %d", cpu_module_cpu_name(native), !why_no_cuda(options));
    printf("%016" PRIx64 "\n", (uint64_t)XXH3_64bits_withSeed(targets, strlen(targets), text_files_fingerprint()));
    cpu_module_destroy(native);
    return true;
}

static bool run_stages(Build *build) {
    const Options *options = build->options;
    bool writes = options->output || options->report;
    if (!load_model(build) || !check_outputs(build) || (options->fingerprint && !print_fingerprint(build)))
        return false;
    bool lowers = writes || (build->dump != DUMP_NONE && build->dump != DUMP_SYNTAX);
    if (!lowers && !options->check)
        return true;

    bool is_sound = options->check ? pipeline_check(build->model, &options->passes)
                                   : pipeline_prepare(build->model, &options->passes);
    if (!is_sound)
        return false;
    lap(build, "graph passes");
    if (options->weights.count &&
        !weights_for_embedding(build->model, options->weights.items, options->weights.count, &build->weights))
        return false;
    if (!lowers)
        return true;

    const struct DlcCudaProgram *gpu_program = NULL;
    if (!create_variants(build) || !lower(build, &gpu_program))
        return false;
    if (build->dump == DUMP_LLVM || build->dump == DUMP_ASSEMBLY)
        print_code(build);
    return (!options->report || write_report(build)) && (!options->output || write_product(build, gpu_program));
}

bool compile(Arena *arena, const Options *options) {
    if (options->mpi && options->output && !DLC_HAVE_MPI) {
        report(SEVERITY_ERROR, (Location){0},
               "--mpi: this dlc was built without Open MPI's header. Install libopenmpi-dev, and build dlc again");
        return false;
    }
    Build build = {.arena = arena,
                   .options = options,
                   .dump = stage_kind(options->passes.dump),
                   .weights = {.arena = arena},
                   .lap_start = clock_seconds()};
    bool done = run_stages(&build);
    for (int i = 0; i < build.variant_count; i++)
        cpu_module_destroy(build.variants[i].module);
    return done;
}
