#include "runtime/observe/non_finite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/device/repeats.h"

enum { PIECE_LENGTH = 1 << 15 };

typedef enum { KIND_INFINITY, KIND_NAN, KIND_COUNT } Kind;

typedef struct {
    const DlcBuffer *buffer; // NULL for no origin, or for a value that was never stored
    const DlcLaunch *launch; // NULL if the value was there before the run
} Origin;

typedef struct {
    Origin origins[KIND_COUNT];
} Taint;

struct NonFiniteTracer {
    LaunchObserver observer;
    Session *session;
    const DlcEntry *entry;
    bool is_done;
    Error error;
    double piece[PIECE_LENGTH]; // or as many of a narrower type
    Taint taints[];             // by buffer
};

static bool is_known(Origin origin) {
    return origin.buffer || origin.launch;
}

// Sets the mask of the kinds that a buffer holds.
static bool scan(NonFiniteTracer *tracer, int64_t number, unsigned *kinds) {
    const DlcBuffer *buffer = &tracer->entry->buffers[number];
    Device *device = tracer->session->device;
    int64_t size = dlc_type_bytes(buffer->type);
    int64_t length = dlc_type_is_float(buffer->type) ? device_buffer_bytes(device, buffer) / size : 0;
    *kinds = 0;
    for (int64_t done = 0; done < length; done += PIECE_LENGTH) {
        int64_t count = MIN(PIECE_LENGTH, length - done);
        if (!device->methods->read_buffer(device, number, done * size, tracer->piece, count * size, &tracer->error))
            return false;
        for (int64_t i = 0; i < count; i++) {
            double value = dlc_load(buffer->type, tracer->piece, i);
            if (!isfinite(value))
                *kinds |= BIT(isnan(value) ? KIND_NAN : KIND_INFINITY);
        }
    }
    return true;
}

// A NaN keeps the origin of the infinity before it, since infinities are how most are made.
static Taint taint_of(unsigned kinds, Taint inherited, Origin here) {
    Taint taint = {0};
    if (kinds)
        taint.origins[KIND_INFINITY] = inherited.origins[KIND_INFINITY];
    FOR_BITS (kind, kinds)
        taint.origins[kind] = is_known(inherited.origins[kind]) ? inherited.origins[kind] : here;
    return taint;
}

static void print_origin(FILE *out, const char *what, Origin origin) {
    const DlcBuffer *buffer = origin.buffer;
    if (origin.launch) {
        const char *lines = launch_lines(origin.launch);
        note(out, "%s comes from %s (kernel %s%s%s)", what, lines, origin.launch->name, buffer ? ", in " : "",
             buffer ? buffer->name : "");
        if (strpbrk(lines, ",-"))
            note(out, "  Those lines share a kernel: compile with dlc -O0 to tell them apart.");
    } else {
        note(out, "%s is already in the %s %s, declared at %s:%lld", what,
             buffer->kind == DLC_BUFFER_INPUT ? "input" : "stored", buffer->name,
             buffer->at.file ? buffer->at.file : "?", (long long)buffer->at.line);
    }
}

static void report(NonFiniteTracer *tracer, Taint taint) {
    FILE *out = tracer->session->options.messages;
    bool has_nan = is_known(taint.origins[KIND_NAN]);
    print_origin(out, has_nan ? "the first NaN" : "the first value that is not finite",
                 taint.origins[has_nan ? KIND_NAN : KIND_INFINITY]);
    if (has_nan && is_known(taint.origins[KIND_INFINITY]))
        print_origin(out, "an infinity on the way to it", taint.origins[KIND_INFINITY]);
    tracer->is_done = true;
}

// An infinity may be a right output or maximum, but it spoils a loss or a sum.
static bool must_be_finite(const DlcProgram *program, const DlcResult *result) {
    if (result->role != DLC_RESULT_PARTIAL)
        return result->role == DLC_RESULT_LOSS;
    DlcGathering gathering = program->partials[result->index].gathering;
    return gathering == DLC_GATHER_SUM || gathering == DLC_GATHER_MEAN;
}

// Whether it matters that this buffer holds these kinds.
static bool is_harm(const NonFiniteTracer *tracer, int64_t buffer, unsigned kinds) {
    for (int64_t i = 0; i < tracer->entry->result_count; i++)
        if (tracer->entry->results[i].buffer == buffer)
            return must_be_finite(tracer->session->program, &tracer->entry->results[i]) ? kinds
                                                                                        : HAS_BIT(kinds, KIND_NAN);
    return kinds && tracer->entry->buffers[buffer].kind == DLC_BUFFER_STATE;
}

