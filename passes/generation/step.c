#include "passes/generation/step.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "ir/scan.h"

#include <math.h>

typedef struct {
    Model *model;
    Graph *graph;
    Graph start; // the old graph, with a result for each value that is kept
    Dim seen, new, past;
    Node **leaders; // see scan_find_leaders
    Node **loops;   // by the id of a leader: a result of the loop that takes its place
} Stepper;

// ---- Spans ----

static Dim span_start(const Stepper *stepper, const Span *span) {
    if (span->kind == SPAN_LAST)
        return dim_plus(dim_plus(stepper->seen, -1), span->skipped);
    return dim_plus(span->kind == SPAN_NEW ? stepper->past : dim_of(0), span->skipped);
}

static Dim span_length(const Stepper *stepper, const Span *span) {
    int64_t extra = span->ahead - span->skipped;
    if (span->kind == SPAN_LAST)
        return dim_of(1 + extra);
    return dim_plus(span->kind == SPAN_NEW ? stepper->new : stepper->seen, extra);
}

static Shape requested_shape(const Stepper *stepper, const Request *request) {
    Shape shape = request->node->shape;
    FOR_BITS (axis, spanned_axes(&request->spans)) {
        const Span *span = &request->spans.along[axis];
        shape.dims[axis] = dim_mul(dim_mul(span->positions.outer, span_length(stepper, span)), span->positions.inner);
    }
    return shape;
}

// x as [before, positions, after], so that the positions have an axis to themselves.
static Node *set_positions_apart(Graph *graph, Node *x, int axis, const PositionAxis *positions) {
    Dim count = dim_div(x->shape.dims[axis], dim_mul(positions->outer, positions->inner));
    return graph_reshape(graph, x,
                         SHAPE(dim_mul(shape_extent(&x->shape, axes_before(axis)), positions->outer), count,
                               dim_mul(positions->inner, shape_extent(&x->shape, shape_axes_after(&x->shape, axis)))));
}

// The span's positions of x, whose own begin at `first`.
static Node *cut_span(const Stepper *stepper, Node *x, int axis, Dim first, const Span *span) {
    Graph *graph = stepper->graph;
    Dim start = dim_sub(span_start(stepper, span), first), length = span_length(stepper, span);
    if (!is_merged(&span->positions))
        return graph_slice(graph, x, axis, start, 1, length);
    Node *part = graph_slice(graph, set_positions_apart(graph, x, axis, &span->positions), 1, start, 1, length);
    Dim merged = dim_mul(dim_mul(span->positions.outer, length), span->positions.inner);
    return graph_reshape(graph, part, shape_with(x->shape, axis, merged));
}

static Node *cut_from_source(const Stepper *stepper, const Request *request, Node *x) {
    FOR_BITS (axis, spanned_axes(&request->spans)) {
        const Span *span = &request->spans.along[axis], *given = &request->source->spans.along[axis];
        // What a shift will drop may be asked for one position too soon.
        int64_t reach = stepper->model->generation.most_tokens + span->ahead;
        if (given->kind == SPAN_WHOLE && !is_merged(&span->positions) && dim_at(x->shape.dims[axis], 1) < reach)
            x = graph_pad(stepper->graph, x, axis, dim_of(0), 1, dim_of(reach), 0);
        x = cut_span(stepper, x, axis, span_start(stepper, given), span);
    }
    return x;
}

static Node *places_of(const Stepper *stepper, Type type, const Span *span) {
    Graph *graph = stepper->graph;
    return graph_binary(graph, OP_ADD, graph_iota(graph, type, span_length(stepper, span)),
                        graph_size(graph, type, span_start(stepper, span)));
}

// ---- States ----

static Node *add_state(const Stepper *stepper, const char *purpose, const Node *of, Type type, Shape shape) {
    Model *model = stepper->model;
    const char *name = arena_format(model->arena, "%s %s", purpose, of->name ? of->name : op_name(of->op));
    State state = {{name, type, shape, of->origin.at}, DLC_STATE_ACCUMULATOR, .owner = -1, .place = of->origin.place};
    vec_push(model->arena, &model->states, state);
    Node *leaf = graph_leaf(stepper->graph, OP_STATE, type, shape, model->states.count - 1);
    leaf->name = name;
    return leaf;
}

static Node *keep(Stepper *stepper, const Node *node) {
    Node *state = add_state(stepper, "kept", node, node->type, node->shape);
    graph_add_result(&stepper->start, RESULT_STATE, state->attr.index, (Node *)node);
    return state;
}

