#include "runtime/export/parts.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/tensor.h"
#include "common/bytes/bytes.h"
#include "common/macros.h"
#include "common/weights/convert.h"
#include "common/weights/format.h"
#include "common/weights/names.h"
#include "common/weights/new_header.h"

enum { PIECE_ELEMENTS = 4096 };

typedef struct {
    char *name;
    const WeightFile *file; // NULL for a layer that passes its input on: an identity matrix, or a bias of zeros
    const StoredTensor *tensor;
    const DlcAdapter *adapter; // to merge, or NULL
    bool is_average;
} Item;

typedef struct {
    const Exporter *exporter;
    Item *items;
    int64_t count, capacity;
    StoredTensor pooler[2]; // describes one that no file has
    AtomicFile file;
} Writer;

// ---- Which tensors, under which names ----

static bool add_item(Writer *writer, const char *name, Item item, Error *error) {
    if (!RESERVE(writer->items, writer->capacity, writer->count + 1, error) ||
        !(item.name = respelled_name(name, error)))
        return false;
    writer->items[writer->count++] = item;
    return true;
}

// The adapter that the state is a part of, or whose weight it is.
static const DlcAdapter *adapter_of(const DlcProgram *program, int64_t state) {
    for (const DlcAdapter *each = program->adapters; each && each < program->adapters + program->adapter_count; each++)
        if (state == each->weight || state == each->down || state == each->up)
            return each;
    return NULL;
}

// A program that names its class has that class's names. Any other gets those of the folder back.
static bool add_states(Writer *writer, Error *error) {
    const Exporter *exporter = writer->exporter;
    const DlcProgram *program = exporter->program;
    for (int64_t i = 0; i < program->state_count; i++) {
        const Match *match = &exporter->matches[i];
        const DlcAdapter *adapter = adapter_of(program, i);
        const StoredTensor *published = exporter->in_origin[i].tensor;
        const char *name = published && !exporter->class_name ? published->name : program->states[i].tensor.name;
        if (match->tensor && !check_average(match, error))
            return false;
        if (!match->tensor || (adapter && adapter->weight != i))
            continue;
        if (!published && !exporter->class_name)
            note(exporter->request->messages, "warning: the folder has no %s, so transformers may not know it", name);
        Item item = {.file = match->file, .tensor = match->tensor, .is_average = match->is_average};
        item.adapter = adapter && exporter->matches[adapter->up].tensor ? adapter : NULL;
        if (!add_item(writer, name, item, error))
            return false;
    }
    return true;
}

// The first part of the names, with its dot, if all have the same. Otherwise empty.
static Span shared_wrapper(const Writer *writer) {
    Span wrapper = {writer->items[0].name, (int64_t)strcspn(writer->items[0].name, ".") + 1};
    for (const Item *item = writer->items; item < writer->items + writer->count; item++)
        if (strncmp(item->name, wrapper.text, wrapper.length) != 0 || !strchr(item->name, '.'))
            wrapper.length = 0;
    return wrapper;
}

static const Item *item_ending_in(const Writer *writer, const char *ending) {
    for (int64_t i = 0; i < writer->count; i++)
        if (has_suffix(writer->items[i].name, ending))
            return &writer->items[i];
    return NULL;
}

// BERT without a head still has its pooler, though the program does not use it.
static bool add_pooler(Writer *writer, Error *error) {
    const Exporter *exporter = writer->exporter;
    if (item_ending_in(writer, "pooler.dense.weight"))
        return true;
    for (const WeightFile *file = exporter->files.items; file < exporter->files.items + exporter->files.count; file++)
        for (int64_t i = 0; file->source == exporter->origin->source && i < file->contents.count; i++) {
            const StoredTensor *tensor = &file->contents.tensors[i];
            const char *own_name = strstr(tensor->name, "pooler.dense.");
            if (own_name && !add_item(writer, exporter->class_name ? own_name : tensor->name,
                                      (Item){.file = file, .tensor = tensor}, error))
                return false;
        }
    return true;
}

// Only BERT and RoBERTa have such a table. Their classes expect a pooler, which not every folder has.
static bool make_missing_pooler(Writer *writer, Error *error) {
    const Item *table = item_ending_in(writer, "token_type_embeddings.weight");
    if (!writer->exporter->class_name || !table || table->tensor->rank != 2 ||
        item_ending_in(writer, "pooler.dense.weight"))
        return true;
    int64_t width = table->tensor->dims[1];
    writer->pooler[0] = (StoredTensor){"pooler.dense.weight", "F32", 2, {width, width}, .elements = width * width};
    writer->pooler[1] = (StoredTensor){"pooler.dense.bias", "F32", 1, {width}, .elements = width};
    note(writer->exporter->request->messages, "the folder has no pooler, so one with an identity matrix is written");
    return add_item(writer, writer->pooler[0].name, (Item){.tensor = &writer->pooler[0]}, error) &&
           add_item(writer, writer->pooler[1].name, (Item){.tensor = &writer->pooler[1]}, error);
}

static bool list_items(Writer *writer, Error *error) {
    if (!add_states(writer, error))
        return false;
    if (!exports_bare_model(writer->exporter))
        return true;
    int64_t dropped = writer->count && writer->exporter->class_name ? shared_wrapper(writer).length : 0;
    for (Item *item = writer->items; item < writer->items + writer->count; item++)
        memmove(item->name, item->name + dropped, strlen(item->name + dropped) + 1);
    return add_pooler(writer, error) && make_missing_pooler(writer, error);
}

// ---- Their bytes ----

// Whole numbers keep their type.
static const TypeFacts *written_type(const Writer *writer, const Item *item) {
    return is_real_dtype(item->tensor->dtype) ? dlc_type_facts(writer->exporter->request->type)
                                              : dtype_facts(item->tensor->dtype);
}

