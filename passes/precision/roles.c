#include "passes/precision/roles.h"

#include "common/macros.h"
#include "ir/attention.h"
#include "ir/scan.h"

#include <math.h>

static const double LARGEST_NEUTRAL = 8; // a larger offset would push an activation's digits out

Part roles_part(const Roles *roles, const Node *node) {
    return roles->loop ? roles->loop_part : node->origin.part;
}

bool node_is_product(const Node *node) {
    return node->op == OP_CONTRACT || node->op == OP_CONV || node->op == OP_CONV_INPUT || node->op == OP_CONV_WEIGHT ||
           op_is_attention(node->op);
}

bool product_multiplies(const Node *product, int operand) {
    if (!op_is_attention(product->op))
        return true;
    return operand == ATTENTION_QUERY || operand == ATTENTION_KEY || operand == ATTENTION_VALUE ||
           operand == ATTENTION_DY;
}

bool product_gives_statistics(const Node *product) {
    bool is_for_mask = product->op == OP_ATTENTION_GRADIENT && product->attr.index == ATTENTION_MASK;
    return is_for_mask || product->op == OP_ATTENTION_LSE || product->op == OP_ATTENTION_DELTA;
}

// ---- Leaves ----

static Content content_of_number(double number) {
    return isfinite(number) && fabs(number) > LARGEST_NEUTRAL ? CONTENT_DATA : CONTENT_NEUTRAL;
}

static Content content_of_literal(const Node *literal) {
    Content content = CONTENT_NEUTRAL;
    for (int64_t i = 0; i < dim_constant(shape_elements(&literal->shape)) && content == CONTENT_NEUTRAL; i++)
        content = content_of_number(dlc_load(literal->type, literal->attr.data, i));
    return content;
}

// A buffer with a number for each channel is taken for a running statistic, and any other for a table of data.
static Role role_of_state(const Model *model, const Node *node) {
    const State *state = &model->states.items[node->attr.index];
    if (state->role == DLC_STATE_AVERAGE)
        state = &model->states.items[state->owner];
    if (state->role == DLC_STATE_WEIGHT)
        return (Role){.learned = true};
    bool is_statistic = !node_has_rows(node) && axes_count(shape_long_axes(&node->shape)) <= 1;
    return (Role){is_statistic ? CONTENT_NEUTRAL : CONTENT_DATA, .varies = node_has_rows(node)};
}

static Role role_of_leaf(const Model *model, const Node *node) {
    switch (node->op) {
    case OP_CONSTANT: return (Role){.content = content_of_number(node->attr.number)};
    case OP_LITERAL: return (Role){.content = content_of_literal(node)};
    case OP_STATE: return role_of_state(model, node);
    case OP_RANDOM: return (Role){.varies = true};
    default: return (Role){CONTENT_DATA, .varies = node->op == OP_INPUT};
    }
}

// ---- Operations ----

static Role joined(Role a, Role b) {
    return (Role){MAX(a.content, b.content), .learned = a.learned || b.learned, .varies = a.varies || b.varies};
}

static Role role_of_sum(const Roles *roles, const Node *node) {
    // Choosing a constant instead, as a clamp or a mask does, moves no other value.
    bool only_chooses = node->op == OP_SELECT || node->op == OP_MAXIMUM || node->op == OP_MINIMUM;
    Role sum = {0};
    for (int i = 0; i < node->operand_count; i++) {
        const Node *operand = node->operands[i];
        if (!type_is_float(operand->type))
            sum.varies |= roles->of[operand->id].varies;
        else if (!only_chooses || operand->op != OP_CONSTANT)
            sum = joined(sum, roles->of[operand->id]);
    }
    return sum;
}

// The ops of one attention all decide alike. Learned probabilities that weigh data are not narrow.
static bool is_attention_narrowed(const Roles *roles, const Node *node) {
    Node *const *in = node->operands;
    if (node->op == OP_ATTENTION_DELTA)
        return roles->of[in[1]->id].is_narrowed;
    Role value = roles->of[in[ATTENTION_VALUE]->id];
    bool are_learned = roles->of[in[ATTENTION_QUERY]->id].learned || roles->of[in[ATTENTION_KEY]->id].learned;
    return !are_learned || value.learned || value.content != CONTENT_DATA;
}

// A layer's product and its gradients are narrow. The optimiser's, and those that no weight has a part in, are not. Nor
// is one of an activation and data, such as probabilities and the positions that they weigh.
static bool is_narrowed(const Roles *roles, const Node *product) {
    const Node *a = product->operands[0], *b = product->operands[1];
    Part part = roles_part(roles, product);
    if (op_is_attention(product->op))
        return is_attention_narrowed(roles, product);
    if (part == PART_UPDATE || !(node_has_rows(a) || node_has_rows(b)))
        return false;
    Role first = roles->of[a->id], second = roles->of[b->id];
    bool is_for_weight = part == PART_BACKWARD && !node_has_rows(product);
    return is_for_weight || role_is_weight(first) || role_is_weight(second) || (first.learned && second.learned);
}

