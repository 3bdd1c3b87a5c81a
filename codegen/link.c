#include "codegen/link.h"

#include "codegen/scratch.h"
#include "common/macros.h"
#include "support/diagnostic.h"
#include "support/embedded.h"

#include <string.h>

// The runtime's archive, and then those that it needs. The second list is empty unless built with DLC_AARCH64.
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
    if (linker->tools->sanitized)
        ADD_WORDS(linker, &words, "-fsanitize=address,undefined");
    else
        ADD_WORDS(linker, &words, strip_flag);
    return run(linker, words) && scratch_read(&linker->scratch, "loadable", out);
}

static bool linker_open(Linker *linker, const LinkJob *job) {
    *linker = (Linker){.tools = find_toolchain(job->triple)};
    if (!scratch_open(&linker->scratch, job->arena))
        return false;
    if (add_inputs(linker, job))
        return true;
    scratch_close(&linker->scratch);
    return false;
}

static Words cc_with_inputs(const Linker *linker) {
    Words words = {0};
    ADD_WORDS(linker, &words, linker->tools->cc);
    add_words(linker, &words, linker->inputs.items, linker->inputs.count);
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
                                            "train_step", "predict", "save", "destroy",  "output_shapes"};
    Arena *arena = linker->scratch.arena;
    Words join = cc_with_inputs(linker), hide = {0};
    ADD_WORDS(linker, &join, "-r", "-nostdlib", "-Wl,--gc-sections,--force-group-allocation", "-o", "library.o");
    // See runtime/library/library.c. ld 2.40 crashes on debugging information that names a wrapper.
    ADD_WORDS(linker, &join, "-Wl,--wrap=stdin,--strip-debug");
    ADD_WORDS(linker, &hide, linker->tools->objcopy, "library.o");
    for (int i = 0; i < COUNT_OF(functions) - !has_sizes; i++) {
        const char *inner = arena_format(arena, "dlc_library_%s", functions[i]);
        const char *outer = arena_format(arena, "%s_%s", prefix, functions[i]);
        ADD_WORDS(linker, &join, arena_format(arena, "-Wl,--require-defined=%s", inner));
        ADD_WORDS(linker, &hide, "--redefine-sym", arena_format(arena, "%s=%s", inner, outer), "--keep-global-symbol",
                  outer);
    }
    return run(linker, join) && run(linker, hide);
}

bool link_libraries(const LinkJob *job, const char *prefix, const char *soname, bool has_sizes, Text *archive,
                    Text *shared) {
    Linker linker;
    if (!linker_open(&linker, job))
        return false;
    Words pack = {0}, share = {0};
    ADD_WORDS(&linker, &pack, linker.tools->ar, "rcsD", "library.a", "library.o");
    ADD_WORDS(&linker, &share, linker.tools->cc, "-shared", "library.o", "-Xlinker", "-soname", "-Xlinker", soname);
    // The names of functions stay in it, for those who debug or profile the program that calls it.
    bool linked = seal_library(&linker, prefix, has_sizes) && run(&linker, pack) &&
                  scratch_read(&linker.scratch, "library.a", archive) &&
                  link_loadable(&linker, share, "-Wl,--strip-debug", shared);
    scratch_close(&linker.scratch);
    return linked;
}
