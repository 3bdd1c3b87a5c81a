#include "frontend/sources/sources.h"

#include "common/base/file.h"
#include "common/bytes/encoding.h"
#include "frontend/sources/text_files.h"
#include "support/embedded.h"
#include "support/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FILE_MEGABYTES = 4, MAX_FILE_BYTES = MAX_FILE_MEGABYTES << 20 };

#define CARRIED_PREFIX "dlc/"

extern const EmbeddedFile model_files[];

static bool add_define(Sources *sources, const char *argument) {
    Arena *arena = sources->names.arena;
    const char *equals = strchr(argument, '=');
    if (!equals || equals == argument || !equals[1]) {
        report(SEVERITY_ERROR, (Location){0}, "-D %s: expected NAME=VALUE", argument);
        return false;
    }
    SourceFile *file = NEW(arena, SourceFile);
    Define define = {.name = names_intern(&sources->names, argument, (size_t)(equals - argument)),
                     .text = arena_format(arena, "%s", equals + 1)};
    *file = (SourceFile){arena_format(arena, "-D %s", define.name), define.text};
    define.expression = syntax_parse(&sources->names, file, strlen(define.text), PARSE_EXPRESSION);
    FOR_EACH (earlier, sources->defines)
        if (earlier->name == define.name) {
            *earlier = define;
            return true;
        }
    vec_push(arena, &sources->defines, define);
    return true;
}

bool sources_begin(Sources *sources, Arena *arena, const Library *library, const char *const *defines,
                   int define_count) {
    library = library ? library : library_outline(arena);
    *sources = (Sources){.names = {.arena = arena, .earlier = &library->names}, .library = library};
    for (int i = 0; i < define_count; i++)
        if (!add_define(sources, defines[i]))
            return false;
    return true;
}

const Syntax *sources_definition(Sources *sources, const Syntax *definition) {
    return library_definition(definition, &sources->names, &sources->parsed_definitions);
}

Source *sources_add(Sources *sources, const char *path, const char *text, size_t size) {
    Arena *arena = sources->names.arena;
    if (size > MAX_FILE_BYTES) {
        report(SEVERITY_ERROR, (Location){0}, "%s is larger than a model file may be (%d MB)", path,
               MAX_FILE_MEGABYTES);
        return NULL;
    }
    Text copy = {.arena = arena};
    const char *problem = text_file_decode(text, size, &copy);
    if (problem) {
        report(SEVERITY_ERROR, (Location){0}, "cannot read %s: %s", path, problem);
        return NULL;
    }
    text_replace_lone_crs(&copy);
    Source *source = NEW(arena, Source);
    source->file = (SourceFile){arena_format(arena, "%s", path), text_string(&copy)};
    // In a comment such a byte does no harm, and outside comments and strings the scanner refuses it.
    Location broken = {.file = &source->file};
    if (text_find_broken_byte(&copy, &broken))
        report(SEVERITY_WARNING, broken, "this is not UTF-8; " SAVE_AS_UTF8);
    source->tree = syntax_parse(&sources->names, &source->file, copy.length, PARSE_PROGRAM);
    vec_push(arena, &sources->files, source);
    return source->tree ? source : NULL;
}

static const char *beside(Arena *arena, const SourceFile *importer, const char *path) {
    return importer ? path_sibling(arena, importer->path, path) : path;
}

// A file of the user's that has such a path comes first.
static bool names_carried_model(const Sources *sources, const char *path, Location importer) {
    if (!importer.file || !has_prefix(path, CARRIED_PREFIX) || strchr(path, '.'))
        return false;
    struct stat status;
    const Source *from = map_get_text(&sources->carried, importer.file->path);
    return !sources->reads_files || (from && &from->file == importer.file) ||
           stat(beside(sources->names.arena, importer.file, path), &status) != 0 || S_ISDIR(status.st_mode);
}

static const char *list_carried_models(Arena *arena) {
    Text all = {.arena = arena};
    for (const EmbeddedFile *file = model_files; file->name; file++)
        text_printf(&all, "%s" CARRIED_PREFIX "%.*s", all.length ? ", " : "", (int)strcspn(file->name, "."),
                    file->name);
    return text_string(&all);
}