static bool is_pooling(const Node *reduction) {
    for (const Node *x = reduction->operands[0]; op_class(x->op) == CLASS_VIEW; x = x->operands[0])
        if (x->op == OP_WINDOW)
            return true;
    return false;
}

static bool has_activation(const Roles *roles, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (roles->of[node->operands[i]->id].content == CONTENT_ACTIVATION)
            return true;
    return false;
}

// `sum` is the role that it would have if it added its operands up.
static Content content_of(const Roles *roles, const Node *node, Role sum) {
    switch (node->op) {
    case OP_CAST: return node->operands[0]->type == TYPE_BOOL ? CONTENT_NEUTRAL : CONTENT_DATA;
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_FLOORDIV:
    case OP_MOD:
    case OP_CUMSUM: return CONTENT_DATA;
    case OP_MUL:
    case OP_DIV:
    case OP_CHAIN:
    case OP_CHAIN_DIV: return has_activation(roles, node) ? CONTENT_ACTIVATION : sum.content;
    case OP_SIN: // these are near 1, whatever they were made of
    case OP_COS:
    case OP_TANH:
    case OP_ERF:
    case OP_SIGMOID:
    case OP_SOFTMAX:
    case OP_STANDARDIZE: return sum.learned ? CONTENT_ACTIVATION : CONTENT_NEUTRAL;
    case OP_SUM:
    case OP_MAX:
    case OP_MIN:
    case OP_MAX_AT:
        if (is_pooling(node))
            return sum.content;
        return sum.learned && sum.content != CONTENT_DATA ? CONTENT_NEUTRAL : CONTENT_DATA;
    default: return sum.content;
    }
}

static Role role_of(const Model *model, const Roles *roles, const Node *node) {
    Role role = node->operand_count ? role_of_sum(roles, node) : role_of_leaf(model, node);
    if (!type_is_float(node->type))
        return (Role){.varies = role.varies};
    role.is_narrowed = node_is_product(node) && is_narrowed(roles, node);
    if (role.is_narrowed)
        role.content = product_gives_statistics(node) ? CONTENT_NEUTRAL : CONTENT_ACTIVATION;
    else
        role.content = content_of(roles, node, role);
    if (role.content == CONTENT_ACTIVATION && !node_has_rows(node))
        role.content = CONTENT_NEUTRAL;
    return role;
}

// ---- Graphs and loops ----

static Roles *roles_create(const Graph *graph) {
    Roles *roles = NEW(graph->arena, Roles);
    roles->graph = graph;
    roles->of = NEW_ARRAY(graph->arena, Role, graph->nodes.count);
    roles->leaders = scan_find_leaders(graph->arena, graph);
    roles->bodies = NEW_ARRAY(graph->arena, Roles *, graph->nodes.count);
    return roles;
}

static void fill_roles(const Model *model, Roles *roles);

// A carry counts as data, because the errors of all steps would add up in it.
static Roles *roles_in_loop(const Model *model, const Roles *outer, const Node *leader) {
    const ScanBody *body = leader->attr.body;
    Roles *roles = roles_create(body->graph);
    roles->loop = leader;
    roles->loop_part = roles_part(outer, leader);
    FOR_EACH (parameter, body->parameters) {
        Role given = outer->of[leader->operands[parameter->argument->attr.index]->id];
        roles->of[parameter->argument->id] =
            joined(given, (Role){.content = parameter->next ? CONTENT_DATA : CONTENT_NEUTRAL});
    }
    for (bool grew = true; grew;) {
        fill_roles(model, roles);
        grew = false;
        FOR_EACH (parameter, body->parameters) {
            Role *carry = &roles->of[parameter->argument->id];
            Role both = parameter->next ? joined(*carry, roles->of[parameter->next->id]) : *carry;
            grew |= both.learned != carry->learned || both.varies != carry->varies;
            *carry = both;
        }
    }
    return roles;
}

static void fill_roles(const Model *model, Roles *roles) {
    FOR_EACH (item, roles->graph->nodes) {
        const Node *node = *item, *leader = roles->leaders[node->id];
        if (leader == node)
            roles->bodies[node->id] = roles_in_loop(model, roles, node);
        if (leader)
            roles->of[node->id] = joined(roles->bodies[leader->id]->of[node->attr.inner], (Role){0});
        else if (node->op != OP_ARGUMENT)
            roles->of[node->id] = role_of(model, roles, node);
    }
}

const Roles *find_roles(const Model *model, const Graph *graph) {
    Roles *roles = roles_create(graph);
    fill_roles(model, roles);
    return roles;
}
