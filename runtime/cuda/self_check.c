#include "runtime/cuda/self_check.h"

#include "common/macros.h"
#include "runtime/cuda/check/trial.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/launch/ranks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PATH_KEY_BYTES = 160 };

// ---- Memory ----

typedef struct {
    const PlanRequest *request;
    int entry;
} PlannedEntry;

static int64_t planned_bytes(const void *context, int64_t buffer) {
    const PlannedEntry *planned = context;
    return plan_request_buffer_bytes(planned->request, planned->entry, buffer);
}

int64_t self_check_bytes(const Device *device, const PlanRequest *request) {
    const CudaDevice *cuda = (const CudaDevice *)device;
    if (cuda->check.mode == SELF_CHECK_OFF)
        return 0;
    int64_t most = 0;
    FOR_BITS (id, request->wanted) {
        const DlcEntry *entry = device_entry(device, id);
        for (int64_t i = 0; i < entry->launch_count; i++) {
            PlannedEntry planned = {request, id};
            int64_t bytes = launch_twin(entry, i) ? trial_bytes(&entry->launches[i], planned_bytes, &planned) : 0;
            most = MAX(most, bytes);
        }
    }
    return most;
}

// ---- Starting ----

static bool open_verdicts(CudaDevice *device, Error *error) {
    const Gpu *gpu = &device->gpu;
    CUuuid uuid;
    if (!DRIVER(&gpu->cuda, error, cuDeviceGetUuid, &uuid, gpu->device))
        return false;
    char name[2 * sizeof uuid.bytes + 1];
    for (size_t i = 0; i < sizeof uuid.bytes; i++)
        snprintf(name + 2 * i, 3, "%02x", (uint8_t)uuid.bytes[i]);
    return verdicts_open(&device->check.verdicts, name, device->check.mode == SELF_CHECK_AGAIN, error);
}

static bool keep_common_paths(CudaDevice *device, Error *error) {
    unsigned lacking = ~device->gpu.fast_paths;
    if (!group_union(device->group, &lacking, error))
        return false;
    FOR_BITS (path, device->gpu.fast_paths & lacking)
        note(stderr, "warning: %s does not use %s, since another rank cannot", device->base.name,
             fast_path_title(path));
    device->gpu.fast_paths &= ~lacking;
    return true;
}

bool self_check_start(CudaDevice *device, Error *error) {
    SelfCheck *check = &device->check;
    int64_t variables = device->base.program->sizes.variable_count;
    FOR_BITS (id, device->base.plan.request.wanted)
        if (!(check->barred[id] = allocate(device_entry(&device->base, id)->launch_count, 1, error)) ||
            !(check->checked_sizes[id] = allocate(variables, sizeof(int64_t), error)))
            return false;
    return (!device->gpu.ranks || keep_common_paths(device, error)) &&
           (check->mode == SELF_CHECK_OFF || open_verdicts(device, error));
}

void self_check_close(SelfCheck *check) {
    verdicts_close(&check->verdicts);
    for (int id = 0; id < DLC_MAX_ENTRIES; id++) {
        free(check->barred[id]);
        free(check->checked_sizes[id]);
    }
}

// ---- One launch ----

// What the verdicts of a path, and of one launch on it, are filed under.
typedef struct {
    char shape[SHAPE_TEXT_BYTES], path[PATH_KEY_BYTES], launch[PATH_KEY_BYTES + SHAPE_TEXT_BYTES + 4];
} Keys;

static void make_keys(const CudaDevice *device, const Launcher *launcher, int64_t number, Keys *keys) {
    const Gpu *gpu = &device->gpu;
    const DlcEntry *entry = launcher->frame->entry;
    launch_twin(entry, number)->describe(launcher, &entry->launches[number], keys->shape);
    snprintf(keys->path, sizeof keys->path, "%s %" PRId64 ", driver %d, dlc %s%s", fast_path_name(launcher->path),
             gpu->path_versions[launcher->path], gpu->driver_version, device->base.program->compiler_version,
             gpu->uses_tf32 ? ", tf32" : "");
    snprintf(keys->launch, sizeof keys->launch, "%s: %s", keys->path, keys->shape);
}

