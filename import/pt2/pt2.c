#include "import/pt2/pt2.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "import/pt2/tensors.h"
#include "import/shared/spelling.h"

#include <math.h>

enum { SCHEMA_MAJOR = 8, MAX_NESTED_GRAPHS = 8 };

// One graph of the file: the model's, or one that a higher-order operator holds.
typedef struct {
    const Archive *archive;
    ForeignGraph *graph;
    const json_t *source, *ranges;
    Map values; // by name
    int depth;
} Reader;

static bool is_one_of(const char *word, const char *const *words) {
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words;
}

static const char *after_prefix(const char *text, const char *prefix) {
    return has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

// ---- Values and arguments ----

// The name of the value that an argument stands for, or NULL. Each kind of value wraps it differently.
static const char *referred_name(const json_t *argument) {
    static const char *const wrappers[] = {"as_tensor", "as_sym_int", "as_sym_float", "as_sym_bool", "name", "as_name"};
    const json_t *inner = argument;
    for (int i = 0; i < COUNT_OF(wrappers); i++)
        if (json_object_get(inner, wrappers[i]))
            inner = json_object_get(inner, wrappers[i]);
    return inner == argument ? NULL : json_string_value(inner);
}

static void bind_name(Reader *reader, const char *name, ForeignValue *value) {
    *map_slot_text(reader->graph->arena, &reader->values, name) = value;
}

// NULL for a result that has no name.
static ForeignValue *define_value(Reader *reader, const json_t *argument) {
    const char *name = referred_name(argument);
    if (!name)
        return NULL;
    ForeignValue *value = foreign_add_value(reader->graph, name);
    const json_t *meta = json_object_get(json_object_get(reader->source, "tensor_values"), name);
    if (meta)
        pt2_read_shape(reader->archive, meta, reader->ranges, value);
    bind_name(reader, name, value);
    return value;
}

static double read_float(const json_t *number) {
    const char *word = json_string_value(number);
    if (!word)
        return json_number_value(number);
    if (*word == 'N')
        return NAN;
    return *word == '-' ? -INFINITY : INFINITY;
}

// Anything that no rule can use becomes a string that says what it was.
static ForeignArgument read_plain(const char *kind, const json_t *content) {
    if (strstr(kind, "none"))
        return (ForeignArgument){.kind = GIVEN_NONE};
    if (strcmp(kind, "as_scalar_type") == 0) {
        const TypeFacts *type = pt2_type(json_integer_value(content));
        return (ForeignArgument){.kind = GIVEN_STRING, .string = type ? type->dtype : "a complex or 8-bit type"};
    }
    if (strstr(kind, "float"))
        return (ForeignArgument){.kind = GIVEN_FLOAT, .real = read_float(content)};
    if (json_is_boolean(content))
        return (ForeignArgument){.kind = GIVEN_BOOL, .integer = json_is_true(content)};
    if (json_is_integer(content))
        return (ForeignArgument){.kind = GIVEN_INT, .integer = json_integer_value(content)};
    return (ForeignArgument){.kind = GIVEN_STRING,
                             .string = json_is_string(content) ? json_string_value(content) : kind};
}

static ForeignArgument read_content(Reader *reader, const char *kind, const json_t *json, int depth) {
    if (depth > FOREIGN_MAX_RANK)
        foreign_fail(reader->graph, "it is damaged: an argument is nested too deep");
    const char *name = strcmp(kind, "as_graph") == 0 ? NULL : referred_name(json);
    if (name) {
        ForeignValue *value = map_get_text(&reader->values, name);
        if (!value)
            foreign_fail(reader->graph, "it is damaged: %s is read before it is made",
                         foreign_shown(reader->graph, name));
        return (ForeignArgument){.kind = GIVEN_VALUE, .value = value};
    }
    if (json_is_array(json)) {
        ForeignArgument list = {.kind = GIVEN_LIST};
        for (size_t i = 0; i < json_array_size(json); i++) {
            ForeignArgument item = read_content(reader, kind, json_array_get(json, i), depth + 1);
            vec_push(reader->graph->arena, &list.items, item);
        }
        return list;
    }
    if (json_object_size(json) != 1)
        return read_plain(kind, json);
    json_t *content;
    kind = choice_of(reader->archive, json, &content);
    return read_content(reader, kind, content, depth + 1);
}

static ForeignArgument read_argument(Reader *reader, const json_t *json) {
    return read_content(reader, "nothing", json, 0);
}

// ---- Nodes ----

// The stack is spelled KEY,PATH,CLASS;KEY,PATH,CLASS;... from the model itself on.
static void read_frames(ForeignGraph *graph, Operation *operation, const char *stack) {
    Span rest = span_of(stack), frame, key, path;
    while (span_next_item(&rest, ';', &frame) && operation->frames.count < FOREIGN_MAX_DEPTH) {
        if (!span_next_item(&frame, ',', &key) || !span_next_item(&frame, ',', &path) || frame.length <= 0)
            break;
        ForeignFrame read = {foreign_text(graph, key), foreign_text(graph, path), foreign_class_name(graph, frame)};
        if (path.length)
            vec_push(graph->arena, &operation->frames, read);
    }
}

static Operation *add_operation(Reader *reader, const char *name, const json_t *node) {
    Operation *operation = foreign_add_operation(reader->graph, name);
    const json_t *metadata = json_object_get(node, "metadata");
    const char *stack = json_string_value(json_object_get(metadata, "nn_module_stack"));
    const char *trace = json_string_value(json_object_get(metadata, "stack_trace"));
    if (stack)
        read_frames(reader->graph, operation, stack);
    if (trace)
        foreign_read_trace(reader->graph, operation, trace);
    return operation;
}

static bool keeps_type(const Operation *operation) {
    const ForeignValue *from = operation->arguments.count ? operation->arguments.items[0].value : NULL;
    return from && operation->results.count && operation->results.items[0] &&
           from->type == operation->results.items[0]->type;
}

static bool is_view(const Operation *operation, const char *name) {
    static const char *const views[] = {
        "alias",   "as_strided", "chunk",   "detach",    "diagonal", "expand", "expand_as",        "flatten",
        "movedim", "narrow",     "permute", "reshape",   "select",   "slice",  "split_with_sizes", "split",
        "squeeze", "swapaxes",   "t",       "transpose", "unbind",   "unfold", "unflatten",        "unsqueeze",
        "view",    "view_as",    "numpy_T", "mT",        NULL};
    FOR_EACH (argument, operation->arguments)
        if (strcmp(argument->keyword, "copy") == 0 && argument->integer)
            return false;
    return is_one_of(name, views) ||
           (is_one_of(name, (const char *[]){"to", "type_as", NULL}) && keeps_type(operation));
}

// `aten.add_.Tensor` is written into its first argument, and has the rule aten_add_Tensor, or else aten_add.
static void name_rules(Arena *arena, Operation *operation) {
    const char *aten = after_prefix(operation->name, "aten.");
    if (!aten) {
        operation->rules[1] = arena_format(arena, "python_%s", spell_name(arena, operation->name));
        return;
    }
    size_t length = strcspn(aten, ".");
    char *name = arena_format(arena, "%.*s", (int)length, aten);
    if (has_suffix(name, "_") && !has_suffix(name, "__")) {
        name[length - 1] = '\0';
        operation->aliasing = RESULT_IS_WRITTEN;
    } else if (is_one_of(name, (const char *[]){"__iand__", "__ior__", "__ixor__", NULL})) {
        name = arena_format(arena, "__%s", name + strlen("__i"));
        operation->aliasing = RESULT_IS_WRITTEN;
    } else if (is_view(operation, name)) {
        operation->aliasing = RESULT_IS_VIEW;
    }
    operation->rules[0] = arena_format(arena, "aten_%s_%s", name, aten[length] ? aten + length + 1 : "default");
    operation->rules[1] = arena_format(arena, "aten_%s", name);
}

// Arguments that say only where or how a tensor is kept.
static bool is_immaterial(const char *keyword) {
    static const char *const keywords[] = {"device",        "layout",       "pin_memory", "memory_format",
                                           "non_blocking",  "cudnn_enable", "implicit",   "sparse_grad",
                                           "cudnn_enabled", "sparse",       "generator",  NULL};
    return is_one_of(keyword, keywords);
}

static void read_results(Reader *reader, Operation *operation, const json_t *outputs) {
    const json_t *several = json_object_get(json_array_get(outputs, 0), "as_tensors");
    for (size_t i = 0; i < json_array_size(several ? several : outputs); i++) {
        ForeignValue *result = define_value(reader, json_array_get(several ? several : outputs, i));
        vec_push(reader->graph->arena, &operation->results, result);
    }
}

static void read_operator(Reader *reader, const char *target, const json_t *node) {
    const char *name = after_prefix(target, "torch.ops.");
    Operation *operation = add_operation(reader, name ? name : target, node);
    const json_t *inputs = field_of(reader->archive, node, "inputs", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        ForeignArgument argument = read_argument(reader, field_of(reader->archive, input, "arg", JSON_OBJECT));
        argument.keyword = text_of(reader->archive, input, "name");
        if (is_one_of(argument.keyword, (const char *[]){"train", "training", "dropout_p", NULL}))
            reader->graph->is_training |= argument.integer || argument.real > 0;
        if (!is_immaterial(argument.keyword))
            vec_push(reader->graph->arena, &operation->arguments, argument);
    }
    read_results(reader, operation, field_of(reader->archive, node, "outputs", JSON_ARRAY));
    name_rules(reader->graph->arena, operation);
    reader->graph->is_training |= has_prefix(operation->name, "aten.bernoulli");
}

static void read_nodes(Reader *reader);

static ForeignValue *add_detach(Reader *reader, const json_t *node, ForeignValue *value) {
    Operation *detach = add_operation(reader, "aten.detach.default", node);
    ForeignValue *result = foreign_add_value(reader->graph, value->name);
    vec_push(reader->graph->arena, &detach->arguments,
             (ForeignArgument){.keyword = "self", .kind = GIVEN_VALUE, .value = value});
    vec_push(reader->graph->arena, &detach->results, result);
    name_rules(reader->graph->arena, detach);
    return result;
}

// A region under torch.no_grad or torch.autocast: some settings, a graph, and that graph's arguments.
static void read_region(Reader *outer, const json_t *node, bool sets_gradients) {
    const Archive *archive = outer->archive;
    const json_t *inputs = field_of(archive, node, "inputs", JSON_ARRAY);
    const json_t *outputs = field_of(archive, node, "outputs", JSON_ARRAY), *held = NULL;
    size_t first = 0;
    while (first < json_array_size(inputs) && !held)
        held = json_object_get(json_object_get(json_array_get(inputs, first++), "arg"), "as_graph");
    Reader inner = {archive, outer->graph, field_of(archive, held, "graph", JSON_OBJECT), outer->ranges,
                    .depth = outer->depth + 1};
    if (inner.depth > MAX_NESTED_GRAPHS)
        foreign_fail(outer->graph, "its graphs are nested more than %d deep", MAX_NESTED_GRAPHS);
    const json_t *parameters = field_of(archive, inner.source, "inputs", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const char *name = referred_name(json_array_get(parameters, i));
        if (name)
            bind_name(&inner, name,
                      read_argument(outer, json_object_get(json_array_get(inputs, first + i), "arg")).value);
    }
    read_nodes(&inner);
    bool detaches = sets_gradients && !read_argument(outer, json_object_get(json_array_get(inputs, 0), "arg")).integer;
    const json_t *results = field_of(archive, inner.source, "outputs", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const char *name = referred_name(json_array_get(outputs, i));
        ForeignValue *result = read_argument(&inner, json_array_get(results, i)).value;
        if (name && result)
            bind_name(outer, name, detaches && result->type ? add_detach(outer, node, result) : result);
    }
}

static void read_nodes(Reader *reader) {
    const json_t *nodes = field_of(reader->archive, reader->source, "nodes", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *target = text_of(reader->archive, node, "target");
        bool sets_gradients = strcmp(target, "torch.ops.higher_order.wrap_with_set_grad_enabled") == 0;
        if (sets_gradients || strcmp(target, "torch.ops.higher_order.wrap_with_autocast") == 0)
            read_region(reader, node, sets_gradients);
        else if (!has_prefix(target, "torch.ops.aten._assert_") && !has_prefix(target, "torch.ops.aten.sym_constrain"))
            read_operator(reader, target, node);
    }
}

// ---- The signature ----

static void read_inputs(Reader *reader, const json_t *signature) {
    const Archive *archive = reader->archive;
    Map stored = pt2_read_stored(archive), values = {0}; // the second by their tensors, so that tied weights are one
    const json_t *specs = field_of(archive, signature, "input_specs", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(specs); i++) {
        json_t *spec;
        const char *kind = choice_of(archive, json_array_get(specs, i), &spec);
        ForeignValue *value = define_value(reader, json_object_get(spec, "arg"));
        if (!value) // an argument that was a number, a string or None, and is now part of the graph
            continue;
        if (strcmp(kind, "user_input") == 0) {
            vec_push(reader->graph->arena, &reader->graph->inputs, value);
            continue;
        }
        const char *name = text_of(archive, spec, arena_format(reader->graph->arena, "%s_name", kind));
        if (!(value->stored = map_get_text(&stored, name)))
            foreign_fail(reader->graph, "it is damaged: %s is missing", foreign_shown(reader->graph, name));
        void **first = map_slot_address(reader->graph->arena, &values, value->stored);
        *first = *first ? *first : value;
        bind_name(reader, value->name, *first);
    }
}

typedef VEC(const char *) Keys;

// Names each leaf of the tree that the model returns by the keys and the positions that lead to it.
static void name_leaves(const Archive *archive, const json_t *tuples, const json_t *tree, const char *name, int depth,
                        Keys *names) {
    Arena *arena = archive->graph->arena;
    const json_t *children = json_object_get(tree, "children_spec");
    const char *context = json_string_value(json_object_get(tree, "context"));
    if (json_is_null(json_object_get(tree, "type")) || depth > FOREIGN_MAX_DEPTH) {
        vec_push(arena, names, *name ? name : "output");
        return;
    }
    const json_t *keys = context ? archive_parse(archive, span_of(context), NULL) : NULL;
    if (context && !keys) // a named tuple, whose fields are listed apart
        keys = json_object_get(json_object_get(tuples, context), "field_names");
    if (json_is_array(json_array_get(keys, 0))) // a data class, which also lists the fields that are None
        keys = json_array_get(keys, 0);
    for (size_t i = 0; i < json_array_size(children); i++) {
        const char *key = json_string_value(json_array_get(keys, i)), *whole = name;
        if (key)
            whole = arena_format(arena, "%s%s%s", name, *name ? "_" : "", key);
        else if (json_array_size(children) > 1)
            whole = arena_format(arena, "%s_%zu", *name ? name : "output", i);
        name_leaves(archive, tuples, json_array_get(children, i), whole, depth + 1, names);
    }
}

static void read_outputs(Reader *reader, const json_t *module) {
    const Archive *archive = reader->archive;
    const json_t *root = json_array_get(json_object_get(module, "module_call_graph"), 0);
    const char *tree = json_string_value(json_object_get(json_object_get(root, "signature"), "out_spec"));
    Keys names = {0};
    if (tree)
        name_leaves(archive, json_object_get(module, "treespec_namedtuple_fields"),
                    json_array_get(archive_parse(archive, span_of(tree), NULL), 1), "", 0, &names);
    const json_t *specs = field_of(archive, json_object_get(module, "signature"), "output_specs", JSON_ARRAY);
    for (size_t i = 0, leaf = 0; i < json_array_size(specs); i++) {
        json_t *spec;
        const char *kind = choice_of(archive, json_array_get(specs, i), &spec);
        if (strcmp(kind, "buffer_mutation") == 0)
            foreign_fail(reader->graph,
                         "it was decomposed, and changes the buffer %s; export it without run_decompositions",
                         foreign_shown(reader->graph, text_of(archive, spec, "buffer_name")));
        if (strcmp(kind, "user_output") != 0)
            continue;
        ForeignOutput output = {leaf < (size_t)names.count ? names.items[leaf] : "output",
                                read_argument(reader, json_object_get(spec, "arg")).value};
        if (output.value)
            vec_push(reader->graph->arena, &reader->graph->outputs, output);
        leaf++;
    }
}

static void check_kind_of_archive(const Archive *archive) {
    if (archive_has(archive, "data.pkl"))
        foreign_fail(archive->graph, "torch.save or torch.jit.save wrote it, and dlc runs no pickle; "
                                     "write the model with torch.export.save");
    if (!archive_has(archive, "models/model.json") && !archive_has(archive, "serialized_exported_program.json"))
        foreign_fail(archive->graph, "it holds no exported program; write one with torch.export.save");
    if (!archive_has(archive, "data/weights/model_weights_config.json"))
        foreign_fail(archive->graph, "its weights are pickled, as older releases of PyTorch left them; "
                                     "export it with PyTorch 2.9 or later");
    if (archive_has(archive, "byteorder") && !span_equal(archive_bytes(archive, "byteorder"), span_of("little")))
        foreign_fail(archive->graph, "it was written on a big-endian machine");
}

void pt2_read(ForeignGraph *graph) {
    Archive archive;
    archive_open(&archive, graph);
    check_kind_of_archive(&archive);
    const json_t *program = archive_json(&archive, "models/model.json");
    int64_t major = integer_of(&archive, json_object_get(program, "schema_version"), "major");
    if (major != SCHEMA_MAJOR)
        foreign_fail(graph, "it follows version %lld of torch.export's schema, and dlc reads version %d",
                     (long long)major, SCHEMA_MAJOR);
    const json_t *module = field_of(&archive, program, "graph_module", JSON_OBJECT);
    Reader reader = {&archive, graph, field_of(&archive, module, "graph", JSON_OBJECT),
                     .ranges = json_object_get(program, "range_constraints")};
    graph->dialect = DIALECT_ATEN;
    read_inputs(&reader, field_of(&archive, module, "signature", JSON_OBJECT));
    read_nodes(&reader);
    read_outputs(&reader, module);
}
