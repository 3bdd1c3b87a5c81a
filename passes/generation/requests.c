#include "passes/generation/requests.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/scan.h"
#include "passes/generation/masks.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const Model *model;
    const PositionFacts *facts;
    Requests *requests;
    bool has_failed, has_warned;
} Asker;

static void refuse(Asker *asker, const Node *node, const char *why) {
    Location at = node->origin.at.file ? node->origin.at : asker->model->generation.at;
    if (!asker->has_failed)
        report(SEVERITY_ERROR, at, "cannot `generate`: this %s", why);
    asker->has_failed = true;
}

static void refuse_looking_ahead(Asker *asker, const Node *node) {
    refuse(asker, node, "looks ahead, so the logits of a position depend on tokens that come after it");
}

static void refuse_op(Asker *asker, const Node *node) {
    refuse(asker, node,
           arena_format(asker->arena, "%s moves positions in a way that may look ahead, or that no step can follow",
                        op_name(node->op)));
}

static Request *request_of(Asker *asker, const Node *node, const Spans *spans, const Node *reaches_ahead) {
    FOR_EACH (known, asker->requests[node->id])
        if (memcmp(&(*known)->spans, spans, sizeof *spans) == 0)
            return *known;
    Request *request = NEW(asker->arena, Request);
    *request = (Request){.node = node, .spans = *spans, .reaches_ahead = reaches_ahead};
    vec_push(asker->arena, &asker->requests[node->id], request);
    return request;
}

// The spans are as the reader sees them. Along an axis that it broadcasts, the operand is needed whole.
static void ask_operand(Asker *asker, Request *reader, int number, Spans spans) {
    const Node *operand = reader->node->operands[number], *reaches_ahead = reader->reaches_ahead;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        Span *span = &spans.along[axis];
        if (axis >= operand->shape.rank || dim_is(operand->shape.dims[axis], 1))
            *span = (Span){0};
        else if (span->kind == SPAN_WHOLE && counts_positions(&asker->facts[operand->id].along[axis]))
            refuse_looking_ahead(asker, reader->node);
        else if (span->kind != SPAN_WHOLE && !is_merged(&span->positions))
            span->positions.count = operand->shape.dims[axis];
    }
    reader->operands[number] = request_of(asker, operand, &spans, reaches_ahead);
}

static void ask_all_operands(Asker *asker, Request *request, Spans spans) {
    for (int i = 0; i < request->node->operand_count; i++)
        ask_operand(asker, request, i, spans);
}

// ---- Ops that move positions ----

// The places by which the node moves its operand along the axis: a PAD's start, a convolution's padding, or the parts
// of a concatenation that come before the one with positions.
static int64_t places_before(const PositionFacts *facts, const Node *node, int axis) {
    if (node->op == OP_CONV)
        return node->attr.conv.padding[axis - 2];
    if (node->op == OP_PAD)
        return dim_constant(node->attr.start);
    int64_t places = 0;
    for (int i = 0; i < node->operand_count && !counts_positions(&facts[node->operands[i]->id].along[axis]); i++)
        places += dim_at(node->operands[i]->shape.dims[axis], 1);
    return places;
}

// What lies before the first position is put there again at each step, so all positions so far are needed.
static void look_behind(Span *span, int64_t places) {
    *span = (Span){SPAN_SEEN, .ahead = MAX(span->ahead - places, 0), .positions = span->positions};
}

static void look_ahead(Request *request, Span *span, int64_t places) {
    span->ahead += places;
    request->reaches_ahead = places ? request->node : request->reaches_ahead;
}

// Whether what follows x, which starts at that place, is never asked for. It would move as the text grows.
static bool covers_span(const Asker *asker, const Node *x, int axis, int64_t start, const Span *span) {
    return start + dim_at(x->shape.dims[axis], 1) >= asker->model->generation.most_tokens + span->ahead;
}

