// Sizes as products: what can be asked of one, and multiplying and dividing them.
#include "common/macros.h"
#include "ir/size/internal.h"
#include "support/diagnostic.h"
#include "support/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product) && product != INT64_MIN)
        return product;
    return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
}

int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum) && sum != INT64_MIN)
        return sum;
    return a < 0 ? -INT64_MAX : INT64_MAX;
}

// ---- Questions ----

bool dim_equal(Dim a, Dim b) {
    return a.private_scale == b.private_scale && dim_alike(a, b);
}

bool dim_is(Dim dim, int64_t constant) {
    return dim_equal(dim, dim_of(constant));
}

bool dim_is_static(Dim dim) {
    return !dim.private_symbols;
}

int64_t dim_constant(Dim dim) {
    ENSURE(dim_is_static(dim));
    return dim.private_scale;
}

int64_t dim_multiple(Dim dim) {
    return dim.private_scale;
}

int dim_batch_power(Dim dim) {
    return monomial_of(dim)->batch_power;
}

bool dim_has_rows(Dim dim) {
    return dim_batch_power(dim) > 0;
}

bool dim_is_ragged(Dim dim) {
    return monomial_of(dim)->count > 0;
}

bool dim_alike(Dim a, Dim b) {
    return a.private_symbols == b.private_symbols;
}

int dim_order(Dim dim) {
    return monomial_of(dim)->variable;
}

int64_t dim_at(Dim dim, int64_t batch) {
    const Monomial *monomial = monomial_of(dim);
    int64_t value = dim.private_scale;
    for (int i = 0; i < monomial->batch_power; i++)
        value = saturating_mul(value, batch);
    for (int i = 0; i < monomial->count; i++)
        value = saturating_mul(value, MAX(monomial->factors[i]->most, 1));
    return value;
}

int64_t dim_least(Dim dim) {
    const Monomial *monomial = monomial_of(dim);
    int64_t value = dim.private_scale;
    for (int i = 0; i < monomial->count; i++)
        value = saturating_mul(value, MAX(monomial->factors[i]->least, 0));
    return value;
}

bool dim_at_most(Dim a, Dim b) {
    return poly_never_negative(poly_sub(poly_of(b), poly_of(a)));
}

const char *dim_text(Arena *arena, Dim dim) {
    const Monomial *monomial = monomial_of(dim);
    Text text = {.arena = arena};
    if (dim.private_scale != 1 || dim_is_static(dim))
        text_printf(&text, "%" PRId64, dim.private_scale);
    if (monomial->batch_power)
        text_printf(&text, "%sbatch", text.length ? "*" : "");
    if (monomial->batch_power > 1)
        text_printf(&text, "^%d", monomial->batch_power);
    for (int i = 0; i < monomial->count; i++) {
        const Symbol *factor = monomial->factors[i];
        bool needs_brackets = factor->divisor && (text.length || monomial->count > 1);
        text_printf(&text, needs_brackets ? "%s(%s)" : "%s%s", text.length ? "*" : "", factor->text);
    }
    return text_string(&text);
}

int64_t dim_formula_bytes(Dim dim) {
    const Monomial *monomial = monomial_of(dim);
    size_t bytes = 0;
    for (int i = 0; i < monomial->count; i++)
        bytes += strlen(monomial->factors[i]->text);
    return (int64_t)bytes;
}

DlcSize dim_describe(Dim dim) {
    return (DlcSize){dim.private_scale, monomial_of(dim)->variable};
}

uint32_t dim_declared_sizes(Dim dim) {
    const Monomial *monomial = monomial_of(dim);
    uint32_t declared = 0;
    for (int i = 0; i < monomial->count; i++) {
        const Symbol *factor = monomial->factors[i];
        declared |= factor->divisor || factor->number < 0 ? 0 : BIT(factor->number);
        for (int j = 0; j < poly_term_count(&factor->sum); j++)
            declared |= dim_declared_sizes(poly_term(&factor->sum, j));
    }
    return declared;
}

