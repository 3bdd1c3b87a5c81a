// einsum, as contractions of one pair of operands after another.
#include "common/base/file.h"
#include "frontend/evaluator/operators.h"
#include "frontend/primitives/primitive.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

// A label is a letter's place in the alphabet, capitals first, or follows them for an axis under `...`.
enum { LETTERS = 52, LABEL_COUNT = LETTERS + MAX_USER_RANK, MAX_OPERANDS = 32, MAX_PAIR_AXES = MAX_USER_RANK + 2 };
enum { TYPICAL_BATCH = 64 };

typedef uint64_t LabelSet;
#define LABEL_BIT(label) ((LabelSet)1 << (label))

typedef struct {
    int count;
    int items[MAX_RANK];
} Labels;

typedef struct {
    Node *node;
    Labels labels;
} Term;

typedef struct {
    Evaluator *ev;
    const char *equation;
    Dim sizes[LABEL_COUNT]; // zero for a label that does not occur
    int uses[LABEL_COUNT];
    Term terms[MAX_OPERANDS];
    int term_count;
    Labels result;
} Einsum;

static LabelSet set_of(const Labels *labels) {
    LabelSet set = 0;
    for (int i = 0; i < labels->count; i++)
        set |= LABEL_BIT(labels->items[i]);
    return set;
}

static int position_of(const Labels *labels, int label) {
    for (int i = 0; i < labels->count; i++)
        if (labels->items[i] == label)
            return i;
    return -1;
}

static void add_label(const Einsum *einsum, Labels *labels, int label) {
    tensor_check_rank(einsum->ev, labels->count + 1);
    labels->items[labels->count++] = label;
}

// Reads up to a comma, an arrow or the end. `...` stands for the last `hidden` of its labels.
static Labels read_labels(const Einsum *einsum, const char **cursor, int hidden) {
    Labels labels = {0};
    bool seen_ellipsis = false;
    for (const char *c = *cursor; *c && *c != ',' && *c != '-'; *cursor = ++c) {
        if (has_prefix(c, "...") && !seen_ellipsis) {
            for (int label = LABEL_COUNT - hidden; label < LABEL_COUNT; label++)
                add_label(einsum, &labels, label);
            seen_ellipsis = true;
            c += 2;
        } else if (isalpha((unsigned char)*c)) {
            add_label(einsum, &labels, *c >= 'a' ? *c - 'a' + LETTERS / 2 : *c - 'A');
        } else if (*c != ' ') {
            eval_fail(einsum->ev, "\"%s\" may have only letters and one `...` for each operand", einsum->equation);
        }
    }
    return labels;
}

static void note_sizes(Einsum *einsum, const Term *term) {
    for (int axis = 0; axis < term->labels.count; axis++) {
        int label = term->labels.items[axis], first = position_of(&term->labels, label);
        Dim size = term->node->shape.dims[axis], *known = &einsum->sizes[label];
        bool broadcasts = first == axis && (dim_is(size, 1) || dim_is(*known, 1));
        if (!dim_is(*known, 0) && !broadcasts &&
            !dim_equal(size, first == axis ? *known : term->node->shape.dims[first]))
            eval_fail(einsum->ev, "in \"%s\", axis %d of %s does not match the size %s that its label has elsewhere",
                      einsum->equation, axis, tensor_text(einsum->ev, term->node), dim_text(einsum->ev->arena, *known));
        if (dim_is(*known, 0) || dim_is(*known, 1))
            *known = size;
        einsum->uses[label]++;
    }
}

// Gives what follows the operands in the equation.
static const char *read_operands(Einsum *einsum) {
    const char *cursor = einsum->equation;
    for (int i = 0; i < einsum->term_count; i++) {
        Term *term = &einsum->terms[i];
        const char *start = cursor;
        int rank = (int)term->node->shape.rank, named = read_labels(einsum, &start, 0).count;
        term->labels = read_labels(einsum, &cursor, MAX(rank - named, 0));
        if ((*cursor == ',') != (i + 1 < einsum->term_count))
            eval_fail(einsum->ev, "\"%s\" is not for %d operands", einsum->equation, einsum->term_count);
        if (term->labels.count != rank)
            eval_fail(einsum->ev, "\"%s\" gives operand %d %d axes, but it is %s", einsum->equation, i + 1, named,
                      tensor_text(einsum->ev, term->node));
        note_sizes(einsum, term);
        cursor += *cursor == ',';
    }
    return cursor;
}

// Without an arrow, the result has the axes under `...`, and then the labels that occur once, in order.
static void read_result(Einsum *einsum, const char *cursor) {
    int hidden = 0;
    for (int label = LETTERS; label < LABEL_COUNT; label++)
        hidden += einsum->uses[label] > 0;
    if (!*cursor) {
        einsum->result = read_labels(einsum, &(const char *){"..."}, hidden);
        for (int label = 0; label < LETTERS; label++)
            if (einsum->uses[label] == 1)
                add_label(einsum, &einsum->result, label);
        return;
    }
    bool valid = cursor[1] == '>';
    cursor += valid ? 2 : 0;
    einsum->result = read_labels(einsum, &cursor, hidden);
    for (int i = 0; i < einsum->result.count; i++)
        valid &= einsum->uses[einsum->result.items[i]] && position_of(&einsum->result, einsum->result.items[i]) == i;
    if (!valid || *cursor)
        eval_fail(einsum->ev, "\"%s\" must end with `->` and labels of the operands, each once", einsum->equation);
}

// Drops axes, which have size 1.
static Term without(Graph *graph, Term term, AxisSet axes) {
    Term rest = {graph_reshape(graph, term.node, shape_remove(term.node->shape, axes)), {0}};
    FOR_BITS (axis, shape_all_axes(&term.node->shape) & ~axes)
        rest.labels.items[rest.labels.count++] = term.labels.items[axis];
    return rest;
}

