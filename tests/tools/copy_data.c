// Stands in for a program whose outputs are its inputs, so that readers and writers can be tested and timed without
// compiling a model:
//
//   copy_data image:u8:28,28 label:i32 --data train.csv --out copy.npz
//
// It takes the data flags, and prints the number of rows, the label maps and its own costs as JSON.
#include "common/base/tensor.h"
#include "frontend/tokenizer/wordpiece.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/writers/predictions.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_INPUTS = 16 };

typedef struct {
    DlcTensor inputs[MAX_INPUTS];
    bool used[MAX_INPUTS];
    DlcReader readers[MAX_INPUTS];
    const char *columns[MAX_INPUTS][2];
    char *vocabulary;
    Arena *tokenizers; // NULL while there are none
    DataOptions options;
    DatasetRequest request;
    FeedOrder order;
    FeedPosition start;
    int64_t epochs;
    const char *out;
} Copy;

static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static long status_field(const char *name) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "re");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0)
            value = strtol(line + strlen(name), NULL, 10);
    if (status)
        fclose(status);
    return value;
}

// NAME:TYPE[:DIMS]. A '?' in front marks an input that the command does not use, and a '~' the bound of a ragged axis.
static void add_input(Copy *copy, char *text) {
    DlcTensor *input = &copy->inputs[copy->request.input_count];
    copy->used[copy->request.input_count++] = *text != '?';
    text += *text == '?';
    input->name = strsep(&text, ":");
    for (const char *type = strsep(&text, ":"); strcmp(type, dlc_type_name(input->type)) != 0;)
        input->type++;
    for (; text; input->rank++) {
        bool is_ragged = *text == '~';
        input->extents[input->rank].variable = is_ragged ? DLC_FIRST_OWN_VARIABLE : DLC_ONE;
        input->dims[input->rank] = strtoll(strsep(&text, ",") + is_ragged, NULL, 10);
    }
}

// PART,LOWERCASE,STRIP_ACCENTS,COLUMN[,COLUMN] gives the last input a reader, with the vocabulary in vocab.txt.
static bool add_wordpiece(Copy *copy, char *text, Error *error) {
    if (!copy->vocabulary) {
        copy->tokenizers = arena_create();
        FILE *file = fopen("vocab.txt", "re");
        if (!file)
            return FAIL_ERRNO(error, "cannot open vocab.txt");
        bool ok = getdelim(&copy->vocabulary, &(size_t){0}, '\0', file) > 0;
        fclose(file);
        if (!ok)
            return FAIL(error, "vocab.txt is empty");
    }
    DlcReader *reader = &copy->readers[copy->request.input_count - 1];
    const char **columns = copy->columns[copy->request.input_count - 1];
    *reader = (DlcReader){DLC_READER_WORDPIECE, &dlc_wordpiece_reader, .columns = columns};
    WordpieceSettings settings = {.vocabulary = copy->vocabulary};
    reader->part = strtoll(strsep(&text, ","), NULL, 10);
    settings.lowercase = strtoll(strsep(&text, ","), NULL, 10);
    settings.strip_accents = strtoll(strsep(&text, ","), NULL, 10);
    while (text && reader->column_count < 2)
        columns[reader->column_count++] = strsep(&text, ",");
    const DlcTokenizer *tokenizer = wordpiece_compile(copy->tokenizers, &settings, error);
    if (!tokenizer)
        return false;
    reader->tokens = wordpiece_tokenizing(tokenizer, reader->column_count);
    reader->pad_token = reader->part == DLC_TOKEN_IDS ? tokenizer->pad_token : 0;
    return true;
}