static void ask_concat(Asker *asker, Request *request) {
    const Node *node = request->node;
    int axis = node->attr.axis;
    for (int i = 0; i < node->operand_count; i++) {
        const Node *part = node->operands[i];
        Spans spans = request->spans;
        if (counts_positions(&asker->facts[part->id].along[axis])) {
            int64_t start = places_before(asker->facts, node, axis);
            if (!covers_span(asker, part, axis, start, &spans.along[axis]))
                refuse_op(asker, node);
            look_behind(&spans.along[axis], start);
            ask_operand(asker, request, i, spans);
            return;
        }
        if (!dim_is_static(part->shape.dims[axis]))
            break;
        spans.along[axis] = (Span){0};
        ask_operand(asker, request, i, spans);
    }
    refuse_op(asker, node);
}

// SLICE, WINDOW, PAD and CONCAT, along an axis of positions.
static void ask_moved(Asker *asker, Request *request) {
    const Node *node = request->node, *x = node->operands[0];
    const Attributes *attr = &node->attr;
    Spans spans = request->spans;
    Span *span = &spans.along[attr->axis];
    if (is_merged(&span->positions) || attr->step > 1 || !dim_is_static(attr->start)) {
        refuse_op(asker, node);
    } else if (node->op == OP_CONCAT) {
        ask_concat(asker, request);
    } else {
        if (node->op == OP_SLICE) {
            span->skipped += dim_constant(attr->start);
            look_ahead(request, span, dim_constant(attr->start));
        } else if (node->op == OP_WINDOW) {
            look_ahead(request, span, (dim_constant(node->shape.dims[x->shape.rank]) - 1) * attr->dilation);
        } else if (covers_span(asker, x, attr->axis, dim_constant(attr->start), span)) {
            look_behind(span, dim_constant(attr->start));
        } else {
            refuse_looking_ahead(asker, request->reaches_ahead ? request->reaches_ahead : node);
        }
        ask_operand(asker, request, 0, spans);
    }
}

static void ask_convolution(Asker *asker, Request *request) {
    const Node *node = request->node;
    const ConvGeometry *geometry = &node->attr.conv;
    Spans spans = request->spans;
    FOR_BITS (axis, spanned_axes(&spans) & ~BIT(0)) {
        Span *span = &spans.along[axis];
        if (axis == 1 || is_merged(&span->positions) || geometry->stride[axis - 2] != 1) {
            refuse_op(asker, node);
            return;
        }
        look_ahead(request, span,
                   (dim_constant(node->operands[1]->shape.dims[axis]) - 1) * geometry->dilation[axis - 2]);
        if (geometry->padding[axis - 2])
            look_behind(span, geometry->padding[axis - 2]);
    }
    ask_operand(asker, request, 0, spans);
    ask_operand(asker, request, 1, (Spans){0});
}

static void ask_view(Asker *asker, Request *request) {
    const Node *node = request->node;
    Spans spans = {0};
    FOR_BITS (axis, spanned_axes(&request->spans)) {
        Span span = request->spans.along[axis];
        int from = node->op == OP_PERMUTE
                       ? (int)node->attr.order[axis]
                       : reshape_positions(&node->shape, &node->operands[0]->shape, axis, &span.positions);
        if (from < 0 || spans.along[from].kind != SPAN_WHOLE)
            refuse_op(asker, node);
        else
            spans.along[from] = span;
    }
    ask_operand(asker, request, 0, spans);
}

static void ask_lookup(Asker *asker, Request *request) {
    int id_axes = (int)request->node->operands[1]->shape.rank;
    Spans of_table = {0};
    for (int axis = id_axes; axis < request->node->shape.rank; axis++)
        of_table.along[axis - id_axes + 1] = request->spans.along[axis];
    ask_operand(asker, request, 0, of_table);
    ask_operand(asker, request, 1, request->spans);
}

// ---- Ops that combine positions ----

