// Graphs as text and as Graphviz.
#include "ir/inspect.h"

#include "common/macros.h"
#include "ir/kernel.h"
#include "ir/op_cases.h"
#include "ir/scan.h"

#include <inttypes.h>

const char *node_label(Arena *arena, const Node *node) {
    return node->name ? arena_format(arena, "%%%d.%s", node->id, node->name) : arena_format(arena, "%%%d", node->id);
}

static void print_axes(Text *out, AxisSet axes) {
    const char *separator = " axes=";
    FOR_BITS (axis, axes) {
        text_printf(out, "%s%d", separator, axis);
        separator = ",";
    }
}

static void print_geometry(Text *out, ConvGeometry conv) {
    text_printf(out, " stride=%d,%d padding=%d,%d dilation=%d,%d groups=%d", conv.stride[0], conv.stride[1],
                conv.padding[0], conv.padding[1], conv.dilation[0], conv.dilation[1], conv.groups);
}

static void print_order(Text *out, const Node *node) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        text_printf(out, "%s%d", axis ? "," : " order=", node->attr.order[axis]);
}

static void print_elementwise(Text *out, const Node *node) {
    if (node->op == OP_CHECK)
        text_printf(out, " site=%d", node->attr.site);
    if (node->op == OP_COPY)
        print_order(out, node);
}

static void print_attention(Text *out, const Node *node) {
    static const char *const operands[] = {"query", "key", "value", "scores"};
    const Attributes *attr = &node->attr;
    if (node->op == OP_ATTENTION_GRADIENT)
        text_printf(out, " for=%s", operands[attr->index]);
    text_printf(out, " scale=%.9g%s%s", attr->number, attr->attention.is_causal ? " causal" : "",
                attr->masked ? " masked" : "");
    if (attr->attention.finite_factors)
        text_printf(out, " finite=%#x", attr->attention.finite_factors);
}

