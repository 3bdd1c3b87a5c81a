#include "import/pt2/tensors.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "support/text.h"

const TypeFacts *pt2_type(int64_t number) {
    static const char *const names[] = {
        [1] = "U8",  [2] = "I8",    [3] = "I16",   [4] = "I32",  [5] = "I64",  [6] = "F16",  [7] = "F32",
        [8] = "F64", [12] = "BOOL", [13] = "BF16", [28] = "U16", [34] = "U32", [35] = "U64",
    };
    return number >= 0 && number < COUNT_OF(names) && names[number] ? dtype_facts(names[number]) : NULL;
}

static ForeignAxis read_axis(const Archive *archive, const json_t *size, const json_t *ranges) {
    json_t *content;
    if (strcmp(choice_of(archive, size, &content), "as_expr") != 0)
        return (ForeignAxis){.size = integer_of(archive, size, "as_int")};
    ForeignAxis axis = {.symbol = text_of(archive, content, "expr_str")};
    axis.size = json_integer_value(json_object_get(json_object_get(content, "hint"), "as_int"));
    char name[32]; // of a lone symbol, which is spelled Symbol('s7', ...)
    if (sscanf(axis.symbol, "Symbol('%31[^']", name) == 1)
        axis.most = json_integer_value(json_object_get(json_object_get(ranges, name), "max_val"));
    return axis;
}

void pt2_read_shape(const Archive *archive, const json_t *meta, const json_t *ranges, ForeignValue *value) {
    const json_t *sizes = field_of(archive, meta, "sizes", JSON_ARRAY);
    value->type = pt2_type(integer_of(archive, meta, "dtype"));
    if (json_array_size(sizes) > FOREIGN_MAX_RANK)
        return;
    value->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < value->rank; axis++)
        value->axes[axis] = read_axis(archive, json_array_get(sizes, axis), ranges);
}

static Stored *read_tensor(const Archive *archive, const char *name, const json_t *entry, const char *member) {
    ForeignGraph *graph = archive->graph;
    const char *shown = foreign_shown(graph, name);
    if (json_is_true(json_object_get(entry, "use_pickle")))
        foreign_fail(graph, "%s is pickled, as quantised tensors and custom objects are, and dlc runs no pickle",
                     shown);
    const json_t *meta = field_of(archive, entry, "tensor_meta", JSON_OBJECT);
    const json_t *sizes = field_of(archive, meta, "sizes", JSON_ARRAY);
    const json_t *strides = field_of(archive, meta, "strides", JSON_ARRAY);
    Stored *tensor = NEW(graph->arena, Stored);
    *tensor = (Stored){.name = name, .role = STORED_CONSTANT, .type = pt2_type(integer_of(archive, meta, "dtype"))};
    tensor->is_frozen = !json_is_true(json_object_get(meta, "requires_grad"));
    if (!tensor->type)
        foreign_fail(graph, "%s holds complex numbers or 8-bit floats, which dlc does not have", shown);
    if (json_array_size(sizes) > FOREIGN_MAX_RANK)
        foreign_fail(graph, "%s has more than %d axes", shown, FOREIGN_MAX_RANK);
    tensor->rank = (int)json_array_size(sizes);
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->dims[axis] = integer_of(archive, json_array_get(sizes, axis), "as_int");
        tensor->strides[axis] = integer_of(archive, json_array_get(strides, axis), "as_int");
    }
    Span bytes = archive_bytes(archive, member);
    int64_t skipped = integer_of(archive, json_object_get(meta, "storage_offset"), "as_int");
    if (skipped < 0 || skipped > bytes.length / tensor->type->bytes)
        foreign_fail(graph, "it is damaged: %s starts beyond its bytes", shown);
    tensor->bytes = bytes.text + skipped * tensor->type->bytes;
    foreign_check_stored(graph, tensor, true, span_end(bytes) - tensor->bytes, name);
    return tensor;
}

// Equal for two names of one tensor.
static Text identity_of(Arena *arena, const Stored *tensor) {
    Text identity = {.arena = arena};
    text_printf(&identity, "%p %s", (const void *)tensor->bytes, tensor->type->dtype);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_printf(&identity, " %lld:%lld", (long long)tensor->dims[axis], (long long)tensor->strides[axis]);
    return identity;
}

static void read_folder(const Archive *archive, const char *folder, Map *by_name) {
    Arena *arena = archive->graph->arena;
    const char *list = arena_format(arena, "data/%s/model_%s_config.json", folder, folder), *name;
    json_t *entries = field_of(archive, archive_json(archive, list), "config", JSON_OBJECT), *entry;
    Map by_identity = {0};
    json_object_foreach(entries, name, entry) {
        const char *member = arena_format(arena, "data/%s/%s", folder, text_of(archive, entry, "path_name"));
        Stored *tensor = read_tensor(archive, name, entry, member);
        if (strcmp(folder, "weights") == 0)
            tensor->role = json_is_true(json_object_get(entry, "is_param")) ? STORED_PARAMETER : STORED_BUFFER;
        if (has_suffix(name, "num_batches_tracked")) // the library's batch norms keep no count
            tensor->role = STORED_CONSTANT;
        Text identity = identity_of(arena, tensor);
        Stored **first = (Stored **)map_slot(arena, &by_identity, identity.bytes, identity.length);
        if (*first && tensor->role != STORED_CONSTANT) {
            vec_push(arena, &(*first)->other_names, name);
        } else {
            *first = tensor;
            vec_push(arena, &archive->graph->stored, tensor);
        }
        *map_slot_text(arena, by_name, name) = *first;
    }
}

Map pt2_read_stored(const Archive *archive) {
    Map by_name = {0};
    read_folder(archive, "weights", &by_name);
    read_folder(archive, "constants", &by_name);
    return by_name;
}
