#include "ir/kernel_build.h"

#include "common/macros.h"
#include "support/diagnostic.h"

#include <string.h>

KernelBuilder kernel_begin(Arena *arena, KernelKind kind) {
    Kernel *kernel = NEW(arena, Kernel);
    kernel->kind = kind;
    return (KernelBuilder){.arena = arena, .kernel = kernel, .loop_to_split = -1};
}

// Where the builder remembers a value like this one.
static void **unique_slot(KernelBuilder *builder, const Instr *instr) {
    struct {
        int64_t kind, type, op, argument, loop, site;
        const Instr *operands[MAX_ELEMENTWISE_OPERANDS], *guard;
        double number;
        Dim divisor;
        Poly constant;
    } fields = {instr->kind,
                instr->type,
                instr->op,
                instr->argument,
                instr->loop,
                instr->site,
                {instr->operands[0], instr->operands[1], instr->operands[2]},
                instr->guard,
                instr->number,
                instr->divisor,
                instr->index.constant};
    Text key = {.arena = builder->arena};
    text_append(&key, &fields, sizeof fields);
    text_append(&key, instr->index.terms, (size_t)instr->index.term_count * sizeof(Term));
    return map_slot(builder->arena, &builder->unique, key.bytes, key.length);
}

Instr *kernel_add(KernelBuilder *builder, Instr proposed) {
    void **slot = instr_is_effect(&proposed) ? NULL : unique_slot(builder, &proposed);
    if (slot && *slot)
        return *slot;
    Instr *instr = arena_copy(builder->arena, &proposed, sizeof proposed);
    instr->id = builder->kernel->instrs.count;
    // Its own terms, because kernel_finish edits them.
    instr->index.terms = arena_copy(builder->arena, instr->index.terms, (size_t)instr->index.term_count * sizeof(Term));
    vec_push(builder->arena, &builder->kernel->instrs, instr);
    if (slot)
        *slot = instr;
    return instr;
}

Instr *kernel_constant(KernelBuilder *builder, Type type, double number) {
    return kernel_add(builder, (Instr){.kind = INSTR_CONSTANT, .type = type, .number = number});
}

Instr *kernel_scalar(KernelBuilder *builder, Op op, Type type, Instr *a, Instr *b, Instr *c) {
    if (op == OP_COPY || (op == OP_CAST && a->type == type))
        return a;
    return kernel_add(builder, (Instr){.kind = INSTR_SCALAR, .op = op, .type = type, .operands = {a, b, c}});
}

Instr *kernel_cast(KernelBuilder *builder, Instr *value, Type type) {
    return kernel_scalar(builder, OP_CAST, type, value, NULL, NULL);
}

Instr *kernel_and(KernelBuilder *builder, Instr *a, Instr *b) {
    if (!a || !b)
        return a ? a : b;
    return kernel_scalar(builder, OP_AND, TYPE_BOOL, a, b, NULL);
}

// ---- Index arithmetic. ----

static Instr *intern_index(KernelBuilder *builder, Index index) {
    return kernel_add(builder, (Instr){.kind = INSTR_INDEX, .type = TYPE_I64, .index = index});
}

static Index empty_index(KernelBuilder *builder, int capacity) {
    return (Index){.terms = NEW_ARRAY(builder->arena, Term, capacity)};
}

// Keeps the terms sorted. One atom has a term for each product of symbols that multiplies it.
static void add_term(Index *index, Term term) {
    int at = 0;
    for (; at < index->term_count; at++) {
        Term *other = &index->terms[at];
        if (other->atom == term.atom && dim_alike(other->coefficient, term.coefficient)) {
            other->coefficient = dim_add(other->coefficient, term.coefficient);
            if (dim_is(other->coefficient, 0))
                memmove(other, other + 1, (size_t)(--index->term_count - at) * sizeof(Term));
            return;
        }
        if (other->atom->id > term.atom->id ||
            (other->atom == term.atom && dim_order(other->coefficient) > dim_order(term.coefficient)))
            break;
    }
    if (dim_is(term.coefficient, 0))
        return;
    memmove(&index->terms[at + 1], &index->terms[at], (size_t)(index->term_count++ - at) * sizeof(Term));
    index->terms[at] = term;
}

Instr *index_constant(KernelBuilder *builder, Poly constant) {
    return intern_index(builder, (Index){.constant = constant});
}

Instr *index_of_loop(KernelBuilder *builder, int loop) {
    return index_of_value(builder, kernel_add(builder, (Instr){.kind = INSTR_LOOP, .type = TYPE_I64, .loop = loop}));
}

Instr *index_of_value(KernelBuilder *builder, Instr *value) {
    return intern_index(builder, (Index){.term_count = 1, .terms = &(Term){dim_of(1), value}});
}

