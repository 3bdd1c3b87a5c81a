// Indexing and slicing, of lists and of tensors.
#include "frontend/evaluator/subscript.h"

#include "frontend/evaluator/metric.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/tensor.h"

#include <inttypes.h>

typedef struct {
    Value start, stop; // none, or a Dim
    int64_t stride;
} Bounds;

typedef struct {
    int64_t start, count;
} Range;

static Value read_bound(Evaluator *ev, Scope *scope, const Syntax *bound) {
    Value value = bound ? eval_expression(ev, scope, bound) : value_none();
    return value.kind == VALUE_NONE ? value : value_dim(expect_dim(ev, (Argument){value, "a slice's bound"}));
}

static Bounds read_bounds(Evaluator *ev, Scope *scope, const Syntax *slice) {
    Bounds bounds = {.start = read_bound(ev, scope, slice->children.items[0]), .stride = 1};
    bounds.stop = read_bound(ev, scope, slice->children.items[1]);
    Value stride = read_bound(ev, scope, slice->children.items[2]);
    if (stride.kind != VALUE_NONE)
        bounds.stride = expect_int(ev, (Argument){stride, "a slice's stride"});
    if (!bounds.stride)
        eval_fail(ev, "a slice's stride cannot be 0");
    return bounds;
}

// A bound counted from the start, and kept within `least` and `least + length`.
static int64_t clamp_bound(Evaluator *ev, Value bound, int64_t length, int64_t least, int64_t missing) {
    if (bound.kind == VALUE_NONE)
        return missing;
    int64_t position = expect_int(ev, (Argument){bound, "a bound along a constant size"});
    return MAX(least, MIN(position < 0 ? position + length : position, least + length));
}

// Python's rule.
static Range constant_range(Evaluator *ev, Bounds bounds, int64_t length) {
    bool forward = bounds.stride > 0;
    int64_t start = clamp_bound(ev, bounds.start, length, forward ? 0 : -1, forward ? 0 : length - 1);
    int64_t stop = clamp_bound(ev, bounds.stop, length, forward ? 0 : -1, forward ? length : -1);
    int64_t distance = forward ? stop - start : start - stop, stride = forward ? bounds.stride : -bounds.stride;
    return (Range){start, distance > 0 ? CEIL_DIV(distance, stride) : 0};
}

static const Syntax *only_subscript(Evaluator *ev, const Syntax *index) {
    if (index->children.count != 2)
        eval_fail(ev, "a list takes one subscript");
    return index->children.items[1];
}

int subscript_list_position(Evaluator *ev, Scope *scope, const List *list, const Syntax *index) {
    Argument given = {eval_expression(ev, scope, only_subscript(ev, index)), "a list's index"};
    int64_t position = given.value.kind == VALUE_BOOL ? given.value.integer : expect_int(ev, given);
    if (position < -list->count || position >= list->count)
        eval_fail(ev, "index %" PRId64 " is out of range for a list of %d", position, list->count);
    return (int)(position < 0 ? position + list->count : position);
}

static Value index_list(Evaluator *ev, Scope *scope, const List *list, const Syntax *index) {
    const Syntax *subscript = only_subscript(ev, index);
    if (subscript->kind != SYNTAX_SLICE)
        return list->items[subscript_list_position(ev, scope, list, index)];
    Bounds bounds = read_bounds(ev, scope, subscript);
    Range range = constant_range(ev, bounds, list->count);
    Value *items = value_items(ev, range.count);
    for (int i = 0; i < range.count; i++)
        items[i] = list->items[range.start + i * bounds.stride];
    return value_list(ev, items, (int)range.count);
}

static _Noreturn void refuse_cut(Evaluator *ev, const Node *x, int axis) {
    eval_fail(ev, "axis %d of %s can be cut only at multiples of `batch`, which is not known until run time", axis,
              tensor_text(ev, x));
}

