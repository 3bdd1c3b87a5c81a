// window(...): for each row, what an encoder makes of the rows before it in its series, the oldest first.
//
// Sorted by series and time, the rows of each window follow one another. A second sort brings the windows' places back
// into the order of the data. So the rows may come in any order, and memory depends on neither their number nor that of
// the series.
#include "common/macros.h"
#include "runtime/data/readers/encoded.h"
#include "runtime/data/storage/sorter.h"
#include "runtime/data/values/instant_text.h"

#include <stdlib.h>
#include <xxhash.h>

// The keys of the first sort, which the row's values follow, and of the second.
enum { SERIES, SECONDS, NANOSECONDS, ROW };
enum { OWN_ROW, PLACE, EARLIER_ROWS };

static bool start_window(Dataset *dataset, Target *target, Error *error) {
    return encoded_start(dataset, target, sizeof(SortKey), error);
}

static bool open_window(Binding *binding, Error *error) {
    return encoded_open(binding, error) && (binding->state = allocate(1, sizeof(Key), error));
}

static void close_window(Binding *binding) {
    if (binding->state)
        key_free(binding->state);
    free(binding->state);
}

static bool read_series(Binding *binding, const Cell *cells, SortKey *order, Error *error) {
    const DlcReader *reader = binding->target->reader;
    Key *key = binding->state;
    for (int64_t i = 0; i < reader->window.series_columns; i++) {
        binding->item = reader->encoding.columns + i;
        if (!cell_key(binding_cell(binding, cells, binding->item), false, key, error))
            return false;
        if (key->text.length == 0)
            return FAIL(error, "the value is missing, so the row is in no series");
        order->keys[SERIES] = (int64_t)XXH64(key->text.text, key->text.length, (uint64_t)order->keys[SERIES]);
    }
    return true;
}

static bool read_time(Binding *binding, const Cell *cells, SortKey *order, Error *error) {
    const DlcWindow *window = &binding->target->reader->window;
    binding->item = binding->selection.count - 1;
    Instant time;
    bool has_date;
    if (!cell_instant(binding_cell(binding, cells, binding->item), (TimeStyle){window->time_format, 1}, &time,
                      &has_date, error)) {
        error_append(error, "; the time of a window is a number, a date, or text of the `format` that it is given");
        return false;
    }
    order->keys[SECONDS] = time.seconds;
    order->keys[NANOSECONDS] = time.nanoseconds;
    return true;
}

static bool read_row(Binding *binding, const Cell *cells, Error *error) {
    SortKey order = {0};
    if (!encoded_take_cells(binding, cells, error) || !read_series(binding, cells, &order, error) ||
        (binding->target->reader->window.has_time && !read_time(binding, cells, &order, error)))
        return false;
    memcpy((char *)binding_next_row(binding) + binding->target->column.row_bytes - sizeof order, &order, sizeof order);
    return binding_add_rows(binding, 1, error);
}

typedef struct {
    const DlcWindow *settings;
    int64_t length, step_bytes;
    Sorter *by_time, *by_row;
    SortKey *record;
    Store *steps; // the rows' values, by series and time
    SortKey latest;
    int64_t place, earlier_rows;
    char *window, *padding; // a whole window, and a step
    Column *finished;
    int64_t series, ties, short_windows;
} Windows;

static bool add_by_time(void *context, int64_t row, const void *values, const void *order, Error *error) {
    Windows *windows = context;
    memcpy(windows->record, order, sizeof(SortKey));
    windows->record->keys[ROW] = row;
    if (windows->settings->is_mask)
        *(bool *)(windows->record + 1) = true;
    else
        memcpy(windows->record + 1, values, windows->step_bytes);
    return sorter_add(windows->by_time, windows->record, error);
}

