// A minimum cut by augmenting paths. Each node is two vertices: its exit is on the sink's side if the value is
// needed, and its entry if it is redone.
#include "passes/analysis/cut.h"

#include "common/macros.h"

#include <math.h>
#include <string.h>

enum { SOURCE, SINK, FIRST_VERTEX, NO_EDGE = -1 };

// Edges come in pairs: number e ^ 1 runs the other way.
typedef struct {
    int to, next; // `next` leaves the same vertex
    double room;
} Edge;

typedef struct {
    Arena *arena;
    int vertex_count;
    VEC(Edge) edges;
    int *first_edge, *toward_sink, *queue; // by vertex
    bool *reaches_sink;
} Network;

static int entry_of(int position) {
    return FIRST_VERTEX + 2 * position;
}

static int exit_of(int position) {
    return entry_of(position) + 1;
}

static void add_edge(Network *network, int from, int to, double room) {
    vec_push(network->arena, &network->edges, (Edge){to, network->first_edge[from], room});
    network->first_edge[from] = network->edges.count - 1;
    vec_push(network->arena, &network->edges, (Edge){from, network->first_edge[to], 0});
    network->first_edge[to] = network->edges.count - 1;
}

// Marks the vertices from which more can flow to the sink, each with its next edge. True if the source is one.
static bool search(Network *network) {
    memset(network->reaches_sink, 0, (size_t)network->vertex_count * sizeof(bool));
    network->reaches_sink[SINK] = true;
    network->queue[0] = SINK;
    const Edge *edges = network->edges.items;
    for (int head = 0, tail = 1; head < tail; head++)
        for (int e = network->first_edge[network->queue[head]]; e != NO_EDGE; e = edges[e].next) {
            int from = edges[e].to;
            if (edges[e ^ 1].room > 0 && !network->reaches_sink[from]) {
                network->reaches_sink[from] = true;
                network->toward_sink[from] = e ^ 1;
                network->queue[tail++] = from;
            }
        }
    return network->reaches_sink[SOURCE];
}

static void augment(Network *network) {
    Edge *edges = network->edges.items;
    double amount = INFINITY;
    for (int at = SOURCE; at != SINK; at = edges[network->toward_sink[at]].to)
        amount = MIN(amount, edges[network->toward_sink[at]].room);
    ENSURE(isfinite(amount));
    for (int at = SOURCE; at != SINK; at = edges[network->toward_sink[at]].to) {
        edges[network->toward_sink[at]].room -= amount;
        edges[network->toward_sink[at] ^ 1].room += amount;
    }
}

static void add_node(Network *network, const Node *node, int first, CutCosts costs) {
    int position = node->id - first;
    add_edge(network, SOURCE, entry_of(position), costs.redo);
    add_edge(network, entry_of(position), exit_of(position), costs.keep);
    if (costs.wanted)
        add_edge(network, exit_of(position), SINK, INFINITY);
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->id >= first)
            add_edge(network, exit_of(node->operands[i]->id - first), entry_of(position), INFINITY);
}

void cheapest_cut(const Graph *graph, int first, int end, const CutCosts *costs, CutChoice *choices) {
    Arena *arena = arena_create();
    int count = entry_of(end - first);
    Network network = {.arena = arena,
                       .vertex_count = count,
                       .first_edge = NEW_ARRAY(arena, int, count),
                       .toward_sink = NEW_ARRAY(arena, int, count),
                       .queue = NEW_ARRAY(arena, int, count),
                       .reaches_sink = NEW_ARRAY(arena, bool, count)};
    for (int vertex = 0; vertex < count; vertex++)
        network.first_edge[vertex] = NO_EDGE;
    for (int id = first; id < end; id++)
        if (costs[id].keep > 0)
            add_node(&network, graph->nodes.items[id], first, costs[id]);
    while (search(&network))
        augment(&network);
    for (int id = first; id < end; id++) {
        bool needed = costs[id].keep > 0 && network.reaches_sink[exit_of(id - first)];
        bool is_redone = needed && network.reaches_sink[entry_of(id - first)];
        if (is_redone)
            choices[id] = CUT_REDONE;
        else
            choices[id] = needed ? CUT_KEPT : CUT_UNUSED;
    }
    arena_destroy(arena);
}
