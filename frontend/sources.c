#include "frontend/sources.h"

#include "common/bytes/encoding.h"
#include "common/macros.h"
#include "support/embedded.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { MAX_FILE_MEGABYTES = 4, MAX_FILE_BYTES = MAX_FILE_MEGABYTES << 20, MAX_TEXT_MEGABYTES = 64 };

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

// Fills an empty text. Gives why it failed, or NULL.
static const char *decode(const char *bytes, size_t size, Text *text) {
    Error error;
    Store *raw = store_of_bytes(bytes, (int64_t)size, &error);
    Extent utf8 = {raw, 0, (int64_t)size};
    bool is_decoded = raw && text_to_utf8(&utf8, &(FileOptions){0}, &error), ok = is_decoded;
    char block[4096];
    for (int64_t done = 0; ok && done < utf8.size; done += sizeof block) {
        int64_t count = MIN(utf8.size - done, (int64_t)sizeof block);
        if ((ok = extent_read(utf8, done, block, count, &error)))
            text_append(text, block, (size_t)count);
    }
    store_release(is_decoded ? utf8.store : NULL);
    store_release(raw);
    return ok ? NULL : arena_format(text->arena, "%s; " SAVE_AS_UTF8, error.message);
}

// Turns each CR that ends a line by itself into LF.
static void replace_lone_crs(Text *text) {
    bool precedes_lf = false;
    for (size_t i = text->length; i-- > 0;) {
        if (text->bytes[i] != '\r')
            precedes_lf = text->bytes[i] == '\n';
        else if (!precedes_lf)
            text->bytes[i] = '\n';
    }
}

// The place of the first byte that is not UTF-8. Its line is 0 if there is none.
static Location find_broken_byte(const Text *text) {
    const char *bytes = text_string(text);
    int64_t valid = span_utf8_length((Span){bytes, (int64_t)text->length});
    Location at = {.line = 1, .column = 1};
    for (int64_t i = 0; i < valid; i++)
        at = bytes[i] == '\n' ? (Location){.line = at.line + 1, .column = 1}
                              : (Location){.line = at.line, .column = at.column + 1};
    return valid < (int64_t)text->length ? at : (Location){0};
}

const Source *sources_add(Sources *sources, const char *path, const char *text, size_t size) {
    Arena *arena = sources->names.arena;
    if (size > MAX_FILE_BYTES) {
        report(SEVERITY_ERROR, (Location){0}, "%s is larger than a model file may be (%d MB)", path,
               MAX_FILE_MEGABYTES);
        return NULL;
    }
    Text copy = {.arena = arena};
    const char *problem = decode(text, size, &copy);
    if (problem) {
        report(SEVERITY_ERROR, (Location){0}, "cannot read %s: %s", path, problem);
        return NULL;
    }
    replace_lone_crs(&copy);
    Source *source = NEW(arena, Source);
    source->file = (SourceFile){arena_format(arena, "%s", path), text_string(&copy)};
    // In a comment such a byte does no harm, and outside comments and strings the scanner refuses it.
    Location broken = find_broken_byte(&copy);
    broken.file = &source->file;
    if (broken.line)
        report(SEVERITY_WARNING, broken, "this is not UTF-8; " SAVE_AS_UTF8);
    source->tree = syntax_parse(&sources->names, &source->file, copy.length, PARSE_PROGRAM);
    vec_push(arena, &sources->files, source);
    return source->tree ? source : NULL;
}

static uint64_t fingerprint;

uint64_t sources_fingerprint(void) {
    return fingerprint;
}

