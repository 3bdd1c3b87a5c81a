#include "tests/fuzz/harness.h"

#include "common/macros.h"
#include "frontend/tokenizer/wordpiece.h"
#include "runtime/data/dataset.h"
#include "runtime/data/images/image_support.h"
#include "runtime/data/images/image_threads.h"
#include "tests/fuzz/memory_file.h"

#include <stdlib.h>
#include <unistd.h>

enum { X, LABEL, IDS, PIXELS, FLAG, TOKENS, PHOTO, BOXES, POLYGONS, LABELS, DIFFICULT, INPUT_COUNT };
enum { BATCH_SIZE = 16, MOST_BATCHES = 64 };

static const DlcTensor inputs[INPUT_COUNT] = {
    [X] = {.name = "x", .type = DLC_F32, .rank = 1, .dims = {3}},
    [LABEL] = {.name = "label", .type = DLC_I32},
    [IDS] = {.name = "ids", .type = DLC_I32, .rank = 2, .dims = {2, 3}},
    [PIXELS] = {.name = "pixels", .type = DLC_U8, .rank = 2, .dims = {2, 2}},
    [FLAG] = {.name = "flag", .type = DLC_BOOL},
    [TOKENS] = {.name = "tokens", .type = DLC_I32, .rank = 1, .dims = {8}},
    [PHOTO] = {.name = "photo", .type = DLC_U8, .rank = 3, .dims = {3, 2, 5}},
    [BOXES] = {.name = "boxes", .type = DLC_F32, .rank = 2, .dims = {3, 4}},
    [POLYGONS] = {.name = "polygons", .type = DLC_F32, .rank = 2, .dims = {3, 8}},
    [LABELS] = {.name = "labels", .type = DLC_I32, .rank = 1, .dims = {3}},
    [DIFFICULT] = {.name = "difficult", .type = DLC_BOOL, .rank = 1, .dims = {3}},
};

// The same inputs with run-time sizes: first, last and several.
static void make_ragged(DlcTensor *tensors) {
    static const unsigned axes[INPUT_COUNT] = {
        [X] = BIT(0),     [IDS] = BIT(0) | BIT(1), [PIXELS] = BIT(1), [TOKENS] = BIT(0),    [PHOTO] = BIT(1) | BIT(2),
        [BOXES] = BIT(0), [POLYGONS] = BIT(0),     [LABELS] = BIT(0), [DIFFICULT] = BIT(0),
    };
    for (int i = 0; i < INPUT_COUNT; i++)
        FOR_BITS (axis, axes[i])
            tensors[i].extents[axis] = (DlcSize){1, DLC_FIRST_OWN_VARIABLE + axis};
}

static const DlcReader *make_readers(void) {
    static const char *const PHOTO_COLUMNS[] = {"file"}, *const TEXT_COLUMNS[] = {"a", "b"};
    static const WordpieceSettings WORDPIECE = {"[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n##a\n##b\n\u5317\n", .lowercase = true,
                                                .strip_accents = true};
    static DlcReader readers[INPUT_COUNT] = {
        [PHOTO] = {DLC_READER_IMAGE, &dlc_image_reader, PHOTO_COLUMNS, .column_count = 1},
        [TOKENS] = {DLC_READER_WORDPIECE, &dlc_wordpiece_reader, TEXT_COLUMNS, 2, .part = DLC_TOKEN_IDS},
    };
    static Arena *volatile arena; // which is kept, so that it is no leak
    if (!arena) {
        arena = arena_create();
        readers[TOKENS].tokens = wordpiece_tokenizing(wordpiece_compile(arena, &WORDPIECE, &(Error){0}), 2);
    }
    return readers;
}

// fuzz_seeds.py refers to these by position. After the last, they come again with ragged inputs.
static const struct Setup {
    const char *prefix;
    bool used[INPUT_COUNT];
    const char *id_column, *columns, *input, *labels;
} setups[] = {
    {"", .used = {true, true, true, true, true}, .id_column = "id"},
    {"", .used = {true, true}},
    {"", .used = {true, true, true}, .columns = "ids,x0..x2,label"},
    {"", .used = {true, true}, .input = "x=a,b..c", .labels = "label=cat,dog,7"},
    {"x=", .used = {true}},
    {"label=", .used = {[LABEL] = true}},
    {"ids=", .used = {[IDS] = true}},
    {"pixels=", .used = {[PIXELS] = true}},
    {"", .used = {[TOKENS] = true}},
    {"", .used = {[PHOTO] = true, true, true, true, true}, .id_column = "file"},
};

static void require(bool condition, const Error *error) {
    if (!condition) {
        fprintf(stderr, "unexpected: %s\n", error->message);
        abort();
    }
}

