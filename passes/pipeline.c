#include "passes/pipeline.h"

#include "common/base/clock.h"
#include "common/macros.h"
#include "ir/inspect.h"
#include "ir/rewrite.h"
#include "passes/batches/passes.h"
#include "passes/decompose/passes.h"
#include "passes/evaluation/passes.h"
#include "passes/generation/passes.h"
#include "passes/gradient/passes.h"
#include "passes/kernels/plan.h"
#include "passes/logits/passes.h"
#include "passes/placement/passes.h"
#include "passes/precision/passes.h"
#include "passes/projections/passes.h"
#include "passes/recompute/passes.h"
#include "passes/schedule/passes.h"
#include "passes/shaping/passes.h"
#include "passes/shard/passes.h"
#include "passes/simplify/passes.h"
#include "passes/sizes/passes.h"

#include <stdio.h>
#include <string.h>

// A pass has one of these functions, by what it works on. One with none only offers a dump.
typedef struct {
    const char *stage;
    bool optional, prints_itself;
    bool (*on_model)(Model *, const PassOptions *);
    bool (*on_compilation)(Compilation *);
    Graph *(*on_graph)(const Compilation *, const Graph *);
    const TargetPass *own; // of `owner`
    const Target *owner;
    void (*on_plan)(Plan *);
    void (*on_schedule)(const Compilation *, Schedule *);
    void (*print)(Text *, const Plan *); // NULL to print the graph
} Pass;

static bool place_or_unpin(Compilation *compilation);
static bool recompute(Compilation *compilation);
static void lay_out(Plan *plan);
static void make_kernels(Plan *plan);
static void make_exchanges(Plan *plan);
static void make_bundles(Plan *plan);
static void print_dot(Text *out, const Plan *plan);
static void print_kernels(Text *out, const Plan *plan);
static void print_schedule(Text *out, const Plan *plan);
static void print_memory(Text *out, const Plan *plan);

static const Pass shared_passes[] = {
    {"graph", .on_model = pass_list_requirements},
    {"generation", .on_model = pass_derive_generation},
    {"draws", .on_model = pass_align_draws},
    {"loss", .on_model = pass_exact_scalars},
    {"metrics", .on_model = pass_split_metrics},
    {"parts", .on_model = pass_split_inference},
    {"average", .on_model = pass_average_weights},
    {"simplify", .on_model = pass_simplify, .optional = true},
    {"token-slices", .on_model = pass_slice_before_logits, .optional = true},
    {"dot", .print = print_dot},
    {"gradient", .on_model = pass_differentiate},
    {"micro-batches", .on_model = pass_split_batches},
    {"partition", .on_model = pass_partition},
    {"projections", .on_model = pass_merge_narrow_projections, .optional = true},
    {"precision", .on_model = pass_set_precision},
    {"shard", .on_model = pass_shard},
};

static const Pass target_passes[] = {
    {"f32-projections", .on_compilation = pass_merge_projections, .optional = true},
    {"decompose", .on_compilation = pass_decompose},
    {"placement", .on_compilation = place_or_unpin, .prints_itself = true},
    {"recompute", .on_compilation = recompute},
    {"dead-rows", .on_graph = pass_zero_dead_rows, .optional = true},
    {"loops", .on_graph = pass_expand_scans},
    {"logits", .on_graph = pass_block_logits, .optional = true},
    {"attention", .on_graph = pass_prepare_attention},
    {"scales", .on_graph = pass_fold_channel_scales, .optional = true},
    {"convolutions", .on_graph = pass_lower_convolutions},
    {"sums", .on_graph = pass_shape_sums},
    {.stage = NULL}, // the target's own
    {"copies", .on_graph = pass_insert_copies},
    {"layout", .on_plan = lay_out, .print = layouts_print},
    {"kernels", .on_plan = make_kernels, .print = print_kernels},
    {"schedule", .on_schedule = pass_order_launches, .print = print_schedule, .optional = true},
    {"exchanges", .on_plan = make_exchanges, .print = print_schedule},
    {"reuse", .on_schedule = pass_reuse_in_place, .print = print_schedule, .optional = true},
    {"bundles", .on_plan = make_bundles, .print = print_kernels, .optional = true},
    {"memory", .on_schedule = pass_plan_memory, .print = print_memory},
};

