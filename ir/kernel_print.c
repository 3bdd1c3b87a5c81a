// Prints a kernel as nested loops, with each value just before its first use.
#include "ir/kernel.h"

#include "common/macros.h"
#include "ir/call.h"
#include "ir/inspect.h"
#include "ir/tiled_attention.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Text *out;
    const Kernel *kernel;
    bool *shown;
    int indent;
} Printer;

// The fewest digits that give the number back.
static const char *number_text(Arena *arena, double number, Type type) {
    const char *text = NULL;
    for (int digits = 6; digits <= 17; digits++) {
        text = arena_format(arena, "%.*g", digits, number);
        if (type == TYPE_F32 ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
    return text;
}

static const char *value_text(Arena *arena, const Instr *instr) {
    if (instr->kind == INSTR_LOOP)
        return arena_format(arena, "i%d", instr->loop);
    if (instr->kind == INSTR_CONSTANT)
        return number_text(arena, instr->number, instr->type);
    return arena_format(arena, "v%d", instr->id);
}

static const char *index_text(Arena *arena, const Index *index) {
    Text text = {.arena = arena};
    for (int i = 0; i < index->term_count; i++) {
        Term term = index->terms[i];
        text_printf(&text, "%s", i ? " + " : "");
        if (!dim_is(term.coefficient, 1))
            text_printf(&text, "%s*", dim_text(arena, term.coefficient));
        text_printf(&text, "%s", value_text(arena, term.atom));
    }
    if (!text.length || !poly_is_zero(index->constant))
        text_printf(&text, "%s%s", text.length ? " + " : "", poly_text(arena, index->constant));
    return text.bytes;
}

const char *access_text(Arena *arena, const Instr *access) {
    return arena_format(arena, "p%d[%s]", access->argument, index_text(arena, &access->index));
}

static const char *call_text(Arena *arena, const char *prefix, const char *name, const Instr *instr) {
    Text text = {.arena = arena};
    text_printf(&text, "%s%s(", prefix, name);
    for (int i = 0; i < COUNT_OF(instr->operands) && instr->operands[i]; i++) {
        const Instr *operand = instr->operands[i];
        bool type_is_hidden = operand->kind == INSTR_CONSTANT && operand->type != instr->type && i == 0;
        text_printf(&text, "%s%s%s%s", i ? ", " : "", value_text(arena, operand), type_is_hidden ? ":" : "",
                    type_is_hidden ? type_name(operand->type) : "");
    }
    text_printf(&text, ")");
    return text.bytes;
}

static const char *definition_text(Arena *arena, const Instr *instr) {
    switch (instr->kind) {
    case INSTR_INDEX: return index_text(arena, &instr->index);
    case INSTR_DIVIDE:
        return arena_format(arena, "(%s) // %s", index_text(arena, &instr->index), dim_text(arena, instr->divisor));
    case INSTR_LOAD: return access_text(arena, instr);
    case INSTR_CHECK:
        return arena_format(arena, "%s at site %d into p%d", call_text(arena, "", "check", instr), instr->site,
                            instr->argument);
    case INSTR_PRODUCT: return "product";
    case INSTR_SCAN: return call_text(arena, "", "scan", instr);
    case INSTR_KEEP: return call_text(arena, "", "keep", instr);
    case INSTR_REDUCE: return call_text(arena, "reduce ", op_name(instr->op), instr);
    default: return call_text(arena, "", op_name(instr->op), instr);
    }
}

static const char *assignment_text(const Instr *store) {
    if (store->op == OP_COPY)
        return "=";
    ENSURE(store->op == OP_ADD || store->op == OP_MAXIMUM);
    return store->op == OP_ADD ? "+=" : "max=";
}

static void print_instr(Printer *printer, const Instr *instr) {
    if (printer->shown[instr->id] || instr->kind == INSTR_LOOP || instr->kind == INSTR_CONSTANT)
        return;
    printer->shown[instr->id] = true;
    for (int i = 0; i < instr_input_count(instr); i++)
        print_instr(printer, instr_input(instr, i));
    Text *out = printer->out;
    text_printf(out, "%*s", printer->indent, "");
    if (instr->kind == INSTR_STORE) {
        text_printf(out, "%s %s %s", access_text(out->arena, instr), assignment_text(instr),
                    value_text(out->arena, instr->operands[0]));
    } else {
        text_printf(out, "v%d: %s = %s", instr->id, type_name(instr->type), definition_text(out->arena, instr));
    }
    if (instr->guard)
        text_printf(out, " if %s", value_text(out->arena, instr->guard));
    text_printf(out, "\n");
}

static void print_loops(Printer *printer, const char *word, LoopSet loops) {
    text_printf(printer->out, "%*s%s", printer->indent, "", word);
    const char *separator = " ";
    FOR_BITS (loop, loops) {
        text_printf(printer->out, "%si%d < %s", separator, loop,
                    dim_text(printer->out->arena, printer->kernel->extents[loop]));
        separator = ", ";
    }
    text_printf(printer->out, ":\n");
    printer->indent += 2;
}

static void print_bundle(Text *out, const Kernel *kernel) {
    FOR_EACH (part, kernel->parts) {
        text_printf(out, "  run kernel %d on", part->kernel->id);
        for (int i = 0; i < part->kernel->arguments.count; i++)
            text_printf(out, "%s p%d", i ? "," : "", part->arguments[i]);
        text_printf(out, "\n");
    }
}

static const char *factor_text(Arena *arena, const Contraction *contraction, const Instr *load) {
    const char *text = access_text(arena, load);
    return load->type == contraction->multiplied
               ? text
               : arena_format(arena, "%s(%s)", type_name(contraction->multiplied), text);
}

static void print_attention(Printer *printer) {
    const Kernel *kernel = printer->kernel;
    Text *out = printer->out;
    print_loops(printer, "in tiles of", kernel_inner_loops(kernel));
    text_printf(out, "      %s", op_name(kernel->attention->node->op));
    node_print_attributes(out, NULL, kernel->attention->node);
    text_printf(out, "\n");
    for (TiledPart part = 0; part < TILED_PART_COUNT; part++) {
        const Instr *instr = kernel->attention->parts[part];
        if (!instr)
            continue;
        bool is_access = instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE;
        for (int i = 0; is_access && i < instr_input_count(instr); i++)
            print_instr(printer, instr_input(instr, i));
        if (!is_access)
            print_instr(printer, instr);
        text_printf(out, "      %s is %s\n", tiled_parts[part].name,
                    is_access ? access_text(out->arena, instr) : value_text(out->arena, instr));
    }
}

void kernel_print(Text *out, const Kernel *kernel) {
    Arena *arena = out->arena;
    if (kernel->kind == KERNEL_BUNDLE) {
        print_bundle(out, kernel);
        return;
    }
    if (kernel->kind == KERNEL_CALL) {
        call_print(out, kernel->call);
        return;
    }
    if (kernel->exchange) {
        text_printf(out, kernel->collectives.count ? "  start an exchange\n" : "  wait for the exchange\n");
        return;
    }
    if (kernel->kind == KERNEL_TRANSFER) {
        text_printf(out, "  p1 = %s bytes of %s from p0\n", dim_text(arena, kernel->transfer_bytes),
                    type_name(kernel->arguments.items[0].type));
        return;
    }
    Printer printer = {out, kernel, NEW_ARRAY(arena, bool, kernel->instrs.count), 2};
    print_loops(&printer, kernel->parallel ? "parallel" : "once", kernel->parallel);
    if (kernel->kind == KERNEL_ATTENTION)
        print_attention(&printer);
    if (kernel->kind == KERNEL_CONTRACTION) {
        print_loops(&printer, "for", kernel->contraction.depth);
        text_printf(out, "      product += %s * %s\n", factor_text(arena, &kernel->contraction, kernel->contraction.a),
                    factor_text(arena, &kernel->contraction, kernel->contraction.b));
        const Method *method = kernel->contraction.node->attr.method;
        if (method)
            text_printf(out, "      %s\n", method->describe(arena, &kernel->contraction));
        if (kernel->contraction.held)
            text_printf(out, "      the second is packed into p%d at the first step\n", kernel->contraction.held);
    }
    FOR_EACH (stage, kernel->stages) {
        printer.indent = 4;
        if (stage->loops)
            print_loops(&printer, stage->ordered ? "in order" : "for", stage->loops);
        FOR_EACH (effect, stage->effects)
            print_instr(&printer, *effect);
    }
}

void kernel_identity(Text *out, const Kernel *kernel) {
    FOR_EACH (argument, kernel->arguments)
        text_printf(out, "%d ", argument->type);
    kernel_print(out, kernel);
}
