// Predictions as a table in memory. Each column grows in streams, whose buffers the result takes over at the end.
#include "runtime/api/element_types.h"
#include "runtime/api/results.h"
#include "runtime/data/writers/writers.h"

#include <stdlib.h>

typedef struct {
    FILE *stream;
    char *bytes;
    size_t length;
} Growing;

typedef struct {
    Growing values; // numbers, or texts that each end with a NUL
    Growing rows;   // if they are ragged: a dlc_array for each, without its values
} Gathered;

static int64_t count_columns(const Predictions *predictions) {
    return predictions->id_count + predictions->field_count;
}

// The ids come first.
static Gathered *gathered_field(const Predictions *predictions, int64_t field) {
    return (Gathered *)predictions->state + predictions->id_count + field;
}

static bool growing_open(Growing *growing, Error *error) {
    return (growing->stream = open_memstream(&growing->bytes, &growing->length)) || FAIL_OUT_OF_MEMORY(error);
}

// Gives the bytes to the result.
static void *growing_finish(Growing *growing, Result *result, Error *error) {
    bool is_whole = !ferror(growing->stream);
    is_whole &= fclose(growing->stream) == 0;
    void *bytes = pool_keep(&result->pool, growing->bytes, error);
    *growing = (Growing){0};
    if (!is_whole || !bytes) {
        error_out_of_memory(error);
        return NULL;
    }
    return bytes;
}

static void growing_close(Growing *growing) {
    if (growing->stream)
        fclose(growing->stream);
    free(growing->bytes);
}

static bool begin_result(Predictions *predictions, Error *error) {
    Gathered *columns = predictions->state = allocate(count_columns(predictions), sizeof *columns, error);
    for (int64_t i = 0; columns && i < count_columns(predictions); i++)
        if (!growing_open(&columns[i].values, error) || !growing_open(&columns[i].rows, error))
            return false;
    return columns != NULL;
}

static void put_text(Gathered *column, Span text) {
    fwrite(text.text, 1, text.length, column->values.stream);
    fputc('\0', column->values.stream);
}

static bool put_id(Gathered *column, IdField *field, Error *error) {
    Span id;
    if (!id_reader_next(&field->reader, &id, error))
        return false;
    if (field->reader.ids->has_text)
        put_text(column, id);
    else
        fwrite(&(int64_t){strtoll(id.text, NULL, 10)}, sizeof(int64_t), 1, column->values.stream);
    return true;
}

static int32_t field_type(const OutputField *field) {
    return output_is_text(field) ? DLC_TYPE_TEXT : api_type_of(field->tensor->type);
}

static void put_row(Gathered *column, const OutputField *field, RowView row) {
    const DlcTensor *tensor = field->tensor;
    if (tensor_is_ragged(tensor)) {
        dlc_array array = {field_type(field), .rank = (int32_t)tensor->rank};
        memcpy(array.shape, row.shape.dims, tensor->rank * sizeof *array.shape);
        fwrite(&array, sizeof array, 1, column->rows.stream);
    }
    if (!output_is_text(field))
        fwrite(row.values, 1, row_bytes(tensor, &row.shape), column->values.stream);
    for (int64_t i = 0; output_is_text(field) && i < row_elements(tensor, &row.shape); i++)
        put_text(column, output_text(field, output_value(tensor, row.values, i)));
}

static bool write_result(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < predictions->id_count; i++)
            if (!put_id((Gathered *)predictions->state + i, &predictions->ids[i], error))
                return false;
        for (int64_t i = 0; i < predictions->field_count; i++)
            put_row(gathered_field(predictions, i), &predictions->fields[i],
                    output_row(&predictions->fields[i], outputs, row));
    }
    return true;
}

static int64_t count_elements(const dlc_array *array) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < array->rank; axis++)
        count *= array->shape[axis];
    return count;
}

// Gives an array its values off `*next`.
static bool take_values(Result *result, dlc_array *array, const char **next, Error *error) {
    int64_t count = count_elements(array);
    array->values = *next;
    if (array->type != DLC_TYPE_TEXT) {
        *next += count * api_type_bytes(array->type);
        return true;
    }
    const char **texts = pool_take(&result->pool, count, sizeof *texts, error);
    for (int64_t i = 0; texts && i < count; *next += strlen(*next) + 1)
        texts[i++] = *next;
    array->values = (const void *)texts;
    return texts != NULL;
}

static bool finish_column(Result *result, const char *name, dlc_array array, Gathered *column, Error *error) {
    const char *next = growing_finish(&column->values, result, error);
    dlc_array *rows = next ? growing_finish(&column->rows, result, error) : NULL;
    bool ok = rows && (name = result_keep_text(result, span_of(name), error));
    array.values = rows;
    if (array.type != DLC_TYPE_ARRAY)
        ok = ok && take_values(result, &array, &next, error);
    for (int64_t row = 0; ok && array.type == DLC_TYPE_ARRAY && row < array.shape[0]; row++)
        ok = take_values(result, &rows[row], &next, error);
    result_add(result, name, array);
    return ok;
}

static dlc_array describe_field(const OutputField *field, int64_t rows) {
    if (tensor_is_ragged(field->tensor))
        return (dlc_array){DLC_TYPE_ARRAY, 1, .shape = {rows}};
    dlc_array array = {field_type(field), 1 + (int32_t)field->tensor->rank, .shape = {rows}};
    memcpy(array.shape + 1, field->tensor->dims, field->tensor->rank * sizeof *array.shape);
    return array;
}

static bool end_result(Predictions *predictions, Error *error) {
    Result *result = *(Result **)predictions->options->given_output_state =
        result_new(count_columns(predictions), error);
    bool ok = result != NULL;
    for (int64_t i = 0; ok && i < predictions->id_count; i++) {
        const IdField *id = &predictions->ids[i];
        dlc_array array = {id->reader.ids->has_text ? DLC_TYPE_TEXT : DLC_TYPE_I64, 1, .shape = {predictions->rows}};
        ok = finish_column(result, id->name, array, (Gathered *)predictions->state + i, error);
    }
    for (int64_t i = 0; ok && i < predictions->field_count; i++) {
        const OutputField *field = &predictions->fields[i];
        ok = finish_column(result, field->tensor->name, describe_field(field, predictions->rows),
                           gathered_field(predictions, i), error);
    }
    return ok;
}

static void close_result(Predictions *predictions) {
    Gathered *columns = predictions->state;
    for (int64_t i = 0; i < count_columns(predictions); i++) {
        growing_close(&columns[i].values);
        growing_close(&columns[i].rows);
    }
    free(columns);
}

const OutputFormat result_output = {"memory", begin_result, write_result, end_result, .close = close_result};