static Node *drop_place(Graph *into, const Node *old, Node *const *operands, void *context) {
    (void)context;
    into->origin.place = PLACE_ANY;
    return graph_clone(into, old, operands);
}

// With one device, `on cpu` and `on gpu` mean nothing.
static Graph *without_places(Graph *graph) {
    FOR_EACH (node, graph->nodes)
        if ((*node)->origin.place != PLACE_ANY)
            return graph_rewrite(graph, drop_place, NULL);
    return graph;
}

static bool place_or_unpin(Compilation *compilation) {
    if (compilation->target->host)
        return pass_place(compilation);
    FOR_EACH (entry, compilation->entries.list)
        entry->graph = without_places(entry->graph);
    return true;
}

static void lay_out(Plan *plan) {
    plan->nodes = NEW_ARRAY(plan->graph->arena, NodePlan, plan->graph->nodes.count);
    choose_layouts(plan);
    choose_storage(plan);
}

static void make_kernels(Plan *plan) {
    fuse(plan);
    plan->schedule = lower_groups(plan);
}

static void make_exchanges(Plan *plan) {
    pass_bucket_exchanges(plan->compilation, plan->schedule);
}

static void make_bundles(Plan *plan) {
    pass_bundle_launches(plan->compilation, plan->schedule);
}

// ---- Dumps. ----

static void print_dot(Text *out, const Plan *plan) {
    graph_print_dot(out, plan->compilation->model, plan->graph, plan->entry->name);
}

static void print_kernels(Text *out, const Plan *plan) {
    bool *shown = NEW_ARRAY(out->arena, bool, plan->compilation->kernels.count);
    FOR_EACH (launch, plan->schedule->launches) {
        launch_print(out, plan->schedule, launch);
        if (launch->why_apart)
            text_printf(out, "  not fused with what it reads: %s\n", launch->why_apart);
        if (!shown[launch->kernel->id])
            kernel_print(out, launch->kernel);
        shown[launch->kernel->id] = true;
    }
}

static void print_schedule(Text *out, const Plan *plan) {
    schedule_print(out, plan->schedule);
}

static void print_memory(Text *out, const Plan *plan) {
    memory_print(out, plan->schedule, plan->compilation->model->batch_size);
}

static void dump(const Pass *pass, const Plan *plan) {
    const char *wanted = plan->compilation->options.dump;
    if (!wanted || strcmp(wanted, pass->stage) != 0 || pass->prints_itself)
        return;
    Text out = {.arena = arena_create()};
    const Target *target = plan->compilation->target;
    const char *device = target && target->host ? arena_format(out.arena, ", for the %s", target->name) : "";
    if (pass->print != print_dot)
        text_printf(&out, "== %s%s ==\n", plan->entry->name, device);
    if (pass->print)
        pass->print(&out, plan);
    else
        graph_print(&out, plan->compilation->model, plan->graph);
    puts(text_string(&out));
    arena_destroy(out.arena);
}

// ---- Running the passes. ----

typedef VEC(Pass) Passes;

// The table, with the passes of the target and of its host in their place.
static Passes passes_for(Arena *arena, const Target *target) {
    Passes passes = {0};
    for (const Pass *pass = target_passes; pass < target_passes + COUNT_OF(target_passes); pass++) {
        if (pass->stage)
            vec_push(arena, &passes, *pass);
        for (const Target *owner = target; owner && !pass->stage; owner = owner->host)
            for (const TargetPass *own = owner->passes; own->stage; own++) {
                Pass of_owner = {own->stage, .optional = true, .own = own, .owner = owner};
                vec_push(arena, &passes, of_owner);
            }
    }
    return passes;
}

static bool is_wanted(const Pass *pass, const Compilation *compilation) {
    return compilation->options.optimize || !pass->optional;
}

