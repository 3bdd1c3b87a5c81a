#include "import/graph/graph_import.h"

#include "common/macros.h"
#include "frontend/frontend.h"
#include "import/graph/calls.h"
#include "import/graph/source.h"
#include "import/graph/translate.h"
#include "import/graph/weights_file.h"
#include "passes/rows/rows.h"

#include <string.h>

enum { MAX_PLACES_SHOWN = 3, MAX_BOUNDS_TRIED = 6, LEAST_BOUND_TRIED = 8 };

typedef struct {
    Arena *arena;
    const Library *library;
    const ForeignGraph *graph, *training;
    const char *weights;
} Job;

static bool list_refusals(const Program *program, Error *error) {
    error_format(error, "%s uses what dlc cannot import:", program->graph->path);
    FOR_EACH (refusal, program->refusals) {
        error_append(error, "\n  %.400s", refusal->what);
        for (int i = 0; i < MIN(refusal->places.count, MAX_PLACES_SHOWN); i++)
            error_append(error, "%s %s", i ? "," : "\n    in", foreign_shown(program->graph, refusal->places.items[i]));
        if (refusal->places.count > MAX_PLACES_SHOWN)
            error_append(error, " and %d more", refusal->places.count - MAX_PLACES_SHOWN);
    }
    return false;
}

// ---- Guesses ----

static bool is_usable(const Program *program) {
    bool has_output = program->rows == ROWS_ONE_BY_ONE;
    FOR_EACH (output, program->outputs)
        has_output |= output->row_axis >= 0 || output->is_loss;
    return has_output && !program->refusals.count;
}

// The longest axis of any stored tensor that is shorter than `limit`, or 0.
static int64_t next_bound(const ForeignGraph *graph, int64_t limit) {
    int64_t bound = 0;
    FOR_EACH (stored, graph->stored)
        for (int axis = 0; axis < (*stored)->rank; axis++)
            if ((*stored)->dims[axis] < limit && (*stored)->dims[axis] >= LEAST_BOUND_TRIED)
                bound = MAX(bound, (*stored)->dims[axis]);
    return bound;
}

// NULL unless the guess gives a program that can be used.
static Program *try_guess(const Job *job, Guess guess) {
    Program *program = translate(job->arena, job->library, job->graph, job->training, guess);
    return is_usable(program) ? program : NULL;
}

// The largest bound that the program gave a size for want of one in the file, or 0.
static int64_t largest_guessed_bound(const Program *program) {
    int64_t bound = 0;
    FOR_EACH (size, program->sizes)
        if (!size->most)
            bound = MAX(bound, size->bound);
    return bound;
}

// Two symbols may be one size. And where the file bounds no size, a table of positions may be too short for the usual
// bound. NULL if no such guess helps.
static Program *guess_sizes_again(const Job *job, const Program *failed) {
    bool may_merge = failed->sizes.count > 1;
    Program *program = may_merge ? try_guess(job, (Guess){failed->rows, .merges_sizes = true}) : NULL;
    int64_t bound = next_bound(job->graph, largest_guessed_bound(failed));
    for (int tries = 0; !program && bound && tries < MAX_BOUNDS_TRIED; tries++) {
        program = try_guess(job, (Guess){failed->rows, .bound = bound});
        if (!program && may_merge)
            program = try_guess(job, (Guess){failed->rows, .merges_sizes = true, .bound = bound});
        bound = next_bound(job->graph, bound);
    }
    return program;
}

// If no guess gives a usable program, this gives the first try, whose refusals are the plainest.
static Program *translate_with_sizes(const Job *job, RowsKind rows) {
    Program *first = translate(job->arena, job->library, job->graph, job->training, (Guess){.rows = rows});
    Program *better = NULL;
    if (is_usable(first) && first->likely_bound)
        better = try_guess(job, (Guess){rows, .bound = first->likely_bound});
    else if (!is_usable(first) && !first->lacks_rules)
        better = guess_sizes_again(job, first);
    return better ? better : first;
}

static bool keeps_rows_apart(Arena *arena, const Model *model) {
    const Graph *graph = entries_graph(&model->entries, DLC_TASK_PREDICT);
    if (!graph)
        return true;
    Rows *known = NEW_ARRAY(arena, Rows, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        known[id] = rows_of(arena, node, known);
        if (known[id].kind == ROWS_MIXED || known[id].kind == ROWS_REDUCED ||
            (node->op == OP_SIZE && dim_has_rows(node->attr.size)))
            return false;
    }
    return true;
}

static bool draws_random_numbers(const Program *program) {
    static const char *const draws[] = {"rand", "randn", "randint", "uniform", "normal", "multinomial"};
    FOR_EACH (term, program->terms)
        for (int i = 0; (*term)->is_live && (*term)->kind == TERM_FUNCTION && i < COUNT_OF(draws); i++)
            if (same_text((*term)->text, draws[i]))
                return true;
    return false;
}