void node_print_attributes(Text *out, const Model *model, const Node *node) {
    static const char *const controls[DLC_CONTROL_COUNT] = {
        [DLC_CONTROL_STEP] = "step",
        [DLC_CONTROL_SEED_LOW] = "seed_low",
        [DLC_CONTROL_SEED_HIGH] = "seed_high",
        [DLC_CONTROL_FIRST_ROW] = "first_row",
        [DLC_CONTROL_WHOLE_ROWS] = "whole_rows",
        [DLC_CONTROL_SHARD_START] = "shard_start",
        [DLC_CONTROL_SHARD_ROWS] = "shard_rows",
        [DLC_CONTROL_RANK] = "rank",
        [DLC_CONTROL_IDLE] = "idle",
        [DLC_CONTROL_TOTAL_STEPS] = "total_steps",
    };
    const Attributes *attr = &node->attr;
    switch (node->op) {
    case OP_CONTRACT:
        if (attr->method)
            text_printf(out, " %s", attr->method->name);
        break;
    case OP_CONSTANT: text_printf(out, " %.9g", attr->number); break;
    case OP_INPUT: text_printf(out, " %s", model->inputs.items[attr->index].name); break;
    case OP_STATE: text_printf(out, " %s", model->states.items[attr->index].tensor.name); break;
    case OP_FLAG: text_printf(out, " %s", model->flags.items[attr->index].name); break;
    case OP_PARTIAL: text_printf(out, " %s", model->partials.items[attr->index].tensor.name); break;
    case OP_CONTROL: text_printf(out, " %s", controls[attr->index]); break;
    case OP_SIZE: text_printf(out, " %s", dim_text(out->arena, attr->size)); break;
    case OP_ARGUMENT: text_printf(out, " %d", attr->index); break;
    case OP_SCAN_LAST:
    case OP_SCAN_STACK: text_printf(out, " of=%s", node_label(out->arena, scan_inner(node))); break;
    case OP_STEP:
    case OP_SPLICE:
    case OP_TAPE:
    case OP_RECORD: text_printf(out, " start=%s", dim_text(out->arena, attr->start)); break;
    case OP_RANDOM: text_printf(out, " call=%d", attr->call); break;
#define OP(...) CASE_IF_CLASS(ELEMENTWISE, __VA_ARGS__)
#include "ir/ops.def"
        print_elementwise(out, node);
        break;
    case OP_PERMUTE: print_order(out, node); break;
    case OP_SLICE:
    case OP_PAD:
        text_printf(out, " axis=%d start=%s step=%" PRId64, attr->axis, dim_text(out->arena, attr->start), attr->step);
        if (node->op == OP_PAD)
            text_printf(out, " fill=%.9g", attr->number);
        break;
    case OP_WINDOW:
    case OP_FOLD:
        text_printf(out, " axis=%d step=%" PRId64 " dilation=%" PRId64, attr->axis, attr->step, attr->dilation);
        break;
    case OP_GATHER:
    case OP_CONCAT:
    case OP_CUMSUM: text_printf(out, " axis=%d", attr->axis); break;
    case OP_ARGSORT: text_printf(out, " axis=%d%s", attr->axis, attr->descending ? " descending" : ""); break;
    case OP_SCATTER: text_printf(out, " axis=%d %s", attr->axis, attr->takes_maximum ? "maximum" : "add"); break;
    case OP_ATTENTION_LSE:
    case OP_ATTENTION:
    case OP_ATTENTION_GRADIENT: print_attention(out, node); break;
    case OP_SOFTMAX: text_printf(out, "%s", attr->masked ? " masked" : ""); break;
    case OP_CONV:
    case OP_CONV_INPUT:
    case OP_CONV_WEIGHT:
        print_geometry(out, attr->conv);
        break;
        // These have `axes` at most.
#define OP(...) CASE_IF_CLASS(REDUCTION, __VA_ARGS__)
#include "ir/ops.def"
    case OP_LITERAL:
    case OP_IOTA:
    case OP_TRANSFER:
    case OP_ALL_SUM:
    case OP_ALL_GATHER:
    case OP_SCATTER_SUM:
    case OP_RESHAPE:
    case OP_BROADCAST:
    case OP_FLIP:
    case OP_LOOKUP:
    case OP_REPEAT:
    case OP_REWIND:
    case OP_SUPPRESS:
    case OP_COMPONENTS:
    case OP_RECTANGLES:
    case OP_DETACH:
    case OP_LOG_SOFTMAX:
    case OP_STANDARDIZE:
    case OP_MAX_AT:
    case OP_ROW_SUMS:
    case OP_ATTENTION_DELTA:
    case OP_GRADIENT:
    case OP_JOIN:
    case OP_COUNT: break;
    }
    print_axes(out, attr->axes);
    if (attr->version)
        text_printf(out, " version=%d", attr->version);
}

// "mlp.dl:12 backward gpu"
static const char *origin_text(Arena *arena, Origin origin) {
    static const char *const parts[] = {[PART_FORWARD] = "", [PART_BACKWARD] = " backward", [PART_UPDATE] = " update"};
    static const char *const places[] = {[PLACE_ANY] = "", [PLACE_HOST] = " cpu", [PLACE_GPU] = " gpu"};
    const SourceFile *file = origin.at.file;
    const char *line = file ? arena_format(arena, "%s:%d", source_file_name(file), origin.at.line) : "-";
    return arena_format(arena, "%s%s%s%s", line, parts[origin.part], places[origin.place],
                        origin.sharded ? " sharded" : "");
}

static const char *result_text(Arena *arena, const Model *model, const Result *result) {
    int index = result->index;
    switch (result->role) {
    case RESULT_OUTPUT: return arena_format(arena, "output %s", model->outputs.items[index].name);
    case RESULT_PARTIAL: return arena_format(arena, "partial %s", model->partials.items[index].tensor.name);
    case RESULT_LOGITS: return "logits";
    case RESULT_METRIC: return arena_format(arena, "metric %s", model->metrics.items[index].name);
    case RESULT_RATE: return arena_format(arena, "rate %s", model->rates.items[index].name);
    case RESULT_STATE: return arena_format(arena, "state %s", model->states.items[index].tensor.name);
    case RESULT_LOSS: break;
    }
    return "loss";
}

