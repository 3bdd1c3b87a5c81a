#include "import/onnx/onnx.h"

#include "common/bytes/span.h"
#include "import/onnx/modules.h"
#include "import/shared/spelling.h"

// The kinds of attribute.
enum { KIND_REAL = 1, KIND_INTEGER, KIND_TEXT, KIND_TENSOR, KIND_REALS = 6, KIND_INTEGERS, KIND_TEXTS };

enum { MAX_BRANCH_DEPTH = 16 };

// The names of one graph: the model's, or a branch's.
typedef struct Names {
    Map values;
    const struct Names *outer;
    int depth;
} Names;

typedef struct {
    ForeignGraph *graph;
    TensorReader tensors;
    Names *names;
    Map declarations;              // by name
    VEC(const Onnx__Node *) nodes; // by operation
} Reader;

static void *allocate_message(void *arena, size_t bytes) {
    return arena_alloc(arena, bytes);
}

static void keep_message(UNUSED void *arena, UNUSED void *memory) {
}

static bool is_standard(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

// ---- Values ----

static ForeignValue *define_value(Reader *reader, const char *name) {
    if (map_get_text(&reader->names->values, name))
        foreign_fail(reader->graph, "it is damaged: %s is made twice", foreign_shown(reader->graph, name));
    ForeignValue *value = foreign_add_value(reader->graph, name);
    const Onnx__Declaration *declaration = map_get_text(&reader->declarations, name);
    if (declaration)
        onnx_read_declaration(reader->graph, declaration, value);
    *map_slot_text(reader->graph->arena, &reader->names->values, name) = value;
    return value;
}

static ForeignValue *find_value(const Reader *reader, const char *name) {
    ForeignValue *value = NULL;
    for (const Names *names = reader->names; names && !value; names = names->outer)
        value = map_get_text(&names->values, name);
    if (!value)
        foreign_fail(reader->graph, "it is damaged: %s is read before it is made", foreign_shown(reader->graph, name));
    return value;
}

static void note_declarations(Reader *reader, Onnx__Declaration *const *declarations, size_t count) {
    for (size_t i = 0; i < count; i++)
        *map_slot_text(reader->graph->arena, &reader->declarations, declarations[i]->name) = declarations[i];
}

// ---- Nodes ----

static ForeignArgument real_argument(Arena *arena, float real) {
    return (ForeignArgument){.kind = GIVEN_FLOAT, .real = shortest_double(arena, real)};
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

// ---- Graphs ----

static void read_initializers(Reader *reader, const Onnx__Graph *source) {
    if (source->n_sparse_initializers)
        foreign_fail(reader->graph, "it has sparse weights, which dlc does not read");
    for (size_t i = 0; i < source->n_initializers; i++)
        define_value(reader, source->initializers[i]->name)->stored =
            onnx_read_tensor(&reader->tensors, source->initializers[i]);
}

static void read_nodes(Reader *reader, const Onnx__Graph *source);

// Adds the branch's operations to the model's, and lists its results. Each is an operation's, even if it is stored.
static ForeignArgument read_branch(Reader *reader, const Onnx__Node *node, const char *name) {
    ForeignGraph *graph = reader->graph;
    ProtobufCAllocator allocator = {allocate_message, keep_message, graph->arena};
    const Onnx__Graph *source = NULL;
    for (size_t i = 0; i < node->n_attributes && !source; i++)
        if (strcmp(node->attributes[i]->name, name) == 0 && node->attributes[i]->graph.len)
            source = onnx__graph__unpack(&allocator, node->attributes[i]->graph.len, node->attributes[i]->graph.data);
    if (!source || source->n_outputs != node->n_outputs || node->n_inputs != 1)
        foreign_fail(graph, "it is damaged: the %s of an If does not fit it", name);
    Names *outer = reader->names, inner = {.outer = outer, .depth = outer->depth + 1};
    if (inner.depth > MAX_BRANCH_DEPTH)
        foreign_fail(graph, "its branches are nested more than %d deep", MAX_BRANCH_DEPTH);
    reader->names = &inner;
    read_initializers(reader, source);
    read_nodes(reader, source);
    ForeignArgument results = {.keyword = name, .kind = GIVEN_LIST};
    for (size_t i = 0; i < source->n_outputs; i++) {
        ForeignArgument given = {.kind = GIVEN_VALUE, .value = find_value(reader, source->outputs[i]->name)};
        ForeignValue *result = foreign_add_value(graph, given.value->name);
        Operation *copy = foreign_add_operation(graph, "Identity");
        copy->rules[0] = "onnx_Identity";
        vec_push(graph->arena, &copy->arguments, given);
        vec_push(graph->arena, &copy->results, result);
        vec_push(graph->arena, &reader->nodes, node);
        vec_push(graph->arena, &results.items, (ForeignArgument){.kind = GIVEN_VALUE, .value = result});
    }
    reader->names = outer;
    return results;
}

static void read_choice(Reader *reader, const Onnx__Node *node) {
    ForeignArgument first = read_branch(reader, node, "then_branch"), second = read_branch(reader, node, "else_branch");
    read_node(reader, node);
    Operation *choice = reader->graph->operations.items[reader->graph->operations.count - 1];
    choice->aliasing = RESULT_IS_CHOSEN;
    choice->arguments.count = 1;
    vec_push(reader->graph->arena, &choice->arguments, first);
    vec_push(reader->graph->arena, &choice->arguments, second);
}

static void read_nodes(Reader *reader, const Onnx__Graph *source) {
    for (size_t i = 0; i < source->n_nodes; i++) {
        const Onnx__Node *node = source->nodes[i];
        if (is_standard(node->domain) && strcmp(node->operator_name, "If") == 0)
            read_choice(reader, node);
        else if (!read_second_name(reader, node))
            read_node(reader, node);
    }
}

// ---- The file ----

static void read_graph(ForeignGraph *graph, const Onnx__Model *model) {
    const Onnx__Graph *source = model->graph;
    Reader reader = {graph, {.graph = graph}, .names = NEW(graph->arena, Names)};
    note_declarations(&reader, source->values, source->n_values);
    note_declarations(&reader, source->outputs, source->n_outputs);
    note_declarations(&reader, source->inputs, source->n_inputs);
    read_initializers(&reader, source);
    for (size_t i = 0; i < source->n_inputs; i++) {
        const char *name = source->inputs[i]->name;
        if (map_get_text(&reader.names->values, name)) // older files list their weights as inputs too
            continue;
        ForeignValue *input = define_value(&reader, name);
        vec_push(graph->arena, &graph->inputs, input);
    }
    read_nodes(&reader, source);
    for (size_t i = 0; i < source->n_outputs; i++) {
        ForeignOutput output = {source->outputs[i]->name, find_value(&reader, source->outputs[i]->name)};
        vec_push(graph->arena, &graph->outputs, output);
    }
    onnx_read_frames(graph, reader.nodes.items);
    onnx_name_weights(
        graph, model->producer,
        onnx_property(source->properties, source->n_properties, "pkg.torch.export.ExportedProgram.graph_signature"));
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
    read_graph(graph, model);
}
