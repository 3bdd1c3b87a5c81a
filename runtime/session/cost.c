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

static void add_terms(Cost *cost, const DlcPoly *amount, double price) {
    for (int i = 0; i < DLC_MAX_TERMS; i++)
        cost->weights[amount->terms[i].variable] += price * (double)amount->terms[i].scale;
}

bool cost_open(Cost *cost, const Session *session, unsigned entries, Error *error) {
    *cost = (Cost){session, allocate(session->program->sizes.variable_count, sizeof(double), error)};
    if (!cost->weights)
        return false;
    Side side = session->device->main_side;
    FOR_BITS (number, entries) {
        const DlcEntry *entry = device_entry(session->device, number);
        cost->weights[DLC_ONE] += PRICES[side].launch * (double)entry->launch_count;
        for (int64_t i = 0; i < entry->launch_count; i++) {
            add_terms(cost, &entry->launches[i].flops, 1);
            add_terms(cost, &entry->launches[i].bytes, PRICES[side].byte);
        }
    }
    return true;
}

void cost_close(Cost *cost) {
    free(cost->weights);
}

double cost_at(const Cost *cost, int64_t rows, const SizeValues *sizes) {
    const DlcSizes *described = &cost->session->program->sizes;
    int64_t *variables = cost->session->variables;
    dlc_sizes_fill(described, rows, sizes->of, variables);
    double total = 0;
    for (int64_t i = 0; i < described->variable_count; i++)
        total += cost->weights[i] * (double)variables[i];
    return total;
}
