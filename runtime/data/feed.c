// Batches, in two sets of buffers: the caller's, and the one that a helper thread may be filling.
//
// With every core computing, waking the helper takes a core from the step and costs two switches besides. So quick
// fills are done on the caller's thread, and the helper is not even started until they prove slow.
#include "common/abi/exchange.h"
#include "common/base/clock.h"
#include "common/macros.h"
#include "runtime/data/dataset.h"
#include "runtime/data/held_columns.h"
#include "runtime/data/images/image_threads.h"
#include "runtime/data/loading/loading.h"
#include "runtime/data/shuffle.h"
#include "runtime/data/storage/ragged_column.h"
#include "runtime/thread.h"

#include <pthread.h>
#include <stdlib.h>

static const double SLOW_FILL_SECONDS = 250e-6, WAKING_SECONDS = 30e-6;
static const double DISK_SECONDS_PER_ROW = 30e-6; // longer than a cached row takes

typedef struct {
    Batch batch;
    void **inputs;
    RowShape **shapes;
    int64_t *rows;
    bool ok;
    Error error;
} Slot;

typedef enum { HELPER_IDLE, HELPER_FILLING, HELPER_DONE, HELPER_STOPPING } HelperState;

struct Feed {
    const Dataset *dataset;
    FeedOrder order;
    HeldColumns held;
    double last_read_end; // by the clock, or 0
    Slot slots[2];
    Slot *current, *spare;
    ImageThreads *image_threads; // NULL without images
    double fill_seconds;         // a moving average

    bool has_helper;
    pthread_t helper;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    HelperState state; // while it is HELPER_FILLING, `spare` and `fill_seconds` are the helper's
};

static int64_t staging_bytes(int64_t row_bytes, int64_t rows) {
    return ROUND_UP(row_bytes * rows, DLC_ALIGNMENT) + DLC_ALIGNMENT;
}

static int count_image_threads(const DatasetRequest *request, int64_t rows) {
    for (int64_t i = 0; i < request->input_count; i++)
        if (request->used[i] && input_is_image(request, i))
            return (int)MIN(MAX(request->threads, 1), rows);
    return 0;
}

int64_t feed_planned_bytes(const DatasetRequest *request, int64_t batch_size) {
    double row_bytes = sizeof(int64_t), fixed_bytes = 0;
    for (int64_t i = 0; i < request->input_count; i++)
        if (request->used[i]) {
            row_bytes += (double)dlc_tensor_bytes(&request->inputs[i]);
            row_bytes += tensor_is_ragged(&request->inputs[i]) ? sizeof(RowShape) : 0;
            fixed_bytes += 2 * DLC_ALIGNMENT;
        }
    return (int64_t)MIN(2 * (row_bytes * (double)batch_size + fixed_bytes) + sizeof(Feed), 0x1p60) +
           (int64_t)count_image_threads(request, batch_size) * IMAGE_THREAD_PLANNED_BYTES;
}

static void place_batch(const Feed *feed, FeedPosition position, Slot *slot) {
    int64_t left = feed->dataset->rows - position.row, whole = MIN(feed->order.batch_size, left);
    int64_t shards = MAX(feed->order.shard_count, 1), shard = feed->order.shard;
    slot->batch = (Batch){
        .position = position,
        .next =
            whole < left ? (FeedPosition){position.epoch, position.row + whole} : (FeedPosition){position.epoch + 1, 0},
        .whole_rows = whole,
        .first = dlc_shard_start(whole, shard, shards),
        .rows = dlc_shard_start(whole, shard + 1, shards) - dlc_shard_start(whole, shard, shards),
        .inputs = {slot->inputs, slot->shapes, NULL},
    };
}

int64_t feed_row_at(const Dataset *dataset, const FeedOrder *order, FeedPosition position) {
    Shuffle shuffle = shuffle_new(dataset->rows, order->seed, position.epoch);
    return order->shuffle ? shuffle_row(&shuffle, position.row) : position.row;
}

static bool read_input(const Feed *feed, Slot *slot, int64_t input, int64_t count) {
    const Column *column = &feed->held.columns[input];
    char *values = slot->inputs[input];
    if (!column->ragged)
        return feed->order.shuffle || feed->dataset->own_rows.rows
                   ? column_gather(column, slot->rows, count, values, &slot->error)
                   : column_read(column, slot->rows[0], count, values, &slot->error);
    for (int64_t i = 0; i < count; i++)
        if (!ragged_column_read(column, slot->rows[i], values + i * column->row_bytes, &slot->shapes[input][i],
                                &slot->error))
            return false;
    return true;
}