// The keys that queries of that span may see.
static Span keys_for(const Span *queries, Dim count) {
    return (Span){SPAN_SEEN, .ahead = queries->ahead, .positions = {dim_of(1), count, dim_of(1)}};
}

static bool operand_hides(const Asker *asker, const Node *node, int query_axis, int key_axis) {
    bool ignores_zeros = node->op == OP_CONTRACT || node->op == OP_SUM;
    bool ignores_lowest = node->op == OP_SOFTMAX || node->op == OP_LOG_SOFTMAX || node->op == OP_MAX;
    for (int i = 0; i < node->operand_count && (ignores_zeros || ignores_lowest); i++)
        if (hides_later_positions(asker->model, node->operands[i], query_axis, key_axis,
                                  ignores_zeros ? HIDDEN_AS_ZERO : HIDDEN_AS_LOWEST))
            return true;
    return false;
}

// The keys so far are enough for a sum, a maximum or a softmax, if a mask hides each query's later ones.
static void ask_for_keys(Asker *asker, Request *request, Spans *spans, int key_axis, const PositionAxis *keys) {
    const Node *node = request->node;
    const Span *asked = &request->spans.along[key_axis];
    FOR_BITS (query_axis, spanned_axes(&request->spans) & ~node->attr.axes) {
        const Span *queries = &request->spans.along[query_axis];
        if (is_merged(keys) || is_merged(&queries->positions) || !operand_hides(asker, node, query_axis, key_axis))
            continue;
        spans->along[key_axis] = keys_for(queries, keys->count);
        bool gives_keys = op_class(node->op) == CLASS_COMPOSITE;
        if (!gives_keys || (asked->kind == SPAN_SEEN && !asked->skipped && asked->ahead == queries->ahead))
            return;
    }
    refuse_looking_ahead(asker, node);
}

// Any op whose operands have its own axes, and that mixes nothing but what node_reach says.
static void ask_alike(Asker *asker, Request *request) {
    const Node *node = request->node;
    Spans spans = request->spans;
    AxisSet mixed = 0;
    for (int i = 0; i < node->operand_count && op_reach(node->op) == REACH_AXES; i++) {
        const PositionAxis *along = asker->facts[node->operands[i]->id].along;
        FOR_BITS (axis, node->attr.axes & ~mixed) {
            if (counts_positions(&along[axis])) {
                ask_for_keys(asker, request, &spans, axis, &along[axis]);
                mixed |= BIT(axis);
            }
        }
    }
    for (int i = 0; i < node->operand_count; i++) {
        Spans own = spans;
        FOR_BITS (axis, node_reach(node, i) & ~mixed & spanned_axes(&spans)) {
            bool picks = op_reach(node->op) == REACH_PICKED || (op_reach(node->op) == REACH_ITEM && i > 0 && axis == 0);
            if (!picks)
                refuse_op(asker, node);
            own.along[axis] = (Span){0};
        }
        ask_operand(asker, request, i, own);
    }
}

static void ask_attention(Asker *asker, Request *request) {
    const Node *node = request->node, *mask = node->operands[ATTENTION_MASK];
    int last = (int)node->shape.rank - 1;
    const Span *queries = &request->spans.along[last - 1];
    const PositionAxis *keys = &asker->facts[node->operands[ATTENTION_KEY]->id].along[last - 1];
    if (!counts_positions(keys))
        keys = &asker->facts[node->operands[ATTENTION_VALUE]->id].along[last - 1];
    if (request->spans.along[last].kind != SPAN_WHOLE ||
        (queries->kind != SPAN_WHOLE && is_merged(&queries->positions)))
        refuse_op(asker, node);
    Span seen = {0};
    Hiding hiding = mask->type == TYPE_BOOL ? HIDDEN_AS_ZERO : HIDDEN_AS_LOWEST;
    if (counts_positions(keys) && !is_merged(keys) && queries->kind != SPAN_WHOLE &&
        (node->attr.attention.is_causal || hides_later_positions(asker->model, mask, last - 1, last, hiding)))
        seen = keys_for(queries, keys->count);
    for (int i = 0; i < ATTENTION_INPUT_COUNT; i++) {
        Spans spans = request->spans;
        if (i != ATTENTION_QUERY)
            spans.along[i == ATTENTION_KEY || i == ATTENTION_VALUE ? last - 1 : last] = seen;
        ask_operand(asker, request, i, spans);
    }
}

