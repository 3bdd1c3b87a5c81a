#include "codegen/cuda/cuda.h"

#include "codegen/cuda/launches.h"
#include "codegen/cuda/nvrtc/nvrtc.h"
#include "codegen/cuda/target.h"
#include "common/macros.h"
#include "ir/random.h"
#include "support/embedded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

extern const EmbeddedFile cuda_prelude[];

// Modules compile in parallel, but each pays for the prelude. Their size does not depend on the number of cores, so
// every machine builds the same executable.
enum { MODULE_SOURCE_BYTES = 24 << 10 };

struct CudaBuild {
    Arena *arena;
    Target target;
    Compilation *compilation;
    Nvrtc *nvrtc;
    VEC(int) architectures; // 0 for the PTX, and then those of the cubins
    CudaFunctions functions;
    Map launches; // from a Launch's address to its LoweredLaunch
    VEC(const CudaHeader *) headers;
    int module_count;
    int *modules;       // by function
    VEC(NvrtcJob) jobs; // by module, and then by architecture
    bool started;
};

const char *cuda_why_absent(void) {
    return nvrtc_why_absent();
}

static bool add_architecture(CudaBuild *build, const char *name) {
    Text known = {.arena = build->arena};
    for (const int *number = nvrtc_architectures(build->nvrtc); *number; number++) {
        const char *spelling = arena_format(build->arena, "sm_%d", *number);
        text_printf(&known, "%s%s", known.length ? ", " : "", spelling);
        if (strcmp(name, spelling) != 0)
            continue;
        FOR_EACH (earlier, build->architectures)
            if (*earlier == *number)
                return true;
        vec_push(build->arena, &build->architectures, *number);
        return true;
    }
    report(SEVERITY_ERROR, (Location){0}, "--gpu-arch: '%s' is not one of %s", name, text_string(&known));
    return false;
}

static bool parse_architectures(CudaBuild *build, const char *list) {
    vec_push(build->arena, &build->architectures, 0);
    char *rest = list ? arena_format(build->arena, "%s", list) : NULL;
    while (rest)
        if (!add_architecture(build, strsep(&rest, ",")))
            return false;
    return true;
}

static void lower_launches(CudaBuild *build) {
    FOR_EACH (entry, build->compilation->entries.list) {
        const Schedule *schedule = entry->schedule;
        for (int i = 0; i < schedule->launches.count; i++) {
            const Launch *launch = &schedule->launches.items[i];
            if (launch->kernel->exchange || (launch->place != PLACE_GPU && launch->kernel->kind != KERNEL_TRANSFER))
                continue;
            LoweredLaunch lowered = lower_launch(&build->functions, build->compilation, schedule, launch);
            *map_slot(build->arena, &build->launches, (const void *)&launch, sizeof launch) =
                arena_copy(build->arena, &lowered, sizeof lowered);
        }
    }
}

static Text begin_source(Arena *arena) {
    Text source = {.arena = arena};
    text_printf(&source, "#define MIX_FIRST %#xu\n#define MIX_SECOND %#xu\n#define HASH_OFFSET %#xu\n%s", MIX_FIRST,
                MIX_SECOND, HASH_OFFSET, cuda_prelude[0].start);
    return source;
}

// The headers that functions have, each once. NULL, for none, is the first.
static void list_headers(CudaBuild *build) {
    vec_push(build->arena, &build->headers, NULL);
    FOR_EACH (function, build->functions.list) {
        bool is_listed = false;
        FOR_EACH (header, build->headers)
            is_listed |= *header == function->header;
        if (!is_listed)
            vec_push(build->arena, &build->headers, function->header);
    }
}

static void add_module(CudaBuild *build, const CudaHeader *header, const char *source) {
    int oldest = header && header->architecture ? header->architecture : PTX_ARCHITECTURE;
    build->module_count++;
    FOR_EACH (architecture, build->architectures)
        if (!*architecture || *architecture >= oldest)
            vec_push(build->arena, &build->jobs, (NvrtcJob){source, *architecture, .ptx_architecture = oldest});
}

static void append_header(Text *source, const CudaHeader *header) {
    for (const EmbeddedFile *file = header ? header->source : NULL; file && file->name; file++)
        text_printf(source, "%s", file->start);
}

// Of the functions that have this header.
static void form_modules_with(CudaBuild *build, const CudaHeader *header) {
    for (int next = 0; next < build->functions.list.count;) {
        Text source = begin_source(build->arena);
        append_header(&source, header);
        size_t start = source.length;
        for (; next < build->functions.list.count && source.length < start + MODULE_SOURCE_BYTES; next++) {
            if (build->functions.list.items[next].header == header) {
                text_printf(&source, "\n%s", build->functions.list.items[next].source);
                build->modules[next] = build->module_count;
            }
        }
        if (source.length > start)
            add_module(build, header, source.bytes);
    }
}

static void form_modules(CudaBuild *build) {
    build->modules = NEW_ARRAY(build->arena, int, build->functions.list.count);
    list_headers(build);
    FOR_EACH (header, build->headers)
        form_modules_with(build, *header);
}

static void start_jobs(CudaBuild *build) {
    if (!build->started)
        nvrtc_start(build->nvrtc, build->jobs.items, build->jobs.count);
    build->started = true;
}

static bool await_jobs(CudaBuild *build) {
    start_jobs(build);
    nvrtc_wait(build->nvrtc);
    FOR_EACH (job, build->jobs) {
        if (!job->image) {
            report(SEVERITY_ERROR, (Location){0}, "NVRTC failed; --no-cuda builds for the CPU alone. It said:\n%s",
                   job->log);
            return false;
        }
    }
    return true;
}

