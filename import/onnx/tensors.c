#include "import/onnx/tensors.h"

#include "common/bytes/span.h"
#include "common/macros.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

const char *onnx_property(Onnx__Property *const *properties, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(properties[i]->key, key) == 0)
            return properties[i]->value;
    return NULL;
}

static const TypeFacts *type_numbered(int number) {
    static const char *const names[] = {
        [1] = "F32",  [2] = "U8",   [3] = "I8",   [4] = "U16",  [5] = "I16",  [6] = "I32",   [7] = "I64",
        [9] = "BOOL", [10] = "F16", [11] = "F64", [12] = "U32", [13] = "U64", [16] = "BF16",
    };
    return number >= 0 && number < COUNT_OF(names) && names[number] ? dtype_facts(names[number]) : NULL;
}

void onnx_read_declaration(ForeignGraph *graph, const Onnx__Declaration *declaration, ForeignValue *value) {
    const Onnx__TensorType *tensor = declaration->type ? declaration->type->tensor : NULL;
    if (!tensor)
        return;
    value->type = type_numbered(tensor->type);
    if (!tensor->shape || tensor->shape->n_axes > FOREIGN_MAX_RANK)
        return;
    value->rank = (int)tensor->shape->n_axes;
    for (int i = 0; i < value->rank; i++) {
        const Onnx__Axis *axis = tensor->shape->axes[i];
        if (axis->has_size && axis->size >= 0)
            value->axes[i] = (ForeignAxis){.size = axis->size};
        else if (*axis->symbol && strcmp(axis->symbol, "?") != 0)
            value->axes[i] = (ForeignAxis){.symbol = axis->symbol};
        else
            value->axes[i] = (ForeignAxis){.symbol = arena_format(graph->arena, "?%d.%d", value->number, i)};
    }
}

// ---- External data ----

static bool lies_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

static char *folder_of(Arena *arena, const char *path) {
    return dirname(arena_format(arena, "%s", path));
}

// A cache such as Hugging Face's links a model and its data into one other folder, so that counts as the model's too.
static MappedFile map_external(ForeignGraph *graph, const char *location) {
    const char *shown = foreign_shown(graph, location), *folder = folder_of(graph->arena, graph->path);
    bool leaves = *location == '/' || !*location;
    for (Span rest = span_of(location), part; span_next_item(&rest, '/', &part);)
        leaves |= span_equal(part, span_of(".."));
    char data[PATH_MAX], real_folder[PATH_MAX], real_model[PATH_MAX];
    if (!leaves && (!realpath(arena_format(graph->arena, "%s/%s", folder, location), data) ||
                    !realpath(folder, real_folder) || !realpath(graph->path, real_model)))
        foreign_fail(graph, "cannot read its weights from %s, which must be beside it: %s", shown, strerror(errno));
    if (leaves || !(lies_within(data, real_folder) || strcmp(folder_of(graph->arena, data), dirname(real_model)) == 0))
        foreign_fail(graph, "it asks for weights from %s, which is outside its folder", shown);
    return foreign_map(graph, data);
}

static int64_t external_number(ForeignGraph *graph, const Onnx__Tensor *tensor, const char *key, int64_t missing) {
    const char *text = onnx_property(tensor->external, tensor->n_external, key);
    char *end = NULL;
    long long number = text ? strtoll(text, &end, 10) : missing;
    if (text && (!*text || *end || number < 0))
        foreign_fail(graph, "it is damaged: the %s of %s is no number", key, foreign_shown(graph, tensor->name));
    return number;
}