static bool write_header(Writer *writer, Error *error) {
    NewHeader header;
    bool ok = new_header_open(&header, json_pack("{ss}", "format", "pt"), error);
    for (const Item *item = writer->items; ok && item < writer->items + writer->count; item++)
        ok = new_header_add(&header, item->name, written_type(writer, item)->dtype, item->tensor->rank,
                            item->tensor->dims, error);
    ok = ok && new_header_write(&header, writer->file.stream, writer->file.path, error);
    new_header_close(&header);
    return ok;
}

// Turns the stored values of a moving average into those of the weight that it stands for.
static void divide_average(const Writer *writer, const WeightFile *file, float *values, int64_t count) {
    float divisor =
        average_divisor(stored_decay(&file->contents, writer->exporter->program), stored_step(&file->contents));
    for (int64_t i = 0; i < count; i++)
        values[i] /= divisor;
}

// A new array for free(), or NULL.
static float *read_whole(const Writer *writer, const Match *match, Error *error) {
    float *values = allocate(match->tensor->elements, sizeof(float), error);
    if (!values || !read_floats(&match->file->contents, match->tensor, 0, match->tensor->elements, values, error)) {
        free(values);
        return NULL;
    }
    if (match->is_average)
        divide_average(writer, match->file, values, match->tensor->elements);
    return values;
}

typedef struct {
    const DlcAdapter *adapter;
    float *down, *up;
    int64_t rank, inputs, columns; // the last, of the weight
} Change;

// To element number `position` of the weight.
static double change_at(const Change *change, int64_t position) {
    int64_t row = position / change->columns, column = position % change->columns;
    int64_t input = change->adapter->is_transposed ? row : column;
    int64_t output = change->adapter->is_transposed ? column : row;
    double sum = 0;
    for (int64_t k = 0; k < change->rank; k++)
        sum += (double)change->up[output * change->rank + k] * change->down[k * change->inputs + input];
    return change->adapter->scale * sum;
}

static bool is_on_diagonal(const StoredTensor *tensor, int64_t position) {
    return tensor->rank == 2 && position / tensor->dims[1] == position % tensor->dims[1];
}

static bool write_reals(Writer *writer, const Item *item, const Change *change, Error *error) {
    DlcType type = writer->exporter->request->type;
    float values[PIECE_ELEMENTS];
    uint16_t halves[PIECE_ELEMENTS];
    for (int64_t done = 0; done < item->tensor->elements; done += PIECE_ELEMENTS) {
        int64_t count = MIN(PIECE_ELEMENTS, item->tensor->elements - done);
        if (item->file && !read_floats(&item->file->contents, item->tensor, done, count, values, error))
            return false;
        if (item->file && item->is_average)
            divide_average(writer, item->file, values, count);
        for (int64_t i = 0; !item->file && i < count; i++)
            values[i] = is_on_diagonal(item->tensor, done + i) ? 1 : 0;
        for (int64_t i = 0; change && i < count; i++)
            values[i] = (float)(values[i] + change_at(change, done + i));
        for (int64_t i = 0; type == DLC_BF16 && i < count; i++)
            halves[i] = bfloat_from_double(values[i]);
        const void *bytes = type == DLC_BF16 ? (const void *)halves : values;
        if (fwrite(bytes, dlc_type_bytes(type), count, writer->file.stream) != (size_t)count)
            return FAIL_ERRNO(error, "cannot write %s", writer->file.path);
    }
    return true;
}

static bool write_merged(Writer *writer, const Item *item, Error *error) {
    const Match *down = &writer->exporter->matches[item->adapter->down];
    const Match *up = &writer->exporter->matches[item->adapter->up];
    Change change = {item->adapter,         read_whole(writer, down, error), read_whole(writer, up, error),
                     down->tensor->dims[0], down->tensor->dims[1],           item->tensor->dims[1]};
    bool ok = change.down && change.up && write_reals(writer, item, &change, error);
    free(change.down);
    free(change.up);
    return ok;
}

static bool write_as_stored(Writer *writer, const Item *item, Error *error) {
    char bytes[PIECE_ELEMENTS];
    for (int64_t done = 0; done < item->tensor->bytes; done += sizeof bytes) {
        int64_t count = MIN((int64_t)sizeof bytes, item->tensor->bytes - done);
        if (!safetensors_read(&item->file->contents, item->tensor, done, bytes, count, error))
            return false;
        fwrite(bytes, 1, count, writer->file.stream);
    }
    return true;
}

static bool write_item(Writer *writer, const Item *item, Error *error) {
    if (item->adapter)
        return write_merged(writer, item, error);
    if (is_real_dtype(item->tensor->dtype))
        return write_reals(writer, item, NULL, error);
    return write_as_stored(writer, item, error);
}

bool export_tensors(const Exporter *exporter, const char *path, Error *error) {
    Writer writer = {.exporter = exporter};
    bool ok = list_items(&writer, error) && atomic_file_open(&writer.file, path, error) && write_header(&writer, error);
    int64_t merged = 0;
    for (const Item *item = writer.items; ok && item < writer.items + writer.count; item++) {
        merged += item->adapter != NULL;
        ok = write_item(&writer, item, error);
    }
    ok = ok && atomic_file_commit(&writer.file, error);
    if (ok && merged)
        note(exporter->request->messages, "merged the adapters of %jd layers", merged);
    if (ok)
        note(exporter->request->messages, "wrote %jd tensors to %s", writer.count, path);
    atomic_file_discard(&writer.file);
    for (int64_t i = 0; i < writer.count; i++)
        free(writer.items[i].name);
    free(writer.items);
    return ok;
}