static bool read_rows(const Feed *feed, Slot *slot) {
    const Dataset *dataset = feed->dataset;
    int64_t first = slot->batch.position.row + (slot->batch.rows ? slot->batch.first : 0),
            count = MAX(slot->batch.rows, 1);
    if (feed->order.shuffle) {
        Shuffle shuffle = shuffle_new(dataset->rows, feed->order.seed, slot->batch.position.epoch);
        shuffle_rows(&shuffle, first, count, slot->rows);
    }
    for (int64_t i = 0; !feed->order.shuffle && i < count; i++)
        slot->rows[i] = first + i;
    const Column *own_rows = &feed->held.columns[dataset->request.input_count];
    for (int64_t i = 0; own_rows->rows && i < count; i++)
        if (!column_read(own_rows, slot->rows[i], 1, &slot->rows[i], &slot->error))
            return false;
    bool from_disk =
        feed->order.shuffle && !feed->image_threads && feed->fill_seconds > DISK_SECONDS_PER_ROW * (double)count;
    for (int64_t i = 0; from_disk && i < dataset->request.input_count; i++)
        if (slot->inputs[i] && !slot->shapes[i])
            column_will_gather(&feed->held.columns[i], slot->rows, count);
    for (int64_t i = 0; i < dataset->request.input_count; i++) {
        if (slot->inputs[i] && !read_input(feed, slot, i, count))
            return false;
        if (slot->inputs[i] && dataset->targets[i].images.places &&
            !image_threads_run(feed->image_threads, &dataset->targets[i], slot->rows, count, slot->inputs[i],
                               &slot->error))
            return false;
    }
    return true;
}

// One slow fill, such as the first touch of the buffers, counts for no more than a few ordinary ones.
static void fill_slot(Feed *feed, Slot *slot) {
    double start = clock_seconds();
    slot->ok = read_rows(feed, slot);
    double seconds = MIN(clock_seconds() - start, 2 * MAX(feed->fill_seconds, 2 * SLOW_FILL_SECONDS));
    feed->fill_seconds += (seconds - feed->fill_seconds) / 8;
}

static void set_state(Feed *feed, HelperState state) {
    pthread_mutex_lock(&feed->lock);
    feed->state = state;
    pthread_mutex_unlock(&feed->lock);
    pthread_cond_signal(&feed->changed);
}

static void *run_helper(void *argument) {
    Feed *feed = argument;
    for (;;) {
        pthread_mutex_lock(&feed->lock);
        while (feed->state == HELPER_IDLE || feed->state == HELPER_DONE)
            pthread_cond_wait(&feed->changed, &feed->lock);
        bool stopping = feed->state == HELPER_STOPPING;
        pthread_mutex_unlock(&feed->lock);
        if (stopping)
            return NULL;
        fill_slot(feed, feed->spare);
        set_state(feed, HELPER_DONE);
    }
}

static bool start_helper(Feed *feed) {
    feed->has_helper = start_background_thread(&feed->helper, NULL, run_helper, feed) == 0;
    return feed->has_helper;
}

// Waits until the helper is idle, and says whether it has filled the spare slot.
static bool collect_helper(Feed *feed) {
    pthread_mutex_lock(&feed->lock);
    while (feed->state == HELPER_FILLING)
        pthread_cond_wait(&feed->changed, &feed->lock);
    bool filled = feed->state == HELPER_DONE;
    feed->state = HELPER_IDLE;
    pthread_mutex_unlock(&feed->lock);
    return filled;
}

bool feed_read(Feed *feed, FeedPosition position, Batch *batch, Error *error) {
    int64_t next_row = position.row + MIN(feed->order.batch_size, feed->dataset->rows);
    return feed_read_before(feed, position, next_row, batch, error);
}