static void run_on_entry(const Pass *pass, Plan *plan) {
    if (pass->on_graph)
        plan->graph = pass->on_graph(plan->compilation, plan->graph);
    if (pass->own)
        plan->graph = pass->own->run(plan->compilation, pass->owner, plan->graph);
    if (pass->on_plan)
        pass->on_plan(plan);
    if (pass->on_schedule)
        pass->on_schedule(plan->compilation, plan->schedule);
    if (plan->schedule)
        schedule_verify(plan->schedule);
    else
        graph_verify(plan->compilation->model, plan->graph);
}

// `entries` is where the passes that see all of them at once find them. Only those before the first plan add any.
static bool run_passes(const Pass *passes, int count, Compilation *compilation, Entries *entries) {
    Plan plans[DLC_MAX_ENTRIES] = {0};
    for (const Pass *pass = passes; pass < passes + count; pass++) {
        double start = clock_seconds();
        bool wanted = is_wanted(pass, compilation);
        if (wanted && pass->on_model && !pass->on_model(compilation->model, &compilation->options))
            return false;
        if (wanted && pass->on_compilation && !pass->on_compilation(compilation))
            return false;
        FOR_EACH (entry, entries->list) {
            Plan *plan = &plans[entry - entries->list.items];
            plan->compilation = compilation;
            plan->entry = entry;
            plan->graph = entry->graph;
            if (wanted)
                run_on_entry(pass, plan);
            dump(pass, plan);
            entry->graph = (Graph *)plan->graph;
            entry->schedule = plan->schedule;
        }
        if (wanted && compilation->options.time_passes)
            fprintf(stderr, "%-14s%9.1f ms\n", pass->stage, 1000 * (clock_seconds() - start));
    }
    return true;
}

// Runs the passes that work on one entry, all of which come after recomputation.
static Schedule *try_lowering(const Compilation *compilation, const Entry *entry) {
    Compilation trial = {.model = compilation->model, .target = compilation->target, .options = compilation->options};
    Plan plan = {.compilation = &trial, .entry = entry, .graph = entry->graph};
    Passes passes = passes_for(entry->graph->arena, compilation->target);
    FOR_EACH (pass, passes)
        if (is_wanted(pass, &trial) && !pass->on_compilation)
            run_on_entry(pass, &plan);
    return plan.schedule;
}

static bool recompute(Compilation *compilation) {
    return pass_recompute(compilation, try_lowering);
}

bool pipeline_prepare(Model *model, const PassOptions *options) {
    Compilation compilation = {.model = model, .options = *options};
    return run_passes(shared_passes, COUNT_OF(shared_passes), &compilation, &model->entries);
}

bool pipeline_check(Model *model, const PassOptions *options) {
    return pass_derive_generation(model, options) && pass_exact_scalars(model, options) &&
           pass_split_metrics(model, options);
}

static unsigned unused_traits(const PassOptions *options) {
    return options->shards ? 0 : DLC_ENTRY_SHARED;
}

Compilation *pipeline_lower(Model *model, const Target *target, const PassOptions *options) {
    Compilation *compilation = NEW(model->arena, Compilation);
    *compilation = (Compilation){.model = model, .target = target, .options = *options};
    compilation->entries = entries_without(model->arena, &model->entries, unused_traits(options));
    Passes passes = passes_for(model->arena, target);
    return run_passes(passes.items, passes.count, compilation, &compilation->entries) ? compilation : NULL;
}

const char *pipeline_stage(const TargetPass *own, int position) {
    if (position < COUNT_OF(shared_passes))
        return shared_passes[position].stage;
    position -= COUNT_OF(shared_passes);
    Arena *arena = arena_create();
    Passes passes = passes_for(arena, &(Target){.passes = own});
    const char *stage = position < passes.count ? passes.items[position].stage : NULL;
    arena_destroy(arena);
    return stage;
}

bool pipeline_stage_needs_gpu(const char *stage) {
    return strcmp(stage, "placement") == 0;
}
