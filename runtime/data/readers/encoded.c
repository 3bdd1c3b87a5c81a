#include "runtime/data/readers/encoded.h"

#include "common/bytes/bounds.h"
#include "common/macros.h"
#include "runtime/data/images/unreadable_images.h"

#include <jansson.h>
#include <stdlib.h>

enum { MOST_COLUMNS_TOLD = 64 };

static int64_t raw_bytes(const DlcEncoding *settings) {
    return settings->code ? settings->columns * settings->code->raw_bytes : 0;
}

// Training keeps what came with the weights, since that is what they take their inputs to mean.
static bool open_encoding(const DatasetRequest *request, Target *target, Error *error) {
    const json_t *learned = label_maps_learned(request->labels);
    bool may_learn = request->for_training && target->reader->encoding.learns;
    if (!may_learn || json_object_get(learned, target->name)) {
        Encoding *encoding = target->state = encoding_open(target->tensor, target->reader, NULL, error);
        if (encoding && encoding_recall(encoding, learned, request->notes, error)) {
            if (may_learn)
                note(request->notes, "note: %s keeps what %s(...) learned with the weights", target->name,
                     encoding->settings->name);
            return true;
        }
        if (!encoding || !may_learn || error->cause == ERROR_OUT_OF_MEMORY)
            return false;
        note(request->notes, "warning: %s; it is learned afresh", error->message);
        encoding_close(encoding);
    }
    return (target->state = encoding_open(target->tensor, target->reader, &request->options->files, error)) != NULL;
}

bool encoded_start(Dataset *dataset, Target *target, int64_t extra_bytes, Error *error) {
    const DlcEncoding *settings = &target->reader->encoding;
    DlcTensor raw_row = {.type = DLC_U8, .rank = 1, .dims = {raw_bytes(settings) + extra_bytes}};
    target->column = column_new(&raw_row, dataset->request.options);
    target->plain_reader = NULL;
    return !target->used || !settings->code || open_encoding(&dataset->request, target, error);
}

void encoded_release(Target *target) {
    encoding_close(target->state);
    target->state = NULL;
}

bool encoded_open(Binding *binding, Error *error) {
    const Encoding *encoding = binding->target->state;
    binding->takes_blank_rows =
        encoding && !encoding->needs_values && encoding->settings->columns == binding->selection.count;
    return binding_allocate_row(binding, error);
}

bool encoded_take_cells(Binding *binding, const Cell *cells, Error *error) {
    Encoding *encoding = binding->target->state;
    if (!encoding)
        return true;
    const Encoder *encoder = encoding->encoder;
    char *raw = binding_next_row(binding);
    encoding->style = &binding->records->style;
    for (int64_t i = 0; i < encoding->settings->columns; i++, raw += encoder->raw_bytes)
        if (!encoder->take(encoding, i, binding_cell(binding, cells, i), raw, error)) {
            binding->item = i;
            return false;
        }
    return true;
}

static int count_escaped(const char *text, size_t length, void *bytes) {
    for (size_t i = 0; i < length; i++)
        *(int64_t *)bytes += 1 + (text[i] == '"' || text[i] == '\\');
    return 0;
}

// Finding out at the first checkpoint would lose the training until then.
static bool check_storable(const json_t *learned, const Target *target, Error *error) {
    int64_t bytes = 0;
    json_dump_callback(learned, count_escaped, &bytes, JSON_COMPACT);
    return bytes <= DATA_MAX_LEARNED_BYTES ||
           FAIL(error,
                "with %s, what the readers learn takes %s, over the limit of %s; lower the size of a category(...), or "
                "use hashed(...), which stores nothing",
                target->name, describe_bytes(bytes).text, describe_bytes(DATA_MAX_LEARNED_BYTES).text);
}

static bool learn(const Dataset *dataset, const Target *target, Error *error) {
    json_t *learned = label_maps_learned(dataset->request.labels);
    return encoding_learn(target->state, (RawRows){&target->column, &dataset->held_out}, learned, error) &&
           check_storable(learned, target, error) &&
           encoding_recall(target->state, learned, dataset->request.notes, error);
}