// A crash ends the process, so after one no new launch tries that path: each could cost another run.
static bool has_ended_a_run(const Verdicts *verdicts, const Keys *keys, Error *error) {
    if (verdicts_find(verdicts, keys->path) == VERDICT_CRASHED)
        error_format(error, "it has crashed in an earlier run");
    else if (verdicts_find(verdicts, keys->launch) == VERDICT_RUNNING)
        error_format(error, "an earlier run ended while it was being checked");
    else
        return false;
    error_append(error, ", and --self-check again would try it anew");
    return true;
}

static TrialOutcome try_and_record(CudaDevice *device, const Launcher *launcher, int64_t number, const Keys *keys) {
    Verdicts *verdicts = &device->check.verdicts;
    if (verdicts_find(verdicts, keys->launch) == VERDICT_PASSED)
        return TRIAL_PASSED;
    if (has_ended_a_run(verdicts, keys, launcher->error)) {
        verdicts_remember(verdicts, keys->launch, VERDICT_FAILED);
        return TRIAL_FAILED;
    }
    const MemoryPlan *plan = &device->base.plan;
    const SidePlan *side = &plan->sides[SIDE_GPU];
    Region room = {(CUdeviceptr)side_address(device, SIDE_GPU, side->temporaries), plan->request.gpu_check_bytes};
    Region workspace = {device->gpu.workspace, plan->request.gpu_workspace_bytes};
    if (device->check.mode == SELF_CHECK_AGAIN)
        verdicts_record(verdicts, keys->path, VERDICT_NONE);
    verdicts_record(verdicts, keys->launch, VERDICT_RUNNING);
    TrialOutcome outcome = run_trial(launcher, number, room, workspace);
    switch (outcome) {
    case TRIAL_PASSED: verdicts_record(verdicts, keys->launch, VERDICT_PASSED); break;
    case TRIAL_FAILED: verdicts_record(verdicts, keys->launch, VERDICT_FAILED); break;
    case TRIAL_CRASHED: verdicts_record(verdicts, keys->path, VERDICT_CRASHED); break;
    case TRIAL_ABANDONED: verdicts_record(verdicts, keys->launch, VERDICT_NONE); break;
    }
    return outcome;
}

// Puts the line and the kernel before the trial's own message.
static void explain(const CudaDevice *device, const Launcher *launcher, const DlcLaunch *launch, const Keys *keys,
                    TrialOutcome outcome) {
    const Verdicts *verdicts = &device->check.verdicts;
    error_format_prefix(launcher->error, "%s: %s %s its self-check for kernel %s (%s) on %s: ", launch_lines(launch),
                        fast_path_title(launcher->path), outcome == TRIAL_ABANDONED ? "cannot be given" : "fails",
                        launch->name, keys->shape, device->base.name);
    if (outcome == TRIAL_CRASHED && verdicts->file)
        error_append(launcher->error, ". The GPU cannot go on. This is noted in %s, so the next run will do without it",
                     verdicts->path);
    else if (outcome == TRIAL_CRASHED)
        error_append(launcher->error, ". Run again with --no-fast-path %s", fast_path_name(launcher->path));
}

static TrialOutcome check_path(CudaDevice *device, const Launcher *launcher, int64_t number, const Keys *keys) {
    if (!gpu_wait(&device->gpu, launcher->error)) // so that an earlier step's failure is not blamed on this
        return TRIAL_ABANDONED;
    verdicts_lock(&device->check.verdicts);
    TrialOutcome outcome = try_and_record(device, launcher, number, keys);
    verdicts_unlock(&device->check.verdicts);
    if (outcome != TRIAL_PASSED)
        explain(device, launcher, &launcher->frame->entry->launches[number], keys, outcome);
    return outcome;
}