// Positions are a cache's outermost axis, so a short text touches only the start of its memory.
static Node *cache(const Stepper *stepper, const Request *request, Node *newest) {
    Graph *graph = stepper->graph;
    int axis = axes_first(spanned_axes(&request->spans));
    const PositionAxis *positions = &request->spans.along[axis].positions;
    if (is_merged(positions)) {
        newest = set_positions_apart(graph, newest, axis, positions);
        axis = 1;
    }
    newest = graph_move_axis(graph, newest, axis, 0);
    Shape shape = shape_with(newest->shape, 0, dim_of(stepper->model->generation.most_tokens));
    Node *state = add_state(stepper, "cached", request->node, newest->type, shape);
    Node *all = graph_splice(graph, state, newest, stepper->past);
    all->name = state->name;
    graph_add_result(graph, RESULT_STATE, state->attr.index, all);
    Node *so_far = graph_move_axis(graph, graph_slice(graph, all, 0, dim_of(0), 1, stepper->seen), 0, axis);
    return graph_reshape(graph, so_far, requested_shape(stepper, request));
}

// What the state holds, but `first` at the step that has the first token.
static Node *resume(const Stepper *stepper, Node *state, Node *first) {
    Graph *graph = stepper->graph;
    Node *begins = graph_binary_number(graph, OP_EQ, graph_size(graph, TYPE_I32, stepper->past), 0);
    return graph_select(graph, begins, first, state);
}

static Node *continue_cumsum(const Stepper *stepper, const Node *node, Node *x) {
    Graph *graph = stepper->graph;
    int axis = node->attr.axis;
    Type wide = node->type == TYPE_F32 ? TYPE_F64 : node->type;
    Node *state = add_state(stepper, "total of", node, wide, shape_reduced(x->shape, BIT(axis)));
    Node *before = resume(stepper, state, graph_constant_like(graph, state, 0));
    Node *totals = graph_binary(graph, OP_ADD, graph_cast(graph, graph_cumsum(graph, x, axis), wide), before);
    Node *last = graph_slice(graph, totals, axis, dim_plus(stepper->new, -1), 1, dim_of(1));
    graph_add_result(graph, RESULT_STATE, state->attr.index, last);
    return graph_cast(graph, totals, node->type);
}

// The same body over the new positions, with each carry kept in a state.
static Node *continue_loop(const Stepper *stepper, const Node *node, Node **operands) {
    Graph *graph = stepper->graph;
    ScanBody *body = arena_copy(graph->arena, node->attr.body, sizeof(ScanBody));
    body->steps = stepper->new;
    Node result = *node, **states = NEW_ARRAY(graph->arena, Node *, node->operand_count);
    result.operands = operands;
    result.attr.body = body;
    result.attr.size = body->steps;
    result.shape.dims[0] = body->steps;
    for (int i = 0; i < node->operand_count; i++) {
        if (body->parameters.items[i].role != SCAN_CARRIED)
            continue;
        states[i] = add_state(stepper, "carry of", node, operands[i]->type, operands[i]->shape);
        operands[i] = resume(stepper, states[i], operands[i]);
    }
    for (int i = 0; i < node->operand_count; i++) {
        if (!states[i])
            continue;
        Node last = {.op = OP_SCAN_LAST,
                     .type = states[i]->type,
                     .shape = states[i]->shape,
                     .attr = result.attr,
                     .operands = operands,
                     .operand_count = node->operand_count};
        last.attr.inner = body->parameters.items[i].argument->id;
        graph_add_result(graph, RESULT_STATE, states[i]->attr.index, graph_add(graph, &last));
    }
    return graph_add(graph, &result);
}

// ---- Ops ----

static Node *padded_span(const Stepper *stepper, Node *x, int axis, int64_t places, double fill, const Span *span) {
    Node *padded = graph_pad(stepper->graph, x, axis, dim_of(places), 1, dim_plus(x->shape.dims[axis], places), fill);
    return cut_span(stepper, padded, axis, dim_of(0), span);
}

static Node *step_convolution(const Stepper *stepper, const Request *request, Node *x, Node *weight) {
    ConvGeometry geometry = request->node->attr.conv;
    FOR_BITS (axis, spanned_axes(&request->spans) & ~BIT(0)) {
        Span read = request->spans.along[axis];
        read.ahead += (dim_constant(weight->shape.dims[axis]) - 1) * geometry.dilation[axis - 2];
        if (geometry.padding[axis - 2])
            x = padded_span(stepper, x, axis, geometry.padding[axis - 2], 0, &read);
        geometry.padding[axis - 2] = 0;
    }
    return graph_conv(stepper->graph, x, weight, geometry);
}

