// Predictions as NPZ. An archive keeps each array in one piece, so the batches go to a scratch store for each output,
// and from there into the file.
#include "common/bytes/unicode.h"
#include "common/macros.h"
#include "runtime/data/compression/zip_writer.h"
#include "runtime/data/writers/writers.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { NPY_ALIGNMENT = 64 };

typedef struct {
    const char *name;
    char header[512];
    int64_t header_bytes;
    Store *data;
} Member;

static int64_t longest_label(const LabelMap *labels) {
    int64_t longest = 1;
    for (int64_t i = 0; i < label_map_count(labels); i++)
        longest = MAX(longest, count_characters(label_map_name(labels, i)));
    return longest;
}

// NumPy's strings are UTF-32, padded with zeros. The text is known to be UTF-8.
static bool append_string(Store *store, Span text, int64_t width, Error *error) {
    for (int64_t at = 0; width > 0; width--) {
        int32_t code = 0;
        if (at < text.length)
            at += utf8proc_iterate((const uint8_t *)text.text + at, text.length - at, &code);
        if (!store_append(store, &code, sizeof code, error))
            return false;
    }
    return true;
}

static bool begin_npz(Predictions *predictions, Error *error) {
    for (int64_t i = 0; i < predictions->field_count; i++)
        if (!(predictions->fields[i].spool = store_new(&predictions->options->files, error)))
            return false;
    return true;
}

// Each follows its shape, since it cannot be padded before the longest is known.
static bool spool_ragged_rows(OutputField *field, const RaggedRows *outputs, int64_t rows, Error *error) {
    const DlcTensor *tensor = field->tensor;
    for (int64_t i = 0; i < rows; i++) {
        RowView row = output_row(field, outputs, i);
        row_shape_include(tensor, &field->longest, &row.shape);
        if (!store_append(field->spool, &row.shape, tensor->rank * (int64_t)sizeof *row.shape.dims, error) ||
            !store_append(field->spool, row.values, row_bytes(tensor, &row.shape), error))
            return false;
    }
    return true;
}

static bool write_npz(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    for (OutputField *field = predictions->fields; field < predictions->fields + predictions->field_count; field++)
        if (!(tensor_is_ragged(field->tensor) ? spool_ragged_rows(field, outputs, rows, error)
                                              : store_append(field->spool, outputs->values[field->index],
                                                             rows * dlc_tensor_bytes(field->tensor), error)))
            return false;
    return true;
}

static void describe_array(Member *member, const char *type, int64_t rows, int64_t rank, const int64_t *dims) {
    const int prefix = 10;
    char *text = member->header;
    int used = prefix + sprintf(text + prefix, "{'descr': '%s', 'fortran_order': False, 'shape': (%jd,", type, rows);
    for (int64_t axis = 0; axis < rank; axis++)
        used += sprintf(text + used, " %jd,", dims[axis]);
    used += sprintf(text + used, "), }");
    member->header_bytes = ROUND_UP(used + 1, NPY_ALIGNMENT);
    memset(text + used, ' ', member->header_bytes - used);
    text[member->header_bytes - 1] = '\n';
    int64_t length = member->header_bytes - prefix;
    memcpy(text, (uint8_t[]){0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, length & 0xFF, length >> 8}, prefix);
}

static bool prepare_ids(const Predictions *predictions, IdField *field, Member *member, Error *error) {
    const IdColumn *ids = field->reader.ids;
    int64_t width = MAX(ids->most_characters, 1);
    char type[32] = "<i8";
    if (ids->has_text)
        snprintf(type, sizeof type, "<U%jd", width);
    member->name = field->name;
    describe_array(member, type, predictions->rows, 0, NULL);
    bool ok = (member->data = store_new(&predictions->options->files, error)) != NULL;
    Span id;
    for (int64_t row = 0; ok && row < predictions->rows; row++)
        ok = id_reader_next(&field->reader, &id, error) &&
             (ids->has_text ? append_string(member->data, id, width, error)
                            : store_append(member->data, &(int64_t){strtoll(id.text, NULL, 10)}, 8, error));
    return ok;
}

static bool spell_labels(const OutputField *field, int64_t width, Store *spelled, Error *error) {
    char chunk[4096];
    for (int64_t done = 0, size = store_size(field->spool); done < size; done += sizeof chunk) {
        int64_t bytes = MIN(size - done, (int64_t)sizeof chunk);
        if (!store_read(field->spool, done, chunk, bytes, error))
            return false;
        for (int64_t i = 0; i < bytes / dlc_type_bytes(field->tensor->type); i++)
            if (!append_string(spelled, label_map_name(field->labels, (int64_t)output_value(field->tensor, chunk, i)),
                               width, error))
                return false;
    }
    return true;
}

// Its padding is the empty text.
static bool spell_padded_row(const OutputField *field, const RowView *row, int64_t width, Store *spelled,
                             Error *error) {
    const DlcTensor *tensor = field->tensor;
    for (int64_t i = 0, count = row_elements(tensor, &field->longest), next = 0; i < count; i++) {
        bool is_own = true;
        for (int64_t axis = tensor->rank - 1, rest = i; axis >= 0; rest /= field->longest.dims[axis--])
            is_own &= rest % field->longest.dims[axis] < row->shape.dims[axis];
        Span text =
            is_own ? label_map_name(field->labels, (int64_t)output_value(tensor, row->values, next++)) : span_of("");
        if (!append_string(spelled, text, width, error))
            return false;
    }
    return true;
}

