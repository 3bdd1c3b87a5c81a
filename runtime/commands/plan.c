// `plan`: the memory that each of the other commands will take, without taking it.
#include <jansson.h>
#include <string.h>

#include "common/base/tensor.h"
#include "common/base/types.h"
#include "common/macros.h"
#include "runtime/commands/commands.h"
#include "runtime/cuda/counts.h"
#include "runtime/device/collectives.h"
#include "runtime/planning/shortage.h"
#include "runtime/planning/sizing.h"
#include "runtime/run/log.h"
#include "runtime/session/pieces.h"

#if DLC_HAVE_CUDA
#include "runtime/cuda/placement.h"
#endif

enum { LISTED_TENSORS = 8 };

static const struct {
    Task task, main_task;
    Command command;
    const char *heading;
} SECTIONS[] = {
    {TASK_FIT, TASK_TRAIN, COMMAND_FIT, "training, with validation"},
    {TASK_EVALUATE, TASK_EVALUATE, COMMAND_EVAL, "evaluation"},
    {TASK_PREDICT, TASK_PREDICT, COMMAND_PREDICT, "prediction"},
    {TASK_GENERATE, TASK_GENERATE_STEP, COMMAND_GENERATE, "generation"},
};

typedef struct {
    const DlcBuffer *buffer;
    int64_t bytes;
} SizedBuffer;

typedef struct {
    int entry; // the one that does the command's work
    Side side;
    int64_t batch_size, rows, largest_batch;
    int64_t device_rows; // one rank's, in one run
    bool has_parts;      // of a training step
    Footprint footprint;
    int64_t exchanged_bytes;                 // between ranks, in a step
    int64_t live_bytes;                      // what the activations would take if they were packed without gaps
    SizedBuffer largest[LISTED_TENSORS + 1]; // alive at the peak. The last place is spare.
    int largest_count;
    GpuCounts counts; // of a training step on a GPU
    bool trains, fits;
    Error why_not;
    bool generates; // its other states are then caches, not an optimiser's
} Estimate;

static void offer_tensor(Estimate *estimate, SizedBuffer tensor) {
    int place = estimate->largest_count;
    for (; place > 0 && estimate->largest[place - 1].bytes < tensor.bytes; place--)
        estimate->largest[place] = estimate->largest[place - 1];
    estimate->largest[place] = tensor;
    estimate->largest_count = MIN(estimate->largest_count + 1, LISTED_TENSORS);
}

static void examine_peak(Estimate *estimate, const MemoryPlan *plan) {
    Side side = estimate->side;
    int peak = estimate->entry;
    FOR_BITS (id, plan->request.wanted)
        if (plan->entries[id].packing[side].bytes > plan->entries[peak].packing[side].bytes)
            peak = id;
    const Packing *packing = &plan->entries[peak].packing[side];
    const DlcEntry *entry = &plan->request.code->entries[peak];
    estimate->live_bytes = packing->live_bytes;
    for (int64_t i = 0; i < entry->buffer_count; i++) {
        const DlcBuffer *buffer = &entry->buffers[i];
        bool is_alive = buffer->kind == DLC_BUFFER_TEMPORARY
                            ? buffer->first <= packing->busiest && packing->busiest <= buffer->last
                            : buffer->kind == DLC_BUFFER_STATE || buffer->kind == DLC_BUFFER_INPUT;
        if (is_alive && buffer_side(buffer) == side)
            offer_tensor(estimate, (SizedBuffer){buffer, plan_buffer_bytes(plan, peak, i)});
    }
}

static int64_t bytes_in_one_run(const PlanRequest *request, int entry) {
    return exchanged_bytes(&request->program->sizes, &request->code->entries[entry],
                           plan_rows_in(request, entry, true));
}

// In a training step; or without one, in a run of the entry.
static int64_t count_exchanged_bytes(const PlanRequest *request, int entry) {
    if (request->ranks == 1)
        return 0;
    if (!request->way)
        return bytes_in_one_run(request, entry);
    int64_t bytes = 0, parts = CEIL_DIV(CEIL_DIV(request->batch_size, request->ranks), request->rows);
    FOR_BITS (id, way_entries(request->way))
        bytes += bytes_in_one_run(request, id) * (request->code->entries[id].traits & DLC_ENTRY_ON_PARTS ? parts : 1);
    return bytes;
}

