// Predictions as CSV, TSV and JSON Lines.
#include "runtime/data/values/number.h"
#include "runtime/data/writers/writers.h"

#include <stdlib.h>

// Writes the fewest digits, from six up, that read back as the same float. Nine always do.
static void put_number(FILE *stream, const DlcTensor *tensor, double value) {
    if (!dlc_type_is_float(tensor->type) || isnan(value)) {
        fprintf(stream, "%.17g", isnan(value) ? NAN : value);
        return;
    }
    char text[32];
    for (int digits = FLT_DIG; digits <= FLT_DECIMAL_DIG; digits++) {
        double read_back = 0;
        int length = snprintf(text, sizeof text, "%.*g", digits, value);
        if (!number_scan(text, text + length, '.', &read_back) ||
            (fabs(read_back) <= FLT_MAX && (float)read_back == value))
            break;
    }
    fputs(text, stream);
}

static void put_json_string(FILE *stream, Span text) {
    fputc('"', stream);
    for (const char *at = text.text; at < span_end(text); at++) {
        if ((unsigned char)*at < ' ')
            fprintf(stream, "\\u%04x", *at);
        else if (*at == '"' || *at == '\\')
            fprintf(stream, "\\%c", *at);
        else
            fputc(*at, stream);
    }
    fputc('"', stream);
}

// Writes the elements from `*next` on as nested lists, from an axis inwards. JSON has no NaN or infinity.
static void put_json_value(FILE *stream, const OutputField *field, const RowView *row, int64_t axis, int64_t *next) {
    if (axis < field->tensor->rank) {
        fputc('[', stream);
        for (int64_t i = 0; i < row->shape.dims[axis]; i++) {
            fputs(i ? ", " : "", stream);
            put_json_value(stream, field, row, axis + 1, next);
        }
        fputc(']', stream);
        return;
    }
    double value = output_value(field->tensor, row->values, (*next)++);
    if (output_is_text(field))
        put_json_string(stream, output_text(field, value));
    else if (field->tensor->type == DLC_BOOL)
        fputs(value != 0 ? "true" : "false", stream);
    else if (!isfinite(value))
        fputs("null", stream);
    else
        put_number(stream, field->tensor, value);
}

// ---- Tables. ----

// Spreadsheets run a cell that starts with one of these characters, even after spaces, unless it is a plain number.
static bool could_be_formula(Span text) {
    Span trimmed = span_trim(text);
    double ignored;
    if (text.length > 0 && (*text.text == '\t' || *text.text == '\r' || *text.text == '\n'))
        return true;
    return trimmed.length > 0 && strchr("=+-@", *trimmed.text) &&
           number_scan(text.text, span_end(text), '.', &ignored) != span_end(text);
}

// Every usual separator is quoted, since a spreadsheet splits at its own, and could start a formula there.
static void put_cell(FILE *stream, Span text) {
    bool quoted = span_trim(text).length != text.length;
    for (int64_t i = 0; i < text.length; i++)
        quoted |= strchr(",;\t\r\n\"", text.text[i]) != NULL;
    fputs(quoted ? "\"" : "", stream);
    fputs(could_be_formula(text) ? "'" : "", stream);
    for (int64_t i = 0; i < text.length; i++) {
        fputc(text.text[i], stream);
        if (text.text[i] == '"')
            fputc('"', stream);
        else if (strchr(";\t\r\n", text.text[i]) && i + 1 < text.length && strchr("=+-@", text.text[i + 1]))
            fputc('\'', stream);
    }
    fputs(quoted ? "\"" : "", stream);
}

static char separator_of(const Predictions *predictions) {
    return predictions->format == &tsv_output ? '\t' : ',';
}

static void put_value_cell(FILE *stream, const OutputField *field, double value) {
    if (output_is_text(field))
        put_cell(stream, output_text(field, value));
    else
        put_number(stream, field->tensor, value);
}

