#include "driver/library.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "driver/output.h"
#include "support/embedded.h"

#include <ctype.h>
#include <string.h>

extern const EmbeddedFile library_files[]; // the header's template

typedef struct {
    const char *prefix; // of the functions
    const char *soname;
    const char *archive, *shared, *header;
} Names;

static const char *identifier(Arena *arena, const char *name) {
    char *result = arena_format(arena, "%s%s", isalpha((unsigned char)*name) ? "" : "model_", name);
    for (char *letter = result; *letter; letter++)
        if (!isalnum((unsigned char)*letter))
            *letter = '_';
    return result;
}

// The path may also be that of either library, as in `-o libmlp.so`.
static Names choose_names(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash + 1 - path) : 0;
    char *name = arena_format(arena, "%s", path + folder);
    if (has_suffix(name, ".so") || has_suffix(name, ".a")) {
        *strrchr(name, '.') = '\0';
        name += strncmp(name, "lib", 3) ? 0 : 3;
    }
    return (Names){.prefix = *name ? identifier(arena, name) : NULL,
                   .soname = arena_format(arena, "lib%s.so", name),
                   .archive = arena_format(arena, "%.*slib%s.a", folder, path, name),
                   .shared = arena_format(arena, "%.*slib%s.so", folder, path, name),
                   .header = arena_format(arena, "%.*s%s.h", folder, path, name)};
}

bool library_check(const char *path, const Model *model, const Options *options) {
    Names names = choose_names(model->arena, path);
    if (!names.prefix)
        report(SEVERITY_ERROR, (Location){0}, "-o %s gives the library no name", path);
    return names.prefix && output_check(names.archive, model, options) && output_check(names.shared, model, options) &&
           output_check(names.header, model, options);
}

// The keywords of C and C++, and the macros in lower case that their common headers and compilers define.
static bool is_reserved(Arena *arena, const char *name) {
    static const char words[] =
        " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
        "co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue "
        "decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend "
        "goto if inline int int32_t linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq "
        "private protected public register reinterpret_cast requires restrict return short signed sizeof static "
        "static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef "
        "typeid typename typeof uint8_t union unix unsigned using virtual void volatile wchar_t while xor xor_eq ";
    return strstr(words, arena_format(arena, " %s ", name));
}

// A pointer for each tensor. A name that C cannot take gains underscores.
static const char *members(Arena *arena, const Declaration *tensors, int count, const char *qualifier) {
    Text text = {.arena = arena};
    Map taken = {0};
    for (const Declaration *tensor = tensors; count && tensor < tensors + count; tensor++) {
        const char *name = tensor->name;
        while (is_reserved(arena, name) || map_get(&taken, name, strlen(name)))
            name = arena_format(arena, "%s_", name);
        *map_slot(arena, &taken, name, strlen(name)) = &taken;
        const char *type = dlc_type_facts(tensor->type)->c_name;
        text_printf(&text, "    %s%s *%s; /* %s%s */\n", qualifier, type, name, type_name(tensor->type),
                    shape_text(arena, &tensor->shape));
    }
    return count ? text_string(&text) : "    void *none; /* the model has none */\n";
}

// Replaces each @KEY@ of the template.
static Text make_header(const Model *model, const char *prefix) {
    Arena *arena = model->arena;
    const struct {
        const char *key, *value;
    } fields[] = {{"@NAME@", prefix},
                  {"@VERSION@", DLC_VERSION},
                  {"@BATCH_SIZE@", arena_format(arena, "%lld", (long long)model->batch_size)},
                  {"@INPUTS@", members(arena, model->inputs.items, model->inputs.count, "const ")},
                  {"@OUTPUTS@", members(arena, model->outputs.items, model->outputs.count, "")}};
    Text header = {.arena = arena};
    const char *rest = library_files[0].start;
    for (const char *key; (key = strchr(rest, '@'));) {
        int field = 0;
        while (strncmp(key, fields[field].key, strlen(fields[field].key)) != 0) {
            field++;
            ENSURE(field < COUNT_OF(fields));
        }
        text_printf(&header, "%.*s%s", (int)(key - rest), rest, fields[field].value);
        rest = key + strlen(fields[field].key);
    }
    text_printf(&header, "%s", rest);
    return header;
}

bool library_write(const LinkJob *job, const Model *model, const char *path) {
    Names names = choose_names(job->arena, path);
    Text archive = {.arena = job->arena}, shared = {.arena = job->arena}, header = make_header(model, names.prefix);
    return link_libraries(job, names.prefix, names.soname, &archive, &shared) &&
           output_write(names.archive, &archive, false) && output_write(names.shared, &shared, true) &&
           output_write(names.header, &header, false);
}
