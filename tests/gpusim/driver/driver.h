// The inside of the stand-in for libcuda.so.1.
#pragma once

#include "support/map.h"
#include "support/vec.h"
#include "tests/gpusim/sim.h"

#include <pthread.h>

enum { MAX_DEVICES = 16, MAX_STREAMS = 128 };

// Limits that every architecture from sm_75 on shares.
enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_BLOCK_Z = 64,
    MAX_GRID_X = INT32_MAX,
    MAX_GRID_YZ = 65535,
    MAX_PARAMETER_BYTES = 32764,
    DEFAULT_SHARED_BYTES = 48 << 10,
};

typedef struct {
    int number; // among all devices, visible or not
    int64_t used_bytes, peak_bytes;
    CUcontext primary;
    CUresult error; // of a launch that was told to fail
    int64_t launches, captured_launches;
    double stalled_since;
    VEC(Counts *) steps; // each ends with a graph's launch, but the last
} Device;

struct CUctx_st {
    Handle handle;
    Device *device;
    CUstream legacy_stream;
    int retains;
};

// For each stream, how much of its work is known to come before some moment.
typedef struct Clock {
    uint64_t passed[MAX_STREAMS];
} Clock;

// What orders the streams' work: there is one for real work, and one for each capture.
typedef struct Order {
    Clock host, streams[MAX_STREAMS];
    struct History {
        struct Touch *touches;
        size_t count, capacity;
    } histories[MAX_STREAMS];
} Order;

struct CUstream_st {
    Handle handle;
    int slot;
    bool blocking, running;
    struct Item *first, *last;
    int queued_collectives;
    uint64_t last_computation; // the position of its latest kernel or product
    uint64_t polled;           // the position that a query has already been told is not ready
    CUgraph capture;
};

// Work, or an event's record.
typedef struct {
    Work *work;
    CUevent event;
    int slot; // where it was captured
    uint64_t position;
} GraphNode;

struct CUgraph_st {
    Handle handle;
    VEC(GraphNode) nodes; // in an order that respects their dependencies
    // While it is being captured:
    VEC(GraphNode) branches; // the nodes of other streams that the origin has not waited for
    Order *order;
    CUstream origin;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_spoilt;
};

struct CUevent_st {
    Handle handle;
    bool timed;
    CUstream stream; // where it was last recorded, or NULL
    CUgraph capture;
    Clock clock;
    uint64_t polled;
    double seconds;
};

typedef struct {
    const char *name;
    Counts counts;
} KernelCounts;

typedef struct {
    pthread_mutex_t lock;
    Arena *arena;
    bool ready;
    int device_count, capability;
    int64_t memory_bytes;
    int64_t faulty_device, failing_launch, stalling_launch, stall_seconds;
    Device devices[MAX_DEVICES];
    Map handles, names;
    Allocation *allocations;
    int stream_count;
    CUstream streams[MAX_STREAMS];
    Order order;
    VEC(KernelCounts *) kernels;
} Driver;

// A driver's interface leaves its state nowhere to live but here.
extern Driver driver;

// ---- driver.c ----

// Starts an entry point that needs cuInit.
#define DRIVER_ENTER                                                                                                   \
    SIM_ENTER;                                                                                                         \
    require_ready()
void require_ready(void);
void require_argument(bool holds, const char *requirement);

// One copy of each name, which lasts for ever.
const char *intern(const char *name);

// Runs a host function without the lock, and fails any call that it makes.
void run_host_function(CUhostFn function, void *argument);

// ---- devices.c ----

Device *device_at(CUdevice ordinal);
int driver_version(void);

// ---- kernels.c ----

// The most shared memory that every GPU from the simulated one on lets a block ask for.
int opt_in_shared_bytes(void);

// ---- memory.c ----

void free_allocation(Allocation *allocation);

// ---- tensors.c ----

// If an unclaimed operand has this pointer, claims it, and gives its whole tensor.
bool claim_operand(uint64_t pointer, Span *span);

// Forgets the description, and gives the number of pointers since the last one that it did not cover.
int end_description(void);

// Fails if the span's memory has been freed, or given to another temporary.
void check_alive(const Span *span, const char *who);

// ---- order.c ----

// Counts a new item of the stream, and gives its position.
uint64_t order_tick(Order *order, int slot);
void clock_join(Clock *clock, const Clock *other);

// Records what the stream's latest item touches. Fails if nothing orders it with a conflicting item of another.
void order_touch(Order *order, int slot, const Work *work);

// The host has seen that everything before the clock is done.
void order_observe(Order *order, const Clock *clock);
void order_destroy(Order *order);

// ---- streams.c ----

CUstream create_stream(CUcontext context, bool blocking);

// Checks a stream's handle, and gives the current context's legacy stream for the special ones.
CUstream resolve_stream(CUstream stream);

// Waits as the program asked, counts that, and gives the device's error.
CUresult host_wait(CUcontext context, Clock clock);

// Queues the event's record on a stream that is not being captured.
void record_event(CUevent event, CUstream stream);

// ---- graphs.c ----

void capture_node(CUstream stream, GraphNode node);

// Comes after a kernel has been submitted to the stream. Gives the error of a spoilt capture, or else the device's.
CUresult launch_result(CUstream stream);

// A branch's work runs as late as it may: just before the origin gets past waiting for it.
void adopt_branches(CUgraph graph);

// ---- queue.c ----

void queue_work(CUstream stream, Work *work);
void queue_event(CUstream stream, CUevent event);
void queue_wait(CUstream stream, const Clock *clock);

// Runs everything before the clock, and only that. With `patient`, waits for other devices; without, may give false.
bool complete(const Clock *clock, bool patient);
bool is_complete(const Clock *clock);

// What must be done before a new item of the stream could start.
Clock stream_clock(CUstream stream);
void finish_context(CUcontext context);

// ---- report.c ----

// Where the device's present step is counted.
Counts *step_counts(CUcontext context);
void end_step(CUcontext context);
void add_counts(Counts *total, const Counts *more);
Counts *kernel_counts(const char *name);
void write_report(void);

// ---- faults.c ----

// Runs the work, and then spoils its result if GPUSIM_FAULTS says so.
bool run_with_faults(Work *work, Counts *counts);
