// Inserts the copies that passes.h lists. Most cost nothing: a COPY fuses with what computes its operand, and
// then only says where that value is stored.
#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/kernels/views.h"
#include "passes/shaping/channels_last.h"
#include "passes/shaping/passes.h"

enum {
    ELEMENTS_PER_PLACE = 32, // a plain fill takes about this many in the time of one scattered store
    MOST_LOOKUPS = 4,        // each repeats the scatter that it reads
};

typedef struct {
    const Compilation *compilation;
    int copies;
    const bool *in_place; // by old id
    const int *lookups;   // by old id: how many take the node as their table, or 0 if anything else uses it
    Map placed;           // the nodes that already have a place in a concatenation
} Copier;

// A row-major copy that nothing else uses. With a `repeat`, it is made at each step even if x stays the same.
static Node *copy_in_loop(Copier *copier, Graph *graph, Node *x, const Repeat *repeat) {
    Node proposed = *graph_copy(graph, x, NULL);
    proposed.attr.repeat = repeat;
    proposed.attr.serial = ++copier->copies;
    Node *copy = graph_add(graph, &proposed);
    copy->name = x->name;
    return copy;
}

static Node *private_copy(Copier *copier, Graph *graph, Node *x) {
    return copy_in_loop(copier, graph, x, NULL);
}

// ---- Concatenations and tapes. ----

// A tape's first value may be overwritten, and its order is always row-major.
static bool may_lie_in(const Node *part, const Node *container) {
    if (part->attr.serial == SERIAL_OF_SHARED_OPERAND || container->op == OP_TAPE ||
        (container->op == OP_RECORD && part->op == OP_COPY))
        return false;
    return part->repeat == container->repeat && part->op != OP_REWIND && !op_needs_dense_arrays(part->op);
}

static Node *placed_part(Copier *copier, Graph *graph, Node *part, const Node *container) {
    OpClass class = op_class(part->op);
    bool has_own_kernel = class != CLASS_VIEW && class != CLASS_LEAF;
    if (!has_own_kernel || !may_lie_in(part, container) || map_get(&copier->placed, &part->id, sizeof part->id)) {
        Node proposed = part->op == OP_COPY ? *part : *graph_copy(graph, part, NULL);
        proposed.attr.serial = ++copier->copies;
        proposed.attr.any_order |= part->op != OP_COPY;
        proposed.attr.repeat = container->repeat;
        part = graph_add(graph, &proposed);
    }
    *map_slot(graph->arena, &copier->placed, &part->id, sizeof part->id) = part;
    return part;
}

// ---- Contractions. ----

static bool reads_affinely(KernelBuilder *builder, const Node *node, Position position) {
    position = position_within(builder, position, &node->shape);
    for (; op_class(node->op) == CLASS_VIEW; node = node->operands[0])
        position = view_source(builder, node, position);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!index_is_affine(&position.along[axis]->index))
            return false;
    return node->op != OP_CONSTANT && node->op != OP_SIZE && node->op != OP_IOTA;
}

// The operand that no splitting of the contraction's loops makes affine, or -1.
static int awkward_operand(Node *const *operands, int count) {
    Shape domain;
    ENSURE(shape_broadcast(&operands[0]->shape, &operands[1]->shape, &domain));
    LoopNest nest = nest_over(&domain);
    Arena *arena = arena_create();
    KernelBuilder builder;
    int awkward;
    do {
        builder = kernel_begin(arena, KERNEL_CONTRACTION);
        Position position = nest_enter(&nest, &builder);
        awkward = -1;
        for (int i = 0; i < count; i++)
            if (!reads_affinely(&builder, operands[i], position) && awkward < 0)
                awkward = i;
    } while (nest_refine(&nest, &builder));
    arena_destroy(arena);
    return awkward;
}

// ---- Scatters. ----

static const int *count_sole_lookups(const Graph *graph) {
    int *lookups = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    const int *uses = graph_count_uses(graph);
    FOR_EACH (node, graph->nodes)
        if ((*node)->op == OP_LOOKUP)
            lookups[(*node)->operands[0]->id]++;
    for (int id = 0; id < graph->nodes.count; id++)
        lookups[id] = lookups[id] == uses[id] ? lookups[id] : 0;
    return lookups;
}

// Whether the lookup reads a few elements of a long list, which is constant but for a few that are scattered into it.
static bool touches_few_places(const Copier *copier, const Node *lookup) {
    const Node *scatter = lookup->operands[0];
    int lookups = copier->lookups[scatter->id];
    if (scatter->op != OP_SCATTER || view_base(scatter->operands[0])->op != OP_CONSTANT || scatter->type != TYPE_I32 ||
        scatter->shape.rank != 1 || scatter->origin.sharded != lookup->origin.sharded || !lookups ||
        lookups > MOST_LOOKUPS)
        return false;
    int64_t batch = copier->compilation->model->batch_size;
    int64_t places =
        MAX(dim_at(shape_elements(&lookup->shape), batch), dim_at(scatter->operands[1]->shape.dims[0], batch));
    int64_t spacing = copier->compilation->options.force_fast_paths ? 1 : ELEMENTS_PER_PLACE;
    return dim_at(scatter->shape.dims[0], batch) / spacing > places;
}

static Node *fill_places(Copier *copier, Graph *graph, Node *list, Node *places, double number) {
    places = graph_reshape(graph, places, SHAPE(shape_elements(&places->shape)));
    Node fill = *graph_scatter(graph, list, places, graph_constant(graph, list->type, places->shape, number), 0, true);
    fill.attr.serial = ++copier->copies;
    fill.attr.only_fills = true;
    return graph_add(graph, &fill);
}

