#include "driver/library.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "driver/output.h"
#include "support/embedded.h"
#include "support/path.h"

#include <ctype.h>
#include <string.h>

extern const EmbeddedFile library_files[];
static const char HEADER_TEMPLATE[] = "library_header.in", API_HEADER[] = "dlc_api.h";

typedef struct {
    const char *prefix; // of the functions
    const char *soname;
    const char *archive, *shared, *header, *api_header;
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
    char *name = arena_format(arena, "%s", path_name(path));
    if (has_suffix(name, ".so") || has_suffix(name, ".a")) {
        *strrchr(name, '.') = '\0';
        if (has_prefix(name, "lib"))
            name += strlen("lib");
    }
    const char *soname = arena_format(arena, "lib%s.so", name);
    return (Names){.prefix = *name ? identifier(arena, name) : NULL,
                   .soname = soname,
                   .archive = path_sibling(arena, path, arena_format(arena, "lib%s.a", name)),
                   .shared = path_sibling(arena, path, soname),
                   .header = path_sibling(arena, path, arena_format(arena, "%s.h", name)),
                   .api_header = path_sibling(arena, path, API_HEADER)};
}

bool library_check(const char *path, const Model *model, const Options *options) {
    Names names = choose_names(model->arena, path);
    if (!names.prefix || strcmp(names.header, names.api_header) == 0) {
        report(SEVERITY_ERROR, (Location){0}, "-o %s gives the library no name%s", path,
               names.prefix ? " of its own" : "");
        return false;
    }
    return output_check(names.api_header, model, options) && output_check(names.archive, model, options) &&
           output_check(names.shared, model, options) && output_check(names.header, model, options);
}

// The keywords of C and C++, and the macros in lower case that their common headers and compilers define.
static bool is_reserved(Arena *arena, const char *name) {
    static const char words[] =
        " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
        "co_await co_return co_yield compl complex concept const const_cast consteval constexpr constinit continue "
        "decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend "
        "goto if inline int int32_t int64_t linux long mutable namespace new noexcept not not_eq nullptr operator or "
        "or_eq "
        "private protected public register reinterpret_cast requires restrict return short signed sizeof static "
        "static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef "
        "typeid typename typeof uint8_t union unix unsigned using virtual void volatile wchar_t while xor xor_eq ";
    return strstr(words, arena_format(arena, " %s ", name));
}

// The members of a struct. runtime/library/call.h relies on their order.
typedef struct {
    Text text;
    Map taken;
} Members;

// A name that C cannot take gains underscores.
static const char *member_name(Members *members, const char *name) {
    Arena *arena = members->text.arena;
    while (is_reserved(arena, name) || map_get_text(&members->taken, name))
        name = arena_format(arena, "%s_", name);
    *map_slot_text(arena, &members->taken, name) = members;
    return name;
}

static void add_values(Members *members, const Declaration *tensor, const char *qualifier) {
    const char *type = dlc_type_facts(tensor->type)->c_name;
    text_printf(&members->text, "    %s%s *%s; /* %s%s */\n", qualifier, type, member_name(members, tensor->name),
                type_name(tensor->type), shape_text(members->text.arena, &tensor->shape));
}

// Users' names stay text: nothing in one may end the comment or the line.
static void append_commented(Text *text, const char *name) {
    for (const char *at = name; *at; at++)
        text_printf(text, "%c", *at == '*' || *at == '\\' || *at == '?' || iscntrl((unsigned char)*at) ? '_' : *at);
}

// The caller gives what the data's columns would have.
static void add_raw_values(Members *members, const Declaration *input, const DlcReader *reader) {
    const DlcEncoding *encoding = &reader->encoding;
    text_printf(&members->text, "    const %s *%s; /* [batch, ", encoding->takes_doubles ? "double" : "char *const",
                member_name(members, input->name));
    if (reader->kind == DLC_READER_WINDOW)
        text_printf(&members->text, "%s, ", dim_text(members->text.arena, input->shape.dims[1]));
    text_printf(&members->text, "%lld]: ", (long long)encoding->columns);
    for (int64_t i = 0; i < encoding->columns; i++) {
        append_commented(&members->text, reader->columns[i]);
        text_printf(&members->text, ", ");
    }
    text_printf(&members->text, "as in the data. %s is missing. */\n", encoding->takes_doubles ? "NaN" : "NULL");
}

