// Decides which values are stored. The rest are computed by each kernel that reads them, which is the first half of
// fusion. A stored value may still never reach memory, if all its readers join its kernel.
//
// Computing again beats storing when that is cheap and reads little more than the stored value would be. So the
// backward pass redoes a norm, a ReLU or a dropout mask instead of keeping it. Kernels fuse no multiplication with an
// addition on their own, so both computations give the same bits.
#include "common/macros.h"
#include "ir/tiled_attention.h"
#include "passes/analysis/casts.h"
#include "passes/base/compilation.h"
#include "passes/kernels/plan.h"
#include "passes/precision/compact_weights.h"

// Costs are in the units of op_cost. To store a vector and load it again from the last cache takes as long as 20 or 30
// of them, and more from memory. bench/sweep.py tries other values.
enum {
    HEAVY_OP = 8,         // the cost from which an op is done once in each direction at most
    MOST_COST = 300,      // bounds the size of a kernel
    BROADCAST_COST = 4,   // the most that is redone for every element of a broadcast
    SERIAL_COST = 12,     // the most that is left to a reader that runs serially
    SCALAR_COST = 64,     // likewise, for a scalar, which a kernel computes outside its loops
    SHARED_COST = 24,     // the most that several readers each redo: about a store and a load
    BACKWARD_COST = 48,   // for one reader in the backward pass, by when a stored value has left the caches
    MOST_BYTES = 7,       // read for each element that is redone: a float and a mask, but not two floats
    MOST_LARGE_READS = 4, // that are kept track of
    MUCH_SMALLER = 16,    // a read of so many times fewer elements, such as a bias, is as good as free
    MOST_SOURCES = 480,   // each is an argument, and a GPU's kernel takes 500
};

typedef struct {
    int forward, backward; // readers, seen through views
    bool repeated;         // some reader takes one element many times
    bool serial;           // some reader goes through all the elements on a few threads
} Uses;

// What computing a node involves, down to the values that are in memory.
typedef struct {
    bool heavy, transcendental;
    bool reads_many; // more than `reads` can hold
    int read_count;
    const Node *reads[MOST_LARGE_READS];
} Work;

bool leaf_in_memory(const Node *node) {
    return op_class(node->op) == CLASS_LEAF && node->op != OP_CONSTANT && node->op != OP_SIZE && node->op != OP_IOTA;
}

bool assigns_state(const Plan *plan, const Node *node) {
    const Result *result = plan_of(plan, node)->result;
    return result && result->role == RESULT_STATE;
}

static double elements_of(const Plan *plan, const Node *node) {
    return (double)dim_at(shape_elements(&node->shape), plan->compilation->model->batch_size);
}

static bool repeats_operand(const Plan *plan, const Node *reader, int operand) {
    if (reader->op != OP_STEP && reader->op != OP_REPEAT && reader->operands[operand]->repeat != reader->repeat)
        return true;
    if (reader->op == OP_WINDOW) {
        int64_t size = dim_constant(reader->shape.dims[reader->shape.rank - 1]), step = reader->attr.step;
        return target_of(plan->compilation->target, reader)->recomputes_windows ? size >= 2 * step : size > step;
    }
    if (reader->op == OP_LOOKUP || reader->op == OP_GATHER)
        return elements_of(plan, reader) > elements_of(plan, reader->operands[operand]);
    return reader->op == OP_BROADCAST;
}

static bool runs_serially(const Plan *plan, const Node *node) {
    if (op_class(node->op) != CLASS_REDUCTION && node->op != OP_CUMSUM && node->op != OP_SCATTER)
        return false;
    Domain domain = domain_of(plan, node);
    return domain_is_serial(plan, &domain);
}

// What the reader adds to the uses of each operand. `own` are the reader's.
static Uses uses_by(const Plan *plan, const Node *reader, Uses own) {
    if (reader->attr.is_remainder)
        return (Uses){0};
    if (node_is_free_to_read(reader))
        return own;
    bool is_forward = reader->origin.part == PART_FORWARD;
    return (Uses){.forward = is_forward, .backward = !is_forward, .serial = runs_serially(plan, reader)};
}