Instr *index_add_scaled(KernelBuilder *builder, Instr *a, Instr *b, Dim factor) {
    Index sum = empty_index(builder, a->index.term_count + b->index.term_count);
    sum.constant = poly_add(a->index.constant, poly_mul(b->index.constant, factor));
    for (int i = 0; i < a->index.term_count; i++)
        add_term(&sum, a->index.terms[i]);
    for (int i = 0; i < b->index.term_count; i++)
        add_term(&sum, (Term){dim_mul(b->index.terms[i].coefficient, factor), b->index.terms[i].atom});
    return intern_index(builder, sum);
}

Instr *index_add_constant(KernelBuilder *builder, Instr *index, Poly constant) {
    Index sum = index->index;
    sum.constant = poly_add(sum.constant, constant);
    return intern_index(builder, sum);
}

typedef struct {
    bool not_negative, below_limit;
} Bounds;

// What can be proved from the loops' extents.
static Bounds index_bounds(const Kernel *kernel, const Index *index, Dim limit) {
    if (!index_is_affine(index))
        return (Bounds){false, false};
    Poly lowest = index->constant, highest = index->constant, one = poly_of(dim_of(1));
    for (int i = 0; i < index->term_count; i++) {
        Term term = index->terms[i];
        Poly reach = poly_mul(poly_sub(poly_of(kernel->extents[term.atom->loop]), one), term.coefficient);
        Poly *end = dim_multiple(term.coefficient) > 0 ? &highest : &lowest;
        *end = poly_add(*end, reach);
    }
    return (Bounds){poly_never_negative(lowest), poly_never_negative(poly_sub(poly_of(limit), poly_add(highest, one)))};
}

static void ask_for_split(KernelBuilder *builder, const Index *remainder, Dim divisor) {
    for (int i = 0; i < remainder->term_count && builder->loop_to_split < 0; i++) {
        Term term = remainder->terms[i];
        Dim step = dim_multiple(term.coefficient) < 0 ? dim_times(term.coefficient, -1) : term.coefficient;
        if (term.atom->kind != INSTR_LOOP || !dim_divides(step, divisor))
            continue;
        Dim inner = dim_div(divisor, step), extent = builder->kernel->extents[term.atom->loop];
        if (dim_divides(inner, extent) && !dim_equal(inner, extent)) {
            builder->loop_to_split = term.atom->loop;
            builder->split_extent = inner;
        }
    }
}

// Writes the index as divisor * quotient + remainder, with as much as possible in the quotient.
static void separate(const Index *index, Dim divisor, Index *quotient, Index *remainder) {
    for (int i = 0; i < index->term_count; i++) {
        Term term = index->terms[i];
        if (dim_divides(divisor, term.coefficient))
            add_term(quotient, (Term){dim_div(term.coefficient, divisor), term.atom});
        else
            add_term(remainder, term);
    }
    int64_t unit = dim_multiple(divisor);
    Dim symbols = dim_with_multiple(divisor, 1);
    for (int i = 0; i < poly_term_count(&index->constant); i++) {
        Dim term = poly_term(&index->constant, i);
        int64_t times = dim_multiple(term) / unit - (dim_multiple(term) % unit < 0);
        if (dim_divides(symbols, term))
            quotient->constant =
                poly_add(quotient->constant, poly_of(dim_with_multiple(dim_div(term, symbols), times)));
    }
    remainder->constant = poly_sub(index->constant, poly_mul(quotient->constant, divisor));
}

Instr *index_divide(KernelBuilder *builder, Instr *index, Dim divisor) {
    Index quotient = empty_index(builder, index->index.term_count + 1);
    Index remainder = empty_index(builder, index->index.term_count);
    separate(&index->index, divisor, &quotient, &remainder);
    Bounds bounds = index_bounds(builder->kernel, &remainder, divisor);
    if (!bounds.not_negative || !bounds.below_limit) {
        ask_for_split(builder, &remainder, divisor);
        Instr division = {.kind = INSTR_DIVIDE, .type = TYPE_I64, .index = remainder, .divisor = divisor};
        add_term(&quotient, (Term){dim_of(1), kernel_add(builder, division)});
    }
    return intern_index(builder, quotient);
}

Instr *index_in_range(KernelBuilder *builder, Instr *index, Dim limit) {
    Bounds bounds = index_bounds(builder->kernel, &index->index, limit);
    Instr *low = NULL, *high = NULL;
    if (!bounds.not_negative)
        low = kernel_scalar(builder, OP_LE, TYPE_BOOL, kernel_constant(builder, TYPE_I64, 0), index, NULL);
    if (!bounds.below_limit)
        high = kernel_scalar(builder, OP_LT, TYPE_BOOL, index, index_constant(builder, poly_of(limit)), NULL);
    return kernel_and(builder, low, high);
}
