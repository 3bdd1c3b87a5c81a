#include "runtime/scores/gathering.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/macros.h"
#include "runtime/data/values/row_shape.h"
#include "runtime/device/repeats.h"
#include "runtime/memory/available.h"
#include "runtime/session/partials.h"

// The size of METRICS depends on the data set, so it has no place in the session's plan.
static bool place_buffers(Gathering *gathering, PackedBlock *blocks, Error *error) {
    const DlcEntry *entry = gathering->entry;
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[i];
        int64_t bytes = buffer->kind == DLC_BUFFER_CONSTANT ? 0 : dlc_size(buffer->bytes, gathering->sizes);
        blocks[i] = buffer->kind == DLC_BUFFER_TEMPORARY ? (PackedBlock){bytes, buffer->first, buffer->last, 0}
                                                         : (PackedBlock){bytes, 0, entry->launch_count, 0};
    }
    Packing packing;
    if (!pack_blocks(blocks, entry->buffer_count, DLC_ALIGNMENT, &packing))
        return FAIL_AS(error, ERROR_OUT_OF_MEMORY, "out of memory while planning");
    Available available = host_memory_available("");
    if (packing.bytes > available.bytes ||
        !(gathering->memory = aligned_alloc(DLC_ALIGNMENT, packing.bytes + DLC_ALIGNMENT)))
        return FAIL_AS(error, ERROR_OUT_OF_MEMORY,
                       "too little memory: the metrics of %lld rows need %s, and %s is %s; --max-batches scores fewer",
                       (long long)gathering->rows, describe_bytes(packing.bytes).text,
                       describe_bytes(available.bytes).text, available.source);
    memset(gathering->memory, 0, packing.bytes + DLC_ALIGNMENT);
    for (int64_t i = 0; i < entry->buffer_count; i++)
        gathering->addresses[i] = entry->buffers[i].kind == DLC_BUFFER_CONSTANT ? (void *)entry->buffers[i].data
                                                                                : gathering->memory + blocks[i].offset;
    return true;
}

bool gathering_open(Gathering *gathering, const Session *session, DlcTask task, int64_t rows,
                    const SizeValues *declared, Error *error) {
    const DlcCode *code = &session->program->cpu;
    *gathering = (Gathering){session, &code->entries[dlc_main_entry(code, task)], .rows = rows};
    gathering->addresses = allocate(gathering->entry->buffer_count, sizeof(void *), error);
    const DlcSizes *sizes = &session->program->sizes;
    if (!(gathering->sizes = allocate(sizes->variable_count, sizeof(int64_t), error)))
        return false;
    dlc_sizes_fill(sizes, rows, declared->of, gathering->sizes);
    PackedBlock *blocks = allocate(gathering->entry->buffer_count, sizeof *blocks, error);
    bool ok = gathering->addresses && blocks && place_buffers(gathering, blocks, error);
    free(blocks);
    return ok;
}

void gathering_close(Gathering *gathering) {
    free(gathering->memory);
    free(gathering->addresses);
    free(gathering->sizes);
}

static void gather(const Gathering *gathering, const DlcPartial *partial, void *total, const void *value,
                   int64_t rows) {
    RowShape shape = row_shape_at(&partial->tensor, &gathering->session->program->sizes, gathering->sizes);
    int64_t bytes = row_bytes(&partial->tensor, &shape);
    if (partial->gathering == DLC_GATHER_COLUMN) {
        memcpy((char *)total + gathering->rows_added * bytes, value, rows * bytes);
        return;
    }
    double weight = partial->gathering == DLC_GATHER_MEAN ? (double)rows / (double)gathering->rows : 1;
    combine_partial(partial, row_elements(&partial->tensor, &shape), value, weight, gathering->rows_added == 0, total);
}

void gathering_add(Gathering *gathering, const void *const *partials, int64_t rows) {
    for (int64_t i = 0; i < gathering->entry->buffer_count; i++) {
        int64_t index = gathering->entry->buffers[i].index;
        if (gathering->entry->buffers[i].kind == DLC_BUFFER_PARTIAL)
            gather(gathering, &gathering->session->program->partials[index], gathering->addresses[i], partials[index],
                   rows);
    }
    gathering->rows_added += rows;
}

bool gathering_run(Gathering *gathering, Error *error) {
    const Session *session = gathering->session;
    const DlcEntry *entry = gathering->entry;
    DlcFault fault = {0};
    int32_t control[DLC_CONTROL_COUNT];
    session_control(session, control, 0, gathering->rows_added);
    const DlcFault *reported = &fault;
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        int64_t kind = entry->buffers[i].kind, bytes = dlc_size(entry->buffers[i].bytes, gathering->sizes);
        if (kind == DLC_BUFFER_FLAGS)
            memcpy(gathering->addresses[i], session->flags, bytes);
        else if (kind == DLC_BUFFER_CONTROL)
            memcpy(gathering->addresses[i], control, bytes);
        else if (kind == DLC_BUFFER_FAULT)
            reported = memcpy(gathering->addresses[i], &fault, bytes);
    }
    SizeTables tables = {&session->program->sizes, gathering->sizes, gathering->sizes};
    entry->run(&(DlcFrame){.tables = &tables,
                           .entry = entry,
                           .sizes = gathering->sizes,
                           .addresses = gathering->addresses,
                           .cpu = session->device->cpu});
    return !reported->site_plus_one || fail_with_fault(session->program, *reported, error);
}