// The op counts its queries from 0, and these come later, so causality becomes part of the mask.
static Node *step_attention(const Stepper *stepper, const Request *request, Node **inputs) {
    Graph *graph = stepper->graph;
    Attributes attr = request->node->attr;
    int rank = (int)request->node->shape.rank;
    const Span *queries = &request->spans.along[rank - 2];
    if (attr.attention.is_causal && queries->kind != SPAN_WHOLE) {
        Node *query = graph_reshape(graph, places_of(stepper, TYPE_I32, queries),
                                    SHAPE(span_length(stepper, queries), dim_of(1)));
        Node *key = graph_iota(graph, TYPE_I32, inputs[ATTENTION_KEY]->shape.dims[rank - 2]);
        Node *visible = graph_binary(graph, OP_LE, key, query), *mask = inputs[ATTENTION_MASK];
        inputs[ATTENTION_MASK] = mask->type == TYPE_BOOL
                                     ? graph_binary(graph, OP_AND, mask, visible)
                                     : graph_select(graph, visible, mask, graph_constant_like(graph, mask, -INFINITY));
        attr.attention.is_causal = false;
    }
    return graph_attention(graph, inputs, attr);
}

static Node *step_loop(Stepper *stepper, const Node *node, Node **operands) {
    Node **loop = &stepper->loops[stepper->leaders[node->id]->id];
    if (!*loop)
        *loop = continue_loop(stepper, node, operands);
    return scan_stack_beside(stepper->graph, *loop, scan_inner(node));
}

// For an op that moves or combines along an axis of positions. NULL for any other.
static Node *compute_along_positions(const Stepper *stepper, const Node *node, const Span *span, Node **operands,
                                     int count) {
    int axis = node->attr.axis;
    switch (node->op) {
    case OP_IOTA: return places_of(stepper, node->type, span);
    case OP_SLICE: return operands[0]; // which was asked for just these
    case OP_PAD:
        return padded_span(stepper, operands[0], axis, dim_constant(node->attr.start), node->attr.number, span);
    case OP_CONCAT:
        return cut_span(stepper, graph_concat(stepper->graph, operands, count, axis), axis, dim_of(0), span);
    case OP_CUMSUM: return continue_cumsum(stepper, node, operands[0]);
    default: return NULL; // requests.c has refused those that it does not know
    }
}

static Node *compute(Stepper *stepper, const Request *request) {
    Graph *graph = stepper->graph;
    const Node *node = request->node;
    Node **operands = NEW_ARRAY(graph->arena, Node *, node->operand_count);
    int given = 0;
    for (; given < node->operand_count && request->operands[given]; given++)
        operands[given] = request->operands[given]->value;
    Node resized = *node;
    resized.shape = requested_shape(stepper, request);
    if (is_length_of_tokens(stepper->model, node))
        return graph_constant(graph, node->type, node->shape, (double)stepper->model->generation.most_tokens);

    const Span *span = &request->spans.along[node->attr.axis];
    Node *moved = span->kind == SPAN_WHOLE ? NULL : compute_along_positions(stepper, node, span, operands, given);
    if (moved)
        return moved;
    switch (node->op) {
    case OP_SCAN_STACK: return step_loop(stepper, node, operands);
    case OP_CONV: return step_convolution(stepper, request, operands[0], operands[1]);
    case OP_ATTENTION: return step_attention(stepper, request, operands);
    case OP_RESHAPE: return graph_reshape(graph, operands[0], resized.shape);
    case OP_BROADCAST: return graph_broadcast(graph, operands[0], resized.shape);
    default: return graph_clone(graph, &resized, operands);
    }
}

static Node *fulfil(Stepper *stepper, Request *request) {
    if (request->value)
        return request->value;
    Node *source = request->source ? fulfil(stepper, request->source) : NULL;
    stepper->graph->origin = request->node->origin;
    switch (request->means) {
    case GET_COMPUTED: request->value = compute(stepper, request); break;
    case GET_CUT: request->value = cut_from_source(stepper, request, source); break;
    case GET_CACHED: request->value = cache(stepper, request, source); break;
    case GET_KEPT: request->value = keep(stepper, request->node); break;
    }
    return node_inherit_name(request->value, request->node);
}

GenerationGraphs build_generation(Model *model, const Graph *graph, const Requests *requests) {
    const Generation *generation = &model->generation;
    Stepper stepper = {model,
                       graph_successor(graph),
                       .start = {.arena = graph->arena, .nodes = graph->nodes},
                       .seen = generation->seen,
                       .new = generation->new,
                       .past = dim_sub(generation->seen, generation->new),
                       .leaders = scan_find_leaders(graph->arena, graph),
                       .loops = NEW_ARRAY(graph->arena, Node *, graph->nodes.count)};
    for (int id = 0; id < graph->nodes.count; id++)
        FOR_EACH (request, requests[id])
            fulfil(&stepper, *request);
    Node *logits = requests[graph->results.items[0].node->id].items[0]->value;
    graph_add_result(stepper.graph, RESULT_LOGITS, 0,
                     graph_reshape(stepper.graph, logits, shape_remove(logits->shape, BIT(1))));
    graph_prune(stepper.graph);
    return (GenerationGraphs){stepper.start.results.count ? graph_rewrite(&stepper.start, NULL, NULL) : NULL,
                              stepper.graph};
}
