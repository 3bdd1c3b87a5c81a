#include "runtime/library/library.h"

#include "runtime/checkpoint/save.h"
#include "runtime/checkpoint/weights.h"
#include "runtime/library/call.h"
#include "runtime/library/turns.h"
#include "runtime/planning/planning.h"
#include "runtime/processor/processor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct Library {
    DlcProgram program;
    Session *session; // NULL if creation failed
    bool predict_only, has_weights;
    bool has_new_head;           // which no step has trained yet
    Call *training, *prediction; // the first is NULL with predict_only
    const void **results;        // by output
    Turns turns;
};

// Debian's static Jansson refers to stdin in a way that a shared library cannot hold. It does so only to name that
// stream in messages, so the library is linked with this in its place.
FILE *const __wrap_stdin = NULL;

enum { FAILED = 1 };

// Waits for the call's turn, which end_call ends. After a failed creation there is none, and that message stays.
static bool begin_call(Library *library) {
    if (!library || !library->session)
        return false;
    turn_begin(&library->turns);
    session_enter_thread(library->session);
    return true;
}

static int end_call(Library *library, bool succeeded) {
    session_leave_thread(library->session);
    return turn_end(&library->turns, succeeded);
}

static bool load(Library *library, WeightSource source) {
    bool has_new_head = false;
    WeightsRequest request = {&source, 1, .for_training = !library->predict_only, .has_new_layers = &has_new_head};
    call_forget_weights(library->training);
    call_forget_weights(library->prediction);
    if (!weights_load(library->session, &request, &library->turns.error))
        return false;
    library->has_weights = true;
    library->has_new_head = has_new_head;
    return true;
}

static bool give_first_weights(Library *library) {
    const DlcProgram *program = &library->program;
    if (!library->predict_only && !session_initialize(library->session, &library->turns.error))
        return false;
    library->has_weights = !library->predict_only || program->state_count == 0;
    return !program->weights || load(library, (WeightSource){.path = "the embedded weights",
                                                             .memory = program->weights,
                                                             .memory_bytes = program->weights_bytes});
}

static bool start(Library *library, LibraryOptions options) {
    const DlcProgram *program = &library->program;
    Error *error = &library->turns.error;
    if (options.batch_size < 0 || options.threads < 0)
        return FAIL(error, "batch_size and threads cannot be negative");
    if (!processor_select(&library->program, error))
        return false;
    library->predict_only = options.predict_only;
    library->results = allocate(program->output_count, sizeof(void *), error);
    if (!library->results)
        return false;
    SessionOptions settings = {.device.name = options.device ? options.device : "auto", .threads = options.threads};
    library->session = session_open(program, settings, error);
    if (!library->session)
        return false;
    library->session->seed = options.seed;
    Workload workload = {.tasks = TASK_PREDICT | (options.predict_only ? 0 : TASK_INITIALIZE | TASK_TRAIN),
                         .batch_size = options.batch_size ? options.batch_size : program->batch_size};
    return session_plan(library->session, workload, error) && session_start(library->session, error) &&
           (library->prediction = call_open(library->session, TASK_PREDICT, error)) &&
           (options.predict_only || (library->training = call_open(library->session, TASK_TRAIN, error))) &&
           give_first_weights(library);
}

static void stop(Library *library) {
    call_close(library->training);
    call_close(library->prediction);
    session_close(library->session);
    library->training = library->prediction = NULL;
    library->session = NULL;
}

int dlc_library_create(Library **created, const LibraryOptions *options) {
    Library *library = created ? *created = calloc(1, sizeof *library) : NULL;
    if (!library)
        return FAILED;
    turns_open(&library->turns);
    turn_begin(&library->turns);
    if (!start(library, options ? *options : (LibraryOptions){0}))
        stop(library);
    return end_call(library, library->session != NULL);
}

const char *dlc_library_error(Library *library) {
    return library ? turns_message(&library->turns) : "there is no model";
}

static bool is_given(Library *library, const void *pointer, const char *name) {
    return pointer || FAIL(&library->turns.error, "%s is NULL", name);
}

