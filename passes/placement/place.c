#include "passes/placement/passes.h"

#include "common/macros.h"
#include "ir/inspect.h"
#include "ir/rewrite.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    Place place; // PLACE_ANY for what is made again on each side that reads it
    const char *reason;
} Decision;

typedef struct {
    const Compilation *compilation;
    DlcTask task;
    const Graph *graph;
    Decision *decisions; // by id
    Graph *into;
    Node **copies[PLACE_GPU + 1]; // by place and id: what stands for the node there
    Text *dump;                   // or NULL
    int64_t moved[PLACE_GPU + 1]; // the bytes that arrive in each place, at the default batch
} Placer;

static const char *place_name(Place place) {
    return place == PLACE_HOST ? "cpu" : "gpu";
}

static Decision pinned(Place place) {
    return (Decision){place, place == PLACE_HOST ? "pinned by `on cpu`" : "pinned by `on gpu`"};
}

// ---- Decisions ----

static Decision place_state(const Model *model, int index) {
    const State *state = &model->states.items[index];
    if (state->owner >= 0)
        return (Decision){place_state(model, state->owner).place, "beside its weight"};
    return state->place == PLACE_ANY ? (Decision){PLACE_GPU, "the default"} : pinned(state->place);
}

// Whether the compiler made the node, to initialise or train weights, rather than the user.
static bool is_derived(const Placer *placer, const Node *node) {
    return placer->task == DLC_TASK_INIT || node->origin.part != PART_FORWARD;
}

// Whether an operand of work on the host is better made there too: it has the node's size or its rows, or it is a table
// of which the node takes only a part.
static bool follows_to_host(const Placer *placer, const Node *node, int position) {
    const Shape *shape = &node->operands[position]->shape;
    Dim elements = shape_elements(shape), own = shape_elements(&node->shape);
    int64_t batch = placer->compilation->model->batch_size;
    if (node->op == OP_BROADCAST)
        return shape_long_axes(shape) != 0;
    if (node->op == OP_LOOKUP && position == 0)
        return dim_at(elements, batch) > dim_at(own, batch);
    return dim_equal(elements, own);
}

// Follows each of the host's states back through the work that sets it.
static void place_host_updates(const Placer *placer) {
    const Graph *graph = placer->graph;
    bool *feeds_host = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (result, graph->results)
        if (result->role == RESULT_STATE && place_state(placer->compilation->model, result->index).place == PLACE_HOST)
            feeds_host[result->node->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        // A lazy optimiser reads only some rows of its gradient, which is checked where its weight is.
        feeds_host[id] |= node->op == OP_CHECK && node->origin.part == PART_UPDATE && node->origin.place == PLACE_HOST;
        if (!feeds_host[id] || !is_derived(placer, node) || node->op == OP_CONTRACT || node->op == OP_CONV_WEIGHT)
            continue;
        placer->decisions[id] = (Decision){PLACE_HOST, "sets a weight that is on the cpu"};
        for (int i = 0; i < node->operand_count; i++)
            feeds_host[node->operands[i]->id] |= follows_to_host(placer, node, i);
    }
}

// Where the node's elements are, looking through views.
static Place source_place(const Placer *placer, const Node *node) {
    while (placer->decisions[node->id].place == PLACE_ANY && node->operand_count)
        node = node->operands[0];
    return placer->decisions[node->id].place;
}

static bool reads_only_host(const Placer *placer, const Node *node) {
    unsigned places = 0;
    for (int i = 0; i < node->operand_count; i++)
        places |= BIT(source_place(placer, node->operands[i]));
    return HAS_BIT(places, PLACE_HOST) && !HAS_BIT(places, PLACE_GPU);
}

static bool reads_host_table(const Placer *placer, const Node *lookup) {
    const Node *table = view_base(lookup->operands[0]);
    return (table->op == OP_STATE || is_derived(placer, lookup)) && placer->decisions[table->id].place == PLACE_HOST;
}

static Decision decide(const Placer *placer, const Node *node) {
    if (dlc_task_is_on_host(placer->task))
        return (Decision){PLACE_HOST, placer->task == DLC_TASK_METRICS ? "metrics over all rows" : "for the log"};
    if (node->op == OP_STATE)
        return place_state(placer->compilation->model, node->attr.index);
    // A slice is taken before a copy, and any other view after it, so that the copy is as small as can be.
    if (node->op == OP_SLICE)
        return (Decision){source_place(placer, node->operands[0]), "beside its operand"};
    if (op_class(node->op) == CLASS_LEAF || op_class(node->op) == CLASS_VIEW)
        return (Decision){PLACE_ANY, "where it is read"};
    if (op_moves_data(node->op))
        return (Decision){PLACE_GPU, "ranks exchange through the gpu"};
    const Target *gpu = placer->compilation->target;
    if (op_is_decoder(node->op) && !gpu->claims(node))
        return (Decision){PLACE_HOST, "this decoder has no gpu code"};
    if (op_is_call(node->op) && node->origin.place == PLACE_ANY && gpu->claims(node) && !gpu->host->claims(node))
        return (Decision){PLACE_GPU, "the gpu takes it whole"};
    if (node->origin.place != PLACE_ANY)
        return pinned(node->origin.place);
    if (placer->decisions[node->id].reason)
        return placer->decisions[node->id];
    if (node->op == OP_LOOKUP && reads_host_table(placer, node))
        return (Decision){PLACE_HOST, "its table is on the cpu"};
    if (is_derived(placer, node) && !op_is_opaque(node->op) && reads_only_host(placer, node))
        return (Decision){PLACE_HOST, "its operands are on the cpu"};
    return (Decision){PLACE_GPU, "the default"};
}

