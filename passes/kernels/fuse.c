// Gathers stored nodes into groups, each of which becomes one kernel.
//
// Each node, in turn, joins the group of something that it reads, or else a recent group that reads what it reads, or
// else starts a group. It can join when its loops are the group's, and it reads the other members only at the point
// where those loops stand. That one rule gives a contraction its epilogue (bias, activation, the optimiser's update),
// and makes one kernel of a softmax, a layer norm or a recurrent cell.
#include "common/macros.h"
#include "passes/base/compilation.h"
#include "passes/kernels/attention.h"
#include "passes/kernels/sources.h"

#include <string.h>

// bench/sweep.py tries other values.
enum {
    MOST_COST = 1400,        // of a kernel, in the units of op_cost. It bounds the time to compile one, and its spills.
    MOST_OPERANDS = 160,     // far below what a launch can take, since one member may bring many more
    FURTHEST_PRODUCER = 256, // in groups; this keeps the pass linear
    FURTHEST_SIBLING = 12,   // likewise. Joining an older one would keep its results alive for long.
};

typedef struct {
    Plan *plan;
    const NodeList *state_readers;
    int visit;
} Fuser;

// A node's loops: its domain's axes in memory order, without those of size 1.
typedef struct {
    Shape extents;
    AxisSet reduced;
    int axes[MAX_RANK];
} Loops;

static Loops loops_of(const Plan *plan, const Node *node) {
    Domain domain = domain_of(plan, node);
    Loops loops = {0};
    for (int i = 0; i < domain.shape.rank; i++) {
        int axis = (int)domain.order.axes[i];
        if (dim_is(domain.shape.dims[axis], 1))
            continue;
        loops.reduced |= HAS_BIT(domain.reduced, axis) ? BIT(loops.extents.rank) : 0;
        loops.axes[loops.extents.rank] = axis;
        loops.extents.dims[loops.extents.rank++] = domain.shape.dims[axis];
    }
    return loops;
}

static void assign_slots(NodePlan *node, const Loops *loops, AxisSet slots) {
    int next = 0;
    FOR_BITS (slot, slots)
        node->slots.axes[loops->axes[next++]] = (int8_t)slot;
}

// Whether `reader` reads the source at the point where `writer`, which has the source's shape, stands.
static bool reads_in_step(const NodePlan *reader, const Source *source, const NodePlan *writer) {
    if (!source->direct)
        return false;
    FOR_BITS (axis, shape_long_axes(&source->node->shape))
        if (reader->slots.axes[source->axis_in_reader.axes[axis]] != writer->slots.axes[axis])
            return false;
    return true;
}

static const NodeList *readers_before(const Fuser *fuser, const Node *node) {
    static const NodeList none;
    return assigns_state(fuser->plan, node) ? &fuser->state_readers[plan_of(fuser->plan, node)->result->index] : &none;
}

// ---- Whether a node can join a group. Each test gives the reason why not, or NULL. ----

static const char *check_epilogue(const Plan *plan, const Node *node, const Group *group) {
    bool converts = node->type != group->members.items[0]->type; // which may cost nothing
    Epilogue epilogue = {node, .position = group->members.count - 1,
                         .computes = plan_of(plan, node)->cost > 0 || converts,
                         .reads_alone = plan_of(plan, group->members.items[0])->readers <= 1};
    return target_of(plan->compilation->target, node)->refuse_epilogue(&epilogue);
}

// Whether only far smaller work follows the group, as it does a loss. Its gradient can then be computed in the same
// kernel, which saves a pass over the logits.
static bool ends_forward_pass(const Plan *plan, const Group *group) {
    enum { FAR_SMALLER = 8 };
    int64_t batch = plan->compilation->model->batch_size, elements = dim_at(shape_elements(&group->domain), batch);
    bool works_by_rows = group->reduced && group->reduced != shape_all_axes(&group->domain);
    bool ends = works_by_rows && !group->members.items[0]->repeat;
    for (int i = group->position + 1; ends && i < plan->groups.count; i++)
        ends = dim_at(shape_elements(&plan->groups.items[i]->domain), batch) <= elements / FAR_SMALLER;
    return ends;
}