static Span external_bytes(TensorReader *reader, const Onnx__Tensor *tensor) {
    ForeignGraph *graph = reader->graph;
    const char *location = onnx_property(tensor->external, tensor->n_external, "location");
    if (!location)
        foreign_fail(graph, "it is damaged: it does not say where %s is", foreign_shown(graph, tensor->name));
    MappedFile *file = map_get_text(&reader->files, location);
    if (!file) {
        MappedFile mapped = map_external(graph, location);
        file = arena_copy(graph->arena, &mapped, sizeof mapped);
        *map_slot_text(graph->arena, &reader->files, location) = file;
    }
    int64_t size = (int64_t)file->size, offset = external_number(graph, tensor, "offset", 0);
    int64_t length = external_number(graph, tensor, "length", size - offset);
    if (offset > size || length > size - offset)
        foreign_fail(graph, "%s is cut short: %s is not all within it", foreign_shown(graph, location),
                     foreign_shown(graph, tensor->name));
    return (Span){(const char *)file->start + offset, length};
}

// ---- Tensors ----

// One of a tensor's lists of numbers.
typedef struct {
    const void *numbers;
    size_t count, width;
} Listed;

static Listed list_for_type(const Onnx__Tensor *tensor, const TypeFacts *type) {
    size_t bytes = type->bytes;
    if (type->kind == ELEMENT_FLOAT && bytes == sizeof(float))
        return (Listed){tensor->floats, tensor->n_floats, sizeof(float)};
    if (type->kind == ELEMENT_FLOAT && bytes == sizeof(double))
        return (Listed){tensor->doubles, tensor->n_doubles, sizeof(double)};
    if (type->kind == ELEMENT_SIGNED && bytes == sizeof(int64_t))
        return (Listed){tensor->integers, tensor->n_integers, sizeof(int64_t)};
    if (type->kind == ELEMENT_UNSIGNED && bytes >= sizeof(uint32_t))
        return (Listed){tensor->unsigned_integers, tensor->n_unsigned_integers, sizeof(uint64_t)};
    return (Listed){tensor->narrow_integers, tensor->n_narrow_integers, sizeof(int32_t)};
}

// Where the list's numbers are wider than the elements, only their low bytes count.
static Span listed_bytes(Arena *arena, const Onnx__Tensor *tensor, const TypeFacts *type) {
    Listed list = list_for_type(tensor, type);
    size_t bytes = type->bytes;
    if (list.width == bytes)
        return (Span){list.numbers, (int64_t)(list.count * bytes)};
    char *narrowed = arena_alloc(arena, list.count * bytes);
    for (size_t i = 0; i < list.count; i++)
        memcpy(narrowed + i * bytes, (const char *)list.numbers + i * list.width, bytes);
    return (Span){narrowed, (int64_t)(list.count * bytes)};
}

static Span element_bytes(TensorReader *reader, const Onnx__Tensor *tensor, const TypeFacts *type) {
    if (tensor->is_external)
        return external_bytes(reader, tensor);
    if (tensor->has_raw)
        return (Span){(const char *)tensor->raw.data, (int64_t)tensor->raw.len};
    return listed_bytes(reader->graph->arena, tensor, type);
}

Stored *onnx_read_tensor(TensorReader *reader, const Onnx__Tensor *tensor) {
    ForeignGraph *graph = reader->graph;
    const char *name = *tensor->name ? tensor->name : "a constant";
    Stored *stored = NEW(graph->arena, Stored);
    *stored = (Stored){.name = tensor->name, .role = STORED_CONSTANT, .type = type_numbered(tensor->type)};
    if (!stored->type)
        foreign_fail(graph, "%s has ONNX's type number %d, such as text or a float of under 16 bits, which dlc lacks",
                     foreign_shown(graph, name), tensor->type);
    if (tensor->n_dims > FOREIGN_MAX_RANK)
        foreign_fail(graph, "%s has more than %d axes", foreign_shown(graph, name), FOREIGN_MAX_RANK);
    stored->rank = (int)tensor->n_dims;
    for (int axis = 0; axis < stored->rank; axis++)
        stored->dims[axis] = tensor->dims[axis];
    Span bytes = element_bytes(reader, tensor, stored->type);
    stored->bytes = bytes.text;
    foreign_check_stored(graph, stored, false, bytes.length, name);
    if (!tensor->is_external && bytes.length != stored->count * stored->type->bytes)
        foreign_fail(graph, "it is damaged: %s has more bytes than its shape needs", foreign_shown(graph, name));
    return stored;
}
