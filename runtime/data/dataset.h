// A data set: the rows of the user's files, as the inputs of a program.
//
// Opening reads and checks every value, so a bad row stops a command before its first step. Plain arrays then stay in
// their files, and everything else is converted once into a nameless file in the cache folder. Resident memory
// therefore need not depend on the number of rows. Of an image only the header is checked; it is decoded for each
// batch.
//
// Each folder includes only those below it here:
//   writers/      predictions, as files
//   formats/      from a file to columns of cells: see loading/format.h
//   readers/      from columns of cells to an input's rows: see loading/reader.h
//   images/       rows that are images, or their objects: image_support.h has a map
//   loading/      what happens between formats and readers: which columns make an input, and its text labels
//   encoders/     the readers that make values from single cells, and may learn from the training rows
//   labels/       what the data means by a number, which goes with the weights
//   storage/      the rows, wherever they lie
//   compression/, values/, options/
#pragma once

#include "runtime/data/loading/request.h"
#include "runtime/data/values/row_shape.h"

// Gives NULL on failure; a set without rows is one. What the request points to must outlive the set.
Dataset *dataset_open(const DatasetRequest *request, Error *error);
void dataset_close(Dataset *dataset);

// The rows that --val N% took out of a training set, for this request's inputs. Close it first. NULL on failure.
Dataset *dataset_open_held_out(const Dataset *training, const DatasetRequest *request, Error *error);

int64_t dataset_rows(const Dataset *dataset);

// Whether any of an input's rows was made from messages, through a chat template.
bool dataset_has_conversations(const Dataset *dataset, int64_t input);

// For a used input that has run-time sizes.
bool dataset_row_shape(const Dataset *dataset, int64_t input, int64_t row, RowShape *shape, Error *error);

// Adds to `counts` how often a used input has each of the values 0 to classes - 1.
bool dataset_count_classes(const Dataset *dataset, int64_t input, int64_t classes, int64_t *counts, Error *error);

// Appends where a row, counted from 0, came from: "row 77 (line 78) of train.csv".
void dataset_append_origin(const Dataset *dataset, int64_t row, Error *message);

// The most memory that an open set and its feed take, whatever the files hold. The request needs no sources.
int64_t dataset_planned_bytes(const DatasetRequest *request, int64_t batch_size);

// ---- Batches. ----

// The place of a batch in a pass over the data. Together with the order, it fixes the batch's rows.
typedef struct {
    int64_t epoch;
    int64_t row; // rows of this epoch already used
} FeedPosition;

typedef struct {
    int64_t batch_size;
    bool shuffle; // each epoch in an order that depends only on the seed, the epoch and the number of rows
    uint64_t seed;
    int64_t shard, shard_count; // read only this contiguous share of each batch; a count of 0 or 1 means all
    bool has_spare_core;        // computing leaves a core idle, so reading ahead is free
    bool computes_elsewhere;    // on a GPU, so that the host's threads are free during a step
    int64_t spare_bytes;        // in which rows may be kept, if the caller proves to wait for them
    bool is_one_pass;           // no next epoch is worth reading ahead
} FeedOrder;

typedef struct {
    FeedPosition position;
    FeedPosition next;   // after an epoch's last batch, which may be short: row 0 of the next epoch
    int64_t whole_rows;  // of the batch, in all shards
    int64_t first, rows; // this shard's part of those. With no rows, `inputs` has the batch's first row.
    // For each of the program's inputs: its rows, aligned to DLC_ALIGNMENT and followed by as many spare bytes.
    // NULL if unused. They stay valid until the next call on the feed.
    RaggedRows inputs;
    double wait_seconds; // how long the call took
} Batch;

// The row of the set that is read at a position.
int64_t feed_row_at(const Dataset *dataset, const FeedOrder *order, FeedPosition position);

typedef struct Feed Feed;

int64_t feed_planned_bytes(const DatasetRequest *request, int64_t batch_size);

// A set may have several feeds, each used by one thread. Close them before the set.
Feed *feed_open(const Dataset *dataset, const FeedOrder *order, Error *error);
void feed_close(Feed *feed);

// Gives the batch at any position whose row is less than dataset_rows. Where reading takes long enough to matter,
// a thread then prepares the next batch, and otherwise sleeps.
bool feed_read(Feed *feed, FeedPosition position, Batch *batch, Error *error);

// The same, for a caller that will not read the batch straight after this one, but that at `next_row`, if there is one.
bool feed_read_before(Feed *feed, FeedPosition position, int64_t next_row, Batch *batch, Error *error);