static const char *check_places(const Node *node, const Group *group) {
    const Node *first = group->members.items[0];
    if (first->repeat != node->repeat)
        return "they are not in the same loop";
    if (first->origin.place != node->origin.place)
        return "they are on different devices";
    if (first->origin.sharded != node->origin.sharded)
        return "one runs on this rank's rows, and the other on all";
    return NULL;
}

static const char *check_kinds(const Plan *plan, const Node *node, const Group *group) {
    const Node *first = group->members.items[0];
    if (op_is_opaque(node->op) || (op_is_opaque(first->op) && first->op != OP_CONTRACT))
        return "one of them has loops of its own";
    if (first->attr.alone)
        return "a transpose goes faster alone";
    if (check_places(node, group))
        return check_places(node, group);
    const char *refusal = first->op == OP_CONTRACT ? check_epilogue(plan, node, group) : NULL;
    if (refusal)
        return refusal;
    if ((first->origin.part == PART_FORWARD) != (node->origin.part == PART_FORWARD) && node->op != OP_COPY &&
        !(node->origin.part == PART_BACKWARD && ends_forward_pass(plan, group)))
        return "it would be held from the forward pass to the backward one";
    if (group->cost + plan_of(plan, node)->cost > MOST_COST ||
        group->operands + plan_of(plan, node)->sources.count > MOST_OPERANDS)
        return "the kernel would be too large";
    return NULL;
}

// Whether a reduction with few results would take over a loop that could use all the threads.
static bool would_serialise(const Plan *plan, const Loops *loops, const Group *group) {
    Domain domain = {.shape = group->domain, .reduced = loops->reduced | group->reduced};
    for (int axis = 0; axis < MAX_RANK; axis++)
        domain.order.axes[axis] = (int8_t)axis;
    return loops->reduced != group->reduced && domain_is_serial(plan, &domain);
}

// Also assigns the node's slots.
static const char *check_loops(const Plan *plan, const Node *node, const Loops *loops, const Group *group) {
    NodePlan *own = plan_of(plan, node);
    bool is_epilogue = group->members.items[0]->op == OP_CONTRACT;
    if (is_epilogue && op_class(node->op) == CLASS_REDUCTION)
        return "an epilogue cannot reduce";
    Shape rows = shape_remove(group->domain, group->reduced);
    own->per_row = group->reduced && !loops->reduced && shape_equal(&loops->extents, &rows);
    if (!own->per_row && (is_epilogue || !shape_equal(&loops->extents, &group->domain)))
        return "their shapes or layouts differ";
    if (loops->reduced && group->reduced && loops->reduced != group->reduced)
        return "they reduce different axes";
    if (!own->per_row && would_serialise(plan, loops, group))
        return "a large loop would run serially";
    bool has_stages = !is_epilogue && (loops->reduced || group->reduced);
    if (has_stages && (group->assigns_state || assigns_state(plan, node)))
        return "a later stage could read a state after its update";
    assign_slots(own, loops, shape_all_axes(&group->domain) & ~(own->per_row ? group->reduced : 0));
    return NULL;
}

static const char *check_reads(const Fuser *fuser, const Node *node, const Group *group) {
    const NodePlan *own = plan_of(fuser->plan, node);
    FOR_EACH (source, own->sources)
        if (plan_of(fuser->plan, source->node)->group == group &&
            !reads_in_step(own, source, plan_of(fuser->plan, source->node)))
            return "it reads other elements than the kernel has just computed";
    FOR_EACH (item, *readers_before(fuser, node)) {
        const NodePlan *reader = plan_of(fuser->plan, *item);
        FOR_EACH (source, reader->sources)
            if (reader->group == group && source->node->op == OP_STATE &&
                source->node->attr.index == own->result->index && !reads_in_step(reader, source, own))
                return "the kernel reads other elements of the state";
    }
    return NULL;
}

