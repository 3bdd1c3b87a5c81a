// What runs a program's entries: the CPU, or a GPU together with the CPU.
//
// A device is opened, which takes none of its memory; then a plan is made for it; then it is started with that plan.
// Its runs may be asynchronous, and happen in the order in which they were given.
#pragma once

#include "runtime/device/fast_paths.h"
#include "runtime/memory/plan.h"

typedef struct Device Device;

// Told of each launch once it has finished, with how long it took. Meanwhile, `read_buffer` sees what it wrote.
// It is also told of launch -1, before the first.
typedef struct LaunchObserver {
    void (*after_launch)(struct LaunchObserver *observer, int entry, int64_t launch, double seconds);
} LaunchObserver;

static inline const char *launch_lines(const DlcLaunch *launch) {
    return launch->lines ? launch->lines : "";
}

typedef struct {
    int entry;
    int64_t rows;
    int64_t whole_rows;      // those of the batch, of which a micro-batch or a rank has only some
    const int64_t *declared; // the value of each declared size, or NULL for their bounds
    void *const *inputs;     // host memory, by input. It is not pinned, and is free again when `run` returns.
    // One of the plan's records, with `control` filled in. After `wait` it has the run's loss, and the fault buffer as
    // the run left it. It is not touched or given again before that.
    RunRecord *record;
    LaunchObserver *observer; // or NULL. With one, the run is synchronous.
    bool is_idle;             // see DLC_CONTROL_IDLE
} DeviceRun;

typedef struct {
    // What the GPU's libraries need for the wanted entries; it never falls as the rows rise. NULL without a GPU.
    int64_t (*workspace_bytes)(const Device *device, const PlanRequest *request);
    // Likewise, what its self-checks need between runs.
    int64_t (*check_bytes)(const Device *device, const PlanRequest *request);

    // Takes the GPU's allocation, puts the constants there, and clears the fault buffers and the accumulators, which a
    // kernel may load as it restarts them. The host's allocation is in place, and zeroed.
    bool (*start)(Device *device, Error *error);

    // The next three wait for earlier runs. Writing sets a state on each side that holds it. The caller's memory is
    // not pinned, and is free again when they return.
    bool (*write_state)(Device *device, int64_t state, int64_t offset, const void *source, int64_t bytes, Error *error);
    bool (*read_state)(Device *device, int64_t state, int64_t offset, void *target, int64_t bytes, Error *error);
    bool (*write_flags)(Device *device, const float *flags, Error *error);

    // Copies the start of one state into another on the same side, after earlier runs and before later ones.
    bool (*copy_state)(Device *device, int64_t target, int64_t offset, int64_t source, int64_t bytes, Error *error);

    // Sends the inputs that the entry lists, and starts it. A fault stays set, so that later runs change no state.
    bool (*run)(Device *device, const DeviceRun *run, Error *error);
    bool (*wait)(Device *device, Error *error);
    bool (*clear_fault)(Device *device, Error *error);

    // Waits for the latest run, which had this entry, and gives one of its results in host memory.
    // That lasts until the next run. NULL on failure.
    const void *(*result)(Device *device, int entry, int64_t result, Error *error);
    // For an observer: fills a temporary of the entry that is running with zeros, or copies part of any of its buffers.
    bool (*clear_buffer)(Device *device, int64_t buffer, int64_t bytes, Error *error);
    bool (*read_buffer)(Device *device, int64_t buffer, int64_t offset, void *target, int64_t bytes, Error *error);

    // From opening to closing, a GPU's context is the thread's current one. A library, whose caller may have a context
    // of its own, leaves the thread as each call ends, and enters as the next begins. NULL without a GPU.
    void (*leave_thread)(const Device *device);
    void (*enter_thread)(const Device *device);

    // Frees the device itself too, whether or not it was started. The host's allocation outlives this call.
    void (*close)(Device *device);
} DeviceMethods;

typedef struct {
    double compute_seconds;
    double wait_seconds; // for exchanges with other ranks
} DeviceTimes;

// Each kind of device starts with this.
struct Device {
    // Set on opening.
    const DeviceMethods *methods;
    const DlcProgram *program;
    const DlcCode *code; // a GPU's has no entry for METRICS
    char name[160];      // "cuda:0 (NVIDIA A100, tf32)"
    Side main_side;
    bool is_asynchronous; // `run` may return before the work is done
    int64_t gpu_free_bytes;
    int visible_gpus;       // of which it uses one
    const char *why_no_gpu; // if "auto" chose the CPU
    bool never_captures;    // its owner may set this, to have every kernel launched directly
    bool is_alone;          // and this, to run without the other ranks, whose pieces are then zeros
    bool keeps_nothing;     // and this, before a plan is made, to have every run do the steady work
    bool copies_no_weights; // or this, to keep all of it but their second copies
    bool *promised;         // and this, which it then frees, before a plan is made: see choose_reservations
    // Set by device_start, before `start`.
    MemoryPlan plan;
    char *bases[SIDE_COUNT]; // the GPU's is set by `start`
    struct CpuDevice *cpu;   // the host's threads
    void *mapping;           // which contains the host's allocation
    int64_t mapping_bytes;
    DlcHolding *holdings; // by state, as is the next: see holdings.h
    struct FileMapping *file_mappings;
    unsigned prepared; // a mask of the entries whose steady work is done for the weights as they are
    // Set by device_run: the latest run's table of sizes, and that with the rows of all ranks.
    int64_t *sizes, *whole_sizes;
    // A GPU's own measure of the steps that it shared, up to the latest `wait`, for the caller to read and reset.
    DeviceTimes shared_times;
};

static inline const DlcEntry *device_entry(const Device *device, int entry) {
    return &device->code->entries[entry];
}

// Whether all that the entry does is to combine the accumulators of the ranks.
static inline bool only_combines(const DlcEntry *entry) {
    return entry->traits == DLC_ENTRY_SHARED;
}

typedef struct {
    const char *name; // "auto", "cpu", "cuda" or "cuda:0,1"
    bool tf32;
    struct Group *group; // or NULL. With one, every rank opens its own device, and they are started together.
    FastPathOptions fast_paths;
    bool only_plans; // it will never be started, so a GPU that the machine lacks may be assumed
} DeviceChoice;

// Opens what was asked for, or says why that cannot be done and what would cure it.
Device *device_open(const DlcProgram *program, DeviceChoice choice, Error *error);

// Takes over the plan, whatever the result, and makes the allocations.
bool device_start(Device *device, MemoryPlan *plan, Error *error);

// Works out the run's sizes, and starts it.
bool device_run(Device *device, const DeviceRun *run, Error *error);

// The bytes that a buffer has in the latest run.
int64_t device_buffer_bytes(const Device *device, const DlcBuffer *buffer);

// Accepts NULL.
void device_close(Device *device);

// The kinds of device, for device_open. If the second fails because the machine has no NVIDIA GPU, rather than one that
// cannot be used, it sets `why_no_gpu`.
Device *host_device_open(const DlcProgram *program, struct Group *group, Error *error);
Device *cuda_device_open(const DlcProgram *program, DeviceChoice choice, const char **why_no_gpu, Error *error);

// Sets NCCL's variables, unless the user has. It must come before the process has threads. Only with CUDA code.
void cuda_set_nccl_defaults(void);

// The numbers of the GPUs that "cuda:0,1" or "cuda:all" names, each of which exists. Only with CUDA code.
bool cuda_list_devices(const DlcProgram *program, const char *name, int *numbers, int capacity, int *count,
                       Error *error);
