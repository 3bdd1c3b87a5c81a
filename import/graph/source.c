#include "import/graph/source.h"

#include "frontend/evaluator/tensor.h"
#include "import/graph/expressions.h"
#include "import/graph/layers.h"
#include "import/shared/spelling.h"

#include <string.h>

typedef struct {
    Program *program;
    Arena *arena;
    NameSet globals;
    Text *out;
} Page;

static void print_wrapped(Page *page, const char *text) {
    Draft draft = DRAFT(page->arena);
    text_printf(&draft.text, "%s", text);
    draft_print(page->out, &draft, NULL);
}

// ---- Names ----

// A helper calls only those before it.
static void choose_helpers(Page *page) {
    for (int i = page->program->helpers.count - 1; i >= 0; i--) {
        Helper *helper = &page->program->helpers.items[i];
        helper->is_used = names_have(&page->globals, helper->name);
        if (helper->is_used)
            names_add_words(page->arena, &page->globals, helper->text, true);
    }
}

static void name_port(Page *page, NameSet *taken, Port *port, const char *kind) {
    const char *name = names_take(page->arena, taken, port->name);
    if (strcmp(name, port->name) != 0)
        program_warn(page->program, "the %s %.100s is called %s in the program", kind, port->name, name);
    port->name = name;
}

// Inputs and outputs come first, since their names matter most. An output is bound once the model has run, and so it
// may hide a function that the model calls.
static void name_ports(Page *page) {
    Program *program = page->program;
    NameSet *ports = NEW(page->arena, NameSet);
    names_add_words(page->arena, ports, LAYERS_FIXED_NAMES " loss scan one_example has_outputs", false);
    FOR_EACH (size, program->sizes) {
        names_add(page->arena, ports, size->name);
        names_add(page->arena, ports, arena_format(page->arena, "max_%s", size->name));
    }
    page->globals.outer = ports;
    layers_list_globals(program, program->model, true, &page->globals);
    choose_helpers(page);
    FOR_EACH (input, program->inputs) {
        name_port(page, &page->globals, input, "input");
        names_add(page->arena, ports, input->name);
        input->term->text = input->name;
    }
    FOR_EACH (output, program->outputs)
        if (!output->is_loss)
            name_port(page, ports, output, "output");
}

// ---- Inputs ----

// Whether an example's first axis, of size 1, can stand for the row.
static bool leads_with_one_row(const Program *program, const Port *port) {
    const Shape *shape = &port->term->value.tensor->shape;
    return program->example_rows == 1 && shape->rank && dim_is(shape->dims[0], 1);
}

static void write_inputs(Page *page) {
    Program *program = page->program;
    FOR_EACH (size, program->sizes) {
        text_printf(page->out, "const max_%s = %lld\n", size->name, (long long)size->bound);
        if (size->most)
            text_printf(page->out, "assert max_%s <= %lld, \"the model was exported for a %s of at most %lld\"\n",
                        size->name, (long long)size->most, size->name, (long long)size->most);
        text_printf(page->out, "size %s <= max_%s\n\n", size->name, size->name);
    }
    FOR_EACH (input, program->inputs) {
        const Node *tensor = input->term->value.tensor;
        int row_axis = input->row_axis < 0 && leads_with_one_row(program, input) ? 0 : input->row_axis;
        text_printf(page->out, "input %s: %s[batch", input->name, type_name(tensor->type));
        for (int axis = 0; axis < tensor->shape.rank; axis++)
            if (axis != row_axis)
                text_printf(page->out, ", %s", dim_text(page->arena, tensor->shape.dims[axis]));
        text_printf(page->out, "]\n");
        if (row_axis > 0)
            program_warn(program, "the model takes %s with its rows on axis %d; the program takes them first",
                         input->name, row_axis);
    }
    text_printf(page->out, "\n");
}

// ---- Outputs ----

static const char *names_listed(Page *page, const Port *ports, int count) {
    Text text = {.arena = page->arena};
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", ports[i].name);
    return text.bytes;
}

// The model's results, for arguments that are spelled already.
static const char *forward_call(Page *page, const char *arguments) {
    const Call *training = page->program->training_forward;
    if (!training || strcmp(training->method, "forward") == 0)
        return arena_format(page->arena, "forward(%s)", arguments);
    return arena_format(page->arena, "(%s if training else forward)(%s)", training->method, arguments);
}

static void write_output(Page *page, const Port *output, const char *value) {
    if (output->row_axis > 0) {
        program_warn(page->program, "the model gives %s with its rows on axis %d; the program gives them first",
                     output->name, output->row_axis);
        value = arena_format(page->arena, "%s.movedim(%d, 0)", value, output->row_axis);
    }
    if (output->row_axis < 0 && !output->is_loss)
        program_warn(page->program, "%s has no axis of rows, so it is a name in the program but not an output",
                     output->name);
    if (output->row_axis >= 0 || strcmp(value, output->name) != 0)
        print_wrapped(page, arena_format(page->arena, "  %s%s = %s\n", output->row_axis >= 0 ? "output " : "",
                                         output->name, value));
}

