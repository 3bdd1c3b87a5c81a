#include "ir/graph.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/repeat.h"

#include <string.h>

enum { PRUNED = -1 };

const int8_t CHANNELS_LAST[MAX_RANK] = {0, 2, 3, 1};

Graph *graph_create(Arena *arena) {
    Graph *graph = NEW(arena, Graph);
    graph->arena = arena;
    return graph;
}

static size_t operand_bytes(const Node *node) {
    return sizeof(Node *) * (size_t)node->operand_count;
}

static uint64_t hash_node(const Node *node) {
    uint64_t parts[] = {node->op, hash_bytes(&node->attr, sizeof node->attr),
                        hash_bytes(node->shape.dims, sizeof(Dim) * (size_t)node->shape.rank),
                        hash_bytes((const void *)node->operands, operand_bytes(node))};
    return hash_bytes(parts, sizeof parts);
}

static bool same_work(const Node *a, const Node *b) {
    return a->op == b->op && a->type == b->type && a->operand_count == b->operand_count &&
           shape_equal(&a->shape, &b->shape) &&
           memcmp((const char *)&a->attr, (const char *)&b->attr, sizeof a->attr) == 0 &&
           (!a->operand_count || memcmp((const void *)a->operands, (const void *)b->operands, operand_bytes(a)) == 0);
}

// The place in the table of the node that equals `node`. Nodes with one hash lie under consecutive keys.
static void **find_equal(Graph *graph, const Node *node) {
    for (uint64_t key = hash_node(node);; key++) {
        void **slot = map_slot(graph->arena, &graph->unique, &key, sizeof key);
        const Node *known = *slot;
        if (!known || (origins_run_together(known->origin, graph->origin) && same_work(known, node)))
            return slot;
    }
}

Node *graph_add(Graph *graph, const Node *proposed) {
    Node *simpler = graph->simplifier ? graph->simplifier(graph, proposed) : NULL;
    if (simpler)
        return simpler;
    void **slot = find_equal(graph, proposed);
    Node *node = *slot;
    if (node && node->id != PRUNED)
        return node;
    node = arena_copy(graph->arena, proposed, sizeof *node);
    node->id = graph->nodes.count;
    node->operands = NEW_ARRAY(graph->arena, Node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        node->operands[i] = proposed->operands[i];
    node->origin = graph->origin;
    node->name = NULL;
    node->repeat = repeat_of(node);
    *slot = node;
    vec_push(graph->arena, &graph->nodes, node);
    return node;
}

void graph_add_result(Graph *graph, ResultRole role, int index, Node *node) {
    vec_push(graph->arena, &graph->results, (Result){role, index, node});
}

int *graph_count_uses(const Graph *graph) {
    int *uses = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    FOR_EACH (node, graph->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            uses[(*node)->operands[i]->id]++;
    FOR_EACH (result, graph->results)
        uses[result->node->id]++;
    return uses;
}

bool *graph_find_live(const Graph *graph) {
    bool *live = NEW_ARRAY(graph->arena, bool, graph->nodes.count);
    FOR_EACH (result, graph->results)
        live[result->node->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; live[id] && i < node->operand_count; i++)
            live[node->operands[i]->id] = true;
    }
    return live;
}

void graph_prune(Graph *graph) {
    const bool *live = graph_find_live(graph);
    int kept = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        Node *node = graph->nodes.items[id];
        node->id = live[id] ? kept : PRUNED;
        if (live[id])
            graph->nodes.items[kept++] = node;
    }
    graph->nodes.count = kept;
}

Dim node_bytes(const Node *node) {
    return dim_times(shape_elements(&node->shape), type_bytes(node->type));
}

bool node_is_number(const Node *node, double number) {
    return node->op == OP_CONSTANT && node->attr.number == number;
}

bool node_has_rows(const Node *node) {
    return shape_batch_power(&node->shape) > 0;
}

bool node_counts_rows(const Node *node) {
    return node->op == OP_SIZE && dim_has_rows(node->attr.size);
}

bool node_is_ragged(const Node *node) {
    return shape_is_ragged(&node->shape) || dim_is_ragged(node->attr.size) || dim_is_ragged(node->attr.start);
}

bool node_gathers_pieces(const Node *node) {
    return node->op == OP_ALL_GATHER && !dim_is(node->attr.size, 0);
}

const Node *node_restricted_operand(const Node *node) {
    switch (op_restricted(node->op)) {
    case RESTRICTED_FIRST: return node->operands[0];
    case RESTRICTED_SECOND: return node->operands[1];
    case RESTRICTED_NONE: break;
    }
    return NULL;
}

