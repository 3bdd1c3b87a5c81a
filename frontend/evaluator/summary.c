#include "frontend/evaluator/summary.h"

#include "frontend/evaluator/weights.h"

#include <string.h>

enum { COLUMN_COUNT = 6, TEXT_COLUMNS = 3 };

typedef struct {
    const char *cells[COLUMN_COUNT];
} Row;

typedef VEC(Row) Rows;

static double elements(const Shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (double)dim_at(shape->dims[axis], 1);
    return count;
}

double summary_flops(Evaluator *ev) {
    while (ev->nodes_counted < ev->graph->nodes.count)
        ev->flops += 2 * node_multiplications(ev->graph->nodes.items[ev->nodes_counted++], 1); // and as many additions
    return ev->flops;
}

// Such as "1,234,567".
static const char *grouped(Arena *arena, double count) {
    const char *digits = arena_format(arena, "%.0f", count);
    Text text = {.arena = arena};
    for (size_t left = strlen(digits); left; left--)
        text_printf(&text, "%c%s", *digits++, left > 1 && left % 3 == 1 ? "," : "");
    return text_string(&text);
}

// Adds the elements of each `param` to the instances that hold it, and gives their total.
static double count_weights(Evaluator *ev) {
    double total = 0;
    FOR_EACH (weight, ev->weights) {
        double count = weight->is_buffer ? 0 : elements(&weight->state->shape);
        for (Instance *holder = weight->owner; holder; holder = holder->owner)
            holder->weights += count;
        total += count;
    }
    return total;
}

static Rows list_rows(Evaluator *ev) {
    Arena *arena = ev->arena;
    double weights = count_weights(ev);
    Rows rows = {0};
    vec_push(arena, &rows, (Row){{"name", "layer", "result", "calls", "weights", "flops/row"}});
    FOR_EACH (each, ev->instances) {
        Instance *instance = *each;
        const char *name = instance_name(ev, instance);
        bool is_callable = scope_find(instance->members, eval_intern(ev, "forward")) != NULL;
        if (!name || (instance->members->in_library && !is_callable)) // an optimiser or a reader
            continue;
        Row row = {{name, instance->layer->text, instance->calls ? value_describe(ev, instance->result) : "",
                    grouped(arena, instance->calls), grouped(arena, instance->weights),
                    grouped(arena, instance->flops)}};
        vec_push(arena, &rows, row);
    }
    FOR_EACH (weight, ev->weights)
        if (!weight->owner && !weight->is_buffer) {
            const char *type = value_describe(ev, (Value){.kind = VALUE_TENSOR, .tensor = weight->state});
            vec_push(arena, &rows,
                     (Row){{weight->name, "param", type, "", grouped(arena, elements(&weight->state->shape)), ""}});
        }
    Row total = {{"total", "", "", "", grouped(arena, weights), grouped(arena, summary_flops(ev))}};
    vec_push(arena, &rows, total);
    return rows;
}

static void print_rows(Text *out, Rows rows) {
    int widths[COLUMN_COUNT] = {0};
    FOR_EACH (row, rows)
        for (int column = 0; column < COLUMN_COUNT; column++)
            widths[column] = MAX(widths[column], (int)strlen(row->cells[column]));
    FOR_EACH (row, rows) {
        int shown = *row->cells[COLUMN_COUNT - 1] ? COLUMN_COUNT : COLUMN_COUNT - 1;
        for (int column = 0; column < shown; column++)
            text_printf(out, "%*s%s", column < TEXT_COLUMNS ? -widths[column] : widths[column], row->cells[column],
                        column + 1 < shown ? "  " : "\n");
    }
}

void summary_print(Evaluator *ev, Text *out) {
    print_rows(out, list_rows(ev));
    double frozen = 0, buffers = 0;
    FOR_EACH (weight, ev->weights) {
        frozen += weight->frozen ? elements(&weight->state->shape) : 0;
        buffers += weight->is_buffer ? elements(&weight->state->shape) : 0;
    }
    if (frozen > 0)
        text_printf(out, "%s of the weights are frozen.\n", grouped(ev->arena, frozen));
    if (buffers > 0)
        text_printf(out, "Buffers hold %s more values.\n", grouped(ev->arena, buffers));
}