// The scatter again, onto a base that has its constant only where the scatter and a lookup of `ids` will touch it.
// Finding a batch's distinct ids then takes no longer in a larger table.
static Node *scatter_for_lookup(Copier *copier, Graph *graph, const Node *scatter, Node *ids) {
    const Node *copied_base = scatter->operands[0];
    double number = view_base(copied_base->operands[0])->attr.number;
    Node *targets = scatter->operands[1];
    Node *base = fill_places(copier, graph, graph_constant_like(graph, scatter, number), targets, number);
    if (ids != targets)
        base = fill_places(copier, graph, base, ids, number);
    return graph_clone(graph, scatter, (Node *[]){base, targets, scatter->operands[2]});
}

// Whether the node is a view of a state that the graph also assigns.
static bool may_be_overwritten(const Graph *graph, const Node *node) {
    const Node *base = view_base(node);
    FOR_EACH (result, graph->results)
        if (base->op == OP_STATE && result->role == RESULT_STATE && result->index == base->attr.index)
            return true;
    return false;
}

// A state that is only added to at some places, as by a lazy optimiser, is updated where it lies. So is one
// that is summed over ranks.
static bool *find_updates_in_place(const Graph *graph) {
    bool *in_place = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    const int *uses = graph_count_uses(graph);
    FOR_EACH (result, graph->results) {
        const Node *base = result->node;
        if (base->op == OP_ALL_SUM && uses[base->operands[0]->id] == 1)
            base = base->operands[0];
        while (base->op == OP_SCATTER && uses[base->id] == 1 && !may_be_overwritten(graph, base->operands[1]) &&
               !may_be_overwritten(graph, base->operands[2]))
            base = base->operands[0];
        if (result->role == RESULT_STATE && base->op == OP_STATE && base->attr.index == result->index)
            for (const Node *update = result->node; update != base; update = update->operands[0])
                in_place[update->id] = true;
    }
    return in_place;
}

// ---- The pass. ----

// Pieces are sent from a state as it lies.
static Node *collective_operand(Copier *copier, Graph *graph, const Node *collective, Node *x) {
    if (x->op == OP_STATE && !dim_is(collective->attr.size, 0))
        return x;
    graph->origin.sharded = x->origin.sharded || (collective->op == OP_ALL_GATHER && !node_gathers_pieces(collective));
    Node *copy = private_copy(copier, graph, x);
    graph->origin = collective->origin;
    return copy;
}

static Node *insert_copies(Graph *into, const Node *old, Node *const *given, void *context) {
    Copier *copier = context;
    Node **operands = arena_copy(into->arena, (const void *)given, (size_t)old->operand_count * sizeof(Node *));
    switch (old->op) {
    case OP_CONCAT:
        for (int i = 0; i < old->operand_count; i++)
            operands[i] = placed_part(copier, into, operands[i], old);
        break;
    case OP_SPLICE:
    case OP_TAPE:
    case OP_RECORD:
        operands[old->operand_count - 1] = placed_part(copier, into, operands[old->operand_count - 1], old);
        break;
    case OP_CONTRACT:
        for (int i; (i = awkward_operand(operands, old->operand_count)) >= 0;)
            operands[i] = graph_copy(into, operands[i], NULL);
        break;
    case OP_ARGSORT: {
        int axis = old->attr.axis, last = (int)old->shape.rank - 1;
        Node *keys = private_copy(copier, into, graph_move_axis(into, operands[0], axis, last));
        return graph_move_axis(into, graph_argsort(into, keys, last, old->attr.descending), last, axis);
    }
    case OP_LOOKUP:
        if (!old->repeat && touches_few_places(copier, old))
            operands[0] = scatter_for_lookup(copier, into, operands[0], operands[1]);
        break;
    case OP_ALL_SUM:
    case OP_ALL_GATHER:
    case OP_SCATTER_SUM:
        if (copier->in_place[old->id])
            return NULL;
        operands[0] = collective_operand(copier, into, old, operands[0]);
        break;
    case OP_SCATTER:
    case OP_TRANSFER:
        if (copier->in_place[old->id])
            return NULL;
        into->origin.place = operands[0]->origin.place;
        operands[0] = copy_in_loop(copier, into, operands[0], old->repeat);
        into->origin = old->origin;
        break;
    default:
        if (!op_is_call(old->op) || op_is_convolution(old->op) || op_is_attention(old->op))
            return NULL;
        for (int i = 0; i < old->operand_count; i++)
            operands[i] = private_copy(copier, into, operands[i]);
    }
    return graph_clone(into, old, operands);
}

static void copy_result(Copier *copier, Graph *graph, Result *result) {
    Node *value = result->node, *base = value;
    while (base->op == OP_SCATTER || base->op == OP_ALL_SUM)
        base = base->operands[0];
    if (value->op == OP_SPLICE || (base != value && base->op == OP_STATE) ||
        (result->role == RESULT_STATE && value->op == OP_ALL_GATHER))
        return;
    graph->origin = value->origin;
    // A state's new value is computed apart from being assigned, since it may read states that are assigned too.
    if (result->role == RESULT_STATE && (op_class(value->op) == CLASS_VIEW || value->op == OP_STATE))
        value = private_copy(copier, graph, value);
    result->node = private_copy(copier, graph, value);
}

Graph *pass_insert_copies(const Compilation *compilation, const Graph *graph) {
    graph = arrange_claimed_convolutions(graph);
    Graph plain = *graph;
    plain.simplifier = NULL; // it would undo this pass's work
    Copier copier = {compilation, .in_place = find_updates_in_place(graph), .lookups = count_sole_lookups(graph)};
    Graph *copied = graph_rewrite(&plain, insert_copies, &copier);
    FOR_EACH (result, copied->results)
        copy_result(&copier, copied, result);
    graph_prune(copied);
    return copied;
}
