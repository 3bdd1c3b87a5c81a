#include "codegen/link/link.h"

#include "codegen/link/scratch.h"
#include "common/macros.h"
#include "support/diagnostic.h"
#include "support/embedded.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The runtime's archive, and then those that it needs. The second list is empty without a runtime for AArch64.
extern const EmbeddedFile native_archives[], aarch64_archives[];

typedef struct {
    const char *architecture, *triple_start;
    const EmbeddedFile *archives;
    const char *cc, *objcopy, *ar;
    const char *package; // that brings those three
    bool sanitized;
} Toolchain;

static const Toolchain toolchains[] = {
    {"x86-64", "x86_64", native_archives, DLC_LINK_CC, "objcopy", "ar", "gcc and libc6-dev", DLC_SANITIZED},
    {"aarch64", "aarch64", aarch64_archives, "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objcopy",
     "aarch64-linux-gnu-ar", "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross", false},
};

static const Toolchain *find_toolchain(const char *triple) {
    for (const Toolchain *toolchain = toolchains; toolchain < toolchains + COUNT_OF(toolchains); toolchain++)
        if (toolchain->archives[0].name && !strncmp(triple, toolchain->triple_start, strlen(toolchain->triple_start)))
            return toolchain;
    return NULL;
}

bool link_check_target(const char *triple) {
    if (find_toolchain(triple))
        return true;
    report(SEVERITY_ERROR, (Location){0},
           "this dlc was built without a runtime for %s. The installation guide, install.md, says how to add it",
           triple);
    return false;
}

const char *link_architectures(Arena *arena) {
    Text list = {.arena = arena};
    for (int i = 0; i < COUNT_OF(toolchains); i++)
        if (toolchains[i].archives[0].name)
            text_printf(&list, "%s%s", list.length ? ", " : "", toolchains[i].architecture);
    return text_string(&list);
}

typedef struct {
    Scratch scratch;
    const Toolchain *tools;
    Words inputs; // the objects and archives, in the order for linking
    Words wraps;  // for the step that takes those: what runtime/portable/ replaces
    Words glibc;  // for the last step
} Linker;

static void add_words(const Linker *linker, Words *words, const char *const *more, int count) {
    for (int i = 0; i < count; i++)
        vec_push(linker->scratch.arena, words, more[i]);
}