// A ragged row is one cell, with its list as JSON has it.
static bool put_list_cell(FILE *stream, const OutputField *field, const RowView *row, Error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *list = open_memstream(&text, &length);
    if (list)
        put_json_value(list, field, row, 0, &(int64_t){0});
    bool ok = list && fclose(list) == 0;
    if (ok)
        put_cell(stream, (Span){text, (int64_t)length});
    free(text);
    return ok || FAIL_OUT_OF_MEMORY(error);
}

static int64_t count_cells(const DlcTensor *output) {
    return tensor_is_ragged(output) ? 1 : dlc_tensor_elements(output);
}

// A vector of fixed size becomes a run of columns, name_0, name_1 and so on, in row-major order.
static bool begin_table(Predictions *predictions, Error *error) {
    FILE *stream = predictions->file.stream;
    bool started = predictions->id_count > 0;
    for (int64_t i = 0; i < predictions->id_count; i++) {
        if (i > 0)
            fputc(separator_of(predictions), stream);
        put_cell(stream, span_of(predictions->ids[i].name));
    }
    for (const OutputField *field = predictions->fields; field < predictions->fields + predictions->field_count;
         field++)
        for (int64_t i = 0, width = count_cells(field->tensor); i < width; i++, started = true) {
            if (started)
                fputc(separator_of(predictions), stream);
            fputs(field->tensor->name, stream);
            if (width > 1)
                fprintf(stream, "_%jd", i);
        }
    return fputc('\n', stream) != EOF || FAIL_ERRNO(error, "cannot write %s", predictions->file.path);
}

static bool write_table_row(Predictions *predictions, const RaggedRows *outputs, int64_t row, Error *error) {
    FILE *stream = predictions->file.stream;
    bool started = predictions->id_count > 0;
    for (int64_t i = 0; i < predictions->id_count; i++) {
        Span id;
        if (!id_reader_next(&predictions->ids[i].reader, &id, error))
            return false;
        if (i > 0)
            fputc(separator_of(predictions), stream);
        put_cell(stream, id);
    }
    for (const OutputField *field = predictions->fields; field < predictions->fields + predictions->field_count;
         field++) {
        RowView view = output_row(field, outputs, row);
        for (int64_t i = 0, width = count_cells(field->tensor); i < width; i++, started = true) {
            if (started)
                fputc(separator_of(predictions), stream);
            if (!tensor_is_ragged(field->tensor))
                put_value_cell(stream, field, output_value(field->tensor, view.values, i));
            else if (!put_list_cell(stream, field, &view, error))
                return false;
        }
    }
    fputc('\n', stream);
    return true;
}

static bool write_table(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    for (int64_t row = 0; row < rows; row++)
        if (!write_table_row(predictions, outputs, row, error))
            return false;
    return true;
}

const OutputFormat csv_output = {"csv", begin_table, .write = write_table};
const OutputFormat tsv_output = {"tsv", begin_table, .write = write_table};

// ---- JSON Lines. ----

static bool put_json_id(FILE *stream, IdField *field, Error *error) {
    Span id;
    if (!id_reader_next(&field->reader, &id, error))
        return false;
    put_json_string(stream, span_of(field->name));
    fputs(": ", stream);
    if (field->reader.ids->has_text)
        put_json_string(stream, id);
    else
        fputs(id.text, stream);
    return true;
}

static bool write_json_lines(Predictions *predictions, const RaggedRows *outputs, int64_t rows, Error *error) {
    FILE *stream = predictions->file.stream;
    bool has_id = predictions->id_count > 0;
    for (int64_t row = 0; row < rows; row++) {
        fputc('{', stream);
        for (int64_t i = 0; i < predictions->id_count; i++) {
            fputs(i > 0 ? ", " : "", stream);
            if (!put_json_id(stream, &predictions->ids[i], error))
                return false;
        }
        for (int64_t i = 0; i < predictions->field_count; i++) {
            const OutputField *field = &predictions->fields[i];
            RowView view = output_row(field, outputs, row);
            fprintf(stream, "%s\"%s\": ", has_id || i > 0 ? ", " : "", field->tensor->name);
            put_json_value(stream, field, &view, 0, &(int64_t){0});
        }
        fputs("}\n", stream);
    }
    return true;
}

const OutputFormat jsonl_output = {"jsonl", .write = write_json_lines};