// A bound counted from the start. It is clamped to the axis where that can be settled now; otherwise the executable
// checks that it lies inside.
static Dim run_time_bound(Evaluator *ev, const Node *x, int axis, Value bound, Dim missing) {
    Dim size = x->shape.dims[axis], position = bound.kind == VALUE_NONE ? missing : value_to_dim(bound);
    if (!dim_can_add(position, size)) {
        if (dim_multiple(position) < 0 || !dim_at_most(position, size))
            refuse_cut(ev, x, axis);
        return position;
    }
    if (dim_multiple(position) < 0)
        position = dim_add(size, position);
    if (dim_at_most(position, dim_of(0)))
        return dim_of(0);
    if (dim_at_most(size, position))
        return size;
    if (dim_is_static(size) && !dim_at_most(position, size))
        eval_fail(ev, "axis %d of %s is too short for %s, which may be as much as %" PRId64, axis, tensor_text(ev, x),
                  dim_text(ev->arena, position), dim_at(position, 1));
    return position;
}

static bool is_ragged_bound(Value bound) {
    return bound.kind == VALUE_SIZE && !dim_has_rows(bound.size);
}

// Where a slice starts and how many elements it takes, if the axis or a bound is known only at run time.
static Cut run_time_cut(Evaluator *ev, const Node *x, int axis, Bounds bounds) {
    Dim start = run_time_bound(ev, x, axis, bounds.start, dim_of(0));
    Dim stop = run_time_bound(ev, x, axis, bounds.stop, x->shape.dims[axis]);
    // Along 2 * batch rows, x[1::2] takes as many as x[0::2].
    bool within_stride = dim_is_static(start) && dim_has_rows(stop) && dim_constant(start) < bounds.stride;
    if (!within_stride && !dim_can_add(start, stop))
        refuse_cut(ev, x, axis);
    Dim distance = within_stride ? stop : dim_sub(stop, start);
    if (dim_has_rows(distance) && !dim_divides(dim_of(bounds.stride), distance))
        refuse_cut(ev, x, axis);
    Dim length = dim_at_most(distance, dim_of(0)) ? dim_of(0) : dim_ceil_div(distance, bounds.stride);
    return (Cut){.axis = axis, .start = start, .length = length};
}

static Cut slice_axis(Evaluator *ev, const Node *x, int axis, Bounds bounds) {
    if (bounds.stride < 0)
        eval_fail(ev, "a tensor's stride must be positive; flip() reverses an axis");
    bounds.stride = MIN(bounds.stride, INT32_MAX); // any larger one takes a single element too
    Dim size = x->shape.dims[axis];
    Cut cut;
    if (dim_is_static(size) && !is_ragged_bound(bounds.start) && !is_ragged_bound(bounds.stop)) {
        Range range = constant_range(ev, bounds, dim_constant(size));
        cut = (Cut){.axis = axis, .start = dim_of(range.start), .length = dim_of(range.count)};
    } else {
        cut = run_time_cut(ev, x, axis, bounds);
    }
    if (dim_multiple(cut.length) < 1)
        eval_fail(ev, "this takes nothing from axis %d of %s, and a tensor cannot be empty", axis, tensor_text(ev, x));
    cut.stride = dim_is(cut.length, 1) ? 1 : bounds.stride;
    return cut;
}

// Keeps the axis, with size 1.
static Cut pick(Evaluator *ev, const Node *x, int axis, int64_t position) {
    Dim size = x->shape.dims[axis];
    if (position < -dim_at(size, 1) || position >= dim_at(size, 1))
        eval_fail(ev, "index %" PRId64 " is out of range for axis %d of %s%s", position, axis, tensor_text(ev, x),
                  dim_has_rows(size) ? ", since a batch may have one row" : "");
    Cut cut = {.axis = axis, .start = dim_of(position), .stride = 1, .length = dim_of(1)};
    cut.from_end = position < 0 && dim_has_rows(size); // `batch - 1` is no size
    if (position < 0)
        cut.start = cut.from_end ? dim_of(-1 - position) : dim_plus(size, position);
    return cut;
}

