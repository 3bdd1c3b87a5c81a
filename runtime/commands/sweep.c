#include "runtime/commands/sweep.h"

#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/commands/faulty_row.h"
#include "runtime/commands/meter.h"
#include "runtime/commands/signals.h"

// A parcel is what one rank sends in a round: this, and then each result with room for a full batch.
typedef struct {
    int64_t rows; // 0 if there was no batch left for the rank
} ParcelHead;

typedef struct {
    Session *session;
    const DlcEntry *entry;
    const void **results;
    char *parcels; // one from each rank, and then this rank's own
    int64_t parcel_bytes;
} Sweep;

static int64_t result_bytes(const DlcSizes *sizes, const DlcEntry *entry, const DlcResult *result, int64_t rows) {
    return MIN(dlc_size_most(entry->buffers[result->buffer].bytes, sizes, rows), PACKING_TOO_LARGE >> 20);
}

static int64_t room_for(const DlcSizes *sizes, const DlcEntry *entry, const DlcResult *result, int64_t rows) {
    return ROUND_UP(result_bytes(sizes, entry, result, rows), (int64_t)sizeof(double));
}

static int64_t parcel_bytes(const DlcSizes *sizes, const DlcEntry *entry, int64_t rows) {
    int64_t bytes = sizeof(ParcelHead);
    for (int64_t i = 0; i < entry->result_count; i++)
        bytes += room_for(sizes, entry, &entry->results[i], rows);
    return bytes;
}

int64_t sweep_bytes(const Session *session, Task task, int64_t batch_size) {
    if (session->ranks == 1 || !program_can(session->program, task))
        return 0;
    const DlcEntry *entry = device_entry(session->device, task_entry(session->device->code, task));
    return (session->ranks + 1) * parcel_bytes(&session->program->sizes, entry, batch_size);
}

static void pack(const Sweep *sweep, const BatchResult *batch, char *parcel) {
    *(ParcelHead *)parcel = (ParcelHead){batch->rows};
    parcel += sizeof(ParcelHead);
    for (int64_t i = 0; batch->rows && i < sweep->entry->result_count; i++) {
        const DlcResult *result = &sweep->entry->results[i];
        memcpy(parcel, batch->results[result->index],
               result_bytes(&sweep->session->program->sizes, sweep->entry, result, batch->rows));
        parcel += room_for(&sweep->session->program->sizes, sweep->entry, result, sweep->session->rows);
    }
}

static BatchResult unpack(const Sweep *sweep, const char *parcel) {
    const ParcelHead *head = (const ParcelHead *)parcel;
    parcel += sizeof *head;
    for (int64_t i = 0; i < sweep->entry->result_count; i++) {
        const DlcResult *result = &sweep->entry->results[i];
        sweep->results[result->index] = parcel;
        parcel += room_for(&sweep->session->program->sizes, sweep->entry, result, sweep->session->rows);
    }
    return (BatchResult){head->rows, sweep->results};
}

static bool run_batch(const Sweep *sweep, const Job *job, const Rows *rows, int64_t first, BatchResult *result,
                      Error *error) {
    Batch batch;
    *result = (BatchResult){.results = sweep->results};
    if (first >= rows->count)
        return true;
    if (!feed_read(rows->feed, (FeedPosition){.row = first}, &batch, error))
        return false;
    result->rows = MIN(batch.rows, rows->count - first);
    if (session_infer(sweep->session, job->inference, batch.inputs, result->rows, first, sweep->results, error))
        return true;
    if (!blame_row(job, (FailedBatch){rows->dataset, .position.row = first, .rows = result->rows}, error))
        error_append(error, ", in the batch of rows %lld to %lld", (long long)first + 1,
                     (long long)first + result->rows);
    return false;
}

static bool deliver(const Sweep *sweep, const BatchResult *mine, BatchSink *sink, void *context, Error *error) {
    Group *group = sweep->session->options.device.group;
    if (!group)
        return sink(context, mine, error);
    char *own = sweep->parcels + group->size * sweep->parcel_bytes;
    pack(sweep, mine, own);
    if (!group_exchange(group, own, sweep->parcels, sweep->parcel_bytes, error))
        return false;
    for (int rank = 0; rank < group->size; rank++) {
        BatchResult batch = unpack(sweep, sweep->parcels + rank * sweep->parcel_bytes);
        if (batch.rows && !sink(context, &batch, error))
            return false;
    }
    return true;
}

bool sweep_rows(const Job *job, const Rows *rows, BatchSink *sink, void *context, bool *is_complete, Error *error) {
    Session *session = job->session;
    Task task = job->inference;
    Sweep sweep = {.session = session, .entry = device_entry(session->device, task_entry(session->device->code, task))};
    sweep.results = allocate(MAX(job->program->partial_count, job->program->output_count), sizeof(void *), error);
    sweep.parcels = allocate(sweep_bytes(session, task, session->rows), 1, error);
    sweep.parcel_bytes = parcel_bytes(&session->program->sizes, sweep.entry, session->rows);
    Meter meter = meter_start(job->messages, "row", 0, rows->count);
    int64_t done = 0;
    bool ok = sweep.results && sweep.parcels;
    while (ok && done < rows->count) {
        bool stops = stop_requested();
        if (!(ok = group_any(job->group, &stops, error)) || stops)
            break;
        BatchResult mine;
        ok = run_batch(&sweep, job, rows, done + group_rank(job->group) * session->rows, &mine, error) &&
             deliver(&sweep, &mine, sink, context, error);
        int64_t count = MIN(group_size(job->group) * session->rows, rows->count - done);
        done += count;
        if (meter_advance(&meter, count))
            meter_show(&meter, done, "");
    }
    meter_hide(&meter);
    free(sweep.results);
    free(sweep.parcels);
    *is_complete = done == rows->count;
    return ok;
}
