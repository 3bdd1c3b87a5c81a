#include "runtime/job/sweep.h"

#include "common/macros.h"
#include "runtime/job/faulty_row.h"
#include "runtime/job/padding_claim.h"
#include "runtime/job/parcels.h"
#include "runtime/job/token_counts.h"
#include "runtime/session/pieces.h"
#include "runtime/terminal/meter.h"
#include "runtime/terminal/signals.h"

typedef struct {
    const Job *job;
    const Rows *set;
    // Run-time sizes are those of a whole batch, however it is split, so then no run reaches over a batch's end. Where
    // several are read at once, to be regrouped, they count as one.
    int64_t batch_size, runs_in_batch;
    int64_t measured_batch; // the first row of that which has `sizes`, or -1
    SizeValues sizes;
} Sweep;

// The first row of a run. They are numbered through all ranks.
static int64_t run_start(const Sweep *sweep, int64_t run) {
    int64_t batch = run / sweep->runs_in_batch, part = run % sweep->runs_in_batch;
    return MIN(batch * sweep->batch_size + part * sweep->set->run_rows, sweep->set->count);
}

static bool find_sizes(Sweep *sweep, int64_t row, Error *error) {
    int64_t first = row - row % sweep->batch_size;
    if (set_has_one_size(sweep->job, sweep->set) || first == sweep->measured_batch)
        return true;
    sweep->measured_batch = first;
    BatchPlace batch = {sweep->set, .position.row = first, .rows = MIN(sweep->batch_size, sweep->set->count - first)};
    return measure_batch(sweep->job, &batch, &sweep->sizes, error);
}

static bool take_run(Sweep *sweep, int64_t run, BatchResult *result, Error *error) {
    const Job *job = sweep->job;
    int64_t first = run_start(sweep, run), rows = run_start(sweep, run + 1) - first;
    *result = (BatchResult){.rows = rows};
    if (rows == 0) // others may still need this rank's pieces, so it takes the first run in vain
        return !runs_in_lockstep(job->session, job->inference) || take_run(sweep, 0, &(BatchResult){0}, error);
    Batch batch;
    int64_t next = run_start(sweep, run + group_size(job->group));
    if (!feed_read_before(sweep->set->feed, (FeedPosition){.row = first}, next, &batch, error) ||
        !find_sizes(sweep, first, error))
        return false;
    RowChoice choice = {&batch.inputs, NULL, rows, sweep->sizes, first};
    if (runner_infer(sweep->set->runner, &choice, &result->results, error))
        return true;
    job->session->sizes = sweep->sizes;
    if (!blame_row(job, (BatchPlace){sweep->set, .position.row = first, .rows = rows}, error))
        error_append(error, ", in the batch of rows %jd to %jd", first + 1, first + rows);
    return false;
}

bool sweep_rows(const Job *job, const Rows *rows, BatchSink *sink, void *context, bool *is_complete, Error *error) {
    Session *session = job->session;
    Sweep sweep = {job, rows, .measured_batch = -1, .sizes = rows->longest};
    bool keeps_batches = job->program->sizes.declared_count && rows->run_rows == session->rows;
    sweep.batch_size = keeps_batches ? session->workload.batch_size : rows->run_rows;
    sweep.runs_in_batch = CEIL_DIV(sweep.batch_size, rows->run_rows);
    if (!test_padding_claim(job, rows, error))
        return false;
    session->sizes = sweep.sizes; // a rank may receive partials before it has had a run
    Parcels *parcels = job->group ? parcels_open(session, job->inference, rows->run_rows, error) : NULL;
    Meter meter = meter_start(job->messages, "row", 0, rows->count);
    int64_t done = 0;
    bool ok = parcels || !job->group;
    for (int64_t run = 0; ok && done < rows->count; run += group_size(job->group)) {
        bool stops = stop_requested();
        if (!(ok = group_any(job->group, &stops, error)) || stops)
            break;
        BatchResult mine;
        ok = take_run(&sweep, run + group_rank(job->group), &mine, error) &&
             (parcels ? parcels_exchange(parcels, &mine, sink, context, error) : sink(context, &mine, error));
        int64_t count = run_start(&sweep, run + group_size(job->group)) - done;
        BatchPlace place = {rows, .position = {.row = done}, .rows = count};
        done += count;
        if (meter_advance(&meter, count, count_tokens(job->program, &place)))
            meter_show(&meter, done, "");
    }
    meter_hide(&meter);
    parcels_close(parcels);
    *is_complete = done == rows->count;
    return ok;
}

static bool add_batch(void *tally, const BatchResult *batch, UNUSED Error *error) {
    tally_add(tally, (const void *const *)batch->results.values, batch->rows);
    return true;
}

bool score_rows(const Job *job, Tally *tally, const Rows *rows, Scores *scores, Error *error) {
    bool is_complete;
    *scores = (Scores){0};
    tally_restart(tally);
    return sweep_rows(job, rows, add_batch, tally, &is_complete, error) &&
           (!is_complete || tally_finish(tally, scores, error));
}
