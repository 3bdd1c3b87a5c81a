// Turns convolutions into contractions. No patch matrix is built: the windows are a view, which the contraction's
// kernel reads in place.
//
//   y = conv(x, w)   =>   y[n, h, w, o] = sum over (kh, kw, c) of padded(x)[n, h + kh, w + kw, c] * w[kh, kw, c, o]
//
// The weight's gradient sums the same windows over (n, h, w), and the input's gradient is another convolution.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/rewrite.h"
#include "passes/decompose/passes.h"

enum {
    WIDEST_EXACT_BORDER = 64,
    MOST_WRITTEN_TAPS = 49, // of a depthwise convolution, for each to have its own instructions
    MOST_PHASES = 9,        // that each get a kernel
    FEWEST_PHASE_CHANNELS = 16,
};

static const int8_t CHANNELS_FIRST[MAX_RANK] = {0, 3, 1, 2};

static Node *zero_border(Graph *graph, const Node *x, int axis, int64_t width) {
    return graph_copy(graph, graph_constant(graph, x->type, shape_with(x->shape, axis, dim_of(width)), 0),
                      CHANNELS_LAST);
}

static Node *with_borders(Graph *graph, Node *x, int axis, int64_t before, int64_t after) {
    Node *parts[3];
    int count = 0;
    if (before)
        parts[count++] = zero_border(graph, x, axis, before);
    parts[count++] = x;
    if (after)
        parts[count++] = zero_border(graph, x, axis, after);
    return graph_concat(graph, parts, count, axis);
}

// Places `start` to `start + length` along an axis of x, with zeros outside x.
static Node *padded_span(Graph *graph, Node *x, int axis, int64_t start, int64_t length) {
    int64_t first = MAX(start, 0), end = MIN(start + length, dim_constant(x->shape.dims[axis]));
    if (first >= end)
        return zero_border(graph, x, axis, length);
    x = graph_slice(graph, x, axis, dim_of(first), 1, dim_of(end - first));
    return with_borders(graph, x, axis, first - start, start + length - end);
}

// At least `needed` places from `start` on, and fewer than `stride` more if the size is static. If any lie outside x,
// the result is channels-last, and x is computed straight into it.
static Node *padded_axis(Graph *graph, Node *x, int axis, int64_t start, Dim needed, int64_t stride) {
    Dim size = x->shape.dims[axis];
    if (dim_is_static(size) && dim_is_static(needed)) {
        int64_t least = dim_constant(needed), to_the_end = dim_constant(size) - start;
        return padded_span(graph, x, axis, start, MAX(least, MIN(to_the_end, least + stride - 1)));
    }
    int64_t after = 0; // a border that is wide enough at every size
    while (!dim_at_most(dim_plus(needed, start), dim_plus(size, after)))
        after = after < WIDEST_EXACT_BORDER ? after + 1 : 2 * after;
    x = with_borders(graph, x, axis, MAX(-start, 0), after);
    return start > 0 ? graph_slice(graph, x, axis, dim_of(start), 1, dim_plus(x->shape.dims[axis], -start)) : x;
}

// A contraction whose result lies in memory in the order of its axes, whatever its readers would like.
static Node *contract_in_order(Graph *graph, Node *a, Node *b, AxisSet axes, const Method *method) {
    Node *product = graph_contract(graph, a, b, axes);
    if (product->op != OP_CONTRACT)
        return product;
    Node proposed = *product;
    proposed.attr.keeps_order = true;
    proposed.attr.method = method;
    return graph_add(graph, &proposed);
}

typedef struct {
    const Compilation *compilation;
    bool predicts; // the graph gives the program's outputs
} Lowering;

static const Method *choose_method(const Lowering *lowering, const Graph *graph, Convolution convolution) {
    const Target *target = target_at(lowering->compilation->target, graph->origin.place);
    convolution.predicts = lowering->predicts;
    return target->convolution_method ? target->convolution_method(lowering->compilation, &convolution) : NULL;
}

