// The entry points for streams and events.
#include "tests/gpusim/driver/driver.h"

typedef struct {
    Work work;
    CUhostFn function;
    void *argument;
} HostCall;

// A destroyed stream's slot is free once the host knows that its work is done.
static int free_slot(void) {
    for (int slot = 0; slot < driver.stream_count; slot++) {
        const Handle *handle = &driver.streams[slot]->handle;
        if ((handle->destroyed || handle->context->handle.destroyed) && !driver.streams[slot]->first &&
            !driver.order.histories[slot].count)
            return slot;
    }
    if (driver.stream_count == MAX_STREAMS)
        sim_fail("not simulated", "more than %d streams at once", MAX_STREAMS);
    return driver.stream_count++;
}

CUstream create_stream(CUcontext context, bool blocking) {
    CUstream stream = sim_new_handle("stream", sizeof *stream, context);
    stream->blocking = blocking;
    stream->slot = free_slot();
    return driver.streams[stream->slot] = stream;
}

CUstream resolve_stream(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY)
        return sim_context()->legacy_stream;
    sim_check_handle(stream, "stream");
    return stream;
}

void sim_submit(CUstream handle, Work *work) {
    CUstream stream = resolve_stream(handle);
    if (stream->handle.context != work->context)
        sim_fail("wrong context", "the stream given to %s belongs to another context than its work", sim_call());
    if (stream->capture)
        capture_node(stream, (GraphNode){.work = work});
    else
        queue_work(stream, work);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    DRIVER_ENTER;
    (void)priority;
    require_argument(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING, "known flags");
    *stream = create_stream(sim_context(), flags == CU_STREAM_DEFAULT);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return cuStreamCreateWithPriority(stream, flags, 0);
}

static CUstream idle_stream(CUstream handle) {
    CUstream stream = resolve_stream(handle);
    if (stream->capture)
        sim_fail("capture", "%s was called on a stream that is being captured", sim_call());
    return stream;
}

CUresult cuStreamDestroy(CUstream stream) {
    DRIVER_ENTER;
    sim_check_handle(stream, "stream");
    idle_stream(stream)->handle.destroyed = true;
    return CUDA_SUCCESS;
}

// Whether the device will still have something to compute when the clock has passed.
static bool stays_busy(CUcontext context, Clock clock) {
    clock_join(&clock, &driver.order.host);
    for (int slot = 0; slot < driver.stream_count; slot++)
        if (driver.streams[slot]->handle.context == context &&
            driver.streams[slot]->last_computation > clock.passed[slot])
            return true;
    return false;
}

CUresult host_wait(CUcontext context, Clock clock) {
    sim_forbid_during_capture();
    Counts *counts = step_counts(context);
    if (stays_busy(context, clock))
        counts->throttle_waits++;
    else
        counts->host_waits++;
    complete(&clock, true);
    return context->device->error;
}

// The first query of pending work finds it not ready, and the next one runs it.
static CUresult query(CUcontext context, Clock clock, uint64_t position, uint64_t *polled) {
    sim_forbid_during_capture();
    bool first = *polled != position;
    *polled = position;
    if (first && !is_complete(&clock))
        return CUDA_ERROR_NOT_READY;
    return complete(&clock, false) ? context->device->error : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream handle) {
    DRIVER_ENTER;
    CUstream stream = idle_stream(handle);
    return host_wait(stream->handle.context, stream_clock(stream));
}

CUresult cuStreamQuery(CUstream handle) {
    DRIVER_ENTER;
    CUstream stream = idle_stream(handle);
    Clock clock = stream_clock(stream);
    return query(stream->handle.context, clock, clock.passed[stream->slot], &stream->polled);
}

static bool run_host_call(Work *work, Counts *counts) {
    (void)counts;
    run_host_function(((HostCall *)work)->function, ((HostCall *)work)->argument);
    return true;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    DRIVER_ENTER;
    require_argument(function, "a function");
    HostCall *call = sim_new_work(sizeof *call, run_host_call, NULL, 0);
    call->function = function;
    call->argument = argument;
    sim_submit(stream, &call->work);
    return sim_context()->device->error;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    DRIVER_ENTER;
    require_argument((flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0, "known flags");
    *event = sim_new_handle("event", sizeof **event, sim_context());
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    DRIVER_ENTER;
    sim_check_handle(event, "event");
    event->handle.destroyed = true;
    return CUDA_SUCCESS;
}

static void note_record(CUevent event, CUstream stream) {
    event->stream = stream;
    event->capture = stream->capture;
    event->clock = (stream->capture ? stream->capture->order : &driver.order)->streams[stream->slot];
    event->polled = 0;
}

void record_event(CUevent event, CUstream stream) {
    sim_check_handle(event, "event");
    queue_event(stream, event);
    note_record(event, stream);
}

// In a capture, a plain record only marks a dependency. An external one becomes a node, which each launch records.
CUresult cuEventRecordWithFlags(CUevent event, CUstream handle, unsigned flags) {
    DRIVER_ENTER;
    CUstream stream = resolve_stream(handle);
    sim_check_handle(event, "event");
    require_argument(flags == CU_EVENT_RECORD_DEFAULT || (flags == CU_EVENT_RECORD_EXTERNAL && stream->capture),
                     "the default flags, or in a capture the external one");
    if (event->handle.context != stream->handle.context)
        sim_fail("wrong context", "cuEventRecord was given an event and a stream of different contexts");
    if (!stream->capture)
        record_event(event, stream);
    else if (flags == CU_EVENT_RECORD_EXTERNAL)
        capture_node(stream, (GraphNode){.event = event});
    else
        note_record(event, stream);
    return stream->handle.context->device->error;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT);
}

// Waiting for a captured event draws the stream into that capture.
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
    DRIVER_ENTER;
    CUstream stream = resolve_stream(handle);
    sim_check_handle(event, "event");
    require_argument(flags == CU_EVENT_WAIT_DEFAULT, "the default flags");
    if (!event->stream)
        return CUDA_SUCCESS;
    if (!event->capture && !stream->capture) {
        queue_wait(stream, &event->clock);
        return stream->handle.context->device->error;
    }
    if (!event->capture || !event->capture->order || (stream->capture && stream->capture != event->capture) ||
        stream == stream->handle.context->legacy_stream)
        sim_fail("capture", "cuStreamWaitEvent would make a dependency that crosses the edge of a capture");
    stream->capture = event->capture;
    clock_join(&stream->capture->order->streams[stream->slot], &event->clock);
    adopt_branches(stream->capture);
    return CUDA_SUCCESS;
}

static void check_uncaptured(CUevent event) {
    sim_check_handle(event, "event");
    if (event->capture)
        sim_fail("capture", "%s was given an event that was last recorded in a capture", sim_call());
}

CUresult cuEventSynchronize(CUevent event) {
    DRIVER_ENTER;
    check_uncaptured(event);
    return host_wait(event->handle.context, event->clock);
}

CUresult cuEventQuery(CUevent event) {
    DRIVER_ENTER;
    check_uncaptured(event);
    return query(event->handle.context, event->clock, 1, &event->polled);
}

// The time is the simulator's own, and says nothing of a GPU's.
// Only the version that the driver for CUDA 12.0 has too.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_ENTER;
    check_uncaptured(start);
    check_uncaptured(end);
    require_argument(start->timed && end->timed && start->stream && end->stream, "recorded events with timing");
    if (!is_complete(&start->clock) || !is_complete(&end->clock))
        return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(1e3 * (end->seconds - start->seconds));
    return end->handle.context->device->error;
}
