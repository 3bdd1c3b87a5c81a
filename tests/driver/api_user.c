// Uses api_model.dl through dlc_api.h alone. Its argument is the device, and it writes to the current folder.
#include "dlc_api.h"
#include "tests/unit/check.h"

#include <pthread.h>

dlc_api_getter model_dlc_api;

enum { ROWS = 6 };

#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})
#define SUCCEEDS(call) CHECK_THAT((call) == DLC_OK, "%s: %s", #call, error.message)
#define FAILS(call, status, text)                                                                                      \
    CHECK_THAT((call) == (status) && strstr(error.message, text), "%s: the message is \"%s\"", #call, error.message)

static const dlc_api *api;
static _Thread_local dlc_error error;

static float transposed[3][2][ROWS]; // x, with its axes reversed
static const int64_t TRANSPOSED_STRIDES[] = {4, 4 * ROWS, 8 * ROWS};
static const int16_t WORDS[] = {1, 2, 3, 4, 5, 6};
static dlc_array word_rows[ROWS];
static const char *const TOWNS[] = {"Oslo", "Lima", NULL, "Oslo", "Lima", "Oslo"};
static const char *const KINDS[] = {"dog", "cat", "cat", "dog", "cat", "dog"};
static const dlc_column COLUMNS[] = {{"x", {DLC_TYPE_F32, 3, {ROWS, 2, 3}, transposed, TRANSPOSED_STRIDES}},
                                     {"words", {DLC_TYPE_ARRAY, 1, {ROWS}, word_rows, NULL}},
                                     {"town", {DLC_TYPE_TEXT, 1, {ROWS}, TOWNS, NULL}},
                                     {"kind", {DLC_TYPE_TEXT, 1, {ROWS}, KINDS, NULL}}};
static const dlc_table DATA = {4, COLUMNS};

static void make_data(void) {
    for (int row = 0; row < ROWS; row++) {
        transposed[2][0][row] = (float)row / 8;
        word_rows[row] = (dlc_array){DLC_TYPE_I16, 1, {row}, WORDS, NULL};
    }
}

static void check_description(void) {
    const dlc_description *described = api->describe();
    CHECK_INT(described->abilities, DLC_CAN_FIT | DLC_CAN_EVALUATE | DLC_CAN_PREDICT);
    CHECK_INT(described->input_count, 4);
    CHECK_STRING(described->inputs[1].declaration, "i32[batch, length]");
    CHECK(described->inputs[1].varying_axes == 3 && described->inputs[1].shape[1] == 8);
    CHECK_STRING(described->inputs[2].reader, "category");
    CHECK_STRING(described->inputs[2].columns[0], "town");
    CHECK(described->outputs[0].type == DLC_TYPE_F32 && described->outputs[1].type == DLC_TYPE_I32);
    CHECK(described->weight_count == 3 && described->metric_count == 1 && described->flags[0].value == 1);
}

static int stop_at_validation(const dlc_event *event, void *user) {
    *(int *)user += event->kind == DLC_EVENT_MESSAGE && strstr(event->text, "validation at step") == event->text;
    return *(int *)user == 3;
}

static void train(const char *device) {
    int validations = 0;
    dlc_call stopped = {OPTIONS("--device", device), &DATA, &DATA, stop_at_validation, &validations};
    FAILS(api->fit(&stopped, &error), DLC_STOPPED, "interrupted");
    CHECK_INT(validations, 3);
    SUCCEEDS(api->fit(&(dlc_call){OPTIONS("--device", device, "--resume"), .data = &DATA}, &error));
}

static void *predict_again_and_again(void *context) {
    for (int scale = 1; scale <= 4; scale++) {
        char setting[16];
        snprintf(setting, sizeof setting, "scale=%d", scale);
        dlc_call call = {OPTIONS("--decode", "guess=kind", scale % 2 ? "--set" : NULL, setting), .data = &DATA};
        dlc_table *result;
        SUCCEEDS(api->predict(context, &call, &result, &error));
        CHECK_INT(result->count, 4);
        for (int row = 0; row < ROWS; row++) {
            const dlc_array *running = (const dlc_array *)result->columns[3].array.values + row;
            CHECK_STRING(((const char *const *)result->columns[1].array.values)[row], KINDS[row]);
            CHECK_NEAR(((const float *)result->columns[2].array.values)[row], (scale % 2 ? scale : 1) * row / 8.0, 0);
            CHECK_INT(running->shape[0], row);
            CHECK(row == 0 || ((const int32_t *)running->values)[row - 1] == row * (row + 1) / 2);
        }
        api->free_table(result);
    }
    return NULL;
}

static void check_refusals(dlc_context *context) {
    static const struct {
        dlc_array x;
        const char *message;
    } cases[] = {
        {{DLC_TYPE_F32, 3, {ROWS, 3, 2}, transposed, NULL}, "its shape is [6, 3, 2], but x is f32[batch, 2, 3]"},
        {{DLC_TYPE_F32, 3, {5, 2, 3}, transposed, NULL}, "it has 6 rows, but \"x\" has 5"},
        {{DLC_TYPE_F32, 3, {ROWS, 2, 3}, NULL, NULL}, "its values are NULL"},
        {{DLC_TYPE_F32, 2, {ROWS, -1}, transposed, NULL}, "cannot have the size -1"},
        {{DLC_TYPE_F32, 10, {ROWS}, transposed, NULL}, "10 axes"},
        {{99, 1, {ROWS}, transposed, NULL}, "its type, 99,"}};
    dlc_table *result;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        dlc_column columns[] = {{"x", cases[i].x}, COLUMNS[1], COLUMNS[2]};
        dlc_call call = {.data = &(dlc_table){3, columns}};
        FAILS(api->predict(context, &call, &result, &error), DLC_FAILED, cases[i].message);
        CHECK(!result);
    }
    FAILS(api->predict(context, &(dlc_call){.data = &(dlc_table){2, COLUMNS + 1}}, &result, &error), DLC_MISSING_COLUMN,
          "the input x: f32[batch, 2, 3] is missing from the data");
    FAILS(api->predict(context, NULL, &result, &error), DLC_WRONG_USAGE, "needs --data");
    FAILS(api->predict(NULL, NULL, &result, &error), DLC_WRONG_USAGE, "the context is NULL");
    FAILS(api->predict(context, &(dlc_call){OPTIONS("--weights", "other"), .data = &DATA}, &result, &error),
          DLC_WRONG_USAGE, "when the model is opened");
    FAILS(api->generate(context, &(dlc_call){.data = &DATA}, &result, &error), DLC_FAILED, "no `generate` block");
}