int dim_factor_count(Dim dim) {
    return monomial_of(dim)->count;
}

Dim dim_factor(Dim dim, int position) {
    return dim_of_symbol(monomial_of(dim)->factors[position]);
}

int64_t dim_factor_formula(Dim factor, Poly *sum) {
    const Symbol *symbol = monomial_of(factor)->factors[0];
    *sum = symbol->sum;
    return symbol->divisor;
}

// ---- Products ----

Dim dim_of(int64_t constant) {
    return dim_make(constant, NULL);
}

Dim dim_batch(void) {
    return dim_make(1, monomial_intern(&(Monomial){.batch_power = 1}));
}

bool dim_can_mul(Dim a, Dim b) {
    return dim_batch_power(a) + dim_batch_power(b) <= MAX_POWER &&
           monomial_of(a)->count + monomial_of(b)->count <= MAX_FACTORS;
}

static bool comes_before(const Symbol *a, const Symbol *b) {
    return a->alone->variable < b->alone->variable;
}

Dim dim_mul(Dim a, Dim b) {
    int64_t scale = saturating_mul(a.private_scale, b.private_scale);
    if (dim_is_static(a) || dim_is_static(b))
        return dim_with_multiple(dim_is_static(a) ? b : a, scale);
    ENSURE(dim_can_mul(a, b));
    const Monomial *left = monomial_of(a), *right = monomial_of(b);
    Monomial product = {.batch_power = left->batch_power + right->batch_power};
    for (int i = 0, j = 0; i < left->count || j < right->count;) {
        bool takes_left = j == right->count || (i < left->count && comes_before(left->factors[i], right->factors[j]));
        product.factors[product.count++] = takes_left ? left->factors[i++] : right->factors[j++];
    }
    return dim_make(scale, monomial_intern(&product));
}

Dim dim_times(Dim dim, int64_t factor) {
    return dim_mul(dim, dim_of(factor));
}

Dim dim_with_multiple(Dim dim, int64_t multiple) {
    return dim_make(multiple, dim.private_symbols);
}

// Parts the symbols of `a` into those that `b` has too, and the rest.
static void part_symbols(Dim a, Dim b, Monomial *shared, Monomial *rest) {
    const Monomial *left = monomial_of(a), *right = monomial_of(b);
    *shared = (Monomial){.batch_power = MIN(left->batch_power, right->batch_power)};
    *rest = (Monomial){.batch_power = left->batch_power - shared->batch_power};
    for (int i = 0, j = 0; i < left->count; i++) {
        while (j < right->count && comes_before(right->factors[j], left->factors[i]))
            j++;
        bool is_shared = j < right->count && right->factors[j] == left->factors[i];
        Monomial *into = is_shared ? shared : rest;
        into->factors[into->count++] = left->factors[i];
        j += is_shared;
    }
}

bool dim_divides(Dim divisor, Dim dividend) {
    if (!divisor.private_scale || dividend.private_scale % divisor.private_scale != 0)
        return false;
    if (!dividend.private_scale || dim_is_static(divisor))
        return true;
    Monomial shared, missing;
    part_symbols(divisor, dividend, &shared, &missing);
    return !missing.batch_power && !missing.count;
}

Dim dim_div(Dim dividend, Dim divisor) {
    ENSURE(dim_divides(divisor, dividend));
    int64_t scale = dividend.private_scale / divisor.private_scale;
    if (dim_is_static(divisor))
        return dim_with_multiple(dividend, scale);
    Monomial shared, rest;
    part_symbols(dividend, divisor, &shared, &rest);
    return dim_make(scale, monomial_intern(&rest));
}

Dim dim_common_factor(Dim a, Dim b) {
    int64_t divisor = greatest_common_divisor(llabs(a.private_scale), llabs(b.private_scale));
    Monomial shared, rest;
    part_symbols(a, b, &shared, &rest);
    return dim_make(divisor, monomial_intern(&shared));
}