// Stops soon after `limit` bytes. Gives why it failed, or NULL.
static const char *read_file(const char *path, bool regular_only, size_t limit, Text *text) {
    struct stat status;
    if (regular_only && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "it is not an ordinary file";
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return strerror(errno);
    char block[4096];
    while (text->length <= limit && !feof(stream) && !ferror(stream))
        text_append(text, block, fread(block, 1, sizeof block, stream));
    const char *problem = ferror(stream) ? strerror(errno) : NULL;
    fclose(stream);
    fingerprint = XXH3_64bits_withSeed(path, strlen(path), fingerprint);
    fingerprint = XXH3_64bits_withSeed(text->bytes, text->length, fingerprint);
    return problem;
}

static const char *beside(Arena *arena, const SourceFile *importer, const char *path) {
    const char *slash = importer && *path != '/' ? strrchr(importer->path, '/') : NULL;
    return slash ? arena_format(arena, "%.*s/%s", (int)(slash - importer->path), importer->path, path) : path;
}

// A file of the user's that has such a path comes first.
static bool names_carried_model(const Sources *sources, const char *path, Location importer) {
    if (!importer.file || strncmp(path, CARRIED_PREFIX, strlen(CARRIED_PREFIX)) != 0 || strchr(path, '.'))
        return false;
    struct stat status;
    const Source *from = map_get(&sources->carried, importer.file->path, strlen(importer.file->path));
    return !sources->reads_files || (from && &from->file == importer.file) ||
           stat(beside(sources->names.arena, importer.file, path), &status) != 0 || S_ISDIR(status.st_mode);
}

static const Source *load_carried_model(Sources *sources, const char *name, Location importer) {
    Arena *arena = sources->names.arena;
    const char *path = arena_format(arena, "%s.dl", name);
    const Source *source = map_get(&sources->carried, path, strlen(path));
    Text all = {.arena = arena};
    for (const EmbeddedFile *file = model_files; !source && file->name; file++) {
        text_printf(&all, "%s" CARRIED_PREFIX "%.*s", all.length ? ", " : "", (int)strcspn(file->name, "."),
                    file->name);
        if (strcmp(file->name, path + strlen(CARRIED_PREFIX)) != 0)
            continue;
        source = sources_add(sources, path, file->start, (size_t)(file->end - file->start));
        ENSURE(source);
        sources->files.items[sources->files.count - 1]->is_carried = true;
        *map_slot(arena, &sources->carried, path, strlen(path)) = (void *)source;
    }
    if (!source)
        report(SEVERITY_ERROR, importer, "dlc has no %s; it has %s", name, text_string(&all));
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
    const Source *source = map_get(&sources->by_real_path, key, strlen(key));
    if (source)
        return source;
    Text text = {.arena = arena};
    const char *problem = read_file(path, importer.file != NULL, MAX_FILE_BYTES, &text);
    if (problem) {
        report(SEVERITY_ERROR, importer, "cannot read %s: %s", path, problem);
        return NULL;
    }
    source = sources_add(sources, path, text_string(&text), text.length);
    *map_slot(arena, &sources->by_real_path, key, strlen(key)) = (void *)source;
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

const char *sources_read_text(const char *path, Text *text) {
    Text bytes = {.arena = text->arena};
    const char *problem = read_file(path, true, MAX_TEXT_MEGABYTES << 20, &bytes);
    if (!problem && bytes.length > MAX_TEXT_MEGABYTES << 20)
        return arena_format(text->arena, "it is larger than %d MB", MAX_TEXT_MEGABYTES);
    if (problem || (problem = decode(text_string(&bytes), bytes.length, text)))
        return problem;
    if (strlen(text_string(text)) != text->length)
        return "it is not UTF-8 text, but binary or compressed";
    if (lines_end_with_cr(span_of(text_string(text))))
        replace_lone_crs(text);
    int line = find_broken_byte(text).line;
    return line ? arena_format(text->arena, "line %d is not UTF-8 text; " SAVE_AS_UTF8, line) : NULL;
}

const TextFile *sources_load_text(Sources *sources, const char *path, Location at) {
    Arena *arena = sources->names.arena;
    if (!sources->reads_files) {
        report(SEVERITY_ERROR, at, "a program that is not in a file cannot read %s", path);
        return NULL;
    }
    char resolved[PATH_MAX];
    path = locate_text(arena, path, at, resolved);
    TextFile *file = path ? map_get(&sources->texts_by_real_path, resolved, strlen(resolved)) : NULL;
    if (!path || file)
        return file;
    Text text = {.arena = arena};
    const char *problem = sources_read_text(path, &text);
    if (problem) {
        report(SEVERITY_ERROR, at, "cannot read %s: %s", path, problem);
        return NULL;
    }
    file = NEW(arena, TextFile);
    *file = (TextFile){arena_format(arena, "%s", path), text_string(&text)};
    *map_slot(arena, &sources->texts_by_real_path, resolved, strlen(resolved)) = file;
    vec_push(arena, &sources->text_paths, file->path);
    return file;
}
