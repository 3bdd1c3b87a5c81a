// The table of a program's symbols and of their products. Each gets a variable, which the runtime works out.
#include "common/macros.h"
#include "ir/size/internal.h"
#include "support/diagnostic.h"

#include <inttypes.h>

static const Monomial batch_powers[MAX_POWER + 1] = {{.variable = 0, .batch_power = 0},
                                                     {.variable = 1, .batch_power = 1},
                                                     {.variable = 2, .batch_power = 2},
                                                     {.variable = 3, .batch_power = 3},
                                                     {.variable = 4, .batch_power = 4}};

static int add_variable(SizeTable *table, DlcVariable variable) {
    vec_push(table->arena, &table->variables, variable);
    return table->variables.count - 1;
}

static DlcVariable product_of(const SizeTable *table, int first, int second) {
    const DlcVariable *a = &table->variables.items[first], *b = &table->variables.items[second];
    return (DlcVariable){.kind = DLC_VARIABLE_PRODUCT,
                         .operands = {{{1, first}, {1, second}}},
                         .most = saturating_mul(a->most, b->most),
                         .batch_power = a->batch_power + b->batch_power};
}

SizeTable *size_table_create(Arena *arena) {
    SizeTable *table = NEW(arena, SizeTable);
    table->arena = arena;
    add_variable(table, (DlcVariable){.kind = DLC_VARIABLE_GIVEN, .most = 1});
    add_variable(table, (DlcVariable){.kind = DLC_VARIABLE_GIVEN, .most = 1, .batch_power = 1});
    for (int power = 2; power <= MAX_POWER; power++)
        add_variable(table, product_of(table, power - 1, DLC_BATCH));
    return table;
}

DlcSizes size_table_describe(const SizeTable *table) {
    return (DlcSizes){table->variables.count,
                      table->declared.count,
                      table->variables.items,
                      table->declared.items,
                      table->seen_variable,
                      table->new_variable,
                      .ranks = 1};
}

// ---- Products ----

const Monomial *monomial_of(Dim dim) {
    return dim.private_symbols ? dim.private_symbols : &batch_powers[0];
}

// It is the product of its last factor and the monomial of the rest.
const Monomial *monomial_intern(const Monomial *contents) {
    ENSURE(contents->batch_power <= MAX_POWER);
    if (!contents->count)
        return contents->batch_power ? &batch_powers[contents->batch_power] : NULL;
    const Symbol *last = contents->factors[contents->count - 1];
    Monomial shorter = *contents;
    shorter.count--;
    const Monomial *rest = monomial_intern(&shorter);
    if (!rest)
        return last->alone;
    SizeTable *table = last->table;
    int key[] = {rest->variable, last->alone->variable};
    void **slot = map_slot(table->arena, &table->monomials, key, sizeof key);
    if (!*slot) {
        Monomial *monomial = *slot = arena_copy(table->arena, contents, sizeof *contents);
        monomial->variable = add_variable(table, product_of(table, key[0], key[1]));
    }
    return *slot;
}

// ---- Symbols ----

static const Symbol *add_symbol(Symbol contents) {
    SizeTable *table = contents.table;
    Symbol *symbol = arena_copy(table->arena, &contents, sizeof contents);
    Monomial *alone = NEW(table->arena, Monomial);
    DlcVariable variable = {symbol->divisor ? DLC_VARIABLE_QUOTIENT : DLC_VARIABLE_GIVEN, poly_describe(symbol->sum),
                            symbol->divisor, .most = MAX(symbol->most, 1)};
    if (symbol->slabs)
        variable = (DlcVariable){symbol->piece_kind, .divisor = symbol->slabs, .most = variable.most};
    *alone = (Monomial){.variable = add_variable(table, variable), .count = 1, .factors = {symbol}};
    symbol->alone = alone;
    return symbol;
}

Dim size_declare(SizeTable *table, const char *name, int64_t bound, bool is_masked) {
    const Symbol *symbol =
        add_symbol((Symbol){.table = table, .text = name, .least = 1, .most = bound, .number = table->declared.count});
    vec_push(table->arena, &table->declared, (DlcDeclaredSize){name, symbol->alone->variable, bound, is_masked, NULL});
    return dim_of_symbol(symbol);
}