static Uses *count_uses(const Plan *plan) {
    const Graph *graph = plan->graph;
    Uses *uses = NEW_ARRAY(graph->arena, Uses, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *reader = graph->nodes.items[id];
        Uses added = uses_by(plan, reader, uses[id]);
        for (int i = 0; i < reader->operand_count; i++) {
            Uses *operand = &uses[reader->operands[i]->id];
            operand->repeated |= added.repeated || repeats_operand(plan, reader, i);
            operand->serial |= added.serial;
            // Each pass of attention draws its dropout again, since to keep it would take as many bytes as scores.
            bool is_redone = op_is_attention(reader->op) && i == ATTENTION_KEPT;
            if (is_redone || (i > 0 && reader->operands[i] == reader->operands[i - 1]))
                continue;
            operand->forward += added.forward;
            operand->backward += added.backward;
        }
    }
    return uses;
}

static void require_storage(Plan *plan, const Node *node) {
    plan_of(plan, node)->stored |= op_class(node->op) != CLASS_LEAF;
}

static void place_in(Plan *plan, const Node *container, const Node *part, Dim start) {
    NodePlan *own = plan_of(plan, part);
    ENSURE(!own->container);
    own->stored = true;
    own->container = container;
    own->start_in_container = start;
}

// Whether the contraction's kernel rounds the leaf as it reads it, so that a weight or an input needs no narrow copy.
static bool rounds_as_it_reads(const Plan *plan, const Node *contraction, const Node *base) {
    return node_rounds(base) && leaf_in_memory(base->operands[0]) && !contraction->attr.method &&
           target_of(plan->compilation->target, contraction)->converts_operands;
}

// A launch reads only one weight in its compact form, so a lookup in an epilogue would leave its table in floats.
static bool looks_up_compact_table(const Plan *plan, const Node *node) {
    const Node *table = node->op == OP_LOOKUP ? view_base(node->operands[0]) : node;
    if (table == node || table->op != OP_STATE || plan->compilation->target->host)
        return false;
    return compact_form_in(plan->entry, &plan->compilation->model->states.items[table->attr.index]);
}

static bool must_be_stored(const Plan *plan, const Node *node) {
    bool is_rounded_to_be_stored = node_rounds(node) && !leaf_in_memory(view_base(node->operands[0]));
    return op_class(node->op) == CLASS_REDUCTION || op_is_opaque(node->op) || node->op == OP_COPY ||
           is_rounded_to_be_stored || looks_up_compact_table(plan, node);
}

static bool reads_from_memory(const Plan *plan, const Node *node, int operand) {
    if (assigns_state(plan, node) || tiled_reads_matrix(node, operand))
        return true;
    return node->op == OP_CONTRACT && !rounds_as_it_reads(plan, node, view_base(node->operands[operand]));
}

// Puts what lies inside another's memory there.
static void place_parts(Plan *plan, const Node *node) {
    Node *const *in = node->operands;
    Dim start = dim_of(0);
    switch (node->op) {
    case OP_SCATTER:
        if (!assigns_state(plan, node) && in[0]->op != OP_CONSTANT)
            plan_of(plan, in[0])->container = node;
        break;
    case OP_CONCAT:
        for (int i = 0; i < node->operand_count; i++) {
            place_in(plan, node, in[i], start);
            start = dim_add(start, in[i]->shape.dims[node->attr.axis]);
        }
        break;
    case OP_TAPE: place_in(plan, node, in[0], node->attr.start); break;
    case OP_SPLICE: place_in(plan, node, in[1], node->attr.start); break;
    case OP_RECORD: place_in(plan, in[0], in[1], node->attr.start); break;
    case OP_REWIND: place_in(plan, in[0], node, start); break;
    default: break;
    }
}

static void mark_required(Plan *plan, const Node *node) {
    if (must_be_stored(plan, node))
        require_storage(plan, node);
    for (int i = 0; i < node->operand_count; i++)
        if (reads_from_memory(plan, node, i))
            require_storage(plan, view_base(node->operands[i]));
    place_parts(plan, node);
}

static void add_read(const Plan *plan, const Node *reader, Work *work, const Node *read) {
    if (MUCH_SMALLER * elements_of(plan, read) < elements_of(plan, reader))
        return;
    for (int i = 0; i < work->read_count; i++)
        if (work->reads[i] == read)
            return;
    if (work->read_count < MOST_LARGE_READS)
        work->reads[work->read_count++] = read;
    else
        work->reads_many = true;
}

// Also sets the node's cost.
static Work work_of(Plan *plan, const Node *node, const Work *works) {
    int *cost = &plan_of(plan, node)->cost;
    *cost = node_widens(node) ? 0 : op_cost(node->op);
    Work work = {.heavy = *cost >= HEAVY_OP, .transcendental = *cost >= HEAVY_OP && node->op != OP_HASH};
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (plan_of(plan, operand)->stored || leaf_in_memory(operand)) {
            add_read(plan, node, &work, operand);
            continue;
        }
        const Work *inner = &works[operand->id];
        *cost += plan_of(plan, operand)->cost;
        work.heavy |= inner->heavy;
        work.transcendental |= inner->transcendental;
        for (int j = 0; j < inner->read_count; j++)
            add_read(plan, node, &work, inner->reads[j]);
        work.reads_many |= inner->reads_many;
    }
    return work;
}

