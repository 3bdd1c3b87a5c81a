// Runs a model through the interpreter of graphs, as the tests' oracle.
//
//   interpret MODEL.dl [PASS]... < COMMANDS
//
// The named passes run first. Training needs `differentiate`. The commands are words and numbers:
//
//   rows N                    the size of the batches that follow
//   ranks N                   how many share a batch in the entry `shard`; the last one's results are shown
//   double 0|1                whether f32 values keep double precision
//   control NUMBER VALUE      sets a DlcControl
//   input NAME VALUE...       as many values as it has elements
//   state NAME VALUE...
//   run ENTRY                 prints "KIND NAME VALUE..." for each result and then "end", and updates the states
//
// Each run of `eval` or `validate` gathers its partials, and `metrics` takes all that were gathered.
#include "tests/oracle/interpret.h"
#include "common/abi/exchange.h"
#include "common/macros.h"
#include "frontend/frontend.h"
#include "ir/inspect.h"
#include "ir/scalar.h"
#include "passes/batches/passes.h"
#include "passes/decompose/passes.h"
#include "passes/evaluation/passes.h"
#include "passes/gradient/passes.h"
#include "passes/precision/passes.h"
#include "passes/simplify/passes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORD = 256 };

typedef struct {
    Model *model;
    Environment environment;
    int64_t gathered_rows;
    int ranks;
} Session;

static bool read_word(char word[MAX_WORD]) {
    return scanf("%255s", word) == 1;
}

static double read_number(void) {
    char word[MAX_WORD];
    ENSURE(read_word(word));
    return strtod(word, NULL);
}

