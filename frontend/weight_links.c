#include "frontend/weight_links.h"

#include "ir/attention.h"

#include "frontend/weights.h"

#include <string.h>

enum { MAX_TIES = 1 << 16 };

// ---- Ties ----

// NULL unless the value is a weight or a named instance.
static const char *own_name(Evaluator *ev, Value value) {
    if (value.kind == VALUE_INSTANCE)
        return instance_name(ev, value.instance);
    bool is_weight = value.kind == VALUE_TENSOR && value.tensor->op == OP_STATE;
    return is_weight && value.tensor->attr.index < ev->weights.count ? ev->weights.items[value.tensor->attr.index].name
                                                                     : NULL;
}

static void tie_value(Evaluator *ev, const char *alias, Value value) {
    Model *model = ev->model;
    if (value.kind == VALUE_LIST && value.list->has_instances) {
        for (int i = 0; i < value.list->count && model->ties.count < MAX_TIES; i++)
            tie_value(ev, arena_format(ev->arena, "%s.%d", alias, i), value.list->items[i]);
        return;
    }
    const char *name = own_name(ev, value);
    if (name && strcmp(name, alias) != 0) {
        DlcTie tie = {arena_format(model->arena, "%s", alias), arena_format(model->arena, "%s", name), false};
        vec_push(model->arena, &model->ties, tie);
    }
}

static void tie_members(Evaluator *ev, const Scope *scope, const char *owner) {
    FOR_EACH (each, scope->bindings) {
        const Binding *binding = *each;
        if (!binding->is_loop_target)
            tie_value(ev, owner ? arena_format(ev->arena, "%s.%s", owner, binding->name) : binding->name,
                      binding->value);
    }
}

static void tie_copies(Evaluator *ev) {
    Model *model = ev->model;
    Map taken = {0};
    FOR_EACH (weight, ev->weights)
        *map_slot(ev->arena, &taken, weight->name, strlen(weight->name)) = weight;
    FOR_EACH (weight, ev->weights)
        FOR_EACH (copy, weight->copies) {
            void **holder = map_slot(ev->arena, &taken, *copy, strlen(*copy));
            eval_move(ev, weight->owner ? weight->owner->at : weight->at);
            if (*holder)
                eval_fail(ev, "`%s` cannot also be saved as `%s`, since that name is taken", weight->name, *copy);
            *holder = weight;
            DlcTie tie = {arena_format(model->arena, "%s", *copy), arena_format(model->arena, "%s", weight->name),
                          true};
            vec_push(model->arena, &model->ties, tie);
        }
}

void links_find_ties(Evaluator *training) {
    tie_copies(training);
    tie_members(training, training->top, NULL);
    FOR_EACH (instance, training->instances) {
        const char *name = instance_name(training, *instance);
        if (name)
            tie_members(training, (*instance)->members, name);
    }
}

// ---- Inputs ----

// What is known of a node. The first three hold for every input, and the rest for the one being followed.
enum {
    READS_INPUT = 1,
    READS_STATE = 2,
    READS_PARAM = 4,
    CARRIES_INPUT = 8,  // the input reaches it without passing through a layer's weights
    IS_COMPARED = 16,   // it is, or leads from the last weights to, what the input is compared with
    TAKES_INPUT = 32,   // it is, or is made into, the weights that the input passes through
    MAKES_COMPARED = 64 // likewise, for the last weights before the comparison
};

typedef struct {
    const Model *model;
    const Graph *graph;
    uint8_t *marks; // by node
} Walk;

static bool has(const Walk *walk, const Node *node, int marks) {
    return walk->marks[node->id] & marks;
}

// The operand that holds the weights, if the node is a lookup, a product or a convolution with such an operand.
static const Node *applied_weights(const Walk *walk, const Node *node) {
    bool applies = node->op == OP_LOOKUP || node->op == OP_GATHER || node->op == OP_CONTRACT || node->op == OP_CONV ||
                   node->op == OP_CONV_INPUT || node->op == OP_ATTENTION;
    int factors = node->op == OP_ATTENTION ? ATTENTION_VALUE + 1 : node->operand_count;
    for (int i = 0; applies && i < factors; i++)
        if (has(walk, node->operands[i], READS_STATE) && !has(walk, node->operands[i], READS_INPUT))
            return node->operands[i];
    return NULL;
}

// Gives whether the input passes through a `param`. A buffer, such as a table of class weights, does not stop it.
static bool follow_input(Walk *walk, int input) {
    bool meets_param = false;
    FOR_EACH (each, walk->graph->nodes) {
        const Node *node = *each;
        int marks = 0;
        if (node->op == OP_INPUT)
            marks = READS_INPUT | (node->attr.index == input ? CARRIES_INPUT : 0);
        if (node->op == OP_STATE)
            marks =
                READS_STATE | (walk->model->states.items[node->attr.index].role == DLC_STATE_WEIGHT ? READS_PARAM : 0);
        for (int i = 0; i < node->operand_count; i++)
            marks |= walk->marks[node->operands[i]->id] & (READS_INPUT | READS_STATE | READS_PARAM | CARRIES_INPUT);
        const Node *weights = marks & CARRIES_INPUT ? applied_weights(walk, node) : NULL;
        if (weights)
            walk->marks[weights->id] |= TAKES_INPUT;
        if (weights && has(walk, weights, READS_PARAM)) {
            marks &= ~CARRIES_INPUT;
            meets_param = true;
        }
        walk->marks[node->id] = (uint8_t)marks;
    }
    return meets_param;
}

static bool takes_bare_input(const Walk *walk, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (has(walk, node->operands[i], CARRIES_INPUT) && !has(walk, node->operands[i], READS_PARAM))
            return true;
    return false;
}

// Goes back from where the input is used to the states.
static void trace_weights(Walk *walk, bool is_target) {
    for (int id = walk->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = walk->graph->nodes.items[id];
        const Node *last_weights = has(walk, node, IS_COMPARED) ? applied_weights(walk, node) : NULL;
        bool compares = is_target && !last_weights && (has(walk, node, IS_COMPARED) || takes_bare_input(walk, node));
        if (last_weights)
            walk->marks[last_weights->id] |= MAKES_COMPARED;
        for (int i = 0; i < node->operand_count; i++) {
            const Node *operand = node->operands[i];
            walk->marks[operand->id] |= walk->marks[id] & (TAKES_INPUT | MAKES_COMPARED);
            if (compares && has(walk, operand, READS_INPUT) && !has(walk, operand, CARRIES_INPUT))
                walk->marks[operand->id] |= IS_COMPARED;
        }
    }
}

static void link_input(Model *model, const Graph *graph, uint8_t *marks, int input) {
    Walk walk = {model, graph, marks};
    trace_weights(&walk, !follow_input(&walk, input));
    FOR_EACH (each, graph->nodes) {
        const Node *node = *each;
        if (node->op == OP_STATE && has(&walk, node, TAKES_INPUT | MAKES_COMPARED)) {
            DlcInputLink link = {input, node->attr.index, has(&walk, node, MAKES_COMPARED)};
            vec_push(model->arena, &model->input_links, link);
        }
    }
}

void links_find_inputs(Evaluator *training) {
    Model *model = training->model;
    const Graph *graphs[] = {entries_graph(&model->entries, DLC_TASK_EVAL),
                             entries_graph(&model->entries, DLC_TASK_PREDICT)};
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        uint8_t *marks = graphs[i] ? NEW_ARRAY(training->arena, uint8_t, graphs[i]->nodes.count) : NULL;
        for (int input = 0; marks && input < model->inputs.count; input++)
            link_input(model, graphs[i], marks, input);
    }
}
