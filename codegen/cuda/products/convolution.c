// Without cuDNN, each of the three is a contraction over windows. The arrays have no padding in memory, so an access
// that may fall outside one has a guard.
#include "codegen/cuda/products/convolution.h"

#include "codegen/cuda/products/product.h"
#include "common/macros.h"
#include "ir/kernel_build.h"

enum { FIRST_OPERAND, SECOND_OPERAND, RESULT, ARRAY_COUNT };

// One element of a channels-last array: of an image, or of a weight.
typedef struct {
    Instr *item, *place[2], *channel;
    Instr *condition; // or NULL
} Element;

typedef struct {
    KernelBuilder builder;
    ConvGeometry geometry;
    Type type;
    const Shape *x, *weight, *y;
    Dim channels, out_channels; // of one group
    int result;                 // which of those three it computes
    LoopSet depth;
} Convolver;

// ---- Indices ----

static Instr *constant_index(Convolver *self, int64_t number) {
    return index_constant(&self->builder, poly_of(dim_of(number)));
}

static Instr *plus_scaled(Convolver *self, Instr *index, Instr *other, int64_t factor) {
    return index_add_scaled(&self->builder, index, other, dim_of(factor));
}

// These give the counter of a new loop, inside those before it.
static Instr *parallel_loop(Convolver *self, Dim extent) {
    Kernel *kernel = self->builder.kernel;
    if (dim_is(extent, 1))
        return constant_index(self, 0);
    kernel->extents[kernel->loop_count] = extent;
    return index_of_loop(&self->builder, kernel->loop_count++);
}

static Instr *summed_loop(Convolver *self, Dim extent) {
    self->depth |= dim_is(extent, 1) ? 0 : BIT(self->builder.kernel->loop_count);
    return parallel_loop(self, extent);
}

static Instr *in_group(Convolver *self, Instr *group, Dim group_size, Instr *member) {
    return index_add_scaled(&self->builder, member, group, group_size);
}

// The place in x at which a tap meets the window of a place in y.
static Instr *place_under(Convolver *self, int side, Instr *place, Instr *tap) {
    Instr *start =
        plus_scaled(self, constant_index(self, -self->geometry.padding[side]), place, self->geometry.stride[side]);
    return plus_scaled(self, start, tap, self->geometry.dilation[side]);
}

// ---- The three nests of loops. Each fills in the elements that one point touches. ----

static void loop_forward(Convolver *self, Element *x, Element *weight, Element *y) {
    x->item = y->item = parallel_loop(self, self->y->dims[0]);
    for (int side = 0; side < 2; side++)
        y->place[side] = parallel_loop(self, self->y->dims[2 + side]);
    Instr *group = parallel_loop(self, dim_of(self->geometry.groups));
    weight->item = y->channel = in_group(self, group, self->out_channels, parallel_loop(self, self->out_channels));
    for (int side = 0; side < 2; side++) {
        weight->place[side] = summed_loop(self, self->weight->dims[2 + side]);
        x->place[side] = place_under(self, side, y->place[side], weight->place[side]);
    }
    weight->channel = summed_loop(self, self->channels);
    x->channel = in_group(self, group, self->channels, weight->channel);
}

static void loop_for_weight(Convolver *self, Element *x, Element *weight, Element *y) {
    x->item = y->item = summed_loop(self, self->y->dims[0]);
    for (int side = 0; side < 2; side++)
        y->place[side] = summed_loop(self, self->y->dims[2 + side]);
    Instr *group = parallel_loop(self, dim_of(self->geometry.groups));
    weight->item = y->channel = in_group(self, group, self->out_channels, parallel_loop(self, self->out_channels));
    for (int side = 0; side < 2; side++) {
        weight->place[side] = parallel_loop(self, self->weight->dims[2 + side]);
        x->place[side] = place_under(self, side, y->place[side], weight->place[side]);
    }
    weight->channel = parallel_loop(self, self->channels);
    x->channel = in_group(self, group, self->channels, weight->channel);
}

