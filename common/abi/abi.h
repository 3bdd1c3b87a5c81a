// How the compiler describes a program to the runtime. This is all that the two share.
// Every field takes eight bytes, so the tables have one layout on every target.
#pragma once

#include <stdint.h>

#include "common/abi/adapter.h"
#include "common/abi/reader.h"
#include "common/abi/sizes.h"
#include "common/abi/steady.h"
#include "common/abi/storage.h"

enum { DLC_MAX_RANK = 8, DLC_ALIGNMENT = 64 };

// ---- What the program declares. Each of these tensors is row-major. ----

// A bool is a byte, 0 or 1.
typedef enum {
#define TYPE(NAME, ...) DLC_##NAME,
#include "common/abi/types.def"
    DLC_TYPE_COUNT
} DlcType;

typedef struct {
    const char *file; // NULL if unknown
    int64_t line;
} DlcLocation;

typedef struct {
    const char *name;
    int64_t type; // DlcType
    int64_t rank;
    int64_t dims[DLC_MAX_RANK]; // of an input, an output or a column: those of one row, without `batch`
    DlcLocation at;
    // Where one of these has a variable, the axis has a run-time size, and `dims` has the most that it can be.
    DlcSize extents[DLC_MAX_RANK];
    const char *shape_text; // then, for messages: "[batch, length - 1]"
} DlcTensor;

typedef enum {
    DLC_STATE_WEIGHT,
    DLC_STATE_BUFFER,
    DLC_STATE_OPTIMIZER,
    DLC_STATE_AVERAGE, // the moving average s of a weight, which stands for s / (1 - decay^steps)
    // A sum over micro-batches, or rows that they keep for the update, of which `tensor` describes one. The runtime
    // copies a micro-batch's rows to their place in the state that they own. None of these is ever saved.
    // What generation keeps from step to step is one too.
    DLC_STATE_ACCUMULATOR,
} DlcStateRole;

typedef struct {
    DlcTensor tensor;
    int64_t role;    // DlcStateRole
    int64_t owner;   // for an optimiser's state or an average: the weight's number. For kept rows: see above. Or -1.
    int64_t trained; // a weight that is not frozen
    // If not 0, the elements lie in this many equal slabs, and each rank holds only its piece of them: see sizes.h.
    int64_t slabs;
    int64_t compact; // the DlcStorage that it may have while it is not trained. Blocks then round it on every device.
} DlcState;

// Which states are cut into pieces.
typedef enum { DLC_SHARD_NOTHING, DLC_SHARD_OPTIMIZER, DLC_SHARD_WEIGHTS } DlcSharding;

// A further name of an instance or a weight, as `head = embedding` gives. A file of weights may use either.
typedef struct {
    const char *alias, *name;
    int64_t is_saved; // files get the weight under this name too. Such ties come first.
} DlcTie;

// A weight that gives an input's numbers their meaning: the first that the input passes through, such as its table;
// or, for a label, the head: the last before what the input is compared with.
typedef struct {
    int64_t input, state, is_head;
} DlcInputLink;

typedef struct {
    const char *name;
    double value;
} DlcFlag;

// How the batches' values of a partial become one, for the METRICS task.
typedef enum {
    DLC_GATHER_SUM, // elementwise, as are the next three. Their type is DLC_I64 or DLC_F64.
    DLC_GATHER_MAX, // NaN if any is
    DLC_GATHER_MIN,
    DLC_GATHER_MEAN,   // weighted by rows; DLC_F64
    DLC_GATHER_COLUMN, // every row is kept, in order
} DlcGathering;

typedef struct {
    DlcTensor tensor;
    int64_t gathering; // DlcGathering
} DlcPartial;

enum { DLC_MAX_METRIC_RANK = 2, DLC_MAX_METRIC_ELEMENTS = 1 << 20 };

typedef struct {
    const char *name;
    int64_t explains;          // the number of the metric that this is a detail of, or -1 for a metric itself
    const char *why_undefined; // what NaN means, or NULL
    const char *mixes_rows_at; // "FILE:LINE", if it is only a row-weighted mean over batches
    int64_t rank, dims[DLC_MAX_METRIC_RANK];
    int64_t label_input;  // the input whose classes its elements stand for, along each axis; or -1
    int64_t is_confusion; // it counts the rows by their label, and then by their prediction
} DlcMetric;

