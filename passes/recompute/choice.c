// The forward pass is cut into stretches, and what one hands to a later one is always kept. So the backward pass
// recomputes a stretch at a time, each node once at most, and frees it before the next.
//
// Within a stretch, a minimum cut weighs the bytes kept against the work redone, at a price per byte. Each step of
// effort doubles the price in one more stretch, so what is cheapest per byte goes first.
#include "passes/recompute/choice.h"

#include "common/macros.h"
#include "ir/scan.h"
#include "passes/analysis/casts.h"

#include <math.h>

enum {
    PRICE_COUNT = 20,
    MOST_STRETCHES = 256,
    STORE_COST = 4,    // of writing an element and reading it back, in the units of op_cost
    THRIFTY_LEVEL = 6, // whose price buys a sigmoid or an erf, but no product
    FEWEST_SPARED_BYTES = 512 << 20,
    MULTIPLICATIONS_A_SPARED_BYTE = 200, // a byte of elementwise work takes as long as 4, so that is 2% of the time
};

#define LOWEST_PRICE 0.5 // in those units, for each byte

typedef VEC(int) Ends; // one past each stretch's last id

struct Tradeoff {
    const Graph *graph;
    int64_t rows;
    int forward_count;
    // By id:
    int *last_use; // by a forward node, directly or through views
    bool *wanted;  // by the backward pass, directly
    double *held;  // the bytes that the backward pass keeps alive there, directly or through views
    Ends ends;
};

static double elements_of(const Tradeoff *tradeoff, const Shape *shape) {
    return (double)dim_at(shape_elements(shape), tradeoff->rows);
}

// Leaves, views and gathered weights take no memory of their own between their uses.
static double bytes_of(const Tradeoff *tradeoff, const Node *node) {
    bool is_free = op_class(node->op) == CLASS_LEAF || node_is_free_to_read(node) || node_gathers_pieces(node);
    return is_free ? 0 : (double)dim_at(node_bytes(node), tradeoff->rows);
}

static double work_of(const Tradeoff *tradeoff, const Node *node) {
    if (op_moves_data(node->op))
        return INFINITY;
    double results = elements_of(tradeoff, &node->shape), stores = results * STORE_COST;
    double multiplications = node_multiplications(node, tradeoff->rows);
    if (multiplications > 0)
        return stores + multiplications;
    if (op_class(node->op) == CLASS_REDUCTION || op_class(node->op) == CLASS_OPAQUE)
        return stores + fmax(results, elements_of(tradeoff, &node->operands[0]->shape)) * op_cost(node->op);
    return results * op_cost(node->op);
}

static void find_uses(Tradeoff *tradeoff) {
    const Graph *graph = tradeoff->graph;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        for (int i = 0; i < node->operand_count; i++) {
            const Node *operand = node->operands[i], *base = stored_base(operand);
            if (id < tradeoff->forward_count) {
                int use = node_is_free_to_read(node) ? MAX(id, tradeoff->last_use[id]) : id;
                tradeoff->last_use[operand->id] = MAX(tradeoff->last_use[operand->id], use);
            } else {
                tradeoff->wanted[operand->id] = true;
                tradeoff->held[base->id] = bytes_of(tradeoff, base);
            }
        }
    }
}

// Divides the forward pass into stretches that hold between half of `budget` and all of it, each ending where it hands
// on least. Gives the memory that they need together: all that is handed on, and the largest stretch. One value
// that passes the budget, as logits may, does not count: it would excuse long stretches everywhere.
static double divide(const Tradeoff *tradeoff, double budget, Ends *ends) {
    Arena *arena = tradeoff->graph->arena;
    int count = tradeoff->forward_count;
    double handed_on = 0, largest = 0, *dying = NEW_ARRAY(arena, double, count);
    for (int first = 0; first < count;) {
        double held = 0, live = 0, best_live = INFINITY, best_held = 0;
        int end = first, best_end = first;
        for (; end < count && (held <= budget || best_end == first); end++) {
            if (tradeoff->last_use[end] > end) {
                live += bytes_of(tradeoff, tradeoff->graph->nodes.items[end]);
                dying[tradeoff->last_use[end]] += bytes_of(tradeoff, tradeoff->graph->nodes.items[end]);
            }
            live -= dying[end];
            held += tradeoff->held[end];
            if ((held >= budget / 2 && live <= best_live) || end == count - 1) {
                best_live = live;
                best_held = held;
                best_end = end + 1;
            }
        }
        for (int id = first; id < end; id++)
            dying[tradeoff->last_use[id]] = 0;
        handed_on += best_live;
        largest = fmax(largest, fmin(best_held, budget));
        vec_push(arena, ends, best_end);
        first = best_end;
    }
    return handed_on + largest;
}