// Along a side, the places of x come in periods of one stride. Each phase of a period gets its gradient from taps of
// its own, one in every `phases`. If the stride and the dilation have a common factor, no tap reaches the `gaps`.
static void loop_side_for_input(Convolver *self, int side, Element *x, Element *weight, Element *y) {
    int64_t stride = self->geometry.stride[side], dilation = self->geometry.dilation[side];
    int64_t padding = self->geometry.padding[side];
    int64_t gaps = greatest_common_divisor(stride, dilation), phases = stride / gaps;
    int64_t before = (phases - 1) * dilation + gaps - 1 - padding; // how far period 0 reaches past place 0
    int64_t first = before > 0 ? -(before / stride) : CEIL_DIV(-before, stride);
    Dim periods = dim_floor_div(dim_plus(self->x->dims[2 + side], padding - 1 + (1 - first) * stride), stride);
    if (dim_is(periods, 0))
        periods = dim_of(1);

    Instr *period = plus_scaled(self, constant_index(self, first), parallel_loop(self, periods), 1);
    Instr *phase = parallel_loop(self, dim_of(phases)), *gap = parallel_loop(self, dim_of(gaps));
    Instr *turn = summed_loop(self, dim_ceil_div(self->weight->dims[2 + side], phases));
    x->place[side] = plus_scaled(self, place_under(self, side, period, phase), gap, 1);
    y->place[side] = plus_scaled(self, period, turn, -dilation / gaps);
    weight->place[side] = plus_scaled(self, phase, turn, phases);
    weight->condition = kernel_and(&self->builder, weight->condition, index_in_range(&self->builder, gap, dim_of(1)));
}

static void loop_for_input(Convolver *self, Element *x, Element *weight, Element *y) {
    x->item = y->item = parallel_loop(self, self->x->dims[0]);
    for (int side = 0; side < 2; side++)
        loop_side_for_input(self, side, x, weight, y);
    Instr *group = parallel_loop(self, dim_of(self->geometry.groups));
    weight->channel = parallel_loop(self, self->channels);
    x->channel = in_group(self, group, self->channels, weight->channel);
    weight->item = y->channel = in_group(self, group, self->out_channels, summed_loop(self, self->out_channels));
}

// ---- The kernel ----

// A LOAD or a STORE, yet to be added.
static Instr access(Convolver *self, InstrKind kind, int argument, const Shape *shape, Element element) {
    KernelBuilder *builder = &self->builder;
    Instr *index = element.item, *guard = element.condition;
    for (int side = 0; side < 2; side++) {
        index = index_add_scaled(builder, element.place[side], index, shape->dims[2 + side]);
        guard = kernel_and(builder, guard, index_in_range(builder, element.place[side], shape->dims[2 + side]));
    }
    index = index_add_scaled(builder, element.channel, index, shape->dims[1]);
    return (Instr){.kind = kind, .type = self->type, .index = index->index, .guard = guard, .argument = argument};
}

static Instr *add_stage(Convolver *self, LoopSet loops, Instr effect) {
    Kernel *kernel = self->builder.kernel;
    effect.stage = kernel->stages.count;
    Stage stage = {.loops = loops};
    vec_push(self->builder.arena, &stage.effects, kernel_add(&self->builder, effect));
    vec_push(self->builder.arena, &kernel->stages, stage);
    return stage.effects.items[0];
}

static Instr *sum_of_products(Convolver *self, const Node *node, Instr *a, Instr *b) {
    KernelBuilder *builder = &self->builder;
    if (builder->kernel->kind == KERNEL_CONTRACTION) {
        builder->kernel->contraction = (Contraction){.a = a, .b = b, .node = node};
        return kernel_add(builder, (Instr){.kind = INSTR_PRODUCT, .type = TYPE_F32});
    }
    Instr *term = kernel_scalar(builder, OP_MUL, TYPE_F32, kernel_cast(&self->builder, a, TYPE_F32),
                                kernel_cast(&self->builder, b, TYPE_F32), NULL);
    if (!self->depth)
        return term;
    return add_stage(self, self->depth,
                     (Instr){.kind = INSTR_REDUCE, .op = OP_SUM, .type = TYPE_F32, .operands = {term}});
}

