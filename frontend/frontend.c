#include "frontend/frontend.h"

#include "common/macros.h"
#include "frontend/assemble/entries.h"
#include "frontend/assemble/input_links.h"
#include "frontend/assemble/padding.h"
#include "frontend/assemble/rates.h"
#include "frontend/assemble/ties.h"
#include "frontend/assemble/update.h"
#include "frontend/evaluator/defines.h"
#include "frontend/evaluator/generation.h"
#include "frontend/evaluator/imports.h"
#include "frontend/evaluator/settings.h"
#include "frontend/evaluator/sizes.h"
#include "frontend/evaluator/slips.h"
#include "frontend/evaluator/summary.h"
#include "frontend/evaluator/weights.h"
#include "frontend/primitives/primitive.h"

#include <stdio.h>

static void load_library(Evaluator *ev) {
    Scope *library = ev->library = scope_create(ev, SCOPE_LIBRARY, NULL);
    Node *step = graph_leaf(ev->graph, OP_CONTROL, TYPE_I32, SHAPE_SCALAR, DLC_CONTROL_STEP);
    step->name = eval_intern(ev, "step");
    scope_bind(ev, library, step->name, tensor_value(ev, step));
    scope_bind(ev, library, eval_intern(ev, "batch"), value_dim(dim_batch()));
    scope_bind(ev, library, ev->training_name, value_none()); // reading it gives the evaluator's `training`
    primitives_bind(ev, library);
    FOR_EACH (file, ev->sources->library->files)
        imports_run_file(ev, library, *file);
}

static void begin_run(Evaluator *ev) {
    ev->graph = graph_create(ev->arena);
    ev->training_name = eval_intern(ev, "training");
    ev->loss_name = eval_intern(ev, "loss");
    load_library(ev);
}

static void find_loss(Evaluator *ev) {
    const Binding *binding = scope_find(ev->top, ev->loss_name);
    if (!binding)
        return;
    eval_move(ev, ev->loss_at);
    Argument loss = {binding->value, "the loss"};
    if (!value_is_numeric(loss.value) || expect_numeric(ev, loss)->shape.rank)
        expect_failed(ev, loss, "a scalar, such as mean() gives");
    ev->loss = tensor_convert(ev, loss.value, TYPE_F32);
}

// Runs the program for training if it has been run for evaluation, and otherwise for that.
static void run_program(Evaluator *ev) {
    ev->training = ev->evaluation != NULL;
    begin_run(ev);
    ev->top = scope_create(ev, SCOPE_TOP, ev->library);
    imports_run_file(ev, ev->top, ev->sources->files.items[0]->tree);
    weights_name(ev);
    find_loss(ev);
    settings_freeze(ev);
    slips_end_run(ev);
}

static void print_reports(Evaluator *evaluation, const FrontendOptions *options) {
    Text out = {.arena = evaluation->arena};
    for (int i = 0; options->dump_syntax && i < evaluation->sources->files.count; i++) {
        const Source *source = evaluation->sources->files.items[i];
        text_printf(&out, "%s\n", source->file.path);
        syntax_print(&out, source->tree);
    }
    if (options->summary)
        summary_print(evaluation, &out);
    fputs(text_string(&out), stdout);
}

static void build_model(Evaluator *evaluation, Evaluator *training, const FrontendOptions *options) {
    run_program(evaluation);
    run_program(training);
    entries_compare_weights(training);
    defines_require_used(training);
    if (!training->loss && !evaluation->loss && !evaluation->outputs.count && !evaluation->metrics.count &&
        !evaluation->generation_at.file) {
        eval_move(training, (Location){&training->sources->files.items[0]->file, 1, 1});
        eval_fail(training, "the program has no `loss`, `output` or `metric`, so there is nothing to compile");
    }
    sizes_require_inputs(training);
    slips_finish(training);
    settings_export(training);
    if (training->loss)
        update_record(training);
    generation_export(evaluation);
    entries_build(training);
    if (training->loss)
        rates_build(training);
    padding_choose(training);
    ties_find(training);
    input_links_find(training);
    FOR_EACH (path, training->sources->text_paths)
        vec_push(training->model->arena, &training->model->text_files, *path);
    FOR_EACH (source, training->sources->files)
        vec_push(training->model->arena, &training->model->files, &(*source)->file);
    print_reports(evaluation, options);
}

static bool try_to_build(Evaluator *evaluation, Evaluator *training, const FrontendOptions *options) {
    jmp_buf on_error;
    evaluation->on_error = training->on_error = &on_error;
    if (setjmp(on_error))
        return false;
    build_model(evaluation, training, options);
    return true;
}

static Model *evaluate_sources(Arena *arena, Sources *sources, const FrontendOptions *options) {
    Model *model = NEW(arena, Model);
    model->sizes = size_table_create(arena);
    model->arena = arena;
    Evaluator evaluation = {.arena = arena_create(), .sources = sources, .model = model};
    Evaluator training = {.arena = arena_create(), .sources = sources, .model = model, .evaluation = &evaluation};
    evaluation.limit_divisor = training.limit_divisor = MAX(options->limit_divisor, 1);
    evaluation.slips = training.slips = slips_create(evaluation.arena);
    bool built = try_to_build(&evaluation, &training, options);
    arena_destroy(evaluation.arena);
    arena_destroy(training.arena);
    return built ? model : NULL;
}

Model *frontend_load(Arena *arena, const char *path, const FrontendOptions *options) {
    Sources sources;
    if (!sources_begin(&sources, arena, options->library, options->defines, options->define_count))
        return NULL;
    sources.reads_files = true;
    return sources_load(&sources, path, (Location){0}) ? evaluate_sources(arena, &sources, options) : NULL;
}

Model *frontend_load_text(Arena *arena, const char *name, const char *text, size_t size,
                          const FrontendOptions *options) {
    Sources sources;
    if (!sources_begin(&sources, arena, options->library, options->defines, options->define_count))
        return NULL;
    return sources_add(&sources, name, text, size) ? evaluate_sources(arena, &sources, options) : NULL;
}

void frontend_begin_rehearsal(Evaluator *ev, Arena *arena, const Library *library) {
    *ev = (Evaluator){.arena = arena, .sources = NEW(arena, Sources), .model = NEW(arena, Model)};
    *ev->model = (Model){.arena = ev->arena, .sizes = size_table_create(arena)};
    ev->is_rehearsal = true;
    ev->bytes_forgiven = arena_used(arena);
    ev->limit_divisor = 1;
    ev->slips = slips_create(ev->arena);
    ENSURE(sources_begin(ev->sources, arena, library, NULL, 0));
    begin_run(ev);
}
