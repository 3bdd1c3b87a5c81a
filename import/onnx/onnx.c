#include "import/onnx/onnx.h"

#include "common/bytes/span.h"
#include "import/onnx/modules.h"
#include "import/spelling.h"

#include <math.h>
#include <stdlib.h>

// The kinds of attribute.
enum { KIND_REAL = 1, KIND_INTEGER, KIND_TEXT, KIND_TENSOR, KIND_REALS = 6, KIND_INTEGERS, KIND_TEXTS };

typedef struct {
    ForeignGraph *graph;
    TensorReader tensors;
    Map values, declarations;      // by name
    VEC(const Onnx__Node *) nodes; // by operation
} Reader;

static bool is_standard(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

// ---- Values ----

static ForeignValue *define_value(Reader *reader, const char *name) {
    if (map_get(&reader->values, name, strlen(name)))
        foreign_fail(reader->graph, "it is damaged: %s is made twice", foreign_shown(reader->graph, name));
    ForeignValue *value = foreign_add_value(reader->graph, name);
    const Onnx__Declaration *declaration = map_get(&reader->declarations, name, strlen(name));
    if (declaration)
        onnx_read_declaration(reader->graph, declaration, value);
    *map_slot(reader->graph->arena, &reader->values, name, strlen(name)) = value;
    return value;
}

static ForeignValue *find_value(const Reader *reader, const char *name) {
    ForeignValue *value = map_get(&reader->values, name, strlen(name));
    if (!value)
        foreign_fail(reader->graph, "it is damaged: %s is read before it is made", foreign_shown(reader->graph, name));
    return value;
}

static void note_declarations(Reader *reader, Onnx__Declaration *const *declarations, size_t count) {
    for (size_t i = 0; i < count; i++)
        *map_slot(reader->graph->arena, &reader->declarations, declarations[i]->name, strlen(declarations[i]->name)) =
            declarations[i];
}

// ---- Nodes ----

// With the fewest digits that give the same f32, so that 1e-5 is spelled so.
static ForeignArgument real_argument(Arena *arena, float real) {
    return (ForeignArgument){.kind = GIVEN_FLOAT,
                             .real = isfinite(real) ? strtod(spell_float(arena, real), NULL) : real};
}

static ForeignArgument read_attribute(Reader *reader, const Onnx__Attribute *attribute) {
    Arena *arena = reader->graph->arena;
    if (attribute->kind == KIND_TENSOR && attribute->tensor) {
        ForeignValue *value = foreign_add_value(reader->graph, "");
        value->stored = onnx_read_tensor(&reader->tensors, attribute->tensor);
        return (ForeignArgument){.kind = GIVEN_VALUE, .value = value};
    }
    ForeignArgument list = {.kind = GIVEN_LIST};
    for (size_t i = 0; i < attribute->n_reals; i++)
        vec_push(arena, &list.items, real_argument(arena, attribute->reals[i]));
    for (size_t i = 0; i < attribute->n_integers; i++)
        vec_push(arena, &list.items, (ForeignArgument){.kind = GIVEN_INT, .integer = attribute->integers[i]});
    for (size_t i = 0; i < attribute->n_texts; i++)
        vec_push(arena, &list.items, (ForeignArgument){.kind = GIVEN_STRING, .string = attribute->texts[i]});
    switch (attribute->kind) {
    case KIND_REAL: return real_argument(arena, attribute->real);
    case KIND_INTEGER: return (ForeignArgument){.kind = GIVEN_INT, .integer = attribute->integer};
    case KIND_TEXT: return (ForeignArgument){.kind = GIVEN_STRING, .string = attribute->text};
    case KIND_REALS:
    case KIND_INTEGERS:
    case KIND_TEXTS: return list;
    default: return (ForeignArgument){.kind = GIVEN_STRING, .string = "a graph or a sparse tensor"};
    }
}

// The older exporter stores equal weights once, and names the others with Identity.
static bool read_second_name(Reader *reader, const Onnx__Node *node) {
    bool is_identity = is_standard(node->domain) && strcmp(node->operator_name, "Identity") == 0 &&
                       node->n_inputs == 1 && node->n_outputs == 1;
    const Stored *first = is_identity ? find_value(reader, *node->inputs)->stored : NULL;
    if (!first)
        return false;
    Stored *second = arena_copy(reader->graph->arena, first, sizeof *first);
    second->name = *node->outputs;
    define_value(reader, second->name)->stored = second;
    return true;
}

static void read_node(Reader *reader, const Onnx__Node *node) {
    ForeignGraph *graph = reader->graph;
    const char *name = is_standard(node->domain)
                           ? node->operator_name
                           : arena_format(graph->arena, "%s.%s", node->domain, node->operator_name);
    Operation *operation = foreign_add_operation(graph, name);
    if (is_standard(node->domain) && !strchr(name, '_'))
        operation->rules[0] = arena_format(graph->arena, "onnx_%s", operation->name);
    for (size_t i = 0; i < node->n_inputs; i++) {
        ForeignValue *input = *node->inputs[i] ? find_value(reader, node->inputs[i]) : NULL;
        vec_push(graph->arena, &operation->arguments,
                 (ForeignArgument){.kind = input ? GIVEN_VALUE : GIVEN_NONE, .value = input});
    }
    for (size_t i = 0; i < node->n_attributes; i++) {
        ForeignArgument attribute = read_attribute(reader, node->attributes[i]);
        attribute.keyword = node->attributes[i]->name;
        vec_push(graph->arena, &operation->arguments, attribute);
    }
    for (size_t i = 0; i < node->n_outputs; i++) {
        ForeignValue *result = *node->outputs[i] ? define_value(reader, node->outputs[i]) : NULL;
        vec_push(graph->arena, &operation->results, result);
    }
    vec_push(graph->arena, &reader->nodes, node);
}

// ---- The file ----

static void read_graph(ForeignGraph *graph, const Onnx__Graph *source) {
    Reader reader = {graph, .tensors = {.graph = graph}};
    if (source->n_sparse_initializers)
        foreign_fail(graph, "it has sparse weights, which dlc does not read");
    note_declarations(&reader, source->values, source->n_values);
    note_declarations(&reader, source->outputs, source->n_outputs);
    note_declarations(&reader, source->inputs, source->n_inputs);
    for (size_t i = 0; i < source->n_initializers; i++)
        define_value(&reader, source->initializers[i]->name)->stored =
            onnx_read_tensor(&reader.tensors, source->initializers[i]);
    for (size_t i = 0; i < source->n_inputs; i++) {
        const char *name = source->inputs[i]->name;
        if (map_get(&reader.values, name, strlen(name))) // older files list their weights as inputs too
            continue;
        ForeignValue *input = define_value(&reader, name);
        vec_push(graph->arena, &graph->inputs, input);
    }
    for (size_t i = 0; i < source->n_nodes; i++)
        if (!read_second_name(&reader, source->nodes[i]))
            read_node(&reader, source->nodes[i]);
    for (size_t i = 0; i < source->n_outputs; i++) {
        ForeignOutput output = {source->outputs[i]->name, find_value(&reader, source->outputs[i]->name)};
        vec_push(graph->arena, &graph->outputs, output);
    }
    onnx_read_frames(graph, reader.nodes.items);
    onnx_name_weights(graph, onnx_property(source->properties, source->n_properties,
                                           "pkg.torch.export.ExportedProgram.graph_signature"));
}

static void *allocate_message(void *arena, size_t bytes) {
    return arena_alloc(arena, bytes);
}

static void keep_message(UNUSED void *arena, UNUSED void *memory) {
}

void onnx_read(ForeignGraph *graph) {
    static const char pointer[] = "version https://git-lfs";
    MappedFile file = foreign_map(graph, graph->path);
    if (file.size >= strlen(pointer) && memcmp(file.start, pointer, strlen(pointer)) == 0)
        foreign_fail(graph, "it is only Git LFS's pointer to the model; fetch that with `git lfs pull`");
    ProtobufCAllocator allocator = {allocate_message, keep_message, graph->arena};
    const Onnx__Model *model = onnx__model__unpack(&allocator, file.size, file.start);
    if (!model || !model->graph)
        foreign_fail(graph, "it is cut short or damaged, or is not an ONNX model");
    graph->dialect = DIALECT_ONNX;
    for (size_t i = 0; i < model->n_operator_sets; i++)
        if (is_standard(model->operator_sets[i]->domain))
            graph->version = model->operator_sets[i]->version;
    if (!model->n_operator_sets)
        foreign_fail(graph, "it is cut short or damaged: it does not say which version of ONNX's operators it uses");
    read_graph(graph, model->graph);
}