bool node_passes_gradient(const Node *node, int operand) {
    OpGradient gradient = op_gradient(node->op);
    return type_is_float(node->type) && type_is_float(node->operands[operand]->type) &&
           (gradient == GRADIENT_ALL || (gradient == GRADIENT_FIRST && operand == 0));
}

AxisSet node_reach(const Node *node, int operand) {
    AxisSet all = shape_all_axes(&node->operands[operand]->shape);
    switch (op_reach(node->op)) {
    case REACH_POINT: return 0;
    case REACH_AXIS: return BIT(node->attr.axis);
    case REACH_AXES: return node->attr.axes;
    case REACH_PICKED: return operand == 0 ? BIT(node->attr.axis) : 0;
    case REACH_IDS: return shape_all_axes(&node->operands[0]->shape);
    case REACH_ITEM: return operand == 0 ? all & ~BIT(0) : all;
    case REACH_KEYS: {
        bool has_keys = node->op != OP_ATTENTION_DELTA && (operand == ATTENTION_KEY || operand == ATTENTION_VALUE);
        return all & ~axes_before(node->operands[operand]->shape.rank - (has_keys ? 2 : 1));
    }
    case REACH_ALL: break;
    }
    return all;
}

static double elements_at(const Shape *shape, int64_t batch) {
    return (double)dim_at(shape_elements(shape), batch);
}

// Each element of a convolution's output meets one filter.
static double convolution_terms(const Node *output, const Node *weight, int64_t batch) {
    Shape filter = shape_with(weight->shape, 0, dim_of(1));
    return elements_at(&output->shape, batch) * elements_at(&filter, batch);
}

// Each score meets one row of the operand.
static double attention_terms(const Node *node, AttentionOperand operand, int64_t batch) {
    Shape scores = attention_scores_shape(node->operands[ATTENTION_QUERY], node->operands[ATTENTION_KEY]);
    return elements_at(&scores, batch) * (double)dim_at(node->operands[operand]->shape.dims[scores.rank - 1], batch);
}

double node_multiplications(const Node *node, int64_t batch) {
    Node *const *in = node->operands;
    switch (node->op) {
    case OP_CONTRACT:
        return elements_at(&node->shape, batch) * (double)dim_at(shape_extent(&in[0]->shape, node->attr.axes), batch);
    case OP_CONV: return convolution_terms(node, in[1], batch);
    case OP_CONV_INPUT: return convolution_terms(in[0], in[1], batch);
    case OP_CONV_WEIGHT: return convolution_terms(in[1], node, batch);
    case OP_ATTENTION_LSE: return attention_terms(node, ATTENTION_KEY, batch);
    case OP_ATTENTION: return attention_terms(node, ATTENTION_VALUE, batch);
    case OP_ATTENTION_GRADIENT:
        return attention_terms(node, ATTENTION_KEY, batch) + attention_terms(node, ATTENTION_VALUE, batch);
    default: return 0;
    }
}

const Node *view_base(const Node *node) {
    while (op_class(node->op) == CLASS_VIEW)
        node = node->operands[0];
    return node;
}

Shape conv_result_shape(const Shape *x, const Shape *weight, ConvGeometry geometry) {
    Shape shape = shape_with(*x, 1, weight->dims[0]);
    for (int side = 0; side < 2; side++) {
        int64_t span = (dim_constant(weight->dims[2 + side]) - 1) * geometry.dilation[side] + 1;
        Dim slack = dim_plus(x->dims[2 + side], 2 * (int64_t)geometry.padding[side] - span);
        bool never_fits = dim_at_most(slack, dim_of(-1));
        shape.dims[2 + side] = never_fits ? dim_of(0) : dim_plus(dim_floor_div(slack, geometry.stride[side]), 1);
    }
    return shape;
}

Decoder node_decoder(const Node *node) {
    const Shape *x = &node->operands[0]->shape;
    Decoder decoder = {.height = dim_constant(x->dims[x->rank - 2]), .width = dim_constant(x->dims[x->rank - 1])};
    if (node->op == OP_SUPPRESS) {
        decoder.kind = DECODER_SUPPRESS;
    } else if (node->op == OP_COMPONENTS) {
        decoder.kind = DECODER_COMPONENTS;
    } else {
        ENSURE(node->op == OP_RECTANGLES);
        decoder.kind = DECODER_RECTANGLES;
        decoder.count = dim_constant(node->shape.dims[1]);
    }
    return decoder;
}
