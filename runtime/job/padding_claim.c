#include "runtime/job/padding_claim.h"

#include <math.h>
#include <stdlib.h>

#include "common/macros.h"
#include "runtime/job/batch_sizes.h"
#include "runtime/job/sketch.h"
#include "runtime/scores/tally.h"
#include "runtime/session/pieces.h"
#include "runtime/session/step.h"

enum {
    TRIAL_ROWS = 4,
    MOST_ROWS_SOUGHT = 100 * 1000, // for one that is short enough to be padded
    LEAST_PADDING = 8,
    PIECE_BYTES = 1 << 16,
};

// Sums taken in another order differ by about 1e-6 of a tensor, and a forgotten mask by 1e-2 or more.
static const double VALUE_TOLERANCE = 2e-4, GRADIENT_TOLERANCE = 2e-3, TF32_TOLERANCE = 3e-2;

// What is zero but for rounding, as an attention key's bias has it, is measured against this share of all gradients.
static const double LEAST_SHARE = 1e-3;

// In bf16, a sum that differs in its last bit may round the other way, and all that follows then errs on its own.
static const double NARROW_VALUE_TOLERANCE = 3e-2, NARROW_GRADIENT_TOLERANCE = 1e-1, NARROW_LEAST_SHARE = 5e-2;

typedef enum { TIGHT, PADDED, RUN_COUNT } Run;

typedef struct {
    const Job *job;
    Session *session;
    const Rows *set;
    Task task;
    int64_t first_row, row_count;
    Feed *feed;
    Packer *packer;
    Runner *runner;
    Batch batch;
    int64_t numbers[TRIAL_ROWS]; // 0, 1, ...
    RowChoice tight[TRIAL_ROWS], padded;
    Groups groups[RUN_COUNT];
    // What each run gave, by output, by partial or by state.
    Sketch *sketches[RUN_COUNT];
    double *scores[RUN_COUNT]; // the loss, and then the metrics
} Trial;

// ---- The rows ----

static bool has_room(const DlcProgram *program, const SizeValues *sizes) {
    FOR_BITS (size, masked_sizes(program))
        if (sizes->of[size] && sizes->of[size] < program->sizes.declared[size].bound)
            return true;
    return false;
}

// -1 if every row is at the bounds, and so will never be padded.
static int64_t find_short_row(const Trial *trial) {
    BatchPlace all = {trial->set, .rows = MIN(trial->set->count, MOST_ROWS_SOUGHT)};
    for (int64_t row = 0; row < all.rows; row++) {
        SizeValues sizes = {0};
        Error ignored;
        if (sizes_include_place(trial->job->program, &all, row, &sizes, &ignored) &&
            has_room(trial->job->program, &sizes))
            return row;
    }
    return -1;
}

static bool is_valid(const Trial *trial, const SizeValues *sizes) {
    return !unmet_requirement(trial->session, trial->task, sizes);
}

// Each row runs alone, unless the program mixes rows. False if these rows cannot run at all.
static bool choose_groups(Trial *trial) {
    const DlcProgram *program = trial->job->program;
    const RaggedRows *inputs = &trial->batch.inputs;
    RowChoice together = {inputs, NULL, trial->row_count, sizes_of_rows(program, inputs, NULL, trial->row_count), 0};
    trial->padded = together;
    FOR_BITS (size, masked_sizes(program))
        trial->padded.sizes.of[size] =
            MIN(2 * together.sizes.of[size] + LEAST_PADDING, program->sizes.declared[size].bound);
    bool can_part = trial->task == TASK_TRAIN || runner_regroups(program, trial->task);
    for (int64_t row = 0; row < trial->row_count; row++) {
        trial->numbers[row] = row;
        RowChoice *alone = &trial->tight[row];
        *alone = (RowChoice){inputs, &trial->numbers[row], 1, together.sizes, 0};
        SizeValues own = sizes_of_rows(program, inputs, alone->rows, 1);
        FOR_BITS (size, masked_sizes(program))
            alone->sizes.of[size] = own.of[size];
        if (!can_part || !is_valid(trial, &alone->sizes))
            alone->sizes = together.sizes;
    }
    if (!can_part)
        trial->tight[0] = together;
    trial->groups[TIGHT] = (Groups){trial->tight, can_part ? trial->row_count : 1, 0};
    trial->groups[PADDED] = (Groups){&trial->padded, 1, 0};
    return is_valid(trial, &together.sizes) && is_valid(trial, &trial->padded.sizes);
}

// ---- The runs. Each gives false if it cannot be made. ----

// Not one of the rows that micro-batches keep, whose order is that of the groups.
static bool is_sum_over_rows(const Session *session, int64_t state) {
    const DlcProgram *program = session->program;
    for (int64_t i = 0; i < program->state_count; i++)
        if (program->states[i].role == DLC_STATE_ACCUMULATOR && program->states[i].owner == state)
            return false;
    return program->states[state].role == DLC_STATE_ACCUMULATOR && program->states[state].owner < 0 &&
           session_holds(session, state);
}