typedef enum {
    DLC_FAULT_VALUE,     // a bad index or label, or a row count that a metric cannot group
    DLC_FAULT_NOT_FINITE // a gradient
} DlcFaultKind;

// A failed check reads "FILE:LINE: <before> <value> <after>".
typedef struct {
    DlcLocation at;
    int64_t kind; // DlcFaultKind
    const char *before, *after;
} DlcSite;

// A batch may be given to the entries of a task only if `slack` is not negative. Each declared size that they use is
// among those of some requirement.
typedef struct {
    int64_t task; // DlcTask: TRAIN, EVAL or PREDICT
    DlcSize slack;
    int64_t declared_sizes; // on which it depends, as a mask by their numbers
    DlcLocation at;
    const char *text; // "length - 4 must be at least 1"
} DlcRequirement;

// Kernels fill this in, if it is still clear, and carry on with a harmless value.
typedef struct {
    int64_t site_plus_one; // 0 while all is well
    double value;
} DlcFault;

// The int32 words of the control buffer.
typedef enum {
    DLC_CONTROL_STEP, // the updates done so far
    DLC_CONTROL_SEED_LOW,
    DLC_CONTROL_SEED_HIGH,
    DLC_CONTROL_FIRST_ROW,   // this batch's place in the data set; in training, a micro-batch's place in its batch
    DLC_CONTROL_WHOLE_ROWS,  // the rows of the batch, of which a micro-batch has only some
    DLC_CONTROL_SHARD_START, // in training: this rank's first row within the batch; 0 if it has none
    DLC_CONTROL_SHARD_ROWS,  // and how many it has, which may be 0
    DLC_CONTROL_RANK,
    DLC_CONTROL_IDLE,        // 1 if the micro-batch runs only because other ranks have one more, and counts for nothing
    DLC_CONTROL_TOTAL_STEPS, // the updates that the run will have done at its end; at least 1
    DLC_CONTROL_COUNT
} DlcControl;

// ---- What it runs. ----

// A program is a list of entries, each of which serves a task. The first of a task does all of its work on one batch.
typedef enum {
    DLC_TASK_INIT,     // gives every state its first value
    DLC_TASK_TRAIN,    // one update; gives the loss
    DLC_TASK_EVAL,     // one batch's partials
    DLC_TASK_VALIDATE, // EVAL with the averaged weights; only with `ema`
    DLC_TASK_PREDICT,  // one batch's outputs
    DLC_TASK_METRICS,  // from the gathered partials to the loss and the metrics. Its rows are all rows. On the host.
    DLC_TASK_RATES,    // the learning rates that are not constants, for the log. On the host.
    DLC_TASK_GENERATE, // takes the `new` last of `seen` tokens, keeps what later ones need, and gives the next logits
    DLC_TASK_BEGIN_GENERATION, // keeps what is the same for all those steps. A program may need none.
    DLC_TASK_COUNT
} DlcTask;

// Whether only the CPU has code for a task, whatever the device.
static inline int dlc_task_is_on_host(int64_t task) {
    return task == DLC_TASK_METRICS || task == DLC_TASK_RATES;
}

// What an entry does in a training step.
typedef enum {
    DLC_ENTRY_ON_PARTS = 1,       // it runs once for each micro-batch, and adds to accumulators
    DLC_ENTRY_SHARED = 2,         // all ranks run it together, and exchange values: see exchange.h
    DLC_ENTRY_DIFFERENTIATES = 4, // it has the backward pass
    DLC_ENTRY_UPDATES = 8,        // it ends the step: it changes the weights, and gives the loss
    // All ranks run it equally often, since it exchanges pieces of states. Each may have rows and sizes of its own.
    DLC_ENTRY_IN_LOCKSTEP = 16,
} DlcEntryTrait;

enum { DLC_MAX_ENTRIES = 32, DLC_NO_ENTRY = -1 }; // a set of entries is a mask of their numbers

typedef enum {
    DLC_BUFFER_TEMPORARY, // planned: it lives from launch `first` to launch `last`, both included
    DLC_BUFFER_INPUT,     // input number `index`. An entry lists only those that it uses, and never writes them.
    DLC_BUFFER_STATE,
    DLC_BUFFER_PARTIAL,
    DLC_BUFFER_CONSTANT, // at `data`
    DLC_BUFFER_FLAGS,    // a float for each flag
    DLC_BUFFER_CONTROL,
    DLC_BUFFER_FAULT,
} DlcBufferKind;

