// What a program says about the tensors inside its allocations: their bounds, and their lives.
#include "common/macros.h"
#include "tests/gpusim/driver/driver.h"
#include "tests/gpusim/gpusim.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 1024 };

// The temporary that last began on some bytes of an allocation.
typedef struct Temporary {
    uint64_t base, bytes;
    const char *name;
    struct Temporary *next;
} Temporary;

// The operands of this thread's next call.
static _Thread_local struct {
    int count, undescribed;
    GpusimOperand operands[MAX_OPERANDS];
    bool claimed[MAX_OPERANDS];
    Span others[MAX_OPERANDS];
} description;

void gpusimDescribeOperands(const GpusimOperand *operands, int count) {
    DRIVER_ENTER;
    require_argument(count >= 0 && count <= MAX_OPERANDS, "at most 1024 operands");
    description.count = count;
    for (int i = 0; i < count; i++) {
        description.operands[i] = operands[i];
        description.operands[i].name = intern(operands[i].name ? operands[i].name : "a tensor");
        description.claimed[i] = false;
    }
}

int end_description(void) {
    int undescribed = description.undescribed;
    description.count = description.undescribed = 0;
    return undescribed;
}

static void check_inside(const char *what, uint64_t address, uint64_t bytes, const Span *tensor) {
    uint64_t offset = address - tensor->tensor_base;
    if (offset > tensor->tensor_bytes || bytes > tensor->tensor_bytes - offset)
        sim_fail("out of bounds", "%s: %s takes %" PRIu64 " bytes at offset %" PRId64 " of %s, which has %" PRIu64,
                 sim_call(), what, bytes, (int64_t)offset, tensor->name, tensor->tensor_bytes);
}

static Span whole_allocation(uint64_t address) {
    Allocation *allocation = sim_allocation_at(address);
    sim_check_reachable(allocation, address, sim_context(), sim_call());
    return (Span){.allocation = allocation,
                  .tensor_base = allocation->address,
                  .tensor_bytes = allocation->bytes,
                  .name = allocation->name,
                  .written = true};
}

static Span tensor_span(const GpusimOperand *operand) {
    Span span = whole_allocation(operand->base);
    check_inside(operand->name, operand->base, operand->bytes, &span);
    span.address = span.tensor_base = operand->base;
    span.bytes = span.tensor_bytes = operand->bytes;
    span.name = operand->name;
    span.written = operand->written;
    span.temporary = operand->temporary;
    return span;
}

bool claim_operand(uint64_t pointer, Span *span) {
    for (int i = 0; i < description.count; i++)
        if (!description.claimed[i] && description.operands[i].pointer == pointer) {
            description.claimed[i] = true;
            *span = tensor_span(&description.operands[i]);
            return true;
        }
    description.undescribed += sim_allocation_at(pointer) != NULL;
    return false;
}

Span sim_span(const char *argument, uint64_t pointer, uint64_t bytes, bool written) {
    Span span;
    if (!claim_operand(pointer, &span)) {
        int holder = 0;
        while (holder < description.count &&
               pointer - description.operands[holder].base >= description.operands[holder].bytes)
            holder++;
        span = holder < description.count ? tensor_span(&description.operands[holder]) : whole_allocation(pointer);
        description.undescribed -= holder < description.count;
    }
    check_inside(argument, pointer, bytes, &span);
    if (written && !span.written)
        sim_fail("read-only", "%s: %s is %s, which the call may only read", sim_call(), argument, span.name);
    span.address = pointer;
    span.bytes = bytes;
    span.written = written;
    return span;
}

int sim_other_spans(const Span **spans) {
    int count = 0;
    for (int i = 0; i < description.count; i++)
        if (!description.claimed[i])
            description.others[count++] = tensor_span(&description.operands[i]);
    *spans = description.others;
    return count;
}

uint8_t *sim_span_data(const Span *span) {
    return span->allocation->data + (span->address - span->allocation->address);
}

static uint8_t *written_marks(const Span *span) {
    return span->allocation->written ? span->allocation->written + (span->address - span->allocation->address) : NULL;
}

void sim_check_written(const Span *span, const char *who) {
    const uint8_t *marks = written_marks(span), *gap = marks ? memchr(marks, 0, span->bytes) : NULL;
    if (gap)
        sim_fail("unwritten", "%s reads %s at offset %" PRIu64 ", which has no value yet", who, span->name,
                 span->address - span->tensor_base + (uint64_t)(gap - marks));
}

void sim_mark_written(const Span *span) {
    if (written_marks(span))
        memset(written_marks(span), 1, span->bytes);
}

static bool overlaps(const Temporary *temporary, const Span *span) {
    return sim_overlap(temporary->base, temporary->bytes, span->tensor_base, span->tensor_bytes);
}

void check_alive(const Span *span, const char *who) {
    if (span->allocation->freed)
        sim_fail("freed", "%s runs after %s has been freed", who, span->name);
    if (!span->temporary || !span->tensor_bytes)
        return;
    const Temporary *found = span->allocation->temporaries;
    while (found && !overlaps(found, span))
        found = found->next;
    if (!found)
        sim_fail("dead tensor", "%s uses %s outside its life", who, span->name);
    if (found->base != span->tensor_base || found->bytes != span->tensor_bytes || found->name != span->name)
        sim_fail("dead tensor", "%s uses %s, whose memory has gone to %s", who, span->name, found->name);
}

static bool begin_tensor(Work *work, Counts *counts) {
    (void)counts;
    const Span *span = work->spans;
    Temporary **list = &span->allocation->temporaries;
    for (Temporary **link = list; *link;) {
        Temporary *other = *link;
        if (overlaps(other, span)) {
            *link = other->next;
            free(other);
        } else {
            link = &other->next;
        }
    }
    Temporary *temporary = sim_calloc(1, sizeof *temporary);
    *temporary = (Temporary){span->address, span->bytes, span->name, *list};
    *list = temporary;
    if (written_marks(span))
        memset(written_marks(span), 0, span->bytes);
    return true;
}

// This leaves a description in place for the call that it was meant for.
void gpusimBeginTensor(CUstream stream, uint64_t base, uint64_t bytes, const char *name) {
    DRIVER_ENTER;
    if (!bytes)
        return;
    Span span = tensor_span(&(GpusimOperand){base, base, bytes, intern(name ? name : "a tensor"), true, false});
    int described = description.count;
    sim_submit(stream, sim_new_work(sizeof(Work), begin_tensor, &span, 1));
    description.count = described;
}
