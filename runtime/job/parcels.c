// A parcel is the number of rows, and then the results. Outputs that may be ragged go row by row, each after its shape.
#include "runtime/job/parcels.h"

#include "common/macros.h"

#include <stdlib.h>
#include <string.h>

enum { PART_ALIGNMENT = sizeof(double) };

struct Parcels {
    const Session *session;
    Task task;
    int64_t most_bytes; // of one
    char *own, *all;
    int64_t *sizes; // of each rank's parcel
    // By result, for the sink.
    void **values;
    RowShape **shapes;
};

static int64_t count_results(const DlcProgram *program, Task task) {
    return task == TASK_PREDICT ? program->output_count : program->partial_count;
}

static const DlcTensor *result_tensor(const DlcProgram *program, Task task, int64_t result) {
    return task == TASK_PREDICT ? &program->outputs[result] : &program->partials[result].tensor;
}

// How many of a result's tensor a run gives.
static int64_t result_rows(const DlcProgram *program, Task task, int64_t result, int64_t rows) {
    return task == TASK_PREDICT || program->partials[result].gathering == DLC_GATHER_COLUMN ? rows : 1;
}

static bool goes_by_rows(const DlcProgram *program, Task task) {
    return task == TASK_PREDICT && program->sizes.declared_count;
}

static int64_t most_bytes(const DlcProgram *program, Task task, int64_t rows) {
    double bytes = sizeof(int64_t);
    for (int64_t i = 0; i < count_results(program, task); i++) {
        bytes +=
            (double)result_rows(program, task, i, rows) * (double)dlc_tensor_bytes(result_tensor(program, task, i));
        bytes += goes_by_rows(program, task) ? (double)rows * (sizeof(RowShape) + PART_ALIGNMENT) : PART_ALIGNMENT;
    }
    return ROUND_UP((int64_t)MIN(bytes, 0x1p44), PART_ALIGNMENT);
}

int64_t parcels_planned_bytes(const Session *session, Task task, int64_t rows) {
    return session->ranks > 1 && task ? (session->ranks + 1) * most_bytes(session->program, task, rows) : 0;
}

Parcels *parcels_open(const Session *session, Task task, int64_t rows, Error *error) {
    Parcels *parcels = allocate(1, sizeof *parcels, error);
    if (!parcels)
        return NULL;
    int64_t bytes = most_bytes(session->program, task, rows), results = count_results(session->program, task);
    *parcels = (Parcels){.session = session, .task = task, .most_bytes = bytes};
    if ((parcels->own = allocate(1, bytes, error)) && (parcels->all = allocate(session->ranks, bytes, error)) &&
        (parcels->sizes = allocate(session->ranks, sizeof(int64_t), error)) &&
        (parcels->values = allocate(results, sizeof(void *), error)) &&
        (parcels->shapes = allocate(results, sizeof(RowShape *), error)))
        return parcels;
    parcels_close(parcels);
    return NULL;
}

void parcels_close(Parcels *parcels) {
    if (!parcels)
        return;
    free(parcels->own);
    free(parcels->all);
    free(parcels->sizes);
    free(parcels->values);
    free(parcels->shapes);
    free(parcels);
}

static int64_t dense_bytes(const Parcels *parcels, int64_t result, int64_t rows) {
    const DlcProgram *program = parcels->session->program;
    return result_rows(program, parcels->task, result, rows) *
           session_row_bytes(parcels->session, result_tensor(program, parcels->task, result));
}

static char *put(char *at, const void *part, int64_t bytes) {
    memcpy(at, part, bytes);
    return at + ROUND_UP(bytes, PART_ALIGNMENT);
}

// Gives its bytes.
static int64_t write_parcel(const Parcels *parcels, const BatchResult *batch) {
    const DlcProgram *program = parcels->session->program;
    char *at = put(parcels->own, &batch->rows, sizeof batch->rows);
    bool by_rows = goes_by_rows(program, parcels->task);
    for (int64_t i = 0; !by_rows && batch->rows && i < count_results(program, parcels->task); i++)
        at = put(at, batch->results.values[i], dense_bytes(parcels, i, batch->rows));
    for (int64_t row = 0; by_rows && row < batch->rows; row++)
        for (int64_t i = 0; i < program->output_count; i++) {
            RowView view = ragged_row(&batch->results, &program->outputs[i], i, row);
            at = put(at, &view.shape, sizeof view.shape);
            at = put(at, view.values, row_bytes(&program->outputs[i], &view.shape));
        }
    return at - parcels->own;
}

static bool read_parcel(const Parcels *parcels, char *at, BatchSink *sink, void *context, Error *error) {
    const DlcProgram *program = parcels->session->program;
    bool by_rows = goes_by_rows(program, parcels->task);
    int64_t rows = *(const int64_t *)at;
    at += sizeof rows;
    BatchResult batch = {by_rows ? 1 : rows, {parcels->values, parcels->shapes, NULL}};
    for (int64_t done = 0; done < rows; done += batch.rows) {
        for (int64_t i = 0; i < count_results(program, parcels->task); i++) {
            parcels->shapes[i] = by_rows ? (RowShape *)at : NULL;
            at += by_rows ? sizeof(RowShape) : 0;
            parcels->values[i] = at;
            int64_t bytes =
                by_rows ? row_bytes(&program->outputs[i], parcels->shapes[i]) : dense_bytes(parcels, i, rows);
            at += ROUND_UP(bytes, PART_ALIGNMENT);
        }
        if (!sink(context, &batch, error))
            return false;
    }
    return true;
}

// All parcels are sent at one size. With run-time sizes, the most that they could take may be far too much.
static bool agree_on_bytes(const Parcels *parcels, int64_t own, int64_t *bytes, Error *error) {
    const Session *session = parcels->session;
    if (!session->program->sizes.declared_count) {
        *bytes = parcels->most_bytes;
        return true;
    }
    if (!group_exchange(session->options.device.group, &own, parcels->sizes, sizeof own, error))
        return false;
    *bytes = 0;
    for (int rank = 0; rank < session->ranks; rank++)
        *bytes = MAX(*bytes, parcels->sizes[rank]);
    return true;
}

bool parcels_exchange(Parcels *parcels, const BatchResult *mine, BatchSink *sink, void *context, Error *error) {
    Group *group = parcels->session->options.device.group;
    int64_t bytes;
    if (!agree_on_bytes(parcels, write_parcel(parcels, mine), &bytes, error) ||
        !group_exchange(group, parcels->own, parcels->all, bytes, error))
        return false;
    for (int rank = 0; rank < group->size; rank++)
        if (!read_parcel(parcels, parcels->all + rank * bytes, sink, context, error))
            return false;
    return true;
}
