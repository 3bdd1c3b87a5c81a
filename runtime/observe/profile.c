#include "runtime/observe/profile.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"

// The sums for one launch, or for several once they are merged.
typedef struct {
    const DlcLaunch *launch;
    int64_t launches;
    double seconds, flops, bytes;
} Cost;

struct Profile {
    LaunchObserver observer;
    const Session *session;
    const DlcEntry *entries;
    Cost *costs[DLC_MAX_ENTRIES];
    int64_t runs[DLC_MAX_ENTRIES];
};

static void reset_costs(Profile *profile, int entry) {
    for (int64_t i = 0; i < profile->entries[entry].launch_count; i++)
        profile->costs[entry][i] = (Cost){.launch = &profile->entries[entry].launches[i]};
}

// By a launch that reads all of a matrix in its compact form.
static int64_t bytes_spared(const Device *device, const DlcLaunch *launch, const int64_t *sizes) {
    if (!launch->compact.kernel)
        return 0;
    int64_t elements = dlc_tensor_elements(&device->program->states[launch->compact.state].tensor);
    int64_t plain = dlc_storage_bytes(DLC_STORAGE_PLAIN, elements);
    bool reads_all = dlc_poly(&launch->bytes, sizes) >= plain;
    return reads_all ? plain - dlc_storage_bytes(device->holdings[launch->compact.state].storage, elements) : 0;
}

static void record_launch(LaunchObserver *observer, int entry, int64_t launch, double seconds) {
    Profile *profile = (Profile *)observer;
    if (launch < 0) {
        if (profile->runs[entry]++ < 2)
            reset_costs(profile, entry);
        return;
    }
    Cost *cost = &profile->costs[entry][launch];
    const Device *device = profile->session->device;
    const int64_t *sizes = cost->launch->whole ? device->whole_sizes : device->sizes;
    cost->launches = 1;
    cost->seconds += seconds;
    cost->flops += (double)dlc_poly(&cost->launch->flops, sizes);
    cost->bytes += (double)(dlc_poly(&cost->launch->bytes, sizes) - bytes_spared(device, cost->launch, sizes));
}

Profile *profile_open(Session *session, Error *error) {
    Profile *profile = allocate(1, sizeof *profile, error);
    if (!profile)
        return NULL;
    *profile = (Profile){.observer = {record_launch}, .session = session, .entries = session->device->code->entries};
    for (int id = 0; id < session->device->code->entry_count; id++) {
        if (!(profile->costs[id] = allocate(profile->entries[id].launch_count, sizeof(Cost), error))) {
            profile_close(profile);
            return NULL;
        }
    }
    session->observer = &profile->observer;
    return profile;
}

void profile_close(Profile *profile) {
    for (int id = 0; profile && id < DLC_MAX_ENTRIES; id++)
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
        if (!costs[i].launches) // it ran only the first time
            continue;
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

static void print_entry(Profile *profile, int entry, FILE *out) {
    Cost *costs = profile->costs[entry], total = {0};
    int64_t count = merge_costs(costs, profile->entries[entry].launch_count), runs = MAX(profile->runs[entry] - 1, 1);
    int width = 6;
    for (int64_t i = 0; i < count; i++) {
        add_cost(&total, &costs[i]);
        width = MAX(width, (int)strnlen(costs[i].launch->name, 48));
    }
    fprintf(out, "profile of %s, the mean of %lld run%s\n", profile->entries[entry].description, (long long)runs,
            runs == 1 ? "" : "s");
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
    for (int id = 0; id < DLC_MAX_ENTRIES; id++)
        if (profile->runs[id] && profile->entries[id].description)
            print_entry(profile, id, out);
}
