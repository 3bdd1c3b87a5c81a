#include "runtime/cuda/check/trial.h"

#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/cuda/check/readout.h"
#include "runtime/memory/plan.h"

#include <stdlib.h>
#include <string.h>

enum {
    GUARD_BYTES = 4 * PLAN_GPU_ALIGNMENT, // before and after each buffer
    BLANK = 0xFF,                         // bytes of this make a NaN of every type
    SEEDED_ELEMENTS = 65521,              // then they repeat. It is a prime, so no wrong stride finds the same values.
    MAX_TRIAL_BUFFERS = 32,
};

// A buffer's stand-in.
typedef struct {
    int64_t buffer, type, bytes;
    CUdeviceptr start;
    bool is_read, is_compared;
    Readout plain, fast;
} Substitute;

typedef struct {
    Launcher launcher;
    DlcFrame frame;
    const DlcLaunch *launch;
    Region workspace;
    int count;
    Substitute substitutes[MAX_TRIAL_BUFFERS];
} Trial;

// ---- Memory: a clear fault record, and then each buffer between guards ----

static bool is_first_binding_of_buffer(const DlcLaunch *launch, int64_t binding) {
    for (int64_t i = 0; i < binding; i++)
        if (launch->bindings[i].buffer == launch->bindings[binding].buffer)
            return false;
    return true;
}

static int64_t guarded_bytes(int64_t bytes) {
    return ROUND_UP(bytes, PLAN_GPU_ALIGNMENT) + 2 * GUARD_BYTES;
}

int64_t trial_bytes(const DlcLaunch *launch, BufferBytes *buffer_bytes, const void *context) {
    int64_t bytes = PLAN_GPU_ALIGNMENT;
    for (int64_t i = 0; i < launch->binding_count; i++)
        if (is_first_binding_of_buffer(launch, i))
            bytes = MIN(bytes + guarded_bytes(buffer_bytes(context, launch->bindings[i].buffer)), PACKING_TOO_LARGE);
    return bytes;
}

static void find_uses(const Trial *trial, Substitute *substitute) {
    for (int64_t i = 0; i < trial->launch->binding_count; i++) {
        const DlcBinding *binding = &trial->launch->bindings[i];
        if (binding->buffer != substitute->buffer)
            continue;
        substitute->is_read |= !binding->written;
        substitute->is_compared |= binding->written;
    }
}

static bool lay_out(Trial *trial, Region room) {
    CUdeviceptr next = room.start + PLAN_GPU_ALIGNMENT;
    for (int64_t i = 0; i < trial->launch->binding_count; i++) {
        const DlcBinding *binding = &trial->launch->bindings[i];
        if (!is_first_binding_of_buffer(trial->launch, i))
            continue;
        int64_t bytes = (int64_t)bound_operand(&trial->launcher, binding).bytes;
        if (trial->count == MAX_TRIAL_BUFFERS || next + guarded_bytes(bytes) > room.start + room.bytes)
            return FAIL(trial->launcher.error, "internal error: its operands do not fit the memory that was planned");
        Substitute *substitute = &trial->substitutes[trial->count++];
        int64_t type = trial->frame.entry->buffers[binding->buffer].type;
        *substitute = (Substitute){binding->buffer, type, bytes, .start = next + GUARD_BYTES};
        find_uses(trial, substitute);
        trial->frame.addresses[binding->buffer] = (void *)substitute->start;
        next += guarded_bytes(bytes);
    }
    trial->launcher.fault = (void *)room.start;
    return gpu_clear(trial->launcher.gpu, trial->launcher.fault, sizeof(DlcFault), trial->launcher.error);
}

static bool make_blank(const Trial *trial, CUdeviceptr start, int64_t bytes) {
    const Gpu *gpu = trial->launcher.gpu;
    return !bytes || DRIVER(&gpu->cuda, trial->launcher.error, cuMemsetD8Async, start, BLANK, bytes, gpu->stream);
}

// Floats lie between -1 and 1. Anything else, such as a mask or a seed, is 1 three times in four, and otherwise 0.
static double seeded_value(int64_t type, int buffer, int64_t position) {
    uint64_t bits = scramble((uint64_t)buffer * SEEDED_ELEMENTS + position);
    return dlc_type_is_float(type) ? (double)(bits >> 11) * 0x1p-52 - 1 : bits % 4 != 0;
}

static bool seed(const Trial *trial, int number) {
    const Substitute *substitute = &trial->substitutes[number];
    const Gpu *gpu = trial->launcher.gpu;
    Error *error = trial->launcher.error;
    int64_t width = dlc_type_bytes(substitute->type), count = MIN(substitute->bytes / width, SEEDED_ELEMENTS);
    void *values = allocate(count, width, error);
    for (int64_t i = 0; values && i < count; i++)
        dlc_store(substitute->type, values, i, seeded_value(substitute->type, number, i));
    bool ok =
        values && gpu_upload(gpu, (void *)substitute->start, values, count * width, error) && gpu_wait(gpu, error);
    free(values);
    for (int64_t done = count * width; ok && done && done < substitute->bytes; done *= 2)
        ok = DRIVER(&gpu->cuda, error, cuMemcpyDtoDAsync, substitute->start + done, substitute->start,
                    MIN(done, substitute->bytes - done), gpu->stream);
    return ok;
}