static bool check_launch(CudaDevice *device, int entry, int64_t number) {
    Launcher launcher = device->launcher;
    DlcFrame frame = *launcher.frame;
    frame.sizes = frame.entry->launches[number].whole ? launcher.whole_sizes : launcher.own_sizes;
    launcher.frame = &frame;
    for (launcher.path = choose_path(&launcher, number); launcher.path != PATH_PLAIN;) {
        Keys keys;
        make_keys(device, &launcher, number, &keys);
        Verdict known = verdicts_find(&device->check.verdicts, keys.launch);
        if (known == VERDICT_PASSED)
            return true;
        bool is_new = known != VERDICT_FAILED; // or else an equal launch has had the warning
        TrialOutcome outcome = is_new ? check_path(device, &launcher, number, &keys) : TRIAL_FAILED;
        if (outcome != TRIAL_FAILED || device->check.mode == SELF_CHECK_STRICT)
            return outcome == TRIAL_PASSED;
        device->check.barred[entry][number] |= BIT(launcher.path);
        launcher.path = choose_path(&launcher, number);
        if (is_new)
            note(stderr, "warning: %s. Falling back to %s", launcher.error->message, fast_path_title(launcher.path));
    }
    return true;
}

// ---- One run ----

// Each rank computes some values for itself, and their weights would drift apart if they did so on different paths.
static bool bar_on_all_ranks(CudaDevice *device, int id, Error *error) {
    const DlcEntry *entry = device_entry(&device->base, id);
    int64_t count = entry->launch_count;
    uint8_t *barred = device->check.barred[id], *all = allocate(group_size(device->group), count, error);
    bool ok = all && group_exchange(device->group, barred, all, count, error);
    for (int64_t i = 0; ok && i < group_size(device->group) * count; i++) {
        FOR_BITS (path, all[i] & ~barred[i % count] & ~device->check.warned_of_other_ranks) {
            note(stderr, "warning: %s also falls back where %s has failed on rank %d", device->base.name,
                 fast_path_title(path), (int)(i / count));
            device->check.warned_of_other_ranks |= BIT(path);
        }
        barred[i % count] |= all[i];
    }
    free(all);
    return ok;
}

static bool check_launches(CudaDevice *device, int id) {
    const DlcEntry *entry = device_entry(&device->base, id);
    for (int64_t i = 0; i < entry->launch_count; i++)
        if (launch_twin(entry, i) && !check_launch(device, id, i))
            return false;
    return true;
}

// A path that another rank has barred may give way to one that is unchecked here, so this goes round until all agree.
static bool check_with_other_ranks(CudaDevice *device, int id) {
    Error *error = device->launcher.error;
    bool ok = ranks_meet(&device->gpu, error);
    for (int round = 0; ok && round < FAST_PATH_COUNT; round++)
        ok = check_launches(device, id) && bar_on_all_ranks(device, id, error);
    return ok;
}

bool self_check_run(CudaDevice *device, int id, bool will_capture) {
    const DlcEntry *entry = device_entry(&device->base, id);
    const Launcher *launcher = &device->launcher;
    int64_t *checked = device->check.checked_sizes[id];
    size_t size_bytes = launcher->variable_count * sizeof *checked;
    if (device->check.mode == SELF_CHECK_OFF || memcmp(checked, launcher->whole_sizes, size_bytes) == 0)
        return true;
    // All ranks must decide alike. They capture a shared entry alike, but not the update that follows micro-batches.
    bool is_joint = device->gpu.ranks && !device->base.is_alone && entry->task == DLC_TASK_TRAIN &&
                    !(entry->traits & DLC_ENTRY_ON_PARTS);
    // A check costs many steps, so sizes that keep changing get one each only where that is asked for.
    bool is_due = checked[DLC_ONE] == 0 || will_capture || device->check.mode == SELF_CHECK_STRICT;
    if (!is_due && !(is_joint && !(entry->traits & DLC_ENTRY_SHARED)))
        return true;
    memcpy(checked, launcher->whole_sizes, size_bytes);
    return is_joint ? check_with_other_ranks(device, id) : check_launches(device, id);
}
