// Where everything lies in a device's memory, for one batch size and a set of entries.
//
// Each side, the host and the GPU, has one allocation. Its fixed regions come first; then come the temporaries, whose
// space the entries share, then the sums that only groups of like length need, and last the caches of generation.
#pragma once

#include "common/abi/abi.h"
#include "common/base/error.h"
#include "common/memory/packing.h"
#include "runtime/memory/compact.h"

typedef enum { SIDE_HOST, SIDE_GPU, SIDE_COUNT } Side;

enum {
    BATCH_SLOTS = 2,         // one batch goes up to a GPU while the other is used
    MAX_PENDING_RUNS = 64,   // how far the host may get ahead of a device
    PLAN_ABSENT = -1,        // the offset of what a side does not hold
    PLAN_GPU_ALIGNMENT = 256 // of each region and temporary there. On the host it is DLC_ALIGNMENT.
};

static inline Side buffer_side(const DlcBuffer *buffer) {
    return buffer->on_gpu ? SIDE_GPU : SIDE_HOST;
}

static inline bool is_temporary_on(const DlcBuffer *buffer, Side side) {
    return buffer->kind == DLC_BUFFER_TEMPORARY && buffer_side(buffer) == side;
}

// What every run of an entry leaves for the host.
typedef struct {
    DlcFault fault;
    float loss;                         // if the entry gives one
    int32_t control[DLC_CONTROL_COUNT]; // the other way: what the run reads as its control buffer
} RunRecord;

typedef enum { USE_WEIGHTS, USE_OPTIMIZER, USE_ACTIVATIONS, USE_SCRATCH, USE_DATA, USE_COUNT } MemoryUse;

const char *memory_use_name(MemoryUse use);

// Another device's plan and allocations. Its weights and buffers are read where they lie.
typedef struct {
    const struct MemoryPlan *plan; // or NULL
    char *const *bases;
    const DlcHolding *holdings;
} Lender;

typedef struct {
    const DlcProgram *program;
    const DlcCode *code;       // the device's
    const DlcWay *way;         // in which a training step is taken, or NULL
    const DlcWay *grouped_way; // in which it may be taken in groups of like length, or NULL. It may be `way`.
    unsigned wanted;           // a mask of the entries that will run
    int64_t batch_size;        // the most rows in a step that ranks share, or in the update after micro-batches
    int64_t rows;              // the most in any other run
    int ranks;                 // that share a batch
    bool holds_weights; // every weight, buffer and moving average gets room, whether or not a wanted entry lists it
    int threads;
    Side main_side;
    int input_slots; // BATCH_SLOTS with a GPU. On the host alone, 1 to copy the inputs, or 0 to use them in place.
    int64_t gpu_workspace_bytes;
    int64_t gpu_check_bytes; // the GPU's temporaries get at least this much, which self-checks use between runs
    Lender lender;
    const bool *promised; // see choose_reservations
} PlanRequest;

// Offsets into one side's allocation. Any may be PLAN_ABSENT.
typedef struct {
    int64_t bytes;
    int64_t bytes_by_use[USE_COUNT]; // these add up to `bytes`
    int64_t *states;                 // by state: on each side on which a wanted entry lists it
    // By input, for the slots requested: on the GPU if a wanted entry lists it there; on the host if at all.
    int64_t *inputs[BATCH_SLOTS];
    int64_t flags, control, fault;
    int64_t scratch;     // the threads' on the host, and the libraries' workspace on the GPU
    int64_t temporaries; // where those of every entry start
} SidePlan;

typedef struct {
    // By buffer, on its side. For an input, that of slot 0. A constant has one only on the GPU, where it must be put
    // before the first run.
    int64_t *offsets;
    int64_t *mirrors; // by result: where the host receives one that is made on the GPU
    Packing packing[SIDE_COUNT];
    int64_t kept; // on the host: what its steady work leaves, or 0 if that is done in every run
    int64_t kept_bytes;
} EntryPlan;

typedef struct MemoryPlan {
    PlanRequest request;
    SidePlan sides[SIDE_COUNT];
    EntryPlan entries[DLC_MAX_ENTRIES];
    uint8_t *reservations;        // by state: its Reservation on the host
    int64_t huge_start, huge_end; // the part of the host's allocation that is worth huge pages
    int64_t records;              // MAX_PENDING_RUNS of RunRecord, on the host
} MemoryPlan;

// Allocates nothing on a device. Sizes stop growing at PACKING_TOO_LARGE. Call plan_free whatever the result.
bool plan_memory(MemoryPlan *plan, PlanRequest request, Error *error);
void plan_free(MemoryPlan *plan);

// The room on the host that the wanted entries' steady work would need, and its addition to the plan.
int64_t plan_steady_bytes(const MemoryPlan *plan, bool copies_weights);
void plan_keep_steady_work(MemoryPlan *plan, bool copies_weights);

// Checks, independently of the planning, that no two temporaries in use together overlap.
bool plan_verify(const MemoryPlan *plan, Error *error);

// As a mask. NULL has none.
unsigned way_entries(const DlcWay *way);

// Of a plan for training: the entry that computes the gradients.
int plan_gradient_entry(const MemoryPlan *plan);

// The most rows in a run of the entry. In a shared one, those of all ranks if `whole`, and otherwise one rank's.
int64_t plan_rows_in(const PlanRequest *request, int number, bool whole);

// The room that a buffer is given. The second takes no account of compact weights.
int64_t plan_buffer_bytes(const MemoryPlan *plan, int entry, int64_t buffer);
int64_t plan_request_buffer_bytes(const PlanRequest *request, int entry, int64_t buffer);

// Sets the address of each buffer of a wanted entry, with its inputs taken from `slot`, or NULL without slots.
void plan_addresses(const MemoryPlan *plan, int entry, int slot, char *const bases[SIDE_COUNT], void **addresses);