typedef struct {
    int64_t kind; // DlcBufferKind
    int64_t index;
    int64_t type; // DlcType
    DlcSize bytes;
    int64_t first, last; // a result's `last` is the launch count
    int64_t on_gpu;      // a state, an input or a control buffer may be listed once for each side
    const void *data;
    const char *name; // for reports: "hidden: f32[batch, 512]"
    DlcLocation at;
    int64_t whole;   // in a shared entry: `bytes` counts the whole batch's rows, not this rank's
    int64_t is_held; // the first step of its launch's loops fills it for all the others
} DlcBuffer;

// An address that a kernel receives. The offset may lie outside the buffer; the kernel's accesses never do.
typedef struct {
    int64_t buffer;
    const DlcPoly *byte_offset; // NULL for 0, as most are
    int64_t written;
} DlcBinding;

static inline int64_t dlc_binding_offset(const DlcBinding *binding, const int64_t *sizes) {
    return binding->byte_offset ? dlc_poly(binding->byte_offset, sizes) : 0;
}

typedef struct {
    const void *kernel; // what the runtime's function that runs this launch expects
    int64_t binding_count;
    const DlcBinding *bindings;
    const char *name, *lines; // for reports: "contract+relu" and "mlp.dl:12,13"
    DlcPoly flops, bytes;
    int64_t skips_padding; // its flops count rows that it will find to be zero
    int64_t whole;         // in a shared entry: while it runs, the frame's `sizes` are the whole batch's
    int64_t exchange;      // its kernel is a DlcExchange
    DlcCompactLaunch compact;
} DlcLaunch;

// The launches [first, end) run `steps` times, all on one side, while the variable `counter` goes from 0 to steps - 1.
typedef struct {
    int64_t first, end;
    DlcSize steps;
    int64_t counter;
    int64_t reverse; // it goes the other way
} DlcRepeat;

typedef enum {
    DLC_RESULT_LOSS,
    DLC_RESULT_OUTPUT,
    DLC_RESULT_PARTIAL,
    DLC_RESULT_METRIC,
    DLC_RESULT_LOGITS, // of generation: f32[batch, vocabulary]
    DLC_RESULT_RATE
} DlcResultRole;

// A result fills a temporary buffer of its own. The loss and a rate are floats, and a metric has doubles.
typedef struct {
    int64_t role; // DlcResultRole
    int64_t index;
    int64_t buffer;
} DlcResult;

// One run of one entry.
typedef struct DlcFrame {
    const struct DlcEntry *entry;
    const int64_t *sizes;       // the value of each of the program's variables
    void **addresses;           // of each of the entry's buffers
    const DlcHolding *holdings; // by state, or NULL if all are plain
    // By launch: whether to leave it out. Only the CPU's own code heeds it, where it may be set.
    const uint8_t *skipped;
    char *kept;          // or NULL: where the entry's steady work leaves its results
    int64_t kept_bytes;  // which may be too few for the copies of weights
    int64_t is_prepared; // and an earlier run has left them there
    struct CpuDevice *cpu;
    struct CudaDevice *cuda;
    // If set, called after each launch, to profile or to look for the first value that is not finite.
    void (*after_launch)(struct DlcFrame *frame, int64_t launch);
    void *observer;
    // For a shared entry: the sizes with the rows of all ranks together, and what carries out a launch whose kernel is
    // a DlcExchange.
    const int64_t *whole_sizes;
    void (*exchange)(struct DlcFrame *frame, int64_t launch);
    void *group;
    const struct SizeTables *tables; // `sizes` and `whole_sizes`, in which loops set their counters
    int64_t queued_end;              // a GPU has been given the launches before this one, with all steps of their loops
    int64_t repeated_end;            // a launch before this one is in a loop that has gone on from its first step
} DlcFrame;

// The host code of the entry's loop number n is: begin(n); do { its launches } while (advance(n));
void dlc_repeat_begin(DlcFrame *frame, int64_t number);
int64_t dlc_repeat_advance(DlcFrame *frame, int64_t number);