static bool pad_rows(const OutputField *field, int64_t width, Store *padded, Error *error) {
    const DlcTensor *tensor = field->tensor;
    int64_t shape_bytes = tensor->rank * (int64_t)sizeof(int64_t), bytes = row_bytes(tensor, &field->longest);
    void *own = allocate(1, bytes, error), *whole = allocate(1, bytes, error);
    bool ok = own && whole;
    for (int64_t done = 0; ok && done < store_size(field->spool);) {
        RowShape shape;
        if (!(ok = store_read(field->spool, done, &shape, shape_bytes, error) &&
                   store_read(field->spool, done + shape_bytes, own, row_bytes(tensor, &shape), error)))
            break;
        done += shape_bytes + row_bytes(tensor, &shape);
        RowView row = {own, shape, shape};
        row_copy(tensor, &row, &field->longest, 0, whole);
        ok = field->labels ? spell_padded_row(field, &row, width, padded, error)
                           : store_append(padded, whole, bytes, error);
    }
    free(own);
    free(whole);
    return ok;
}

// "<f4". NumPy keeps a type that it lacks as plain bytes, which it calls V.
static Description numpy_name(int64_t type) {
    static const char letters[] = {[ELEMENT_SIGNED] = 'i',
                                   [ELEMENT_UNSIGNED] = 'u',
                                   [ELEMENT_BOOL] = 'b',
                                   [ELEMENT_FLOAT] = 'f',
                                   [ELEMENT_BFLOAT] = 'V'};
    const TypeFacts *facts = dlc_type_facts(type);
    Description name;
    snprintf(name.text, sizeof name.text, "%c%c%d", facts->bytes == 1 ? '|' : '<', letters[facts->kind], facts->bytes);
    return name;
}

static bool prepare_output(const Predictions *predictions, const OutputField *field, Member *member, Error *error) {
    const DlcTensor *tensor = field->tensor;
    char text_type[32];
    int64_t width = field->labels ? longest_label(field->labels) : 0;
    snprintf(text_type, sizeof text_type, "<U%jd", width);
    member->name = tensor->name;
    bool is_ragged = tensor_is_ragged(tensor);
    describe_array(member, field->labels ? text_type : numpy_name(tensor->type).text, predictions->rows, tensor->rank,
                   is_ragged ? field->longest.dims : tensor->dims);
    if (!is_ragged && !field->labels) {
        member->data = store_retain(field->spool);
        return true;
    }
    return (member->data = store_new(&predictions->options->files, error)) &&
           (is_ragged ? pad_rows : spell_labels)(field, width, member->data, error);
}

static bool write_archive(FILE *stream, const Member *members, int64_t count, Error *error) {
    ZipContent *contents = allocate(count, sizeof *contents, error);
    bool ok = contents != NULL;
    for (int64_t i = 0; ok && i < count; i++) {
        const Member *member = &members[i];
        contents[i] = (ZipContent){
            allocate_text(error, "%s.npy", member->name), {member->header, member->header_bytes}, member->data};
        ok = contents[i].name != NULL;
    }
    ok = ok && zip_write(stream, contents, count, error);
    for (int64_t i = 0; contents && i < count; i++)
        free((char *)contents[i].name);
    free(contents);
    return ok;
}

// An archive's writer goes back to each member's header, which a pipe does not allow.
static bool pipe_archive(const Predictions *predictions, const Member *members, int64_t count, Error *error) {
    FILE *scratch = scratch_stream_open(&predictions->options->files, error);
    if (!scratch)
        return false;
    char chunk[STORE_BUFFER_BYTES];
    bool ok = write_archive(scratch, members, count, error) &&
              (fseek(scratch, 0, SEEK_SET) == 0 || FAIL_ERRNO(error, "cannot write the data cache"));
    while (ok && !feof(scratch) && !ferror(scratch))
        fwrite(chunk, 1, fread(chunk, 1, sizeof chunk, scratch), predictions->file.stream);
    ok = ok && (!ferror(scratch) || FAIL_ERRNO(error, "cannot read the data cache"));
    fclose(scratch);
    return ok;
}

static bool end_npz(Predictions *predictions, Error *error) {
    int64_t ids = predictions->id_count, count = ids + predictions->field_count;
    Member *members = allocate(count, sizeof *members, error);
    bool ok = members != NULL;
    for (int64_t i = 0; ok && i < ids; i++)
        ok = prepare_ids(predictions, &predictions->ids[i], &members[i], error);
    for (int64_t i = 0; ok && i < predictions->field_count; i++)
        ok = prepare_output(predictions, &predictions->fields[i], &members[ids + i], error);
    if (ok && !(predictions->file.draft_path ? write_archive(predictions->file.stream, members, count, error)
                                             : pipe_archive(predictions, members, count, error)))
        ok = FAIL_WITHIN(error, "cannot write %s: ", predictions->file.path);
    for (int64_t i = 0; members && i < count; i++)
        store_release(members[i].data);
    free(members);
    return ok;
}

const OutputFormat npz_output = {"npz", begin_npz, write_npz, end_npz, .is_binary = true};
