// Sizes. One is a constant times a product of symbols: `batch`, the sizes that the program declares, and what is
// derived from those. A sum or a quotient, such as `length - 1`, is a symbol of its own, so sizes stay products, and a
// reshape needs only to multiply and divide them.
//
// Only ir/size/ looks inside these types. Equal values have equal bytes.
#pragma once

#include "common/abi/sizes.h"
#include "support/arena.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_POWER = DLC_MAX_POWER, MAX_TERMS = DLC_MAX_TERMS };

typedef struct {
    int64_t private_scale;
    const struct Monomial *private_symbols;
} Dim;

// A sum of Dims, as offsets need. Unlike dim_add, making one leaves no new symbol for every run to work out.
typedef struct {
    Dim private_terms[MAX_TERMS];
} Poly;

// ---- A program's symbols ----

typedef struct SizeTable SizeTable;

SizeTable *size_table_create(Arena *arena);
// A size from 1 to `bound`.
Dim size_declare(SizeTable *table, const char *name, int64_t bound, bool is_masked);
// DLC_SEEN_TOKENS or DLC_NEW_TOKENS, from 1 to `bound`. Each is declared once.
Dim size_declare_tokens(SizeTable *table, int which, int64_t bound);
// The counter that the loops of one depth share. It is no size, but may be part of where a slice starts.
Dim size_counter(SizeTable *table, int depth);
// Where this rank's piece of that many slabs starts, and how many it holds: see dlc_held_piece. At their most they are
// those of any number of ranks.
Dim size_piece_start(SizeTable *table, int64_t slabs);
Dim size_piece_slabs(SizeTable *table, int64_t slabs);
// For an outermost loop that takes `total` items in blocks of `most`: the steps, and the items of the current one. The
// first has no bound, so it is no tensor's size. dim_at gives its value at `likely_batch`.
typedef struct {
    Dim count, length;
} SizeBlocks;
SizeBlocks size_blocks(SizeTable *table, Dim total, int64_t most, int64_t likely_batch);
// The variables that sizes have needed so far. The names in it are the compiler's own strings.
DlcSizes size_table_describe(const SizeTable *table);

// ---- Questions ----

bool dim_equal(Dim a, Dim b);
bool dim_is(Dim dim, int64_t constant);
bool dim_is_static(Dim dim);
// Of a size that must be static.
int64_t dim_constant(Dim dim);
// A constant of which the size is always a multiple. It has the size's sign.
int64_t dim_multiple(Dim dim);
// How many times `batch` is a factor. No other symbol depends on it.
int dim_batch_power(Dim dim);
bool dim_has_rows(Dim dim);
// Whether it has any symbol but `batch`.
bool dim_is_ragged(Dim dim);
// Whether the two differ only by a constant factor.
bool dim_alike(Dim a, Dim b);
// A fixed order of the sizes that are not alike, in which constants come first.
int dim_order(Dim dim);
// The value at one batch size, with every other symbol at its most. Saturates rather than overflows.
int64_t dim_at(Dim dim, int64_t batch);
// Likewise, with pieces as large as they are among that many ranks.
int64_t dim_among_ranks(Dim dim, int64_t batch, int64_t ranks);
// The value in one run. `declared` has that of each declared size.
int64_t dim_value(Dim dim, int64_t batch, const int64_t *declared);
// The value at one row, with every other symbol at its least.
int64_t dim_least(Dim dim);
// True only if that holds at every batch size, and within every bound. May be false although it does.
bool dim_at_most(Dim a, Dim b);
const char *dim_text(Arena *arena, Dim dim);
// About the length of that text, which is a measure of the work in any question about the size.
int64_t dim_formula_bytes(Dim dim);
DlcSize dim_describe(Dim dim);
// The declared sizes on which it depends, as a mask by their numbers.
uint32_t dim_declared_sizes(Dim dim);
// Its symbols one by one, without `batch`.
int dim_factor_count(Dim dim);
Dim dim_factor(Dim dim, int position);
// Such a symbol is sum / divisor, rounded down. Gives the divisor, or 0 for a declared size.
int64_t dim_factor_formula(Dim factor, Poly *sum);

// ---- Arithmetic ----

Dim dim_of(int64_t constant);
Dim dim_batch(void);
// Whether the product has few enough symbols.
bool dim_can_mul(Dim a, Dim b);
Dim dim_mul(Dim a, Dim b);
Dim dim_times(Dim dim, int64_t factor);
// The size that is alike, and has this multiple.
Dim dim_with_multiple(Dim dim, int64_t multiple);
// Whether the sum is a Dim too: both have `batch` as often, or one is zero.
bool dim_can_add(Dim a, Dim b);
Dim dim_add(Dim a, Dim b);
Dim dim_sub(Dim a, Dim b);
Dim dim_plus(Dim dim, int64_t constant);
// Whether dividend / divisor is a Dim with no new symbol.
bool dim_divides(Dim divisor, Dim dividend);
Dim dim_div(Dim dividend, Dim divisor);
// By a positive constant, rounded down and up. It must divide a dividend that has rows.
Dim dim_floor_div(Dim dividend, int64_t divisor);

// Of two numbers that are not negative.
int64_t greatest_common_divisor(int64_t a, int64_t b);
Dim dim_ceil_div(Dim dividend, int64_t divisor);

// ---- Sums ----

Poly poly_of(Dim dim);
Poly poly_add(Poly a, Poly b);
Poly poly_sub(Poly a, Poly b);
Poly poly_mul(Poly poly, Dim factor);
// The terms, in dim_order. No two are alike.
int poly_term_count(const Poly *poly);
Dim poly_term(const Poly *poly, int position);
// These two may be false although it is so.
bool poly_is_zero(Poly poly);
bool poly_never_negative(Poly poly);
// As dim_at, term by term.
int64_t poly_at(Poly poly, int64_t batch);
const char *poly_text(Arena *arena, Poly poly);
DlcPoly poly_describe(Poly poly);