static bool reads_little(const Plan *plan, const Node *node, const Work *work) {
    double bytes = 0;
    for (int i = 0; i < work->read_count; i++)
        bytes += type_bytes(work->reads[i]->type) * MIN(1, elements_of(plan, work->reads[i]) / elements_of(plan, node));
    return !work->reads_many && bytes <= MOST_BYTES;
}

static bool reads_only_narrow(const Work *work) {
    bool all_narrow = work->read_count > 0;
    for (int i = 0; i < work->read_count; i++)
        all_narrow &= type_is_narrow(work->reads[i]->type);
    return all_narrow;
}

static bool worth_storing(const Plan *plan, const Node *node, const Work *work, Uses uses) {
    int cost = plan_of(plan, node)->cost;
    if (node_widens(node))
        return false;
    if (!plan->compilation->options.optimize || cost > MOST_COST)
        return true;
    if (!shape_long_axes(&node->shape) && !work->transcendental && cost <= SCALAR_COST)
        return false;
    if ((uses.repeated && cost > BROADCAST_COST) || (uses.serial && cost > SERIAL_COST))
        return true;
    if (uses.forward + uses.backward < 2)
        return false;
    bool is_cheap = uses.forward > 1 || uses.backward > 1 ? cost <= SHARED_COST && !work->heavy : cost <= BACKWARD_COST;
    bool would_wait = uses.backward && (uses.forward || node->attr.version);
    if (would_wait && reads_only_narrow(work)) // to keep it would cost twice what it is made of
        is_cheap = cost <= MOST_COST_FROM_NARROW;
    return !is_cheap || !reads_little(plan, node, work);
}

// How many values in memory the node reads, at most. If one kernel could not take them all, stores its operands.
static int bound_sources(Plan *plan, const Node *node, const int *source_counts) {
    int count = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = view_base(node->operands[i]);
        count += plan_of(plan, operand)->stored || leaf_in_memory(operand) ? 1 : source_counts[operand->id];
    }
    if (count <= MOST_SOURCES)
        return count;
    for (int i = 0; i < node->operand_count; i++)
        require_storage(plan, view_base(node->operands[i]));
    return node->operand_count;
}

// A kernel of attention computes its masks for each score, but follows no index and reports no fault.
static void store_indexed_operands(Plan *plan, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (op_class(operand->op) == CLASS_INDEXED || operand->op == OP_CHECK)
            require_storage(plan, operand);
        if (!plan_of(plan, operand)->stored)
            store_indexed_operands(plan, operand);
    }
}

// A copy that alone reads a rounded value stores it, in whatever order, and needs no other store before it.
static void leave_rounding_to_copy(Plan *plan, const Node *copy, const Uses *uses) {
    const Node *base = copy->op == OP_COPY && !assigns_state(plan, copy) ? view_base(copy->operands[0]) : NULL;
    if (base && node_rounds(base) && base->repeat == copy->repeat &&
        uses[base->id].forward + uses[base->id].backward == 1)
        plan_of(plan, base)->stored = false;
}

void choose_storage(Plan *plan) {
    const Graph *graph = plan->graph;
    FOR_EACH (result, graph->results) {
        plan_of(plan, result->node)->result = result;
        for (const Node *node = result->node; node->op == OP_SCATTER; node = node->operands[0])
            plan_of(plan, node)->result = result; // a chain of them updates one state in place
    }
    FOR_EACH (node, graph->nodes)
        mark_required(plan, *node);
    const Uses *uses = count_uses(plan);
    FOR_EACH (node, graph->nodes)
        leave_rounding_to_copy(plan, *node, uses);
    Work *works = NEW_ARRAY(graph->arena, Work, graph->nodes.count);
    int *source_counts = NEW_ARRAY(graph->arena, int, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        source_counts[id] = bound_sources(plan, node, source_counts);
        works[id] = work_of(plan, node, works);
        if (op_is_attention(node->op))
            store_indexed_operands(plan, node);
        if (op_class(node->op) == CLASS_ELEMENTWISE || op_class(node->op) == CLASS_INDEXED)
            plan->nodes[id].stored |= worth_storing(plan, node, &works[id], uses[id]);
    }
}