static void write_outputs(Page *page) {
    Program *program = page->program;
    Text arguments = {.arena = page->arena};
    FOR_EACH (input, program->inputs) {
        text_printf(&arguments, "%s%s", arguments.length ? ", " : "", input->name);
        if (input->row_axis > 0)
            text_printf(&arguments, ".movedim(0, %d)", input->row_axis);
    }
    const char *call = forward_call(page, arguments.bytes);
    if (program->outputs.count > 1)
        print_wrapped(page, arena_format(page->arena, "  %s = %s\n",
                                         names_listed(page, program->outputs.items, program->outputs.count), call));
    FOR_EACH (output, program->outputs)
        write_output(page, output, program->outputs.count > 1 ? output->name : call);
}

static void write_outputs_one_by_one(Page *page) {
    Program *program = page->program;
    Text arguments = {.arena = page->arena}, results = {.arena = page->arena};
    for (int i = 0; i < program->inputs.count; i++)
        text_printf(&arguments, "%s_row[%d]%s", i ? ", " : "", i,
                    leads_with_one_row(program, &program->inputs.items[i]) ? "[none]" : "");
    FOR_EACH (output, program->outputs)
        text_printf(&results, "%s%s%s", results.length ? ", " : "", output->name,
                    leads_with_one_row(program, output) ? "[0]" : "");
    const char *inputs = names_listed(page, program->inputs.items, program->inputs.count);
    const char *outputs = names_listed(page, program->outputs.items, program->outputs.count);
    print_wrapped(page,
                  arena_format(page->arena,
                               "  # The model has no batch size that can vary, so it takes one row after another.\n"
                               "  fn one_example(_, _row) {\n    %s = %s\n    return none, [%s]\n  }\n"
                               "  %s%s = scan(one_example, none, [%s])[1]\n",
                               outputs, forward_call(page, arguments.bytes), results.bytes, outputs,
                               program->outputs.count == 1 ? "," : "", inputs));
    FOR_EACH (output, program->outputs)
        text_printf(page->out, "  output %s = %s\n", output->name, output->name);
}

// ---- Tied and frozen weights ----

static void write_ties(Page *page, const Module *module, const char **gap) {
    FOR_EACH (member, module->members)
        FOR_EACH (name, (*member)->stored->other_names) {
            const char *quoted = spell_string(page->arena, *name);
            if ((*member)->is_kept && quoted) {
                text_printf(page->out, "%salso_save_as(%s, %s)\n", *gap,
                            member_reference(page->arena, *member, page->program->model), quoted);
                *gap = "";
            }
        }
    FOR_EACH (child, module->children)
        write_ties(page, *child, gap);
}

// Gives how many weights are trained.
static int list_frozen(Page *page, const Module *module, Text *frozen) {
    int trained = 0;
    FOR_EACH (each, module->members) {
        const Member *member = *each;
        if (!member->is_kept || member->stored->role != STORED_PARAMETER || !kind_is_float(member->stored->type->kind))
            continue;
        trained += !member->stored->is_frozen;
        if (member->stored->is_frozen)
            text_printf(frozen, "%s%s", frozen->length ? ", " : "",
                        member_reference(page->arena, member, page->program->model));
    }
    FOR_EACH (child, module->children)
        trained += list_frozen(page, *child, frozen);
    return trained;
}

// A model that is frozen whole was most likely frozen only to be exported.
static void write_frozen(Page *page) {
    Text frozen = {.arena = page->arena};
    if (list_frozen(page, page->program->model, &frozen) && frozen.length)
        print_wrapped(page, arena_format(page->arena, "\ntrain {\n  freeze = [%s]\n}\n", frozen.bytes));
}

void source_write(Program *program, const char *weights, Text *out) {
    Page page = {program, program->arena, .out = out};
    name_ports(&page);
    text_printf(out, "# Imported from %s. Run it with `--weights %s`.\n",
                spell_comment(page.arena, basename(program->graph->path)), spell_comment(page.arena, weights));
    text_printf(out, "# To train it, import this file in one that adds a `loss`.\n\n");
    write_inputs(&page);
    FOR_EACH (helper, program->helpers)
        if (helper->is_used)
            text_printf(out, "%s\n", helper->text);
    layers_write(program, &page.globals, out);
    write_ties(&page, program->model, &(const char *){"\n"});
    // A second call would need the model's own inputs in every command, and would update each batch norm twice.
    text_printf(out, "\nconst has_outputs = true   # a file that calls `forward` itself sets this to false first\n"
                     "if has_outputs {\n");
    if (program->rows == ROWS_ONE_BY_ONE)
        write_outputs_one_by_one(&page);
    else
        write_outputs(&page);
    text_printf(out, "}\n");
    write_frozen(&page);
}