static const Source *load_carried_model(Sources *sources, const char *name, Location importer) {
    Arena *arena = sources->names.arena;
    const char *path = arena_format(arena, "%s.dl", name);
    Source *source = map_get_text(&sources->carried, path);
    if (source)
        return source;
    const EmbeddedFile *file = embedded_file(model_files, path + strlen(CARRIED_PREFIX));
    if (!file) {
        report(SEVERITY_ERROR, importer, "dlc has no %s; it has %s", name, list_carried_models(arena));
        return NULL;
    }
    source = sources_add(sources, path, file->start, (size_t)(file->end - file->start));
    ENSURE(source);
    source->is_carried = true;
    *map_slot_text(arena, &sources->carried, path) = source;
    return source;
}

const Source *sources_load(Sources *sources, const char *path, Location importer) {
    Arena *arena = sources->names.arena;
    if (names_carried_model(sources, path, importer))
        return load_carried_model(sources, path, importer);
    if (!sources->reads_files) {
        report(SEVERITY_ERROR, importer, "a program that is not in a file cannot import");
        return NULL;
    }
    path = beside(arena, importer.file, path);
    char resolved[PATH_MAX];
    const char *key = realpath(path, resolved) ? resolved : path;
    const Source *source = map_get_text(&sources->by_real_path, key);
    if (source)
        return source;
    Text text = {.arena = arena};
    const char *problem = text_file_read_bytes(path, importer.file != NULL, MAX_FILE_BYTES, &text);
    if (problem) {
        report(SEVERITY_ERROR, importer, "cannot read %s: %s", path, problem);
        return NULL;
    }
    source = sources_add(sources, path, text_string(&text), text.length);
    *map_slot_text(arena, &sources->by_real_path, key) = (void *)source;
    return source;
}

// Gives which of its two meanings the path has, with that file's real path in `resolved`. NULL after reporting an
// error.
static const char *locate_text(Arena *arena, const char *path, Location at, char resolved[PATH_MAX]) {
    const char *near = beside(arena, at.file, path);
    char here[PATH_MAX];
    bool is_here = realpath(path, here) != NULL;
    if (realpath(near, resolved)) {
        if (!is_here || strcmp(here, resolved) == 0)
            return near;
        report(SEVERITY_ERROR, at, "%s could mean %s or %s; give its whole path", path, resolved, here);
        return NULL;
    }
    if (realpath(path, resolved))
        return path;
    report(SEVERITY_ERROR, at, "cannot find %s, beside the model or in the current folder", path);
    return NULL;
}

const TextFile *sources_load_text(Sources *sources, const char *path, Location at) {
    Arena *arena = sources->names.arena;
    if (!sources->reads_files) {
        report(SEVERITY_ERROR, at, "a program that is not in a file cannot read %s", path);
        return NULL;
    }
    char resolved[PATH_MAX];
    path = locate_text(arena, path, at, resolved);
    TextFile *file = path ? map_get_text(&sources->texts_by_real_path, resolved) : NULL;
    if (!path || file)
        return file;
    Text text = {.arena = arena};
    const char *problem = text_file_read(path, &text);
    if (problem) {
        report(SEVERITY_ERROR, at, "cannot read %s: %s", path, problem);
        return NULL;
    }
    file = NEW(arena, TextFile);
    *file = (TextFile){arena_format(arena, "%s", path), text_string(&text)};
    *map_slot_text(arena, &sources->texts_by_real_path, resolved) = file;
    vec_push(arena, &sources->text_paths, file->path);
    return file;
}

const char *sources_read_beside(Sources *sources, const char *path, const char *name, TextFile *file) {
    Arena *arena = sources->names.arena;
    *file = (TextFile){.path = path_sibling(arena, path, name)};
    if (!file_exists(file->path))
        return NULL;
    vec_push(arena, &sources->text_paths, file->path);
    Text text = {.arena = arena};
    const char *problem = text_file_read(file->path, &text);
    if (!problem)
        file->text = text_string(&text);
    return problem;
}
