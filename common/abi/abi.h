// How the compiler describes a program to the runtime. This is all that the two share.
// Every field takes eight bytes, so the tables have one layout on every target.
#pragma once

#include <stdint.h>

#include "common/abi/reader.h"
#include "common/abi/sizes.h"

enum { DLC_MAX_RANK = 8, DLC_ALIGNMENT = 64 };

// ---- What the program declares. Each of these tensors is row-major. ----

typedef enum { DLC_BOOL, DLC_U8, DLC_I32, DLC_F32, DLC_I64, DLC_F64 } DlcType; // a bool is a byte, 0 or 1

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
} DlcTensor;

typedef enum {
    DLC_STATE_WEIGHT,
    DLC_STATE_BUFFER,
    DLC_STATE_OPTIMIZER,
    DLC_STATE_AVERAGE, // the moving average s of a weight, which stands for s / (1 - decay^steps)
    // A sum over micro-batches, or rows that they keep for UPDATE, of which `tensor` describes one. The runtime copies
    // a micro-batch's rows to their place in the state that they own. None of these is ever saved.
    DLC_STATE_ACCUMULATOR,
} DlcStateRole;

typedef struct {
    DlcTensor tensor;
    int64_t role;    // DlcStateRole
    int64_t owner;   // for an optimiser's state or an average: the weight's number. For kept rows: see above. Or -1.
    int64_t trained; // a weight that is not frozen
} DlcState;