// Marks `from` and what it needs, among the groups after `group`. False if it needs `group` itself.
static bool mark_needed(Fuser *fuser, Group *from, const Group *group) {
    if (from == group)
        return false;
    if (from->position < group->position || from->visit == fuser->visit)
        return true;
    from->visit = fuser->visit;
    FOR_EACH (needed, from->needs)
        if (!mark_needed(fuser, *needed, group))
            return false;
    return true;
}

// Moves the other groups that the node needs ahead of `group`.
static const char *make_room(Fuser *fuser, const Group *alone, Group *group) {
    Plan *plan = fuser->plan;
    if (plan->groups.count - group->position > FURTHEST_PRODUCER)
        return "they are too far apart";
    fuser->visit++;
    FOR_EACH (needed, alone->needs)
        if (*needed != group && !mark_needed(fuser, *needed, group))
            return "another kernel must run between them";
    Group *delayed[FURTHEST_PRODUCER];
    int delayed_count = 0, next = group->position;
    for (int i = next; i < plan->groups.count; i++) {
        Group *other = plan->groups.items[i];
        if (other->visit == fuser->visit)
            plan->groups.items[other->position = next++] = other;
        else
            delayed[delayed_count++] = other;
    }
    for (int i = 0; i < delayed_count; i++)
        plan->groups.items[delayed[i]->position = next++] = delayed[i];
    return NULL;
}

// ---- Grouping. ----

static void add_need(Arena *arena, Group *group, Group *needed) {
    if (needed && needed != group && (!group->needs.count || group->needs.items[group->needs.count - 1] != needed))
        vec_push(arena, &group->needs, needed);
}

static Group *group_of_one(const Fuser *fuser, const Node *node, const Loops *loops) {
    const Plan *plan = fuser->plan;
    Arena *arena = plan->graph->arena;
    const NodePlan *own = plan_of(plan, node);
    Group *group = NEW(arena, Group);
    *group = (Group){.domain = loops->extents,
                     .reduced = loops->reduced,
                     .cost = own->cost,
                     .operands = own->sources.count + 1,
                     .assigns_state = assigns_state(plan, node)};
    vec_push(arena, &group->members, node);
    FOR_EACH (source, own->sources)
        add_need(arena, group, plan_of(plan, source->node)->group);
    FOR_EACH (reader, *readers_before(fuser, node))
        add_need(arena, group, plan_of(plan, *reader)->group);
    return group;
}

static void join(const Plan *plan, const Group *alone, Group *group) {
    const Node *node = alone->members.items[0];
    plan_of(plan, node)->group = group;
    vec_push(plan->graph->arena, &group->members, node);
    group->reduced |= alone->reduced;
    group->cost += alone->cost;
    group->operands += alone->operands;
    group->assigns_state |= alone->assigns_state;
    FOR_EACH (needed, alone->needs)
        add_need(plan->graph->arena, group, *needed);
}

static const char *try_to_join(Fuser *fuser, const Group *alone, const Loops *loops, Group *group) {
    const Plan *plan = fuser->plan;
    const Node *node = alone->members.items[0];
    const char *why_not = check_kinds(plan, node, group);
    why_not = why_not ? why_not : check_loops(plan, node, loops, group);
    why_not = why_not ? why_not : check_reads(fuser, node, group);
    why_not = why_not ? why_not : make_room(fuser, alone, group);
    if (!why_not)
        join(plan, alone, group);
    return why_not;
}

// The group that the node reads from and that runs last before `limit`, or NULL.
static Group *latest_producer(const Plan *plan, const Node *node, int limit) {
    Group *latest = NULL;
    FOR_EACH (source, plan_of(plan, node)->sources) {
        Group *group = plan_of(plan, source->node)->group;
        if (group && group->position < limit && (!latest || group->position > latest->position))
            latest = group;
    }
    return latest;
}