Dim size_declare_tokens(SizeTable *table, int which, int64_t bound) {
    bool is_seen = which == DLC_SEEN_TOKENS;
    const Symbol *symbol = add_symbol(
        (Symbol){.table = table, .text = is_seen ? "seen" : "new", .least = 1, .most = bound, .number = which});
    if (is_seen)
        table->seen_variable = symbol->alone->variable;
    else
        table->new_variable = symbol->alone->variable;
    return dim_of_symbol(symbol);
}

Dim size_counter(SizeTable *table, int depth) {
    void **slot = map_slot(table->arena, &table->counters, &depth, sizeof depth);
    if (!*slot) {
        const char *name = depth ? arena_format(table->arena, "t%d", depth) : "t";
        *slot = (void *)add_symbol((Symbol){.table = table, .text = name, .most = INT32_MAX, .number = -1});
    }
    return dim_of_symbol(*slot);
}

// To the rest of the compiler it is like a given size, with no formula.
static Dim computed_symbol(SizeTable *table, const char *name, DlcVariable variable) {
    const Symbol *symbol = add_symbol((Symbol){table, name, .least = 1, .most = variable.most, .number = -1});
    table->variables.items[symbol->alone->variable] = variable;
    return dim_of_symbol(symbol);
}

SizeBlocks size_blocks(SizeTable *table, Dim total, int64_t most, int64_t likely_batch) {
    DlcSize key[] = {dim_describe(total), {most, DLC_ONE}};
    const SizeBlocks *known = map_get(&table->blocks, key, sizeof key);
    if (known)
        return *known;
    Arena *arena = table->arena;
    const char *text = arena_format(arena, "(%s, %" PRId64 ")", dim_text(arena, total), most);
    Poly rounded_up = poly_add(poly_of(total), poly_of(dim_of(most - 1)));
    Poly left = poly_sub(poly_of(total), poly_of(dim_times(size_counter(table, 0), most)));
    DlcVariable count = {DLC_VARIABLE_QUOTIENT, poly_describe(rounded_up), .divisor = most,
                         .most = CEIL_DIV(dim_at(total, likely_batch), most)};
    DlcVariable length = {DLC_VARIABLE_AT_MOST, poly_describe(left), .most = most};
    SizeBlocks blocks = {.count = computed_symbol(table, arena_format(arena, "blocks%s", text), count)};
    blocks.length = computed_symbol(table, arena_format(arena, "block%s", text), length);
    *map_slot(arena, &table->blocks, key, sizeof key) = arena_copy(arena, &blocks, sizeof blocks);
    return blocks;
}

static Dim piece_symbol(SizeTable *table, DlcVariableKind kind, int64_t slabs) {
    int64_t key[] = {kind, slabs};
    void **slot = map_slot(table->arena, &table->pieces, key, sizeof key);
    bool is_start = kind == DLC_VARIABLE_PIECE_START;
    if (!*slot) {
        const char *name = arena_format(table->arena, "%s(%" PRId64 ")", is_start ? "piece_start" : "piece", slabs);
        *slot =
            (void *)add_symbol((Symbol){table, name, .least = is_start ? 0 : 1, .most = is_start ? slabs - 1 : slabs,
                                        .number = -1, .piece_kind = kind, .slabs = slabs});
    }
    return dim_of_symbol(*slot);
}

Dim size_piece_start(SizeTable *table, int64_t slabs) {
    return piece_symbol(table, DLC_VARIABLE_PIECE_START, slabs);
}

Dim size_piece_slabs(SizeTable *table, int64_t slabs) {
    return piece_symbol(table, DLC_VARIABLE_PIECE_SLABS, slabs);
}

int64_t dim_among_ranks(Dim dim, int64_t batch, int64_t ranks) {
    const Monomial *monomial = monomial_of(dim);
    int64_t value = dim_at(dim, batch);
    for (int i = 0; i < monomial->count; i++) {
        const Symbol *factor = monomial->factors[i];
        if (factor->piece_kind == DLC_VARIABLE_PIECE_SLABS)
            value = value / factor->slabs * CEIL_DIV(factor->slabs, ranks);
    }
    return value;
}