static bool estimate_task(Job *job, Task task, Task main_task, Estimate *estimate, Error *error) {
    Workload workload = job_workload(job, task, job_batch_size(job));
    MemoryPlan plan;
    *estimate = (Estimate){.side = job->session->device->main_side, .batch_size = workload.batch_size};
    estimate->generates = task == TASK_GENERATE;
    bool ok = plan_workload(job->session, &workload, &plan, error) &&
              find_largest_batch(job->session, &workload, &estimate->largest_batch, error);
    if (ok) {
        estimate->entry =
            main_task == TASK_TRAIN ? plan_gradient_entry(&plan) : task_entry(plan.request.code, main_task);
        const DlcWay *way = plan.request.way;
        estimate->trains = way != NULL;
        estimate->has_parts = way && (way->traits & DLC_ENTRY_ON_PARTS);
        estimate->exchanged_bytes = count_exchanged_bytes(&plan.request, estimate->entry);
        estimate->rows = plan_rows_in(&plan.request, estimate->entry, way && !estimate->has_parts);
        estimate->device_rows = plan_rows_in(&plan.request, estimate->entry, false);
        estimate->footprint = footprint_of(&plan, &workload);
        estimate->fits = check_fits(job->session, &workload, &plan, &estimate->why_not);
        examine_peak(estimate, &plan);
#if DLC_HAVE_CUDA
        if (way && estimate->side == SIDE_GPU)
            ok = cuda_count_step(job->session->device, &plan.request, &estimate->counts, error);
#endif
    }
    plan_free(&plan);
    return ok;
}

static void print_estimate(const Job *job, const char *heading, const Estimate *estimate) {
    const Footprint *footprint = &estimate->footprint;
    printf("%s at batch size %lld: %s", heading, (long long)estimate->batch_size,
           describe_bytes(footprint->bytes[estimate->side]).text);
    if (estimate->side == SIDE_GPU)
        printf(" on the GPU, and %s on the host", describe_bytes(footprint->bytes[SIDE_HOST]).text);
    if (job->session->ranks > 1)
        printf(", for each of %d ranks", job->session->ranks);
    if (estimate->rows < estimate->batch_size)
        printf(job->session->ranks > 1 && !estimate->has_parts ? ", %lld rows at a time" : ", in micro-batches of %lld",
               (long long)estimate->rows);
    for (MemoryUse use = 0; use < USE_COUNT; use++) {
        printf("\n  %-16s %11s", use == USE_OPTIMIZER && estimate->generates ? "cache" : memory_use_name(use),
               describe_bytes(footprint->bytes_by_use[estimate->side][use]).text);
        if (use == USE_ACTIVATIONS)
            printf("  (at most %s alive at once)", describe_bytes(estimate->live_bytes).text);
    }
    puts("\n  largest tensors alive at the peak:");
    for (const SizedBuffer *tensor = estimate->largest; tensor < estimate->largest + estimate->largest_count;
         tensor++) {
        printf("  %11s  %s", describe_bytes(tensor->bytes).text, tensor->buffer->name);
        if (tensor->buffer->at.file)
            printf("  %s:%lld", tensor->buffer->at.file, (long long)tensor->buffer->at.line);
        putchar('\n');
    }
    printf("  largest batch that fits: %lld\n", (long long)estimate->largest_batch);
    if (estimate->exchanged_bytes)
        printf("  summed or gathered among the ranks in a %s: %s\n", estimate->trains ? "step" : "run",
               describe_bytes(estimate->exchanged_bytes).text);
    const GpuCounts *counts = &estimate->counts;
    if (counts->launches)
        printf("  a step: %lld launches, %s moved, %.3g GFLOP in contractions, %.1f%% of them on tensor cores\n",
               (long long)counts->launches, describe_bytes(counts->bytes_moved).text, (double)counts->flops / 1e9,
               100 * (double)counts->tensor_core_flops / (double)MAX(counts->flops, 1));
    if (!estimate->fits)
        printf("  %s\n", estimate->why_not.message);
#if DLC_HAVE_CUDA
    if (estimate->side == SIDE_GPU)
        cuda_print_placement(stdout, job->session->device, estimate->entry, estimate->device_rows);
#endif
}

static void set_number(json_t *object, const char *key, int64_t number) {
    json_object_set_new(object, key, json_integer(number));
}