// x [n, groups * c, h, w] as [n, out h, out w, kh, kw, c, groups, 1].
static Node *patches(Graph *graph, Node *x, const Shape *weight, ConvGeometry geometry, const Dim out[2],
                     bool needs_channels_last) {
    Node *windows = x;
    for (int i = 1; i >= 0; i--) {
        int64_t span = (dim_constant(weight->dims[2 + i]) - 1) * geometry.dilation[i] + 1;
        Dim needed = dim_plus(dim_times(out[i], geometry.stride[i]), span - geometry.stride[i]);
        windows = padded_axis(graph, windows, 2 + i, -geometry.padding[i], needed, geometry.stride[i]);
    }
    if (needs_channels_last && (windows == x || windows->op != OP_CONCAT))
        windows = graph_copy(graph, windows, CHANNELS_LAST);
    for (int i = 0; i < 2; i++) {
        windows = graph_window(graph, windows, 2 + i, dim_constant(weight->dims[2 + i]), geometry.stride[i],
                               geometry.dilation[i]);
        windows = graph_slice(graph, windows, 2 + i, dim_of(0), 1, out[i]);
    }
    const Dim *w = weight->dims;
    Shape grouped = SHAPE(x->shape.dims[0], dim_of(geometry.groups), w[1], out[0], out[1], w[2], w[3], dim_of(1));
    return graph_permute(graph, graph_reshape(graph, windows, grouped), (int8_t[MAX_RANK]){0, 3, 4, 5, 6, 2, 1, 7});
}

// ---- Depthwise convolutions. A loop over so few taps would take longer than their arithmetic. ----

static bool is_depthwise(const Lowering *lowering, const Shape *weight, ConvGeometry geometry) {
    const Dim *w = weight->dims;
    return lowering->compilation->options.optimize && geometry.groups > 1 && dim_is(w[0], geometry.groups) &&
           dim_is(w[1], 1) && dim_constant(dim_mul(w[2], w[3])) <= MOST_WRITTEN_TAPS;
}

static int tap_count(const Node *windows) {
    return (int)dim_constant(shape_extent(&windows->shape, BIT(CONV_AXIS_KH) | BIT(CONV_AXIS_KW)));
}

static Node *at_tap(Graph *graph, Node *x, int tap) {
    int64_t width = dim_constant(x->shape.dims[CONV_AXIS_KW]);
    x = graph_slice(graph, x, CONV_AXIS_KH, dim_of(tap / width), 1, dim_of(1));
    return graph_cast(graph, graph_slice(graph, x, CONV_AXIS_KW, dim_of(tap % width), 1, dim_of(1)), TYPE_F32);
}

static Node *sum_over_taps(Graph *graph, Node *windows, Node *taps) {
    Node *sums = NULL;
    for (int tap = 0; tap < tap_count(windows); tap++) {
        Node *term = graph_binary(graph, OP_MUL, at_tap(graph, windows, tap), at_tap(graph, taps, tap));
        sums = sums ? graph_binary(graph, OP_ADD, sums, term) : term;
    }
    return graph_copy(graph, sums, NULL);
}

// The taps' sums over an image share a kernel, which then reads dy once.
static Node *sum_for_each_tap(Graph *graph, Node *windows, Node *dy) {
    Node *sums[MOST_WRITTEN_TAPS];
    for (int tap = 0; tap < tap_count(windows); tap++) {
        Node *terms = graph_binary(graph, OP_MUL, at_tap(graph, windows, tap), graph_cast(graph, dy, TYPE_F32));
        sums[tap] = graph_reduce(graph, OP_SUM, terms, BIT(CONV_AXIS_H) | BIT(CONV_AXIS_W));
    }
    return graph_reduce(graph, OP_SUM, graph_concat(graph, sums, tap_count(windows), CONV_AXIS_KW), BIT(CONV_AXIS_N));
}

// ---- The three convolutions ----