typedef struct {
    int64_t least, most;
} Interval;

static Interval interval_of(Dim term) {
    const Monomial *monomial = monomial_of(term);
    Interval range = {term.private_scale, term.private_scale};
    for (int i = 0; i < monomial->count; i++) {
        const Symbol *factor = monomial->factors[i];
        int64_t a = saturating_mul(range.least, factor->least), b = saturating_mul(range.least, factor->most);
        int64_t c = saturating_mul(range.most, factor->least), d = saturating_mul(range.most, factor->most);
        range = (Interval){MIN(MIN(a, b), MIN(c, d)), MAX(MAX(a, b), MAX(c, d))};
    }
    return range;
}

// The highest number in the range that the sum is proved never to be below.
static int64_t proved_least(Poly sum, Interval range) {
    while (range.least < range.most) {
        int64_t middle = range.most - (int64_t)(((uint64_t)range.most - (uint64_t)range.least) / 2);
        if (poly_never_negative(poly_sub(sum, poly_of(dim_of(middle)))))
            range.least = middle;
        else
            range.most = middle - 1;
    }
    return range.least;
}

// Terms may cancel, as those of length - length // 2 do. Memory is planned for the most, so proofs narrow the range.
static Interval range_of(Poly sum) {
    Interval range = {0, 0};
    uint32_t seen = 0;
    bool may_cancel = false;
    for (int i = 0; i < poly_term_count(&sum); i++) {
        Interval term = interval_of(poly_term(&sum, i));
        range = (Interval){saturating_add(range.least, term.least), saturating_add(range.most, term.most)};
        uint32_t declared = dim_declared_sizes(poly_term(&sum, i));
        may_cancel |= (seen & declared) != 0;
        seen |= declared;
    }
    if (!may_cancel || poly_term_count(&sum) == MAX_TERMS) // a proof needs room for one more term
        return range;
    return (Interval){proved_least(sum, range),
                      -proved_least(poly_mul(sum, dim_of(-1)), (Interval){-range.most, -range.least})};
}

static int64_t divide_down(int64_t dividend, int64_t divisor) {
    return dividend / divisor - (dividend % divisor < 0);
}

static const char *derived_text(Arena *arena, Poly sum, int64_t divisor) {
    const char *text = poly_text(arena, sum);
    if (divisor == 1)
        return text;
    return arena_format(arena, poly_term_count(&sum) > 1 ? "(%s) // %" PRId64 : "%s // %" PRId64, text, divisor);
}

Dim symbol_derive(Poly sum, int64_t divisor) {
    int count = poly_term_count(&sum);
    SizeTable *table = monomial_of(poly_term(&sum, count - 1))->factors[0]->table;
    struct {
        DlcPoly sum;
        int64_t divisor;
    } key = {poly_describe(sum), divisor};
    const Symbol *symbol = map_get(&table->derived, &key, sizeof key);
    if (!symbol) {
        Interval range = range_of(sum);
        symbol = add_symbol((Symbol){table, derived_text(table->arena, sum, divisor), divide_down(range.least, divisor),
                                     divide_down(range.most, divisor), sum, divisor, .number = -1});
        *map_slot(table->arena, &table->derived, &key, sizeof key) = (void *)symbol;
    }
    return dim_of_symbol(symbol);
}

static int64_t symbol_value(const Symbol *symbol, const int64_t *declared) {
    if (!symbol->divisor)
        return declared[symbol->number];
    int64_t sum = 0;
    for (int i = 0; i < poly_term_count(&symbol->sum); i++)
        sum += dim_value(poly_term(&symbol->sum, i), 1, declared);
    return divide_down(sum, symbol->divisor);
}

int64_t dim_value(Dim dim, int64_t batch, const int64_t *declared) {
    const Monomial *monomial = monomial_of(dim);
    int64_t value = dim_multiple(dim);
    for (int i = 0; i < monomial->batch_power; i++)
        value = saturating_mul(value, batch);
    for (int i = 0; i < monomial->count; i++)
        value = saturating_mul(value, symbol_value(monomial->factors[i], declared));
    return value;
}
