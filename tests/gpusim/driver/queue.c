// Streams' queues. Nothing runs when it is queued: it runs when the host waits for it or for something after it, so
// a program that forgets to wait sees stale results every time.
#include "tests/gpusim/driver/driver.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

// One of work, an event's record, or a wait.
typedef struct Item {
    struct Item *next;
    uint64_t position;
    Work *work;
    Counts *counts;
    CUevent event;
    Clock *awaited;
} Item;

void *sim_new_work(size_t bytes, bool (*run)(Work *, Counts *), const Span *spans, int span_count) {
    Work *work = sim_calloc(1, bytes);
    *work = (Work){.run = run, .name = sim_call(), .context = sim_context(), .references = 1, .span_count = span_count};
    work->spans = sim_calloc((size_t)span_count, sizeof(Span));
    if (span_count)
        memcpy(work->spans, spans, (size_t)span_count * sizeof(Span));
    work->undescribed_pointers = end_description();
    return work;
}

void sim_release_work(Work *work) {
    if (--work->references == 0) {
        free(work->spans);
        free(work);
    }
}

static Item *append(CUstream stream) {
    Item *item = sim_calloc(1, sizeof *item);
    item->position = order_tick(&driver.order, stream->slot);
    if (stream->first)
        stream->last->next = item;
    else
        stream->first = item;
    return stream->last = item;
}

static void append_wait(CUstream stream, const Clock *clock) {
    Clock *own = &driver.order.streams[stream->slot];
    bool known = true;
    for (int slot = 0; slot < driver.stream_count; slot++)
        known &= clock->passed[slot] <= own->passed[slot];
    if (known)
        return;
    append(stream)->awaited = memcpy(sim_calloc(1, sizeof *clock), clock, sizeof *clock);
    clock_join(own, clock);
}

// The legacy stream and the blocking streams of its context wait for each other.
Clock stream_clock(CUstream stream) {
    Clock clock = driver.order.streams[stream->slot];
    CUcontext context = stream->handle.context;
    for (int slot = 0; stream->blocking && slot < driver.stream_count; slot++) {
        CUstream other = driver.streams[slot];
        if (other->handle.context != context || !other->blocking ||
            (stream != context->legacy_stream && other != context->legacy_stream))
            continue;
        if (other->capture)
            sim_fail("capture", "%s uses the legacy stream while a blocking stream is being captured", sim_call());
        clock_join(&clock, &driver.order.streams[slot]);
    }
    return clock;
}

static void follow_legacy_stream(CUstream stream) {
    if (stream->blocking) {
        Clock clock = stream_clock(stream);
        append_wait(stream, &clock);
    }
}

void queue_wait(CUstream stream, const Clock *clock) {
    follow_legacy_stream(stream);
    append_wait(stream, clock);
}

void queue_event(CUstream stream, CUevent event) {
    follow_legacy_stream(stream);
    append(stream)->event = event;
}

void queue_work(CUstream stream, Work *work) {
    follow_legacy_stream(stream);
    if (work->sequence)
        append_wait(stream, work->sequence);
    Item *item = append(stream);
    if (work->sequence)
        *work->sequence = driver.order.streams[stream->slot];
    if (work->computes)
        stream->last_computation = item->position;
    item->work = work;
    item->counts = step_counts(work->context);
    item->counts->undescribed_pointers += work->undescribed_pointers;
    stream->queued_collectives += work->sequence != NULL;
    order_touch(&driver.order, stream->slot, work);
}

// The program may have set the processor to flush subnormals, which the device must not inherit.
static bool run_work(Work *work, Counts *counts) {
    if (work->context->device->error)
        return true;
    for (int i = 0; i < work->span_count; i++)
        check_alive(&work->spans[i], work->name);
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    bool done = run_with_faults(work, counts);
    fesetenv(&environment);
    return done;
}

static bool advance_all(const Clock *clock);

static bool run_item(const Item *item) {
    if (item->event) {
        item->event->seconds = sim_seconds();
        return true;
    }
    return item->work ? run_work(item->work, item->counts) : advance_all(item->awaited);
}

// Gives false if the stream is held up before it has passed the position. A host function runs without the lock, so
// another thread may come upon a stream that is running.
static bool advance(CUstream stream, uint64_t position) {
    while (stream->first && stream->first->position <= position) {
        Item *item = stream->first;
        if (stream->running)
            return false;
        stream->running = true;
        bool done = run_item(item);
        stream->running = false;
        if (!done)
            return false;
        stream->first = item->next;
        if (item->work) {
            stream->queued_collectives -= item->work->sequence != NULL;
            sim_release_work(item->work);
        }
        free(item->awaited);
        free(item);
    }
    return true;
}

static bool advance_all(const Clock *clock) {
    for (int slot = 0; slot < driver.stream_count; slot++)
        advance(driver.streams[slot], clock->passed[slot]);
    return is_complete(clock);
}

bool is_complete(const Clock *clock) {
    for (int slot = 0; slot < driver.stream_count; slot++)
        if (driver.streams[slot]->first && driver.streams[slot]->first->position <= clock->passed[slot])
            return false;
    return true;
}

void sim_advance_collectives(void) {
    for (int slot = 0; slot < driver.stream_count; slot++) {
        CUstream stream = driver.streams[slot];
        while (stream->queued_collectives && advance(stream, stream->first->position))
            continue;
    }
}

// A few rounds let the ranks of one process meet without a pause.
bool complete(const Clock *clock, bool patient) {
    for (int round = 1; !advance_all(clock); round++) {
        sim_advance_collectives();
        if (round % 4)
            continue;
        if (!patient)
            return false;
        sim_pause();
    }
    order_observe(&driver.order, clock);
    return true;
}

Clock *sim_new_sequence(void) {
    return NEW(driver.arena, Clock);
}

void sim_finish_sequence(const Clock *sequence) {
    Clock clock = *sequence;
    complete(&clock, true);
}

void finish_context(CUcontext context) {
    Clock clock = {0};
    for (int slot = 0; slot < driver.stream_count; slot++) {
        if (driver.streams[slot]->handle.context != context)
            continue;
        if (driver.streams[slot]->capture)
            sim_fail("capture", "%s waits for a context in which a stream is being captured", sim_call());
        clock_join(&clock, &driver.order.streams[slot]);
    }
    complete(&clock, true);
}
