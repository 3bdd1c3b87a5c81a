// [batch, 1] against [batch], which gives [batch, batch] where one value a row was meant.
//
// Programs also pair rows on purpose. They show it by giving both operands one rank, as in `a[:, none] - b[none, :]`,
// by adding the axis themselves, as in `y[:, none] == y`, or by combining the result with another table of pairs.
#include "frontend/evaluator/tensor.h"
#include "frontend/slips/findings.h"

// Whether the program gave x its last axes of size 1, by `none`, unsqueeze() or reshape().
static bool has_added_axis(Evaluator *ev, const Node *x) {
    for (;;) {
        eval_spend(ev, 1);
        if (x->op == OP_RESHAPE)
            return x->operands[0]->shape.rank < x->shape.rank;
        if (op_class(x->op) != CLASS_ELEMENTWISE && x->op != OP_JOIN && x->op != OP_DETACH && x->op != OP_BROADCAST)
            return false;
        const Node *with_rows = NULL;
        for (int i = 0; i < x->operand_count; i++)
            if (node_has_rows(view_base(x->operands[i])))
                with_rows = x->operands[i];
        if (!with_rows)
            return false;
        x = with_rows;
    }
}

// A target has no business with the predictions for other rows, whoever added the axis.
static bool are_target_and_prediction(Evaluator *ev, const Node *a, const Node *b) {
    unsigned of_a = slips_ancestry(ev, a), of_b = slips_ancestry(ev, b);
    return (of_a == FROM_INPUTS && (of_b & FROM_WEIGHTS)) || (of_b == FROM_INPUTS && (of_a & FROM_WEIGHTS));
}

static bool cross_by_accident(Evaluator *ev, const Node *column, const Node *row) {
    Shape both;
    shape_broadcast(&column->shape, &row->shape, &both);
    bool multiplies_rows =
        shape_batch_power(&both) > MAX(shape_batch_power(&column->shape), shape_batch_power(&row->shape));
    return column->shape.rank > row->shape.rank && multiplies_rows &&
           (!has_added_axis(ev, column) || are_target_and_prediction(ev, column, row));
}

void slips_see_broadcast(Evaluator *ev, Node *const *operands, int count, const Shape *shape) {
    for (int i = 0; i < count; i++)
        if (shape_batch_power(&operands[i]->shape) == shape_batch_power(shape))
            return;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            if (cross_by_accident(ev, operands[i], operands[j])) {
                Crossing crossing = {.at = ev->graph->origin.at, .column = operands[i], .row = operands[j]};
                crossing.stretched = graph_broadcast(ev->graph, operands[i], *shape);
                vec_push(ev->slips->arena, &ev->slips->crossings, crossing);
                return;
            }
}

// Marks the crossings that meet a table of pairs that was made on purpose, as the squared norms meet `a @ b.T` in a
// table of distances.
static void find_intended(Evaluator *ev) {
    Crossing **sources = NEW_ARRAY(ev->arena, Crossing *, ev->graph->nodes.count); // of each table of pairs
    bool *deliberate = NEW_ARRAY(ev->arena, bool, ev->graph->nodes.count);
    FOR_EACH (crossing, ev->slips->crossings)
        if (!sources[crossing->stretched->id])
            sources[crossing->stretched->id] = crossing;
    FOR_EACH (each, ev->graph->nodes) {
        const Node *node = *each;
        if (shape_batch_power(&node->shape) < 2 || sources[node->id])
            continue;
        Crossing *source = NULL;
        bool meets_deliberate = false;
        for (int i = 0; i < node->operand_count; i++) {
            int operand = node->operands[i]->id;
            source = source ? source : sources[operand];
            meets_deliberate |= deliberate[operand];
        }
        for (int i = 0; i < node->operand_count && meets_deliberate; i++)
            if (sources[node->operands[i]->id])
                sources[node->operands[i]->id]->intended = true;
        sources[node->id] = meets_deliberate ? NULL : source;
        deliberate[node->id] = meets_deliberate || (!source && node->op != OP_BROADCAST && node->op != OP_CONSTANT);
    }
    FOR_EACH (crossing, ev->slips->crossings)
        crossing->intended = sources[crossing->stretched->id]->intended;
}

void slips_report_crossings(Evaluator *ev) {
    if (!ev->slips->crossings.count)
        return;
    find_intended(ev);
    FOR_EACH (crossing, ev->slips->crossings)
        if (!crossing->intended)
            slips_warn(ev, crossing->at,
                       "%s against %s makes %s, which pairs every row with every other; to match them row by row, "
                       "drop the axis of size 1 with squeeze(), or add one to the other with `[:, none]`",
                       tensor_text(ev, crossing->column), tensor_text(ev, crossing->row),
                       shape_text(ev->arena, &crossing->stretched->shape));
}