static Node *positions_along(Graph *graph, const Shape *shape, int axis) {
    Shape line = shape_reduced(*shape, shape_all_axes(shape) & ~BIT(axis));
    return graph_reshape(graph, graph_iota(graph, TYPE_I32, shape->dims[axis]), line);
}

// Leaves each label once, and none whose size here is 1. A repeated label takes the diagonal.
static Term simplified(Graph *graph, Term term) {
    for (int axis = 0; axis < term.labels.count; axis++) {
        int first = position_of(&term.labels, term.labels.items[axis]);
        if (first == axis)
            continue;
        Shape diagonal = shape_reduced(term.node->shape, BIT(axis));
        Node *index = graph_broadcast(graph, positions_along(graph, &diagonal, first), diagonal);
        term.node = graph_gather(graph, term.node, index, axis);
    }
    return without(graph, term, shape_all_axes(&term.node->shape) & ~shape_long_axes(&term.node->shape));
}

// The term with one axis for each of `labels`, in their order; those that it lacks have size 1.
static Node *aligned(Graph *graph, const Term *term, const Labels *labels) {
    int8_t order[MAX_RANK] = {0};
    Shape shape = {.rank = labels->count};
    for (int axis = 0, present = 0; axis < labels->count; axis++) {
        int source = position_of(&term->labels, labels->items[axis]);
        shape.dims[axis] = source < 0 ? dim_of(1) : term->node->shape.dims[source];
        if (source >= 0)
            order[present++] = (int8_t)source;
    }
    return graph_reshape(graph, graph_permute(graph, term->node, order), shape);
}

// The labels that the result or a term other than these two has.
static LabelSet needed_beyond(const Einsum *einsum, int a, int b) {
    LabelSet needed = set_of(&einsum->result);
    for (int i = 0; i < einsum->term_count; i++)
        needed |= i == a || i == b ? 0 : set_of(&einsum->terms[i].labels);
    return needed;
}

static AxisSet axes_outside(const Labels *labels, LabelSet needed) {
    AxisSet axes = 0;
    for (int axis = 0; axis < labels->count; axis++)
        axes |= needed & LABEL_BIT(labels->items[axis]) ? 0 : BIT(axis);
    return axes;
}

static double pair_work(const Einsum *einsum, int a, int b) {
    LabelSet labels = set_of(&einsum->terms[a].labels) | set_of(&einsum->terms[b].labels);
    double work = 1;
    for (int label = 0; label < LABEL_COUNT; label++)
        work *= labels & LABEL_BIT(label) ? (double)dim_at(einsum->sizes[label], TYPICAL_BATCH) : 1;
    return work;
}

static void contract_cheapest_pair(Einsum *einsum) {
    int a = 0, b = 1;
    for (int i = 0; i < einsum->term_count; i++)
        for (int j = i + 1; j < einsum->term_count; j++)
            if (pair_work(einsum, i, j) < pair_work(einsum, a, b)) {
                a = i;
                b = j;
            }
    Term *left = &einsum->terms[a], *right = &einsum->terms[b], product = *left;
    for (int i = 0; i < right->labels.count; i++) {
        if (position_of(&product.labels, right->labels.items[i]) >= 0)
            continue;
        if (product.labels.count == MAX_PAIR_AXES)
            eval_fail(einsum->ev, "two operands may have %d labels between them", MAX_PAIR_AXES);
        product.labels.items[product.labels.count++] = right->labels.items[i];
    }
    Graph *graph = einsum->ev->graph;
    AxisSet summed = axes_outside(&product.labels, needed_beyond(einsum, a, b));
    Node *x = aligned(graph, left, &product.labels), *y = aligned(graph, right, &product.labels);
    product.node = tensor_contract(einsum->ev, x, y, summed);
    *left = without(graph, product, summed);
    tensor_check_shape(einsum->ev, &left->node->shape);
    *right = einsum->terms[--einsum->term_count];
}

// _einsum(equation, operands)
PRIMITIVE(run_einsum) {
    Einsum *einsum = NEW(ev->arena, Einsum);
    const List *operands = expect_list(ev, args[1]);
    if (!operands->count || operands->count > MAX_OPERANDS)
        expect_failed(ev, args[1], arena_format(ev->arena, "a list of 1 to %d tensors", MAX_OPERANDS));
    *einsum = (Einsum){.ev = ev, .equation = expect_string(ev, args[0]), .term_count = operands->count};
    eval_spend(ev, (int64_t)strlen(einsum->equation) + 4 * (int64_t)pow(operands->count, 3));
    Type type = TYPE_I32;
    for (int i = 0; i < operands->count; i++)
        type = tensor_arithmetic_type(type, expect_tensor(ev, (Argument){operands->items[i], "each operand"})->type);
    for (int i = 0; i < operands->count; i++)
        einsum->terms[i].node = tensor_convert(ev, operands->items[i], type);
    read_result(einsum, read_operands(einsum));
    for (int i = 0; i < operands->count; i++)
        einsum->terms[i] = simplified(ev->graph, einsum->terms[i]);
    for (int i = 0; i < operands->count; i++) {
        Term *term = &einsum->terms[i];
        AxisSet own = axes_outside(&term->labels, needed_beyond(einsum, i, i));
        *term = without(ev->graph, (Term){graph_reduce(ev->graph, OP_SUM, term->node, own), term->labels}, own);
    }
    while (einsum->term_count > 1)
        contract_cheapest_pair(einsum);
    return tensor_value(ev, aligned(ev->graph, &einsum->terms[0], &einsum->result));
}

const Primitive einsum_primitives[] = {{"_einsum", 2, run_einsum}, {0}};
