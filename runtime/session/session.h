// A program on a device, with its weights: what the commands and the C library are built on.
//
//   session_open, session_plan, session_start, session_initialize or weights_load, ... , session_close
#pragma once

#include "common/weights/base.h"
#include "runtime/data/labels/labels.h"
#include "runtime/device/device.h"

// What a session will be asked to do. It takes memory only for that.
typedef enum {
    TASK_INITIALIZE = 1 << DLC_TASK_INIT,
    TASK_TRAIN = 1 << DLC_TASK_TRAIN,
    TASK_EVALUATE = 1 << DLC_TASK_EVAL,
    TASK_VALIDATE = 1 << DLC_TASK_VALIDATE, // evaluates with the averaged weights, if the program keeps them
    TASK_PREDICT = 1 << DLC_TASK_PREDICT,
    TASK_GENERATE_STEP = 1 << DLC_TASK_GENERATE,
    TASK_BEGIN_GENERATION = 1 << DLC_TASK_BEGIN_GENERATION,
    TASK_GENERATE = TASK_GENERATE_STEP | TASK_BEGIN_GENERATION,
    TASK_HOLD_WEIGHTS = 1 << DLC_TASK_COUNT, // keeps even those that no other task reads, so that they can be saved
    TASK_FIT = TASK_INITIALIZE | TASK_TRAIN | TASK_VALIDATE,
} Task;

typedef struct {
    DeviceChoice device;
    int threads;          // 0 for every core that the process may use
    int64_t memory_limit; // on the device's main side; 0 for the compiled one, or none
    FILE *messages;       // or NULL
} SessionOptions;

// The host memory that a session's user adds such as a data feed's, for a batch size and the rows of an inference run.
typedef struct HostNeeds {
    int64_t (*bytes)(const struct HostNeeds *needs, int64_t batch_size, int64_t rows);
} HostNeeds;

typedef struct {
    unsigned tasks;
    int64_t batch_size;
    // Inputs will be aligned to DLC_ALIGNMENT and followed by as many readable bytes, so they need not be copied.
    bool inputs_are_padded;
    const HostNeeds *needs; // or NULL
    bool trains_in_groups;  // a runner will take the steps, so room for groups of like length is worth having
} Workload;

// A value for each of a program's declared sizes.
typedef struct {
    int64_t of[DLC_GIVEN_SIZE_COUNT];
} SizeValues;

typedef struct {
    int64_t step;
    int64_t loss_rows; // the rows that its loss stands for; 0 if it gives none
    bool is_training;
} PendingRun;

typedef struct {
    const DlcProgram *program;
    SessionOptions options;
    Device *device;
    LabelMaps *labels;
    Base base;
    int ranks; // the size of the device's group, unless the caller wants a plan for another
    float *flags;
    bool flags_changed;
    uint64_t seed;
    int64_t step;             // the updates begun so far
    int64_t total_steps;      // those that the run will have done at its end; 0 if that is not known
    LaunchObserver *observer; // or NULL
    SizeValues sizes;         // of the next run: see packer.h
    int64_t *variables;       // room for working out what follows from sizes
    // For inference with the weights of another session, which outlives this one, and was planned for all its tasks.
    Lender lender;
    bool has_tested_padding; // its weights never change, so a `masked` size is not put to the test in every call
    // Set by session_plan, of runtime/planning/planning.h.
    Workload workload;
    int64_t rows;       // the most in a micro-batch, or in a run of evaluation or prediction
    bool is_split;      // the limit has made them fewer. Ranks also take less, but not for that reason.
    MemoryPlan plan;    // until session_start gives it to the device
    void **part_inputs; // where a micro-batch starts in each input
    // Runs that the device may not have finished, each with the record of the same number.
    PendingRun pending[MAX_PENDING_RUNS];
    int pending_count;
    // The training steps that are settled, for the caller to read and reset.
    double loss_sum; // each loss times its rows
    int64_t loss_rows;
    DlcFault fault;      // of the latest failure, or clear if that had none
    bool saw_non_finite; // why the latest failure happened
    bool is_spoiled;     // a training step failed, perhaps halfway through its update; session_initialize mends that
} Session;

// Opens the device, but takes none of its memory. NULL on failure.
Session *session_open(const DlcProgram *program, SessionOptions options, Error *error);
void session_close(Session *session); // accepts NULL

// A library puts these around each call, so that its caller keeps any CUDA context of its own. An open session has
// entered the thread, and must have when it is closed. Both accept NULL.
void session_enter_thread(const Session *session);
void session_leave_thread(const Session *session);

// Takes the planned memory.
bool session_start(Session *session, Error *error);

// Gives every weight, buffer and optimiser state its first value, drawn from `seed`.
bool session_initialize(Session *session, Error *error);

// An unknown name is wrong usage.
bool session_set_flag(Session *session, const char *name, double value, Error *error);

// The number of the main entry that serves a task, or DLC_NO_ENTRY.
int task_entry(const DlcCode *code, Task task);

static inline bool program_can(const DlcProgram *program, Task task) {
    return task_entry(&program->cpu, task) != DLC_NO_ENTRY;
}

// Whether some task among these reads an input.
bool tasks_use_input(const DlcProgram *program, unsigned tasks, int64_t input);

// Whether the started session has memory for a state. It has none for those that its tasks never touch.
bool session_holds(const Session *session, int64_t state);

// Gives `target` the label maps of `source`; or its flags, step and seed, and all the states that `target` holds.
bool session_copy_labels(Session *target, const Session *source, Error *error);
bool session_copy_model(Session *target, Session *source, Error *error);

// Below, `inputs` has a host address for each input that the task uses, dense at the session's `sizes`. They are free
// again on return.

// Begins one update on at most the batch size's rows. Its loss and any fault may show only after session_settle.
// With several ranks, `rows` counts those of all, and `inputs` has this rank's share, or else the batch's first row.
bool session_train(Session *session, void *const *inputs, int64_t rows, Error *error);

// Waits for the device. Fails, naming the step, on a fault or on a loss that is not finite.
bool session_settle(Session *session, Error *error);

// Runs the entry for evaluation, validation or prediction on at most `session->rows` rows, which stand at `first_row`
// of their data set, and waits for it. `results` gets a host address for each partial or for each output, valid until
// the next run.
bool session_infer(Session *session, Task task, void *const *inputs, int64_t rows, int64_t first_row,
                   const void **results, Error *error);

// Gives a run of the batch's rows from `first_row` on a record, and starts it. The run has its `whole_rows`.
bool session_submit(Session *session, DeviceRun run, int64_t first_row, Error *error);

// Fails unless a batch has from 1 to `most` rows.
bool session_check_rows(int64_t rows, int64_t most, Error *error);

// Fills a control buffer for a batch of `rows` rows, or for its part from `first_row` on.
void session_control(const Session *session, int32_t control[DLC_CONTROL_COUNT], int64_t first_row, int64_t rows);

// Words a kernel's fault as "FILE:LINE: ...", and gives false.
bool fail_with_fault(const DlcProgram *program, DlcFault fault, Error *error);