#define ADD_WORDS(linker, words, ...)                                                                                  \
    add_words(linker, words, (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

static bool add_input(Linker *linker, const char *name, const void *bytes, size_t size) {
    ADD_WORDS(linker, &linker->inputs, name);
    return scratch_write(&linker->scratch, name, bytes, size);
}

static bool add_inputs(Linker *linker, const LinkJob *job) {
    FOR_EACH (object, job->objects) {
        const char *name = arena_format(job->arena, "program%d.o", linker->inputs.count);
        if (!add_input(linker, name, object->bytes, object->length))
            return false;
    }
    for (const EmbeddedFile *archive = linker->tools->archives; archive->name; archive++)
        if (!add_input(linker, archive->name, archive->start, archive->end - archive->start))
            return false;
    return true;
}

static bool run(const Linker *linker, Words words) {
    return scratch_run(&linker->scratch, words, linker->tools->package);
}

// Finishes and runs a command that links something loadable.
static bool link_loadable(const Linker *linker, Words words, const char *strip_flag, Text *out) {
    ADD_WORDS(linker, &words, "-o", "loadable", "-Wl,--gc-sections,--as-needed,-z,noexecstack", "-pthread", "-lm");
    add_words(linker, &words, linker->glibc.items, linker->glibc.count);
    if (linker->tools->sanitized)
        ADD_WORDS(linker, &words, "-fsanitize=address,undefined", "-fuse-ld=gold"); // which saves the tests time
    else
        ADD_WORDS(linker, &words, strip_flag);
    return run(linker, words) && scratch_read(&linker->scratch, "loadable", out);
}

// The folder in which a sysroot has glibc's files for linking. NULL after reporting an error.
static const char *find_glibc(Arena *arena, const char *root, const Toolchain *tools) {
    const char *folders[] = {"usr/lib64", arena_format(arena, "usr/lib/%s-linux-gnu", tools->triple_start), "usr/lib"};
    for (int i = 0; i < COUNT_OF(folders); i++)
        if (access(arena_format(arena, "%s/%s/crt1.o", root, folders[i]), R_OK) == 0)
            return arena_format(arena, "%s/%s", root, folders[i]);
    report(SEVERITY_ERROR, (Location){0}, "--sysroot: %s has no glibc to link with, such as usr/lib64/crt1.o", root);
    return NULL;
}

// gcc looks beside itself before it looks in a sysroot, and would find this system's glibc there.
static bool use_sysroot(Linker *linker, const char *given) {
    Arena *arena = linker->scratch.arena;
    char resolved[PATH_MAX];
    const char *root = arena_format(arena, "%s", realpath(given, resolved) ? resolved : given);
    const char *folder = find_glibc(arena, root, linker->tools);
    ADD_WORDS(linker, &linker->wraps, "-Wl,--wrap=stat,--wrap=lstat,--wrap=fstat,--wrap=fstatat,--wrap=arc4random_buf",
              "-Wl,--wrap=pthread_cond_clockwait,--wrap=pthread_clockjoin_np");
    ADD_WORDS(linker, &linker->glibc, "--sysroot", root, "-B", folder, "-L", folder, "-ldl", "-Wl,--no-undefined");
    return folder;
}

static bool choose_glibc(Linker *linker, const LinkJob *job) {
    if (linker->tools->sanitized && (job->is_static || job->sysroot)) {
        report(SEVERITY_ERROR, (Location){0}, "the sanitizers do not go with --static or --sysroot");
        return false;
    }
    if (job->is_static) {
        ADD_WORDS(linker, &linker->wraps, "-Wl,--wrap=dlopen,--wrap=iconv_open,--undefined=dlc_glibc_notices");
        ADD_WORDS(linker, &linker->glibc, "-static");
    }
    return !job->sysroot || use_sysroot(linker, job->sysroot);
}

static bool linker_open(Linker *linker, const LinkJob *job) {
    *linker = (Linker){.tools = find_toolchain(job->triple)};
    if (!scratch_open(&linker->scratch, job->arena))
        return false;
    if (choose_glibc(linker, job) && add_inputs(linker, job))
        return true;
    scratch_close(&linker->scratch);
    return false;
}

static Words cc_with_inputs(const Linker *linker) {
    Words words = {0};
    ADD_WORDS(linker, &words, linker->tools->cc);
    add_words(linker, &words, linker->inputs.items, linker->inputs.count);
    add_words(linker, &words, linker->wraps.items, linker->wraps.count);
    return words;
}

bool link_executable(const LinkJob *job, Text *executable) {
    Linker linker;
    if (!linker_open(&linker, job))
        return false;
    bool linked = link_loadable(&linker, cc_with_inputs(&linker), "-Wl,--strip-all", executable);
    scratch_close(&linker.scratch);
    return linked;
}

// Joins all that the interface needs into library.o, and hides every other name. So a program can hold several models,
// and its own copy of a library such as zlib.
static bool seal_library(const Linker *linker, const char *prefix, bool has_sizes) {
    static const char *const functions[] = {"create",     "error",   "load", "set_flag", "set_seed",
                                            "train_step", "predict", "save", "destroy",  "dlc_api"};
    Arena *arena = linker->scratch.arena;
    Words join = cc_with_inputs(linker), hide = {0}, rename = {0};
    ADD_WORDS(linker, &join, "-r", "-nostdlib", "-Wl,--gc-sections,--force-group-allocation", "-o", "library.o");
    // See runtime/library/library.c and runtime/api/listener.c. ld 2.40 crashes on debugging information that names a
    // wrapper.
    ADD_WORDS(linker, &join, "-Wl,--wrap=stdin,--wrap=stderr,--strip-debug");
    ADD_WORDS(linker, &hide, linker->tools->objcopy, "library.o");
    // Hiding comes first, since a new name may be that of one of the runtime's own functions, as weights_load is.
    ADD_WORDS(linker, &rename, linker->tools->objcopy, "library.o");
    Words exported = {0};
    add_words(linker, &exported, functions, COUNT_OF(functions));
    if (has_sizes)
        ADD_WORDS(linker, &exported, "output_shapes");
    FOR_EACH (function, exported) {
        const char *inner = arena_format(arena, "dlc_library_%s", *function);
        const char *outer = arena_format(arena, "%s_%s", prefix, *function);
        ADD_WORDS(linker, &join, arena_format(arena, "-Wl,--require-defined=%s", inner));
        ADD_WORDS(linker, &hide, "--keep-global-symbol", inner);
        ADD_WORDS(linker, &rename, "--redefine-sym", arena_format(arena, "%s=%s", inner, outer));
    }
    return run(linker, join) && run(linker, hide) && run(linker, rename);
}

bool link_libraries(const LinkJob *job, const char *prefix, const char *soname, bool has_sizes, Text *archive,
                    Text *shared) {
    Linker linker;
    if (!linker_open(&linker, job))
        return false;
    Words pack = {0}, share = {0};
    ADD_WORDS(&linker, &pack, linker.tools->ar, "rcsD", "library.a", "library.o");
    ADD_WORDS(&linker, &share, linker.tools->cc, "-shared", "library.o", "-Xlinker", "-soname", "-Xlinker", soname);
    ADD_WORDS(&linker, &share, arena_format(job->arena, "-Wl,--defsym=dlc_get_api=%s_dlc_api", prefix));
    // The names of functions stay in it, for those who debug or profile the program that calls it.
    bool linked = seal_library(&linker, prefix, has_sizes) && run(&linker, pack) &&
                  scratch_read(&linker.scratch, "library.a", archive) &&
                  link_loadable(&linker, share, "-Wl,--strip-debug", shared);
    scratch_close(&linker.scratch);
    return linked;
}
