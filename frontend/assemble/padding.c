// Each graph is run on one padded element of the input, with everything else unknown, to see what becomes of it.
#include "frontend/assemble/padding.h"

#include "ir/op_cases.h"
#include "ir/scalar.h"
#include "ir/scan.h"

enum { MOST_STEPS_FROM_A_MASK = 12 };

// What is known of a node's element where the input is padded.
typedef struct {
    bool from_padding, is_known;
    double value;
} Element;

// Whether the node only chooses or rearranges the elements of that operand. A lookup's indices are not among these.
static bool passes_on(const Node *node, int operand) {
    switch (node->op) {
    case OP_PAD: return true;
    case OP_LOOKUP:
    case OP_GATHER: return operand == 0;
#define OP(...) CASE_UNLESS_CLASS(INDEXED, __VA_ARGS__)
#include "ir/ops.def"
    case OP_COUNT: break;
    }
    if (node->op == OP_SELECT)
        return operand > 0;
    if (node->op == OP_CHECK)
        return operand == 0;
    return op_class(node->op) == CLASS_VIEW || node->op == OP_CONCAT || node->op == OP_DETACH || node->op == OP_JOIN;
}

static Element passed_element(const Node *node, const Element *elements) {
    Element passed = {0};
    if (op_class(node->op) == CLASS_VIEW)
        return elements[node->operands[0]->id];
    for (int i = 0; i < node->operand_count; i++) {
        Element each = elements[node->operands[i]->id];
        if (!passes_on(node, i) || !each.from_padding)
            continue;
        each.is_known &= !passed.from_padding || (passed.is_known && passed.value == each.value);
        passed = each;
    }
    return passed;
}

static Element computed_element(const Node *node, const Element *elements) {
    Element result = {.is_known = true};
    double operands[MAX_ELEMENTWISE_OPERANDS] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        Element operand = elements[node->operands[i]->id];
        result.from_padding |= operand.from_padding;
        result.is_known &= operand.is_known;
        operands[i] = operand.value;
    }
    if (result.is_known)
        result.value = node->op == OP_CAST ? scalar_cast(node->type, node->operands[0]->type, operands[0])
                                           : scalar_apply(node->op, node->type, operands);
    // Only integers go on to be indices.
    result.from_padding &= node->type == TYPE_I32 || (node->type == TYPE_BOOL && result.is_known);
    return result;
}

static Element find_element(const Node *node, const Element *elements) {
    if (node->op == OP_CONSTANT)
        return (Element){.is_known = true, .value = node->attr.number};
    if (node->op == OP_SIZE && dim_is_static(node->attr.size))
        return (Element){.is_known = true, .value = (double)dim_constant(node->attr.size)};
    if (node->op == OP_SELECT && elements[node->operands[0]->id].is_known) {
        bool condition = elements[node->operands[0]->id].value != 0;
        return elements[node->operands[condition ? 1 : 2]->id];
    }
    if (op_class(node->op) == CLASS_ELEMENTWISE && node->op != OP_SELECT && node->op != OP_CHECK)
        return computed_element(node, elements);
    return passed_element(node, elements);
}

static bool is_value(Element element, bool from_padding, double value) {
    return element.from_padding == from_padding && element.is_known && element.value == value;
}

// Why the node needs padding to be 0 rather than `padding`, or NULL. A loss that tests for 0 masks the padding itself.
static const char *find_need(const Node *node, const Element *elements, double padding, bool is_loss) {
    Element first = node->operand_count > 0 ? elements[node->operands[0]->id] : (Element){0};
    Element second = node->operand_count > 1 ? elements[node->operands[1]->id] : (Element){0};
    if (node->op == OP_CHECK && first.from_padding && !(second.is_known && second.value != 0))
        return "uses it as an index";
    if (is_loss && node->op == OP_CAST && is_value(first, true, padding) && node->operands[0]->type == TYPE_I32)
        return "computes with it";
    bool tests_zero = (is_value(first, true, padding) && is_value(second, false, 0)) ||
                      (is_value(second, true, padding) && is_value(first, false, 0));
    return is_loss && tests_zero && (node->op == OP_EQ || node->op == OP_NE) ? "compares it with 0" : NULL;
}

static const char *place_text(Arena *arena, Location at) {
    return at.file ? arena_format(arena, "%s:%d", source_file_name(at.file), at.line) : "the program";
}

typedef struct {
    Arena *arena;
    int input;
    double padding;
    bool is_loss;
} Trial;

// Where and why the graph needs the input's padding to be 0, or NULL. For a loop's body, `given` has its parameters.
static const char *find_obstacle_in(const Trial *trial, const Graph *graph, const Element *given) {
    Element *elements = NEW_ARRAY(trial->arena, Element, graph->nodes.count);
    Node **leaders = scan_find_leaders(trial->arena, graph);
    FOR_EACH (each, graph->nodes) {
        const Node *node = *each;
        const char *need = find_need(node, elements, trial->padding, trial->is_loss);
        if (need)
            return arena_format(trial->arena, "%s %s", place_text(trial->arena, node->origin.at), need);
        if (leaders[node->id] == node) {
            Element *parameters = NEW_ARRAY(trial->arena, Element, node->operand_count);
            for (int i = 0; i < node->operand_count; i++)
                parameters[i] = elements[node->operands[i]->id];
            const char *obstacle = find_obstacle_in(trial, node->attr.body->graph, parameters);
            if (obstacle)
                return obstacle;
        }
        if (node->op == OP_INPUT && node->attr.index == trial->input)
            elements[node->id] = (Element){.from_padding = true, .is_known = true, .value = trial->padding};
        else if (given && node->op == OP_ARGUMENT)
            elements[node->id] = given[node->attr.index];
        else
            elements[node->id] = find_element(node, elements);
    }
    return NULL;
}

