#include "import/onnx/modules.h"

#include "common/base/file.h"
#include "common/bytes/span.h"
#include "common/macros.h"

enum { MAX_COPIED_ELEMENTS = 4096 }; // a constant of this size is each user's own

// ---- Frames ----

// ": Net/blocks.0: my.Block/add_1: aten.add.Tensor" has the model, the modules, and then the operator.
static void read_namespace(ForeignGraph *graph, Operation *operation, const char *text) {
    Span rest = span_of(text), frame, path;
    while (span_next_item(&rest, '/', &frame) && rest.text && operation->frames.count < FOREIGN_MAX_DEPTH) {
        if (!span_next_item(&frame, ':', &path) || !frame.text || !path.length)
            continue;
        const char *own_path = foreign_text(graph, path);
        vec_push(graph->arena, &operation->frames,
                 (ForeignFrame){own_path, own_path, foreign_class_name(graph, frame)});
    }
}

// The older exporter calls a node "/layer1/layer1.0/conv/Conv", where an item of a list repeats the list's name.
static void read_node_name(ForeignGraph *graph, Operation *operation, const char *name) {
    Span rest = span_of(name + 1), part;
    const char *path = "", *previous = NULL;
    while (span_next_item(&rest, '/', &part) && rest.text && operation->frames.count < FOREIGN_MAX_DEPTH) {
        const char *own = foreign_text(graph, part);
        bool repeats = previous && has_prefix(own, previous) && own[strlen(previous)] == '.';
        path = arena_format(graph->arena, "%s%s%s", path, *path ? "." : "", repeats ? own + strlen(previous) + 1 : own);
        previous = own;
        vec_push(graph->arena, &operation->frames, (ForeignFrame){.key = path, .path = path});
    }
}

// False if the node does not say where it is.
static bool read_own_frames(ForeignGraph *graph, Operation *operation, const Onnx__Node *node) {
    const char *namespace = onnx_property(node->properties, node->n_properties, "namespace");
    const char *trace = onnx_property(node->properties, node->n_properties, "pkg.torch.onnx.stack_trace");
    if (namespace)
        read_namespace(graph, operation, namespace);
    else if (*node->name == '/')
        read_node_name(graph, operation, node->name);
    if (trace)
        foreign_read_trace(graph, operation, trace);
    return namespace || *node->name == '/';
}

// The frames of the one operation, as far as the other, which may be NULL, has them too.
static void share_frames(Operation *operation, const Operation *one, const Operation *other) {
    int count = other ? 0 : one->frames.count;
    while (other && count < MIN(one->frames.count, other->frames.count) &&
           strcmp(one->frames.items[count].key, other->frames.items[count].key) == 0)
        count++;
    operation->frames = one->frames;
    operation->frames.count = count;
}

// A node that an optimiser made is put in the innermost module that holds both its input's maker and its first reader.
void onnx_read_frames(ForeignGraph *graph, const Onnx__Node *const *nodes) {
    const Operation **makers = NEW_ARRAY(graph->arena, const Operation *, graph->values.count);
    const Operation **readers = NEW_ARRAY(graph->arena, const Operation *, graph->values.count);
    bool *is_placed = NEW_ARRAY(graph->arena, bool, graph->operations.count);
    for (int i = 0; i < graph->operations.count; i++) {
        is_placed[i] = read_own_frames(graph, graph->operations.items[i], nodes[i]);
        FOR_EACH (result, graph->operations.items[i]->results)
            if (*result && is_placed[i])
                makers[(*result)->number] = graph->operations.items[i];
    }
    for (int i = graph->operations.count - 1; i >= 0; i--) {
        Operation *operation = graph->operations.items[i];
        const ForeignValue *result = operation->results.count ? operation->results.items[0] : NULL;
        const ForeignValue *input = operation->arguments.count ? operation->arguments.items[0].value : NULL;
        if (!is_placed[i] && result && readers[result->number])
            share_frames(operation, readers[result->number], input ? makers[input->number] : NULL);
        FOR_EACH (argument, operation->arguments)
            if (argument->value)
                readers[argument->value->number] = operation;
    }
}

// ---- Weights ----

typedef struct {
    ForeignGraph *graph;
    const char *signature;
    bool is_from_pytorch;
    Map by_name;        // the stored tensors that have each name, as far as known
    Map renamed;        // values, by the original and the part that it plays
    Map in_graph;       // the tensors that the graph lists so far
    const char *folded; // a module into whose weights a batch norm was folded
} Namer;