int main(int count, char **words) {
    CHECK(count == 2 && !model_dlc_api(DLC_API_VERSION + 1));
    api = model_dlc_api(DLC_API_VERSION);
    make_data();
    check_description();
    train(words[1]);

    dlc_model *model;
    FAILS(api->open_model(&(dlc_call){.options = OPTIONS("--device", words[1], "--weights", "absent")}, &model, &error),
          DLC_FAILED, "absent");
    dlc_call opening = {.options = OPTIONS("--device", words[1], "--weights", "run/last.safetensors")};
    SUCCEEDS(api->open_model(&opening, &model, &error));
    CHECK(strstr(api->device(model), words[1]));
    CHECK_STRING(((const char *const *)api->labels(model)->columns[0].array.values)[1], "dog");
    SUCCEEDS(api->save(model, "saved.safetensors", &error));
    dlc_context *contexts[2];
    for (int i = 0; i < 2; i++)
        SUCCEEDS(api->open_context(model, &contexts[i], &error));
    api->close_model(model);

    check_refusals(contexts[0]);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, predict_again_and_again, contexts[i % 2]) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);

    dlc_table *scores;
    SUCCEEDS(api->evaluate(contexts[1], &(dlc_call){OPTIONS("--batch-size", "5"), .data = &DATA}, &scores, &error));
    CHECK_STRING(scores->columns[1].name, "acc");
    CHECK_NEAR(*(const double *)scores->columns[1].array.values, 1, 0);
    api->free_table(scores);
    for (int i = 0; i < 2; i++)
        api->close_context(contexts[i]);
    return 0;
}
