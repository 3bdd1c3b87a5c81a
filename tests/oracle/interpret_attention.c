#include "tests/oracle/interpret_attention.h"

#include "common/macros.h"
#include "ir/attention.h"

#include <math.h>
#include <string.h>

// One query against all the keys.
typedef struct {
    const Node *node;
    const Array *in;
    int64_t leading[MAX_RANK], query, key_count;
    double *probabilities, lse[LSE_TERMS];
} Row;

// An element of the row's matrix in the array. An axis of size 1 serves every place along it.
static double *at(const Row *row, const Array *array, int64_t i, int64_t j) {
    int64_t position = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t place = axis == array->rank - 1 ? j : axis == array->rank - 2 ? i : row->leading[axis];
        position = position * array->dims[axis] + (array->dims[axis] == 1 ? 0 : place);
    }
    return &array->data[position];
}

static double operand(const Row *row, AttentionOperand which, int64_t i, int64_t j) {
    return *at(row, &row->in[which], i, j);
}

static int64_t columns(const Array *array) {
    return array->dims[array->rank - 1];
}

static double chain(double gradient, double derivative) {
    return gradient == 0 ? 0 : gradient * derivative;
}

// The factor as a gradient's product takes it. `name` is its bit in `finite_factors`.
static double factor(const Row *row, int name, double x) {
    return HAS_BIT(row->node->attr.attention.finite_factors, name) && !isfinite(x) ? 0 : x;
}

static bool has_bias(const Row *row) {
    return row->node->operands[ATTENTION_MASK]->type != TYPE_BOOL;
}

static bool is_visible(const Row *row, int64_t key) {
    if (row->node->attr.attention.is_causal && key > row->query)
        return false;
    return has_bias(row) || operand(row, ATTENTION_MASK, row->query, key) != 0;
}

static double score(const Row *row, int64_t key) {
    double product = 0;
    for (int64_t e = 0; e < columns(&row->in[ATTENTION_KEY]); e++)
        product += operand(row, ATTENTION_QUERY, row->query, e) * operand(row, ATTENTION_KEY, key, e);
    double bias = has_bias(row) ? operand(row, ATTENTION_MASK, row->query, key) : 0;
    return (is_visible(row, key) ? product * row->node->attr.number : -INFINITY) + bias;
}

// Fills in the probabilities and the log-sum-exp.
static void softmax(Row *row) {
    double top = -INFINITY, total = 0, *p = row->probabilities;
    for (int64_t key = 0; key < row->key_count; key++) {
        p[key] = score(row, key);
        top = isnan(p[key]) || p[key] > top ? p[key] : top;
    }
    row->lse[0] = top == -INFINITY ? 0 : top;
    for (int64_t key = 0; key < row->key_count; key++)
        total += p[key] = exp(p[key] - row->lse[0]);
    if (total == 0 && row->node->attr.masked)
        total = 1;
    for (int64_t key = 0; key < row->key_count; key++)
        p[key] /= total;
    row->lse[1] = log(total);
}

static double after_dropout(const Row *row, int64_t key, double x) {
    return operand(row, ATTENTION_KEPT, row->query, key) != 0 ? x * operand(row, ATTENTION_KEPT_SCALE, 0, 0) : 0;
}

static double score_gradient(const Row *row, int64_t key) {
    double d = 0;
    for (int64_t e = 0; e < columns(&row->in[ATTENTION_VALUE]); e++)
        d += operand(row, ATTENTION_DY, row->query, e) *
             factor(row, ATTENTION_VALUE, operand(row, ATTENTION_VALUE, key, e));
    return chain(after_dropout(row, key, d) - operand(row, ATTENTION_DELTA, row->query, 0), row->probabilities[key]);
}

// Adds what one query and one key give.
static void add_pair(const Row *row, int64_t key, const Array *out) {
    double weight = after_dropout(row, key, row->probabilities[key]);
    AttentionOperand wanted = row->node->attr.index;
    int64_t query = row->query;
    if (row->node->op == OP_ATTENTION) {
        for (int64_t e = 0; e < columns(out); e++)
            *at(row, out, query, e) += weight * operand(row, ATTENTION_VALUE, key, e);
    } else if (wanted == ATTENTION_VALUE) {
        for (int64_t e = 0; e < columns(out); e++)
            *at(row, out, key, e) +=
                factor(row, ATTENTION_PROBABILITIES, weight) * operand(row, ATTENTION_DY, query, e);
    } else if (wanted == ATTENTION_MASK) {
        *at(row, out, query, key) = score_gradient(row, key);
    } else {
        double d = is_visible(row, key) ? score_gradient(row, key) * row->node->attr.number : 0;
        bool for_query = wanted == ATTENTION_QUERY;
        AttentionOperand other = for_query ? ATTENTION_KEY : ATTENTION_QUERY;
        for (int64_t e = 0; e < columns(out); e++)
            *at(row, out, for_query ? query : key, e) +=
                d * factor(row, (int)other, operand(row, other, for_query ? key : query, e));
    }
}

void interpret_attention(Arena *arena, const Node *node, const Array *in, const Array *out) {
    if (node->op == OP_ATTENTION_DELTA) {
        for (int64_t i = 0; i < in[0].count; i++)
            out->data[i / columns(&in[0])] += chain(in[0].data[i], in[1].data[i]);
        return;
    }
    const Array *totals = node->op == OP_ATTENTION_LSE ? out : &in[ATTENTION_LSE];
    Row row = {node, in, .key_count = in[ATTENTION_KEY].dims[totals->rank - 2]};
    row.probabilities = NEW_ARRAY(arena, double, row.key_count);
    for (int64_t i = 0; i < totals->count / LSE_TERMS; i++) {
        for (int64_t axis = totals->rank - 2, rest = i; axis >= 0; rest /= totals->dims[axis--])
            row.leading[axis] = rest % totals->dims[axis];
        row.query = row.leading[totals->rank - 2];
        softmax(&row);
        if (node->op == OP_ATTENTION_LSE)
            memcpy(&out->data[i * LSE_TERMS], row.lse, sizeof row.lse);
        else
            for (int64_t key = 0; key < row.key_count; key++)
                add_pair(&row, key, out);
    }
}
