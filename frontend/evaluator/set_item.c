// `x[subscripts] = value`. Nothing changes in place: this makes a changed copy, to which the name is then bound.
#include "frontend/evaluator/operators.h"
#include "frontend/evaluator/subscript.h"

#include <string.h>

// The value on the right. In `x[i] += v` that is worked out from `old`, so that the subscripts run only once.
static Value new_value(Evaluator *ev, Scope *scope, const Syntax *assignment, Value old) {
    const Syntax *value = assignment->children.items[1];
    if (!syntax_is_compound(assignment))
        return eval_expression(ev, scope, value);
    return operator_binary(ev, value->op, old, eval_expression(ev, scope, value->children.items[1]));
}

static Value changed_list(Evaluator *ev, Scope *scope, const Syntax *assignment, const List *list) {
    int position = subscript_list_position(ev, scope, list, assignment->children.items[0]);
    Value *items = value_items(ev, list->count);
    memcpy(items, list->items, (size_t)list->count * sizeof *items);
    items[position] = new_value(ev, scope, assignment, list->items[position]);
    return value_list(ev, items, list->count);
}

// As in PyTorch, the value takes the tensor's type.
static Value converted(Evaluator *ev, Value value, const Node *x) {
    return tensor_value(ev, expect_convertible(ev, (Argument){value, "the assigned value"}, x->type));
}

// How many elements a mask chooses is unknown, so the value must be the same for each of them.
static Value changed_under_mask(Evaluator *ev, Scope *scope, const Syntax *assignment, const Selection *selection) {
    const Syntax *right = assignment->children.items[1];
    bool is_compound = syntax_is_compound(assignment);
    Value view = tensor_value(ev, selection->view);
    Value given = eval_expression(ev, scope, is_compound ? right->children.items[1] : right);
    Value arguments[] = {view, value_int(selection->tensors[0].axis), tensor_value(ev, selection->tensors[0].tensor),
                         given};
    Value mask = eval_apply_library(ev, "_mask_for_assignment", arguments, COUNT_OF(arguments));
    Value value = is_compound ? operator_binary(ev, right->op, view, given) : given;
    return eval_apply_library(ev, "_write_masked", (Value[]){view, mask, converted(ev, value, selection->view)}, 3);
}

static Value changed_view(Evaluator *ev, Scope *scope, const Syntax *assignment, const Selection *selection) {
    if (subscript_has_mask(selection))
        return changed_under_mask(ev, scope, assignment, selection);
    Value old = syntax_is_compound(assignment) ? subscript_read(ev, selection) : value_none();
    Value value = converted(ev, new_value(ev, scope, assignment, old), selection->view);
    if (selection->tensor_count)
        return eval_apply_library(ev, "_write_places", (Value[]){subscript_places(ev, selection), value}, 2);
    return eval_apply_library(ev, "_assignable", (Value[]){value, value_shape(ev, &selection->view->shape)}, 2);
}

// Puts `part` where the cut took it from, along an axis of that size, with zeros around it.
static Node *undo_cut(Graph *graph, Node *part, const Cut *cut, Dim size) {
    Node *padded = graph_pad(graph, part, cut->axis, cut->start, cut->stride, size, 0);
    return cut->from_end ? graph_flip(graph, padded, BIT(cut->axis)) : padded;
}

// x, with `part` in place of what the selection's cuts keep.
static Node *with_part(Graph *graph, Node *x, const Selection *selection, Node *part) {
    Node *inside = NULL;
    for (const Cut *cut = selection->cuts; cut < selection->cuts + selection->cut_count; cut++) {
        Dim size = x->shape.dims[cut->axis];
        if (dim_equal(cut->length, size))
            continue;
        part = undo_cut(graph, part, cut, size);
        Shape line = shape_with(shape_reduced(x->shape, shape_all_axes(&x->shape)), cut->axis, cut->length);
        Node *along_axis = undo_cut(graph, graph_constant(graph, TYPE_BOOL, line, 1), cut, size);
        inside = inside ? graph_binary(graph, OP_AND, inside, along_axis) : along_axis;
    }
    return inside ? graph_select(graph, inside, part, x) : part;
}

Value eval_changed_copy(Evaluator *ev, Scope *scope, const Syntax *assignment) {
    const Syntax *index = assignment->children.items[0];
    Argument object = eval_argument(ev, scope, index->children.items[0], "what is indexed");
    if (object.value.kind == VALUE_LIST)
        return changed_list(ev, scope, assignment, object.value.list);
    if (object.value.kind != VALUE_TENSOR)
        expect_failed(ev, object, "a tensor or a list");
    Selection selection = subscript_select(ev, scope, object.value.tensor, index);
    Node *view = changed_view(ev, scope, assignment, &selection).tensor;
    Node *part = graph_reshape(ev->graph, view, selection.part->shape);
    return tensor_value(ev, with_part(ev->graph, object.value.tensor, &selection, part));
}