// ---- The new graph ----

static const char *line_text(Arena *arena, Location at) {
    return at.file ? arena_format(arena, "%s:%d", at.file->path, at.line) : "";
}

static void dump_node(const Placer *placer, const Node *node, const char *reason) {
    Arena *arena = placer->into->arena;
    const char *name =
        node->op == OP_STATE ? placer->compilation->model->states.items[node->attr.index].tensor.name : "";
    const char *what = arena_format(arena, "%s = %s%s%s %s%s", node_label(arena, node), op_name(node->op),
                                    *name ? " " : "", name, type_name(node->type), shape_text(arena, &node->shape));
    const char *line = line_text(arena, node->origin.at);
    text_printf(placer->dump, "  %s  %-52s  %s%s%s\n", place_name(node->origin.place), what, reason,
                *line ? "  # " : "", line);
}

static Node *add_placed(Placer *placer, const Node *like, Node *const *operands, Place place, const char *reason) {
    int count = placer->into->nodes.count;
    placer->into->origin = like->origin;
    placer->into->origin.place = place;
    Node *node = graph_clone(placer->into, like, operands);
    if (placer->into->nodes.count == count)
        return node;
    node->name = like->name;
    if (placer->dump)
        dump_node(placer, node, reason);
    return node;
}

// An op that gives its one operand's elements, in row-major order.
static Node *add_copy(Placer *placer, Op op, Node *x, Place place, const char *reason) {
    Node like = {.op = op, .type = x->type, .operand_count = 1, .shape = x->shape, .origin = x->origin};
    for (int axis = 0; op == OP_COPY && axis < x->shape.rank; axis++)
        like.attr.order[axis] = (int8_t)axis;
    return add_placed(placer, &like, &x, place, reason);
}

static Node *node_in(Placer *placer, const Node *old, Place place) {
    Node **copy = &placer->copies[place][old->id];
    if (*copy)
        return *copy;
    Arena *arena = placer->into->arena;
    Decision decision = placer->decisions[old->id];
    if (decision.place != PLACE_ANY && decision.place != place) {
        Node *source = node_in(placer, old, decision.place);
        int64_t bytes = dim_at(node_bytes(old), placer->compilation->model->batch_size);
        placer->moved[place] += bytes;
        const char *reason = arena_format(arena, "copies %s from the %s: %" PRId64 " bytes", node_label(arena, source),
                                          place_name(decision.place), bytes);
        return *copy = add_copy(placer, OP_TRANSFER, source, place, reason);
    }
    Node **operands = NEW_ARRAY(arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = node_in(placer, old->operands[i], place);
    return *copy = add_placed(placer, old, operands, place, decision.reason);
}

static Node *place_result(Placer *placer, const Result *result) {
    Place source = source_place(placer, result->node);
    if (result->role != RESULT_STATE)
        return node_in(placer, result->node, source == PLACE_ANY ? PLACE_GPU : source);
    Place place = place_state(placer->compilation->model, result->index).place;
    Node *node = node_in(placer, result->node, place);
    // A kernel holds back from writing a state after a fault, but a transfer would not.
    return source == PLACE_ANY || source == place ? node : add_copy(placer, OP_COPY, node, place, "sets a state");
}

static Graph *build_graph(Placer *placer) {
    const Graph *graph = placer->graph;
    placer->into = graph_create(graph->arena);
    for (Place place = PLACE_HOST; place <= PLACE_GPU; place++)
        placer->copies[place] = NEW_ARRAY(graph->arena, Node *, graph->nodes.count);
    FOR_EACH (node, graph->nodes)
        if (placer->decisions[(*node)->id].place != PLACE_ANY)
            node_in(placer, *node, placer->decisions[(*node)->id].place);
    FOR_EACH (result, graph->results)
        graph_add_result(placer->into, result->role, result->index, place_result(placer, result));
    placer->into->simplifier = graph->simplifier;
    return placer->into;
}

static Graph *place_graph(const Compilation *compilation, const Entry *entry, Text *dump) {
    const Graph *graph = entry->graph;
    Placer placer = {compilation, entry->task, graph, NEW_ARRAY(graph->arena, Decision, graph->nodes.count),
                     .dump = dump};
    place_host_updates(&placer);
    FOR_EACH (node, graph->nodes)
        placer.decisions[(*node)->id] = decide(&placer, *node);
    if (dump)
        text_printf(dump, "%s:\n", entry->name);
    Graph *placed = build_graph(&placer);
    if (dump)
        text_printf(dump,
                    "  moved for a batch of %" PRId64 ", apart from its inputs and results: %" PRId64
                    " bytes to the gpu, %" PRId64 " bytes to the cpu\n\n",
                    compilation->model->batch_size, placer.moved[PLACE_GPU], placer.moved[PLACE_HOST]);
    return placed;
}

bool pass_place(Compilation *compilation) {
    const Model *model = compilation->model;
    Text dump = {.arena = model->arena};
    bool dumps = compilation->options.dump && strcmp(compilation->options.dump, "placement") == 0;
    FOR_EACH (entry, compilation->entries.list)
        entry->graph = place_graph(compilation, entry, dumps ? &dump : NULL);
    fputs(text_string(&dump), stdout);

    warn_of_host_work(compilation);
    return true;
}
