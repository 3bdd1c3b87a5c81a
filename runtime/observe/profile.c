#include "runtime/observe/profile.h"

#include <stdlib.h>
#include <string.h>

#include "common/macros.h"

static const char *const PHASE_NAMES[DLC_PHASE_COUNT] = {
    [DLC_PHASE_TRAIN] = "a training step",
    [DLC_PHASE_EVAL] = "a batch of evaluation",
    [DLC_PHASE_VALIDATE] = "a batch of validation",
    [DLC_PHASE_PREDICT] = "a batch of prediction",
    [DLC_PHASE_SHARD] = "the leading rank's part of a training step",
    [DLC_PHASE_TOTAL] = "a micro-batch's totals",
    [DLC_PHASE_ACCUMULATE] = "a micro-batch's gradients",
    [DLC_PHASE_UPDATE] = "the update after the micro-batches",
    [DLC_PHASE_SPARSE_ACCUMULATE] = "a micro-batch's gradients",
    [DLC_PHASE_SPARSE_UPDATE] = "the update after the micro-batches",
};

// The sums for one launch, or for several once they are merged.
typedef struct {
    const DlcLaunch *launch;
    int64_t launches;
    double seconds, flops, bytes;
} Cost;

struct Profile {
    LaunchObserver observer;
    const Session *session;
    const DlcPhase *phases;
    Cost *costs[DLC_PHASE_COUNT];
    int64_t runs[DLC_PHASE_COUNT];
};

static void reset_costs(Profile *profile, DlcPhaseId phase) {
    for (int64_t i = 0; i < profile->phases[phase].launch_count; i++)
        profile->costs[phase][i] = (Cost){.launch = &profile->phases[phase].launches[i], .launches = 1};
}

static void record_launch(LaunchObserver *observer, DlcPhaseId phase, int64_t launch, double seconds) {
    Profile *profile = (Profile *)observer;
    if (launch < 0) {
        if (profile->runs[phase]++ < 2)
            reset_costs(profile, phase);
        return;
    }
    Cost *cost = &profile->costs[phase][launch];
    const Device *device = profile->session->device;
    const int64_t *sizes = cost->launch->whole ? device->whole_sizes : device->sizes;
    cost->seconds += seconds;
    cost->flops += (double)dlc_poly(&cost->launch->flops, sizes);
    cost->bytes += (double)dlc_poly(&cost->launch->bytes, sizes);
}

Profile *profile_open(Session *session, Error *error) {
    Profile *profile = allocate(1, sizeof *profile, error);
    if (!profile)
        return NULL;
    *profile = (Profile){.observer = {record_launch}, .session = session, .phases = session->device->phases};
    for (int id = 0; id < DLC_PHASE_COUNT; id++) {
        if (!(profile->costs[id] = allocate(profile->phases[id].launch_count, sizeof(Cost), error))) {
            profile_close(profile);
            return NULL;
        }
    }
    session->observer = &profile->observer;
    return profile;
}

void profile_close(Profile *profile) {
    for (int id = 0; profile && id < DLC_PHASE_COUNT; id++)
        free(profile->costs[id]);
    free(profile);
}

static int compare_work(const void *left, const void *right) {
    const DlcLaunch *a = ((const Cost *)left)->launch, *b = ((const Cost *)right)->launch;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(launch_lines(a), launch_lines(b));
    order = order ? order : memcmp(&a->flops, &b->flops, sizeof a->flops);
    return order ? order : memcmp(&a->bytes, &b->bytes, sizeof a->bytes);
}

static int compare_time(const void *left, const void *right) {
    double a = ((const Cost *)left)->seconds, b = ((const Cost *)right)->seconds;
    return a > b ? -1 : a < b;
}

static void add_cost(Cost *sum, const Cost *cost) {
    sum->launches += cost->launches;
    sum->seconds += cost->seconds;
    sum->flops += cost->flops;
    sum->bytes += cost->bytes;
}

// Gives how many are left.
static int64_t merge_costs(Cost *costs, int64_t count) {
    qsort(costs, count, sizeof *costs, compare_work);
    int64_t merged = 0;
    for (int64_t i = 0; i < count; i++) {
        if (merged && compare_work(&costs[merged - 1], &costs[i]) == 0)
            add_cost(&costs[merged - 1], &costs[i]);
        else
            costs[merged++] = costs[i];
    }
    qsort(costs, merged, sizeof *costs, compare_time);
    return merged;
}

static void print_figures(FILE *out, const Cost *cost, double total_seconds, int64_t runs) {
    double nanoseconds = MAX(cost->seconds * 1e9, 1);
    fprintf(out, "%10.4f %5.1f%% %8.1f %7.1f %8lld", cost->seconds * 1e3 / (double)runs,
            100 * cost->seconds / MAX(total_seconds, 1e-12), cost->flops / nanoseconds, cost->bytes / nanoseconds,
            (long long)cost->launches);
}

static void print_phase(Profile *profile, DlcPhaseId phase, FILE *out) {
    Cost *costs = profile->costs[phase], total = {0};
    int64_t count = merge_costs(costs, profile->phases[phase].launch_count), runs = MAX(profile->runs[phase] - 1, 1);
    int width = 6;
    for (int64_t i = 0; i < count; i++) {
        add_cost(&total, &costs[i]);
        width = MAX(width, (int)strnlen(costs[i].launch->name, 48));
    }
    fprintf(out, "profile of %s, the mean of %lld run%s\n", PHASE_NAMES[phase], (long long)runs, runs == 1 ? "" : "s");
    fprintf(out, "%10s %6s %8s %7s %8s  %-*s  %s\n", "ms", "share", "GFLOP/s", "GB/s", "launches", width, "kernel",
            "lines");
    for (int64_t i = 0; i < count; i++) {
        print_figures(out, &costs[i], total.seconds, runs);
        fprintf(out, "  %-*s  %s\n", width, costs[i].launch->name, launch_lines(costs[i].launch));
    }
    print_figures(out, &total, total.seconds, runs);
    fputs("  total\n", out);
}

void profile_print(Profile *profile, FILE *out) {
    for (int id = 0; id < DLC_PHASE_COUNT; id++)
        if (profile->runs[id] && PHASE_NAMES[id])
            print_phase(profile, id, out);
}