static Node *read_indices(Evaluator *ev, Value value) {
    if (value.kind == VALUE_SIZE)
        return tensor_convert(ev, value, TYPE_I32);
    Argument argument = {value, "an index"};
    if (value.kind == VALUE_LIST)
        argument.value = eval_apply_library(ev, "tensor", &value, 1);
    else if (value.kind != VALUE_TENSOR)
        expect_failed(ev, argument, "an integer, a slice, none, `...` or an i32 tensor");
    return expect_indices(ev, argument);
}

typedef struct {
    enum { BY_SLICE, BY_ELLIPSIS, BY_NONE, BY_INT, BY_INDICES, BY_MASK } kind;
    Bounds bounds;
    int64_t position;
    Node *tensor;
    int axes; // how many of x's it stands for
} Subscript;

static Subscript read_subscript(Evaluator *ev, Scope *scope, const Syntax *syntax) {
    if (syntax->kind == SYNTAX_ELLIPSIS)
        return (Subscript){.kind = BY_ELLIPSIS};
    if (syntax->kind == SYNTAX_SLICE)
        return (Subscript){.kind = BY_SLICE, .bounds = read_bounds(ev, scope, syntax), .axes = 1};
    Value value = eval_expression(ev, scope, syntax);
    if (value.kind == VALUE_NONE)
        return (Subscript){.kind = BY_NONE};
    if (value.kind == VALUE_INT)
        return (Subscript){.kind = BY_INT, .position = value.integer, .axes = 1};
    if (value.kind == VALUE_TENSOR && value.tensor->type == TYPE_BOOL)
        return (Subscript){.kind = BY_MASK, .tensor = value.tensor, .axes = (int)value.tensor->shape.rank};
    return (Subscript){.kind = BY_INDICES, .tensor = read_indices(ev, value), .axes = 1};
}

// How many of x's axes the subscripts leave to `...`.
static int count_skipped(Evaluator *ev, const Node *x, const Subscript *subscripts, int count) {
    int used = 0, ellipses = 0, tensors = 0, masks = 0, added = 0;
    for (int i = 0; i < count; i++) {
        used += subscripts[i].axes;
        added += (subscripts[i].kind == BY_NONE) - (subscripts[i].kind == BY_INT);
        ellipses += subscripts[i].kind == BY_ELLIPSIS;
        tensors += subscripts[i].tensor != NULL;
        masks += subscripts[i].kind == BY_MASK;
    }
    if (used > x->shape.rank)
        eval_fail(ev, "%d subscripts are too many for %s", used, tensor_text(ev, x));
    if (ellipses > 1)
        eval_fail(ev, "`...` may appear once in a subscript");
    if (masks && tensors > 1)
        eval_fail(ev, "a bool tensor must be the only tensor among the subscripts");
    tensor_check_rank(ev, x->shape.rank + added);
    return (int)x->shape.rank - used;
}

static void add_cut(Evaluator *ev, Selection *selection, Cut cut) {
    Node *x = cut.from_end ? graph_flip(ev->graph, selection->part, BIT(cut.axis)) : selection->part;
    selection->part = graph_slice(ev->graph, x, cut.axis, cut.start, cut.stride, cut.length);
    selection->cuts[selection->cut_count++] = cut;
}

// Slices first, while the axes keep the numbers that messages give. One reshape then drops and adds axes of size 1.
static Selection select_part(Evaluator *ev, Node *x, const Subscript *subscripts, int count) {
    int skipped = count_skipped(ev, x, subscripts, count), axis = 0;
    Selection selection = {.part = x};
    Shape shape = SHAPE_SCALAR;
    for (const Subscript *subscript = subscripts; subscript < subscripts + count; subscript++) {
        int kept = subscript->kind == BY_ELLIPSIS ? skipped : subscript->axes;
        if (subscript->kind == BY_NONE) {
            shape.dims[shape.rank++] = dim_of(1);
        } else if (subscript->kind == BY_INT) {
            add_cut(ev, &selection, pick(ev, selection.part, axis++, subscript->position));
            kept = 0;
        } else if (subscript->kind == BY_SLICE) {
            add_cut(ev, &selection, slice_axis(ev, selection.part, axis, subscript->bounds));
        } else if (subscript->tensor) {
            selection.tensors[selection.tensor_count++] = (TensorSubscript){(int)shape.rank, subscript->tensor};
        }
        while (kept--)
            shape.dims[shape.rank++] = selection.part->shape.dims[axis++];
    }
    while (axis < x->shape.rank)
        shape.dims[shape.rank++] = selection.part->shape.dims[axis++];
    selection.view = graph_reshape(ev->graph, selection.part, shape);
    return selection;
}