static bool set_flag(Copy *copy, const char **sources, const char *name, char *value, Error *error) {
    const struct {
        const char *name;
        int64_t *number;
    } numbers[] = {
        {"batch-size", &copy->order.batch_size}, {"shard", &copy->order.shard}, {"shards", &copy->order.shard_count},
        {"epoch", &copy->start.epoch},           {"row", &copy->start.row},     {"epochs", &copy->epochs}};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (strcmp(name, numbers[i].name) == 0)
            return (*numbers[i].number = strtoll(value, NULL, 10)) >= 0;
    for (const Option *flag = data_options; flag->name; flag++)
        if (strcmp(name, flag->name + strlen("--")) == 0) {
            if (flag->set(flag, value, (char *)&copy->options + flag->field, error))
                return true;
            error->cause = ERROR_USAGE;
            return false;
        }
    if (strcmp(name, "maps") == 0) { // stored label maps, which also mean that this is not training
        copy->request.for_training = false;
        return label_maps_load(copy->request.labels, value, "--maps", error);
    }
    if (strcmp(name, "wordpiece") == 0)
        return add_wordpiece(copy, value, error);
    bool is_label_image = strcmp(name, "label-image") == 0;
    if (is_label_image || strcmp(name, "image") == 0) { // CENTER_CROP,COLUMN gives the last input a reader
        DlcReader *reader = &copy->readers[copy->request.input_count - 1];
        const char **columns = copy->columns[copy->request.input_count - 1];
        *reader = (DlcReader){is_label_image ? DLC_READER_LABEL_IMAGE : DLC_READER_IMAGE,
                              is_label_image ? &dlc_label_image_reader : &dlc_image_reader, columns, 1,
                              .center_crop = strtod(strsep(&value, ","), NULL)};
        columns[0] = value;
        copy->request.images = &dlc_image_support;
    } else if (strcmp(name, "threads") == 0) {
        copy->request.threads = (int)strtol(value, NULL, 10);
    } else if (strcmp(name, "data") == 0) {
        sources[copy->request.source_count++] = value;
    } else if (strcmp(name, "out") == 0) {
        copy->out = value;
    } else if (strcmp(name, "seed") == 0) {
        copy->order.shuffle = true;
        copy->order.seed = strtoull(value, NULL, 10);
    } else {
        return FAIL_USAGE(error, "unknown flag --%s", name);
    }
    return true;
}

static bool copy_batches(const Copy *copy, Feed *feed, Predictions *predictions, Error *error) {
    Batch batch = {.next = copy->start};
    while (batch.next.epoch < copy->start.epoch + copy->epochs) {
        if (!feed_read(feed, batch.next, &batch, error) ||
            (predictions && !predictions_write(predictions, &batch.inputs, batch.rows, error)))
            return false;
    }
    return !predictions || predictions_commit(predictions, error);
}

// Unused inputs are declared last, so the used ones can serve as the outputs.
static bool run_copy(const Copy *copy, Error *error) {
    int64_t outputs = 0;
    while (outputs < copy->request.input_count && copy->used[outputs])
        outputs++;
    if (copy->out && !predictions_check(copy->out, copy->inputs, outputs, &copy->options, error))
        return false;
    double start = cpu_seconds();
    Dataset *dataset = dataset_open(&copy->request, error);
    double opened = cpu_seconds();
    Feed *feed = dataset ? feed_open(dataset, &copy->order, error) : NULL;
    Predictions *predictions =
        feed && copy->out ? predictions_open(copy->out, copy->inputs, outputs, dataset, error) : NULL;
    bool ok = feed && (predictions || !copy->out) && copy_batches(copy, feed, predictions, error);
    char *maps = label_maps_to_json(copy->request.labels);
    if (ok)
        printf("{\"rows\": %jd, \"maps\": %s, \"open_seconds\": %g, \"feed_seconds\": %g, \"threads\": %ld, "
               "\"peak_bytes\": %ld, \"planned_bytes\": %jd}\n",
               dataset_rows(dataset), maps ? maps : "{}", opened - start, cpu_seconds() - opened,
               status_field("Threads:"), 1024 * status_field("VmHWM:"),
               dataset_planned_bytes(&copy->request, copy->order.batch_size));
    free(maps);
    predictions_close(predictions);
    feed_close(feed);
    dataset_close(dataset);
    return ok;
}

int main(int count, char **arguments) {
    Copy copy = {.order.batch_size = 7, .epochs = 1};
    const char **sources = calloc(count, sizeof *sources);
    copy.request = (DatasetRequest){.sources = sources,
                                    .inputs = copy.inputs,
                                    .used = copy.used,
                                    .options = &copy.options,
                                    .labels = label_maps_new(),
                                    .for_training = true,
                                    .notes = stderr,
                                    .readers = copy.readers};
    Error error = {0};
    bool ok = true;
    for (int i = 1; ok && i < count; i++) {
        if (strncmp(arguments[i], "--", 2) != 0) {
            add_input(&copy, arguments[i]);
        } else {
            ok = set_flag(&copy, sources, arguments[i] + 2, arguments[i + 1], &error);
            i++;
        }
    }
    ok = ok && run_copy(&copy, &error);
    label_maps_free(copy.request.labels);
    free(sources);
    free(copy.vocabulary);
    if (copy.tokenizers)
        arena_destroy(copy.tokenizers);
    if (!ok)
        fprintf(stderr, "error: %s\n", error.message);
    return ok ? 0 : error_status(&error);
}