int dlc_library_load(Library *library, const char *path) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, is_given(library, path, "the path") && load(library, (WeightSource){.path = path}));
}

int dlc_library_set_flag(Library *library, const char *name, double value) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, is_given(library, name, "the name") &&
                                 session_set_flag(library->session, name, value, &library->turns.error));
}

int dlc_library_set_seed(Library *library, uint64_t seed) {
    if (!begin_call(library))
        return FAILED;
    library->session->seed = seed;
    return end_call(library, true);
}

static bool has_inputs(Library *library, Call *call, void *const *inputs) {
    return is_given(library, inputs, "inputs") && call_begin(call, inputs, &library->turns.error);
}

static bool may_train(Library *library, const char *action) {
    return !library->predict_only || FAIL(&library->turns.error, "a model created with predict_only cannot %s", action);
}

static bool train_step(Library *library, int64_t rows, void *const *inputs, double *loss) {
    Session *session = library->session;
    Error *error = &library->turns.error;
    if (!program_can(&library->program, TASK_TRAIN))
        return FAIL(error, "%s has no loss, so it cannot train", library->program.source_name);
    if (rows < 1 || rows > session->workload.batch_size)
        return FAIL(error, "a step takes 1 to %" PRId64 " rows, which is the batch size, not %" PRId64,
                    session->workload.batch_size, rows);
    session->loss_sum = 0;
    session->loss_rows = 0;
    void *const *batch =
        has_inputs(library, library->training, inputs) ? call_take_batch(library->training, 0, rows, error) : NULL;
    if (!batch || !session_train(session, batch, rows, error) || !session_settle(session, error))
        return false;
    library->has_new_head = false;
    if (loss)
        *loss = session->loss_sum / (double)session->loss_rows;
    return true;
}

int dlc_library_train_step(Library *library, int64_t rows, void *const *inputs, double *loss) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, may_train(library, "train") && train_step(library, rows, inputs, loss));
}

static bool predict_batch(Library *library, int64_t first, int64_t rows, void *const *outputs) {
    Error *error = &library->turns.error;
    void *const *batch = call_take_batch(library->prediction, first, rows, error);
    if (!batch || !session_infer(library->session, TASK_PREDICT, batch, rows, first, library->results, error))
        return false;
    call_give_outputs(library->prediction, library->results, outputs);
    return true;
}

static bool predict(Library *library, int64_t rows, void *const *inputs, void *const *outputs) {
    Error *error = &library->turns.error;
    if (!program_can(&library->program, TASK_PREDICT))
        return FAIL(error, "%s has no output, so it cannot predict", library->program.source_name);
    if (!library->has_weights)
        return FAIL(error, "the model has no weights yet: load some first");
    if (library->has_new_head)
        return FAIL(error, "the model's head is new, since the folder lacks it: train it first, or load a trained one");
    if (rows < 0)
        return FAIL(error, "cannot predict %" PRId64 " rows", rows);
    if (!has_inputs(library, library->prediction, inputs) || !is_given(library, outputs, "outputs"))
        return false;
    int64_t most = library->session->rows;
    for (int64_t first = 0; first < rows; first += most)
        if (!predict_batch(library, first, rows - first < most ? rows - first : most, outputs))
            return false;
    return true;
}

int dlc_library_predict(Library *library, int64_t rows, void *const *inputs, void *const *outputs) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, predict(library, rows, inputs, outputs));
}

int dlc_library_output_shapes(Library *library, void *const *inputs, int64_t *shapes) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, is_given(library, inputs, "inputs") && is_given(library, shapes, "shapes") &&
                                 call_output_shapes(library->prediction, inputs, shapes, &library->turns.error));
}

int dlc_library_save(Library *library, const char *path) {
    if (!begin_call(library))
        return FAILED;
    return end_call(library, may_train(library, "save") && is_given(library, path, "the path") &&
                                 save_state(library->session, path, SAVE_WEIGHTS, NULL, NULL, &library->turns.error));
}

void dlc_library_destroy(Library *library) {
    if (!library)
        return;
    session_enter_thread(library->session);
    stop(library);
    free(library->results);
    turns_close(&library->turns);
    free(library);
}