// Gives [n, out h, out w, o].
static Node *convolve(const Lowering *lowering, Graph *graph, Node *x, Node *weight, ConvGeometry geometry,
                      const Dim out[2]) {
    const Dim *w = weight->shape.dims, one = dim_of(1), groups = dim_of(geometry.groups);
    Node *taps = graph_copy(graph, graph_permute(graph, weight, (int8_t[MAX_RANK]){2, 3, 1, 0}), NULL);
    taps = graph_reshape(graph, taps, SHAPE(one, one, one, w[2], w[3], w[1], groups, dim_div(w[0], groups)));
    const Method *method = choose_method(
        lowering, graph, (Convolution){geometry, &weight->shape, x->shape.dims[0], out, .for_weight = false});
    Node *windows = patches(graph, x, &weight->shape, geometry, out, method != NULL);
    AxisSet depth = BIT(CONV_AXIS_KH) | BIT(CONV_AXIS_KW) | BIT(CONV_AXIS_C);
    Node *sums = is_depthwise(lowering, &weight->shape, geometry)
                     ? sum_over_taps(graph, windows, taps)
                     : contract_in_order(graph, windows, taps, depth, method);
    return graph_reshape(graph, sums, SHAPE(x->shape.dims[0], out[0], out[1], w[0]));
}

static Node *weight_gradient(const Lowering *lowering, Graph *graph, Node *x, Node *dy, ConvGeometry geometry,
                             const Shape *weight) {
    const Dim *w = weight->dims, *y = dy->shape.dims, one = dim_of(1), groups = dim_of(geometry.groups);
    const Method *method =
        choose_method(lowering, graph, (Convolution){geometry, weight, y[0], &y[2], .for_weight = true});
    Node *windows = patches(graph, x, weight, geometry, &y[2], method != NULL);
    if (method && op_class(view_base(dy)->op) == CLASS_LEAF) // only a temporary may be read past its end
        dy = graph_copy(graph, dy, CHANNELS_LAST);
    dy = graph_reshape(graph, graph_permute(graph, dy, CHANNELS_LAST),
                       SHAPE(y[0], y[2], y[3], one, one, one, groups, dim_div(w[0], groups)));
    AxisSet positions = BIT(CONV_AXIS_N) | BIT(CONV_AXIS_H) | BIT(CONV_AXIS_W);
    bool is_matrix = dim_is(dim_mul(w[2], w[3]), 1); // then either order is as fast, and the update can choose
    Node *sums;
    if (is_depthwise(lowering, weight, geometry))
        sums = sum_for_each_tap(graph, windows, dy);
    else if (is_matrix)
        sums = graph_contract(graph, windows, dy, positions);
    else
        sums = contract_in_order(graph, windows, dy, positions, method);
    Node *dw =
        graph_permute(graph, graph_reshape(graph, sums, SHAPE(w[2], w[3], w[1], w[0])), (int8_t[MAX_RANK]){3, 2, 0, 1});
    if (is_matrix || !target_at(lowering->compilation->target, graph->origin.place)->transposes_alone)
        return dw;
    Node transposed = *graph_copy(graph, dw, NULL);
    transposed.attr.alone = true;
    return graph_add(graph, &transposed);
}

// With stride s, the rows s * j + p of the padded input get their gradient from the taps p, p + s, ... alone. So each
// phase p is a convolution of dy with stride 1.
typedef struct {
    const Lowering *lowering;
    Graph *graph;
    Node *dy;
    Node *weight;            // [groups, phases, phases, c, o, taps, taps], flipped, and with zeros before the taps
    const Shape *unpadded;   // the weight's first shape
    ConvGeometry transposed; // of the phases' convolutions
    Dim out[2];
} Phases;

enum { PHASE_AXIS = 1, PHASE_TAP_AXIS = 5 }; // the first of two

static Node *convolve_phases(const Phases *phases, Node *dy, Node *weight, ConvGeometry geometry) {
    Graph *graph = phases->graph;
    const Dim *w = weight->shape.dims;
    Node *flat = graph_reshape(graph, weight, SHAPE(shape_extent(&weight->shape, axes_before(4)), w[4], w[5], w[6]));
    Node *dx = convolve(phases->lowering, graph, dy, flat, geometry, phases->out);
    dx = graph_reshape(graph, dx, SHAPE(dy->shape.dims[0], phases->out[0], phases->out[1], w[0], w[1], w[2], w[3]));
    return graph_permute(graph, dx, (int8_t[MAX_RANK]){0, 1, 4, 2, 5, 3, 6});
}

