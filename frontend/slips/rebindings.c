// Assignments that were meant to change something, and only bind a name: `total += x` for a buffer, `w = clamp(w, ...)`
// for a param, or `loss += penalty` inside a function.
//
// Reusing a name is allowed, as in `w = w * mask`. So most of these count as slips only if nothing reads the new value.
#include "frontend/evaluator/weights.h"
#include "frontend/slips/findings.h"

typedef enum { REBINDS_BUFFER, REBINDS_PARAM, HIDES_OUTER_NAME, SETS_ITEM } Rebound;

struct Rebinding {
    Rebound what;
    const Syntax *target;
    Location declared_at;   // of the weight
    bool looks_like_update; // so it is suspect even if it is read
    bool read;
};

static bool mentions(const Syntax *expression, const char *name) {
    if (!expression)
        return false;
    FOR_EACH (child, expression->children)
        if (mentions(*child, name))
            return true;
    return expression->kind == SYNTAX_NAME && expression->text == name;
}

// The weight that was declared with this binding's name, if the name still stands for it. Otherwise NULL.
static const Weight *declared_weight(const Evaluator *ev, const Binding *binding) {
    if (binding->is_buffer)
        return &ev->weights.items[binding->buffer];
    const Weight *weight = weight_of(ev, binding->value);
    return weight && weight->key == binding->name ? weight : NULL;
}

static bool could_be_stored(Value value, const Weight *weight) {
    if (value.kind != VALUE_TENSOR)
        return value_is_numeric(value);
    Shape both;
    return shape_broadcast(&value.tensor->shape, &weight->state->shape, &both) &&
           shape_equal(&both, &weight->state->shape);
}

// Whether a buffer's new value comes from the data, ignores the old one, or counts on from it.
static bool is_new_content(Evaluator *ev, Value value, const Weight *buffer) {
    if (value.kind != VALUE_TENSOR)
        return true;
    const Node *node = value.tensor;
    if (slips_ancestry(ev, node) != FROM_WEIGHTS)
        return true;
    if ((node->op != OP_ADD && node->op != OP_SUB) || node->operands[0] != buffer->state)
        return false;
    const Node *increment = view_base(node->operands[1]);
    return increment->op == OP_SIZE || (increment->op == OP_CONSTANT && increment->attr.number >= 1); // no epsilon
}

static Rebinding *record(Evaluator *ev, Rebinding rebinding) {
    Slips *slips = ev->slips;
    void **known = map_slot_address(slips->arena, &slips->rebindings_by_target, rebinding.target);
    if (!*known) {
        *known = arena_copy(slips->arena, &rebinding, sizeof rebinding);
        vec_push(slips->arena, &slips->rebindings, *known);
    }
    return *known;
}

Rebinding *slips_see_assignment(Evaluator *ev, const Scope *scope, const Syntax *assignment, const Syntax *target,
                                Value value) {
    if (scope->in_library || scope->kind == SCOPE_SETTINGS)
        return NULL;
    const Scope *bound_in = scope_resolve(scope, target->text);
    bool declares_member = scope->kind == SCOPE_LAYER && bound_in != scope;
    if (!bound_in || bound_in->in_library || declares_member)
        return NULL;
    bool compound = syntax_is_compound(assignment);
    const Weight *weight = declared_weight(ev, scope_find(bound_in, target->text));
    if (!weight && assignment->kind == SYNTAX_SET_ITEM)
        return record(ev, (Rebinding){.what = SETS_ITEM, .target = target});
    if (!weight || !(compound || could_be_stored(value, weight)))
        return compound && bound_in != scope ? record(ev, (Rebinding){.what = HIDES_OUTER_NAME, .target = target})
                                             : NULL;
    Rebinding rebinding = {.target = target, .declared_at = weight->at};
    if (weight->is_buffer) {
        rebinding.what = REBINDS_BUFFER;
        // A function may well have a name of its own that the top level has too.
        bool coincides =
            bound_in == ev->top && scope != bound_in && !mentions(assignment->children.items[1], target->text);
        rebinding.looks_like_update = compound || (!coincides && is_new_content(ev, value, weight));
    } else {
        rebinding.what = REBINDS_PARAM;
        rebinding.looks_like_update = compound && !slips_in_loop(ev); // a loop may adapt a copy, step by step
    }
    return record(ev, rebinding);
}

void slips_see_read(const Binding *binding) {
    if (binding->rebinding)
        binding->rebinding->read = true;
}

void slips_see_update(Evaluator *ev, const Weight *buffer) {
    *map_slot(ev->slips->arena, &ev->slips->updated_buffers, &buffer->at, sizeof buffer->at) = ev->slips;
}

static bool is_slip(const Slips *slips, const Rebinding *rebinding) {
    bool updated_properly = map_get(&slips->updated_buffers, &rebinding->declared_at, sizeof(Location)) != NULL;
    return !rebinding->read || (rebinding->looks_like_update && !updated_properly);
}

void slips_report_rebindings(Evaluator *training) {
    FOR_EACH (each, training->slips->rebindings) {
        const Rebinding *rebinding = *each;
        if (!is_slip(training->slips, rebinding))
            continue;
        const char *name = rebinding->target->text;
        Location at = rebinding->target->at;
        if (rebinding->what == REBINDS_BUFFER)
            slips_warn(training, at,
                       "this rebinds the name `%s`, and the buffer keeps its value; set it with `%s := ...`, "
                       "or give the new value another name",
                       name, name);
        else if (rebinding->what == REBINDS_PARAM)
            slips_warn(training, at,
                       "this rebinds the name `%s`, and the param keeps its value, which only the optimiser changes; "
                       "give the new value another name and use that, or keep it in a `buffer`",
                       name);
        else if (rebinding->what == SETS_ITEM)
            slips_warn(training, at,
                       "this binds `%s` to a changed copy, which nothing reads; other names for the old value keep it, "
                       "so a function must return the copy",
                       name);
        else
            slips_warn(training, at,
                       "this binds a new `%s` in this function, and the outer one keeps its value; "
                       "return the value, and assign it there",
                       name);
    }
}
