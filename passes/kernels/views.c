#include "passes/kernels/views.h"

#include "common/macros.h"
#include "ir/op_cases.h"

enum { MOST_SPLIT_LOOPS = 24 };

LoopNest nest_over(const Shape *shape) {
    LoopNest nest = {0};
    FOR_BITS (axis, shape_long_axes(shape)) {
        nest.extents[nest.loop_count] = shape->dims[axis];
        nest.axis_of[nest.loop_count++] = axis;
    }
    return nest;
}

static Position origin(KernelBuilder *builder) {
    Position position;
    Instr *zero = index_constant(builder, (Poly){0});
    for (int axis = 0; axis < MAX_RANK; axis++)
        position.along[axis] = zero;
    return position;
}

Position nest_enter(const LoopNest *nest, KernelBuilder *builder) {
    Position position = origin(builder);
    builder->kernel->loop_count = nest->loop_count;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        Instr **index = &position.along[nest->axis_of[loop]];
        builder->kernel->extents[loop] = nest->extents[loop];
        *index = index_add_scaled(builder, index_of_loop(builder, loop), *index, nest->extents[loop]);
    }
    return position;
}

bool nest_refine(LoopNest *nest, const KernelBuilder *builder) {
    int loop = builder->loop_to_split;
    if (loop < 0 || nest->loop_count == MOST_SPLIT_LOOPS)
        return false;
    for (int i = nest->loop_count++; i > loop; i--) {
        nest->extents[i] = nest->extents[i - 1];
        nest->axis_of[i] = nest->axis_of[i - 1];
    }
    nest->extents[loop] = dim_div(nest->extents[loop], builder->split_extent);
    nest->extents[loop + 1] = builder->split_extent;
    return true;
}

Position position_within(KernelBuilder *builder, Position position, const Shape *shape) {
    Position within = origin(builder);
    FOR_BITS (axis, shape_long_axes(shape))
        within.along[axis] = position.along[axis];
    return within;
}

static void spread_over(KernelBuilder *builder, Instr *flat, const Shape *shape, AxisSet axes, Position *position) {
    for (int axis = MAX_RANK - 1; axes; axis--) {
        if (!HAS_BIT(axes, axis))
            continue;
        axes &= ~BIT(axis);
        Instr *rest = axes ? index_divide(builder, flat, shape->dims[axis]) : NULL;
        position->along[axis] = rest ? index_add_scaled(builder, flat, rest, dim_times(shape->dims[axis], -1)) : flat;
        flat = rest;
    }
}

// Works through the shortest runs of axes that hold the same elements in both shapes, so that an axis that the
// reshape leaves alone takes no part in any division.
static Position reshape_source(KernelBuilder *builder, const Shape *shown, const Shape *source, Position position) {
    Position result = origin(builder);
    Instr *zero = result.along[0], *flat = zero;
    AxisSet left = shape_long_axes(source);
    Dim covered = dim_of(1);
    FOR_BITS (axis, shape_long_axes(shown)) {
        flat = index_add_scaled(builder, position.along[axis], flat, shown->dims[axis]);
        covered = dim_mul(covered, shown->dims[axis]);
        FOR_BITS (last, left) {
            AxisSet run = left & axes_before(last + 1);
            if (dim_equal(shape_extent(source, run), covered)) {
                spread_over(builder, flat, source, run, &result);
                left &= ~run;
                flat = zero;
                covered = dim_of(1);
                break;
            }
        }
    }
    return result;
}

Position view_source(KernelBuilder *builder, const Node *view, Position position) {
    const Shape *source = &view->operands[0]->shape;
    const Attributes *attr = &view->attr;
    Position result = position;
    Instr *zero = index_constant(builder, (Poly){0});
    switch (view->op) {
    case OP_RESHAPE: return reshape_source(builder, &view->shape, source, position);
    case OP_PERMUTE:
        for (int axis = 0; axis < source->rank; axis++)
            result.along[attr->order[axis]] = position.along[axis];
        break;
    case OP_SLICE:
    case OP_STEP:
        result.along[attr->axis] = index_add_scaled(builder, index_constant(builder, poly_of(attr->start)),
                                                    position.along[attr->axis], dim_of(attr->step));
        break;
    case OP_FLIP:
        FOR_BITS (axis, attr->axes) {
            Instr *last = index_constant(builder, poly_sub(poly_of(source->dims[axis]), poly_of(dim_of(1))));
            result.along[axis] = index_add_scaled(builder, last, position.along[axis], dim_of(-1));
        }
        break;
    case OP_WINDOW: {
        Instr *start = index_add_scaled(builder, zero, position.along[attr->axis], dim_of(attr->step));
        result.along[attr->axis] =
            index_add_scaled(builder, start, position.along[source->rank], dim_of(attr->dilation));
        break;
    }
    case OP_BROADCAST: break;
#define OP(...) CASE_UNLESS_CLASS(VIEW, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: INTERNAL_ERROR("%s is no view", op_name(view->op));
    }
    return position_within(builder, result, source);
}

Position position_in_view(KernelBuilder *builder, const Node *view, Position position) {
    if (op_class(view->op) != CLASS_VIEW)
        return position;
    position = position_in_view(builder, view->operands[0], position);
    Node inverse = {.op = view->op, .operands = (Node **)&view, .shape = view->operands[0]->shape};
    for (int axis = 0; axis < view->shape.rank && view->op == OP_PERMUTE; axis++)
        inverse.attr.order[view->attr.order[axis]] = (int8_t)axis;
    return view_source(builder, &inverse, position);
}
