// What sizes are made of.
#pragma once

#include "ir/size.h"
#include "support/map.h"
#include "support/vec.h"

enum { MAX_FACTORS = 24, MAX_EXPANDED_TERMS = 48 };

typedef struct Monomial Monomial;

typedef struct {
    SizeTable *table;
    const char *text;
    int64_t least, most;
    // A derived symbol is `sum` / `divisor`, rounded down. One that is given has no divisor.
    Poly sum;
    int64_t divisor;
    const Monomial *alone;
    int number;                 // among the declared sizes, if it is one; otherwise -1
    DlcVariableKind piece_kind; // with `slabs`, for a symbol of a rank's piece
    int64_t slabs;
} Symbol;

// A product of symbols, made once. That of none is NULL.
struct Monomial {
    int variable; // its number in a run's table
    int batch_power, count;
    const Symbol *factors[MAX_FACTORS]; // the rest, by their variables
};

struct SizeTable {
    Arena *arena;
    VEC(DlcVariable) variables;
    VEC(DlcDeclaredSize) declared;
    int64_t seen_variable, new_variable;
    Map monomials, derived, counters, pieces, blocks;
};

static inline Dim dim_make(int64_t scale, const Monomial *symbols) {
    return (Dim){scale, scale ? symbols : NULL};
}

static inline Dim dim_of_symbol(const Symbol *symbol) {
    return dim_make(1, symbol->alone);
}

int64_t saturating_mul(int64_t a, int64_t b);
int64_t saturating_add(int64_t a, int64_t b);

// The monomial's contents, also for a constant.
const Monomial *monomial_of(Dim dim);
// The one monomial with these contents, whose factors are in order.
const Monomial *monomial_intern(const Monomial *contents);
// The one symbol for sum / divisor. Some term must have a symbol, and none may have `batch`.
Dim symbol_derive(Poly sum, int64_t divisor);

// The largest size that divides both, with a positive multiple.
Dim dim_common_factor(Dim a, Dim b);

// A sum in which every symbol that is itself a sum has been multiplied out, so that equal sums have equal terms.
typedef struct {
    int count;
    bool overflowed; // then the terms mean nothing
    Dim terms[MAX_EXPANDED_TERMS];
} Expansion;

// Adds a term to those in order, or to the one that is alike. False if that would make more than `capacity`.
bool terms_add(Dim *terms, int *count, int capacity, Dim term);
void expansion_add(Expansion *expansion, Dim term);
