// Proves that a sum of sizes is zero, or never negative, whatever its symbols are at run time.
//
// The sum is written as slope * x + rest for its latest symbol x. If the slope has a known sign, the sum is least at
// one end of x's range, so x is replaced by that end, and the proof goes on with the earlier symbols.
#include "ir/size/internal.h"

enum { MOST_STEPS = 2000 }; // of one proof

void expansion_add(Expansion *expansion, Dim term) {
    const Monomial *monomial = monomial_of(term);
    for (int i = 0; i < monomial->count; i++) {
        const Symbol *symbol = monomial->factors[i];
        if (symbol->divisor != 1)
            continue;
        Dim others = dim_div(term, dim_of_symbol(symbol));
        for (int j = 0; j < poly_term_count(&symbol->sum) && !expansion->overflowed; j++) {
            Dim part = poly_term(&symbol->sum, j);
            if (dim_can_mul(others, part))
                expansion_add(expansion, dim_mul(others, part));
            else
                expansion->overflowed = true;
        }
        return;
    }
    expansion->overflowed |= !terms_add(expansion->terms, &expansion->count, MAX_EXPANDED_TERMS, term);
}

static void add_product(Expansion *sum, const Expansion *terms, Poly factor) {
    sum->overflowed |= terms->overflowed;
    for (int i = 0; i < terms->count; i++)
        for (int j = 0; j < poly_term_count(&factor) && !sum->overflowed; j++) {
            if (dim_can_mul(terms->terms[i], poly_term(&factor, j)))
                expansion_add(sum, dim_mul(terms->terms[i], poly_term(&factor, j)));
            else
                sum->overflowed = true;
        }
}

static Poly number(int64_t constant) {
    return poly_of(dim_of(constant));
}

// NULL if there is none but `batch`.
static const Symbol *latest_symbol(const Expansion *sum) {
    const Symbol *latest = NULL;
    for (int i = 0; i < sum->count; i++) {
        const Monomial *monomial = monomial_of(sum->terms[i]);
        const Symbol *last = monomial->count ? monomial->factors[monomial->count - 1] : NULL;
        if (last && (!latest || last->alone->variable > latest->alone->variable))
            latest = last;
    }
    return latest;
}

// With `batch` alone: a higher power is never smaller, so it can pay for a lower one.
static bool higher_powers_pay(const Dim *terms, int count) {
    int64_t surplus = 0;
    for (int i = count - 1; i >= 0 && surplus >= 0; i--)
        surplus = saturating_add(surplus, dim_multiple(terms[i]));
    return surplus >= 0;
}

static bool prove(const Expansion *sum, int *steps);

// For slope * (end / divisor) + rest. What it stands for is an integer, so being above -1 is enough.
static bool prove_at(const Expansion *slope, const Expansion *rest, Poly end, int64_t divisor, int *steps) {
    Expansion sum = {0};
    add_product(&sum, slope, end);
    add_product(&sum, rest, number(divisor));
    expansion_add(&sum, dim_of(divisor - 1));
    return prove(&sum, steps);
}

// A quotient has a second pair of ends, which follow its dividend.
static bool prove_at_end(const Expansion *slope, const Expansion *rest, const Symbol *x, bool is_upper, int *steps) {
    if (prove_at(slope, rest, number(is_upper ? x->most : x->least), 1, steps))
        return true;
    return x->divisor &&
           prove_at(slope, rest, poly_sub(x->sum, number(is_upper ? 0 : x->divisor - 1)), x->divisor, steps);
}

static bool prove(const Expansion *sum, int *steps) {
    if (sum->overflowed || ++*steps > MOST_STEPS)
        return false;
    const Symbol *x = latest_symbol(sum);
    if (!x)
        return higher_powers_pay(sum->terms, sum->count);
    Expansion slope = {0}, negated_slope = {0}, rest = {0};
    for (int i = 0; i < sum->count; i++) {
        bool has_x = dim_divides(dim_of_symbol(x), sum->terms[i]);
        expansion_add(has_x ? &slope : &rest, has_x ? dim_div(sum->terms[i], dim_of_symbol(x)) : sum->terms[i]);
    }
    add_product(&negated_slope, &slope, number(-1));
    bool rises = prove(&slope, steps), falls = !rises && prove(&negated_slope, steps);
    return (falls || prove_at_end(&slope, &rest, x, false, steps)) &&
           (rises || prove_at_end(&slope, &rest, x, true, steps));
}

static bool is_ragged(const Poly *poly) {
    int count = poly_term_count(poly);
    return count && dim_is_ragged(poly_term(poly, count - 1));
}

static Expansion expansion_of(const Poly *poly) {
    Expansion sum = {0};
    for (int i = 0; i < poly_term_count(poly); i++)
        expansion_add(&sum, poly_term(poly, i));
    return sum;
}

bool poly_is_zero(Poly poly) {
    if (!is_ragged(&poly))
        return poly_term_count(&poly) == 0;
    Expansion sum = expansion_of(&poly);
    return !sum.overflowed && sum.count == 0;
}

bool poly_never_negative(Poly poly) {
    if (!is_ragged(&poly))
        return higher_powers_pay(poly.private_terms, poly_term_count(&poly));
    Expansion sum = expansion_of(&poly);
    int steps = 0;
    return prove(&sum, &steps);
}