// What PyTorch's layers call an operator's input, or NULL if that is no weight.
static const char *member_at(const Operation *operation, int position) {
    static const struct {
        const char *operation, *members[5];
    } layers[] = {
        {"MatMul", {NULL, "weight"}},
        {"Gather", {"weight"}},
        {"Gemm", {NULL, "weight", "bias"}},
        {"Conv", {NULL, "weight", "bias"}},
        {"ConvTranspose", {NULL, "weight", "bias"}},
        {"LayerNormalization", {NULL, "weight", "bias"}},
        {"RMSNormalization", {NULL, "weight"}},
        {"BatchNormalization", {NULL, "weight", "bias", "running_mean", "running_var"}},
        {"PRelu", {NULL, "weight"}},
        {"LSTM", {NULL, "weight_ih", "weight_hh", "bias"}},
        {"GRU", {NULL, "weight_ih", "weight_hh", "bias"}},
        {"RNN", {NULL, "weight_ih", "weight_hh", "bias"}},
    };
    for (int i = 0; i < COUNT_OF(layers); i++)
        if (position < COUNT_OF(layers[i].members) && strcmp(layers[i].operation, operation->name) == 0)
            return layers[i].members[position];
    return NULL;
}

// Whether the signature lists the name, as in "p_gain: PARAMETER target='gain'". An empty `kind` stands for any.
static bool is_listed_as(const Namer *namer, const char *kind, const char *name) {
    return namer->signature &&
           strstr(namer->signature, arena_format(namer->graph->arena, "%s target='%s'", kind, name));
}

static bool is_made_up(const Namer *namer, const char *name) {
    if (namer->signature)
        return !is_listed_as(namer, "", name);
    const char *number = has_prefix(name, "val_") ? name + strlen("val_") : name;
    return has_prefix(name, "onnx::") || !number[strspn(number, "0123456789")];
}

// A lone number may be an epsilon as well as a learned temperature, and only its name can tell. That of a weight is a
// path of Python's attributes. Other producers give such names to constants too, but without dots.
static bool names_scalar_weight(const Namer *namer, const char *name) {
    if (namer->signature)
        return is_listed_as(namer, "PARAMETER", name) || is_listed_as(namer, "BUFFER", name);
    for (const char *at = name; *at; at++)
        if (!ascii_is_letter(*at) && !ascii_is_digit(*at) && *at != '_' && *at != '.')
            return false;
    return strchr(name, '.') || (namer->is_from_pytorch && ascii_is_letter(*name));
}