// Whether the node takes its positions in order along this axis, from a carry that a step can keep for the next.
static bool carries_along(const Node *node, int axis) {
    return (node->op == OP_CUMSUM && axis == node->attr.axis) || (node->op == OP_SCAN_STACK && axis == 0);
}

static void ask_carried(Asker *asker, Request *request, int axis) {
    const Node *node = request->node;
    const Span *span = &request->spans.along[axis];
    if (node->op == OP_SCAN_STACK && node->attr.body->reverse)
        refuse_looking_ahead(asker, node);
    if (span->ahead)
        refuse_looking_ahead(asker, request->reaches_ahead);
    if (spanned_axes(&request->spans) != BIT(axis) || is_merged(&span->positions))
        refuse_op(asker, node);
    for (int i = 0; i < node->operand_count; i++) {
        bool steps = node->op == OP_CUMSUM || node->attr.body->parameters.items[i].role == SCAN_STEPPED;
        ask_operand(asker, request, i, steps ? request->spans : (Spans){0});
    }
}

// ---- Leaves ----

static void check_leaf(Asker *asker, const Request *request) {
    const Node *node = request->node;
    const Span *span = &request->spans.along[node->op == OP_INPUT ? 1 : 0];
    if (node->op == OP_INPUT && node->attr.index == asker->model->generation.tokens) {
        if (span->ahead)
            refuse_looking_ahead(asker, request->reaches_ahead);
        else if (spanned_axes(&request->spans) != BIT(1))
            refuse_op(asker, node);
    } else if (node->op == OP_INPUT && !is_length_of_tokens(asker->model, node)) {
        refuse(asker, node, "input has a value for each position, which nothing gives for a token that is generated");
    } else if (node->op == OP_SIZE) {
        refuse(asker, node, "uses the length of the whole text, so a position's logits change as the text grows");
    } else if (node->op == OP_IOTA && is_merged(&span->positions)) {
        refuse_op(asker, node);
    }
}

// ---- The means ----

static bool moves_along(const Node *node, AxisSet axes) {
    bool moves = node->op == OP_SLICE || node->op == OP_WINDOW || node->op == OP_PAD || node->op == OP_CONCAT;
    return moves && HAS_BIT(axes, node->attr.axis);
}

static void ask_operands(Asker *asker, Request *request) {
    const Node *node = request->node;
    AxisSet spanned = spanned_axes(&request->spans);
    request->means = GET_COMPUTED;
    request->operands = NEW_ARRAY(asker->arena, Request *, node->operand_count);
    FOR_BITS (axis, spanned) {
        if (carries_along(node, axis)) {
            ask_carried(asker, request, axis);
            return;
        }
    }
    if (node->op == OP_RANDOM || node_is_scan(node))
        (spanned ? refuse_op : refuse_looking_ahead)(asker, node);
    else if (op_class(node->op) == CLASS_LEAF && asker->facts[node->id].changes)
        check_leaf(asker, request);
    else if (moves_along(node, spanned))
        ask_moved(asker, request);
    else if (node->op == OP_RESHAPE || node->op == OP_PERMUTE)
        ask_view(asker, request);
    else if (node->op == OP_LOOKUP)
        ask_lookup(asker, request);
    else if (node->op == OP_CONV)
        ask_convolution(asker, request);
    else if (node->op == OP_ATTENTION)
        ask_attention(asker, request);
    else if (node->op == OP_BROADCAST || op_class(node->op) == CLASS_ELEMENTWISE)
        ask_all_operands(asker, request, request->spans);
    else
        ask_alike(asker, request);
}