static bool add_step(void *context, const SortKey *record, Error *error) {
    Windows *windows = context;
    bool goes_on = windows->place > 0 && record->keys[SERIES] == windows->latest.keys[SERIES];
    windows->series += !goes_on;
    windows->ties += goes_on && record->keys[SECONDS] == windows->latest.keys[SECONDS] &&
                     record->keys[NANOSECONDS] == windows->latest.keys[NANOSECONDS];
    windows->earlier_rows = goes_on ? windows->earlier_rows + 1 : 0;
    windows->latest = *record;
    SortKey place = {
        {[OWN_ROW] = record->keys[ROW], [PLACE] = windows->place++, [EARLIER_ROWS] = windows->earlier_rows}};
    return store_append(windows->steps, record + 1, windows->step_bytes, error) &&
           sorter_add(windows->by_row, &place, error);
}

static bool add_window(void *context, const SortKey *place, Error *error) {
    Windows *windows = context;
    int64_t lag = windows->settings->lag, bytes = windows->step_bytes;
    int64_t filled = MIN(MAX(place->keys[EARLIER_ROWS] + 1 - lag, 0), windows->length);
    int64_t first = place->keys[PLACE] + 1 - lag - filled, padded = windows->length - filled;
    windows->short_windows += padded > 0;
    for (int64_t i = 0; i < padded; i++)
        memcpy(windows->window + i * bytes, windows->padding, bytes);
    return (filled == 0 ||
            store_read(windows->steps, first * bytes, windows->window + padded * bytes, filled * bytes, error)) &&
           column_append(windows->finished, windows->window, 1, error);
}

static void tell_of_windows(const Windows *windows, const Dataset *dataset, const Target *target) {
    FILE *notes = windows->settings->is_mask ? NULL : dataset->request.notes;
    note(notes, "note: %s: of %jd rows in %jd series, %jd have too few before them, so their windows are padded",
         target->name, dataset->rows, windows->series, windows->short_windows);
    if (windows->settings->has_time && windows->ties > 0)
        note(notes, "warning: %s: %jd rows have the time of an earlier row of their series, which counts as their past",
             target->name, windows->ties);
}

static bool make_windows(Dataset *dataset, Target *target, Column *finished, Error *error) {
    const FileOptions *files = &dataset->request.options->files;
    Windows windows = {&target->reader->window, target->tensor->dims[0], .finished = finished};
    windows.step_bytes = finished->row_bytes / windows.length;
    int64_t record_bytes = ROUND_UP((int64_t)sizeof(SortKey) + windows.step_bytes, 8);
    bool ok = (windows.by_time = sorter_open(record_bytes, files, error)) &&
              (windows.by_row = sorter_open(sizeof(SortKey), files, error)) &&
              (windows.record = allocate(1, record_bytes, error)) && (windows.steps = store_new(files, error)) &&
              (windows.window = allocate(1, finished->row_bytes, error)) &&
              (windows.padding = allocate(1, windows.step_bytes, error)) &&
              encoded_visit_rows(dataset, target, add_by_time, &windows, error) &&
              (!target->state || encoding_encode_row(target->state, NULL, windows.padding, error)) &&
              sorter_finish(windows.by_time, add_step, &windows, error) &&
              sorter_finish(windows.by_row, add_window, &windows, error);
    if (ok)
        tell_of_windows(&windows, dataset, target);
    sorter_close(windows.by_time);
    sorter_close(windows.by_row);
    store_release(windows.steps);
    free(windows.record);
    free(windows.window);
    free(windows.padding);
    return ok;
}

static ReaderMemory window_memory(const DlcReader *reader) {
    ReaderMemory memory = encoded_memory(reader);
    memory.converting += 2 * SORTER_PLANNED_BYTES;
    return memory;
}

const Reader dlc_window_reader = {"values",
                                  .takes_missing = true,
                                  .start = start_window,
                                  .open = open_window,
                                  .read = read_row,
                                  .close = close_window,
                                  .convert = make_windows,
                                  .release = encoded_release,
                                  .memory = window_memory};
