// Counts the classes of one input.
#include "common/macros.h"
#include "runtime/data/dataset.h"
#include "runtime/data/loading/loading.h"

#include <stdlib.h>

enum { BATCH_BYTES = 64 << 10 };

static void count_batch(const Batch *batch, const DlcTensor *tensor, int64_t input, int64_t classes, int64_t *counts) {
    for (int64_t i = 0; i < batch->rows; i++) {
        RowView row = ragged_row(&batch->inputs, tensor, input, i);
        for (int64_t element = 0, elements = row_elements(tensor, &row.shape); element < elements; element++) {
            double class = dlc_load(tensor->type, row.values, element);
            if (class >= 0 && class < (double)classes && class == floor(class))
                counts[(int64_t)class]++;
        }
    }
}

// The rows come through a feed, since they may be masks that have to be decoded. It sees a set with no other input.
bool dataset_count_classes(const Dataset *dataset, int64_t input, int64_t classes, int64_t *counts, Error *error) {
    const DlcTensor *tensor = &dataset->request.inputs[input];
    bool *used = allocate(dataset->request.input_count, sizeof *used, error);
    if (!used)
        return false;
    used[input] = true;
    Dataset alone = *dataset;
    alone.request.used = used;
    alone.request.notes = NULL;
    FeedOrder order = {.batch_size = CEIL_DIV(BATCH_BYTES, dlc_tensor_bytes(tensor) + 8), .is_one_pass = true};
    Feed *feed = feed_open(&alone, &order, error);
    bool ok = feed != NULL;
    for (Batch batch = {0}; ok && batch.next.epoch == 0;)
        if ((ok = feed_read(feed, batch.next, &batch, error)))
            count_batch(&batch, tensor, input, classes, counts);
    feed_close(feed);
    free(used);
    return ok;
}
