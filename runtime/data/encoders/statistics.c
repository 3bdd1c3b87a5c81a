#include "runtime/data/encoders/statistics.h"

#include "common/macros.h"
#include "runtime/data/values/number.h"

#include <stdlib.h>

enum { BIN_BITS = 10, BINS = 1 << BIN_BITS };

// Kahan's, which carries what each addition rounds away.
typedef struct {
    double total, lost;
} Sum;

static void add(Sum *sum, double value) {
    double corrected = value + sum->lost, total = sum->total + corrected;
    sum->lost = corrected - (total - sum->total);
    sum->total = total;
}

typedef struct {
    int64_t columns;
    Statistics *statistics;
    Sum *sums;
} Moments;

static bool add_values(void *context, const char *rows, int64_t count, int64_t row_bytes, UNUSED Error *error) {
    const Moments *moments = context;
    for (int64_t row = 0; row < count; row++) {
        const double *values = (const double *)(rows + row * row_bytes);
        for (int64_t i = 0; i < moments->columns; i++) {
            Statistics *column = &moments->statistics[i];
            if (isnan(values[i])) {
                column->gaps++;
                continue;
            }
            column->lowest = column->count ? MIN(column->lowest, values[i]) : values[i];
            column->highest = column->count ? MAX(column->highest, values[i]) : values[i];
            column->count++;
            add(&moments->sums[i], values[i]);
        }
    }
    return true;
}

static bool add_squares(void *context, const char *rows, int64_t count, int64_t row_bytes, UNUSED Error *error) {
    const Moments *moments = context;
    for (int64_t row = 0; row < count; row++) {
        const double *values = (const double *)(rows + row * row_bytes);
        for (int64_t i = 0; i < moments->columns; i++) {
            double distance = values[i] - moments->statistics[i].mean;
            if (!isnan(distance))
                add(&moments->sums[i], distance * distance);
        }
    }
    return true;
}

Statistics *statistics_of(RawRows rows, int64_t columns, Error *error) {
    Moments moments = {columns, allocate(columns, sizeof(Statistics), error), allocate(columns, sizeof(Sum), error)};
    bool ok = moments.statistics && moments.sums && raw_rows_visit(rows, add_values, &moments, error);
    for (int64_t i = 0; ok && i < columns; i++) {
        Statistics *column = &moments.statistics[i];
        double mean = moments.sums[i].total / (double)MAX(column->count, 1);
        column->mean = column->lowest == column->highest ? column->lowest : mean;
        moments.sums[i] = (Sum){0};
    }
    ok = ok && raw_rows_visit(rows, add_squares, &moments, error);
    for (int64_t i = 0; ok && i < columns; i++)
        moments.statistics[i].squares = moments.sums[i].total;
    free(moments.sums);
    if (ok)
        return moments.statistics;
    free(moments.statistics);
    return NULL;
}

// ---- Medians. ----

// Each pass counts the values of a range in bins, and the next takes the bin that has the middle one.
typedef struct {
    bool is_done;
    uint64_t low, high; // the lower middle value is in this range of ranks
    int64_t place;      // among the values in it, from 0
    // Of a pass.
    int shift;
    uint64_t least, most, next; // in the range, and the first above it
    int64_t count, bins[BINS];
} Search;

typedef struct {
    int64_t columns;
    Search *searches;
} Searches;

static void start_pass(Search *search) {
    int bits = search->high > search->low ? 64 - __builtin_clzll(search->high - search->low) : 0;
    search->shift = MAX(bits - BIN_BITS, 0);
    search->least = search->next = UINT64_MAX;
    search->most = search->count = 0;
    memset(search->bins, 0, sizeof search->bins);
}

static bool count_in_bins(void *context, const char *rows, int64_t count, int64_t row_bytes, UNUSED Error *error) {
    const Searches *all = context;
    for (int64_t i = 0; i < all->columns; i++) {
        Search *search = &all->searches[i];
        for (int64_t row = 0; !search->is_done && row < count; row++) {
            double value = ((const double *)(rows + row * row_bytes))[i];
            uint64_t rank = number_rank(value);
            search->next = rank > search->high && !isnan(value) ? MIN(search->next, rank) : search->next;
            if (rank - search->low > search->high - search->low)
                continue;
            search->least = MIN(search->least, rank);
            search->most = MAX(search->most, rank);
            search->count++;
            search->bins[(rank - search->low) >> search->shift]++;
        }
    }
    return true;
}

static void end_pass(Search *search, Statistics *column) {
    if (search->least == search->most) {
        bool upper_is_next = column->count % 2 == 0 && search->place + 1 == search->count;
        double lower = number_of_rank(search->least);
        column->median = upper_is_next ? (lower + number_of_rank(search->next)) / 2 : lower;
        search->is_done = true;
        return;
    }
    uint64_t bin = 0;
    while (search->place >= search->bins[bin])
        search->place -= search->bins[bin++];
    search->low += bin << search->shift;
    search->high = search->low + MIN((UINT64_C(1) << search->shift) - 1, search->most - search->low);
}

bool statistics_add_medians(RawRows rows, int64_t columns, Statistics *statistics, Error *error) {
    Searches all = {columns, allocate(columns, sizeof(Search), error)};
    bool ok = all.searches != NULL, is_done = false;
    for (int64_t i = 0; ok && i < columns; i++) {
        const Statistics *column = &statistics[i];
        all.searches[i] = (Search){column->count == 0, number_rank(column->lowest), number_rank(column->highest),
                                   .place = (column->count - 1) / 2};
    }
    while (ok && !is_done) {
        for (int64_t i = 0; i < columns; i++)
            start_pass(&all.searches[i]);
        ok = raw_rows_visit(rows, count_in_bins, &all, error);
        is_done = true;
        for (int64_t i = 0; ok && i < columns; i++) {
            if (!all.searches[i].is_done)
                end_pass(&all.searches[i], &statistics[i]);
            is_done &= all.searches[i].is_done;
        }
    }
    free(all.searches);
    return ok;
}

int64_t statistics_planned_bytes(int64_t columns) {
    return columns * (int64_t)(sizeof(Statistics) + sizeof(Search));
}