static const char *find_obstacle(const Evaluator *ev, int input, double padding) {
    const DlcTask tasks[] = {DLC_TASK_TRAIN, DLC_TASK_EVAL, DLC_TASK_PREDICT};
    const char *obstacle = NULL;
    for (int i = 0; i < COUNT_OF(tasks) && !obstacle; i++) {
        const Graph *graph = entries_graph(&ev->model->entries, tasks[i]);
        if (graph)
            obstacle = find_obstacle_in(&(Trial){ev->arena, input, padding, tasks[i] == DLC_TASK_TRAIN}, graph, NULL);
    }
    return obstacle;
}

// For each input: the first loss whose target holds its elements, and one that ignores another label.
typedef struct {
    const LossTarget *first, *rival;
} Losses;

static void add_loss(Losses *losses, const LossTarget *target) {
    if (!losses->first)
        losses->first = target;
    else if (target && target->ignore_index != losses->first->ignore_index)
        losses->rival = target;
}

static void add_losses(Losses *losses, Losses more) {
    add_loss(losses, more.first);
    add_loss(losses, more.rival);
}

// Goes back from the targets to the inputs that they are cut from.
static void find_losses(const Evaluator *run, Losses *by_input) {
    if (run->loss_targets.count == 0)
        return;
    Losses *by_node = NEW_ARRAY(run->arena, Losses, run->graph->nodes.count);
    FOR_EACH (target, run->loss_targets)
        add_loss(&by_node[target->node->id], target);
    for (int id = run->graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = run->graph->nodes.items[id];
        if (node->op == OP_INPUT)
            add_losses(&by_input[node->attr.index], by_node[id]);
        const Node *looped = node->op == OP_ARGUMENT ? map_get(&run->looped, &id, sizeof id) : NULL;
        if (looped)
            add_losses(&by_node[looped->id], by_node[id]);
        for (int i = 0; i < node->operand_count; i++)
            if (passes_on(node, i))
                add_losses(&by_node[node->operands[i]->id], by_node[id]);
    }
}

// Whether x is made from lengths(input) in a few steps, as a mask is.
static bool reads_lengths(const Model *model, const Node *x, int input, int steps) {
    if (x->op == OP_INPUT) {
        const DlcReader *reader = &model->readers.items[x->attr.index];
        return reader->kind == DLC_READER_LENGTHS && reader->measured_input == input;
    }
    for (int i = 0; steps && i < MIN(x->operand_count, 2); i++)
        if (reads_lengths(model, x->operands[i], input, steps - 1))
            return true;
    return false;
}

// Whether the program masks the target by the input's lengths, or has promised that padding changes nothing.
static bool padding_is_handled(const Model *model, int input, const LossTarget *target) {
    FOR_BITS (number, dim_declared_sizes(shape_elements(&model->inputs.items[input].shape)))
        if (model->declared_sizes.items[number].is_masked)
            return true;
    return reads_lengths(model, target->node, input, MOST_STEPS_FROM_A_MASK);
}

void padding_choose(const Evaluator *training) {
    Model *model = training->model;
    Losses *losses = NEW_ARRAY(training->arena, Losses, model->inputs.count);
    find_losses(training, losses);
    find_losses(training->evaluation, losses);
    for (int input = 0; input < model->inputs.count; input++) {
        const LossTarget *target = losses[input].first, *rival = losses[input].rival;
        const Declaration *declared = &model->inputs.items[input];
        bool has_own_padding = model->readers.items[input].part == DLC_TOKEN_LABELS;
        if (!target || declared->type != TYPE_I32 || declared->shape.rank < 2 || has_own_padding)
            continue;
        if (target->ignore_index == 0 && !rival)
            continue;
        const char *obstacle = rival ? "its losses differ in their ignore_index"
                                     : find_obstacle(training, input, (double)target->ignore_index);
        DlcReader *reader = &model->readers.items[input];
        if (!obstacle) {
            reader->padding = target->ignore_index;
            continue;
        }
        const LossTarget *counting = target->ignore_index == 0 ? rival : target;
        if (padding_is_handled(model, input, counting))
            continue;
        reader->padding_warning = arena_format(
            model->arena,
            "the loss at %s counts that padding as class 0, unless the program masks it. It cannot be the loss's "
            "ignore_index, %jd, since %s. Keep 0 for padding and give the loss ignore_index = 0, or read the target "
            "from an input of its own",
            place_text(training->arena, counting->at), counting->ignore_index, obstacle);
    }
}
