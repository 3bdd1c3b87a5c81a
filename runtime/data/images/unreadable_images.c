#include "runtime/data/images/unreadable_images.h"

#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "runtime/data/images/image_threads.h"

#include <stdlib.h>

enum { MOST_LIST_BYTES = ERROR_CAPACITY - 1024, ROWS_FOR_EACH_THREAD = 8 };

bool unreadable_add(Dataset *dataset, int64_t row, Error *error) {
    UnreadableImages *images = &dataset->unreadable;
    if (error->cause == ERROR_OUT_OF_MEMORY || !RESERVE(images->rows, images->capacity, images->count + 1, error))
        return false;
    images->rows[images->count++] = row;
    if (dataset->request.options->skips_unreadable) {
        note(dataset->request.notes, "warning: skipped %s", error->message);
    } else if (images->listed == 0 || strlen(images->list.message) + strlen(error->message) < MOST_LIST_BYTES) {
        error_append(&images->list, "\n  %s", error->message);
        images->listed++;
    }
    return true;
}

bool unreadable_check(const Dataset *dataset, Error *error) {
    const UnreadableImages *images = &dataset->unreadable;
    if (images->count == 0 || dataset->request.options->skips_unreadable)
        return true;
    error_format(error, "%jd image%s cannot be read; --unreadable-images skip leaves out the row of each:%s",
                 images->count, images->count == 1 ? "" : "s", images->list.message);
    if (images->listed < images->count)
        error_append(error, "\n  and %jd more, which that flag names too", images->count - images->listed);
    return false;
}

static bool decode_all(Dataset *dataset, const Target *target, Error *error) {
    int thread_count = MAX(dataset->request.threads, 1);
    int64_t most = (int64_t)thread_count * ROWS_FOR_EACH_THREAD;
    int64_t *rows = allocate(most, sizeof *rows, error);
    uint8_t *pixels = allocate(most, target->column.row_bytes, error);
    ImageThreads *threads = image_threads_open(&dataset->request, thread_count, thread_count, error);
    bool ok = rows && pixels && threads;
    for (int64_t next = 0; ok && next < dataset->rows;) {
        int64_t count = MIN(most, dataset->rows - next);
        for (int64_t i = 0; i < count; i++)
            rows[i] = next + i;
        int64_t decoded = image_threads_try(threads, target, rows, count, pixels, error);
        next += decoded;
        if (decoded < count)
            ok = unreadable_add(dataset, next++, error);
    }
    image_threads_close(threads);
    free(pixels);
    free(rows);
    return ok;
}

static int compare_rows(const void *a, const void *b) {
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

// A row may have several images.
static void keep_each_row_once(UnreadableImages *images) {
    qsort(images->rows, images->count, sizeof *images->rows, compare_rows);
    int64_t kept = 1;
    for (int64_t i = 1; i < images->count; i++)
        if (images->rows[i] != images->rows[kept - 1])
            images->rows[kept++] = images->rows[i];
    images->count = kept;
}

static bool remove_rows(Dataset *dataset, const int64_t *rows, int64_t count, Error *error) {
    for (Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (!(target->tensor ? column_remove_rows(&target->column, rows, count, error)
                             : id_column_remove_rows(&target->ids, rows, count, dataset->request.options, error)))
            return false;
    dataset->rows -= count;
    return true;
}

bool unreadable_skip(Dataset *dataset, Error *error) {
    UnreadableImages *images = &dataset->unreadable;
    if (!dataset->request.options->skips_unreadable)
        return true;
    for (const Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->images.places && !decode_all(dataset, target, error))
            return false;
    if (images->count == 0)
        return true;
    keep_each_row_once(images);
    if (images->count == dataset->rows)
        return FAIL(error, "every row has an image that cannot be read");
    note(dataset->request.notes, "warning: %jd of %jd rows are skipped, since their images cannot be read",
         images->count, dataset->rows);
    return remove_rows(dataset, images->rows, images->count, error);
}

int64_t dataset_row_in_sources(const Dataset *dataset, int64_t row) {
    const UnreadableImages *images = &dataset->unreadable;
    for (int64_t i = 0; i < images->count && images->rows[i] <= row; i++)
        row++;
    return row;
}