bool feed_read_before(Feed *feed, FeedPosition position, int64_t next_row, Batch *batch, Error *error) {
    if (position.row < 0 || position.row >= feed->dataset->rows)
        return FAIL(error, "row %jd is asked for, but the data has %jd rows", position.row + 1, feed->dataset->rows);
    double start = clock_seconds();
    Slot *spare = feed->spare;
    if (feed->image_threads)
        image_threads_hurry(feed->image_threads, true);
    if (collect_helper(feed) && spare->batch.position.epoch == position.epoch &&
        spare->batch.position.row == position.row) {
        feed->spare = feed->current;
        feed->current = spare;
    } else {
        place_batch(feed, position, feed->current);
        fill_slot(feed, feed->current);
    }
    if (feed->image_threads)
        image_threads_hurry(feed->image_threads, false);
    if (!feed->current->ok) {
        *error = feed->current->error;
        return false;
    }
    *batch = feed->current->batch;
    feed->held.waited_seconds += clock_seconds() - start;
    feed->held.other_seconds += feed->last_read_end ? start - feed->last_read_end : 0;
    if (!held_columns_take_if_due(&feed->held, feed->dataset, error))
        return false;
    double worthwhile = feed->order.has_spare_core ? WAKING_SECONDS : SLOW_FILL_SECONDS;
    FeedPosition next = next_row < feed->dataset->rows ? (FeedPosition){position.epoch, next_row}
                                                       : (FeedPosition){position.epoch + 1, 0};
    if (feed->fill_seconds > worthwhile && !(feed->order.is_one_pass && next.epoch > position.epoch) &&
        (feed->has_helper || start_helper(feed))) {
        place_batch(feed, next, feed->spare);
        set_state(feed, HELPER_FILLING);
    }
    feed->last_read_end = clock_seconds();
    batch->wait_seconds = feed->last_read_end - start;
    return true;
}

static int64_t most_rows(const Feed *feed) {
    return CEIL_DIV(MIN(feed->order.batch_size, feed->dataset->rows), MAX(feed->order.shard_count, 1));
}

// While the host's cores compute a step, only the helper decodes. The others join in when the step waits for them.
static bool open_image_threads(Feed *feed, Error *error) {
    const DatasetRequest *request = &feed->dataset->request;
    bool has_images = false;
    for (int64_t i = 0; i < request->input_count; i++)
        has_images |= request->used[i] && feed->dataset->targets[i].images.places;
    return !has_images ||
           (feed->image_threads = image_threads_open(request, count_image_threads(request, most_rows(feed)),
                                                     feed->order.computes_elsewhere ? request->threads - 1 : 1, error));
}

static bool allocate_slot(const Feed *feed, Slot *slot, Error *error) {
    const DatasetRequest *request = &feed->dataset->request;
    int64_t rows = most_rows(feed);
    if (!(slot->rows = allocate(rows, sizeof *slot->rows, error)) ||
        !(slot->inputs = allocate(request->input_count, sizeof *slot->inputs, error)) ||
        !(slot->shapes = allocate(request->input_count, sizeof(RowShape *), error)))
        return false;
    for (int64_t i = 0; i < request->input_count; i++) {
        int64_t bytes = staging_bytes(dlc_tensor_bytes(&request->inputs[i]), rows);
        if (request->used[i] && !(slot->inputs[i] = aligned_alloc(DLC_ALIGNMENT, bytes)))
            return FAIL_AS(error, ERROR_OUT_OF_MEMORY, "out of memory: a batch of %s needs %s", request->inputs[i].name,
                           describe_bytes(bytes).text);
        if (request->used[i] && tensor_is_ragged(&request->inputs[i]) &&
            !(slot->shapes[i] = allocate(rows, sizeof(RowShape), error)))
            return false;
    }
    return true;
}

Feed *feed_open(const Dataset *dataset, const FeedOrder *order, Error *error) {
    Feed *feed = allocate(1, sizeof *feed, error);
    if (!feed)
        return NULL;
    feed->dataset = dataset;
    feed->order = *order;
    feed->current = &feed->slots[0];
    feed->spare = &feed->slots[1];
    pthread_mutex_init(&feed->lock, NULL);
    pthread_cond_init(&feed->changed, NULL);
    if (held_columns_open(&feed->held, dataset, order->spare_bytes, error) &&
        allocate_slot(feed, feed->current, error) && allocate_slot(feed, feed->spare, error) &&
        open_image_threads(feed, error))
        return feed;
    feed_close(feed);
    return NULL;
}

void feed_close(Feed *feed) {
    if (!feed)
        return;
    if (feed->has_helper) {
        collect_helper(feed);
        set_state(feed, HELPER_STOPPING);
        pthread_join(feed->helper, NULL);
    }
    image_threads_close(feed->image_threads);
    held_columns_close(&feed->held);
    for (Slot *slot = feed->slots; slot < feed->slots + COUNT_OF(feed->slots); slot++) {
        for (int64_t i = 0; slot->shapes && i < feed->dataset->request.input_count; i++) {
            free(slot->inputs[i]);
            free(slot->shapes[i]);
        }
        free(slot->shapes);
        free(slot->inputs);
        free(slot->rows);
    }
    pthread_mutex_destroy(&feed->lock);
    pthread_cond_destroy(&feed->changed);
    free(feed);
}
