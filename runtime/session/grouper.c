#include "runtime/session/grouper.h"

#include <math.h>
#include <stdlib.h>

#include "common/macros.h"

enum { MOST_BANDS = 48 }; // choosing takes time by the square of their number

typedef struct {
    double cost; // of the row alone
    int64_t row;
} Ranked;

// Consecutive rows of the order, which no group's end divides unless they are too many for one run.
typedef struct {
    int64_t first;
    SizeValues sizes;
    double least_cost;   // of the rows before it
    int last_group_from; // the band at which the last group before it then starts
} Band;

struct Grouper {
    const Session *session;
    Task task;
    Cost cost;
    Ranked *ranked;
    int64_t *order; // the rows, from the cheapest
    RowChoice *groups;
    Band bands[MOST_BANDS + 1]; // one more marks the end
};

int64_t grouper_planned_bytes(int64_t rows) {
    return (int64_t)sizeof(Grouper) + rows * (int64_t)(sizeof(Ranked) + sizeof(int64_t) + sizeof(RowChoice));
}

Grouper *grouper_open(const Session *session, Task task, unsigned entries, int64_t rows, Error *error) {
    Grouper *grouper = allocate(1, sizeof *grouper, error);
    if (!grouper)
        return NULL;
    grouper->session = session;
    grouper->task = task;
    if (cost_open(&grouper->cost, session, entries, error) &&
        (grouper->ranked = allocate(rows, sizeof(Ranked), error)) &&
        (grouper->order = allocate(rows, sizeof(int64_t), error)) &&
        (grouper->groups = allocate(rows, sizeof(RowChoice), error)))
        return grouper;
    grouper_close(grouper);
    return NULL;
}

void grouper_close(Grouper *grouper) {
    if (!grouper)
        return;
    cost_close(&grouper->cost);
    free(grouper->ranked);
    free(grouper->order);
    free(grouper->groups);
    free(grouper);
}

static SizeValues sizes_for(const Grouper *grouper, const RowChoice *all, const int64_t *rows, int64_t count) {
    const DlcProgram *program = grouper->session->program;
    SizeValues own = sizes_of_rows(program, all->inputs, rows, count), sizes = all->sizes;
    FOR_BITS (size, masked_sizes(program))
        sizes.of[size] = own.of[size];
    return sizes;
}

// Rows that are too short for some operation are padded as the whole is.
static SizeValues made_valid(const Grouper *grouper, const RowChoice *all, SizeValues sizes) {
    return unmet_requirement(grouper->session, grouper->task, &sizes) ? all->sizes : sizes;
}

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return a->row < b->row ? -1 : 1;
}

static void sort_rows(Grouper *grouper, const RowChoice *all) {
    for (int64_t row = 0; row < all->count; row++) {
        SizeValues sizes = sizes_for(grouper, all, &row, 1);
        grouper->ranked[row] = (Ranked){cost_at(&grouper->cost, 1, &sizes), row};
    }
    qsort(grouper->ranked, (size_t)all->count, sizeof(Ranked), compare_ranked);
    for (int64_t i = 0; i < all->count; i++)
        grouper->order[i] = grouper->ranked[i].row;
}

// Gives their number. Rows of one cost share a band.
static int find_bands(Grouper *grouper, const RowChoice *all) {
    int64_t fewest_rows = CEIL_DIV(all->count, MOST_BANDS);
    int count = 0;
    for (int64_t first = 0, end; first < all->count; first = end) {
        end = MIN(first + fewest_rows, all->count);
        while (end < all->count && grouper->ranked[end].cost == grouper->ranked[end - 1].cost)
            end++;
        grouper->bands[count++] = (Band){first, sizes_for(grouper, all, grouper->order + first, end - first), 0, 0};
    }
    grouper->bands[count] = (Band){.first = all->count};
    return count;
}

static int64_t runs_for(const Grouper *grouper, int64_t rows) {
    return CEIL_DIV(rows, grouper->session->rows);
}

// For each band, tries every earlier one as the start of the last group before it.
static void find_cheapest(Grouper *grouper, const RowChoice *all, int band_count) {
    Band *bands = grouper->bands;
    for (int end = 1; end <= band_count; end++) {
        bands[end].least_cost = INFINITY;
        SizeValues longest = {0};
        for (int start = end - 1; start >= 0; start--) {
            for (int64_t size = 0; size < grouper->session->program->sizes.declared_count; size++)
                longest.of[size] = MAX(longest.of[size], bands[start].sizes.of[size]);
            SizeValues sizes = made_valid(grouper, all, longest);
            int64_t rows = bands[end].first - bands[start].first, runs = runs_for(grouper, rows);
            double cost =
                bands[start].least_cost + (double)runs * cost_at(&grouper->cost, CEIL_DIV(rows, runs), &sizes);
            if (cost <= bands[end].least_cost) {
                bands[end].least_cost = cost;
                bands[end].last_group_from = start;
            }
        }
    }
}

// Adds the rows from `first` to `end` of the order, in runs of about equal numbers.
static void add_groups(const Grouper *grouper, const RowChoice *all, int64_t first, int64_t end, Groups *groups) {
    for (int64_t runs = runs_for(grouper, end - first); runs > 0; runs--) {
        RowChoice *group = &grouper->groups[groups->count++];
        *group = *all;
        group->rows = grouper->order + first;
        group->count = CEIL_DIV(end - first, runs);
        group->sizes = made_valid(grouper, all, sizes_for(grouper, all, group->rows, group->count));
        groups->cost += cost_at(&grouper->cost, group->count, &group->sizes);
        first += group->count;
    }
}

Groups grouper_split(Grouper *grouper, const RowChoice *all) {
    sort_rows(grouper, all);
    int band_count = find_bands(grouper, all);
    find_cheapest(grouper, all, band_count);
    Groups groups = {.items = grouper->groups};
    for (const Band *end = &grouper->bands[band_count]; end->first > 0; end = &grouper->bands[end->last_group_from])
        add_groups(grouper, all, grouper->bands[end->last_group_from].first, end->first, &groups);
    return groups;
}