static const Kernel *build_kernel(Convolver *self, const Call *call) {
    const Node *node = call->kernel->call;
    const Shape *shapes[ARRAY_COUNT] = {&node->operands[0]->shape, &node->operands[1]->shape, &node->shape};
    Element elements[ARRAY_COUNT] = {0}, *first = &elements[FIRST_OPERAND], *second = &elements[SECOND_OPERAND];
    if (node->op == OP_CONV)
        loop_forward(self, first, second, &elements[RESULT]);
    else if (node->op == OP_CONV_INPUT)
        loop_for_input(self, &elements[RESULT], second, first);
    else
        loop_for_weight(self, first, &elements[RESULT], second);

    Kernel *kernel = self->builder.kernel;
    kernel->arguments = call->kernel->arguments;
    kernel->parallel = (BIT(kernel->loop_count) - 1) & ~self->depth;
    Instr *loads[RESULT];
    for (int i = 0; i < RESULT; i++)
        loads[i] = kernel_add(&self->builder, access(self, INSTR_LOAD, i, shapes[i], elements[i]));
    Instr store = access(self, INSTR_STORE, RESULT, shapes[RESULT], elements[RESULT]);
    store.op = OP_COPY;
    store.operands[0] = kernel_cast(&self->builder, sum_of_products(self, node, loads[0], loads[1]), self->type);
    add_stage(self, 0, store);
    kernel_finish(&self->builder);
    return kernel;
}

// ---- The description ----

static Convolver convolver_for(const Node *node) {
    const Shape *first = &node->operands[0]->shape, *second = &node->operands[1]->shape;
    Convolver self = {.geometry = node->attr.conv, .type = node->type};
    if (node->op == OP_CONV) {
        self.x = first;
        self.weight = second;
        self.y = &node->shape;
        self.result = DLC_CONVOLUTION_Y;
    } else if (node->op == OP_CONV_INPUT) {
        self.y = first;
        self.weight = second;
        self.x = &node->shape;
        self.result = DLC_CONVOLUTION_X;
    } else {
        self.x = first;
        self.y = second;
        self.weight = &node->shape;
        self.result = DLC_CONVOLUTION_WEIGHT;
    }
    self.channels = self.weight->dims[1];
    self.out_channels = dim_div(self.weight->dims[0], dim_of(self.geometry.groups));
    return self;
}

static DlcConvolution describe_convolution(const Convolver *self) {
    DlcConvolution convolution = {.result = self->result, .type = self->type};
    const Shape *shapes[DLC_CONVOLUTION_ARRAYS] = {self->x, self->weight, self->y};
    for (int array = 0; array < DLC_CONVOLUTION_ARRAYS; array++)
        for (int axis = 0; axis < COUNT_OF(convolution.shapes[array]); axis++)
            convolution.shapes[array][axis] = dim_describe(shapes[array]->dims[axis]);
    for (int side = 0; side < 2; side++) {
        convolution.stride[side] = self->geometry.stride[side];
        convolution.padding[side] = self->geometry.padding[side];
        convolution.dilation[side] = self->geometry.dilation[side];
    }
    return convolution;
}

DlcConvolution lower_convolution(CudaFunctions *functions, Purpose purpose, const Call *call, int64_t patch_bytes) {
    const Node *node = call->kernel->call;
    Convolver self = convolver_for(node);
    DlcConvolution convolution = describe_convolution(&self);
    // Where a group has one channel of the result, no patch would be used twice.
    convolution.sums_directly =
        node->op != OP_CONV_WEIGHT && dim_is(node->op == OP_CONV ? self.out_channels : self.channels, 1);
    self.builder = kernel_begin(call->arena, convolution.sums_directly ? KERNEL_LOOPS : KERNEL_CONTRACTION);
    Call plain = *call;
    plain.kernel = build_kernel(&self, call);
    if (convolution.sums_directly)
        convolution.sums = add_loops(functions, purpose, &plain);
    else
        convolution.product = lower_product(functions, purpose, &plain, patch_bytes);
    return convolution;
}
