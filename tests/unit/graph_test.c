// Merging, rewriting and verifying graphs.
#include "common/macros.h"
#include "ir/build.h"
#include "ir/inspect.h"
#include "ir/rewrite.h"
#include "tests/unit/check.h"

static Node *input(Graph *graph) {
    return graph_leaf(graph, OP_INPUT, TYPE_F32, SHAPE(dim_batch(), dim_of(4), dim_of(6)), 0);
}

static void test_merging(Arena *arena) {
    Graph *graph = graph_create(arena);
    Node *x = input(graph), *y = graph_unary(graph, OP_EXP, x);
    CHECK(graph_unary(graph, OP_EXP, input(graph)) == y);
    CHECK(graph_constant_like(graph, x, 0.1) == graph_constant_like(graph, x, 0.1f));
    CHECK(graph_constant_like(graph, x, 0.0) != graph_constant_like(graph, x, -0.0));
    Node again = *y;
    again.attr.version = 1;
    CHECK(graph_add(graph, &again) != y);
    graph->origin.place = PLACE_HOST;
    CHECK(graph_unary(graph, OP_EXP, x) != y);
}

static Node *drop_sines(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)context;
    if (old->op != OP_SIN)
        return NULL;
    graph_unary(into, OP_COS, operands[0]); // which nothing needs
    return operands[0];
}

static void test_rewriting_a_long_chain(Arena *arena) {
    enum { LENGTH = 50000 };
    Graph *graph = graph_create(arena);
    Node *x = input(graph);
    for (int i = 0; i < LENGTH; i++)
        x = graph_unary(graph, OP_SIN, graph_unary(graph, OP_NEG, x));
    x->name = "last";
    graph_add_result(graph, RESULT_OUTPUT, 0, x);
    graph_unary(graph, OP_EXP, x);
    Graph *rewritten = graph_rewrite(graph, drop_sines, NULL);
    CHECK_INT(rewritten->nodes.count, 1 + LENGTH);
    CHECK_STRING(rewritten->results.items[0].node->name, "last");
    CHECK_INT(graph_unary(rewritten, OP_COS, rewritten->results.items[0].node)->id, 1 + LENGTH);
}

static void test_flawed_nodes(Arena *arena) {
    Graph *graph = graph_create(arena);
    Node *x = input(graph), *ids = graph_cast(graph, x, TYPE_I32), *top = graph_reduce(graph, OP_MAX, x, BIT(1));
    Node *images = graph_constant(graph, TYPE_F32, SHAPE(dim_of(2), dim_of(2), dim_of(3), dim_of(3)), 1);
    Node *windows = graph_window(graph, x, 2, 2, 2, 1);
    const Node *sound[] = {
        graph_binary(graph, OP_ADD, x, top),
        graph_binary(graph, OP_LT, x, x),
        graph_copy(graph, x, NULL),
        graph_reshape(graph, x, SHAPE(dim_times(dim_batch(), 4), dim_of(6))),
        graph_move_axis(graph, x, 1, 2),
        graph_slice(graph, x, 2, dim_of(1), 2, dim_of(3)),
        graph_pad(graph, x, 1, dim_of(1), 1, dim_of(5), 0),
        windows,
        graph_fold(graph, windows, 2, 2, 1, dim_of(6)),
        graph_lookup(graph, x, ids),
        graph_gather(graph, x, ids, 1),
        graph_scatter(graph, top, ids, x, 1, false),
        top,
        graph_contract(graph, x, top, BIT(2)),
        graph_concat(graph, (Node *[]){x, top}, 2, 1),
        graph_standardize(graph, x, top, top, BIT(1)),
        graph_conv(graph, images, images, (ConvGeometry){{1, 1}, {0, 0}, {1, 1}, 1}),
    };
    for (int i = 0; i < COUNT_OF(sound); i++) {
        const char *name = op_name(sound[i]->op);
        CHECK_THAT(!node_flaw(sound[i]), "%s is refused", name);
        Node wrong = *sound[i];
        wrong.type = TYPE_U8;
        CHECK_THAT(node_flaw(&wrong), "%s passes with the wrong type", name);
        wrong = *sound[i];
        wrong.shape.dims[0] = dim_with_multiple(wrong.shape.dims[0], dim_multiple(wrong.shape.dims[0]) + 1);
        CHECK_THAT(node_flaw(&wrong), "%s passes with the wrong shape", name);
        wrong = *sound[i];
        wrong.attr.start = dim_with_multiple(wrong.attr.start, dim_multiple(wrong.attr.start) + 1);
        wrong.attr.dilation++;
        wrong.attr.order[0] = 1;
        Op op = wrong.op;
        if (op == OP_COPY || op == OP_PERMUTE || op == OP_SLICE || op == OP_PAD || op == OP_WINDOW || op == OP_FOLD)
            CHECK_THAT(node_flaw(&wrong), "%s passes with the wrong attributes", name);
    }
}

static void test_flawed_graphs(Arena *arena) {
    Model model = {.arena = arena};
    Graph *graph = graph_create(arena), *other = graph_create(arena);
    Node *x = input(graph), *y = graph_unary(graph, OP_EXP, x);
    CHECK(graph_flaw(&model, graph)); // the input is not declared
    vec_push(arena, &model.inputs, (Declaration){.name = "x", .type = TYPE_F32, .shape = x->shape});
    CHECK(!graph_flaw(&model, graph));
    y->operands[0] = input(other);
    CHECK(graph_flaw(&model, graph));
    y->operands[0] = x;
    graph_add_result(graph, RESULT_LOSS, 0, y);
    CHECK(graph_flaw(&model, graph));
}

int main(void) {
    Arena *arena = arena_create();
    test_merging(arena);
    test_rewriting_a_long_chain(arena);
    test_flawed_nodes(arena);
    test_flawed_graphs(arena);
    arena_destroy(arena);
    return 0;
}