// Each phase along this axis and the next takes only its own taps. `dy` has its borders.
static Node *convolve_phases_apart(const Phases *phases, Node *dy, Node *weight, int axis) {
    Graph *graph = phases->graph;
    ConvGeometry geometry = phases->transposed;
    geometry.padding[0] = geometry.padding[1] = 0;
    if (axis == 2)
        return convolve_phases(phases, dy, weight, geometry);
    const Dim *w = weight->shape.dims, one = dim_of(1);
    int64_t count = dim_constant(w[PHASE_AXIS + axis]), most = dim_constant(w[PHASE_TAP_AXIS + axis]);
    Node *parts[MOST_PHASES];
    for (int phase = 0; phase < count; phase++) {
        int64_t taps = (dim_constant(phases->unpadded->dims[2 + axis]) - phase + count - 1) / count;
        if (taps == 0) { // the first phase has some
            parts[phase] = graph_copy(graph, graph_constant_like(graph, parts[0], 0), NULL);
            continue;
        }
        Node *own = graph_slice(graph, weight, PHASE_AXIS + axis, dim_of(phase), 1, one);
        own = graph_slice(graph, own, PHASE_TAP_AXIS + axis, dim_of(most - taps), 1, dim_of(taps));
        int64_t start = (most - taps) * geometry.dilation[axis];
        Node *seen = graph_slice(graph, dy, 2 + axis, dim_of(start), 1, dim_plus(dy->shape.dims[2 + axis], -start));
        parts[phase] = convolve_phases_apart(phases, seen, own, axis + 1);
    }
    return graph_concat(graph, parts, (int)count, 2 + 2 * axis);
}

// Gives [n, out h, phases, out w, phases, groups, c]. As further output channels the phases share one contraction, but
// then all take as many taps as the first: 16 for 9 with a stride of 2, or 4 for 1.
static Node *convolve_all_phases(const Phases *phases) {
    const Dim *w = phases->weight->shape.dims, *unpadded = phases->unpadded->dims;
    const PassOptions *options = &phases->lowering->compilation->options;
    int64_t count = dim_constant(dim_mul(w[PHASE_AXIS], w[PHASE_AXIS + 1]));
    bool has_zero_taps = !dim_divides(w[PHASE_AXIS], unpadded[2]) || !dim_divides(w[PHASE_AXIS + 1], unpadded[3]);
    bool is_wide = dim_constant(unpadded[1]) >= FEWEST_PHASE_CHANNELS || options->force_fast_paths;
    bool goes_apart =
        (has_zero_taps && is_wide) || is_depthwise(phases->lowering, phases->unpadded, phases->transposed);
    if (!options->optimize || !goes_apart || count == 1 || count > MOST_PHASES)
        return convolve_phases(phases, phases->dy, phases->weight, phases->transposed);
    Node *dy = phases->dy;
    for (int i = 1; i >= 0; i--) {
        int64_t reach = (dim_constant(w[PHASE_TAP_AXIS + i]) - 1) * phases->transposed.dilation[i];
        dy = padded_axis(phases->graph, dy, 2 + i, -phases->transposed.padding[i], dim_plus(phases->out[i], reach), 1);
    }
    return convolve_phases_apart(phases, dy, phases->weight, 0);
}

