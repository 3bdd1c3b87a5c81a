#include "import/pt2/archive.h"

#include "common/bytes/zip.h"
#include "common/macros.h"
#include "support/text.h"

#include <stdlib.h>
#include <zlib.h>

typedef struct {
    Span bytes;
    uint32_t checksum;
    bool is_packed, is_checked;
} Member;

static bool list_members(Archive *archive, MappedFile file, const ZipArchive *zip, Error *error) {
    Arena *arena = archive->graph->arena;
    for (int64_t i = 0; i < zip->count; i++) {
        const ZipMember *entry = &zip->members[i];
        Extent place;
        if (!zip_locate(zip, i, &place, error))
            return false;
        if (place.offset + place.size > (int64_t)file.size)
            return FAIL(error, "it changed while it was read");
        Span name = entry->name, folder;
        if (memchr(name.text, '/', name.length))
            span_next_item(&name, '/', &folder);
        Member member = {{(const char *)file.start + place.offset, place.size},
                         entry->checksum,
                         .is_packed = entry->method != ZIP_STORED};
        if (name.length > 0)
            *map_slot(arena, &archive->members, name.text, name.length) = arena_copy(arena, &member, sizeof member);
    }
    return true;
}

void archive_open(Archive *archive, ForeignGraph *graph) {
    *archive = (Archive){.graph = graph};
    MappedFile file = foreign_map(graph, graph->path);
    Error error = {0};
    ZipArchive zip = {0};
    Store *store = store_open(graph->path, &(FileOptions){0}, &error);
    bool is_listed = store && zip_open(&zip, store_extent(store), &error) && list_members(archive, file, &zip, &error);
    zip_close(&zip);
    store_release(store);
    if (!is_listed)
        foreign_fail(graph, "%s", error.message);
}

bool archive_has(const Archive *archive, const char *name) {
    return map_get_text(&archive->members, name);
}

Span archive_bytes(const Archive *archive, const char *name) {
    Member *member = map_get_text(&archive->members, name);
    const char *shown = foreign_shown(archive->graph, name);
    if (!member)
        foreign_fail(archive->graph, "it is damaged: %s is missing", shown);
    if (member->is_packed)
        foreign_fail(archive->graph, "%s is compressed; import the file as torch.export.save wrote it", shown);
    // PyTorch can be told to leave checksums at zero.
    if (member->checksum && !member->is_checked &&
        crc32_z(0, (const Bytef *)member->bytes.text, member->bytes.length) != member->checksum)
        foreign_fail(archive->graph, "it is damaged: the checksum of %s does not match", shown);
    member->is_checked = true;
    return member->bytes;
}

// ---- JSON ----

static Arena *json_arena; // while text is parsed

static void *allocate_json(size_t bytes) {
    return arena_alloc(json_arena, bytes);
}

static void keep_json(UNUSED void *memory) {
}

// Python writes Infinity and NaN bare, which JSON does not allow. They become strings, as some releases write them.
static Span with_words_quoted(Arena *arena, Span text) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    Text quoted = {.arena = arena};
    const char *copied = text.text, *end = span_end(text);
    bool in_string = false;
    for (const char *at = text.text; at < end; at++) {
        if (in_string && *at == '\\' && at + 1 < end)
            at++;
        else if (*at == '"')
            in_string = !in_string;
        for (int i = 0; !in_string && i < COUNT_OF(words); i++) {
            int64_t length = *at == *words[i] ? (int64_t)strlen(words[i]) : 0;
            if (length && length <= end - at && memcmp(at, words[i], length) == 0) {
                text_append(&quoted, copied, at - copied);
                text_printf(&quoted, "\"%s\"", words[i]);
                copied = at + length;
                at = copied - 1;
            }
        }
    }
    if (!quoted.length)
        return text;
    text_append(&quoted, copied, end - copied);
    return (Span){quoted.bytes, (int64_t)quoted.length};
}

json_t *archive_parse(const Archive *archive, Span text, json_error_t *why) {
    json_arena = archive->graph->arena;
    text = with_words_quoted(json_arena, text);
    json_set_alloc_funcs(allocate_json, keep_json);
    json_t *json = json_loadb(text.text, text.length, JSON_DECODE_ANY, why);
    json_set_alloc_funcs(malloc, free);
    return json;
}

json_t *archive_json(const Archive *archive, const char *name) {
    json_error_t why;
    json_t *json = archive_parse(archive, archive_bytes(archive, name), &why);
    if (!json)
        foreign_fail(archive->graph, "it is damaged: %s is not JSON at byte %d: %s", name, why.position,
                     foreign_shown(archive->graph, why.text));
    return json;
}

json_t *field_of(const Archive *archive, const json_t *object, const char *key, json_type type) {
    json_t *field = json_object_get(object, key);
    if (!field || json_typeof(field) != type)
        foreign_fail(archive->graph, "it is damaged: the field \"%s\" is %s", foreign_shown(archive->graph, key),
                     field ? "of the wrong type" : "missing");
    return field;
}

const char *text_of(const Archive *archive, const json_t *object, const char *key) {
    return json_string_value(field_of(archive, object, key, JSON_STRING));
}

int64_t integer_of(const Archive *archive, const json_t *object, const char *key) {
    return json_integer_value(field_of(archive, object, key, JSON_INTEGER));
}

const char *choice_of(const Archive *archive, const json_t *object, json_t **content) {
    if (json_object_size(object) != 1)
        foreign_fail(archive->graph, "it is damaged: an argument or a size does not say what kind it is");
    void *only = json_object_iter((json_t *)object);
    *content = json_object_iter_value(only);
    return json_object_iter_key(only);
}