static Node *checked_indices(Evaluator *ev, const Node *x, TensorSubscript subscript) {
    Dim size = x->shape.dims[subscript.axis];
    const char *range = arena_format(ev->arena, subscript.axis ? "an axis of size %s" : "a table of %s rows",
                                     dim_text(ev->arena, size));
    return tensor_check_indices(ev, subscript.tensor, size, "index", range);
}

// Whether the indices are `arange` of the whole axis, as the first are in `x[arange(batch), last]`.
static bool counts_along_axis(const Node *x, TensorSubscript subscript) {
    const Node *indices = subscript.tensor;
    while (indices->op == OP_RESHAPE)
        indices = indices->operands[0];
    return indices->op == OP_IOTA && dim_equal(indices->shape.dims[0], x->shape.dims[subscript.axis]);
}

Selection subscript_select(Evaluator *ev, Scope *scope, Node *x, const Syntax *index) {
    int count = index->children.count - 1;
    Subscript *subscripts = NEW_ARRAY(ev->arena, Subscript, count);
    for (int i = 0; i < count; i++)
        subscripts[i] = read_subscript(ev, scope, index->children.items[i + 1]);
    return select_part(ev, x, subscripts, count);
}

Value subscript_places(Evaluator *ev, const Selection *selection) {
    int count = selection->tensor_count;
    Value *axes = value_items(ev, count), *indices = value_items(ev, count);
    Node *nodes[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        nodes[i] = checked_indices(ev, selection->view, selection->tensors[i]);
        axes[i] = value_int(selection->tensors[i].axis);
        indices[i] = tensor_value(ev, nodes[i]);
    }
    Shape shape = tensor_broadcast(ev, nodes, count);
    Value arguments[] = {tensor_value(ev, selection->view), value_list(ev, axes, count), value_list(ev, indices, count),
                         value_shape(ev, &shape),
                         value_bool(counts_along_axis(selection->view, selection->tensors[0]))};
    return eval_apply_library(ev, "_places", arguments, COUNT_OF(arguments));
}

bool subscript_has_mask(const Selection *selection) {
    return selection->tensor_count && selection->tensors[0].tensor->type == TYPE_BOOL;
}

Value subscript_read(Evaluator *ev, const Selection *selection) {
    Node *view = selection->view;
    if (subscript_has_mask(selection))
        eval_fail(ev, "a bool tensor cannot index, since the result's size is unknown; multiply by it, or use where()");
    if (selection->tensor_count > 1)
        return eval_apply_library(ev, "_read_places", (Value[]){subscript_places(ev, selection)}, 1);
    if (selection->tensor_count)
        view = tensor_take(ev, view, selection->tensors[0].axis, checked_indices(ev, view, selection->tensors[0]));
    return tensor_value(ev, view);
}

Value eval_subscript(Evaluator *ev, Scope *scope, const Syntax *index) {
    Argument object = eval_argument(ev, scope, index->children.items[0], "what is indexed");
    if (object.value.kind == VALUE_INSTANCE) {
        const Binding *modules = scope_find(object.value.instance->members, eval_intern(ev, "modules"));
        if (modules) // as a Sequential has
            object.value = metric_view(ev, object.value.instance->members, modules->value);
    }
    if (object.value.kind == VALUE_LIST)
        return index_list(ev, scope, object.value.list, index);
    if (object.value.kind != VALUE_TENSOR)
        expect_failed(ev, object, "a tensor or a list");
    slips_see_subscript(ev, index, object.value.tensor);
    Selection selection = subscript_select(ev, scope, object.value.tensor, index);
    return subscript_read(ev, &selection);
}