static Node *input_gradient(const Lowering *lowering, Graph *graph, Node *dy, Node *weight, ConvGeometry geometry,
                            const Shape *x) {
    Phases phases = {lowering, graph, .unpadded = &weight->shape, .transposed = geometry};
    Dim taps[2], counts[2];
    int64_t skipped[2];
    for (int i = 0; i < 2; i++) {
        int64_t stride = geometry.stride[i];
        if (stride > 1 && geometry.dilation[i] > 1) { // the phases would be irregular: spread dy out instead
            dy = graph_pad(graph, dy, 2 + i, dim_of(0), stride,
                           dim_plus(dim_times(dy->shape.dims[2 + i], stride), 1 - stride), 0);
            stride = 1;
        }
        taps[i] = dim_of(CEIL_DIV(dim_constant(weight->shape.dims[2 + i]), stride));
        counts[i] = dim_of(stride);
        skipped[i] = geometry.padding[i] % stride;
        phases.out[i] = dim_ceil_div(dim_plus(x->dims[2 + i], skipped[i]), stride);
        weight = graph_pad(graph, weight, 2 + i, dim_of(0), 1, dim_mul(taps[i], counts[i]), 0);
        phases.transposed.stride[i] = 1;
        phases.transposed.padding[i] =
            (int32_t)((dim_constant(taps[i]) - 1) * geometry.dilation[i] - geometry.padding[i] / stride);
    }
    Dim groups = dim_of(geometry.groups), o = dim_div(weight->shape.dims[0], groups), c = weight->shape.dims[1];
    weight = graph_reshape(graph, weight, SHAPE(groups, o, c, taps[0], counts[0], taps[1], counts[1]));
    phases.weight =
        graph_permute(graph, graph_flip(graph, weight, BIT(3) | BIT(5)), (int8_t[MAX_RANK]){0, 4, 6, 2, 1, 3, 5});
    phases.dy = dy;

    Dim height = dim_mul(phases.out[0], counts[0]), width = dim_mul(phases.out[1], counts[1]);
    Node *dx = graph_reshape(graph, convolve_all_phases(&phases), SHAPE(x->dims[0], height, width, x->dims[1]));
    for (int i = 0; i < 2; i++)
        dx = graph_slice(graph, dx, 1 + i, dim_of(skipped[i]), 1, x->dims[2 + i]);
    return graph_permute(graph, dx, CHANNELS_FIRST);
}

// The cast goes below the views, where the contraction's kernel can do it.
static Node *cast_sums(Graph *graph, Node *sums, Type type) {
    if (sums->type == type || (op_class(sums->op) != CLASS_VIEW && sums->op != OP_COPY))
        return graph_cast(graph, sums, type);
    Node view = *sums;
    view.type = type;
    return graph_clone(graph, &view, (Node *[]){cast_sums(graph, sums->operands[0], type)});
}

// The f32 sums of a convolution. NULL for any other node.
static Node *sums_of(const Lowering *lowering, Graph *into, const Node *old, Node *const *operands) {
    switch (old->op) {
    case OP_CONV:
        return graph_permute(into,
                             convolve(lowering, into, operands[0], operands[1], old->attr.conv, &old->shape.dims[2]),
                             CHANNELS_FIRST);
    case OP_CONV_INPUT: return input_gradient(lowering, into, operands[0], operands[1], old->attr.conv, &old->shape);
    case OP_CONV_WEIGHT: return weight_gradient(lowering, into, operands[0], operands[1], old->attr.conv, &old->shape);
    default: return NULL;
    }
}

static Node *lower_convolution(Graph *into, const Node *old, Node *const *operands, void *context) {
    const Lowering *lowering = context;
    if (op_is_call(old->op) && target_of(lowering->compilation->target, old)->claims(old))
        return NULL;
    Node *sums = sums_of(lowering, into, old, operands);
    return sums ? cast_sums(into, sums, old->type) : NULL;
}

Graph *pass_lower_convolutions(const Compilation *compilation, const Graph *graph) {
    Lowering lowering = {compilation, .predicts = false};
    FOR_EACH (result, graph->results)
        lowering.predicts |= result->role == RESULT_OUTPUT;
    FOR_EACH (node, graph->nodes)
        if (op_class((*node)->op) == CLASS_COMPOSITE) // only these are left, and those that the target claims
            return graph_rewrite(graph, lower_convolution, &lowering);
    return (Graph *)graph;
}
