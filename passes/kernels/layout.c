// Chooses the order in which each value's axes lie in memory, so that kernels read and write along it.
//
// Orders flow forwards: a result lies as its largest operand does. That carries a convolution's channels-last order
// through norms, activations and pools. A contraction can write any order, so it takes the one that its readers
// prefer: that is how a weight's gradient comes out like the weight, with no transpose.
#include "common/macros.h"
#include "ir/attention.h"
#include "ir/inspect.h"
#include "passes/base/compilation.h"
#include "passes/kernels/attention.h"
#include "passes/kernels/plan.h"

enum {
    UNUSUAL_BATCH = 1009, // a prime, so that sizes with `batch` in them equal no others by accident
    COLUMNS_TOGETHER = 4, // the fewest neighbouring columns that one thread takes, as the lanes of a vector
};

static AxisOrder row_major(void) {
    AxisOrder order;
    for (int axis = 0; axis < MAX_RANK; axis++)
        order.axes[axis] = (int8_t)axis;
    return order;
}

static bool is_row_major(AxisOrder order, const Shape *shape) {
    int previous = -1;
    for (int i = 0; i < shape->rank; i++) {
        if (dim_is(shape->dims[order.axes[i]], 1))
            continue;
        if (order.axes[i] < previous)
            return false;
        previous = (int)order.axes[i];
    }
    return true;
}

// The axes sorted by depth, and by number where depths are equal.
static AxisOrder order_by_depth(const int *depths, int64_t rank) {
    AxisOrder order = row_major();
    for (int axis = 1; axis < rank; axis++) {
        int at = axis;
        for (; at > 0 && depths[order.axes[at - 1]] > depths[axis]; at--)
            order.axes[at] = order.axes[at - 1];
        order.axes[at] = (int8_t)axis;
    }
    return order;
}

static int depth_of(AxisOrder order, int axis) {
    int depth = 0;
    while (order.axes[depth] != axis)
        depth++;
    return depth;
}

static int64_t elements_from(const Shape *shape, int axis) {
    return dim_at(shape_extent(shape, shape_all_axes(shape) & ~axes_before(axis)), UNUSUAL_BATCH);
}

// Each new axis goes where the old axis that holds its innermost elements was.
static AxisOrder reshaped(AxisOrder order, const Shape *from, const Shape *to) {
    int depths[MAX_RANK] = {0};
    for (int axis = 0; axis < to->rank; axis++) {
        if (dim_is(to->dims[axis], 1)) {
            depths[axis] = axis ? depths[axis - 1] : -1;
            continue;
        }
        int old = (int)from->rank - 1;
        while (old > 0 && elements_from(from, old) <= elements_from(to, axis + 1))
            old--;
        depths[axis] = depth_of(order, old);
    }
    return order_by_depth(depths, to->rank);
}

static AxisOrder order_of_view(const Node *view, AxisOrder source) {
    const Shape *from = &view->operands[0]->shape;
    if (view->op == OP_RESHAPE)
        return reshaped(source, from, &view->shape);
    int depths[MAX_RANK] = {0};
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int old = axis < from->rank ? axis : view->attr.axis;
        if (view->op == OP_PERMUTE)
            old = (int)view->attr.order[axis];
        depths[axis] = depth_of(source, old);
    }
    return order_by_depth(depths, view->shape.rank);
}

static AxisOrder listed_order(const int8_t *axes, const Shape *shape) {
    AxisOrder order = row_major();
    for (int i = 0; i < shape->rank; i++)
        order.axes[i] = axes[i];
    return order;
}

static AxisOrder order_of_copy(const Node *copy) {
    return listed_order(copy->attr.order, &copy->shape);
}

static bool dictates_order(const Node *node) {
    return node->op == OP_COPY && !node->attr.any_order;
}

// ---- Preferences flow backwards. ----

typedef struct {
    bool exists;
    AxisOrder order;
    bool is_firm; // a copy will be made in that order. Any other reader can follow the order that it finds.
} Preference;