static bool sketch_state(Session *session, int64_t state, Sketch *sketch, Error *error) {
    const DlcTensor *tensor = &session->program->states[state].tensor;
    double piece[PIECE_BYTES / sizeof(double)];
    ByteRange held = held_bytes(session, state);
    for (int64_t done = 0, bytes = held.end - held.start; done < bytes; done += PIECE_BYTES) {
        int64_t taken = MIN(PIECE_BYTES, bytes - done);
        if (!session->device->methods->read_state(session->device, state, done, piece, taken, error))
            return false;
        sketch_add(sketch, tensor->type, piece, taken / dlc_type_bytes(tensor->type));
    }
    return true;
}

static bool sketch_gradients(Trial *trial, Run run, Error *error) {
    Session *session = trial->session;
    StepBatch batch = {trial->row_count, trial->padded.sizes, .packer = trial->packer, .groups = trial->groups[run]};
    if (!step_rehearse(session, batch, error))
        return false;
    for (int64_t i = 0; i < session->program->state_count; i++)
        if (is_sum_over_rows(session, i) && !tensor_is_ragged(&session->program->states[i].tensor) &&
            !sketch_state(session, i, &trial->sketches[run][i], error))
            return false;
    return true;
}

static void sketch_outputs(Trial *trial, Run run, const RaggedRows *outputs) {
    const DlcProgram *program = trial->job->program;
    for (int64_t i = 0; i < program->output_count; i++)
        for (int64_t row = 0; row < trial->row_count; row++) {
            const DlcTensor *tensor = &program->outputs[i];
            RowView view = ragged_row(outputs, tensor, i, row);
            sketch_add(&trial->sketches[run][i], tensor->type, view.values, row_elements(tensor, &view.shape));
        }
}

// Scores that cannot be had from so few rows stay NaN.
static void sketch_partials(Trial *trial, Run run, const RaggedRows *partials) {
    const DlcProgram *program = trial->job->program;
    for (int64_t i = 0; i < program->partial_count; i++) {
        const DlcPartial *partial = &program->partials[i];
        int64_t rows = partial->gathering == DLC_GATHER_COLUMN ? trial->row_count : 1;
        if (!tensor_is_ragged(&partial->tensor))
            sketch_add(&trial->sketches[run][i], partial->tensor.type, partials->values[i],
                       rows * dlc_tensor_elements(&partial->tensor));
    }
    Error ignored;
    Scores scores;
    Tally *tally = tally_open(trial->session, trial->row_count, &trial->groups[run].items[0].sizes, &ignored);
    if (tally)
        tally_add(tally, (const void *const *)partials->values, trial->row_count);
    bool is_scored = tally && tally_finish(tally, &scores, &ignored);
    trial->scores[run][0] = is_scored ? scores.loss : NAN;
    for (int64_t i = 0; i < program->metric_count; i++)
        trial->scores[run][i + 1] = is_scored ? scores.metrics[i] : NAN;
    tally_close(tally);
}

static bool make_run(Trial *trial, Run run) {
    Error ignored;
    RaggedRows results;
    if (trial->task == TASK_TRAIN)
        return sketch_gradients(trial, run, &ignored);
    if (!runner_infer_in(trial->runner, trial->groups[run], &results, &ignored))
        return false;
    if (trial->task == TASK_PREDICT)
        sketch_outputs(trial, run, &results);
    else
        sketch_partials(trial, run, &results);
    return true;
}

// ---- The verdict ----

static int64_t count_sketches(const DlcProgram *program, Task task) {
    if (task == TASK_TRAIN)
        return program->state_count;
    return task == TASK_PREDICT ? program->output_count : program->partial_count;
}

static bool is_narrow(const Trial *trial) {
    return trial->job->program->precision != DLC_F32;
}

static double tolerance_of(const Trial *trial) {
    if (is_narrow(trial))
        return trial->task == TASK_TRAIN ? NARROW_GRADIENT_TOLERANCE : NARROW_VALUE_TOLERANCE;
    if (trial->session->options.device.tf32)
        return TF32_TOLERANCE;
    return trial->task == TASK_TRAIN ? GRADIENT_TOLERANCE : VALUE_TOLERANCE;
}

// The number of the first sketch that differs between the runs, or -1.
static int64_t find_difference(const Trial *trial) {
    const Sketch *tight = trial->sketches[TIGHT], *padded = trial->sketches[PADDED];
    int64_t count = count_sketches(trial->job->program, trial->task);
    double floor = 0, share = is_narrow(trial) ? NARROW_LEAST_SHARE : LEAST_SHARE;
    for (int64_t i = 0; trial->task == TASK_TRAIN && i < count; i++)
        if (trial->job->program->states[i].tensor.type == DLC_F32)
            floor = fmax(floor, share * sketch_norm(&tight[i], &padded[i]));
    for (int64_t i = 0; i < count; i++)
        if (sketch_distance(&tight[i], &padded[i]) >
            tolerance_of(trial) * fmax(sketch_norm(&tight[i], &padded[i]), floor))
            return i;
    return -1;
}