void fuzz_report(bool was_read, const Error *error) {
    require(was_read || error->message[0] != '\0', error);
    puts(was_read ? "read" : error->message);
}

// Only an image's pixels may prove damaged so late.
static void read_everything(const Dataset *dataset, Error *error) {
    const ImageColumn *images = &dataset->targets[PHOTO].images;
    if (images->most_decoding_bytes > IMAGE_THREAD_PLANNED_BYTES)
        return;
    Feed *feed = feed_open(dataset, &(FeedOrder){.batch_size = BATCH_SIZE, .shuffle = true}, error);
    require(feed, error);
    bool ok = true;
    for (Batch batch = {0}; ok && batch.next.epoch == 0 && batch.next.row < MOST_BATCHES * BATCH_SIZE;)
        ok = feed_read(feed, batch.next, &batch, error);
    require(ok || images->places, error);
    feed_close(feed);
    IdReader reader = {.ids = &dataset->targets[dataset->target_count - 1].ids};
    Span id;
    for (int64_t row = 0; row < reader.ids->rows; row++)
        require(id_reader_next(&reader, &id, error), error);
}

static void open_as(const struct Setup *setup, bool is_ragged, const char *path) {
    DlcTensor tensors[INPUT_COUNT];
    memcpy(tensors, inputs, sizeof inputs);
    if (is_ragged)
        make_ragged(tensors);
    DataOptions options = {.ids = {{setup->id_column}, setup->id_column != NULL},
                           .columns = setup->columns,
                           .inputs = {{setup->input}, setup->input != NULL},
                           .labels = {{setup->labels}, setup->labels != NULL}};
    char source[64];
    snprintf(source, sizeof source, "%s%s", setup->prefix, path);
    DatasetRequest request = {.sources = (const char *[]){source},
                              .source_count = 1,
                              .inputs = tensors,
                              .input_count = INPUT_COUNT,
                              .used = setup->used,
                              .options = &options,
                              .labels = label_maps_new(),
                              .for_training = true,
                              .readers = make_readers(),
                              .images = setup->used[PHOTO] ? &dlc_image_support : NULL};
    Error error = {0};
    Dataset *dataset = dataset_open(&request, &error);
    if (dataset)
        read_everything(dataset, &error);
    fuzz_report(dataset, &error);
    char *stored = label_maps_to_json(request.labels);
    require(!stored || label_maps_load(request.labels, stored, "the maps just made", &error), &error);
    free(stored);
    dataset_close(dataset);
    label_maps_free(request.labels);
}

int fuzz_data_file(const uint8_t *bytes, size_t size, bool (*is_format)(FileHead head)) {
    FileHead file = {bytes + 1, (int64_t)size - 1};
    bool is_gzip = file.count >= 2 && file.bytes[0] == 0x1F && file.bytes[1] == 0x8B;
    if (size == 0 || !(is_gzip || is_format(file)))
        return FUZZ_OTHER_FORMAT;
    bool is_ragged = bytes[0] / COUNT_OF(setups) % 2;
    MemoryFile copy = memory_file(file.bytes, (size_t)file.count);
    open_as(&setups[bytes[0] % COUNT_OF(setups)], is_ragged, copy.path);
    close(copy.descriptor);
    return FUZZ_DONE;
}

static const DataOptions no_options;

Extent fuzz_extent(const uint8_t *bytes, size_t size) {
    Error error = {0};
    Store *store = store_new(&no_options.files, &error);
    require(store && store_append(store, bytes, (int64_t)size, &error), &error);
    return store_extent(store);
}

int fuzz_annotations(const uint8_t *bytes, size_t size, bool (*read)(Extent file, Annotations *to, Error *error)) {
    Extent file = fuzz_extent(bytes, size);
    Annotations annotations = {"input", {40, 20}, .options = &no_options, .classes = &(YoloClasses){0}};
    Error error = {0};
    bool ok = read(file, &annotations, &error);
    for (int64_t i = 0; ok && i < annotations.objects.count; i++) {
        const Object *object = &annotations.objects.items[i];
        const double *box = object->box;
        require(box[0] <= MIN(box[2], 1) && box[1] <= MIN(box[3], 1) && box[2] >= 0 && box[3] >= 0, &error);
        require(object->label > 0 || (object->name && *object->name), &error);
    }
    fuzz_report(ok, &error);
    objects_free(&annotations.objects);
    store_release(file.store);
    return FUZZ_DONE;
}

bool starts_as_json(FileHead head) {
    Span text = span_trim((Span){(const char *)head.bytes, head.count});
    return text.length > 0 && (*text.text == '{' || *text.text == '[');
}