static void print_nodes(Text *out, const Model *model, const Graph *graph, int indent);

static void print_body(Text *out, const Model *model, const ScanBody *body, int indent) {
    Arena *arena = out->arena;
    text_printf(out, "%*sat each of %s steps%s:\n", indent, "", dim_text(arena, body->steps),
                body->reverse ? ", from the last" : "");
    print_nodes(out, model, body->graph, indent + 2);
    FOR_EACH (parameter, body->parameters)
        if (parameter->next)
            text_printf(out, "%*s  next %s <- %s\n", indent, "", node_label(arena, parameter->argument),
                        node_label(arena, parameter->next));
}

static void print_nodes(Text *out, const Model *model, const Graph *graph, int indent) {
    Arena *arena = out->arena;
    Node **leaders = scan_find_leaders(arena, graph);
    FOR_EACH (item, graph->nodes) {
        const Node *node = *item;
        text_printf(out, "%*s%s: %s%s = %s", indent, "", node_label(arena, node), type_name(node->type),
                    shape_text(arena, &node->shape), op_name(node->op));
        for (int i = 0; i < node->operand_count; i++)
            text_printf(out, "%s %s", i ? "," : "", node_label(arena, node->operands[i]));
        node_print_attributes(out, model, node);
        text_printf(out, "  # %s\n", origin_text(arena, node->origin));
        if (leaders[node->id] == node)
            print_body(out, model, node->attr.body, indent + 2);
    }
}

void graph_print(Text *out, const Model *model, const Graph *graph) {
    Arena *arena = out->arena;
    print_nodes(out, model, graph, 2);
    FOR_EACH (result, graph->results)
        text_printf(out, "  %s <- %s\n", result_text(arena, model, result), node_label(arena, result->node));
}

// As a Graphviz string, in which nothing of the text is markup.
static void print_quoted(Text *out, const char *text) {
    text_printf(out, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            text_printf(out, "\\%c", *text);
        else if (*text == '\n')
            text_printf(out, "\\n");
        else if (*text == '&')
            text_printf(out, "&amp;");
        else
            text_printf(out, "%c", (unsigned char)*text < ' ' ? ' ' : *text);
    }
    text_printf(out, "\"");
}

static void print_dot_node(Text *out, const Model *model, const Node *node) {
    static const char *const colours[] = {
        [PART_FORWARD] = "lightblue", [PART_BACKWARD] = "moccasin", [PART_UPDATE] = "palegreen"};
    Arena *arena = out->arena;
    Text label = {.arena = arena};
    text_printf(&label, "%s = %s", node_label(arena, node), op_name(node->op));
    node_print_attributes(&label, model, node);
    text_printf(&label, "\n%s%s\n%s", type_name(node->type), shape_text(arena, &node->shape),
                origin_text(arena, node->origin));
    text_printf(out, "  n%d [fillcolor=%s, label=", node->id,
                node->operand_count ? colours[node->origin.part] : "white");
    print_quoted(out, text_string(&label));
    text_printf(out, "];\n");
    for (int i = 0; i < node->operand_count; i++)
        text_printf(out, "  n%d -> n%d;\n", node->operands[i]->id, node->id);
}

void graph_print_dot(Text *out, const Model *model, const Graph *graph, const char *title) {
    text_printf(out, "digraph ");
    print_quoted(out, title);
    text_printf(out, " {\n  node [shape=box, style=filled];\n");
    FOR_EACH (node, graph->nodes)
        print_dot_node(out, model, *node);
    for (int i = 0; i < graph->results.count; i++) {
        const Result *result = &graph->results.items[i];
        text_printf(out, "  r%d [shape=ellipse, label=", i);
        print_quoted(out, result_text(out->arena, model, result));
        text_printf(out, "];\n  n%d -> r%d;\n", result->node->id, i);
    }
    text_printf(out, "}\n");
}
