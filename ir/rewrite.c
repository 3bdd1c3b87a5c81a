#include "ir/rewrite.h"

Node *graph_clone(Graph *into, const Node *old, Node *const *operands) {
    Node proposed = *old;
    proposed.operands = (Node **)operands;
    return graph_add(into, &proposed);
}

Graph *graph_successor(const Graph *graph) {
    Graph *into = graph_create(graph->arena);
    into->simplifier = graph->simplifier;
    return into;
}

Node *node_inherit_name(Node *node, const Node *old) {
    if (!node->name && node->op != OP_CONSTANT)
        node->name = old->name;
    return node;
}

Node *graph_carry(Graph *into, const Node *old, Node *const *map, Rewriter *rewriter, void *context) {
    Node **operands = NEW_ARRAY(into->arena, Node *, old->operand_count);
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = map[old->operands[i]->id];
    into->origin = old->origin;
    Node *node = rewriter ? rewriter(into, old, operands, context) : NULL;
    if (!node)
        node = graph_clone(into, old, operands);
    return node_inherit_name(node, old);
}

Graph *graph_carry_results(Graph *into, const Graph *old, Node *const *map) {
    FOR_EACH (result, old->results)
        graph_add_result(into, result->role, result->index, map[result->node->id]);
    graph_prune(into);
    return into;
}

Graph *graph_rewrite(const Graph *graph, Rewriter *rewriter, void *context) {
    Graph *into = graph_successor(graph);
    const bool *live = graph_find_live(graph);
    Node **map = NEW_ARRAY(graph->arena, Node *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        if (live[id])
            map[id] = graph_carry(into, graph->nodes.items[id], map, rewriter, context);
    return graph_carry_results(into, graph, map);
}

void model_rewrite(Model *model, Rewriter *rewriter, void *context) {
    FOR_EACH (entry, model->entries.list)
        entry->graph = graph_rewrite(entry->graph, rewriter, context);
}
