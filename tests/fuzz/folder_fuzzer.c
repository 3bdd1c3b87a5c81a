// NULs part the input into the JSON files of a Hugging Face folder, which is imported for each task. Whatever they say,
// a program that is written must parse.
#include "common/base/file.h"
#include "common/bytes/span.h"
#include "common/macros.h"
#include "frontend/sources/sources.h"
#include "import/hub/folder.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const names[] = {"config.json", "generation_config.json", "modules.json", "pool/config.json",
                                    "sentence_bert_config.json"};

static void write_files(Arena *arena, const char *folder, Span rest) {
    Error error;
    Span text;
    ENSURE(make_folders(arena_format(arena, "%s/pool", folder), &error));
    for (int i = 0; i < COUNT_OF(names) && span_next_item(&rest, '\0', &text); i++) {
        FILE *file = fopen(arena_format(arena, "%s/%s", folder, names[i]), "we");
        ENSURE(file && fwrite(text.text, 1, text.length, file) == (size_t)text.length && fclose(file) == 0);
    }
}

static void remove_files(Arena *arena, const char *folder) {
    for (int i = 0; i < COUNT_OF(names); i++)
        unlink(arena_format(arena, "%s/%s", folder, names[i]));
    rmdir(arena_format(arena, "%s/pool", folder));
    rmdir(folder);
}

static bool import_for(Arena *arena, const char *folder, const char *task) {
    Error error = {0};
    Text program = {.arena = arena};
    bool ok = import_folder(&(ImportRequest){.path = folder, .output = "model.dl", .task = task}, &program, &error);
    Sources sources = {.names.arena = arena};
    ENSURE(ok ? sources_add(&sources, "model.dl", program.bytes, program.length) != NULL : *error.message != '\0');
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const tasks[] = {"language-model", "classification", "tagging", "embedding"};
    Arena *arena = arena_create();
    char *folder = arena_format(arena, "%s/dlc-folder-XXXXXX", P_tmpdir);
    ENSURE(mkdtemp(folder));
    write_files(arena, folder, (Span){(const char *)bytes, (int64_t)size});
    puts(import_for(arena, folder, NULL) ? "read" : "refused");
    for (int i = 0; i < COUNT_OF(tasks); i++)
        import_for(arena, folder, tasks[i]);
    remove_files(arena, folder);
    arena_destroy(arena);
    return FUZZ_DONE;
}