// Whether one kernel for both would save reading something twice, or a launch that does next to nothing.
static bool are_siblings(const Plan *plan, const Node *node, const Group *group) {
    const NodePlan *own = plan_of(plan, node);
    if (group->members.items[0]->op == OP_CONTRACT)
        return false;
    if (node->repeat)
        return true; // its launch would be paid for at every step
    if (!group->domain.rank)
        return node->origin.part == PART_UPDATE;
    FOR_EACH (member, group->members) {
        const NodePlan *other = plan_of(plan, *member);
        if (own->container && own->container == other->container && !own->sources.count && !other->sources.count)
            return true;
        FOR_EACH (source, own->sources)
            FOR_EACH (known, other->sources)
                if (source->node == known->node && shape_long_axes(&source->node->shape))
                    return true;
    }
    return false;
}

static bool join_some_group(Fuser *fuser, Group *alone, const Loops *loops) {
    const Plan *plan = fuser->plan;
    const Node *node = alone->members.items[0];
    Group *attention = attention_group_for(plan, node);
    if (attention && !check_places(node, attention) && !make_room(fuser, alone, attention)) {
        join(plan, alone, attention);
        if (node->op == OP_COPY)
            plan_of(plan, view_base(node->operands[0]))->lies_in = node;
        return true;
    }
    if (op_is_opaque(node->op))
        return false;
    for (Group *group = latest_producer(plan, node, plan->groups.count); group;
         group = latest_producer(plan, node, group->position)) {
        const char *why_not = try_to_join(fuser, alone, loops, group);
        if (!why_not)
            return true;
        alone->why_apart = alone->why_apart ? alone->why_apart : why_not;
    }
    // A sibling would have to wait for the loss's kernel, which the gradient could then not join if it needs that
    // sibling.
    const Group *producer = latest_producer(plan, node, plan->groups.count);
    if (producer && node->origin.part == PART_FORWARD && op_class(node->op) == CLASS_REDUCTION &&
        ends_forward_pass(plan, producer))
        return false;
    for (int i = plan->groups.count - 1; i >= MAX(0, plan->groups.count - FURTHEST_SIBLING); i--)
        if (are_siblings(plan, node, plan->groups.items[i]) && !try_to_join(fuser, alone, loops, plan->groups.items[i]))
            return true;
    return false;
}

// Appends the groups of one loop, or of none, with those of each inner loop just before its end. Only that end reads
// them, so they can wait.
static void gather_repeats(Plan *plan, Group *const *groups, int count, const Repeat *repeat) {
    for (int i = 0; i < count; i++) {
        const Node *first = groups[i]->members.items[0];
        if (first->repeat != repeat)
            continue;
        if (first->op == OP_REPEAT)
            gather_repeats(plan, groups, i, first->attr.repeat);
        vec_push(plan->graph->arena, &plan->groups, groups[i]);
    }
}

void fuse(Plan *plan) {
    Dependences dependences = find_dependences(plan);
    Fuser fuser = {plan, dependences.state_readers, 0};
    FOR_EACH (node, dependences.order) {
        NodePlan *own = plan_of(plan, *node);
        Loops loops = loops_of(plan, *node);
        Group *alone = group_of_one(&fuser, *node, &loops);
        if (!plan->compilation->options.optimize || !join_some_group(&fuser, alone, &loops)) {
            own->group = alone;
            own->per_row = false;
            assign_slots(own, &loops, shape_all_axes(&loops.extents));
            alone->position = plan->groups.count;
            vec_push(plan->graph->arena, &plan->groups, alone);
        }
        own->escapes = own->result != NULL;
        FOR_EACH (source, own->sources)
            plan_of(plan, source->node)->escapes |= plan_of(plan, source->node)->group != own->group;
    }
    int count = plan->groups.count;
    Group **groups = arena_copy(plan->graph->arena, (const void *)plan->groups.items, (size_t)count * sizeof(Group *));
    plan->groups.count = 0;
    gather_repeats(plan, groups, count, NULL);
    ENSURE(plan->groups.count == count);
}
