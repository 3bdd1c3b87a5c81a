// Finds races between streams, with vector clocks. The check is made when work is queued or captured, so it does not
// depend on the order in which the simulator happens to run things.
#include "common/macros.h"
#include "tests/gpusim/driver/driver.h"

#include <stdlib.h>
#include <string.h>

typedef struct Touch {
    uint64_t position, address, bytes;
    const char *work;
    bool written;
} Touch;

void clock_join(Clock *clock, const Clock *other) {
    for (int slot = 0; slot < driver.stream_count; slot++)
        clock->passed[slot] = MAX(clock->passed[slot], other->passed[slot]);
}

uint64_t order_tick(Order *order, int slot) {
    clock_join(&order->streams[slot], &order->host);
    return ++order->streams[slot].passed[slot];
}

static void check_history(const struct History *history, uint64_t passed, const Work *work, const Span *span) {
    for (size_t end = history->count; end && history->touches[end - 1].position > passed; end--) {
        const Touch *touch = &history->touches[end - 1];
        if ((touch->written || span->written) && sim_overlap(touch->address, touch->bytes, span->address, span->bytes))
            sim_fail("stream race", "%s %s %s, which %s %s on another stream, and no event orders them", work->name,
                     span->written ? "writes" : "reads", span->name, touch->work, touch->written ? "writes" : "reads");
    }
}

static void remember(struct History *history, Touch touch) {
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 64;
        Touch *larger = sim_calloc(history->capacity, sizeof(Touch));
        if (history->count)
            memcpy(larger, history->touches, history->count * sizeof(Touch));
        free(history->touches);
        history->touches = larger;
    }
    history->touches[history->count++] = touch;
}

void order_touch(Order *order, int slot, const Work *work) {
    const uint64_t *passed = order->streams[slot].passed;
    for (const Span *span = work->spans; span < work->spans + work->span_count; span++) {
        for (int other = 0; other < driver.stream_count; other++)
            check_history(&order->histories[other], passed[other], work, span);
        remember(&order->histories[slot], (Touch){passed[slot], span->address, span->bytes, work->name, span->written});
    }
}

void order_observe(Order *order, const Clock *clock) {
    clock_join(&order->host, clock);
    for (int slot = 0; slot < driver.stream_count; slot++) {
        struct History *history = &order->histories[slot];
        size_t old = 0;
        while (old < history->count && history->touches[old].position <= order->host.passed[slot])
            old++;
        history->count -= old;
        if (old)
            memmove(history->touches, history->touches + old, history->count * sizeof(Touch));
    }
}

void order_destroy(Order *order) {
    for (int slot = 0; slot < MAX_STREAMS; slot++)
        free(order->histories[slot].touches);
    free(order);
}
