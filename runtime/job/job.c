#include "runtime/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "common/macros.h"
#include "runtime/cpu/cpu.h"
#include "runtime/device/pci.h"
#include "runtime/generation/generator.h"
#include "runtime/job/batch_sizes.h"
#include "runtime/job/parcels.h"
#include "runtime/job/ranks.h"
#include "runtime/memory/available.h"
#include "runtime/planning/planning.h"

// ---- The host's memory for the sets ----

static int64_t set_bytes(const Job *job, const Rows *set, int64_t rows) {
    return dataset_planned_bytes(&set->request, rows) + packer_planned_bytes(job->program, set->task, rows) +
           runner_planned_bytes(job->program, set->task, rows);
}

// From the command line, or from dlc's, whether or not that is built in.
static bool has_memory_limit(const Session *session) {
    return session->options.memory_limit || session->device->code->memory_limit.bytes;
}

// Whether rows of different batches may run together. If a requirement ties two sizes, they might break it.
static bool batches_may_mingle(const Job *job) {
    const DlcProgram *program = job->program;
    bool may =
        runner_regroups(program, job->inference) && masked_sizes(program) == BIT(program->sizes.declared_count) - 1;
    for (int64_t i = 0; i < program->requirement_count; i++)
        may &= __builtin_popcountll(program->requirements[i].declared_sizes) <= 1;
    return may && !has_memory_limit(job->session) && job->arguments->max_batches == NOT_GIVEN;
}

// How many rows inference reads at once, if a run takes `rows`. Among more, it finds rows that are more alike.
static int64_t rows_read_at_once(const Job *job, int64_t rows) {
    enum { MOST_RUNS = 32, MOST_BYTES = 16 << 20 };
    if (!batches_may_mingle(job))
        return rows;
    int64_t run_bytes = packer_planned_bytes(job->program, job->inference, rows) +
                        runner_planned_bytes(job->program, job->inference, rows);
    return rows * MAX(MIN(MOST_BYTES / run_bytes, MOST_RUNS), 1);
}

static int64_t data_bytes(const HostNeeds *needs, int64_t batch_size, int64_t rows) {
    const Job *job = (const Job *)needs;
    rows = rows_read_at_once(job, rows);
    int64_t bytes = parcels_planned_bytes(job->session, job->inference, rows);
    if (job->inference & TASK_GENERATE)
        bytes += generator_planned_bytes(job->program, rows);
    if (job->data.request.for_training)
        bytes += set_bytes(job, &job->data, CEIL_DIV(batch_size, job->session->ranks));
    return bytes + set_bytes(job, job->data.request.for_training ? &job->validation : &job->data, rows);
}

// ---- The session and its workload ----

bool job_open(Job *job, const DlcProgram *program, const Arguments *arguments, Group *group, FILE *messages,
              Error *error) {
    *job =
        (Job){.needs = {data_bytes}, .arguments = arguments, .program = program, .group = group, .messages = messages};
    SessionOptions options = {
        .device = {arguments->device, arguments->tf32, group, arguments->fast_paths,
                   .only_plans = arguments->command == COMMAND_PLAN},
        .threads = (int)MAX(arguments->threads, 0),
        .memory_limit = arguments->memory_limit,
        .messages = messages,
    };
    int fair_threads = 0;
    if (!share_cores(group, &fair_threads, error))
        return false;
    options.threads = options.threads ? options.threads : fair_threads;
    if (!(job->session = session_open(program, options, error)) || !announce_devices(job, error))
        return false;
    if (!program->cuda && strcmp(arguments->device, "auto") == 0 && lists_nvidia_gpu(PCI_FOLDER))
        note(messages, "warning: this machine's NVIDIA GPU is not used, since the executable has no CUDA code: %s",
             program->why_no_cuda);
    if (group && arguments->find_non_finite)
        return FAIL_USAGE(error, "--find-non-finite runs on one device, which gives the same results as several");
    job->session->seed = MAX(arguments->seed, 0);
    return job_set_flags(job, error) && (job->data.used = allocate(program->input_count, sizeof(bool), error)) &&
           (job->validation.used = allocate(program->input_count, sizeof(bool), error)) &&
           (!arguments->profile || (job->profile = profile_open(job->session, error))) &&
           (!arguments->find_non_finite || (job->tracer = tracer_open(job->session, error)));
}

void job_close(Job *job) {
    rows_close(&job->validation);
    rows_close(&job->data);
    free(job->data.used);
    free(job->validation.used);
    session_close(job->session);
    profile_close(job->profile);
    tracer_close(job->tracer);
}