static void tell_of_columns(const Encoding *encoding, int64_t rows, FILE *notes) {
    int64_t untold = 0;
    for (int64_t i = 0; i < encoding->settings->columns; i++) {
        const ColumnCounts *counts = &encoding->counts[i];
        if (i < MOST_COLUMNS_TOLD)
            encoding->encoder->tell(encoding, i, rows, notes);
        else
            untold += counts->missing;
        if (counts->rounded && encoding->settings->size)
            note(notes,
                 "warning: %s: %s has %jd floats too large to hold every digit of an id; save ids as integers or text",
                 encoding->input->name, encoding_column_name(encoding, i).text, counts->rounded);
    }
    if (untold)
        note(notes, "note: %s: %jd values are missing in the columns after the first %d", encoding->input->name, untold,
             MOST_COLUMNS_TOLD);
}

typedef struct {
    const Dataset *dataset;
    const Target *target;
    EncodedVisitor *visit;
    void *context, *values;
    int64_t row;
} Conversion;

static bool blame_row(const Conversion *conversion, Error *error) {
    Error place = {0};
    const Dataset *dataset = conversion->dataset;
    origins_append(&dataset->origins, dataset_row_in_sources(dataset, conversion->row), &place);
    return FAIL_WITHIN(error, "%s, ", place.message);
}

static bool convert_block(void *context, const char *rows, int64_t count, int64_t row_bytes, Error *error) {
    Conversion *conversion = context;
    Encoding *encoding = conversion->target->state;
    int64_t extra_offset = raw_bytes(&conversion->target->reader->encoding);
    for (const char *raw = rows; raw < rows + count * row_bytes; raw += row_bytes, conversion->row++) {
        if (encoding && !encoding_encode_row(encoding, raw, conversion->values, error))
            return blame_row(conversion, error);
        if (!conversion->visit(conversion->context, conversion->row, conversion->values, raw + extra_offset, error))
            return false;
    }
    return true;
}

bool encoded_visit_rows(Dataset *dataset, Target *target, EncodedVisitor *visit, void *context, Error *error) {
    const Encoding *encoding = target->state;
    if (encoding && encoding->files && !learn(dataset, target, error))
        return false;
    Conversion conversion = {dataset, target, visit, context,
                             .values = allocate(encoding ? encoding_row_bytes(encoding) : 0, 1, error)};
    bool ok = conversion.values &&
              raw_rows_visit((RawRows){&target->column, &(Column){0}}, convert_block, &conversion, error);
    free(conversion.values);
    if (ok && encoding)
        tell_of_columns(encoding, dataset->rows, dataset->request.notes);
    return ok;
}

ReaderMemory encoded_memory(const DlcReader *reader) {
    const DlcEncoding *settings = &reader->encoding;
    ReaderMemory memory = {.kept = 2 * STORE_BUFFER_BYTES, .converting = RAW_BLOCK_BYTES + raw_bytes(settings)};
    if (settings->learns) {
        memory.kept += settings->code->kept_bytes(settings);
        memory.converting += settings->code->learning_bytes(settings);
    }
    return memory;
}

static bool start(Dataset *dataset, Target *target, Error *error) {
    return encoded_start(dataset, target, 0, error);
}

static bool read_row(Binding *binding, const Cell *cells, Error *error) {
    return encoded_take_cells(binding, cells, error) && binding_add_rows(binding, 1, error);
}

static bool append_row(void *column, UNUSED int64_t row, const void *values, UNUSED const void *extra, Error *error) {
    return column_append(column, values, 1, error);
}

static bool convert(Dataset *dataset, Target *target, Column *finished, Error *error) {
    return encoded_visit_rows(dataset, target, append_row, finished, error);
}

const Reader dlc_encoded_reader = {
    "values",           .takes_missing = true,      .start = start,          .open = encoded_open, .read = read_row,
    .convert = convert, .release = encoded_release, .memory = encoded_memory};
