// Sizes that are known only at run time, as the compiler describes them. As in abi.h, every field takes eight bytes.
//
// Each run fills a table with the value of each of the program's variables. A size is a constant times one of them.
#pragma once

#include <stdint.h>

enum { DLC_MAX_POWER = 4, DLC_MAX_TERMS = DLC_MAX_POWER + 1, DLC_MAX_DECLARED_SIZES = 16 };

// A run is given a value for each declared size, by its number, and then these two for generation.
enum { DLC_SEEN_TOKENS = DLC_MAX_DECLARED_SIZES, DLC_NEW_TOKENS, DLC_GIVEN_SIZE_COUNT };

// Every program has these variables: number k is batch^k.
enum { DLC_ONE, DLC_BATCH, DLC_FIRST_OWN_VARIABLE = DLC_MAX_POWER + 1 };

// A zeroed one is 0.
typedef struct {
    int64_t scale, variable;
} DlcSize;

// A sum of sizes, which ends at the first with no scale.
typedef struct {
    DlcSize terms[DLC_MAX_TERMS];
} DlcPoly;

typedef enum {
    DLC_VARIABLE_GIVEN,       // by whoever starts the run
    DLC_VARIABLE_PRODUCT,     // of the first two terms of `operands`
    DLC_VARIABLE_QUOTIENT,    // `operands` / `divisor`, rounded down
    DLC_VARIABLE_AT_MOST,     // `operands`, or `most` if that is less
    DLC_VARIABLE_PIECE_START, // the first of `divisor` slabs that this rank holds
    DLC_VARIABLE_PIECE_SLABS, // and how many it holds
} DlcVariableKind;

// Its operands come before it.
typedef struct {
    int64_t kind; // DlcVariableKind
    DlcPoly operands;
    int64_t divisor;
    int64_t most, batch_power; // it never exceeds most * batch^batch_power
} DlcVariable;

// `size NAME <= BOUND`.
typedef struct {
    const char *name;
    int64_t variable, bound;
    int64_t is_masked; // the program says that padding changes no row's results
    const char *place; // "model.dl:3"
} DlcDeclaredSize;

typedef struct {
    int64_t variable_count, declared_count;
    const DlcVariable *variables;
    const DlcDeclaredSize *declared;
    int64_t seen_variable, new_variable; // 0 unless the program generates
    int64_t rank, ranks; // as compiled, 0 of 1. A session has a copy with its own, and with `most` to match.
} DlcSizes;

// Of `count` rows or slabs, rank r has those from dlc_shard_start(r) up to dlc_shard_start(r + 1).
static inline int64_t dlc_shard_start(int64_t count, int64_t rank, int64_t ranks) {
    int64_t extra = count % ranks;
    return count / ranks * rank + (rank < extra ? rank : extra);
}

typedef struct {
    int64_t start, count;
} DlcPiece;

// The slabs that a rank holds. No size may be 0, so a rank that owns none holds the first, which counts for nothing.
static inline DlcPiece dlc_held_piece(int64_t slabs, int64_t rank, int64_t ranks) {
    int64_t start = dlc_shard_start(slabs, rank, ranks);
    return rank < slabs ? (DlcPiece){start, dlc_shard_start(slabs, rank + 1, ranks) - start} : (DlcPiece){0, 1};
}

// All of these give INT64_MAX for a value that is too large.
static inline int64_t dlc_times(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t dlc_size(DlcSize size, const int64_t *values) {
    return dlc_times(size.scale, values[size.variable]);
}

static inline int64_t dlc_poly(const DlcPoly *poly, const int64_t *values) {
    int64_t sum = 0;
    for (int i = 0; i < DLC_MAX_TERMS && poly->terms[i].scale; i++)
        if (__builtin_add_overflow(sum, dlc_size(poly->terms[i], values), &sum))
            return INT64_MAX;
    return sum;
}

// The most that a positive size, or a sum of such, can be with this many rows. Memory is planned for that.
static inline int64_t dlc_size_most(DlcSize size, const DlcSizes *sizes, int64_t rows) {
    const DlcVariable *variable = &sizes->variables[size.variable];
    int64_t most = dlc_times(size.scale, variable->most);
    for (int64_t i = 0; i < variable->batch_power; i++)
        most = dlc_times(most, rows);
    return most;
}

// Works out the variables from number `first` on, but for those that are given.
static inline void dlc_sizes_derive(const DlcSizes *sizes, int64_t first, int64_t *values) {
    for (int64_t i = first; i < sizes->variable_count; i++) {
        const DlcVariable *variable = &sizes->variables[i];
        const DlcSize *terms = variable->operands.terms;
        if (variable->kind == DLC_VARIABLE_PRODUCT) {
            values[i] = dlc_times(dlc_size(terms[0], values), dlc_size(terms[1], values));
        } else if (variable->kind == DLC_VARIABLE_QUOTIENT) {
            int64_t sum = dlc_poly(&variable->operands, values);
            values[i] = sum / variable->divisor - (sum % variable->divisor < 0);
        } else if (variable->kind == DLC_VARIABLE_AT_MOST) {
            int64_t sum = dlc_poly(&variable->operands, values);
            values[i] = sum < variable->most ? sum : variable->most;
        } else if (variable->kind != DLC_VARIABLE_GIVEN) {
            DlcPiece piece = dlc_held_piece(variable->divisor, sizes->rank, sizes->ranks);
            values[i] = variable->kind == DLC_VARIABLE_PIECE_START ? piece.start : piece.count;
        }
    }
}

// Fills a run's table. `declared` has DLC_GIVEN_SIZE_COUNT values, or is NULL for their bounds.
static inline void dlc_sizes_fill(const DlcSizes *sizes, int64_t rows, const int64_t *declared, int64_t *values) {
    values[DLC_ONE] = 1;
    values[DLC_BATCH] = rows;
    for (int64_t i = 0; i < sizes->declared_count; i++)
        values[sizes->declared[i].variable] = declared ? declared[i] : sizes->declared[i].bound;
    if (sizes->seen_variable) {
        values[sizes->seen_variable] =
            declared ? declared[DLC_SEEN_TOKENS] : sizes->variables[sizes->seen_variable].most;
        values[sizes->new_variable] = declared ? declared[DLC_NEW_TOKENS] : sizes->variables[sizes->new_variable].most;
    }
    dlc_sizes_derive(sizes, DLC_BATCH + 1, values);
}