bool job_set_flags(Job *job, Error *error) {
    bool ok = true;
    for (int i = 0; ok && i < job->arguments->settings.count; i++) {
        char *name = NULL;
        double value = 0;
        ok = parse_setting(job->arguments->settings.items[i], &name, &value, error) &&
             session_set_flag(job->session, name, value, error);
        free(name);
    }
    return ok;
}

int64_t job_batch_size(const Job *job) {
    return job->arguments->batch_size != NOT_GIVEN ? job->arguments->batch_size : job->program->batch_size;
}

// Training also reads an input that only the other tasks use, if there is something to learn from it.
static bool is_learned_from(const DlcProgram *program, int64_t input) {
    const DlcReader *reader = program->readers ? &program->readers[input] : NULL;
    return reader && (reader->has_class_weights ||
                      (reader->encoding.learns && tasks_read_input(program, TASK_EVALUATE | TASK_PREDICT, input)));
}

static void describe_set(const Job *job, Rows *rows, Words sources, Task task) {
    for (int64_t i = 0; i < job->program->input_count; i++)
        rows->used[i] =
            tasks_read_input(job->program, task, i) || (task == TASK_TRAIN && is_learned_from(job->program, i));
    rows->task = task;
    rows->request = (DatasetRequest){
        .sources = sources.items,
        .source_count = sources.count,
        .inputs = job->program->inputs,
        .input_count = job->program->input_count,
        .readers = job->program->readers,
        .images = job->program->images,
        .threads = job->session->options.threads,
        .used = rows->used,
        .options = &job->arguments->data_options,
        .labels = job->session->labels,
        .for_training = task == TASK_TRAIN,
        .answers_each_row = (task & (TASK_PREDICT | TASK_GENERATE)) != 0,
        .notes = job->messages,
        .used_in_validation = job->validation.used,
        .links = job->program->input_links,
        .link_count = job->program->input_link_count,
    };
}

Workload job_workload(Job *job, unsigned tasks, int64_t batch_size) {
    job->inference = tasks & (TASK_EVALUATE | TASK_VALIDATE | TASK_PREDICT | TASK_GENERATE);
    describe_set(job, &job->data, job->arguments->data, tasks & TASK_TRAIN ? TASK_TRAIN : job->inference);
    describe_set(job, &job->validation, job->arguments->validation, TASK_VALIDATE);
    tasks |= job->arguments->partial ? TASK_INITIALIZE : 0;
    return (Workload){tasks, batch_size, .inputs_are_padded = true, .needs = &job->needs, .trains_in_groups = true};
}

// ---- Weights ----

// Adapters need their base, so for them --weights adds to the built-in weights. Otherwise it replaces those.
// The caller frees the request's sources.
static bool add_given_weights(Job *job, WeightsRequest *request, Error *error) {
    const Arguments *arguments = job->arguments;
    const DlcProgram *program = job->program;
    WeightSource *sources = allocate(arguments->weight_count + 1, sizeof *sources, error);
    if (!sources)
        return false;
    if (program->weights && (!arguments->weight_count || program->adapter_count))
        sources[request->count++] = (WeightSource){
            .path = "the built-in weights", .memory = program->weights, .memory_bytes = program->weights_bytes};
    for (int i = 0; i < arguments->weight_count; i++)
        sources[request->count++] = arguments->weights[i];
    request->sources = sources;
    request->partial |= arguments->partial;
    request->replaced = &arguments->data_options.files.replaced;
    request->read_replaced = &job->read_replaced_weights;
    return true;
}

static bool load_given_weights(Job *job, WeightsRequest request, Error *error) {
    bool ok = add_given_weights(job, &request, error) &&
              (!request.count || job->session->lender.plan || weights_load(job->session, &request, error));
    free((void *)request.sources);
    return ok;
}

bool job_foresee_weights(Job *job, Error *error) {
    const Arguments *arguments = job->arguments;
    bool takes_checkpoints = arguments->watch || (arguments->resume && !job->program->adapter_count);
    if (takes_checkpoints || job->session->lender.plan)
        return true;
    bool only_plans = arguments->command == COMMAND_PLAN;
    WeightsRequest request = {
        .partial = only_plans, .for_training = arguments->command == COMMAND_FIT, .averaged = arguments->ema};
    bool ok = add_given_weights(job, &request, error) &&
              (!(request.count || only_plans) || weights_foresee(job->session, request, error));
    free((void *)request.sources);
    return ok;
}

bool job_load_weights(Job *job, Error *error) {
    WeightsRequest request = {.for_training = job->arguments->command == COMMAND_FIT, .averaged = job->arguments->ema};
    return load_given_weights(job, request, error);
}

bool job_load_base(Job *job, Error *error) {
    WeightsRequest request = {.for_training = true, .keeps_meanings = true};
    return !job->program->adapter_count || load_given_weights(job, request, error);
}