static double *read_values(const Session *session, const Declaration *tensor) {
    int64_t count = dim_at(shape_elements(&tensor->shape), session->environment.rows);
    double *values = NEW_ARRAY(session->model->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = read_number();
    return values;
}

static void read_tensor(Session *session, bool is_input, const char *name) {
    const Model *model = session->model;
    for (int i = 0; i < (is_input ? model->inputs.count : model->states.count); i++) {
        const Declaration *tensor = is_input ? &model->inputs.items[i] : &model->states.items[i].tensor;
        if (strcmp(tensor->name, name) == 0) {
            (is_input ? session->environment.inputs : session->environment.states)[i] = read_values(session, tensor);
            return;
        }
    }
    INTERNAL_ERROR("nothing is called %s", name);
}

static void print_values(const char *kind, const char *name, const Array *value) {
    printf("%s %s", kind, name);
    for (int64_t i = 0; i < value->count; i++)
        printf(" %.17g", value->data[i]);
    printf("\n");
}

static void gather(Session *session, int index, const Array *value) {
    DlcGathering gathering = session->model->partials.items[index].gathering;
    int64_t before = session->gathered_rows, rows = session->environment.rows;
    int64_t kept = gathering == DLC_GATHER_COLUMN ? value->count / rows * before : 0;
    const double *old = session->environment.partials[index];
    double *all = NEW_ARRAY(session->model->arena, double, kept + value->count);
    for (int64_t i = 0; i < kept; i++)
        all[i] = old[i];
    for (int64_t i = 0; i < value->count; i++) {
        Op op = gathering == DLC_GATHER_SUM ? OP_ADD : gathering == DLC_GATHER_MAX ? OP_MAXIMUM : OP_MINIMUM;
        if (!before || gathering == DLC_GATHER_COLUMN)
            all[kept + i] = value->data[i];
        else if (gathering == DLC_GATHER_MEAN)
            all[i] = (old[i] * (double)before + value->data[i] * (double)rows) / (double)(before + rows);
        else
            all[i] = scalar_apply(op, TYPE_F64, (double[]){old[i], value->data[i]});
    }
    session->environment.partials[index] = all;
}

static void take_result(Session *session, const Result *result, const Array *value) {
    const Model *model = session->model;
    switch (result->role) {
    case RESULT_LOSS: print_values("loss", "loss", value); break;
    case RESULT_OUTPUT: print_values("output", model->outputs.items[result->index].name, value); break;
    case RESULT_METRIC: print_values("metric", model->metrics.items[result->index].name, value); break;
    case RESULT_LOGITS: print_values("logits", "logits", value); break;
    case RESULT_RATE: print_values("rate", model->rates.items[result->index].name, value); break;
    case RESULT_PARTIAL: gather(session, result->index, value); break;
    case RESULT_STATE:
        print_values("state", model->states.items[result->index].tensor.name, value);
        session->environment.states[result->index] = value->data;
    }
}

static const Array *run_shards(const Session *session, const Graph *graph, const Environment *whole) {
    const Model *model = session->model;
    Environment *shards = NEW_ARRAY(model->arena, Environment, session->ranks);
    for (int rank = 0; rank < session->ranks; rank++) {
        int64_t start = dlc_shard_start(whole->rows, rank, session->ranks);
        int64_t rows = dlc_shard_start(whole->rows, rank + 1, session->ranks) - start;
        start = rows ? start : 0;
        Environment *shard = &shards[rank];
        *shard = *whole;
        shard->rows = MAX(rows, 1);
        shard->control[DLC_CONTROL_WHOLE_ROWS] = (int32_t)whole->rows;
        shard->control[DLC_CONTROL_SHARD_START] = (int32_t)start;
        shard->control[DLC_CONTROL_SHARD_ROWS] = (int32_t)rows;
        shard->inputs = NEW_ARRAY(model->arena, double *, model->inputs.count);
        for (int i = 0; i < model->inputs.count; i++)
            if (whole->inputs[i])
                shard->inputs[i] = whole->inputs[i] + dim_at(shape_elements(&model->inputs.items[i].shape), start);
    }
    return graph_interpret_ranks(model->arena, graph, shards, session->ranks)[session->ranks - 1];
}

// As the runtime does after each micro-batch: adds its rows to those that are kept for the update.
static void keep_rows(Session *session) {
    const Model *model = session->model;
    Environment *environment = &session->environment;
    for (int i = 0; i < model->states.count; i++) {
        const State *state = &model->states.items[i];
        if (state->role != DLC_STATE_ACCUMULATOR || state->owner < 0)
            continue;
        Dim elements = shape_elements(&state->tensor.shape);
        int64_t earlier = dim_at(elements, 1) * environment->control[DLC_CONTROL_FIRST_ROW];
        int64_t added = dim_at(elements, environment->rows);
        double *all = NEW_ARRAY(model->arena, double, earlier + added);
        memcpy(all, environment->states[i], (size_t)earlier * sizeof(double));
        memcpy(all + earlier, environment->states[state->owner], (size_t)added * sizeof(double));
        environment->states[i] = all;
    }
}

static void run_entry(Session *session, const Entry *entry) {
    const Graph *graph = entry->graph;
    Environment environment = session->environment;
    environment.task = entry->task;
    environment.is_shared = entry->traits & DLC_ENTRY_SHARED;
    if (entry->task == DLC_TASK_METRICS) {
        environment.rows = session->gathered_rows;
        session->gathered_rows = 0;
    }
    if ((entry->traits & DLC_ENTRY_UPDATES) && !(entry->traits & DLC_ENTRY_DIFFERENTIATES))
        environment.rows = environment.control[DLC_CONTROL_WHOLE_ROWS];
    const Array *values = environment.is_shared ? run_shards(session, graph, &environment)
                                                : graph_interpret(session->model->arena, graph, &environment);
    for (int i = 0; i < graph->results.count; i++)
        take_result(session, &graph->results.items[i], &values[graph->results.items[i].node->id]);
    if ((entry->traits & DLC_ENTRY_ON_PARTS) && (entry->traits & DLC_ENTRY_DIFFERENTIATES))
        keep_rows(session);
    if (entry->task == DLC_TASK_EVAL || entry->task == DLC_TASK_VALIDATE)
        session->gathered_rows += environment.rows;
    if (environment.fault.site_plus_one)
        printf("fault value %.17g\n", environment.fault.value);
}

// An entry that the model lacks has no results.
static void run_named_entry(Session *session, const char *name) {
    const Entry *entry = entries_find(&session->model->entries, name);
    if (entry)
        run_entry(session, entry);
    printf("end\n");
}

static void obey(Session *session, const char *command) {
    char name[MAX_WORD];
    ENSURE(read_word(name));
    long number = strtol(name, NULL, 10);
    if (strcmp(command, "rows") == 0)
        session->environment.rows = number;
    else if (strcmp(command, "ranks") == 0 && number > 0)
        session->ranks = (int)number;
    else if (strcmp(command, "double") == 0)
        session->environment.in_double = number != 0;
    else if (strcmp(command, "control") == 0 && number >= 0 && number < DLC_CONTROL_COUNT)
        session->environment.control[number] = (int32_t)read_number();
    else if (strcmp(command, "input") == 0 || strcmp(command, "state") == 0)
        read_tensor(session, strcmp(command, "input") == 0, name);
    else if (strcmp(command, "run") == 0)
        run_named_entry(session, name);
    else
        INTERNAL_ERROR("unknown command %s %s", command, name);
}

static bool decompose_all(Model *model, const PassOptions *options) {
    return pass_decompose(&(Compilation){.model = model, .options = *options, .entries = model->entries});
}

static bool run_pass(Model *model, const char *name) {
    static const struct {
        const char *name;
        bool (*run)(Model *model, const PassOptions *options);
    } passes[] = {
        {"exact_scalars", pass_exact_scalars},
        {"split_metrics", pass_split_metrics},
        {"average_weights", pass_average_weights},
        {"simplify", pass_simplify},
        {"differentiate", pass_differentiate},
        {"split_batches", pass_split_batches},
        {"partition", pass_partition},
        {"precision", pass_set_precision},
        {"decompose", decompose_all},
    };
    int found = 0;
    while (found < COUNT_OF(passes) && strcmp(passes[found].name, name) != 0)
        found++;
    ENSURE(found < COUNT_OF(passes));
    if (!passes[found].run(model, &(PassOptions){PRECISION_BF16, .optimize = true}))
        return false;
    FOR_EACH (entry, model->entries.list)
        graph_verify(model, entry->graph);
    return true;
}

static void serve(Model *model) {
    Arena *arena = model->arena;
    double *flags = NEW_ARRAY(arena, double, model->flags.count);
    for (int i = 0; i < model->flags.count; i++)
        flags[i] = model->flags.items[i].value;
    Session session = {model,
                       {.rows = 1,
                        .inputs = NEW_ARRAY(arena, double *, model->inputs.count),
                        .states = NEW_ARRAY(arena, double *, model->states.count),
                        .partials = NEW_ARRAY(arena, double *, model->partials.count),
                        .flags = flags},
                       0,
                       1};
    for (int i = 0; i < model->states.count; i++)
        session.environment.states[i] =
            NEW_ARRAY(arena, double, dim_at(shape_elements(&model->states.items[i].tensor.shape), 1));
    char command[MAX_WORD];
    while (read_word(command))
        obey(&session, command);
}

int main(int count, char **arguments) {
    ENSURE(count >= 2);
    Arena *arena = arena_create();
    Model *model = frontend_load(arena, arguments[1], &(FrontendOptions){0});
    bool ok = model != NULL;
    for (int i = 2; ok && i < count; i++)
        ok = run_pass(model, arguments[i]);
    if (ok)
        serve(model);
    arena_destroy(arena);
    return ok ? 0 : 1;
}