static void add_lengths(Members *members, const Declaration *tensor, const char *qualifier) {
    Arena *arena = members->text.arena;
    for (int axis = 1, count = 0; axis < tensor->shape.rank; axis++) {
        if (!dim_is_ragged(tensor->shape.dims[axis]))
            continue;
        const char *name = count++ ? arena_format(arena, "%s_lengths_%d", tensor->name, axis)
                                   : arena_format(arena, "%s_lengths", tensor->name);
        text_printf(&members->text, "    %sint32_t *%s; /* [batch]: each row's own %s, or NULL */\n", qualifier,
                    member_name(members, name), dim_text(arena, tensor->shape.dims[axis]));
    }
}

static const char *members_text(Members *members) {
    return members->text.length ? text_string(&members->text) : "    void *none; /* the model has none */\n";
}

static const char *input_members(const Model *model) {
    Members members = {.text.arena = model->arena};
    for (int i = 0; i < model->inputs.count; i++)
        if (model->readers.items[i].encoding.name)
            add_raw_values(&members, &model->inputs.items[i], &model->readers.items[i]);
        else if (!dlc_reader_is_hidden(model->readers.items[i].kind))
            add_values(&members, &model->inputs.items[i], "const ");
    FOR_EACH (input, model->inputs)
        add_lengths(&members, input, "const ");
    FOR_EACH (size, model->declared_sizes)
        text_printf(&members.text, "    int64_t %s; /* from 1 to %lld */\n", member_name(&members, size->name),
                    (long long)dim_at(size->size, 1));
    return members_text(&members);
}

static const char *output_members(const Model *model) {
    Members members = {.text.arena = model->arena};
    FOR_EACH (output, model->outputs)
        add_values(&members, output, "");
    FOR_EACH (output, model->outputs)
        add_lengths(&members, output, "");
    return members_text(&members);
}

static const char *declare_shapes(const Model *model, const char *prefix) {
    Members members = {.text.arena = model->arena};
    FOR_EACH (output, model->outputs)
        if (shape_is_ragged(&output->shape))
            text_printf(&members.text, "    int64_t %s[%d]; /* of %s */\n", member_name(&members, output->name),
                        (int)output->shape.rank - 1, shape_text(model->arena, &output->shape));
    return arena_format(
        model->arena,
        "/* The axes after `batch` of each output that has run-time sizes. */\n"
        "typedef struct {\n%s} %s_shapes;\n\n"
        "/* Gives the shapes of the arrays that a prediction fills. It reads only the inputs' sizes. */\n"
        "int %s_output_shapes(%s_model *model, const %s_inputs *inputs, %s_shapes *shapes);\n\n",
        members_text(&members), prefix, prefix, prefix, prefix, prefix);
}

static const char INPUT_SIZES[] = "\n * Each size says how long its axes are in these arrays. Lengths make rows "
                                  "shorter, and the rest of such a row is not\n"
                                  " * read. A batch is run at its longest row.";
static const char OUTPUT_SIZES[] =
    "\n * They have the shapes that follow from the inputs' sizes, and zeros beyond each row's own lengths.";

// Replaces each @KEY@ of the template.
static Text make_header(const Model *model, const char *prefix) {
    Arena *arena = model->arena;
    bool has_sizes = model->declared_sizes.count > 0;
    const struct {
        const char *key, *value;
    } fields[] = {{"@NAME@", prefix},
                  {"@VERSION@", DLC_VERSION},
                  {"@BATCH_SIZE@", arena_format(arena, "%lld", (long long)model->batch_size)},
                  {"@INPUTS@", input_members(model)},
                  {"@INPUT_SIZES@", has_sizes ? INPUT_SIZES : ""},
                  {"@OUTPUT_SIZES@", has_sizes ? OUTPUT_SIZES : ""},
                  {"@SHAPES@", has_sizes ? declare_shapes(model, prefix) : ""},
                  {"@OUTPUTS@", output_members(model)}};
    Text header = {.arena = arena};
    const char *rest = embedded_file(library_files, HEADER_TEMPLATE)->start;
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
    Text api_header = {.arena = job->arena};
    text_printf(&api_header, "%s", embedded_file(library_files, API_HEADER)->start);
    return link_libraries(job, names.prefix, names.soname, model->declared_sizes.count > 0, &archive, &shared) &&
           output_write(names.archive, &archive, false) && output_write(names.shared, &shared, true) &&
           output_write(names.header, &header, false) && output_write(names.api_header, &api_header, false);
}
