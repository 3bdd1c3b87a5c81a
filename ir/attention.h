// Attention: the operands that its ops share, and what it means in simpler ops.
//
//   scores = query @ key.T * `number`, plus the mask if that is a float
//   scores = -inf where `attention.is_causal` or a bool mask hides a key
//   result = where(kept, softmax(scores) * kept_scale, 0) @ value
//
// All operands have one rank, and broadcast along all but their last two axes, which is how heads share keys.
#pragma once

#include "ir/graph.h"

typedef enum {
    ATTENTION_QUERY,      // [..., queries, depth]
    ATTENTION_KEY,        // [..., keys, depth]
    ATTENTION_VALUE,      // [..., keys, width]. It has no leading axis that the scores lack.
    ATTENTION_MASK,       // bool or float; it broadcasts to the scores
    ATTENTION_KEPT,       // bool, likewise: what dropout leaves
    ATTENTION_KEPT_SCALE, // one f32
    ATTENTION_LSE,        // for ATTENTION and ATTENTION_GRADIENT: the ATTENTION_LSE of the operands above
    ATTENTION_DY,         // for ATTENTION_GRADIENT: the result's gradient,
    ATTENTION_DELTA,      // and the ATTENTION_DELTA of that and the result
    ATTENTION_OPERAND_COUNT,
} AttentionOperand;

enum { ATTENTION_INPUT_COUNT = ATTENTION_LSE };

// ATTENTION_LSE is [..., queries, 2]. It leaves the log-sum-exp as two terms, since beside a score such as a mask's
// -1e9 the second would be lost: the largest score, and log(sum(exp(scores - that))). Both are 0 where `masked` gives
// zeros.
enum { LSE_TERMS = 2 };

// The bit of `attention.finite_factors` for the probabilities. The query, the key and the value have their own numbers.
enum { ATTENTION_PROBABILITIES = ATTENTION_INPUT_COUNT };

bool op_is_attention(Op op);

// Whether a mask, or what dropout keeps, is the constant `true` that stands for none. With no dropout, `kept_scale`
// is 1.
bool attention_hides_nothing(const Node *mask);

// [..., queries, keys]
Shape attention_scores_shape(const Node *query, const Node *key);

// `inputs` has ATTENTION_INPUT_COUNT nodes, and `attr` has `number`, `masked` and `attention`.
Node *graph_attention(Graph *graph, Node *const *inputs, Attributes attr);

// Its gradient for the query, the key or the value. For the mask it is that of the scores, which have more axes.
Node *graph_attention_gradient(Graph *graph, const Node *attention, AttentionOperand operand, Node *dy);

// What is wrong with the operands of one of these ops, or NULL.
const char *attention_flaw(const Node *node);

// ---- In simpler ops, for operands that need not be equal in rank ----

// The operands of a @ b, as [..., m, k, 1] and [..., 1, k, n].
typedef struct {
    Node *sides[2];
    int depth_axis;
} AttentionFactors;

AttentionFactors attention_factors(Graph *graph, Node *a, Node *b);
// As graph_contract and graph_matmul, but the sums stay f32 whatever the operands' type.
Node *attention_contract(Graph *graph, Node *a, Node *b, AxisSet axes);
Node *attention_product(Graph *graph, Node *a, Node *b);
Node *attention_transposed(Graph *graph, Node *x);
// Whether each query may see each key by its position alone.
Node *attention_causal_mask(Graph *graph, const Shape *scores);
Node *attention_scores(Graph *graph, Node *const *inputs, Node *scale, bool is_causal);
// The probabilities after dropout.
Node *attention_weights(Graph *graph, Node *const *inputs, Node *probabilities);