static void choose_stretches(Tradeoff *tradeoff) {
    double total = 0, least = INFINITY;
    for (int id = 0; id < tradeoff->forward_count; id++)
        total += tradeoff->held[id];
    for (int parts = 1; parts <= MOST_STRETCHES; parts += 1 + parts / 4) {
        Ends ends = {0};
        double bytes = divide(tradeoff, total / parts, &ends);
        if (bytes < least) {
            least = bytes;
            tradeoff->ends = ends;
        }
    }
}

int graph_forward_count(const Graph *graph) {
    int count = 0;
    while (count < graph->nodes.count &&
           (graph->nodes.items[count]->origin.part != PART_BACKWARD || !graph->nodes.items[count]->operand_count))
        count++;
    return count;
}

Tradeoff *tradeoff_create(const Graph *graph, int64_t rows) {
    Arena *arena = graph->arena;
    int count = graph->nodes.count;
    Tradeoff *tradeoff = NEW(arena, Tradeoff);
    *tradeoff = (Tradeoff){.graph = graph,
                           .rows = rows,
                           .forward_count = graph_forward_count(graph),
                           .last_use = NEW_ARRAY(arena, int, count),
                           .wanted = NEW_ARRAY(arena, bool, count),
                           .held = NEW_ARRAY(arena, double, count)};
    find_uses(tradeoff);
    choose_stretches(tradeoff);
    return tradeoff;
}

int tradeoff_most_effort(const Tradeoff *tradeoff) {
    return PRICE_COUNT * tradeoff->ends.count;
}

static CutCosts costs_of(const Tradeoff *tradeoff, const Node *node, int end, double price) {
    if (!node->operand_count || tradeoff->last_use[node->id] >= end)
        return (CutCosts){0};
    // To keep a view is to keep its operand.
    double keep = node_is_free_to_read(node) ? INFINITY : price * bytes_of(tradeoff, node);
    return (CutCosts){keep, work_of(tradeoff, node), tradeoff->wanted[node->id]};
}

const CutChoice *tradeoff_choices(const Tradeoff *tradeoff, int effort) {
    const Graph *graph = tradeoff->graph;
    CutCosts *costs = NEW_ARRAY(graph->arena, CutCosts, graph->nodes.count);
    CutChoice *choices = NEW_ARRAY(graph->arena, CutChoice, graph->nodes.count);
    for (int stretch = 0, count = tradeoff->ends.count; stretch < count; stretch++) {
        int first = stretch ? tradeoff->ends.items[stretch - 1] : 0, end = tradeoff->ends.items[stretch];
        int level = effort / count + (stretch < effort % count);
        if (!level)
            continue;
        for (int id = first; id < end; id++)
            costs[id] = costs_of(tradeoff, graph->nodes.items[id], end, ldexp(LOWEST_PRICE, level - 1));
        cheapest_cut(graph, first, end, costs, choices);
    }
    return choices;
}

const CutChoice *tradeoff_thrifty_choices(const Tradeoff *tradeoff) {
    const Graph *graph = tradeoff->graph;
    double held = 0, multiplications = 0, spared = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        held += tradeoff->held[id];
        multiplications += node_multiplications(graph->nodes.items[id], tradeoff->rows);
    }
    if (held < FEWEST_SPARED_BYTES)
        return NULL;
    const CutChoice *choices = tradeoff_choices(tradeoff, THRIFTY_LEVEL * tradeoff->ends.count);
    for (int id = 0; id < tradeoff->forward_count; id++) {
        const Node *node = graph->nodes.items[id];
        if (choices[id] == CUT_REDONE && (node_multiplications(node, tradeoff->rows) > 0 || node_is_scan(node)))
            return NULL;
        spared += choices[id] == CUT_REDONE ? tradeoff->held[id] : 0;
    }
    return spared >= FEWEST_SPARED_BYTES && spared * MULTIPLICATIONS_A_SPARED_BYTE <= multiplications ? choices : NULL;
}