static void take_from(Asker *asker, Request *request, Means means, Spans source) {
    request->means = means;
    request->source = request_of(asker, request->node, &source, request->reaches_ahead);
}

static void choose_for_constant(Asker *asker, Request *request) {
    const Node *node = request->node;
    bool is_in_memory = op_class(node->op) == CLASS_LEAF;
    if (spanned_axes(&request->spans))
        take_from(asker, request, GET_CUT, (Spans){0});
    else if (op_class(node->op) != CLASS_VIEW && !is_in_memory)
        request->means = GET_KEPT;
    else
        ask_operands(asker, request);
}

// Whether the step computes the node's new positions, whatever this request does.
static bool computes_new(const Asker *asker, const Node *node, int axis) {
    FOR_EACH (other, asker->requests[node->id]) {
        const Span *span = &(*other)->spans.along[axis];
        if (spanned_axes(&(*other)->spans) == BIT(axis) && span->kind != SPAN_LAST && !span->ahead)
            return true;
    }
    return carries_along(node, axis) || node->op == OP_INPUT;
}

static void choose_means(Asker *asker, Request *request) {
    const Node *node = request->node;
    const PositionFacts *facts = &asker->facts[node->id];
    if (!facts->changes) {
        choose_for_constant(asker, request);
        return;
    }
    AxisSet spanned = spanned_axes(&request->spans);
    int axis = spanned ? axes_first(spanned) : 0;
    Spans newest = request->spans;
    Span *span = &newest.along[axis];
    SpanKind kind = span->kind;
    span->kind = SPAN_NEW;
    bool may_remember =
        facts->has_memory && spanned == BIT(axis) && op_class(node->op) != CLASS_VIEW && !moves_along(node, spanned);
    if (may_remember && kind == SPAN_SEEN && span->ahead && node->op == OP_CONTRACT && !asker->has_warned) {
        asker->has_warned = true;
        report(SEVERITY_WARNING, node->origin.at,
               "`generate` computes this again for all positions at each step, since others come before the tokens'");
    }
    if (may_remember && !span->ahead && kind == SPAN_SEEN)
        take_from(asker, request, GET_CACHED, newest);
    else if (may_remember && !span->ahead && kind == SPAN_LAST && computes_new(asker, node, axis))
        take_from(asker, request, GET_CUT, newest);
    else
        ask_operands(asker, request);
}

// Generation takes each row to be of the greatest length, which can only be right where lengths make masks.
static void check_uses_of_lengths(Asker *asker, const Graph *graph) {
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        bool compares = node->op == OP_LT || node->op == OP_LE;
        for (int i = 0; i < node->operand_count && !compares && op_class(node->op) != CLASS_VIEW; i++)
            if (is_length_of_tokens(asker->model, view_base(node->operands[i])))
                refuse(asker, node,
                       "uses the length of the whole text, so a position's logits change as the text grows");
    }
}

Requests *find_requests(Arena *arena, const Model *model, const Graph *graph, const PositionFacts *facts) {
    Asker asker = {arena, model, facts, .requests = NEW_ARRAY(arena, Requests, graph->nodes.count)};
    const Node *logits = graph->results.items[0].node;
    Spans last = {.along[1] = {SPAN_LAST, .positions = {dim_of(1), logits->shape.dims[1], dim_of(1)}}};
    request_of(&asker, logits, &last, NULL);
    for (int id = logits->id; id >= 0 && !asker.has_failed; id--)
        for (int i = 0; i < asker.requests[id].count; i++)
            choose_means(&asker, asker.requests[id].items[i]);
    check_uses_of_lengths(&asker, graph);
    return asker.has_failed ? NULL : asker.requests;
}