// Partials may count padding and still cancel in every score, so one of those must differ too. -1 if none does.
static int64_t find_changed_score(const Trial *trial) {
    const DlcProgram *program = trial->job->program;
    for (int64_t i = 0; i <= program->metric_count; i++) {
        double tight = trial->scores[TIGHT][i], padded = trial->scores[PADDED][i];
        bool is_same = tight == padded || (isnan(tight) && isnan(padded)) ||
                       fabs(tight - padded) <= tolerance_of(trial) * fmin(fabs(tight), fabs(padded));
        if (!is_same && (i == 0 || program->metrics[i - 1].explains < 0))
            return i;
    }
    return -1;
}

static bool judge(const Trial *trial, Error *error) {
    const DlcProgram *program = trial->job->program;
    bool scores = trial->task != TASK_TRAIN && trial->task != TASK_PREDICT;
    int64_t changed = find_difference(trial);
    if (changed >= 0 && scores)
        changed = find_changed_score(trial);
    if (changed < 0)
        return true;
    const char *joint = "";
    error_format(error, "%s: ", program->sizes.declared[__builtin_ctz(masked_sizes(program))].place);
    FOR_BITS (size, masked_sizes(program)) {
        error_append(error, "%s`%s`", joint, program->sizes.declared[size].name);
        joint = " or ";
    }
    error_append(error, " is declared `masked`, but padding changes ");
    if (trial->task == TASK_TRAIN)
        error_append(error, "the loss or its gradients");
    else if (trial->task == TASK_PREDICT)
        error_append(error, "the output `%s`", program->outputs[changed].name);
    else
        error_append(error, "`%s` from %.6g to %.6g", changed ? program->metrics[changed - 1].name : "loss",
                     trial->scores[TIGHT][changed], trial->scores[PADDED][changed]);
    error_append(error, trial->row_count > 1 ? ", on %jd rows from " : ", on ", trial->row_count);
    dataset_append_origin(trial->set->dataset, trial->first_row, error);
    error_append(error,
                 "\n  Leave the places past lengths(input) out of every sum, mean, softmax and convolution along it, "
                 "or drop `masked`.");
    return false;
}

// ---- The trial ----

// A step that cannot be taken in groups cannot be rehearsed either, so its rows are evaluated, if they have the inputs.
// 0 if nothing can be tried.
static Task choose_task(const Job *job, const Rows *set) {
    if (set->task != TASK_TRAIN || job->session->device->plan.request.grouped_way)
        return set->task;
    for (int64_t i = 0; i < job->program->input_count; i++)
        if (tasks_read_input(job->program, TASK_VALIDATE, i) && !set->used[i])
            return 0;
    return program_can(job->program, TASK_VALIDATE) ? TASK_VALIDATE : 0;
}

static bool open_trial(Trial *trial, Error *error) {
    const DlcProgram *program = trial->job->program;
    int64_t most = MIN(trial->session->rows, CEIL_DIV(trial->session->workload.batch_size, trial->session->ranks));
    trial->row_count = MIN(MIN(TRIAL_ROWS, most), trial->set->count - trial->first_row);
    for (Run run = 0; run < RUN_COUNT; run++)
        if (!(trial->sketches[run] = allocate(count_sketches(program, trial->task), sizeof(Sketch), error)) ||
            !(trial->scores[run] = allocate(1 + program->metric_count, sizeof(double), error)))
            return false;
    FeedOrder order = {.batch_size = trial->row_count, .is_one_pass = true};
    return (trial->feed = feed_open(trial->set->dataset, &order, error)) &&
           (trial->packer = packer_open(trial->session, trial->task, trial->row_count, error)) &&
           (trial->runner = runner_open(trial->session, trial->task, trial->packer, trial->row_count, error));
}

static void close_trial(Trial *trial) {
    runner_close(trial->runner);
    packer_close(trial->packer);
    if (trial->feed)
        feed_close(trial->feed);
    for (Run run = 0; run < RUN_COUNT; run++) {
        free(trial->sketches[run]);
        free(trial->scores[run]);
    }
}

static bool make_runs(Trial *trial) {
    Session *session = trial->session;
    const Session before = *session;
    Error ignored;
    session->observer = NULL;
    bool ran = feed_read(trial->feed, (FeedPosition){.row = trial->first_row}, &trial->batch, &ignored) &&
               choose_groups(trial) && make_run(trial, TIGHT) && make_run(trial, PADDED);
    session->observer = before.observer;
    session->is_spoiled = before.is_spoiled;
    session->saw_non_finite = before.saw_non_finite;
    session->fault = before.fault;
    return ran;
}

bool test_padding_claim(const Job *job, const Rows *set, Error *error) {
    if (!masked_sizes(job->program) || job->session->has_tested_padding)
        return true;
    Trial trial = {job, job->session, set, .task = choose_task(job, set)};
    if (!trial.task || (trial.first_row = find_short_row(&trial)) < 0)
        return true;
    bool ok = session_settle(job->session, error) && open_trial(&trial, error);
    if (ok && make_runs(&trial)) {
        ok = judge(&trial, error);
        job->session->has_tested_padding = ok && job->session->lender.plan;
    }
    close_trial(&trial);
    return ok;
}
