#include "frontend/assemble/input_links.h"

#include "ir/attention.h"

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

void input_links_find(Evaluator *training) {
    Model *model = training->model;
    const Graph *graphs[] = {entries_graph(&model->entries, DLC_TASK_EVAL),
                             entries_graph(&model->entries, DLC_TASK_PREDICT)};
    for (int i = 0; i < COUNT_OF(graphs); i++) {
        if (!graphs[i])
            continue;
        uint8_t *marks = NEW_ARRAY(training->arena, uint8_t, graphs[i]->nodes.count);
        for (int input = 0; input < model->inputs.count; input++)
            link_input(model, graphs[i], marks, input);
    }
}