static Preference preference_for_operand(const Node *reader, Preference own) {
    if (op_is_attention(reader->op)) // it reads through any strides
        return (Preference){0};
    if (dictates_order(reader))
        return (Preference){true, order_of_copy(reader), .is_firm = true};
    if (op_class(reader->op) == CLASS_ELEMENTWISE)
        return (Preference){true, own.exists ? own.order : row_major(), own.is_firm};
    if (reader->op == OP_PERMUTE && own.exists) {
        for (int i = 0; i < reader->shape.rank; i++)
            own.order.axes[i] = reader->attr.order[own.order.axes[i]];
        return own;
    }
    if (reader->op == OP_SLICE && own.exists) // as of a weight's gradient that is padded, or merged with others
        return own;
    const Shape *from = &reader->operands[0]->shape;
    if (reader->op == OP_RESHAPE && own.exists)
        return (Preference){true, reshaped(own.order, &reader->shape, from), own.is_firm};
    if (reader->op == OP_RESHAPE && axes_count(shape_long_axes(from)) == axes_count(shape_long_axes(&reader->shape)))
        return own;
    return (Preference){reader->op != OP_CONTRACT && reader->op != OP_PERMUTE, .order = row_major()};
}

static Preference *gather_preferences(const Graph *graph) {
    Preference *preferences = NEW_ARRAY(graph->arena, Preference, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *reader = graph->nodes.items[id];
        for (int i = 0; i < reader->operand_count; i++) {
            Preference preferred = preference_for_operand(reader, preferences[id]);
            if (preferred.exists)
                preferences[reader->operands[i]->id] = preferred;
        }
    }
    return preferences;
}

// Its kernel's vectors need the innermost axis to belong to one operand alone.
static AxisOrder order_of_contraction(const Node *node, Preference preferred) {
    if (node->attr.keeps_order || !preferred.exists)
        return row_major();
    int innermost = (int)node->shape.rank - 1;
    while (innermost > 0 && dim_is(node->shape.dims[preferred.order.axes[innermost]], 1))
        innermost--;
    // A layer's features stay innermost, so that its weight is what gets packed, whatever the model permutes next.
    bool keeps_innermost = shape_long_axes(&node->shape) >> preferred.order.axes[innermost] == 1;
    if (node->origin.part == PART_FORWARD && !preferred.is_firm && !keeps_innermost)
        return row_major();
    AxisSet shared = shape_long_axes(&node->operands[0]->shape) & shape_long_axes(&node->operands[1]->shape);
    return HAS_BIT(shared, preferred.order.axes[innermost]) ? row_major() : preferred.order;
}

// ---- Orders flow forwards. `spans` holds how many elements of memory each node really spans. ----

static const Node *leading_operand(const Plan *plan, const Node *node, const int64_t *spans) {
    const Node *best = node->operands[0];
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (node->op == OP_CONCAT && dictates_order(operand))
            return operand;
        bool is_unusual = !is_row_major(plan_of(plan, operand)->order, &operand->shape);
        if (spans[operand->id] > spans[best->id] || (spans[operand->id] == spans[best->id] && is_unusual))
            best = operand;
    }
    return best;
}

// As the model lies, but with the last axis innermost, where attention's kernels have their vectors.
static AxisOrder order_like(const Plan *plan, const Node *model) {
    int depths[MAX_RANK] = {0}, last = (int)model->shape.rank - 1;
    for (int axis = 0; axis <= last; axis++)
        depths[axis] = axis == last ? MAX_RANK : depth_of(plan_of(plan, model)->order, axis);
    return order_by_depth(depths, model->shape.rank);
}

static AxisOrder order_of(const Plan *plan, const Node *node, const int64_t *spans, Preference preferred) {
    OpClass class = op_class(node->op);
    if (class == CLASS_VIEW)
        return order_of_view(node, plan_of(plan, node->operands[0])->order);
    if (dictates_order(node))
        return order_of_copy(node);
    if (op_is_convolution(node->op))
        return listed_order(CHANNELS_LAST, &node->shape);
    if (node->op == OP_CONTRACT && node->operand_count > 2) // it lies as the tensor that is added to it does
        preferred = (Preference){true, plan_of(plan, node->operands[node->operand_count - 1])->order, .is_firm = true};
    if (node->op == OP_CONTRACT)
        return order_of_contraction(node, preferred);
    if (attention_layout_model(node))
        return order_like(plan, attention_layout_model(node));
    if (class == CLASS_ELEMENTWISE && node->origin.part == PART_UPDATE)
        return row_major(); // as the states are
    if (class == CLASS_ELEMENTWISE || node->op == OP_CONCAT)
        return plan_of(plan, leading_operand(plan, node, spans))->order;
    if (class == CLASS_REDUCTION || node->op == OP_PAD || node->op == OP_CUMSUM)
        return plan_of(plan, node->operands[0])->order;
    return row_major();
}