static bool start_run(NonFiniteTracer *tracer) {
    for (int64_t i = 0; i < tracer->entry->buffer_count; i++) {
        const DlcBuffer *buffer = &tracer->entry->buffers[i];
        unsigned kinds = 0;
        if ((buffer->kind == DLC_BUFFER_INPUT || buffer->kind == DLC_BUFFER_STATE) && !scan(tracer, i, &kinds))
            return false;
        tracer->taints[i] = taint_of(kinds, (Taint){0}, (Origin){.buffer = buffer});
    }
    return true;
}

// A gradient may be checked and used within one kernel, so all that shows of it is the fault.
static bool check_fault(NonFiniteTracer *tracer, int64_t buffer, Taint inherited, const DlcLaunch *launch) {
    Device *device = tracer->session->device;
    DlcFault fault;
    if (!device->methods->read_buffer(device, buffer, 0, &fault, sizeof fault, &tracer->error))
        return false;
    if (fault.site_plus_one && tracer->session->program->sites[fault.site_plus_one - 1].kind == DLC_FAULT_NOT_FINITE) {
        bool is_nan = isnan(fault.value) || is_known(inherited.origins[KIND_NAN]);
        report(tracer, taint_of(BIT(is_nan ? KIND_NAN : KIND_INFINITY), inherited, (Origin){.launch = launch}));
    }
    return true;
}

static bool inspect_launch(NonFiniteTracer *tracer, const DlcLaunch *launch) {
    Taint inherited = {0};
    for (int64_t i = 0; i < launch->binding_count; i++)
        for (Kind kind = 0; kind < KIND_COUNT; kind++)
            if (!is_known(inherited.origins[kind]))
                inherited.origins[kind] = tracer->taints[launch->bindings[i].buffer].origins[kind];
    for (int64_t i = 0; i < launch->binding_count && !tracer->is_done; i++) {
        int64_t number = launch->bindings[i].buffer;
        const DlcBuffer *buffer = &tracer->entry->buffers[number];
        unsigned kinds = 0;
        if (buffer->kind == DLC_BUFFER_FAULT || !launch->bindings[i].written)
            continue;
        if (!scan(tracer, number, &kinds))
            return false;
        tracer->taints[number] = taint_of(kinds, inherited, (Origin){buffer, launch});
        if (is_harm(tracer, number, kinds))
            report(tracer, tracer->taints[number]);
    }
    for (int64_t i = 0; i < tracer->entry->buffer_count && !tracer->is_done; i++)
        if (tracer->entry->buffers[i].kind == DLC_BUFFER_FAULT && !check_fault(tracer, i, inherited, launch))
            return false;
    return true;
}

// A launch may fill only part of a new buffer, and what the memory held before must not be taken for its work.
static bool clear_new_buffers(NonFiniteTracer *tracer, int64_t next) {
    Device *device = tracer->session->device;
    for (int64_t i = 0; next < tracer->entry->launch_count && i < tracer->entry->launches[next].binding_count; i++) {
        int64_t number = tracer->entry->launches[next].bindings[i].buffer;
        const DlcBuffer *buffer = &tracer->entry->buffers[number];
        if (buffer->kind == DLC_BUFFER_TEMPORARY && buffer->first == next &&
            !device->methods->clear_buffer(device, number, device_buffer_bytes(device, buffer), &tracer->error))
            return false;
    }
    return true;
}

static void trace_launch(LaunchObserver *observer, int entry, int64_t launch, UNUSED double seconds) {
    NonFiniteTracer *tracer = (NonFiniteTracer *)observer;
    tracer->entry = device_entry(tracer->session->device, entry);
    if (tracer->is_done || tracer->entry->task == DLC_TASK_INIT)
        return;
    SizeTables tables = device_size_tables(tracer->session->device);
    bool ok = launch < 0 ? start_run(tracer) : inspect_launch(tracer, &tracer->entry->launches[launch]);
    if (!ok || !clear_new_buffers(tracer, repeats_peek(&tables, tracer->entry, launch))) {
        note(tracer->session->options.messages, "warning: --find-non-finite gives up: %s", tracer->error.message);
        tracer->is_done = true;
    }
}

NonFiniteTracer *tracer_open(Session *session, Error *error) {
    session->device->keeps_nothing = true; // it follows each value from where it is made
    int64_t most_buffers = 0;
    for (int id = 0; id < session->device->code->entry_count; id++)
        most_buffers = MAX(most_buffers, session->device->code->entries[id].buffer_count);
    NonFiniteTracer *tracer = allocate(1, sizeof *tracer + most_buffers * sizeof(Taint), error);
    if (tracer) {
        tracer->observer.after_launch = trace_launch;
        tracer->session = session;
        session->observer = &tracer->observer;
    }
    return tracer;
}

void tracer_close(NonFiniteTracer *tracer) {
    free(tracer);
}
