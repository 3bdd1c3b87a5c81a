// Sums and quotients of sizes. Each is brought to one form before it becomes a symbol, so that sizes which a program
// reaches by different arithmetic are still equal:
//
//   (length - 1) + 1          =>  length
//   2 * length + 4            =>  2 * (length + 2)
//   (length - 1) // 2 + 1     =>  (length + 1) // 2
#include "ir/size/internal.h"
#include "support/diagnostic.h"

static Poly poly_from(const Dim *terms, int count) {
    Poly poly = {0};
    for (int i = 0; i < count; i++)
        poly = poly_add(poly, poly_of(terms[i]));
    return poly;
}

// What the terms have in common stays outside the symbol, and so does the sign of a sum that is never positive.
static Dim dim_from(const Dim *terms, int count) {
    if (count <= 1)
        return count ? terms[0] : dim_of(0);
    Dim common = terms[0];
    for (int i = 1; i < count; i++)
        common = dim_common_factor(common, terms[i]);
    if (poly_never_negative(poly_mul(poly_from(terms, count), dim_of(-1))))
        common = dim_times(common, -1);
    Poly sum = {0};
    for (int i = 0; i < count; i++)
        sum = poly_add(sum, poly_of(dim_div(terms[i], common)));
    return dim_mul(common, symbol_derive(sum, 1));
}

static bool fits_a_symbol(const Expansion *expansion) {
    return !expansion->overflowed && expansion->count <= MAX_TERMS;
}

bool dim_can_add(Dim a, Dim b) {
    return dim_batch_power(a) == dim_batch_power(b) || dim_is(a, 0) || dim_is(b, 0);
}

Dim dim_add(Dim a, Dim b) {
    ENSURE(dim_can_add(a, b));
    if (dim_is(a, 0) || dim_is(b, 0) || dim_alike(a, b))
        return dim_with_multiple(dim_is(a, 0) ? b : a, saturating_add(dim_multiple(a), dim_multiple(b)));
    Dim common = dim_common_factor(a, b), parts[] = {dim_div(a, common), dim_div(b, common)};
    Expansion sum = {0};
    expansion_add(&sum, parts[0]);
    expansion_add(&sum, parts[1]);
    return dim_mul(common, fits_a_symbol(&sum) ? dim_from(sum.terms, sum.count) : dim_from(parts, 2));
}

Dim dim_sub(Dim a, Dim b) {
    return dim_add(a, dim_times(b, -1));
}

Dim dim_plus(Dim dim, int64_t constant) {
    return dim_add(dim, dim_of(constant));
}

// The symbol that a term is, if it is a quotient and nothing more.
static const Symbol *lone_quotient(Dim term) {
    const Monomial *monomial = monomial_of(term);
    return dim_multiple(term) == 1 && monomial->count == 1 && monomial->factors[0]->divisor > 1 ? monomial->factors[0]
                                                                                                : NULL;
}

// (varying + offset) // divisor, where 0 <= offset < divisor, and the divisor divides none of the terms.
static Dim irreducible_quotient(const Dim *varying, int count, int64_t offset, int64_t divisor) {
    if (dim_multiple(varying[0]) < 0) { // (-n + offset) // d is -((n + d - 1 - offset) // d)
        Dim negated[MAX_TERMS];
        for (int i = 0; i < count; i++)
            negated[i] = dim_times(varying[i], -1);
        return dim_times(irreducible_quotient(negated, count, divisor - 1 - offset, divisor), -1);
    }
    const Symbol *inner = count == 1 ? lone_quotient(varying[0]) : NULL;
    if (inner && inner->divisor <= INT32_MAX / divisor) {
        Dim dividend = dim_from(inner->sum.private_terms, poly_term_count(&inner->sum));
        return dim_floor_div(dim_plus(dividend, offset * inner->divisor), inner->divisor * divisor);
    }
    Dim common = dim_of(divisor);
    for (int i = 0; i < count; i++)
        common = dim_common_factor(common, varying[i]);
    Poly sum = poly_of(dim_of(offset / dim_constant(common)));
    for (int i = 0; i < count; i++)
        sum = poly_add(sum, poly_of(dim_div(varying[i], common)));
    return symbol_derive(sum, divisor / dim_constant(common));
}

Dim dim_floor_div(Dim dividend, int64_t divisor) {
    ENSURE(divisor > 0);
    if (dim_divides(dim_of(divisor), dividend))
        return dim_div(dividend, dim_of(divisor));
    ENSURE(!dim_has_rows(dividend));
    if (dim_is_ragged(dividend) && dim_multiple(dividend) < 0) // so that the symbol is positive, as a size must be
        return dim_times(dim_ceil_div(dim_times(dividend, -1), divisor), -1);
    Expansion sum = {0};
    expansion_add(&sum, dividend);
    if (!fits_a_symbol(&sum))
        return symbol_derive(poly_of(dividend), divisor);
    Dim whole = dim_of(0), varying[MAX_TERMS];
    int count = 0;
    int64_t offset = 0;
    for (int i = 0; i < sum.count; i++) {
        Dim term = sum.terms[i];
        if (dim_is_static(term)) {
            int64_t remainder = dim_constant(term) % divisor;
            offset = remainder < 0 ? remainder + divisor : remainder;
            whole = dim_plus(whole, dim_constant(term) / divisor - (remainder < 0));
        } else if (dim_divides(dim_of(divisor), term)) {
            whole = dim_add(whole, dim_div(term, dim_of(divisor)));
        } else {
            varying[count++] = term;
        }
    }
    return count ? dim_add(whole, irreducible_quotient(varying, count, offset, divisor)) : whole;
}

Dim dim_ceil_div(Dim dividend, int64_t divisor) {
    bool is_exact = dim_divides(dim_of(divisor), dividend);
    return dim_floor_div(is_exact ? dividend : dim_plus(dividend, divisor - 1), divisor);
}