typedef struct DlcEntry {
    const char *description; // of one run, for a profile: "a training step". NULL if it is not run again and again.
    int64_t task;            // DlcTask
    int64_t traits;          // a mask of DlcEntryTrait
    void (*run)(DlcFrame *frame);
    int64_t buffer_count, launch_count, result_count;
    const DlcBuffer *buffers;
    const DlcLaunch *launches;
    const DlcResult *results;
    int64_t repeat_count;
    const DlcRepeat *repeats; // in the order in which they begin, so each comes before those inside it
    DlcSteady steady;
} DlcEntry;

// One way to take a training step. All ways give the same result, to rounding.
typedef struct {
    int64_t traits; // those of all its entries
    int64_t entry_count;
    const int64_t *entries; // their numbers, in the order in which they run
} DlcWay;

// That of `dlc --memory-limit`.
typedef struct {
    int64_t bytes; // or 0
    int64_t
        is_built_in; // meeting it takes micro-batches or ranks. Otherwise it bounds only what is spent to save time.
} DlcMemoryLimit;

// What was compiled for one kind of device. Each kind numbers its own entries.
typedef struct {
    int64_t entry_count, way_count;
    const DlcEntry *entries;
    const DlcWay *ways;
    DlcMemoryLimit memory_limit;
} DlcCode;

// The number of a task's first entry, or DLC_NO_ENTRY.
static inline int dlc_main_entry(const DlcCode *code, DlcTask task) {
    for (int entry = 0; entry < code->entry_count; entry++)
        if (code->entries[entry].task == task)
            return entry;
    return DLC_NO_ENTRY;
}

// Of a program that can generate.
typedef struct {
    int64_t tokens; // the input
    int64_t vocabulary;
    int64_t stop_count;
    const int64_t *stop_tokens; // each ends a text
} DlcGeneration;

typedef struct {
    const char *compiler_version, *source_name, *source_hash;
    int64_t precision; // the DlcType of activations and of the operands of products
    const char *cpu_name;
    const char *cpu_features; // what its code needs, by LLVM's names: "avx2,fma"
    int64_t input_count, output_count, state_count, flag_count, partial_count, metric_count, site_count;
    DlcSizes sizes;
    DlcGeneration generation;
    int64_t requirement_count;
    const DlcRequirement *requirements;
    // METRICS has declared sizes, so every run of evaluation must take them at the longest row of the whole data set.
    int64_t scores_at_one_size;
    const DlcTensor *inputs, *outputs;
    const DlcReader *readers;          // by input; or NULL if every input is a plain column
    const struct ImageSupport *images; // NULL unless a reader needs it: see data/images/image_support.h
    const DlcState *states;
    int64_t tie_count, input_link_count;
    const DlcTie *ties;
    const DlcInputLink *input_links;
    int64_t adapter_count;
    const DlcAdapter *adapters;
    // JSON of what `exports_as` was given, {"architectures": [...], "labels": [...]}; or NULL.
    const char *export_config;
    const DlcFlag *flags;
    int64_t rate_count;
    const DlcFlag *rates; // each optimiser's, by its key in the log. Where one is NaN, RATES gives it.
    const DlcPartial *partials;
    const DlcMetric *metrics;
    const DlcSite *sites;
    int64_t batch_size, epochs;
    double ema_decay; // 0 without a moving average
    int64_t reads_total_steps;
    int64_t best_metric; // the metric that selects the best weights, or -1 for the loss
    int64_t best_is_lowest;
    const char *loss_mixes_rows_at; // as for a metric
    int64_t thread_scratch_bytes;   // what each CPU thread needs
    DlcCode cpu;
    const struct DlcCudaProgram *cuda; // NULL if built for the CPU alone
    const char *why_no_cuda;
    int64_t mpi;                      // built with --mpi: under a launcher, it joins the job
    int64_t sharding;                 // DlcSharding
    const char *why_no_micro_batches; // if no way has them: "model.dl:7: batch norm needs all of a batch's rows"
    int64_t evaluates_in_parts, predicts_in_parts; // parts of a batch give the results that the whole would
    const void *weights;                           // a safetensors file that was compiled in, or NULL
    int64_t weights_bytes;
} DlcProgram;

// The compiler defines this, and the runtime's `main` starts from it.
extern const DlcProgram dlc_program;