// Writes the program, and has the front end check it. NULL if that finds fault.
static const Model *write_source(const Job *job, Program *program, Text *text) {
    *text = (Text){.arena = job->arena};
    calls_settle(program);
    if (job->graph->is_training && !job->training && draws_random_numbers(program))
        program_warn(program, "the model draws random numbers in training, and so will the program's evaluation; "
                              "give both graphs, with --training-graph");
    source_write(program, job->weights, text);
    return frontend_load_text(job->arena, "the imported program", text->bytes, text->length,
                              &(FrontendOptions){.library = job->library});
}

static bool has_dynamic_rows(const ForeignGraph *graph) {
    const ForeignValue *first = graph->inputs.items[0];
    for (int axis = 0; axis < first->rank; axis++)
        if (first->axes[axis].symbol && (axis == 0 || strcasestr(first->axes[axis].symbol, "batch")))
            return true;
    return false;
}

// Gives whether the program will do, and is written.
static bool write_for_batches(const Job *job, Program *program, Text *text) {
    const Model *model = is_usable(program) ? write_source(job, program, text) : NULL;
    if (!model || keeps_rows_apart(job->arena, model))
        return model;
    if (program->rows == ROWS_DYNAMIC)
        program_warn(program, "the model may mix the rows of a batch; if so, its results depend on --batch-size");
    else
        program_warn(program, "the model mixes its rows, and is known to be right only at its own batch size of %lld",
                     (long long)program->example_rows);
    // What is right for one row is right for any number only if it keeps them apart.
    return program->rows == ROWS_DYNAMIC || program->example_rows > 1;
}

static Program *translate_one_by_one(const Job *job, const Program *batched) {
    Program *program = translate_with_sizes(job, ROWS_ONE_BY_ONE);
    const char *why =
        batched->refusals.count ? arena_format(job->arena, " (%.300s)", batched->refusals.items[0].what) : "";
    program_warn(program,
                 "the model's batch size cannot vary%s, so each row is one whole example, and they run one after "
                 "another; a model that is exported with a dynamic batch size is faster",
                 why);
    return program;
}

Program *graph_to_source(const Library *library, const ForeignGraph *graph, const ForeignGraph *training,
                         const char *weights, Text *text, Error *error) {
    Job job = {text->arena, library, graph, training, weights};
    if (!graph->inputs.count || !graph->outputs.count) {
        error_format(error, "%s: the model has no tensor among its %s", graph->path,
                     graph->inputs.count ? "outputs" : "inputs");
        return NULL;
    }
    Program *first = NEW(job.arena, Program);
    if (has_dynamic_rows(graph) || foreign_example_rows(graph)) {
        first = translate_with_sizes(&job, has_dynamic_rows(graph) ? ROWS_DYNAMIC : ROWS_RESTORED);
        if (write_for_batches(&job, first, text))
            return first;
    }
    Program *second = first->lacks_rules ? first : translate_one_by_one(&job, first);
    if (!is_usable(second))
        list_refusals(first->rows == ROWS_DYNAMIC && first->refusals.count ? first : second, error);
    else if (write_source(&job, second, text))
        return second;
    else
        error_format(error, "%s translates to a program that does not compile, for the reason above", graph->path);
    return NULL;
}

// ---- Files ----

static bool import_graphs(const ImportRequest *request, const ForeignGraph *graph, const ForeignGraph *training,
                          Text *text, Error *error) {
    Arena *arena = text->arena;
    if (training && graph->is_training && !training->is_training)
        return FAIL_USAGE(error, "%s was exported in training mode, and %s was not; swap them", graph->path,
                          training->path);
    int stem = (int)(strlen(request->output) - strlen(".dl"));
    const char *weights = arena_format(arena, "%.*s.safetensors", stem, request->output);
    const Program *program = graph_to_source(library_parse(arena), graph, training, basename(weights), text, error);
    if (!program || !weights_file_write(program, weights, error))
        return false;
    FOR_EACH (warning, graph->warnings)
        note(request->messages, "warning: %s", *warning);
    FOR_EACH (warning, program->warnings)
        note(request->messages, "warning: %s", *warning);
    return true;
}

bool import_graph(const ImportRequest *request, ForeignReader *read, Text *text, Error *error) {
    ForeignGraph graph = {0}, training = {0};
    bool ok =
        foreign_read(&graph, text->arena, request->path, read, error) &&
        (!request->training_graph || foreign_read(&training, text->arena, request->training_graph, read, error)) &&
        import_graphs(request, &graph, request->training_graph ? &training : NULL, text, error);
    foreign_close(&graph);
    foreign_close(&training);
    return ok;
}