// ---- Starting inference ----

bool job_start_inference(Job *job, unsigned tasks, Error *error) {
    Session *session = job->session;
    Workload workload = job_workload(job, tasks, job_batch_size(job));
    if (session->device->cpu) // a library's context runs one command again and again
        return true;
    bool gets_copies = tasks & TASK_HOLD_WEIGHTS; // of another session's weights, rather than loading any
    if (!(gets_copies || job_foresee_weights(job, error)) || !session_plan(session, workload, error) ||
        !group_barrier(job->group, error) || !session_start(session, error))
        return false;
    if (session->is_split)
        note(job->messages, "batches have %lld rows, to fit --memory-limit", (long long)session->rows);
    return !job->arguments->partial || session_initialize(session, error);
}

bool job_start_evaluation(Job *job, Error *error) {
    if (!program_can(job->program, TASK_EVALUATE))
        return FAIL(error, "%s has no loss and no metrics, so there is nothing to evaluate", job->program->source_name);
    return job_start_inference(job, TASK_EVALUATE, error);
}

// ---- The sets ----

static bool open_dataset(const Job *job, Rows *rows, Error *error) {
    rows->dataset = rows->held_out_of ? dataset_open_held_out(rows->held_out_of, &rows->request, error)
                                      : dataset_open(&rows->request, error);
    if (!rows->dataset)
        return false;
    rows->count = dataset_rows(rows->dataset);
    return check_ranks_agree(job, "number of rows", rows->count, error);
}

// Half of what the machine has beyond the plan, of which little has been touched yet. A limit from the user leaves
// none.
static int64_t spare_data_bytes(const Job *job) {
    const Session *session = job->session;
    if (job->arguments->data_options.resident_bytes || has_memory_limit(session))
        return 0;
    int64_t share = host_memory_available("").bytes / (job->group ? job->group->local_size : 1);
    return MAX(share - session->device->plan.sides[SIDE_HOST].bytes, 0) / 2;
}

bool job_open_feed(const Job *job, Rows *rows, FeedOrder order, Error *error) {
    const Session *session = job->session;
    order.spare_bytes = order.shuffle ? spare_data_bytes(job) : 0;
    order.computes_elsewhere = session->device->main_side == SIDE_GPU;
    order.has_spare_core = order.computes_elsewhere ||
                           session->options.threads * (job->group ? job->group->local_size : 1) < cpu_default_threads();
    int64_t most = CEIL_DIV(MIN(order.batch_size, dataset_rows(rows->dataset)), MAX(order.shard_count, 1));
    return (rows->feed = feed_open(rows->dataset, &order, error)) &&
           (rows->packer = packer_open(job->session, rows->task, most, error)) &&
           (rows->runner = runner_open(job->session, rows->task, rows->packer, most, error));
}

bool job_open_rows(const Job *job, Rows *rows, FeedOrder order, Error *error) {
    return open_dataset(job, rows, error) && job_open_feed(job, rows, order, error);
}

bool job_open_feed_in_order(const Job *job, Rows *rows, Error *error) {
    return job_open_feed(job, rows, (FeedOrder){.batch_size = rows->run_rows, .is_one_pass = true}, error);
}

void rows_close_feed(Rows *rows) {
    if (rows->feed)
        feed_close(rows->feed);
    runner_close(rows->runner);
    packer_close(rows->packer);
    rows->runner = NULL;
    rows->packer = NULL;
    rows->feed = NULL;
}

void rows_close(Rows *rows) {
    rows_close_feed(rows);
    if (rows->dataset)
        dataset_close(rows->dataset);
    rows->dataset = NULL;
}

bool job_open_in_order(const Job *job, Rows *rows, Error *error) {
    if (!open_dataset(job, rows, error))
        return false;
    rows->run_rows = rows_read_at_once(job, job->session->rows);
    if (rows->run_rows > job->session->rows) { // every rank gets as many
        int64_t runs = ROUND_UP(CEIL_DIV(rows->count, rows->run_rows), group_size(job->group));
        rows->run_rows = MAX(CEIL_DIV(rows->count, runs), job->session->rows);
    }
    if (!job_open_feed_in_order(job, rows, error))
        return false;
    int64_t most = job->arguments->max_batches * job->session->workload.batch_size;
    if (job->arguments->max_batches != NOT_GIVEN && most < rows->count) {
        note(job->messages, "--max-batches: taking the first %lld of %lld rows", (long long)most,
             (long long)rows->count);
        rows->count = most;
    }
    return !set_has_one_size(job, rows) ||
           measure_batch(job, &(BatchPlace){rows, .rows = rows->count}, &rows->longest, error);
}