static json_t *estimate_to_json(UNUSED const Job *job, const Estimate *estimate) {
    static const char *const USE_KEYS[USE_COUNT] = {"weight_bytes", "optimizer_bytes", "activation_bytes",
                                                    "scratch_bytes", "data_bytes"};
    json_t *object = json_pack("{sb}", "fits", estimate->fits), *tensors = json_array();
    for (MemoryUse use = 0; use < USE_COUNT; use++)
        set_number(object, use == USE_OPTIMIZER && estimate->generates ? "cache_bytes" : USE_KEYS[use],
                   estimate->footprint.bytes_by_use[estimate->side][use]);
    set_number(object, "live_activation_bytes", estimate->live_bytes);
    set_number(object, "host_bytes", estimate->footprint.bytes[SIDE_HOST]);
    set_number(object, "exchanged_bytes", estimate->exchanged_bytes);
    set_number(object, "micro_batch_size", estimate->rows);
    set_number(object, "largest_batch_size", estimate->largest_batch);
    if (estimate->counts.launches) {
        set_number(object, "launches", estimate->counts.launches);
        set_number(object, "bytes_moved", estimate->counts.bytes_moved);
        set_number(object, "flops", estimate->counts.flops);
        set_number(object, "tensor_core_flops", estimate->counts.tensor_core_flops);
    }
#if DLC_HAVE_CUDA
    if (estimate->side == SIDE_GPU) {
        Traffic traffic = cuda_traffic(job->session->device, estimate->entry, estimate->device_rows);
        set_number(object, "to_gpu_bytes", traffic.to_gpu_bytes);
        set_number(object, "to_host_bytes", traffic.to_host_bytes);
    }
#endif
    for (const SizedBuffer *tensor = estimate->largest; tensor < estimate->largest + estimate->largest_count; tensor++)
        json_array_append_new(tensors, json_pack("{ss sI ss? sI}", "name", tensor->buffer->name, "bytes",
                                                 (json_int_t)tensor->bytes, "file", tensor->buffer->at.file, "line",
                                                 (json_int_t)tensor->buffer->at.line));
    json_object_set_new(object, "largest_tensors", tensors);
    return object;
}

// With `report`, adds to that instead of printing. A command that the program lacks has null for its bytes.
static bool plan_section(Job *job, int section, json_t *report, Error *error) {
    const char *command = command_names[SECTIONS[section].command];
    char key[32];
    snprintf(key, sizeof key, "%s_bytes", command);
    json_object_set_new(report, key, json_null());
    if (!program_can(job->program, SECTIONS[section].main_task))
        return true;
    Estimate estimate;
    if (!estimate_task(job, SECTIONS[section].task, SECTIONS[section].main_task, &estimate, error))
        return false;
    if (report) {
        set_number(report, key, estimate.footprint.bytes[estimate.side]);
        json_object_set_new(report, command, estimate_to_json(job, &estimate));
    } else {
        printf("%s", section ? "\n" : "");
        print_estimate(job, SECTIONS[section].heading, &estimate);
    }
    return true;
}

// Gives the sizes' bounds to the report, or else prints them.
static void tell_bounds(const DlcSizes *sizes, json_t *report) {
    json_t *bounds = report && sizes->declared_count ? json_object() : NULL;
    for (int64_t i = 0; i < sizes->declared_count; i++) {
        const DlcDeclaredSize *size = &sizes->declared[i];
        if (bounds)
            set_number(bounds, size->name, size->bound);
        else
            printf("%s %s = %jd", i == 0 ? "memory is planned once, for the bounds:" : ",", size->name, size->bound);
    }
    if (bounds)
        json_object_set_new(report, "bounds", bounds);
    else if (sizes->declared_count)
        puts("\n");
}

bool command_plan(Job *job, Error *error) {
    json_t *report = NULL;
    if (!job_leads(job))
        return true;
    if (!job_foresee_weights(job, error))
        return false;
    if (job->arguments->ranks != NOT_GIVEN)
        session_pretend_ranks(job->session, (int)job->arguments->ranks);
    if (job->arguments->json &&
        !(report = json_pack("{ss ss si sI si}", "device", job->devices, "precision",
                             dlc_type_name(job->program->precision), "ranks", job->session->ranks, "batch_size",
                             (json_int_t)job_batch_size(job), "threads", job->session->options.threads)))
        return FAIL_OUT_OF_MEMORY(error);
    tell_bounds(&job->program->sizes, report);
    bool ok = true;
    for (int section = 0; ok && section < COUNT_OF(SECTIONS); section++)
        ok = plan_section(job, section, report, error);
    if (ok && report) {
        json_dumpf(report, stdout, JSON_STYLE);
        putchar('\n');
    }
    json_decref(report);
    return ok;
}