static bool prepare(const Trial *trial) {
    for (int i = 0; i < trial->count; i++) {
        const Substitute *substitute = &trial->substitutes[i];
        if (!make_blank(trial, substitute->start - GUARD_BYTES, guarded_bytes(substitute->bytes)) ||
            (substitute->is_read && !seed(trial, i)))
            return false;
    }
    return make_blank(trial, trial->workspace.start, trial->workspace.bytes) &&
           gpu_wait(trial->launcher.gpu, trial->launcher.error);
}

// ---- Runs ----

static const char *name_of(const Trial *trial, const Substitute *substitute) {
    const char *name = trial->frame.entry->buffers[substitute->buffer].name;
    return name ? name : "scratch";
}

static TrialOutcome check_guards(const Trial *trial, const Substitute *substitute) {
    const Gpu *gpu = trial->launcher.gpu;
    Error *error = trial->launcher.error;
    uint8_t guards[2 * GUARD_BYTES];
    if (!gpu_download(gpu, guards, (void *)(substitute->start - GUARD_BYTES), GUARD_BYTES, error) ||
        !gpu_download(gpu, guards + GUARD_BYTES, (void *)(substitute->start + substitute->bytes), GUARD_BYTES, error) ||
        !gpu_wait(gpu, error))
        return TRIAL_ABANDONED;
    for (int i = 0; i < COUNT_OF(guards); i++) {
        if (guards[i] != BLANK) {
            error_format(error, "it writes %s %s", i < GUARD_BYTES ? "before" : "past", name_of(trial, substitute));
            return TRIAL_FAILED;
        }
    }
    return TRIAL_PASSED;
}

static TrialOutcome run_once(Trial *trial, FastPath path) {
    if (!prepare(trial))
        return TRIAL_ABANDONED;
    trial->launcher.path = path;
    bool is_queued = launch_on_path(&trial->launcher, trial->launch);
    if (!gpu_wait(trial->launcher.gpu, trial->launcher.error))
        return TRIAL_CRASHED;
    TrialOutcome outcome = is_queued ? TRIAL_PASSED : TRIAL_FAILED;
    for (int i = 0; outcome == TRIAL_PASSED && i < trial->count; i++)
        outcome = check_guards(trial, &trial->substitutes[i]);
    return outcome;
}

// The relative error that rounding can explain. That for f32 is below what a silent use of TF32 would give.
static double tolerance(const Trial *trial) {
    for (int i = 0; i < trial->count; i++)
        if (dlc_type_facts(trial->substitutes[i].type)->kind == ELEMENT_BFLOAT)
            return 1e-2;
    return trial->launcher.gpu->uses_tf32 ? 4e-3 : 1e-4;
}

typedef enum { RUN_PLAIN, RUN_FAST, RUN_AGAIN } Run;

static TrialOutcome judge(const Trial *trial, Substitute *substitute, Run run) {
    Error *error = trial->launcher.error;
    uint64_t earlier_bits = substitute->fast.all_bits;
    if (!read_out(run == RUN_PLAIN ? &substitute->plain : &substitute->fast, trial->launcher.gpu, substitute->start,
                  substitute->type, substitute->bytes, error))
        return TRIAL_ABANDONED;
    bool is_good = true;
    if (run == RUN_FAST)
        is_good = readouts_agree(&substitute->fast, &substitute->plain, tolerance(trial), error);
    else if (run == RUN_AGAIN)
        is_good = substitute->fast.all_bits == earlier_bits || FAIL(error, "two runs give different bits");
    if (!is_good)
        error_append(error, ", in %s", name_of(trial, substitute));
    return is_good ? TRIAL_PASSED : TRIAL_FAILED;
}

static TrialOutcome run_all(Trial *trial, FastPath path) {
    TrialOutcome outcome = TRIAL_PASSED;
    for (Run run = RUN_PLAIN; outcome == TRIAL_PASSED && run <= RUN_AGAIN; run++) {
        outcome = run_once(trial, run == RUN_PLAIN ? PATH_PLAIN : path);
        if (run == RUN_PLAIN && outcome != TRIAL_PASSED)
            return TRIAL_ABANDONED;
        for (int i = 0; outcome == TRIAL_PASSED && i < trial->count; i++)
            if (trial->substitutes[i].is_compared)
                outcome = judge(trial, &trial->substitutes[i], run);
    }
    return outcome;
}

TrialOutcome run_trial(const Launcher *launcher, int64_t number, Region room, Region workspace) {
    const DlcEntry *entry = launcher->frame->entry;
    Trial trial = {*launcher, *launcher->frame, &entry->launches[number], .workspace = workspace};
    trial.launcher.frame = &trial.frame;
    trial.launcher.is_trial = true;
    trial.frame.addresses = allocate(entry->buffer_count, sizeof(void *), launcher->error);
    bool is_ready = trial.frame.addresses && lay_out(&trial, room);
    TrialOutcome outcome = is_ready ? run_all(&trial, launcher->path) : TRIAL_ABANDONED;
    for (int i = 0; i < trial.count; i++) {
        readout_free(&trial.substitutes[i].plain);
        readout_free(&trial.substitutes[i].fast);
    }
    free((void *)trial.frame.addresses);
    return outcome;
}
