#include "runtime/session/cost.h"

#include <stdlib.h>

#include "common/macros.h"

// In the time of one floating-point operation.
static const struct {
    double byte, launch;
} PRICES[SIDE_COUNT] = {
    [SIDE_HOST] = {8, 1e5}, // 100 GFLOP/s, 12 GB/s and 1 microsecond
    [SIDE_GPU] = {20, 2e8}, // 40 TFLOP/s, 2 TB/s and 5 microseconds
};

// Of an operation in a product that skips padding. Costs only compare ways to run the same rows, which differ in that.
static const double SKIPPED_PRICE = 0.1;

static void add_terms(double *weights, const DlcPoly *amount, double price) {
    for (int i = 0; i < DLC_MAX_TERMS; i++)
        weights[amount->terms[i].variable] += price * (double)amount->terms[i].scale;
}

// The number of the innermost loop that the launch is in, or -1.
static int64_t loop_of(const DlcEntry *entry, int64_t launch) {
    int64_t loop = entry->repeat_count - 1;
    while (loop >= 0 && !(entry->repeats[loop].first <= launch && launch < entry->repeats[loop].end))
        loop--;
    return loop;
}

bool cost_open(Cost *cost, const Session *session, unsigned entries, Error *error) {
    int64_t variables = session->program->sizes.variable_count, sums = 0;
    FOR_BITS (number, entries)
        sums += 1 + device_entry(session->device, number)->repeat_count;
    *cost = (Cost){session, entries, allocate(sums * variables, sizeof(double), error)};
    if (!cost->weights)
        return false;
    Side side = session->device->main_side;
    double *of_entry = cost->weights;
    FOR_BITS (number, entries) {
        const DlcEntry *entry = device_entry(session->device, number);
        for (int64_t i = 0; i < entry->launch_count; i++) {
            double *weights = of_entry + (1 + loop_of(entry, i)) * variables;
            weights[DLC_ONE] += PRICES[side].launch;
            add_terms(weights, &entry->launches[i].flops, entry->launches[i].skips_padding ? SKIPPED_PRICE : 1);
            add_terms(weights, &entry->launches[i].bytes, PRICES[side].byte);
        }
        of_entry += (1 + entry->repeat_count) * variables;
    }
    return true;
}

void cost_close(Cost *cost) {
    free(cost->weights);
}

// With those of the loops around it. Every step counts as the first does.
static double steps_in_all(const DlcEntry *entry, int64_t loop, const int64_t *variables) {
    double steps = 1;
    for (int64_t outer = 0; outer <= loop; outer++)
        if (entry->repeats[outer].end >= entry->repeats[loop].end)
            steps *= (double)dlc_size(entry->repeats[outer].steps, variables);
    return steps;
}

double cost_at(const Cost *cost, int64_t rows, const SizeValues *sizes) {
    const DlcSizes *described = &cost->session->program->sizes;
    int64_t *variables = cost->session->variables;
    dlc_sizes_fill(described, rows, sizes->of, variables);
    double total = 0;
    const double *weights = cost->weights;
    FOR_BITS (number, cost->entries) {
        const DlcEntry *entry = device_entry(cost->session->device, number);
        for (int64_t loop = -1; loop < entry->repeat_count; loop++) {
            double once = 0;
            for (int64_t i = 0; i < described->variable_count; i++)
                once += *weights++ * (double)variables[i];
            total += once * steps_in_all(entry, loop, variables);
        }
    }
    return total;
}