static const char *last_part(const char *name) {
    return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

static StoredRole role_of(const Namer *namer, const Stored *stored) {
    bool is_buffer = has_prefix(last_part(stored->name), "running_") || is_listed_as(namer, "BUFFER", stored->name) ||
                     is_listed_as(namer, "CONSTANT_TENSOR", stored->name);
    return is_buffer ? STORED_BUFFER : STORED_PARAMETER;
}

// The module whose weights an operation reads: that of its named weight, or else the one that it is in.
static const char *owner_of(const Namer *namer, const Operation *operation) {
    const ForeignValue *second = operation->arguments.count > 1 ? operation->arguments.items[1].value : NULL;
    const char *name = second && second->stored && second->stored->rank > 1 ? second->stored->name : "";
    if (has_suffix(name, ".weight"))
        return arena_format(namer->graph->arena, "%.*s", (int)(strlen(name) - strlen(".weight")), name);
    return operation->frames.count ? operation->frames.items[operation->frames.count - 1].path : "";
}

static bool is_taken(const Namer *namer, const char *name) {
    return map_get_text(&namer->by_name, name);
}

// A value with the same elements under the name OWNER.MEMBER, or the nearest that is free. A large one is not copied
// for a second owner.
static ForeignValue *renamed(Namer *namer, const ForeignValue *original, const char *owner, const char *member,
                             bool is_transposed) {
    Arena *arena = namer->graph->arena;
    const Stored *stored = original->stored;
    bool is_constant = strcmp(member, "constant") == 0;
    bool is_copied = stored->rank < 2 || (is_constant && stored->count <= MAX_COPIED_ELEMENTS);
    const char *key =
        arena_format(arena, "%d %s %d %s", original->number, member, is_transposed, is_copied ? owner : "");
    ForeignValue *value = map_get_text(&namer->renamed, key);
    if (value)
        return value;
    const char *stem = arena_format(arena, "%s%s%s", owner, *owner ? "." : "", member), *name = stem;
    for (int number = 2; !is_constant && is_taken(namer, name); number++)
        name = arena_format(arena, "%s_%d", stem, number);
    value = foreign_add_value(namer->graph, name);
    Stored *copy = value->stored = arena_copy(arena, stored, sizeof *stored);
    copy->name = name;
    copy->role = STORED_CONSTANT;
    if (is_transposed) {
        for (int axis = 0; axis < 2; axis++) {
            copy->dims[axis] = stored->dims[1 - axis];
            copy->strides[axis] = stored->strides[1 - axis];
        }
    }
    *map_slot_text(arena, &namer->by_name, name) = copy;
    *map_slot_text(arena, &namer->renamed, key) = value;
    return value;
}

// The optimiser keeps one of all equal tensors, so a fresh model's biases all have the first one's name.
static bool is_borrowed(const Namer *namer, const Stored *stored, const char *owner, const char *member) {
    const char *own_name = arena_format(namer->graph->arena, "%s.%s", owner, member);
    const Stored *holder = map_get_text(&namer->by_name, own_name);
    bool is_of_layer =
        has_suffix(stored->name, ".weight") || has_suffix(stored->name, ".bias") || strstr(stored->name, ".running_");
    return stored->rank == 1 && is_of_layer && (!holder || holder->bytes == stored->bytes) &&
           !has_prefix(stored->name, arena_format(namer->graph->arena, "%s.", owner));
}

static void note_folding(Namer *namer, const Operation *operation, const Stored *weight) {
    const ForeignFrame *frame = operation->frames.count ? &operation->frames.items[operation->frames.count - 1] : NULL;
    bool is_in_norm = frame && frame->class_name && strstr(frame->class_name, "BatchNorm");
    bool is_product = has_prefix(operation->name, "Conv") || strcmp(operation->name, "Gemm") == 0;
    if (is_product && !namer->folded &&
        (is_in_norm || has_prefix(weight->name, "onnx::Conv") || has_suffix(weight->name, "weight_bias")))
        namer->folded = owner_of(namer, operation);
}

// Gives whether the value is now the transpose of what the operation takes.
static bool name_argument(Namer *namer, const Operation *operation, int position) {
    ForeignArgument *argument = &operation->arguments.items[position];
    Stored *stored = argument->value->stored;
    const char *owner = owner_of(namer, operation), *member = argument->keyword ? NULL : member_at(operation, position);
    bool is_unnamed = argument->keyword || is_made_up(namer, stored->name) || has_suffix(stored->name, "weight_bias");
    bool may_be_weight = kind_is_float(stored->type->kind) && !argument->keyword &&
                         (stored->count > 1 || member || (!is_unnamed && names_scalar_weight(namer, stored->name)));
    note_folding(namer, operation, stored);
    if (!may_be_weight || (is_unnamed && !member)) {
        if (is_unnamed)
            argument->value = renamed(namer, argument->value, owner, "constant", false);
        return false;
    }
    if (!member)
        member = strcmp(operation->name, "Add") == 0 ? "bias" : last_part(stored->name);
    bool is_renamed = *owner && (is_unnamed || is_borrowed(namer, stored, owner, member));
    bool is_transposed = is_renamed && strcmp(operation->name, "MatMul") == 0 && stored->rank == 2;
    if (is_renamed)
        argument->value = renamed(namer, argument->value, owner, member, is_transposed);
    stored = argument->value->stored;
    stored->role = role_of(namer, stored);
    void **is_listed = map_slot_address(namer->graph->arena, &namer->in_graph, stored);
    if (!*is_listed)
        vec_push(namer->graph->arena, &namer->graph->stored, stored);
    *is_listed = stored;
    return is_transposed;
}

// The first parameter of the signature that no weight is named after, or NULL.
static const char *find_lost_parameter(const Namer *namer) {
    static const char mark[] = "PARAMETER target='";
    Map kept = {0};
    FOR_EACH (stored, namer->graph->stored)
        *map_slot_text(namer->graph->arena, &kept, (*stored)->name) = *stored;
    for (const char *at = namer->signature; at && (at = strstr(at, mark));) {
        at += strlen(mark);
        Span name = {at, (int64_t)strcspn(at, "'")};
        if (!map_get(&kept, name.text, name.length))
            return foreign_text(namer->graph, name);
    }
    return NULL;
}

// An exporter's optimiser keeps only what prediction needs.
static void warn_of_changed_weights(const Namer *namer) {
    static const char advice[] = "to train, import the model from torch.export";
    ForeignGraph *graph = namer->graph;
    const char *lost = find_lost_parameter(namer), *warning = NULL;
    if (namer->folded)
        warning =
            arena_format(graph->arena,
                         "the exporter folded batch norm into other weights%s%s, so the program predicts as the "
                         "original does, but trains differently; %s",
                         *namer->folded ? ", such as those of " : "", foreign_shown(graph, namer->folded), advice);
    else if (lost)
        warning = arena_format(graph->arena,
                               "the file lacks the model's weight %s. Unless that is unused or tied, the exporter "
                               "folded it away or merged it with an equal one, and the program trains differently; %s",
                               foreign_shown(graph, lost), advice);
    if (warning)
        vec_push(graph->arena, &graph->warnings, warning);
}

void onnx_name_weights(ForeignGraph *graph, const char *producer, const char *signature) {
    Namer namer = {graph, signature, .is_from_pytorch = strcmp(producer, "pytorch") == 0};
    FOR_EACH (value, graph->values)
        if ((*value)->stored)
            *map_slot_text(graph->arena, &namer.by_name, (*value)->name) = (*value)->stored;
    FOR_EACH (each, graph->operations) {
        Operation *operation = *each;
        bool is_transposed = false;
        for (int i = 0; i < operation->arguments.count; i++)
            if (operation->arguments.items[i].value && operation->arguments.items[i].value->stored)
                is_transposed |= name_argument(&namer, operation, i);
        if (is_transposed)
            vec_push(graph->arena, &operation->arguments,
                     (ForeignArgument){.keyword = "is_transposed", .kind = GIVEN_BOOL, .integer = true});
    }
    warn_of_changed_weights(&namer);
}
