// Shards and strides, which a whole pass over the data does not show.
#include "runtime/data/dataset.h"
#include "tests/unit/check.h"

enum { ROWS = 17 };

static int32_t first_value(const Dataset *dataset, FeedOrder order, int64_t row, int64_t expected_rows) {
    Error error;
    Batch batch;
    Feed *feed = feed_open(dataset, &order, &error);
    CHECK(feed && feed_read(feed, (FeedPosition){0, row}, &batch, &error));
    CHECK_INT(batch.rows, expected_rows);
    int32_t value = *(int32_t *)batch.inputs.values[0];
    feed_close(feed);
    return value;
}

static void test_an_empty_shard_has_the_first_row(const Dataset *dataset) {
    for (int shuffle = 0; shuffle < 2; shuffle++) {
        FeedOrder whole = {.batch_size = 15, .shuffle = shuffle}, last = whole;
        last.shard_count = 3;
        last.shard = 2;
        CHECK_INT(first_value(dataset, last, 15, 0), first_value(dataset, whole, 15, 2));
    }
}

static void test_any_position_follows_any_other(const Dataset *dataset) {
    Error error;
    Batch batch;
    Feed *feed = feed_open(dataset, &(FeedOrder){.batch_size = 2, .has_spare_core = true}, &error);
    const int64_t rows[] = {2, 8, 14, 16, 0, 6, 1};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        CHECK(feed && feed_read_before(feed, (FeedPosition){0, rows[i]}, rows[i] + 6, &batch, &error));
        CHECK_INT(*(int32_t *)batch.inputs.values[0], rows[i]);
    }
    CHECK(!feed_read(feed, (FeedPosition){0, ROWS}, &batch, &error));
    feed_close(feed);
}

int main(void) {
    FILE *file = fopen("rows.txt", "we");
    CHECK(file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%d\n", row);
    fclose(file);
    DatasetRequest request = {.sources = (const char *[]){"x=rows.txt"},
                              .source_count = 1,
                              .inputs = &(DlcTensor){.name = "x", .type = DLC_I32},
                              .input_count = 1,
                              .used = &(bool){true},
                              .options = &(DataOptions){0},
                              .labels = label_maps_new()};
    Error error;
    Dataset *dataset = dataset_open(&request, &error);
    CHECK_THAT(dataset, "%s", error.message);
    test_an_empty_shard_has_the_first_row(dataset);
    test_any_position_follows_any_other(dataset);
    dataset_close(dataset);
    label_maps_free(request.labels);
    return 0;
}