// Leaves out the assembler's timings, so that the dump repeats.
static void print_registers(char *log) {
    for (const char *line; (line = strsep(&log, "\n"));)
        if (*line && !strstr(line, "Compile time"))
            puts(line);
}

static bool print_dump(CudaBuild *build, const char *stage) {
    if (strcmp(stage, "cuda") == 0) {
        Text source = begin_source(build->arena);
        FOR_EACH (header, build->headers)
            append_header(&source, *header);
        fputs(source.bytes, stdout);
        FOR_EACH (function, build->functions.list)
            printf("\n%s", function->source);
    }
    bool shows_ptx = strcmp(stage, "ptx") == 0;
    if (!shows_ptx && strcmp(stage, "registers") != 0)
        return true;
    if (!shows_ptx && build->architectures.count == 1) {
        report(SEVERITY_ERROR, (Location){0}, "--dump registers needs --gpu-arch, as in --gpu-arch sm_80");
        return false;
    }
    if (!await_jobs(build))
        return false;
    FOR_EACH (job, build->jobs) {
        if (shows_ptx && !job->architecture)
            fputs(job->image, stdout);
        else if (!shows_ptx && job->architecture)
            print_registers(arena_format(build->arena, "%s", job->log));
    }
    return true;
}

CudaBuild *cuda_begin(Model *model, const Target *host, const char *architectures, const PassOptions *options) {
    CudaBuild *build = NEW(model->arena, CudaBuild);
    build->arena = build->functions.arena = model->arena;
    build->target = gpu_target(host);
    PassOptions passes = *options;
    passes.shards = !options->for_library; // any machine may have several GPUs
    if (!(build->nvrtc = nvrtc_open(model->arena)) || !parse_architectures(build, architectures) ||
        !(build->compilation = pipeline_lower(model, &build->target, &passes)))
        return NULL;
    lower_launches(build);
    form_modules(build);
    if (!options->dump) // a dump may be all that is wanted, and some need no compilation
        start_jobs(build);
    if (!options->dump || print_dump(build, options->dump))
        return build;
    nvrtc_close(build->nvrtc);
    return NULL;
}

void cuda_abandon(CudaBuild *build) {
    nvrtc_close(build->nvrtc);
}

// ---- The runtime's tables ----

static LaunchCode describe_launch(Tables *tables, const Schedule *schedule, const Launch *launch, void *context) {
    (void)schedule;
    const CudaBuild *build = context;
    const LoweredLaunch *lowered = map_get(&build->launches, (const void *)&launch, sizeof launch);
    DlcCudaLaunch table = {lowered->kind, table_bytes(tables, lowered->detail, lowered->detail_bytes)};
    return (LaunchCode){DLC_CUDA_ENTRY, table_add(tables, &table, sizeof table)};
}

// As text, the PTX would be the largest part of most executables.
static DlcCudaModule pack_ptx(Arena *arena, Tables *tables, const char *ptx) {
    uLong bytes = strlen(ptx) + 1, packed_bytes = compressBound(bytes);
    Bytef *packed = NEW_ARRAY(arena, Bytef, packed_bytes);
    ENSURE(compress2(packed, &packed_bytes, (const Bytef *)ptx, bytes, Z_BEST_SPEED) == Z_OK);
    return (DlcCudaModule){.packed_ptx = table_bytes(tables, packed, packed_bytes),
                           .packed_bytes = (int64_t)packed_bytes,
                           .ptx_bytes = (int64_t)bytes};
}

static const DlcCudaModule *describe_modules(const CudaBuild *build, Tables *tables) {
    DlcCudaModule *modules = NEW_ARRAY(build->arena, DlcCudaModule, build->module_count);
    DlcCubin *cubins = NEW_ARRAY(build->arena, DlcCubin, build->architectures.count);
    const NvrtcJob *job = build->jobs.items, *end = job + build->jobs.count;
    for (DlcCudaModule *module = modules; module < modules + build->module_count; module++) {
        *module = pack_ptx(build->arena, tables, job->image);
        module->architecture = job->ptx_architecture;
        for (job++; job < end && job->architecture; job++)
            cubins[module->cubin_count++] =
                (DlcCubin){job->architecture, table_bytes(tables, job->image, job->image_bytes)};
        module->cubins = table_add(tables, cubins, sizeof *cubins * module->cubin_count);
    }
    return table_add(tables, modules, sizeof *modules * build->module_count);
}

static const DlcCudaFunction *describe_functions(const CudaBuild *build, Tables *tables) {
    int count = build->functions.list.count;
    DlcCudaFunction *functions = NEW_ARRAY(build->arena, DlcCudaFunction, count);
    for (int i = 0; i < count; i++)
        functions[i] = (DlcCudaFunction){build->modules[i], table_string(tables, build->functions.list.items[i].name)};
    return table_add(tables, functions, sizeof *functions * count);
}

const DlcCudaProgram *cuda_finish(CudaBuild *build, Tables *tables) {
    DlcCudaProgram program = {
        .toolkit_version = nvrtc_version(build->nvrtc),
        .oldest_architecture = PTX_ARCHITECTURE,
        .patch_bytes = patch_bytes_for(&build->compilation->options),
        .module_count = build->module_count,
        .function_count = build->functions.list.count,
        .functions = describe_functions(build, tables),
    };
    const Entries *lowered = &build->compilation->entries;
    Entries entries = {.ways = lowered->ways, .memory_limit = lowered->memory_limit};
    FOR_EACH (entry, lowered->list)
        if (!dlc_task_is_on_host(entry->task))
            entries_add(&entries, *entry);
    program.code = table_code(tables, &entries, describe_launch, build);
    bool ok = await_jobs(build);
    if (ok)
        program.modules = describe_modules(build, tables);
    nvrtc_close(build->nvrtc);
    return ok ? table_add(tables, &program, sizeof program) : NULL;
}
