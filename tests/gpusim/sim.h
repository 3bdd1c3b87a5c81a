// The simulated device, as its interpreter and its stand-ins for NVIDIA's libraries see it.
// One lock guards all of it: every function here but sim_fail and sim_lock needs it held.
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SIM_FAILURE_STATUS = 70 };

// Prints "gpusim: RULE: MESSAGE" and ends the process, so that no program can overlook a broken rule.
_Noreturn void sim_fail(const char *rule, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Holds the lock to the end of the enclosing entry point, which sim_call then names.
#define SIM_ENTER __attribute__((cleanup(sim_unlock), unused)) const int entered = sim_lock(__func__)
int sim_lock(const char *call);
void sim_unlock(const int *entered);
const char *sim_call(void);

// Gives up the lock for a moment, to let other threads and processes get on.
void sim_pause(void);

// Seconds since some fixed time.
double sim_seconds(void);

// A whole number from the environment, which may end in K, M or G.
int64_t sim_setting(const char *name, int64_t otherwise);

// Zeroed memory, for `free`.
void *sim_calloc(size_t count, size_t size) __attribute__((returns_nonnull));

// ---- Handles. They are never reused, so that a destroyed one is always recognised. ----

typedef struct {
    const char *kind; // "stream"
    CUcontext context;
    bool destroyed;
} Handle;

// The calling thread's context. Fails if it has none.
CUcontext sim_context(void);
int sim_device_of(CUcontext context);

// A zeroed object that starts with a Handle, and belongs to `context` unless that is NULL.
void *sim_new_handle(const char *kind, size_t bytes, CUcontext context) __attribute__((returns_nonnull));

// These fail unless the object is a live one of its kind and, for the second, of the current context.
void sim_check_handle(const void *object, const char *kind);
void sim_check_own_handle(const void *object, const char *kind);

// Whether GPUSIM_FAULTS plants a fault of this kind in the kernel or the call of this name, on the context's device.
bool sim_has_fault(const char *kind, const char *name, CUcontext context);

// ---- Memory ----

typedef struct Allocation {
    uint64_t address, bytes;
    uint8_t *data;
    uint8_t *written; // 1 for each byte that has a value. NULL for host memory.
    CUcontext context;
    const char *name;
    bool counted;                   // towards the device's used bytes
    bool freed, mapped, registered; // mapped: host memory that kernels may reach
    struct Temporary *temporaries;
    struct Allocation *next;
} Allocation;

// The device or pinned allocation that holds the address, even if it has been freed; or NULL.
Allocation *sim_allocation_at(uint64_t address);

// Device memory in the current context that is not counted as the program's, as a module's variables are not.
Allocation *sim_allocate(uint64_t bytes, const char *name);

// Counts memory that a library keeps for itself until the process ends. False if the device has too little.
bool sim_take_memory(CUcontext context, int64_t bytes);

// Fails unless work in `context` may reach the allocation, which may be NULL. `who` starts the message.
void sim_check_reachable(const Allocation *allocation, uint64_t address, CUcontext context, const char *who);

// Bytes that a piece of work touches, and the tensor that they lie in.
typedef struct {
    Allocation *allocation;
    uint64_t address, bytes;
    uint64_t tensor_base, tensor_bytes;
    const char *name;
    bool written, temporary;
} Span;

static inline bool sim_overlap(uint64_t a, uint64_t a_bytes, uint64_t b, uint64_t b_bytes) {
    return a < b + b_bytes && b < a + a_bytes;
}

// Claims the described operand for a pointer argument, or else its allocation, and fails unless the bytes lie in it.
Span sim_span(const char *argument, uint64_t pointer, uint64_t bytes, bool written);

// Claims every described operand that is left, whole. The spans stay valid until the next description.
int sim_other_spans(const Span **spans);

// A pointer that a kernel has stored, without the tag that its parameter bore.
enum { TAG_SHIFT = 48 };
#define SIM_UNTAGGED(address) ((address) & ((1ULL << TAG_SHIFT) - 1))

uint8_t *sim_span_data(const Span *span);
void sim_check_written(const Span *span, const char *who);
void sim_mark_written(const Span *span);

// ---- Work on streams ----

#define SIM_COUNTS(X)                                                                                                  \
    X(launches)                                                                                                        \
    X(products)                                                                                                        \
    X(tf32_products)                                                                                                   \
    X(product_flops)                                                                                                   \
    X(fma_flops)                                                                                                       \
    X(bank_conflicts)                                                                                                  \
    X(matrix_bank_conflicts)                                                                                           \
    X(tensor_core_flops)                                                                                               \
    X(bytes_moved)                                                                                                     \
    X(convolutions)                                                                                                    \
    X(collectives)                                                                                                     \
    X(graph_launches)                                                                                                  \
    X(instantiations)                                                                                                  \
    X(host_waits)                                                                                                      \
    X(throttle_waits)                                                                                                  \
    X(allocations)                                                                                                     \
    X(bytes_to_device)                                                                                                 \
    X(pageable_bytes)                                                                                                  \
    X(bytes_to_host)                                                                                                   \
    X(bytes_on_device)                                                                                                 \
    X(collective_bytes)                                                                                                \
    X(load_bytes)                                                                                                      \
    X(store_bytes)                                                                                                     \
    X(load_sectors)                                                                                                    \
    X(store_sectors)                                                                                                   \
    X(warp_instructions)                                                                                               \
    X(undescribed_pointers)

typedef struct {
#define X(name) int64_t name;
    SIM_COUNTS(X)
#undef X
} Counts;

// The start of a larger object, which holds a call's frozen arguments. Each launch of a graph runs it again.
typedef struct Work {
    // Gives false while it waits for another device, and is then called again.
    bool (*run)(struct Work *work, Counts *counts);
    const char *name;
    CUcontext context;
    bool computes;          // a kernel or a product
    struct Clock *sequence; // of a collective: what orders those of its communicator
    int references, span_count, undescribed_pointers;
    Span *spans;
} Work;

// Zeroed work of the given size in the current context, with a copy of the spans. This ends the call's description.
void *sim_new_work(size_t bytes, bool (*run)(Work *, Counts *), const Span *spans, int span_count)
    __attribute__((returns_nonnull));

// Drops one reference, and frees the work with the last.
void sim_release_work(Work *work);

// Queues or captures the work, and takes it over. The stream must be of the work's context.
void sim_submit(CUstream stream, Work *work);

bool sim_is_capturing(CUstream stream);

// Fails if the present call is one that a capture under way forbids, as it does allocation.
void sim_forbid_during_capture(void);

// Runs what can run of every stream that has a collective queued, as hardware would by itself.
void sim_advance_collectives(void);

// Work that shares a sequence runs in the order of its queuing, whatever its streams.
struct Clock *sim_new_sequence(void);
void sim_finish_sequence(const struct Clock *sequence);

// Makes a context current, or none, and gives the one that was.
CUcontext sim_swap_context(CUcontext context);

// Retains the primary context of a visible device. NULL if there is no such device.
CUcontext sim_primary_context(int ordinal);
