#include "runtime/data/held_columns.h"

#include "common/macros.h"
#include "runtime/data/storage/ragged_column.h"

#include <stdlib.h>

// Loading starts once the waits have lasted as long as it will. So no run spends more than twice what it had to.
static const double LOADED_BYTES_A_SECOND = 1e9;
static const double LEAST_WAIT_SECONDS = 0.1, LEAST_WAIT_SHARE = 0.2;

bool held_columns_open(HeldColumns *held, const Dataset *dataset, int64_t spare_bytes, Error *error) {
    int64_t inputs = dataset->request.input_count;
    *held = (HeldColumns){.spare_bytes = spare_bytes};
    if (!(held->columns = allocate(inputs + 1, sizeof(Column), error)) ||
        !(held->is_held = allocate(inputs + 1, sizeof(bool), error)))
        return false;
    for (; held->count <= inputs; held->count++)
        held->columns[held->count] = held->count < inputs ? dataset->targets[held->count].column : dataset->own_rows;
    return true;
}

void held_columns_close(HeldColumns *held) {
    for (int64_t i = 0; i < held->count; i++) {
        Column *column = &held->columns[i];
        if (!held->is_held[i])
            continue;
        if (column->places)
            free(column->places->resident);
        free(column->places);
        free(column->resident);
    }
    free(held->columns);
    free(held->is_held);
}

// Or -1. Each saves as many system calls.
static int64_t smallest_on_disk(const HeldColumns *held, const Dataset *dataset) {
    int64_t smallest = -1;
    for (int64_t i = 0; i < held->count; i++) {
        const Column *column = &held->columns[i];
        bool is_read = i == held->count - 1 || (dataset->request.used[i] && !dataset->targets[i].images.places);
        if (is_read && column->rows && !column->resident &&
            (smallest < 0 || column_resident_bytes(column) < column_resident_bytes(&held->columns[smallest])))
            smallest = i;
    }
    return smallest;
}

static bool take(HeldColumns *held, int64_t number, Error *error) {
    Column *column = &held->columns[number];
    if (column->places) {
        Column *own = allocate(1, sizeof *own, error);
        if (!own)
            return false;
        *own = *column->places;
        column->places = own;
    }
    held->is_held[number] = true;
    return (column->ragged ? ragged_column_make_resident : column_make_resident)(column, error);
}

bool held_columns_take_if_due(HeldColumns *held, const Dataset *dataset, Error *error) {
    double waited = held->waited_seconds;
    if (!held->spare_bytes || waited < LEAST_WAIT_SECONDS || waited < LEAST_WAIT_SHARE * (waited + held->other_seconds))
        return true;
    int64_t number = smallest_on_disk(held, dataset);
    double bytes = number < 0 ? 0 : column_resident_bytes(&held->columns[number]);
    if (number < 0 || bytes > (double)held->spare_bytes) {
        held->spare_bytes = 0;
        return true;
    }
    if (waited < bytes / LOADED_BYTES_A_SECOND)
        return true;
    held->spare_bytes -= (int64_t)bytes;
    note(dataset->request.notes,
         "note: keeping %s in memory (%s), since steps wait for data; --data-memory sets a limit",
         number < held->count - 1 ? dataset->targets[number].name : "the list of rows",
         describe_bytes((int64_t)bytes).text);
    return take(held, number, error);
}