static int64_t span_of_node(const Plan *plan, const Node *node, const int64_t *spans) {
    int64_t elements = dim_at(shape_elements(&node->shape), plan->compilation->model->batch_size);
    if (op_class(node->op) == CLASS_LEAF)
        return leaf_in_memory(node) ? elements : 0;
    if (op_class(node->op) == CLASS_VIEW || node->op == OP_PAD)
        return MIN(elements, spans[node->operands[0]->id]);
    if (op_class(node->op) == CLASS_ELEMENTWISE && !dictates_order(node))
        return spans[leading_operand(plan, node, spans)->id];
    return elements;
}

void choose_layouts(Plan *plan) {
    const Graph *graph = plan->graph;
    const Preference *preferences = gather_preferences(graph);
    int64_t *spans = NEW_ARRAY(graph->arena, int64_t, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        plan->nodes[id].order = order_of(plan, node, spans, preferences[id]);
        spans[id] = span_of_node(plan, node, spans);
    }
}

// The order in which the node's axes really lie, which is its container's if it has one.
static AxisOrder storage_order(const Plan *plan, const Node *node) {
    while (plan_of(plan, node)->container)
        node = plan_of(plan, node)->container;
    return plan_of(plan, node)->order;
}

Domain domain_of(const Plan *plan, const Node *node) {
    Domain domain = {node->shape, 0, storage_order(plan, node)};
    if (op_class(node->op) == CLASS_REDUCTION)
        return (Domain){node->operands[0]->shape, node->attr.axes, plan_of(plan, node->operands[0])->order};
    if (node->op == OP_CUMSUM || node->op == OP_SCATTER)
        return (Domain){node->operands[node->operand_count - 1]->shape, BIT(node->attr.axis), domain.order};
    if (node->op == OP_CONTRACT) {
        ENSURE(shape_broadcast(&node->operands[0]->shape, &node->operands[1]->shape, &domain.shape));
        int depths[MAX_RANK] = {0};
        for (int axis = 0; axis < node->shape.rank; axis++)
            depths[axis] = HAS_BIT(node->attr.axes, axis) ? MAX_RANK : depth_of(plan_of(plan, node)->order, axis);
        return (Domain){domain.shape, node->attr.axes, order_by_depth(depths, node->shape.rank)};
    }
    return domain;
}

bool domain_is_serial(const Plan *plan, const Domain *domain) {
    int64_t batch = plan->compilation->model->batch_size;
    AxisSet long_axes = shape_long_axes(&domain->shape), parallel = long_axes & ~domain->reduced;
    if (parallel == long_axes || dim_at(shape_elements(&domain->shape), batch) < SMALLEST_SPLIT)
        return false;
    int64_t innermost = domain->shape.rank - 1;
    while (!HAS_BIT(long_axes, domain->order.axes[innermost]))
        innermost--;
    int64_t together = HAS_BIT(parallel, domain->order.axes[innermost]) ? COLUMNS_TOGETHER : 1;
    return dim_at(shape_extent(&domain->shape, parallel), batch) < ENOUGH_ROWS * together;
}

void layouts_print(Text *out, const Plan *plan) {
    FOR_EACH (item, plan->graph->nodes) {
        const Node *node = *item, *container = plan_of(plan, node)->container;
        if (!plan_of(plan, node)->stored)
            continue;
        text_printf(out, "  %s: %s%s = %s", node_label(out->arena, node), type_name(node->type),
                    shape_text(out->arena, &node->shape), op_name(node->op));
        AxisOrder order = storage_order(plan, node);
        for (int i = 0; i < node->shape.rank && !is_row_major(order, &node->shape); i++)
            text_printf(out, "%s%d", i ? " " : ", axes in the order ", order.axes[i]);
        if (container)
            text_printf(out, ", inside %s", node_label(out->arena, container));
        if (node->origin.at.file)
            text_printf(out, "  # %s:%d", source_file_name(node->origin.at.file), node->origin.at.line);
        text_printf(out, "\n");
    }
}
