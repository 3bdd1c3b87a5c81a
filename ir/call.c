#include "ir/call.h"

#include "ir/inspect.h"

#include <inttypes.h>

Sort call_sort(const Node *node) {
    Dim length = node->shape.dims[node->shape.rank - 1];
    return (Sort){dim_div(shape_elements(&node->shape), length), length, node->attr.descending};
}

static int64_t row_bytes(const Node *node) {
    return dim_constant(dim_div(node_bytes(node), node->shape.dims[0]));
}

Decoding call_decoding(const Node *node) {
    return (Decoding){node_decoder(node), node->shape.dims[0], row_bytes(node->operands[0]), row_bytes(node)};
}

Poly call_bytes(const Node *node) {
    Poly bytes = poly_of(node_bytes(node));
    for (int i = 0; i < node->operand_count; i++)
        bytes = poly_add(bytes, poly_of(node_bytes(node->operands[i])));
    return bytes;
}

static void print_sort(Text *out, const Node *node) {
    Sort sort = call_sort(node);
    text_printf(out, " p0: %s[%s, %s]%s", type_name(node->operands[0]->type), dim_text(out->arena, sort.rows),
                dim_text(out->arena, sort.length), sort.descending ? ", descending" : "");
}

static void print_decoding(Text *out, const Node *node) {
    Decoding decoding = call_decoding(node);
    text_printf(out, " p0: %s rows of %" PRId64 " x %" PRId64 ", to %" PRId64 " bytes each",
                dim_text(out->arena, decoding.rows), decoding.decoder.height, decoding.decoder.width,
                decoding.result_bytes);
}

static void print_composite(Text *out, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        text_printf(out, " p%d: %s%s,", i, type_name(node->operands[i]->type),
                    shape_text(out->arena, &node->operands[i]->shape));
    text_printf(out, " to %s%s", type_name(node->type), shape_text(out->arena, &node->shape));
    node_print_attributes(out, NULL, node);
}

void call_print(Text *out, const Node *node) {
    text_printf(out, "  p%d = %s of", node->operand_count, op_name(node->op));
    if (node->op == OP_ARGSORT)
        print_sort(out, node);
    else if (op_is_decoder(node->op))
        print_decoding(out, node);
    else
        print_composite(out, node);
    text_printf(out, "\n");
}