// A further name of an instance or a weight, as `head = embedding` gives. A file of weights may use either.
typedef struct {
    const char *alias, *name;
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

// How the batches' values of a partial become one, for the METRICS phase.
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

typedef struct {
    const char *name;
    int64_t explains;          // the number of the metric that this is a detail of, or -1 for a metric itself
    const char *why_undefined; // what NaN means, or NULL
    const char *mixes_rows_at; // "FILE:LINE", if it is only a row-weighted mean over batches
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

// A batch may be given to the phase, or to one that is derived from it, only if `slack` is not negative. Each declared
// size that a phase uses is among those of some requirement.
typedef struct {
    int64_t phase; // TRAIN, EVAL or PREDICT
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

// The int32 entries of the control buffer.
typedef enum {
    DLC_CONTROL_STEP, // the updates done so far
    DLC_CONTROL_SEED_LOW,
    DLC_CONTROL_SEED_HIGH,
    DLC_CONTROL_FIRST_ROW,   // this batch's place in the data set; in training, a micro-batch's place in its batch
    DLC_CONTROL_WHOLE_ROWS,  // the rows of the batch, of which a micro-batch has only some
    DLC_CONTROL_SHARD_START, // in SHARD: this rank's first row within the batch; 0 if it has none
    DLC_CONTROL_SHARD_ROWS,  // and how many it has, which may be 0
    DLC_CONTROL_COUNT
} DlcControl;

// ---- What it runs. ----

typedef enum {
    DLC_PHASE_INIT,     // gives every state its first value
    DLC_PHASE_TRAIN,    // one update; gives the loss
    DLC_PHASE_EVAL,     // one batch's partials
    DLC_PHASE_VALIDATE, // EVAL with the averaged weights; only with `ema`
    DLC_PHASE_PREDICT,  // one batch's outputs
    DLC_PHASE_METRICS,  // from the gathered partials to the loss and the metrics. Its rows are all rows. On the host.
    // TRAIN in micro-batches: TOTAL on each, then ACCUMULATE on each, then UPDATE once, with the whole batch's rows.
    DLC_PHASE_TOTAL,      // sums what the gradients need from the whole batch, such as a count of labels; may be absent
    DLC_PHASE_ACCUMULATE, // sums the gradients and the parts of the loss
    DLC_PHASE_UPDATE,     // updates the weights, and gives the loss
    DLC_PHASE_SPARSE_ACCUMULATE, // may replace those two: they keep large tables' gradients as ids and rows
    DLC_PHASE_SPARSE_UPDATE,
    DLC_PHASE_SHARD, // one rank's part of TRAIN, if the program was built for several: see exchange.h
    DLC_PHASE_COUNT
} DlcPhaseId;

typedef enum {
    DLC_BUFFER_TEMPORARY, // planned: it lives from launch `first` to launch `last`, both included
    DLC_BUFFER_INPUT,     // input number `index`. A phase lists only those that it uses, and never writes them.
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
    int64_t whole; // in SHARD: `bytes` counts the whole batch's rows, not this rank's
} DlcBuffer;

// An address that a kernel receives. The offset may lie outside the buffer; the kernel's accesses never do.
typedef struct {
    int64_t buffer;
    DlcPoly byte_offset;
    int64_t written;
} DlcBinding;

typedef struct {
    const void *kernel; // what the entry point that runs this launch expects
    int64_t binding_count;
    const DlcBinding *bindings;
    const char *name, *lines; // for reports: "contract+relu" and "mlp.dl:12,13"
    DlcPoly flops, bytes;
    int64_t whole;    // in SHARD: while it runs, the frame's `sizes` are the whole batch's
    int64_t exchange; // its kernel is a DlcExchange
} DlcLaunch;

typedef enum { DLC_RESULT_LOSS, DLC_RESULT_OUTPUT, DLC_RESULT_PARTIAL, DLC_RESULT_METRIC } DlcResultRole;

// A result fills a temporary buffer of its own. The loss is a float, and a metric a double.
typedef struct {
    int64_t role; // DlcResultRole
    int64_t index;
    int64_t buffer;
} DlcResult;

// One run of one phase.
typedef struct DlcFrame {
    const struct DlcPhase *phase;
    const int64_t *sizes; // the value of each of the program's variables
    void **addresses;     // of each of the phase's buffers
    struct CpuDevice *cpu;
    struct CudaDevice *cuda;
    // If set, called after each launch, to profile or to look for the first value that is not finite.
    void (*after_launch)(struct DlcFrame *frame, int64_t launch);
    void *observer;
    // For SHARD: the sizes with the rows of all ranks together, and what carries out a launch whose kernel is a
    // DlcExchange.
    const int64_t *whole_sizes;
    void (*exchange)(struct DlcFrame *frame, int64_t launch);
    void *group;
} DlcFrame;

typedef struct DlcPhase {
    void (*run)(DlcFrame *frame); // NULL if the program lacks this phase
    int64_t buffer_count, launch_count, result_count;
    const DlcBuffer *buffers;
    const DlcLaunch *launches;
    const DlcResult *results;
} DlcPhase;

typedef struct {
    const char *compiler_version, *source_name, *source_hash;
    const char *cpu_name;
    const char *cpu_features; // what its code needs, by LLVM's names: "avx2,fma"
    int64_t input_count, output_count, state_count, flag_count, partial_count, metric_count, site_count;
    DlcSizes sizes;
    int64_t requirement_count;
    const DlcRequirement *requirements;
    // METRICS has declared sizes, so every run of evaluation must take them at the longest row of the whole data set.
    int64_t scores_at_one_size;
    const DlcTensor *inputs, *outputs;
    const DlcReader *readers;          // by input; or NULL if every input is a plain column
    const struct ImageSupport *images; // NULL unless a reader needs it: see runtime/data/image_support.h
    const DlcState *states;
    int64_t tie_count, input_link_count;
    const DlcTie *ties;
    const DlcInputLink *input_links;
    const DlcFlag *flags;
    const DlcPartial *partials;
    const DlcMetric *metrics;
    const DlcSite *sites;
    int64_t batch_size, epochs;
    double ema_decay;    // 0 without a moving average
    int64_t best_metric; // the metric that selects the best weights, or -1 for the loss
    int64_t best_is_lowest;
    const char *loss_mixes_rows_at; // as for a metric
    int64_t thread_scratch_bytes;   // what each CPU thread needs
    DlcPhase cpu[DLC_PHASE_COUNT];
    const struct DlcCudaProgram *cuda; // NULL if built for the CPU alone
    const char *why_no_cuda;
    int64_t mpi;                      // built with --mpi: under a launcher, it joins the job
    const char *why_no_micro_batches; // without ACCUMULATE: "model.dl:7: batch norm needs all of a batch's rows"
    int64_t evaluates_in_parts, predicts_in_parts; // parts of a batch give the results that the whole would
    const void *weights;                           // a safetensors file that was compiled in, or NULL
    int64_t weights_bytes;
} DlcProgram;

// The compiler defines this, and the runtime's `main` starts from it.
extern const DlcProgram dlc_program;
