#include "passes/rows/row_numbers.h"

#include "common/macros.h"
#include "ir/build.h"

uint32_t model_masked_sizes(const Model *model) {
    uint32_t masked = 0;
    for (int i = 0; i < model->declared_sizes.count; i++)
        masked |= model->declared_sizes.items[i].is_masked ? BIT(i) : 0;
    return masked;
}

void add_row_numbers_input(Model *model) {
    if (!model_masked_sizes(model))
        return;
    vec_push(model->arena, &model->inputs, (Declaration){"row numbers", TYPE_I32, SHAPE(dim_batch()), {0}});
    vec_push(model->arena, &model->readers, (DlcReader){.kind = DLC_READER_ROW_NUMBERS});
}

Node *row_numbers(Graph *graph, const Model *model, bool may_be_grouped) {
    for (int i = 0; may_be_grouped && i < model->readers.count; i++)
        if (model->readers.items[i].kind == DLC_READER_ROW_NUMBERS)
            return graph_leaf(graph, OP_INPUT, TYPE_I32, SHAPE(dim_batch()), i);
    Node *places = graph_iota(graph, TYPE_I32, dim_batch());
    return graph_binary(graph, OP_ADD, places, graph_control(graph, DLC_CONTROL_FIRST_ROW));
}

Node *grouped_iota(Graph *graph, const Model *model, const Node *iota) {
    Dim each = dim_div(iota->shape.dims[0], dim_batch());
    Node *rows = graph_cast(graph, row_numbers(graph, model, true), iota->type);
    Node *starts = graph_binary(graph, OP_MUL, rows, graph_size(graph, iota->type, each));
    starts = graph_reshape(graph, starts, SHAPE(dim_batch(), dim_of(1)));
    return graph_reshape(graph, graph_binary(graph, OP_ADD, starts, graph_iota(graph, iota->type, each)), iota->shape);
}
