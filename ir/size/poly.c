// Sums of sizes, kept term by term.
#include "ir/size/internal.h"
#include "support/diagnostic.h"
#include "support/text.h"

#include <string.h>

bool terms_add(Dim *terms, int *count, int capacity, Dim term) {
    int at = 0;
    while (at < *count && dim_order(terms[at]) < dim_order(term))
        at++;
    if (at < *count && dim_alike(terms[at], term)) {
        terms[at] = dim_add(terms[at], term);
        if (dim_is(terms[at], 0)) {
            --*count;
            memmove(&terms[at], &terms[at + 1], (size_t)(*count - at) * sizeof *terms);
            terms[*count] = dim_of(0);
        }
    } else if (!dim_is(term, 0)) {
        if (*count == capacity)
            return false;
        memmove(&terms[at + 1], &terms[at], (size_t)(*count - at) * sizeof *terms);
        terms[at] = term;
        ++*count;
    }
    return true;
}

Poly poly_of(Dim dim) {
    return (Poly){{dim}};
}

int poly_term_count(const Poly *poly) {
    int count = 0;
    while (count < MAX_TERMS && !dim_is(poly->private_terms[count], 0))
        count++;
    return count;
}

Dim poly_term(const Poly *poly, int position) {
    return poly->private_terms[position];
}

static Poly with_term(Poly poly, Dim term);

// There are more terms than powers of `batch`, so two of them can become one symbol.
static Poly merge_two(const Dim terms[MAX_TERMS + 1]) {
    for (int i = 0; i <= MAX_TERMS; i++)
        for (int j = 0; j < i; j++) {
            if (!dim_can_add(terms[i], terms[j]))
                continue;
            Dim common = dim_common_factor(terms[i], terms[j]);
            Poly pair = poly_add(poly_of(dim_div(terms[i], common)), poly_of(dim_div(terms[j], common)));
            Poly poly = poly_of(dim_mul(common, symbol_derive(pair, 1)));
            for (int other = 0; other <= MAX_TERMS; other++)
                if (other != i && other != j)
                    poly = with_term(poly, terms[other]);
            return poly;
        }
    INTERNAL_ERROR("a sum has too many powers of `batch`");
}

static Poly with_term(Poly poly, Dim term) {
    int count = poly_term_count(&poly);
    if (terms_add(poly.private_terms, &count, MAX_TERMS, term))
        return poly;
    Dim terms[MAX_TERMS + 1] = {term};
    memcpy(&terms[1], poly.private_terms, sizeof poly.private_terms);
    return merge_two(terms);
}

Poly poly_add(Poly a, Poly b) {
    for (int i = 0; i < poly_term_count(&b); i++)
        a = with_term(a, poly_term(&b, i));
    return a;
}

Poly poly_sub(Poly a, Poly b) {
    return poly_add(a, poly_mul(b, dim_of(-1)));
}

Poly poly_mul(Poly poly, Dim factor) {
    Poly product = {0};
    for (int i = 0; i < poly_term_count(&poly); i++)
        product = with_term(product, dim_mul(poly_term(&poly, i), factor));
    return product;
}

int64_t poly_at(Poly poly, int64_t batch) {
    int64_t sum = 0;
    for (int i = 0; i < poly_term_count(&poly); i++)
        sum = saturating_add(sum, dim_at(poly_term(&poly, i), batch));
    return sum;
}

const char *poly_text(Arena *arena, Poly poly) {
    Text text = {.arena = arena};
    int count = poly_term_count(&poly);
    bool leads_with_minus = count && dim_multiple(poly_term(&poly, count - 1)) < 0;
    for (int i = 0; i < count; i++) {
        Dim term = poly_term(&poly, leads_with_minus ? i : count - 1 - i); // 12 - length, but length + 12
        bool subtracts = text.length && dim_multiple(term) < 0;
        const char *sign = subtracts ? " - " : " + ";
        text_printf(&text, "%s%s", text.length ? sign : "", dim_text(arena, subtracts ? dim_times(term, -1) : term));
    }
    return text.length ? text.bytes : "0";
}

DlcPoly poly_describe(Poly poly) {
    DlcPoly described;
    for (int i = 0; i < MAX_TERMS; i++)
        described.terms[i] = dim_describe(poly_term(&poly, i));
    return described;
}
