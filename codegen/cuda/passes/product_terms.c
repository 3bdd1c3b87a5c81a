// cuBLASLt computes A B + C + bias, and rounds that once, in the launch of the product alone.
//
//   bf16(residual + (reshape(contract(x, w)) + f32(bias)))   =>   reshape(contract(x, w, bias, residual): bf16)
//
// C takes a residual connection, or the sum of the other gradients of one value.
#include "codegen/cuda/passes/passes.h"
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/analysis/casts.h"
#include "passes/analysis/readers.h"
#include "passes/kernels/plan.h"

typedef struct {
    const Node *product, *last; // the second is the node that the new contraction stands for
    const Node *bias, *addend;  // as their additions read them; or NULL
} Chain;

typedef struct {
    const Node **sole_readers;
    const int *uses;
    Chain *chains; // by the id of their last node
    Node **map;
} Folder;

// ---- Terms ----

// The axes along which the term varies, if its views show that.
static AxisSet varying_axes(const Node *term) {
    while (node_widens(term))
        term = term->operands[0];
    return shape_long_axes(term->op == OP_BROADCAST ? &term->operands[0]->shape : &term->shape);
}

static bool is_repeated(const Node *node) {
    for (; node_is_free_to_read(node); node = node->operands[0])
        if (node->op == OP_BROADCAST)
            return true;
    return false;
}

// Whether it is a vector along the product's last axis, which one operand alone has, and which is all that it has.
static bool is_bias(const Node *product, const Node *term) {
    if (is_repeated(product->operands[0]) || is_repeated(product->operands[1]))
        return false;
    AxisSet axes = shape_long_axes(&product->shape), term_axes = shape_long_axes(&term->shape);
    int last = axes_last(axes), term_last = axes_last(term_axes);
    AxisSet in_a = shape_long_axes(&product->operands[0]->shape), in_b = shape_long_axes(&product->operands[1]->shape);
    const Node *source = stored_base(term);
    return ((in_a & ~in_b) == BIT(last) || (in_b & ~in_a) == BIT(last)) && varying_axes(term) == BIT(term_last) &&
           dim_equal(term->shape.dims[term_last], product->shape.dims[last]) &&
           (op_class(source->op) != CLASS_LEAF || leaf_in_memory(source));
}

// Whether it would be in memory anyway, whole. Anything else is better left to the kernel that reads the sum.
static bool is_addend(const Folder *folder, const Node *term) {
    bool is_shared = false;
    for (; node_is_free_to_read(term); term = term->operands[0]) {
        if (term->op == OP_BROADCAST || term->op == OP_WINDOW || term->op == OP_FLIP)
            return false;
        is_shared |= folder->uses[term->id] > 1;
    }
    if (op_class(term->op) == CLASS_LEAF)
        return leaf_in_memory(term);
    if (term->op == OP_CONTRACT) // of two, the later takes the earlier
        return is_shared || folder->uses[term->id] > 1 || folder->chains[term->id].product;
    return is_shared || folder->uses[term->id] > 1 || op_is_opaque(term->op) || type_is_narrow(term->type) ||
           folder->chains[term->id].product;
}

// ---- Chains ----

static bool runs_together(const Node *a, const Node *b) {
    return a->repeat == b->repeat && origins_run_together(a->origin, b->origin) && a->origin.part == b->origin.part;
}

// cuBLASLt takes its terms in the type of its result.
static bool types_agree(const Chain *chain) {
    Type type = chain->last->type;
    return (!chain->bias || stored_base(chain->bias)->type == type) &&
           (!chain->addend || stored_base(chain->addend)->type == type) &&
           (type == TYPE_F32 || type == chain->product->operands[0]->type);
}

static bool extend(const Folder *folder, Chain *chain, const Node *reader) {
    const Node *term = reader->op == OP_ADD ? other_operand(reader, chain->last) : NULL;
    if (term && !chain->bias && is_bias(chain->product, term))
        chain->bias = term;
    else if (term && !chain->addend && is_addend(folder, term))
        chain->addend = term;
    else if (reader->op != OP_RESHAPE && !(reader->op == OP_CAST && type_is_narrow(reader->type)))
        return false;
    chain->last = reader;
    return true;
}

static Chain longest_chain(const Folder *folder, const Node *product) {
    Chain chain = {.product = product, .last = product}, longest = chain;
    while (chain.last->type == TYPE_F32) {
        const Node *reader = folder->sole_readers[chain.last->id];
        if (!reader || folder->chains[reader->id].product || !runs_together(product, reader) ||
            !extend(folder, &chain, reader))
            break;
        if (reader->op != OP_RESHAPE && types_agree(&chain))
            longest = chain;
    }
    return longest;
}

// ---- Rewriting ----

// The same views, without the cast.
static Node *as_stored(const Folder *folder, Graph *into, const Node *term) {
    if (!node_is_free_to_read(term))
        return folder->map[term->id];
    Node *source = as_stored(folder, into, term->operands[0]);
    if (node_widens(term))
        return source;
    Node view = *term;
    view.type = source->type;
    return graph_clone(into, &view, &source);
}

static Node *fold(Graph *into, const Node *old, Node *const *given, void *context) {
    (void)given;
    const Folder *folder = context;
    const Chain *chain = &folder->chains[old->id];
    if (!chain->product || chain->product == old)
        return NULL;
    Node product = *chain->product;
    Node *operands[2 + MAX_CONTRACTION_TERMS] = {folder->map[product.operands[0]->id],
                                                 folder->map[product.operands[1]->id]};
    into->origin = product.origin;
    if (chain->bias)
        operands[product.operand_count++] = graph_reshape(into, as_stored(folder, into, chain->bias), product.shape);
    if (chain->addend)
        operands[product.operand_count++] = graph_reshape(into, as_stored(folder, into, chain->addend), product.shape);
    product.type = old->type;
    product.attr.keeps_order |= chain->bias != NULL; // a bias must lie along the result
    Node *folded = graph_clone(into, &product, operands);
    folded->name = old->name;
    return graph_reshape(into, folded, old->shape);
}

Graph *pass_fold_terms(const Compilation *compilation, const Target *target, const Graph *graph) {
    int count = graph->nodes.count;
    Folder folder = {find_sole_readers(graph), graph_count_uses(graph), NEW_ARRAY(graph->arena, Chain, count),
                     NEW_ARRAY(graph->arena, Node *, count)};
    FOR_EACH (node, graph->nodes) {
        if ((*node)->op == OP_CONTRACT && target_of(compilation->target, *node) == target) {
            Chain chain = longest_chain(&folder, *node);
            folder.chains[chain.last->id] = chain;
        }
    }
    Graph *into = graph_successor(graph);
    for (int id = 0; id < count; id++)
        folder.map[id] = graph_carry(into, graph->nodes.items[id], folder.map, fold, &folder);
    return graph_carry_results(into, graph, folder.map);
}
